//! A loop changes its state in place wherever that cannot be seen.

use olc::{CompileOptions, ElementType, Stage, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

/// A loop's body so far. `here` and `next` are indices for ScatterND, and `row` is made from row `i` of `old`.
fn body() -> Onnx {
    Onnx::new(21)
        .input("i", ElementType::I64, "")
        .input("go", ElementType::BOOL, "")
        .input("old", ElementType::F32, "")
        .node("Reshape", "i one", "at")
        .node("Reshape", "i ones", "here")
        .node("Add", "here one", "next")
        .node("Gather", "old at", "picked")
        .node("Tanh", "picked", "row")
}

/// Checks the results of a loop from `inits` with these outputs, and returns how many states it copies.
#[track_caller]
fn copied_states(body: Onnx, inits: &str, outputs: &str) -> usize {
    let model = Onnx::new(21)
        .input("trips", ElementType::I64, "")
        .input("x", ElementType::F32, "rows 5")
        .ints("one", &[1])
        .ints("ones", &[1, 1])
        .ints("flat", &[-1])
        .constant("twice", &Tensor::new(&[], &[2_i64]).unwrap())
        .constant("weights", &random(&[5, 5], 1))
        .node("Loop", &format!("trips - {inits}"), outputs)
        .attribute("body", body);
    let model = outputs.split(' ').fold(model, Onnx::output).load();
    run_everywhere(&model, &[Tensor::new(&[], &[70_i64]).unwrap(), random(&[71, 5], 0)], 1e-5);
    let plan = model.compile(&CompileOptions::new()).unwrap().emit(Stage::Plan).unwrap();
    plan.lines().filter(|line| line.trim().starts_with("swap")).count()
}

#[test]
fn rows_are_scattered_in_place() {
    let twice =
        body().node("ScatterND", "old next row", "middle").node("ScatterND", "middle here picked", "new");
    assert_eq!(copied_states(twice.output("go").output("new"), "x", "y"), 0);

    let reshaped = body()
        .node("Reshape", "old flat", "elements")
        .node("ReduceMax", "row flat", "largest")
        .attribute("keepdims", 0)
        .node("ScatterElements", "elements at largest", "changed")
        .node("Shape", "old", "shape")
        .node("Reshape", "changed shape", "new");
    assert_eq!(copied_states(reshaped.output("go").output("new"), "x", "y"), 0);
}

#[test]
fn later_reads_of_the_old_state_move_before_the_scatter() {
    let body = body()
        .node("ScatterND", "old next row", "new")
        .node("Add", "at one", "after")
        .node("Gather", "old after", "was")
        .node("MatMul", "was weights", "product")
        .node("Gather", "new after", "is")
        .node("Sub", "product is", "change");
    assert_eq!(copied_states(body.output("go").output("new").output("change"), "x", "y changes"), 0);
}

#[test]
fn branches_and_inner_loops_scatter_in_place() {
    let scatter = |old: &str| Onnx::new(21).node("ScatterND", &format!("{old} next row"), "inner");
    let inner = scatter("kept").input("j", ElementType::I64, "").input("on", ElementType::BOOL, "").input(
        "kept",
        ElementType::F32,
        "",
    );
    let body = body()
        .node("Mod", "i twice", "odd")
        .node("Cast", "odd", "flag")
        .attribute("to", 9)
        .node("If", "flag", "middle")
        .attribute("then_branch", scatter("old").output("inner"))
        .attribute("else_branch", Onnx::new(21).node("Identity", "old", "inner").output("inner"))
        .node("Loop", "odd - middle", "new")
        .attribute("body", inner.output("on").output("inner"));
    assert_eq!(copied_states(body.output("go").output("new"), "x", "y"), 0);
}

#[test]
fn a_state_and_the_scan_outputs_of_a_while_loop_grow_in_place() {
    let body = body()
        .node("Concat", "old row picked", "longer")
        .attribute("axis", 0)
        .node("ScatterND", "longer next row", "new")
        .node("Less", "i trips", "again")
        .node("NonZero", "row", "places");
    let body = body.output("again").output("new").output("row").output("places");
    assert_eq!(copied_states(body, "x", "y rows places"), 0);
}

#[test]
fn a_state_that_is_still_needed_is_copied() {
    let other = || body().input("other", ElementType::F32, "").output("go");
    let scattered = other().node("ScatterND", "old next row", "new").output("new").output("old");
    assert_eq!(copied_states(scattered, "x x", "y z"), 2);

    let joined = other().node("Concat", "old row", "longer").attribute("axis", 0);
    let joined = joined.node("Concat", "longer picked", "new").attribute("axis", 0);
    assert_eq!(copied_states(joined.output("new").output("longer"), "x x", "y z"), 2);
}
