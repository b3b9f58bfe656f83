//! Sorting, suppression, the Fourier transform and forests.

use std::sync::Arc;

use super::{Builder, Result};
use crate::graph::{FoldKind, Forest, Op, Suppress, Value};
use crate::{DType, Expr};

/// The most keys in a row that is sorted, whose positions fit an `i32`.
const MAX_KEYS: i64 = 1 << 31;

impl Builder {
    fn require_sortable(&mut self, length: &Expr) -> Result<()> {
        self.require([-length + MAX_KEYS], |graph| {
            format!("cannot sort {} elements, as the limit is {MAX_KEYS}", graph.describe(length))
        })
    }

    /// See [`Op::Sort`]. `count` is at most the size of `axis`.
    pub fn sort(&mut self, keys: Value, axis: usize, count: &Expr, descending: bool) -> Result<Value> {
        let mut shape = self.shape(keys);
        let length = std::mem::replace(&mut shape[axis], count.clone());
        self.require_sortable(&length)?;
        self.require([&length - count], |graph| {
            format!("cannot pick {} of {} elements", graph.describe(count), graph.describe(&length))
        })?;
        let output = self.placeholder(DType::I64, shape)?;
        self.push(Op::Sort { keys, axis, descending, output });
        Ok(output)
    }

    /// Adds a suppression, whose output is a [placeholder](Self::placeholder).
    pub fn suppress(&mut self, suppress: Suppress) -> Result<()> {
        self.require_sortable(&self.shape(suppress.scores)[2])?;
        self.push(Op::Suppress(suppress));
        Ok(())
    }

    /// See [`Op::Fourier`]. There is at least one sample, and no fewer than `bins`.
    pub fn fourier(&mut self, signal: Value, bins: &Expr, inverse: bool) -> Result<Value> {
        let shape = vec![self.shape(signal).remove(0), bins.clone(), 2.into()];
        let output = self.placeholder(self.dtype(signal), shape)?;
        self.push(Op::Fourier { signal, inverse, output });
        Ok(output)
    }

    /// See [`Op::Forest`]. The caller makes sure that `features` has all that `forest` tests.
    pub fn forest(
        &mut self,
        features: Value,
        forest: Arc<Forest>,
        kind: FoldKind,
        targets: usize,
    ) -> Result<Value> {
        let shape = vec![self.shape(features).remove(0), targets.into()];
        let output = self.placeholder(self.dtype(features), shape)?;
        self.push(Op::Forest { features, forest, kind, output });
        Ok(output)
    }
}
