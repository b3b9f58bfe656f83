//! The rows at which the blocks of a batch start.
//!
//! Which block a kernel works on has no bearing on how it is best done. So its schedule and its tuning key are those
//! of the same kernel for a whole batch.

use olc_ir::graph::{Graph, Op};
use olc_ir::scalar::{Dag, Place, Store};
use olc_ir::{Atom, Expr};

#[derive(Default)]
pub struct BlockStarts(Vec<Atom>);

impl BlockStarts {
    pub fn of(graph: &Graph) -> Self {
        let loops = graph
            .nodes
            .iter()
            .filter_map(|node| if let Op::Loop(repeat) = &node.op { Some(repeat) } else { None });
        Self(loops.filter_map(|repeat| repeat.joined.first()?.start.as_atom().cloned()).collect())
    }

    /// `dag` as it is for the first block.
    pub fn first_block<P: Place>(&self, dag: &Dag<P>) -> Dag<P> {
        let mut first = dag.clone();
        let stored = first.stores.iter_mut().flat_map(Store::exprs_mut);
        for expr in first.scalars.values_mut().flat_map(|(op, _)| op.exprs_mut()).chain(stored) {
            if let Some(unshifted) = expr.map_factors(|atom| self.0.contains(atom).then_some(Expr::ZERO)) {
                *expr = unshifted;
            }
        }
        first
    }
}
