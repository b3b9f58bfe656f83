//! Places spill slots in the frame. Values that are never live together share one.

use rustc_hash::FxHashMap;

use super::liveness::Liveness;
use super::{Place, Slot, Step};
use crate::wide::registers::Class;

/// Returns the offset of each slot that is written, and the bytes that they take.
pub fn lay_out(
    steps: &[Vec<Step>],
    liveness: &Liveness,
    vector_bytes: usize,
) -> (FxHashMap<Slot, usize>, usize) {
    let written = steps.iter().flatten().filter_map(|step| match *step {
        Step::Move { to: Place::Slot(slot), .. } => Some(slot),
        _ => None,
    });
    let describe = |slot| match slot {
        Slot::Of(vreg) if vreg.class() == Class::Vector => (slot, vector_bytes, liveness.extent(vreg)),
        Slot::Of(vreg) => (slot, 8, liveness.extent(vreg)),
        Slot::Cycle | Slot::Borrowed => (slot, vector_bytes, 0..usize::MAX),
    };
    let mut slots: Vec<_> = written.map(describe).collect();
    // The small ones come first, where a one-byte displacement reaches them.
    slots.sort_by_key(|(_, bytes, extent)| (*bytes, extent.start));

    let (mut offsets, mut total) = (FxHashMap::default(), 0usize);
    for same_size in slots.chunk_by(|a, b| a.1 == b.1) {
        let bytes = same_size[0].1;
        let start = total.next_multiple_of(bytes);
        let mut busy_until = Vec::new();
        for (slot, _, extent) in same_size {
            offsets.entry(*slot).or_insert_with(|| {
                let index =
                    busy_until.iter().position(|&end| end <= extent.start).unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(index + 1), 0);
                busy_until[index] = extent.end;
                start + index * bytes
            });
        }
        total = start + busy_until.len() * bytes;
    }
    (offsets, total)
}
