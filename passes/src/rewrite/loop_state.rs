//! Finds the state that a loop can change in place.
//!
//! Such a state comes from its own last value by a chain of reshapes, updates and appends, which may pass
//! through branches and inner loops. An iteration then costs what it changes, and not the state's size.

use olc_ir::graph::{Graph, Node, Op, Region, Value, walk};
use rustc_hash::FxHashMap;

use super::as_reshape;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Reshape,
    /// A concatenation, of which the old tensor is the first elements.
    Append,
    /// An update, or a branch or a loop that may hold one.
    Overwrite,
}

/// A tensor that can be made where an older one lies.
pub struct Link {
    pub old: Value,
    pub new: Value,
    pub change: Change,
}

/// A tensor that a node overwrites, and that node's output.
struct Overwrite {
    old: Value,
    output: Value,
}

/// The links from `root` to a result of a region, those of inner regions included.
pub struct Chain {
    pub root: Value,
    pub links: Vec<Link>,
    /// Each tensor that a node of its own region overwrites.
    overwritten: Vec<Overwrite>,
    /// Whether nothing reads a tensor once it is overwritten.
    pub is_safe: bool,
}

impl Chain {
    fn include(&mut self, inner: Self) {
        self.links.extend(inner.links);
        self.overwritten.extend(inner.overwritten);
        self.is_safe &= inner.is_safe;
    }
}

/// Follows chains backwards through one region.
struct Tracer<'a> {
    graph: &'a Graph,
    region: &'a Region,
    producers: FxHashMap<Value, usize>,
    /// The position of the last node to read each tensor. The region's results count as one more node.
    last_reads: FxHashMap<Value, usize>,
}

impl<'a> Tracer<'a> {
    fn new(graph: &'a Graph, region: &'a Region) -> Self {
        let mut producers = FxHashMap::default();
        let mut last_reads = FxHashMap::default();
        for (position, node) in region.nodes.iter().enumerate() {
            producers.extend(node.outputs().into_iter().map(|value| (value, position)));
            last_reads.extend(node.inputs().into_iter().map(|value| (value, position)));
        }
        last_reads.extend(region.results.iter().map(|&value| (value, region.nodes.len())));
        Self { graph, region, producers, last_reads }
    }

    /// The chain from a tensor that the region does not make to one of its results, if there is one.
    fn trace(&self, result: usize) -> Option<Chain> {
        let root = self.region.results[result];
        let mut chain = Chain { root, links: Vec::new(), overwritten: Vec::new(), is_safe: true };
        let mut next_write = None;
        while let Some(&position) = self.producers.get(&chain.root) {
            let link = self.link(&self.region.nodes[position], &mut chain)?;
            if link.change == Change::Overwrite {
                next_write = Some((position, link.new));
            }
            let last_read = self.last_reads[&link.old];
            // Each result needs a buffer of its own.
            chain.is_safe &= last_read < self.region.nodes.len();
            if let Some((write, output)) = next_write {
                chain.is_safe &= last_read < write || last_read == position;
                chain.overwritten.push(Overwrite { old: link.old, output });
            }
            chain.root = link.old;
            chain.links.push(link);
        }
        Some(chain)
    }

    /// The link by which `node` makes the root of `chain`, which takes in the chains of the node's regions.
    fn link(&self, node: &Node, chain: &mut Chain) -> Option<Link> {
        let new = chain.root;
        let link = |old, change| Some(Link { old, new, change });
        match &node.op {
            Op::Compute(compute) => match compute.initial {
                Some(initial) => {
                    chain.is_safe &= compute.reads().all(|(_, read, _)| read != initial);
                    link(initial, Change::Overwrite)
                }
                None => link(as_reshape(self.graph, compute)?, Change::Reshape),
            },
            Op::Concat { parts, axis, .. } => {
                let is_outermost = self.graph.values[new].shape[..*axis].iter().all(|size| *size == 1);
                link(parts[0], Change::Append).filter(|_| is_outermost)
            }
            Op::If(choice) => {
                let result = choice.outputs.iter().position(|&output| output == new)?;
                let trace = |branch| Tracer::new(self.graph, branch).trace(result);
                let then = trace(&choice.branches[0])?;
                let otherwise = trace(&choice.branches[1])?;
                let old = Some(then.root).filter(|&root| root == otherwise.root)?;
                chain.include(then);
                chain.include(otherwise);
                link(old, Change::Overwrite)
            }
            Op::Loop(repeat) => {
                let result = repeat.carried.iter().position(|carried| carried.output == new)?;
                let carried = &repeat.carried[result];
                let body = Tracer::new(self.graph, &repeat.body);
                chain.include(body.trace(result).filter(|inner| inner.root == carried.param)?);
                chain.is_safe &= !body.last_reads.contains_key(&carried.init);
                chain.links.push(Link { old: carried.init, new: carried.param, change: Change::Overwrite });
                link(carried.init, Change::Overwrite)
            }
            _ => None,
        }
    }
}

/// For each tensor that any loop carries, the chain from its parameter to its next value, if there is one.
pub fn chains(graph: &Graph) -> Vec<Chain> {
    let mut chains = Vec::new();
    walk(&graph.nodes, &mut |node| {
        let Op::Loop(repeat) = &node.op else { return };
        let tracer = Tracer::new(graph, &repeat.body);
        let own = repeat.carried.iter().enumerate();
        chains.extend(
            own.filter_map(|(result, own)| tracer.trace(result).filter(|chain| chain.root == own.param)),
        );
    });
    chains
}

/// The tensors that loops would overwrite. Moving a read of one past that would cost a copy of it.
pub struct Overwritten(FxHashMap<Value, Vec<Value>>);

impl Overwritten {
    pub fn find(graph: &Graph) -> Self {
        let mut writers: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for Overwrite { old, output } in chains(graph).into_iter().flat_map(|chain| chain.overwritten) {
            writers.entry(old).or_default().push(output);
        }
        Self(writers)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The outputs of the nodes that overwrite what `node` reads.
    pub fn writers(&self, node: &Node) -> Vec<Value> {
        let inputs = if self.is_empty() { Vec::new() } else { node.inputs() };
        inputs.iter().filter_map(|input| self.0.get(input)).flatten().copied().collect()
    }
}
