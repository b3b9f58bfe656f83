//! Elementary functions of `F32` scalars and vectors, as short inline sequences.
//!
//! Each propagates NaN. Coefficients are minimax fits, listed from the constant term up.
//! `docs/numerics.md` gives the measured errors.

mod floats;
#[cfg(test)]
mod tests;
mod trigonometry;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use olc_ir::Machine;
use olc_ir::kernel::Binary::{Add, And, Div, Max, Min, Mul, Or, Scale, Shl, Shr, Sub};
use olc_ir::kernel::{Builder, Cond, Elem, Unary, Value};

use floats::{Math, Whole};
pub use trigonometry::{atan, cos, sin, tan};

/// `exp(r)` for `|r| <= ln(2) / 2`, within 0.04 ULP.
const EXP: [f32; 7] = [1.0, 1.0, 0.4999999, 0.16666521, 0.041668896, 0.008368682, 0.001378902];
/// The same within 1.1 ULP.
const SHORT_EXP: [f32; 6] = [1.0, 0.99999946, 0.49999145, 0.16668174, 0.041898537, 0.008262643];
/// `(log(1 + f) - f) / f^2` for `1 + f` between `sqrt(1/2)` and `sqrt(2)`.
const LOG: [f32; 8] =
    [-0.49999985, 0.33333874, -0.25002137, 0.19965404, -0.16565454, 0.14880668, -0.1432123, 0.08844645];
/// The fourth root of the normal distribution function, from `GELU_ROOT` to 0. It is far closer to
/// a polynomial than the function itself.
const GELU: [f32; 9] = [
    0.8408964,
    0.16773473,
    -0.050194662,
    -0.0046451692,
    0.003798344,
    3.5649326e-5,
    -0.0003076055,
    -5.849047e-5,
    -3.407655e-6,
];
/// Here the fourth power of `GELU` evaluates to exactly zero, with or without FMA.
const GELU_ROOT: f32 = -5.6343083;

/// `x * numerator(x^2) / denominator(x^2)`, which reaches 1 near `limit`.
struct OddRational {
    numerator: &'static [f32],
    denominator: &'static [f32],
    limit: f32,
}

const TANH: OddRational = OddRational {
    numerator: &[1.0, 0.13422127, 0.0035446002, 2.1427342e-5, 1.4521337e-8],
    denominator: &[1.0, 0.46755454, 0.026062895, 0.00033662378, 8.2464277e-7],
    limit: 8.4,
};
const ERF: OddRational = OddRational {
    numerator: &[FRAC_2_SQRT_PI, 0.16854252, 0.050119035, 0.002903636, 0.00027887383, 2.3925734e-6],
    denominator: &[1.0, 0.48270163, 0.10531132, 0.013226848, 0.0009787271, 4.1325988e-5],
    limit: 3.85,
};

/// Two parts of `ln(2)`. The first is short, so its product with an exponent is exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
const BIAS: f32 = 127.0;
const FRACTION_BITS: i64 = 23;
const SIGN: i64 = 0x8000_0000;

pub fn exp(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let x = m.clamp(x, -110.0, 89.0);
    let n = m.nearest_whole(x, LOG2_E, 2.0 * BIAS);
    let r = m.reduce(x, n, &LN_2_PARTS);
    let fraction = m.polynomial(r, &EXP);
    m.scale_far(fraction, n)
}

/// `exp` of an `x` that is not positive. Results under 2^-126 may be zero, and that of -inf is.
pub fn exp_of_nonpositive(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    // The bound gives the biased exponent 0, whose bits are those of zero.
    let x = m.binary(Max, -88.0, x);
    let n = m.nearest_whole(x, LOG2_E, BIAS);
    let r = m.reduce(x, n, if m.fused { &[LN_2] } else { &LN_2_PARTS });
    let fraction = m.polynomial(r, &SHORT_EXP);
    m.scale_near(fraction, n)
}

/// `exp(x) / (exp(x) + 1)`, which keeps its relative accuracy for negative `x`.
pub fn sigmoid(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    // Both terms are raised by a power of two that keeps the exponential normal, down to the bound. There
    // it is exactly zero, so that a gate which is shut takes no slow path for underflow.
    let raised = 32;
    let x = m.clamp(x, -110.2, 20.0);
    let n = m.nearest_whole(x, LOG2_E, BIAS + raised as f32);
    let r = m.reduce(x, n, &LN_2_PARTS);
    let fraction = m.polynomial(r, &SHORT_EXP);
    let exp = m.scale_near(fraction, n);
    let sum = m.binary(Add, exp, 2f32.powi(raised));
    m.binary(Div, exp, sum)
}

pub fn log(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let Logarithm { exponent, rest } = m.split_log(x);
    m.fma(exponent, LN_2, rest)
}

pub fn tanh(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    Math::new(b, machine, x).saturating(x, &TANH)
}

pub fn erf(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    Math::new(b, machine, x).saturating(x, &ERF)
}

/// `x * Φ(x)`, as `max(x, 0) + a * Φ(a)` with `a = -|x|`. Its error is absolute, not relative.
pub fn gelu(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let negative = m.on_bits(Or, x, SIGN);
    let a = m.binary(Max, negative, GELU_ROOT);
    let root = m.polynomial(a, &GELU);
    let square = m.binary(Mul, root, root);
    let tail = m.binary(Mul, square, square);
    let positive = m.binary(Max, 0.0, x);
    m.fma(a, tail, positive)
}

/// `x` to the power `y`, with the special cases of C's `powf`.
pub fn pow(b: &mut Builder, machine: &Machine, x: Value, y: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    // Beyond these bounds `y` is even, and every base but ±1 overflows or underflows.
    let y = m.clamp(y, -4e9, 4e9);
    let base = m.b.unary(Unary::Abs, x);
    let magnitude = m.power_of_nonnegative(base, y);

    let half = m.binary(Mul, y, 0.5);
    let [is_fraction, is_not_even] = [y, half].map(|number| {
        let whole = m.b.unary(Unary::Trunc, number);
        m.compare(Cond::Ne, whole, number)
    });
    let sign = m.on_bits(And, x, SIGN);
    let [sign, bits] = [sign, magnitude].map(|float| m.b.bitcast(float, Elem::I32));
    let signed = m.b.binary(Or, bits, sign);
    let signed = m.b.bitcast(signed, Elem::F32);
    let of_whole = m.select(is_not_even, signed, magnitude);

    let is_negative = m.compare(Cond::Lt, x, 0.0);
    let is_finite = m.compare(Cond::Le, base, f32::MAX);
    let has_no_root = m.b.binary(And, is_negative, is_finite);
    let of_fraction = m.select(has_no_root, f32::NAN, magnitude);
    let power = m.select(is_fraction, of_fraction, of_whole);

    let x_is_one = m.compare(Cond::Eq, x, 1.0);
    let y_is_zero = m.compare(Cond::Eq, y, 0.0);
    let is_one = m.b.binary(Or, x_is_one, y_is_zero);
    m.select(is_one, 1.0, power)
}

/// `exponent * ln(2) + rest`. An infinite or NaN logarithm is all in the exponent.
struct Logarithm {
    /// A whole number.
    exponent: Value,
    /// Small and finite.
    rest: Value,
}

impl Math<'_> {
    /// `x * 2^n`, with the biased `n` as the exponent field of the factor. Some processors take 150 cycles
    /// over a `Scale` that underflows, as it would for every masked score of a softmax.
    fn scale_near(&mut self, x: Value, n: Whole) -> Value {
        let factor = self.on_bits(Shl, n.biased, FRACTION_BITS);
        self.binary(Mul, x, factor)
    }

    /// `x * 2^n` for an `x` near 1 and an `n` that is biased twice, so that it splits into two exponents.
    fn scale_far(&mut self, x: Value, n: Whole) -> Value {
        if self.scale {
            return self.binary(Scale, x, n.float);
        }
        let both = self.b.bitcast(n.biased, Elem::I32);
        let first = self.b.binary_imm(Shr, both, 1);
        [first, self.b.sub(both, first)].into_iter().fold(x, |x, exponent| {
            let factor = self.on_bits(Shl, exponent, FRACTION_BITS);
            self.binary(Mul, x, factor)
        })
    }

    /// Past the limit the quotient grows with `x`, so the clamp makes it exactly ±1.
    fn saturating(&mut self, x: Value, function: &OddRational) -> Value {
        let square = self.binary(Mul, x, x);
        let square = self.binary(Min, square, function.limit * function.limit);
        let numerator = self.polynomial(square, function.numerator);
        let numerator = self.binary(Mul, numerator, x);
        let denominator = self.polynomial(square, function.denominator);
        let quotient = self.binary(Div, numerator, denominator);
        self.clamp(quotient, -1.0, 1.0)
    }

    fn split_log(&mut self, x: Value) -> Logarithm {
        let is_subnormal = self.compare(Cond::Lt, x, f32::MIN_POSITIVE);
        let raised = self.binary(Mul, x, (1 << FRACTION_BITS) as f32);
        let raised = self.on_bits(Sub, raised, FRACTION_BITS << FRACTION_BITS);
        // For a subnormal, these bits have an exponent field that runs on below zero.
        let normal = self.select(is_subnormal, raised, x);
        let least = i64::from(FRAC_1_SQRT_2.to_bits());
        let bits = self.b.bitcast(normal, Elem::I32);
        let distance = self.b.binary_imm(Sub, bits, least);

        let fraction = self.b.binary_imm(And, distance, (1 << FRACTION_BITS) - 1);
        let mantissa = self.on_bits(Add, fraction, least);
        let f = self.binary(Sub, mantissa, 1.0);
        let curve = self.polynomial(f, &LOG);
        let curve = self.binary(Mul, curve, f);
        let rest = self.fma(curve, f, f);

        let exponent = self.b.binary_imm(Shr, distance, FRACTION_BITS);
        let exponent = self.b.convert(exponent, Elem::F32);
        let is_finite = self.compare(Cond::Le, x, f32::MAX);
        let exponent = self.select(is_finite, exponent, x);
        let is_zero = self.compare(Cond::Eq, x, 0.0);
        let exponent = self.select(is_zero, f32::NEG_INFINITY, exponent);
        let is_negative = self.compare(Cond::Lt, x, 0.0);
        Logarithm { exponent: self.select(is_negative, f32::NAN, exponent), rest }
    }

    /// For a finite `y` other than 0. The large product, of `y` and the base's exponent, loses its
    /// whole part before the small one is added.
    fn power_of_nonnegative(&mut self, base: Value, y: Value) -> Value {
        let Logarithm { exponent, rest } = self.split_log(base);
        let log2 = self.fma(rest, LOG2_E, exponent);
        let total = self.binary(Mul, log2, y);
        let total = self.clamp(total, -160.0, 160.0);
        let n = self.nearest_whole(total, 1.0, 2.0 * BIAS);
        let minus_n = self.b.unary(Unary::Neg, n.float);
        let large = self.fma(exponent, y, minus_n);
        let small = self.binary(Mul, rest, y);
        let r = self.fma(large, LN_2, small);
        // The remainder is out of range only where `total` was, and then the scaling decides.
        let r = self.clamp(r, -1.0, 1.0);
        let fraction = self.polynomial(r, &EXP);
        self.scale_far(fraction, n)
    }
}
