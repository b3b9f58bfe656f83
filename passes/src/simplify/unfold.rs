//! Follows reads back through the computes that make them, in one index space.
//!
//! Indices are composed rather than compared with a pattern, so any reshapes and transposes are seen through.

use olc_ir::graph::{Binary, Compute, Copier, Fold, FoldKind, Node, Scalar, ScalarOp, Writer, keep_reads};
use olc_ir::{Axis, DType, Expr};

use crate::rewrite::{Uses, is_simple};

/// The one axis of a fold, if it goes over all of that with no guard.
pub fn only_axis(fold: &Fold) -> Option<Axis> {
    let [axis] = fold.axes[..] else { return None };
    fold.guards.is_empty().then_some(axis)
}

pub struct Unfolder<'a> {
    pub nodes: &'a [Node],
    pub uses: &'a Uses,
    pub writer: Writer,
    /// The point of the index space.
    pub point: Vec<Expr>,
    /// The positions of the nodes that have been unfolded.
    pub absorbed: Vec<usize>,
    /// Whether a tensor on the way has a reader outside the pattern.
    pub shared: bool,
}

impl<'a> Unfolder<'a> {
    /// Starts in the index space of a [simple](is_simple) compute, and returns what that stores.
    pub fn of(nodes: &'a [Node], uses: &'a Uses, compute: &Compute) -> (Self, Scalar) {
        let (mut writer, point) = Writer::over(compute.shape());
        let stored =
            Copier::at(compute, &point).scalar(&mut writer, compute.stores[0].value, &mut keep_reads);
        (Self { nodes, uses, writer, point, absorbed: Vec::new(), shared: false }, stored)
    }

    pub fn op(&self, scalar: Scalar) -> ScalarOp {
        self.writer.compute().op(scalar).clone()
    }

    /// The value of a float, if it is a literal.
    pub fn literal(&self, scalar: Scalar) -> Option<f64> {
        Some(self.writer.constant(scalar)?.float())
    }

    /// What a read stands for, whose tensor has `readers` readers in the pattern. Anything else stands for itself.
    pub fn unfold(&mut self, scalar: Scalar, readers: usize) -> Option<Scalar> {
        let ScalarOp::Read(value, index) = self.op(scalar) else { return Some(scalar) };
        let producer = self.uses.compute(self.nodes, value).filter(|p| is_simple(p))?;
        self.shared |= self.uses.readers(value) > readers;
        self.absorbed.extend(self.uses.producer(value));
        Some(Copier::at(producer, &index).scalar(&mut self.writer, producer.stores[0].value, &mut keep_reads))
    }

    pub fn binary(&self, scalar: Scalar, wanted: Binary) -> Option<(Scalar, Scalar)> {
        match self.op(scalar) {
            ScalarOp::Binary(op, a, b) if op == wanted => Some((a, b)),
            _ => None,
        }
    }

    /// What `scalar` converts, if that is from one of `f32` and the 16-bit floats to another. Else it is itself.
    pub fn unconverted(&self, scalar: Scalar) -> Scalar {
        let compute = self.writer.compute();
        let is_narrow =
            |scalar: Scalar| matches!(compute.dtype(scalar), DType::F16 | DType::BF16 | DType::F32);
        match *compute.op(scalar) {
            ScalarOp::Cast(from) if is_narrow(from) && is_narrow(scalar) => from,
            _ => scalar,
        }
    }

    /// Whether `scalar` folds the read `element`, which both may convert, over all of `key`.
    pub fn folds_over(&self, scalar: Scalar, kind: FoldKind, element: Scalar, key: Axis) -> bool {
        let compute = self.writer.compute();
        let ranges = self.writer.ranges();
        let ScalarOp::Fold(fold) = compute.op(scalar) else { return false };
        let ScalarOp::Read(value, index) = compute.op(self.unconverted(element)) else { return false };
        let Some(axis) = only_axis(fold) else { return false };
        let moved = index.iter().map(|position| ranges.simplify(&position.at(key, &axis.into()))).collect();
        fold.kind == kind
            && compute.extents[axis] == compute.extents[key]
            && *compute.op(self.unconverted(fold.terms[0])) == ScalarOp::Read(*value, moved)
    }
}
