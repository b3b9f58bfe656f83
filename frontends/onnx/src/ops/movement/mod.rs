//! Operators that move elements, or make them from their positions.

pub mod gather;
pub mod generate;
mod pack;
mod scatter;
pub mod shape;
pub mod slice;
mod squeeze;

use crate::ops::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    gather::OPERATORS,
    generate::OPERATORS,
    pack::OPERATORS,
    scatter::OPERATORS,
    shape::OPERATORS,
    slice::OPERATORS,
    squeeze::OPERATORS,
];
