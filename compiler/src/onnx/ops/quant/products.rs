//! Matrix products and convolutions of 8-bit integers, summed in `i32`.

use olc_ir::DType;
use olc_ir::graph::{Builder, Value};

use super::Operator;
use super::fused::with_channels_first;
use super::grid::{Grid, align, centre, to_level, zero_point};
use super::linear::quantise_dynamically;
use crate::onnx::ops::nn::convolution::{add_bias, convolve};
use crate::onnx::{ElemType, Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    "";
    "ConvInteger" => |node, b| convolution(node, b, Operand::of(node, 0, 2)?, Operand::of(node, 1, 3)?),
    "MatMulInteger" => |node, b| product(b, Operand::of(node, 0, 2)?, Operand::of(node, 1, 3)?),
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

#[derive(Clone, Copy)]
struct Operand {
    q: Typed,
    zero: Option<Value>,
}

impl Operand {
    fn of(node: &Node, position: usize, zero: usize) -> Result<Self> {
        let q = node.typed(position)?;
        if ![ElemType::I8, ElemType::U8].contains(&q.elem) {
            return Err(Error::unsupported(format!("needs int8 or uint8 operands, not {}", q.elem)));
        }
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

/// The axes of a tensor's rows and columns.
fn matrix_axes(b: &Builder, x: Value) -> [usize; 2] {
    [2, 1].map(|back| b.rank(x).saturating_sub(back))
}

fn product(b: &mut Builder, left: Operand, right: Operand) -> Result<Value> {
    let left = left.centred(b, matrix_axes(b, left.q.value)[0])?;
    let right = right.centred(b, matrix_axes(b, right.q.value)[1])?;
    Ok(b.matmul(left, right)?)
}

fn convolution(node: &Node, b: &mut Builder, x: Operand, w: Operand) -> Result<Value> {
    let (x, w) = (x.centred(b, 1)?, w.centred(b, 0)?);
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
    let ratio = b.map(unit, |unit| unit / grid.at(unit.scope(), &[]).0.cast(DType::F32))?;
    let value = b.zip([sums, ratio], |[sum, ratio]| {
        to_level(sum.cast(DType::F32) * ratio, grid.at(sum.scope(), &[]).1, grid.elem())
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
    let sums = product(b, Operand::of(node, 0, 2)?, Operand::of(node, 3, 5)?)?;
    let unit = unit(b, sums, [node.numeric(1)?, node.numeric(4)?], matrix_axes(b, sums))?;
    requantise(node, b, sums, unit, 6)
}

fn qlinear_conv(node: &Node, b: &mut Builder) -> Result<Typed> {
    let (x, w) = (Operand::of(node, 0, 2)?, Operand::of(node, 3, 5)?);
    with_channels_first(node, b, x.q, |b, q| {
        let sums = convolution(node, b, Operand { q, ..x }, w)?;
        let sums = add_bias(b, sums, node.optional(8))?;
        let scales = [b.reshape(node.numeric(1)?, &[])?, node.numeric(4)?];
        let unit = unit(b, sums, scales, [1, 1])?;
        requantise(node, b, sums, unit, 6)
    })
}

fn matmul_integer_to_float(node: &Node, b: &mut Builder) -> Result<Value> {
    let sums = product(b, Operand::of(node, 0, 4)?, Operand::of(node, 1, 5)?)?;
    let scales = [node.numeric(2)?, node.numeric(3)?];
    // ONNX Runtime's fusion may leave a scale for each column in either place.
    let unit = unit(b, sums, scales, [matrix_axes(b, sums)[1]; 2])?;
    to_real(b, sums, unit, node.optional(6), b.dtype(scales[0]))
}

fn dynamic_quantize_matmul(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let [value, scale, zero] = quantise_dynamically(b, x)?;
    let left = Operand { q: Typed { value, elem: ElemType::U8 }, zero: Some(zero) };
    let sums = product(b, left, Operand::of(node, 1, 3)?)?;
    let unit = unit(b, sums, [scale, node.numeric(2)?], matrix_axes(b, sums))?;
    to_real(b, sums, unit, node.optional(4), b.dtype(x))
}

fn qgemm(node: &Node, b: &mut Builder) -> Result<Typed> {
    let left = Operand::of(node, 0, 2)?.transposed_if(b, node.flag_or("transA", false)?)?;
    let right = Operand::of(node, 3, 5)?.transposed_if(b, node.flag_or("transB", false)?)?;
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
