//! Microkernels: how one step of a contraction is done for a register tile.
//!
//! The tile's M rows and N columns are its [schedule](super::Schedule)'s, and its operands' packing is its
//! [contraction](super::Contraction)'s. The microkernel fixes the rest: the K products that a step adds to each
//! accumulator, the instructions that add them, and what an accumulator holds.

use crate::scalar::{Bytes, DotForm, Scalar};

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
            DotForm::Bytes(_) => Self::Bytes,
            DotForm::BFloatPairs => Self::BFloatPairs,
            DotForm::IntegerPairs => Self::IntegerPairs,
        }
    }

    /// Whether no 16-bit half overflows in a sum of `bytes` that has so many steps, if that is known.
    pub fn is_exact(self, bytes: Bytes, steps: Option<i64>) -> bool {
        let pair = 2 * i64::from(bytes.greatest_unsigned) * i64::from(bytes.greatest_signed);
        let fits = |steps: i64| pair.saturating_mul(steps) <= i16::MAX.into();
        match self {
            Self::MultiplyAdd | Self::BFloatPairs | Self::IntegerPairs => false,
            Self::Bytes | Self::WidenedBytes => true,
            Self::BytesInHalves => steps.is_some_and(fits),
            Self::BytePairs => fits(1),
        }
    }
}
