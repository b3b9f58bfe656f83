//! Joins tensors along a new axis, with one compute that has a store for each.

use super::{Builder, Result};
use crate::Expr;
use crate::graph::{Op, Value};

impl Builder {
    /// One or more tensors of one type and shape, as the positions of a new dimension at `axis`.
    ///
    /// Each point stores an element of every part, so parts that are fused into it share their work.
    pub fn stack(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let space = self.shape(parts[0]);
        let with = |sizes: &[Expr], added: usize| [&sizes[..axis], &[added.into()], &sizes[axis..]].concat();
        let target = self.placeholder(self.dtype(parts[0]), with(&space, parts.len()))?;
        let compute = self.draft(
            &space,
            None,
            Box::new(|scope, index| {
                for (position, &part) in parts.iter().enumerate() {
                    scope.store(target, &with(index, position), Vec::new(), scope.read(part, index));
                }
            }),
        )?;
        self.push(Op::Compute(compute));
        Ok(target)
    }
}
