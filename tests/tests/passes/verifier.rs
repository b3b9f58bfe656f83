//! The verifier of graphs: what it proves, what it refuses, and that its checks fail just the runs that are wrong.

use fastrand::Rng;
use olc_ir::DType::{self, *};
use olc_ir::graph::{Binary, Compute, FoldKind, Graph, Interpreter, Op, ScalarOp, Scope, Term, Value};
use olc_ir::{Expr, Tensor};
use olc_passes::verify::{Fault, GraphVerifier, Property, Reason, Report};
use olc_tests::graphs::{Case, Sketch, targets};

fn ints(dtype: DType, values: &[i64]) -> Tensor {
    Tensor::from_ints(dtype, &[values.len()], values.iter().copied())
}

fn ramp(length: usize) -> Tensor {
    Tensor::from_ints(F32, &[length], 1..)
}

fn flag(value: bool) -> Tensor {
    Tensor::from_ints(Bool, &[], [value.into()])
}

fn open_vector(b: &mut Sketch, dtype: DType) -> (Value, Expr) {
    let size = Expr::from(b.symbol(false));
    (b.input(dtype, std::slice::from_ref(&size)), size)
}

fn verify(graph: &mut Graph) -> Result<Report, Fault> {
    GraphVerifier::new(graph).verify(graph)
}

fn last_compute(graph: &mut Graph) -> &mut Compute {
    let Op::Compute(compute) = &mut graph.nodes.last_mut().unwrap().op else { panic!("it is no compute") };
    compute
}

/// Asserts why checks were added and which runs fail them, in the interpreter and in compiled code alike.
#[track_caller]
fn assert_checked(mut case: Case, reason: Reason, passes: &[bool]) -> Graph {
    let report = verify(&mut case.graph).unwrap();
    assert!(
        !report.checked.is_empty() && report.checked.iter().all(|checked| checked.reason == reason),
        "{report:?}"
    );
    for (inputs, &passes) in case.runs.iter().zip(passes) {
        let failure = Interpreter::run(&case.graph, inputs, 0).err();
        assert_eq!(failure.is_none(), passes, "{failure:?} for {inputs:?} in\n{}", case.graph);
        assert!(failure.is_none_or(|failure| failure.0.contains("node \"it\" (Test) fails the check")));
    }
    case.check();
    case.graph
}

/// `x[position(i)]` for each `i` below the length of another input, in a branch so that nothing is disproved.
fn read_in_a_branch(position: fn(&Expr) -> Expr, runs: &[(bool, usize, usize)]) -> Case {
    let mut b = Sketch::default();
    b.add_source("it", "Test");
    let cond = b.input(Bool, &[0; 0]);
    let (x, _) = open_vector(&mut b, F32);
    let (other, length) = open_vector(&mut b, F32);
    b.begin_region();
    let read = b.compute(&[length], |scope, index| scope.read(x, &[position(&index[0])])).unwrap();
    let then = b.end_region(vec![read]);
    b.begin_region();
    let otherwise = b.end_region(vec![other]);
    let y = b.branch(cond, [then, otherwise]).unwrap();
    b.case(
        &y,
        runs.iter().map(|&(taken, size, length)| vec![flag(taken), ramp(size), ramp(length)]).collect(),
    )
}

#[test]
fn a_condition_on_sizes_becomes_an_assertion() {
    let runs = [(true, 6, 3), (true, 5, 3), (false, 5, 3), (true, 0, 0)];
    let graph =
        assert_checked(read_in_a_branch(|i| i * 2 + 1, &runs), Reason::NotProved, &[true, false, true, true]);
    let nodes = &graph.nodes.last().unwrap().regions()[0].nodes;
    assert!(matches!(nodes[0].op, Op::Assert { .. }) && !nodes[1].compute().unwrap().checks());
}

#[test]
fn any_other_index_of_sizes_gets_a_kernel_of_its_own() {
    let runs = [(true, 5, 40), (true, 4, 40), (true, 2, 2), (false, 4, 40), (true, 0, 0), (true, 0, 1)];
    let case = read_in_a_branch(|i| (i * i).modulo(7), &runs);
    let graph = assert_checked(case, Reason::NotProved, &[true, false, true, true, true, false]);
    let nodes = &graph.nodes.last().unwrap().regions()[0].nodes;
    assert!(nodes[0].compute().unwrap().checks() && !nodes[1].compute().unwrap().checks());
}

#[test]
fn an_index_from_data_is_checked_only_where_it_is_used() {
    let mut b = Sketch::default();
    b.add_source("it", "Test");
    let (x, _) = open_vector(&mut b, F32);
    let (picks, count) = open_vector(&mut b, I32);
    let y = b.compute(&[count], |scope, index| {
        let pick = scope.read(picks, index).as_index();
        scope.when(vec![pick.clone()], scope.read(x, &[pick]), -1.0)
    });
    let run = |size, picks: &[i64]| vec![ramp(size), ints(I32, picks)];
    let runs = vec![run(3, &[2, -9, 0]), run(3, &[2, 3]), run(0, &[-1]), run(0, &[0]), run(0, &[])];
    assert_checked(b.case(&[y.unwrap()], runs), Reason::IndexFromData, &[true, false, true, false, true]);
}

#[test]
fn stores_that_data_places_are_counted() {
    let mut b = Sketch::default();
    b.add_source("it", "Test");
    let x = b.input(F32, &[4]);
    let places = b.input(U8, &[4]);
    let y = b.update(x, &[4.into()], |scope, y, index| {
        scope.store(y, &[(scope.read(places, index) & 3).as_index()], Vec::new(), scope.read(x, index));
    });
    let runs = [[3, 0, 6, 1], [3, 0, 7, 1]].map(|places| vec![ramp(4), ints(U8, &places)]);
    let mut case = b.case(&[y.unwrap()], runs.into());
    last_compute(&mut case.graph).initial = None;
    assert_checked(case, Reason::NotProved, &[true, false]);
}

#[test]
fn a_disproof_names_the_node_the_sizes_and_the_index() {
    let mut b = Sketch::default();
    b.add_source("shift", "Test");
    let size = Expr::from(b.graph.add_symbol("length", false));
    let x = b.input(F32, std::slice::from_ref(&size));
    b.require([&size - 3], |_| "is too short".into()).unwrap();
    let y = b.compute(&[size], |scope, index| scope.read(x, &[&index[0] + 1])).unwrap();
    let message = b.case(&[y], Vec::new()).lower(&targets()[0]).err().unwrap();
    for part in ["\"bounds\"", "node \"shift\" (Test)", "is at [3], outside [3]", "length = 3, i0 = 2"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_missed_or_repeated_element_is_disproved() {
    let disproved = |spoil: fn(&mut Compute)| {
        let mut b = Sketch::default();
        let (x, _) = open_vector(&mut b, F32);
        let y = b.map(x, |x| -x).unwrap();
        let mut graph = b.case(&[y], Vec::new()).graph;
        spoil(last_compute(&mut graph));
        verify(&mut graph).err().map(|fault| fault.property)
    };
    assert_eq!(disproved(|_| ()), None);
    let reverse =
        |compute: &mut Compute| compute.stores[0].index[0] = &compute.shape()[0] - 1 - compute.axes[0];
    assert_eq!(disproved(reverse), None);
    let halve = |compute: &mut Compute| compute.stores[0].index[0] = Expr::from(compute.axes[0]).div_floor(2);
    assert_eq!(disproved(halve), Some(Property::NoRaces));
    let cut = |compute: &mut Compute| compute.stores[0].guards.push(-Expr::from(compute.axes[0]) + 7);
    assert_eq!(disproved(cut), Some(Property::Coverage));
}

#[test]
fn parts_that_do_not_fill_a_concatenation_are_disproved() {
    let mut b = Sketch::default();
    let (x, size) = open_vector(&mut b, F32);
    let y = b.concat(&[x, x], 0).unwrap();
    b.graph.values[y].shape = vec![size * 3];
    assert_eq!(verify(&mut b.case(&[y], Vec::new()).graph).unwrap_err().property, Property::Shapes);
}

/// A product of bytes is rewritten to go a word at a time. Its operand is a flattened matrix, whose index is
/// `[k / 6, k % 6]`. Simplified over the range of the word, and only then moved to the byte, that is `[0, k]`.
#[test]
fn a_rewrite_that_simplifies_an_index_too_early_is_stopped() {
    let sum_by_words = |too_early: bool| {
        let mut b = Sketch::default();
        b.add_source("product", "MatMulInteger");
        let x = b.input(U8, &[4, 6]);
        let y = b.compute(&[], |scope, _| {
            let word = scope.axes(&[6.into()]);
            let bytes = [0, 1, 2, 3].map(|byte| {
                let k = &word[0] * 4 + byte;
                scope.read(x, &if too_early { [Expr::ZERO, k] } else { [k.div_floor(6), k.modulo(6)] })
            });
            scope.fold(FoldKind::Sum, &word, Vec::new(), &[scope.word(bytes, I32)])
        });
        b.case(&[y.unwrap()], Vec::new()).graph
    };
    let mut verifier = GraphVerifier::new(&sum_by_words(false));
    verifier.check_rewrite(&sum_by_words(false), "share").unwrap();
    let message = verifier.check_rewrite(&sum_by_words(true), "integer").unwrap_err().to_string();
    for part in ["node \"product\"", "the pass \"integer\"", "is at [0, 8], outside [4, 6]"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn indices_from_sorts_searches_tables_and_clamps_need_no_check() {
    let mut b = Sketch::default();
    let (x, size) = open_vector(&mut b, F32);
    let (wild, count) = open_vector(&mut b, I64);
    b.require([&size - 4], |_| "is too short".into()).unwrap();
    let order = b.sort(x, 0, &size, false).unwrap();
    let clamped = b.map(wild, |wild| wild.min(wild.scope().index(&size - 1)).max(0)).unwrap();
    let table = b.constant(ints(I64, &[-4, 3, 0]));
    let y = b.compute(&[count], |scope, index| {
        let at = |position: Term| scope.read(x, &[position.as_index()]);
        let axis = scope.axes(std::slice::from_ref(&size));
        let best =
            scope.fold(FoldKind::Arg { max: true, last: false }, &axis, Vec::new(), &[scope.read(x, &axis)]);
        let given = scope.read(table, &[index[0].modulo(3)]);
        let walked = scope.iterate(&5.into(), scope.int(0, I64), |state, _| (state + 1).min(3));
        at(scope.read(order, &[scope.read(clamped, index).as_index()]))
            + at(best)
            + at(given.lt(0).select(given + scope.index(&size), given))
            + at(walked)
    });
    let report = verify(&mut b.case(&[y.unwrap()], Vec::new()).graph).unwrap();
    assert_eq!(report.checked, []);
}

#[test]
fn what_is_known_of_an_element_follows_its_position() {
    let checks = |shift: i32| {
        let mut b = Sketch::default();
        let (x, size) = open_vector(&mut b, F32);
        let doubled =
            b.compute(std::slice::from_ref(&size), |scope, index| scope.index(&index[0] * 2)).unwrap();
        let y = b.compute(&[size.div_floor(2)], |scope, index| {
            scope.read(x, &[scope.read(doubled, index).as_index() + shift])
        });
        verify(&mut b.case(&[y.unwrap()], Vec::new()).graph).unwrap().checked.len()
    };
    assert_eq!([1, 2].map(checks), [0, 1]);
}

fn random_integer<'a>(rng: &mut Rng, scope: Scope<'a>, leaves: &[Term<'a>], depth: u32) -> Term<'a> {
    use Binary::*;
    let dtype = leaves[0].dtype();
    if depth == 0 {
        return if rng.bool() {
            leaves[rng.usize(..leaves.len())]
        } else {
            scope.int(rng.i64(-3..12), dtype)
        };
    }
    let a = random_integer(rng, scope, leaves, depth - 1);
    let depth_of_b = rng.u32(..depth);
    let b = random_integer(rng, scope, leaves, depth_of_b);
    match rng.u8(..12) {
        0 => a.lt(b).select(a, -b),
        1 => a.eq(b).cast(dtype) + b,
        2 => a.cast(*rng.choice(&[I8, U8, I16, U64, Bool]).unwrap()).cast(dtype),
        3 => scope.iterate(&3.into(), a, |state, _| random_integer(rng, scope, &[state, b], 2)),
        4 => {
            let axis = scope.axes(&[3.into()]);
            let kind = rng.choice([FoldKind::Sum, FoldKind::Max, FoldKind::Min]).unwrap();
            scope.fold(kind, &axis, Vec::new(), &[a + scope.index(&axis[0]).cast(dtype)])
        }
        _ => a.binary(rng.choice([Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr]).unwrap(), b),
    }
}

/// Each formula is evaluated for every byte. A table that just misses one of its values must get a check.
#[test]
fn no_index_from_data_is_wrongly_proved() {
    const FORMULAS: u64 = 200;
    let mut proved = 0;
    for seed in 0..FORMULAS {
        let dtype = [I8, U8, I32][seed as usize % 3];
        let with_formula = || {
            let mut b = Sketch::default();
            let bytes = b.input(I8, &[256]);
            let values = b.compute(&[256.into()], |scope, index| {
                random_integer(&mut Rng::with_seed(seed), scope, &[scope.read(bytes, index).cast(dtype)], 3)
                    .cast(I64)
            });
            (b, values.unwrap())
        };
        let (b, values) = with_formula();
        let graph = b.case(&[values], Vec::new()).graph;
        let outputs = Interpreter::run(&graph, &[Tensor::from_ints(I8, &[256], 0..)], 0).unwrap().outputs();
        let least = outputs[0].ints().min().unwrap();
        let span = outputs[0].ints().max().unwrap() - least;
        let is_proved = |first: i64, size: i64| {
            let (mut b, values) = with_formula();
            let table = b.input(F32, &[size]);
            let y = b.compute(&[256.into()], |scope, index| {
                scope.read(table, &[scope.read(values, index).as_index() - first])
            });
            let mut graph = b.case(&[y.unwrap()], Vec::new()).graph;
            verify(&mut graph).unwrap();
            !last_compute(&mut graph).ops().any(|(_, op)| matches!(op, ScalarOp::Checked { .. }))
        };
        assert!(!is_proved(least, span) && !is_proved(least + 1, span + 1), "{graph}");
        proved += u64::from(is_proved(least, span + 1));
    }
    assert!(proved > FORMULAS / 5, "only {proved} exact ranges were found");
}
