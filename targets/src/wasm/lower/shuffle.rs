//! Moves the bytes of vectors.
//!
//! Engines turn the usual patterns of `i8x16.shuffle` into an instruction or two. For any other they build a table
//! of picks at each use, so those take `swizzle`, whose table is one load.

use olc_ir::kernel::Value;
use wasm_encoder::Instruction::*;

use super::Lowering;
use crate::error::Result;
use crate::wasm::body::Vector;

const BYTES: u8 = size_of::<Vector>() as u8;
/// A pick that gives zero, whichever meaning a relaxed swizzle has.
const ZERO: u8 = 0x80;

/// The picks of bytes for these picks of lanes, which number those of the second vector after those of the first.
pub fn of_lanes(lanes: &[u8]) -> Vector {
    let size = BYTES / lanes.len() as u8;
    picks(|byte| lanes[usize::from(byte / size)] * size + byte % size)
}

fn picks(pick: impl Fn(u8) -> u8) -> Vector {
    std::array::from_fn(|byte| pick(byte as u8))
}

/// Takes lanes of `size` bytes from each vector in turn, out of their low halves or their high ones.
pub fn zip(size: u8, high: bool) -> Vector {
    let start = if high { BYTES / 2 } else { 0 };
    picks(|byte| start + byte / size % 2 * BYTES + byte / size / 2 * size + byte % size)
}

/// Takes the even lanes of `size` bytes of both vectors, or the odd ones.
pub fn unzip(size: u8, odd: bool) -> Vector {
    picks(|byte| (byte / size * 2 + u8::from(odd)) * size + byte % size)
}

/// Takes the first `kept` bytes of each lane of one vector.
pub fn low_parts(lane_bytes: usize, kept: usize) -> Vector {
    picks(|byte| (byte / kept as u8 * lane_bytes as u8 + byte % kept as u8) % BYTES)
}

fn is_usual(bytes: Vector) -> bool {
    let moves_words = bytes == picks(|byte| (bytes[usize::from(byte & !3)] & !3) + byte % 4);
    let slides = bytes == picks(|byte| bytes[0] + byte);
    let zips = [1, 2].into_iter().any(|size| [false, true].into_iter().any(|high| bytes == zip(size, high)));
    moves_words || slides || zips
}

impl Lowering<'_> {
    /// Picks from the vector that is on the stack. Each pick is a position, or has its top bit set for zero.
    pub(super) fn swizzle(&mut self, bytes: Vector) {
        self.vector_constant(bytes);
        self.swizzle_by_stack();
    }

    pub(super) fn swizzle_by_stack(&mut self) {
        self.emit(if self.setting.level.is_relaxed() { I8x16RelaxedSwizzle } else { I8x16Swizzle });
    }

    pub(super) fn shuffle(&mut self, a: Value, b: Value, bytes: Vector) -> Result<()> {
        if is_usual(bytes) {
            return self.apply([a, b], I8x16Shuffle(bytes));
        }
        let sources = [a, b];
        let mut parts = 0;
        for &source in &sources[..if a == b { 1 } else { 2 }] {
            let own = bytes
                .map(|pick| if sources[usize::from(pick / BYTES)] == source { pick % BYTES } else { ZERO });
            if own != [ZERO; BYTES as usize] {
                self.push(source)?;
                self.swizzle(own);
                parts += 1;
            }
        }
        self.emit_all((parts > 1).then_some(V128Or));
        Ok(())
    }
}
