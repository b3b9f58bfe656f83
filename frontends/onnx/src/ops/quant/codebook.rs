//! MatMulBnb4: weights of four bits, each of which picks one of sixteen levels, with a scale for each block.

use olc_ir::graph::{Builder, Columns, Levels, QuantisedMatrix, Value};
use olc_ir::{DType, Expr, Tensor};

use super::Operator;
use crate::ops::common::operands::positive;
use crate::{ElemType, Node, Result};

pub(super) const MICROSOFT: &[Operator] = operators! { "com.microsoft"; "MatMulBnb4" => matmul_bnb4 };

/// The magnitudes of FP4, in twelfths. The highest bit of a code is its sign.
const FP4_TWELFTHS: [f64; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// The levels of NF4, which are quantiles of the normal distribution.
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

fn levels(node: &Node) -> Result<Tensor> {
    let kind = node.int("quant_type")?;
    ensure!(matches!(kind, 0 | 1), "needs 0 (FP4) or 1 (NF4) as its \"quant_type\", not {kind}");
    let fp4 = [12.0, -12.0].into_iter().flat_map(|whole| FP4_TWELFTHS.map(|twelfths| twelfths / whole));
    let levels: Vec<f64> = if kind == 0 { fp4.collect() } else { NF4.map(f64::from).into() };
    Ok(Tensor::from_floats(DType::F32, &[levels.len()], levels))
}

/// The first `count` elements of a tensor that may have more, as a vector.
fn leading(b: &mut Builder, x: Value, count: Expr, what: &str) -> Result<Value> {
    let given = b.count(x);
    b.require([&given - &count], |graph| {
        format!("needs {} {what}, not {}", graph.describe(&count), graph.describe(&given))
    })?;
    if b.shape(x) == std::slice::from_ref(&count) {
        return Ok(x);
    }
    let vector = b.reshape(x, &[given])?;
    Ok(b.slice(vector, 0, &Expr::ZERO, &count)?)
}

fn matmul_bnb4(node: &Node, b: &mut Builder) -> Result<Value> {
    let depth = positive(node, "K", None)?;
    let columns = positive(node, "N", None)?;
    let block_size = positive(node, "block_size", None)?;
    let transposed = node.flag_or("transB", true)?;
    ensure!(node.elem(1)? == ElemType::U8, "needs uint8 weights, not {}", node.elem(1)?);

    let x = node.numeric(0)?;
    let dtype = b.dtype(x);
    ensure!(dtype.is_float() && b.rank(x) > 0, "needs rows of floats, not {}", b.describe(x));
    let width = b.shape(x).remove(b.rank(x) - 1);
    let name = if transposed { "K" } else { "N" };
    let wanted = if transposed { depth } else { columns };
    b.require_equal(&width, &wanted.into(), |graph| {
        format!("has {name} = {wanted} for rows of {}", graph.describe(&width))
    })?;

    let count = Expr::from(columns * depth);
    let weights = QuantisedMatrix {
        columns,
        depth,
        codes: leading(b, node.input(1)?, count.div_ceil(2), "bytes of weights")?,
        bits: 4,
        block_size,
        scales: leading(b, node.numeric(2)?, count.div_ceil(block_size), "scales")?,
        levels: Levels::Codebook(b.constant(levels(node)?)),
    };
    let x = b.cast(x, DType::F32)?;
    let y = if transposed {
        b.quantised_product(x, weights, Columns { first: Expr::ZERO, count: columns.into() }, false)?
    } else {
        // The sum runs across the stored columns, and so across the blocks.
        let shape = [columns.into(), depth.into()];
        let matrix = b.compute(&shape, |scope, index| weights.weight(scope, &index[0], &index[1]))?;
        b.matmul(x, matrix)?
    };
    Ok(b.cast(y, dtype)?)
}
