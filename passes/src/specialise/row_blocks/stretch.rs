//! Divides the nodes of a graph into stretches that can run block by block, and the nodes between those.

use olc_ir::graph::{Graph, Value, walk};
use olc_ir::{Expr, Machine, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::Batch;
use super::row_wise::RowWise;
use crate::specialise::trees;

#[derive(Default)]
pub struct Stretch {
    /// Positions among the graph's nodes.
    pub nodes: Vec<usize>,
    /// The tensors with rows that those make, at any depth.
    pub made: FxHashSet<Value>,
    /// Those of them that are needed after it.
    pub results: Vec<Value>,
    /// The most workspace that a row needs at any time.
    pub bytes_per_row: usize,
}

impl Stretch {
    /// The tensors of which only a block need exist.
    pub fn private(&self) -> impl Iterator<Item = Value> {
        let results: FxHashSet<Value> = self.results.iter().copied().collect();
        self.made.iter().copied().filter(move |tensor| !results.contains(tensor))
    }
}

pub enum Part {
    Stretch(Stretch),
    Single(usize),
}

impl Part {
    pub fn nodes(&self) -> &[usize] {
        match self {
            Self::Stretch(stretch) => &stretch.nodes,
            Self::Single(position) => std::slice::from_ref(position),
        }
    }
}

/// The position of the last node to need each tensor and each symbol. The outputs count as one more node.
#[derive(Default)]
struct LastUses {
    tensors: FxHashMap<Value, usize>,
    symbols: FxHashMap<Sym, usize>,
}

impl LastUses {
    fn find(graph: &Graph) -> Self {
        let mut last = Self::default();
        for (position, node) in graph.nodes.iter().enumerate() {
            last.tensors
                .extend(node.inputs().into_iter().chain(node.outputs()).map(|tensor| (tensor, position)));
            walk(std::slice::from_ref(node), &mut |inner| {
                let shapes = inner.outputs().into_iter().flat_map(|tensor| &graph.values[tensor].shape);
                let used = inner.exprs().into_iter().chain(shapes).flat_map(Expr::symbols);
                last.symbols.extend(used.map(|sym| (sym, position)));
            });
        }
        let end = graph.nodes.len();
        for port in &graph.outputs {
            last.tensors.insert(port.value, end);
            last.symbols.extend(port.exprs().flat_map(Expr::symbols).map(|sym| (sym, end)));
        }
        last
    }
}

/// The parts, in an order in which they can run. A node that needs nothing of a stretch goes before it, rather than
/// end it.
pub fn partition(graph: &Graph, batch: &Batch, machine: &Machine) -> Vec<Part> {
    let partition = Partition { row_wise: RowWise { graph, batch }, machine, last: LastUses::find(graph) };
    let mut parts = Vec::new();
    let mut open = Stretch::default();
    for (position, node) in graph.nodes.iter().enumerate() {
        let mut made = partition.made_in(&open, position);
        if made.is_none() && node.inputs().iter().any(|input| open.made.contains(input)) {
            parts.push(Part::Stretch(partition.close(std::mem::take(&mut open))));
            made = partition.made_in(&open, position);
        }
        match made {
            Some(made) => {
                open.nodes.push(position);
                open.made.extend(made);
            }
            None => parts.push(Part::Single(position)),
        }
    }
    parts.push(Part::Stretch(partition.close(open)));
    parts
}

struct Partition<'a> {
    row_wise: RowWise<'a>,
    machine: &'a Machine,
    last: LastUses,
}

impl Partition<'_> {
    fn bytes_of_row(&self, tensor: Value) -> usize {
        self.row_wise.batch.bytes_of_row(&self.row_wise.graph.values[tensor]).unwrap_or(0)
    }

    /// The tensors with rows that the node at `position` would make in `stretch`, if it can be in it.
    fn made_in(&self, stretch: &Stretch, position: usize) -> Option<Vec<Value>> {
        let node = &self.row_wise.graph.nodes[position];
        let is_needed_later = |sym: &Sym| self.last.symbols.get(sym).is_some_and(|&last| last > position);
        if node.symbols().iter().any(is_needed_later) {
            return None;
        }
        self.row_wise.made_by(node, &|tensor| stretch.made.contains(&tensor))
    }

    /// Finds what a stretch leaves, and what it needs.
    fn close(&self, mut stretch: Stretch) -> Stretch {
        let graph = self.row_wise.graph;
        let Some(&end) = stretch.nodes.last() else { return stretch };
        let mut alive = 0;
        let mut dying: FxHashMap<usize, usize> = FxHashMap::default();
        for &position in &stretch.nodes {
            let node = &graph.nodes[position];
            let mut passing = trees::bytes_per_row(graph, self.machine, &node.op);
            for tensor in self.made_in(&stretch, position).expect("the node is in the stretch") {
                match self.last.tensors.get(&tensor) {
                    Some(&last) if last > end => stretch.results.push(tensor),
                    Some(&last) => {
                        alive += self.bytes_of_row(tensor);
                        *dying.entry(last).or_default() += self.bytes_of_row(tensor);
                    }
                    None => passing += self.bytes_of_row(tensor),
                }
            }
            stretch.bytes_per_row = stretch.bytes_per_row.max(alive + passing);
            alive -= dying.remove(&position).unwrap_or(0);
        }
        // A block that is copied out of a whole tensor is no reason for blocks, but it takes room in them.
        if stretch.bytes_per_row > 0 {
            let cut =
                stretch.nodes.iter().flat_map(|&position| self.row_wise.needs_cut(&graph.nodes[position]));
            let copied: FxHashSet<Value> = cut.filter(|tensor| !stretch.made.contains(tensor)).collect();
            stretch.bytes_per_row +=
                copied.into_iter().map(|tensor| self.bytes_of_row(tensor)).sum::<usize>();
        }
        stretch
    }
}
