//! Converts between one element per byte, as a graph has them, and ONNX's packed form: a stream of
//! bits in row-major order, lowest first.

use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use crate::{ElemType, Result};

/// How many bytes the elements of `shape` take.
pub(crate) fn packed_size(elem: ElemType, shape: &[Expr]) -> Expr {
    (shape.iter().product::<Expr>() * elem.bits()).div_ceil(8)
}

/// Cuts the bits along `axis`, the low `from` of each element of `x`, into `count` unsigned numbers
/// of `to` bits each. Bits past the end are zero.
pub(crate) fn regroup(
    b: &mut Builder,
    x: Value,
    axis: usize,
    [from, to]: [usize; 2],
    count: &Expr,
) -> Result<Value> {
    let mut shape = b.shape(x);
    let length = std::mem::replace(&mut shape[axis], count.clone());
    let wide = if from.max(to) <= 32 { DType::U32 } else { DType::U64 };
    let is_aligned = from % to == 0 || to % from == 0;
    let sources = if is_aligned { to.div_ceil(from) } else { to / from + 2 };
    let mask = |bits: usize| (u64::MAX >> (64 - bits)) as i64;
    Ok(b.compute(&shape, |scope, index| {
        let start = &index[axis] * to;
        let skipped = scope.index(start.modulo(from)).cast(wide);
        let piece = |n: usize| {
            let mut source = index.to_vec();
            source[axis] = start.div_floor(from) + n;
            let code = scope.when(vec![&length - 1 - &source[axis]], scope.read(x, &source).cast(wide), 0)
                & mask(from);
            if n == 0 { code >> skipped } else { code << (code.like((n * from) as i64) - skipped) }
        };
        (1..sources).fold(piece(0), |word, n| word | piece(n)) & mask(to)
    })?)
}

/// The tensor of `shape` that the vector `bytes` holds.
pub(crate) fn unpack(b: &mut Builder, bytes: Value, elem: ElemType, shape: &[Expr]) -> Result<Value> {
    let codes = regroup(b, bytes, 0, [8, elem.bits()], &shape.iter().product())?;
    let sign = if elem.storage().is_signed() { 1 << (elem.bits() - 1) } else { 0 };
    Ok(b.compute(shape, |scope, index| {
        ((scope.read(codes, &[flatten(index, shape)]) ^ sign) - sign).cast(elem.storage())
    })?)
}

/// The vector of bytes that holds `x`, with zeros in its spare bits.
pub(crate) fn pack(b: &mut Builder, x: Value, elem: ElemType) -> Result<Value> {
    let codes = b.reshape(x, &[b.count(x)])?;
    let bytes = regroup(b, codes, 0, [elem.bits(), 8], &packed_size(elem, &b.shape(x)))?;
    Ok(b.cast(bytes, DType::U8)?)
}
