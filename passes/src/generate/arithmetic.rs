//! Emits the graph IR's scalar operations, on scalars or vectors.
//!
//! An integer narrower than 32 bits is held extended by its own signedness, and f16 and bf16 as f32.

use olc_ir::graph::{Binary as GraphBinary, Unary as GraphUnary};
use olc_ir::kernel::{Binary, Builder, Cond, Elem, Libm, Op, Type, Unary, Value};
use olc_ir::{DType, Machine, Number};

use super::math;

/// What a scalar of `dtype` is held as.
pub fn elem(dtype: DType) -> Elem {
    if dtype == DType::Bool { Elem::Bool } else { Elem::holding(dtype) }
}

pub fn constant(b: &mut Builder, ty: Type, number: Number) -> Value {
    if ty.elem.is_float() { b.float(ty, number.float()) } else { b.int(ty, number.int()) }
}

/// Brings an integer that may have overflowed back into its type's range.
fn wrap(b: &mut Builder, dtype: DType, x: Value) -> Value {
    match i64::from(32u32.saturating_sub(dtype.bits())) {
        spare if spare == 0 || !dtype.is_integer() => x,
        _ if dtype.is_unsigned() => b.binary_imm(Binary::And, x, dtype.range().1 as i64),
        spare => {
            let high = b.binary_imm(Binary::Shl, x, spare);
            b.binary_imm(Binary::Shr, high, spare)
        }
    }
}

fn libm(b: &mut Builder, function: Libm, args: &[Value]) -> Value {
    let wide = args.iter().map(|&arg| b.convert(arg, Elem::F64)).collect();
    let result = b.op(Op::Libm(function, wide), Type::F64);
    b.convert(result, b.ty(args[0]).elem)
}

pub fn unary(b: &mut Builder, machine: &Machine, op: GraphUnary, dtype: DType, x: Value) -> Value {
    let (ty, single) = (b.ty(x), dtype != DType::F64);
    let direct = match op {
        GraphUnary::Abs if dtype.is_unsigned() => return x,
        GraphUnary::Neg => Unary::Neg,
        GraphUnary::Abs => Unary::Abs,
        GraphUnary::Not => Unary::Not,
        GraphUnary::Sqrt => Unary::Sqrt,
        GraphUnary::Floor => Unary::Floor,
        GraphUnary::Ceil => Unary::Ceil,
        GraphUnary::Trunc => Unary::Trunc,
        GraphUnary::RoundEven => Unary::RoundEven,
        GraphUnary::Math(Libm::Exp) if single => return math::exp(b, machine, x),
        GraphUnary::Math(Libm::Log) if single => return math::log(b, machine, x),
        GraphUnary::Math(Libm::Tanh) if single => return math::tanh(b, machine, x),
        GraphUnary::Math(Libm::Erf) if single => return math::erf(b, machine, x),
        GraphUnary::Math(Libm::Sin) if single => return math::sin(b, machine, x),
        GraphUnary::Math(Libm::Cos) if single => return math::cos(b, machine, x),
        GraphUnary::Math(Libm::Tan) if single => return math::tan(b, machine, x),
        GraphUnary::Math(Libm::Atan) if single => return math::atan(b, machine, x),
        GraphUnary::ExpOfNonpositive if single => return math::exp_of_nonpositive(b, machine, x),
        GraphUnary::Sigmoid if single => return math::sigmoid(b, machine, x),
        GraphUnary::Gelu if single => return math::gelu(b, machine, x),
        GraphUnary::Math(function) => return libm(b, function, &[x]),
        GraphUnary::ExpOfNonpositive => return libm(b, Libm::Exp, &[x]),
        GraphUnary::Sigmoid => {
            let (one, negated) = (b.float(ty, 1.0), b.unary(Unary::Neg, x));
            let exp = libm(b, Libm::Exp, &[negated]);
            let sum = b.add(one, exp);
            return b.binary(Binary::Div, one, sum);
        }
        GraphUnary::Gelu => {
            let [scale, half] = [std::f64::consts::FRAC_1_SQRT_2, 0.5].map(|value| b.float(ty, value));
            let (scaled, half) = (b.mul(x, scale), b.mul(x, half));
            let erf = libm(b, Libm::Erf, &[scaled]);
            return b.fma(half, erf, half);
        }
    };
    let result = b.unary(direct, x);
    wrap(b, dtype, result)
}

/// `dtype` is that of the operands.
pub fn binary(
    b: &mut Builder,
    machine: &Machine,
    op: GraphBinary,
    dtype: DType,
    x: Value,
    y: Value,
) -> Value {
    use GraphBinary::*;
    let full_unsigned = matches!(dtype, DType::U32 | DType::U64);
    let result = match op {
        Eq | Lt | Le if dtype == DType::Bool => {
            let not_x = b.unary(Unary::Not, x);
            return b.binary(
                if op == Eq {
                    Binary::Xor
                } else if op == Lt {
                    Binary::And
                } else {
                    Binary::Or
                },
                not_x,
                y,
            );
        }
        Eq => return b.compare(Cond::Eq, x, y),
        Lt => return b.compare(if full_unsigned { Cond::ULt } else { Cond::Lt }, x, y),
        Le => return b.compare(if full_unsigned { Cond::ULe } else { Cond::Le }, x, y),
        Min | Max => return extreme(b, op == Max, dtype, x, y),
        And => return b.binary(Binary::And, x, y),
        Or => return b.binary(Binary::Or, x, y),
        Xor => return b.binary(Binary::Xor, x, y),
        Add => b.add(x, y),
        Sub => b.sub(x, y),
        Mul => b.mul(x, y),
        Div if dtype.is_float() => match exact_reciprocal(b, y) {
            Some(reciprocal) => b.mul(x, reciprocal),
            None => b.binary(Binary::Div, x, y),
        },
        Rem if dtype.is_float() => libm(b, Libm::Fmod, &[x, y]),
        Pow if dtype == DType::F64 => libm(b, Libm::Pow, &[x, y]),
        Pow => math::pow(b, machine, x, y),
        Div | Rem => divide(b, op == Div, dtype, x, y),
        Shl | Shr => shift(b, op == Shl, dtype, x, y),
    };
    wrap(b, dtype, result)
}

fn as_float(b: &Builder, x: Value) -> Option<f64> {
    let bits = b.as_bits(x)?;
    Some(if b.ty(x).elem == Elem::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
}

/// The reciprocal of a constant power of two.
fn exact_reciprocal(b: &mut Builder, y: Value) -> Option<Value> {
    let value =
        as_float(b, y).filter(|value| value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs()))?;
    Some(b.float(b.ty(y), 1.0 / value))
}

fn extreme(b: &mut Builder, max: bool, dtype: DType, x: Value, y: Value) -> Value {
    let op = if max { Binary::Max } else { Binary::Min };
    let number = |b: &Builder, value: Value| as_float(b, value).is_some_and(|value| !value.is_nan());
    match dtype {
        DType::Bool => b.binary(if max { Binary::Or } else { Binary::And }, x, y),
        DType::U32 | DType::U64 => {
            let less = b.compare(Cond::ULt, x, y);
            if max { b.select(less, y, x) } else { b.select(less, x, y) }
        }
        // The instruction passes on a NaN in its second operand, so a constant goes first.
        _ if !dtype.is_float() || number(b, x) => b.binary(op, x, y),
        _ if number(b, y) => b.binary(op, y, x),
        _ => {
            let (nan, other) = (b.compare(Cond::Ne, x, x), b.binary(op, x, y));
            b.select(nan, x, other)
        }
    }
}

fn divide(b: &mut Builder, quotient: bool, dtype: DType, x: Value, y: Value) -> Value {
    let ty = b.ty(x);
    let op = match (quotient, matches!(dtype, DType::U32 | DType::U64)) {
        (true, false) => Binary::Div,
        (false, false) => Binary::Rem,
        (true, true) => Binary::UDiv,
        (false, true) => Binary::URem,
    };
    // The divisors that could trap are 0 and -1. Dividing by 1 instead gives the remainder, and multiplying then gives the quotient.
    let risky = match dtype.is_signed() {
        true => {
            let shifted = b.binary_imm(Binary::Add, y, 1);
            b.compare_imm(Cond::ULe, shifted, 1)
        }
        false => b.compare_imm(Cond::Eq, y, 0),
    };
    let one = b.int(ty, 1);
    let safe = b.select(risky, one, y);
    let result = b.binary(op, x, safe);
    if !quotient {
        return result;
    }
    let product = b.mul(x, y);
    b.select(risky, product, result)
}

fn shift(b: &mut Builder, left: bool, dtype: DType, x: Value, count: Value) -> Value {
    let (ty, bits) = (b.ty(x), i64::from(dtype.bits()));
    let inside = b.compare_imm(Cond::ULt, count, bits);
    let (most, zero) = (b.int(ty, bits - 1), b.int(ty, 0));
    let count = b.select(inside, count, most);
    if !left && dtype.is_signed() {
        return b.binary(Binary::Shr, x, count);
    }
    let shifted = b.binary(if left { Binary::Shl } else { Binary::UShr }, x, count);
    b.select(inside, shifted, zero)
}

/// See [`Number::cast`]. The result is held as `held`, which is `I32` for an `i64` known to fit.
pub fn cast(b: &mut Builder, from: DType, to: DType, held: Elem, x: Value) -> Value {
    let (source, ty) = (b.ty(x), b.ty(x).of(held));
    let converted = match (from, to) {
        (_, DType::Bool) => {
            let zero = b.shared(Op::Const(0), source);
            b.compare(Cond::Ne, x, zero)
        }
        (DType::Bool, _) => {
            let [one, zero] = [1, 0].map(|bit| constant(b, ty, Number(bit).cast(DType::Bool, to)));
            return b.select(x, one, zero);
        }
        _ if from.is_float() && !to.is_float() => return truncate(b, to, x),
        (DType::U32, DType::I64 | DType::U64 | DType::F64) => {
            let wide = b.convert(x, Elem::I64);
            let wide = b.binary_imm(Binary::And, wide, u32::MAX.into());
            b.convert(wide, held)
        }
        (DType::U32 | DType::U64, _) if to.is_float() => {
            // Halving keeps the lowest bit, so that the result still rounds correctly.
            let (high, low) = (b.binary_imm(Binary::UShr, x, 1), b.binary_imm(Binary::And, x, 1));
            let half = b.binary(Binary::Or, high, low);
            let (half, small) = (b.convert(half, held), b.convert(x, held));
            let (large, twice) = (b.compare_imm(Cond::Lt, x, 0), b.add(half, half));
            b.select(large, twice, small)
        }
        _ => b.convert(x, held),
    };
    match to {
        DType::F16 => b.unary(Unary::RoundF16, converted),
        DType::BF16 => b.unary(Unary::RoundBF16, converted),
        _ if to.is_integer() && (from.range().0 < to.range().0 || from.range().1 > to.range().1) => {
            wrap(b, to, converted)
        }
        _ => converted,
    }
}

/// A float as the integer `to`, saturating, with 0 for NaN.
fn truncate(b: &mut Builder, to: DType, x: Value) -> Value {
    let (float, (least, greatest)) = (b.ty(x), to.range());
    let ty = float.of(elem(to));
    let [low, zero] = [least as f64, 0.0].map(|value| b.float(float, value));
    let x = if to.is_signed() {
        let number = b.compare(Cond::Eq, x, x);
        b.select(number, x, zero)
    } else {
        x
    };
    let x = b.binary(Binary::Max, x, low);
    if to.bytes() < 4 {
        let high = b.float(float, greatest as f64);
        let x = b.binary(Binary::Min, x, high);
        return b.convert(x, ty.elem);
    }
    let mut whole = b.convert(x, ty.elem);
    if to.is_unsigned() {
        let half = b.float(float, (greatest / 2 + 1) as f64);
        let (large, rest) = (b.compare(Cond::Le, half, x), b.sub(x, half));
        let rest = b.convert(rest, ty.elem);
        let upper = b.binary_imm(Binary::Xor, rest, (greatest / 2 + 1) as i64);
        whole = b.select(large, upper, whole);
    }
    let (limit, most) = (b.float(float, (greatest + 1) as f64), b.int(ty, greatest as i64));
    let over = b.compare(Cond::Le, limit, x);
    b.select(over, most, whole)
}

pub fn bitcast(b: &mut Builder, from: DType, to: DType, x: Value) -> Value {
    let bits = match from {
        DType::F16 | DType::BF16 => return through_memory(b, from, to, x),
        _ if matches!(to, DType::F16 | DType::BF16) => return through_memory(b, from, to, x),
        _ => b.bitcast(x, elem(to)),
    };
    wrap(b, to, bits)
}

/// The 16-bit floats have their own bits only in memory.
fn through_memory(b: &mut Builder, from: DType, to: DType, x: Value) -> Value {
    let address = b.stack(64);
    b.store(olc_ir::kernel::Access::new(from, address, 0), x);
    b.load(olc_ir::kernel::Access::new(to, address, 0), b.ty(x).lanes)
}
