//! Tells which kernels would get the same code, as those of repeated layers do, without generating it.

use olc_ir::plan::{
    Body, Buffer, Buffers, Contraction, Grid, Kernel, Loop, MicrokernelChoice, Nest, Prefetches, Routine,
    Schedule, Scratch, Stage,
};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{DType, Expr, Sym};

use super::kernel::{Argument, arguments};

type Renumbering = crate::renumber::Renumbering<Buffer>;

/// All that a kernel's code depends on but the machine, with buffers and symbols numbered as they come.
#[derive(PartialEq, Eq, Hash)]
pub struct CanonicalKernel {
    arguments: Vec<Argument>,
    grid: Vec<Grid>,
    slides: Option<Sym>,
    parallel: bool,
    scratch: Scratch,
    stages: Vec<CanonicalStage>,
    buffers: Vec<CanonicalBuffer>,
}

#[derive(PartialEq, Eq, Hash)]
struct CanonicalBuffer {
    dtype: DType,
    /// The elements of a constant.
    constant: Option<Expr>,
}

#[derive(PartialEq, Eq, Hash)]
enum CanonicalStage {
    Nest(Box<CanonicalNest>),
    Routine(Box<Routine>),
    Repeat { sym: Sym, count: Expr, stages: Vec<CanonicalStage> },
    Let { sym: Sym, value: Expr },
    Bind { sym: Sym, buffer: Buffer, position: i32 },
}

#[derive(PartialEq, Eq, Hash)]
struct CanonicalNest {
    body: Body,
    schedule: Schedule,
    loops: Vec<Loop>,
    lane_bytes: u8,
    fields: AxisSet,
    contraction: Option<Contraction>,
    microkernels: Vec<MicrokernelChoice>,
    packed: Vec<Scalar>,
    prefetches: Prefetches,
}

impl CanonicalKernel {
    pub fn of(buffers: &Buffers, kernel: &Kernel) -> Self {
        let new = &mut Renumbering::default();
        let grid = kernel
            .grid
            .iter()
            .map(|axis| Grid { sym: new.symbol(axis.sym), count: new.expr(&axis.count) })
            .collect();
        let slides = kernel.slides().map(|sym| new.symbol(sym));
        let mut scratch = kernel.scratch.clone();
        scratch.bytes = new.expr(&scratch.bytes);
        for own in &mut scratch.buffers {
            own.buffer = new.place(own.buffer);
            own.offset = new.expr(&own.offset);
        }
        let stages = kernel.stages.iter().map(|each| stage(new, each)).collect();
        let argument = |argument| match argument {
            Argument::Buffer(buffer) => Argument::Buffer(new.place(buffer)),
            Argument::Symbol(sym) => Argument::Symbol(new.symbol(sym)),
            other => other,
        };
        let arguments = arguments(buffers, kernel).into_iter().map(argument).collect();
        let buffer = |&buffer: &Buffer| {
            let info = &buffers[buffer];
            CanonicalBuffer { dtype: info.dtype, constant: info.is_constant().then(|| info.elements.clone()) }
        };
        let buffers = new.places.iter().map(buffer).collect();
        Self { arguments, grid, slides, parallel: kernel.parallel, scratch, stages, buffers }
    }
}

fn stage(new: &mut Renumbering, old: &Stage) -> CanonicalStage {
    match old {
        Stage::Nest(old) => CanonicalStage::Nest(nest(new, old).into()),
        Stage::Routine(routine) => {
            let mut routine = routine.clone();
            let references = routine.references();
            let buffers = references.inputs.into_iter().chain([references.output]).chain(references.scratch);
            buffers.for_each(|buffer| *buffer = new.place(*buffer));
            references.exprs.into_iter().for_each(|expr| *expr = new.expr(expr));
            CanonicalStage::Routine(routine)
        }
        Stage::Repeat { sym, count, stages } => CanonicalStage::Repeat {
            sym: new.symbol(*sym),
            count: new.expr(count),
            stages: stages.iter().map(|each| stage(new, each)).collect(),
        },
        Stage::Let { sym, value } => CanonicalStage::Let { sym: new.symbol(*sym), value: new.expr(value) },
        Stage::Bind { sym, buffer, position } => {
            CanonicalStage::Bind { sym: new.symbol(*sym), buffer: new.place(*buffer), position: *position }
        }
    }
}

fn nest(new: &mut Renumbering, nest: &Nest) -> CanonicalNest {
    let Nest {
        body,
        schedule,
        loops,
        lane_bytes,
        fields,
        contraction,
        microkernels,
        packed,
        prefetches,
        origin: _,
        sequential: _,
        queries: _,
        key: _,
    } = nest;
    let mut nest = CanonicalNest {
        body: new.dag(body),
        schedule: schedule.clone(),
        loops: loops.clone(),
        lane_bytes: *lane_bytes,
        fields: *fields,
        contraction: contraction.clone(),
        microkernels: microkernels.clone(),
        packed: packed.iter().map(|packed| packed.read).collect(),
        prefetches: prefetches.clone(),
    };
    let mut exprs: Vec<&mut Expr> = nest.loops.iter_mut().flat_map(Loop::exprs_mut).collect();
    let mut buffers: Vec<&mut Buffer> = nest.prefetches.far.iter_mut().collect();
    if let Some(Contraction { panels, widened, .. }) = &mut nest.contraction {
        if let Some(panels) = panels {
            buffers.push(&mut panels.buffer);
            buffers.extend(&mut panels.partner);
            exprs.push(&mut panels.start);
        }
        if let Some(panel) = widened {
            buffers.push(&mut panel.buffer);
            exprs.push(&mut panel.address);
        }
    }
    exprs.into_iter().for_each(|expr| *expr = new.expr(expr));
    buffers.into_iter().for_each(|buffer| *buffer = new.place(*buffer));
    nest
}
