//! Reads the values of a table by its listed keys, and refuses all others.

use std::cell::Cell;

use super::key::{Absent, Key, Kind, Listed, Misfit};
use super::node::{Content, Field, Node};
use super::spelling;
use crate::error::{Diagnostic, Result, Span};

pub struct Table<'a> {
    /// Its heading.
    pub span: Span,
    fields: &'a [Field],
    is_read: Vec<Cell<bool>>,
}

impl<'a> Table<'a> {
    /// One whose keys have yet to be [checked](Self::check).
    pub fn unchecked(node: &'a Node) -> Self {
        let fields = if let Content::Table(fields) = &node.content { &fields[..] } else { &[] };
        Self { span: node.span, fields, is_read: vec![Cell::new(false); fields.len()] }
    }

    pub fn new(node: &'a Node, keys: &[&dyn Listed]) -> Result<Self> {
        let table = Self::unchecked(node);
        table.check(keys).map(|()| table)
    }

    /// Refuses a key that is not among `keys`, or that is given in two spellings.
    pub fn check(&self, keys: &[&dyn Listed]) -> Result<()> {
        let mut seen: Vec<Option<Span>> = vec![None; keys.len()];
        for field in self.fields {
            let Some(position) = keys.iter().position(|key| key.is_spelled(&field.key)) else {
                let names = keys.iter().map(|key| key.outline().name);
                return Err(Diagnostic::invalid(format!("has no key \"{}\"", field.key))
                    .at(field.key_span)
                    .help(spelling::advice(&field.key, "keys", names)));
            };
            if let Some(first) = seen[position].replace(field.key_span) {
                return Err(Diagnostic::invalid(format!(
                    "has the key \"{}\" twice",
                    keys[position].outline().name
                ))
                .at(field.key_span)
                .note(first, "this is the same key"));
            }
        }
        Ok(())
    }

    fn position(&self, key: &dyn Listed) -> Option<usize> {
        self.fields.iter().position(|field| key.is_spelled(&field.key))
    }

    pub fn has(&self, key: &dyn Listed) -> bool {
        self.position(key).is_some()
    }

    /// That of a key's value, or else of the table.
    pub fn span_of(&self, key: &dyn Listed) -> Span {
        self.position(key).map_or(self.span, |position| self.fields[position].node.span)
    }

    /// What the file gives a key, or else its default.
    pub fn optional<K: Kind>(&self, key: &Key<K>) -> Result<Option<K::Value>> {
        let value = match (self.position(key), key.absent) {
            (Some(position), _) => {
                self.is_read[position].set(true);
                key.kind.read(&self.fields[position].node)
            }
            (None, Absent::Default(text)) => key.kind.read(&Node::of_default(text, self.span)),
            (None, _) => return Ok(None),
        };
        value.map(Some).map_err(|Misfit { span, found, help }| {
            let error =
                Diagnostic::invalid(format!("needs {} for \"{}\", not {found}", key.kind.words(), key.name));
            help.into_iter().fold(error.at(span), Diagnostic::help)
        })
    }

    pub fn get<K: Kind>(&self, key: &Key<K>) -> Result<K::Value> {
        self.optional(key)?.ok_or_else(|| self.missing(key))
    }

    /// The error for a key that is needed.
    pub fn missing(&self, key: &dyn Listed) -> Diagnostic {
        let name = key.outline().name;
        let error =
            Diagnostic::invalid(format!("needs the key \"{name}\"")).help(format!("it is {}", key.words()));
        let is_alike = |field: &&Field| spelling::suggestion(&field.key, [name]).is_some();
        match self.fields.iter().find(is_alike) {
            Some(field) => error.at(self.span).note(field.key_span, format!("did you mean \"{name}\"?")),
            None => error.at(self.span),
        }
    }

    /// Refuses more than one of `keys`.
    pub fn at_most_one(&self, keys: &[&dyn Listed]) -> Result<()> {
        let given: Vec<_> = keys.iter().filter(|key| self.has(**key)).collect();
        let [first, second, ..] = given[..] else { return Ok(()) };
        let names = [first, second].map(|key| key.outline().name);
        Err(Diagnostic::invalid(format!("takes {}, but not both", spelling::list(names, "or")))
            .at(self.span_of(*second))
            .note(self.span_of(*first), "the other is here"))
    }

    /// Refuses a key that nothing has read, as the other keys leave it no effect.
    pub fn require_read(&self) -> Result<()> {
        match self.fields.iter().zip(&self.is_read).find(|(_, is_read)| !is_read.get()) {
            Some((field, _)) => Err(Diagnostic::invalid(format!("has no use for \"{}\" here", field.key))
                .at(field.key_span)
                .help("it has no effect with the other keys as they are: remove it, or change those")),
            None => Ok(()),
        }
    }
}
