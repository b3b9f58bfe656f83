//! What is known of one integer.

use olc_ir::graph::Scalar;
use olc_ir::{Atom, Axis, DType, Expr, Sym};
use rustc_hash::FxHashMap;

use super::tables::Column;
use crate::verify::graph::sites::uses_data;
use crate::verify::prover::exact;
use crate::verify::prover::interval::Interval;

/// The most atoms of a formula. Of a longer one, only the range is kept.
const MAX_ATOMS: usize = 160;
/// No formula has a greater constant, so that the difference of two does not wrap.
const MAX_CONSTANT: i128 = 1 << 60;
/// Unknowns are numbered from here, above the symbols of any graph.
const FIRST_UNKNOWN: u32 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Known {
    /// In symbols, axes and unknowns.
    pub value: Expr,
    /// What is at least zero wherever the integer is evaluated.
    pub holds: Vec<Expr>,
    pub range: Interval,
    /// The elements of a constant that it is one of, if it is.
    pub column: Option<Column>,
}

impl Known {
    /// What holds once `sym` has been given this value.
    pub fn facts_of(self, sym: Sym) -> Vec<Expr> {
        let gap = self.value - sym;
        self.holds.into_iter().chain([-&gap, gap]).collect()
    }

    pub fn uses(&self, axis: Axis) -> bool {
        self.holds.iter().chain([&self.value]).any(|expr| expr.uses(axis))
    }

    pub fn substitute(&self, new: &mut impl FnMut(&Atom) -> Option<Expr>) -> Self {
        Self {
            value: exact::substitute(&self.value, new),
            holds: self.holds.iter().map(|holds| exact::substitute(holds, new)).collect(),
            range: self.range,
            column: self.column.clone(),
        }
    }
}

/// In what is known of each element of a tensor, stands for the element's position along a dimension. It is written as
/// a scalar, since a formula has no other.
pub fn own_position(dimension: usize) -> Expr {
    Atom::Scalar(Scalar::from_u32(dimension as u32)).into()
}

/// One of the values that an integer may have, and what is at least zero if it does.
pub struct Alternative {
    pub known: Known,
    pub given: Vec<Expr>,
}

impl From<Known> for Alternative {
    fn from(known: Known) -> Self {
        Self { known, given: Vec::new() }
    }
}

pub fn range_of(dtype: DType) -> Interval {
    let (low, high) = dtype.range();
    Interval::new(low, high)
}

/// The conditions of all of `parts`, each once.
pub fn conditions<'a>(parts: impl IntoIterator<Item = &'a Known>) -> Vec<Expr> {
    let mut holds: Vec<Expr> = parts.into_iter().flat_map(|part| part.holds.iter().cloned()).collect();
    holds.sort_unstable();
    holds.dedup();
    holds
}

#[derive(Default)]
pub struct Unknowns {
    count: u32,
}

impl Unknowns {
    fn fresh(&mut self) -> Expr {
        self.count += 1;
        Sym::new(FIRST_UNKNOWN + self.count, true).into()
    }

    /// Any integer in `range`.
    pub fn any_in(&mut self, range: Interval) -> Known {
        let end = |end: i128| (end.abs() <= MAX_CONSTANT).then_some(end as i64);
        if let Some(value) = range.as_point().and_then(end) {
            return Known { value: value.into(), holds: Vec::new(), range, column: None };
        }
        let value = self.fresh();
        let above = end(range.low).map(|low| &value - low);
        let below = end(range.high).map(|high| -&value + high);
        Known { value, holds: above.into_iter().chain(below).collect(), range, column: None }
    }

    /// Any position below `limit`, or 0 if there is none. `greatest` is the most that the limit can be.
    pub fn position(&mut self, limit: &Expr, greatest: i128) -> Known {
        let mut known = self.any_in(Interval::new(0, greatest.max(1) - 1));
        known.holds.push(exact::max(limit - 1, 0) - &known.value);
        known
    }

    pub fn formula(&mut self, value: Expr, holds: Vec<Expr>, range: Interval) -> Known {
        let atoms: usize = holds.iter().chain([&value]).map(Expr::size).sum();
        let is_modest = |number: i64| i128::from(number).abs() <= MAX_CONSTANT;
        if atoms > MAX_ATOMS
            || !is_modest(value.offset())
            || !value.terms().iter().all(|term| is_modest(term.coefficient))
        {
            return self.any_in(range);
        }
        Known { value, holds, range, column: None }
    }

    /// One of some alternatives, where `holds` is true of all.
    pub fn either(&mut self, alternatives: Vec<Alternative>, mut holds: Vec<Expr>) -> Known {
        let range = alternatives
            .iter()
            .map(|own| own.known.range)
            .reduce(Interval::hull)
            .unwrap_or(Interval::point(0));
        let any = self.any_in(range);
        if alternatives.len() > MAX_ATOMS {
            return any;
        }
        let case = |Alternative { known, given }| {
            exact::all(
                [exact::is_zero(&(&any.value - known.value))].into_iter().chain(given).chain(known.holds),
            )
        };
        holds.push(exact::any(alternatives.into_iter().map(case)));
        holds.extend(any.holds);
        self.formula(any.value, holds, range)
    }

    /// The element at `index` of a tensor, given what is `known` of each. It has unknowns of its own, and one for
    /// each position that is left out or comes from data.
    pub fn at_index(&mut self, known: &Known, index: &[Expr]) -> Known {
        let mut new = FxHashMap::default();
        known.substitute(&mut |atom| {
            let given = match atom {
                Atom::Scalar(dimension) => {
                    index.get(dimension.as_u32() as usize).filter(|position| !uses_data([*position]))
                }
                Atom::Sym(sym) if sym.id >= FIRST_UNKNOWN => None,
                _ => return None,
            };
            Some(given.unwrap_or_else(|| new.entry(atom.clone()).or_insert_with(|| self.fresh())).clone())
        })
    }

    /// What `known` is at some point of these axes, which have one.
    pub fn at_some_point<'a>(
        &mut self,
        mut known: Known,
        axes: impl Iterator<Item = (Axis, &'a Expr)>,
    ) -> Known {
        let mut new = FxHashMap::default();
        for (axis, extent) in axes {
            if known.uses(axis) {
                known.holds.extend([axis.into(), extent - 1 - axis]);
                new.insert(Atom::Axis(axis), self.fresh());
            } else if extent.as_const().is_none() {
                known.holds.push(extent - 1);
            }
        }
        known.substitute(&mut |atom| new.get(atom).cloned())
    }
}
