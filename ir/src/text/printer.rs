//! Writes indented lines.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use super::lexer::is_word;
use super::symbol_table::SymbolNames;
use crate::expr::Scalar;

/// Which constants a text gives the elements of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constants {
    /// Those of a few elements. Parsing makes up the others.
    Small,
    All,
}

pub(crate) struct Printer {
    text: String,
    depth: usize,
    pub(super) symbols: SymbolNames,
    pub(super) constants: Constants,
    /// The scalars that have been shown by name, which the next DAG must therefore define by name.
    pub mentioned_scalars: RefCell<BTreeSet<Scalar>>,
}

impl Printer {
    /// `symbols` has each symbol's name, by its id.
    pub fn new(symbols: &[String], constants: Constants) -> Self {
        Self {
            text: String::new(),
            depth: 0,
            symbols: SymbolNames::new(symbols),
            constants,
            mentioned_scalars: RefCell::default(),
        }
    }

    pub fn constants(&self) -> Constants {
        self.constants
    }

    pub fn line(&mut self, line: impl Display) {
        _ = writeln!(self.text, "{:indentation$}{line}", "", indentation = 2 * self.depth);
    }

    /// Each line of `text`, at the present indentation.
    pub fn lines(&mut self, text: &str) {
        text.lines().for_each(|line| self.line(line));
    }

    /// A heading, and indented lines under it.
    pub fn block(&mut self, heading: impl Display, inside: impl FnOnce(&mut Self)) {
        self.line(heading);
        self.depth += 1;
        inside(self);
        self.depth -= 1;
    }

    /// Takes the lines that have been written so far.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(crate) fn quote_unless_word(name: &str) -> String {
    if is_word(name) { name.into() } else { format!("{name:?}") }
}

/// A string that holds any bytes. What is UTF-8 stays readable.
pub(crate) fn quote_bytes(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        let quoted = format!("{:?}", chunk.valid());
        text += &quoted[1..quoted.len() - 1];
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text + "\""
}
