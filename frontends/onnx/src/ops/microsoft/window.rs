//! A key-value cache of fixed capacity, which evicts the tokens that have left its window.
//!
//! Its rows hold the latest tokens in order. A step appends its own, in further rows if the capacity is
//! too small, and attends. Only if it needed further rows does it then move the latest ones to the front.

use olc_ir::graph::{Builder, FoldKind, Value};
use olc_ir::{DType, Expr};

use crate::ops::common::operands::{dims, positive};
use crate::{Node, Result};

/// What one step does to such a cache. The tensors hold an `i64` for each entry of the batch.
pub struct Window {
    pub capacity: Expr,
    /// How many rows the step needs beyond the capacity.
    overflow: Expr,
    /// The position of the token in row 0 before the step.
    pub first: Value,
    /// How many rows the step evicts, and how many it leaves in use.
    evicted: Value,
    resident: Value,
}

impl Window {
    /// For a step of `length` rows, between so many tokens `before` it and `after` it.
    pub fn new(node: &Node, graph: &mut Builder, before: Value, after: Value, length: &Expr) -> Result<Self> {
        let size = positive(node, "local_window_size", None)?;
        let [_, _, capacity, _] = dims(graph, node.input(3)?, "a cache")?;
        graph.require([&capacity - size], |_| {
            format!("needs a cache with room for its window of {size} tokens")
        })?;
        // A full cache evicts at once as many rows as the window lets it.
        let batch = &capacity - size + 1;
        let [first, later] = [before, after].map(|tokens| {
            graph.map(tokens, |tokens| {
                tokens.scope().index((tokens.as_index() - &capacity).at_least(0).div_ceil(&batch) * &batch)
            })
        });
        let first = first?;
        let later = later?;
        let evicted = graph.zip([first, later], |[first, later]| later - first)?;
        let resident = graph.zip([after, later], |[after, later]| after - later)?;
        let overflow = graph.compute(&[], |scope, _| {
            let entry = scope.axes(scope.shape(before));
            let excess =
                scope.read(before, &entry) - scope.read(first, &entry) + scope.index(length - &capacity);
            scope.fold(FoldKind::Max, &entry, Vec::new(), &[excess]).max(0)
        })?;
        Ok(Self { overflow: graph.sizes(overflow)?.remove(0), capacity, first, evicted, resident })
    }

    /// How many rows the cache has during the step.
    pub fn rows(&self) -> Expr {
        &self.capacity + &self.overflow
    }

    /// Numbers of tokens as numbers of rows.
    pub fn to_rows(&self, graph: &mut Builder, tokens: Value) -> Result<Value> {
        Ok(graph.zip([tokens, self.first], |[tokens, first]| tokens - first)?)
    }

    /// A bias that has a column for each token, as one with a column for each row.
    pub fn align(&self, graph: &mut Builder, bias: Value) -> Result<Value> {
        let [_, heads, queries, tokens] = dims(graph, bias, "a bias")?;
        let full = [graph.count(self.first), heads, queries, tokens.clone()];
        graph.require_broadcast(bias, &full)?;
        Ok(graph.compute(&[&full[..3], &[self.rows()]].concat(), |scope, index| {
            let token = scope.read(self.first, &index[..1]).as_index() + &index[3];
            let guards = vec![&tokens - 1 - &token];
            let element = scope.read_broadcast(bias, &[&index[..3], &[token]].concat(), &full);
            scope.when(guards, element.cast(DType::F32), f64::NEG_INFINITY)
        })?)
    }

    /// The cache after the step, from its [`Self::rows`] during it.
    pub fn evict(&self, graph: &mut Builder, staged: Value) -> Result<Value> {
        let mut shape = graph.shape(staged);
        shape[2] = self.capacity.clone();
        // With no overflow this is plainly a copy, which lets the plan leave the rows where they are.
        let overflows = self.overflow.at_most(1);
        Ok(graph.compute(&shape, |scope, index| {
            let [evicted, resident] =
                [self.evicted, self.resident].map(|x| scope.read(x, &index[..1]).as_index());
            let mut source = index.to_vec();
            source[2] = &index[2] + evicted * &overflows;
            scope.when(vec![(resident - 1 - &index[2]) * &overflows], scope.read(staged, &source), 0.0)
        })?)
    }
}
