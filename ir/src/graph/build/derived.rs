//! Names the long parts of sizes with symbols, so that no size grows with the depth of the graph.
//!
//! A name for what the inputs' shapes decide joins [`Graph::derived`](crate::graph::Graph::derived), and so
//! is known before the run. A name for anything else is bound where it is first needed.

use std::num::NonZeroU16;

use super::{Builder, Result};
use crate::{Atom, Expr, Func, Ranges, SizeRange, Sym};

/// The most atoms of a call that stays as it is written. The polynomial around a named call is kept,
/// so that reshapes and pads still cancel.
const CALL_ATOMS: usize = 12;
/// The most terms of a size that stays a polynomial, and the most factors in all of them.
pub(super) const SIZE_TERMS: usize = 16;
const SIZE_FACTORS: usize = 64;
/// The most terms of a tensor's number of elements.
const COUNT_TERMS: usize = 1024;
/// The longest formula that serves as a symbol's name.
const NAME_BYTES: usize = 200;
/// How many definitions a question about a size may look into.
const DEFINITIONS_READ: usize = 64;

fn term_count(size: &Expr) -> usize {
    size.terms().len() + usize::from(size.offset() != 0)
}

/// The [guess](Sym::guess) for a size, if all its symbols have one.
fn guess(size: &Expr) -> Option<NonZeroU16> {
    let mut known =
        |atom: &Atom| if let Atom::Sym(sym) = atom { Some(i64::from(sym.guess?.get()).into()) } else { None };
    NonZeroU16::new(size.substitute(&mut known).as_const()?.clamp(1, u16::MAX.into()) as u16)
}

impl Builder {
    /// An expression of bounded length that equals `size`.
    pub fn shorten(&mut self, size: &Expr) -> Result<Expr> {
        if size.size() <= CALL_ATOMS {
            return Ok(size.clone());
        }
        let factors = size.terms().iter().flat_map(|term| &term.atoms);
        if size.terms().len() > SIZE_TERMS || factors.clone().count() > SIZE_FACTORS {
            return self.name_within_bounds(size);
        }
        let name =
            |atom: &Atom| (atom.size() > CALL_ATOMS).then(|| self.name_within_bounds(&atom.clone().into()));
        let mut names = factors.map(name).map(Option::transpose).collect::<Result<Vec<_>>>()?.into_iter();
        match size.map_factors(|_| names.next().flatten()) {
            Some(shorter) => self.shorten(&shorter),
            None => Ok(size.clone()),
        }
    }

    /// An equal shape whose sizes are of bounded length, and their product too.
    pub(super) fn shorten_shape(&mut self, shape: &[Expr]) -> Result<Vec<Expr>> {
        let shape = shape.iter().map(|size| self.shorten(size)).collect::<Result<Vec<_>>>()?;
        let terms = shape.iter().fold(1usize, |terms, size| terms.saturating_mul(term_count(size).max(1)));
        if terms <= COUNT_TERMS {
            return Ok(shape);
        }
        self.require(shape.iter().cloned(), |graph| {
            format!("has a negative size in {}", graph.describe_shape(&shape))
        })?;
        let single =
            |size: &Expr| if term_count(size) > 1 { self.name(size.at_least(0)) } else { Ok(size.clone()) };
        shape.iter().map(single).collect()
    }

    /// A short expression that equals `expr`, and has the same constant bounds.
    fn name_within_bounds(&mut self, expr: &Expr) -> Result<Expr> {
        // What data decides may wrap, and is checked by those who see that it is signed.
        if expr.is_signed() {
            return self.name(expr.clone());
        }
        let is_bound = |end: &i64| end.unsigned_abs() < Self::MAX_BYTES as u64;
        let (low, high) = Ranges::default().interval(expr);
        let low = if low < 0 && expr.is_nonnegative() { 0 } else { low };
        let named = match is_bound(&low) {
            // The symbol's own range has the lower bound.
            true if low >= 0 && expr.is_ranged() && self.graph.follows_from_inputs(expr) => {
                self.name(expr.clone())?
            }
            true => self.name(expr - low)? + low,
            false => self.name(expr.at_least(0))? - self.name((-expr).at_least(0))?,
        };
        Ok(if is_bound(&high) { named.at_most(high) } else { named })
    }

    /// The one symbol for `expr`, which is signed or else never negative.
    fn name(&mut self, expr: Expr) -> Result<Expr> {
        if expr.as_const().is_some() {
            return Ok(expr);
        }
        if let Some(&sym) = self.names.get(&expr) {
            return Ok(sym.into());
        }
        if self.graph.follows_from_inputs(&expr) {
            let formula = self.graph.describe(&expr);
            let name = match expr.as_atom() {
                _ if formula.len() > NAME_BYTES => format!("size{}", self.graph.symbols.len()),
                Some(_) => formula,
                None => format!("({formula})"),
            };
            let (low, high) = Ranges::default().interval(&expr);
            let range = if expr.is_ranged() { SizeRange::around(low, high) } else { SizeRange::ANY };
            let sym = Sym { guess: guess(&expr), ..self.graph.add_size(name, range) };
            self.graph.derived.insert(sym, expr.clone());
            self.names.insert(expr, sym);
            return Ok(sym.into());
        }
        if let Some(name) = self.regions.iter().find_map(|region| region.names.get(&expr)) {
            return Ok(name.clone());
        }
        let name = self.bind(&expr, expr.is_signed())?;
        self.regions.last_mut().expect("a region is open").names.insert(expr, name.clone());
        Ok(name)
    }

    /// `size`, and the definitions of the nearest derived symbols behind it.
    pub(super) fn with_definitions<'a>(&'a self, size: &'a Expr) -> Vec<&'a Expr> {
        let mut found = vec![size];
        let mut next = 0;
        while next < found.len().min(DEFINITIONS_READ) {
            for definition in found[next].symbols().iter().filter_map(|sym| self.graph.derived.get(sym)) {
                if !found.iter().any(|other| std::ptr::eq(*other, definition)) {
                    found.push(definition);
                }
            }
            next += 1;
        }
        found
    }

    /// The nearest symbols behind `size` that are not names for other expressions.
    pub fn origins(&self, size: &Expr) -> Vec<Sym> {
        let symbols = self.with_definitions(size).into_iter().flat_map(Expr::symbols);
        symbols.filter(|sym| !self.graph.derived.contains_key(sym)).collect()
    }

    /// Whether `full` is `size`, or has come from broadcasting it with others.
    pub(super) fn covers(&self, full: &Expr, size: &Expr) -> bool {
        let mut pending = vec![full];
        for _ in 0..DEFINITIONS_READ {
            let Some(part) = pending.pop() else { break };
            match part.as_atom() {
                _ if part == size => return true,
                Some(Atom::Call(Func::Broadcast, args)) => pending.extend([&args.0, &args.1]),
                Some(Atom::Sym(sym)) => pending.extend(self.graph.derived.get(sym)),
                _ => {}
            }
        }
        false
    }
}
