//! The moves of a search over schedules: what lies one step from a schedule, and how promising it is.

use olc_ir::Axis;
use olc_ir::plan::{Block, Contraction, Jam, Schedule, Vectors};

use super::cycles::{Along, Choice};
use super::{Problem, Setting, roles};

/// The most copies of a fold's body in one iteration. More only fill the instruction cache.
const MAX_COPIES: usize = 200;

struct Move {
    /// How often it deserves a try beside the others of its list.
    weight: f64,
    schedule: Schedule,
}

impl Move {
    fn weighing(weight: f64, schedule: Schedule) -> Self {
        Self { weight, schedule }
    }
}

type Moves = Vec<Move>;

/// A legal schedule one move from another.
pub struct Neighbour {
    /// What the move changes.
    pub kind: &'static str,
    /// Its share of the tries.
    pub weight: f64,
    pub schedule: Schedule,
}

fn changed(from: &Schedule, change: impl FnOnce(&mut Schedule)) -> Schedule {
    let mut schedule = from.clone();
    change(&mut schedule);
    schedule
}

impl Problem<'_> {
    /// A deliberately slow schedule: one vector at a time on one thread, with the loops inside out.
    pub fn naive(&self) -> Schedule {
        let mut order = self.body.axes.clone();
        if self.sequential.is_empty() {
            order.reverse();
        }
        let vector = self.choose().vector.map(|vector| Vectors { count: 1, ..vector });
        Schedule { vector, unroll: 1, order, ..Schedule::default() }
    }

    /// Whether too few independent sums leave the arithmetic waiting, whatever the loops around them do.
    pub fn starves(&self, schedule: &Schedule) -> bool {
        let costs = &self.machine.costs;
        self.body.folds().next().is_some() && schedule.points() < usize::from(costs.pipes * costs.latency)
    }

    pub fn neighbours(&self, from: &Schedule, threads: usize) -> Vec<Neighbour> {
        let is_full = 3 * from.points() >= 2 * usize::from(self.machine.vector_registers);
        let tile = match (self.starves(from), is_full) {
            (true, _) => 20.0,
            (_, true) => 2.0,
            _ => 6.0,
        };
        let tasks = if from.parallel { self.blocks(from) } else { 1.0 };
        let idle = threads > 1 && self.setting == Setting::Alone && tasks < threads as f64;
        let mut found = Vec::new();
        let mut add = |kind: &'static str, share: f64, mut moves: Moves| {
            moves.retain(|Move { schedule, .. }| {
                let copies = schedule.points() * usize::from(schedule.unroll);
                schedule != from && copies <= MAX_COPIES && self.check(schedule).is_ok()
            });
            let total: f64 = moves.iter().map(|each| each.weight).sum();
            found.extend(moves.into_iter().map(|Move { weight, schedule }| Neighbour {
                kind,
                weight: share * weight / total,
                schedule,
            }));
        };
        add("tile", tile, self.register_tiles(from));
        add("vector", 0.5, self.vector_axes(from));
        add("unroll", if from.unroll == 1 { 3.0 } else { 0.7 }, self.unrollings(from));
        add("order", 2.0, self.orders(from));
        add("blocks", 1.0, self.blockings(from));
        add("parallel", if idle { 10.0 } else { 0.5 }, self.sharings(from, threads));
        add("prefetch", if from.prefetch { 0.5 } else { 8.0 }, self.prefetchings(from));
        found
    }

    /// The axes with several positions, which may be worked out in any order.
    fn free_axes(&self) -> impl Iterator<Item = Axis> {
        let free = |&axis: &Axis| !self.sequential.contains(axis) && self.body.extents[axis] != 1;
        self.body.axes.iter().copied().filter(free)
    }

    /// The extent of `axis` in steps of `step`, but no more than `most`.
    fn steps(&self, axis: Axis, step: u8, most: u8) -> u8 {
        let steps = |extent: i64| (extent as u64).div_ceil(step.into()).clamp(1, most.into()) as u8;
        self.body.extents[axis].as_const().map_or(most, steps)
    }

    fn contraction_of(&self, schedule: &Schedule) -> Option<Contraction> {
        roles::along(self.body, schedule.vector?.axis)
    }

    fn register_tiles(&self, from: &Schedule) -> Moves {
        let roles = self.contraction_of(from);
        let registers = self.machine.vector_registers;
        let widest = from.vector.map_or(1, |vector| self.steps(vector.axis, vector.lanes, 8));
        let rows = self.free_axes().filter(|&axis| from.vector.is_none_or(|vector| vector.axis != axis));
        let jams = rows.flat_map(|axis| {
            // Tiles are evened out, so only heights that change their number differ.
            let even = move |&count: &u8| match self.body.extents[axis].as_const() {
                Some(extent @ 1..) => {
                    let extent = extent as u64;
                    extent.div_ceil(extent.div_ceil(count.into())) == u64::from(count)
                }
                _ => true,
            };
            (2..=self.steps(axis, 1, 16)).filter(even).map(move |count| Some(Jam { axis, count }))
        });
        let mut moves = Moves::new();
        for jam in jams.chain([None]) {
            for count in 1..=widest {
                let vector = from.vector.map(|vector| Vectors { count, ..vector });
                let wide = f64::from(count);
                let tall = f64::from(jam.map_or(1, |jam| jam.count));
                let weight = match &roles {
                    Some(_) if wide * (tall + 1.0) >= f64::from(registers) => continue,
                    // A good tile does many multiply-adds for each load.
                    Some(roles) if jam.is_none_or(|jam| roles.rows.contains(&jam.axis)) => {
                        (wide * tall / (wide + tall)).powi(6)
                    }
                    Some(_) => 0.002,
                    None => {
                        let round = |size: f64| if (size as u8).is_power_of_two() { 1.0 } else { 0.25 };
                        let crowded = wide * tall > f64::from(registers / 2);
                        let inner = jam.is_none_or(|jam| {
                            self.free_axes().skip_while(|&axis| axis != jam.axis).count() <= 2
                        });
                        round(wide) * round(tall) * if crowded || !inner { 0.1 } else { 1.0 }
                    }
                };
                moves.push(Move::weighing(weight, Schedule { vector, jam, ..from.clone() }));
            }
        }
        moves
    }

    fn vector_axes(&self, from: &Schedule) -> Moves {
        let folded = self.body.folds().filter_map(|(_, fold)| fold.axes.last().copied());
        let widths = |axis| {
            let mut widths = self.widest_along(axis);
            widths.extend(widths.first().map(|&wide| Along { lanes: wide.lanes / 2, ..wide }));
            widths
        };
        let choices = self.free_axes().chain(folded).flat_map(widths).map(Some).chain([None]);
        let costs: Vec<_> = choices.map(|along| self.with_cycles(along)).collect();
        // Timing what the cost model finds far slower would only use the budget up.
        let limit = 4.0 * costs.iter().map(|choice| choice.cycles).fold(f64::INFINITY, f64::min);
        let each = |Choice { along, cycles }| {
            let count = from.vector.map_or(1, |vector| vector.count);
            let vector = along.map(|Along { axis, lanes }| Vectors {
                axis,
                lanes,
                count: self.steps(axis, lanes, count),
            });
            let jam = from.jam.filter(|jam| vector.is_none_or(|vector| vector.axis != jam.axis));
            Move::weighing(1.0 / cycles, Schedule { vector, jam, ..from.clone() })
        };
        costs.into_iter().filter(|choice| choice.cycles <= limit).map(each).collect()
    }

    fn unrollings(&self, from: &Schedule) -> Moves {
        let innermost = self.body.folds().filter_map(|(_, fold)| fold.axes.last());
        let Some(depth) = innermost.map(|&axis| self.steps(axis, 1, 17)).max() else { return Moves::new() };
        let by = |weight, unroll| Move::weighing(weight, Schedule { unroll, ..from.clone() });
        let partial = [1, 2, 4, 8].into_iter().filter(|&unroll| unroll < depth).map(|unroll| by(1.0, unroll));
        partial.chain([by(4.0, depth)]).collect()
    }

    /// The order of memory, and each move of one loop to another depth.
    fn orders(&self, from: &Schedule) -> Moves {
        let mut moves = vec![Move::weighing(3.0, Schedule { order: self.body.axes.clone(), ..from.clone() })];
        let loops = (0..from.order.len()).filter(|&depth| self.tiles(from, from.order[depth]) > 1.0);
        let loops: Vec<usize> = loops.collect();
        for (&old, &new) in loops.iter().flat_map(|old| loops.iter().map(move |new| (old, new))) {
            let moved = changed(from, |schedule| {
                let axis = schedule.order.remove(old);
                schedule.order.insert(new, axis);
            });
            if moves.iter().all(|other| other.schedule != moved) {
                moves.push(Move::weighing(1.0, moved));
            }
        }
        moves
    }

    fn blockings(&self, from: &Schedule) -> Moves {
        let mut moves = Moves::new();
        for axis in self.free_axes() {
            let tiles = self.tiles(from, axis) as u32;
            let open = self.body.extents[axis].as_const().is_none();
            let position = from.blocks.iter().position(|block| block.axis == axis);
            let mut sizes = match position.map(|position| from.blocks[position].tiles) {
                Some(size) => vec![size.div_ceil(4), size.div_ceil(2), size.saturating_mul(2)],
                None => vec![1, tiles.div_ceil(8), tiles.div_ceil(4), tiles.div_ceil(2)],
            };
            sizes.dedup();
            for size in sizes.into_iter().filter(|&size| open || size < tiles) {
                let blocked = changed(from, |schedule| match position {
                    Some(position) => schedule.blocks[position].tiles = size,
                    None => schedule.blocks.push(Block { axis, tiles: size }),
                });
                moves.push(Move::weighing(1.0, blocked));
            }
            if let Some(position) = position {
                moves.push(Move::weighing(
                    1.0,
                    changed(from, |schedule| _ = schedule.blocks.remove(position)),
                ));
                moves.push(Move::weighing(
                    1.0,
                    changed(from, |schedule| schedule.blocks[..=position].rotate_right(1)),
                ));
            }
        }
        moves
    }

    /// Serial if it is parallel, and each way to give every thread a few tasks along one axis.
    fn sharings(&self, from: &Schedule, threads: usize) -> Moves {
        let mut moves = vec![Move::weighing(1.0, Schedule { parallel: false, ..from.clone() })];
        for axis in self.free_axes().filter(|&axis| self.tiles(from, axis) > 1.0) {
            for tasks in [threads, 4 * threads] {
                let size = (self.tiles(from, axis) / tasks as f64).ceil() as u32;
                let shared = changed(from, |schedule| {
                    schedule.parallel = true;
                    schedule.blocks.retain(|block| block.axis != axis);
                    schedule.blocks.push(Block { axis, tiles: size });
                });
                moves.push(Move::weighing(1.0, shared));
            }
        }
        moves.retain(|_| threads > 1);
        moves
    }

    fn prefetchings(&self, from: &Schedule) -> Moves {
        let toggled = |_| Move::weighing(1.0, Schedule { prefetch: !from.prefetch, ..from.clone() });
        self.contraction_of(from).filter(|_| self.machine.prefetch).map(toggled).into_iter().collect()
    }
}
