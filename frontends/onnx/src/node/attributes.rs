//! A node's attributes, and the check that none of them is ignored unless it cannot change a result.

use std::cell::Cell;

use super::exemptions::{is_annotation, may_go_unread};
use crate::proto::{AttributeProto, FunctionProto};
use crate::{Error, Result};

/// An attribute under the name that its node gives it, which differs from its own if a function passed it on.
#[derive(Clone, Copy)]
pub(crate) struct Attribute<'m> {
    pub name: &'m str,
    pub value: &'m AttributeProto,
}

/// Refuses a call that gives an attribute which `function` does not declare, perhaps in place of one that it does.
pub(crate) fn require_declared(function: &FunctionProto, given: &[Attribute]) -> Result<()> {
    let given: Vec<&str> = given.iter().map(|attribute| attribute.name).collect();
    let defaulted = function.attribute_proto.iter().map(|default| &default.name);
    let declared: Vec<&str> = function.attribute.iter().chain(defaulted).map(String::as_str).collect();
    let stray = given.iter().find(|name| !declared.contains(name) && !is_annotation(name));
    let omitted = declared.iter().find(|name| !given.contains(name));
    let Some((stray, omitted)) = stray.zip(omitted) else { return Ok(()) };
    Err(Error::invalid(format!("has the attribute \"{stray}\", which its function does not declare"))
        .help(format!("check its spelling: the function has \"{omitted}\", which this call leaves out")))
}

struct Entry<'m> {
    name: &'m str,
    value: &'m AttributeProto,
    is_read: Cell<bool>,
}

/// A node's attributes, with references to those of a function resolved.
pub(crate) struct Attributes<'m>(Vec<Entry<'m>>);

impl<'m> Attributes<'m> {
    pub fn new(given: impl Iterator<Item = Attribute<'m>>) -> Self {
        Self(
            given.map(|Attribute { name, value }| Entry { name, value, is_read: Cell::new(false) }).collect(),
        )
    }

    fn find(&self, name: &str) -> Option<&Entry<'m>> {
        self.0.iter().find(|entry| entry.name == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub fn read(&self, name: &str) -> Option<&'m AttributeProto> {
        let entry = self.find(name)?;
        entry.is_read.set(true);
        Some(entry.value)
    }

    /// Refuses the first attribute that `operator` has not read, and that might have changed its result.
    pub fn require_read(&self, domain: &str, operator: &str) -> Result<()> {
        let is_repeat = |entry: &Entry| {
            self.find(entry.name).is_some_and(|first| first.value == entry.value && first.is_read.get())
        };
        let is_ignored = |entry: &&Entry| {
            !entry.is_read.get() && !is_repeat(entry) && !may_go_unread(domain, operator, entry.name)
        };
        match self.0.iter().find(is_ignored).map(|entry| entry.name) {
            None => Ok(()),
            Some(name) if self.find(name).is_some_and(|first| first.is_read.get()) => {
                Err(Error::invalid(format!("has two values for its attribute \"{name}\"")))
            }
            Some(name) => Err(Error::unsupported(format!(
                "has the attribute \"{name}\", which olc does not read"
            ))
            .help(
                "it might change the result: check its spelling, and that the operator has it in this opset",
            )),
        }
    }
}
