//! Operators on text.
//!
//! Each copies its strings end to end into one vector of bytes, and works on that with maps and scans,
//! so its cost is linear in the text. New strings point into a vector that the run keeps.

mod alphabet;
mod automaton;
mod case;
mod flat;
mod matcher;
mod ngrams;
mod normalise;
mod split;
mod syntax;
mod unicode;

use olc_ir::graph::{Builder, Value};

use super::Operator;
use crate::{ElemType, Node, Result, Typed};
use flat::FlatText;

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "RegexFullMatch" => regex_full_match,
    "StringConcat" => string_concat,
    "StringNormalizer" => normalise::string_normalizer,
    "StringSplit" => split::string_split,
    "TfIdfVectorizer" => ngrams::tf_idf_vectorizer,
};

pub(super) const MICROSOFT_OPERATORS: &[Operator] =
    operators! { "com.microsoft"; "Tokenizer" => split::tokenizer };

/// An input that must hold strings.
fn string_input(node: &Node, position: usize) -> Result<Value> {
    let Typed { value, elem } = node.typed(position)?;
    ensure!(elem == ElemType::String, "needs strings, not elements of type {elem}");
    Ok(value)
}

fn as_strings(value: Value) -> Typed {
    Typed { value, elem: ElemType::String }
}

fn regex_full_match(node: &Node, b: &mut Builder) -> Result<Value> {
    let pattern = syntax::parse(node.string("pattern")?)?;
    let text = FlatText::copy(b, string_input(node, 0)?)?;
    matcher::match_whole(b, &text, &pattern)
}

fn string_concat(node: &Node, b: &mut Builder) -> Result<Typed> {
    let text = FlatText::join(b, &[string_input(node, 0)?, string_input(node, 1)?])?;
    text.strings(b).map(as_strings)
}
