//! Operators whose every element depends on one element of each input.

pub mod activation;
pub mod binary;
pub mod cast;
pub mod minifloat;
pub mod unary;

use crate::ops::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] =
    &[activation::OPERATORS, binary::OPERATORS, cast::OPERATORS, unary::OPERATORS];
