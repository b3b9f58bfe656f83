//! QuantizeLinear, its inverse, and its form that chooses a scale.

use olc_ir::DType;
use olc_ir::graph::{Builder, FoldKind, Value};

use super::grid::{Grid, Quantisation, Sharing, to_level};
use super::{Operator, stated_float, stated_type};
use crate::{ElemType, Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    "";
    "DequantizeLinear" => dequantize_linear,
    "DynamicQuantizeLinear" => |node, b| quantise_dynamically(b, node.numeric(0)?),
    "QuantizeLinear" => quantize_linear,
};

pub(super) const MICROSOFT: &[Operator] = operators! {
    "com.microsoft";
    "DequantizeLinear" => dequantize_linear,
    "QuantizeLinear" => quantize_linear,
};

fn grid(node: &Node, b: &mut Builder, elem: ElemType) -> Result<Grid> {
    let shape = b.shape(node.input(0)?);
    let sharing = match node.int_or("block_size", 0)? {
        // One scale has no axis, so the default may be one that the tensor lacks.
        _ if b.count(node.input(1)?) == 1 => Sharing::Axis(0),
        0 => Sharing::Axis(node.axis_or("axis", 1, shape.len())?),
        size @ 1.. => Sharing::Blocks { axis: node.axis_or("axis", 1, shape.len())?, size },
        size => return Err(Error::invalid(format!("has the negative block_size {size}"))),
    };
    Grid::new(node, b, 1, Quantisation { elem, shape: &shape, sharing })
}

/// The type of the scale, if it is one to compute in.
fn scale_type(node: &Node) -> Result<DType> {
    Ok(match node.elem(1)?.storage() {
        float if float.is_float() => float,
        DType::I32 => DType::F64,
        _ => DType::F32,
    })
}

fn quantize_linear(node: &Node, b: &mut Builder) -> Result<Typed> {
    let elem = stated_type(node, "output_dtype")?.or(node.elem(2).ok()).unwrap_or(ElemType::U8);
    let precision = stated_float(node, "precision")?.unwrap_or(scale_type(node)?);
    grid(node, b, elem)?.quantise(b, node.numeric(0)?, precision, node.flag_or("saturate", true)?)
}

fn dequantize_linear(node: &Node, b: &mut Builder) -> Result<Value> {
    let dtype = stated_float(node, "output_dtype")?.unwrap_or(scale_type(node)?);
    grid(node, b, node.elem(0)?)?.dequantise(b, node.input(0)?, dtype)
}

/// `x` as `u8`, with the scale and zero point that just cover its range and zero.
pub(super) fn quantise_dynamically(b: &mut Builder, x: Value) -> Result<[Value; 3]> {
    let x = b.cast(x, DType::F32)?;
    let axes: Vec<usize> = (0..b.rank(x)).collect();
    let mut extreme = |kind| -> Result<Value> {
        let kept = b.reduce(x, &axes, kind, |x| x)?;
        Ok(b.reshape(kept, &[])?)
    };
    let least = extreme(FoldKind::Min)?;
    let greatest = extreme(FoldKind::Max)?;
    let scale = b.zip([least, greatest], |[least, greatest]| {
        let range = greatest.max(0.0) - least.min(0.0);
        range.eq(0.0).select(range.like(1.0), range / 255.0)
    })?;
    let zero =
        b.zip([least, scale], |[least, scale]| to_level(-least.min(0.0) / scale, None, ElemType::U8))?;
    let q = b.zip([x, scale, zero], |[x, scale, zero]| to_level(x / scale, Some(zero), ElemType::U8))?;
    Ok([q, scale, zero])
}
