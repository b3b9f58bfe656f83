//! Weighted sums of bytes in 16-bit fixed point, with a bound on their error.
//!
//! Each term is `(a * w + (1 << 14)) >> 15`, where `a` and `w` both fit an `i16`. That is one instruction.

use olc_ir::graph::Term;

use super::bounds::Bounds;

/// What a product is shifted down by.
const PRODUCT_BITS: u32 = 15;
/// The most bits after the point of a sum. With these, two sums of bytes can be added in an `i16`.
const MOST_FRACTION_BITS: u32 = 6;
const MOST: i64 = i16::MAX as i64;

/// How large the weights of a sum are, at most.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    pub count: usize,
    pub largest: f64,
    /// The sum of those above zero.
    pub positive: f64,
    /// The size of the sum of those below zero.
    pub negative: f64,
}

impl Spread {
    pub fn of(weights: &[f64]) -> Self {
        Self {
            count: weights.iter().filter(|&&weight| weight != 0.0).count(),
            largest: weights.iter().fold(0.0, |largest, weight| weight.abs().max(largest)),
            positive: weights.iter().map(|weight| weight.max(0.0)).sum(),
            negative: weights.iter().map(|weight| (-weight).max(0.0)).sum(),
        }
    }

    /// What holds of both.
    pub fn union(self, other: Self) -> Self {
        Self {
            count: self.count.max(other.count),
            largest: self.largest.max(other.largest),
            positive: self.positive.max(other.positive),
            negative: self.negative.max(other.negative),
        }
    }

    /// The most that an error of the operands is multiplied by.
    pub fn gain(self) -> f64 {
        self.positive + self.negative
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FixedPoint {
    input: Bounds,
    /// What an operand is shifted up by.
    shift: u32,
    /// The integer for a weight of 1.
    pub unit: f64,
    pub result: Bounds,
}

impl FixedPoint {
    /// The finest form for operands within `input`, of which `together` may be added before they are multiplied.
    pub fn new(spread: Spread, input: Bounds, together: i64) -> Option<Self> {
        let shift = (MOST / (input.magnitude() * together).max(1)).checked_ilog2()?;
        (0..=MOST_FRACTION_BITS).rev().find_map(|bits| {
            let divisor = 1 << bits;
            let unit = f64::from(1u32 << (PRODUCT_BITS + bits)) / (input.divisor << shift) as f64;
            let scale = divisor as f64 / input.divisor as f64;
            let [low, high] = [input.low.min(0), input.high.max(0)].map(|end| end as f64 * scale);
            // Rounding a weight, and then its product, adds at most 1 to a term.
            let slack = spread.count as f64;
            let least = spread.positive * low - spread.negative * high;
            let least = if least == 0.0 { least } else { least - slack };
            let most = spread.positive * high - spread.negative * low + slack;
            // The sum is rounded in 16 bits too.
            let fits = spread.largest * unit <= MOST as f64 && most.max(-least) <= (MOST - divisor) as f64;
            let result = Bounds { low: least.floor() as i64, high: most.ceil() as i64, divisor };
            fits.then_some(Self { input, shift, unit, result })
        })
    }

    /// How many operands may be added before they are multiplied.
    pub fn together(&self) -> usize {
        (MOST / (self.input.magnitude() << self.shift).max(1)) as usize
    }

    /// The integer that stands for a weight.
    pub fn weight(&self, weight: f64) -> f64 {
        (weight * self.unit).round()
    }

    /// The most that the sum with these weights is off.
    pub fn error(&self, weights: &[f64]) -> f64 {
        let of_weight =
            |weight: f64| (self.weight(weight) / self.unit - weight).abs() * self.input.greatest();
        weights
            .iter()
            .filter(|&&weight| weight != 0.0)
            .map(|&weight| of_weight(weight) + self.rounding())
            .sum()
    }

    /// The most that a sum with any `count` weights is off.
    pub fn worst_error(&self, count: usize) -> f64 {
        count as f64 * (0.5 / self.unit * self.input.greatest() + self.rounding())
    }

    fn rounding(&self) -> f64 {
        0.5 / self.result.divisor as f64
    }

    /// Both are `i32`.
    pub fn product<'a>(&self, operand: Term<'a>, weight: Term<'a>) -> Term<'a> {
        ((operand << i64::from(self.shift)) * weight + (1 << (PRODUCT_BITS - 1))) >> i64::from(PRODUCT_BITS)
    }
}
