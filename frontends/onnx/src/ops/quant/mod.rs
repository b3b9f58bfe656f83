//! Quantised tensors: conversions to and from them, and the operators that compute on them.
//!
//! Passes recognise integer arithmetic by its form, so every 8-bit product here goes through [`grid`].
//! A product with weights of a few bits is one [`QuantisedProduct`](olc_ir::graph::QuantisedProduct).

mod codebook;
mod fused;
mod gguf;
mod grid;
mod linear;
mod nbits;
mod products;

use olc_ir::DType;

pub(super) use fused::real_input_with;
pub(super) use nbits::code_bits;
pub(super) use products::Quantised;

use super::Operator;
use crate::{ElemType, Error, Node, Result, Typed};

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    linear::OPERATORS,
    linear::MICROSOFT,
    products::OPERATORS,
    products::MICROSOFT,
    fused::MICROSOFT,
    nbits::MICROSOFT,
    codebook::MICROSOFT,
    gguf::OPERATORS,
];

/// The type that an attribute names, unless it is absent or zero.
fn stated_type(node: &Node, name: &str) -> Result<Option<ElemType>> {
    node.optional_int(name)?.filter(|&code| code != 0).map(ElemType::supported).transpose()
}

/// Like [`stated_type`], for a type that must be a float of 16 bits or more.
fn stated_float(node: &Node, name: &str) -> Result<Option<DType>> {
    match stated_type(node, name)? {
        Some(elem) if !elem.storage().is_float() => {
            Err(Error::invalid(format!("needs a floating-point type as its {name}, not {elem}")))
        }
        stated => Ok(stated.map(ElemType::storage)),
    }
}

fn byte_input(node: &Node, position: usize) -> Result<Typed> {
    let q = node.typed(position)?;
    if ![ElemType::I8, ElemType::U8].contains(&q.elem) {
        return Err(Error::unsupported(format!("needs int8 or uint8 operands, not {}", q.elem)));
    }
    Ok(q)
}
