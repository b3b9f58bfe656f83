//! Tests of what the builder works out, proves and leaves for the run to check.

use super::*;
use crate::graph::{FoldKind, Interpreter, Port, verify};
use crate::{Func, Ranges};

/// A builder with one input, each of whose sizes is fixed or, if `None`, open.
fn with_input(dtype: DType, sizes: &[Option<usize>]) -> (Builder, Value) {
    let mut b = Builder::default();
    let shape: Vec<Expr> =
        sizes.iter().map(|size| size.map_or_else(|| b.symbol(false).into(), Expr::from)).collect();
    let value = b.placeholder(dtype, shape.clone()).unwrap();
    b.graph.inputs.push(Port {
        name: "x".into(),
        code: 0,
        shape,
        value,
        packed_bits: None,
        labels: None,
        absent: Vec::new(),
    });
    (b, value)
}

fn finish(mut b: Builder, value: Value) -> Graph {
    b.graph.outputs.push(Port {
        name: "y".into(),
        code: 0,
        shape: b.shape(value),
        value,
        packed_bits: None,
        labels: None,
        absent: Vec::new(),
    });
    let graph = b.finish();
    verify(&graph).unwrap();
    graph
}

fn run(graph: &Graph, shape: &[usize], values: &[i64]) -> std::result::Result<Vec<i64>, String> {
    let input = Tensor::from_ints(DType::I64, shape, values.iter().copied());
    Interpreter::run(graph, &[input], 0).map(|run| run.outputs()[0].ints().collect()).map_err(|error| error.0)
}

fn assertions(graph: &Graph) -> usize {
    graph.nodes.iter().filter(|node| matches!(node.op, Op::Assert { .. })).count()
}

#[test]
fn shape_arithmetic_stays_symbolic() {
    let (mut b, x) = with_input(DType::F32, &[None, Some(6)]);
    let sizes = b.shape(x);
    let shape = b.from_elements(&[2], &sizes).unwrap();
    let halved = b.map(shape, |size| size / 2).unwrap();
    let product = b.reduce(shape, &[0], FoldKind::Product, |size| size).unwrap();
    let joined = b.concat(&[halved, product], 0).unwrap();
    assert_eq!(b.known_elements(joined), Some(vec![sizes[0].div_floor(2), 3.into(), &sizes[0] * 6]));
}

#[test]
fn only_small_constants_are_worked_out() {
    let mut b = Builder::default();
    let [small, large] = [4, 1 << 20].map(|size| b.fill(DType::F32, &[size.into()], 1.5).unwrap());
    assert_eq!(b.as_constant(small), Some(Tensor::from_floats(DType::F32, &[4], [1.5; 4])));
    assert_eq!(b.as_constant(large), None);
}

#[test]
fn a_requirement_is_proved_refused_or_checked_once() {
    let (mut b, x) = with_input(DType::I64, &[None]);
    let n = b.count(x);
    b.require([&n + 1], |_| unreachable!()).unwrap();
    assert_eq!(b.require([-&n - 1], |_| "never".into()).unwrap_err().0, "never");
    b.require([&n - 3], |_| "too short".into()).unwrap();
    b.require([&n - 2], |_| unreachable!()).unwrap();
    let graph = finish(b, x);
    assert_eq!(assertions(&graph), 1);
    assert_eq!(run(&graph, &[2], &[0, 0]), Err("too short".into()));
}

#[test]
fn a_check_in_a_region_proves_nothing_after_it() {
    let (mut b, x) = with_input(DType::I64, &[None]);
    let spare = b.count(x) - 3;
    b.begin_region();
    b.require([spare.clone()], |_| String::new()).unwrap();
    assert!(b.is_nonnegative(&spare));
    b.end_region(Vec::new());
    assert!(!b.is_nonnegative(&spare));
}

#[test]
fn sizes_from_data_are_checked() {
    let (mut b, x) = with_input(DType::I64, &[Some(2)]);
    let given = b.elements(x).unwrap();
    let shape = b.settle(&given).unwrap();
    let ones = b.fill(DType::I64, &shape, 1.0).unwrap();
    let graph = finish(b, ones);
    assert_eq!(run(&graph, &[2], &[1, 3]), Ok(vec![1; 3]));
    assert_eq!(run(&graph, &[2], &[-1, -3]), Err("is given a negative size".into()));
    assert_eq!(run(&graph, &[2], &[1 << 32, 1 << 32]), Err("is given sizes too large for any memory".into()));
}

#[test]
fn a_broadcast_of_an_open_size_is_decided_by_the_run() {
    let (mut b, x) = with_input(DType::I64, &[None]);
    let tens = b.constant(Tensor::from_ints(DType::I64, &[3], [10, 20, 30]));
    let sum = b.zip([x, tens], |[x, y]| x + y).unwrap();
    let graph = finish(b, sum);
    assert_eq!(run(&graph, &[1], &[1]), Ok(vec![11, 21, 31]));
    assert_eq!(run(&graph, &[3], &[1, 2, 3]), Ok(vec![11, 22, 33]));
    assert_eq!(run(&graph, &[2], &[1, 2]), Err("cannot broadcast [?0] with [3]".into()));
}

#[test]
fn a_checked_index_fails_the_run() {
    let (mut b, x) = with_input(DType::I64, &[None]);
    let table = b.constant(Tensor::from_ints(DType::I64, &[2], [7, 8]));
    let read = b.map(x, |x| x.scope().read(table, &[x.checked(&2.into(), "bad index")])).unwrap();
    let graph = finish(b, read);
    assert_eq!(run(&graph, &[2], &[1, 0]), Ok(vec![8, 7]));
    assert_eq!(run(&graph, &[1], &[-1]), Err("bad index".into()));
    assert_eq!(run(&graph, &[1], &[2]), Err("bad index".into()));
}

#[test]
fn a_type_error_names_both_types() {
    let (mut b, x) = with_input(DType::I64, &[None]);
    let half = b.fill(DType::F32, &[], 0.5).unwrap();
    assert_eq!(b.zip([x, half], |[x, y]| x * y).unwrap_err().0, "mixes elements of types i64 and f32");
}

#[test]
fn shortened_sizes_keep_their_values() {
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let (mut b, x) = with_input(DType::I64, &[None, None]);
        let mut sizes = b.shape(x);
        let mut steps = Vec::new();
        for _ in 0..60 {
            let func = [Func::Div, Func::Mod, Func::Min, Func::Max][rng.usize(0..4)];
            let number = rng.i64(2..6);
            let other = rng.usize(0..sizes.len());
            let sign = [-1, 1][rng.usize(0..2)];
            let step = move |sizes: &[Expr]| {
                let last = &sizes[sizes.len() - 1];
                let operand =
                    if matches!(func, Func::Div | Func::Mod) { number.into() } else { last - number };
                Ranges::default().call(func, &(last + &sizes[other] * sign), &operand) + &sizes[other]
            };
            let size = b.shorten(&step(&sizes)).unwrap();
            assert!(size.size() < 256, "{size}");
            sizes.push(size);
            steps.push(step);
        }
        let all = b.from_elements(&[sizes.len()], &sizes).unwrap();
        let graph = finish(b, all);
        for shape in [[0, 0], [1, 9], [13, 2]] {
            let mut expected = shape.map(Expr::from).to_vec();
            steps.iter().for_each(|step| expected.push(step(&expected)));
            let expected: Vec<i64> = expected.iter().map(Expr::offset).collect();
            assert_eq!(run(&graph, &shape, &vec![0; shape[0] * shape[1]]), Ok(expected));
        }
    }
}
