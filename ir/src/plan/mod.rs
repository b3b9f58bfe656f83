//! The plan IR: kernels in the order that they run, over buffers with flat addresses.
//!
//! A plan carries out a graph, which it holds and never changes. Each part says what of the graph it stands
//! for, so that the verifier can compare the two without working any choice out again.

mod buffer;
mod forest;
mod interpret;
mod kernel;
mod kind;
mod memory;
mod microkernel;
mod nest;
mod origin;
mod parse;
mod print;
mod routine;
mod schedule;
mod step;
mod syntax;

use std::collections::BTreeMap;
use std::sync::Arc;

use cranelift_entity::PrimaryMap;

pub use buffer::{Blocked, Buffer, BufferInfo, Encoding, Room, Space, View};
pub use forest::{ColumnField, ColumnRecord, ForestBlock, TestField, TestRecord, TreeField, TreeRecord};
pub use interpret::interpret;
pub use kernel::{Band, Cost, Cut, Grid, Group, Kernel, Member, Scratch, ScratchBuffer, Stage, Strip, Work};
pub use kind::Kind;
pub use memory::{Extended, Home, Memory, Slot, WorkspaceSize};
pub use microkernel::{Microkernel, MicrokernelChoice};
pub use nest::{
    Contraction, Format, InputStream, Nest, Operand, PackedRead, Panels, Prefetches, RowStream, WidenedPanel,
};
pub use origin::{NodeId, Origin, Role};
pub use routine::{Abreast, FourierPlan, FourierRow, References, Routine, Rows, Sort, Suppress};
pub use schedule::{Block, Blocks, Jam, Loop, Piece, Run, Schedule, Vectors};
pub use step::{Step, Swap, kernels, kernels_mut};

use crate::graph::{Graph, Value};
use crate::{Expr, scalar};

/// The scalars of a loop nest. They read and store the elements of buffers, each at one address.
pub type Body = scalar::Dag<Buffer>;
pub type Op = scalar::Op<Buffer>;
pub type Store = scalar::Store<Buffer>;
pub type Writer = scalar::Writer<Buffer>;
pub type Copier<'a> = scalar::Copier<'a, Buffer>;

pub type Buffers = PrimaryMap<Buffer, BufferInfo>;

/// How one machine is to run a graph.
#[derive(Clone, Debug)]
pub struct Plan {
    pub graph: Arc<Graph>,
    /// Each symbol's name, by its id: the graph's, and then those that kernels define.
    pub symbols: Vec<String>,
    pub buffers: Buffers,
    /// Where each tensor lies, unless it lives only in the scratch of a [`Group`].
    pub views: BTreeMap<Value, View>,
    pub steps: Vec<Step>,
    pub memory: Memory,
}

impl Plan {
    /// Every kernel at any depth, in order.
    pub fn kernels(&self) -> Vec<&Kernel> {
        kernels(&self.steps)
    }

    /// Where a buffer lies, which must not be scratch.
    pub fn home(&self, buffer: Buffer) -> Home {
        match self.buffers[buffer].space {
            Space::Input(position) => Home::Input(position),
            Space::Output(position) => Home::Output(position),
            Space::Weights(_) => Home::Weights(self.memory.weight_offsets[&buffer]),
            Space::Workspace => Home::Slot(self.memory.slot_of[&buffer]),
            Space::Scratch => unreachable!("scratch has a place only within its kernel"),
        }
    }

    /// The bytes that a slot which grows must have for `room`.
    pub fn reserved_bytes(&self, room: &Room) -> Expr {
        let is_used = self.memory.extended.get(&room.buffer).map_or(Expr::ONE, |state| state.grows.clone());
        &room.elements * is_used * self.buffers[room.buffer].dtype.bytes()
    }

    /// The slot that holds the scratch of `kernel`, if data decides its size.
    pub fn late_scratch_of(&self, kernel: &Kernel) -> Option<usize> {
        self.memory.late_scratch.filter(|_| !self.graph.follows_from_inputs(&kernel.scratch.bytes))
    }

    /// An expression, written with the symbols' names.
    pub fn describe(&self, expr: &Expr) -> String {
        expr.named(&|sym| self.symbols[sym.id as usize].clone())
    }
}

impl Writer {
    pub fn read(&mut self, buffers: &Buffers, buffer: Buffer, address: Expr) -> scalar::Scalar {
        self.push(Op::Read(buffer, address), buffers[buffer].dtype)
    }
}
