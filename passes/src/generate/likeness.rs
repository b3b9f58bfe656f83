//! Tells which kernels would get the same code, as those of repeated layers do, without generating it.

use olc_ir::graph::{Compute, Graph, Scalar, Value};
use olc_ir::{DType, Expr, Sym};

use super::kernel::Argument;
use crate::estimate;
use crate::plan::{Kernel, Nest, Panels, Sort, Stage};
use crate::renumber::Renumbering;
use crate::schedule::Schedule;

/// All that a kernel's code depends on but the machine, with buffers and symbols numbered as they come.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness {
    arguments: Vec<Argument>,
    grid: Vec<(Sym, Expr)>,
    parallel: bool,
    scratch: Vec<(Value, Expr)>,
    stages: Vec<Part>,
    buffers: Vec<Buffer>,
}

#[derive(PartialEq, Eq, Hash)]
struct Buffer {
    dtype: DType,
    constant: bool,
    estimated_bytes: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Part {
    Nest {
        compute: Compute,
        schedule: Schedule,
        padded: Vec<Value>,
        panels: Option<Panels>,
        small: Vec<Scalar>,
    },
    Sort(Sort),
    Repeat(Sym, Expr, Vec<Part>),
    Bind(Sym, Value, i32),
}

impl Likeness {
    pub fn of(graph: &Graph, kernel: &Kernel) -> Self {
        let new = &mut Renumbering::default();
        let grid = kernel.grid.iter().map(|(sym, count)| (new.symbol(*sym), new.expr(count))).collect();
        let scratch = kernel.scratch.iter().map(|(own, size)| (new.buffer(*own), new.expr(size))).collect();
        let stages = parts(new, &kernel.stages);
        let argument = |argument| match argument {
            Argument::Buffer(buffer) => Argument::Buffer(new.buffer(buffer)),
            Argument::Symbol(sym) => Argument::Symbol(new.symbol(sym)),
            other => other,
        };
        let arguments = kernel.arguments().into_iter().map(argument).collect();
        let buffer = |&buffer: &Value| Buffer {
            dtype: graph.values[buffer].dtype,
            constant: graph.values[buffer].constant.is_some(),
            estimated_bytes: estimate::bytes(graph, buffer) as u64,
        };
        let buffers = new.buffers.iter().map(buffer).collect();
        Self { arguments, grid, parallel: kernel.parallel, scratch, stages, buffers }
    }
}

fn parts(new: &mut Renumbering, stages: &[Stage]) -> Vec<Part> {
    let part = |stage: &Stage| match stage {
        Stage::Nest(nest) => {
            let Nest { compute, schedule, knob: _, padded, panels, small_reads } = &**nest;
            Part::Nest {
                compute: new.compute(compute),
                schedule: schedule.clone(),
                padded: padded.iter().map(|&buffer| new.buffer(buffer)).collect(),
                panels: panels.as_ref().map(|Panels { buffer, start, width }| Panels {
                    buffer: new.buffer(*buffer),
                    start: new.expr(start),
                    width: *width,
                }),
                small: small_reads.clone(),
            }
        }
        Stage::Sort(Sort { keys, output, descending, row, length, count }) => {
            let [keys, output] = [keys, output].map(|&buffer| new.buffer(buffer));
            let [row, length, count] = [row, length, count].map(|expr| new.expr(expr));
            Part::Sort(Sort { keys, output, descending: *descending, row, length, count })
        }
        Stage::Repeat { sym, count, stages } => {
            Part::Repeat(new.symbol(*sym), new.expr(count), parts(new, stages))
        }
        Stage::Bind { sym, buffer, position } => Part::Bind(new.symbol(*sym), new.buffer(*buffer), *position),
    };
    stages.iter().map(part).collect()
}
