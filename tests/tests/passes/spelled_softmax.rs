//! Attention is found however its softmax is spelled, and what only resembles a softmax is left alone.

use olc::{CompileOptions, ElementType, Model, Stage, Tensor};
use olc_tests::{Onnx, random, run_everywhere};

/// Each line of `nodes` is an operator, its inputs and its output. They lead from the scores `s` to `y`.
/// A reduction whose name ends in `-` drops its axis.
fn model(nodes: &[&str]) -> Model {
    let numbers = [("never", f32::NEG_INFINITY), ("lowest", f32::MIN), ("zero", 0.0), ("eighth", 0.125)];
    let start = Onnx::new(20)
        .input("q", ElementType::F32, "2 queries 8")
        .input("k", ElementType::F32, "2 8 keys")
        .input("v", ElementType::F32, "2 keys 8")
        .input("mask", ElementType::BOOL, "queries keys")
        .constant("some", &Tensor::new(&[2, 1, 1], &[0.0_f32, 1.0]).unwrap())
        .ints("last", &[-1])
        .ints("middle", &[1])
        .ints("column", &[2, -1, 1]);
    let start = numbers
        .iter()
        .fold(start, |model, (name, x)| model.constant(name, &Tensor::new(&[], &[*x]).unwrap()));
    let add = |model: Onnx, line: &str| {
        let (operator, names) = line.split_once(' ').unwrap();
        let (inputs, output) = names.rsplit_once(' ').unwrap();
        let model = model.node(operator.trim_end_matches('-'), inputs, output);
        match operator {
            "Transpose" => model.attribute("perm", [0, 2, 1]),
            "Cast" => model.attribute("to", 10),
            _ if operator.ends_with('-') => model.attribute("keepdims", 0),
            _ => model,
        }
    };
    let lines = nodes.iter().flat_map(|lines| lines.split("; "));
    lines.fold(start.node("MatMul", "q k", "products"), add).output("y").load()
}

/// The mask hides all keys from the second query, and the third query's scores are infinite or NaN.
fn inputs(queries: usize, keys: usize) -> [Tensor; 4] {
    let mask: Vec<bool> = (0..queries * keys).map(|n| n / keys != 1 && n % 3 != 0).collect();
    let mut q = random(&[2, queries, 8], 1).as_slice::<f32>().unwrap().to_vec();
    q[16] = f32::INFINITY;
    q[8 * queries + 16] = f32::NAN;
    let q = Tensor::new(&[2, queries, 8], &q).unwrap();
    [q, random(&[2, 8, keys], 2), random(&[2, keys, 8], 3), Tensor::new(&[queries, keys], &mask).unwrap()]
}

fn is_attention(model: &Model) -> bool {
    model.compile(&CompileOptions::new()).unwrap().emit(Stage::Plan).unwrap().contains("kernel attention")
}

const PLAIN: &str = "Identity products s";
const MASKED: &str = "Mul products eighth scaled; Where mask scaled never s";
const PEAK: &str = "ReduceMax s last top";
const WEIGHTS: &str = "Sub s top d; Exp d e";
const TOTAL: &str = "ReduceSum e last total";
const MEAN: &str = "Div e total p; MatMul p v y";

#[test]
fn every_spelling_becomes_attention() {
    let unsqueezed = "ReduceMax- s last flat; Unsqueeze flat last top";
    let clamped = "ReduceMax- s last flat; Max never flat raised; Reshape raised column top";
    let guarded = "ReduceMax s last most; IsInf most endless; Where endless zero most top";
    let spellings: [&[&str]; 13] = [
        &[PLAIN, PEAK, "Neg top n; Add s n d; Exp d all; Where mask zero all e", TOTAL, MEAN],
        &[PLAIN, PEAK, "Sub s top d; Exp d all; CastLike mask q ones; Mul ones all e", TOTAL, MEAN],
        &[PLAIN, PEAK, "Sub s top d; Exp d all; Mul all some e", TOTAL, MEAN],
        &[PLAIN, PEAK, WEIGHTS, TOTAL, MEAN],
        &[MASKED, unsqueezed, WEIGHTS, "ReduceSum- e last sums; Reshape sums column total", MEAN],
        &[MASKED, clamped, WEIGHTS, TOTAL, "Reciprocal total r; Mul r e p; MatMul p v y"],
        &[MASKED, "ReduceMax s last most; Clip most lowest top", WEIGHTS, TOTAL, MEAN],
        &[MASKED, guarded, WEIGHTS, TOTAL, MEAN],
        &[MASKED, PEAK, WEIGHTS, TOTAL, "MatMul e v o; Div o total y"],
        &[
            PLAIN,
            PEAK,
            "Sub s top d; Mul d eighth c; Exp c e",
            TOTAL,
            "MatMul e v o; Reciprocal total r; Mul o r y",
        ],
        &[MASKED, PEAK, "Sub s top d; Exp d all; Where mask all zero e", TOTAL, MEAN],
        &[MASKED, PEAK, WEIGHTS, TOTAL, "Div e total p; IsNaN p nan; Where nan zero p safe; MatMul safe v y"],
        &[PLAIN, PEAK, WEIGHTS, TOTAL, "Div e total p; Transpose p pt; Transpose v vt; MatMul vt pt y"],
    ];
    for nodes in spellings {
        let model = model(nodes);
        assert!(is_attention(&model), "{nodes:?}");
        run_everywhere(&model, &inputs(21, 40), 1e-5);
    }
}

#[test]
fn a_model_of_halves_may_take_its_softmax_in_singles() {
    let start = "Cast q qh; Cast k kh; Cast v vh; MatMul qh kh halves; CastLike halves q wide";
    for scores in ["Identity wide s", "Mul wide eighth s"] {
        let model = model(&[
            start,
            scores,
            PEAK,
            WEIGHTS,
            TOTAL,
            "Div e total p; Cast p ph; MatMul ph vh o; CastLike o q y",
        ]);
        assert!(is_attention(&model), "{scores}");
        run_everywhere(&model, &inputs(21, 40), 3e-3);
    }
}

#[test]
fn a_late_division_with_no_keys_is_still_of_zero_by_zero() {
    let model = model(&[PLAIN, PEAK, WEIGHTS, TOTAL, "MatMul e v o; Div o total y"]);
    assert!(run_everywhere(&model, &inputs(5, 0), 0.0)[0].as_slice::<f32>().unwrap()[0].is_nan());
}

#[test]
fn a_likeness_keeps_its_meaning() {
    let likenesses: [&[&str]; 7] = [
        &[PLAIN, "ReduceMax s middle top", WEIGHTS, TOTAL, MEAN],
        &[PLAIN, PEAK, WEIGHTS, "ReduceSum e last sums; Add sums eighth total", MEAN],
        &[PLAIN, PEAK, WEIGHTS, "ReduceSum e last sums; Transpose sums total", MEAN],
        &[PLAIN, PEAK, WEIGHTS, TOTAL, "MatMul e v o; Div o total mean; Add mean total y"],
        &[PLAIN, PEAK, WEIGHTS, TOTAL, "MatMul e v o; Div o total mean; Add mean o y"],
        &[PLAIN, PEAK, "Sub s top d; Exp d all; Mul all products e", TOTAL, MEAN],
        &[
            PLAIN,
            "ReduceMax s last most; IsInf most endless; Where endless zero most top",
            WEIGHTS,
            TOTAL,
            "Div e total y",
        ],
    ];
    for nodes in likenesses {
        let model = model(nodes);
        assert!(!is_attention(&model), "{nodes:?}");
        run_everywhere(&model, &inputs(9, 9), 1e-5);
    }
}

#[test]
fn a_guarded_infinity_spoils_only_its_own_key() {
    let spiked = "Neg never endless; Where mask products endless s";
    let guarded = "ReduceMax s last most; IsInf most flag; Where flag zero most top";
    let mask: Vec<bool> = (0..81).map(|n| n != 12).collect();
    let [q, k, v] = [[2, 9, 8], [2, 8, 9], [2, 9, 8]].map(|shape| random(&shape, 1));
    let inputs = [q, k, v, Tensor::new(&[9, 9], &mask).unwrap()];
    // The product sums over the queries.
    let model = model(&[spiked, guarded, WEIGHTS, TOTAL, "Div e total p; Transpose p pt; MatMul pt v y"]);
    let outputs = run_everywhere(&model, &inputs, 1e-5);
    assert_eq!(outputs[0].as_slice::<f32>().unwrap().iter().filter(|y| y.is_nan()).count(), 2 * 8);
}
