//! Turns an attention fold into stages that stream through the keys, one block at a time.
//!
//! A tile is a block of queries. It keeps each query's greatest score so far, the sum of its
//! weights and its weighted sum of values, and rescales them when the greatest score grows. So the
//! memory needed does not depend on the number of keys. Vectors run across the queries, which
//! makes the softmax elementwise and lets the keys be read as they lie. Every stage is an ordinary
//! nest, and is scheduled and generated like any other.
//!
//! This file cuts the queries into tiles, and [`stream`] makes the stages of one.

mod keys;
mod score_terms;
mod stream;
mod tile;

use olc_ir::plan::{Body, Grid, Kernel, Stage, Work};
use olc_ir::scalar::FoldKind;
use olc_ir::{Axis, DType, Expr, Machine};

use self::tile::{Attention, FEW_QUERIES, Queries, Start, Tile};
use super::draft::Draft;
use super::kernels;
use super::storage::Storage;
use crate::estimate;

/// Heads that share their keys and values.
#[derive(Clone, Copy)]
struct Siblings {
    axis: Axis,
    count: i64,
}

/// The tiles of one size, which all get the same stages.
struct Variant {
    /// 1 in those tiles, and 0 in the others.
    applies: Expr,
    queries: Queries,
}

/// The kernel for `draft`, which holds an attention fold. It is yet to say what it writes and costs.
pub fn stream(storage: &mut Storage, machine: &Machine, draft: Draft) -> Kernel {
    let body = &draft.body;
    let (attention, scored) = roles(body);
    let dependence = body.dependence();
    let of_values = dependence.of(attention.fold.terms[1]);
    let unshared = || scored.iter().copied().filter(|&axis| !of_values.contains(axis));
    let query = unshared().max_by_key(|&axis| estimate::size(&body.extents[axis]) as i64);
    let heads = unshared().filter(|&axis| Some(axis) != query);
    let siblings =
        heads.filter_map(|axis| Some(Siblings { axis, count: body.extents[axis].as_const()? })).next_back();
    let total = query.map_or(Expr::ONE, |axis| body.extents[axis].clone());
    let block = query_block(&total, attention.dtype, machine);

    let mut grid = Vec::new();
    let mut starts = Vec::new();
    for axis in scored.iter().copied().filter(|&axis| Some(axis) != query).chain(query) {
        let sym = storage.add_symbol("tile");
        let step = if Some(axis) == query { block } else { 1 };
        grid.push(Grid { sym, count: body.extents[axis].div_ceil(step) });
        starts.push(Start { axis, position: Expr::from(sym) * step });
    }
    let left = query.and(starts.last()).map_or(Expr::ONE, |first| &total - &first.position);
    let siblings =
        siblings.filter(|siblings| total.as_const().is_none() && (2..=block).contains(&siblings.count));

    let mut scratch = Vec::new();
    let mut repeat = |storage: &mut Storage, sym, count, starts, queries| {
        let mut tile =
            Tile { storage, machine, attention: &attention, starts, queries, scratch: &mut scratch };
        Stage::Repeat { sym, count, stages: tile.stages() }
    };
    let mut stages = Vec::new();
    let mut variants = variants(query, &total, &left, block);
    let by_heads = siblings.and_then(|siblings| Some((siblings, variants.pop()?)));
    for Variant { applies, queries } in variants {
        let once = storage.add_symbol("once");
        stages.push(repeat(storage, once, applies, starts.clone(), queries));
    }
    // A few queries are taken one by one, each for all its siblings in one pass over the keys. The first
    // head's tile does the work of the others.
    if let Some((siblings, few)) = by_heads {
        let number = storage.add_symbol("query");
        let mut count = few.applies * few.queries.count;
        for Start { axis, position } in &mut starts {
            if *axis == siblings.axis {
                count = count * std::mem::take(position).equals(0);
            } else if Some(*axis) == query {
                *position = &*position + number;
            }
        }
        let heads = Queries { axis: Some(siblings.axis), count: siblings.count.into(), most: siblings.count };
        stages.push(repeat(storage, number, count, starts, heads));
    }
    let work = Work::Attention { body: draft.body.into(), origin: draft.origin.into() };
    Kernel { grid, scratch: kernels::scratch(scratch), ..kernels::kernel(work, stages) }
}

/// The attention in `body`, and the axes that its scores vary with.
fn roles(body: &Body) -> (Attention<'_>, Vec<Axis>) {
    let mut folds = body.folds();
    let (result, fold) =
        folds.find(|(_, fold)| matches!(fold.kind, FoldKind::Attention { .. })).expect("the body attends");
    let dependence = body.dependence();
    let of_scores = dependence.of(fold.terms[0]).union(dependence.of_exprs(&fold.guards));
    let (scored, columns) = body.axes.iter().partition(|&&axis| of_scores.contains(axis));
    let dtype = if body.dtype(result) == DType::F64 { DType::F64 } else { DType::F32 };
    (Attention { body, result, fold, dtype, columns }, scored)
}

/// The queries of a tile: as many vectors of them as a register tile is wide, or a multiple of that.
fn query_block(total: &Expr, dtype: DType, machine: &Machine) -> i64 {
    /// With more tiles than this for each head, the last one matters less than reading the keys for each.
    const FEW_TILES: i64 = 8;
    let lanes = machine.lanes(dtype.bytes()) as i64;
    let small = 4 * lanes;
    let large = if machine.has_many_registers() { small } else { 6 * lanes };
    let Some(total) = total.as_const() else { return large };
    // A last tile is short of work, unless it has so few queries that its vectors run along the keys.
    let is_even = |block: i64| total % block <= FEW_QUERIES;
    let is_small_better =
        (large + 1..=FEW_TILES * large).contains(&total) && is_even(small) && !is_even(large);
    if is_small_better { small } else { large.min(total.max(1)) }
}

/// The sizes that a tile can have, from the largest, where `left` of the `total` queries start in it.
fn variants(axis: Option<Axis>, total: &Expr, left: &Expr, block: i64) -> Vec<Variant> {
    let exactly = |applies: Expr, count: i64| Variant {
        applies,
        queries: Queries { axis, count: count.into(), most: count },
    };
    let Some(total) = total.as_const() else {
        // The last tile may have few queries even if the others have many. Those have stages of their own, with no
        // masked vectors.
        let count = left.at_most(block).at_least(0);
        let up_to = |applies: Expr, most: i64| Variant {
            applies,
            queries: Queries { axis, count: count.clone(), most },
        };
        let is_whole = (left - block).step();
        let has_many = (left - FEW_QUERIES - 1).step();
        return vec![
            exactly(is_whole.clone(), block),
            up_to(has_many - is_whole, block),
            up_to((-left + FEW_QUERIES).step(), FEW_QUERIES),
        ];
    };
    let last = (total - 1) % block + 1;
    if last == block || last == total {
        return vec![exactly(Expr::ONE, last)];
    }
    vec![exactly((left - block).step(), block), exactly((-left + last).step(), last)]
}
