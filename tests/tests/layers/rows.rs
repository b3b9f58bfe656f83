//! Normalisations, losses, and the fused operators of ONNX Runtime.

use crate::layer::{Layer, floats, ints, longs};

#[test]
fn normalisations_take_their_own_axes() {
    let x = floats(&[1, 2, 2], [1, 7, 3007, 3009]);
    let scale = floats(&[2], [1, 2]);
    let bias = floats(&[2], [0, 10]);
    let layer = |operator| {
        Layer::new(operator, "xxx", &[x.clone(), scale.clone(), bias.clone()]).with("epsilon", 0.0)
    };
    let statistics = [floats(&[1, 2, 1], [4, 3008]), floats(&[1, 2, 1], [1.0 / 3.0, 1.0])];
    layer("LayerNormalization").gives(&[&[floats(&[1, 2, 2], [-1, 12, -1, 12])], &statistics[..]].concat());
    layer("InstanceNormalization").gives(&[floats(&[1, 2, 2], [-1, 1, 8, 12])]);
    layer("GroupNormalization").with("num_groups", 2).gives(&[floats(&[1, 2, 2], [-1, 1, 8, 12])]);
    layer("GroupNormalization").with("num_groups", 3).fails("cannot share 2 channels evenly among 3 groups");
    Layer::new("RMSNormalization", "xx", &[floats(&[1, 2], [1, 7]), scale])
        .gives(&[floats(&[1, 2], [0.2, 2.8])]);
}

#[test]
fn batch_normalization_uses_given_or_measured_statistics() {
    let inputs =
        [floats(&[2, 1], [1, 7]), floats(&[1], [6]), floats(&[1], [1]), floats(&[1], [3]), floats(&[1], [4])];
    let layer = Layer::new("BatchNormalization", "xxxxx", &inputs).with("epsilon", 0.0);
    layer.gives(&[floats(&[2, 1], [-5, 13])]);
    let training = layer.with("training_mode", 1).with("momentum", 0.5);
    training.gives(&[floats(&[2, 1], [-5, 7]), floats(&[1], [3.5]), floats(&[1], [6.5])]);
}

#[test]
fn softmax_spans_the_trailing_axes_before_opset_13() {
    let layer = Layer::new("Softmax", "x", &[floats(&[1, 2, 2], [1000; 4])]);
    layer.gives(&[floats(&[1, 2, 2], [0.5; 4])]);
    layer.opset(11).gives(&[floats(&[1, 2, 2], [0.25; 4])]);
}

#[test]
fn a_loss_skips_the_ignored_target_and_checks_the_others() {
    let inputs =
        [floats(&[3, 2], [-1, -2, -3, -4, -5, -6]), longs(&[3], &[1, -100, 0]), floats(&[2], [1, 3])];
    let loss = Layer::new("NegativeLogLikelihoodLoss", "xxx", &inputs);
    loss.fails("has a target that is not a class");
    loss.with("ignore_index", -100).gives(&[floats(&[], [2.75])]);
}

#[test]
fn sums_are_normalised_and_passed_on() {
    let row = |values: [i32; 2]| floats(&[1, 1, 2], values);
    let scale = floats(&[2], [1, 2]);
    let inputs = [row([1, 2]), row([0, 4]), scale.clone(), floats(&[2], [0, 1])];
    let statistics = [floats(&[1, 1, 1], [0]), floats(&[1, 1, 1], [0.2])];
    Layer::new("com.microsoft.SkipSimplifiedLayerNormalization", "xxxx", &inputs)
        .gives(&[&[floats(&[1, 1, 2], [0.2, 2.8])], &statistics[..], &[row([1, 7])]].concat());

    let embed = |word| {
        let tables = [floats(&[2, 2], [0, 0, 5, 1]), floats(&[1, 2], [0, 2])];
        let rest = [scale.clone(), floats(&[2], [0, 10]), ints(&[1, 1], &[1])];
        let inputs = [&[ints(&[1, 1], &[word])], &tables[..], &rest].concat();
        Layer::new("com.microsoft.EmbedLayerNormalization", "x-xx-xxx", &inputs)
    };
    embed(1).gives(&[row([1, 8]), ints(&[1], &[1]), row([5, 3])]);
    embed(2).fails("has a word that its table lacks");
}

#[test]
fn fused_products_apply_what_they_absorbed() {
    let inputs = [floats(&[1, 2], [1, 2]), floats(&[2, 2], [4, 6, 1, -2])];
    let layer = |name: &str| Layer::new(&format!("com.microsoft.{name}"), "xx", &inputs);
    layer("FusedMatMul").with("transB", 1).with("alpha", 0.5).gives(&[floats(&[1, 2], [8.0, -1.5])]);
    let gemm = layer("FusedGemm").with("transB", 1).with("activation_alpha", 0.5);
    gemm.clone().with("activation", "LeakyRelu").gives(&[floats(&[1, 2], [16.0, -1.5])]);
    gemm.with("activation", "Wobble").fails("has the activation \"Wobble\"");
    layer("CDist").with("metric", "euclidean").gives(&[floats(&[1, 2], [5, 4])]);
}

#[test]
fn mish_holds_at_both_ends() {
    let x = [-200.0, -15.0, -1.0, 0.0, 2.0, 19.0, 50.0, 3e38, f64::INFINITY, f64::NAN];
    let expected = x.map(|x: f64| x * x.min(500.0).exp().ln_1p().tanh());
    Layer::new("Mish", "x", &[floats(&[1, 10], x)]).gives(&[floats(&[1, 10], expected)]);
}
