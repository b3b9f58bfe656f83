//! Tables that map bytes to bytes, which vectors look up by shuffling each block of the table in turn.

use olc_ir::plan::{Body, Buffers, Op};
use olc_ir::scalar::Scalar;

use super::channels::BLOCK;
use crate::lanes;

/// One for each value of a byte.
pub const ENTRIES: usize = 256;
/// The instructions of a look-up: a subtraction, a shuffle and an exclusive or for each block.
pub const INSTRUCTIONS: f64 = (3 * ENTRIES / BLOCK) as f64;

/// The byte that `read` looks up, if all the entries that any byte could pick lie in its buffer.
pub fn key(buffers: &Buffers, body: &Body, read: Scalar) -> Option<Scalar> {
    let Op::Read(table, _) = *body.op(read) else { return None };
    let is_whole = buffers[table].elements.as_const().is_some_and(|entries| entries >= ENTRIES as i64);
    lanes::byte_look_up(body, read).filter(|_| is_whole && !body.is_update())
}
