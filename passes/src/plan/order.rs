//! Puts the node that reads a large tensor straight after the one that makes it, so that the two can be grouped and
//! the tensor dies young, whatever order the file had.
//!
//! Assertions on the inputs' sizes, and small tables that depend only on sizes, move ahead and out of the way.
//! Nothing moves past an update, a size that is read from data, or control flow.

use olc_ir::Machine;
use olc_ir::graph::{Graph, Node, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rewrite::{Uses, for_each_region};
use crate::typical::Typical;

/// A tensor that takes more than this share of the second-level cache is large.
const LARGE: f64 = 0.5;

/// Nodes that may run in any order in which each follows the makers of its inputs.
struct Stretch<'a> {
    graph: &'a Graph,
    typical: &'a Typical,
    large: f64,
    nodes: &'a [Node],
    /// Those of the whole region.
    uses: &'a Uses,
    readers: FxHashMap<Value, Vec<usize>>,
    makers: FxHashMap<Value, usize>,
}

pub fn run(graph: &mut Graph, machine: &Machine) {
    let typical = Typical::of(graph);
    for_each_region(graph, &mut |graph, nodes, kept| {
        let uses = Uses::new(nodes, kept);
        let mut order = Vec::new();
        for own in nodes.chunk_by(|a, b| is_free(graph, a) && is_free(graph, b)) {
            let start = order.len();
            let stretch = Stretch::new(graph, &typical, machine, own, &uses);
            order.extend(stretch.order().into_iter().map(|position| start + position));
        }
        let mut old: Vec<Option<Node>> = nodes.drain(..).map(Some).collect();
        nodes.extend(order.into_iter().filter_map(|position| old[position].take()));
    });
}

fn is_free(graph: &Graph, node: &Node) -> bool {
    match &node.op {
        Op::Compute(compute) => !compute.is_update(),
        Op::Concat { .. } => true,
        Op::Assert { holds, .. } => holds.iter().all(|expr| graph.follows_from_inputs(expr)),
        _ => false,
    }
}

impl<'a> Stretch<'a> {
    fn new(
        graph: &'a Graph,
        typical: &'a Typical,
        machine: &Machine,
        nodes: &'a [Node],
        uses: &'a Uses,
    ) -> Self {
        let mut readers = FxHashMap::<Value, Vec<usize>>::default();
        let mut makers = FxHashMap::default();
        for (position, node) in nodes.iter().enumerate().filter(|_| nodes.len() > 1) {
            node.inputs().into_iter().for_each(|input| readers.entry(input).or_default().push(position));
            makers.extend(node.outputs().into_iter().map(|output| (output, position)));
        }
        Self { graph, typical, large: LARGE * machine.l2 as f64, nodes, uses, readers, makers }
    }

    fn bytes(&self, tensor: Value) -> f64 {
        self.typical.bytes(self.graph, tensor)
    }

    fn is_large(&self, tensor: Value) -> bool {
        self.bytes(tensor) > self.large
    }

    /// The positions of the nodes, in their new order. Following readers must not take more memory.
    fn order(&self) -> Vec<usize> {
        if !self.makers.keys().any(|&tensor| self.is_large(tensor)) {
            return (0..self.nodes.len()).collect();
        }
        let (early, late) = self.split_early();
        let followed = self.follow_readers(&early, &late);
        let late = if self.peak(&followed) <= self.peak(&late) { followed } else { late };
        [early, late].concat()
    }

    /// The assertions and the tables, and then the other nodes.
    fn split_early(&self) -> (Vec<usize>, Vec<usize>) {
        let mut tables = FxHashSet::default();
        (0..self.nodes.len()).partition(|&position| {
            let node = &self.nodes[position];
            let is_known = |input: Value| self.graph.is_constant(input) || tables.contains(&input);
            let is_early = node.inputs().into_iter().all(is_known)
                && node.outputs().into_iter().all(|output| !self.is_large(output));
            tables.extend(node.outputs().into_iter().filter(|_| is_early));
            is_early
        })
    }

    /// `late` in its own order, except that the first reader of a large tensor follows its maker where it can.
    fn follow_readers(&self, early: &[usize], late: &[usize]) -> Vec<usize> {
        let mut is_done = vec![false; self.nodes.len()];
        early.iter().for_each(|&position| is_done[position] = true);
        let mut order = Vec::new();
        for &first in late {
            let mut next = Some(first).filter(|&first| !is_done[first]);
            while let Some(position) = next {
                is_done[position] = true;
                order.push(position);
                let is_ready = |&reader: &usize| {
                    let inputs = self.nodes[reader].inputs();
                    inputs.iter().filter_map(|input| self.makers.get(input)).all(|&maker| is_done[maker])
                };
                let large =
                    self.nodes[position].outputs().into_iter().filter(|&output| self.is_large(output));
                next = large.filter_map(|output| self.readers.get(&output)?.first().copied()).find(is_ready);
            }
        }
        order
    }

    /// The most bytes of the stretch's own tensors that are alive at once.
    fn peak(&self, order: &[usize]) -> f64 {
        let mut unread = FxHashMap::<Value, usize>::default();
        let mut alive = 0.0;
        let mut peak = 0.0_f64;
        for node in order.iter().map(|&position| &self.nodes[position]) {
            for output in node.outputs() {
                unread.insert(output, self.uses.readers(output));
                alive += self.bytes(output);
            }
            peak = peak.max(alive);
            for input in node.inputs() {
                if let Some(readers) = unread.get_mut(&input) {
                    *readers -= 1;
                    alive -= if *readers == 0 { self.bytes(input) } else { 0.0 };
                }
            }
        }
        peak
    }
}
