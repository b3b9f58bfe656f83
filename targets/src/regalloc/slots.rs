//! Places spill slots in the frame. Values that are never live together share one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::allocation::{Place, Slot, SpillArea, Step};
use super::liveness::Liveness;
use super::registers::{Class, RegisterFile};

const GENERAL_BYTES: usize = 8;

struct Request {
    slot: Slot,
    bytes: usize,
    /// The positions at which it is in use.
    extent: Range<usize>,
}

pub fn lay_out<I>(
    steps: &[Vec<Step<I>>],
    liveness: &Liveness,
    registers: &RegisterFile,
    vector_bytes: usize,
) -> SpillArea {
    let written = steps.iter().flatten().filter_map(|step| match *step {
        Step::Move { to: Place::Slot(slot), .. } => Some(slot),
        _ => None,
    });
    let bytes_of = |class| match class {
        Class::General => GENERAL_BYTES,
        Class::Vector => vector_bytes,
        Class::Mask => registers.mask_bytes,
    };
    let request = |slot| match slot {
        Slot::Of(vreg) => Request { slot, bytes: bytes_of(vreg.class()), extent: liveness.extent(vreg) },
        Slot::Cycle | Slot::Borrowed => Request { slot, bytes: vector_bytes, extent: 0..usize::MAX },
    };
    let mut requests: Vec<_> = written.map(request).collect();
    // The small ones come first, where a short displacement reaches them.
    requests.sort_by_key(|request| (request.bytes, request.extent.start));

    let mut area = SpillArea { offsets: FxHashMap::default(), bytes: 0 };
    for same_size in requests.chunk_by(|a, b| a.bytes == b.bytes) {
        let bytes = same_size[0].bytes;
        let start = area.bytes.next_multiple_of(bytes);
        let mut busy_until = Vec::new();
        for Request { slot, extent, .. } in same_size {
            area.offsets.entry(*slot).or_insert_with(|| {
                let index =
                    busy_until.iter().position(|&end| end <= extent.start).unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(index + 1), 0);
                busy_until[index] = extent.end;
                start + index * bytes
            });
        }
        area.bytes = start + busy_until.len() * bytes;
    }
    area
}
