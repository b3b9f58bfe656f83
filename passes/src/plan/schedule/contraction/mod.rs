//! Schedules matrix products and convolutions: the register tile, and then the cache blocks and the tasks.

mod blocks;
mod tile;

use olc_ir::Axis;
use olc_ir::plan::{Contraction, Format, Jam, Schedule, Vectors};
use olc_ir::scalar::Scalar;

use self::tile::Tile;
use super::tasks::Shared;
use super::{Problem, Setting, roles};
use crate::estimate;

/// The most vectors side by side in a tile.
const WIDEST: u8 = 8;
/// The fewest vectors that read a far matrix along enough streams to need no prefetches.
pub const LEAST_STREAMS: u8 = 4;
/// With this many rows, an operand that vectors cannot load is worth packing in each run.
const WORTH_PACKING: f64 = 8.0;
/// An axis of no more positions than this is one of a window, or is too short to fill a tile.
const SHORT_AXIS: f64 = 7.0;
const LEAST_OPEN_ROWS: f64 = 14.0;

impl Problem<'_> {
    /// The schedule for a body that is a contraction with its vectors along what it stores.
    pub(super) fn contraction(&self) -> Option<Schedule> {
        let body = self.body;
        let axis = *body.axes.last().filter(|_| self.sequential.is_empty())?;
        let roles = roles::along(body, axis)?;
        let bytes = self.lane_bytes(axis)?;
        let lanes = self.machine.lanes(bytes);
        if !self.can_stream(&roles, axis) || self.is_thin(&roles, axis, lanes as f64) {
            return None;
        }
        let jam = roles.rows.iter().copied().max_by_key(|&row| self.rows_along(row).min(SHORT_AXIS) as i64);
        let tiles = (1..=WIDEST)
            .filter_map(|count| self.tile(&roles, Vectors { axis, lanes: lanes as u8, count }, jam));
        let step_bytes = (bytes * roles.streamed.scalars().count()) as f64;
        let steps = self.steps_of_tiles(&roles, axis, jam);
        if jam.is_none() && roles.streamed.format == Format::Plain && self.is_fixed() {
            return self.without_rows(&roles, tiles, steps, step_bytes);
        }
        let best = tiles.min_by(|a, b| a.cycles.total_cmp(&b.cycles))?;
        Some(self.block(&roles, best.schedule, best.cycles * steps, step_bytes).schedule)
    }

    /// About how many rows an axis has. An open one is not taken to be short, though a long stride shrinks its guess.
    fn rows_along(&self, axis: Axis) -> f64 {
        let is_open = estimate::upper_bound(&self.body.extents[axis]).is_none();
        self.size([axis]).max(if is_open { LEAST_OPEN_ROWS } else { 1.0 })
    }

    /// With no rows to cut, a tile's width decides the tasks. Any that keeps up with a far matrix is as fast.
    fn without_rows(
        &self,
        roles: &Contraction,
        tiles: impl Iterator<Item = Tile>,
        steps: f64,
        step_bytes: f64,
    ) -> Option<Schedule> {
        let columns = self.size(self.body.axes.last().copied());
        let matrix = columns * steps * step_bytes;
        let is_far = matrix > self.machine.l2 as f64;
        let least = if is_far { matrix / f64::from(self.machine.costs.far_bandwidth) } else { 0.0 };
        let has_streams = |vector: Vectors| {
            vector.count >= LEAST_STREAMS || columns < f64::from(LEAST_STREAMS) * f64::from(vector.lanes)
        };
        let with_tasks = |tile: Tile| {
            let cycles = least.max(tile.cycles * steps);
            let Shared { schedule, loss } = self.block(roles, tile.schedule, cycles, step_bytes);
            Tile { schedule, cycles: cycles * (1.0 + loss) / steps }
        };
        let tiles = tiles.filter(|tile| !is_far || tile.schedule.vector.is_some_and(has_streams));
        tiles.map(with_tasks).min_by(|a, b| a.cycles.total_cmp(&b.cycles)).map(|tile| tile.schedule)
    }

    /// How many steps the tiles take that lie along `columns` and `rows`.
    fn steps_of_tiles(&self, roles: &Contraction, columns: Axis, rows: Option<Axis>) -> f64 {
        let others = self.body.axes.iter().copied().filter(|&other| other != columns && Some(other) != rows);
        self.size(others.chain(roles.summed(self.body)))
    }

    /// The cycles of a contraction's sums, with a tile of these vectors and rows.
    pub(super) fn summing_cycles(&self, roles: &Contraction, vector: Vectors, jam: Option<Jam>) -> f64 {
        self.step_cycles(roles, vector, jam)
            * self.steps_of_tiles(roles, vector.axis, jam.map(|jam| jam.axis))
    }

    /// The reads of `term` that do not lie along `axis`, element by element or unmoved.
    fn strided_reads(&self, term: Scalar, axis: Axis) -> impl Iterator<Item = Scalar> {
        let cone = self.body.cone([term]);
        let reads = self.body.reads().filter(move |(read, ..)| cone[*read]);
        let strided = reads.filter(move |(.., address)| {
            !address.stride(axis).is_some_and(|stride| stride == 0 || stride == 1)
        });
        strided.map(|(read, ..)| read)
    }

    /// Whether vectors along `axis` can load the streamed operand, as it lies or once it is packed.
    fn can_stream(&self, roles: &Contraction, axis: Axis) -> bool {
        let may_copy =
            self.setting == Setting::Alone && self.size(roles.rows.iter().copied()) >= WORTH_PACKING;
        may_copy || self.strided_reads(roles.streamed.term, axis).all(|read| self.is_free(read))
    }

    /// Whether there are so few columns that vectors along the sum waste fewer lanes.
    fn is_thin(&self, roles: &Contraction, axis: Axis, lanes: f64) -> bool {
        self.size([axis]) <= lanes / 4.0
            && roles.fold(self.body).axes.last().is_some_and(|&along| {
                self.size([along]) >= lanes
                    && self.strided_reads(roles.broadcast.term, along).next().is_none()
            })
    }
}
