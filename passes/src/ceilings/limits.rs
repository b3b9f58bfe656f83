//! The interval that each symbol lies in at one place in a plan, and the symbol to blame where one has no end.

use olc_ir::graph::{Graph, Value};
use olc_ir::{Atom, Expr, Func, Sym};
use rustc_hash::FxHashMap;

use super::search;
use crate::verify::Contents;
use crate::verify::prover::interval::{INFINITY, Interval};

/// How often a search for a greatest value may halve a box.
const SPLITS: usize = 256;
/// A limit this great comes from the width of an integer, and says nothing that a caller could use.
const MEANINGLESS: i128 = 1 << 30;

/// A symbol's interval before a condition narrowed it.
struct Narrowed {
    sym: Sym,
    before: Interval,
}

/// The start of a stretch of steps whose conditions end with it.
#[must_use]
pub struct Scope(usize);

pub struct Limits<'a> {
    /// It also keeps the intervals.
    contents: Contents<'a>,
    trail: Vec<Narrowed>,
    /// For a symbol that has no end only because an earlier one has none, the first such.
    culprits: FxHashMap<Sym, Sym>,
}

impl<'a> Limits<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { contents: Contents::new(graph), trail: Vec::new(), culprits: FxHashMap::default() }
    }

    pub fn of(&self, sym: Sym) -> Interval {
        self.contents.leaf_range(&Atom::Sym(sym))
    }

    /// The values of `expr`, found quickly.
    pub fn roughly(&self, expr: &Expr) -> Interval {
        Interval::of(expr, &mut |leaf| self.contents.leaf_range(leaf))
    }

    pub fn greatest(&self, expr: &Expr) -> i128 {
        search::greatest(expr, |sym| self.of(sym), SPLITS)
    }

    /// The values of `expr`, with the upper end as tight as can be found.
    pub fn interval(&self, expr: &Expr) -> Interval {
        Interval { high: self.greatest(expr), ..self.roughly(expr) }
    }

    /// Gives a symbol an interval that outlasts any scope.
    pub fn define(&mut self, sym: Sym, interval: Interval) {
        let high = if interval.high >= MEANINGLESS { INFINITY } else { interval.high };
        let own = Interval::of_leaf(&Atom::Sym(sym));
        let both = own.intersect(Interval { high, ..interval });
        // An empty interval means that no run gets here, and then any will do.
        self.contents.limit(sym, if both.is_empty() { Interval::point(both.low) } else { both });
    }

    /// Says that if `sym` has no end, that is because one of `sources` has none.
    pub fn trace<'e>(&mut self, sym: Sym, sources: impl IntoIterator<Item = &'e Expr>) {
        match sources.into_iter().find_map(|source| self.culprit(source)) {
            Some(culprit) => self.culprits.insert(sym, culprit),
            None => self.culprits.remove(&sym),
        };
    }

    /// The earliest symbol whose want of an end leaves `expr` without one.
    pub fn culprit(&self, expr: &Expr) -> Option<Sym> {
        let is_endless = |expr: &Expr| self.roughly(expr).high == INFINITY;
        let term = expr.terms().iter().find(|&term| is_endless(&term.clone().into()))?;
        // A factor that is subtracted, or multiplies one that may be negative, does it by having no lower end.
        [1, -1].into_iter().find_map(|sign| {
            term.atoms.iter().filter(|&atom| is_endless(&(Expr::from(atom.clone()) * sign))).find_map(
                |atom| match atom {
                    Atom::Sym(sym) => Some(self.culprits.get(sym).copied().unwrap_or(*sym)),
                    Atom::Call(_, args) => {
                        [&args.0, &args.1].into_iter().find_map(|arg| self.culprit(&(arg * sign)))
                    }
                    Atom::Axis(_) | Atom::Scalar(_) => None,
                },
            )
        })
    }

    /// Defines `sym` as the one element of `value`, from what the nodes that make that can give.
    pub fn bind(&mut self, sym: Sym, value: Value, graph: &Graph) {
        let element = self.contents.element(value, &[]);
        let scope = self.enter();
        // A condition may limit an unknown by one that a later condition limits.
        for holds in element.holds.iter().chain(&element.holds) {
            self.narrow(holds, SPLITS);
        }
        let interval = self.interval(&element.value).intersect(element.range);
        self.leave(scope);
        self.define(sym, interval);
        let symbols = element.holds.iter().chain([&element.value]).flat_map(Expr::symbols);
        let sizes: Vec<Expr> =
            symbols.filter(|sym| (sym.id as usize) < graph.symbols.len()).map(Expr::from).collect();
        self.trace(sym, &sizes);
    }

    pub fn enter(&self) -> Scope {
        Scope(self.trail.len())
    }

    pub fn leave(&mut self, Scope(start): Scope) {
        for Narrowed { sym, before } in self.trail.drain(start..).rev() {
            self.contents.limit(sym, before);
        }
    }

    /// From here to the end of the scope, `holds` is at least zero.
    pub fn assume(&mut self, holds: &Expr) {
        self.narrow(holds, 0);
    }

    /// Solves `holds` for each atom that is a term by itself, with so many `splits` to limit the other terms.
    fn narrow(&mut self, holds: &Expr, splits: usize) {
        for term in holds.terms() {
            let [atom] = &term.atoms[..] else { continue };
            let others = search::greatest(&(holds - term.clone()), |sym| self.of(sym), splits);
            if others == INFINITY {
                continue;
            }
            let end = others.div_euclid(term.coefficient.unsigned_abs().into());
            let allowed = if term.coefficient > 0 {
                Interval::new(-end, INFINITY)
            } else {
                Interval::new(-INFINITY, end)
            };
            self.confine(atom, allowed, splits);
        }
    }

    fn confine(&mut self, atom: &Atom, allowed: Interval, splits: usize) {
        let (func, args) = match atom {
            Atom::Sym(sym) => {
                let before = self.of(*sym);
                if !allowed.contains(before) {
                    self.trail.push(Narrowed { sym: *sym, before });
                    self.define(*sym, before.intersect(allowed));
                }
                return;
            }
            Atom::Call(func, args) => (func, args),
            Atom::Axis(_) | Atom::Scalar(_) => return,
        };
        let end = |end: i128| (end.abs() < MEANINGLESS).then_some(end as i64);
        let both = [&args.0, &args.1];
        let conditions: Vec<Expr> = match (func, end(allowed.low), end(allowed.high)) {
            (Func::Min, Some(low), _) => both.map(|arg| arg - low).into(),
            (Func::Max, _, Some(high)) => both.map(|arg| -arg + high).into(),
            (Func::Div, _, Some(high))
                if args.1.as_const().is_some_and(|by| i128::from(by) < MEANINGLESS) =>
            {
                vec![&args.1 * (high + 1) - 1 - &args.0]
            }
            _ => Vec::new(),
        };
        conditions.iter().for_each(|holds| self.narrow(holds, splits));
    }
}
