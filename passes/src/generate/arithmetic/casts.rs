//! Emits conversions between the graph's types, by value or bit for bit.

use olc_ir::kernel::{Access, Binary, Builder, Cond, Elem, Op, Unary, Value};
use olc_ir::{DType, Number};

use super::lanes::{constant, elem, wrap};

/// See [`Number::cast`]. The result is held as `held`, which is `I32` for an `i64` known to fit.
pub fn cast(b: &mut Builder, from: DType, to: DType, held: Elem, x: Value) -> Value {
    let source = b.ty(x);
    let ty = b.ty(x).of(held);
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
            let high = b.binary_imm(Binary::UShr, x, 1);
            let low = b.binary_imm(Binary::And, x, 1);
            let half = b.binary(Binary::Or, high, low);
            let half = b.convert(half, held);
            let small = b.convert(x, held);
            let large = b.compare_imm(Cond::Lt, x, 0);
            let twice = b.add(half, half);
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
    let float = b.ty(x);
    let (least, greatest) = to.range();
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
        let large = b.compare(Cond::Le, half, x);
        let rest = b.sub(x, half);
        let rest = b.convert(rest, ty.elem);
        let upper = b.binary_imm(Binary::Xor, rest, (greatest / 2 + 1) as i64);
        whole = b.select(large, upper, whole);
    }
    let limit = b.float(float, (greatest + 1) as f64);
    let most = b.int(ty, greatest as i64);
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
    let address = b.shared_stack("bits", 64);
    b.store(Access::new(from, address, 0), x);
    b.load(Access::new(to, address, 0), b.ty(x).lanes)
}
