//! Chooses where each element of each tensor lies, over the whole graph.
//!
//! A contraction writes its weights' axis innermost, which puts convolutions channels-last, and
//! every other compute keeps the order of its largest input. Rows are padded where that aligns
//! them or keeps them out of one cache set. The parts of a concatenation are written straight into
//! it. A copy is added only where a tensor must be row-major, must be in two places, or
//! lies too badly for its reader. A loop's state stays in one buffer where it can.

mod aliases;
mod heads;
mod order;
mod transpose;
mod views;

use olc_ir::graph::{Compute, Graph, Node, Op, ScalarOp, Value, walk};
use olc_ir::{Expr, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::outputs::Delivery;
pub use views::LaidOut;

#[derive(Clone)]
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
    /// The reshapes that aliasing has left nothing to do.
    reshaped: FxHashSet<Value>,
    /// The concatenations whose first part lies in them already.
    appended: FxHashSet<Value>,
    /// The axis along which a tensor's bytes are read as words, and which is therefore innermost.
    words: FxHashMap<Value, usize>,
    /// For each concatenation, the longest expression for where a part starts in it, at any depth.
    inner_starts: FxHashMap<Value, Expr>,
    vector_bytes: i64,
    /// See [`Costs`](olc_ir::Costs).
    set_distance: i64,
}

pub fn run(graph: &mut Graph, delivery: &Delivery, machine: &Machine) -> Layouts {
    let mut layouts = Layouts {
        vector_bytes: i64::from(machine.vector_bits / 8),
        set_distance: machine.costs.set_distance.into(),
        ..Layouts::default()
    };
    layouts.fixed.extend(graph.outputs.iter().map(|port| port.value));
    layouts.aliases.extend(delivery.states.iter().map(|state| (state.initial, Alias::Same(state.updated))));
    walk(&graph.nodes, &mut |node| match &node.op {
        Op::Compute(compute) if compute.outputs().any(|output| delivery.late.contains(&output)) => {
            layouts.fixed.extend(compute.inputs())
        }
        Op::Compute(compute) => layouts
            .fixed
            .extend(compute.initial.into_iter().flat_map(|initial| [initial, compute.stores[0].target])),
        Op::Concat { .. } => {}
        _ => {
            let results = node.regions().iter().flat_map(|region| region.results.iter().copied());
            layouts.fixed.extend(node.operands().into_iter().chain(node.outputs()).chain(results));
        }
    });
    walk(&graph.nodes, &mut |node| layouts.words.extend(node.compute().into_iter().flat_map(word_axes)));
    walk(&graph.nodes, &mut |node| layouts.multiplied.extend(node.compute().into_iter().flat_map(factors)));
    layouts.keep_state_in_place(graph);
    layouts.place_pieces(graph);
    let mut nodes = std::mem::take(&mut graph.nodes);
    layouts.region(graph, &mut nodes);
    graph.nodes = nodes;
    layouts
}

/// Each tensor whose elements are terms of a contraction in `compute`.
fn factors(compute: &Compute) -> impl Iterator<Item = Value> {
    let terms = compute.folds().filter(|(_, fold)| fold.kind.is_dot()).flat_map(|(_, fold)| {
        match compute.crossed(fold) {
            Some(crossed) => crossed.operands.concat(),
            None => fold.terms.to_vec(),
        }
    });
    terms.filter_map(|term| if let ScalarOp::Read(value, _) = compute.op(term) { Some(*value) } else { None })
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
        let mut local = FxHashSet::default();
        let mut transposed = FxHashMap::default();
        self.alias_reshapes(graph, nodes);
        self.block_heads(graph, nodes);
        for mut node in std::mem::take(nodes) {
            node.regions_mut().iter_mut().for_each(|region| self.region(graph, &mut region.nodes));
            if let Op::Compute(compute) = &mut node.op
                && let Some(copy) = self.transpose(graph, compute, &mut transposed)
            {
                nodes.push(Node { op: Op::Compute(copy), sources: node.sources.clone() });
            }
            let copies = match &mut node.op {
                Op::Compute(compute) => self.order_targets(graph, compute),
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
}
