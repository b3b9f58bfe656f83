//! Finds the parts of a score that would slow down the product of queries and keys, were they in its epilogue.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{Compute, Fold, Scalar, ScalarOp};
use olc_ir::{Axis, DType};

use crate::schedule::narrow_ranges;

/// The parts of the score of `attention` to work out beforehand, when vectors of `dtype` run along `query`.
///
/// A mask has a row of keys for each query, so it lies across the vectors and is turned. A term that the
/// vectors cannot hold, such as a bias looked up by 64-bit indices, would cost the product its register tile.
pub fn find(compute: &Compute, attention: &Fold, query: Axis, dtype: DType) -> Vec<Scalar> {
    let (dependence, narrow, key) = (compute.dependence(), narrow_ranges(compute), attention.axes[0]);
    let too_wide = |scalar: Scalar| compute.dtype(scalar).bytes() > dtype.bytes();
    let misfits = users(compute, |scalar| {
        dependence.of(scalar).contains(query) && too_wide(scalar) && narrow[scalar].is_none()
    });
    let folded = users(compute, |scalar| matches!(compute.op(scalar), ScalarOp::Fold(_)));
    let (mut reached, mut parts) = (SecondaryMap::<Scalar, bool>::new(), Vec::new());
    reached[attention.terms[0]] = true;
    for (scalar, (op, _)) in compute.scalars.iter().rev() {
        match op {
            _ if !reached[scalar] => {}
            _ if misfits[scalar] && !folded[scalar] && !too_wide(scalar) => parts.push(scalar),
            ScalarOp::Read(_, index)
                if index[0].uses(key) && index[0].uses(query) && op.operands().is_empty() =>
            {
                parts.push(scalar)
            }
            // What lies inside these may not exist at every point.
            ScalarOp::Fold(_) | ScalarOp::When { .. } => {}
            _ => op.operands().into_iter().for_each(|operand| reached[operand] = true),
        }
    }
    parts.reverse();
    parts
}

/// Marks the scalars that `picked` picks, and all that are made from them.
fn users(compute: &Compute, picked: impl Fn(Scalar) -> bool) -> SecondaryMap<Scalar, bool> {
    let mut marked = SecondaryMap::new();
    for (scalar, op) in compute.ops() {
        marked[scalar] = picked(scalar) || op.operands().into_iter().any(|operand| marked[operand]);
    }
    marked
}
