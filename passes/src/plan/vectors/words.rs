//! Finds the words whose bytes lie side by side, and so take one load.

use olc_ir::Expr;
use olc_ir::plan::{Body, Buffer, Op};
use olc_ir::scalar::Scalar;

pub const WORD_BYTES: i64 = 4;

/// Where a word starts.
pub struct FirstByte<'a> {
    pub buffer: Buffer,
    pub address: &'a Expr,
}

/// `None` unless the `bytes` of a [word](Op::Word) follow each other in memory.
pub fn first_byte(body: &Body, bytes: [Scalar; 4]) -> Option<FirstByte<'_>> {
    let Op::Read(buffer, address) = body.op(bytes[0]) else { return None };
    let follows = |n: usize| *body.op(bytes[n]) == Op::Read(*buffer, address + n);
    (1..bytes.len()).all(follows).then_some(FirstByte { buffer: *buffer, address })
}
