//! Rough sizes and costs, for choices that do not change the result.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{Graph, Value, walk};
use olc_ir::kernel::Libm;
use olc_ir::scalar::{AxisSet, Binary, Dag, Fold, Op, Place, Scalar, Unary};
use olc_ir::{Atom, Axis, DType, Expr, Func, Machine, Ranges, Sym};

/// What an open dimension with no greatest size is taken to be.
const TYPICAL_SIZE: i64 = 128;

/// What a symbol is taken to be. The largest sizes of a range take the most time, and are the first to outgrow a cache.
pub fn typical(sym: Sym) -> i64 {
    sym.range.most().unwrap_or(sym.range.nearest(sym.guess.map_or(TYPICAL_SIZE, |guess| guess.get().into())))
}

/// A number that `expr` never exceeds, whatever its symbols are.
pub fn upper_bound(expr: &Expr) -> Option<i64> {
    let plain = Some(Ranges::default().interval(expr).1).filter(|&most| most < i64::MAX);
    plain.or_else(|| {
        // The end of a tile less its start is bounded, though neither is.
        let (term, func, args) = expr.terms().iter().find_map(|term| match &term.atoms[..] {
            [Atom::Call(func @ (Func::Min | Func::Max), args)] if expr.size() <= 16 => {
                Some((term, *func, args))
            }
            _ => None,
        })?;
        let [a, b] =
            [&args.0, &args.1].map(|side| upper_bound(&(expr - term.clone() + side * term.coefficient)));
        if (func == Func::Min) == (term.coefficient > 0) {
            a.into_iter().chain(b).min()
        } else {
            Some(a?.max(b?))
        }
    })
}

/// A size with a small upper bound, such as that of a tile, is taken to reach it.
pub fn size(expr: &Expr) -> f64 {
    if let Some(size) = expr.as_const() {
        return size as f64;
    }
    // Bounding `(height - 2) * (width - 2)` term by term would mix the two ends of each range.
    let mut greatest =
        |atom: &Atom| if let Atom::Sym(sym) = atom { sym.range.most().map(Expr::from) } else { None };
    let expr = if expr.is_ranged() { expr.substitute(&mut greatest) } else { expr.clone() };
    small_bound(&expr).unwrap_or_else(|| guess(&expr)).max(1) as f64
}

fn small_bound(expr: &Expr) -> Option<i64> {
    upper_bound(expr).filter(|&most| most <= 1 << 24)
}

/// A factor that is a tile's extent reaches its bound here too, since a tile's number must not be guessed.
fn guess(expr: &Expr) -> i64 {
    let whole_tiles = expr.map_factors(|atom| match atom {
        Atom::Call(Func::Min | Func::Max, _) => small_bound(&atom.clone().into()).map(Expr::from),
        _ => None,
    });
    let mut leaf = |atom: &Atom| if let Atom::Sym(sym) = atom { typical(*sym) } else { TYPICAL_SIZE };
    whole_tiles.as_ref().unwrap_or(expr).evaluate(&mut leaf)
}

pub fn bytes(graph: &Graph, value: Value) -> f64 {
    size(&graph.values[value].count()) * graph.values[value].dtype.bytes() as f64
}

/// Whether a model with so many bytes of weights is taken to read them from memory in each run.
pub fn come_from_memory(weight_bytes: f64, machine: &Machine) -> bool {
    weight_bytes > last_cache(machine)
}

/// About how many bytes the last cache keeps for a core.
pub fn last_cache(machine: &Machine) -> f64 {
    const TIMES_THE_SECOND: f64 = 16.0;
    TIMES_THE_SECOND * machine.l2 as f64
}

/// The cycles that a byte of such weights takes to come.
pub fn cycles_from_memory(machine: &Machine) -> f64 {
    f64::from(machine.costs.weight_line) / f64::from(machine.costs.pipes) / Machine::CACHE_LINE as f64
}

/// The size of a graph's constants that its nodes read.
pub fn weight_bytes(graph: &Graph) -> f64 {
    let mut constants = BTreeSet::new();
    walk(&graph.nodes, &mut |node| {
        constants.extend(node.operands().into_iter().filter(|&input| graph.is_constant(input)))
    });
    constants.into_iter().map(|constant| bytes(graph, constant)).sum()
}

/// About how far `address` moves for each step of `axis`, even if it is not linear.
pub fn stride(address: &Expr, axis: Axis, extent: &Expr) -> f64 {
    let address = &without_clamps(address);
    let steps = (size(extent) as i64 - 1).max(1);
    let at = |position: i64| {
        address.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => typical(*sym),
            Atom::Axis(other) if *other == axis => position,
            _ => 0,
        })
    };
    (at(steps) as f64 - at(0) as f64).abs() / steps as f64
}

/// Takes a side that varies of each minimum and maximum. A mirror moves as fast on either side of its edge.
fn without_clamps(address: &Expr) -> Expr {
    let side = |atom: &Atom| match atom {
        Atom::Call(Func::Min | Func::Max, args) if atom.varies() => {
            Some(without_clamps(if args.0.varies() { &args.0 } else { &args.1 }))
        }
        _ => None,
    };
    address.map_factors(side).unwrap_or_else(|| address.clone())
}

/// Whether only the C maths library can work a scalar out, one element at a time.
pub fn calls_libm<P: Place>(compute: &Dag<P>, scalar: Scalar) -> bool {
    let dtype = compute.dtype(scalar);
    match compute.op(scalar) {
        Op::Unary(
            Unary::Math(Libm::Exp | Libm::Log | Libm::Tanh | Libm::Erf)
            | Unary::Math(Libm::Sin | Libm::Cos | Libm::Tan | Libm::Atan)
            | Unary::ExpOfNonpositive
            | Unary::Sigmoid
            | Unary::Gelu,
            _,
        )
        | Op::Binary(Binary::Pow, ..) => dtype == DType::F64,
        Op::Unary(Unary::Math(_), _) => true,
        Op::Binary(Binary::Rem, ..) => dtype.is_float(),
        _ => false,
    }
}

/// The instructions that one evaluation of a scalar takes, leaving out memory and its operands.
pub fn instructions<P: Place>(compute: &Dag<P>, scalar: Scalar) -> f64 {
    match compute.op(scalar) {
        _ if calls_libm(compute, scalar) => 60.0,
        Op::Const(_) | Op::Read(..) | Op::Bitcast(_) | Op::Word(_) | Op::State(_) | Op::Fold(_) => 0.0,
        Op::Binary(Binary::Pow, ..) | Op::CompareText(..) | Op::TextLength(_) | Op::TextHash(_) => 40.0,
        Op::Unary(Unary::Math(Libm::Sin | Libm::Cos | Libm::Tan), _) => 26.0,
        Op::Unary(Unary::Math(_) | Unary::ExpOfNonpositive | Unary::Sigmoid | Unary::Gelu, _) => 16.0,
        Op::Unary(Unary::Sqrt, _) | Op::Binary(Binary::Div | Binary::Rem, ..) => 8.0,
        _ => 1.0,
    }
}

/// The instructions of all its scalars, once each.
pub fn body_instructions<P: Place>(compute: &Dag<P>) -> f64 {
    compute.scalars.keys().map(|scalar| instructions(compute, scalar)).sum()
}

/// For each scalar, the axes of the folds that it lies inside.
pub fn enclosing_axes<P: Place>(compute: &Dag<P>) -> SecondaryMap<Scalar, AxisSet> {
    let mut enclosing = SecondaryMap::<Scalar, AxisSet>::new();
    for (scalar, (op, _)) in compute.scalars.iter().rev() {
        let own =
            if let Op::Fold(fold) = op { AxisSet::of(fold.axes.iter().copied()) } else { AxisSet::default() };
        let inside = enclosing[scalar].union(own);
        op.operands().into_iter().for_each(|operand| enclosing[operand] = enclosing[operand].union(inside));
    }
    enclosing
}

/// How many times each scalar is evaluated, with a fold counted once for each of its terms.
pub fn evaluations<P: Place>(compute: &Dag<P>) -> SecondaryMap<Scalar, Expr> {
    let enclosing = enclosing_axes(compute);
    let points = compute.volume(compute.axes.iter().copied());
    let mut counts = SecondaryMap::new();
    for (scalar, op) in compute.ops() {
        let own = if let Op::Fold(fold) = op { &fold.axes[..] } else { &[] };
        counts[scalar] = &points * compute.volume(enclosing[scalar].iter().chain(own.iter().copied()));
    }
    counts
}

/// Arithmetic operations, with a multiply-add as two. The operands of a contraction count once for each element.
pub fn operations<P: Place>(compute: &Dag<P>) -> Expr {
    operations_of(compute, |_| true)
}

/// Those of [`operations`] that are in products of bytes.
pub fn byte_operations<P: Place>(compute: &Dag<P>) -> Expr {
    let is_of_bytes = |fold: &Fold| fold.bytes().is_some() || fold.sums_integer_pairs();
    operations_of(compute, |scalar| matches!(compute.op(scalar), Op::Fold(fold) if is_of_bytes(fold)))
}

/// Those of [`operations`] that are on `f64`.
pub fn double_operations<P: Place>(compute: &Dag<P>) -> Expr {
    operations_of(compute, |scalar| compute.dtype(scalar) == DType::F64)
}

fn operations_of<P: Place>(compute: &Dag<P>, counted: impl Fn(Scalar) -> bool) -> Expr {
    let mut counts = evaluations(compute);
    let dependence = compute.dependence();
    let dots = compute.folds().filter(|(_, fold)| fold.kind.is_dot());
    let operands = compute.cone(dots.flat_map(|(_, fold)| fold.terms.iter().copied()));
    for (scalar, _) in compute.ops().filter(|&(scalar, op)| operands[scalar] && !matches!(op, Op::Fold(_))) {
        counts[scalar] = compute.volume(dependence.of(scalar).iter());
    }
    // The sums in a crossed contraction are part of its four multiply-adds.
    for (_, fold) in compute.folds().filter(|(_, fold)| compute.crossed(fold).is_some()) {
        fold.terms.iter().for_each(|&term| counts[term] = Expr::ZERO);
    }
    let each = |(scalar, op): (Scalar, &Op<P>)| match op {
        Op::Fold(fold) if fold.bytes().is_some() || compute.crossed(fold).is_some() => &counts[scalar] * 8,
        Op::Fold(fold) => &counts[scalar] * if fold.kind.is_dot() { 2 } else { 1 },
        _ => &counts[scalar] * instructions(compute, scalar) as i64,
    };
    compute.ops().filter(|&(scalar, _)| counted(scalar)).map(each).sum()
}

/// About how many operations and stores a compute has. Each axis is sized alone, since the product of a
/// tile's extents may be too large for [`size`] to take as bounded.
pub fn work<P: Place>(compute: &Dag<P>) -> f64 {
    let mut fixed = compute.clone();
    fixed.extents.values_mut().for_each(|extent| *extent = (size(extent) as i64).into());
    size(&(operations(&fixed) + fixed.volume(fixed.axes.iter().copied()) * 4))
}

#[test]
fn the_work_of_a_large_band_is_that_of_a_whole_one() {
    let tile = Expr::from(Sym::new(0, false));
    let rows = (-tile * 28 + 56).at_most(28).at_least(0);
    let (writer, _) = olc_ir::graph::Writer::over([rows, 1_000_000.into()]);
    assert_eq!(work(writer.compute()), 4.0 * 28e6);
}

#[test]
fn a_range_takes_the_place_of_the_guess() {
    let sym = |id, least, most| {
        Expr::from(Sym { range: olc_ir::SizeRange::new(least, most).unwrap(), ..Sym::new(id, false) })
    };
    let height = sym(0, 0, Some(1080));
    let width = sym(1, 8, Some(1920));
    assert_eq!(size(&((&height - 2) * (&width - 2) * 64)), 1078.0 * 1918.0 * 64.0);
    assert_eq!(size(&(sym(2, 1, None) * sym(3, 1000, None))), 128.0 * 1000.0);
    assert_eq!(size(&(height - sym(4, 0, None) * 16).at_most(2000)), 1080.0);
}

#[test]
fn a_band_of_an_open_width_is_whole() {
    let [tile, width] = [0, 1].map(|id| Expr::from(Sym::new(id, false)));
    let rows = (-tile * 12 + 24).at_most(12).at_least(0);
    assert_eq!(size(&(rows * width)), 12.0 * 128.0);
}
