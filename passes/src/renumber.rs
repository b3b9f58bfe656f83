//! Numbers places and symbols as they come, so that equal work looks the same wherever it is in a model.

use cranelift_entity::EntityRef;
use olc_ir::scalar::{Dag, Op, Place, Store};
use olc_ir::{Atom, Expr, Sym};

/// The old places and symbols, by their new numbers.
pub struct Renumbering<P> {
    pub places: Vec<P>,
    pub symbols: Vec<Sym>,
}

impl<P> Default for Renumbering<P> {
    fn default() -> Self {
        Self { places: Vec::new(), symbols: Vec::new() }
    }
}

fn number<T: PartialEq>(seen: &mut Vec<T>, item: T) -> usize {
    seen.iter().position(|other| *other == item).unwrap_or_else(|| {
        seen.push(item);
        seen.len() - 1
    })
}

impl<P: Place + EntityRef> Renumbering<P> {
    pub fn place(&mut self, place: P) -> P {
        P::new(number(&mut self.places, place))
    }

    pub fn symbol(&mut self, sym: Sym) -> Sym {
        Sym { id: number(&mut self.symbols, sym) as u32, ..sym }
    }

    pub fn expr(&mut self, expr: &Expr) -> Expr {
        expr.substitute(&mut |atom| match *atom {
            Atom::Sym(sym) => Some(self.symbol(sym).into()),
            _ => None,
        })
    }

    /// The keys of tuning files depend on the order in which this visits.
    pub fn dag(&mut self, dag: &Dag<P>) -> Dag<P> {
        let mut dag = dag.clone();
        let stored = dag.stores.iter_mut().flat_map(Store::exprs_mut);
        let inner = dag.scalars.values_mut().flat_map(|(op, _)| op.exprs_mut());
        dag.extents.values_mut().chain(inner).chain(stored).for_each(|expr| *expr = self.expr(expr));
        let read = dag
            .scalars
            .values_mut()
            .filter_map(|(op, _)| if let Op::Read(place, _) = op { Some(place) } else { None });
        let stored = dag.stores.iter_mut().map(|store| &mut store.target);
        read.chain(stored).chain(&mut dag.initial).for_each(|place| *place = self.place(*place));
        dag
    }
}
