//! Microkernels: how one step of a contraction is done for a register tile.
//!
//! The tile's M rows and N columns are its [schedule](super::Schedule)'s, and its operands' packing is its
//! [contraction](super::Contraction)'s. The microkernel fixes the rest: the K products that a step adds to each
//! accumulator, the instructions that add them, and what an accumulator holds.

use crate::Dot;
use crate::scalar::{DotForm, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Microkernel {
    /// One product, in the fold's own type.
    MultiplyAdd,
    /// Two products of bf16, in `f32`.
    BFloatPairs,
    /// Two products of `i16`, in `i32`.
    IntegerPairs,
    /// Four products of bytes, in `i32`. It is one instruction, or else is left to legalisation.
    Bytes,
    /// The same, two by two in 16-bit halves, which are widened when the sum ends. The whole sum must fit.
    BytesInHalves,
    /// The same, with the halves widened at each step. A sum of two products must fit.
    BytePairs,
    /// The same, with the even bytes widened to 16 bits and multiplied, and then the odd ones.
    WidenedBytes,
    /// `Bytes` and `BytePairs`, with both operands taken as signed.
    SignedBytes,
    SignedBytePairs,
    /// `Bytes`, `SignedBytes` and `BFloatPairs`, for two steps of two rows and two columns at once. Where the panels
    /// are not [paired](super::Panels::paired), or a guard divides the tile, they are those.
    ByteMatrices,
    SignedByteMatrices,
    BFloatMatrices,
}

/// A contraction that takes another microkernel than its form's [own](Microkernel::of).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MicrokernelChoice {
    pub fold: Scalar,
    pub microkernel: Microkernel,
}

impl Microkernel {
    /// The one that is right for a form on any machine.
    pub fn of(form: DotForm) -> Self {
        match form {
            DotForm::Scalars | DotForm::Widened { .. } => Self::MultiplyAdd,
            DotForm::Bytes(bytes) if bytes.are_signed() => Self::SignedBytes,
            DotForm::Bytes(_) => Self::Bytes,
            DotForm::BFloatPairs => Self::BFloatPairs,
            DotForm::IntegerPairs => Self::IntegerPairs,
        }
    }

    /// The operation that does a whole step for a vector, if one does.
    pub fn dot(self) -> Option<Dot> {
        match self {
            Self::Bytes | Self::ByteMatrices => Some(Dot::U8_I8),
            Self::SignedBytes | Self::SignedByteMatrices => Some(Dot::I8_I8),
            Self::BFloatPairs | Self::BFloatMatrices => Some(Dot::BF16_BF16),
            Self::IntegerPairs => Some(Dot::I16_I16),
            _ => None,
        }
    }

    pub fn takes_matrices(self) -> bool {
        matches!(self, Self::ByteMatrices | Self::SignedByteMatrices | Self::BFloatMatrices)
    }

    /// Whether it multiplies what `form` holds, and no 16-bit half overflows in a sum of so many steps, if that is known.
    pub fn is_exact(self, form: DotForm, steps: Option<i64>) -> bool {
        let DotForm::Bytes(bytes) = form else {
            return self == Self::of(form) || (self == Self::BFloatMatrices && form == DotForm::BFloatPairs);
        };
        let fits = |steps: i64| bytes.greatest_pair().saturating_mul(steps) <= i16::MAX.into();
        match self {
            Self::MultiplyAdd | Self::BFloatPairs | Self::BFloatMatrices | Self::IntegerPairs => false,
            Self::SignedBytes | Self::SignedByteMatrices => bytes.can_be_signed(),
            Self::SignedBytePairs => bytes.can_be_signed() && fits(1),
            _ if bytes.are_signed() => false,
            Self::Bytes | Self::ByteMatrices | Self::WidenedBytes => true,
            Self::BytesInHalves => steps.is_some_and(fits),
            Self::BytePairs => fits(1),
        }
    }
}
