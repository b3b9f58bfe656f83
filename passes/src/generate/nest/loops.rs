//! Emits the loops of a nest, down to its register tiles.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use olc_ir::kernel::{Access, Elem, Op, Type, Value};
use olc_ir::plan::{self, Block, Loop, Nest, Piece, Run, Store};
use olc_ir::scalar::Scalar;
use olc_ir::{Axis, Expr};

use super::tile::{Place, Point, Tile};
use crate::estimate;
use crate::generate::context::Context;
use crate::generate::index::Code;
use crate::plan::vectors::rows;

/// An epilogue with more instructions than this runs in a loop over the tile's rows, from memory.
/// It then has all the registers, and its code is not repeated for each accumulator.
const LIGHT_EPILOGUE: f64 = 6.0;

/// The tiles that one block has along an axis.
#[derive(Clone)]
struct Share {
    first: Expr,
    end: Expr,
    /// The most that any block has.
    most: Expr,
}

struct Loops<'a, 'b> {
    tile: Tile<'a, 'b>,
    /// For each axis that is cut into blocks.
    shares: SecondaryMap<Axis, Option<Share>>,
    places: SecondaryMap<Axis, Place>,
    /// Whether few tiles come here, so that short code matters more than peeled borders.
    is_rare: bool,
}

/// Emits the block that has these positions along the axes that are cut.
pub fn emit_block(cx: &mut Context, nest: &Nest, positions: &[Expr]) {
    let mut shares = SecondaryMap::new();
    for (&Block { axis, .. }, position) in nest.schedule.blocks.iter().zip(positions) {
        shares[axis] = nest.loop_along(axis).blocks.as_ref().map(|blocks| Share {
            first: cx.code.shortened(&blocks.first.at(axis, position)),
            end: cx.code.shortened(&blocks.end.at(axis, position)),
            most: blocks.most.clone(),
        });
    }
    let emit = |cx: &mut Context, assumed: &[Expr], is_rare: bool| {
        let mut tile = Tile::new(cx, nest);
        tile.assumed.extend_from_slice(assumed);
        Loops { tile, shares: shares.clone(), places: SecondaryMap::new(), is_rare }.loops(0);
        cx.code.b.forget_loads();
    };
    let invariant = invariant_guards(nest);
    if invariant.is_empty() {
        return emit(cx, &[], false);
    }
    let is_inside = cx.code.all_hold(&invariant);
    let [then, otherwise] = [(&invariant[..], false), (&[], true)].map(|(assumed, is_rare)| {
        cx.code.b.begin_block();
        emit(cx, assumed, is_rare);
        cx.code.b.end_block(Vec::new())
    });
    cx.code.b.join(is_inside, then, otherwise);
}

/// The guards that are the same at every point, if so many reads and stores have them that the loops are worth
/// unswitching. A tile that has one row of an image has those of its upper and lower edges.
fn invariant_guards(nest: &Nest) -> Vec<Expr> {
    const LEAST_USES: usize = 4;
    let body = &nest.body;
    let of_reads = body.ops().filter(|(_, op)| matches!(op, plan::Op::When { .. })).map(|(_, op)| op.exprs());
    let uses: Vec<&[Expr]> = of_reads.chain(body.stores.iter().map(|store| &store.guards[..])).collect();
    let invariant = uses.iter().copied().flatten().filter(|guard| !guard.varies());
    let is_worth =
        uses.iter().filter(|guards| guards.iter().any(|guard| !guard.varies())).count() >= LEAST_USES;
    let guards: BTreeSet<&Expr> = invariant.filter(|_| is_worth).collect();
    guards.into_iter().cloned().collect()
}

/// What the guards of a run across a border say about the sizes: that the other border is far away. That decides
/// the clamps, mirrors and wraps in its tile.
fn facts(along: &Loop, run: &Run) -> Vec<Expr> {
    let ends = [run.start.clone(), &run.start + run.size - 1];
    let guards = run.guards.iter().filter(|_| !along.pieces.is_empty());
    let placed = guards.flat_map(|guard| ends.iter().map(|end| guard.at(along.axis, end)));
    placed.filter(|fact| !fact.varies()).collect()
}

impl Loops<'_, '_> {
    /// Emits the loops from `depth` on: with a widened panel, without one, or both for a run to choose from.
    fn loops(&mut self, depth: usize) {
        let nest = self.tile.nest;
        let Some(panel) = nest.widened().filter(|panel| panel.depth == depth) else {
            return self.tiles_along(depth);
        };
        let tiles = |&axis: &Axis| match &self.shares[axis] {
            Some(share) => share.most.at_most(nest.whole_tiles(axis)),
            None => nest.whole_tiles(axis),
        };
        let sharers: Expr = nest.schedule.order[depth..].iter().map(tiles).product();
        let emit = |this: &mut Self, widens: bool| {
            if widens {
                let points = this.row(&Expr::ZERO);
                this.tile.widen(panel, &points);
            }
            this.tile.widened = widens.then_some(panel);
            this.tiles_along(depth);
            this.tile.widened = None;
        };
        if let Some(sharers) = sharers.as_const() {
            return emit(self, sharers >= panel.least_tiles);
        }
        let many = self.tile.cx.code.all_hold(&[sharers - panel.least_tiles]);
        let [then, otherwise] = [true, false].map(|widens| {
            self.tile.cx.code.b.begin_block();
            emit(self, widens);
            self.tile.cx.code.b.end_block(Vec::new())
        });
        self.tile.cx.code.b.join(many, then, otherwise);
    }

    /// Emits the loop at `depth`, and those inside it.
    fn tiles_along(&mut self, depth: usize) {
        let nest = self.tile.nest;
        let Some(along) = nest.loops.get(depth) else { return self.register_tile() };
        let axis = along.axis;
        let share = self.shares[axis].clone();
        // Blocks that are cut within a panel's follow each other, and so share the panel.
        let rank = |axis: Axis| nest.schedule.blocks.iter().position(|block| block.axis == axis);
        let within = nest
            .schedule
            .vector
            .and_then(|vector| rank(vector.axis))
            .is_some_and(|panel| rank(axis) > Some(panel));
        let tiles = self.tile.cx.code.shortened(&along.tiles());
        let all = Share { first: Expr::ZERO, end: tiles.clone(), most: tiles };
        let sharers = share.clone().filter(|_| !within).unwrap_or(all);
        let is_fixed = along.tiles().as_const().is_some();
        let among = if is_fixed { sharers.most.clone() } else { &sharers.end - &sharers.first };
        let mut before = Expr::ZERO;
        let is_plain =
            self.is_rare && share.is_none() && along.runs.iter().all(|run| run.size == 1 && !run.ragged);
        let plain = is_plain.then(|| [Run::plain(nest.body.extents[axis].clone())]);
        for run in plain.as_ref().map_or(&along.runs[..], |plain| plain) {
            let assumed = self.tile.assumed.len();
            let pieces = self.tile.pieces.len();
            self.tile.assumed.extend_from_slice(along.guards_in(run));
            self.tile.pieces.extend(along.pieces.iter().filter(|_| run.inner));
            let code = &mut self.tile.cx.code;
            let count = code.shortened(&run.count);
            // The guards that a tile across a border still has are decided by where it starts.
            let is_across = !run.inner && !run.ragged && run.size > 1;
            let start = if is_across { run.start.clone() } else { code.shortened(&run.start) };
            let end = match &run.positions {
                Some(positions) => &start + code.shortened(positions),
                None => nest.body.extents[axis].clone(),
            };
            let numbers = match &share {
                Some(share) => (&share.first - &before).at_least(0)..(&share.end - &before).at_most(&count),
                None => Expr::ZERO..count.clone(),
            };
            let is_worth = run.inner && !run.ragged && depth + 1 == nest.loops.len();
            let is_entered = is_worth.then(|| self.hoist(axis, &numbers)).flatten();
            self.each_of(&count, numbers, |this, number| {
                this.places[axis] = Place {
                    start: &start + &number * run.size,
                    size: run.size,
                    ragged_end: run.ragged.then_some(end),
                    number: number + &before - &sharers.first,
                    among: among.clone(),
                };
                let known = [&this.tile.cx.code.ranges.facts[..], &facts(along, run)].concat();
                let outer = this.tile.replace_facts(known);
                this.loops(depth + 1);
                this.tile.replace_facts(outer);
            });
            is_entered.into_iter().for_each(|cond| self.tile.cx.code.b.end_when(cond));
            self.tile.assumed.truncate(assumed);
            self.tile.pieces.truncate(pieces);
            before = before + count;
        }
    }

    /// Loads what stays the same along a long row of a map, before the loop over some of its tiles. That is safe only
    /// if the loop has any, so it opens a block, and returns the condition that is to close it.
    fn hoist(&mut self, along: Axis, numbers: &Range<Expr>) -> Option<Value> {
        let nest = self.tile.nest;
        let body = self.tile.body;
        if !rows::are_long(body, &nest.schedule) || nest.schedule.jam.is_some() || body.is_update() {
            return None;
        }
        let needed = self.tile.unconditional(self.roots());
        let is_invariant = |read: Scalar| {
            needed[read]
                && !self.tile.dependence.of(read).contains(along)
                && body.op(read).operands().is_empty()
        };
        let reads: Vec<Scalar> =
            body.reads().map(|(read, ..)| read).filter(|&read| is_invariant(read)).collect();
        if reads.is_empty() {
            return None;
        }
        let is_entered = self.tile.cx.code.all_hold(&[&numbers.end - &numbers.start - 1]);
        self.tile.cx.code.b.begin_block();
        let mut point = Point::default();
        body.axes.iter().for_each(|&axis| point.at[axis] = self.places[axis].start.clone());
        for read in reads {
            // Whichever of the two the tiles do not use is dead code.
            let is_held = body.dtype(read).bytes() <= nest.lane_bytes.into() && nest.lane_bytes <= 4;
            [is_held, false].into_iter().for_each(|vector| _ = self.tile.value(&mut point, read, vector));
        }
        Some(is_entered)
    }

    /// What the stores need whose guards are known to hold.
    fn roots(&self) -> Vec<Scalar> {
        let certain = |store: &&Store| store.guards.iter().all(|guard| self.tile.assumed.contains(guard));
        self.tile.body.stores.iter().filter(certain).flat_map(Store::operands).collect()
    }

    /// Emits `body` for some of the numbers below `count`.
    fn each_of(&mut self, count: &Expr, numbers: Range<Expr>, body: impl FnOnce(&mut Self, Expr)) {
        let code = &mut self.tile.cx.code;
        let first = code.ranges.simplify(&numbers.start);
        let end = code.ranges.simplify(&numbers.end);
        if &end - &first == 1 {
            return body(self, if *count == 1 { Expr::ZERO } else { first });
        }
        let start = code.value(&first);
        let stop = code.value(&end);
        let (index, open) = code.b.begin_for(start, stop, 1, &[]);
        let number =
            if code.ranges.interval(count).1 <= 1 { Expr::ZERO } else { code.variable(index, count) };
        body(self, number);
        self.tile.cx.code.b.end_for(open, Vec::new());
    }

    /// The points of one row of the tile, which is at `row` along the jammed axis.
    fn row(&mut self, row: &Expr) -> Vec<Point> {
        let nest = self.tile.nest;
        let lanes = i64::from(self.tile.lanes);
        let mut point = Point::default();
        nest.body.axes.iter().for_each(|&axis| point.at[axis] = self.places[axis].start.clone());
        if let Some(jam) = nest.schedule.jam {
            point.at[jam.axis] = &point.at[jam.axis] + row;
        }
        let Some(vector) = nest.schedule.vector.filter(|_| self.tile.stores_vectors()) else {
            return vec![point];
        };
        let place = &self.places[vector.axis];
        let code = &mut self.tile.cx.code;
        let vectors = (0..place.size).step_by(lanes as usize).map(|offset| {
            let left = match &place.ragged_end {
                Some(end) => end - &place.start,
                None => (place.size - offset).into(),
            };
            let mut point = point.clone();
            point.at[vector.axis] = &place.start + offset + Code::lane();
            if left.as_const().is_none_or(|left| left < lanes) {
                let active = code.value(&left.at_most(lanes));
                point.mask = Some(code.b.op(Op::FirstLanes(active), Type::BOOL.with_lanes(vector.lanes)));
            }
            point
        });
        vectors.collect()
    }

    fn register_tile(&mut self) {
        let nest = self.tile.nest;
        let body = self.tile.body;
        let height = nest.schedule.jam.map_or(1, |jam| self.places[jam.axis].size);
        let mut points: Vec<Point> = (0..height).flat_map(|row| self.row(&row.into())).collect();
        let roots = self.roots();
        self.transpose(&mut points, &roots);
        self.tile.plan_prefetches(&mut points, &self.places);
        let folds = self.tile.prepare(&mut points, roots.iter().copied());
        self.tile.ahead.clear();
        self.tile.near = None;
        let outside = self.tile.unconditional(roots);
        let epilogue: f64 = body
            .scalars
            .keys()
            .filter(|&scalar| outside[scalar])
            .map(|scalar| estimate::instructions(body, scalar))
            .sum();
        let crowded = 2 * points.len() > self.tile.cx.machine.vector_registers.into();
        match folds[..] {
            [fold]
                if crowded
                    && height > 1
                    && epilogue > LIGHT_EPILOGUE
                    && body.dtype(fold) != olc_ir::DType::Bool =>
            {
                // The fold's user may have been worked out with it.
                let is_known =
                    |&(user, op): &(Scalar, &plan::Op)| op.operands().contains(&fold) && points[0].has(user);
                let held = body.ops().find(is_known).map_or(fold, |(user, _)| user);
                self.finish_by_rows(&points, held, height)
            }
            _ => self.finish_all(&mut points, height as usize),
        }
    }

    /// Loads the reads that lie along the jammed axis as whole vectors, and transposes them.
    fn transpose(&mut self, points: &mut [Point], roots: &[Scalar]) {
        let body = self.tile.body;
        let schedule = &self.tile.nest.schedule;
        let Some((vector, jam)) = schedule.vector.zip(schedule.jam).filter(|_| self.tile.stores_vectors())
        else {
            return;
        };
        let place = &self.places[vector.axis];
        if vector.count > 1
            || jam.count != vector.lanes
            || place.ragged_end.is_some()
            || points.len() < 3
            || body.is_update()
        {
            return;
        }
        let width = place.size as u8;
        let outside = self.tile.unconditional(roots.iter().copied());
        for (read, buffer, index) in
            body.reads().filter(|(read, ..)| outside[*read] && body.op(*read).operands().is_empty())
        {
            let index = &Piece::apply(&self.tile.pieces, index);
            let strided = index.stride(vector.axis).is_some_and(|stride| stride != 0 && stride != 1);
            let held = self.tile.ty(body.dtype(read), true).elem;
            if strided
                && index.stride(jam.axis).is_some_and(|stride| stride == 1)
                && matches!(held, Elem::F32 | Elem::I32)
            {
                self.tile.load_transposed(points, read, buffer, index, width);
            }
        }
    }

    /// `points` are those of so many rows.
    fn finish_all(&mut self, points: &mut [Point], height: usize) {
        if self.tile.interleaves() {
            let width = points.len() / height;
            for column in 0..width {
                self.tile.store_channels(&mut points[column..].iter_mut().step_by(width).collect::<Vec<_>>());
            }
            return;
        }
        match self.tile.most_packed() {
            1 => points.iter_mut().for_each(|point| self.finish(point)),
            together => points.chunks_mut(together).for_each(|points| self.tile.store_packed(points)),
        }
    }

    fn finish(&mut self, point: &mut Point) {
        let body = self.tile.body;
        if body.initial.is_none() || body.stores.len() == 1 {
            body.stores.iter().for_each(|store| self.tile.store(point, store));
        } else {
            self.tile.store_together(point);
        }
    }

    fn finish_by_rows(&mut self, points: &[Point], fold: Scalar, height: i64) {
        let sums: Vec<Value> = points.iter().filter_map(|point| point.get(fold)).collect();
        let b = &mut self.tile.cx.code.b;
        let ty = b.ty(sums[0]);
        let format = ty.elem.dtype();
        let width = sums.len() as i64 / height;
        let bytes = i32::from(ty.lanes) * format.bytes() as i32;
        let held = b.shared_stack("sums", sums.len() as u32 * bytes as u32);
        sums.iter().zip(0..).for_each(|(&sum, n)| b.store(Access::new(format, held, n * bytes), sum));
        self.each_of(&height.into(), Expr::ZERO..height.into(), |this, row| {
            let mut points = this.row(&row);
            let together = this.tile.most_packed();
            let mut numbers = 0..;
            for points in points.chunks_mut(together) {
                for (point, n) in points.iter_mut().zip(&mut numbers) {
                    let code = &mut this.tile.cx.code;
                    let access = code.access(held, &((&row * width + n) * i64::from(ty.lanes)), format);
                    point.set(fold, ty.is_vector(), code.b.op(Op::Load(access), ty));
                }
                this.finish_all(points, 1);
            }
        });
    }
}
