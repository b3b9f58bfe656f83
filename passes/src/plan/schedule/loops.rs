//! Cuts an axis into runs of equal register tiles, and shares those between blocks.
//!
//! A fixed axis gets tiles of at most two sizes, one apart, rather than a thin tail. Tiles that reach into a border
//! are peeled off, so that the rest need no guards, and have no clamps, mirrors or wraps in their addresses.

use std::ops::Range;

use olc_ir::plan::{Blocks, Body, Loop, Nest, Op, Piece, Run, Schedule, Vectors};
use olc_ir::scalar::AxisSet;
use olc_ir::{Atom, Axis, Costs, Expr, Func, Ranges};

use crate::plan::borders::{Borders, Limit, Sample, Samples};
use crate::plan::vectors::rows;

/// The most tiles at either end of an axis that get code of their own.
const MAX_BORDER: i64 = 4;

/// The heights of the tiles that take what is left of an open axis.
const TAILS: [i64; 4] = [8, 4, 2, 1];

/// Borders are thin if an axis is this many times as long as they are together.
const THIN: i64 = 4;

/// The part of an axis in which the guards that vary with it alone hold, at every step of a fold.
struct Interior {
    /// The guards that hold from some position on, and those that hold before one.
    lower: Side,
    upper: Side,
    /// The two edges, but no further out than the ends of the axis.
    start: Expr,
    end: Expr,
    /// Whether the body has any of the guards itself, beside those that its pieces need.
    is_guarded: bool,
}

#[derive(Default)]
struct Side {
    guards: Vec<Expr>,
    /// Where they all begin to hold, or the first of them stops.
    edge: Option<Expr>,
}

fn run(start: impl Into<Expr>, count: impl Into<Expr>, size: i64, inner: bool) -> Run {
    Run {
        start: start.into(),
        count: count.into(),
        size,
        ragged: false,
        positions: None,
        inner,
        guards: Vec::new(),
    }
}

/// The nest has its schedule and its microkernels.
pub fn along(nest: &Nest, borders: &Borders, samples: &Samples, costs: &Costs, axis: Axis) -> Loop {
    let Nest { body, schedule, .. } = nest;
    let extent = &body.extents[axis];
    let vector = schedule.vector.filter(|vector| vector.axis == axis);
    let jam = schedule.jam.filter(|jam| jam.axis == axis);
    let is_tiled = vector.is_some() || jam.is_some();
    let interior = Interior::of(body, borders, axis, is_tiled);
    let has_long_rows = vector.is_none() && rows::are_long(body, schedule);
    if has_long_rows && !is_tiled && !interior.is_guarded {
        // The clamps of a whole row cost nothing beside it.
        let runs = vec![run(0, extent, 1, true)];
        return cut(Loop { axis, runs, guards: Vec::new(), pieces: Vec::new(), blocks: None }, schedule);
    }
    let is_large_map = body.main_fold().is_none() && body.ops().count() > costs.most_peeled.into();
    if is_large_map && !is_tiled && interior.is_guarded && borders.along(axis).next().is_none() {
        let runs = vec![run(0, extent, 1, false)];
        return cut(Loop { axis, runs, guards: Vec::new(), pieces: Vec::new(), blocks: None }, schedule);
    }
    let size = vector.map_or(jam.map_or(1, |jam| jam.count.into()), |vector| vector.width());
    let is_thin = interior.has_borders() && interior.has_thin_borders(extent, &samples.middle);
    let mut runs = match ([extent, &interior.start, &interior.end].map(Expr::as_const), vector) {
        ([Some(extent), Some(start), Some(end)], _) => {
            // Code of its own decides a tile's guards, and the shuffles of its lanes.
            let most_apart = if interior.is_guarded || vector.is_some() { MAX_BORDER } else { 0 };
            let fixed = Fixed { interior: start..end, most_apart };
            match jam.is_some() && size % 2 == 0 && nest.takes_matrices() {
                true => fixed.runs_of_pairs(extent, size),
                false => fixed.runs(extent, size, vector.is_none()),
            }
        }
        (_, Some(vector)) if is_thin => {
            with_head_and_foot(extent, Tiles::Vectors(vector), &interior, samples)
        }
        (_, Some(vector)) => {
            let is_product = body.main_fold().is_some_and(|fold| fold.kind.is_dot());
            unpeeled_vectors(extent, vector, is_product, !interior.has_borders())
        }
        (_, None) if has_long_rows && size > 1 => whole_rows(extent, size, &interior),
        (_, None) if is_thin && size > 1 => with_head_and_foot(extent, Tiles::Rows(size), &interior, samples),
        (_, None) => open_runs(extent, Tiles::Rows(size), &interior),
    };
    runs.retain(|run| run.count != 0);
    let pieces: Vec<Piece> = borders.along(axis).map(|border| border.piece.clone()).collect();
    let guards = [interior.lower.guards, interior.upper.guards].concat();
    cut(Loop { axis, runs, guards, pieces, blocks: None }, schedule)
}

/// A loop with the blocks that `schedule` gives it.
fn cut(uncut: Loop, schedule: &Schedule) -> Loop {
    let block = schedule.blocks.iter().find(|block| block.axis == uncut.axis);
    Loop { blocks: block.map(|block| blocks(uncut.axis, uncut.tiles(), block.tiles.into())), ..uncut }
}

/// Blocks of at most `most` of the `tiles`, which differ by at most one.
fn blocks(axis: Axis, tiles: Expr, most: i64) -> Blocks {
    let count = tiles.div_ceil(most);
    let edge = |block: Expr| if most == 1 { block } else { (block * &tiles).div_floor(&count) };
    Blocks {
        first: edge(axis.into()),
        end: edge(Expr::from(axis) + 1),
        most: tiles.as_const().map_or(most.into(), |_| tiles.div_ceil(&count)),
        count,
    }
}

impl Interior {
    /// A fold's guards on an axis that is not `tiled` become the fold's bounds, and are left out.
    fn of(body: &Body, borders: &Borders, axis: Axis, tiled: bool) -> Self {
        let others = AxisSet::of(body.axes.iter().copied().filter(|&other| other != axis));
        let guarded = body
            .ops()
            .filter(|(_, op)| matches!(op, Op::When { .. }) || (tiled && matches!(op, Op::Fold(_))));
        let own =
            guarded.flat_map(|(_, op)| op.exprs()).chain(body.stores.iter().flat_map(|store| &store.guards));
        let is_foreign = |atom: &Atom| match atom {
            Atom::Axis(other) => others.contains(*other),
            _ => matches!(atom, Atom::Scalar(_)),
        };
        let mut interior = Self {
            lower: Side::default(),
            upper: Side::default(),
            start: Expr::ZERO,
            end: body.extents[axis].clone(),
            is_guarded: false,
        };
        let ranges = body.ranges();
        let add = |interior: &mut Self, guard: &Expr| {
            if let Some(limit) = Limit::of(guard, axis, &ranges) {
                interior.add(guard, &limit);
            }
        };
        own.filter(|guard| !guard.any(&mut |atom| is_foreign(atom)))
            .for_each(|guard| add(&mut interior, guard));
        interior.is_guarded = interior.has_borders();
        borders.along(axis).flat_map(|border| &border.guards).for_each(|guard| add(&mut interior, guard));
        interior
    }

    fn add(&mut self, guard: &Expr, limit: &Limit) {
        if limit.slope > 0 {
            self.start = self.start.at_least(limit.edge());
            self.lower.add(guard, limit.edge(), Func::Max);
        } else if limit.slope < 0 {
            self.end = self.end.at_most(limit.edge());
            self.upper.add(guard, limit.edge(), Func::Min);
        }
    }

    fn has_borders(&self) -> bool {
        self.lower.edge.is_some() || self.upper.edge.is_some()
    }

    fn has_thin_borders(&self, extent: &Expr, middle: &Sample) -> bool {
        middle.size(&(extent - &self.end + &self.start)).saturating_mul(THIN) <= middle.size(extent)
    }
}

impl Side {
    /// `inward` picks the edge that binds, of two.
    fn add(&mut self, guard: &Expr, edge: Expr, inward: Func) {
        if !self.guards.contains(guard) {
            self.guards.push(guard.clone());
            self.edge =
                Some(self.edge.iter().fold(edge, |new, old| Ranges::default().call(inward, &new, old)));
        }
    }
}

/// The register tiles along an open axis.
#[derive(Clone, Copy)]
enum Tiles {
    Vectors(Vectors),
    /// So many positions, one after another.
    Rows(i64),
}

impl Tiles {
    /// The positions of the smallest tile.
    fn unit(self) -> i64 {
        if let Self::Vectors(vector) = self { vector.lanes.into() } else { 1 }
    }

    /// Those of one that lies across a border. A single row has too few accumulators, and takes about as long as many.
    fn across(self) -> i64 {
        match self {
            Self::Vectors(vector) => vector.lanes.into(),
            Self::Rows(rows) => rows,
        }
    }

    /// Inner tiles for the `left` positions from `start`: whole ones as long as they fit, and then ever smaller.
    fn inner(self, mut start: Expr, mut left: Expr) -> Vec<Run> {
        let (whole, tails) = match self {
            Self::Vectors(vector) => (vector.width(), vec![self.unit()]),
            Self::Rows(rows) => (rows, TAILS.into()),
        };
        let mut runs = Vec::new();
        for size in [whole].into_iter().chain(tails.into_iter().filter(|&tail| tail < whole)) {
            let tiles = run(start, left.div_floor(size), size, true);
            start = tiles.end();
            left = left.modulo(size);
            runs.push(tiles);
        }
        let last = run(start, left.at_most(1), self.unit(), true);
        runs.push(Run { ragged: true, positions: Some(left), ..last });
        runs
    }

    /// The smallest tiles, for the `left` positions from `start` to the end of the axis.
    fn rest(self, start: Expr, left: &Expr) -> Run {
        Run { ragged: self.unit() > 1, ..run(start, left.div_ceil(self.unit()), self.unit(), false) }
    }
}

/// The runs of an open axis of vectors, whose whole tiles may be `inner`. A tile of one vector has too few sums to keep
/// a product's pipes busy, so that takes pairs while it can.
fn unpeeled_vectors(extent: &Expr, vector: Vectors, is_product: bool, inner: bool) -> Vec<Run> {
    let tiles = Tiles::Vectors(vector);
    let pair = Some(2 * tiles.unit()).filter(|&pair| is_product && pair < vector.width());
    let mut runs = Vec::new();
    let mut start = Expr::ZERO;
    let mut left = extent.clone();
    for size in [vector.width()].into_iter().chain(pair) {
        let whole = run(start, left.div_floor(size), size, inner);
        start = whole.end();
        left = left.modulo(size);
        runs.push(whole);
    }
    runs.push(tiles.rest(start, &left));
    runs
}

/// The runs of an open axis whose borders, if it has any, take one position at a time.
fn open_runs(extent: &Expr, tiles: Tiles, interior: &Interior) -> Vec<Run> {
    let start = interior.start.at_most(extent).at_least(0);
    let left = (interior.end.at_most(extent) - &start).at_least(0);
    let reached = &start + &left;
    let near = run(0, &start, 1, false);
    let far = interior.has_borders().then(|| tiles.rest(reached.clone(), &(extent - &reached).at_least(0)));
    [near].into_iter().chain(tiles.inner(start, left)).chain(far).collect()
}

/// The runs of an open axis of long rows. A single one is about as quick, and so takes all that whole tiles leave.
fn whole_rows(extent: &Expr, size: i64, interior: &Interior) -> Vec<Run> {
    let start = interior.start.at_most(extent).at_least(0);
    let left = (interior.end.at_most(extent) - &start).at_least(0);
    let whole = run(&start, left.div_floor(size), size, true);
    let rest = run(whole.end(), extent - whole.end(), 1, false);
    vec![run(0, start, 1, false), whole, rest]
}

/// The runs of an open axis with a tile across each border: its head and its foot.
///
/// Each of the two lies at a fixed distance from its edge of the interior. So its guards and its shuffles on that
/// side are decided when compiling, as those of a fixed axis are, and the guards on the other side hold in it. The
/// smallest tiles take whatever is left of a border, and all of an axis that is too short for the two.
fn with_head_and_foot(extent: &Expr, tiles: Tiles, interior: &Interior, samples: &Samples) -> Vec<Run> {
    let size = tiles.across();
    let unit = tiles.unit();
    let mut runs = Vec::new();
    // Where the inner tiles start, if there are any.
    let mut first = Expr::ZERO;
    if let Some(edge) = &interior.lower.edge {
        let start = edge - samples.first.size(edge).max(1);
        let count = if_all_hold([&interior.end - size, start.clone(), -&start]);
        let covered = &count * size;
        runs.push(Run { guards: interior.upper.guards.clone(), ..run(start, count, size, false) });
        if matches!(edge.as_const(), Some(edge) if (1..=size).contains(&edge)) {
            first = size.into();
        } else {
            let units = interior.start.div_ceil(unit).at_least(covered.div_floor(unit));
            let count = units.at_most(extent.div_floor(unit)) - covered.div_floor(unit);
            runs.push(run(covered, count, unit, false));
            first = units * unit;
        }
    }
    let mut end = extent.clone();
    let foot = interior.upper.edge.as_ref().map(|edge| {
        let beyond = samples.last.size(&(extent - edge)).clamp(1, size);
        let start = edge + beyond - size;
        let count = if_all_hold([extent - edge - beyond, &start - &first]);
        end = end.at_most(edge - &count * (size - beyond));
        Run { guards: interior.lower.guards.clone(), ..run(start, count, size, false) }
    });
    let left = (end - &first).at_least(0);
    let reached = runs.iter().chain(&foot).map(|run| &run.count * run.size).sum::<Expr>() + &left;
    runs.extend(tiles.inner(first, left));
    runs.extend(foot);
    runs.push(tiles.rest(reached.clone(), &(extent - reached)));
    runs
}

/// 1 if none of `conditions` is negative, and else 0.
fn if_all_hold<const N: usize>(conditions: [Expr; N]) -> Expr {
    conditions.into_iter().fold(Expr::ONE, |least, condition| least.at_most(condition + 1)).at_least(0)
}

/// An axis whose extent and interior are numbers.
struct Fixed {
    interior: Range<i64>,
    /// The most tiles of a border that each get a run.
    most_apart: i64,
}

impl Fixed {
    /// Tiles of at most `most` positions, which differ by at most one if they are to be `even`.
    fn runs(&self, extent: i64, most: i64, even: bool) -> Vec<Run> {
        let tiles = (extent + most - 1) / most;
        let is_evened = even && tiles > 0;
        let size = if is_evened { (extent + tiles - 1) / tiles } else { most };
        let large = if is_evened { (extent - 1) % tiles + 1 } else { extent / most };
        let small = tiles - large;
        let split = size * large;
        let mut runs = self.with_borders(0, large, size);
        runs.extend(self.with_borders(split, small, (extent - split) / small.max(1)));
        runs
    }

    /// Tiles of at most `most` rows that differ by at most a pair. Only the last can have a row that is left over.
    fn runs_of_pairs(&self, extent: i64, most: i64) -> Vec<Run> {
        let pairs = (extent + 1) / 2;
        let tiles = (2 * pairs + most - 1) / most;
        let height = |tile: i64| {
            2 * ((pairs + tiles - 1 - tile) / tiles) - if tile == tiles - 1 { extent % 2 } else { 0 }
        };
        let large = if tiles > 0 { (pairs - 1) % tiles + 1 } else { 0 };
        let whole = tiles - extent % 2;
        let mut runs = Vec::new();
        let mut start = 0;
        for equal in [0..large.min(whole), large.min(whole)..whole, whole..tiles]
            .into_iter()
            .filter(|own| !own.is_empty())
        {
            let count = equal.end - equal.start;
            runs.extend(self.with_borders(start, count, height(equal.start)));
            start += count * height(equal.start);
        }
        runs
    }

    /// The runs for `count` tiles of `size` from `start`, with those apart that leave the interior.
    fn with_borders(&self, start: i64, count: i64, size: i64) -> Vec<Run> {
        if count == 0 {
            return Vec::new();
        }
        let first = (self.interior.start - start + size - 1).div_euclid(size).clamp(0, count);
        let end = (self.interior.end - start).div_euclid(size).clamp(first, count);
        let whole =
            |tiles: Range<i64>, inner| run(start + tiles.start * size, tiles.end - tiles.start, size, inner);
        let border = |tiles: Range<i64>| match tiles.end - tiles.start > self.most_apart {
            true => vec![whole(tiles, false)],
            false => tiles.map(|tile| whole(tile..tile + 1, false)).collect(),
        };
        [border(0..first), vec![whole(first..end, true)], border(end..count)].concat()
    }
}
