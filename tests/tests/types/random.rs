//! The distributions of random operators, and what their numbers depend on.

use olc::ElementType;
use olc_tests::{Onnx, run_everywhere};

use crate::{scalar, tensor};

const COUNT: usize = 20_000;

fn draw(operator: &str) -> Onnx {
    Onnx::new(22).node(operator, "", "y").attribute("shape", [COUNT as i64])
}

fn floats(model: Onnx) -> Vec<f32> {
    run_everywhere(&model.output("y").load(), &[], 1e-4)[0].as_slice::<f32>().unwrap().to_vec()
}

/// Asserts that the share of draws that `holds` is within four standard errors of `expected`.
#[track_caller]
fn assert_share<T>(draws: &[T], expected: f64, holds: impl Fn(&T) -> bool) {
    let count = draws.len() as f64;
    let share = draws.iter().filter(|draw| holds(draw)).count() as f64 / count;
    assert!(
        (share - expected).abs() <= 4.0 * (expected * (1.0 - expected) / count).sqrt(),
        "{share} is not {expected}"
    );
}

#[test]
fn uniform_numbers_fill_their_interval_independently() {
    let y = floats(draw("RandomUniform").attribute("low", -1.0).attribute("high", 3.0));
    assert!(y.iter().all(|x| (-1.0..3.0).contains(x)));
    for tenth in 1..10 {
        assert_share(&y, f64::from(tenth) / 10.0, |&x| x < tenth as f32 * 0.4 - 1.0);
    }
    assert_share(y.as_chunks::<2>().0, 0.25, |&[a, b]| a < 1.0 && b < 1.0);
}

#[test]
fn normal_numbers_have_the_right_quantiles() {
    let y = floats(draw("RandomNormal").attribute("mean", 5.0).attribute("scale", 2.0));
    for (below, share) in [(-1.0, 0.00135), (3.0, 0.15866), (5.0, 0.5), (9.0, 0.97725)] {
        assert_share(&y, share, |&x| x < below);
    }
}

#[test]
fn classes_are_drawn_by_their_softmax() {
    let model = Onnx::new(22)
        .constant("logits", &tensor(&[1, 4], &[1.0_f32, 2.0, 0.0, 5.0].map(f32::ln)))
        .node("Multinomial", "logits", "y")
        .attribute("sample_size", COUNT as i64);
    let y = run_everywhere(&model.output("y").load(), &[], 0.0);
    for (class, share) in (0..).zip([0.125, 0.25, 0.0, 0.625]) {
        assert_share(y[0].as_slice::<i32>().unwrap(), share, |&drawn| drawn == class);
    }
}

#[test]
fn bernoulli_and_dropout_keep_their_share() {
    let x = tensor(&[COUNT], &vec![0.75_f32; COUNT]);
    let model = Onnx::new(22)
        .input("x", ElementType::F32, "n")
        .input("training", ElementType::BOOL, "")
        .constant("ratio", &scalar(0.25_f32))
        .node("Bernoulli", "x", "coins")
        .node("Dropout", "x ratio training", "kept")
        .output("coins")
        .output("kept")
        .load();
    for y in run_everywhere(&model, &[x.clone(), scalar(true)], 1e-6) {
        assert_share(y.as_slice::<f32>().unwrap(), 0.75, |&x| x == 1.0);
        assert_share(y.as_slice::<f32>().unwrap(), 0.25, |&x| x == 0.0);
    }
    assert_eq!(run_everywhere(&model, &[x.clone(), scalar(false)], 1e-6)[1], x);
}

#[test]
fn numbers_differ_by_seed_node_and_iteration() {
    let body = Onnx::new(22)
        .input("step", ElementType::I64, "")
        .input("going", ElementType::BOOL, "")
        .node("RandomUniform", "", "a")
        .attribute("shape", [4])
        .node("RandomUniform", "", "b")
        .attribute("shape", [4])
        .output("going")
        .output("a")
        .output("b");
    let model = Onnx::new(22)
        .constant("steps", &scalar(3_i64))
        .node("Loop", "steps -", "as bs")
        .attribute("body", body);
    let model = model.output("as").output("bs").load();
    let runs = [run_everywhere(&model, &[], 0.0), model.interpret(&[], 1).unwrap()];
    let mut all: Vec<f32> =
        runs.iter().flatten().flat_map(|y| y.as_slice::<f32>().unwrap().to_vec()).collect();
    all.sort_by(f32::total_cmp);
    all.dedup();
    assert_eq!(all.len(), 2 * 2 * 3 * 4);
}
