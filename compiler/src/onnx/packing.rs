//! Converts between one element per byte, as a graph has them, and ONNX's packed form: a stream of
//! bits in row-major order, lowest first.

use olc_ir::expr::{flatten, unflatten};
use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use super::{ElemType, Result};

/// How many bytes the elements of `shape` take.
pub(super) fn packed_size(elem: ElemType, shape: &[Expr]) -> Expr {
    (shape.iter().product::<Expr>() * elem.bits()).div_ceil(8)
}

/// The tensor of `shape` that the vector `bytes` holds.
pub(super) fn unpack(b: &mut Builder, bytes: Value, elem: ElemType, shape: &[Expr]) -> Result<Value> {
    let (bits, last) = (elem.bits(), b.count(bytes) - 1);
    Ok(b.compute(shape, |scope, index| {
        let flat = flatten(index, shape);
        let byte = |position: Expr| scope.read(bytes, &[position]).cast(DType::I32);
        let (word, first) = if 8 % bits == 0 {
            (byte(flat.div_floor(8 / bits)), flat.modulo(8 / bits) * bits)
        } else {
            let position = (&flat * bits).div_floor(8);
            (byte(position.clone()) | byte((position + 1).at_most(last)) << 8, (flat * bits).modulo(8))
        };
        let (first, spare) = (scope.index(first).cast(DType::I32), 32 - bits as i32);
        let code = match elem.storage().is_signed() {
            true => word << (-first + spare) >> spare,
            false => word >> first & ((1 << bits) - 1),
        };
        code.cast(elem.storage())
    })?)
}

/// The vector of bytes that holds `x`, with zeros in its spare bits.
pub(super) fn pack(b: &mut Builder, x: Value, elem: ElemType) -> Result<Value> {
    let (bits, shape, count) = (elem.bits(), b.shape(x), b.count(x));
    Ok(b.compute(&[packed_size(elem, &shape)], |scope, index| {
        let first = (&index[0] * 8).div_floor(bits);
        let word = (0..8usize.div_ceil(bits)).fold(scope.int(0, DType::I32), |word, n| {
            let code = scope.read(x, &unflatten(&(&first + n), &shape)).cast(DType::I32) & ((1 << bits) - 1);
            word | scope.when(vec![&count - 1 - &first - n], code, 0) << (n * bits) as i32
        });
        (word >> scope.index((&index[0] * 8).modulo(bits)).cast(DType::I32)).cast(DType::U8)
    })?)
}
