//! The faults that can be planted in a plan. Each picks a place at random, or returns `None` if there is none.

use fastrand::Rng;
use olc_ir::graph::Constant;
use olc_ir::plan::{
    ColumnField, ColumnRecord, Encoding, Kernel, Loop, Nest, Op, Plan, Role, Routine, Run, Space, Stage,
    Step, TestField, TestRecord, TreeField, TreeRecord, Work, kernels_mut,
};
use olc_ir::{Atom, Axis, DType, Expr, Machine, Tensor};

pub type Plant = fn(&mut Plan, &mut Rng) -> Option<()>;

pub const FAULTS: &[(&str, Plant)] = &[
    ("bound off by one", bound_off_by_one),
    ("overlapping tasks", overlapping_tasks),
    ("dropped tail", dropped_tail),
    ("slot shared too early", shared_slot),
    ("wrong stride", wrong_stride),
    ("shifted access", shifted_access),
    ("wrong guard", wrong_guard),
    ("wrong inner run", wrong_inner_run),
    ("wrong steady piece", wrong_piece),
    ("wrong ragged run", wrong_ragged_run),
    ("short slot", short_slot),
    ("short room", short_room),
    ("short scratch", short_scratch),
    ("short band", short_band),
    ("rows not kept", rows_not_kept),
    ("wrong bound of a tile", wrong_tile_bound),
    ("missing tile", missing_tile),
    ("unpadded packed buffer", unpadded_buffer),
    ("overlapping weights", overlapping_weights),
    ("dropped kernel", dropped_kernel),
    ("kernels out of order", swapped_kernels),
    ("stages out of order", swapped_stages),
    ("lost swap", lost_swap),
    ("stray position in a forest", stray_forest_position),
];

fn pick<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    rng.choice(items.into_iter().collect::<Vec<T>>())
}

fn one_off(rng: &mut Rng) -> i64 {
    if rng.bool() { 1 } else { -1 }
}

fn nests(plan: &mut Plan) -> impl Iterator<Item = &mut Nest> {
    kernels_mut(&mut plan.steps).into_iter().flat_map(Kernel::nests_mut)
}

fn loops(plan: &mut Plan) -> impl Iterator<Item = &mut Loop> {
    nests(plan).flat_map(|nest| &mut nest.loops)
}

fn addresses(plan: &mut Plan) -> impl Iterator<Item = &mut Expr> {
    nests(plan).flat_map(|nest| {
        let read = |(op, _): &'_ mut (Op, _)| matches!(op, Op::Read(..));
        let reads = nest
            .body
            .scalars
            .values_mut()
            .filter_map(move |each| read(each).then(|| &mut each.0.exprs_mut()[0]));
        reads.chain(nest.body.stores.iter_mut().map(|store| &mut store.index))
    })
}

/// A list of steps at any depth.
fn some_steps<'a>(steps: &'a mut Vec<Step>, rng: &mut Rng) -> &'a mut Vec<Step> {
    let nested = (0..steps.len()).filter(|&position| !steps[position].bodies().is_empty());
    match pick(rng, nested).filter(|_| rng.bool()) {
        Some(position) => {
            let bodies = steps[position].bodies_mut();
            let side = rng.usize(..bodies.len());
            some_steps(&mut bodies[side], rng)
        }
        None => steps,
    }
}

fn is_kernel(step: &Step) -> bool {
    matches!(step, Step::Kernel(_))
}

/// A loop takes one tile more or less, or a fold one step.
fn bound_off_by_one(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let bound = if rng.bool() {
        pick(rng, loops(plan).flat_map(|each| &mut each.runs).map(|run| &mut run.count))?
    } else {
        let body = &mut pick(rng, nests(plan).filter(|nest| nest.body.folds().next().is_some()))?.body;
        let axis = pick(rng, body.folds().flat_map(|(_, fold)| fold.axes.iter().copied()))?;
        &mut body.extents[axis]
    };
    *bound = &*bound + one_off(rng);
    Some(())
}

/// A block also takes a tile of the next one.
fn overlapping_tasks(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let each =
        pick(rng, loops(plan).filter(|each| each.blocks.as_ref().is_some_and(|blocks| blocks.count != 1)))?;
    let tiles = each.tiles();
    let blocks = each.blocks.as_mut()?;
    blocks.end = if rng.bool() { (&blocks.end + 1).at_most(tiles) } else { &blocks.end + 1 };
    Some(())
}

fn dropped_tail(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    pick(rng, loops(plan).filter(|each| each.runs.len() > 1))?.runs.pop().map(drop)
}

/// A buffer moves into another's slot, which gets the room for it.
fn shared_slot(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let memory = &mut plan.memory;
    let slot = pick(rng, memory.slot_of.values_mut())?;
    let own = memory.slots[*slot].clone();
    let is_alike = |&other: &usize| other != *slot && memory.slots[other].grows == own.grows;
    *slot = pick(rng, (0..memory.slots.len()).filter(is_alike))?;
    memory.slots[*slot].sizes.extend(own.sizes);
    Some(())
}

/// An access steps one element less along an axis, so it mostly stays in bounds.
fn wrong_stride(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let address = pick(rng, addresses(plan).filter(|address| address.varies()))?;
    let mut axes: Vec<Axis> = Vec::new();
    address.visit(|atom| axes.extend(if let Atom::Axis(axis) = atom { Some(*axis) } else { None }));
    *address = &*address - pick(rng, axes)?;
    Some(())
}

fn shifted_access(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let address = pick(rng, addresses(plan))?;
    *address = &*address + one_off(rng);
    Some(())
}

fn wrong_guard(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let ops = nests(plan).flat_map(|nest| nest.body.scalars.values_mut()).map(|(op, _)| op);
    let guard =
        pick(rng, ops.filter(|op| matches!(op, Op::When { .. } | Op::Fold(_))).flat_map(Op::exprs_mut))?;
    *guard = &*guard + one_off(rng);
    Some(())
}

/// Tiles at a border do not test its guards.
fn wrong_inner_run(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let runs = loops(plan).filter(|each| !each.guards.is_empty()).flat_map(|each| &mut each.runs);
    pick(rng, runs.filter(|run| !run.inner))?.inner = true;
    Some(())
}

/// The tiles away from a border read the neighbours of their elements.
fn wrong_piece(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let piece = pick(rng, loops(plan).flat_map(|each| &mut each.pieces))?;
    piece.steady = &piece.steady + one_off(rng);
    Some(())
}

/// A ragged run in the middle of an axis has a lane more or less.
fn wrong_ragged_run(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let positions =
        pick(rng, loops(plan).flat_map(|each| &mut each.runs).flat_map(|run| &mut run.positions))?;
    *positions = &*positions + one_off(rng);
    Some(())
}

fn short_slot(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let slot = pick(rng, plan.memory.slots.iter_mut().filter(|slot| !slot.grows))?;
    slot.sizes.iter_mut().for_each(|size| *size = size.div_floor(2));
    Some(())
}

/// Only a slot that grows is sized by its rooms.
fn short_room(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let memory = &plan.memory;
    let rooms = kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.writes);
    let grows = |buffer| memory.slot_of.get(&buffer).is_some_and(|&slot| memory.slots[slot].grows);
    let room = pick(rng, rooms.filter(|room| grows(room.buffer)))?;
    room.elements = room.elements.div_floor(2);
    Some(())
}

/// A scratch buffer starts halfway through those before it, or the workspace has half the scratch.
fn short_scratch(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    if rng.u8(..4) == 0 {
        plan.memory.scratch.iter_mut().for_each(|bytes| *bytes = bytes.div_floor(2));
        return plan.memory.scratch.first().map(drop);
    }
    let buffers = kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.scratch.buffers);
    let buffer = pick(rng, buffers.filter(|buffer| buffer.offset != 0))?;
    buffer.offset = buffer.offset.div_floor(128) * 64;
    Some(())
}

/// A member of a group works out one row less, and says so.
fn short_band(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let groups =
        kernels_mut(&mut plan.steps).into_iter().filter(|kernel| matches!(kernel.work, Work::Group(_)));
    let Kernel { work: Work::Group(group), stages, .. } = pick(rng, groups)? else { return None };
    let Stage::Nest(nest) = pick(rng, stages.iter_mut())? else { return None };
    let member = group.members.iter_mut().find(|member| nest.origin.role == Role::Compute(member.node))?;
    let cut = member.cuts.last_mut()?;
    let position = nest.origin.positions[cut.axis].clone()?;
    let is_rows = |&axis: &Axis| matches!(nest.origin.axes[axis][..], [digit, ..] if position.uses(digit));
    let axis = nest.body.axes.iter().copied().find(is_rows)?;
    let digits = &nest.origin.axes[axis];
    let row: Expr = digits[1..].iter().map(|&digit| &nest.origin.digits[digit]).product();
    cut.band.span -= 1;
    cut.extent = &cut.extent - 1;
    nest.origin.digits[digits[0]] = &nest.origin.digits[digits[0]] - 1;
    nest.body.extents[axis] = &nest.body.extents[axis] - row;
    let each = nest.loops.iter_mut().find(|each| each.axis == axis)?;
    let run = Run {
        start: Expr::ZERO,
        count: nest.body.extents[axis].clone(),
        size: 1,
        ragged: false,
        positions: None,
        inner: false,
        guards: Vec::new(),
    };
    *each = Loop { runs: vec![run], blocks: None, ..each.clone() };
    nest.schedule.blocks.retain(|block| block.axis != axis);
    Some(())
}

/// A group that slides forgets to move the rows of one tensor.
fn rows_not_kept(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let kernel =
        pick(rng, kernels_mut(&mut plan.steps).into_iter().filter(|kernel| kernel.slides().is_some()))?;
    let keeps =
        |stage: &Stage| matches!(stage, Stage::Nest(nest) if matches!(nest.origin.role, Role::Keep { .. }));
    let position = pick(rng, (0..kernel.stages.len()).filter(|&position| keeps(&kernel.stages[position])))?;
    kernel.stages.remove(position);
    Some(())
}

/// A share of a tile, or of a strip, starts or ends one position off.
fn wrong_tile_bound(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    fn bounds(stage: &mut Stage) -> Vec<&mut Expr> {
        match stage {
            Stage::Let { value, .. } => vec![value],
            Stage::Repeat { stages, .. } => stages.iter_mut().flat_map(bounds).collect(),
            _ => Vec::new(),
        }
    }
    let stages = kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.stages);
    let bound = pick(rng, stages.flat_map(bounds))?;
    *bound = (&*bound + one_off(rng)).at_least(0);
    Some(())
}

fn missing_tile(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let axis = pick(rng, kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.grid))?;
    axis.count = &axis.count - 1;
    Some(())
}

/// A buffer that is packed in each run gets room for half its panels.
fn unpadded_buffer(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let buffers = &mut plan.buffers;
    let rooms = kernels_mut(&mut plan.steps).into_iter().flat_map(|kernel| &mut kernel.writes);
    let room = pick(rng, rooms.filter(|room| matches!(buffers[room.buffer].encoding, Encoding::Packed(_))))?;
    let bytes = buffers[room.buffer].bytes();
    room.elements = room.elements.div_floor(2);
    buffers[room.buffer].elements = room.elements.clone();
    let slot = &mut plan.memory.slots[plan.memory.slot_of[&room.buffer]];
    slot.sizes
        .iter_mut()
        .filter(|size| **size == bytes)
        .for_each(|size| *size = buffers[room.buffer].bytes());
    Some(())
}

fn overlapping_weights(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let offset = pick(rng, plan.memory.weight_offsets.values_mut().filter(|offset| **offset > 0))?;
    *offset -= Machine::CACHE_LINE;
    Some(())
}

fn dropped_kernel(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let steps = some_steps(&mut plan.steps, rng);
    let position = pick(rng, (0..steps.len()).filter(|&position| is_kernel(&steps[position])))?;
    steps.remove(position);
    Some(())
}

fn swapped_kernels(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let steps = some_steps(&mut plan.steps, rng);
    let second =
        pick(rng, (1..steps.len()).filter(|&second| steps[second - 1..=second].iter().all(is_kernel)))?;
    steps.swap(second - 1, second);
    Some(())
}

fn swapped_stages(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let kernels = kernels_mut(&mut plan.steps).into_iter().filter(|kernel| kernel.nests().count() > 1);
    let mut nests = pick(rng, kernels)?.nests_mut();
    let position = rng.usize(1..nests.len());
    let [first, second] = &mut nests[position - 1..=position] else { return None };
    std::mem::swap(*first, *second);
    Some(())
}

fn lost_swap(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    let steps = some_steps(&mut plan.steps, rng);
    let swaps = steps
        .iter_mut()
        .filter_map(|step| if let Step::Loop { swaps, .. } = step { Some(swaps) } else { None });
    pick(rng, swaps.filter(|swaps| !swaps.is_empty()))?.pop().map(drop)
}

/// A position in one of a forest's tables lies far outside what it is for.
fn stray_forest_position(plan: &mut Plan, rng: &mut Rng) -> Option<()> {
    const FAR: i64 = 1 << 24;
    let forest = |stage: &Stage| match stage {
        Stage::Routine(routine) if let Routine::Forest(block) = &**routine => Some(block.clone()),
        _ => None,
    };
    let block = pick(rng, plan.kernels().into_iter().flat_map(|kernel| &kernel.stages).filter_map(forest))?;
    let (buffer, words, field) = rng.choice([
        (block.columns, ColumnRecord::WORDS, ColumnField::Feature as usize),
        (block.columns, ColumnRecord::WORDS, ColumnField::Table as usize),
        (block.trees, TreeRecord::WORDS, TreeField::Table as usize),
        (block.trees, TreeRecord::WORDS, TreeField::EndTarget as usize),
        (block.tests, TestRecord::WORDS, TestField::Column as usize),
        (block.tests, TestRecord::WORDS, TestField::Gate as usize),
    ])?;
    let mut table: Vec<i64> = plan.buffers[buffer].constant()?.tensor().ints().collect();
    pick(rng, table.chunks_mut(words))?[field] = FAR;
    let table = Tensor::from_ints(DType::I32, &[table.len()], table);
    plan.buffers[buffer].space = Space::Weights(Constant::Data(table));
    Some(())
}
