//! The exact remainder of floats, by long division of their significands.

use olc_ir::kernel::{Cond, Elem};

use super::number::{BIAS, FRACTION, FRACTION_BITS, Number};

/// A significand that is shifted by so many bits still fits in 64.
const STEP_BITS: i64 = 11;

/// A magnitude as an integer, and the biased exponent of its scale.
struct Parts<'a> {
    significand: Number<'a>,
    exponent: Number<'a>,
}

fn parts(magnitude: Number) -> Parts {
    let stored = magnitude.bits() >> FRACTION_BITS;
    let leading = stored.equals(0).select(0, 1 << FRACTION_BITS);
    Parts { significand: (magnitude.bits() & FRACTION) | leading, exponent: stored.at_least(1) }
}

pub fn fmod<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let dividend = parts(x.abs());
    let divisor = parts(y.abs());
    let modulus = divisor.significand.at_least(1);
    let distance = (dividend.exponent - divisor.exponent).at_least(0);

    let first = dividend.significand % modulus;
    let open = x.with(|b| b.begin_repeat(&[first.value, distance.value]));
    let [rest, left] = [0, 1].map(|position| x.make(|_| open.params[position]));
    let step = left.at_most(STEP_BITS);
    let next_rest = (rest << step) % modulus;
    let next_left = left - step;
    let again = next_left.above(0);
    let rest = x.make(|b| b.end_repeat(open, vec![next_rest.value, next_left.value], again.value)[0]);

    let fraction = rest.convert(Elem::F64) * f64::EPSILON;
    let remainder = (fraction * (divisor.exponent - BIAS).power_of_two()).times_sign_of(x);
    let is_defined = x.is_finite() & y.abs().above(0.0);
    is_defined.select(y.abs().compare(Cond::Le, x.abs()).select(remainder, x), f64::NAN)
}
