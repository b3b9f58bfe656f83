//! Chooses where each element of each tensor lies, over the whole graph.
//!
//! A contraction writes its weights' axis innermost, which puts convolutions channels-last, and
//! every other compute keeps the order of its largest input. Rows are padded where that aligns
//! them or keeps them out of one cache set. The parts of a concatenation are written straight into
//! it. A copy is added only where a tensor must be row-major, must be in two places, or
//! lies too badly for its reader.

mod order;
mod placement;
mod turn;

use olc_ir::expr::flatten;
use olc_ir::graph::{Compute, FoldKind, Graph, Node, Op, ScalarOp, Value, walk};
use olc_ir::{Expr, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::isolate::{Delivery, copy, follows_from_inputs, twin};
use crate::estimate;
use crate::rewrite::{Uses, as_view};
pub use placement::Placement;

enum Alias {
    /// The same row-major elements as another tensor.
    Same(Value),
    Part {
        whole: Value,
        axis: usize,
        start: Expr,
    },
}

#[derive(Default)]
pub struct Layouts {
    /// Axes from outermost to innermost, for the tensors that are not row-major.
    orders: FxHashMap<Value, Vec<usize>>,
    /// Tensors that something other than a compute reads or writes, as dense and row-major.
    fixed: FxHashSet<Value>,
    /// Tensors whose rows may be padded.
    paddable: FxHashSet<Value>,
    /// Tensors that a contraction multiplies as they are.
    multiplied: FxHashSet<Value>,
    /// Tensors whose last axis is cut into blocks of this length, each of which lies whole before the next.
    blocked: FxHashMap<Value, i64>,
    aliases: FxHashMap<Value, Alias>,
    /// The axis along which a tensor's bytes are read as words, and which is therefore innermost.
    words: FxHashMap<Value, usize>,
    vector_bytes: i64,
}

pub fn attends(compute: &Compute) -> bool {
    compute.folds().any(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. }))
}

pub fn lay_out(graph: &mut Graph, delivery: &Delivery, machine: &Machine) -> Layouts {
    let mut layouts = Layouts { vector_bytes: i64::from(machine.vector_bits / 8), ..Layouts::default() };
    layouts.fixed.extend(graph.outputs.iter().map(|port| port.value));
    layouts.aliases.extend(delivery.extended.iter().map(|state| (state.seed, Alias::Same(state.updated))));
    walk(&graph.nodes, &mut |node| match &node.op {
        Op::Compute(compute) if compute.outputs().any(|output| delivery.late.contains(&output)) => {
            layouts.fixed.extend(compute.inputs())
        }
        Op::Compute(compute) => {
            layouts.fixed.extend(compute.seed.into_iter().flat_map(|seed| [seed, compute.stores[0].target]))
        }
        Op::Concat { .. } => {}
        _ => {
            let results = node.regions().iter().flat_map(|region| region.results.iter().copied());
            layouts.fixed.extend(node.operands().into_iter().chain(node.outputs()).chain(results));
        }
    });
    walk(&graph.nodes, &mut |node| layouts.words.extend(node.compute().into_iter().flat_map(word_axes)));
    walk(&graph.nodes, &mut |node| layouts.multiplied.extend(node.compute().into_iter().flat_map(factors)));
    let mut nodes = std::mem::take(&mut graph.nodes);
    layouts.region(graph, &mut nodes);
    graph.nodes = nodes;
    layouts
}

/// Each tensor whose elements are terms of a contraction in `compute`.
fn factors(compute: &Compute) -> impl Iterator<Item = Value> {
    let terms =
        compute.folds().filter(|(_, fold)| fold.kind == FoldKind::Dot).flat_map(|(_, fold)| &fold.terms);
    terms
        .filter_map(|&term| if let ScalarOp::Read(value, _) = compute.op(term) { Some(*value) } else { None })
}

/// Each tensor that `compute` reads words of, with the axis that they lie along.
fn word_axes(compute: &Compute) -> impl Iterator<Item = (Value, usize)> {
    compute.ops().filter_map(|(_, op)| {
        let ScalarOp::Word([first, second, ..]) = *op else { return None };
        let (ScalarOp::Read(value, a), ScalarOp::Read(_, b)) = (compute.op(first), compute.op(second)) else {
            return None;
        };
        Some((*value, a.iter().zip(b).rposition(|(a, b)| a != b)?))
    })
}

impl Layouts {
    pub fn order(&self, graph: &Graph, value: Value) -> Vec<usize> {
        self.orders.get(&value).cloned().unwrap_or_else(|| (0..graph.values[value].shape.len()).collect())
    }

    /// Whether the tensor has a buffer to itself.
    pub fn is_alone(&self, value: Value) -> bool {
        !self.aliases.contains_key(&value)
            && !self.fixed.contains(&value)
            && !self.blocked.contains_key(&value)
    }

    fn region(&mut self, graph: &mut Graph, nodes: &mut Vec<Node>) {
        let (mut local, mut turned) = (FxHashSet::default(), FxHashMap::default());
        self.alias_reshapes(graph, nodes);
        self.block_heads(graph, nodes);
        for mut node in std::mem::take(nodes) {
            node.regions_mut().iter_mut().for_each(|region| self.region(graph, &mut region.nodes));
            if let Op::Compute(compute) = &mut node.op
                && let Some(copy) = self.turn(graph, compute, &mut turned)
            {
                nodes.push(Node { op: Op::Compute(copy), sources: node.sources.clone() });
            }
            let copies = match &mut node.op {
                Op::Compute(compute) => self.compute(graph, compute),
                Op::Concat { parts, axis, output } => self.concat(graph, parts, *axis, *output, &local),
                Op::If(choice) => {
                    let results =
                        choice.branches.iter().flat_map(|branch| branch.results.iter().zip(&choice.outputs));
                    self.aliases.extend(results.map(|(&result, &output)| (result, Alias::Same(output))));
                    Vec::new()
                }
                Op::Loop(repeat) => {
                    self.aliases.extend(
                        repeat.carried.iter().map(|carried| (carried.output, Alias::Same(carried.param))),
                    );
                    Vec::new()
                }
                _ => Vec::new(),
            };
            local.extend(node.outputs());
            let copies: Vec<Node> = copies
                .into_iter()
                .map(|copy| Node { op: Op::Compute(copy), sources: node.sources.clone() })
                .collect();
            match node.op {
                Op::Concat { .. } => nodes.extend(copies.into_iter().chain([node])),
                _ => nodes.extend([node].into_iter().chain(copies)),
            }
        }
    }

    /// Has a tensor that is only reshaped into a fixed one written there in the first place.
    fn alias_reshapes(&mut self, graph: &Graph, nodes: &[Node]) {
        let made: FxHashSet<Value> =
            nodes.iter().filter_map(Node::compute).flat_map(Compute::outputs).collect();
        for compute in nodes.iter().filter_map(Node::compute) {
            let (Some((source, index)), store) = (as_view(compute), &compute.stores[0]) else { continue };
            let (from, to) = (&graph.values[source], &graph.values[store.target]);
            let same =
                compute.ranges().simplify(&flatten(index, &from.shape)) == flatten(&store.index, &to.shape);
            if same
                && from.count() == to.count()
                && made.contains(&source)
                && self.fixed.contains(&store.target)
                && self.fixed.insert(source)
            {
                self.aliases.insert(source, Alias::Same(store.target));
            }
        }
    }

    /// Has the contractions that feed attention write one head after another, as that is how it reads them.
    fn block_heads(&mut self, graph: &Graph, nodes: &[Node]) {
        let uses = Uses::new(nodes, &[]);
        for compute in nodes.iter().filter_map(Node::compute).filter(|compute| attends(compute)) {
            for (_, value, index) in compute.reads() {
                let Some((last, outer)) = index.split_last() else { continue };
                let within =
                    compute.extents.keys().find(|&axis| last.stride(axis).is_some_and(|stride| stride == 1));
                let length = within.and_then(|axis| compute.extents[axis].as_const()).filter(|&length| {
                    let whole = graph.values[value].shape[outer.len()].as_const();
                    let bytes = length * graph.values[value].dtype.bytes() as i64;
                    bytes % self.vector_bytes == 0
                        && bytes >= 4 * self.vector_bytes
                        && whole.is_some_and(|whole| whole > length && whole % length == 0)
                });
                let contracted = uses.compute(nodes, value).is_some_and(|producer| {
                    producer.stores.len() == 1
                        && producer
                            .folds()
                            .any(|(_, fold)| fold.kind == FoldKind::Dot && fold.axes.len() == 1)
                });
                if let Some(length) =
                    length.filter(|_| contracted && uses.readers(value) == 1 && !self.fixed.contains(&value))
                {
                    self.blocked.insert(value, length);
                }
            }
        }
    }

    /// Whether `compute` is a reshape that aliasing has left nothing to do.
    pub fn is_done(&self, compute: &Compute) -> bool {
        let alias = as_view(compute).and_then(|(source, _)| self.aliases.get(&source));
        matches!(alias, Some(Alias::Same(target)) if *target == compute.stores[0].target)
    }

    /// Chooses the orders of a compute's targets, and returns the copies that must follow it.
    fn compute(&mut self, graph: &mut Graph, compute: &mut Compute) -> Vec<Compute> {
        let mut copies = Vec::new();
        if compute.seed.is_some() {
            return copies;
        }
        let axes = self.preferred(graph, compute);
        let contracts = compute.folds().any(|(_, fold)| fold.kind == FoldKind::Dot);
        let pads = contracts
            || compute.outputs().any(|output| self.multiplied.contains(&output))
            || compute.inputs().any(|input| self.paddable.contains(&input));
        for mut target in compute.outputs().collect::<Vec<_>>() {
            let index =
                &compute.stores.iter().find(|store| store.target == target).expect("it is a target").index;
            let mut rank = 0;
            let ranks: Vec<usize> = index
                .iter()
                .map(|position| {
                    rank = axes.iter().rposition(|&axis| position.uses(axis)).unwrap_or(rank);
                    rank
                })
                .collect();
            let mut order: Vec<usize> = (0..index.len()).collect();
            order.sort_by_key(|&dim| (self.words.get(&target) == Some(&dim), ranks[dim]));
            let permuted = !order.iter().filter(|&&dim| graph.values[target].shape[dim] != 1).is_sorted();
            if self.fixed.contains(&target) {
                if !permuted
                    || attends(compute)
                    || (compute.folds().next().is_none() && compute.stores.len() == 1)
                {
                    continue;
                }
                let inner = twin(graph, target);
                copies.push(copy(graph, inner, target));
                compute
                    .stores
                    .iter_mut()
                    .filter(|store| store.target == target)
                    .for_each(|store| store.target = inner);
                target = inner;
            }
            if permuted {
                self.orders.insert(target, order);
            }
            if pads {
                self.paddable.insert(target);
            }
        }
        copies
    }

    /// Places the parts of a concatenation inside it, and returns the copies that must come before it.
    fn concat(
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
        let early = graph.values[whole].shape.iter().all(|size| follows_from_inputs(graph, size));
        let (mut start, mut copies) = (Expr::ZERO, Vec::new());
        for part in parts {
            let long = |value: Value| {
                self.order(graph, value).into_iter().filter(|&dim| graph.values[*part].shape[dim] != 1)
            };
            if !(early && local.contains(part) && self.is_alone(*part) && long(*part).eq(long(whole))) {
                let inner = twin(graph, *part);
                copies.push(copy(graph, *part, inner));
                *part = inner;
            }
            self.aliases.insert(*part, Alias::Part { whole, axis, start: start.clone() });
            start = start + &graph.values[*part].shape[axis];
        }
        copies
    }
}
