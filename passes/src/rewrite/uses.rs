//! Which node makes each tensor of a region, and how many read it.

use olc_ir::graph::{Compute, Node, Value};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Uses {
    producers: FxHashMap<Value, usize>,
    readers: FxHashMap<Value, usize>,
}

impl Uses {
    /// Being `kept` counts as one more reader.
    pub fn new(nodes: &[Node], kept: &[Value]) -> Self {
        let mut uses = Self::default();
        nodes.iter().enumerate().for_each(|(position, node)| uses.add(position, node));
        kept.iter().for_each(|&value| *uses.readers.entry(value).or_default() += 1);
        uses
    }

    pub fn add(&mut self, position: usize, node: &Node) {
        self.producers.extend(node.outputs().into_iter().map(|value| (value, position)));
        node.inputs().into_iter().for_each(|value| *self.readers.entry(value).or_default() += 1);
    }

    /// Forgets what a node reads.
    pub fn remove(&mut self, node: &Node) {
        node.inputs().into_iter().for_each(|value| *self.readers.entry(value).or_default() -= 1);
    }

    pub fn readers(&self, value: Value) -> usize {
        self.readers.get(&value).copied().unwrap_or(0)
    }

    pub fn producer(&self, value: Value) -> Option<usize> {
        self.producers.get(&value).copied()
    }

    /// The compute among `nodes` that makes `value`.
    pub fn compute<'a>(&self, nodes: &'a [Node], value: Value) -> Option<&'a Compute> {
        nodes[self.producer(value)?].compute()
    }
}
