//! Chooses where each element of each tensor lies, over the whole graph.
//!
//! A contraction writes its weights' axis innermost, which puts convolutions channels-last, and
//! every other compute keeps the order of its largest input. Rows are padded where that aligns
//! them or keeps them out of one cache set. The parts of a concatenation are written straight into
//! it. A copy is added only where a tensor must be row-major, must be in two places, or
//! lies too badly for its reader.

use olc_ir::expr::flatten;
use olc_ir::graph::{Compute, FoldKind, Graph, Node, Op, ScalarOp, Value, walk};
use olc_ir::{Axis, Expr, Machine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::isolate::{Delivery, copy, follows_from_inputs, twin};
use super::turn;
use crate::estimate;
use crate::rewrite::{Uses, as_view};

/// Where a tensor lies in a buffer, in elements.
#[derive(Clone, Debug)]
pub struct Placement {
    pub buffer: Value,
    pub offset: Expr,
    pub strides: Vec<Expr>,
    /// An axis that is cut into blocks, their length, and the distance from one to the next.
    pub block: Option<(usize, i64, Expr)>,
    /// How much of the buffer is in use while it holds this tensor.
    pub room: Expr,
}

impl Placement {
    pub fn address(&self, index: &[Expr]) -> Expr {
        let along = |(axis, (position, stride)): (usize, (&Expr, &Expr))| match &self.block {
            Some((cut, length, apart)) if *cut == axis => {
                position.div_floor(*length) * apart + position.modulo(*length) * stride
            }
            _ => position * stride,
        };
        index.iter().zip(&self.strides).enumerate().map(along).sum::<Expr>() + &self.offset
    }
}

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

    pub fn placement(&self, graph: &Graph, value: Value) -> Placement {
        match self.aliases.get(&value) {
            None => self.with_shape(graph, value, &graph.values[value].shape),
            Some(Alias::Same(other)) => Placement {
                buffer: self.placement(graph, *other).buffer,
                ..self.with_shape(graph, value, &graph.values[value].shape)
            },
            Some(Alias::Part { whole, axis, start }) => {
                let whole = self.placement(graph, *whole);
                Placement { offset: &whole.offset + start * &whole.strides[*axis], ..whole }
            }
        }
    }

    /// The placement that `value` would have, alone in its buffer, if it had `shape`.
    pub fn with_shape(&self, graph: &Graph, value: Value, shape: &[Expr]) -> Placement {
        let (mut strides, mut room) = (vec![Expr::ZERO; shape.len()], Expr::ONE);
        let bytes = graph.values[value].dtype.bytes() as i64;
        if let Some(&length) = self.blocked.get(&value) {
            let (last, apart) = (shape.len() - 1, shape[..shape.len() - 1].iter().product::<Expr>() * length);
            let strides = (0..shape.len()).map(|axis| {
                shape[..last].iter().skip(axis + 1).product::<Expr>() * if axis < last { length } else { 1 }
            });
            let room = shape[last].div_ceil(length) * &apart;
            return Placement {
                buffer: value,
                offset: Expr::ZERO,
                strides: strides.collect(),
                block: Some((last, length, apart)),
                room,
            };
        }
        // Only the innermost rows are padded, so that the outer axes can still be merged.
        let mut pads = self.paddable.contains(&value);
        for axis in self.order(graph, value).into_iter().rev() {
            if shape[axis] != 1 && room != 1 && std::mem::take(&mut pads) {
                room = room.as_const().map_or(room, |row| (self.pitch(row * bytes) / bytes).into());
            }
            strides[axis] = room.clone();
            room = room * &shape[axis];
        }
        Placement { buffer: value, offset: Expr::ZERO, strides, block: None, room }
    }

    /// The distance between rows of `bytes` each.
    fn pitch(&self, bytes: i64) -> i64 {
        let aligned = if bytes > self.vector_bytes {
            (bytes as u64).next_multiple_of(self.vector_bytes as u64) as i64
        } else {
            bytes
        };
        if aligned % 2048 == 0 { aligned + Machine::CACHE_LINE as i64 } else { aligned }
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

    /// Whether `compute` makes several elements at each point, all of one tensor that is then multiplied.
    pub(super) fn is_transform(&self, compute: &Compute) -> bool {
        let target = compute.stores[0].target;
        let several = compute.stores.len() > 1 && compute.stores.iter().all(|store| store.target == target);
        several && self.multiplied.contains(&target)
    }

    /// Has `compute` read a transposed copy, if that pays. Returns the copy, unless it is among those `turned` before.
    fn turn(
        &mut self,
        graph: &mut Graph,
        compute: &mut Compute,
        turned: &mut FxHashMap<(Value, usize), Value>,
    ) -> Option<Compute> {
        let vector = *self.preferred(graph, compute).last()?;
        let (source, innermost) = turn::wanted(graph, self, compute, vector)?;
        let mut made = None;
        let target = *turned.entry((source, innermost)).or_insert_with(|| {
            let (target, mut order) = (twin(graph, source), self.order(graph, source));
            order.sort_by_key(|&dim| dim == innermost);
            self.orders.insert(target, order);
            self.paddable.insert(target);
            made = Some(copy(graph, source, target));
            target
        });
        *compute = compute.rewrite(&mut |writer, value, index| {
            (value == source).then(|| writer.read(graph, target, index.to_vec()))
        });
        made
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

    /// About how far a read moves in memory along each axis.
    pub(super) fn stride(&self, graph: &Graph, compute: &Compute, read: (Value, &[Expr]), axis: Axis) -> f64 {
        let address = self.with_shape(graph, read.0, &graph.values[read.0].shape).address(read.1);
        estimate::stride(&compute.ranges().simplify(&address), axis, &compute.extents[axis])
    }

    /// The axes of a compute that are longer than one, in the order that it would best write them.
    fn preferred(&self, graph: &Graph, compute: &Compute) -> Vec<Axis> {
        let mut axes: Vec<Axis> =
            compute.axes.iter().copied().filter(|&axis| compute.extents[axis] != 1).collect();
        let (natural, dependence) = (axes.clone(), compute.dependence());
        let reads = compute.reads().filter(|(_, value, _)| !graph.is_constant(*value));
        let reach = |scalar| estimate::size(&compute.volume(dependence.of(scalar).iter()));
        let Some((lead, value, index)) =
            reads.max_by(|a, b| reach(a.0).total_cmp(&reach(b.0)).then(b.0.cmp(&a.0)))
        else {
            return axes;
        };
        let stride = |axis: Axis| self.stride(graph, compute, (value, index), axis);
        let mut moving: Vec<Axis> = axes.iter().copied().filter(|&axis| stride(axis) > 0.0).collect();
        moving.sort_by(|&a, &b| stride(b).total_cmp(&stride(a)));
        let mut moving = moving.into_iter();
        axes.iter_mut()
            .filter(|axis| stride(**axis) > 0.0)
            .for_each(|axis| *axis = moving.next().unwrap_or(*axis));

        let Some(dot) = compute.main_fold().filter(|fold| fold.kind == FoldKind::Dot) else {
            return if attends(compute) {
                // Each query's heads lie side by side, as the projection that follows reads them.
                let mut order = natural;
                let values =
                    compute.folds().last().map(|(_, fold)| dependence.of(fold.terms[1])).unwrap_or_default();
                let query = order.iter().copied().rfind(|&axis| !values.contains(axis));
                order.sort_by_key(|&axis| (axis != compute.axes[0], Some(axis) != query));
                order
            } else {
                axes
            };
        };
        let constant = |term| {
            let cone = compute.cone([term]);
            compute.reads().all(|(scalar, value, _)| !cone[scalar] || graph.is_constant(value))
        };
        let Some(weights) = dot
            .terms
            .iter()
            .rev()
            .copied()
            .find(|&term| constant(term))
            .or(Some(dot.terms[1]).filter(|_| dot.axes.len() > 1))
        else {
            return natural;
        };
        let own: Vec<Axis> =
            natural.iter().copied().filter(|&axis| dependence.of(weights).contains(axis)).collect();
        let unshared = own.iter().rev().find(|&&axis| !dependence.of(lead).contains(axis));
        let Some(&channel) = unshared.or(own.last()) else { return axes };
        // Vectors can also run along the image, if it lies that way, and the weights be broadcast instead.

        let depthwise = unshared.is_none()
            && matches!(compute.op(lead), ScalarOp::Read(_, index) if index.iter().any(|at| at.as_axis() == Some(channel)));
        let close = |axis: Axis| stride(axis) == 1.0 || (depthwise && stride(axis) == 2.0);
        let along = natural.last().filter(|&&axis| close(axis) && !dependence.of(weights).contains(axis));
        let fixed = compute.outputs().any(|target| self.fixed.contains(&target));
        let thin = estimate::size(&compute.extents[channel]) * 16.0 <= self.vector_bytes as f64;
        if fixed
            && along
                .is_some_and(|&axis| depthwise || thin || !dependence.of_exprs(&dot.guards).contains(axis))
        {
            return natural;
        }
        axes.retain(|&axis| axis != channel);
        axes.push(channel);
        axes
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
