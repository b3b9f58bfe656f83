//! Keeps room for the largest block of rows that any smaller batch has.
//!
//! A batch is divided evenly, so one more row can make its blocks shorter. The workspace for a batch must serve the
//! smaller ones all the same.

use olc_ir::graph::{Graph, Op};
use olc_ir::plan::Memory;
use olc_ir::{Atom, Expr, Sym};
use rustc_hash::FxHashMap;

use crate::estimate;

pub fn reserve_largest(graph: &Graph, memory: &mut Memory) {
    let largest = largest_blocks(graph);
    if largest.is_empty() {
        return;
    }
    let at_largest = |size: &Expr| {
        size.substitute(&mut |atom| if let Atom::Sym(sym) = atom { largest.get(sym).cloned() } else { None })
    };
    for sizes in memory.slots.iter_mut().map(|slot| &mut slot.sizes).chain([&mut memory.scratch]) {
        let more: Vec<Expr> = sizes.iter().map(at_largest).filter(|size| !sizes.contains(size)).collect();
        sizes.extend(more);
    }
}

/// For each symbol that counts the rows of a block, the most that it is for this batch or a smaller one.
fn largest_blocks(graph: &Graph) -> FxHashMap<Sym, Expr> {
    let loops = graph
        .nodes
        .iter()
        .filter_map(|node| if let Op::Loop(repeat) = &node.op { Some(repeat) } else { None });
    let each = loops.flat_map(|repeat| repeat.pieces()).filter_map(|(joined, piece)| {
        let rows = |tensor| &graph.values[tensor].shape[joined.axis];
        let sym = rows(piece).as_sym()?;
        let most = estimate::upper_bound(graph.derived.get(&sym)?)?;
        Some((sym, rows(joined.output).at_most(most)))
    });
    each.collect()
}
