//! The forms of dot product that a machine may have.

use crate::DType;

/// Multiplies the numbers that are packed in two 32-bit lanes, pair by pair, and adds the products to a third.
///
/// Each `sum` in that lane takes the products of the numbers that lie at its own bits. An `I32` wraps. For an
/// `I16` the sum of the products saturates, and its sum with the accumulator wraps. For an `F32` the order
/// of the sum is open, it may be rounded to odd, and subnormal numbers may be flushed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dot {
    pub left: DType,
    pub right: DType,
    pub sum: DType,
}

impl Dot {
    pub const U8_I8: Self = Self { left: DType::U8, right: DType::I8, sum: DType::I32 };
    pub const U8_I8_INTO_I16: Self = Self { sum: DType::I16, ..Self::U8_I8 };
    pub const I8_I8: Self = Self { left: DType::I8, ..Self::U8_I8 };
    /// Its result is arbitrary where all four bytes of a sum are -128.
    pub const I8_I8_INTO_I16: Self = Self { sum: DType::I16, ..Self::I8_I8 };
    pub const I16_I16: Self = Self { left: DType::I16, right: DType::I16, sum: DType::I32 };
    pub const BF16_BF16: Self = Self { left: DType::BF16, right: DType::BF16, sum: DType::F32 };

    /// Whether it adds four products of bytes, of either sign, to an `I32`.
    pub fn is_of_bytes(self) -> bool {
        let is_byte = |dtype| matches!(dtype, DType::U8 | DType::I8);
        is_byte(self.left) && is_byte(self.right) && self.sum == DType::I32
    }

    /// Whether the kernel IR has it.
    pub fn is_defined(self) -> bool {
        self.is_of_bytes()
            || [Self::U8_I8_INTO_I16, Self::I8_I8_INTO_I16, Self::I16_I16, Self::BF16_BF16].contains(&self)
    }
}
