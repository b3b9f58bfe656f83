//! What a directive fixes of a nest's schedule, and how any schedule is made to obey.

use std::fmt;

use olc_ir::Axis;
use olc_ir::plan::{Block, Schedule, Vectors};

use super::Problem;
use super::check::MAX_TILE;
use super::cycles::{Along, Choice};

/// How many tasks a thread gets from parallel loops that have no tile, so that one which is held up can be relieved.
const TASKS_EACH: f64 = 4.0;

/// What is `None` is left to the cost model, and to a search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demands {
    pub vector: Option<Vector>,
    pub order: Option<Vec<Axis>>,
    /// The axes that are cut beside the parallel ones, each with the most positions of a block.
    pub tile: Option<Vec<(Axis, i64)>>,
    pub parallel: Option<Vec<Axis>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vector {
    None,
    /// `width` is a multiple of the lanes of some vector along the axis.
    Along {
        axis: Axis,
        width: Option<i64>,
    },
}

impl Demands {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn tile_along(&self, axis: Axis) -> Option<i64> {
        self.tile.iter().flatten().find(|(own, _)| *own == axis).map(|&(_, size)| size)
    }

    /// The vectors along `axis` of which `width` is a register tile.
    pub(super) fn vectors(problem: &Problem, axis: Axis, width: Option<i64>) -> Vec<Along> {
        let mut all = problem.widest_along(axis);
        all.retain(|along| width.is_none_or(|width| side_by_side(width, along.lanes).is_some()));
        all
    }

    /// The cost model's choice among the schedules that obey.
    pub(super) fn choose(&self, problem: &Problem) -> Schedule {
        let mut schedule = problem.choose();
        if self.is_empty() {
            return schedule;
        }
        let own = schedule.vector.map(|Vectors { axis, lanes, .. }| Along { axis, lanes });
        let mut choice = problem.with_cycles(own);
        if self.fit_vectors(schedule.vector).is_none() {
            let allowed = match self.vector {
                Some(Vector::Along { axis, width }) => Self::vectors(problem, axis, width),
                _ => Vec::new(),
            };
            let priced = allowed.into_iter().map(|along| problem.with_cycles(Some(along)));
            choice = priced.min_by(|a, b| a.cycles.total_cmp(&b.cycles)).unwrap_or(problem.with_cycles(None));
            schedule = Schedule { parallel: schedule.parallel, ..problem.register_tile(choice.along) };
        }
        let Choice { cycles, .. } = choice;
        let is_shared = schedule.parallel;
        let bare = Schedule { blocks: Vec::new(), parallel: false, ..schedule };
        let bare = self.fit_register_tile(&bare).expect("its vectors are those that are demanded");
        let shared = match self.parallel {
            None => problem.share(Schedule { parallel: is_shared, ..bare }, cycles).schedule,
            Some(_) => bare,
        };
        self.fit_blocks(problem, shared)
    }

    /// The nearest schedule to `from` that obeys, unless it has other vectors. One that obeys is left as it is.
    pub(super) fn fit(&self, problem: &Problem, from: &Schedule) -> Option<Schedule> {
        if self.is_empty() {
            return Some(from.clone());
        }
        Some(self.fit_blocks(problem, self.fit_register_tile(from)?))
    }

    fn fit_vectors(&self, from: Option<Vectors>) -> Option<Option<Vectors>> {
        let width = match self.vector {
            None => None,
            Some(Vector::None) => return from.is_none().then_some(None),
            Some(Vector::Along { axis, width }) => from.filter(|from| from.axis == axis).map(|_| width)?,
        };
        let Some(from) = from else { return Some(None) };
        let count = match (width, self.tile_along(from.axis)) {
            (Some(width), _) => side_by_side(width, from.lanes)?,
            (None, Some(size)) => divisor(size / i64::from(from.lanes), from.count),
            (None, None) => from.count,
        };
        Some(Some(Vectors { count, ..from }))
    }

    /// Fits the vectors, the order and the jam.
    fn fit_register_tile(&self, from: &Schedule) -> Option<Schedule> {
        let mut schedule = Schedule { vector: self.fit_vectors(from.vector)?, ..from.clone() };
        if let Some(order) = &self.order {
            schedule.order.clone_from(order);
            // The positions of a jam are the innermost loop, whatever the order says.
            schedule.jam = schedule.jam.filter(|jam| order.last() == Some(&jam.axis));
        }
        if let Some(jam) = &mut schedule.jam
            && let Some(size) = self.tile_along(jam.axis)
        {
            jam.count = divisor(size, jam.count);
        }
        let is_small = schedule.points() <= MAX_TILE;
        schedule.jam = schedule.jam.filter(|jam| jam.count > 1 && is_small);
        Some(schedule)
    }

    fn fit_blocks(&self, problem: &Problem, mut schedule: Schedule) -> Schedule {
        let shared = self.parallel.as_deref().unwrap_or_default();
        if self.tile.is_some() || !shared.is_empty() {
            let block = |&axis: &Axis| {
                let own = schedule.blocks.iter().find(|block| block.axis == axis).map(|block| block.tiles);
                // With no tile, the outermost loop can still be cut into tasks.
                let may_share = self.parallel.is_none()
                    && self.tile.as_ref().is_some_and(Vec::is_empty)
                    && schedule.order[0] == axis;
                let tiles = match self.tile_along(axis) {
                    Some(size) => (size / register_tile_along(&schedule, axis)).max(1) as u32,
                    None if shared.contains(&axis) => {
                        own.unwrap_or_else(|| task_length(problem, &schedule, axis, shared.len()))
                    }
                    None => own.filter(|_| may_share)?,
                };
                Some(Block { axis, tiles })
            };
            schedule.blocks = schedule.order.iter().filter_map(block).collect();
        }
        let is_wanted = self.parallel.as_ref().map_or(schedule.parallel, |shared| !shared.is_empty());
        schedule.parallel = is_wanted && !schedule.blocks.is_empty();
        schedule
    }
}

/// How many vectors of so many `lanes` make `width`, if a register tile can have them.
fn side_by_side(width: i64, lanes: u8) -> Option<u8> {
    let count = width / i64::from(lanes);
    (width % i64::from(lanes) == 0 && count <= MAX_TILE as i64).then_some(count as u8)
}

/// The greatest divisor of `whole` up to `most`, or 1 for a whole of 0.
fn divisor(whole: i64, most: u8) -> u8 {
    (1..=most).rfind(|&part| whole.max(1) % i64::from(part) == 0).unwrap_or(1)
}

fn register_tile_along(schedule: &Schedule, axis: Axis) -> i64 {
    let across = schedule.vector.filter(|vector| vector.axis == axis).map(Vectors::width);
    let down = schedule.jam.filter(|jam| jam.axis == axis).map(|jam| i64::from(jam.count));
    across.or(down).unwrap_or(1)
}

/// The register tiles of a task along one of so many parallel `axes`.
fn task_length(problem: &Problem, schedule: &Schedule, axis: Axis, axes: usize) -> u32 {
    let tasks = TASKS_EACH * f64::from(problem.machine.costs.enough_tasks);
    let parts = (1_u32..).find(|&parts| f64::from(parts).powi(axes as i32) >= tasks).unwrap_or(1);
    (problem.tiles(schedule, axis) / f64::from(parts)).ceil() as u32
}

/// Nothing, or clauses that each start with a comma. It is a part of a key, and so must not change.
impl fmt::Display for Demands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vector {
            None => {}
            Some(Vector::None) => f.write_str(", scalar")?,
            Some(Vector::Along { axis, width }) => {
                write!(f, ", vector {axis}")?;
                width.iter().try_for_each(|width| write!(f, " of {width}"))?;
            }
        }
        if let Some(tile) = &self.tile {
            f.write_str(", tile")?;
            tile.iter().try_for_each(|(axis, size)| write!(f, " {axis}/{size}"))?;
        }
        for (name, axes) in [("order", &self.order), ("parallel", &self.parallel)] {
            if let Some(axes) = axes {
                write!(f, ", {name}")?;
                axes.iter().try_for_each(|axis| write!(f, " {axis}"))?;
            }
        }
        Ok(())
    }
}
