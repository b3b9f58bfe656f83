//! The com.microsoft domain.

mod attention;
mod cache;
mod experts;
mod fused;
mod group_query;
mod normalisation;
mod stateful;
mod window;

use super::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[
    attention::OPERATORS,
    experts::OPERATORS,
    fused::OPERATORS,
    group_query::OPERATORS,
    normalisation::OPERATORS,
    stateful::OPERATORS,
];
