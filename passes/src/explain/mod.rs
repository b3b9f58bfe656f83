//! What the passes decided, for reports: how kernels feed each other, where their tensors lie, and
//! which fusions were missed. Nothing is worked out until it is asked for.

mod flow;
mod loops;
mod missed;

use std::ops::Range;
use std::sync::Arc;

use olc_ir::Expr;
use olc_ir::graph::{Graph, Value};
use olc_ir::plan::{Buffer, Home, Kernel, Plan, Stage};
use rustc_hash::FxHashMap;

use crate::plan::lower::MissedGroup;
use crate::plan::memory::Lives;
pub use crate::rewrite::Obstacle;
use crate::simplify::attention::NearMiss;
pub use flow::{Flow, FlowStep, Origin};
pub use missed::{Fusion, MissedFusion};

/// A program before its code is generated. Kernels are known by their positions in
/// [`Lowered::kernels`](crate::Lowered::kernels).
pub struct Planned {
    /// The graph as the fusing rewrites left it.
    pub(crate) rewritten: Arc<Graph>,
    pub(crate) near_misses: Vec<NearMiss>,
    pub(crate) missed_groups: Vec<MissedGroup>,
    /// Its graph has all the tensors of `rewritten`.
    pub plan: Arc<Plan>,
    /// The tensor that each buffer was made for, if any.
    pub(crate) owners: FxHashMap<Buffer, Value>,
}

/// A buffer, as a kernel uses it.
pub struct BufferUse {
    pub buffer: Buffer,
    pub home: Home,
    pub written: bool,
}

/// A part of the workspace.
pub struct SlotReport {
    /// Whether data decides its size.
    pub grows: bool,
    pub tenants: Vec<TenantReport>,
}

/// A buffer, while it has a slot.
pub struct TenantReport {
    pub buffer: Buffer,
    pub kernels: Range<usize>,
    pub bytes: Expr,
}

impl Planned {
    /// As in `f32[batch, 64]`.
    pub fn signature(&self, tensor: Value) -> String {
        let info = &self.plan.graph.values[tensor];
        format!("{}{}", info.dtype, self.plan.graph.describe_shape(&info.shape))
    }

    /// That of the tensor that the buffer was made for, or else of a row of its elements.
    pub fn buffer_signature(&self, buffer: Buffer) -> String {
        let info = &self.plan.buffers[buffer];
        let row = || format!("{}[{}]", info.dtype, self.plan.describe(&info.elements));
        self.owners.get(&buffer).map_or_else(row, |&owner| self.signature(owner))
    }

    /// What each kernel reads and writes, outside its scratch.
    pub fn buffer_uses(&self) -> Vec<Vec<BufferUse>> {
        let of = |kernel: &Kernel| {
            let each = |buffer| BufferUse {
                buffer,
                home: self.plan.home(buffer),
                written: written(kernel).any(|own| own == buffer),
            };
            kernel.buffers().into_iter().map(each).collect()
        };
        self.plan.kernels().into_iter().map(of).collect()
    }

    /// The slots of the workspace, in order.
    pub fn slots(&self) -> Vec<SlotReport> {
        let memory = &self.plan.memory;
        let mut slots: Vec<_> =
            memory.slots.iter().map(|slot| SlotReport { grows: slot.grows, tenants: Vec::new() }).collect();
        let lives = Lives::new(&self.plan);
        for &buffer in &lives.order {
            if let Some(&slot) = memory.slot_of.get(&buffer) {
                let bytes =
                    lives.of(buffer).sizes.iter().fold(Expr::ZERO, |largest, size| largest.at_least(size));
                slots[slot].tenants.push(TenantReport { buffer, kernels: lives.kernels(buffer), bytes });
            }
        }
        slots
    }
}

fn written(kernel: &Kernel) -> impl Iterator<Item = Buffer> {
    kernel.writes.iter().map(|room| room.buffer)
}

/// The buffers whose contents a kernel needs. An update needs its target's.
fn read(kernel: &Kernel) -> Vec<Buffer> {
    let needs = |stage: &Stage, buffer: Buffer| match stage {
        Stage::Nest(nest) => {
            let body = &nest.body;
            body.reads().any(|(_, read, _)| read == buffer)
                || (body.is_update() && body.stores[0].target == buffer)
        }
        Stage::Routine(routine) => routine.inputs().contains(&buffer),
        Stage::Repeat { .. } | Stage::Let { .. } | Stage::Bind { .. } => false,
    };
    let stages = kernel.all_stages();
    let mut buffers = kernel.buffers();
    buffers.retain(|&buffer| stages.iter().any(|stage| needs(stage, buffer)));
    buffers
}
