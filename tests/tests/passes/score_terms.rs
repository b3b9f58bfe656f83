//! Terms of attention's scores that are worked out apart. `tests/files/plan/schedule` shows the tile that this saves.

use olc::{CompileOptions, ElementType, Model, SessionOptions, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

/// Attention whose scores gain the value `bias`, which `terms` makes from the input `positions`.
fn attention(length: &str, terms: fn(Onnx) -> Onnx) -> Model {
    let model = ["q", "k", "v"]
        .into_iter()
        .fold(Onnx::new(20), |model, name| model.input(name, ElementType::F32, &format!("2 {length} 16")));
    terms(model.input("positions", ElementType::I64, &format!("2 {length} {length}")))
        .node("Transpose", "k", "turned")
        .attribute("perm", [0, 2, 1])
        .node("MatMul", "q turned", "products")
        .node("Add", "products bias", "scores")
        .node("Softmax", "scores", "weights")
        .node("MatMul", "weights v", "y")
        .output("y")
        .load()
}

fn looked_up(model: Onnx) -> Onnx {
    model.constant("table", &random(&[9], 1)).node("Gather", "table positions", "bias")
}

fn clipped(model: Onnx) -> Onnx {
    let model = model.ints("limit", &[3]).node("Min", "positions limit", "distance");
    model.node("Cast", "distance", "bias").attribute("to", 1)
}

fn inputs(length: usize, position: impl Fn(i64) -> i64) -> Vec<Tensor> {
    let positions: Vec<i64> = (0..2 * length * length).map(|n| position(n as i64)).collect();
    let positions = Tensor::new(&[2, length, length], &positions).unwrap();
    (2..5).map(|seed| random(&[2, length, 16], seed)).chain([positions]).collect()
}

#[test]
fn a_term_that_vectors_cannot_hold_gives_the_right_result() {
    for (length, terms) in [("70", looked_up as fn(_) -> _), ("length", looked_up), ("70", clipped)] {
        let model = attention(length, terms);
        run_everywhere(&model, &inputs(70, |n| n * 7 % 18 - 9), 1e-5);
    }
}

#[test]
fn its_indices_are_still_checked() {
    let compiled = attention("70", looked_up).compile(&CompileOptions::new()).unwrap();
    let mut session = compiled.session(&SessionOptions::new()).unwrap();
    let error = session.run(&inputs(70, |n| if n == 5000 { 9 } else { 0 })).unwrap_err().to_string();
    assert!(error.contains("Gather"), "{error}");
}
