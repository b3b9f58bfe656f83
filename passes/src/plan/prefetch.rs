//! Chooses what each nest fetches before it needs it, where the hardware would not do so in time.
//!
//! Needs operands to be packed. Whether a contraction fetches its panels is part of its schedule.

use olc_ir::kernel::CacheLevel;
use olc_ir::plan::{Buffer, Buffers, InputStream, Nest, Op, Plan, Prefetches, RowStream, kernels_mut};
use olc_ir::{Axis, Expr, Machine};

use super::vectors::rows;
use crate::estimate;

/// With more queries than this, the arithmetic on a row of keys hides the wait for the next.
const MOST_QUERIES: i64 = 16;
/// The instructions of a map that has too few points under way at once for their own loads to keep the memory busy.
const LONG_MAP: f64 = 12.0;
/// The most steps of a window whose rows are fetched one by one.
const SMALL_WINDOW: i64 = 256;
/// How many register tiles further along its rows a fold down their columns fetches.
const TILES_AHEAD: i64 = 2;

struct Chooser<'a> {
    buffers: &'a Buffers,
    machine: &'a Machine,
    nest: &'a Nest,
}

pub fn run(plan: &mut Plan, machine: &Machine) {
    for kernel in kernels_mut(&mut plan.steps) {
        let is_tiled = !kernel.scratch.buffers.is_empty();
        for nest in kernel.nests_mut() {
            let chooser = Chooser { buffers: &plan.buffers, machine, nest };
            nest.prefetches = Prefetches {
                rows: chooser.rows(),
                inputs: chooser.inputs(is_tiled),
                columns: chooser.columns(),
                next_row: chooser.next_row(),
                far: chooser.far(),
            };
        }
    }
}

impl Chooser<'_> {
    /// Whether a buffer is larger than a share of the second-level cache, and so no longer in it.
    fn is_far(&self, buffer: Buffer, share: f64) -> bool {
        let info = &self.buffers[buffer];
        !info.is_scratch()
            && estimate::size(&info.elements) * info.dtype.bytes() as f64 > self.machine.l2 as f64 * share
    }

    /// Any number of rows that a few queries pass over once.
    fn rows(&self) -> Option<RowStream> {
        let Nest { body, schedule, .. } = self.nest;
        let along = schedule.vector?.axis;
        let queries = schedule.jam?.axis;
        let width = body.extents[along].as_const()?;
        if !self.nest.queries.contains(queries) || body.extents[queries].as_const()? > MOST_QUERIES {
            return None;
        }
        let guarded = body.cone(body.ops().flat_map(|(_, op)| match op {
            Op::When { then, .. } => vec![*then],
            Op::Fold(fold) if !fold.guards.is_empty() => fold.terms.to_vec(),
            _ => Vec::new(),
        }));
        // An address that is looked up can be worked out only where its guards hold.
        let mut reads =
            body.reads().filter(|&(read, ..)| !guarded[read] || body.op(read).operands().is_empty());
        reads.find_map(|(read, buffer, address)| {
            let steps = |axis: Axis, by: i64| address.stride(axis).is_some_and(|stride| stride == by);
            if !steps(along, 1) || !steps(queries, 0) || self.buffers[buffer].is_scratch() {
                return None;
            }
            let next_row = |axis: Axis| address.at(axis, &Expr::ONE) - address.at(axis, &Expr::ZERO);
            let is_looked_up = |axis: Axis| address.stride(axis).is_none() && address.uses(axis);
            let mut open = body.extents.keys().filter(|&axis| body.extents[axis].as_const().is_none());
            let axis = open.find(|&axis| next_row(axis) == width || is_looked_up(axis))?;
            Some(RowStream { read, axis, width })
        })
    }

    /// The inputs of a long map. In a kernel that `is_tiled`, it also fetches the next tile for the short stages.
    fn inputs(&self, is_tiled: bool) -> Vec<InputStream> {
        let Nest { body, schedule, .. } = self.nest;
        let is_long_map = || body.folds().next().is_none() && estimate::body_instructions(body) >= LONG_MAP;
        let Some(vector) = schedule.vector.filter(|_| is_long_map()) else { return Vec::new() };
        let tile = body.volume(body.axes.iter().copied()).as_const().filter(|_| is_tiled);
        let mut streams = Vec::new();
        for (read, buffer, address) in body.reads() {
            let contiguous = self.nest.steady(address).stride(vector.axis).is_some_and(|stride| stride == 1);
            if !contiguous || !body.op(read).operands().is_empty() || self.is_led(buffer, address) {
                continue;
            }
            if let Some(distance) = tile.filter(|_| self.is_far(buffer, 0.5)) {
                streams.push(InputStream { read, distance, level: CacheLevel::L2 });
            }
            if schedule.order.last() == Some(&vector.axis) && self.is_far(buffer, 0.25) {
                let distance = i64::from(self.machine.costs.far_distance) / body.dtype(read).bytes() as i64;
                streams.push(InputStream { read, distance, level: CacheLevel::L1 });
            }
        }
        streams
    }

    /// A fold that takes a little of each of many long rows comes back to each too seldom for the hardware to follow.
    fn columns(&self) -> Vec<InputStream> {
        let Nest { body, schedule, contraction, .. } = self.nest;
        let Some(vector) = rows::long_vectors(body, schedule).filter(|_| contraction.is_none()) else {
            return Vec::new();
        };
        let goes_down = |address: &Expr, axis: Axis| {
            let is_near = |stride: Expr| estimate::size(&stride).abs() < rows::LONG_ROW;
            address.uses(axis) && !address.stride(axis).is_some_and(is_near)
        };
        let is_column = |buffer: Buffer, address: &Expr| {
            let steady = self.nest.steady(address);
            self.is_far(buffer, 1.0)
                && steady.stride(vector.axis).is_some_and(|stride| stride == 1)
                && body.folds().any(|(_, fold)| matches!(fold.axes[..], [axis] if goes_down(&steady, axis)))
        };
        let distance = TILES_AHEAD * vector.width();
        let reads = body.reads().filter(|(_, buffer, address)| is_column(*buffer, address));
        reads.map(|(read, ..)| InputStream { read, distance, level: CacheLevel::L1 }).collect()
    }

    /// Whether another read goes less than a line ahead of `address`, and so fetches its lines.
    fn is_led(&self, buffer: Buffer, address: &Expr) -> bool {
        let own = self.nest.steady(address);
        let line = (Machine::CACHE_LINE / self.buffers[buffer].dtype.bytes()) as i64;
        let is_ahead = |other: &Expr| {
            (self.nest.steady(other) - &own).as_const().is_some_and(|gap| (1..line).contains(&gap))
        };
        self.nest.body.reads().any(|(_, other, address)| other == buffer && is_ahead(address))
    }

    /// A small window over a planar image reads many short rows at once, which the hardware does not follow.
    fn next_row(&self) -> Option<Axis> {
        let body = &self.nest.body;
        let roles = self.nest.contraction.as_ref()?;
        let across = self.nest.schedule.jam?.axis;
        let Op::Read(image, _) = *body.op(roles.broadcast.term) else { return None };
        let steps = body.volume(self.nest.streamed_axes(roles)).as_const()?;
        let is_window = roles.fold(body).axes.len() > 1 && (1..=SMALL_WINDOW).contains(&steps);
        roles
            .rows
            .iter()
            .copied()
            .rfind(|&row| row < across)
            .filter(|_| is_window && self.is_far(image, 0.25))
    }

    fn far(&self) -> Vec<Buffer> {
        let body = &self.nest.body;
        let Some(_) = self.nest.contraction else { return Vec::new() };
        let mut far: Vec<Buffer> = body.inputs().chain(body.outputs()).collect();
        far.retain(|&buffer| self.is_far(buffer, 1.0));
        far
    }
}
