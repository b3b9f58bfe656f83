//! MatMulNBits and GatherBlockQuantized: weights of a few bits, with a scale for each block.

use olc_ir::graph::{Builder, Columns, Levels, QuantisedMatrix, Value, ZeroPoints};
use olc_ir::{DType, Expr};

use super::Operator;
use super::grid::{centre, zero_point};
use crate::ops::elementwise::cast::decode;
use crate::{ElemType, Error, Node, Result};

pub(super) const MICROSOFT: &[Operator] = operators! {
    "com.microsoft";
    "GatherBlockQuantized" => gather_block_quantized,
    "MatMulNBits" => matmul_nbits,
};

/// The `accuracy_level` that lets rows be rounded to bytes.
const INT8_ACCURACY: i64 = 4;

/// The size of the codes that are packed into bytes, if olc reads it.
pub fn code_bits(bits: i64) -> Result<i64> {
    match bits {
        2 | 4 | 8 => Ok(bits),
        _ => Err(Error::unsupported(format!("has weights of {bits} bits, and olc reads 2, 4 or 8"))),
    }
}

fn positive(node: &Node, name: &str) -> Result<i64> {
    match node.int(name)? {
        size @ 1..=0x7FFF_FFFF => Ok(size),
        size => Err(Error::invalid(format!("has {name} = {size}, which is out of range"))),
    }
}

/// MatMulNBits' weights.
fn matrix(node: &Node, b: &mut Builder) -> Result<QuantisedMatrix> {
    let bits = code_bits(node.int_or("bits", 4)?)?;
    let depth = positive(node, "K")?;
    let columns = positive(node, "N")?;
    let block_size = positive(node, "block_size")?;
    if node.flag_or("weight_prepacked", false)? {
        return Err(Error::unsupported("has weights that are laid out for a GPU"));
    }
    if node.elem(1)? != ElemType::U8 || block_size * bits % 32 != 0 {
        return Err(Error::invalid("needs uint8 weights whose blocks are multiples of four bytes"));
    }
    let cells = [columns.into(), Expr::from(depth).div_ceil(block_size)];
    let zero_points = match node.optional(3) {
        Some(zeros) if b.dtype(zeros).is_float() => ZeroPoints::Real(b.reshape(zeros, &cells)?),
        Some(zeros) => {
            let elem = node.elem(3)?;
            ensure!(elem == ElemType::U8, "needs zero points that are uint8 or floats, not {elem}");
            ZeroPoints::Codes(b.reshape(zeros, &[columns.into(), cells[1].div_ceil(8 / bits)])?)
        }
        None => ZeroPoints::Middle,
    };
    let groups = node.optional(4);
    if let Some(groups) = groups {
        ensure!(b.rank(groups) == 1, "needs a vector of groups, not {}", b.describe(groups));
        b.require([b.count(groups) - depth], |_| format!("needs a group for each of its {depth} rows"))?;
    }
    let groups = groups.map(|blocks| b.groups(blocks, "has a group index out of range"));
    let matrix = QuantisedMatrix {
        columns,
        depth,
        codes: node.input(1)?,
        bits,
        block_size,
        scales: b.reshape(node.numeric(2)?, &cells)?,
        levels: Levels::Linear { zero_points, groups },
    };
    let given = b.count(matrix.codes);
    b.require_equal(&given, &matrix.bytes(), |graph| {
        format!("needs {} bytes of weights, not {}", matrix.bytes(), graph.describe(&given))
    })?;
    Ok(matrix)
}

fn matmul_nbits(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    let dtype = b.dtype(x);
    let Some(width) = b.shape(x).pop().filter(|_| dtype.is_float()) else {
        return Err(Error::invalid(format!("needs rows of floats, not {}", b.describe(x))));
    };
    let depth = positive(node, "K")?;
    b.require_equal(&width, &depth.into(), |graph| {
        format!("has K = {depth} for rows of {}", graph.describe(&width))
    })?;
    let weights = matrix(node, b)?;
    let rounds_rows = node.int_or("accuracy_level", 0)? == INT8_ACCURACY && weights.can_round_rows();
    let columns = Columns { first: Expr::ZERO, count: weights.columns.into() };
    let x = b.cast(x, DType::F32)?;
    let y = b.quantised_product(x, weights, columns, rounds_rows)?;
    let y = b.cast(y, dtype)?;
    let Some(bias) = node.optional(5) else { return Ok(y) };
    b.require_broadcast(bias, &b.shape(y))?;
    Ok(b.zip([y, bias], |[y, bias]| y + bias)?)
}

fn gather_block_quantized(node: &Node, b: &mut Builder) -> Result<Value> {
    let data = node.typed(0)?;
    let indices = node.numeric(1)?;
    let scales = node.numeric(2)?;
    let zeros = zero_point(node, 3, data.elem)?;
    let mut shape = b.shape(data.value);
    let gathered = node.axis_or("gather_axis", 0, shape.len())?;
    let blocked = node.axis_or("quantize_axis", 1, shape.len())?;
    let bits = (data.elem == ElemType::U8).then(|| code_bits(node.int_or("bits", 4)?)).transpose()?;
    let last = shape.len() - 1;
    let per_byte = bits.map_or(1, |bits| 8 / bits);
    shape[last] = &shape[last] * per_byte;
    let size = match node.optional_int("block_size")? {
        None => 128.into(),
        Some(0) => shape[blocked].clone(),
        Some(_) => Expr::from(positive(node, "block_size")?),
    };
    let mut cells = shape.clone();
    cells[blocked] = cells[blocked].div_ceil(&size);
    b.require_broadcast(scales, &cells)?;
    let zeros =
        zeros.map(|zeros| b.reshape(zeros, &[&cells[..last], &[cells[last].div_ceil(per_byte)]].concat()));
    let zeros = zeros.transpose()?;
    let picks = b.shape(indices);
    let limit = &shape[gathered];
    b.require([limit - 1], |_| "has nothing to gather from".into())?;
    Ok(b.compute(&[&shape[..gathered], &picks, &shape[gathered + 1..]].concat(), |scope, index| {
        let (before, rest) = index.split_at(gathered);
        let (pick, after) = rest.split_at(picks.len());
        // Unlike Gather, this operator defines an index out of range to give zeros.
        let given = scope.read(indices, pick).cast(DType::I64);
        let limit = scope.index(limit);
        let position = given.lt(0).select(given + limit, given);
        let valid = position.ge(0) & position.lt(limit);
        let element = [before, &[valid.select(position, 0).as_index()], after].concat();
        let mut cell = element.clone();
        cell[blocked] = cell[blocked].div_floor(&size);
        let steps = match bits {
            Some(bits) => {
                let zero = scope.zero_point(zeros.map_or(ZeroPoints::Middle, ZeroPoints::Codes), bits, &cell);
                centre(scope.read_code(data.value, bits, &element), Some(zero))
            }
            None => match decode(scope.read(data.value, &element), data.elem) {
                q if q.dtype().is_float() => q,
                q => centre(q, zeros.map(|zeros| scope.read(zeros, &cell))),
            },
        };
        let scale = scope.read_broadcast(scales, &cell, &cells);
        valid.select(steps.cast(scale.dtype()) * scale, 0.0)
    })?)
}
