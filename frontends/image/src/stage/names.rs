//! The names of a pipeline's inputs, parameters, stages and their results.

use std::collections::HashMap;

use super::item::Item;
use crate::document::spelling;
use crate::error::{Diagnostic, Result, Span, Spanned};

pub struct Named {
    pub name: String,
    /// The input, the parameter or the stage that it is, or is a part of.
    pub owner: String,
    pub span: Span,
    pub item: Item,
    /// The names that it stands for as an output, if it is a model with several.
    pub outputs: Vec<String>,
}

#[derive(Default)]
pub struct Names {
    defined: Vec<Named>,
    exact: HashMap<String, usize>,
    /// By their folded spellings. There is no position for one that several share.
    folded: HashMap<String, Option<usize>>,
    /// All that the file declares, so that a name which comes too late is told from a misspelt one.
    declared: HashMap<String, Span>,
}

impl Names {
    /// Takes note of a name, which no other may have.
    pub fn declare(&mut self, name: &Spanned<String>) -> Result<()> {
        match self.declared.insert(name.value.clone(), name.span) {
            Some(other) => Err(taken(&name.value, name.span, other)),
            None => Ok(()),
        }
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.declared.contains_key(name)
    }

    pub fn define(&mut self, named: Named) -> Result<()> {
        let position = self.defined.len();
        if let Some(other) = self.exact.insert(named.name.clone(), position) {
            return Err(taken(&named.name, named.span, self.defined[other].span));
        }
        self.folded
            .entry(spelling::folded(&named.name))
            .and_modify(|shared| *shared = None)
            .or_insert(Some(position));
        self.defined.push(named);
        Ok(())
    }

    pub fn has_exactly(&self, name: &str) -> bool {
        self.exact.contains_key(name)
    }

    /// What has this name, or else the only one that differs from it just in case and separators.
    pub fn find(&self, name: &str) -> Option<&Named> {
        let is_later = self.is_declared(name);
        let alike = || self.folded.get(&spelling::folded(name)).filter(|_| !is_later)?.as_ref();
        self.exact.get(name).or_else(alike).map(|&position| &self.defined[position])
    }

    pub fn get(&self, name: &Spanned<String>) -> Result<&Named> {
        self.find(&name.value).ok_or_else(|| self.unknown(name, []))
    }

    /// The error for a name that is neither defined nor among `others`.
    pub fn unknown<'a>(
        &'a self,
        name: &Spanned<String>,
        others: impl IntoIterator<Item = &'a str>,
    ) -> Diagnostic {
        if let Some(&span) = self.declared.get(&name.value) {
            return Diagnostic::invalid(format!("reads \"{}\" before it is made", name.value))
                .at(name.span)
                .note(span, "it is made here")
                .help("a stage can read only the stages above it");
        }
        let own = || self.defined.iter().map(|named| named.name.as_str());
        let help = spelling::suggestion(&name.value, own().chain(others))
            .unwrap_or_else(|| format!("the names so far are {}", spelling::list(own(), "and")));
        Diagnostic::invalid(format!("names \"{}\", which is no input, parameter or stage", name.value))
            .at(name.span)
            .help(help)
    }
}

fn taken(name: &str, span: Span, other: Span) -> Diagnostic {
    Diagnostic::invalid(format!("the name \"{name}\" is used twice"))
        .whole()
        .at(span)
        .note(other, "it is used here too")
}
