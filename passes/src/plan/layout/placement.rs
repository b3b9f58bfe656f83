//! Turns the layouts that have been chosen into addresses.

use olc_ir::graph::{Compute, Graph, Value};
use olc_ir::{Axis, Expr, Machine};

use super::{Alias, Layouts};
use crate::estimate;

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

impl Layouts {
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

    /// About how far a read moves in memory along each axis.
    pub(super) fn stride(&self, graph: &Graph, compute: &Compute, read: (Value, &[Expr]), axis: Axis) -> f64 {
        let address = self.with_shape(graph, read.0, &graph.values[read.0].shape).address(read.1);
        estimate::stride(&compute.ranges().simplify(&address), axis, &compute.extents[axis])
    }
}
