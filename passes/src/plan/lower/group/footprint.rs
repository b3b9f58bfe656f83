//! Bounds an index by an interval that moves with one axis, through windows, strides, clamps, mirrors and quotients.
//!
//! It bounds the index's distance from a straight line. A clamp or a mirror then costs nothing, since it only
//! brings a position that is past the edge nearer to the line.

use olc_ir::plan::Band;
use olc_ir::{Atom, Axis, Expr, Func, Ranges};

/// A reader's window must be shorter than this.
const MAX_WINDOW: i64 = 256;
/// The most atoms of an index. Each extreme among them doubles the work.
const MAX_ATOMS: usize = 40;
/// The most that the two numbers of a slope, and an index's distance from it, may be. Nothing then overflows.
const MAX_SLOPE: i64 = 1 << 12;
const MAX_DISTANCE: i64 = 1 << 31;

#[derive(Clone, Copy, PartialEq)]
struct Slope {
    rise: i64,
    run: i64,
}

/// At every point, `run * index - rise * axis` is from `low` to `high`.
#[derive(Clone, Copy, PartialEq)]
pub struct Footprint {
    slope: Slope,
    low: i64,
    high: i64,
}

impl Footprint {
    /// That of a reader that reads at its own position.
    pub const OWN: Self = Self { slope: Slope { rise: 1, run: 1 }, low: 0, high: 0 };

    pub fn of(index: &Expr, axis: Axis, ranges: &Ranges) -> Option<Self> {
        if index.size() > MAX_ATOMS {
            return None;
        }
        let with = |slope: Slope| {
            let distance = index * slope.run - Expr::from(axis) * slope.rise;
            let low = greatest(&-&distance, ranges)?.checked_neg()?;
            let high = greatest(&distance, ranges)?;
            let is_near = -MAX_DISTANCE < low && high < MAX_DISTANCE && high - low < MAX_WINDOW * slope.run;
            is_near.then_some(Self { slope, low, high })
        };
        slopes(index, axis).into_iter().filter(|slope| slope.rise > 0).find_map(with)
    }

    /// Widens it to hold `other` too, if the two move together.
    pub fn absorbs(&mut self, other: Self) -> bool {
        if self.slope == other.slope {
            self.low = self.low.min(other.low);
            self.high = self.high.max(other.high);
        }
        self.slope == other.slope
    }

    /// The rows that are read by a reader which has `band`. `None` if they move by a fraction of a row.
    pub fn read_by(self, band: Band) -> Option<Band> {
        let Slope { rise, run } = self.slope;
        let step = rise.checked_mul(band.step).filter(|step| step % run == 0 && *step < MAX_DISTANCE)?;
        let low = rise.checked_mul(band.first).filter(|low| low.abs() < MAX_DISTANCE)? + self.low;
        let high = rise.checked_mul(band.end() - 1).filter(|high| high.abs() < MAX_DISTANCE)? + self.high;
        let first = -(-low).div_euclid(run);
        Some(Band { step: step / run, first, span: (high.div_euclid(run) + 1 - first).max(1) })
    }
}

/// The slopes that `expr` has along `axis`: one for each side of an extreme. A remainder has none.
fn slopes(expr: &Expr, axis: Axis) -> Vec<Slope> {
    const FLAT: Slope = Slope { rise: 0, run: 1 };
    let mut sums = vec![FLAT];
    for term in expr.terms().iter().filter(|term| Expr::from((*term).clone()).uses(axis)) {
        let own = match &term.atoms[..] {
            [Atom::Axis(_)] => vec![Footprint::OWN.slope],
            [Atom::Call(Func::Min | Func::Max, args)] => {
                [slopes(&args.0, axis), slopes(&args.1, axis)].concat()
            }
            [Atom::Call(Func::Div, args)] if let Some(by @ 1..=MAX_SLOPE) = args.1.as_const() => {
                slopes(&args.0, axis)
                    .into_iter()
                    .map(|slope| Slope { run: slope.run * by, ..slope })
                    .collect()
            }
            [Atom::Call(Func::Mod, _)] => vec![FLAT],
            _ => Vec::new(),
        };
        let add = |sum: Slope, own: Slope| {
            let rise = (own.rise * sum.run).checked_mul(term.coefficient)?.checked_add(sum.rise * own.run)?;
            let run = sum.run * own.run;
            ((-MAX_SLOPE..=MAX_SLOPE).contains(&rise) && run <= MAX_SLOPE).then_some(Slope { rise, run })
        };
        sums = sums.iter().flat_map(|&sum| own.iter().filter_map(move |&own| add(sum, own))).collect();
        sums.dedup();
    }
    sums
}

/// A number that `expr` never exceeds. Extremes and quotients are opened first, so that their axes can cancel.
fn greatest(expr: &Expr, ranges: &Ranges) -> Option<i64> {
    let call = expr.terms().iter().find_map(|term| match &term.atoms[..] {
        [atom @ Atom::Call(func @ (Func::Min | Func::Max | Func::Div), args)]
            if atom.varies() == expr.varies() =>
        {
            Some((term, *func, args))
        }
        _ => None,
    });
    let plain = Some(ranges.interval(expr).1).filter(|&most| most < i64::MAX);
    let Some((term, func, args)) = call else {
        return if expr.varies() { greatest(&ranges.bound(expr, true)?, ranges) } else { plain };
    };
    let rest = expr - term.clone();
    let is_added = term.coefficient > 0;
    let opened = if func == Func::Div {
        args.1.as_const().filter(|by| (1..=MAX_SLOPE).contains(by)).and_then(|by| {
            let dividend = if is_added { args.0.clone() } else { &args.0 - (by - 1) };
            Some(greatest(&(rest * by + dividend * term.coefficient), ranges)?.div_euclid(by))
        })
    } else {
        let [a, b] = [&args.0, &args.1].map(|side| greatest(&(&rest + side * term.coefficient), ranges));
        if (func == Func::Min) == is_added {
            a.into_iter().chain(b).min()
        } else {
            a.zip(b).map(|(a, b)| a.max(b))
        }
    };
    opened.into_iter().chain(plain).min()
}

#[cfg(test)]
mod tests {
    use olc_ir::Sym;
    use olc_ir::graph::Writer;

    use super::*;

    /// The rows that eight positions read, for an index of a position, a tap of five, and an open size.
    fn read(scale: i64, index: impl Fn(Expr, Expr, Expr) -> Expr) -> Option<[i64; 3]> {
        let size = Expr::from(Sym::new(0, false));
        let (writer, point) = Writer::over([&size * scale, 5.into()]);
        let index = index(point[0].clone(), point[1].clone(), size);
        let footprint = Footprint::of(&index, point[0].as_axis().unwrap(), writer.ranges())?;
        footprint.read_by(Band { step: 8, first: 0, span: 8 }).map(|band| [band.step, band.first, band.span])
    }

    #[test]
    fn an_edge_costs_no_rows() {
        let window = Some([8, -2, 12]);
        assert_eq!(read(1, |at, tap, _| at + tap - 2), window);
        assert_eq!(read(1, |at, tap, size| (at + tap - 2).at_most(size - 1).at_least(0)), window);
        assert_eq!(read(1, |at, tap, _| (&at + &tap - 2).at_least(-at - tap + 2)), window);
        assert_eq!(read(1, |at, tap, size| (&at + &tap - 2).at_most(size * 2 - at - tap)), window);
    }

    #[test]
    fn strides_and_quotients_scale_the_rows() {
        assert_eq!(read(1, |at, tap, _| at * 2 + tap), Some([16, 0, 19]));
        assert_eq!(read(2, |at, _, size| (at + 1).div_floor(2).at_most(size - 1)), Some([4, 0, 5]));
        assert_eq!(read(3, |at, _, _| at.div_floor(3)), None);
    }

    #[test]
    fn an_index_that_wraps_or_runs_backwards_has_none() {
        assert_eq!(read(1, |at, tap, size| (at + tap).modulo(size)), None);
        assert_eq!(read(1, |at, _, size| size - 1 - at), None);
    }
}
