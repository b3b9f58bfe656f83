//! Rough sizes and costs, for choices that do not change the result.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{AxisSet, Binary, Compute, FoldKind, Graph, Scalar, ScalarOp, Unary, Value};
use olc_ir::kernel::Libm;
use olc_ir::{Atom, Axis, DType, Expr, Func, Ranges};

/// What an open dimension is taken to be.
const TYPICAL_SIZE: i64 = 128;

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
    let bound = || upper_bound(expr).filter(|&most| most <= 1 << 24);
    let typical = || expr.evaluate(&mut |_| TYPICAL_SIZE);
    expr.as_const().unwrap_or_else(|| bound().unwrap_or_else(typical).max(1)) as f64
}

pub fn bytes(graph: &Graph, value: Value) -> f64 {
    size(&graph.values[value].count()) * graph.values[value].dtype.bytes() as f64
}

/// About how far `address` moves for each step of `axis`, even if it is not linear.
pub fn stride(address: &Expr, axis: Axis, extent: &Expr) -> f64 {
    let steps = (size(extent) as i64 - 1).max(1);
    let at = |position: i64| {
        address.evaluate(&mut |atom| match atom {
            Atom::Sym(_) => TYPICAL_SIZE,
            Atom::Axis(other) if *other == axis => position,
            _ => 0,
        })
    };
    (at(steps) as f64 - at(0) as f64).abs() / steps as f64
}

/// Whether only the C maths library can work a scalar out, one element at a time.
pub fn calls_libm(compute: &Compute, scalar: Scalar) -> bool {
    let dtype = compute.dtype(scalar);
    match compute.op(scalar) {
        ScalarOp::Unary(
            Unary::Math(Libm::Exp | Libm::Log | Libm::Tanh | Libm::Erf)
            | Unary::Math(Libm::Sin | Libm::Cos | Libm::Tan | Libm::Atan)
            | Unary::ExpOfNonpositive
            | Unary::Sigmoid
            | Unary::Gelu,
            _,
        )
        | ScalarOp::Binary(Binary::Pow, ..) => dtype == DType::F64,
        ScalarOp::Unary(Unary::Math(_), _) => true,
        ScalarOp::Binary(Binary::Rem, ..) => dtype.is_float(),
        _ => false,
    }
}

/// The instructions that one evaluation of a scalar takes, leaving out memory and its operands.
pub fn instructions(compute: &Compute, scalar: Scalar) -> f64 {
    match compute.op(scalar) {
        _ if calls_libm(compute, scalar) => 60.0,
        ScalarOp::Const(_)
        | ScalarOp::Read(..)
        | ScalarOp::Bitcast(_)
        | ScalarOp::Word(_)
        | ScalarOp::State(_)
        | ScalarOp::Fold(_) => 0.0,
        ScalarOp::Binary(Binary::Pow, ..) | ScalarOp::CompareText(..) => 40.0,
        ScalarOp::Unary(Unary::Math(Libm::Sin | Libm::Cos | Libm::Tan), _) => 26.0,
        ScalarOp::Unary(Unary::Math(_) | Unary::ExpOfNonpositive | Unary::Sigmoid | Unary::Gelu, _) => 16.0,
        ScalarOp::Unary(Unary::Sqrt, _) | ScalarOp::Binary(Binary::Div | Binary::Rem, ..) => 8.0,
        _ => 1.0,
    }
}

/// The instructions of all its scalars, once each.
pub fn body_instructions(compute: &Compute) -> f64 {
    compute.scalars.keys().map(|scalar| instructions(compute, scalar)).sum()
}

/// For each scalar, the axes of the folds that it lies inside.
pub fn enclosing_axes(compute: &Compute) -> SecondaryMap<Scalar, AxisSet> {
    let mut enclosing = SecondaryMap::<Scalar, AxisSet>::new();
    for (scalar, (op, _)) in compute.scalars.iter().rev() {
        let own = if let ScalarOp::Fold(fold) = op {
            AxisSet::of(fold.axes.iter().copied())
        } else {
            AxisSet::default()
        };
        let inside = enclosing[scalar].union(own);
        op.operands().into_iter().for_each(|operand| enclosing[operand] = enclosing[operand].union(inside));
    }
    enclosing
}

/// How many times each scalar is evaluated, with a fold counted once for each of its terms.
pub fn evaluations(compute: &Compute) -> SecondaryMap<Scalar, Expr> {
    let (enclosing, points) = (enclosing_axes(compute), compute.volume(compute.axes.iter().copied()));
    let mut counts = SecondaryMap::new();
    for (scalar, op) in compute.ops() {
        let own = if let ScalarOp::Fold(fold) = op { &fold.axes[..] } else { &[] };
        counts[scalar] = &points * compute.volume(enclosing[scalar].iter().chain(own.iter().copied()));
    }
    counts
}

/// Arithmetic operations, with a multiply-add as two. The operands of a contraction count once for each element.
pub fn operations(compute: &Compute) -> Expr {
    operations_of(compute, |_| true)
}

/// Those of [`operations`] that are in products of bytes.
pub fn byte_operations(compute: &Compute) -> Expr {
    operations_of(
        compute,
        |scalar| matches!(compute.op(scalar), ScalarOp::Fold(fold) if compute.byte_terms(fold).is_some()),
    )
}

/// Those of [`operations`] that are on `f64`.
pub fn double_operations(compute: &Compute) -> Expr {
    operations_of(compute, |scalar| compute.dtype(scalar) == DType::F64)
}

fn operations_of(compute: &Compute, counted: impl Fn(Scalar) -> bool) -> Expr {
    let (mut counts, dependence) = (evaluations(compute), compute.dependence());
    let dots = compute.folds().filter(|(_, fold)| fold.kind == FoldKind::Dot);
    let operands = compute.cone(dots.flat_map(|(_, fold)| fold.terms.iter().copied()));
    for (scalar, _) in
        compute.ops().filter(|&(scalar, op)| operands[scalar] && !matches!(op, ScalarOp::Fold(_)))
    {
        counts[scalar] = compute.volume(dependence.of(scalar).iter());
    }
    let each = |(scalar, op): (Scalar, &ScalarOp)| match op {
        ScalarOp::Fold(fold) if compute.byte_terms(fold).is_some() => &counts[scalar] * 8,
        ScalarOp::Fold(fold) => &counts[scalar] * if fold.kind == FoldKind::Dot { 2 } else { 1 },
        _ => &counts[scalar] * instructions(compute, scalar) as i64,
    };
    compute.ops().filter(|&(scalar, _)| counted(scalar)).map(each).sum()
}

/// About how many operations and stores a compute has. Each axis is sized alone, since the product of a
/// tile's extents may be too large for [`size`] to take as bounded.
pub fn work(compute: &Compute) -> f64 {
    let mut fixed = compute.clone();
    fixed.extents.values_mut().for_each(|extent| *extent = (size(extent) as i64).into());
    size(&(operations(&fixed) + fixed.volume(fixed.axes.iter().copied()) * 4))
}

#[test]
fn the_work_of_a_large_band_is_that_of_a_whole_one() {
    let tile = Expr::from(olc_ir::Sym { id: 0, signed: false });
    let rows = (-tile * 28 + 56).at_most(28).at_least(0);
    let (writer, _) = olc_ir::graph::Writer::over([rows, 1_000_000.into()]);
    assert_eq!(work(writer.compute()), 4.0 * 28e6);
}
