//! Finds the fractions that floats stand for.

/// The greatest denominator that is looked for.
const MOST_DENOMINATOR: i64 = 1 << 24;
/// How far a fraction may be from its float, in proportion: a few roundings.
const TOLERANCE: f64 = 4.0 * f64::EPSILON;
/// The greatest whole weight. Any sum of pixels with a greater one is done in floats.
const MOST_WEIGHT: i64 = 1 << 20;

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// A fraction in lowest terms, whose parts fit an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    pub numerator: i64,
    pub denominator: i64,
}

impl Ratio {
    /// The first convergent of the continued fraction of `number` that equals it but for rounding.
    pub fn of(number: f64) -> Option<Self> {
        let size = number.abs();
        let mut earlier = [0.0, 1.0];
        let mut latest = [1.0, 0.0];
        let mut rest = size;
        loop {
            let whole = rest.floor();
            let next = [0, 1].map(|part| whole * latest[part] + earlier[part]);
            earlier = std::mem::replace(&mut latest, next);
            let [numerator, denominator] = latest;
            if !(numerator <= f64::from(i32::MAX) && denominator <= MOST_DENOMINATOR as f64) {
                return None;
            }
            if (numerator / denominator - size).abs() <= size * TOLERANCE {
                return Some(Self {
                    numerator: numerator.copysign(number) as i64,
                    denominator: denominator as i64,
                });
            }
            rest = (rest - whole).recip();
        }
    }
}

/// Small whole numbers with no common factor, and the number that `weights` are those multiples of.
pub fn whole_weights(weights: &[f64]) -> Option<(Vec<f64>, f64)> {
    let sizes = weights.iter().map(|weight| weight.abs());
    let least = sizes.filter(|&size| size != 0.0).reduce(f64::min).unwrap_or(1.0);
    let multiple = weights.iter().try_fold(1, |multiple, weight| {
        let denominator = Ratio::of(weight / least)?.denominator;
        Some(multiple / gcd(multiple, denominator) * denominator).filter(|&multiple| multiple <= MOST_WEIGHT)
    })?;
    let unit = least / multiple as f64;
    let whole: Vec<f64> = weights.iter().map(|weight| (weight / unit).round()).collect();
    whole.iter().all(|weight| weight.abs() <= MOST_WEIGHT as f64).then_some((whole, unit))
}
