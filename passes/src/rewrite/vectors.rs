//! Whether fusing two computes would cost one of them its vectors.
//!
//! Layouts are not chosen yet, so vectors are taken to run along a compute's last axis.

use olc_ir::graph::Compute;

use super::Obstacle;
use crate::lanes::{self, Lanes};

/// Whether vectors with lanes of `width` bytes can hold all that it works out.
pub fn fits_lanes(compute: &Compute, width: usize) -> bool {
    check_lanes(compute, Some(width)).is_ok()
}

/// Why `compute` cannot share a loop whose lanes have `width`, or which has no vectors.
pub fn check_lanes(compute: &Compute, width: Option<usize>) -> Result<(), Obstacle> {
    Obstacle::CallsLibm.unless(!lanes::calls_libm(compute))?;
    let Some(&axis) = compute.axes.iter().rev().find(|&&axis| compute.extents[axis] != 1) else {
        return Ok(());
    };
    Obstacle::LaneWidth.unless(match width {
        // Indices that vary come with divisions, and those may yet cut a fold's axis into parts too short for vectors.
        Some(bytes) => lanes::along(compute, axis) == Some(Lanes { bytes, short_indices: false }),
        // That is a fold of 64-bit integers. Work on narrower types is left free to join a loop that has vectors.
        None => {
            let dependence = compute.dependence();
            let mut varying = compute.scalars.keys().filter(|&scalar| dependence.of(scalar).contains(axis));
            varying.all(|scalar| compute.dtype(scalar).bytes() == lanes::WIDE)
        }
    })
}

/// The width of the lanes that its folds need: the narrowest if it has none, and `None` if they cannot have vectors.
pub fn fold_width(compute: &Compute) -> Option<usize> {
    compute
        .folds()
        .try_fold(lanes::WORD, |widest, (_, fold)| Some(widest.max(lanes::of_fold(compute, fold)?)))
}
