//! Moves maps into the reductions and contractions that feed them, as their epilogues.
//!
//! The producer keeps its index space. A map that reads it reshaped or transposed leaves a view
//! behind, for its own readers to absorb. A value that is also read elsewhere stays in memory.

use olc_ir::expr::flatten;
use olc_ir::graph::{Compute, Copier, Graph, Node, Op, Store, Value, Writer, keep_reads};
use olc_ir::{Atom, Expr, Func};
use rustc_hash::FxHashSet;

use super::loop_state::Overwritten;
use super::maps::MAX_SCALARS;
use super::vectors::{check_lanes, fold_width};
use super::{Obstacle, Uses, for_each_region, is_map, merge_sources};

/// Whom the nodes of the file that a moved map came from are credited to.
#[derive(Clone, Copy, PartialEq)]
pub enum Credit {
    Producer,
    /// The map only serves its readers, which have those sources already.
    Readers,
}

/// A producer with its new epilogue.
struct Fused {
    compute: Compute,
    /// What gives the map's target, if the producer's index space is not the map's.
    view: Option<Compute>,
}

/// Moves the maps that `wanted` picks, and returns whether there were any.
pub fn move_maps(graph: &mut Graph, wanted: fn(&Compute) -> bool, credit: Credit) -> bool {
    let mut changed = false;
    let overwritten = Overwritten::find(graph);
    for_each_region(graph, &mut |graph, nodes, kept| {
        let mut uses = Uses::new(nodes, kept);
        let mut placed: Vec<Option<Node>> = Vec::new();
        let mut made = Uses::default();
        let mut read: FxHashSet<Value> = FxHashSet::default();
        for node in std::mem::take(nodes) {
            let fused = node.compute().filter(|map| is_map(map) && wanted(map)).and_then(|map| {
                let mut producers: Vec<_> =
                    map.inputs().filter_map(|input| Some((made.producer(input)?, input))).collect();
                producers.sort_unstable_by(|a, b| b.cmp(a));
                producers.into_iter().find_map(|(from, value)| {
                    let producer = placed[from].as_ref().filter(|_| !graph.keeps(value))?;
                    if overwritten.writers(producer).into_iter().any(|new| made.producer(new) > Some(from)) {
                        return None;
                    }
                    let producer = producer.compute()?;
                    let fit = check(producer, map, &read).ok()?;
                    Some((from, fuse(graph, producer, map, fit, uses.readers(value) > 1)))
                })
            });
            let replacements = match fused.and_then(|(from, computes)| Some((placed[from].take()?, computes)))
            {
                Some((mut producer, Fused { compute, view })) => {
                    changed = true;
                    uses.remove(&node);
                    uses.remove(&producer);
                    if credit == Credit::Producer {
                        merge_sources(&mut producer.sources, &node.sources);
                    }
                    let view = view.map(|view| Node { op: Op::Compute(view), sources: Vec::new() });
                    let both: Vec<Node> =
                        [Node { op: Op::Compute(compute), ..producer }].into_iter().chain(view).collect();
                    both.iter().for_each(|node| uses.add(0, node));
                    both
                }
                None => vec![node],
            };
            for node in replacements {
                read.extend(node.inputs());
                made.add(placed.len(), &node);
                placed.push(Some(node));
            }
        }
        nodes.extend(placed.into_iter().flatten());
    });
    changed
}

/// How a map reads the producer that it can be the epilogue of.
pub struct Fit<'a> {
    value: Value,
    index: &'a [Expr],
    /// An empty compute over the producer's index space, with its point.
    writer: Writer,
    point: Vec<Expr>,
    /// The point of the map that reads `point`.
    inverse: Vec<Expr>,
}

/// Whether `map` can be the epilogue of `producer`. `read` is what the nodes before the map read.
pub fn check<'a>(producer: &Compute, map: &'a Compute, read: &FxHashSet<Value>) -> Result<Fit<'a>, Obstacle> {
    let is_plain = producer.stores.iter().all(|store| producer.is_plain(store));
    Obstacle::WrittenInPieces.unless(is_plain && producer.folds().next().is_some())?;
    let mut reads = map.reads().filter(|(_, read, _)| producer.outputs().any(|output| output == *read));
    let (Some((_, value, index)), None) = (reads.next(), reads.next()) else {
        return Err(Obstacle::ReadTwice);
    };
    let shape = producer.shape();
    let (writer, point) = Writer::over(shape.clone());
    let inverse = invert(map, index, &shape, &point, &writer).ok_or(Obstacle::NotOneToOne)?;
    // The producer moves down to its epilogue, which it cannot once something else has read it.
    Obstacle::ReadEarlier.unless(producer.outputs().all(|output| !read.contains(&output)))?;
    Obstacle::TooLarge.unless(producer.scalars.len() + map.scalars.len() <= MAX_SCALARS)?;
    let is_tiled = producer.folds().any(|(_, fold)| fold.kind.is_dot());
    Obstacle::Scattered.unless(!is_tiled || !reads_lane_by_lane(map, value))?;
    check_lanes(map, fold_width(producer))?;
    Ok(Fit { value, index, writer, point, inverse })
}

/// Whether `map` divides its innermost position by an open size to read a tensor other than `produced`. Each lane then
/// has an address of its own to work out, and a tile has hundreds of lanes.
fn reads_lane_by_lane(map: &Compute, produced: Value) -> bool {
    let Some(&innermost) = map.axes.iter().rfind(|&&axis| map.extents[axis] != 1) else { return false };
    let mut divides = |atom: &Atom| matches!(atom, Atom::Call(Func::Div | Func::Mod, args) if args.0.uses(innermost) && args.1.as_const().is_none());
    let others = map.reads().filter(|(_, read, _)| *read != produced);
    others.flat_map(|(.., index)| index).any(|position| position.any(&mut divides))
}

/// With `keep`, the producer still stores what the map reads.
fn fuse(graph: &mut Graph, producer: &Compute, map: &Compute, fit: Fit, keep: bool) -> Fused {
    let Fit { value, index, mut writer, point, inverse } = fit;
    let shape = producer.shape();
    let target = map.stores[0].target;
    let mut original = Copier::at(producer, &point);
    let mut result = None;
    for store in &producer.stores {
        let store = original.store(&mut writer, store, &mut keep_reads);
        if store.target == value {
            result = Some(store.value);
        }
        if keep || store.target != value {
            writer.store(store);
        }
    }
    let finished = Copier::at(map, &inverse)
        .scalar(&mut writer, map.stores[0].value, &mut |_, read, _| result.filter(|_| read == value));
    let direct = map.shape() == shape && index == map.stores[0].index;
    let stored = if direct { target } else { graph.add_value(graph.values[target].dtype, shape) };
    writer.store(Store { target: stored, index: point, guards: Vec::new(), value: finished });
    let view = (!direct).then(|| {
        let (mut view, at) = Writer::over(map.shape());
        let index = Copier::at(map, &at).exprs(&mut view, index, &mut keep_reads);
        let value = view.read(graph, stored, index);
        view.store(Store { target, index: at, guards: Vec::new(), value });
        view.finish(None)
    });
    Fused { compute: writer.finish(None), view }
}

/// The point of `map` that reads `point` of a tensor of `shape`, if `index` reads each element once.
fn invert(
    map: &Compute,
    index: &[Expr],
    shape: &[Expr],
    point: &[Expr],
    writer: &Writer,
) -> Option<Vec<Expr>> {
    let address = map.ranges().simplify(&flatten(index, shape));
    let position = flatten(point, shape);
    let mut inverse = vec![Expr::ZERO; map.axes.len()];
    let mut pending: Vec<usize> = (0..map.axes.len()).filter(|&n| map.extents[map.axes[n]] != 1).collect();
    let mut step = Expr::ONE;
    let mut explained = Expr::ZERO;
    while !pending.is_empty() {
        let next = pending.iter().position(|&n| address.stride(map.axes[n]).as_ref() == Some(&step))?;
        let n = pending.remove(next);
        let extent = &map.extents[map.axes[n]];
        let digit = writer.ranges().simplify(&position.div_floor(&step));
        inverse[n] = if pending.is_empty() { digit } else { writer.ranges().simplify(&digit.modulo(extent)) };
        explained = explained + &step * map.axes[n];
        step = step * extent;
    }
    (explained == address && step == shape.iter().product::<Expr>()).then_some(inverse)
}
