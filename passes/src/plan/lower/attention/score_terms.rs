//! Finds the parts of a score that would slow down the product of queries and keys, were they in its epilogue.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Op};
use olc_ir::scalar::{Fold, Scalar};
use olc_ir::{Axis, DType};

use crate::lanes::word_ranges;

/// The parts of the score of `attention` to work out beforehand, when vectors of `dtype` run along `query`.
///
/// A mask has a row of keys for each query, so it lies across the vectors and is transposed. A term that the
/// vectors cannot hold, such as a bias looked up by 64-bit indices, would cost the product its register tile.
pub fn find(body: &Body, attention: &Fold, query: Axis, dtype: DType) -> Vec<Scalar> {
    let dependence = body.dependence();
    let narrow = word_ranges(body);
    let key = attention.axes[0];
    let too_wide = |scalar: Scalar| body.dtype(scalar).bytes() > dtype.bytes();
    let misfits = users(body, |scalar| {
        dependence.of(scalar).contains(query) && too_wide(scalar) && narrow[scalar].is_none()
    });
    let folded = users(body, |scalar| matches!(body.op(scalar), Op::Fold(_)));
    let mut reached = SecondaryMap::<Scalar, bool>::new();
    let mut parts = Vec::new();
    reached[attention.terms[0]] = true;
    for (scalar, (op, _)) in body.scalars.iter().rev() {
        match op {
            _ if !reached[scalar] => {}
            _ if misfits[scalar] && !folded[scalar] && !too_wide(scalar) => parts.push(scalar),
            Op::Read(_, address) if address.uses(key) && address.uses(query) && op.operands().is_empty() => {
                parts.push(scalar)
            }
            // What lies inside these may not exist at every point.
            Op::Fold(_) | Op::When { .. } => {}
            _ => op.operands().into_iter().for_each(|operand| reached[operand] = true),
        }
    }
    parts.reverse();
    parts
}

/// Marks the scalars that `picked` picks, and all that are made from them.
fn users(body: &Body, picked: impl Fn(Scalar) -> bool) -> SecondaryMap<Scalar, bool> {
    let mut marked = SecondaryMap::new();
    for (scalar, op) in body.ops() {
        marked[scalar] = picked(scalar) || op.operands().into_iter().any(|operand| marked[operand]);
    }
    marked
}
