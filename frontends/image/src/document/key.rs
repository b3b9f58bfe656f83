//! One listing of a key serves its reading, its messages, the manual and the JSON Schema.

use serde_json::Value as Json;

use super::node::Node;
use super::spelling;
use crate::error::Span;

/// What a key's value can be.
pub trait Kind: Copy {
    type Value;

    fn read(&self, node: &Node) -> Result<Self::Value, Misfit>;

    /// As in "a number from 0 to 1".
    fn words(&self) -> String;

    fn schema(&self) -> Json;
}

/// A value, or a part of one, that is not of its key's kind.
pub struct Misfit {
    pub span: Span,
    /// The words that follow "not".
    pub found: String,
    pub help: Option<String>,
}

impl Misfit {
    pub fn of(node: &Node) -> Self {
        Self { span: node.span, found: node.describe(), help: None }
    }
}

/// What leaving a key out means.
#[derive(Clone, Copy)]
pub enum Absent {
    Refused,
    /// This TOML stands in for it.
    Default(&'static str),
    /// Its reader decides, as these words say.
    Means(&'static str),
}

#[derive(Clone, Copy)]
pub struct Key<K> {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: K,
    pub absent: Absent,
    /// One or more sentences.
    pub about: &'static str,
}

impl<K: Kind> Key<K> {
    /// A key that must be given.
    pub const fn new(name: &'static str, kind: K, about: &'static str) -> Self {
        Self { name, aliases: &[], kind, absent: Absent::Refused, about }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { absent: Absent::Default(default), ..self }
    }

    pub const fn or_else(self, meaning: &'static str) -> Self {
        Self { absent: Absent::Means(meaning), ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

impl<K> Key<K> {
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> + use<K> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }
}

/// A key of any kind.
pub trait Listed {
    /// The same key, with no way to read it.
    fn outline(&self) -> Key<()>;

    fn words(&self) -> String;

    fn schema(&self) -> Json;

    fn is_spelled(&self, word: &str) -> bool {
        self.outline().spellings().any(|own| spelling::same(own, word))
    }
}

impl<K: Kind> Listed for Key<K> {
    fn outline(&self) -> Key<()> {
        Key { name: self.name, aliases: self.aliases, kind: (), absent: self.absent, about: self.about }
    }

    fn words(&self) -> String {
        self.kind.words()
    }

    fn schema(&self) -> Json {
        self.kind.schema()
    }
}
