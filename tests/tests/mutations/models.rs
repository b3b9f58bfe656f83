//! Small models in the shapes of real ones.

use olc::ElementType;
use olc_ir::{DType, Tensor};
use olc_targets::Target;
use olc_tests::Onnx;
use olc_tests::forests::{FEATURES, Forest, Growth};
use olc_tests::graphs::Case;

fn case(model: Onnx, shapes: &[&[usize]], cache_divisor: usize) -> Case {
    Case { cache_divisor, ..Case::of_model(model, shapes) }
}

/// A residual block with padded convolutions. With small caches, it runs in bands.
fn residual_block() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "1 2 32 9");
    let model = model.weights("a", &[8, 2, 3, 1]).weights("b", &[8, 8, 1, 1]);
    let model = model
        .weights("c", &[2, 8, 3, 1])
        .node("Conv", "x a", "first")
        .attribute("auto_pad", "SAME_UPPER")
        .node("Relu", "first", "active")
        .node("Conv", "active b", "mixed")
        .node("Conv", "mixed c", "last")
        .attribute("auto_pad", "SAME_UPPER")
        .node("Add", "last x", "y");
    case(model, &[&[1, 2, 32, 9]], 256)
}

/// A layer of an encoder, over any number of tokens.
fn encoder_layer() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "tokens 8");
    let model = ["wq", "wk", "wv"].into_iter().fold(model, |model, name| model.weights(name, &[8, 8]));
    let model = model
        .weights("scale", &[8])
        .node("MatMul", "x wq", "q")
        .node("MatMul", "x wk", "k")
        .node("MatMul", "x wv", "v")
        .node("Transpose", "k", "kt")
        .node("MatMul", "q kt", "scores")
        .node("Softmax", "scores", "weights")
        .node("MatMul", "weights v", "mixed")
        .node("Add", "mixed x", "sum")
        .node("LayerNormalization", "sum scale", "y");
    case(model, &[&[3, 8], &[13, 8]], 1)
}

/// The products of all pairs of rows, for which one operand is packed in each run.
fn similarities() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "37 5");
    let model = model.node("Tanh", "x", "a").node("Transpose", "a", "t").node("MatMul", "x t", "y");
    case(model, &[&[37, 5]], 1)
}

/// A filter over a reflected signal of any length.
fn reflected_filter() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "1 1 length").weights("taps", &[1, 1, 3]);
    let model = model.ints("pads", &[0, 0, 1, 0, 0, 1]).node("Pad", "x pads", "padded");
    case(model.attribute("mode", "reflect").node("Conv", "padded taps", "y"), &[&[1, 1, 2], &[1, 1, 53]], 1)
}

/// Windows over an open image, in tiles that slide, with a product between them that goes strip by strip.
fn sliding_tiles() -> Case {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "1 1 height width")
        .weights("a", &[2, 1, 2, 1])
        .weights("b", &[2, 2, 1, 1])
        .weights("c", &[2, 2, 3, 2])
        .node("Conv", "x a", "first")
        .node("Conv", "first b", "mixed")
        .node("Conv", "mixed c", "last")
        .attribute("auto_pad", "SAME_UPPER")
        .node("Transpose", "last", "y")
        .attribute("perm", [0, 2, 3, 1]);
    let mut case = case(model, &[&[1, 1, 8, 7]], 1);
    case.write_longest_group(&Target::named("avx2").unwrap(), 2, "rows 2; columns 4; slide; strips 3");
    case
}

/// Two layers in blocks of rows, whose results stay whole in the workspace until their mean is known.
fn centred_scores() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "rows 3");
    let model = model
        .weights("a", &[3, 16])
        .weights("b", &[16, 2])
        .node("MatMul", "x a", "hidden")
        .node("Tanh", "hidden", "active")
        .node("MatMul", "active b", "scores")
        .node("ReduceMean", "scores", "mean")
        .node("Sub", "scores mean", "y");
    case(model, &[&[21, 3], &[2, 3]], 2048)
}

/// A forest that takes a few rows one by one, and more in its routine.
fn forest() -> Case {
    let growth = Growth { sizes: &[3, 9, 20], spread: 1, ..Growth::USUAL };
    let model = Forest::new(growth, &mut fastrand::Rng::with_seed(1)).onnx(ElementType::F32, 1, 1);
    let run = |rows: usize| {
        let mut rng = fastrand::Rng::with_seed(1);
        vec![Tensor::from_floats(
            DType::F32,
            &[rows, FEATURES],
            (0..rows * FEATURES).map(|_| rng.f64() - 0.5),
        )]
    };
    Case::of_onnx(&model, [130, 3].map(run).into())
}

pub const MODELS: [fn() -> Case; 7] =
    [sliding_tiles, residual_block, encoder_layer, similarities, reflected_filter, centred_scores, forest];

/// A padded, dilated convolution of a constant signal with the input as its taps.
pub fn constant_signal() -> Case {
    let model = Onnx::new(17).input("x", ElementType::F32, "1 1 16").weights("signal", &[1, 1, 40]);
    let model = model.node("Conv", "signal x", "y").attribute("dilations", [2]).attribute("pads", [5, 5]);
    Case { tolerance: 1e-5, ..case(model, &[&[1, 1, 16]], 1) }
}
