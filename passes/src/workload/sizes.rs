//! The values of symbols.

use olc_ir::graph::Graph;
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use crate::estimate;
use crate::typical::Typical;

/// The values of some symbols. The others are taken to be what the cost model guesses.
#[derive(Clone, Default)]
pub struct Sizes(FxHashMap<u32, i64>);

impl FromIterator<(Sym, i64)> for Sizes {
    fn from_iter<I: IntoIterator<Item = (Sym, i64)>>(values: I) -> Self {
        Self(values.into_iter().map(|(sym, value)| (sym.id, value)).collect())
    }
}

impl Sizes {
    /// The [typical](Typical) values of a graph's open sizes, and the derived sizes that follow from them.
    pub fn guessed(graph: &Graph) -> Self {
        let typical = Typical::of(graph);
        let open = graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
        let mut sizes: Self = open.map(|sym| (sym, typical.size(&sym.into()) as i64)).collect();
        for (&sym, definition) in &graph.derived {
            sizes.set(sym, sizes.value(definition));
        }
        sizes
    }

    pub(super) fn set(&mut self, sym: Sym, value: i64) {
        self.0.insert(sym.id, value);
    }

    pub(super) fn forget(&mut self, sym: Sym) {
        self.0.remove(&sym.id);
    }

    /// Whether it has the value of all that `expr` is made of.
    pub(super) fn decide(&self, expr: &Expr) -> bool {
        !expr.any(&mut |atom| match atom {
            Atom::Sym(sym) => !self.0.contains_key(&sym.id),
            Atom::Axis(_) | Atom::Scalar(_) => true,
            _ => false,
        })
    }

    pub fn value(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => self.0.get(&sym.id).copied().unwrap_or_else(|| estimate::typical(*sym)),
            _ => 0,
        })
    }

    /// The value of a count, which is not negative.
    pub(super) fn amount(&self, expr: &Expr) -> f64 {
        self.value(expr).max(0) as f64
    }
}
