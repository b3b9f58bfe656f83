//! Conversions between element types.

use olc_ir::DType;
use olc_ir::graph::{Builder, Term};

use super::minifloat::{Minifloat, Rounding, decode_exponent, encode_exponent};
use crate::ops::Operator;
use crate::{ElemType, Error, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! {
    "";
    "BitCast" => bit_cast,
    "Cast" => |node, b| cast(node, b, target(node)?),
    "CastLike" => |node, b| cast(node, b, node.elem(1)?),
};

fn target(node: &Node) -> Result<ElemType> {
    ElemType::supported(node.int("to")?)
}

/// The number that an element of type `elem` stands for, in a type that the IR computes with.
pub fn decode(x: Term, elem: ElemType) -> Term {
    match Minifloat::of(elem) {
        Some(format) => format.decode(x),
        None if elem == ElemType::F8E8M0 => decode_exponent(x),
        None => x,
    }
}

/// The least and greatest values of an integer type of at most 32 bits.
pub fn integer_range(elem: ElemType) -> (f64, f64) {
    let count = 2f64.powi(elem.bits() as i32);
    if elem.storage().is_signed() { (-count / 2.0, count / 2.0 - 1.0) } else { (0.0, count - 1.0) }
}

/// The low bits of an integer, as an element of a type that is narrower than a byte.
fn wrap(x: Term, elem: ElemType) -> Term {
    let x = x.cast(DType::I32);
    let spare = 32 - elem.bits() as i32;
    let low = if elem.storage().is_signed() { (x << spare) >> spare } else { x & ((1 << elem.bits()) - 1) };
    low.cast(elem.storage())
}

fn cast(node: &Node, b: &mut Builder, to: ElemType) -> Result<Typed> {
    let Typed { value, elem: from } = node.typed(0)?;
    if from == to {
        return node.typed(0);
    }
    if [from, to].contains(&ElemType::String) {
        return Err(Error::unsupported(format!(
            "casts {from} to {to}, and olc neither parses nor prints text"
        )));
    }
    let saturate = node.flag_or("saturate", true)?;
    let modes = [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let rounding = node.choice("round_mode", &modes)?;
    let value = b.map(value, |x| {
        let x = decode(x, from);
        match Minifloat::of(to) {
            Some(format) if x.dtype() == DType::F64 => format.encode(x, saturate),
            Some(format) => format.encode(x.cast(DType::F32), saturate),
            None if to == ElemType::F8E8M0 => encode_exponent(x, rounding, saturate),
            // ONNX leaves a float out of range undefined, and its reference gives zero.
            None if to.is_packed() && x.dtype().is_float() => {
                let (least, greatest) = integer_range(to);
                (x.gt(least - 1.0) & x.lt(greatest + 1.0)).select(x, 0.0).cast(to.storage())
            }
            None if to.is_packed() => wrap(x, to),
            None => x.cast(to.storage()),
        }
    })?;
    Ok(Typed { value, elem: to })
}

fn bit_cast(node: &Node, b: &mut Builder) -> Result<Typed> {
    let Typed { value, elem: from } = node.typed(0)?;
    let to = target(node)?;
    ensure!(
        from.bits() == to.bits() && ![from, to].contains(&ElemType::String),
        "cannot reinterpret {from} as {to}"
    );
    let value = b.map(value, |x| match to {
        _ if to.is_packed() => wrap(x, to),
        _ if [from, to].contains(&ElemType::Bool) => x.cast(to.storage()),
        _ => x.bitcast(to.storage()),
    })?;
    Ok(Typed { value, elem: to })
}
