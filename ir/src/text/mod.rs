//! What the text forms of the IRs share: a lexer, the names of symbols, expressions, numbers and records.
//!
//! `docs/ir.md` gives the syntax. Each IR has a `print.rs` and a `parse.rs` that are built on this. Parsing checks
//! that a text is well formed and that it defines what it names. All other rules are the verifiers'.

mod expr;
mod lexer;
mod number;
mod parser;
mod printer;
mod symbol_table;
mod symbols;
mod syntax;
mod tensor;
#[cfg(test)]
mod tests;

pub use lexer::Error;
pub(crate) use lexer::{Lexer, Position, Result};
pub(crate) use number::{Spelling, spell};
pub(crate) use parser::Parser;
pub use printer::Constants;
pub(crate) use printer::{Printer, join, quote_bytes, quote_unless_word};
pub(crate) use syntax::{
    Keyword, MAX_NUMBERED, Numbered, Record, Syntax, keywords, numbered, parse_fields, print_fields,
    print_rows, records, variants,
};
