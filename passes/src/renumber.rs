//! Numbers buffers and symbols as they come, so that equal work looks the same wherever it is in a model.

use olc_ir::graph::{Compute, ScalarOp, Value};
use olc_ir::{Atom, Expr, Sym};

/// The old buffers and symbols, by their new numbers.
#[derive(Default)]
pub struct Renumbering {
    pub buffers: Vec<Value>,
    pub symbols: Vec<Sym>,
}

fn number<T: PartialEq>(seen: &mut Vec<T>, item: T) -> u32 {
    seen.iter().position(|other| *other == item).unwrap_or_else(|| {
        seen.push(item);
        seen.len() - 1
    }) as u32
}

impl Renumbering {
    pub fn buffer(&mut self, buffer: Value) -> Value {
        Value::from_u32(number(&mut self.buffers, buffer))
    }

    pub fn symbol(&mut self, sym: Sym) -> Sym {
        Sym { id: number(&mut self.symbols, sym), ..sym }
    }

    pub fn expr(&mut self, expr: &Expr) -> Expr {
        expr.substitute(&mut |atom| match *atom {
            Atom::Sym(sym) => Some(self.symbol(sym).into()),
            _ => None,
        })
    }

    /// The keys of tuning files depend on the order in which this visits.
    pub fn compute(&mut self, compute: &Compute) -> Compute {
        let mut compute = compute.clone();
        let stored =
            compute.stores.iter_mut().flat_map(|store| store.index.iter_mut().chain(&mut store.guards));
        let inner = compute.scalars.values_mut().flat_map(|(op, _)| op.exprs_mut());
        compute.extents.values_mut().chain(inner).chain(stored).for_each(|expr| *expr = self.expr(expr));
        let read = compute
            .scalars
            .values_mut()
            .filter_map(|(op, _)| if let ScalarOp::Read(value, _) = op { Some(value) } else { None });
        let stored = compute.stores.iter_mut().map(|store| &mut store.target);
        read.chain(stored).chain(&mut compute.seed).for_each(|buffer| *buffer = self.buffer(*buffer));
        compute
    }
}
