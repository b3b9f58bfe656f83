//! What the passes make of a graph: a program, its weights, and reports on both.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use olc_ir::Expr;
use olc_ir::graph::{Graph, Source};
use olc_ir::kernel::{DataId, Function, Program};
use olc_ir::plan::{Kernel, Plan, WorkspaceSize};

use crate::ceilings::Ceilings;
use crate::explain::Planned;
use crate::plan::schedule::Knobs;
use crate::verify::Report;
use crate::{Bundle, Knob, Weights};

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
    /// The size of all that it reads and writes.
    pub bytes: Expr,
    /// 1 if it is serial.
    pub tasks: Expr,
}

impl KernelReport {
    pub(crate) fn new(knobs: &Knobs, kernel: &Kernel, function: &Function) -> Self {
        Self {
            symbol: function.name.clone(),
            kind: kernel.kind(),
            sources: kernel.sources.clone(),
            schedules: kernel.nests().map(|nest| knobs.of(nest)).collect(),
            operations: kernel.cost.operations.clone(),
            bytes: kernel.cost.bytes.clone(),
            tasks: kernel.tasks(),
        }
    }
}

/// The plan of each variant, which is printed only when it is asked for.
pub struct PlanListing {
    /// The name of each variant, if there are several.
    cpus: Option<Vec<String>>,
    plans: Vec<Arc<Plan>>,
}

impl PlanListing {
    pub(crate) fn new(bundle: &Bundle, plans: Vec<Arc<Plan>>) -> Self {
        let cpus =
            bundle.is_fat().then(|| bundle.variants.iter().map(|variant| variant.cpu.clone()).collect());
        Self { cpus, plans }
    }
}

impl fmt::Display for PlanListing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (variant, plan) in self.plans.iter().enumerate() {
            if let Some(cpus) = &self.cpus {
                writeln!(f, "{}# for {}:", if variant > 0 { "\n" } else { "" }, cpus[variant])?;
            }
            plan.fmt(f)?;
        }
        Ok(())
    }
}

pub struct Lowered {
    /// The graph that the plans carry out.
    pub graph: Arc<Graph>,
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
    /// Each place where a group could start, if the [options](crate::Options::lists_groups) ask for them.
    /// One that a search may move has the sources of all the nodes that it bears on.
    pub groups: Vec<(Knob, Vec<Source>)>,
    /// Any variant's workspace fits in this, unless `grows`.
    pub workspace: WorkspaceSize,
    /// Whether some size depends on data.
    pub grows: bool,
    /// The most that any run needs, in any variant and form.
    pub ceilings: Ceilings,
    pub plan: PlanListing,
    /// The reported variant, for explanations.
    pub planned: Planned,
    /// What the verifier proved, and what it left to checks in each run.
    pub verified: Report,
    pub timings: Vec<(&'static str, Duration)>,
}
