//! What the passes make of a graph: a program, its weights, and reports on both.

use std::time::Duration;

use olc_ir::Expr;
use olc_ir::graph::{Graph, Source};
use olc_ir::kernel::{DataId, Function, Program};

use crate::explain::Planned;
use crate::plan::Kernel;
use crate::{Knob, Weights};

/// One call of a kernel, for profiles and listings.
#[derive(Clone, Debug)]
pub struct KernelReport {
    /// Its function, which equal kernels share.
    pub symbol: String,
    /// What it does, as in `contraction`, `reduction+map` or `attention`.
    pub kind: String,
    pub sources: Vec<Source>,
    /// The schedule of each of its loop nests.
    pub schedules: Vec<Knob>,
    /// Arithmetic operations, with a multiply-add as two.
    pub operations: Expr,
    /// Those of them that are in products of bytes.
    pub byte_operations: Expr,
    /// Those that are on `f64`.
    pub double_operations: Expr,
    /// The size of all that it reads and writes.
    pub bytes: Expr,
    /// The size of the constants that it reads from.
    pub weight_bytes: Expr,
    /// 1 if it is serial.
    pub tasks: Expr,
}

impl KernelReport {
    pub(crate) fn new(graph: &Graph, kernel: &Kernel, function: &Function) -> Self {
        Self {
            symbol: function.name.clone(),
            kind: kernel.kind.clone(),
            sources: kernel.sources.clone(),
            schedules: kernel.nests().map(|nest| nest.knob.clone()).collect(),
            operations: kernel.operations.clone(),
            byte_operations: kernel.byte_operations.clone(),
            double_operations: kernel.double_operations.clone(),
            bytes: kernel.bytes.clone(),
            weight_bytes: (kernel.buffers().into_iter().map(|buffer| &graph.values[buffer]))
                .filter(|buffer| buffer.constant.is_some())
                .map(|buffer| buffer.count() * buffer.dtype.bytes())
                .sum(),
            tasks: kernel.tasks(),
        }
    }
}

pub struct Lowered {
    /// The graph after simplification and fusion.
    pub graph: Graph,
    /// Legal for the machine. It exports `NAME_run`, `NAME_message` and `NAME_describe`.
    pub program: Program,
    pub weights: Weights,
    /// For [`Bundle::weights_apart`](crate::Bundle::weights_apart), the table with the header that the program expects of the file.
    /// Its hash is zero until the weights have been written.
    pub weights_header: Option<DataId>,
    /// Those of [`Bundle::reported`](crate::Bundle::reported).
    pub kernels: Vec<KernelReport>,
    /// The algorithm of each layer that has a choice, with the layer's sources.
    pub algorithms: Vec<(Knob, Vec<Source>)>,
    /// Any variant's workspace fits in the first plus the second for each worker, unless `grows`.
    pub workspace: (Expr, Expr),
    /// Whether some size depends on data.
    pub grows: bool,
    /// The text form of the kernels, their schedules and the memory plan.
    pub plan: String,
    /// The reported variant, for explanations.
    pub planned: Planned,
    pub timings: Vec<(&'static str, Duration)>,
}
