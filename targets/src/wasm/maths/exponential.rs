//! The exponential, and the functions that are made of it.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E};

use olc_ir::kernel::{Binary, Elem, Unary};

use super::number::{Number, Pair, alternating, factorial};

/// Two parts of `ln(2)`. The first has 32 bits, so its product with an exponent is exact.
pub const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// Beyond this, the exponential is zero or infinite.
const LIMIT: f64 = 760.0;
/// From here on, `exp(-x)` is lost in `exp(x)`.
const ONE_SIDED: f64 = 20.0;

/// `exp(a^2) * erfc(a)` for `a` from 1 to 6, as a Chebyshev fit in `(a - 2.5) / (a + 2.5)`.
const SCALED_ERFC: [f64; 16] = [
    0.21080636406114356,
    -0.3717367339489732,
    0.251713193217456,
    -0.12503305237885554,
    0.0399225390747838,
    -0.0039937011641469865,
    -0.002642365927759658,
    0.0008759154019168855,
    0.00022837955896605415,
    -0.00012887649615317198,
    -3.4172229273553035e-05,
    1.8609712314617464e-05,
    7.48480117852628e-06,
    -2.2842173094341345e-06,
    -1.5625258507743158e-06,
    8.134380709229634e-08,
];
const ERFC_CENTRE: f64 = 2.5;
/// From here on, `erf` rounds to 1.
const ERF_LIMIT: f64 = 6.0;

/// `exp(x) = 2^exponent * (1 + excess)`.
struct Split<'a> {
    exponent: Number<'a>,
    excess: Pair<'a>,
}

fn split(x: Pair) -> Split {
    let high = x.high.at_most(LIMIT).at_least(-LIMIT);
    let low = high.equals(x.high).select(x.low, 0.0);
    let whole = (high * LOG2_E).unary(Unary::RoundEven);
    let rest = (high - whole * LN_2_PARTS[0]).exact_sum(low - whole * LN_2_PARTS[1]);
    let r = rest.high;
    let curve = r * r * r.polynomial((2..15).map(|n| 1.0 / factorial(n)));
    Split { exponent: whole.convert(Elem::I64), excess: Pair { high: r, low: curve + rest.low * (r + 1.0) } }
}

/// `exp(x) * 2^shift`. It is exact wherever the true result can be held, as the error before the last rounding
/// is small.
pub fn scaled_exp(x: Pair, shift: i64) -> Number {
    let Split { exponent, excess } = split(x);
    let sum = excess.high.exact_sum(1.0);
    let exponent = exponent + shift;
    // Each half is the exponent of a normal number, and only the second product can round.
    let half = exponent.binary(Binary::Shr, 1);
    (sum.high + (sum.low + excess.low)) * half.power_of_two() * (exponent - half).power_of_two()
}

pub fn exp(x: Number) -> Number {
    scaled_exp(Pair::of(x), 0)
}

/// `exp(x) - 1`, for an `x` that is not negative and at most twice [`ONE_SIDED`].
fn exp_minus_one(x: Number) -> Number {
    let Split { exponent, excess } = split(Pair::of(x));
    let scale = exponent.power_of_two();
    scale - 1.0 + scale * excess.high + scale * excess.low
}

pub fn sinh(x: Number) -> Number {
    let a = x.abs();
    let t = exp_minus_one(a.at_most(ONE_SIDED));
    a.above(ONE_SIDED).select(scaled_exp(Pair::of(a), -1), (t + t / (t + 1.0)) * 0.5).times_sign_of(x)
}

pub fn cosh(x: Number) -> Number {
    let half = scaled_exp(Pair::of(x.abs()), -1);
    half + x.literal(0.25) / half
}

pub fn tanh(x: Number) -> Number {
    let t = exp_minus_one(x.abs().at_most(ONE_SIDED) * 2.0);
    (t / (t + 2.0)).times_sign_of(x)
}

pub fn erf(x: Number) -> Number {
    let a = x.abs().at_most(ERF_LIMIT);
    let square = a * a;
    let taylor = |n| FRAC_2_SQRT_PI * alternating(n) / (factorial(n) * f64::from(2 * n + 1));
    let near = a * FRAC_2_SQRT_PI + a * square * square.polynomial((1..19).map(taylor));
    let scaled = ((a - ERFC_CENTRE) / (a + ERFC_CENTRE)).polynomial(SCALED_ERFC.into_iter());
    let far = -(exp(-square) * scaled) + 1.0;
    a.below(1.0).select(near, far).times_sign_of(x)
}
