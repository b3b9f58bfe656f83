//! Quantised tensors: conversions to and from them, and the operators that compute on them.
//!
//! Passes recognise integer arithmetic by its form, so every 8-bit product here goes through [`grid`].

mod blocks;
mod fused;
mod gguf;
mod grid;
mod linear;
mod nbits;
mod products;

use olc_ir::DType;

use super::Operator;
use crate::onnx::{ElemType, Error, Node, Result};

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    linear::OPERATORS,
    linear::MICROSOFT,
    products::OPERATORS,
    products::MICROSOFT,
    fused::MICROSOFT,
    nbits::MICROSOFT,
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
