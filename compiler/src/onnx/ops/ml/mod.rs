//! The ai.onnx.ml domain.

use super::Operator;

/// The table of each file of the family.
pub(super) const TABLES: &[&[Operator]] = &[];
