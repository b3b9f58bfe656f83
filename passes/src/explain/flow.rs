//! Which kernels feed which, by following each buffer from its writers to its readers.

use std::collections::BTreeSet;

use olc_ir::Sym;
use olc_ir::plan::{self, Buffer, Step, Swap};
use rustc_hash::FxHashMap;

use super::{Planned, read, written};

/// Where contents come from. Constants are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Input(usize),
    Kernel(usize),
}

#[derive(Debug, PartialEq)]
pub enum FlowStep {
    Kernel {
        position: usize,
        from: BTreeSet<Origin>,
    },
    /// Takes a size from data.
    Size {
        sym: Sym,
        from: BTreeSet<Origin>,
    },
    If {
        from: BTreeSet<Origin>,
        branches: [Vec<FlowStep>; 2],
    },
    Loop {
        body: Vec<FlowStep>,
        /// Each kernel whose result goes to the next iteration, with one that reads it there.
        carried: BTreeSet<(usize, usize)>,
    },
}

pub struct Flow {
    pub steps: Vec<FlowStep>,
    /// The origins of each output of the model.
    pub outputs: Vec<BTreeSet<Origin>>,
}

/// For each buffer, all that may have written what it now holds.
#[derive(Clone, Default)]
struct Writers(FxHashMap<Buffer, BTreeSet<Origin>>);

impl Writers {
    fn of(&self, buffer: Buffer) -> BTreeSet<Origin> {
        self.0.get(&buffer).cloned().unwrap_or_default()
    }

    fn add(&mut self, buffer: Buffer, origins: impl IntoIterator<Item = Origin>) {
        self.0.entry(buffer).or_default().extend(origins);
    }

    /// Runs through `steps`, whose first kernel has the position `next`.
    fn follow(&mut self, steps: &[Step], next: &mut usize) -> Vec<FlowStep> {
        steps.iter().filter_map(|step| self.step(step, next)).collect()
    }

    fn step(&mut self, step: &Step, next: &mut usize) -> Option<FlowStep> {
        Some(match step {
            Step::Kernel(kernel) => {
                let position = std::mem::replace(next, *next + 1);
                let from = read(kernel).into_iter().flat_map(|buffer| self.of(buffer)).collect();
                // An update stands for all that came before it. Other kernels may write only a part.
                let updates = kernel.nests().any(|nest| nest.body.is_update());
                for buffer in written(kernel) {
                    if updates {
                        self.0.remove(&buffer);
                    }
                    self.add(buffer, [Origin::Kernel(position)]);
                }
                FlowStep::Kernel { position, from }
            }
            Step::Bind { buffer, sym } | Step::Keep { buffer, sym } => {
                FlowStep::Size { sym: *sym, from: self.of(*buffer) }
            }
            Step::If { cond, branches: [then, otherwise], .. } => {
                let from = self.of(*cond);
                let mut other = self.clone();
                let branches = [self.follow(then, next), other.follow(otherwise, next)];
                other.0.into_iter().for_each(|(buffer, origins)| self.add(buffer, origins));
                FlowStep::If { from, branches }
            }
            Step::Loop { body: steps, swaps, .. } => {
                let first = *next;
                let body = self.follow(steps, next);
                let reads: Vec<_> = plan::kernels(steps).into_iter().map(read).collect();
                let mut carried = BTreeSet::new();
                for &Swap { current: param, next: result } in swaps {
                    let origins = self.of(result);
                    let readers = (first..).zip(&reads).filter(|(_, buffers)| buffers.contains(&param));
                    for (reader, _) in readers {
                        carried.extend(origins.iter().filter_map(|origin| match *origin {
                            Origin::Kernel(writer) => Some((writer, reader)),
                            Origin::Input(_) => None,
                        }));
                    }
                    self.add(param, origins);
                }
                FlowStep::Loop { body, carried }
            }
            Step::Assert { .. } | Step::Deliver => return None,
        })
    }
}

impl Planned {
    pub fn flow(&self) -> Flow {
        let mut writers = Writers::default();
        for (position, port) in self.plan.graph.inputs.iter().enumerate() {
            writers.add(self.plan.views[&port.value].buffer, [Origin::Input(position)]);
        }
        let steps = writers.follow(&self.plan.steps, &mut 0);
        Flow {
            steps,
            outputs: self
                .plan
                .graph
                .outputs
                .iter()
                .map(|port| writers.of(self.plan.views[&port.value].buffer))
                .collect(),
        }
    }
}
