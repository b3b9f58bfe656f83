//! The operators. Each is one function that composes the IR's primitives, and one row in its family's table.

/// The rows of a table for one domain. Each function takes `(&Node, &mut Builder)`, and returns a
/// `Result` of anything that converts to [`Outputs`].
macro_rules! operators {
    ($domain:expr; $($name:literal => $function:expr),* $(,)?) => {
        &[$($crate::onnx::ops::Operator {
            domain: $domain,
            name: $name,
            import: |node, builder| {
                let function: fn(&$crate::onnx::Node, &mut ::olc_ir::graph::Builder) -> $crate::onnx::Result<_> = $function;
                function(node, builder).map($crate::onnx::Outputs::from)
            },
        }),*]
    };
}

/// Returns an error for an invalid node, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::onnx::Error::invalid(format!($($message)+)));
        }
    };
}

mod activation;
mod axes;
mod binary;
mod branch;
mod cast;
mod control;
mod cumulative;
mod einsum;
mod gather;
mod generate;
mod linear;
mod lookup;
mod loops;
mod microsoft;
mod minifloat;
mod ml;
mod nn;
mod pack;
mod quant;
mod random;
mod reduce;
mod scatter;
mod select;
mod sequence;
mod shape;
mod slice;
mod text;
mod unary;

use std::sync::LazyLock;

use olc_ir::graph::Builder;
use rustc_hash::FxHashMap;

use super::{Error, Item, Node, Outputs, Result};

pub(crate) struct Operator {
    /// Empty for the default domain.
    pub domain: &'static str,
    pub name: &'static str,
    pub import: fn(&Node, &mut Builder) -> Result<Outputs>,
}

type Tables = &'static [&'static [Operator]];

/// The families whose operators take sequences as well as tensors.
const STRUCTURED: Tables = &[control::OPERATORS, sequence::OPERATORS];

const CORE: Tables = &[
    activation::OPERATORS,
    binary::OPERATORS,
    cast::OPERATORS,
    cumulative::OPERATORS,
    einsum::OPERATORS,
    gather::OPERATORS,
    generate::OPERATORS,
    linear::OPERATORS,
    pack::OPERATORS,
    random::OPERATORS,
    reduce::OPERATORS,
    scatter::OPERATORS,
    select::OPERATORS,
    shape::OPERATORS,
    slice::OPERATORS,
    text::OPERATORS,
    unary::OPERATORS,
];

const FAMILIES: &[Tables] = &[CORE, STRUCTURED, nn::TABLES, quant::TABLES, microsoft::TABLES, ml::TABLES];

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

/// The domain and name of every operator that olc has, sorted.
pub fn operator_names() -> Vec<(&'static str, &'static str)> {
    let mut names: Vec<_> = all().map(|operator| (operator.domain, operator.name)).collect();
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
        let structured = || STRUCTURED.iter().copied().flatten().any(|operator| operator.name == self.name);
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
