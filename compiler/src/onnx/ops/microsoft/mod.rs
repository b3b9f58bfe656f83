//! The com.microsoft domain.

mod attention;
mod cache;
mod fused;
mod group_query;
mod normalisation;

use super::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] =
    &[attention::OPERATORS, fused::OPERATORS, group_query::OPERATORS, normalisation::OPERATORS];
