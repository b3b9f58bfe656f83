//! What the caller of a compiled model gives and gets.

mod inputs;
mod outputs;

pub(crate) use inputs::define_inputs;
pub(crate) use outputs::define_outputs;
pub use outputs::pair_state;
use rustc_hash::FxHashSet;

use crate::Error;

/// The parts of a sequence whose length a run decides. Those of any other are its tensors' positions.
const DATA: &str = "data";
const TABLE: &str = "table";

/// The name of the port that holds a part of a sequence.
fn part(sequence: &str, which: impl std::fmt::Display) -> String {
    format!("{sequence}[{which}]")
}

/// The error for an option that names something that the model lacks.
fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let mut seen = FxHashSet::default();
    let known: Vec<_> =
        known.into_iter().filter(|name| seen.insert(*name)).map(|name| format!("\"{name}\"")).collect();
    let help =
        if known.is_empty() { "it has none".to_owned() } else { format!("it has {}", known.join(", ")) };
    Error::usage(format!("the model has no {what} \"{name}\"")).help(help)
}
