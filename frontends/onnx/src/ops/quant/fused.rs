//! ONNX Runtime's operators on bytes, most of which dequantise, apply a float operator, and quantise.

use olc_ir::DType;
use olc_ir::graph::{Binary, Builder, Value};

use super::grid::{Grid, Quantisation};
use super::{Operator, byte_input};
use crate::ops::common::operands::spatial_axes;
use crate::ops::nn::pooling::{average_pool, greatest_in_windows};
use crate::{Error, Node, Result, Typed, normalize_axes, normalize_axis};

pub(super) const MICROSOFT: &[Operator] = operators! {
    "com.microsoft";
    "NhwcMaxPool" => nhwc_max_pool,
    "QLinearAdd" => |node, b| binary(node, b, Binary::Add),
    "QLinearAveragePool" => |node, b| unary(node, b, |b, x| average_pool(node, b, x)),
    "QLinearConcat" => concat,
    "QLinearGlobalAveragePool" => |node, b| unary(node, b, |b, x| Ok(b.mean(x, &spatial_axes(b, x)?, |x| x)?)),
    "QLinearLeakyRelu" => leaky_relu,
    "QLinearMul" => |node, b| binary(node, b, Binary::Mul),
    "QLinearReduceMean" => reduce_mean,
    "QLinearSigmoid" => |node, b| unary(node, b, |b, x| Ok(b.map(x, |x| x.sigmoid())?)),
    "QLinearSoftmax" => softmax,
    "QLinearWhere" => choose,
};

/// The real numbers of `q`, whose one scale and zero point follow the input at `position`.
fn dequantise(node: &Node, b: &mut Builder, q: Typed, position: usize) -> Result<Value> {
    Grid::new(node, b, position + 1, Quantisation::per_tensor(q.elem))?.dequantise(b, q.value, DType::F32)
}

fn real_input(node: &Node, b: &mut Builder, position: usize) -> Result<Value> {
    dequantise(node, b, node.typed(position)?, position)
}

/// The real numbers of an input of bytes whose one scale and zero point are the inputs at two other positions.
pub fn real_input_with(node: &Node, b: &mut Builder, [levels, scale, zero]: [usize; 3]) -> Result<Value> {
    let q = byte_input(node, levels)?;
    Grid::apart(node, b, scale, zero, Quantisation::per_tensor(q.elem))?.dequantise(b, q.value, DType::F32)
}

/// `y` on the grid whose scale is the input at `position`, and by default of the type of the input at `like`.
fn quantise(node: &Node, b: &mut Builder, y: Value, position: usize, like: usize) -> Result<Typed> {
    Grid::of_result(node, b, position, node.elem(like)?)?.quantise(b, y, DType::F32, true)
}

/// Applies an operator that wants its channels on axis 1, even if the node has `channels_last`.
pub(super) fn with_channels_first(
    node: &Node,
    b: &mut Builder,
    x: Typed,
    operator: impl FnOnce(&mut Builder, Typed) -> Result<Typed>,
) -> Result<Typed> {
    if node.flag_or("channels_last", false)? { on_channels_last(b, x, operator) } else { operator(b, x) }
}

/// Applies an operator that wants its channels on axis 1 to a tensor that has them last.
fn on_channels_last(
    b: &mut Builder,
    x: Typed,
    operator: impl FnOnce(&mut Builder, Typed) -> Result<Typed>,
) -> Result<Typed> {
    let rank = b.rank(x.value);
    if rank < 3 {
        return operator(b, x);
    }
    let first = b.transpose(x.value, &[0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>())?;
    let y = operator(b, x.with(first))?;
    Ok(y.with(b.transpose(y.value, &[0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>())?))
}

fn unary(
    node: &Node,
    b: &mut Builder,
    operator: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Typed> {
    with_channels_first(node, b, node.typed(0)?, |b, q| {
        let x = dequantise(node, b, q, 0)?;
        let y = operator(b, x)?;
        quantise(node, b, y, 3, 0)
    })
}

fn binary(node: &Node, b: &mut Builder, op: Binary) -> Result<Typed> {
    let operands = [real_input(node, b, 0)?, real_input(node, b, 3)?];
    let y = b.zip(operands, |[left, right]| left.binary(op, right))?;
    quantise(node, b, y, 6, 0)
}

fn nhwc_max_pool(node: &Node, b: &mut Builder) -> Result<Typed> {
    on_channels_last(b, byte_input(node, 0)?, |b, x| Ok(x.with(greatest_in_windows(node, b, x.value)?)))
}

fn leaky_relu(node: &Node, b: &mut Builder) -> Result<Typed> {
    let alpha = node.float_or("alpha", 0.01)?;
    unary(node, b, |b, x| Ok(b.map(x, |x| x.lt(0.0).select(x * alpha, x))?))
}

fn softmax(node: &Node, b: &mut Builder) -> Result<Typed> {
    unary(node, b, |b, x| {
        let axis = node.axis_or("axis", -1, b.rank(x))?;
        let end = if node.int("opset")? < 13 { b.rank(x) } else { axis + 1 };
        Ok(b.softmax(x, &(axis..end).collect::<Vec<_>>())?)
    })
}

fn reduce_mean(node: &Node, b: &mut Builder) -> Result<Typed> {
    unary(node, b, |b, x| {
        let axes = match node.ints("axes")? {
            Some(axes) if !axes.is_empty() => normalize_axes(axes, b.rank(x))?,
            _ => (0..b.rank(x)).collect(),
        };
        let mean = b.mean(x, &axes, |x| x)?;
        let keep = node.flag_or("keepdims", true)?;
        let kept = b.shape(mean).into_iter().enumerate().filter(|(axis, _)| keep || !axes.contains(axis));
        Ok(b.reshape(mean, &kept.map(|(_, size)| size).collect::<Vec<_>>())?)
    })
}

fn choose(node: &Node, b: &mut Builder) -> Result<Typed> {
    let operands = [node.input(0)?, real_input(node, b, 1)?, real_input(node, b, 4)?];
    let y = b.zip(operands, |[cond, then, otherwise]| cond.select(then, otherwise))?;
    quantise(node, b, y, 7, 1)
}

/// Each part is brought to the result's grid first, so that it is bytes that are joined.
fn concat(node: &Node, b: &mut Builder) -> Result<Typed> {
    let count = node.items().len();
    if count < 5 || count % 3 != 2 {
        return Err(Error::invalid(
            "needs a scale and a zero point for its result and for each of its tensors",
        ));
    }
    let mut parts = Vec::new();
    for position in (2..count).step_by(3) {
        let real = real_input(node, b, position)?;
        parts.push(quantise(node, b, real, 0, 2)?);
    }
    let axis = normalize_axis(node.int("axis")?, b.rank(parts[0].value))?;
    Ok(parts[0].with(b.concat(&parts.iter().map(|part| part.value).collect::<Vec<_>>(), axis)?))
}
