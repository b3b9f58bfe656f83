//! The greatest value of an expression while each of its symbols stays in an interval, by branch and bound.
//!
//! Interval arithmetic alone is loose where a symbol comes twice, as in `height - height % 32`. It is exact at a
//! point, so the search halves the box that promises most. Whenever it stops, that promise is an upper bound.

use olc_ir::{Atom, Expr, Func, Sym};

use crate::verify::prover::interval::{INFINITY, Interval};

/// An interval for each symbol, and a number that the expression does not exceed there.
struct Cell {
    sides: Vec<Interval>,
    high: i128,
}

fn is_finite(side: Interval) -> bool {
    -INFINITY < side.low && side.high < INFINITY
}

/// `expr` with `x - d * (x / d)` for each `x % d`. A size that is rounded up then has its symbol only once.
fn with_quotients(expr: &Expr) -> Option<Expr> {
    expr.map_factors(|atom| match atom {
        Atom::Call(Func::Mod, args) if args.1.as_const().is_some_and(|divisor| divisor > 0) => {
            Some(&args.0 - args.0.div_floor(args.1.clone()) * &args.1)
        }
        _ => None,
    })
}

/// A number that `expr` never exceeds. It is the least one, unless that takes more than so many `splits` to find.
pub fn greatest(expr: &Expr, interval: impl Fn(Sym) -> Interval, splits: usize) -> i128 {
    let symbols = expr.symbols();
    let other_form = with_quotients(expr);
    let cell = |sides: Vec<Interval>| {
        let mut side = |atom: &Atom| match atom {
            Atom::Sym(sym) => sides[symbols.binary_search(sym).expect("it is one of the expression's")],
            _ => Interval::of_leaf(atom),
        };
        let high = Interval::of(expr, &mut side).high;
        let high = other_form.as_ref().map_or(high, |form| high.min(Interval::of(form, &mut side).high));
        Cell { high, sides }
    };
    let mut cells = vec![cell(symbols.iter().map(|&sym| interval(sym)).collect())];
    let mut reached = -INFINITY;
    for _ in 0..splits {
        let best = (0..cells.len()).max_by_key(|&position| cells[position].high).expect("there is a cell");
        let Cell { sides, high } = &cells[best];
        // Most sizes grow with each symbol, and end the search here at once.
        let top = |&side: &Interval| if is_finite(side) { Interval::point(side.high) } else { side };
        reached = reached.max(cell(sides.iter().map(top).collect()).high);
        let finite = (0..sides.len()).filter(|&side| is_finite(sides[side]));
        let widest = finite.max_by_key(|&side| sides[side].high - sides[side].low);
        let Some(widest) = widest.filter(|_| reached < *high) else { break };
        let Cell { sides, .. } = cells.swap_remove(best);
        let Interval { low, high } = sides[widest];
        let middle = (low + high).div_euclid(2);
        for half in [Interval::new(low, middle), Interval::new(middle + 1, high)] {
            let mut sides = sides.clone();
            sides[widest] = half;
            cells.push(cell(sides));
        }
    }
    cells.iter().map(|cell| cell.high).max().expect("there is a cell")
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const SYMBOLS: [Sym; 2] = [Sym::new(0, false), Sym::new(1, false)];

    fn random_size(rng: &mut Rng, depth: u32) -> Expr {
        if depth == 0 {
            return Expr::from(SYMBOLS[rng.usize(..2)]) * rng.i64(-2..=3) + rng.i64(-5..=5);
        }
        let a = random_size(rng, depth - 1);
        let b = random_size(rng, depth - 1);
        match rng.u8(..7) {
            0 => a - b,
            1 => a * b,
            2 => a.div_floor(rng.i64(2..9)) + b,
            3 => a.modulo(rng.i64(2..9)) + b,
            4 => a.div_floor(b.at_least(0)),
            5 => a.at_most(b),
            _ => a.at_least(b),
        }
    }

    #[test]
    fn no_value_is_above_the_result_however_soon_it_stops() {
        let mut rng = Rng::with_seed(0);
        for _ in 0..300 {
            let expr = random_size(&mut rng, 3);
            let lows = [rng.i64(0..9), rng.i64(0..9)];
            let highs = lows.map(|low| low + rng.i64(0..12));
            let points = (lows[0]..=highs[0]).flat_map(|a| (lows[1]..=highs[1]).map(move |b| [a, b]));
            let at = |point: [i64; 2]| {
                expr.evaluate(&mut |atom| point[usize::from(*atom == Atom::Sym(SYMBOLS[1]))])
            };
            let most = points.map(at).max().unwrap();
            let side = |sym: Sym| Interval::new(lows[sym.id as usize].into(), highs[sym.id as usize].into());
            for splits in [0, 3, 40] {
                assert!(greatest(&expr, side, splits) >= most.into(), "{expr} from {lows:?} to {highs:?}");
            }
        }
    }

    #[test]
    fn it_is_exact_for_the_sizes_of_images() {
        let [height, width] = SYMBOLS.map(Expr::from);
        let side = |sym: Sym| Interval::new(0, [1080, 1920][sym.id as usize]);
        let padded = |size: &Expr| size + (-size).modulo(32);
        assert_eq!(greatest(&((&height - 20) * (&width - 20)), side, 256), 1060 * 1900);
        assert_eq!(greatest(&(padded(&height) * padded(&width)), side, 256), 1088 * 1920);
        assert_eq!(greatest(&(&height * (-&height + 1080)), side, 256) / 1000, 540 * 540 / 1000);
    }
}
