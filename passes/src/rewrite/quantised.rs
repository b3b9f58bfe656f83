//! Recognises a scalar as a byte of a tensor, less a zero point, times a scale.

use olc_ir::graph::{Binary, Compute, Scalar, ScalarOp, Value};
use olc_ir::{DType, Expr};

/// A scalar that is `(tensor[index] - zero) * scale`.
pub struct Dequantised<'a> {
    pub tensor: Value,
    pub index: &'a [Expr],
    /// `U8` or `I8`.
    pub dtype: DType,
    /// The `i32` distance from the zero point.
    pub steps: Scalar,
    /// An `i32` that `dtype` can hold.
    pub zero: Option<Scalar>,
    pub scale: Option<Scalar>,
}

impl<'a> Dequantised<'a> {
    pub fn of(compute: &'a Compute, term: Scalar) -> Option<Self> {
        let uncast = |scalar| if let ScalarOp::Cast(from) = *compute.op(scalar) { Some(from) } else { None };
        let (steps, scale) = match (compute.op(term), compute.dtype(term)) {
            (&ScalarOp::Binary(Binary::Mul, steps, scale), DType::F32) => (uncast(steps)?, Some(scale)),
            (_, DType::F32) => (uncast(term)?, None),
            _ => (term, None),
        };
        let (level, zero) = match *compute.op(steps) {
            ScalarOp::Binary(Binary::Sub, level, zero) => (uncast(level)?, Some(zero)),
            _ => (uncast(steps)?, None),
        };
        let (ScalarOp::Read(tensor, index), dtype @ (DType::U8 | DType::I8)) = &compute.scalars[level] else {
            return None;
        };
        let fits = |zero| match *compute.op(zero) {
            ScalarOp::Const(number) => number.cast(DType::I32, *dtype) == number,
            _ => uncast(zero).is_some_and(|zero| compute.dtype(zero) == *dtype),
        };
        let direct = compute.op(level).operands().is_empty();
        (compute.dtype(steps) == DType::I32 && zero.is_none_or(fits) && direct).then_some(Self {
            tensor: *tensor,
            index,
            dtype: *dtype,
            steps,
            zero,
            scale,
        })
    }
}

/// Whether a map only gives the bytes of a tensor their values, with parameters that it reads.
pub fn dequantises(map: &Compute) -> bool {
    /// Three reads, three casts, a difference and a product.
    const MOST_SCALARS: usize = 8;
    map.scalars.len() <= MOST_SCALARS && Dequantised::of(map, map.stores[0].value).is_some()
}

/// Whether a map ends by making bytes of floats.
pub fn quantises(map: &Compute) -> bool {
    map.byte_of_float(map.stores[0].value).is_some()
}
