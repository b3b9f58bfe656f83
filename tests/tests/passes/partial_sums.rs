//! Long folds with few results are cut into parts. Each case is checked against the interpreter, and for the
//! same bits on one, two and three threads.

use olc_ir::graph::{FoldKind, Value};
use olc_ir::{DType, Expr, Tensor};
use olc_tests::graphs::{Case, Sketch, targets};

/// Small integers, whose sums are exact in any order.
fn integers(dtype: DType, shape: &[usize]) -> Tensor {
    let mut random = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| random.i8(-3..=3).into()).collect();
    Tensor::from_floats(dtype, shape, values)
}

/// Checks a graph whose one compute must become several, with nothing left for a run to check.
#[track_caller]
fn check(case: Case) {
    let lowered = case.lower(&targets()[0]).unwrap();
    let computes = lowered.graph.nodes.iter().filter_map(|node| node.compute());
    assert!(computes.filter(|compute| compute.folds().next().is_some()).count() > 1, "{}", lowered.graph);
    assert!(lowered.verified.checked.is_empty(), "{}", lowered.graph);
    case.check();
}

/// An input with a new symbol for each size that is `None`.
fn input(b: &mut Sketch, dtype: DType, shape: &[Option<i64>]) -> Value {
    let shape: Vec<Expr> =
        shape.iter().map(|size| size.map_or_else(|| b.symbol(false).into(), Expr::from)).collect();
    b.input(dtype, &shape)
}

fn reduction(dtype: DType, kind: FoldKind, shape: &[Option<i64>], axes: &[usize], runs: &[&[usize]]) -> Case {
    let mut b = Sketch::default();
    let x = input(&mut b, dtype, shape);
    let y = b.reduce(x, axes, kind, |x| x).unwrap();
    b.case(&[y], runs.iter().map(|shape| vec![integers(dtype, shape)]).collect())
}

#[test]
fn a_long_row_of_any_type_and_length() {
    for (dtype, kind) in [
        (DType::F32, FoldKind::Sum),
        (DType::F16, FoldKind::Sum),
        (DType::F64, FoldKind::Min),
        (DType::I8, FoldKind::Sum),
        (DType::I64, FoldKind::Max),
    ] {
        check(reduction(dtype, kind, &[Some(200_003)], &[0], &[&[200_003]]));
        check(reduction(dtype, kind, &[None], &[0], &[&[0], &[7], &[65_536], &[140_001]]));
    }
}

#[test]
fn several_axes_and_columns() {
    let sum = |shape: &[Option<i64>], axes: &[usize], runs: &[&[usize]]| {
        check(reduction(DType::F32, FoldKind::Sum, shape, axes, runs));
    };
    sum(&[Some(3), Some(211), Some(199)], &[0, 1, 2], &[&[3, 211, 199]]);
    sum(&[None, None], &[0, 1], &[&[1, 70_001], &[9001, 7], &[5, 0], &[0, 5]]);
    sum(&[None, Some(3)], &[0, 1], &[&[30_001, 3]]);
    sum(&[Some(4099), Some(20)], &[0], &[&[4099, 20]]);
    sum(&[None, None, None, Some(24)], &[1, 2], &[&[2, 67, 71, 24], &[1, 3, 3, 24]]);
}

#[test]
fn a_product_with_few_results_keeps_its_epilogue() {
    for (rows, depth) in [(1, Some(9001)), (9, Some(9001)), (9, None)] {
        let mut b = Sketch::default();
        let x = input(&mut b, DType::F32, &[Some(rows as i64), depth]);
        let shape = [b.shape(x)[1].clone(), 20.into()];
        let w = b.input(DType::F32, &shape);
        let product = b.matmul(x, w).unwrap();
        let y = b.map(product, |sum| sum.abs() + 1.0).unwrap();
        check(
            b.case(&[y], vec![vec![integers(DType::F32, &[rows, 9001]), integers(DType::F32, &[9001, 20])]]),
        );
    }
}

#[test]
fn a_search_settles_ties_and_nan_across_parts() {
    const LENGTH: usize = 70_001;
    let row = |rare: f64, positions: &[usize]| {
        let values = (0..LENGTH).map(|position| if positions.contains(&position) { rare } else { 1.0 });
        vec![Tensor::from_floats(DType::F32, &[LENGTH], values.collect::<Vec<_>>())]
    };
    for (max, last, length) in [(true, false, Some(LENGTH as i64)), (true, true, None), (false, false, None)]
    {
        let mut b = Sketch::default();
        let x = input(&mut b, DType::F32, &[length]);
        let y = b.reduce(x, &[0], FoldKind::Arg { max, last }, |x| x).unwrap();
        let rows = vec![
            row(1.0, &[]),
            row(2.0, &[9, 40_000]),
            row(0.0, &[LENGTH - 1]),
            row(f64::NAN, &[20_000, 69_000]),
        ];
        check(b.case(&[y], rows));
    }
}

/// As PyTorch exports GroupNorm: one axis stands for a group's channels, rows and columns.
#[test]
fn a_normalisation_over_merged_open_axes_divides_no_position() {
    let model = olc_tests::Onnx::new(17)
        .input("x", olc::ElementType::F32, "n 8 h w")
        .ints("grouped", &[0, 2, -1])
        .weights("scale", &[2])
        .weights("bias", &[2])
        .node("Reshape", "x grouped", "rows")
        .node("InstanceNormalization", "rows scale bias", "normal")
        .node("Shape", "x", "shape")
        .node("Reshape", "normal shape", "y")
        .output("y")
        .load();
    let compiled = model.compile(&olc::CompileOptions::new()).unwrap();
    let graph = compiled.emit(olc::Stage::Graph).unwrap();
    assert!(!graph.contains("/(h*w)"), "{graph}");
    let mut session = compiled.session(&olc::SessionOptions::new()).unwrap();
    for shape in [[2, 8, 3, 5], [1, 8, 1, 1], [1, 8, 70, 131]] {
        let inputs = [olc_tests::random(&shape, 1)];
        let [found, expected] =
            [session.run(&inputs), model.interpret(&inputs, 0)].map(|run| run.unwrap().remove(0));
        let pairs = found.as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap());
        pairs.for_each(|(found, expected)| {
            assert!((found - expected).abs() < 1e-4, "{shape:?}: {found} {expected}")
        });
    }
}
