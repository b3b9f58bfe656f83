//! The text of small graphs and plans after the passes. `INSTA_UPDATE=always` rewrites the snapshots.

use insta::assert_snapshot;
use olc::ElementType;
use olc::{CompileOptions, Stage, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

/// A stage of the model with the output `y`, once its code has given the right answer.
fn listing(model: Onnx, stage: Stage) -> String {
    let shape = |input: &olc::onnx::proto::ValueInfoProto| -> Option<Vec<usize>> {
        let shape = input.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?;
        shape.dim.iter().map(|dim| Some(dim.dim_value? as usize)).collect()
    };
    let inputs =
        model.graph.input.iter().zip(100..).map(|(input, seed)| random(&shape(input).unwrap(), seed));
    let (inputs, model): (Vec<Tensor>, _) = (inputs.collect(), model.output("y").load());
    run_everywhere(&model, &inputs, 1e-3);
    model.compile(&CompileOptions::new().cpu("avx2")).unwrap().emit(stage).unwrap()
}

fn graph(model: Onnx) -> String {
    listing(model, Stage::Graph)
}

/// What each kernel does and where its buffers lie, less all that depends on tile sizes.
fn kernels(model: Onnx) -> String {
    let plan = listing(model, Stage::Plan);
    let home = |buffer: &str| {
        buffer.split(['[', ' ']).skip(1).take_while(|word| !word.ends_with(']')).collect::<Vec<_>>().join(" ")
    };
    let describe = |(line, buffers): (&str, &str)| {
        let kind = line.strip_prefix("kernel ")?.split(',').next()?;
        let homes = buffers.trim().split(", ").filter(|buffer| buffer.starts_with('t')).map(home);
        Some(format!("{kind}: {}\n", homes.collect::<Vec<_>>().join(", ")))
    };
    plan.lines().zip(plan.lines().skip(1)).filter_map(describe).collect()
}

/// A model with one input, `x`.
fn over(shape: &str) -> Onnx {
    Onnx::new(17).input("x", ElementType::F32, shape)
}

trait Constants {
    fn weights(self, name: &str, shape: &[usize]) -> Self;
    fn number(self, name: &str, value: f32) -> Self;
}

impl Constants for Onnx {
    fn weights(self, name: &str, shape: &[usize]) -> Self {
        let seed = self.graph.initializer.len() as u64;
        self.constant(name, &random(shape, seed))
    }

    fn number(self, name: &str, value: f32) -> Self {
        self.constant(name, &Tensor::new(&[], &[value]).unwrap())
    }
}

#[test]
fn constants_fold() {
    let model = over("40 30").weights("a", &[30, 40]).weights("b", &[30]);
    let folded = model.node("Transpose", "a", "t").node("Add", "t b", "s").node("Exp", "s", "e");
    assert_snapshot!(graph(folded.node("Mul", "x e", "y")));
}

#[test]
fn common_work_is_shared_and_dead_work_goes() {
    let model = over("8 8").weights("w", &[8, 8]).node("MatMul", "x w", "a").node("MatMul", "x w", "b");
    assert_snapshot!(graph(model.node("MatMul", "a a", "unused").node("Mul", "a b", "y")));
}

#[test]
fn batch_norm_folds_into_the_weights() {
    let model = over("1 4 6 6").weights("w", &[8, 4, 1, 1]).node("Conv", "x w", "c");
    let model =
        ["gain", "bias", "mean", "root"].into_iter().fold(model, |model, name| model.weights(name, &[8]));
    let model = model.node("Exp", "root", "variance");
    assert_snapshot!(graph(model.node("BatchNormalization", "c gain bias mean variance", "y")));
}

#[test]
fn padding_becomes_guards_of_a_convolution() {
    let model = over("1 2 6 6").weights("w", &[4, 2, 3, 3]).ints("pads", &[0, 0, 1, 1, 0, 0, 1, 1]);
    assert_snapshot!(graph(model.node("Pad", "x pads", "padded").node("Conv", "padded w", "y")));
}

#[test]
fn gelu_is_recognised() {
    let model = over("4 32").number("root", std::f32::consts::SQRT_2).number("one", 1.0).number("half", 0.5);
    let gate = model.node("Div", "x root", "a").node("Erf", "a", "b").node("Add", "b one", "c");
    assert_snapshot!(graph(gate.node("Mul", "x c", "d").node("Mul", "d half", "y")));
}

#[test]
fn attention_is_recognised() {
    let model = over("2 10 8")
        .input("k", ElementType::F32, "2 12 8")
        .input("v", ElementType::F32, "2 12 8")
        .input("mask", ElementType::F32, "10 12");
    let scores = model.node("Transpose", "k", "t").attribute("perm", [0, 2, 1]).node("MatMul", "x t", "s");
    let masked =
        scores.number("scale", 0.25).node("Mul", "s scale", "scaled").node("Add", "scaled mask", "m");
    assert_snapshot!(graph(masked.node("Softmax", "m", "p").node("MatMul", "p v", "y")));
}

#[test]
fn matmul_takes_bias_and_add() {
    let product = over("6 16").weights("w", &[16, 16]).weights("bias", &[16]).node("MatMul", "x w", "p");
    assert_snapshot!(graph(product.node("Add", "p bias", "biased").node("Add", "biased x", "y")));
}

#[test]
fn convolution_takes_add_and_relu() {
    let model =
        over("1 4 6 6").weights("w", &[4, 4, 3, 3]).node("Conv", "x w", "c").attribute("pads", [1; 4]);
    assert_snapshot!(graph(model.node("Add", "c x", "sum").node("Relu", "sum", "y")));
}

#[test]
fn an_elementwise_chain_is_one_map() {
    let model =
        over("5 7").input("z", ElementType::F32, "7").node("Add", "x z", "a").node("Sigmoid", "a", "b");
    assert_snapshot!(graph(model.node("Mul", "a b", "c").node("Transpose", "c", "d").node("Neg", "d", "y")));
}

#[test]
fn softmax_is_one_kernel() {
    assert_snapshot!(kernels(over("64 200").node("Softmax", "x", "y")));
}

#[test]
fn layer_norm_is_one_kernel() {
    let model = over("64 200").weights("gain", &[200]).weights("bias", &[200]);
    assert_snapshot!(kernels(model.node("LayerNormalization", "x gain bias", "y")));
}

#[test]
fn convolutions_pass_channels_last() {
    let model = over("1 3 5 7")
        .weights("a", &[32, 3, 1, 1])
        .weights("b", &[32, 1, 3, 3])
        .weights("c", &[16, 32, 1, 1]);
    let model = model.node("Conv", "x a", "p").node("Conv", "p b", "q").attribute("group", 32);
    let plan = listing(model.node("Conv", "q c", "y"), Stage::Plan);
    // The addresses in what the kernels pass each other, which have the channel's axis at stride 1.
    let stores = plan.lines().map(str::trim).filter(|line| line.starts_with('t') && line.contains("] = "));
    assert_snapshot!(stores.collect::<Vec<_>>().join("\n"));
}

#[test]
fn parts_are_written_into_their_concat() {
    let model = over("8 16").weights("a", &[16, 16]).weights("b", &[16, 32]).weights("c", &[48, 8]);
    let parts = model.node("MatMul", "x a", "p").node("MatMul", "x b", "q");
    assert_snapshot!(kernels(
        parts.node("Concat", "p q", "both").attribute("axis", 1).node("MatMul", "both c", "y")
    ));
}

#[test]
fn a_wide_3x3_convolution_uses_winograd() {
    let model =
        over("1 64 16 16").weights("w", &[64, 64, 3, 3]).node("Conv", "x w", "y").attribute("pads", [1; 4]);
    assert_snapshot!(kernels(model));
}

#[test]
fn a_chain_reuses_the_workspace() {
    let names = ["x", "a", "b", "c", "d", "e", "y"];
    let layer = |model: Onnx, pair: &[&str]| model.node("MatMul", &format!("{} w", pair[0]), pair[1]);
    assert_snapshot!(kernels(names.windows(2).fold(over("8 8").weights("w", &[8, 8]), layer)));
}

#[test]
fn f16_products_store_what_the_next_one_multiplies_wide() {
    let (half, single) = (10, 1);
    let cast =
        |model: Onnx, from: &str, to: &str, code: i64| model.node("Cast", from, to).attribute("to", code);
    let layer = |model: Onnx, input: &str, output: &str| {
        let (drawn, small, weights) = (format!("{output}0"), format!("{output}1"), format!("{output}2"));
        let model = model.weights(&drawn, &[64, 64]).node("Mul", &format!("{drawn} scale"), &small);
        cast(model, &small, &weights, half).node("MatMul", &format!("{input} {weights}"), output)
    };
    let start = cast(over("1 70 64").number("scale", 0.0625), "x", "h", half);
    let heads = ["q", "k", "v"].into_iter().fold(start, |model, name| layer(model, "h", name));
    let scores = heads.node("Transpose", "k", "t").attribute("perm", [0, 2, 1]).node("MatMul", "q t", "s");
    let mixed = scores.node("Softmax", "s", "p").node("MatMul", "p v", "a");
    assert_snapshot!(graph(cast(layer(mixed, "a", "o"), "o", "y", single)));
}

#[test]
fn a_transposed_input_is_turned_once_for_all_that_multiply_it() {
    let product = |model: Onnx, name: &str| {
        let weights = format!("{name}_weights");
        model.weights(&weights, &[32, 128]).node("Gemm", &format!("x {weights}"), name).attribute("transA", 1)
    };
    let model = ["p", "q"].into_iter().fold(over("32 130"), product).node("Mul", "p q", "y");
    assert_snapshot!(kernels(model));
}

#[test]
fn a_planar_window_goes_down_its_columns() {
    let model = over("1 3 41 37").weights("w", &[3, 1, 5, 3]).node("Conv", "x w", "y").attribute("group", 3);
    for stride in [1, 2] {
        let model = model.clone().attribute("strides", [stride; 2]).attribute("pads", [2, 1, 2, 1]);
        let plan = listing(model, Stage::Plan);
        assert!(plan.contains("dot[i4 < 3, i3 < 5 ") && plan.matches("kernel ").count() == 1, "{plan}");
    }
}

#[test]
fn the_padding_of_a_packed_input_is_written() {
    let plan =
        listing(over("64 40").input("z", ElementType::F32, "40 37").node("MatMul", "x z", "y"), Stage::Plan);
    let packing = plan.split("kernel ").find(|kernel| kernel.starts_with("pack")).unwrap();
    assert!(packing.contains(">= 0 else 0.0)"), "{plan}");
}
