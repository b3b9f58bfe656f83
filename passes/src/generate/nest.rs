//! Emits the loops of a scheduled compute, down to its register tiles.

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{Scalar, Store};
use olc_ir::kernel::{Access, Elem, Op, Type, Value};
use olc_ir::{Axis, Expr};

use super::index::Code;
use super::tile::{Context, Point, Tile};
use crate::estimate;
use crate::plan::Nest;
use crate::schedule::{Run, Tiling};

/// An epilogue with more instructions than this runs in a loop over the tile's rows, from memory.
/// It then has all the registers, and its code is not repeated for each accumulator.
const LIGHT_EPILOGUE: f64 = 6.0;

/// Where the register tile is along one axis.
#[derive(Clone, Default)]
pub struct Place {
    pub start: Expr,
    pub size: i64,
    /// Whether it may reach past the end of the axis.
    ragged: bool,
    /// The tile's number among those that share a panel, and how many they are at most.
    pub number: Expr,
    pub among: Expr,
}

struct Loops<'a, 'b> {
    tile: Tile<'a, 'b>,
    /// The first tile of the block along each axis that is cut, the end, and the most that a block has.
    blocks: Vec<(Axis, [Expr; 3])>,
    places: SecondaryMap<Axis, Place>,
}

impl Nest {
    fn tiling(&self, axis: Axis) -> Tiling {
        Tiling::new(&self.compute, &self.schedule, axis)
    }

    /// The number of blocks along each axis that is cut.
    pub fn block_counts(&self) -> Vec<Expr> {
        self.schedule
            .blocks
            .iter()
            .map(|&(axis, tiles)| self.tiling(axis).count().div_ceil(i64::from(tiles)))
            .collect()
    }
}

/// Emits the block that has these positions along the axes that are cut.
pub fn emit_block(cx: &mut Context, nest: &Nest, positions: &[Expr]) {
    let block = |((&(axis, most), count), position): ((&(Axis, u32), Expr), &Expr)| {
        let tiles = nest.tiling(axis).count();
        // Blocks differ by at most one tile.
        let edge = |position: Expr| if most == 1 { position } else { (position * &tiles).div_floor(&count) };
        (
            axis,
            [
                edge(position.clone()),
                edge(position + 1),
                tiles.as_const().map_or(i64::from(most).into(), |_| tiles.div_ceil(&count)),
            ],
        )
    };
    let blocks = nest.schedule.blocks.iter().zip(nest.block_counts()).zip(positions).map(block).collect();
    Loops { tile: Tile::new(cx, nest), blocks, places: SecondaryMap::new() }.loops(0);
    cx.code.b.forget_loads();
}

impl Loops<'_, '_> {
    fn loops(&mut self, depth: usize) {
        let Some(&axis) = self.tile.nest.schedule.order.get(depth) else { return self.register_tile() };
        let tiling = self.tile.nest.tiling(axis);
        let block = self.blocks.iter().find(|(cut, _)| *cut == axis).map(|(_, block)| block.clone());
        // Blocks that are cut within a panel's follow each other, and so share the panel.
        let schedule = &self.tile.nest.schedule;
        let rank = |axis: Axis| schedule.blocks.iter().position(|block| block.0 == axis);
        let within = schedule
            .vector
            .and_then(|vector| rank(vector.axis))
            .is_some_and(|panel| rank(axis) > Some(panel));
        let (origin, among) = block
            .as_ref()
            .filter(|_| !within)
            .map_or((Expr::ZERO, tiling.count()), |block| (block[0].clone(), block[2].clone()));
        let mut before = Expr::ZERO;
        for run in &tiling.runs {
            let assumed = self.tile.assumed.len();
            self.tile.assumed.extend(tiling.guards.iter().filter(|_| run.inside).cloned());
            let (first, end) = block
                .as_ref()
                .map_or((Expr::ZERO, tiling.count()), |block| (block[0].clone(), block[1].clone()));
            let range = match block {
                Some(_) => ((&first - &before).at_least(0), (end - &before).at_most(&run.count)),
                None => (Expr::ZERO, run.count.clone()),
            };
            self.run(run, range, |this, number| {
                let start = &run.start + &number * run.size;
                this.places[axis] = Place {
                    start,
                    size: run.size,
                    ragged: run.ragged,
                    number: number + &before - &origin,
                    among: among.clone(),
                };
                this.loops(depth + 1);
            });
            self.tile.assumed.truncate(assumed);
            before = before + &run.count;
        }
    }

    /// Emits `body` for the tiles of a run whose numbers lie in a range.
    fn run(&mut self, run: &Run, (first, end): (Expr, Expr), body: impl FnOnce(&mut Self, Expr)) {
        let code = &mut self.tile.cx.code;
        let (first, end) = (code.ranges.simplify(&first), code.ranges.simplify(&end));
        if &end - &first == 1 {
            return body(self, if run.count == 1 { Expr::ZERO } else { first });
        }
        let (start, stop) = (code.value(&first), code.value(&end));
        let (index, open) = code.b.begin_for(start, stop, 1, &[]);
        let number = if code.ranges.interval(&run.count).1 <= 1 {
            Expr::ZERO
        } else {
            code.variable(index, &run.count)
        };
        body(self, number);
        self.tile.cx.code.b.end_for(open, Vec::new());
    }

    /// The points of one row of the tile, which is at `row` along the jammed axis.
    fn row(&mut self, row: &Expr) -> Vec<Point> {
        let (nest, lanes) = (self.tile.nest, i64::from(self.tile.lanes));
        let mut point = Point::default();
        nest.compute.axes.iter().for_each(|&axis| point.at[axis] = self.places[axis].start.clone());
        if let Some(jam) = nest.schedule.jam {
            point.at[jam.axis] = &point.at[jam.axis] + row;
        }
        let Some(vector) = nest.schedule.vector.filter(|_| self.tile.stores_vectors()) else {
            return vec![point];
        };
        let (place, code) = (&self.places[vector.axis], &mut self.tile.cx.code);
        let vectors = (0..place.size).step_by(lanes as usize).map(|offset| {
            let left = if place.ragged {
                &nest.compute.extents[vector.axis] - &place.start
            } else {
                (place.size - offset).into()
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
        let (nest, compute) = (self.tile.nest, self.tile.compute);
        let height = nest.schedule.jam.map_or(1, |jam| self.places[jam.axis].size);
        let mut points: Vec<Point> = (0..height).flat_map(|row| self.row(&row.into())).collect();
        let certain = |store: &&Store| store.guards.iter().all(|guard| self.tile.assumed.contains(guard));
        let roots: Vec<Scalar> = compute.stores.iter().filter(certain).flat_map(Store::operands).collect();
        self.transpose(&mut points, &roots);
        self.tile.plan_prefetches(&mut points, &self.places);
        let folds = self.tile.prepare(&mut points, roots.iter().copied());
        self.tile.ahead.clear();
        self.tile.near = None;
        let outside = self.tile.unconditional(roots);
        let epilogue: f64 = compute
            .scalars
            .keys()
            .filter(|&scalar| outside[scalar])
            .map(|scalar| estimate::instructions(compute, scalar))
            .sum();
        let crowded = 2 * points.len() > self.tile.cx.machine.vector_registers.into();
        match folds[..] {
            [fold]
                if crowded
                    && height > 1
                    && epilogue > LIGHT_EPILOGUE
                    && compute.dtype(fold) != olc_ir::DType::Bool =>
            {
                self.finish_by_rows(&points, fold, height)
            }
            _ => points.iter_mut().for_each(|point| self.finish(point)),
        }
    }

    /// Loads the reads that lie along the jammed axis as whole vectors, and transposes them.
    fn transpose(&mut self, points: &mut [Point], roots: &[Scalar]) {
        let (compute, schedule) = (self.tile.compute, &self.tile.nest.schedule);
        let Some((vector, jam)) = schedule.vector.zip(schedule.jam).filter(|_| self.tile.stores_vectors())
        else {
            return;
        };
        let place = &self.places[vector.axis];
        if vector.count > 1
            || jam.count != vector.lanes
            || place.ragged
            || points.len() < 3
            || compute.seed.is_some()
        {
            return;
        }
        let (width, outside) = (place.size as u8, self.tile.unconditional(roots.iter().copied()));
        for (read, buffer, index) in
            compute.reads().filter(|(read, ..)| outside[*read] && compute.op(*read).operands().is_empty())
        {
            let strided = index[0].stride(vector.axis).is_some_and(|stride| stride != 0 && stride != 1);
            let held = self.tile.ty(compute.dtype(read), true).elem;
            if strided
                && index[0].stride(jam.axis).is_some_and(|stride| stride == 1)
                && matches!(held, Elem::F32 | Elem::I32)
            {
                self.tile.load_transposed(points, read, buffer, &index[0], width);
            }
        }
    }

    fn finish(&mut self, point: &mut Point) {
        let compute = self.tile.compute;
        if compute.seed.is_none() || compute.stores.len() == 1 {
            compute.stores.iter().for_each(|store| self.tile.store(point, store));
        } else {
            self.tile.store_together(point);
        }
    }

    fn finish_by_rows(&mut self, points: &[Point], fold: Scalar, height: i64) {
        let sums: Vec<Value> = points.iter().filter_map(|point| point.get(fold)).collect();
        let b = &mut self.tile.cx.code.b;
        let ty = b.ty(sums[0]);
        let (format, width) = (ty.elem.dtype(), sums.len() as i64 / height);
        let bytes = i32::from(ty.lanes) * format.bytes() as i32;
        let held = b.stack(sums.len() as u32 * bytes as u32);
        sums.iter().zip(0..).for_each(|(&sum, n)| b.store(Access::new(format, held, n * bytes), sum));
        let whole = Run { start: Expr::ZERO, count: height.into(), size: 1, ragged: false, inside: false };
        self.run(&whole, (Expr::ZERO, height.into()), |this, row| {
            for (mut point, n) in this.row(&row).into_iter().zip(0..) {
                let code = &mut this.tile.cx.code;
                let access = code.access(held, &((&row * width + n) * i64::from(ty.lanes)), format);
                point.set(fold, ty.is_vector(), code.b.load(access, ty.lanes));
                this.finish(&mut point);
            }
        });
    }
}
