//! Operators that combine or rank the elements along some axes.

mod cumulative;
mod einsum;
pub mod linear;
pub mod reduce;
pub mod select;

use crate::ops::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    cumulative::OPERATORS,
    einsum::OPERATORS,
    linear::MICROSOFT,
    linear::OPERATORS,
    reduce::OPERATORS,
    select::OPERATORS,
];
