//! Arithmetic on words that each hold a pair of 16-bit integers.
//!
//! The pair of `low` and `high` is the `i32` `low + 65536 * high`, so sums and multiples of words are those of
//! their pairs. Its two halves are the bits of `low` and `high` only while `low` is not negative.

use olc_ir::graph::{Binary, Scalar, ScalarOp, Writer};
use olc_ir::{DType, Number};

/// What [`unsigned`] adds to each byte.
pub const SIGN_BIAS: i32 = 128;

pub fn literal(writer: &mut Writer, value: i32) -> Scalar {
    writer.push(ScalarOp::Const(Number::from_int(value.into())), DType::I32)
}

pub fn with_literal(writer: &mut Writer, op: Binary, word: Scalar, value: i32) -> Scalar {
    let value = literal(writer, value);
    writer.binary(op, word, value)
}

/// The pair whose numbers are both `value`.
pub const fn both(value: i32) -> i32 {
    value.wrapping_mul(0x0001_0001)
}

/// A word of signed bytes, with each made unsigned.
pub fn unsigned(writer: &mut Writer, word: Scalar) -> Scalar {
    with_literal(writer, Binary::Xor, word, i32::from_le_bytes([SIGN_BIAS as u8; 4]))
}

/// The pair of a word's even unsigned bytes for a `parity` of 0, and of its odd ones for 1.
pub fn of_bytes(writer: &mut Writer, word: Scalar, parity: i32) -> Scalar {
    let shifted = with_literal(writer, Binary::Shr, word, 8 * parity);
    with_literal(writer, Binary::And, shifted, both(u8::MAX.into()))
}

/// The same bytes, each in the high byte of its half and with its sign.
pub fn of_high_bytes(writer: &mut Writer, word: Scalar, parity: i32) -> Scalar {
    let shifted = with_literal(writer, Binary::Shl, word, 8 * (1 - parity));
    with_literal(writer, Binary::And, shifted, both(0xff00))
}
