//! Cuts an axis into runs of equal register tiles. Each run gets code of its own.
//!
//! A fixed axis gets tiles of at most two sizes, one apart, rather than a thin tail. Tiles that
//! reach into a convolution's padding are split off, so that the rest need no guards.

use olc_ir::graph::{AxisSet, Compute};
use olc_ir::{Atom, Axis, Expr};

use super::Schedule;

/// The most tiles at either end of an axis that get code of their own.
const MAX_BORDER: i64 = 4;

#[derive(Clone, Debug)]
pub struct Run {
    pub start: Expr,
    /// The number of tiles.
    pub count: Expr,
    /// The positions in each.
    pub size: i64,
    /// Whether the last tile may reach past the end of the axis, by a number that only a run decides.
    pub ragged: bool,
    /// Whether [`Tiling::guards`] hold throughout.
    pub inside: bool,
}

#[derive(Clone, Debug)]
pub struct Tiling {
    pub runs: Vec<Run>,
    /// The guards that vary with no other axis of the index space.
    pub guards: Vec<Expr>,
}

impl Run {
    fn new(start: impl Into<Expr>, count: impl Into<Expr>, size: i64, inside: bool) -> Self {
        Self { start: start.into(), count: count.into(), size, ragged: false, inside }
    }

    fn end(&self) -> Expr {
        &self.start + &self.count * self.size
    }
}

impl Tiling {
    pub fn new(compute: &Compute, schedule: &Schedule, axis: Axis) -> Self {
        let extent = &compute.extents[axis];
        let vector = schedule.vector.filter(|vector| vector.axis == axis);
        let jam = schedule.jam.filter(|jam| jam.axis == axis);
        let (guards, low, high) = interior(compute, axis, vector.is_some() || jam.is_some());
        let size = vector.map_or(jam.map_or(1, |jam| jam.count.into()), |vector| {
            i64::from(vector.lanes) * i64::from(vector.count)
        });
        let mut runs = match (extent.as_const(), low.as_const(), high.as_const(), vector) {
            (Some(extent), Some(low), Some(high), _) => fixed_runs(extent, size, vector.is_none(), low..high),
            (.., Some(vector)) => {
                let whole = Run::new(0, extent.div_floor(size), size, guards.is_empty());
                let lanes = i64::from(vector.lanes);
                let rest = Run {
                    ragged: true,
                    ..Run::new(whole.end(), extent.modulo(size).div_ceil(lanes), lanes, false)
                };
                vec![whole, rest]
            }
            _ => {
                let low = low.at_most(extent).at_least(0);
                let mut runs = vec![Run::new(0, &low, 1, false)];
                let mut left = (high.at_most(extent) - &low).at_least(0);
                // With borders, the few positions that are left over join the far one.
                let smaller =
                    [8, 4, 2, 1].into_iter().filter(|&rest| rest < size && (guards.is_empty() || rest == 4));
                for size in [size].into_iter().chain(smaller) {
                    runs.push(Run::new(runs[runs.len() - 1].end(), left.div_floor(size), size, true));
                    left = left.modulo(size);
                }
                let end = runs[runs.len() - 1].end();
                runs.extend(
                    (!guards.is_empty()).then(|| Run::new(&end, (extent - &end).at_least(0), 1, false)),
                );
                runs
            }
        };
        runs.retain(|run| run.count != 0);
        Self { runs, guards }
    }

    /// The number of tiles.
    pub fn count(&self) -> Expr {
        self.runs.iter().map(|run| &run.count).sum()
    }
}

/// The guards that vary with `axis` alone, and the range of it in which they hold at every step of a fold.
/// A fold's guards on an axis outside the register tile become loop bounds, and are left out.
fn interior(compute: &Compute, axis: Axis, tiled: bool) -> (Vec<Expr>, Expr, Expr) {
    use olc_ir::graph::ScalarOp;
    let others = AxisSet::of(compute.axes.iter().copied().filter(|&other| other != axis));
    let guarded = compute
        .ops()
        .filter(|(_, op)| matches!(op, ScalarOp::When { .. }) || (tiled && matches!(op, ScalarOp::Fold(_))));
    let all =
        guarded.flat_map(|(_, op)| op.exprs()).chain(compute.stores.iter().flat_map(|store| &store.guards));
    let (mut guards, mut low, mut high, ranges) =
        (Vec::new(), Expr::ZERO, compute.extents[axis].clone(), compute.ranges());
    for guard in all {
        let foreign = guard.any(&mut |atom| {
            matches!(atom, Atom::Scalar(_)) || matches!(atom, Atom::Axis(other) if others.contains(*other))
        });
        let slope = guard
            .stride(axis)
            .and_then(|slope| slope.as_const())
            .filter(|&slope| slope != 0 && !foreign && !guards.contains(guard));
        let Some((slope, least)) = slope.zip(ranges.bound(&guard.at(axis, &Expr::ZERO), false)) else {
            continue;
        };
        if slope > 0 {
            low = low.at_least((-least).div_ceil(slope))
        } else {
            high = high.at_most(least.div_floor(-slope) + 1)
        }
        guards.push(guard.clone());
    }
    (guards, low, high)
}

fn fixed_runs(extent: i64, most: i64, even: bool, interior: std::ops::Range<i64>) -> Vec<Run> {
    let tiles = (extent + most - 1) / most;
    let (size, count) = match even && tiles > 0 {
        true => ((extent + tiles - 1) / tiles, (extent - 1) % tiles + 1),
        false => (most, extent / most),
    };
    let (split, rest) = (size * count, tiles - count);
    let mut runs = Vec::new();
    for (start, count, size) in [(0, count, size), (split, rest, (extent - split) / rest.max(1))] {
        if count == 0 {
            continue;
        }
        let first = (interior.start - start + size - 1).div_euclid(size).clamp(0, count);
        let end = (interior.end - start).div_euclid(size).clamp(first, count);
        for (from, to, inside) in [(0, first, false), (first, end, true), (end, count, false)] {
            match inside || to - from > MAX_BORDER {
                true => runs.push(Run::new(start + from * size, to - from, size, inside)),
                false => runs.extend((from..to).map(|tile| Run::new(start + tile * size, 1, size, false))),
            }
        }
    }
    runs
}
