//! Reads lists, brackets and indented blocks, and keeps track of the names that a text has used.

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

use super::lexer::{Lexer, Position, Result};
use super::symbol_table::SymbolTable;
use crate::expr::Scalar;

/// How deep brackets and blocks may nest, so that no text overflows the stack.
const MAX_DEPTH: usize = 128;

pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    depth: usize,
    /// Where each numbered name first stands, by its prefix and number.
    pub(super) mentions: FxHashMap<&'static str, FxHashMap<usize, Position>>,
    pub(super) symbols: SymbolTable,
    /// The scalars of the latest DAG, by the names that its text gives them.
    pub scalars: FxHashMap<&'a str, Scalar>,
    /// The bytes of all constants so far.
    pub(super) constant_bytes: usize,
}

impl<'a> Deref for Parser<'a> {
    type Target = Lexer<'a>;

    fn deref(&self) -> &Lexer<'a> {
        &self.lexer
    }
}

impl DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.lexer
    }
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            lexer: Lexer::new(text),
            depth: 0,
            mentions: FxHashMap::default(),
            symbols: SymbolTable::default(),
            scalars: FxHashMap::default(),
            constant_bytes: 0,
        }
    }

    /// Every recursion of a parser goes through here.
    pub fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(format!("this nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    /// Reads a part of the text that has symbols and numbered names of its own.
    pub fn apart<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mentions = std::mem::take(&mut self.mentions);
        let symbols = std::mem::take(&mut self.symbols);
        let result = inside(self);
        self.mentions = mentions;
        self.symbols = symbols;
        result
    }

    /// `brackets` is a pair, as in `"[]"`.
    pub fn enclosed<T>(&mut self, brackets: &str, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (open, close) = brackets.split_at(1);
        self.open(open)?;
        let result = self.nested(inside)?;
        self.close(close)?;
        Ok(result)
    }

    /// One or more items, separated by commas.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items, up to the end of the line.
    pub fn items<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is_at_end_of_line() { Ok(Vec::new()) } else { self.separated(item) }
    }

    /// Any number of items, in a pair of brackets.
    pub fn list<T>(&mut self, brackets: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.enclosed(
            brackets,
            |this| if this.sees(&brackets[1..]) { Ok(Vec::new()) } else { this.separated(item) },
        )
    }

    /// Ends a heading, and calls `line` for each line that is indented under it. That must end its own line.
    pub fn block(&mut self, line: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let heading = self.indentation();
        self.end_line()?;
        if self.indentation() <= heading { Ok(()) } else { self.nested(|this| this.lines(line)) }
    }

    /// Calls `line` for this line, and for each that follows with the same indentation.
    pub fn lines(&mut self, mut line: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let indentation = self.indentation();
        while !self.is_finished() && self.indentation() >= indentation {
            if self.indentation() > indentation {
                return Err(self.error("this line is not indented like the one before it"));
            }
            line(self)?;
        }
        Ok(())
    }

    /// Calls `field` for each field of a record, of which there may be none.
    pub fn fields(&mut self, field: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.sees("}") { Ok(()) } else { self.items(field).map(drop) }
    }

    /// Ends a heading, and calls `field` for each line under it.
    pub fn rows(&mut self, mut field: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.block(|this| field(this).and_then(|()| this.end_line()))
    }

    /// Fails unless all of the text has been read.
    pub fn finish(&self) -> Result<()> {
        if self.is_finished() { Ok(()) } else { Err(self.error("this line is indented less than the first")) }
    }
}
