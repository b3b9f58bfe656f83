//! The way from an imported graph to a program, as one list of passes.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use olc_ir::graph::{Constant, Graph, Source};
use olc_ir::kernel::Program;
use olc_ir::{Expr, Machine};

#[derive(Clone, Debug)]
pub struct Options {
    /// The prefix of every symbol.
    pub name: String,
    pub machine: Machine,
    /// What [`MissingFeature`](olc_ir::kernel::Op::MissingFeature) counts in.
    pub features: Vec<String>,
    /// What `NAME_describe` returns.
    pub description: String,
    pub winograd: bool,
    /// Sends every kernel through the executor, serial ones as one task, with its position in
    /// [`Lowered::kernels`] as the closure's first `i64`. An executor can then time each.
    pub profile: bool,
    /// Schedules to use in place of the cost model's, by [`KernelReport::key`].
    pub schedules: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Error(pub String);

/// One call of a kernel, for profiles and listings.
#[derive(Clone, Debug)]
pub struct KernelReport {
    /// Its function, which equal kernels share.
    pub symbol: String,
    /// What it does, as in `contraction`, `reduction+map` or `attention`.
    pub kind: String,
    pub sources: Vec<Source>,
    /// The key and the schedule of each of its loop nests that has one.
    pub schedules: Vec<(String, String)>,
    /// Arithmetic operations, with a multiply-add as two.
    pub operations: Expr,
    /// The size of all that it reads and writes.
    pub bytes: Expr,
    /// 1 if it is serial.
    pub tasks: Expr,
}

/// The constants that a program reads, each worked out as it is written.
#[derive(Clone, Debug, Default)]
pub struct Weights {
    /// Each with its offset, in increasing order.
    pub(crate) constants: Vec<(usize, Constant)>,
    pub size: usize,
}

impl Weights {
    pub fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, constant) in &self.constants {
            let bytes = constant.tensor().bytes;
            out.write_all(&vec![0; offset - written])?;
            out.write_all(&bytes)?;
            written = offset + bytes.len();
        }
        out.write_all(&vec![0; self.size - written])
    }
}

pub struct Lowered {
    /// The graph after simplification and fusion.
    pub graph: Graph,
    /// Legal for the machine. It exports `NAME_run`, `NAME_message` and `NAME_describe`.
    pub program: Program,
    pub weights: Weights,
    pub kernels: Vec<KernelReport>,
    /// The workspace's size is the first plus the second for each worker, and more if `grows`.
    pub workspace: (Expr, Expr),
    /// Whether some size depends on data.
    pub grows: bool,
    /// The text form of the kernels, their schedules and the memory plan.
    pub plan: String,
    pub timings: Vec<(&'static str, Duration)>,
}

pub fn lower(graph: Graph, options: &Options) -> Result<Lowered, Error> {
    Err(Error(format!("{} has {} nodes, which cannot be lowered", options.name, graph.nodes.len())))
}
