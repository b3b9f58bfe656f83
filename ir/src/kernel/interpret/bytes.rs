//! What each operation on bytes does to one block of them.

use crate::kernel::ByteOp;

const BLOCK: usize = ByteOp::BLOCK;

/// The byte at `position` of the result.
pub(super) fn apply(op: ByteOp, a: [u8; BLOCK], b: [u8; BLOCK], position: usize) -> u8 {
    let x = a[position];
    let y = b[position];
    match op {
        ByteOp::Greater => u8::from(x as i8 > y as i8).wrapping_neg(),
        ByteOp::LookUp if (y as i8) < 0 => 0,
        ByteOp::LookUp => a[usize::from(y) % BLOCK],
        ByteOp::ZipLow => [a, b][position % 2][position / 2],
        ByteOp::ZipHigh => [a, b][position % 2][(BLOCK + position) / 2],
        ByteOp::Narrow => {
            let source = [a, b][2 * position / BLOCK];
            let first = 2 * position % BLOCK;
            let wide = i16::from_le_bytes([source[first], source[first + 1]]);
            wide.clamp(i8::MIN.into(), i8::MAX.into()) as u8
        }
    }
}
