//! Finds which of the sizes that a file names alike are brought together by its operators.
//!
//! Each such size starts as a symbol of its own. Two that meet are *tied* for the rest of the open region:
//! the run checks that they are equal, and the first stands for both. A graph that is built again, with each
//! tie made at the start of its region, is as simple as if the names had been trusted.

use rustc_hash::FxHashMap;

use super::{Builder, Result};
use crate::graph::{Op, Value};
use crate::{Atom, Expr, Sym};

/// Two sizes of inputs that are taken to be equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tie {
    pub kept: Sym,
    pub replaced: Sym,
    /// Whether an operator needs them equal. If not, they only make better code when they are.
    pub needed: bool,
}

/// A tie, and where it was made.
pub struct MadeTie {
    pub tie: Tie,
    /// The [depth](Builder::depth) of its region.
    pub depth: usize,
}

/// What the file suggests of the inputs' sizes.
#[derive(Default)]
pub(super) struct Hints {
    /// For each symbol whose name another shares, the first one with its name.
    firsts: FxHashMap<Sym, Sym>,
    /// Whether only the ties that are [needed](Tie::needed) are made.
    strict: bool,
    /// The ties that have not been [taken](Builder::take_ties).
    made: Vec<MadeTie>,
}

#[derive(Default)]
pub(super) struct RegionTies {
    replacements: FxHashMap<Sym, Sym>,
    /// The tensors that have been given sizes with those replacements.
    views: FxHashMap<Value, Value>,
}

impl RegionTies {
    pub fn extend(&mut self, inner: Self) {
        self.replacements.extend(inner.replacements);
        self.views.extend(inner.views);
    }
}

/// Two sizes whose difference is `gap`: the terms that it adds, and those that it subtracts.
fn sides(gap: &Expr) -> [Expr; 2] {
    let (added, subtracted) = gap.terms().iter().cloned().partition(|term| term.coefficient > 0);
    [Expr::from_terms(added, gap.offset()), -Expr::from_terms(subtracted, 0)]
}

impl Builder {
    /// Records that the file gives `sym` the name that it gave `first`.
    pub fn hint_equal(&mut self, first: Sym, sym: Sym) {
        self.hints.firsts.extend([(first, first), (sym, first)]);
    }

    /// From now on, ties only the sizes that an operator needs to be equal.
    pub fn tie_strictly(&mut self) {
        self.hints.strict = true;
    }

    /// How many regions are open.
    pub fn depth(&self) -> usize {
        self.regions.len()
    }

    /// The ties that have been made since this was last called.
    pub fn take_ties(&mut self) -> Vec<MadeTie> {
        std::mem::take(&mut self.hints.made)
    }

    /// Makes a tie, unless it holds already. A run in which the sizes differ fails with `message`.
    pub fn tie(&mut self, tie: Tie, message: &str) {
        let [a, b] = [tie.kept, tie.replaced].map(|sym| self.representative(sym));
        if a == b {
            return;
        }
        let tie = Tie { kept: a.min(b), replaced: a.max(b), ..tie };
        let gap = Expr::from(a) - b;
        let failure = self.failure(message);
        self.graph.ties.push(failure);
        self.hints.made.push(MadeTie { tie, depth: self.depth() });
        self.push(Op::Assert { holds: vec![-&gap, gap], failure });
        let ties = &mut self.regions.last_mut().expect("a region is open").ties;
        ties.replacements.insert(tie.replaced, tie.kept);
    }

    /// `value`, or a view of it whose sizes and known elements use no symbol that a tie has replaced.
    pub fn with_tied_sizes(&mut self, value: Value) -> Result<Value> {
        if self.regions.iter().all(|region| region.ties.replacements.is_empty()) {
            return Ok(value);
        }
        let latest = self.regions.iter().rev().find_map(|region| region.ties.views.get(&value).copied());
        let latest = latest.unwrap_or(value);
        let known = self.regions.iter().rev().find_map(|region| region.known.get(&latest));
        let tied = known.map(|known| known.iter().map(|x| Some(self.tied(x.as_ref()?))).collect::<Vec<_>>());
        let shape: Vec<Expr> = self.shape(latest).iter().map(|size| self.tied(size)).collect();
        if shape == self.shape(latest) && tied.as_ref() == known {
            return Ok(latest);
        }
        let view = self.compute(&shape, |scope, index| scope.read(value, index))?;
        let region = self.regions.last_mut().expect("a region is open");
        region.known.extend(tied.map(|elements| (view, elements)));
        region.ties.views.insert(value, view);
        Ok(view)
    }

    fn representative(&self, mut sym: Sym) -> Sym {
        while let Some(&kept) = self.regions.iter().find_map(|region| region.ties.replacements.get(&sym)) {
            sym = kept;
        }
        sym
    }

    fn tied(&self, expr: &Expr) -> Expr {
        expr.substitute(&mut |atom| match *atom {
            Atom::Sym(sym) => Some(self.representative(sym)).filter(|&kept| kept != sym).map(Expr::from),
            _ => None,
        })
    }

    /// Ties the symbols of one name in each pair of conditions that say that two sizes are equal.
    pub(super) fn tie_equal_sizes(&mut self, holds: &[Expr], message: &str) {
        if self.hints.firsts.is_empty() {
            return;
        }
        for pair in holds.windows(2).filter(|pair| pair[0] == -&pair[1]) {
            let gap = self.tied(&pair[0]);
            let [a, b] = sides(&gap);
            for tie in self.same_named(&a, &b) {
                let multiple = gap.div_exact(&(Expr::from(tie.kept) - tie.replaced));
                let needed = multiple.is_some_and(|multiple| multiple.as_const().is_some());
                if needed || !self.hints.strict {
                    self.tie(Tie { needed, ..tie }, message);
                }
            }
        }
    }

    /// Ties the symbols of one name in two sizes that are broadcast together, though either could be 1 instead.
    pub(super) fn tie_broadcast_sizes(&mut self, a: &Expr, b: &Expr) {
        if !self.hints.firsts.is_empty() && !self.hints.strict {
            for tie in self.same_named(a, b) {
                let name = self.graph.describe(&tie.kept.into());
                self.tie(
                    tie,
                    &format!("needs one size for the dimensions named \"{name}\" that it broadcasts"),
                );
            }
        }
    }

    /// Whether two sizes would still differ by a plain sum if each name were one size, as `past + length` and
    /// `length` do. Where such sizes meet, the file has given one name to two lengths.
    fn contradict_names(&self, a: &Expr, b: &Expr) -> bool {
        let gap = (a - b).substitute(&mut |atom| match atom {
            Atom::Sym(sym) => self.hints.firsts.get(sym).map(|&first| first.into()),
            _ => None,
        });
        let is_given =
            |atoms: &[Atom]| matches!(atoms, [Atom::Sym(sym)] if !self.graph.derived.contains_key(sym));
        gap != 0
            && gap.terms().iter().all(|term| is_given(&term.atoms))
            && self.graph.follows_from_inputs(&gap)
    }

    /// The pairs of a symbol of `a` and one of its name in `b`. A symbol that is in both is paired only for want of others.
    fn same_named(&self, a: &Expr, b: &Expr) -> Vec<Tie> {
        if self.contradict_names(a, b) {
            return Vec::new();
        }
        let [left, right] = [a, b].map(|size| -> Vec<Sym> {
            let symbols = self.with_definitions(size).into_iter().flat_map(Expr::symbols);
            symbols
                .filter(|sym| self.hints.firsts.contains_key(sym))
                .map(|sym| self.representative(sym))
                .collect()
        });
        let pairs = left
            .iter()
            .flat_map(|&kept| right.iter().map(move |&replaced| Tie { kept, replaced, needed: false }));
        let shared = |tie: &Tie| [right.contains(&tie.kept), left.contains(&tie.replaced)];
        let meet = |tie: &Tie| {
            self.hints.firsts[&tie.kept] == self.hints.firsts[&tie.replaced] && shared(tie).contains(&false)
        };
        let (doubtful, plain): (Vec<_>, Vec<_>) =
            pairs.filter(meet).partition(|tie| shared(tie).contains(&true));
        if plain.is_empty() { doubtful } else { plain }
    }
}
