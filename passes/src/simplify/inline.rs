//! Moves maps into the computes that read them: views always, and arithmetic where it is then done
//! no more often. This fuses elementwise chains, and gives reductions and contractions their prologues.
//!
//! Needs nothing. Leaves a view only where no compute of its region can take it in.
//! The operands of a contraction stay plain reads, but for padding and the widening of a float.

use olc_ir::graph::{AxisSet, Compute, Graph, Node, Op, Scalar, ScalarOp, Value};
use olc_ir::{Atom, DType, Expr, Number};

use crate::rewrite::loop_state::Overwritten;
use crate::rewrite::quantised::{dequantises, quantises};
use crate::rewrite::vectors::{check_lanes, fits_lanes, fold_width};
use crate::rewrite::{Obstacle, Uses, for_each_region, is_map, merge_sources, substituted};
use crate::{estimate, lanes};

/// The instructions from which a map has much to lose by running one element at a time.
const HEAVY_INSTRUCTIONS: f64 = 16.0;
/// The most instructions of a map that reads nothing, and is cheaper to work out again than to load.
const GENERATED_INSTRUCTIONS: f64 = 4.0;
/// How many times dearer a map of several elements is if each is gathered, than in whole and perhaps narrow vectors.
const GATHERING: f64 = 16.0;
/// The fewest reads of a map that is worth a loop of its own, in narrow lanes.
const STENCIL_READS: usize = 6;
/// The most elements of a tensor that is too small for vectors to matter.
const FEW_ELEMENTS: f64 = 64.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Views,
    Maps,
}

/// Inlines the maps that only move elements or repeat a number.
pub fn views(graph: &mut Graph) {
    run(graph, Kind::Views);
}

pub fn maps(graph: &mut Graph) {
    run(graph, Kind::Maps);
}

fn run(graph: &mut Graph, kind: Kind) {
    let overwritten = Overwritten::find(graph);
    for_each_region(graph, &mut |graph, nodes, kept| inline(graph, nodes, kept, kind, &overwritten));
}

fn inline(graph: &Graph, nodes: &mut Vec<Node>, kept: &[Value], kind: Kind, overwritten: &Overwritten) {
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
                let map = nodes[from].compute().filter(|map| is_map(map) && reader.initial != Some(value))?;
                let mut writers =
                    overwritten.writers(&nodes[from]).into_iter().filter_map(|new| uses.producer(new));
                if graph.keeps(value) || writers.any(|writer| (from..=position).contains(&writer)) {
                    return None;
                }
                let wanted = is_free(map)
                    || (kind == Kind::Maps && pays(graph, map, reader, uses.readers(value)).is_ok());
                if !wanted {
                    return None;
                }
                Some((from, value, substituted(reader, map)?))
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
    if reader.initial == Some(map.stores[0].target) {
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

/// What a map has outside its guards, if that is one number and it is a view within them.
fn filler(map: &Compute) -> Option<&ScalarOp> {
    let ScalarOp::When { then, otherwise, .. } = *map.op(map.stores[0].value) else { return None };
    let is_padding = map.scalars.len() == 3
        && matches!(map.op(then), ScalarOp::Read(..))
        && matches!(map.op(otherwise), ScalarOp::Read(..) | ScalarOp::Const(_))
        && map.dependence().of(otherwise).is_empty();
    is_padding.then(|| map.op(otherwise))
}

/// Whether `map` is padding that `reader` meets only at the ends of its own axes. Its loops are peeled there, and
/// so it costs the other points nothing.
fn is_peeled(map: &Compute, reader: &Compute) -> bool {
    let ScalarOp::When { guards, .. } = map.op(map.stores[0].value) else { return false };
    let is_at_ends = |guard: &Expr, index: &[Expr]| {
        let placed = guard.substitute(&mut |atom| {
            map.axes.iter().position(|&axis| *atom == Atom::Axis(axis)).map(|dim| index[dim].clone())
        });
        let slopes: Option<Vec<i64>> =
            reader.axes.iter().map(|&axis| placed.stride(axis)?.as_const()).collect();
        !placed.any(&mut |atom| matches!(atom, Atom::Scalar(_)))
            && slopes.is_some_and(|slopes| slopes.iter().filter(|&&slope| slope != 0).count() == 1)
    };
    let mut reads = reader.reads().filter(|(_, read, _)| *read == map.stores[0].target);
    filler(map).is_some() && reads.all(|(.., index)| guards.iter().all(|guard| is_at_ends(guard, index)))
}

/// Whether it only converts a float to a wider one, which a load does for nothing.
fn is_widening(map: &Compute) -> bool {
    let result = map.stores[0].value;
    map.scalars.len() == 2
        && map.dtype(result) == DType::F32
        && matches!(map.op(result), ScalarOp::Cast(from) if matches!(map.dtype(*from), DType::F16 | DType::BF16))
}

fn pays(graph: &Graph, map: &Compute, reader: &Compute, readers: usize) -> Result<(), Obstacle> {
    let value = map.stores[0].target;
    let counts = estimate::evaluations(reader);
    let enclosing = estimate::enclosing_axes(reader);
    let reads: Vec<_> =
        reader.reads().filter(|(_, read, _)| *read == value).map(|(scalar, ..)| scalar).collect();
    let summed = AxisSet::of(
        reader.folds().filter(|(_, fold)| fold.kind.is_dot()).flat_map(|(_, fold)| fold.axes.clone()),
    );
    if is_widening(map) {
        return Ok(());
    }
    if reads.iter().any(|&read| enclosing[read].meets(summed)) {
        // A contraction's operands are kept plain, so that it can be tiled and its weights packed.
        // Zeros become the guards of its fold.
        let is_free = filler(map) == Some(&ScalarOp::Const(Number(0))) || is_peeled(map, reader);
        return Obstacle::Operand.unless(
            is_free && reader.folds().any(|(_, fold)| fold.kind.is_dot() && reads == [fold.terms[0]]),
        );
    }
    let has_one_operand = map.reads().filter(|(_, read, _)| !graph.is_constant(*read)).count() == 1;
    if dequantises(map) && has_one_operand && fits_lanes(reader, lanes::WORD) {
        return Ok(());
    }
    // Bytes are the smallest form in which the value can wait for the reader's other operands.
    let waits = reader.folds().next().is_some()
        || reader.inputs().filter(|&input| !graph.is_constant(input)).count() > 1;
    if waits && quantises(map) {
        return Err(Obstacle::Quantised);
    }
    // Code that must run one element at a time should not slow down code that need not.
    let width = fold_width(reader);
    let heavy = |compute: &Compute| {
        compute.folds().next().is_some() || estimate::body_instructions(compute) >= HEAVY_INSTRUCTIONS
    };
    let large = estimate::size(&graph.values[value].count()) > FEW_ELEMENTS;
    if large && heavy(reader) && check_lanes(reader, width).is_ok() {
        check_lanes(map, width)?;
    }
    if large && is_stencil_of_bytes(map) && has_floats(reader) {
        return Err(Obstacle::LaneWidth);
    }
    if is_peeled(map, reader) {
        return Ok(());
    }
    let repeats = estimate::size(&reads.iter().map(|&read| &counts[read]).sum::<Expr>())
        / estimate::size(&graph.values[value].count()).max(1.0);
    let generated = map.reads().next().is_none()
        && estimate::body_instructions(map) <= GENERATED_INSTRUCTIONS
        && check_lanes(map, width).is_ok();
    Obstacle::Shared.unless(readers == 1 || generated)?;
    let dearness = if has_one_operand || !is_gathered(reader, &reads) { 1.0 } else { GATHERING };
    Obstacle::Repeated.unless(repeats * dearness <= 1.0 || generated)
}

fn has_floats(compute: &Compute) -> bool {
    compute.scalars.values().any(|(_, dtype)| dtype.is_float())
}

/// Whether it adds up so many bytes that narrow lanes would save more than storing its result costs.
fn is_stencil_of_bytes(map: &Compute) -> bool {
    !has_floats(map)
        && map.reads().filter(|(read, ..)| map.dtype(*read) == DType::U8).count() >= STENCIL_READS
}

/// Whether `reads` look their positions up along the axis that the vectors of `reader` are likely to take.
fn is_gathered(reader: &Compute, reads: &[Scalar]) -> bool {
    let dependence = reader.dependence();
    let indices = reads.iter().flat_map(|&read| reader.op(read).operands());
    let looked_up = indices.map(|index| dependence.of(index)).fold(AxisSet::default(), AxisSet::union);
    lanes::likely_axes(reader).any(|axis| looked_up.contains(axis))
}
