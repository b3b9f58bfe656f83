//! What a caller gives to a graph, and gets from it.

use super::Value;
use crate::{Expr, Sym};

/// An input or output, as the caller sees it.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// ONNX's `TensorProto.DataType`.
    pub code: i32,
    /// That of the value, unless several elements share a byte. An input's sizes are constants or symbols.
    pub shape: Vec<Expr>,
    pub value: Value,
    /// The bits of an element, if several share a byte. The value is then a row of those bytes.
    pub packed_bits: Option<u8>,
    /// What each column of an output stands for, if the model says.
    pub labels: Option<Labels>,
    /// If a run decides an output's rank: for each axis, 1 where the run leaves it out, and else 0. Its size is then 1.
    pub absent: Vec<Expr>,
}

impl Port {
    /// All that the shape which the caller sees is worked out from.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.shape.iter().chain(&self.absent)
    }
}

/// The classes that a matrix of scores has columns for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Labels {
    Integers(Vec<i64>),
    Strings(Vec<String>),
}

/// What a caller must know to provide the pages of a paged state.
#[derive(Clone, Debug)]
pub struct Paging {
    /// The position of the input that lists each sequence's pages.
    pub table: usize,
    /// The tokens in a page.
    pub size: usize,
    /// The first size of each pool of pages.
    pub count: Sym,
    /// The tokens that a run needs room for in each sequence: a constant, or a size of an input.
    pub length: Expr,
}
