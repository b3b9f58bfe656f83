//! Reductions.

use olc_ir::graph::{Builder, FoldKind, Term, Value};
use olc_ir::{DType, Expr};

use crate::ops::Operator;
use crate::ops::common::axes::{Axes, removed, replaced};
use crate::ops::movement::shape::to_matrix;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "ArgMax" => |node, b| arg_extreme(node, b, true),
    "ArgMin" => |node, b| arg_extreme(node, b, false),
    "Hardmax" => hardmax,
    "ReduceL1" => |node, b| plain(node, b, FoldKind::Sum, |x| x.abs()),
    "ReduceL2" => |node, b| reduction(node, b, l2),
    "ReduceLogSum" => |node, b| reduction(node, b, log_sum),
    "ReduceLogSumExp" => |node, b| reduction(node, b, log_sum_exp),
    "ReduceMax" => |node, b| plain(node, b, FoldKind::Max, |x| x),
    "ReduceMean" => |node, b| reduction(node, b, mean),
    "ReduceMin" => |node, b| plain(node, b, FoldKind::Min, |x| x),
    "ReduceProd" => |node, b| plain(node, b, FoldKind::Product, |x| x),
    "ReduceSum" => |node, b| plain(node, b, FoldKind::Sum, |x| x),
    "ReduceSumSquare" => |node, b| plain(node, b, FoldKind::Sum, |x| x * x),
};

/// The type for a result that is not yet final: f32 for the narrower floats, and f64 for integers.
pub fn real_type(dtype: DType) -> DType {
    if dtype.is_float() { dtype.max(DType::F32) } else { DType::F64 }
}

fn real(x: Term) -> Term {
    x.cast(real_type(x.dtype()))
}

/// Reads a reduction's arguments, and has `reduce` do the work with every axis kept.
fn reduction(
    node: &Node,
    b: &mut Builder,
    reduce: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>,
) -> Result<Value> {
    let x = node.numeric(0)?;
    let old = b.shape(x);
    let mut given = node.list(b, "axes", 1)?.unwrap_or_default();
    if given.is_empty() && !node.flag_or("noop_with_empty_axes", false)? {
        given = (0..old.len()).map(Expr::from).collect();
    }
    let axes = Axes::new(b, &given, old.len())?;
    let kept = axes.spread(b, &vec![Expr::ONE; axes.len()], &old)?;
    let kept = b.settle(&kept)?;
    let reduced = match axes.fixed() {
        Some(mut fixed) => {
            fixed.sort_unstable();
            reduce(b, x, &fixed)?
        }
        // Each axis becomes two, of which one has size 1, and the second of each is reduced.
        None => {
            let folded: Vec<Expr> =
                (0..old.len()).map(|axis| axes.contains(axis).choose(&old[axis], 1)).collect();
            let shape = [kept.clone(), b.settle(&folded)?].concat();
            let paired = b.compute(&shape, |scope, index| {
                scope.read(x, &index.iter().zip(&index[old.len()..]).map(|(i, j)| i + j).collect::<Vec<_>>())
            })?;
            reduce(b, paired, &Vec::from_iter(old.len()..shape.len()))?
        }
    };
    let shape = if node.flag_or("keepdims", true)? { kept } else { axes.remove(b, &old)? };
    let narrowed = b.cast(reduced, b.dtype(x))?;
    Ok(b.reshape(narrowed, &shape)?)
}

fn plain(node: &Node, b: &mut Builder, kind: FoldKind, term: fn(Term) -> Term) -> Result<Value> {
    reduction(node, b, |b, x, axes| Ok(b.reduce(x, axes, kind, term)?))
}

fn mean(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    Ok(b.mean(x, axes, |x| if x.dtype().is_float() { real(x) } else { x })?)
}

fn l2(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let sum = b.reduce(x, axes, FoldKind::Sum, |x| real(x) * real(x))?;
    Ok(b.map(sum, |sum| sum.sqrt())?)
}

fn log_sum(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let sum = b.reduce(x, axes, FoldKind::Sum, real)?;
    Ok(b.map(sum, |sum| sum.log())?)
}

fn log_sum_exp(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let maximum = b.reduce(x, axes, FoldKind::FastMax, real)?;
    let shift = b.map(maximum, |maximum| maximum.abs().lt(f64::INFINITY).select(maximum, 0.0))?;
    let weights = b.zip([x, shift], |[x, shift]| (real(x) - shift).exp())?;
    let log = log_sum(b, weights, axes)?;
    Ok(b.zip([log, shift], |[log, shift]| log + shift)?)
}

fn arg_extreme(node: &Node, b: &mut Builder, max: bool) -> Result<Value> {
    let x = node.numeric(0)?;
    let shape = b.shape(x);
    let axis = node.axis_or("axis", 0, shape.len())?;
    let others = removed(&shape, axis);
    b.require([&shape[axis] - others.iter().product::<Expr>().at_most(1)], |_| {
        "has no element to pick".into()
    })?;
    let found =
        b.reduce(x, &[axis], FoldKind::Arg { max, last: node.flag_or("select_last_index", false)? }, |x| x)?;
    Ok(if node.flag_or("keepdims", true)? { found } else { b.reshape(found, &others)? })
}

fn hardmax(node: &Node, b: &mut Builder) -> Result<Value> {
    let input = node.numeric(0)?;
    let shape = b.shape(input);
    let dtype = b.dtype(input);
    let (x, axis) = match node.opset() < 13 {
        true => (to_matrix(b, input, node.axis_or("axis", 1, shape.len())?)?, 1),
        false => (input, node.axis_or("axis", -1, shape.len())?),
    };
    let found = b.reduce(x, &[axis], FoldKind::Arg { max: true, last: false }, |x| x)?;
    let marked = b.compute(&b.shape(x), |scope, index| {
        scope.read(found, &replaced(index, axis, 0)).eq(scope.index(&index[axis])).cast(dtype)
    })?;
    Ok(b.reshape(marked, &shape)?)
}
