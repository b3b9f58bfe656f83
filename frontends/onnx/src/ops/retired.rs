//! Operators that old exporters wrote: the experimental ones that opset 10 removed, and those that ONNX
//! Runtime had before the standard did.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr, Tensor};

use super::Operator;
use super::nn::convolution::add_bias;
use crate::ops::common::axes::{inserted, integer};
use crate::ops::common::operands::{LIMIT, dims};
use crate::ops::elementwise::activation::{AFFINE, PARAMETRIC_SOFTPLUS, SCALED_TANH};
use crate::ops::elementwise::unary::map;
use crate::ops::movement::gather::gather_nd;
use crate::ops::movement::generate::{range, trilu};
use crate::ops::movement::slice::slice;
use crate::{Error, Node, Result, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Affine" => |node, b| AFFINE.import(node, b),
    "Crop" => crop,
    "DynamicSlice" => slice,
    "ImageScaler" => image_scaler,
    "ParametricSoftplus" => |node, b| PARAMETRIC_SOFTPLUS.import(node, b),
    "Scale" => scale,
    "ScaledTanh" => |node, b| SCALED_TANH.import(node, b),
};

pub(super) const MICROSOFT: &[Operator] = operators! { "com.microsoft";
    "ExpandDims" => expand_dims,
    "GatherND" => gather_nd,
    "Range" => range_with_optional_step,
    "Trilu" => trilu,
};

fn scale(node: &Node, b: &mut Builder) -> Result<Value> {
    let dtype = b.dtype(node.numeric(0)?);
    ensure!(dtype.is_float(), "needs floats, not elements of type {dtype}");
    let factor = node.float_or("scale", 1.0)?;
    map(node, b, |x| x * factor)
}

fn image_scaler(node: &Node, b: &mut Builder) -> Result<Value> {
    let scaled = scale(node, b)?;
    let Some(bias) = node.floats("bias")?.filter(|bias| !bias.is_empty()) else { return Ok(scaled) };
    let bias = b.constant(Tensor::from_floats(DType::F32, &[bias.len()], bias.iter().map(|&x| x.into())));
    let bias = b.cast(bias, b.dtype(scaled))?;
    add_bias(b, scaled, Some(bias))
}

/// `border` is left, top, right and bottom. `scale`, which is a height and a width, overrides the last two.
fn crop(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let [_, _, height, width] = dims(b, x, "images")?;
    let border = node.ints("border")?.unwrap_or_default();
    let &[left @ 0..=LIMIT, top @ 0..=LIMIT, right @ 0..=LIMIT, bottom @ 0..=LIMIT] = border else {
        return Err(Error::invalid(format!("needs four widths as its \"border\", not {border:?}")));
    };
    let [rows, columns]: [Expr; 2] = match *node.ints("scale")?.unwrap_or_default() {
        [] => [&height - top - bottom, &width - left - right],
        [rows @ 0..=LIMIT, columns @ 0..=LIMIT] => [rows.into(), columns.into()],
        ref sizes => return Err(Error::invalid(format!("needs two sizes as its \"scale\", not {sizes:?}"))),
    };
    let misfit = format!("crops more than {} has", b.describe(x));
    b.require([rows.clone(), columns.clone(), height - top - &rows, width - left - &columns], |_| misfit)?;
    let band = b.slice(x, 2, &top.into(), &rows)?;
    Ok(b.slice(band, 3, &left.into(), &columns)?)
}

fn expand_dims(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let axis = integer(b, node.input(1)?)?.as_const();
    let axis = axis.ok_or_else(|| Error::unsupported("needs its axis to be known when compiling"))?;
    let shape = inserted(&b.shape(x), normalize_axis(axis, b.rank(x) + 1)?, 1);
    Ok(b.reshape(x, &shape)?)
}

fn range_with_optional_step(node: &Node, b: &mut Builder) -> Result<Value> {
    let start = node.numeric(0)?;
    let step = node.optional(2).map_or_else(|| b.fill(b.dtype(start), &[], 1.0), Ok)?;
    range(b, [start, node.numeric(1)?, step])
}
