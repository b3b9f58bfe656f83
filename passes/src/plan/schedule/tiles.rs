//! The register tiles of maps, reductions and windows.
//!
//! A tile needs enough independent work to keep the pipes busy, and no more than the registers hold.

use olc_ir::plan::{Jam, Op, Schedule, Store, Vectors};
use olc_ir::scalar::{Fold, FoldKind, Scalar};
use olc_ir::{Axis, Expr};

use super::Problem;
use super::cycles::Along;
use crate::estimate;
use crate::plan::vectors::channels;

/// The instructions at each point of a light body, and of one that has independent work enough in itself.
const LIGHT: f64 = 12.0;
const HEAVY: f64 = 50.0;
/// The instructions of a scalar body that hide the wait for its previous step.
const HIDES_WAITING: f64 = 16.0;
/// The vectors, or the scalars, that are worked out side by side where little else limits them.
const SIDE_BY_SIDE: u8 = 4;
/// The most terms of a fold that is taken as a window.
const MOST_TAPS: i64 = 128;
/// The most queries that are jammed while vectors run along the sum.
const MOST_JAMMED_QUERIES: i64 = 4;

/// A tile before it is fitted to its axis.
struct Shape {
    vectors: u8,
    jam: Option<Jam>,
}

impl Shape {
    fn row(vectors: u8) -> Self {
        Self { vectors, jam: None }
    }

    fn block(vectors: u8, axis: Axis, count: u8) -> Self {
        Self { vectors, jam: Some(Jam { axis, count }) }
    }
}

impl Problem<'_> {
    /// A serial schedule with no blocks, and with vectors `along` an axis or none.
    pub(super) fn register_tile(&self, along: Option<Along>) -> Schedule {
        let body = self.body;
        let mut schedule = Schedule { unroll: 1, order: body.axes.clone(), ..Schedule::default() };
        let Some(Along { axis, lanes }) = along else {
            let waits = self.is_chained() && estimate::body_instructions(body) < HIDES_WAITING;
            schedule.jam =
                self.other_axis(None).filter(|_| waits).map(|axis| Jam { axis, count: SIDE_BY_SIDE });
            return schedule;
        };
        let whole = |extent: i64| (extent as u64).div_ceil(lanes.into()).clamp(1, u8::MAX.into()) as u8;
        let most = body.extents[axis].as_const().map_or(u8::MAX, whole);
        let shape = match body.folds().last() {
            last if let Some(channels) = self.channels(axis, last.map(|(_, fold)| fold)) => {
                let is_light = self.work() * f64::from(channels.count) <= 2.0 * LIGHT;
                Shape { vectors: if is_light { 2 } else { 1 }, jam: Some(channels) }
            }
            None => self.map_tile(axis, lanes),
            Some((_, fold)) if let Some(queries) = self.few_queries(fold, axis) => {
                schedule.order.sort_by_key(|&axis| axis == queries.axis);
                Shape { vectors: 2, jam: Some(queries) }
            }
            Some((_, fold)) if !body.axes.contains(&axis) => self.reduction_tile(fold, axis),
            Some((_, fold)) => {
                let width = fold.axes.last().and_then(|&axis| body.extents[axis].as_const());
                schedule.unroll = width
                    .filter(|&width| width <= Schedule::MAX_WINDOW)
                    .map_or(1, |width| width.max(1) as u8);
                self.window_tile(fold, axis, most)
            }
        };
        Schedule {
            vector: Some(Vectors { axis, lanes, count: shape.vectors.min(most) }),
            jam: shape.jam,
            ..schedule
        }
    }

    /// The instructions at each point, with a store as two.
    fn work(&self) -> f64 {
        estimate::body_instructions(self.body) + 2.0 * self.body.stores.len() as f64
    }

    /// Whether each step waits for the one before, as in a fold or a running sum.
    fn is_chained(&self) -> bool {
        let body = self.body;
        let runs_on = body.axes.last().is_some_and(|&axis| self.sequential.contains(axis))
            && body.reads().any(|(_, buffer, _)| buffer == body.stores[0].target);
        runs_on || body.folds().next().is_some()
    }

    /// The innermost axis beside `vector` whose positions can be worked out together.
    fn other_axis(&self, vector: Option<Axis>) -> Option<Axis> {
        let usable = |&axis: &Axis| {
            Some(axis) != vector && !self.sequential.contains(axis) && self.body.extents[axis] != 1
        };
        self.body.axes.iter().rev().copied().find(usable)
    }

    /// A square where a read is to be transposed, and otherwise a row that is longer the lighter the work.
    fn map_tile(&self, axis: Axis, lanes: u8) -> Shape {
        let body = self.body;
        let transposed = body.reads().find_map(|(read, ..)| self.transposes_with(read, axis));
        if let Some(other) = transposed.filter(|_| !self.is_narrow(Along { axis, lanes })) {
            return Shape::block(1, other, lanes);
        }
        if let Some(rows) = self.other_axis(Some(axis)).filter(|&rows| self.overlaps_along(rows)) {
            return Shape::block(self.packed_vectors(axis, lanes), rows, SIDE_BY_SIDE);
        }
        // Between narrow lanes, a cast is no instruction of its own.
        let is_free = |(_, op): &(_, &Op)| matches!(op, Op::Cast(_)) && self.is_narrow(Along { axis, lanes });
        let vectors = match self.work() - body.ops().filter(is_free).count() as f64 {
            ..=LIGHT => SIDE_BY_SIDE,
            ..=HEAVY => SIDE_BY_SIDE / 2,
            _ => return Shape::row(1),
        };
        Shape::row(vectors.max(self.packed_vectors(axis, lanes)))
    }

    /// The most vectors along `axis` that one store takes.
    fn packed_vectors(&self, axis: Axis, lanes: u8) -> u8 {
        let body = self.body;
        let lane_bytes = self.machine.lanes(1) / usize::from(lanes);
        let is_row = |store: &&Store| store.index.stride(axis).is_some_and(|stride| stride == 1);
        let stored = body.stores.iter().filter(is_row).map(|store| body.dtype(store.value));
        stored.map(|dtype| channels::packed_together(self.machine, lane_bytes, dtype) as u8).fold(1, u8::max)
    }

    /// Whether a map is a small stencil, of whose reads the next of its `rows` makes more than half again.
    fn overlaps_along(&self, rows: Axis) -> bool {
        let body = self.body;
        let reads: Vec<_> = body
            .reads()
            .filter(|(.., address)| address.uses(rows))
            .map(|(_, buffer, address)| (buffer, address))
            .collect();
        let is_shared = |&&(buffer, address): &&(_, &Expr)| {
            reads.contains(&(buffer, &address.at(rows, &(Expr::from(rows) + 1))))
        };
        self.work() <= HEAVY && !body.is_update() && 2 * reads.iter().filter(is_shared).count() > reads.len()
    }

    /// All the channels of a pixel, if vectors along `axis` take them apart or put them together.
    fn channels(&self, axis: Axis, fold: Option<&Fold>) -> Option<Jam> {
        let body = self.body;
        if !body.axes.contains(&axis) || fold.is_some_and(|fold| fold.kind.is_dot()) {
            return None;
        }
        let dependence = body.dependence();
        let is_apart = |address: &&Expr| {
            let is_looked_up = dependence.of_exprs([&address.at(axis, &Expr::ZERO)]).contains(axis);
            is_looked_up || address.stride(axis).is_some_and(|stride| channels::is_interleaved(&stride))
        };
        let addresses =
            body.stores.iter().map(|store| &store.index).chain(body.reads().map(|(.., address)| address));
        let mut axes = addresses.filter(is_apart).filter_map(|address| channels::axis_of(body, address));
        let own = axes.find(|&own| own != axis && !self.sequential.contains(own))?;
        Some(Jam { axis: own, count: body.extents[own].as_const()? as u8 })
    }

    /// The queries, if they are few, that a stage of attention multiplies along `axis` by any number of keys.
    /// Taken together, they load each key once.
    fn few_queries(&self, fold: &Fold, axis: Axis) -> Option<Jam> {
        let body = self.body;
        let &[queries, keys] = &body.axes[..] else { return None };
        let count =
            body.extents[queries].as_const().filter(|count| (2..=MOST_JAMMED_QUERIES).contains(count))?;
        let applies = self.queries.contains(queries)
            && fold.kind.is_dot()
            && fold.axes == [axis]
            && body.extents[keys].as_const().is_none();
        applies.then_some(Jam { axis: queries, count: count as u8 })
    }

    /// For vectors along a fold's own axis. Several rows share the joining of their lanes.
    fn reduction_tile(&self, fold: &Fold, axis: Axis) -> Shape {
        /// A vector of an extreme's terms has two accumulators, and several masks on the way to them.
        const REGISTERS_OF_A_SEARCH: u8 = 8;
        if matches!(fold.kind, FoldKind::Arg { .. }) && fold.axes == [axis] {
            return Shape::row(self.machine.vector_registers / REGISTERS_OF_A_SEARCH);
        }
        match self.other_axis(Some(axis)).filter(|_| self.work() <= LIGHT) {
            Some(rows) => Shape::block(SIDE_BY_SIDE / 2, rows, SIDE_BY_SIDE),
            None => Shape::row(SIDE_BY_SIDE),
        }
    }

    /// Whether `fold` multiplies two operands that both lie along `axis`, as a depthwise convolution across channels
    /// does. Its steps need no registers of their own, and wait for each other unless there are many sums.
    fn multiplies_vectors(&self, fold: &Fold, axis: Axis) -> bool {
        let is_vector =
            |&term: &Scalar| matches!(self.body.op(term), Op::Read(_, address) if address.uses(axis));
        fold.kind == FoldKind::DOT && fold.terms.iter().all(is_vector)
    }

    /// Whether `fold` is a long one over rows of its own at each position of `other`, as a part of a sum is.
    fn are_apart(&self, fold: &Fold, other: Axis) -> bool {
        let body = self.body;
        let &[along] = &fold.axes[..] else { return false };
        let Op::Read(_, address) = body.op(fold.terms[0]) else { return false };
        let whole = address.stride(along).map(|stride| stride * &body.extents[along]);
        self.size([along]) > Schedule::MAX_WINDOW as f64 && whole.is_some() && whole == address.stride(other)
    }

    /// Whether each position of `other` looks up where its window is, so that no two are known to overlap.
    fn is_looked_up(&self, fold: &Fold, other: Axis) -> bool {
        let body = self.body;
        let dependence = body.dependence();
        let inside = body.cone(fold.terms.iter().copied());
        let mut indices =
            body.reads().filter(|(read, ..)| inside[*read]).flat_map(|(read, ..)| body.op(read).operands());
        indices.any(|index| dependence.of(index).contains(other))
    }

    /// For a fold in each lane, along an axis that has at `most` so many vectors.
    fn window_tile(&self, fold: &Fold, axis: Axis, most: u8) -> Shape {
        let taps = self.body.volume(fold.axes.iter().copied()).as_const();
        // The steps of a loop share no loads, and a long line of taps stays a loop.
        let is_line = fold.axes.len() == 1 && !fold.kind.is_dot();
        let most_taps = if is_line { Schedule::MAX_WINDOW } else { MOST_TAPS };
        let is_window = fold.kind != FoldKind::Iterate && taps.is_some_and(|taps| taps <= most_taps);
        let accumulators = self.machine.costs.pipes * self.machine.costs.latency;
        match self.other_axis(Some(axis)) {
            // Neighbouring windows overlap, so a row of them shares its loads.
            Some(other) if is_window && !self.are_apart(fold, other) && !self.is_looked_up(fold, other) => {
                let count = if self.machine.has_many_registers() {
                    2 * SIDE_BY_SIDE
                } else if self.multiplies_vectors(fold, axis) {
                    accumulators + self.machine.costs.pipes
                } else {
                    SIDE_BY_SIDE
                };
                Shape::block(1, other, count)
            }
            _ if self.work() > LIGHT => Shape::row(SIDE_BY_SIDE),
            Some(other) if 2 * usize::from(most) <= accumulators.into() => {
                Shape::block(most, other, accumulators / most)
            }
            _ => Shape::row(accumulators),
        }
    }
}
