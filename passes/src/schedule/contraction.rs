//! Schedules matrix products and convolutions: the register tile, the cache blocks and the tasks.

use olc_ir::graph::{AxisSet, Compute, Fold, FoldKind, Scalar, ScalarOp};
use olc_ir::{Axis, DType};

use super::choose::TASK_CYCLES;
use super::{Jam, Problem, Schedule, Setting, Vectors, worth_sharing};
use crate::estimate;

/// Multiply-adds, and loads, that start in each cycle.
const PIPES: f64 = 2.0;
/// Cycles before an accumulator can be added to again.
const LATENCY: f64 = 4.0;
/// Bytes per cycle that a stream from the second-level cache keeps up.
const NEAR_BANDWIDTH: f64 = 44.0;

/// The share of its time that a product with a large matrix takes if one tile has all its rows.
const ALONE: f64 = 0.8;

/// With this many tasks, a thread that is held up can be relieved by the others.
const ENOUGH_TASKS: f64 = 8.0;

/// A contraction seen from the axis that its vectors run along.
pub struct Contraction<'a> {
    pub fold: &'a Fold,
    /// The axes of a sum around the fold, which scales its result for each block of the operands.
    pub blocks: &'a [Axis],
    /// The term that is loaded as vectors, and the one that is the same in every lane.
    pub streamed: Scalar,
    pub broadcast: Scalar,
    /// The axes that only the other term has, so that their positions share each vector loaded.
    pub rows: Vec<Axis>,
}

impl<'a> Contraction<'a> {
    pub fn along(compute: &'a Compute, axis: Axis) -> Option<Self> {
        let dependence = compute.dependence();
        let outer = AxisSet::of(compute.axes.iter().copied());
        let (fold, blocks) =
            compute.folds().filter(|(_, fold)| fold.kind == FoldKind::Dot).find_map(|(scalar, fold)| {
                let inner = dependence.of(scalar).minus(outer);
                if inner.is_empty() {
                    return Some((fold, &[][..]));
                }
                compute.byte_terms(fold)?;
                let (_, around) =
                    compute.folds().find(|(_, around)| AxisSet::of(around.axes.iter().copied()) == inner)?;
                Some((fold, &around.axes[..]))
            })?;
        let [streamed, broadcast] = match [0, 1].map(|side| dependence.of(fold.terms[side]).contains(axis)) {
            [true, false] => [fold.terms[0], fold.terms[1]],
            [false, true] => [fold.terms[1], fold.terms[0]],
            _ => return None,
        };
        let rows =
            compute.axes.iter().copied().filter(|&row| !dependence.of(streamed).contains(row)).collect();
        (outer.contains(axis) && !dependence.of_exprs(&fold.guards).contains(axis)).then_some(Self {
            fold,
            blocks,
            streamed,
            broadcast,
            rows,
        })
    }

    /// Every axis that it sums over.
    pub fn summed(&self) -> impl Iterator<Item = Axis> {
        self.blocks.iter().chain(&self.fold.axes).copied()
    }
}

impl Problem<'_> {
    fn size(&self, axes: impl IntoIterator<Item = Axis>) -> f64 {
        estimate::size(&self.compute.volume(axes))
    }

    /// The schedule for a compute that is a contraction with its vectors along what it stores.
    pub(super) fn contraction(&self) -> Option<Schedule> {
        let compute = self.compute;
        let axis = *compute.axes.last().filter(|_| self.sequential.is_empty())?;
        let (roles, bytes) = (Contraction::along(compute, axis)?, self.lane_bytes(axis)?);
        let (lanes, cone) = (self.machine.lanes(bytes), compute.cone([roles.streamed]));
        let rows = self.size(roles.rows.iter().copied());
        let loadable = compute.reads().filter(|(read, ..)| cone[*read]).all(|(read, _, index)| {
            let contiguous = index[0].stride(axis).is_some_and(|stride| stride == 0 || stride == 1);
            contiguous || self.is_free(read) || (self.setting == Setting::Alone && rows >= 8.0)
        });
        // With very few columns, vectors along the sum waste fewer lanes.
        let thin = self.size([axis]) * 4.0 <= lanes as f64
            && roles.fold.axes.last().is_some_and(|&along| {
                let cone = compute.cone([roles.broadcast]);
                let mut reads = compute.reads().filter(|(read, ..)| cone[*read]);
                self.size([along]) >= lanes as f64
                    && reads.all(|(.., index)| {
                        index[0].stride(along).is_some_and(|stride| stride == 0 || stride == 1)
                    })
            });
        if !loadable || thin {
            return None;
        }
        let jam = roles.rows.iter().copied().max_by_key(|&row| self.size([row]).min(7.0) as i64);
        let tiles =
            (1..=8).filter_map(|count| self.tile(&roles, Vectors { axis, lanes: lanes as u8, count }, jam));
        let (cycles, mut schedule) = tiles.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let others = compute.axes.iter().copied().filter(|&other| other != axis && Some(other) != jam);
        self.block(&roles, &mut schedule, cycles * self.size(others.chain(roles.summed())), bytes as f64);
        Some(schedule)
    }

    /// Whether the streamed term is a 16-bit float, each vector of which costs a conversion.
    fn widens(&self, roles: &Contraction) -> bool {
        let read = match *self.compute.op(roles.streamed) {
            ScalarOp::Cast(narrow) => narrow,
            _ => roles.streamed,
        };
        matches!(self.compute.scalars[read], (ScalarOp::Read(..), DType::F16 | DType::BF16))
    }

    /// The most rows for which a tile of so many vectors has registers.
    fn most_rows(&self, roles: &Contraction, count: i64) -> i64 {
        let cone = self.compute.cone(roles.fold.terms.iter().copied());
        // A 16-bit float is widened as it is loaded, into the same register.
        let free = |op: &ScalarOp| self.widens(roles) && matches!(op, ScalarOp::Cast(_));
        let formula = self.compute.ops().filter(|&(scalar, op)| cone[scalar] && !free(op)).count() > 2;
        let spare = 1 + i64::from(!self.machine.fma) + 2 * i64::from(formula);
        let accumulators = if roles.blocks.is_empty() { count } else { 2 * count };
        ((i64::from(self.machine.vector_registers) - count - spare) / accumulators).min(14)
    }

    /// The bytes from one of a tile's `rows` to the next in each broadcast read, where they are fixed.
    fn row_distances(&self, roles: &Contraction, rows: Axis) -> Vec<Option<i64>> {
        let cone = self.compute.cone([roles.broadcast]);
        let reads = self.compute.reads().filter(|(read, ..)| cone[*read]);
        reads
            .map(|(read, _, index)| {
                Some(index[0].stride(rows)?.as_const()? * self.compute.dtype(read).bytes() as i64)
            })
            .collect()
    }

    /// The tallest tile that is so many vectors wide, and its cycles for one step of the fold over its two axes.
    fn tile(&self, roles: &Contraction, vector: Vectors, jam: Option<Axis>) -> Option<(f64, Schedule)> {
        let (count, lanes) = (i64::from(vector.count), f64::from(vector.lanes));
        let (registers, vector_bytes) =
            (self.machine.vector_registers, f64::from(self.machine.vector_bits / 8));
        let mut tallest = self.most_rows(roles, count);
        // One tile for all the rows reads a large matrix just once, which outweighs any crowding of the cache.
        let matrix = self.size(roles.summed().chain([vector.axis])) * vector_bytes / lanes;
        let alone = count > 1
            && self.size(roles.rows.iter().copied()) <= tallest as f64
            && matrix > self.machine.l2 as f64;
        // Rows a variable distance apart need a register each, and rows a page apart share one cache set.
        let awkward =
            |distance: Option<i64>| distance.is_none_or(|bytes| !alone && bytes != 0 && bytes % 4096 == 0);
        if jam.is_some_and(|rows| self.row_distances(roles, rows).into_iter().any(awkward)) {
            tallest = tallest.min(7);
        }
        let jam = jam.map(|axis| Jam {
            axis,
            count: tallest.clamp(1, self.compute.extents[axis].as_const().unwrap_or(14).max(1)) as u8,
        });
        (jam.is_none() || tallest > 0).then_some(())?;
        let depth = roles.fold.axes.last().and_then(|&axis| self.compute.extents[axis].as_const());
        // A small tile needs more steps in each iteration to hide the loop's own instructions.
        let long = depth.is_some_and(|depth| depth >= 256);
        let steps = if registers < 32 && long {
            8
        } else if registers < 32 || count == 1 || long {
            4
        } else {
            2
        };
        let unroll = depth.filter(|&depth| depth <= 7).map_or(steps, |depth| depth.max(1) as u8);
        let schedule = Schedule { vector: Some(vector), jam, unroll, ..Schedule::default() };
        let heights = jam.map_or([(1.0, 1.0), (0.0, 0.0)], |jam| {
            let rows = self.size([jam.axis]).max(1.0);
            let tiles = (rows / f64::from(jam.count)).ceil();
            [(rows % tiles, (rows / tiles).floor() + 1.0), (tiles - rows % tiles, (rows / tiles).floor())]
        });
        let (columns, full) = (self.size([vector.axis]), count as f64 * lanes);
        let widths = [((columns / full).floor(), full), ((columns % full).min(1.0), columns % full)];
        let unpacking = if roles.blocks.is_empty() && !self.widens(roles) { 0.0 } else { 1.0 };
        let mut cycles = 0.0;
        for (across, width) in widths {
            let wide = (width / lanes).ceil();
            for &(down, tall) in &heights {
                let (arithmetic, stream) =
                    ((tall + unpacking) * wide / PIPES, wide * vector_bytes / NEAR_BANDWIDTH);
                let limits = [arithmetic, (tall + wide) / PIPES * 1.15, LATENCY, stream];
                // A stream begins to hold the arithmetic up at about half of its own limit.
                let stalls = 0.15 * (stream - arithmetic / 2.0).max(0.0);
                let overhead = stalls + 0.04 * (tall + wide) + 0.1;
                cycles += across * down * (limits.into_iter().fold(0.0, f64::max) + overhead);
            }
        }
        let panel = self.size(roles.summed()) * count as f64 * vector_bytes;
        let spills = jam.is_some() && !alone && panel > 0.4 * self.machine.l2 as f64;
        let waiting = if spills { 1.0 + 0.15 * panel / self.machine.l2 as f64 } else { 1.0 };
        Some((cycles * waiting * if alone { ALONE } else { 1.0 }, schedule))
    }

    /// Orders and blocks the loops, so that what is read again is still in the second-level cache.
    fn block(&self, roles: &Contraction, schedule: &mut Schedule, cycles: f64, bytes: f64) {
        let (compute, room) = (self.compute, self.machine.l2 as f64);
        let of_rows = compute.dependence().of(roles.broadcast);
        let others = compute.axes.iter().copied().filter(|axis| !roles.rows.contains(axis));
        let (batch, columns): (Vec<Axis>, Vec<Axis>) = others.partition(|&axis| of_rows.contains(axis));
        let matrix = self.size(roles.summed().chain(columns.iter().copied())) * bytes;
        // A window reads each element of the image several times, but only its own rows are new to a block.
        let row = self.size(roles.summed().filter(|&axis| self.size([axis]) > 7.0)) * bytes;
        let rows = self.size(roles.rows.iter().copied());
        schedule.parallel = self.setting == Setting::Alone && worth_sharing(cycles);
        // With a matrix that stays near, the rows stream through in the order that they lie in.
        let stays =
            matrix <= self.machine.l1 as f64 / 2.0 || (matrix <= room / 8.0 && rows * row > room / 2.0);
        if stays && batch.is_empty() {
            schedule.order = [&roles.rows[..], &columns].concat();
            return self.share(schedule, cycles);
        }
        schedule.order = [&batch[..], &columns, &roles.rows].concat();
        schedule.prefetch = true;
        let tasks = |schedule: &Schedule| {
            schedule
                .blocks
                .iter()
                .map(|&(axis, most)| (self.tiles(schedule, axis) / f64::from(most)).ceil())
                .product::<f64>()
        };
        schedule.blocks = batch.iter().map(|&axis| (axis, 1)).collect();
        schedule.blocks.extend(self.row_blocks(roles, schedule, 0.4 * room / row));
        if !schedule.parallel {
            return;
        }
        // Threads share the larger operand out between them, and each reads all of the smaller.
        let panels: f64 = columns.iter().map(|&axis| self.tiles(schedule, axis)).product();
        let by_rows = rows * row > matrix;
        let long = roles
            .rows
            .iter()
            .copied()
            .find(|&row| self.tiles(schedule, row) >= 2.0)
            .filter(|_| tasks(schedule) < ENOUGH_TASKS);
        let cut = |schedule: &mut Schedule, parts: f64| {
            let Some(row) = long else { return };
            let most = (self.tiles(schedule, row) / parts).ceil() as u32;
            match schedule.blocks.iter_mut().find(|block| block.0 == row) {
                Some(block) => block.1 = block.1.min(most),
                None => schedule.blocks.push((row, most)),
            }
        };
        let affordable = |tasks: f64| (cycles / TASK_CYCLES / tasks / 2.0).floor().max(1.0) * 2.0;
        if by_rows {
            cut(schedule, if matrix <= 0.4 * room { ENOUGH_TASKS.min(affordable(panels)) } else { 2.0 });
        }
        let mut each = cycles / tasks(schedule) / panels;
        let first = schedule.blocks.len();
        for &axis in columns.iter().rev() {
            let most = (TASK_CYCLES / each).ceil().clamp(1.0, self.tiles(schedule, axis));
            schedule.blocks.insert(first, (axis, most as u32));
            each *= most;
        }
        // Tasks that follow each other within a panel still share it.
        let count = tasks(schedule);
        if !by_rows && (count < ENOUGH_TASKS || (count % 2.0 != 0.0 && count < 32.0)) {
            cut(schedule, ((ENOUGH_TASKS / count / 2.0).ceil() * 2.0).min(affordable(count)));
        }
    }

    /// Blocks of at most `most` rows.
    fn row_blocks(&self, roles: &Contraction, schedule: &Schedule, mut most: f64) -> Vec<(Axis, u32)> {
        let mut blocks = Vec::new();
        for &row in roles.rows.iter().rev() {
            let (extent, tiles) = (self.size([row]).max(1.0), self.tiles(schedule, row));
            let (open, parts) = (self.is_open(row), (extent / most.max(1.0)).ceil());
            if parts > 1.0 || open {
                let parts = if schedule.parallel { parts + parts % 2.0 } else { parts };
                blocks.insert(
                    0,
                    (row, if open { most * tiles / extent } else { tiles / parts }.ceil().max(1.0) as u32),
                );
            }
            most /= extent;
        }
        blocks
    }
}
