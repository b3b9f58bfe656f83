//! Matrix products and convolutions of 8-bit integers, summed in `i32`.

use olc_ir::DType;
use olc_ir::graph::{Builder, Value};

use super::fused::with_channels_first;
use super::grid::{Grid, align, centre, to_level, zero_point};
use super::linear::quantise_dynamically;
use super::{Operator, byte_input};
use crate::ops::nn::convolution::{add_bias, convolve};
use crate::{ElemType, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    "";
    "ConvInteger" => |node, b| convolution(node, b, Bytes::of(node, 0, 2)?, Bytes::of(node, 1, 3)?),
    "MatMulInteger" => |node, b| product(b, Bytes::of(node, 0, 2)?, Bytes::of(node, 1, 3)?),
    "QLinearConv" => qlinear_conv,
    "QLinearMatMul" => qlinear_matmul,
};

pub(super) const MICROSOFT: &[Operator] = operators! {
    "com.microsoft";
    "DynamicQuantizeMatMul" => dynamic_quantize_matmul,
    "MatMulIntegerToFloat" => matmul_integer_to_float,
    "QGemm" => qgemm,
    "QLinearConv" => qlinear_conv,
};

/// An input of bytes, with its zero point.
#[derive(Clone, Copy)]
struct Bytes {
    q: Typed,
    zero: Option<Value>,
}

impl Bytes {
    fn of(node: &Node, position: usize, zero: usize) -> Result<Self> {
        let q = byte_input(node, position)?;
        Ok(Self { q, zero: zero_point(node, zero, q.elem)? })
    }

    /// The `i32` distances from the zero point, which lies along `axis` if it is a vector.
    fn centred(self, b: &mut Builder, axis: usize) -> Result<Value> {
        let shape = b.shape(self.q.value);
        let zero = self.zero.map(|zero| align(b, zero, &shape, axis)).transpose()?;
        Ok(b.compute(&shape, |scope, index| {
            centre(
                scope.read(self.q.value, index),
                zero.map(|zero| scope.read_broadcast(zero, index, &shape)),
            )
        })?)
    }

    fn transposed_if(self, b: &mut Builder, transposed: bool) -> Result<Self> {
        let order = if transposed { [1, 0] } else { [0, 1] };
        Ok(Self { q: self.q.with(b.transpose(self.q.value, &order)?), ..self })
    }
}

/// A matrix of bytes with its parameters: one of each, or one for each row of a left-hand operand or
/// each column of a right-hand one.
#[derive(Clone, Copy)]
pub struct Quantised {
    bytes: Bytes,
    scale: Value,
}

impl Quantised {
    /// From the inputs at these positions. The zero point may be absent.
    pub fn of(node: &Node, [levels, scale, zero]: [usize; 3]) -> Result<Self> {
        Ok(Self { bytes: Bytes::of(node, levels, zero)?, scale: node.numeric(scale)? })
    }

    /// `x`, as DynamicQuantizeLinear rounds it.
    pub fn dynamically(b: &mut Builder, x: Value) -> Result<Self> {
        let [value, scale, zero] = quantise_dynamically(b, x)?;
        Ok(Self { bytes: Bytes { q: Typed { value, elem: ElemType::U8 }, zero: Some(zero) }, scale })
    }

    /// The same with a `view` of each of its tensors.
    pub fn viewed(self, mut view: impl FnMut(Value) -> Result<Value>) -> Result<Self> {
        let Bytes { q, zero } = self.bytes;
        let bytes = Bytes { q: q.with(view(q.value)?), zero: zero.map(&mut view).transpose()? };
        Ok(Self { bytes, scale: view(self.scale)? })
    }

    /// The matrix product as `f32`, with an optional bias.
    pub fn times(self, b: &mut Builder, right: Self, bias: Option<Value>) -> Result<Value> {
        let sums = product(b, self.bytes, right.bytes)?;
        let unit = unit(b, sums, [self.scale, right.scale], matrix_axes(b, sums))?;
        to_real(b, sums, unit, bias, DType::F32)
    }
}

/// The axes of a tensor's rows and columns.
fn matrix_axes(b: &Builder, x: Value) -> [usize; 2] {
    [2, 1].map(|back| b.rank(x).saturating_sub(back))
}

fn product(b: &mut Builder, left: Bytes, right: Bytes) -> Result<Value> {
    let left = left.centred(b, matrix_axes(b, left.q.value)[0])?;
    let right = right.centred(b, matrix_axes(b, right.q.value)[1])?;
    Ok(b.matmul(left, right)?)
}

fn convolution(node: &Node, b: &mut Builder, x: Bytes, w: Bytes) -> Result<Value> {
    let x = x.centred(b, 1)?;
    let w = w.centred(b, 0)?;
    convolve(node, b, x, w)
}

/// The real value of one unit of `sums`: the product of two scales, which lie along `axes` if they are vectors.
fn unit(b: &mut Builder, sums: Value, scales: [Value; 2], axes: [usize; 2]) -> Result<Value> {
    let shape = b.shape(sums);
    let aligned = [align(b, scales[0], &shape, axes[0])?, align(b, scales[1], &shape, axes[1])?];
    Ok(b.zip(aligned, |[left, right]| left.cast(DType::F32) * right.cast(DType::F32))?)
}

/// Sums of `unit`s, on the grid whose scale is the input at `position`.
fn requantise(node: &Node, b: &mut Builder, sums: Value, unit: Value, position: usize) -> Result<Typed> {
    let grid = Grid::of_result(node, b, position, node.elem(0)?)?;
    let ratio = b.map(unit, |unit| unit / grid.at(unit.scope(), &[]).scale.cast(DType::F32))?;
    let value = b.zip([sums, ratio], |[sum, ratio]| {
        to_level(sum.cast(DType::F32) * ratio, grid.at(sum.scope(), &[]).zero, grid.elem())
    })?;
    Ok(Typed { value, elem: grid.elem() })
}

/// Sums of `unit`s as real numbers of `dtype`, with an optional bias.
fn to_real(b: &mut Builder, sums: Value, unit: Value, bias: Option<Value>, dtype: DType) -> Result<Value> {
    let mut y = b.zip([sums, unit], |[sum, unit]| sum.cast(DType::F32) * unit)?;
    if let Some(bias) = bias {
        b.require_broadcast(bias, &b.shape(y))?;
        y = b.zip([y, bias], |[y, bias]| y + bias.cast(DType::F32))?;
    }
    Ok(b.cast(y, dtype)?)
}

fn qlinear_matmul(node: &Node, b: &mut Builder) -> Result<Typed> {
    let sums = product(b, Bytes::of(node, 0, 2)?, Bytes::of(node, 3, 5)?)?;
    let unit = unit(b, sums, [node.numeric(1)?, node.numeric(4)?], matrix_axes(b, sums))?;
    requantise(node, b, sums, unit, 6)
}

fn qlinear_conv(node: &Node, b: &mut Builder) -> Result<Typed> {
    let x = Bytes::of(node, 0, 2)?;
    let w = Bytes::of(node, 3, 5)?;
    with_channels_first(node, b, x.q, |b, q| {
        let sums = convolution(node, b, Bytes { q, ..x }, w)?;
        let sums = add_bias(b, sums, node.optional(8))?;
        let scales = [b.reshape(node.numeric(1)?, &[])?, node.numeric(4)?];
        let unit = unit(b, sums, scales, [1, 1])?;
        requantise(node, b, sums, unit, 6)
    })
}

fn matmul_integer_to_float(node: &Node, b: &mut Builder) -> Result<Value> {
    let sums = product(b, Bytes::of(node, 0, 4)?, Bytes::of(node, 1, 5)?)?;
    let scales = [node.numeric(2)?, node.numeric(3)?];
    // ONNX Runtime's fusion may leave a scale for each column in either place.
    let unit = unit(b, sums, scales, [matrix_axes(b, sums)[1]; 2])?;
    to_real(b, sums, unit, node.optional(6), b.dtype(scales[0]))
}

fn dynamic_quantize_matmul(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let y = Quantised::dynamically(b, x)?.times(b, Quantised::of(node, [1, 2, 3])?, node.optional(4))?;
    Ok(b.cast(y, b.dtype(x))?)
}

fn qgemm(node: &Node, b: &mut Builder) -> Result<Typed> {
    let left = Bytes::of(node, 0, 2)?.transposed_if(b, node.flag_or("transA", false)?)?;
    let right = Bytes::of(node, 3, 5)?.transposed_if(b, node.flag_or("transB", false)?)?;
    let mut sums = product(b, left, right)?;
    if let Some(bias) = node.optional(6) {
        b.require_broadcast(bias, &b.shape(sums))?;
        sums = b.zip([sums, bias], |[sum, bias]| sum + bias)?;
    }
    let alpha = node.float_or("alpha", 1.0)?;
    let scales = [b.map(node.numeric(1)?, |scale| scale * alpha)?, node.numeric(4)?];
    let unit = unit(b, sums, scales, [0, 1])?;
    match node.optional(7) {
        Some(_) => requantise(node, b, sums, unit, 7),
        None => Ok(Typed { value: to_real(b, sums, unit, None, DType::F32)?, elem: ElemType::F32 }),
    }
}
