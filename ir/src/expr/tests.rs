//! Checks that what is simplified or proved agrees with evaluation, on seeded random expressions.

use fastrand::Rng;

use super::*;

const N: Sym = Sym::new(0, false);
const M: Sym = Sym::new(1, false);
const DATA: Sym = Sym::new(2, true);

fn axis(number: u32) -> Axis {
    Axis::from_u32(number)
}

/// Three axes, over 6, `N` and `2 * M + 1`.
fn ranges() -> Ranges {
    let mut ranges = Ranges::default();
    ranges.set_extent(axis(0), &6.into());
    ranges.set_extent(axis(1), &N.into());
    ranges.set_extent(axis(2), &(Expr::from(M) * 2 + 1));
    ranges
}

struct Point {
    symbols: [i64; 3],
    axes: [i64; 3],
}

impl Point {
    fn random(rng: &mut Rng) -> Self {
        let n = rng.i64(1..9);
        let m = rng.i64(0..5);
        Self { symbols: [n, m, rng.i64(-9..9)], axes: [rng.i64(0..6), rng.i64(0..n), rng.i64(0..=2 * m)] }
    }

    fn value(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => self.symbols[sym.id as usize],
            Atom::Axis(axis) => self.axes[axis.as_u32() as usize],
            _ => unreachable!("no expression here reads data"),
        })
    }
}

/// An expression as it was written, before any simplification.
#[derive(Debug)]
enum Tree {
    Leaf(Expr),
    Sum(Box<[Tree; 2]>),
    Product(Box<[Tree; 2]>),
    Call(Func, Box<[Tree; 2]>),
}

impl Tree {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        let n = Expr::from(N);
        let m = Expr::from(M);
        let below = |rng: &mut Rng| Self::random(rng, depth - 1);
        match if depth == 0 { rng.u8(0..4) } else { rng.u8(2..16) } {
            0 => Self::Leaf(rng.i64(-7..8).into()),
            1 => Self::Leaf([N, M, N, M, DATA][rng.usize(0..5)].into()),
            2 | 3 => Self::Leaf(axis(rng.u32(0..3)).into()),
            4..=7 => Self::Sum([below(rng), below(rng)].into()),
            8 | 9 => Self::Product([below(rng), Self::random(rng, 0)].into()),
            10 => Self::Product([below(rng), Self::Leaf([-1, 2, 3, 6][rng.usize(0..4)].into())].into()),
            11 => Self::Call([Func::Min, Func::Max][rng.usize(0..2)], [below(rng), below(rng)].into()),
            _ => {
                let divisors = [2.into(), 3.into(), 6.into(), 12.into(), &n * 2, &m * 2 + 1, n];
                let divisor = Self::Leaf(divisors[rng.usize(0..divisors.len())].clone());
                Self::Call([Func::Div, Func::Mod][rng.usize(0..2)], [below(rng), divisor].into())
            }
        }
    }

    fn value(&self, point: &Point) -> i64 {
        match self {
            Self::Leaf(leaf) => point.value(leaf),
            Self::Sum(parts) => parts[0].value(point) + parts[1].value(point),
            Self::Product(parts) => parts[0].value(point) * parts[1].value(point),
            Self::Call(func, parts) => func.apply(parts[0].value(point), parts[1].value(point)),
        }
    }

    fn build(&self, ranges: &Ranges) -> Expr {
        match self {
            Self::Leaf(leaf) => leaf.clone(),
            Self::Sum(parts) => parts[0].build(ranges) + parts[1].build(ranges),
            Self::Product(parts) => parts[0].build(ranges) * parts[1].build(ranges),
            Self::Call(func, parts) => ranges.call(*func, &parts[0].build(ranges), &parts[1].build(ranges)),
        }
    }
}

/// Calls `check` with random expressions, each with random points and its value at each.
fn for_random(seed: u64, check: impl Fn(&Tree, &[(Point, i64)])) {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..3000 {
        let depth = rng.u32(1..5);
        let tree = Tree::random(&mut rng, depth);
        let point = |_| {
            let point = Point::random(&mut rng);
            let value = tree.value(&point);
            (point, value)
        };
        check(&tree, &(0..40).map(point).collect::<Vec<_>>());
    }
}

#[test]
fn simplification_keeps_values() {
    let ranges = ranges();
    for_random(1, |tree, points| {
        let plain = tree.build(&Ranges::default());
        for expr in [ranges.simplify(&plain), tree.build(&ranges), plain] {
            points
                .iter()
                .for_each(|(point, value)| assert_eq!(point.value(&expr), *value, "{expr} from {tree:?}"));
        }
    });
}

#[test]
fn proofs_and_intervals_hold() {
    let ranges = ranges();
    for_random(2, |tree, points| {
        let expr = tree.build(&Ranges::default());
        let (low, high) = ranges.interval(&expr);
        let values = || points.iter().map(|(_, value)| *value);
        let least = values().min().unwrap();
        let most = values().max().unwrap();
        assert!(low <= least && most <= high, "{expr} leaves {low}..={high}");
        assert!(!ranges.nonnegative(&(&expr - least - 1)), "{expr} reaches {least}");
        assert!(!(&expr - least + 1).is_never_one(), "{expr} reaches {least}");
        assert!(!ranges.negative(&(&expr - most)), "{expr} reaches {most}");
    });
}

#[test]
fn bounds_hold() {
    let ranges = ranges();
    for_random(3, |tree, points| {
        let expr = tree.build(&Ranges::default());
        for (sign, upper) in [(-1, false), (1, true)] {
            let Some(bound) = ranges.bound(&expr, upper) else { continue };
            assert!(!bound.varies(), "{bound}");
            assert!(
                points.iter().all(|(point, value)| (point.value(&bound) - value) * sign >= 0),
                "{expr} passes {bound}"
            );
        }
    });
}

#[test]
fn exact_division_undoes_multiplication() {
    for_random(4, |tree, _| {
        let expr = tree.build(&Ranges::default());
        let divisor = Expr::from(N) * 3 + M - 1;
        assert_eq!((&expr * &divisor).div_exact(&divisor), Some(expr));
    });
}

#[test]
fn a_reshape_and_its_inverse_cancel() {
    let ranges = ranges();
    let index = [0, 1, 2].map(|number| Expr::from(axis(number)));
    let shape = [6.into(), N.into(), Expr::from(M) * 2 + 1];
    let back: Vec<Expr> =
        unflatten(&flatten(&index, &shape), &shape).iter().map(|e| ranges.simplify(e)).collect();
    assert_eq!(back, index);
    let halves = [2.into(), 3.into()];
    assert_eq!(ranges.simplify(&flatten(&unflatten(&index[0], &halves), &halves)), index[0]);
}

#[test]
fn broadcasts_absorb_what_they_contain() {
    let n = Expr::from(N);
    let m = Expr::from(M);
    let both = n.broadcast(&m);
    assert_eq!((both.broadcast(&n), m.broadcast(&n)), (both.clone(), both));
    assert_eq!((n.broadcast(&Expr::ONE), n.broadcast(&4.into())), (n, 4.into()));
}

#[test]
fn extreme_constants_compare_without_wrapping() {
    let n = Expr::from(N);
    assert_eq!((n.at_most(i64::MAX), n.at_least(i64::MIN)), (n.clone(), n));
}

#[test]
fn a_bound_of_a_product_allows_for_ranges_that_start_below_zero() {
    let mut ranges = Ranges::default();
    [0, 1].into_iter().for_each(|number| ranges.set(axis(number), Expr::from(N) - 5, N.into()));
    let low = ranges.bound(&(Expr::from(axis(0)) * axis(1)), false).unwrap();
    assert_eq!(Point { symbols: [1, 0, 0], axes: [0; 3] }.value(&low), 0);
}

#[test]
fn a_bound_of_a_remainder_allows_for_a_divisor_of_zero() {
    let ranges = ranges();
    let m = Expr::from(M);
    let remainder = Expr::from(axis(0)).modulo(&m);
    let high = ranges.bound(&remainder, true).unwrap();
    assert_eq!(Point { symbols: [1, 0, 0], axes: [0; 3] }.value(&high), 0);
    assert!(!ranges.within(&remainder, &m));
    // Where an axis over `N` has a value, `N` is not zero.
    let rotated = (Expr::from(axis(1)) + 1).modulo(N);
    assert!(ranges.within(&rotated, &N.into()));
}

impl Tree {
    /// A size as layers make them, from two others: rounded, clamped, shifted and scaled.
    fn random_size(rng: &mut Rng, depth: u32) -> Self {
        if depth == 0 {
            return Self::Leaf([N, N, M][rng.usize(0..3)].into());
        }
        let number = |value: i64| Self::Leaf(value.into());
        let inner = Self::random_size(rng, depth - 1);
        let other_depth = rng.u32(0..depth);
        let other = if rng.bool() { number(rng.i64(-4..6)) } else { Self::random_size(rng, other_depth) };
        match rng.u8(0..9) {
            0 | 1 => Self::Sum([inner, other].into()),
            2 => Self::Product([inner, number([-1, -1, 2, -3][rng.usize(0..4)])].into()),
            3 => Self::Call(Func::Min, [inner, other].into()),
            4 => Self::Call(Func::Max, [inner, other].into()),
            5 => Self::Call(Func::Mod, [inner, number(rng.i64(2..5))].into()),
            _ => Self::Call(Func::Div, [inner, number(rng.i64(2..5))].into()),
        }
    }
}

#[test]
fn sizes_keep_their_values_and_what_is_proved_of_them_holds() {
    let mut rng = Rng::with_seed(5);
    let points = (0..25).flat_map(|n| [0, 1, 2, 7, 30].map(|m| Point { symbols: [n, m, 0], axes: [0; 3] }));
    let points: Vec<Point> = points.collect();
    for _ in 0..6000 {
        let depth = rng.u32(1..7);
        let tree = Tree::random_size(&mut rng, depth);
        let size = tree.build(&Ranges::default());
        points
            .iter()
            .for_each(|point| assert_eq!(point.value(&size), tree.value(point), "{size} from {tree:?}"));
        let values = || points.iter().map(|point| point.value(&size));
        let least = values().min().unwrap();
        let most = values().max().unwrap();
        assert!(!(&size - least - 1).is_nonnegative(), "{size} reaches {least}");
        assert!(!(-&size + most - 1).is_nonnegative(), "{size} reaches {most}");
    }
}

#[test]
fn repeated_crops_and_halvings_stay_flat() {
    let n = Expr::from(N);
    let repeated = |step: fn(Expr) -> Expr| (0..5).fold(n.clone(), |size, _| step(size));
    assert_eq!(repeated(|size| (size - 2).at_least(0)), (&n - 10).at_least(0));
    assert_eq!(repeated(|size| (size + 1).at_most(9)), (&n + 5).at_most(9));
    assert_eq!((&n - n.div_floor(2)).div_floor(2), (&n + 1).div_floor(4));
    assert_eq!(n.div_floor(3).at_most(&n), n.div_floor(3));
}
