//! Reductions and contractions, in the forms that later passes recognise.

use super::{BuildError, Builder, Result, Term};
use crate::Expr;
use crate::graph::{FoldKind, Graph, Unary, Value};

impl Builder {
    /// Folds `term` of the elements of `x` over `axes`, which keep a size of 1.
    pub fn reduce(
        &mut self,
        x: Value,
        axes: &[usize],
        kind: FoldKind,
        term: impl for<'a> FnOnce(Term<'a>) -> Term<'a>,
    ) -> Result<Value> {
        let mut shape = self.shape(x);
        let extents: Vec<Expr> =
            axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], Expr::ONE)).collect();
        self.compute(&shape, |scope, index| {
            let over = scope.axes(&extents);
            let mut index = index.to_vec();
            axes.iter().zip(&over).for_each(|(&axis, position)| index[axis] = position.clone());
            scope.fold(kind, &over, Vec::new(), &[term(scope.read(x, &index))])
        })
    }

    /// The mean of `term` of the elements of `x` over `axes`, which keep a size of 1.
    pub fn mean(
        &mut self,
        x: Value,
        axes: &[usize],
        term: impl for<'a> FnOnce(Term<'a>) -> Term<'a>,
    ) -> Result<Value> {
        let shape = self.shape(x);
        let count: Expr = axes.iter().map(|&axis| &shape[axis]).product();
        let sum = self.reduce(x, axes, FoldKind::Sum, term)?;
        self.map(sum, |sum| {
            // A count may be too large for f16, so that division is done in f32.
            let wide = if sum.dtype().is_float() && sum.dtype().bytes() == 2 {
                crate::DType::F32
            } else {
                sum.dtype()
            };
            (sum.cast(wide) / sum.scope().index(count).cast(wide)).cast(sum.dtype())
        })
    }

    /// The softmax over `axes`. Between two matrix products, it becomes streaming attention.
    pub fn softmax(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let maximum = self.reduce(x, axes, FoldKind::FastMax, |x| x)?;
        let weights = self.zip([x, maximum], |[x, maximum]| (x - maximum).unary(Unary::ExpOfNonpositive))?;
        let total = self.reduce(weights, axes, FoldKind::Sum, |weight| weight)?;
        let scale = self.map(total, |total| total.recip())?;
        self.zip([weights, scale], |[weight, scale]| weight * scale)
    }

    /// The matrix product over the last two axes, with the others broadcast. A vector is a row on
    /// the left and a column on the right, and that axis is left out of the result.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let left = self.shape(a);
        let right = self.shape(b);
        let both = |graph: &Graph| {
            format!("cannot multiply {} by {}", graph.describe_shape(&left), graph.describe_shape(&right))
        };
        if left.is_empty() || right.is_empty() {
            return Err(BuildError(both(&self.graph)));
        }
        let left_batch = left.len().saturating_sub(2);
        let right_batch = right.len().saturating_sub(2);
        let rows = &left[left_batch..left.len() - 1];
        let columns = &right[right_batch + 1..];
        let inner = &left[left.len() - 1];
        let other = &right[right_batch];
        let depth = self.require_equal(inner, other, |graph| {
            format!(
                "{}: the inner sizes, {} and {}, must be equal",
                both(graph),
                graph.describe(inner),
                graph.describe(other)
            )
        })?;
        let batch = self.broadcast(&[left[..left_batch].to_vec(), right[..right_batch].to_vec()])?;
        self.compute(&[&batch, rows, columns].concat(), |scope, index| {
            let (outer, matrix) = index.split_at(batch.len());
            let (row, column) = matrix.split_at(rows.len());
            let k = scope.axes(&[depth]);
            let x =
                scope.read_broadcast(a, &[outer, row, &k].concat(), &[&batch, &left[left_batch..]].concat());
            let y = scope.read_broadcast(
                b,
                &[outer, &k, column].concat(),
                &[&batch, &right[right_batch..]].concat(),
            );
            scope.fold(FoldKind::DOT, &k, Vec::new(), &[x, y])
        })
    }
}
