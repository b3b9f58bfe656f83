//! Puts tensors in the buffers of others: reshapes, the parts of a concatenation, and a loop's state and pieces.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Graph, Node, Op, Value, walk};
use rustc_hash::FxHashSet;

use super::{Alias, Layouts};
use crate::estimate;
use crate::plan::outputs::{copy, twin};
use crate::rewrite::as_reshape;
use crate::rewrite::loop_state::{self, Change};

/// The most terms of the place where a part starts in nested concatenations. Past it the inner one is copied,
/// so that addresses do not grow with the graph.
const MAX_START_TERMS: usize = 32;

impl Layouts {
    /// Has a tensor that is only reshaped into a fixed one written there in the first place.
    pub(super) fn alias_reshapes(&mut self, graph: &Graph, nodes: &[Node]) {
        let made: FxHashSet<Value> =
            nodes.iter().filter_map(Node::compute).flat_map(Compute::outputs).collect();
        for compute in nodes.iter().filter_map(Node::compute) {
            let target = compute.stores[0].target;
            if self.fixed.contains(&target)
                && !graph.keeps(target)
                && !matches!(self.aliases.get(&target), Some(Alias::Part { .. }))
                && let Some(source) = as_reshape(graph, compute)
                && made.contains(&source)
                && self.fixed.insert(source)
            {
                self.aliases.insert(source, Alias::Same(target));
                self.reshaped.insert(target);
            }
        }
    }

    pub(super) fn keep_state_in_place(&mut self, graph: &Graph) {
        let chains = loop_state::chains(graph).into_iter().filter(|chain| chain.is_safe);
        for chain in chains {
            for link in chain.links {
                // An outer loop's chain comes first, and holds those of its inner loops.
                self.aliases.entry(link.new).or_insert(Alias::Same(chain.root));
                self.fixed.extend([link.old, link.new]);
                match link.change {
                    Change::Reshape => _ = self.reshaped.insert(link.new),
                    Change::Append => _ = self.appended.insert(link.new),
                    Change::Overwrite => {}
                }
            }
        }
    }

    /// Has each iteration of a loop write its pieces straight into the tensors that the loop joins.
    pub(super) fn place_pieces(&mut self, graph: &Graph) {
        walk(&graph.nodes, &mut |node| {
            let Op::Loop(repeat) = &node.op else { return };
            for (joined, piece) in repeat.pieces() {
                self.aliases.insert(
                    piece,
                    Alias::Part { whole: joined.output, axis: joined.axis, start: joined.start.clone() },
                );
            }
        });
    }

    /// Whether `value` is a part that is added to what its buffer already holds.
    pub fn is_appended(&self, value: Value) -> bool {
        matches!(self.aliases.get(&value), Some(Alias::Part { whole, .. }) if self.appended.contains(whole))
    }

    /// Whether `compute` is a reshape that aliasing has left nothing to do.
    pub fn is_done(&self, compute: &Compute) -> bool {
        self.reshaped.contains(&compute.stores[0].target)
    }

    /// Places the parts of a concatenation inside it, and returns the copies that must come before it.
    pub(super) fn concat(
        &mut self,
        graph: &mut Graph,
        parts: &mut [Value],
        axis: usize,
        whole: Value,
        local: &FxHashSet<Value>,
    ) -> Vec<Compute> {
        let largest = parts.iter().max_by(|a, b| {
            let key = |part: &Value| {
                (self.orders.contains_key(part), estimate::size(&graph.values[*part].count()) as i64)
            };
            key(a).cmp(&key(b))
        });
        if let Some(order) =
            largest.and_then(|part| self.orders.get(part)).filter(|_| !self.fixed.contains(&whole))
        {
            self.orders.insert(whole, order.clone());
        }
        // A part is written before the concatenation, when a size that data decides may not be known yet.
        let appends = self.appended.contains(&whole);
        let early = !appends && graph.values[whole].shape.iter().all(|size| graph.follows_from_inputs(size));
        let (there, parts) = parts.split_at_mut(appends.into());
        let mut start: Expr = there.iter().map(|&part| graph.values[part].shape[axis].clone()).sum();
        let mut copies = Vec::new();
        for part in parts {
            let long = |value: Value| {
                self.order(graph, value).into_iter().filter(|&dim| graph.values[*part].shape[dim] != 1)
            };
            let mut inner_start = self.inner_starts.get(part).cloned().unwrap_or_default() + &start;
            let is_near = inner_start.terms().len() <= MAX_START_TERMS;
            if !(early
                && is_near
                && local.contains(part)
                && self.is_alone(*part)
                && long(*part).eq(long(whole)))
            {
                let inner = twin(graph, *part);
                copies.push(copy(graph, *part, inner));
                *part = inner;
                inner_start = start.clone();
            }
            let longest = self.inner_starts.entry(whole).or_default();
            if inner_start.terms().len() > longest.terms().len() {
                *longest = inner_start;
            }
            self.aliases.insert(*part, Alias::Part { whole, axis, start: start.clone() });
            start = start + &graph.values[*part].shape[axis];
        }
        copies
    }
}
