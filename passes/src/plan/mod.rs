//! The plan: kernels in the order that they run, over buffers with flat addresses.
//!
//! Its computes read and store one row-major position of a buffer. A buffer is named by one of the
//! tensors in it.

mod attention;
mod groups;
mod isolate;
mod layout;
mod lower;
mod memory;
mod normalise;
mod pack;
mod print;
mod state;
mod tied;

use olc_ir::graph::{Compute, Counter, Failure, Scalar, Source, Value};
use olc_ir::{Expr, Sym};

pub use isolate::{follows_from_inputs, isolate};
pub use layout::{Layouts, lay_out};
pub use lower::{kind, lower};
pub use memory::{Home, Memory};
pub use pack::Packer;
pub use print::print;
pub use state::Extended;

use crate::Knob;
use crate::schedule::Schedule;

/// A compute, and how its loops are to be run.
#[derive(Clone, Debug)]
pub struct Nest {
    pub compute: Compute,
    pub schedule: Schedule,
    /// What tuning knows the nest by.
    pub knob: Knob,
    /// Buffers of which whole vectors can be read, even past the end of an axis.
    pub padded: Vec<Value>,
    pub panels: Option<Panels>,
    /// The reads of [small bytes](olc_ir::graph::ValueInfo::small_bytes), wherever they are packed.
    pub small_reads: Vec<Scalar>,
}

/// A contraction's packed operand, which it streams through one panel after another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    pub buffer: Value,
    /// Where the fetching of the next panel counts from: the position of the one that a point reads,
    /// unless the panels were packed for another tile.
    pub start: Expr,
    /// How many elements each step of the fold reads.
    pub width: i64,
}

/// See [`Op::Sort`](olc_ir::graph::Op::Sort).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    pub keys: Value,
    pub output: Value,
    pub descending: bool,
    pub row: Expr,
    pub length: Expr,
    pub count: Expr,
}

#[derive(Clone, Debug)]
pub enum Stage {
    Nest(Box<Nest>),
    Sort(Sort),
    /// Runs `stages` with `sym` at each number below `count`.
    Repeat {
        sym: Sym,
        count: Expr,
        stages: Vec<Stage>,
    },
    /// Defines a symbol as an `i64` of a buffer.
    Bind {
        sym: Sym,
        buffer: Value,
        position: i32,
    },
}

/// One function, which runs its stages in order for each tile of a grid.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// A symbol for the tile's position on each axis, and the number of tiles there. A kernel that
    /// is only one nest has no grid, and makes its tasks from the nest's blocks.
    pub grid: Vec<(Sym, Expr)>,
    pub parallel: bool,
    pub stages: Vec<Stage>,
    /// Buffers that live for one tile, with their elements.
    pub scratch: Vec<(Value, Expr)>,
    /// The buffers that it stores to, with the elements that each must have room for.
    pub writes: Vec<(Value, Expr)>,
    /// It only copies this buffer, and is skipped if that is also where it would write.
    pub copies: Option<Value>,
    pub kind: String,
    pub sources: Vec<Source>,
    pub operations: Expr,
    /// Those of `operations` that are in products of bytes.
    pub byte_operations: Expr,
    /// Those that are on `f64`.
    pub double_operations: Expr,
    pub bytes: Expr,
}

#[derive(Clone, Debug)]
pub enum Step {
    Kernel(Kernel),
    Bind {
        buffer: Value,
        sym: Sym,
    },
    Assert {
        holds: Vec<Expr>,
        failure: Failure,
    },
    If {
        cond: Value,
        branches: [Vec<Step>; 2],
        sizes: Vec<(Sym, [Expr; 2])>,
    },
    /// After each iteration, the two buffers of each pair trade places.
    Loop {
        counters: Vec<Counter>,
        condition: Expr,
        body: Vec<Step>,
        swaps: Vec<[Value; 2]>,
    },
    /// Nothing can fail after this, and the sizes of all outputs are known.
    Deliver,
}

impl Stage {
    /// Visits this stage and every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stage)) {
        visit(self);
        if let Self::Repeat { stages, .. } = self {
            stages.iter().for_each(|stage| stage.walk(visit));
        }
    }
}

impl Kernel {
    pub fn all_stages(&self) -> Vec<&Stage> {
        let mut all = Vec::new();
        self.stages.iter().for_each(|stage| stage.walk(&mut |stage| all.push(stage)));
        all
    }

    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        self.all_stages()
            .into_iter()
            .filter_map(|stage| if let Stage::Nest(nest) = stage { Some(&**nest) } else { None })
    }

    /// The nest whose blocks are its tasks, if it has no grid.
    pub fn lone_nest(&self) -> Option<&Nest> {
        if let ([Stage::Nest(nest)], []) = (&self.stages[..], &self.grid[..]) { Some(nest) } else { None }
    }

    /// The buffers outside its scratch that it reads or writes, in the order of their first use.
    pub fn buffers(&self) -> Vec<Value> {
        let mut buffers = Vec::new();
        for stage in self.all_stages() {
            let used: Vec<Value> = match stage {
                Stage::Nest(nest) => {
                    nest.compute.reads().map(|(_, value, _)| value).chain(nest.compute.outputs()).collect()
                }
                Stage::Sort(sort) => vec![sort.keys, sort.output],
                Stage::Repeat { .. } | Stage::Bind { .. } => Vec::new(),
            };
            for value in used {
                if !buffers.contains(&value) && self.scratch.iter().all(|(own, _)| *own != value) {
                    buffers.push(value);
                }
            }
        }
        buffers
    }
}

impl Step {
    /// The lists of steps directly inside it.
    pub fn bodies(&self) -> &[Vec<Step>] {
        match self {
            Self::If { branches, .. } => branches,
            Self::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }
}

/// Every kernel at any depth, in order.
pub fn kernels(steps: &[Step]) -> Vec<&Kernel> {
    fn within(step: &Step) -> Vec<&Kernel> {
        match step {
            Step::Kernel(kernel) => vec![kernel],
            _ => step.bodies().iter().flat_map(|body| kernels(body)).collect(),
        }
    }
    steps.iter().flat_map(within).collect()
}
