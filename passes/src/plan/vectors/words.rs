//! Finds the words whose bytes lie side by side, and so take one load.

use olc_ir::kernel::ByteOp;
use olc_ir::plan::{Body, Buffer, Contraction, Op};
use olc_ir::scalar::{DotForm, FoldKind, Scalar};
use olc_ir::{Atom, Axis, Dot, Expr, Machine};

pub const WORD_BYTES: i64 = 4;
/// How many a block of a vector holds.
pub const BLOCK_WORDS: i64 = ByteOp::BLOCK as i64 / WORD_BYTES;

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

/// Where `term` lies, if it is a word in memory and the next step of `axis` takes the one after it.
pub fn along(body: &Body, term: Scalar, axis: Axis) -> Option<FirstByte<'_>> {
    let (first, elements) = match *body.op(term) {
        _ if body.is_update() => return None,
        Op::Read(buffer, ref address) if body.dtype(term).bytes() as i64 == WORD_BYTES => {
            (FirstByte { buffer, address }, 1)
        }
        Op::Word(bytes) => (first_byte(body, bytes)?, WORD_BYTES),
        _ => return None,
    };
    let dependence = body.dependence();
    let is_looked_up = |scalar: Scalar| dependence.of(scalar).contains(axis);
    let moves_by_data =
        first.address.any(&mut |atom| matches!(*atom, Atom::Scalar(scalar) if is_looked_up(scalar)));
    (!moves_by_data && first.address.stride(axis)? == elements).then_some(first)
}

/// Whether a row's words for several steps along `axis` had better be loaded as one vector, and multiplied where they lie.
pub fn are_taken_by_lane(body: &Body, roles: &Contraction, axis: Axis, machine: &Machine) -> bool {
    let is_one_instruction = match roles.fold(body).kind {
        // A machine that multiplies bytes into halves has no dot product of its own.
        FoldKind::Dot(DotForm::Bytes(bytes)) => {
            !machine.has_dot(Dot::I8_I8_INTO_I16) && (bytes.can_be_signed() || machine.has_dot(Dot::U8_I8))
        }
        FoldKind::Dot(DotForm::BFloatPairs) => machine.has_dot(Dot::BF16_BF16),
        _ => {
            body.dtype(roles.broadcast.term).is_float()
                && body.dtype(roles.streamed.term).bytes() as i64 == WORD_BYTES
        }
    };
    machine.multiplies_by_lane
        && is_one_instruction
        && body.extents[axis].as_const().is_none_or(|steps| steps >= BLOCK_WORDS)
        && along(body, roles.broadcast.term, axis).is_some()
}
