//! The names of symbols, which come from users: they may hold any characters, and several may be equal.
//!
//! A name that is no plain word is quoted, and the second symbol of a name is `name'2`. The lines that start with
//! `symbols` list them all in the order of their ids, since that decides the order of an expression's terms.

use std::num::NonZeroU16;
use std::ops::Range;

use super::lexer::{digits_after, is_word};
use super::symbol_table::{Spelled, SymbolName, is_reserved};
use super::{Parser, Printer, Result, Syntax};
use crate::{SizeRange, Sym};

/// About how long a line of declarations gets.
const LINE_BYTES: usize = 100;

impl Printer {
    /// The lines that declare the symbols with these ids. Their uses must have been printed.
    pub fn symbol_declarations(&self, ids: Range<usize>) -> String {
        let mut lines: Vec<String> = Vec::new();
        for SymbolName { text, used } in &self.symbols.0[ids] {
            let mut declaration = match used.get() {
                Some(sym) if sym.signed => format!("signed {text}"),
                Some(sym) if sym.has_range() => format!("{text} in {}", sym.range),
                _ => text.clone(),
            };
            if let Some(guess) = used.get().and_then(|sym| sym.guess) {
                declaration += &format!(" about {guess}");
            }
            match lines.last_mut().filter(|line| line.len() + declaration.len() < LINE_BYTES) {
                Some(line) => *line += &format!(", {declaration}"),
                None => lines.push(format!("symbols {declaration}")),
            }
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

impl Parser<'_> {
    fn spelled_symbol(&mut self) -> Result<Spelled> {
        let name = if self.eat("?") {
            format!("?{}", self.word("digits", |word| digits_after("", word))?)
        } else if self.sees("\"") {
            self.string()?
        } else {
            self.word("a symbol", |word| (is_word(word) && !is_reserved(word)).then(|| word.into()))?
        };
        Ok(Spelled { name, ordinal: self.read_if("'")?.unwrap_or(1) })
    }

    fn size_range(&mut self) -> Result<SizeRange> {
        let start = self.position();
        let least = self.read()?;
        self.expect("..")?;
        let most = if self.sees(",") || self.sees("about") || self.is_at_end_of_line() {
            None
        } else {
            Some(self.read()?)
        };
        SizeRange::new(least, most).ok_or_else(|| self.error_at(start, "this is no range of sizes"))
    }

    /// What follows the word `symbols`.
    pub fn declare_symbols(&mut self) -> Result<()> {
        self.separated(|this| {
            let signed = this.eat("signed");
            let start = this.position();
            let spelled = this.spelled_symbol()?;
            if this.symbols.known.contains_key(&spelled) {
                return Err(this.error_at(start, "this symbol has been declared or used before"));
            }
            let range = if !signed && this.eat("in") { this.size_range()? } else { SizeRange::ANY };
            let guess = this.read_if("about")?.and_then(NonZeroU16::new);
            Ok(this.symbols.add(spelled, Sym { range, guess, ..Sym::new(0, signed) }))
        })?;
        Ok(())
    }

    /// Each symbol's name so far, by its id.
    pub fn symbol_names(&self) -> Vec<String> {
        self.symbols.names.clone()
    }
}

impl Syntax for Sym {
    fn print(&self, printer: &Printer) -> String {
        let name = &printer.symbols.0[self.id as usize];
        name.used.set(Some(*self));
        name.text.clone()
    }

    /// A symbol that has not been declared is the next one, and is not signed.
    fn parse(parser: &mut Parser) -> Result<Self> {
        let spelled = parser.spelled_symbol()?;
        let known = parser.symbols.known.get(&spelled).copied();
        Ok(known.unwrap_or_else(|| parser.symbols.add(spelled, Sym::new(0, false))))
    }
}
