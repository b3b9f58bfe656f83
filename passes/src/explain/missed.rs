//! Finds the tensors that go through memory to or from an elementwise step, and asks the rewrite
//! that could have fused the two steps which of its conditions they fail.

use std::collections::BTreeMap;

use olc_ir::graph::{Compute, Graph, Node, Op, Source, Value};
use olc_ir::plan::{Buffer, Kernel};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Obstacle, Planned, read, written};
use crate::plan::lower::MissedGroup;
use crate::rewrite::{Uses, as_view, epilogue, is_map};
use crate::simplify::inline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fusion {
    /// Of a map into the step that feeds it.
    Epilogue,
    /// Of a map into the step that reads it.
    Prologue,
    Attention,
    /// Of two steps into one kernel that runs them tile by tile.
    Group,
}

#[derive(Clone, Debug)]
pub struct MissedFusion {
    pub fusion: Fusion,
    pub obstacle: Obstacle,
    /// The kernel that writes `tensor`, and the one that reads it.
    pub kernels: [usize; 2],
    pub tensor: Value,
}

/// Two steps that a rewrite left apart, though a group may yet have joined them.
struct Pair<'a> {
    fusion: Fusion,
    obstacle: Obstacle,
    tensor: Value,
    reader: &'a [Source],
}

struct Finder<'a> {
    graph: &'a Graph,
    /// What makes each tensor, in any region that has been entered.
    makers: FxHashMap<Value, &'a Node>,
    pairs: Vec<Pair<'a>>,
}

impl<'a> Finder<'a> {
    fn region(&mut self, nodes: &'a [Node], kept: &[Value]) {
        let uses = Uses::new(nodes, kept);
        let mut read = FxHashSet::default();
        for node in nodes {
            node.regions().iter().for_each(|region| self.region(&region.nodes, &region.results));
            if let Some(reader) = node.compute() {
                for tensor in reader.inputs() {
                    if let Some((fusion, obstacle)) = self.judge(tensor, reader, &uses, &read) {
                        self.pairs.push(Pair { fusion, obstacle, tensor, reader: &node.sources });
                    }
                }
            }
            read.extend(node.inputs());
            self.makers.extend(node.outputs().into_iter().map(|value| (value, node)));
        }
    }

    /// `read` is what the nodes before `reader` in its region read.
    fn judge(
        &self,
        tensor: Value,
        reader: &Compute,
        uses: &Uses,
        read: &FxHashSet<Value>,
    ) -> Option<(Fusion, Obstacle)> {
        let maker = self.makers.get(&tensor)?;
        let is_local = uses.producer(tensor).is_some();
        let (fusion, verdict) = match &maker.op {
            Op::Compute(map) if is_map(map) && !is_local => (Fusion::Prologue, Err(Obstacle::ControlFlow)),
            Op::Compute(map) if is_map(map) => {
                (Fusion::Prologue, inline::check(self.graph, map, reader, uses.readers(tensor)))
            }
            _ if !is_map(reader) => return None,
            Op::Compute(_) if !is_local => (Fusion::Epilogue, Err(Obstacle::ControlFlow)),
            Op::Compute(_) if as_view(reader).is_some() => (Fusion::Epilogue, Err(Obstacle::Rearranged)),
            Op::Compute(producer) => (Fusion::Epilogue, epilogue::check(producer, reader, read).map(drop)),
            Op::Concat { .. } => (Fusion::Epilogue, Err(Obstacle::Concatenated)),
            Op::If(_) | Op::Loop(_) => (Fusion::Epilogue, Err(Obstacle::ControlFlow)),
            Op::QuantisedProduct(_)
            | Op::Sort { .. }
            | Op::Suppress(_)
            | Op::Fourier { .. }
            | Op::Forest { .. }
            | Op::Bind { .. }
            | Op::Keep { .. }
            | Op::Assert { .. } => {
                return None;
            }
        };
        let verdict = Obstacle::Directed.unless(!self.graph.keeps(tensor)).and(verdict);
        Some((fusion, verdict.err().unwrap_or(Obstacle::TooLate)))
    }
}

/// The kernels that use each buffer, in order.
fn users<I: IntoIterator<Item = Buffer>>(
    kernels: &[&Kernel],
    buffers: impl Fn(&Kernel) -> I,
) -> FxHashMap<Buffer, Vec<usize>> {
    let mut users = FxHashMap::<_, Vec<_>>::default();
    for (position, kernel) in kernels.iter().enumerate() {
        buffers(kernel).into_iter().for_each(|buffer| users.entry(buffer).or_default().push(position));
    }
    users
}

impl Planned {
    /// In the order of the kernels that read, with one entry for each two kernels.
    pub fn missed_fusions(&self) -> Vec<MissedFusion> {
        let graph = &self.rewritten;
        let mut finder = Finder { graph, makers: FxHashMap::default(), pairs: Vec::new() };
        finder.region(&graph.nodes, &Vec::from_iter(graph.outputs.iter().map(|port| port.value)));

        let kernels = self.plan.kernels();
        let readers = users(&kernels, read);
        let writers = users(&kernels, |kernel| written(kernel).collect::<Vec<_>>());
        let holds = |kernel: usize, sources: &[Source]| {
            sources.last().is_some_and(|source| kernels[kernel].sources.contains(source))
        };
        // A tensor that a group keeps to itself has no reader here, and one that it also writes out has no writer.
        let locate = |&Pair { fusion, obstacle, tensor, reader }: &Pair| {
            let buffer = self.plan.views.get(&tensor)?.buffer;
            let to = *readers.get(&buffer)?.iter().find(|&&kernel| holds(kernel, reader))?;
            let from = *writers.get(&buffer)?.iter().rfind(|&&kernel| kernel < to)?;
            // A map that has joined a group is fused already, and the group needs the tensor anyway.
            let is_grouped = fusion == Fusion::Epilogue && kernels[to].lone_nest().is_none();
            (!is_grouped).then_some(MissedFusion { fusion, obstacle, kernels: [from, to], tensor })
        };
        let attention = self.near_misses.iter().filter_map(|miss| {
            let to = (0..kernels.len()).rfind(|&kernel| holds(kernel, &miss.product))?;
            let from = (0..to).rfind(|&kernel| holds(kernel, &miss.softmax))?;
            let fusion = Fusion::Attention;
            let obstacle = Obstacle::SharedScores;
            Some(MissedFusion { fusion, obstacle, kernels: [from, to], tensor: miss.probabilities })
        });
        let all = finder.pairs.iter().filter_map(locate).chain(attention);
        BTreeMap::from_iter(all.map(|miss| ((miss.kernels[1], miss.kernels[0]), miss)))
            .into_values()
            .collect()
    }

    /// The tensors that are too large for the second-level cache, and go from one kernel to another.
    pub fn missed_groups(&self) -> Vec<MissedFusion> {
        let kernels = self.plan.kernels();
        let readers = users(&kernels, read);
        let writers = users(&kernels, |kernel| written(kernel).collect::<Vec<_>>());
        let locate = |&MissedGroup { tensor, obstacle }: &MissedGroup| {
            let buffer = self.plan.views.get(&tensor)?.buffer;
            let from = *writers.get(&buffer)?.last()?;
            let to = *readers.get(&buffer)?.iter().find(|&&kernel| kernel > from)?;
            Some(MissedFusion { fusion: Fusion::Group, obstacle, kernels: [from, to], tensor })
        };
        self.missed_groups.iter().filter_map(locate).collect()
    }
}
