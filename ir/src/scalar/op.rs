//! The operations that a scalar can be.

use std::borrow::Borrow;

use smallvec::SmallVec;

use super::{Binary, Failure, Fold, Place, Scalar, Unary};
use crate::{Atom, Axis, Expr, Number};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op<P: Place> {
    Const(Number),
    /// An expression's value, as `i64`.
    Index(Expr),
    /// An element. The index is in range wherever the read is evaluated.
    Read(P, P::Index),
    Unary(Unary, Scalar),
    Binary(Binary, Scalar, Scalar),
    /// Evaluates both sides.
    Select(Scalar, Scalar, Scalar),
    /// See [`Number::cast`].
    Cast(Scalar),
    Bitcast(Scalar),
    /// Four bytes as one 32-bit integer, the first lowest.
    Word([Scalar; 4]),
    /// Orders the NUL-terminated strings at two `u64` addresses by their bytes: an `i32` that is
    /// negative, zero or positive. Address 0 stands for the empty string.
    CompareText(Scalar, Scalar),
    /// The `i64` number of bytes before the NUL of the string at a `u64` address, which is not 0.
    TextLength(Scalar),
    /// The `u64` [`text_hash`](crate::graph::text_hash) of the string at a `u64` address, which is not 0.
    TextHash(Scalar),
    /// The `u8` at a `u64` address, which lies in a string or at its NUL.
    TextByte(Scalar),
    /// Evaluates `then` only where all guards are at least zero, and `otherwise` anywhere.
    When {
        guards: Vec<Expr>,
        then: Scalar,
        otherwise: Scalar,
    },
    /// An `i64` that must lie in `0..limit`. If it does not, the run fails, and this is 0 until then.
    Checked {
        index: Scalar,
        limit: Expr,
        failure: Failure,
    },
    Fold(Fold),
    /// The state of the [`Iterate`](super::FoldKind::Iterate) that has this axis.
    State(Axis),
}

impl<P: Place> Op<P> {
    /// The same operation on another kind of place. `locate` gives the place and the index of a read.
    pub fn relocate<Q: Place>(&self, locate: impl FnOnce(P, &P::IndexRef) -> (Q, Q::Index)) -> Op<Q> {
        match self.clone() {
            Self::Read(place, index) => {
                let (place, index) = locate(place, index.borrow());
                Op::Read(place, index)
            }
            Self::Const(number) => Op::Const(number),
            Self::Index(expr) => Op::Index(expr),
            Self::Unary(op, a) => Op::Unary(op, a),
            Self::Binary(op, a, b) => Op::Binary(op, a, b),
            Self::Select(cond, a, b) => Op::Select(cond, a, b),
            Self::Cast(a) => Op::Cast(a),
            Self::Bitcast(a) => Op::Bitcast(a),
            Self::Word(bytes) => Op::Word(bytes),
            Self::CompareText(a, b) => Op::CompareText(a, b),
            Self::TextLength(a) => Op::TextLength(a),
            Self::TextHash(a) => Op::TextHash(a),
            Self::TextByte(a) => Op::TextByte(a),
            Self::When { guards, then, otherwise } => Op::When { guards, then, otherwise },
            Self::Checked { index, limit, failure } => Op::Checked { index, limit, failure },
            Self::Fold(fold) => Op::Fold(fold),
            Self::State(axis) => Op::State(axis),
        }
    }

    pub fn exprs(&self) -> &[Expr] {
        match self {
            Self::Index(expr) | Self::Checked { limit: expr, .. } => std::slice::from_ref(expr),
            Self::Read(_, index) => P::exprs(index.borrow()),
            Self::When { guards: exprs, .. } | Self::Fold(Fold { guards: exprs, .. }) => exprs,
            _ => &[],
        }
    }

    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Index(expr) | Self::Checked { limit: expr, .. } => std::slice::from_mut(expr),
            Self::Read(_, index) => P::exprs_mut(index),
            Self::When { guards: exprs, .. } | Self::Fold(Fold { guards: exprs, .. }) => exprs,
            _ => &mut [],
        }
    }

    /// The scalars that it takes directly, and not by way of an expression.
    pub fn arguments_mut(&mut self) -> SmallVec<[&mut Scalar; 3]> {
        match self {
            Self::Const(_) | Self::Index(_) | Self::Read(..) | Self::State(_) => SmallVec::new(),
            Self::Unary(_, a)
            | Self::Cast(a)
            | Self::Bitcast(a)
            | Self::TextLength(a)
            | Self::TextHash(a)
            | Self::TextByte(a)
            | Self::Checked { index: a, .. } => [a].into_iter().collect(),
            Self::Binary(_, a, b) | Self::CompareText(a, b) | Self::When { then: a, otherwise: b, .. } => {
                [a, b].into_iter().collect()
            }
            Self::Select(a, b, c) => [a, b, c].into(),
            Self::Word(bytes) => bytes.iter_mut().collect(),
            Self::Fold(fold) => fold.terms.iter_mut().collect(),
        }
    }

    /// Every scalar that it uses, those in its expressions included.
    pub fn operands(&self) -> SmallVec<[Scalar; 3]> {
        let mut operands = match *self {
            Self::Const(_) | Self::Index(_) | Self::Read(..) | Self::State(_) => SmallVec::new(),
            Self::Unary(_, a)
            | Self::Cast(a)
            | Self::Bitcast(a)
            | Self::TextLength(a)
            | Self::TextHash(a)
            | Self::TextByte(a)
            | Self::Checked { index: a, .. } => SmallVec::from_slice(&[a]),
            Self::Binary(_, a, b) | Self::CompareText(a, b) | Self::When { then: a, otherwise: b, .. } => {
                SmallVec::from_slice(&[a, b])
            }
            Self::Select(a, b, c) => [a, b, c].into(),
            Self::Word(ref bytes) => SmallVec::from_slice(bytes),
            Self::Fold(ref fold) => SmallVec::from_slice(&fold.terms),
        };
        operands.extend(scalars_in(self.exprs()));
        operands
    }
}

pub(super) fn scalars_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> SmallVec<[Scalar; 3]> {
    let mut scalars = SmallVec::new();
    for expr in exprs {
        expr.visit(|atom| {
            if let Atom::Scalar(scalar) = atom {
                scalars.push(*scalar);
            }
        });
    }
    scalars
}
