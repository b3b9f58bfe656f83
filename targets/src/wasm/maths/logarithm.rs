//! The logarithm, and the functions that are made of it.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use olc_ir::kernel::{Binary, Elem, Unary};

use super::exponential::{LN_2_PARTS, scaled_exp};
use super::number::{FRACTION_BITS, Number, Pair};

const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, 3.700_743_415_417_188e-17];
/// The power of two that makes every subnormal number normal.
const RAISE: i64 = 54;
/// From here on, 1 is lost in the square.
const LARGE: f64 = (1 << 28) as f64;
/// An exponent of this size makes the power of any base but 1 zero or infinite.
const HUGE_EXPONENT: f64 = 1e20;

/// The logarithm of a positive and finite number, to about 64 bits.
///
/// With `x = 2^n * m`, and `s = (m - 1) / (m + 1)`, it is `n ln(2) + 2s + 2s^3 / 3 + 2s^5 / 5 + ...`.
fn precise_log(x: Number) -> Pair {
    let is_subnormal = x.below(f64::MIN_POSITIVE);
    let bits = is_subnormal.select(x * (1_i64 << RAISE) as f64, x).bits();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i64).binary(Binary::Shr, FRACTION_BITS);
    let m = (bits - (exponent << FRACTION_BITS)).bitcast(Elem::F64);
    let n = (exponent - is_subnormal.select(RAISE, 0)).convert(Elem::F64);

    let dividend = m - 1.0;
    let divisor = m.exact_sum(1.0);
    let high = dividend / divisor.high;
    let product = Pair::of(high).times(divisor);
    let s = Pair { high, low: (dividend - product.high - product.low) / divisor.high };
    let square = s.times(s);
    let cube = square.times(s);
    let series = square.high * square.high.polynomial((2..14).map(|k| 2.0 / f64::from(2 * k + 1)));
    let curve = cube.times(Pair::literal(x, TWO_THIRDS).plus(Pair::of(series)));
    let whole = (n * LN_2_PARTS[0]).exact_sum(n * LN_2_PARTS[1]);
    whole.plus(Pair { high: s.high * 2.0, low: s.low * 2.0 }.plus(curve))
}

/// `result` for a positive and finite `x`, and else the logarithm of `x`.
fn or_special<'a>(result: Number<'a>, x: Number<'a>) -> Number<'a> {
    let special = x.equals(0.0).select(f64::NEG_INFINITY, x.below(0.0).select(f64::NAN, x));
    (x.above(0.0) & x.is_finite()).select(result, special)
}

pub fn log(x: Number) -> Number {
    or_special(precise_log(x).rounded(), x)
}

/// `log(1 + x)`.
fn log_of_one_plus(x: Number) -> Number {
    let sum = x.exact_sum(1.0);
    let log = precise_log(sum.high);
    or_special(log.high + (log.low + sum.low / sum.high), sum.high)
}

/// `log(1 + near)`, or for a large `a`, whose square might overflow, `log(2a)`.
fn log_of_sum<'a>(a: Number<'a>, near: Number<'a>) -> Number<'a> {
    let is_large = a.above(LARGE);
    log_of_one_plus(is_large.select(a - 1.0, near)) + is_large.select(LN_2, 0.0)
}

pub fn asinh(x: Number) -> Number {
    let a = x.abs();
    log_of_sum(a, a + a * a / ((a * a + 1.0).sqrt() + 1.0)).times_sign_of(x)
}

pub fn acosh(x: Number) -> Number {
    let t = x - 1.0;
    x.below(1.0).select(f64::NAN, log_of_sum(x, t + (t * 2.0 + t * t).sqrt()))
}

pub fn atanh(x: Number) -> Number {
    let a = x.abs();
    let result = log_of_one_plus(a * 2.0 / (-a + 1.0)) * 0.5;
    a.above(1.0).select(f64::NAN, result.times_sign_of(x))
}

pub fn pow<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let a = x.abs();
    let bounded = y.at_most(HUGE_EXPONENT).at_least(-HUGE_EXPONENT);
    let ordinary = scaled_exp(precise_log(a).times(Pair::of(bounded)), 0);
    // The base is zero or infinite, or else either operand is NaN.
    let extreme = y.below(0.0).select(x.literal(1.0) / a, y.above(0.0).select(a, y));
    let is_ordinary = a.above(0.0) & a.is_finite();
    let size = is_ordinary.select(ordinary, extreme);

    let is_whole = |number: Number<'a>| number.unary(Unary::Trunc).equals(number);
    let is_odd = is_whole(y) & !is_whole(y * 0.5);
    let is_complex = x.below(0.0) & is_ordinary & !is_whole(y);
    let result = is_complex.select(f64::NAN, is_odd.select(size.times_sign_of(x), size));
    (y.equals(0.0) | x.equals(1.0)).select(1.0, result)
}
