//! A large batch goes through the nodes that treat each row alone in blocks.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_ir::graph::Op;
use olc_ir::plan::Plan;
use olc_ir::{Atom, DType, Expr};
use olc_tests::forests::{FEATURES, Forest, Growth};
use olc_tests::graphs::{Case, targets};
use olc_tests::{Onnx, for_x86, plan_of, random};

const MILLION: i64 = 1_000_000;
/// With this, a block has at most 16 rows.
const SMALL_CACHES: usize = 1024;

/// A dense layer from `input` to `output`.
fn dense(model: Onnx, input: &str, output: &str, shape: [usize; 2]) -> Onnx {
    let weights = format!("{output}_weights");
    let product = format!("{output}_product");
    model
        .constant(&weights, &random(&shape, 1))
        .node("MatMul", &format!("{input} {weights}"), &product)
        .node("Relu", &product, output)
}

/// An imputer, a scaler, two layers, a softmax and its best class.
fn network(shape: &str, hidden: usize) -> Onnx {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, shape)
        .node("ai.onnx.ml.Imputer", "x", "whole")
        .attribute("imputed_value_floats", [0.5])
        .attribute("replaced_value_float", f32::NAN)
        .node("ai.onnx.ml.Scaler", "whole", "scaled")
        .attribute("offset", [0.25])
        .attribute("scale", [2.0]);
    dense(dense(model, "scaled", "hidden", [3, hidden]), "hidden", "scores", [hidden, 4])
        .node("Softmax", "scores", "y")
        .node("ArgMax", "scores", "label")
        .attribute("axis", 1)
        .output("y")
        .output("label")
}

/// Two columns whose rows have a symbol each, of which one is a category.
fn table() -> Onnx {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "first 3")
        .input("kind", ElementType::F32, "second 1")
        .node("Ceil", "kind", "category")
        .node("ai.onnx.ml.OneHotEncoder", "category", "hot")
        .attribute("cats_int64s", [0, 1, 2])
        .ints("flat", &[-1, 3])
        .node("Reshape", "hot flat", "flags")
        .node("Concat", "x flags", "features")
        .attribute("axis", 1);
    dense(model, "features", "y", [6, 2]).output("y")
}

/// Its probabilities come from a loop that goes on while any row needs it.
fn support_vectors() -> Onnx {
    Onnx::new(17)
        .input("x", ElementType::F32, "n 3")
        .node("ai.onnx.ml.SVMClassifier", "x", "label y")
        .attribute("classlabels_ints", [1, 2, 3])
        .attribute("kernel_type", "RBF")
        .attribute("kernel_params", [0.5, 0.0, 0.0])
        .attribute("support_vectors", [0.0, 0.5, 1.0, -1.0, 0.0, 0.5, 1.0, -0.5, 0.0])
        .attribute("vectors_per_class", [1, 1, 1])
        .attribute("coefficients", [1.0, -1.0, -1.0, 1.0, 1.0, -1.0])
        .attribute("rho", [0.0, 0.1, -0.1])
        .attribute("prob_a", [-3.0, -2.0, -4.0])
        .attribute("prob_b", [0.1, 0.0, -0.2])
        .output("y")
        .output("label")
}

/// Some of its trees test sets, so computes take those and the routine takes the others.
fn forest() -> Onnx {
    let growth =
        Growth { sizes: &[1, 1, 2, 2, 9], modes: 7, targets: 2, mixed: true, spread: 1, ..Growth::USUAL };
    let model =
        Forest::new(growth, &mut fastrand::Rng::with_seed(3)).onnx(ElementType::F32, growth.targets, 1);
    model
        .node("Softmax", "y", "shares")
        .node("ArgMax", "shares", "label")
        .attribute("axis", 1)
        .output("label")
}

/// Its rows are the second dimension in the middle, and in the output.
fn transposed() -> Onnx {
    let model = dense(Onnx::new(17).input("x", ElementType::F32, "n 3"), "x", "hidden", [3, 8]);
    let model = model.node("Softmax", "hidden", "shares").node("Transpose", "shares", "columns");
    model
        .node("CumSum", "columns first", "y")
        .constant("first", &Tensor::new(&[], &[0_i64]).unwrap())
        .output("y")
}

fn plan(model: &Onnx) -> Plan {
    plan_of(&model.load(), &for_x86("avx2"))
}

/// The bytes of the workspace for one thread, where every open size is `rows`.
fn workspace(plan: &Plan, rows: i64) -> i64 {
    fn value(plan: &Plan, expr: &Expr, rows: i64) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) if let Some(definition) = plan.graph.derived.get(sym) => {
                value(plan, definition, rows)
            }
            _ => rows,
        })
    }
    assert!(plan.memory.slots.iter().all(|slot| !slot.grows), "{plan}");
    let size = plan.memory.workspace();
    value(plan, &(size.shared + size.each_worker), rows)
}

fn has_blocks(plan: &Plan) -> bool {
    plan.graph.nodes.iter().any(|node| matches!(&node.op, Op::Loop(repeat) if !repeat.joined.is_empty()))
}

#[test]
fn the_workspace_does_not_grow_with_the_rows() {
    for model in
        [network("n 3", 500), network("1000000 3", 500), table(), support_vectors(), forest(), transposed()]
    {
        let plan = plan(&model);
        assert!(workspace(&plan, MILLION) < 6 << 20, "{plan}");
        assert_eq!(workspace(&plan, MILLION), workspace(&plan, 100 * MILLION), "{plan}");
    }
}

#[test]
fn the_workspace_of_a_batch_serves_every_smaller_one() {
    let plan = plan(&network("n 3", 500));
    let sizes: Vec<i64> = (0..5000).step_by(7).map(|rows| workspace(&plan, rows)).collect();
    assert!(sizes.is_sorted() && sizes[1] < 50_000, "{sizes:?}");
}

#[test]
fn each_row_gets_its_own_result_wherever_the_blocks_end() {
    let run = |rows: usize, widths: &[usize]| {
        let mut rng = fastrand::Rng::with_seed(rows as u64);
        let mut input = |&width: &usize| {
            olc_ir::Tensor::from_floats(
                DType::F32,
                &[rows, width],
                (0..rows * width).map(|_| 2.0 * rng.f64() - 1.0),
            )
        };
        widths.iter().map(&mut input).collect()
    };
    let open = [0, 1, 4, 5, 16, 17, 33, 101].as_slice();
    for (model, widths, batches) in [
        (network("n 3", 8), [3].as_slice(), open),
        (network("1001 3", 8), &[3], &[1001]),
        (table(), &[3, 1], open),
        (support_vectors(), &[3], open),
        (forest(), &[FEATURES], open),
        (transposed(), &[3], open),
    ] {
        let runs = batches.iter().map(|&rows| run(rows, widths)).collect();
        let case = Case { cache_divisor: SMALL_CACHES, tolerance: 1e-5, ..Case::of_onnx(&model, runs) };
        for target in targets() {
            assert!(has_blocks(&case.lower(target).unwrap().planned.plan), "{}", case.graph);
        }
        case.check();
        assert_eq!(
            case.compare(olc_tests::graphs::Engine::Interpreter, &targets()[..1], |a, b| case
                .difference(a, b)),
            Ok(())
        );
    }
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    for model in [network("n 3", 500), forest()] {
        let compiled = model.load().compile(&CompileOptions::new()).unwrap();
        let rows = [random(&[20_001, 3], 5)];
        let run = |threads: usize| -> Vec<Tensor> {
            compiled.session(&SessionOptions::new().threads(threads)).unwrap().run(&rows).unwrap()
        };
        assert!(run(1) == run(3));
    }
}

#[test]
fn what_comes_before_a_statistic_of_the_batch_still_has_blocks() {
    let model = Onnx::new(17).input("x", ElementType::F32, "n 3");
    let model = dense(dense(model, "x", "hidden", [3, 500]), "hidden", "scores", [500, 2])
        .node("ReduceMean", "scores", "mean")
        .node("Sub", "scores mean", "y")
        .output("y");
    let plan = plan(&model);
    assert!(workspace(&plan, MILLION) < 8 * MILLION + (6 << 20), "{plan}");
}

#[test]
fn a_small_batch_and_a_batch_of_sequences_have_no_blocks() {
    let sequences = Onnx::new(17).input("x", ElementType::F32, "batch tokens 3");
    let sequences = dense(sequences, "x", "hidden", [3, 64])
        .node("ReduceMean", "hidden", "pooled")
        .attribute("axes", [1])
        .attribute("keepdims", 0);
    let sequences = dense(dense(sequences, "pooled", "wide", [64, 500]), "wide", "y", [500, 2]).output("y");
    for model in [network("5000 3", 500), sequences] {
        assert!(!has_blocks(&plan(&model)));
    }
}
