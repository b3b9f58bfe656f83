//! Moves maps into the computes that read them: views always, and arithmetic where it is then done
//! no more often. This fuses elementwise chains, and gives reductions and contractions their prologues.

use olc_ir::graph::{AxisSet, Compute, Copier, FoldKind, Graph, Node, Op, ScalarOp, Value, keep_reads};
use olc_ir::{DType, Expr};

use super::{Obstacle, Uses, for_each_region, integer, is_map, merge_sources};
use crate::estimate;

/// Limits on a fused compute, which keep code size and compile time linear in the graph's size.
pub const MAX_SCALARS: usize = 160;
const MAX_INDEX_ATOMS: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Views,
    Maps,
}

/// Inlines the maps that only move elements or repeat a number.
pub fn views(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| inline(graph, nodes, kept, Kind::Views));
}

pub fn maps(graph: &mut Graph) {
    for_each_region(graph, &mut |graph, nodes, kept| inline(graph, nodes, kept, Kind::Maps));
}

fn inline(graph: &Graph, nodes: &mut Vec<Node>, kept: &[Value], kind: Kind) {
    let mut uses = Uses::new(nodes, kept);
    let mut absorbed = vec![false; nodes.len()];
    // Going forwards collapses each chain of views once. Going backwards lets a map see that all its readers have merged.
    let order: Vec<usize> =
        if kind == Kind::Views { (0..nodes.len()).collect() } else { (0..nodes.len()).rev().collect() };
    for position in order {
        while let Some(reader) = nodes[position].compute().filter(|_| !absorbed[position]) {
            let mut inputs: Vec<(usize, Value)> =
                reader.inputs().filter_map(|input| Some((uses.producer(input)?, input))).collect();
            inputs.sort_unstable_by(|a, b| b.cmp(a));
            let found = inputs.into_iter().find_map(|(from, value)| {
                let map = nodes[from].compute().filter(|map| is_map(map) && reader.seed != Some(value))?;
                let wanted = is_free(map)
                    || (kind == Kind::Maps && pays(graph, map, reader, uses.readers(value)).is_ok());
                Some((from, value, wanted.then(|| substituted(reader, map))??))
            });
            let Some((from, value, fused)) = found else { break };
            uses.remove(&nodes[position]);
            nodes[position].op = Op::Compute(fused);
            uses.add(position, &nodes[position]);
            // A chain of views hands one list on, since a copy at each link would take quadratic time.
            let mut sources = if uses.readers(value) == 0 {
                uses.remove(&nodes[from]);
                absorbed[from] = true;
                std::mem::take(&mut nodes[from].sources)
            } else {
                nodes[from].sources.clone()
            };
            merge_sources(&mut sources, &nodes[position].sources);
            nodes[position].sources = sources;
        }
    }
    let mut absorbed = absorbed.into_iter();
    nodes.retain(|_| absorbed.next() == Some(false));
}

/// Why [`maps`] would not move `map`, whose target has so many readers, into `reader`.
pub fn check(graph: &Graph, map: &Compute, reader: &Compute, readers: usize) -> Result<(), Obstacle> {
    if reader.seed == Some(map.stores[0].target) {
        return Err(Obstacle::Updated);
    }
    if !is_free(map) {
        pays(graph, map, reader, readers)?;
    }
    substituted(reader, map).map(drop).ok_or(Obstacle::TooLarge)
}

fn is_free(map: &Compute) -> bool {
    map.scalars.len() == 1
        && matches!(map.op(map.stores[0].value), ScalarOp::Read(..) | ScalarOp::Const(_) | ScalarOp::Index(_))
}

/// Whether it is a view within guards and a constant outside them.
fn is_padding(map: &Compute) -> bool {
    matches!(map.op(map.stores[0].value), ScalarOp::When { then, otherwise, .. }
        if map.scalars.len() == 3
            && matches!(map.op(*then), ScalarOp::Read(..))
            && matches!(map.op(*otherwise), ScalarOp::Const(number) if number.0 == 0))
}

/// Whether it only converts a float to a wider one, which a load does for nothing.
fn is_widening(map: &Compute) -> bool {
    let result = map.stores[0].value;
    map.scalars.len() == 2
        && map.dtype(result) == DType::F32
        && matches!(map.op(result), ScalarOp::Cast(from) if matches!(map.dtype(*from), DType::F16 | DType::BF16))
}

/// Whether vectors of `lane` bytes can hold all that it works out.
pub fn fits_lanes(map: &Compute, lane: usize) -> bool {
    check_lanes(map, lane).is_ok()
}

/// Why they cannot.
pub fn check_lanes(map: &Compute, lane: usize) -> Result<(), Obstacle> {
    let dependence = map.dependence();
    let last = map.axes.iter().rev().find(|&&axis| map.extents[axis] != 1);
    map.scalars.keys().try_for_each(|scalar| {
        let varies = last.is_some_and(|&axis| dependence.of(scalar).contains(axis));
        Obstacle::CallsLibm.unless(!estimate::calls_libm(map, scalar))?;
        Obstacle::LaneWidth.unless(!varies || map.dtype(scalar).bytes().max(4) == lane)
    })
}

/// The size of the lanes in which its folds work, if it has any.
pub fn fold_lane(compute: &Compute) -> Option<usize> {
    compute.folds().map(|(_, fold)| compute.dtype(fold.terms[0]).bytes().max(4)).max()
}

fn pays(graph: &Graph, map: &Compute, reader: &Compute, readers: usize) -> Result<(), Obstacle> {
    let value = map.stores[0].target;
    let (counts, enclosing) = (estimate::evaluations(reader), estimate::enclosing_axes(reader));
    let reads: Vec<_> =
        reader.reads().filter(|(_, read, _)| *read == value).map(|(scalar, ..)| scalar).collect();
    let summed = AxisSet::of(
        reader.folds().filter(|(_, fold)| fold.kind == FoldKind::Dot).flat_map(|(_, fold)| fold.axes.clone()),
    );
    if is_widening(map) {
        return Ok(());
    }
    if reads.iter().any(|&read| enclosing[read].meets(summed)) {
        // A contraction's operands are kept plain, so that it can be tiled and its weights packed.
        return Obstacle::Operand.unless(
            is_padding(map)
                && reader.folds().any(|(_, fold)| fold.kind == FoldKind::Dot && reads == [fold.terms[0]]),
        );
    }
    if integer::dequantises(map) && fits_lanes(reader, 4) {
        return Ok(());
    }
    // Bytes are the smallest form in which the value can wait for the reader's other operands.
    let waits = reader.folds().next().is_some()
        || reader.inputs().filter(|&input| !graph.is_constant(input)).count() > 1;
    if waits && integer::quantises(map) {
        return Err(Obstacle::Quantised);
    }
    // Code that must run one element at a time should not slow down code that need not.
    let lane = fold_lane(reader).unwrap_or(4);
    let heavy =
        |compute: &Compute| compute.folds().next().is_some() || estimate::body_instructions(compute) >= 16.0;
    let large = estimate::size(&graph.values[value].count()) > 64.0;
    if large && heavy(reader) && fits_lanes(reader, lane) {
        check_lanes(map, lane)?;
    }
    let repeats = estimate::size(&reads.iter().map(|&read| &counts[read]).sum::<Expr>())
        / estimate::size(&graph.values[value].count()).max(1.0);
    let generated =
        map.reads().next().is_none() && estimate::body_instructions(map) <= 4.0 && fits_lanes(map, lane);
    Obstacle::Shared.unless(readers == 1 || generated)?;
    Obstacle::Repeated.unless(repeats <= 1.0 || generated)
}

/// `reader` with `map` in the place of its reads of the map's target, unless that is too large.
pub fn substituted(reader: &Compute, map: &Compute) -> Option<Compute> {
    let store = &map.stores[0];
    let fused = reader.rewrite(&mut |writer, value, index| {
        (value == store.target).then(|| Copier::at(map, index).scalar(writer, store.value, &mut keep_reads))
    });
    let atoms = |(_, op): (_, &ScalarOp)| op.exprs().iter().map(Expr::size).sum::<usize>();
    let small = fused.scalars.len() <= MAX_SCALARS.max(reader.scalars.len())
        && fused.ops().map(atoms).all(|atoms| atoms <= MAX_INDEX_ATOMS);
    small.then_some(fused)
}
