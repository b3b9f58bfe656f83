//! Recognises a byte that is made of a float.

use super::{Binary, Dag, Op, Place, Scalar};
use crate::DType;

/// What an unsigned byte loses to become a signed one in the same order.
pub const SIGN_SHIFT: i64 = 128;

#[derive(Clone, Copy)]
pub struct ByteOfFloat {
    pub real: Scalar,
    /// What the float is cast to: `U8` or `I8`.
    pub dtype: DType,
    /// Whether that is a `U8` which then becomes an `I8`, less [`SIGN_SHIFT`].
    pub is_moved: bool,
}

impl<P: Place> Dag<P> {
    pub fn byte_of_float(&self, byte: Scalar) -> Option<ByteOfFloat> {
        let unsigned = self.before_move(byte);
        let (Op::Cast(real), dtype @ (DType::U8 | DType::I8)) = self.scalars[unsigned.unwrap_or(byte)] else {
            return None;
        };
        self.dtype(real).is_float().then_some(ByteOfFloat { real, dtype, is_moved: unsigned.is_some() })
    }

    /// The `unsigned` of `i8(i32(unsigned) - 128)`.
    fn before_move(&self, byte: Scalar) -> Option<Scalar> {
        let (Op::Cast(moved), DType::I8) = self.scalars[byte] else { return None };
        let (Op::Binary(Binary::Sub, level, shift), DType::I32) = self.scalars[moved] else { return None };
        let (&Op::Cast(unsigned), Op::Const(shift)) = (self.op(level), self.op(shift)) else { return None };
        (self.dtype(unsigned) == DType::U8 && shift.int() == SIGN_SHIFT).then_some(unsigned)
    }
}
