//! How a lane holds each type of the graph.
//!
//! An integer narrower than its lane is held extended by its own signedness, and f16 and bf16 as f32.

use olc_ir::kernel::{Binary, Builder, Elem, Type, Value};
use olc_ir::{DType, Number};

/// What a scalar of `dtype` is held as.
pub fn elem(dtype: DType) -> Elem {
    if dtype == DType::Bool { Elem::Bool } else { Elem::holding(dtype) }
}

pub fn constant(b: &mut Builder, ty: Type, number: Number) -> Value {
    if ty.elem.is_float() { b.float(ty, number.float()) } else { b.int(ty, number.int()) }
}

/// The bits of the lanes that hold `x`.
pub fn lane_bits(b: &Builder, x: Value) -> u32 {
    b.ty(x).elem.dtype().bits()
}

/// Whether `x` is of an unsigned `dtype` that may set the sign bit of its lane.
pub fn fills_unsigned(b: &Builder, dtype: DType, x: Value) -> bool {
    dtype.is_unsigned() && dtype.bits() >= lane_bits(b, x)
}

/// Brings an integer that may have overflowed back into its type's range.
pub fn wrap(b: &mut Builder, dtype: DType, x: Value) -> Value {
    match i64::from(lane_bits(b, x).min(u32::BITS).saturating_sub(dtype.bits())) {
        spare if spare == 0 || !dtype.is_integer() => x,
        _ if dtype.is_unsigned() => b.binary_imm(Binary::And, x, dtype.range().1 as i64),
        spare => {
            let high = b.binary_imm(Binary::Shl, x, spare);
            b.binary_imm(Binary::Shr, high, spare)
        }
    }
}
