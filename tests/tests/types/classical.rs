//! Encoders, strings, linear models and support vector machines.

use olc::{CompileOptions, ElementType, Tensor};
use olc_tests::{Onnx, assert_close, run_everywhere};

use crate::{assert_refused, tensor, vector};

fn strings(texts: &[&str]) -> Tensor {
    Tensor::from_strings(&[texts.len()], texts).unwrap()
}

#[test]
fn strings_are_found_by_all_their_bytes() {
    let model = Onnx::new(21)
        .opset("ai.onnx.ml", 4)
        .input("x", ElementType::STRING, "n")
        .node("ai.onnx.ml.LabelEncoder", "x", "y")
        .attribute("keys_strings", ["red", "re", "", "rød", "red"])
        .attribute("values_strings", ["hidden", "b", "c", "", "red"])
        .attribute("default_string", "?")
        .node("Equal", "x y", "same")
        .output("y")
        .output("same");
    let y = run_everywhere(&model.load(), &[strings(&["rød", "redder", "", "r", "re", "red", "ÿ"])], 0.0);
    assert_eq!(y[0], strings(&["", "?", "c", "?", "b", "red", "?"]));
    assert_eq!(y[1], vector(&[false, false, false, false, false, true, false]));
}

#[test]
fn nan_is_a_key_like_any_other() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "n")
        .node("ai.onnx.ml.LabelEncoder", "x", "y")
        .attribute("keys_floats", [f32::NAN, 0.0, -2.0])
        .attribute("values_int64s", [1, 2, 3]);
    let x = vector(&[-0.0, f32::INFINITY, f32::NAN, -2.0, -3.0]);
    assert_eq!(run_everywhere(&model.output("y").load(), &[x], 0.0)[0], vector(&[2_i64, -1, 1, 3, -1]));
}

#[test]
fn an_unknown_category_may_fail_the_run() {
    let model = Onnx::new(21)
        .input("x", ElementType::I32, "n")
        .node("ai.onnx.ml.OneHotEncoder", "x", "y")
        .attribute("cats_int64s", [7, 3])
        .attribute("zeros", 0)
        .output("y")
        .load();
    assert_eq!(
        run_everywhere(&model, &[vector(&[3, 7])], 0.0)[0],
        tensor(&[2, 2], &[0.0_f32, 1.0, 1.0, 0.0])
    );
    assert!(model.interpret(&[vector(&[4])], 0).unwrap_err().to_string().contains("unknown category"));
}

#[test]
fn n_grams_are_counted_over_skips_and_weighed_in_the_pools_order() {
    let model = Onnx::new(21)
        .input("x", ElementType::I64, "n")
        .node("TfIdfVectorizer", "x", "y")
        .attribute("mode", "TFIDF")
        .attribute("min_gram_length", 1)
        .attribute("max_gram_length", 2)
        .attribute("max_skip_count", 1)
        .attribute("pool_int64s", [5, 5, 6, 6, 6])
        .attribute("ngram_counts", [0, 1])
        .attribute("ngram_indexes", [2, 0, 1])
        .attribute("weights", [1.0, 10.0, 100.0]);
    let y = run_everywhere(&model.output("y").load(), &[vector(&[5_i64, 5, 6, 9, 6])], 0.0);
    assert_eq!(y[0], vector(&[20.0_f32, 100.0, 2.0]));
}

#[test]
fn a_zip_map_is_a_matrix_whose_labels_are_in_the_header() {
    let labels = ["no", "\"sí\""];
    let classifier = |features| {
        Onnx::new(21)
            .input("x", ElementType::F32, features)
            .node("ai.onnx.ml.LinearClassifier", "x", "label scores")
            .attribute("classlabels_strings", labels)
            .attribute("coefficients", [1.0, -1.0])
            .attribute("intercepts", [0.5])
            .node("ai.onnx.ml.ZipMap", "scores", "map")
            .attribute("classlabels_strings", labels)
            .output("label")
            .output("map")
    };
    let model = classifier("n 2").load();
    let y = run_everywhere(&model, &[tensor(&[2, 2], &[2.0_f32, 1.0, 0.0, 1.0])], 0.0);
    assert_eq!(y, [strings(&[labels[1], labels[0]]), tensor(&[2, 2], &[-1.5_f32, 1.5, 0.5, -0.5])]);
    let header = model.compile(&CompileOptions::new()).unwrap().header();
    assert!(header.contains(r#"_LABELS_1 {"no", "\042s\303\255\042"}"#), "{header}");
    assert_refused(&classifier("n 3"), "needs 2 features, and is given [n, 3]");
}

/// One support vector for each class, at 0, 1, 2 and so on. A pair's score is the difference of its kernels.
fn machine(classes: i64, gamma: f32) -> Onnx {
    let coefficient = |n: i64| if n / classes >= n % classes { 1.0 } else { -1.0 };
    Onnx::new(21)
        .input("x", ElementType::F32, "n 1")
        .node("ai.onnx.ml.SVMClassifier", "x", "label scores")
        .attribute("classlabels_ints", Vec::from_iter(10..10 + classes))
        .attribute("kernel_type", "RBF")
        .attribute("kernel_params", [gamma, 0.0, 0.0])
        .attribute("support_vectors", Vec::from_iter((0..classes).map(|class| class as f32)))
        .attribute("vectors_per_class", vec![1_i64; classes as usize])
        .attribute("coefficients", Vec::<f32>::from_iter((0..classes * (classes - 1)).map(coefficient)))
        .attribute("rho", vec![0.0_f32; (classes * (classes - 1) / 2) as usize])
}

#[test]
fn each_pair_of_classes_has_a_score_and_a_vote() {
    for (classes, gamma) in [(3, 0.5), (13, 0.1), (13, 4.0)] {
        let model = machine(classes, gamma).output("label").output("scores").load();
        let y = run_everywhere(&model, &[tensor(&[1, 1], &[1.75_f32])], 1e-5);
        let kernel = |class: i64| (-gamma * (1.75 - class as f32).powi(2)).exp();
        let scores: Vec<f32> =
            (0..classes).flat_map(|i| (i + 1..classes).map(move |j| kernel(i) - kernel(j))).collect();
        assert_eq!(y[0], vector(&[12_i64]));
        assert_close(&y[1], &tensor(&[1, scores.len()], &scores), 1e-5, "the scores");
    }
}

#[test]
fn consistent_pairwise_odds_give_their_distribution() {
    let odds = [0.5_f32 / 0.3, 0.5 / 0.2, 0.3 / 0.2];
    let model =
        machine(3, 1.0).attribute("prob_a", [0.0; 3]).attribute("prob_b", odds.map(|odds| -odds.ln()));
    let y = run_everywhere(&model.output("scores").load(), &[tensor(&[1, 1], &[0.0_f32])], 1e-5);
    // LIBSVM's stopping rule leaves an error of this size.
    assert_close(&y[0], &tensor(&[1, 3], &[0.5_f32, 0.3, 0.2]), 2e-3, "the probabilities");
}
