//! Sine, cosine, tangent and arctangent, which keep their relative accuracy for arguments of any size.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2};

use olc_ir::kernel::Binary::{Add, And, Div, Min, Mul, Shl, Shr, Sub, Xor};
use olc_ir::kernel::{Access, Builder, Cond, Elem, Op, Type, Unary, Value};
use olc_ir::{DType, Machine};

use super::SIGN;
use super::floats::Math;

/// `(sin(r) - r) / r^3` in `r^2`, for `|r|` up to a little over `π/4`.
const SIN: [f32; 3] = [-0.16666654, 0.008332105, -0.00019507646];
/// `cos(r)` in `r^2`, likewise.
const COS: [f32; 5] = [1.0, -0.5, 0.041666646, -0.0013887295, 2.4429633e-5];
/// `(atan(r) - r) / r^3` in `r^2`, for `|r| <= 1`.
const ATAN: [f32; 8] =
    [-0.33333153, 0.19993769, -0.14211024, 0.10665893, -0.075519934, 0.043209426, -0.01636652, 0.0029203598];

/// Parts of `π/2`, and the largest angle from which their multiples can be taken accurately.
struct RightAngle {
    parts: &'static [f32],
    limit: f32,
}

const FUSED: RightAngle = RightAngle { parts: &[FRAC_PI_2, -4.371139e-8, -1.7151245e-15], limit: 131072.0 };
/// All but the last part have 11 bits, so that their products are exact.
const UNFUSED: RightAngle =
    RightAngle { parts: &[1.5703125, 4.837513e-4, 7.5495336e-8, 2.563283e-12, 6.123234e-17], limit: 8192.0 };

/// The bits of `2/π` after the point. They reach 64 places past the point in a product with any float.
const TWO_OVER_PI: [u64; 3] = [0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041];
/// The places after the point in a fixed-point count of right angles.
const PLACES: i64 = 29;

pub fn sin(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let angle = m.angle(x);
    let of_magnitude = m.sine(angle);
    m.flip_sign(of_magnitude, x)
}

pub fn cos(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let angle = m.angle(x);
    let quadrant = m.b.binary_imm(Add, angle.quadrant, 1);
    m.sine(Angle { quadrant, ..angle })
}

pub fn tan(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let angle = m.angle(x);
    let [sin, cos] = m.sin_and_cos(angle.rest);
    let is_even = m.is_even(angle.quadrant);
    let minus_sin = m.b.unary(Unary::Neg, sin);
    let above = m.select(is_even, sin, cos);
    let below = m.select(is_even, cos, minus_sin);
    let of_magnitude = m.binary(Div, above, below);
    m.flip_sign(of_magnitude, x)
}

/// Above 1, this is a right angle less the arctangent of the reciprocal.
pub fn atan(b: &mut Builder, machine: &Machine, x: Value) -> Value {
    let mut m = Math::new(b, machine, x);
    let magnitude = m.b.unary(Unary::Abs, x);
    let reciprocal = m.binary(Div, 1.0, magnitude);
    let r = m.binary(Min, reciprocal, magnitude);
    let near = m.odd_series(r, &ATAN);
    let is_far = m.compare(Cond::Lt, 1.0, magnitude);
    let far = m.binary(Sub, FRAC_PI_2, near);
    let of_magnitude = m.select(is_far, far, near);
    m.flip_sign(of_magnitude, x)
}

/// A whole number of right angles, and the rest, which is within about half of one.
#[derive(Clone, Copy)]
struct Angle {
    /// An `I32`, of which only the two low bits count.
    quadrant: Value,
    rest: Value,
}

/// A number as the nearest whole one, and the exact remainder.
struct Split {
    whole: Value,
    fraction: Value,
}

impl Math<'_> {
    /// Reduces `|x|`. Each lane's result is its own, whichever way the others go.
    fn angle(&mut self, x: Value) -> Angle {
        let RightAngle { parts, limit } = if self.fused { FUSED } else { UNFUSED };
        let x = self.b.unary(Unary::Abs, x);
        let n = self.nearest_whole(x, FRAC_2_PI, 0.0);
        let near = vec![self.b.bitcast(n.biased, Elem::I32), self.reduce(x, n, parts)];
        let is_large = self.compare(Cond::Lt, limit, x);
        let any = self.any(is_large);
        self.b.begin_block();
        let Angle { quadrant, rest } = self.large_angle(x);
        let mixed = vec![self.select(is_large, quadrant, near[0]), self.select(is_large, rest, near[1])];
        let then = self.b.end_block(mixed);
        self.b.begin_block();
        let otherwise = self.b.end_block(near);
        let results = self.b.join(any, then, otherwise);
        Angle { quadrant: results[0], rest: results[1] }
    }

    /// Payne and Hanek's reduction. The product of either part of `x` and a byte of `2/π` is exact, and so is
    /// its remainder by a full turn. Those are added up in fixed point, with a float for what that leaves out.
    fn large_angle(&mut self, x: Value) -> Angle {
        let digits = self.b.shared_stack("digits of 2/π", size_of_val(&TWO_OVER_PI) as u32);
        for (word, offset) in TWO_OVER_PI.into_iter().zip((0..).step_by(8)) {
            let word = self.b.index(word.swap_bytes().cast_signed());
            self.b.store(Access::new(DType::I64, digits, offset), word);
        }
        let high = self.on_bits(And, x, -256);
        let low = self.binary(Sub, x, high);
        let zeros = [self.b.int(self.ty.of(Elem::I32), 0), self.b.float(self.ty, 0.0)];
        // The loop counts in addresses, which saves a register.
        let start = self.b.pointer_to_int(digits);
        let end = self.b.binary_imm(Add, start, size_of_val(&TWO_OVER_PI) as i64);
        let (address, open) = self.b.begin_for(start, end, 1, &[zeros[0], zeros[1], high, low]);
        let at = self.b.int_to_pointer(address);
        let digit = self.b.load(Access::new(DType::U8, at, 0), 1);
        let digit = self.b.convert(digit, Elem::F32);
        let digit = self.b.splat(digit, self.ty.lanes);
        let mut fixed = open.params[0];
        let mut left_out = open.params[1];
        let parts = [open.params[2], open.params[3]].map(|part| {
            // A part that no longer counts becomes zero, before it is slow as a subnormal.
            let is_spent = self.compare(Cond::Lt, part, 2f32.powi(-64));
            let part = self.select(is_spent, 0.0, part);
            let part = self.binary(Mul, part, 1.0 / 256.0);
            let product = self.binary(Mul, part, digit);
            let turns = self.binary(Mul, product, 0.25);
            let fraction = self.split_whole(turns).fraction;
            let units = self.binary(Mul, fraction, 2f32.powi(PLACES as i32 + 2));
            let Split { whole, fraction } = self.split_whole(units);
            let whole = self.b.convert(whole, Elem::I32);
            fixed = self.b.add(fixed, whole);
            left_out = self.b.add(left_out, fraction);
            part
        });
        let sums = self.b.end_for(open, vec![fixed, left_out, parts[0], parts[1]]);

        let rounded = self.b.binary_imm(Add, sums[0], 1 << (PLACES - 1));
        let quadrant = self.b.binary_imm(Shr, rounded, PLACES);
        let taken = self.b.binary_imm(Shl, quadrant, PLACES);
        let units = self.b.sub(sums[0], taken);
        let units = self.b.convert(units, Elem::F32);
        let units = self.b.add(units, sums[1]);
        Angle { quadrant, rest: self.binary(Mul, units, FRAC_PI_2 * 2f32.powi(-PLACES as i32)) }
    }

    fn split_whole(&mut self, x: Value) -> Split {
        let whole = self.b.unary(Unary::RoundEven, x);
        Split { whole, fraction: self.binary(Sub, x, whole) }
    }

    fn any(&mut self, mask: Value) -> Value {
        if !self.ty.is_vector() {
            return mask;
        }
        let bits = self.b.op(Op::MaskBits(mask), Type::I32);
        self.b.compare_imm(Cond::Ne, bits, 0)
    }

    fn is_even(&mut self, n: Value) -> Value {
        let low = self.b.binary_imm(And, n, 1);
        self.b.compare_imm(Cond::Eq, low, 0)
    }

    fn sine(&mut self, Angle { quadrant, rest }: Angle) -> Value {
        let [sin, cos] = self.sin_and_cos(rest);
        let is_even = self.is_even(quadrant);
        let unsigned = self.select(is_even, sin, cos);
        let half_turns = self.b.binary_imm(Shl, quadrant, 30);
        self.flip_sign(unsigned, half_turns)
    }

    fn sin_and_cos(&mut self, r: Value) -> [Value; 2] {
        let square = self.binary(Mul, r, r);
        [self.odd_series(r, &SIN), self.polynomial(square, &COS)]
    }

    /// `r + r^3 * polynomial(r^2)`.
    fn odd_series(&mut self, r: Value, coefficients: &[f32]) -> Value {
        let square = self.binary(Mul, r, r);
        let curve = self.polynomial(square, coefficients);
        let curve = self.binary(Mul, curve, square);
        self.fma(curve, r, r)
    }

    /// Negates `x` where the top bit of `other` is set.
    fn flip_sign(&mut self, x: Value, other: Value) -> Value {
        let [bits, other] = [x, other].map(|value| self.b.bitcast(value, Elem::I32));
        let sign = self.b.binary_imm(And, other, SIGN);
        let flipped = self.b.binary(Xor, bits, sign);
        self.b.bitcast(flipped, Elem::F32)
    }
}
