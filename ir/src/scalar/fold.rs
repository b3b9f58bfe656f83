//! Folds: reductions, contractions, attention and recurrences.

use smallvec::SmallVec;

use super::{Binary, Scalar};
use crate::{Axis, DType, Expr, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FoldKind {
    Sum,
    Product,
    /// NaN wins. With no points, the result is the type's lowest value, or minus infinity.
    Max,
    Min,
    /// Like `Max`, but it may pass over NaN.
    FastMax,
    /// The `i64` position of the first or last extreme on the fold's one axis. NaN is the most extreme.
    Arg {
        max: bool,
        last: bool,
    },
    /// A contraction: the sum of the products of two terms. A sum of `F32` terms may have a 16-bit float
    /// type, to which it is not rounded until it is cast or stored.
    Dot(DotForm),
    /// The mean of the second term, weighted by the softmax of the first along the fold's one axis.
    /// Where the weights are NaN, as they are if every score is minus infinity, the result is NaN,
    /// or zero with `zero_if_nan`. Like a `Dot`, it may have a 16-bit float type and `F32` terms.
    Attention {
        zero_if_nan: bool,
    },
    /// A recurrence along the fold's one axis. The first term is the initial state, and the second
    /// the next state, in which [`State`](super::Op::State) is the current one. It has no guards.
    Iterate,
}

/// What each term of a contraction holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DotForm {
    /// One number, of the same type in both.
    Scalars,
    /// One `F32`. The term at this position is worked out from stored integers, which is best done a vector at a time.
    Widened { term: u8 },
    /// Four bytes. The `I32` result sums the products of those.
    Bytes(Bytes),
    /// Two bf16 in a `U32`. The result is `F32`.
    BFloatPairs,
    /// Two `i16` in an `I32`. The `I32` result wraps.
    IntegerPairs,
}

/// The addends of a contraction whose two terms are each a sum, of a word of one operand and a word of the other.
///
/// `(a + d) * (c + b)` holds both `a * b` and `c * d`, so one multiplication does the work of two. Addends that
/// share no bit may be joined with `or`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crossed {
    /// For each operand, what it adds to the first term and to the second.
    pub operands: [[Scalar; 2]; 2],
}

/// The two terms of a contraction of bytes. At least one is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bytes(pub [ByteTerm; 2]);

/// Four bytes, in an `I32` if they are signed and in a `U32` if not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ByteTerm {
    pub is_signed: bool,
    /// The greatest magnitude among them.
    pub greatest: u8,
}

impl ByteTerm {
    pub fn dtype(self) -> DType {
        if self.is_signed { DType::I32 } else { DType::U32 }
    }
}

impl Bytes {
    pub fn are_signed(self) -> bool {
        self.0.iter().all(|term| term.is_signed)
    }

    /// Whether every byte has its value when it is taken as signed.
    pub fn can_be_signed(self) -> bool {
        self.0.iter().all(|term| term.is_signed || term.greatest <= i8::MAX as u8)
    }

    /// The greatest magnitude of the sum of two products, which tells how many fit in 16 bits.
    pub fn greatest_pair(self) -> i64 {
        2 * i64::from(self.0[0].greatest) * i64::from(self.0[1].greatest)
    }

    /// The positions of the terms, with that of an unsigned one first.
    pub fn sides(self) -> [usize; 2] {
        if self.0[1].is_signed { [0, 1] } else { [1, 0] }
    }
}

impl FoldKind {
    /// A contraction of plain numbers.
    pub const DOT: Self = Self::Dot(DotForm::Scalars);

    pub fn is_dot(self) -> bool {
        matches!(self, Self::Dot(_))
    }

    /// How two partial results of a sum, product, contraction or extreme combine.
    pub fn combiner(self) -> Binary {
        match self {
            Self::Product => Binary::Mul,
            Self::Max | Self::FastMax => Binary::Max,
            Self::Min => Binary::Min,
            _ => Binary::Add,
        }
    }

    /// The result with no points, for terms of `dtype`.
    pub fn identity(self, dtype: DType) -> Number {
        let value = match self {
            Self::Product => 1.0,
            Self::Max | Self::FastMax if dtype != DType::Bool => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
            _ => 0.0,
        };
        Number::from_float(value).cast(DType::F64, dtype)
    }
}

/// Combines terms over axes of its own, in any order unless the kind says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub kind: FoldKind,
    pub axes: Vec<Axis>,
    /// Only points where all of these are at least zero are evaluated and take part.
    pub guards: Vec<Expr>,
    pub terms: SmallVec<[Scalar; 2]>,
}

impl Fold {
    /// What its terms hold, if it is a contraction of bytes.
    pub fn bytes(&self) -> Option<Bytes> {
        if let FoldKind::Dot(DotForm::Bytes(bytes)) = self.kind { Some(bytes) } else { None }
    }

    /// The term that is worked out from stored integers, if it is a contraction with one.
    pub fn widened(&self) -> Option<Scalar> {
        let FoldKind::Dot(DotForm::Widened { term }) = self.kind else { return None };
        Some(self.terms[usize::from(term)])
    }

    /// Whether it is a contraction of pairs of `i16`.
    pub fn sums_integer_pairs(&self) -> bool {
        self.kind == FoldKind::Dot(DotForm::IntegerPairs)
    }

    /// Whether it is a contraction of pairs of bf16.
    pub fn sums_pairs(&self) -> bool {
        self.kind == FoldKind::Dot(DotForm::BFloatPairs)
    }
}
