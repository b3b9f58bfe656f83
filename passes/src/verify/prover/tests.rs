use fastrand::Rng;
use olc_ir::graph::{Counter, Graph, Port};
use olc_ir::{Atom, Axis, DType, Expr, Func, Sym};

use super::exact::{self, div, max, min, modulo};
use super::{Domain, Outcome, Prover};

/// A prover for a graph whose input has these many open sizes.
fn with_sizes<const N: usize>() -> (Prover, [Expr; N]) {
    let mut graph = Graph::default();
    let sizes = std::array::from_fn(|n| Expr::from(graph.add_symbol(format!("n{n}"), false)));
    let value = graph.add_value(DType::F32, sizes.to_vec());
    let shape = sizes.to_vec();
    graph.inputs.push(Port {
        name: "x".into(),
        code: 1,
        shape,
        value,
        packed_bits: None,
        labels: None,
        absent: Vec::new(),
    });
    (Prover::new(&graph), sizes)
}

fn over<const N: usize>(extents: [Expr; N]) -> (Domain, [Expr; N]) {
    let mut domain = Domain::default();
    let point = extents.map(|extent| domain.add_axis(extent).into());
    (domain, point)
}

#[test]
fn a_reshape_of_open_sizes_is_in_bounds() {
    let (mut prover, [a, b, c]) = with_sizes();
    let (domain, [i, j]) = over([a.clone(), &b * &c]);
    let flat = i * &b * &c + j;
    assert_eq!(prover.within(&domain, &div(&flat, &c), &(&a * &b)), Outcome::Proved);
    assert_eq!(prover.within(&domain, &modulo(&flat, &c), &c), Outcome::Proved);
    assert!(matches!(prover.within(&domain, &div(&flat, &b), &(&a * &b)), Outcome::Disproved(_)));
}

#[test]
fn an_inferred_size_needs_its_assertion() {
    let (mut prover, [a, b, c]) = with_sizes();
    let rows = div(&a * &b + &c - 1, &c);
    let (domain, [i, j]) = over([rows.clone(), c.clone()]);
    let row = div(i * &c + j, &b);
    assert!(matches!(prover.within(&domain, &row, &a), Outcome::Disproved(_)));
    prover.assume(&(&a * &b - rows * &c));
    assert_eq!(prover.within(&domain, &row, &a), Outcome::Proved);
}

#[test]
fn the_other_half_of_a_row_is_in_bounds() {
    let (mut prover, [half]) = with_sizes();
    let (domain, [i]) = over([&half * 2]);
    let partner = &i + &half - div(&i, &half) * &half * 2;
    assert_eq!(prover.within(&domain, &partner, &(half * 2)), Outcome::Proved);
}

#[test]
fn a_strided_window_is_in_bounds_and_one_more_tap_is_not() {
    let (mut prover, [n]) = with_sizes();
    let (domain, [i, tap]) = over([div(&n - 3, 2) + 1, 3.into()]);
    let position = i * 2 + tap;
    assert_eq!(prover.within(&domain, &position, &n), Outcome::Proved);
    let Outcome::Disproved(example) = prover.within(&domain, &(&position + 1), &n) else {
        panic!("it strays")
    };
    assert_eq!(example.evaluate(&position) + 1, example.evaluate(&n));
}

#[test]
fn a_broadcast_read_is_in_bounds_where_the_sizes_fit() {
    let (mut prover, [a, b]) = with_sizes();
    let full = exact::call(Func::Broadcast, &a, &b);
    let (domain, [i]) = over([full.clone()]);
    let position = i * min(max(&b - 1, 0), 1);
    assert!(!prover.within(&domain, &position, &b).is_proved());
    prover.assume(&max(exact::is_zero(&(&b - full)), exact::is_zero(&(&b - 1))));
    assert_eq!(prover.within(&domain, &position, &b), Outcome::Proved);
}

#[test]
fn nothing_is_disproved_where_data_has_a_say() {
    let (mut prover, [n, m]) = with_sizes();
    let anywhere = Domain::default();
    assert!(matches!(prover.nonnegative(&anywhere, &(&n - 3)), Outcome::Disproved(_)));
    let branch = prover.enter_branch();
    assert_eq!(prover.nonnegative(&anywhere, &(&n - 3)), Outcome::Unknown);
    prover.assume(&(&m - 3));
    prover.leave(branch);
    assert_eq!(prover.nonnegative(&anywhere, &(&m - 3)), Outcome::Unknown);
    assert!(matches!(prover.nonnegative(&anywhere, &(&n - 3)), Outcome::Disproved(_)));
    prover.assume(&(&n - Sym::new(9, true)));
    assert_eq!(prover.nonnegative(&anywhere, &(&n - 3)), Outcome::Unknown);
}

#[test]
fn a_disproof_satisfies_distant_facts() {
    let (mut prover, sizes) = with_sizes::<12>();
    sizes.windows(2).for_each(|pair| prover.assume(&(&pair[0] - &pair[1])));
    prover.assume(&(&sizes[11] - 1000));
    assert!(!matches!(prover.nonnegative(&Domain::default(), &(&sizes[0] - 500)), Outcome::Disproved(_)));
}

#[test]
fn counters_keep_their_invariants() {
    let (mut prover, [trips, width]) = with_sizes();
    let [iteration, length, wild, read] = [2, 3, 4, 5].map(|id| Sym::new(id, false));
    let counters = [
        Counter { sym: iteration, init: Expr::ZERO, next: Expr::from(iteration) + 1 },
        Counter { sym: length, init: 2.into(), next: &width + length },
        Counter { sym: wild, init: Expr::ZERO, next: Expr::from(wild) + read },
    ];
    let anywhere = Domain::default();
    let body = prover.enter_loop(&counters, &(&trips - 1 - iteration));
    assert!(prover.proves(&anywhere, &(&trips * &width + 2 - &width - length)));
    assert!(!prover.proves_zero(&anywhere, &(Expr::from(iteration) * read - wild)));
    prover.leave(body);
    assert!(prover.proves_zero(&anywhere, &(&trips * &width + 2 - length)));
}

fn random_expr(rng: &mut Rng, leaves: &[Expr], depth: u32) -> Expr {
    if depth == 0 || rng.u8(..5) == 0 {
        return if rng.u8(..4) == 0 {
            rng.i64(-2..6).into()
        } else {
            leaves[rng.usize(..leaves.len())].clone()
        };
    }
    let a = random_expr(rng, leaves, depth - 1);
    let b = random_expr(rng, leaves, depth - 1);
    let divisor = if rng.bool() { rng.i64(2..5).into() } else { max(&b, 0) };
    match rng.u8(..10) {
        0 | 1 => a + b,
        2 | 3 => a - b,
        4 => a * b,
        5 => div(a, divisor),
        6 => modulo(a, divisor),
        7 => min(a, b),
        8 => max(a, b),
        _ => exact::call(Func::Broadcast, a, b),
    }
}

/// Each claim is shifted so that it only just holds, or only just fails, at the sizes that are enumerated.
#[test]
fn random_obligations_agree_with_enumeration() {
    const LARGEST: i64 = 5;
    const CASES: usize = 800;
    let mut rng = Rng::with_seed(14);
    let mut proved = 0;
    let mut disproved = 0;
    for _ in 0..CASES {
        let (mut prover, sizes) = with_sizes::<2>();
        let (mut domain, point) = over([0, 1].map(|_| random_expr(&mut rng, &sizes, 1)));
        let leaves = [sizes.clone(), point].concat();
        domain.guards.extend((0..rng.u8(..3)).map(|_| random_expr(&mut rng, &leaves, 2)));
        let fact = random_expr(&mut rng, &sizes, 2);
        prover.assume(&fact);
        let expr = random_expr(&mut rng, &leaves, 3);

        let at = |values: [i64; 4], expr: &Expr| {
            expr.evaluate(&mut |atom| match atom {
                Atom::Sym(sym) => values[sym.id as usize],
                Atom::Axis(axis) => values[2 + axis.as_u32() as usize],
                _ => unreachable!("there is no data"),
            })
        };
        let counts = |values: [i64; 4]| {
            let inside = |(axis, extent): &(Axis, Expr)| {
                (0..at(values, extent)).contains(&at(values, &(*axis).into()))
            };
            domain.extents.iter().all(inside)
                && domain.guards.iter().chain([&fact]).all(|holds| at(values, holds) >= 0)
        };
        let side = LARGEST + 1;
        let all = (0..side.pow(4)).map(|n| [0, 1, 2, 3].map(|digit| n / side.pow(digit) % side));
        let Some(least) = all.filter(|&values| counts(values)).map(|values| at(values, &expr)).min() else {
            continue;
        };

        let wrong = &expr - least - 1;
        assert!(!prover.proves(&domain, &wrong), "proved {wrong} >= 0 in {domain:?} given {fact} >= 0");
        for claim in [&expr - least, wrong] {
            match prover.nonnegative(&domain, &claim) {
                Outcome::Proved => proved += 1,
                Outcome::Disproved(example) => {
                    let values = [0, 1, 2, 3].map(|n| example.evaluate(&leaves[n]));
                    assert!(
                        counts(values) && at(values, &claim) < 0,
                        "{example:?} does not disprove {claim}"
                    );
                    disproved += 1;
                }
                Outcome::Unknown => {}
            }
        }
    }
    assert!(proved > CASES / 4 && disproved > CASES / 2, "{proved} were proved, and {disproved} disproved");
}

#[test]
fn a_long_claim_holds_whatever_its_repeated_parts_are() {
    let (mut prover, [width]) = with_sizes();
    let whole = div(&width + 7, 8);
    let (domain, [tile]) = over([div(&whole + 511, 512)]);
    let before = tile * 512;
    let extent = max(min(&before + 512, whole) - &before, 0);
    let edge = div(&width + 3, 8) - &before;
    let head = max(min(-&before + 1, min(&edge, &extent) - 9), 0);
    let first = max(-&before + 1, head * 10);
    let foot = max(min(&edge - &first - 8, min(&extent - &edge, 1)), 0);
    let inner = max(min(edge - &foot * 9, &extent) - &first, 0);
    let left = &extent - min(&extent, first) - inner - foot * 10;
    assert!(prover.proves_abstractly(&domain, &left));
    assert!(!prover.proves_abstractly(&domain, &(left - 1)));
}
