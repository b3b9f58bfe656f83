//! What is known of the symbols at one place in a program, and which of it bears on a claim.

use std::hash::BuildHasher;

use olc_ir::graph::Graph;
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// How many of the latest facts about a symbol or a call are looked at.
const LATEST: usize = 48;
/// How many steps from a claim's own symbols the search for facts goes.
const ROUNDS: usize = 6;

/// The hash of a symbol or a call. It only guides the choice of facts, so a collision does no harm.
type Key = u64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    key: Key,
    sym: Option<Sym>,
}

fn mentions<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Mention> {
    let mut all = Vec::new();
    for expr in exprs {
        expr.visit(|atom| {
            if !atom.varies() {
                let sym = if let Atom::Sym(sym) = atom { Some(*sym) } else { None };
                all.push(Mention { key: FxBuildHasher.hash_one(atom), sym });
            }
        });
    }
    all.sort_unstable();
    all.dedup();
    all
}

struct Fact {
    holds: Expr,
    mentions: Vec<Mention>,
}

#[derive(Default)]
pub struct Facts {
    facts: Vec<Fact>,
    /// The positions of the facts that mention each symbol or call, in order.
    index: FxHashMap<Key, Vec<usize>>,
    /// The sizes of the inputs.
    pub given: FxHashSet<Sym>,
    pub definitions: FxHashMap<Sym, Expr>,
    /// The symbols that take each value below a count, outermost first.
    pub ranges: Vec<(Sym, Expr)>,
    /// The symbols that data may have ruled out values of.
    pub doubted: FxHashSet<Sym>,
    pub doubts_all: bool,
    /// How many of the open scopes data may keep a run out of.
    pub open_branches: usize,
}

impl Facts {
    pub fn at_entry(graph: &Graph) -> Self {
        Self {
            given: graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym).collect(),
            definitions: graph.derived.iter().map(|(&sym, definition)| (sym, definition.clone())).collect(),
            ..Self::default()
        }
    }

    pub fn count(&self) -> usize {
        self.facts.len()
    }

    /// Each is at least zero.
    pub fn all(&self) -> impl Iterator<Item = &Expr> {
        self.facts.iter().map(|fact| &fact.holds)
    }

    /// Whether an assertion has stopped every run before here.
    pub fn is_unreachable(&self) -> bool {
        self.index.get(&Key::default()).is_some_and(|positions| {
            positions
                .iter()
                .any(|&position| self.facts[position].holds.as_const().is_some_and(|value| value < 0))
        })
    }

    pub fn push(&mut self, holds: &Expr) {
        let mentions = match holds.as_const() {
            Some(0..) => return,
            Some(_) => vec![Mention { key: Key::default(), sym: None }],
            None => mentions([holds]),
        };
        mentions.iter().for_each(|mention| self.index.entry(mention.key).or_default().push(self.facts.len()));
        self.facts.push(Fact { holds: holds.clone(), mentions });
    }

    /// Forgets all but the first `count` facts, and returns the others.
    pub fn truncate(&mut self, count: usize) -> Vec<Expr> {
        let forgotten = self.facts.split_off(count);
        for mention in forgotten.iter().flat_map(|fact| &fact.mentions) {
            self.index.get_mut(&mention.key).and_then(Vec::pop);
        }
        forgotten.into_iter().map(|fact| fact.holds).collect()
    }

    /// About `limit` facts and definitions that bear on `exprs`. Those that bring the least that is new come first.
    pub fn relevant(&self, exprs: &[Expr], limit: usize) -> Vec<Expr> {
        let mut chosen: Vec<Expr> = Vec::new();
        let mut present = FxHashSet::default();
        let mut seen = FxHashSet::default();
        let mut candidates: Vec<usize> = Vec::new();
        let mut fresh = mentions(exprs);
        for _ in 0..ROUNDS {
            fresh.retain(|mention| present.insert(mention.key));
            for mention in &fresh {
                let latest =
                    self.index.get(&mention.key).into_iter().flat_map(|all| all.iter().rev().take(LATEST));
                candidates.extend(latest.filter(|&&position| seen.insert(&self.facts[position].holds)));
            }
            let novelty = |position: usize| {
                let new =
                    self.facts[position].mentions.iter().filter(|mention| !present.contains(&mention.key));
                new.map(|mention| if mention.sym.is_some() { 4 } else { 1 }).sum::<usize>()
            };
            candidates.sort_by_cached_key(|&position| (novelty(position), std::cmp::Reverse(position)));
            let before = chosen.len();
            let share = limit.saturating_sub(before).div_ceil(2);
            while chosen.len() < before + share && !candidates.is_empty() {
                let fact = &self.facts[candidates.remove(0)].holds;
                match chosen.iter_mut().find(|other| other.terms() == fact.terms()) {
                    Some(other) if fact.offset() < other.offset() => *other = fact.clone(),
                    Some(_) => {}
                    None => chosen.push(fact.clone()),
                }
                // The other half of an equation belongs with it.
                let opposite = -fact;
                if let Some(at) = candidates.iter().position(|&other| self.facts[other].holds == opposite) {
                    candidates.remove(at);
                    chosen.push(opposite);
                }
            }
            let defined = fresh.iter().filter_map(|mention| self.definitions.get_key_value(&mention.sym?));
            for (&sym, definition) in defined.take(share) {
                let gap = definition - sym;
                chosen.extend([-&gap, gap]);
            }
            fresh = mentions(&chosen[before..]);
        }
        chosen
    }
}
