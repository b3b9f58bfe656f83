//! The circular functions and their inverses.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2};

use olc_ir::DType;
use olc_ir::kernel::{Access, Elem};

use super::number::{BIAS, FRACTION, FRACTION_BITS, Number, Pair, alternating, factorial};

const HALF_PI: [f64; 2] = [FRAC_PI_2, 6.123_233_995_736_766e-17];

/// The bits of `2 / pi`, from the highest down, after two words of the zeros before the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 21] = [
    0, 0,
    0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_6bab,
];
const BITS_AFTER_POINT: i64 = 64 * (TWO_OVER_PI.len() as i64 - 2);

/// The number of quarter turns is worked out in fixed point, in so many limbs. Two bits lie before its point.
const LIMBS: i32 = 6;
const LIMB_BITS: i64 = 32;
const LIMB: i64 = (1 << LIMB_BITS) - 1;
const TOP_FRACTION_BITS: i64 = LIMB_BITS - 2;

/// An angle is `quadrant * pi / 2 + rest`, less whole turns.
struct Reduced<'a> {
    quadrant: Number<'a>,
    /// Within `pi / 4` of zero.
    rest: Pair<'a>,
}

/// The limbs, from the lowest, of `a * 2 / pi` modulo 4, for an `a` of at least one half. By Payne and Hanek's
/// method, only a window of the bits of `2 / pi` takes part: higher ones give whole turns.
fn quarter_turns(a: Number) -> Vec<Number> {
    let table = a.make(|b| {
        let table = b.stack(size_of_val(&TWO_OVER_PI) as u32);
        for (&word, offset) in TWO_OVER_PI.iter().rev().zip((0..).step_by(size_of::<u64>())) {
            let word = b.index(word as i64);
            b.store(Access::new(DType::I64, table, offset), word);
        }
        table
    });
    let exponent = (a.bits() >> FRACTION_BITS).at_least(BIAS - 1) - (BIAS + FRACTION_BITS);
    let significand = (a.bits() & FRACTION) | (1 << FRACTION_BITS);
    let start = -exponent + (BITS_AFTER_POINT - i64::from(LIMBS - 1) * LIMB_BITS - TOP_FRACTION_BITS);
    let byte = start >> 3;
    let window = a.make(|b| b.offset(table.value, byte.value));
    let mut carry = a.literal(0);
    let limb = |position: i32| {
        let word = a.make(|b| b.load(Access::new(DType::I64, window.value, 4 * position), 1));
        let factor = (word >> (start & 7)) & LIMB;
        let product = (significand & LIMB) * factor;
        let sum = (product & LIMB) + carry;
        carry = (sum >> LIMB_BITS) + (product >> LIMB_BITS) + (significand >> LIMB_BITS) * factor;
        sum & LIMB
    };
    (0..LIMBS).map(limb).collect()
}

/// Of the magnitude of `x`. An infinity or NaN leaves NaN.
fn reduce(x: Number) -> Reduced {
    const HALF: i64 = 1 << (TOP_FRACTION_BITS - 1);
    let a = x.abs();
    let mut limbs = quarter_turns(a);
    let top = limbs.pop().expect("there are limbs") + HALF;
    let mut weight = 1.0 / (2 * HALF) as f64;
    let mut fraction = Pair::of(((top & (2 * HALF - 1)) - HALF).convert(Elem::F64) * weight);
    for limb in limbs.into_iter().rev() {
        weight /= (LIMB + 1) as f64;
        fraction = fraction.plus(Pair::of(limb.convert(Elem::F64) * weight));
    }
    let rest = fraction.times(Pair::literal(x, HALF_PI));
    let is_small = a.below(FRAC_PI_4);
    Reduced {
        quadrant: is_small.select(0, top >> TOP_FRACTION_BITS),
        rest: Pair { high: is_small.select(a, rest.high + a * 0.0), low: is_small.select(0.0, rest.low) },
    }
}

fn near_sin(Pair { high, low }: Pair) -> Number {
    let square = high * high;
    let series = square.polynomial((1..10).map(|n| alternating(n) / factorial(2 * n + 1)));
    high + (high * square * series + (low - low * square * 0.5))
}

fn near_cos(Pair { high, low }: Pair) -> Number {
    let square = high * high;
    let series = square.polynomial((2..10).map(|n| alternating(n) / factorial(2 * n)));
    let start = (square * -0.5).exact_sum(1.0);
    start.high + (start.low + (square * square * series - high * low))
}

/// The sine of the magnitude of `x`, with so many quarter turns added.
fn turned_sin(x: Number, quarters: i64) -> Number {
    let Reduced { quadrant, rest } = reduce(x);
    let quadrant = quadrant + quarters;
    let size = (quadrant & 1).equals(0).select(near_sin(rest), near_cos(rest));
    (quadrant & 2).equals(0).select(size, -size)
}

pub fn sin(x: Number) -> Number {
    turned_sin(x, 0).times_sign_of(x)
}

pub fn cos(x: Number) -> Number {
    turned_sin(x, 1)
}

pub fn tan(x: Number) -> Number {
    let Reduced { quadrant, rest } = reduce(x);
    let sin = near_sin(rest);
    let cos = near_cos(rest);
    (quadrant & 1).equals(0).select(sin / cos, -cos / sin).times_sign_of(x)
}

/// Turns the angle by the nearest multiple of `pi / 4`, which leaves a tangent for Gregory's series.
pub fn atan(x: Number) -> Number {
    let a = x.abs();
    let is_low = a.below(SQRT_2 - 1.0);
    let is_high = a.above(SQRT_2 + 1.0);
    let t = is_low.select(a, is_high.select(x.literal(-1.0) / a, (a - 1.0) / (a + 1.0)));
    let quarters = is_low.select(0.0, is_high.select(1.0, 0.5));
    let square = t * t;
    let curve = t * square * square.polynomial((1..22).map(|n| alternating(n) / f64::from(2 * n + 1)));
    let start = (quarters * HALF_PI[0]).exact_sum(t);
    (start.high + (start.low + (curve + quarters * HALF_PI[1]))).times_sign_of(x)
}

pub fn asin(x: Number) -> Number {
    atan(x / ((-x + 1.0) * (x + 1.0)).sqrt())
}

pub fn acos(x: Number) -> Number {
    atan(((-x + 1.0) / (x + 1.0)).sqrt()) * 2.0
}
