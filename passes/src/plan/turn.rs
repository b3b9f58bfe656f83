//! Finds the operands that lie so badly for their reader that a transposed copy pays for itself.
//!
//! These are mostly a model's inputs, as other tensors are written in the order that they are read.

use olc_ir::graph::{Compute, FoldKind, Graph, ScalarOp, Value};
use olc_ir::{Axis, DType};

use super::Layouts;
use crate::estimate;

/// The least length of the axis that is to lie innermost.
const MIN_LENGTH: f64 = 16.0;
/// The steps of a sum that are this many elements apart leave most of each line unused, and crowd a few cache sets.
const FAR: f64 = 128.0;
/// How often a contraction must multiply each element for the copy to be a small part of its time.
const MIN_REUSE: f64 = 128.0;

/// A tensor that `compute` would better read with one dimension innermost, and that dimension.
/// The compute's vectors will run along `vector`.
pub fn wanted(graph: &Graph, layouts: &Layouts, compute: &Compute, vector: Axis) -> Option<(Value, usize)> {
    let size = |axis: Axis| estimate::size(&compute.extents[axis]);
    let dependence = compute.dependence();
    let (read, axis, least_stride) = match compute.only_fold() {
        // A contraction broadcasts the elements of one operand in the order of its sum.
        Some((_, fold)) if fold.kind == FoldKind::Dot => {
            let read = *fold.terms.iter().find(|&&term| !dependence.of(term).contains(vector))?;
            (read, fold.axes.iter().copied().max_by(|&a, &b| size(a).total_cmp(&size(b)))?, FAR)
        }
        // Winograd's transform of an image runs along the channels, which are its last axis.
        _ if compute.folds().next().is_none() && layouts.is_transform(compute) => {
            (compute.reads().next()?.0, *compute.axes.last()?, 2.0)
        }
        _ => return None,
    };
    let (ScalarOp::Read(value, index), DType::F32) = &compute.scalars[read] else { return None };
    let dimension = index.iter().position(|at| at.as_axis() == Some(axis))?;
    let uses = estimate::size(&compute.volume(compute.extents.keys()));
    let reused = uses >= MIN_REUSE * estimate::size(&graph.values[*value].count());
    let pays = !graph.is_constant(*value)
        && compute.seed.is_none()
        && size(axis) >= MIN_LENGTH
        && (reused || compute.only_fold().is_none())
        && layouts.stride(graph, compute, (*value, index), axis) >= least_stride;
    pays.then_some((*value, dimension))
}
