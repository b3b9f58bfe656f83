//! Buffers, and where tensors lie in them.

use std::sync::Arc;

use cranelift_entity::entity_impl;

use super::Body;
use crate::graph::Constant;
use crate::scalar::Place;
use crate::{DType, Expr};

/// A row of elements in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Buffer(u32);
entity_impl!(Buffer, "b");

impl Place for Buffer {
    /// An address, which counts elements from the buffer's start.
    type Index = Expr;
    type IndexRef = Expr;

    fn exprs(address: &Expr) -> &[Expr] {
        std::slice::from_ref(address)
    }

    fn exprs_mut(address: &mut Expr) -> &mut [Expr] {
        std::slice::from_mut(address)
    }
}

#[derive(Clone, Debug)]
pub struct BufferInfo {
    pub dtype: DType,
    /// How many elements it has. One in the workspace may be padded or may grow, so each kernel that writes
    /// to it says how much [`Room`] it needs.
    pub elements: Expr,
    pub space: Space,
    pub encoding: Encoding,
}

impl BufferInfo {
    pub fn constant(&self) -> Option<&Constant> {
        if let Space::Weights(constant) = &self.space { Some(constant) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        self.constant().is_some()
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self.space, Space::Scratch)
    }

    pub fn bytes(&self) -> Expr {
        &self.elements * self.dtype.bytes()
    }
}

/// Whose memory a buffer is.
#[derive(Clone, Debug)]
pub enum Space {
    /// The caller's, by the position of its port.
    Input(usize),
    Output(usize),
    /// The program's, with these contents.
    Weights(Constant),
    /// A slot that all workers see.
    Workspace,
    /// One worker's, for one tile of one kernel.
    Scratch,
}

/// How a buffer's elements are arranged.
#[derive(Clone, Debug)]
pub enum Encoding {
    /// As the [views](View) of its tensors say, or as the kernel whose scratch it is likes.
    Plain,
    /// In the order that a nest reads them. This body fills it from another buffer, and what it leaves out is zero.
    /// It runs when a constant is written out, and otherwise as a kernel.
    Packed(Arc<Body>),
}

/// A buffer that a kernel stores to, and how many elements it must have by then.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Room {
    pub buffer: Buffer,
    pub elements: Expr,
}

/// Where a tensor lies in a buffer, in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub buffer: Buffer,
    pub offset: Expr,
    pub strides: Vec<Expr>,
    pub blocked: Option<Blocked>,
    /// How much of the buffer is in use while it holds this tensor.
    pub room: Expr,
}

/// A dimension that is cut into blocks, each of which lies whole before the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub dimension: usize,
    pub length: i64,
    /// The distance from one block to the next.
    pub stride: Expr,
}

impl View {
    pub fn address(&self, index: &[Expr]) -> Expr {
        let along = |(dimension, position): (usize, &Expr)| match &self.blocked {
            Some(blocked) if blocked.dimension == dimension => {
                position.div_floor(blocked.length) * &blocked.stride
                    + position.modulo(blocked.length) * &self.strides[dimension]
            }
            _ => position * &self.strides[dimension],
        };
        index.iter().enumerate().map(along).sum::<Expr>() + &self.offset
    }
}
