//! Chooses each nest's schedule, by the cost model or as a tuning file says, and cuts its axes into loops.
//!
//! It also records what the choice rests on: the width of a lane, and the roles in a contraction.

mod canonical;
mod check;
mod choose;
mod contraction;
mod cycles;
mod demands;
mod directives;
mod knobs;
mod loops;
mod microkernels;
mod problem;
mod roles;
mod search;
mod tasks;
mod tiles;

use olc_ir::plan::{Body, Buffers, Kernel, Nest, Op, Plan, Schedule, Work, kernels_mut};
use olc_ir::scalar::AxisSet;
use olc_ir::{Axis, DType};

pub use self::canonical::Canonical;
pub use self::contraction::LEAST_STREAMS;
use self::directives::Directions;
pub use self::knobs::Knobs;
pub use self::problem::{Problem, Setting};
use super::block_starts::BlockStarts;
use super::borders::{Borders, Samples};
use crate::directed::Directed;
use crate::{Error, Options, estimate, lanes};

pub fn run(plan: &mut Plan, options: &Options, knobs: &mut Knobs) -> Result<(), Error> {
    knobs.block_starts = BlockStarts::of(&plan.graph);
    let directed = Directed::of(&plan.graph);
    kernels_mut(&mut plan.steps)
        .into_iter()
        .try_for_each(|each| kernel(&plan.buffers, each, &directed, options, knobs))
}

pub fn kernel(
    buffers: &Buffers,
    kernel: &mut Kernel,
    directed: &Directed,
    options: &Options,
    knobs: &mut Knobs,
) -> Result<(), Error> {
    let setting = match &kernel.work {
        Work::Nest => Setting::Alone,
        // Without vectors the kernel falls back to a machine that can call the maths library.
        Work::Attention { body, .. } if !options.machine.calls && needs_libm(body) => Setting::ScalarStage,
        _ => Setting::Stage,
    };
    let samples = Samples::of(kernel);
    let directions = Directions::new(directed, kernel);
    for nest in kernel.nests_mut() {
        schedule(buffers, nest, &samples, setting, &directions, options, knobs)?;
    }
    if let Some(nest) = kernel.lone_nest().filter(|_| setting == Setting::Alone) {
        kernel.parallel = nest.schedule.parallel;
    }
    Ok(())
}

/// Whether the stages of an attention call the C maths library, as its exponentials in `f64` do.
fn needs_libm(body: &Body) -> bool {
    body.scalars.keys().any(|scalar| estimate::calls_libm(body, scalar) || body.dtype(scalar) == DType::F64)
}

fn schedule(
    buffers: &Buffers,
    nest: &mut Nest,
    samples: &Samples,
    setting: Setting,
    directions: &Directions,
    options: &Options,
    knobs: &mut Knobs,
) -> Result<(), Error> {
    let Nest { body, sequential, queries, .. } = &*nest;
    // Nearly all the time goes to the points away from the borders, so the schedule is theirs.
    let borders = Borders::of(body, &samples.middle);
    let steady = borders.steady_dag(body);
    // The same vectors serve the borders, where a read that is steady elsewhere may differ between lanes.
    let bytes = |dag: &Body, axis: Axis| {
        (lanes::along(dag, axis).map(|lanes| lanes.bytes), lanes::narrowest(dag, axis))
    };
    let has_same_lanes =
        steady == *body || body.extents.keys().all(|axis| bytes(&steady, axis) == bytes(body, axis));
    let problem = Problem {
        buffers,
        body: if has_same_lanes { &steady } else { body },
        sequential: *sequential,
        queries: *queries,
        machine: &options.machine,
        setting,
    };
    let (key, schedule) = knobs.schedule(&problem, directions.demands(nest, &problem)?, options)?;
    nest.lane_bytes = schedule.vector.and_then(|vector| problem.lane_bytes_of(vector)).unwrap_or(0) as u8;
    slide_down(&mut nest.body, &borders, &schedule);
    nest.key = key;
    nest.fields = unrolled_fields(&nest.body);
    nest.contraction = schedule.vector.and_then(|vector| roles::along(&nest.body, vector.axis));
    nest.schedule = schedule;
    nest.microkernels = microkernels::choose(buffers, nest, &options.machine);
    nest.loops = nest
        .schedule
        .order
        .iter()
        .map(|&axis| loops::along(nest, &borders, samples, &options.machine.costs, axis))
        .collect();
    Ok(())
}

/// Those of the axes that pick fields which are short enough to unroll.
fn unrolled_fields(body: &Body) -> AxisSet {
    /// A word has this many fields of two bits.
    const MOST_FIELDS: i64 = 16;
    let is_short = |&axis: &Axis| matches!(body.extents[axis].as_const(), Some(1..=MOST_FIELDS));
    AxisSet::of(body.roles.fields.iter().filter(is_short))
}

/// Takes a window of a planar image column by column, if the register tile is several rows tall. The
/// unrolled steps of a column then share their loads between those rows.
fn slide_down(body: &mut Body, borders: &Borders, schedule: &Schedule) {
    let sliding = body.only_fold().and_then(|(scalar, fold)| {
        let &[down, across] = &fold.axes[..] else { return None };
        let Op::Read(_, address) = body.op(fold.terms[0]) else { return None };
        let address = borders.steady(address);
        let stride =
            |axis: Axis| address.stride(axis).filter(|stride| *stride != 0 && stride.is_nonnegative());
        let taps_per_row = stride(schedule.jam?.axis)?.div_exact(&stride(down)?)?.as_const()?;
        let overlaps = taps_per_row < body.extents[down].as_const()?;
        (overlaps && stride(across)? == 1 && schedule.vector?.axis != across).then_some(scalar)
    });
    if let Some((Op::Fold(fold), _)) = sliding.map(|scalar| &mut body.scalars[scalar]) {
        fold.axes.reverse();
    }
}
