//! Orders and blocks a contraction's loops, so that what is read again is still in the second-level cache.

use olc_ir::Axis;
use olc_ir::plan::{Block, Contraction, Format, Schedule};

use super::SHORT_AXIS;
use crate::plan::schedule::Problem;
use crate::plan::schedule::tasks::{Shared, block_lengths};

/// The share of the second-level cache that an operand can take and still be there when it is read again.
const KEPT_SHARE: f64 = 0.4;
/// A matrix of this share stays there however many rows stream through.
const SMALL_SHARE: f64 = 0.125;

/// The fewest tiles in a block of rows that is cut only for the sake of threads. They fetch the next panel between them.
const LEAST_ROW_TILES: f64 = 4.0;
/// Rows may be cut into this many times the blocks that the cache asks for, to even the tasks out.
const MOST_REFINEMENT: u32 = 4;
/// The tiles' worth of time that a block of rows takes to start on a panel: if it widens it, and if not.
const WIDENING: f64 = 2.0;
const RESTARTING: f64 = 0.1;

/// The sizes of the operands, in bytes.
struct Sizes {
    matrix: f64,
    row: f64,
    all_rows: f64,
}

impl Problem<'_> {
    /// `schedule` has its register tile, takes so many `cycles`, and takes so many `bytes` of a row at each step.
    pub(super) fn block(
        &self,
        roles: &Contraction,
        mut schedule: Schedule,
        cycles: f64,
        bytes: f64,
    ) -> Shared {
        let body = self.body;
        let cache = self.machine.l2 as f64;
        let of_rows = body.dependence().of(roles.broadcast.term);
        let others = body.axes.iter().copied().filter(|axis| !roles.rows.contains(axis));
        let (batch, columns): (Vec<Axis>, Vec<Axis>) = others.partition(|&axis| of_rows.contains(axis));
        let summed = roles.summed(body);
        // A window reads each element of the image several times, but only its own rows are new to a block.
        let row = self.size(summed.iter().copied().filter(|&axis| self.size([axis]) > SHORT_AXIS)) * bytes;
        let sizes = Sizes {
            matrix: self.size(summed.iter().chain(&columns).copied()) * bytes,
            row,
            all_rows: self.size(roles.rows.iter().copied()) * row,
        };
        schedule.parallel = self.is_worth_sharing(cycles);
        // With a matrix that stays near, the rows stream through in the order that they lie in.
        let stays = sizes.matrix <= self.machine.l1 as f64 / 2.0
            || (sizes.matrix <= SMALL_SHARE * cache && sizes.all_rows > cache / 2.0);
        if stays && batch.is_empty() {
            schedule.order = [&roles.rows[..], &columns].concat();
            return self.share(schedule, cycles);
        }
        schedule.order = [&batch[..], &columns, &roles.rows].concat();
        schedule.prefetch = true;
        schedule.blocks = batch.iter().map(|&axis| Block { axis, tiles: 1 }).collect();
        schedule.blocks.extend(self.row_blocks(roles, &schedule, KEPT_SHARE * cache / sizes.row));
        if !schedule.parallel {
            return Shared { schedule, loss: 0.0 };
        }
        self.share_larger_operand(roles, schedule, &columns, &sizes, cycles)
    }

    /// Blocks of at most `most` rows.
    fn row_blocks(&self, roles: &Contraction, schedule: &Schedule, mut most: f64) -> Vec<Block> {
        let mut blocks = Vec::new();
        for &axis in roles.rows.iter().rev() {
            let extent = self.size([axis]).max(1.0);
            let tiles = self.tiles(schedule, axis);
            let open = self.is_open(axis);
            let parts = (extent / most.max(1.0)).ceil();
            if parts > 1.0 || open {
                let parts = if schedule.parallel { parts + parts % 2.0 } else { parts };
                let tiles = if open { most * tiles / extent } else { tiles / parts };
                blocks.insert(0, Block { axis, tiles: tiles.ceil().max(1.0) as u32 });
            }
            most /= extent;
        }
        blocks
    }

    /// Has threads share the larger operand out between them. Each reads all of the smaller.
    fn share_larger_operand(
        &self,
        roles: &Contraction,
        schedule: Schedule,
        columns: &[Axis],
        sizes: &Sizes,
        cycles: f64,
    ) -> Shared {
        let costs = &self.machine.costs;
        let row_tiles: f64 = roles.rows.iter().map(|&row| self.tiles(&schedule, row)).product();
        let widening = if roles.streamed.format == Format::Integers { WIDENING / row_tiles } else { 0.0 };
        let finish = |mut schedule: Schedule| {
            if self.is_fixed() {
                // Tasks that follow each other within a panel still share it.
                let repeated = |axis| if roles.rows.contains(&axis) { widening } else { 0.0 };
                return self.cut_evenly(schedule, cycles, repeated);
            }
            // Narrow weights are mostly multiplied by a single row, for which one panel is too short a task.
            let most_tasks = f64::from(costs.most_tasks) * self.blocks(&schedule);
            let least = if roles.streamed.format == Format::Integers { cycles / most_tasks } else { 0.0 };
            self.cut_by_grain(&mut schedule, columns, cycles, least.max(costs.least_task.into()));
            self.as_it_is(schedule, cycles)
        };
        let long = roles.rows.iter().copied().find(|&row| self.tiles(&schedule, row) >= 2.0);
        let Some(axis) = long else { return finish(schedule) };

        let tiles = self.tiles(&schedule, axis);
        let position = schedule.blocks.iter().position(|block| block.axis == axis);
        let for_cache = position.map_or(tiles as u32, |position| schedule.blocks[position].tiles);
        let is_kept = sizes.matrix <= KEPT_SHARE * self.machine.l2 as f64;
        let half = f64::from(costs.enough_tasks) / 2.0;
        let for_threads = match sizes.all_rows > sizes.matrix && self.blocks(&schedule) < half {
            true if is_kept => (row_tiles / LEAST_ROW_TILES).clamp(2.0, half) as u32,
            true => 2,
            false => 1,
        };
        let fewest = for_threads.max((tiles as u32).div_ceil(for_cache));
        if position.is_none() && fewest == 1 && self.is_fixed() {
            return finish(schedule);
        }

        // Each block of rows goes through the whole matrix.
        let reloading = if is_kept { 0.0 } else { sizes.matrix / f64::from(costs.far_bandwidth) / cycles };
        let unhidden = f64::from(costs.unhidden_percent) / 100.0;
        let each_part = unhidden * reloading + widening + RESTARTING * self.tiles(&schedule, axis).recip();
        let with_length = |length: u32| {
            let mut cut = schedule.clone();
            match position {
                Some(position) => cut.blocks[position].tiles = length,
                None => cut.blocks.push(Block { axis, tiles: length }),
            }
            let shared = finish(cut);
            Shared { loss: shared.loss + (tiles / f64::from(length)).ceil() * each_part, ..shared }
        };
        let most = fewest.saturating_mul(MOST_REFINEMENT).min(costs.most_tasks.into()).max(fewest);
        let mut lengths = block_lengths(tiles, fewest..=most);
        // An open axis may be longer than it is guessed to be, so its blocks stay as long as the cache allows.
        if self.is_open(axis) && for_threads == 1 {
            lengths = vec![for_cache];
        }
        let choices = lengths.into_iter().map(with_length);
        choices.min_by(|a, b| a.loss.total_cmp(&b.loss)).expect("rows can be cut into one part")
    }
}
