//! Cuts the outer loops of a schedule into tasks.
//!
//! The tasks follow each other as the loops did, so one thread pays only for starting each.

use olc_ir::Axis;
use olc_ir::plan::{Block, Schedule};

use super::{Problem, Setting};
use crate::estimate;

/// What a share of the time of many threads is worth, beside the same share of one thread's.
const MANY_THREADS: f64 = 1.0 / 16.0;
/// The share of the longest task that threads are taken to wait even if the tasks divide evenly between them:
/// one may be held up, and their number may be another.
const WAITING_ANYWAY: f64 = 0.125;
/// The length of a task along an open axis is a guess, so it is taken to be at least this many of the least.
const OPEN_TASKS: f64 = 3.0;

/// The tasks that some blocks make.
#[derive(Clone, Copy)]
struct Tasks {
    count: f64,
    /// The share of the work that the longest has.
    largest: f64,
}

impl Tasks {
    const ONE: Self = Self { count: 1.0, largest: 1.0 };

    /// Each of these, cut as `inner` says.
    fn cut(self, inner: Self) -> Self {
        Self { count: self.count * inner.count, largest: self.largest * inner.largest }
    }
}

/// A schedule with its blocks.
pub struct Shared {
    pub schedule: Schedule,
    /// What its tasks cost one thread and many, as a share of its time.
    pub loss: f64,
}

/// The lengths of the blocks that cut so many `tiles` into each number of `parts`, without repeats.
pub fn block_lengths(tiles: f64, parts: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut lengths: Vec<u32> = parts.map(|parts| (tiles / f64::from(parts)).ceil() as u32).collect();
    lengths.dedup();
    lengths
}

impl Problem<'_> {
    /// About how many register tiles lie along an axis.
    pub(super) fn tiles(&self, schedule: &Schedule, axis: Axis) -> f64 {
        let across = schedule.vector.filter(|vector| vector.axis == axis).map(|vector| vector.width() as f64);
        let down = schedule.jam.filter(|jam| jam.axis == axis).map(|jam| f64::from(jam.count));
        (estimate::size(&self.body.extents[axis]) / across.or(down).unwrap_or(1.0)).ceil().max(1.0)
    }

    /// About how many blocks a schedule has.
    pub(super) fn blocks(&self, schedule: &Schedule) -> f64 {
        self.tasks(schedule).count
    }

    /// Whether an axis may be of any length.
    pub(super) fn is_open(&self, axis: Axis) -> bool {
        estimate::upper_bound(&self.body.extents[axis]).is_none()
    }

    /// Whether the number of points is known, and with it that of the tasks.
    pub(super) fn is_fixed(&self) -> bool {
        self.body.axes.iter().all(|&axis| self.body.extents[axis].as_const().is_some())
    }

    fn tasks(&self, schedule: &Schedule) -> Tasks {
        schedule.blocks.iter().map(|&block| self.tasks_along(schedule, block)).fold(Tasks::ONE, Tasks::cut)
    }

    fn tasks_along(&self, schedule: &Schedule, block: Block) -> Tasks {
        let tiles = self.tiles(schedule, block.axis);
        let count = (tiles / f64::from(block.tiles)).ceil();
        let extent = estimate::size(&self.body.extents[block.axis]).max(1.0);
        // The last tile along the vectors takes what is left, and the others are evened out.
        let whole_tile = match schedule.vector.filter(|vector| vector.axis == block.axis) {
            Some(vector) => f64::from(vector.count) / (extent / f64::from(vector.lanes)).ceil(),
            None => (extent / tiles).ceil() / extent,
        };
        Tasks { count, largest: ((tiles / count).ceil() * whole_tile).min(1.0) }
    }

    fn loss(&self, tasks: Tasks, cycles: f64) -> f64 {
        let costs = &self.machine.costs;
        let starting = tasks.count * f64::from(costs.task_start) / cycles;
        let uneven = costs.imbalance(tasks.count, tasks.largest) - 1.0;
        let waiting = WAITING_ANYWAY * f64::from(costs.enough_tasks) * tasks.largest;
        starting + MANY_THREADS * (uneven + waiting)
    }

    /// A schedule of so many `cycles`, with the blocks that it has.
    pub(super) fn as_it_is(&self, schedule: Schedule, cycles: f64) -> Shared {
        Shared { loss: self.loss(self.tasks(&schedule), cycles), schedule }
    }

    /// The loops that can be cut and are not yet, outermost first.
    fn uncut(&self, schedule: &Schedule) -> Vec<Axis> {
        let is_cut = |axis: Axis| schedule.blocks.iter().any(|block| block.axis == axis);
        schedule
            .order
            .iter()
            .copied()
            .filter(|&axis| !self.sequential.contains(axis) && !is_cut(axis))
            .collect()
    }

    /// Gives blocks to a schedule of so many cycles, if it is parallel or has an open axis.
    pub(super) fn share(&self, mut schedule: Schedule, cycles: f64) -> Shared {
        let free = self.uncut(&schedule);
        let open = free.iter().any(|&axis| self.is_open(axis));
        schedule.parallel =
            (schedule.parallel || (open && self.setting == Setting::Alone)) && !free.is_empty();
        if !schedule.parallel {
            return Shared { schedule, loss: 0.0 };
        }
        if self.is_fixed() {
            return self.cut_evenly(schedule, cycles, |_| 0.0);
        }
        // A guess of the sizes may be far too large, so it cannot make a task longer than one that is sure to pay.
        let costs = &self.machine.costs;
        let least = OPEN_TASKS * f64::from(costs.least_task);
        let grain = (cycles / f64::from(costs.most_tasks)).max(least).min(costs.open_task.into());
        self.cut_by_grain(&mut schedule, &free, cycles, grain);
        self.as_it_is(schedule, cycles)
    }

    /// Cuts `axes` so that a task takes about `grain` of the schedule's `cycles`.
    pub(super) fn cut_by_grain(&self, schedule: &mut Schedule, axes: &[Axis], cycles: f64, grain: f64) {
        let first = schedule.blocks.len();
        let all_tiles: f64 = axes.iter().map(|&axis| self.tiles(schedule, axis)).product();
        let mut each = cycles / self.blocks(schedule) / all_tiles;
        for &axis in axes.iter().rev() {
            let tiles = self.tiles(schedule, axis);
            let wanted = (grain / each.max(1.0)).ceil();
            if wanted < tiles || self.is_open(axis) {
                schedule.blocks.insert(first, Block { axis, tiles: wanted as u32 });
            }
            each *= tiles.min(wanted);
        }
    }

    /// Cuts the blocks of a schedule further, in the way that loses least. Its outer loops get a task for each
    /// tile, and the next is cut into parts. Each part along an axis adds a share of the time that is `repeated`.
    pub(super) fn cut_evenly(
        &self,
        mut schedule: Schedule,
        cycles: f64,
        repeated: impl Fn(Axis) -> f64,
    ) -> Shared {
        let costs = &self.machine.costs;
        let most_tasks = (cycles / f64::from(costs.least_task)).min(costs.most_tasks.into());
        let mut outer = self.tasks(&schedule);
        let mut outer_surcharge = 0.0;
        let mut best = self.as_it_is(schedule.clone(), cycles);
        for axis in self.uncut(&schedule) {
            let tiles = self.tiles(&schedule, axis);
            let most_parts = (most_tasks / outer.count).min(tiles) as u32;
            for length in block_lengths(tiles, 2..=most_parts) {
                let block = Block { axis, tiles: length };
                let parts = self.tasks_along(&schedule, block);
                let surcharge = outer_surcharge + (parts.count - 1.0) * repeated(axis);
                let loss = self.loss(outer.cut(parts), cycles) + surcharge;
                if loss < best.loss {
                    best = Shared { schedule: schedule.clone(), loss };
                    best.schedule.blocks.push(block);
                }
            }
            let each_tile = Block { axis, tiles: 1 };
            outer = outer.cut(self.tasks_along(&schedule, each_tile));
            outer_surcharge += (tiles - 1.0) * repeated(axis);
            schedule.blocks.push(each_tile);
        }
        best
    }
}
