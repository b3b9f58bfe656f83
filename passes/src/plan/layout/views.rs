//! Turns the layouts that have been chosen into buffers, and a view of one for each tensor.

use std::collections::BTreeMap;
use std::sync::Arc;

use olc_ir::graph::{Compute, Graph, Op, Value, walk};
use olc_ir::plan::{Blocked, Buffer, BufferInfo, Buffers, Encoding, Space, View};
use olc_ir::{Axis, Expr, Machine};
use rustc_hash::FxHashMap;

use super::{Alias, Layouts};
use crate::estimate;
use crate::plan::borders::{Borders, Sample};
use crate::plan::outputs::Delivery;

/// A graph in its final form, with a place for each tensor. All the variants of a bundle are planned from it.
pub struct LaidOut {
    pub graph: Arc<Graph>,
    pub layouts: Layouts,
    pub delivery: Delivery,
    pub buffers: Buffers,
    pub views: BTreeMap<Value, View>,
    /// The tensor that each buffer was made for. The others in it are its parts or its aliases.
    pub owners: FxHashMap<Buffer, Value>,
}

impl LaidOut {
    pub fn new(graph: Arc<Graph>, layouts: Layouts, delivery: Delivery) -> Self {
        let mut tensors: Vec<Value> =
            graph.inputs.iter().chain(&graph.outputs).map(|port| port.value).collect();
        walk(&graph.nodes, &mut |node| {
            tensors.extend(node.operands().into_iter().chain(node.outputs()));
            tensors.extend(node.regions().iter().flat_map(|region| &region.results));
            if let Op::Loop(repeat) = &node.op {
                tensors.extend(repeat.carried.iter().map(|carried| carried.param));
            }
        });
        let mut laid_out = Self {
            graph: graph.clone(),
            layouts,
            delivery,
            buffers: Buffers::new(),
            views: BTreeMap::new(),
            owners: FxHashMap::default(),
        };
        tensors.into_iter().for_each(|tensor| _ = laid_out.place(tensor));
        let inputs = graph.inputs.iter().enumerate().map(|(position, port)| (port, Space::Input(position)));
        let outputs =
            graph.outputs.iter().enumerate().map(|(position, port)| (port, Space::Output(position)));
        for (port, space) in inputs.chain(outputs) {
            let buffer = laid_out.buffer(port.value);
            laid_out.buffers[buffer].space = space;
        }
        laid_out
    }

    pub fn view(&self, tensor: Value) -> &View {
        &self.views[&tensor]
    }

    pub fn buffer(&self, tensor: Value) -> Buffer {
        self.view(tensor).buffer
    }

    fn place(&mut self, tensor: Value) -> &View {
        if !self.views.contains_key(&tensor) {
            let view = self.new_view(tensor);
            self.views.insert(tensor, view);
        }
        self.view(tensor)
    }

    fn new_view(&mut self, tensor: Value) -> View {
        let buffer = match self.layouts.aliases.get(&tensor).cloned() {
            None => self.add_buffer(tensor),
            Some(Alias::Same(other)) => self.place(other).buffer,
            Some(Alias::Part { whole, axis, start }) => {
                let whole = self.place(whole).clone();
                return View { offset: &whole.offset + start * &whole.strides[axis], ..whole };
            }
        };
        self.layouts.view(&self.graph, tensor, &self.graph.values[tensor].shape, buffer)
    }

    fn add_buffer(&mut self, owner: Value) -> Buffer {
        let info = &self.graph.values[owner];
        let buffer = self.buffers.push(BufferInfo {
            dtype: info.dtype,
            elements: info.count(),
            space: info.constant.clone().map_or(Space::Workspace, Space::Weights),
            encoding: Encoding::Plain,
        });
        self.owners.insert(buffer, owner);
        buffer
    }
}

impl Layouts {
    /// The view that `tensor` would have, alone in `buffer`, if it had `shape`.
    pub fn view(&self, graph: &Graph, tensor: Value, shape: &[Expr], buffer: Buffer) -> View {
        if let Some(&length) = self.blocked.get(&tensor) {
            return blocked_view(buffer, shape, length);
        }
        self.view_in(graph, tensor, shape, &self.order(graph, tensor), buffer)
    }

    /// The same, with its dimensions in another `order` and not in blocks.
    pub fn view_in(
        &self,
        graph: &Graph,
        tensor: Value,
        shape: &[Expr],
        order: &[usize],
        buffer: Buffer,
    ) -> View {
        let bytes = graph.values[tensor].dtype.bytes() as i64;
        let mut strides = vec![Expr::ZERO; shape.len()];
        let mut room = Expr::ONE;
        // Only the innermost rows are padded, so that the outer axes can still be merged.
        let mut pads = self.paddable.contains(&tensor);
        for &axis in order.iter().rev() {
            if shape[axis] != 1 && room != 1 && std::mem::take(&mut pads) {
                room = room.as_const().map_or(room, |row| (self.pitch(row * bytes) / bytes).into());
            }
            strides[axis] = room.clone();
            room = room * &shape[axis];
        }
        View { buffer, offset: Expr::ZERO, strides, blocked: None, room }
    }

    /// The distance between rows of `bytes` each: whole vectors, and not such that they crowd two cache sets.
    fn pitch(&self, bytes: i64) -> i64 {
        let aligned = if bytes > self.vector_bytes {
            (bytes as u64).next_multiple_of(self.vector_bytes as u64) as i64
        } else {
            bytes
        };
        if aligned % (self.set_distance / 2) == 0 { aligned + Machine::CACHE_LINE as i64 } else { aligned }
    }

    /// About how far a read of `tensor` at `index` moves in memory along `axis`.
    pub(super) fn stride(
        &self,
        graph: &Graph,
        compute: &Compute,
        tensor: Value,
        index: &[Expr],
        axis: Axis,
    ) -> f64 {
        // There are no buffers yet, and an address is the same in any.
        let view = self.view(graph, tensor, &graph.values[tensor].shape, Buffer::from_u32(0));
        let borders = Borders::of(compute, &Sample::default());
        let index: Vec<Expr> = index.iter().map(|position| borders.steady(position)).collect();
        estimate::stride(&compute.ranges().simplify(&view.address(&index)), axis, &compute.extents[axis])
    }
}

/// A view whose last dimension is cut into blocks of `length`.
fn blocked_view(buffer: Buffer, shape: &[Expr], length: i64) -> View {
    let last = shape.len() - 1;
    let rows_from = |dimension: usize| shape[dimension..last].iter().product::<Expr>() * length;
    let stride = rows_from(0);
    View {
        buffer,
        offset: Expr::ZERO,
        strides: (1..=last).map(rows_from).chain([Expr::ONE]).collect(),
        room: shape[last].div_ceil(length) * &stride,
        blocked: Some(Blocked { dimension: last, length, stride }),
    }
}
