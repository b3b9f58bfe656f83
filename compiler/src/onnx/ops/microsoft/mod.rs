//! The com.microsoft domain.

use super::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[];
