//! Positions beyond the ends of an axis, mirrored back into it.

use super::Expr;

/// The widest border whose repeated reflections are written with minima and maxima.
const MOST_REFLECTIONS: i64 = 4;

impl Expr {
    /// The mirror image in `0..size` of a position that lies at most `reach` outside it. An end is not repeated.
    /// The border `fits` if it is known to be narrower than the axis.
    ///
    /// That is the distance to the nearest multiple of the period. Minima and maxima give it where they can, since
    /// the bounds of a tile can be followed through them and not through a remainder.
    pub fn reflected(&self, size: &Expr, reach: &Expr, fits: bool) -> Expr {
        let last = size - 1;
        let period = &last * 2;
        let mirrored = |folded: Expr| folded.at_most(&period - &folded);
        if fits {
            return mirrored(self.at_least(-self));
        }
        let Some(reach) =
            reach.as_const().filter(|&reach| reach <= MOST_REFLECTIONS && size.as_const().is_none())
        else {
            return mirrored(self.modulo(&period));
        };
        // An axis of two elements passes the most multiples, with positions from `-reach` to `reach + 1`.
        let distance = |multiple: i64| {
            let past = self - &period * multiple;
            match 2 * multiple {
                lowest if lowest == -reach => past,
                highest if highest == reach + 1 => -past,
                _ => past.at_least(-&past),
            }
        };
        let others = (-reach / 2..=(reach + 1) / 2).filter(|&multiple| multiple != 0);
        let nearest = others.fold(distance(0), |nearest, multiple| nearest.at_most(distance(multiple)));
        // An axis of one element has no period.
        nearest.at_least(0).at_most(last)
    }
}
