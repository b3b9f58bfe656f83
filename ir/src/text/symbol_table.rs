//! How each symbol is spelled, for a printer and for a parser.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::lexer::{digits_after, is_word};
use crate::Sym;

/// The words that mean something else where a symbol may stand.
const RESERVED: [&str; 6] = ["min", "max", "broadcast", "signed", "if", "else"];
/// The prefixes of axes and scalars.
const RESERVED_PREFIXES: [&str; 2] = ["i", "s"];

pub(super) fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&name) || RESERVED_PREFIXES.iter().any(|prefix| digits_after(prefix, name).is_some())
}

/// How each symbol is written, by its id.
pub(super) struct SymbolNames(pub Vec<SymbolName>);

pub(super) struct SymbolName {
    pub text: String,
    /// Only a use of a symbol tells its sign and its range.
    pub used: Cell<Option<Sym>>,
}

impl SymbolNames {
    pub fn new(names: &[String]) -> Self {
        let mut counts = FxHashMap::<&str, u32>::default();
        let mut written = Vec::new();
        for name in names {
            let is_plain = (is_word(name) && !is_reserved(name)) || digits_after("?", name).is_some();
            let mut text = if is_plain { name.clone() } else { format!("{name:?}") };
            let ordinal = *counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
            if ordinal > 1 {
                text += &format!("'{ordinal}");
            }
            written.push(SymbolName { text, used: Cell::new(None) });
        }
        Self(written)
    }
}

/// The symbols that a text has named so far.
#[derive(Default)]
pub(super) struct SymbolTable {
    pub names: Vec<String>,
    pub known: FxHashMap<Spelled, Sym>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Spelled {
    pub name: String,
    pub ordinal: u32,
}

impl SymbolTable {
    /// The new symbol is `like` another, but for its id.
    pub fn add(&mut self, spelled: Spelled, like: Sym) -> Sym {
        let sym = Sym { id: self.names.len() as u32, ..like };
        self.names.push(spelled.name.clone());
        self.known.insert(spelled, sym);
        sym
    }
}
