//! MatMulNBits and GatherBlockQuantized: weights of a few bits, with a scale for each block.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use super::Operator;
use super::blocks::{BlockedWeights, Zeros, as_words};
use super::grid::{centre, zero_point};
use crate::onnx::ops::cast::decode;
use crate::onnx::{ElemType, Error, Node, Result};

pub(super) const MICROSOFT: &[Operator] = operators! {
    "com.microsoft";
    "GatherBlockQuantized" => gather_block_quantized,
    "MatMulNBits" => matmul_nbits,
};

/// Unsigned integers that are packed into bytes along the last axis, from the lowest bits up.
#[derive(Clone, Copy)]
pub struct Packing {
    pub bits: i64,
}

impl Packing {
    fn of(node: &Node) -> Result<Self> {
        match node.int_or("bits", 4)? {
            bits @ (2 | 4 | 8) => Ok(Self { bits }),
            bits => Err(Error::unsupported(format!("has weights of {bits} bits, and olc reads 2, 4 or 8"))),
        }
    }

    pub fn per_byte(self) -> i64 {
        8 / self.bits
    }

    /// The `i32` at `index`, whose last position counts elements.
    fn read<'a>(self, scope: Scope<'a>, bytes: Value, index: &[Expr]) -> Term<'a> {
        let (last, outer) = index.split_last().expect("a packed tensor has an axis");
        let byte = scope.read(bytes, &[outer, &[last.div_floor(self.per_byte())]].concat()).cast(DType::I32);
        if self.bits == 8 {
            return byte;
        }
        (byte >> scope.index(last.modulo(self.per_byte()) * self.bits).cast(DType::I32))
            & ((1 << self.bits) - 1)
    }

    /// The zero point at `index`, which by default is the middle of the range.
    pub fn zero<'a>(self, scope: Scope<'a>, zeros: Option<Value>, index: &[Expr]) -> Term<'a> {
        zeros.map_or_else(
            || scope.int(1 << (self.bits - 1), DType::I32),
            |zeros| self.read(scope, zeros, index),
        )
    }
}

fn positive(node: &Node, name: &str) -> Result<i64> {
    match node.int(name)? {
        size @ 1..=0x7FFF_FFFF => Ok(size),
        size => Err(Error::invalid(format!("has {name} = {size}, which is out of range"))),
    }
}

fn matmul_nbits(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, packing) = (node.numeric(0)?, Packing::of(node)?);
    let (depth, columns, size) = (positive(node, "K")?, positive(node, "N")?, positive(node, "block_size")?);
    if node.flag_or("weight_prepacked", false)? {
        return Err(Error::unsupported("has weights that are laid out for a GPU"));
    }
    if node.elem(1)? != ElemType::U8 || size * packing.bits % 32 != 0 {
        return Err(Error::invalid("needs uint8 weights whose blocks are multiples of four bytes"));
    }
    let (dtype, blocks) = (b.dtype(x), (depth + size - 1) / size);
    let Some(width) = b.shape(x).pop().filter(|_| dtype.is_float()) else {
        return Err(Error::invalid(format!("needs rows of floats, not {}", b.describe(x))));
    };
    b.require_equal(&width, &depth.into(), |graph| {
        format!("has K = {depth} for rows of {}", graph.describe(&width))
    })?;
    let cells = [columns.into(), blocks.into()];
    let zeros = match node.optional(3) {
        Some(zeros) if b.dtype(zeros).is_float() => Zeros::Real(b.reshape(zeros, &cells)?),
        Some(zeros) => {
            Zeros::Packed(b.reshape(zeros, &[columns.into(), cells[1].div_ceil(packing.per_byte())])?)
        }
        None => Zeros::Middle,
    };
    let groups = node.optional(4);
    if let Some(groups) = groups {
        b.require([b.count(groups) - depth], |_| format!("needs a group for each of its {depth} rows"))?;
    }
    let words = as_words(b, node.input(1)?, [columns, blocks, size * packing.bits / 32])?;
    let scales = b.reshape(node.numeric(2)?, &cells)?;
    let weights = BlockedWeights { packing, depth, size, words, scales, zeros, groups };
    // Level 4 lets the rows be rounded to bytes. The integer sum of a block must then fit in 32 bits.
    let rounds = node.int_or("accuracy_level", 0)? == 4 && groups.is_none() && size <= 1 << 15;
    let x = b.cast(x, DType::F32)?;
    let y = if rounds { weights.multiply_rounded(b, x)? } else { weights.multiply(b, x)? };
    let y = b.cast(y, dtype)?;
    let Some(bias) = node.optional(5) else { return Ok(y) };
    b.require_broadcast(bias, &b.shape(y))?;
    Ok(b.zip([y, bias], |[y, bias]| y + bias)?)
}

fn gather_block_quantized(node: &Node, b: &mut Builder) -> Result<Value> {
    let (data, indices, scales) = (node.typed(0)?, node.numeric(1)?, node.numeric(2)?);
    let (zeros, mut shape) = (zero_point(node, 3, data.elem)?, b.shape(data.value));
    let (gathered, blocked) =
        (node.axis_or("gather_axis", 0, shape.len())?, node.axis_or("quantize_axis", 1, shape.len())?);
    let (packing, last) =
        ((data.elem == ElemType::U8).then(|| Packing::of(node)).transpose()?, shape.len() - 1);
    let per_byte = packing.map_or(1, Packing::per_byte);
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
    let (zeros, picks, limit) = (zeros.transpose()?, b.shape(indices), &shape[gathered]);
    b.require([limit - 1], |_| "has nothing to gather from".into())?;
    Ok(b.compute(&[&shape[..gathered], &picks, &shape[gathered + 1..]].concat(), |scope, index| {
        let (before, rest) = index.split_at(gathered);
        let (pick, after) = rest.split_at(picks.len());
        // Unlike Gather, this operator defines an index out of range to give zeros.
        let (given, limit) = (scope.read(indices, pick).cast(DType::I64), scope.index(limit));
        let position = given.lt(0).select(given + limit, given);
        let valid = position.ge(0) & position.lt(limit);
        let element = [before, &[valid.select(position, 0).as_index()], after].concat();
        let mut cell = element.clone();
        cell[blocked] = cell[blocked].div_floor(&size);
        let steps = match packing {
            Some(packing) => {
                centre(packing.read(scope, data.value, &element), Some(packing.zero(scope, zeros, &cell)))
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
