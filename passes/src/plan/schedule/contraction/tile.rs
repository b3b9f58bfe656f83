//! The register tile of a contraction, and the cycles that it takes.

use olc_ir::Axis;
use olc_ir::plan::{Contraction, Format, Jam, Op, Schedule, Vectors};
use olc_ir::scalar::Binary;

use crate::plan::schedule::{Problem, microkernels};
use crate::plan::vectors::words::{self, BLOCK_WORDS};

const TALLEST: i64 = 14;
/// The most rows that each have a register for their address, or that share one set of the cache.
const TALLEST_IF_AWKWARD: i64 = 7;
/// A sum of up to this many steps is unrolled whole, and one of this many is unrolled further than others.
const SHORT_SUM: i64 = 7;
const LONG_SUM: i64 = 256;

/// The share of the second-level cache that a panel can take without being evicted.
const PANEL_SHARE: f64 = 0.4;
/// How much longer a step takes whose sums only just cover the latency, as it cannot make up for any delay.
const NO_SLACK: f64 = 1.05;

pub struct Tile {
    pub schedule: Schedule,
    /// For one step of the fold, over the whole of the tile's two axes.
    pub cycles: f64,
}

/// So many tiles of one size along an axis.
#[derive(Clone, Copy)]
struct Tiles {
    count: f64,
    size: f64,
}

/// How a tile gets its rows' factors.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Factors {
    /// With a load for each step, into one register.
    Broadcast,
    /// With a load for several steps, into a register for each row.
    ByLane,
    /// The same, and then shuffled into the matrices of two rows.
    Matrices,
}

impl Problem<'_> {
    fn factors(&self, roles: &Contraction) -> Factors {
        let Self { buffers, body, machine, .. } = *self;
        match roles.fold(body).axes.last() {
            _ if !roles.rows.is_empty()
                && microkernels::of_matrices(buffers, body, roles, machine).is_some() =>
            {
                Factors::Matrices
            }
            Some(&axis) if words::are_taken_by_lane(body, roles, axis, machine) => Factors::ByLane,
            _ => Factors::Broadcast,
        }
    }

    /// The tallest tile that has these vectors, unless there are no registers for any.
    pub(super) fn tile(&self, roles: &Contraction, vector: Vectors, rows: Option<Axis>) -> Option<Tile> {
        let vector_bytes = f64::from(self.machine.vector_bits / 8);
        let cache = self.machine.l2 as f64;
        let summed = roles.summed(self.body);
        let mut tallest = self.most_rows(roles, vector.count.into());
        // One tile for all the rows reads a large matrix just once, which outweighs any crowding of the cache.
        let matrix =
            self.size(summed.iter().copied().chain([vector.axis])) * vector_bytes / f64::from(vector.lanes);
        let alone =
            vector.count > 1 && self.size(roles.rows.iter().copied()) <= tallest as f64 && matrix > cache;
        if rows.is_some_and(|rows| self.has_awkward_rows(roles, rows, alone)) {
            tallest = tallest.min(TALLEST_IF_AWKWARD);
        }
        if self.factors(roles) == Factors::Matrices {
            tallest -= tallest % 2;
        }
        if rows.is_some() && tallest <= 0 {
            return None;
        }
        let jam = rows.map(|axis| {
            let most = self.body.extents[axis].as_const().unwrap_or(TALLEST).max(1);
            Jam { axis, count: tallest.min(most) as u8 }
        });
        let words = roles.streamed.scalars().count() as f64;
        let panel = self.size(summed) * words * f64::from(vector.count) * vector_bytes;
        let spills = jam.is_some() && !alone && panel > PANEL_SHARE * cache;
        let waiting = if spills { 1.0 + self.machine.costs.tiles.friction * panel / cache } else { 1.0 };
        Some(Tile {
            schedule: Schedule {
                vector: Some(vector),
                jam,
                unroll: self.unroll(roles, vector),
                ..Schedule::default()
            },
            cycles: self.step_cycles(roles, vector, jam)
                * waiting
                * if alone { self.machine.costs.tiles.alone } else { 1.0 },
        })
    }

    /// Whether the streamed term is an integer less a zero point, which needs no register but its own.
    fn centres(&self, roles: &Contraction) -> bool {
        let cone = self.body.cone([roles.streamed.term]);
        let in_place =
            |op: &Op| matches!(op, Op::Read(..) | Op::Const(_) | Op::Cast(_) | Op::Binary(Binary::Sub, ..));
        roles.streamed.format == Format::Integers
            && self.body.ops().all(|(scalar, op)| !cone[scalar] || in_place(op))
    }

    /// The most rows for which a tile of so many vectors has registers.
    fn most_rows(&self, roles: &Contraction, vectors: i64) -> i64 {
        if roles.is_crossed() {
            let held = if self.loads_for_each_row(vectors as f64) { 0 } else { 2 * vectors };
            let spare = Contraction::CROSSING_REGISTERS as i64;
            let each_row = vectors + 2 * i64::from(self.machine.loads_early);
            return ((i64::from(self.machine.vector_registers) - held - spare) / each_row).min(TALLEST);
        }
        let cone = self.body.cone([roles.streamed.term, roles.broadcast.term]);
        // A 16-bit float is widened as it is loaded, into the same register.
        let is_widening = |op: &Op| roles.streamed.format == Format::Half && matches!(op, Op::Cast(_));
        // Only the tiles at a border test for its padding.
        let is_padded = matches!(self.body.op(roles.broadcast.term), Op::When { .. })
            && roles.broadcast.format == Format::Plain;
        let is_free =
            |op: &Op| is_widening(op) || (is_padded && matches!(op, Op::When { .. } | Op::Const(_)));
        let steps = self.body.ops().filter(|&(scalar, op)| cone[scalar] && !is_free(op)).count();
        let has_formula = steps > 2 && !self.centres(roles);
        if self.machine.loads_early && roles.blocks.is_empty() && roles.fold(self.body).bytes().is_some() {
            // Each word is one load. Any variant may have to widen them, and keeps a register for the product.
            return (i64::from(self.machine.vector_registers) - vectors - 1) / (vectors + 1);
        }
        // For the broadcast element, for a product that is not fused, and for a formula's steps.
        let spare = 1 + i64::from(!self.machine.fma) + 2 * i64::from(has_formula);
        let accumulators = if roles.blocks.is_empty() { vectors } else { 2 * vectors };
        let registers = i64::from(self.machine.vector_registers);
        let rows = match self.factors(roles) {
            // With early loads, the register for the broadcast element becomes one for each row.
            Factors::Broadcast if self.machine.loads_early => {
                (registers - vectors - spare + 1) / (accumulators + 1)
            }
            Factors::Broadcast => (registers - vectors - spare) / accumulators,
            // Two columns are multiplied while the next two are loaded, for the sake of cores that run in order.
            Factors::ByLane => (registers - (1 + spare).max(4)) / (accumulators + 1),
            Factors::Matrices => (registers - 1 - spare) / (accumulators + 1),
        };
        rows.min(TALLEST)
    }

    /// Whether a crossed tile of so many vectors leaves the streamed words in memory, as they would crowd its rows out.
    fn loads_for_each_row(&self, vectors: f64) -> bool {
        self.machine.memory_operands && 2.0 * vectors >= f64::from(self.machine.vector_registers) / 2.0
    }

    /// Whether the `rows` lie a variable distance apart, or else crowd one cache set in a tile that is not `alone`.
    fn has_awkward_rows(&self, roles: &Contraction, rows: Axis, alone: bool) -> bool {
        let cone = self.body.cone([roles.broadcast.term]);
        let set_distance = i64::from(self.machine.costs.set_distance);
        self.body.reads().filter(|(read, ..)| cone[*read]).any(|(read, _, address)| {
            let distance = address.stride(rows).and_then(|stride| stride.as_const());
            let bytes = distance.map(|elements| elements * self.body.dtype(read).bytes() as i64);
            bytes.is_none_or(|bytes| !alone && bytes != 0 && bytes % set_distance == 0)
        })
    }

    /// A small tile needs more steps in each iteration to hide the loop's own instructions.
    fn unroll(&self, roles: &Contraction, vector: Vectors) -> u8 {
        let depth = roles.fold(self.body).axes.last().and_then(|&axis| self.body.extents[axis].as_const());
        let is_small = !self.machine.has_many_registers();
        let is_by_blocks = self.factors(roles) != Factors::Broadcast;
        match depth {
            _ if self.machine.loads_early => 1,
            Some(depth @ ..=SHORT_SUM) => depth.max(1) as u8,
            _ if roles.is_crossed() => 4,
            Some(depth) if is_by_blocks && depth % (2 * BLOCK_WORDS) == 0 => 2 * BLOCK_WORDS as u8,
            _ if is_by_blocks => BLOCK_WORDS as u8,
            Some(LONG_SUM..) if is_small => 8,
            Some(LONG_SUM..) => 4,
            _ if is_small || vector.count == 1 => 4,
            _ => 2,
        }
    }

    pub(super) fn step_cycles(&self, roles: &Contraction, vector: Vectors, jam: Option<Jam>) -> f64 {
        let rows = jam.map_or(1.0, |jam| self.rows_along(jam.axis));
        let tiles = (rows / f64::from(jam.map_or(1, |jam| jam.count))).ceil();
        let factors = self.factors(roles);
        let unit = if factors == Factors::Matrices { 2.0 } else { 1.0 };
        let units = if factors == Factors::Matrices { (rows / unit).ceil() } else { rows };
        let height = (units / tiles).floor();
        let heights = [
            Tiles { count: units % tiles, size: unit * (height + 1.0) },
            Tiles { count: tiles - units % tiles, size: unit * height },
        ];
        let columns = self.size([vector.axis]);
        let full = vector.width() as f64;
        let rest = columns % full;
        let widths = [
            Tiles { count: (columns / full).floor(), size: full },
            Tiles { count: rest.min(1.0), size: rest },
        ];
        let unpacks = !roles.blocks.is_empty() || roles.streamed.format == Format::Half;
        let mut cycles = 0.0;
        for across in widths {
            let vectors = (across.size / f64::from(vector.lanes)).ceil();
            for down in heights {
                let each = match roles.is_crossed() {
                    true => self.crossed_tile_cycles(down.size, vectors),
                    false => self.tile_cycles(down.size, vectors, unpacks, factors),
                };
                cycles += across.count * down.count * each;
            }
        }
        cycles
    }

    /// One step of one tile, with a multiplication and three additions for each accumulator. Nothing waits long
    /// for those, and its loads into registers compete with them to be issued.
    fn crossed_tile_cycles(&self, rows: f64, vectors: f64) -> f64 {
        let costs = &self.machine.costs;
        let arithmetic = rows * vectors * costs.integer_cycles(1, 3);
        let loads = 2.0 * (rows + if self.loads_for_each_row(vectors) { 0.0 } else { vectors });
        let stream =
            2.0 * vectors * f64::from(self.machine.vector_bits / 8) / f64::from(costs.near_bandwidth);
        let stalls = costs.tiles.friction * (stream - arithmetic / 3.0).max(0.0);
        arithmetic + stalls + costs.tiles.each_load * loads + costs.tiles.each_step
    }

    /// One step of one tile. An operand that it `unpacks` costs as much as another row.
    fn tile_cycles(&self, rows: f64, vectors: f64, unpacks: bool, factors: Factors) -> f64 {
        let costs = &self.machine.costs;
        let pipes = f64::from(costs.pipes);
        let products = (rows + f64::from(u8::from(unpacks))) * vectors;
        let steps_in_load = BLOCK_WORDS as f64;
        // A matrix does two steps, and takes a shuffle for two rows.
        let (instructions, row_loads) = match factors {
            Factors::Broadcast => (products, rows),
            Factors::ByLane => (products, rows / steps_in_load),
            Factors::Matrices => ((products + rows / 2.0) / 2.0, rows / steps_in_load),
        };
        let arithmetic = instructions / pipes;
        let loads = (row_loads + vectors) / pipes * costs.tiles.load_crowding;
        let stream = vectors * f64::from(self.machine.vector_bits / 8) / f64::from(costs.near_bandwidth);
        let waiting =
            f64::from(costs.latency) * NO_SLACK / if factors == Factors::Matrices { 2.0 } else { 1.0 };
        let limit = [arithmetic, loads, waiting, stream].into_iter().fold(0.0, f64::max);
        // A stream begins to hold the arithmetic up at about half of its own limit.
        let stalls = costs.tiles.friction * (stream - arithmetic / 2.0).max(0.0);
        limit + (stalls + costs.tiles.each_load * (row_loads + vectors) + costs.tiles.each_step)
    }
}
