//! Converts between f32 and the 16-bit float formats, without branches, on scalars or vectors.

use olc_ir::DType;
use olc_ir::kernel::Binary::{Add, And, Max, Min, Or, Shl, Sub, UShr};
use olc_ir::kernel::{Binary, Builder, Cond, Elem, Unary, Value};

const SIGN: i64 = 0x8000_0000;
const EXPONENT: i64 = 0x7f80_0000;
/// The exponent of the least normal f16.
const F16_LEAST: i32 = -14;
/// How many more bits of fraction an f32 has than an f16.
const F16_DROPPED: i64 = 13;
/// How much greater the bias of an f32's exponent is than an f16's.
const F16_REBIAS: i32 = 112;

/// The bits of the f32 `2^exponent`.
const fn power(exponent: i32) -> i64 {
    (exponent as i64 + 127) << 23
}

fn with_power(b: &mut Builder, op: Binary, x: Value, exponent: i32) -> Value {
    let power = b.float(b.ty(x), 2f64.powi(exponent));
    b.binary(op, x, power)
}

/// Applies integer operations with constants, in order.
fn chain(b: &mut Builder, bits: Value, steps: &[(Binary, i64)]) -> Value {
    steps.iter().fold(bits, |bits, &(op, constant)| b.binary_imm(op, bits, constant))
}

/// The float that has the bits of `magnitude`, and the top bit of `signed`.
fn with_sign(b: &mut Builder, magnitude: Value, signed: Value) -> Value {
    let magnitude = b.bitcast(magnitude, Elem::I32);
    let sign = b.binary_imm(And, signed, SIGN);
    let bits = b.binary(Or, magnitude, sign);
    b.bitcast(bits, Elem::F32)
}

/// The f32 that the low 16 bits of `half` stand for in `format`.
pub(super) fn widen(b: &mut Builder, half: Value, format: DType) -> Value {
    let high = b.binary_imm(Shl, half, 16);
    if format == DType::BF16 {
        return b.bitcast(high, Elem::F32);
    }
    let magnitude = b.binary_imm(And, half, 0x7fff);
    // Twice the change of bias takes the greatest exponent to f32's greatest, where scaling leaves it.
    let normal = chain(b, magnitude, &[(Shl, F16_DROPPED), (Add, i64::from(2 * F16_REBIAS) << 23)]);
    let normal = b.bitcast(normal, Elem::F32);
    let normal = with_power(b, Binary::Mul, normal, -F16_REBIAS);
    let units = b.convert(magnitude, Elem::F32);
    let subnormal = with_power(b, Binary::Mul, units, -24);
    let is_subnormal = b.compare_imm(Cond::Lt, magnitude, 0x400);
    let magnitude = b.select(is_subnormal, subnormal, normal);
    with_sign(b, magnitude, high)
}

/// `x` rounded to `format`, in the low 16 bits.
pub(super) fn narrow(b: &mut Builder, x: Value, format: DType) -> Value {
    if format == DType::BF16 {
        let high = bf16_in_high_half(b, x);
        return b.binary_imm(UShr, high, 16);
    }
    let magnitude = b.unary(Unary::Abs, x);
    let bits = b.bitcast(magnitude, Elem::I32);
    let rounded = carry_to_even(b, bits, F16_DROPPED);
    let normal = chain(b, rounded, &[(UShr, F16_DROPPED), (Sub, i64::from(F16_REBIAS) << 10), (Min, 0x7c00)]);
    // The last place of 0.5 is worth f16's least subnormal, so the sum does the rounding.
    let aligned = with_power(b, Add, magnitude, -1);
    let aligned = b.bitcast(aligned, Elem::I32);
    let subnormal = b.binary_imm(Sub, aligned, power(-1));
    let is_subnormal = b.compare_imm(Cond::Lt, bits, power(F16_LEAST));
    let number = b.select(is_subnormal, subnormal, normal);
    let is_number = b.compare(Cond::Eq, x, x);
    let nan = b.int(b.ty(bits), 0x7e00);
    let half = b.select(is_number, number, nan);
    let signed = b.bitcast(x, Elem::I32);
    let sign = chain(b, signed, &[(UShr, 16), (And, 0x8000)]);
    b.binary(Or, half, sign)
}

/// Adds what makes dropping the low `dropped` bits round to nearest, with ties to even.
fn carry_to_even(b: &mut Builder, bits: Value, dropped: i64) -> Value {
    let carry = chain(b, bits, &[(UShr, dropped), (And, 1), (Add, (1 << (dropped - 1)) - 1)]);
    b.add(bits, carry)
}

fn bf16_in_high_half(b: &mut Builder, x: Value) -> Value {
    let bits = b.bitcast(x, Elem::I32);
    let rounded = carry_to_even(b, bits, 16);
    let quiet_nan = b.binary_imm(Or, bits, 0x0040_0000);
    let is_number = b.compare(Cond::Eq, x, x);
    b.select(is_number, rounded, quiet_nan)
}

pub(super) fn round_to_bf16(b: &mut Builder, x: Value) -> Value {
    let high = bf16_in_high_half(b, x);
    let bits = b.binary_imm(And, high, 0xffff_0000);
    b.bitcast(bits, Elem::F32)
}

/// Adds and subtracts the power of two whose last place is f16's at `x`.
pub(super) fn round_to_f16(b: &mut Builder, x: Value) -> Value {
    let bits = b.bitcast(x, Elem::I32);
    let magnitude = b.unary(Unary::Abs, x);
    let steps = [(And, EXPONENT), (Max, power(F16_LEAST)), (Min, power(15)), (Add, F16_DROPPED << 23)];
    let shifter = chain(b, bits, &steps);
    let shifter = b.bitcast(shifter, Elem::F32);
    let sum = b.add(magnitude, shifter);
    let rounded = b.sub(sum, shifter);
    // What overflows f16 overflows f32 here.
    let raised = with_power(b, Binary::Mul, rounded, F16_REBIAS);
    let lowered = with_power(b, Binary::Mul, raised, -F16_REBIAS);
    with_sign(b, lowered, bits)
}
