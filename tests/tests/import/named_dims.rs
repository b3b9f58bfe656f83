//! Dimensions of one name need one size only where an operator on the path taken needs it.

use olc::{CompileOptions, SessionOptions, Stage};
use olc_tests::{assert_close, random, run_everywhere};

use super::*;

fn graph() -> Onnx {
    Onnx::new(21)
}

/// Appends attention of `queries` over `keys`, which are the values too, as `y`.
fn attend(model: Onnx, queries: &str, keys: &str) -> Onnx {
    let model = model.node("Transpose", keys, "turned").attribute("perm", [0, 2, 1]);
    let model =
        model.node("MatMul", &format!("{queries} turned"), "scores").node("Add", "scores mask", "masked");
    model.node("Softmax", "masked", "shares").node("MatMul", &format!("shares {keys}"), "y").output("y")
}

fn cross_attention() -> Onnx {
    let model = graph().input("target", F32, "batch seq 8").input("source", F32, "batch seq 8");
    attend(model.input("mask", F32, "batch 1 seq"), "target", "source")
}

/// Attends to `source` at the first step, and later to `past`, as a merged decoder does.
fn merged_decoder() -> Onnx {
    let model = graph().input("target", F32, "batch 1 8").input("source", F32, "batch seq 8");
    let model =
        model.input("past", F32, "batch seq 8").input("mask", F32, "batch 1 seq").input("cached", BOOL, "");
    let model = model.node("If", "cached", "out").attribute("then_branch", attend(graph(), "target", "past"));
    model.attribute("else_branch", attend(graph(), "target", "source")).output("out")
}

fn inputs(shapes: &[&[usize]]) -> Vec<Tensor> {
    shapes.iter().zip(1..).map(|(shape, seed)| random(shape, seed)).collect()
}

/// Checks the open model against the same with the shapes of `inputs`.
#[track_caller]
fn check(model: &Onnx, inputs: &[Tensor]) {
    let open = model.load();
    let pins = open.inputs().iter().zip(inputs);
    let pinned = pins
        .fold(LoadOptions::new(), |options, (port, input)| options.input_shape(&port.name, input.shape()));
    let expected = model.try_load(&pinned).unwrap().interpret(inputs, 0).unwrap();
    assert_close(&run_everywhere(&open, inputs, 1e-5)[0], &expected[0], 1e-5, "open against pinned");
}

fn listing(model: &Onnx, stage: Stage) -> String {
    model.load().compile(&CompileOptions::new()).unwrap().emit(stage).unwrap()
}

#[track_caller]
fn compiled_failure(model: &Onnx, inputs: &[Tensor]) -> String {
    let compiled = model.load().compile(&CompileOptions::new()).unwrap();
    compiled.session(&SessionOptions::new()).unwrap().run(inputs).unwrap_err().to_string()
}

#[test]
fn sizes_that_never_meet_may_differ() {
    check(&cross_attention(), &inputs(&[&[2, 3, 8], &[2, 5, 8], &[2, 1, 5]]));
    let square = graph().input("x", F32, "n n").node("Transpose", "x", "y").output("y");
    check(&square, &inputs(&[&[2, 3]]));
}

#[test]
fn sizes_that_are_broadcast_together_may_be_1() {
    check(&cross_attention(), &inputs(&[&[2, 3, 8], &[1, 5, 8], &[2, 1, 1]]));
    let message = compiled_failure(&cross_attention(), &inputs(&[&[2, 3, 8], &[2, 5, 8], &[2, 1, 4]]));
    assert!(message.contains("node \"masked\" (Add) cannot broadcast"), "{message}");
}

#[test]
fn sizes_that_must_be_equal_are_checked() {
    let model = graph().input("a", F32, "n n").input("b", F32, "n n");
    let model = model.node("Concat", "a b", "y").attribute("axis", 0).output("y");
    check(&model, &inputs(&[&[1, 4], &[2, 4]]));
    assert!(compiled_failure(&model, &inputs(&[&[1, 4], &[2, 3]])).contains("input \"a\" makes n 4"));
}

#[test]
fn only_the_branch_that_is_taken_needs_its_sizes_to_fit() {
    let step = |shapes: &[&[usize]], cached: bool| [inputs(shapes), vec![scalar(cached)]].concat();
    let first: [&[usize]; 4] = [&[2, 1, 8], &[2, 5, 8], &[3, 0, 8], &[2, 1, 5]];
    check(&merged_decoder(), &step(&first, false));
    check(&merged_decoder(), &step(&[&[2, 1, 8], &[0, 0, 8], &[2, 5, 8], &[2, 1, 5]], true));
    check(&merged_decoder(), &step(&[&[2, 1, 8], &[0, 0, 8], &[2, 5, 8], &[1, 1, 5]], true));
    assert!(compiled_failure(&merged_decoder(), &step(&first, true)).contains("cannot broadcast"));
}

#[test]
fn sizes_that_agree_cost_no_broadcast() {
    for (model, attentions) in [(cross_attention(), 1), (merged_decoder(), 2)] {
        let plan = listing(&model, Stage::Plan);
        assert_eq!(plan.matches("kernel attention").count(), attentions, "{plan}");
        let (steps, _) = plan.split_once("\nbuffers\n").unwrap();
        assert!(!steps.contains("broadcast(") && !steps.contains('?'), "{plan}");
    }
}

#[test]
fn a_loop_that_never_runs_needs_nothing() {
    let body = graph().input("i", I64, "").input("go", BOOL, "").input("old", F32, "n");
    let body = body.node("Add", "old step", "new").output("go").output("new");
    let model = graph().input("step", F32, "n").input("start", F32, "n").input("count", I64, "");
    let model = model.node("Loop", "count - start", "y").attribute("body", body).output("y");
    assert_eq!(model.load().outputs()[0].to_string(), "y: float32[n]");
    let run = |step: &[f32], count: i64| {
        run_everywhere(&model.load(), &[floats(step), floats(&[1.0, 2.0]), scalar(count)], 0.0)
    };
    assert_eq!(run(&[1.0, 2.0], 2), [floats(&[3.0, 6.0])]);
    assert_eq!(run(&[1.0, 2.0, 3.0], 0), [floats(&[1.0, 2.0])]);
}

#[test]
fn both_forms_of_a_model_share_their_weights() {
    let bytes = |second: &str| {
        let model = graph().input("a", F32, "rows 128").input("b", F32, second);
        let model =
            model.constant("w", &random(&[128, 128], 1)).node("MatMul", "a w", "p").node("Add", "p b", "y");
        let options = CompileOptions::new().weights("model.weights");
        let header = model.output("y").load().compile(&options).unwrap().header();
        header.lines().find(|line| line.contains("WEIGHTS_FILE_BYTES")).unwrap().to_owned()
    };
    assert_eq!(bytes("rows 128"), bytes("1 128"));
}

#[test]
fn a_name_pins_every_axis_that_has_it() {
    let model = cross_attention().try_load(&LoadOptions::new().dim("seq", 4)).unwrap();
    let shapes: Vec<String> = model.inputs().iter().map(ToString::to_string).collect();
    assert_eq!(
        shapes,
        ["target: float32[batch, 4, 8]", "source: float32[batch, 4, 8]", "mask: float32[batch, 1, 4]"]
    );
}

/// An exporter often gives the mask of a decoder, and its past too, the name of the new tokens' axis.
#[test]
fn a_sum_of_lengths_may_have_the_name_of_its_parts() {
    for past in ["past", "seq"] {
        let model = graph().input("new", F32, "seq").input("keys", F32, past).input("values", F32, past);
        let model = model.input("mask", F32, "seq").node("Concat", "keys new", "k").attribute("axis", 0);
        let model = model.node("Concat", "values new", "v").attribute("axis", 0).node("Mul", "k v", "p");
        // So long a model has no general form to fall back on.
        let negate = |model: Onnx, n: usize| model.node("Neg", &format!("y{n}"), &format!("y{}", n + 1));
        let model = (0..1000).fold(model.node("Add", "p mask", "y0"), negate).output("y1000");
        let compiled = model.load().compile(&CompileOptions::new()).unwrap();
        let inputs = [floats(&[2.0]), floats(&[1.0, 3.0]), floats(&[4.0, 5.0]), floats(&[1.0, 0.0, 2.0])];
        let outputs = compiled.session(&SessionOptions::new()).unwrap().run(&inputs).unwrap();
        assert_eq!(outputs, [floats(&[5.0, 15.0, 6.0])]);
    }
}
