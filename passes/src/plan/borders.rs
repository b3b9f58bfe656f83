//! Finds what the clamps, mirrors and wraps in a read's index come to, away from the borders of the tensor.
//!
//! Each is a minimum, a maximum or a remainder, and so is linear piece by piece. The steady piece is the one that
//! the middle of the work lies in. Any piece would be correct, since loops use it only where its guards hold.

use olc_ir::plan::{Kernel, Piece, Stage};
use olc_ir::scalar::{Dag, Op, Place};
use olc_ir::{Atom, Axis, Expr, Func, Ranges, Sym};
use rustc_hash::FxHashMap;

use crate::lanes;

/// What an open size is taken to be. Any border is thin beside it.
const LARGE: i64 = 1 << 16;
/// The most times that one guard is taken from another, to show that it implies it.
const MOST_MULTIPLES: i64 = 8;

/// The tile of a kernel at which its expressions are sampled.
#[derive(Default)]
pub struct Sample {
    tiles: FxHashMap<Sym, i64>,
}

/// The tiles of a kernel that show where its borders are.
pub struct Samples {
    pub first: Sample,
    /// Of two tiles it is the first, as the last may be short.
    pub middle: Sample,
    pub last: Sample,
}

impl Samples {
    pub fn of(kernel: &Kernel) -> Self {
        Self {
            first: Sample::of(kernel, |_| 0),
            middle: Sample::of(kernel, |count| (count - 1) / 2),
            last: Sample::of(kernel, |count| count - 1),
        }
    }
}

impl Sample {
    fn of(kernel: &Kernel, pick: fn(i64) -> i64) -> Self {
        let mut sample = Self::default();
        for axis in &kernel.grid {
            let tile = pick(sample.size(&axis.count).max(1));
            sample.tiles.insert(axis.sym, tile);
            sample.tiles.extend(kernel.slides().map(|slid| (slid, tile.min(1))));
        }
        for stage in kernel.all_stages() {
            sample.tiles.extend(match stage {
                Stage::Repeat { sym, count, .. } => Some((*sym, pick(sample.size(count).max(1)))),
                Stage::Let { sym, value } => Some((*sym, sample.size(value))),
                _ => None,
            });
        }
        sample
    }

    /// The value of an expression that has no axes.
    pub fn size(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| self.symbol(atom))
    }

    /// The value of an expression halfway along each axis of `dag`.
    fn halfway<P: Place>(&self, dag: &Dag<P>, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Axis(axis) => self.size(&dag.extents[*axis]) / 2,
            _ => self.symbol(atom),
        })
    }

    fn symbol(&self, atom: &Atom) -> i64 {
        match atom {
            Atom::Sym(sym) => self.tiles.get(sym).copied().unwrap_or(LARGE),
            _ => 0,
        }
    }
}

/// The steady piece of one clamp, mirror or wrap.
pub struct Border {
    /// The one axis of the index space that it varies with.
    pub axis: Axis,
    pub piece: Piece,
    /// Where these hold, the piece does at every step of a fold. Each is linear in `axis`, and uses no other.
    pub guards: Vec<Expr>,
}

/// The borders of all the reads of a body or a compute.
pub struct Borders(Vec<Border>);

impl Borders {
    pub fn of<P: Place>(dag: &Dag<P>, middle: &Sample) -> Self {
        let mut finder = Finder { dag, middle, found: Vec::new() };
        let reads = dag.ops().filter(|(_, op)| matches!(op, Op::Read(..)));
        reads.flat_map(|(_, op)| op.exprs()).for_each(|position| finder.search(position));
        Self(finder.found)
    }

    pub fn along(&self, axis: Axis) -> impl Iterator<Item = &Border> {
        self.0.iter().filter(move |border| border.axis == axis)
    }

    /// What `expr` is away from all of them.
    pub fn steady(&self, expr: &Expr) -> Expr {
        Piece::apply(&self.0.iter().map(|border| &border.piece).collect::<Vec<_>>(), expr)
    }

    /// `dag` as it is away from all of them, with the same axes and scalars.
    pub fn steady_dag<P: Place>(&self, dag: &Dag<P>) -> Dag<P> {
        let mut steady = dag.clone();
        let reads = steady.scalars.values_mut().filter(|(op, _)| matches!(op, Op::Read(..)));
        reads.flat_map(|(op, _)| op.exprs_mut()).for_each(|position| *position = self.steady(position));
        steady
    }
}

/// A guard at the worst step of any fold: `slope * axis + rest >= 0`.
#[derive(Clone, PartialEq)]
pub struct Limit {
    pub slope: i64,
    pub rest: Expr,
}

impl Limit {
    /// `None` unless `guard` has a fixed slope along `axis`, or along the pixels of a flat row that it is.
    pub fn of(guard: &Expr, axis: Axis, ranges: &Ranges) -> Option<Self> {
        let rest = || ranges.bound(&guard.at(axis, &Expr::ZERO), false);
        if let Some(slope) = guard.stride(axis) {
            return Some(Self { slope: slope.as_const()?, rest: rest()? });
        }
        let mut varying = guard.terms().iter().filter(|term| Expr::from((*term).clone()).uses(axis));
        let (Some(term), None) = (varying.next(), varying.next()) else { return None };
        let [pixel] = &term.atoms[..] else { return None };
        let channels = channels_of(pixel)?;
        let edge = Self { slope: term.coefficient, rest: rest()? }.edge() * channels;
        Some(if term.coefficient > 0 {
            Self { slope: 1, rest: -edge }
        } else {
            Self { slope: -1, rest: edge - 1 }
        })
    }

    /// The first position at which it holds, or the first at which it no longer does.
    pub fn edge(&self) -> Expr {
        match self.slope > 0 {
            true => (-&self.rest).div_ceil(self.slope),
            false => self.rest.div_floor(-self.slope) + 1,
        }
    }

    fn guard(&self, axis: Axis) -> Expr {
        Expr::from(axis) * self.slope + &self.rest
    }

    /// Whether it is the sum of multiples of the two, and of something that is never negative.
    fn follows_from(&self, lower: Option<&Self>, upper: Option<&Self>) -> bool {
        let less = |limit: &Self, other: Option<&Self>, times: i64| match other {
            Some(other) => {
                Self { slope: limit.slope - other.slope * times, rest: &limit.rest - &other.rest * times }
            }
            None => limit.clone(),
        };
        (0..=MOST_MULTIPLES).any(|times| {
            let part = less(self, upper, times);
            let left = less(&part, lower, lower.map_or(0, |lower| part.slope.max(0) / lower.slope));
            left.slope >= 0 && left.rest.is_nonnegative()
        })
    }
}

struct Finder<'a, P: Place> {
    dag: &'a Dag<P>,
    middle: &'a Sample,
    found: Vec<Border>,
}

impl<P: Place> Finder<'_, P> {
    /// Finds the outermost calls in `expr` that are borders.
    fn search(&mut self, expr: &Expr) {
        for atom in expr.terms().iter().flat_map(|term| &term.atoms) {
            let Atom::Call(_, args) = atom else { continue };
            if !atom.varies()
                || channels_of(atom).is_some()
                || self.found.iter().any(|border| border.piece.call.as_atom() == Some(atom))
            {
                continue;
            }
            match self.border(atom.clone().into()) {
                Some(border) => self.found.push(border),
                None => [&args.0, &args.1].into_iter().for_each(|argument| self.search(argument)),
            }
        }
    }

    fn border(&self, call: Expr) -> Option<Border> {
        let outer: Vec<Axis> = self.dag.axes.iter().copied().filter(|&axis| call.uses(axis)).collect();
        let [axis] = outer[..] else { return None };
        // What data decides may wrap.
        if call.is_signed() || call.any(&mut |atom| matches!(atom, Atom::Scalar(_))) {
            return None;
        }
        let mut conditions = Vec::new();
        let steady = self.linear(&call, &mut conditions)?;
        let ranges = self.dag.ranges();
        let limits = conditions.iter().map(|condition| Limit::of(condition, axis, &ranges));
        let limits = self.tightest(limits.collect::<Option<_>>()?)?;
        let has_remainder = call.any(&mut |atom| matches!(atom, Atom::Call(Func::Mod, _)) && atom.varies());
        // The remainders that a reshape leaves come round again and again.
        if has_remainder && !self.leave_most(&limits, axis) {
            return None;
        }
        let guards = limits.iter().map(|limit| limit.guard(axis)).collect();
        Some(Border { axis, piece: Piece { call, steady }, guards })
    }

    /// The piece of `expr` that the middle lies in. It adds the `conditions` under which that is `expr`.
    fn linear(&self, expr: &Expr, conditions: &mut Vec<Expr>) -> Option<Expr> {
        let mut is_linear = true;
        let piece = expr.map_factors(|atom| match atom {
            Atom::Call(func, args) if atom.varies() && channels_of(atom).is_none() => {
                let piece = self.linear_call(*func, args, conditions);
                is_linear &= piece.is_some();
                piece
            }
            _ => None,
        });
        is_linear.then(|| piece.unwrap_or_else(|| expr.clone()))
    }

    fn linear_call(&self, func: Func, args: &(Expr, Expr), conditions: &mut Vec<Expr>) -> Option<Expr> {
        let value = |expr: &Expr| self.middle.halfway(self.dag, expr);
        let a = self.linear(&args.0, conditions)?;
        let b = self.linear(&args.1, conditions)?;
        match func {
            Func::Min | Func::Max if [&a, &b].into_iter().all(is_small) => {
                let [least, greatest] = if value(&a) <= value(&b) { [a, b] } else { [b, a] };
                conditions.push(&greatest - &least);
                Some(if func == Func::Min { least } else { greatest })
            }
            Func::Mod if !b.varies() && is_small(&b) => {
                let remainder = &a - &b * Func::Div.apply(value(&a), value(&b));
                conditions.extend([remainder.clone(), b - 1 - &remainder]);
                Some(remainder)
            }
            _ => None,
        }
    }

    /// The limits that bind in the middle, and those that they do not imply. `None` if one of these has no slope.
    fn tightest(&self, limits: Vec<Limit>) -> Option<Vec<Limit>> {
        let nearest = |sign: i64| {
            let side = limits.iter().filter(|limit| limit.slope.signum() == sign);
            side.min_by_key(|limit| (-sign * self.middle.size(&limit.edge()), limit.slope.abs()))
        };
        let lower = nearest(1);
        let upper = nearest(-1);
        let others = limits.iter().filter(|limit| !limit.follows_from(lower, upper));
        let kept: Vec<Limit> = lower.into_iter().chain(upper).chain(others).cloned().collect();
        kept.iter().all(|limit| limit.slope != 0).then_some(kept)
    }

    /// Whether the limits hold along more than half of `axis`.
    fn leave_most(&self, limits: &[Limit], axis: Axis) -> bool {
        let extent = self.middle.size(&self.dag.extents[axis]);
        let edges = |sign: i64| {
            let side = limits.iter().filter(move |limit| limit.slope.signum() == sign);
            side.map(|limit| self.middle.size(&limit.edge()))
        };
        edges(-1).fold(extent, i64::min).saturating_sub(edges(1).fold(0, i64::max)) > extent / 2
    }
}

/// The number of channels, if `atom` is the pixel that a position in a flat row belongs to.
fn channels_of(atom: &Atom) -> Option<i64> {
    let Atom::Call(Func::Div, args) = atom else { return None };
    args.1.as_const().filter(|_| args.0.as_axis().is_some() && lanes::is_channels(&args.1))
}

/// Whether its constant is no limit such as `i64::MAX`, which would wrap in a difference.
fn is_small(expr: &Expr) -> bool {
    expr.offset().unsigned_abs() < 1 << 48
}
