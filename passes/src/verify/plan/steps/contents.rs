//! What memory holds at each step.
//!
//! A write to a home starts a new *generation* there, and whatever belongs to an earlier one is gone. Only the
//! parts of one concatenation, and other names for the same elements, share a generation.

use olc_ir::Expr;
use olc_ir::graph::Value;
use olc_ir::plan::{Buffer, Home};
use rustc_hash::FxHashMap;

/// A tensor, or a buffer that holds none, such as a packed one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Held {
    Tensor(Value),
    Buffer(Buffer),
    /// The pieces that earlier iterations have given of a tensor that a loop joins.
    Earlier(Value),
}

impl std::fmt::Display for Held {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::Buffer(buffer) => buffer.fmt(f),
            Self::Earlier(tensor) => write!(f, "the start of {tensor}"),
        }
    }
}

#[derive(Clone)]
pub struct Tenancy {
    generation: usize,
    /// What has all the elements of the generation.
    pub owner: Held,
    /// The bytes that the home is known to have, if it is one that grows.
    pub reserved: Expr,
}

#[derive(Default)]
pub struct Contents {
    homes: FxHashMap<Home, Tenancy>,
    generations: FxHashMap<Held, usize>,
    /// For another name of a tensor's elements, the first name.
    originals: FxHashMap<Value, Value>,
    started: usize,
    /// What each change of a home replaced, so that a branch can be undone.
    journal: Vec<(Home, Option<Tenancy>)>,
}

impl Contents {
    pub fn tenancy(&self, home: Home) -> Option<&Tenancy> {
        self.homes.get(&home)
    }

    pub fn holds(&self, home: Home, held: Held) -> bool {
        self.homes.get(&home).is_some_and(|tenancy| self.generations.get(&held) == Some(&tenancy.generation))
    }

    /// Whether `tensor` is there, and has all the elements that are.
    pub fn is_owner(&self, home: Home, tensor: Value) -> bool {
        let is_same = |owner: Held| matches!(owner, Held::Tensor(owner) if self.original(owner) == self.original(tensor));
        self.holds(home, Held::Tensor(tensor)) && is_same(self.homes[&home].owner)
    }

    fn original(&self, tensor: Value) -> Value {
        self.originals.get(&tensor).copied().unwrap_or(tensor)
    }

    fn set(&mut self, home: Home, tenancy: Option<Tenancy>) {
        let old = match tenancy {
            Some(tenancy) => self.homes.insert(home, tenancy),
            None => self.homes.remove(&home),
        };
        self.journal.push((home, old));
    }

    pub fn clear(&mut self, home: Home) {
        self.set(home, None);
    }

    /// Starts a generation, which holds nothing yet.
    pub fn start(&mut self, home: Home, owner: Held, reserved: Expr) {
        self.started += 1;
        self.set(home, Some(Tenancy { generation: self.started, owner, reserved }));
    }

    /// Keeps the generation, with another owner or size.
    pub fn keep(&mut self, home: Home, owner: Held, reserved: Expr) {
        let kept = self.homes.get(&home).map(|old| Tenancy { generation: old.generation, owner, reserved });
        self.set(home, kept);
    }

    /// Adds to the present generation.
    pub fn add(&mut self, home: Home, held: Held) {
        self.generations.extend(self.homes.get(&home).map(|tenancy| (held, tenancy.generation)));
    }

    /// Notes that `alias` has all the elements of `tensor`, and no others.
    pub fn rename(&mut self, alias: Value, tensor: Value) {
        self.originals.insert(alias, self.original(tensor));
    }

    pub fn now(&self) -> usize {
        self.journal.len()
    }

    pub fn has_changed(&self, home: Home, moment: usize) -> bool {
        self.journal[moment..].iter().any(|(changed, _)| *changed == home)
    }

    /// Goes back to an earlier [moment](Self::now), and returns the homes that have changed since.
    pub fn undo(&mut self, moment: usize) -> Vec<Home> {
        let restore = |(home, old): (Home, Option<Tenancy>)| {
            match old {
                Some(tenancy) => self.homes.insert(home, tenancy),
                None => self.homes.remove(&home),
            };
            home
        };
        self.journal.drain(moment..).rev().map(restore).collect()
    }
}
