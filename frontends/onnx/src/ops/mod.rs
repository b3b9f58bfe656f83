//! The operators. Each is one function that composes the IR's primitives, and one row in its family's table.

/// The rows of a table for one domain. Each function takes `(&Node, &mut Builder)`, and returns a
/// `Result` of anything that converts to [`Outputs`].
macro_rules! operators {
    ($domain:expr; $($name:literal => $function:expr),* $(,)?) => {
        &[$($crate::ops::Operator {
            domain: $domain,
            name: $name,
            import: |node, builder| {
                let function: fn(&$crate::Node, &mut ::olc_ir::graph::Builder) -> $crate::Result<_> = $function;
                function(node, builder).map($crate::Outputs::from)
            },
        }),*]
    };
}

/// Returns an error for an invalid node, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::Error::invalid(format!($($message)+)));
        }
    };
}

mod common;
mod control;
mod elementwise;
mod lists;
mod microsoft;
mod ml;
mod movement;
mod nn;
mod quant;
mod random;
mod recurrent;
mod reduction;
mod retired;
mod text;

use std::sync::LazyLock;

use olc_ir::graph::Builder;
use rustc_hash::FxHashMap;

use crate::{Error, Item, Node, Outputs, Result};

pub(crate) struct Operator {
    /// Empty for the default domain.
    pub domain: &'static str,
    pub name: &'static str,
    pub import: fn(&Node, &mut Builder) -> Result<Outputs>,
}

type Tables = &'static [&'static [Operator]];

/// The tables of the families that have only one file, or only one table for each domain.
const SMALL_FAMILIES: Tables = &[
    random::OPERATORS,
    recurrent::OPERATORS,
    recurrent::MICROSOFT,
    retired::OPERATORS,
    retired::MICROSOFT,
    text::OPERATORS,
    text::MICROSOFT_OPERATORS,
];

const FAMILIES: &[Tables] = &[
    control::TABLES,
    elementwise::TABLES,
    microsoft::TABLES,
    ml::TABLES,
    movement::TABLES,
    nn::TABLES,
    quant::TABLES,
    reduction::TABLES,
    SMALL_FAMILIES,
];

/// Operators that meant something else before opset 7. The others are read at any older opset too.
const CHANGED_IN_OPSET_7: &[&str] = &[
    "Add",
    "And",
    "BatchNormalization",
    "Div",
    "Equal",
    "GRU",
    "Greater",
    "LSTM",
    "Less",
    "Mul",
    "Or",
    "PRelu",
    "Pow",
    "RNN",
    "Sub",
    "Upsample",
    "Xor",
];

fn all() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().copied().flatten().copied().flatten()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OperatorName {
    /// Empty for the default domain.
    pub domain: &'static str,
    pub operator: &'static str,
}

/// Every operator that olc has, sorted.
pub fn operator_names() -> Vec<OperatorName> {
    let mut names: Vec<_> =
        all().map(|row| OperatorName { domain: row.domain, operator: row.name }).collect();
    names.sort_unstable();
    names
}

pub(super) fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<(&str, &str), &Operator>> =
        LazyLock::new(|| all().map(|operator| ((operator.domain, operator.name), operator)).collect());
    let by_name: &FxHashMap<(&str, &str), &'static Operator> = &BY_NAME;
    by_name.get(&(domain, name)).copied()
}

impl Operator {
    /// Refuses what the operator's function need not think about.
    pub(super) fn check(&self, opset: i64, inputs: &[Item]) -> Result<()> {
        if self.domain.is_empty() && opset < 7 && CHANGED_IN_OPSET_7.contains(&self.name) {
            return Err(Error::unsupported(format!("is from opset {opset}, and olc has it from opset 7"))
                .help("convert the model with onnx.version_converter"));
        }
        let structured =
            || control::TABLES.iter().copied().flatten().any(|operator| operator.name == self.name);
        match inputs.iter().find(|input| matches!(input, Item::Sequence(_))) {
            Some(sequence) if !structured() => sequence.tensor().map(drop),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_operator_has_two_rows() {
        let names = super::operator_names();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
