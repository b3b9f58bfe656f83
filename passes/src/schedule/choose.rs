//! The cost model's choice of schedule. It depends only on the compute and the machine.

use olc_ir::Axis;
use olc_ir::graph::{Fold, FoldKind};

use super::{Jam, Problem, Schedule, Setting, Vectors, worth_sharing};
use crate::estimate;

/// The least work that is worth a task.
pub const TASK_CYCLES: f64 = 3000.0;
/// The most tasks that a kernel of fixed size is cut into.
const MAX_TASKS: f64 = 128.0;

impl Problem<'_> {
    pub fn choose(&self) -> Schedule {
        self.contraction().unwrap_or_else(|| self.loops())
    }

    /// The schedule for maps, reductions and windows.
    fn loops(&self) -> Schedule {
        let compute = self.compute;
        let folded = compute.folds().filter_map(|(_, fold)| fold.axes.last().copied());
        let candidates = compute
            .axes
            .iter()
            .rev()
            .copied()
            .chain(folded)
            .filter_map(|axis| Some((axis, self.machine.lanes(self.lane_bytes(axis)?))));
        let costs = [None].into_iter().chain(candidates.map(Some)).map(|along| (self.cycles(along), along));
        let (cycles, along) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("scalar code is always possible");
        let mut schedule = Schedule { unroll: 1, order: compute.axes.clone(), ..Schedule::default() };
        if let Some((axis, lanes)) = along {
            self.register_tile(&mut schedule, axis, lanes as u8);
        } else if self.is_chained() && estimate::body_instructions(compute) < 16.0 {
            schedule.jam = self.other_axis(None).map(|axis| Jam { axis, count: 4 });
        }
        // Memory limits light work more than the instructions do.
        let cycles = cycles.max(estimate::size(&compute.volume(compute.axes.iter().copied())) / 4.0);
        schedule.parallel = self.setting == Setting::Alone && worth_sharing(cycles);
        self.share(&mut schedule, cycles);
        schedule
    }

    /// Whether each step waits for the one before, as in a fold or a running sum.
    fn is_chained(&self) -> bool {
        let compute = self.compute;
        let runs_on = compute.axes.last().is_some_and(|&axis| self.sequential.contains(axis))
            && compute.reads().any(|(_, value, _)| value == compute.stores[0].target);
        runs_on || compute.folds().next().is_some()
    }

    /// The innermost axis beside `vector` whose positions can be worked out together.
    fn other_axis(&self, vector: Option<Axis>) -> Option<Axis> {
        let usable = |&axis: &Axis| {
            Some(axis) != vector && !self.sequential.contains(axis) && self.compute.extents[axis] != 1
        };
        self.compute.axes.iter().rev().copied().find(usable)
    }

    /// The few rows, if there are such, that a stage multiplies along `axis` by each of any number of
    /// others. Taken together, they load each of the others once.
    fn few_against_many(&self, fold: &Fold, axis: Axis) -> Option<Jam> {
        let (compute, [few, many]) = (self.compute, <[Axis; 2]>::try_from(&self.compute.axes[..]).ok()?);
        let count = compute.extents[few].as_const().filter(|count| (2..=4).contains(count))?;
        let summed = fold.kind == FoldKind::Dot && fold.axes == [axis];
        let open = self.setting == Setting::Stage && compute.extents[many].as_const().is_none();
        (summed && open).then_some(Jam { axis: few, count: count as u8 })
    }

    fn register_tile(&self, schedule: &mut Schedule, axis: Axis, lanes: u8) {
        let compute = self.compute;
        let vectors = compute.extents[axis]
            .as_const()
            .map_or(u8::MAX, |extent| (extent as u64).div_ceil(lanes.into()).clamp(1, 255) as u8);
        let work = estimate::body_instructions(compute) + 2.0 * compute.stores.len() as f64;
        let half = self.machine.vector_registers / 2;
        let other = self.other_axis(Some(axis));
        let transposed = compute.reads().find_map(|(read, ..)| self.transposes_with(read, axis));
        let (count, jam) = match compute.folds().last().map(|(_, fold)| fold) {
            None if transposed.is_some() => (1, transposed.map(|axis| Jam { axis, count: lanes })),
            None => (
                if work <= 12.0 {
                    4
                } else if work <= 50.0 {
                    2
                } else {
                    1
                },
                None,
            ),
            Some(fold) if let Some(few) = self.few_against_many(fold, axis) => {
                schedule.order.sort_by_key(|&axis| axis == few.axis);
                (2, Some(few))
            }
            // Each vector of terms has two accumulators, and several masks on the way to them.
            Some(Fold { kind: FoldKind::Arg { .. }, axes, .. }) if *axes == [axis] => (half / 4, None),
            Some(_) if !compute.axes.contains(&axis) => match other.filter(|_| work <= 12.0) {
                Some(other) => (2, Some(Jam { axis: other, count: 4 })),
                None => (4, None),
            },
            Some(fold) => {
                let taps = compute
                    .volume(fold.axes.iter().copied())
                    .as_const()
                    .filter(|&taps| taps <= 128 && fold.kind != FoldKind::Iterate);
                let window = fold
                    .axes
                    .last()
                    .and_then(|&axis| compute.extents[axis].as_const())
                    .filter(|&width| width <= 11);
                schedule.unroll = window.map_or(1, |width| width.max(1) as u8);
                match other.filter(|_| taps.is_some()) {
                    // Neighbouring windows overlap, so a row of them shares its loads.
                    Some(other) => (1, Some(Jam { axis: other, count: if half >= 16 { 8 } else { 4 } })),
                    None if work <= 12.0 => {
                        (8, other.filter(|_| vectors <= 4).map(|axis| Jam { axis, count: 8 / vectors }))
                    }
                    None => (4, None),
                }
            }
        };
        (schedule.vector, schedule.jam) = (Some(Vectors { axis, lanes, count: count.min(vectors) }), jam);
    }

    /// About how many register tiles lie along an axis.
    pub(super) fn tiles(&self, schedule: &Schedule, axis: Axis) -> f64 {
        let across = schedule
            .vector
            .filter(|vector| vector.axis == axis)
            .map(|vector| f64::from(vector.lanes) * f64::from(vector.count));
        let down = schedule.jam.filter(|jam| jam.axis == axis).map(|jam| f64::from(jam.count));
        (estimate::size(&self.compute.extents[axis]) / across.or(down).unwrap_or(1.0)).ceil().max(1.0)
    }

    /// Whether an axis may be of any length.
    pub(super) fn is_open(&self, axis: Axis) -> bool {
        estimate::upper_bound(&self.compute.extents[axis]).is_none()
    }

    /// Cuts a parallel schedule's outer loops into tasks.
    pub(super) fn share(&self, schedule: &mut Schedule, cycles: f64) {
        let free: Vec<Axis> =
            schedule.order.iter().copied().filter(|&axis| !self.sequential.contains(axis)).collect();
        let open = free.iter().any(|&axis| self.is_open(axis));
        schedule.parallel =
            (schedule.parallel || (open && self.setting == Setting::Alone)) && !free.is_empty();
        if !schedule.parallel {
            return;
        }
        let grain = (cycles / MAX_TASKS).max(TASK_CYCLES);
        let mut each = cycles / free.iter().map(|&axis| self.tiles(schedule, axis)).product::<f64>();
        for &axis in free.iter().rev() {
            let (tiles, wanted) = (self.tiles(schedule, axis), (grain / each.max(1.0)).ceil());
            if wanted < tiles || self.is_open(axis) {
                schedule.blocks.insert(0, (axis, wanted as u32));
            }
            each *= tiles.min(wanted);
        }
    }
}
