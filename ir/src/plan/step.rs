//! The steps that the entry point takes. They nest as the graph's regions do.

use super::{Buffer, Kernel};
use crate::graph::{Counter, Failure, Graph};
use crate::{Expr, Sym};

#[derive(Clone, Debug)]
pub enum Step {
    Kernel(Box<Kernel>),
    /// Defines a symbol as the first `i64` of a buffer.
    Bind {
        buffer: Buffer,
        sym: Sym,
    },
    /// See [`Op::Keep`](crate::graph::Op::Keep). The buffer has a slot in the arena to itself.
    Keep {
        buffer: Buffer,
        sym: Sym,
    },
    /// Fails the run unless all are at least zero. One at the top level that the inputs' shapes decide is
    /// tested before any other step.
    Assert {
        holds: Vec<Expr>,
        failure: Failure,
    },
    If {
        cond: Buffer,
        branches: [Vec<Step>; 2],
        sizes: Vec<(Sym, [Expr; 2])>,
    },
    Loop {
        counters: Vec<Counter>,
        condition: Expr,
        body: Vec<Step>,
        swaps: Vec<Swap>,
    },
    /// Nothing can fail after this, and the sizes of all outputs are known.
    Deliver,
}

/// Two buffers that trade places after each iteration of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swap {
    /// The one that an iteration reads its state from, and the one that it writes the next state to.
    pub current: Buffer,
    pub next: Buffer,
}

impl Swap {
    pub fn buffers(self) -> [Buffer; 2] {
        [self.current, self.next]
    }
}

impl From<Kernel> for Step {
    fn from(kernel: Kernel) -> Self {
        Self::Kernel(kernel.into())
    }
}

impl Step {
    /// Whether a step at the top level comes before all others: sizes mean nothing until the inputs' shapes are known
    /// to fit together.
    pub fn is_early(&self, graph: &Graph) -> bool {
        matches!(self, Self::Assert { holds, .. } if holds.iter().all(|expr| graph.follows_from_inputs(expr)))
    }

    /// The symbols that it defines.
    pub fn symbols(&self) -> Vec<Sym> {
        match self {
            Self::Bind { sym, .. } | Self::Keep { sym, .. } => vec![*sym],
            Self::If { sizes, .. } => sizes.iter().map(|(sym, _)| *sym).collect(),
            Self::Loop { counters, .. } => counters.iter().map(|counter| counter.sym).collect(),
            Self::Kernel(_) | Self::Assert { .. } | Self::Deliver => Vec::new(),
        }
    }

    /// The lists of steps directly inside it.
    pub fn bodies(&self) -> &[Vec<Step>] {
        match self {
            Self::If { branches, .. } => branches,
            Self::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    pub fn bodies_mut(&mut self) -> &mut [Vec<Step>] {
        match self {
            Self::If { branches, .. } => branches,
            Self::Loop { body, .. } => std::slice::from_mut(body),
            _ => &mut [],
        }
    }
}

/// Every kernel at any depth, in order.
pub fn kernels(steps: &[Step]) -> Vec<&Kernel> {
    fn within(step: &Step) -> Vec<&Kernel> {
        match step {
            Step::Kernel(kernel) => vec![&**kernel],
            _ => step.bodies().iter().flat_map(|body| kernels(body)).collect(),
        }
    }
    steps.iter().flat_map(within).collect()
}

pub fn kernels_mut(steps: &mut [Step]) -> Vec<&mut Kernel> {
    fn within(step: &mut Step) -> Vec<&mut Kernel> {
        match step {
            Step::Kernel(kernel) => vec![kernel],
            _ => step.bodies_mut().iter_mut().flat_map(|body| kernels_mut(body)).collect(),
        }
    }
    steps.iter_mut().flat_map(within).collect()
}
