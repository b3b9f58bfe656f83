//! Emits the graph IR's scalar operations, on scalars or vectors.

mod casts;
mod fixed_point;
mod lanes;
mod overflow;

use olc_ir::graph::{Binary as GraphBinary, Unary as GraphUnary};
use olc_ir::kernel::{Binary, Builder, Cond, Elem, Libm, Op, Type, Unary, Value};
use olc_ir::{DType, Machine};

use super::math;
pub use casts::{bitcast, cast};
use lanes::fills_unsigned;
pub use lanes::{constant, elem, wrap};
pub use overflow::must_be_exact;

fn libm(b: &mut Builder, function: Libm, args: &[Value]) -> Value {
    let wide = args.iter().map(|&arg| b.convert(arg, Elem::F64)).collect();
    let result = b.op(Op::Libm(function, wide), Type::F64);
    b.convert(result, b.ty(args[0]).elem)
}

pub fn unary(b: &mut Builder, machine: &Machine, op: GraphUnary, dtype: DType, x: Value) -> Value {
    let ty = b.ty(x);
    let single = dtype != DType::F64;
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
            let one = b.float(ty, 1.0);
            let negated = b.unary(Unary::Neg, x);
            let exp = libm(b, Libm::Exp, &[negated]);
            let sum = b.add(one, exp);
            return b.binary(Binary::Div, one, sum);
        }
        GraphUnary::Gelu => {
            let [scale, half] = [std::f64::consts::FRAC_1_SQRT_2, 0.5].map(|value| b.float(ty, value));
            let scaled = b.mul(x, scale);
            let half = b.mul(x, half);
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
    let full_unsigned = fills_unsigned(b, dtype, x);
    let result = match op {
        Eq | Lt | Le if dtype == DType::Bool => {
            let not_x = b.unary(Unary::Not, x);
            let logic = match op {
                Eq => Binary::Xor,
                Lt => Binary::And,
                _ => Binary::Or,
            };
            return b.binary(logic, not_x, y);
        }
        Eq => return b.compare(Cond::Eq, x, y),
        Lt => return b.compare(if full_unsigned { Cond::ULt } else { Cond::Lt }, x, y),
        Le => return b.compare(if full_unsigned { Cond::ULe } else { Cond::Le }, x, y),
        Min | Max => return extreme(b, op == Max, dtype, x, y),
        And => return b.binary(Binary::And, x, y),
        Or => return b.binary(Binary::Or, x, y),
        Xor => return b.binary(Binary::Xor, x, y),
        AddSat | SubSat | Average | MulHigh | MulHighRound => return fixed_point::emit(b, op, dtype, x, y),
        Shr => return shift(b, false, dtype, x, y),
        Add => b.add(x, y),
        Sub => b.sub(x, y),
        Mul => multiply(b, x, y),
        Div if dtype.is_float() => match exact_reciprocal(b, y) {
            Some(reciprocal) => b.mul(x, reciprocal),
            None => b.binary(Binary::Div, x, y),
        },
        Rem if dtype.is_float() => libm(b, Libm::Fmod, &[x, y]),
        Pow if dtype == DType::F64 => libm(b, Libm::Pow, &[x, y]),
        Pow => math::pow(b, machine, x, y),
        Div | Rem => divide(b, op == Div, dtype, x, y),
        Shl => shift(b, true, dtype, x, y),
    };
    wrap(b, dtype, result)
}

/// A vector of integers is doubled by an addition, and scaled by another power of two by a shift.
fn multiply(b: &mut Builder, x: Value, y: Value) -> Value {
    match b.as_int(y).filter(|factor| b.ty(x).is_vector() && *factor > 0 && factor.count_ones() == 1) {
        Some(2) => b.add(x, x),
        Some(power) => b.binary_imm(Binary::Shl, x, power.ilog2().into()),
        None => b.mul(x, y),
    }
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
        DType::U64 => {
            let less = b.compare(Cond::ULt, x, y);
            if max { b.select(less, y, x) } else { b.select(less, x, y) }
        }
        _ if fills_unsigned(b, dtype, x) => b.binary(if max { Binary::UMax } else { Binary::UMin }, x, y),
        // The instruction passes on a NaN in its second operand, so a constant goes first.
        _ if !dtype.is_float() || number(b, x) => b.binary(op, x, y),
        _ if number(b, y) => b.binary(op, y, x),
        _ => {
            let nan = b.compare(Cond::Ne, x, x);
            let other = b.binary(op, x, y);
            b.select(nan, x, other)
        }
    }
}

fn divide(b: &mut Builder, quotient: bool, dtype: DType, x: Value, y: Value) -> Value {
    let ty = b.ty(x);
    let op = match (quotient, fills_unsigned(b, dtype, x)) {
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
    let ty = b.ty(x);
    let bits = i64::from(dtype.bits());
    let inside = b.compare_imm(Cond::ULt, count, bits);
    let most = b.int(ty, bits - 1);
    let zero = b.int(ty, 0);
    let count = b.select(inside, count, most);
    if !left && dtype.is_signed() {
        return b.binary(Binary::Shr, x, count);
    }
    let shifted = b.binary(if left { Binary::Shl } else { Binary::UShr }, x, count);
    b.select(inside, shifted, zero)
}
