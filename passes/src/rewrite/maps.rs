//! Maps, the computes that give each element by a formula with no fold, and how one moves into its reader.

use olc_ir::expr::flatten;
use olc_ir::graph::{Compute, Copier, Graph, ScalarOp, Value, keep_reads};
use olc_ir::{Atom, Expr, Func};

/// Limits on a fused compute, which keep code size and compile time linear in the graph's size.
pub const MAX_SCALARS: usize = 160;
const MAX_INDEX_ATOMS: usize = 120;
/// Each further minimum or maximum around others doubles the work of bounding an index.
const MAX_CLAMP_DEPTH: usize = 12;

/// Whether it has one store, at its own index.
pub fn is_simple(compute: &Compute) -> bool {
    compute.stores.len() == 1 && compute.is_plain(&compute.stores[0])
}

/// Whether it is [simple](is_simple) and has no fold.
pub fn is_map(compute: &Compute) -> bool {
    is_simple(compute) && compute.folds().next().is_none()
}

/// The read that a map passes on unchanged, if it does nothing else.
pub fn as_view(compute: &Compute) -> Option<(Value, &[Expr])> {
    match compute.op(compute.stores[0].value) {
        ScalarOp::Read(value, index) if compute.scalars.len() == 1 && is_simple(compute) => {
            Some((*value, index))
        }
        _ => None,
    }
}

/// The tensor whose elements a map passes on in their row-major order, if it does nothing else.
pub fn as_reshape(graph: &Graph, compute: &Compute) -> Option<Value> {
    let (source, index) = as_view(compute)?;
    let store = &compute.stores[0];
    let [from, to] = [source, store.target].map(|value| &graph.values[value]);
    let same = compute.ranges().simplify(&flatten(index, &from.shape)) == flatten(&store.index, &to.shape);
    (same && from.count() == to.count()).then_some(source)
}

/// `reader` with `map` in the place of its reads of the map's target, unless that is too large.
pub fn substituted(reader: &Compute, map: &Compute) -> Option<Compute> {
    substituted_within(reader, map, MAX_SCALARS)
}

/// How deep the minima and maxima lie within each other that vary from point to point.
fn clamp_depth(expr: &Expr) -> usize {
    let of_atom = |atom: &Atom| match atom {
        Atom::Call(func, sides) if atom.varies() => {
            usize::from(matches!(func, Func::Min | Func::Max))
                + clamp_depth(&sides.0).max(clamp_depth(&sides.1))
        }
        _ => 0,
    };
    expr.terms().iter().flat_map(|term| &term.atoms).map(of_atom).max().unwrap_or(0)
}

/// Like [`substituted`], with another limit on the scalars.
pub fn substituted_within(reader: &Compute, map: &Compute, most: usize) -> Option<Compute> {
    let store = &map.stores[0];
    let indices = reader.reads().filter(|(_, read, _)| *read == store.target).flat_map(|(.., index)| index);
    let inner = indices.map(clamp_depth).max().unwrap_or(0);
    let outer = || map.ops().flat_map(|(_, op)| op.exprs()).map(clamp_depth).max().unwrap_or(0);
    if inner > 0 && inner + outer() > MAX_CLAMP_DEPTH.max(inner) {
        return None;
    }
    let fused = reader.rewrite(&mut |writer, value, index| {
        (value == store.target).then(|| Copier::at(map, index).scalar(writer, store.value, &mut keep_reads))
    });
    let atoms = |(_, op): (_, &ScalarOp)| op.exprs().iter().map(Expr::size).sum::<usize>();
    let small = fused.scalars.len() <= most.max(reader.scalars.len())
        && fused.ops().map(atoms).all(|atoms| atoms <= MAX_INDEX_ATOMS);
    small.then_some(fused)
}
