//! What the passes decided, for reports: how kernels feed each other, where their tensors lie, and
//! which fusions were missed. Nothing is worked out until it is asked for.

mod flow;
mod missed;

use std::ops::Range;

use olc_ir::Expr;
use olc_ir::graph::{Graph, Value};

pub use crate::plan::Home;
use crate::plan::{self, Kernel, Layouts, Memory, Stage, Step};
pub use crate::rewrite::Obstacle;
use crate::rewrite::attention::NearMiss;
pub use flow::{Flow, FlowStep, Origin};
pub use missed::{Fusion, MissedFusion};

/// A program before its code is generated. Kernels are known by their positions in
/// [`Lowered::kernels`](crate::Lowered::kernels).
pub struct Planned {
    /// The graph as the fusing rewrites left it.
    pub(crate) rewritten: Graph,
    pub(crate) near_misses: Vec<NearMiss>,
    /// The graph that `steps` carry out. It has all the tensors of `rewritten`.
    pub(crate) graph: Graph,
    pub(crate) layouts: Layouts,
    pub(crate) steps: Vec<Step>,
    pub(crate) memory: Memory,
}

/// A buffer, as a kernel uses it.
pub struct Operand {
    pub buffer: Value,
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
    pub buffer: Value,
    pub kernels: Range<usize>,
    pub bytes: Expr,
}

impl Planned {
    /// As in `f32[batch, 64]`.
    pub fn signature(&self, tensor: Value) -> String {
        let info = &self.graph.values[tensor];
        format!("{}{}", info.dtype, self.graph.describe_shape(&info.shape))
    }

    /// What each kernel reads and writes, outside its scratch.
    pub fn operands(&self) -> Vec<Vec<Operand>> {
        let of = |kernel: &Kernel| {
            let operand = |buffer| Operand {
                buffer,
                home: self.memory.homes[&buffer],
                written: written(kernel).any(|own| own == buffer),
            };
            kernel.buffers().into_iter().map(operand).collect()
        };
        plan::kernels(&self.steps).into_iter().map(of).collect()
    }

    /// The slots of the workspace, in order.
    pub fn slots(&self) -> Vec<SlotReport> {
        let mut slots: Vec<_> = self
            .memory
            .slots
            .iter()
            .map(|slot| SlotReport { grows: slot.grows, tenants: Vec::new() })
            .collect();
        for tenant in &self.memory.tenants {
            let bytes = tenant.sizes.iter().fold(Expr::ZERO, |largest, size| largest.at_least(size));
            let report = TenantReport { buffer: tenant.buffer, kernels: tenant.kernels.clone(), bytes };
            slots[tenant.slot].tenants.push(report);
        }
        slots
    }
}

fn written(kernel: &Kernel) -> impl Iterator<Item = Value> {
    kernel.writes.iter().map(|(buffer, _)| *buffer)
}

/// The buffers whose contents a kernel needs. An update needs its target's.
fn read(kernel: &Kernel) -> Vec<Value> {
    let needs = |stage: &Stage, buffer: Value| match stage {
        Stage::Nest(nest) => {
            let compute = &nest.compute;
            compute.reads().any(|(_, read, _)| read == buffer)
                || (compute.seed.is_some() && compute.stores[0].target == buffer)
        }
        Stage::Sort(sort) => sort.keys == buffer,
        Stage::Repeat { .. } | Stage::Bind { .. } => false,
    };
    let (stages, mut buffers) = (kernel.all_stages(), kernel.buffers());
    buffers.retain(|&buffer| stages.iter().any(|stage| needs(stage, buffer)));
    buffers
}
