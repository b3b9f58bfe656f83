//! What a tile has of each tensor that its members make: that this is all that they read, and that it has its own
//! place in the scratch for as long as they do.

use std::ops::Range;

use olc_ir::Expr;
use olc_ir::graph::{Node, Op, Value};
use olc_ir::plan::{Band, Group, View};

use super::Tile;
use super::member::Part;
use super::stages::{Keep, Stages, StripLoop};
use crate::verify::Property::{Bounds, Order, Shapes};
use crate::verify::plan::claims::{Judge, Verdict, ensure, reject};
use crate::verify::plan::kernel;
use crate::verify::plan::nest::{self, Shares};
use crate::verify::plan::views::{self, Dimension};

/// A tensor that members write, by itself or as the parts of a concatenation.
pub struct Window {
    pub tensor: Value,
    /// The dimension along which its parts are joined, if it has any.
    joined: Option<usize>,
    writers: Vec<Writer>,
}

struct Writer {
    member: usize,
    tensor: Value,
}

/// How a writer's points lie along one axis of the grid.
#[derive(Clone, Copy, PartialEq)]
struct Side {
    dimension: usize,
    /// Each position writes so many rows of the dimension.
    scale: i64,
    /// The rows that the tile and those before it have written.
    rows: Band,
}

impl Writer {
    /// Only the present tile's writer has the rows of these sides, since each row tells who writes it.
    fn sides(&self, judge: &mut Judge, parts: &[Part]) -> Verdict<Vec<Side>> {
        let part = &parts[self.member];
        let stores = || part.compute.stores.iter().filter(|store| store.target == self.tensor);
        let point = judge.any_point(&part.compute.extents);
        let rank = judge.plan.graph.values[self.tensor].shape.len();
        let mut sides = Vec::new();
        for cut in part.cuts {
            let mut side = |dimension: usize| {
                let scale = stores().next()?.index[dimension]
                    .stride(cut.axis)?
                    .as_const()
                    .filter(|&scale| scale > 0)?;
                let is_own = stores().all(|store| {
                    let row = judge.place(&store.index[dimension], &point) - &point[cut.axis] * scale;
                    judge.holds(&row) && judge.holds(&(-row + (scale - 1)))
                });
                let Band { step, first, span } = cut.band;
                let rows = Band { step: scale * step, first: scale * first, span: scale * span };
                is_own.then_some(Side { dimension, scale, rows })
            };
            match (0..rank).find_map(&mut side) {
                Some(side) if sides.iter().all(|other: &Side| other.dimension != side.dimension) => {
                    sides.push(side)
                }
                _ => reject!(Order, "it is not known which tile writes an element of {}", self.tensor),
            }
        }
        Ok(sides)
    }
}

impl Window {
    /// Those of the tensors that the scratch holds, or that a member reads.
    pub fn all(group: &Group, nodes: &[Node], parts: &[Part]) -> Verdict<Vec<Self>> {
        let mut windows = Vec::new();
        let mut member = 0;
        for node in nodes {
            if let Op::Concat { parts: own, axis, output } = &node.op {
                let mut writers = Vec::new();
                for &part in own {
                    let is_part = |window: &Self| window.tensor == part && window.joined.is_none();
                    let Some(position) = windows.iter().position(is_part) else {
                        reject!(Order, "no member makes {part}, which is a part of {output}")
                    };
                    writers.extend(windows.remove(position).writers);
                }
                windows.push(Self { tensor: *output, joined: Some(*axis), writers });
            } else {
                let own = |tensor| Self { tensor, joined: None, writers: vec![Writer { member, tensor }] };
                windows.extend(node.outputs().into_iter().map(own));
                member += 1;
            }
        }
        windows.retain(|window| {
            group.views.contains_key(&window.tensor) || window.readers(parts).next().is_some()
        });
        Ok(windows)
    }

    /// How many tensors lie in it.
    pub fn tensors(&self) -> usize {
        if self.joined.is_some() { self.writers.len() + 1 } else { 1 }
    }

    fn readers(&self, parts: &[Part]) -> impl Iterator<Item = usize> {
        let is_own =
            |tensor| tensor == self.tensor || self.writers.iter().any(|writer| writer.tensor == tensor);
        let reads = move |&member: &usize| parts[member].compute.reads().any(|(_, tensor, _)| is_own(tensor));
        (0..parts.len()).filter(reads).collect::<Vec<_>>().into_iter()
    }

    fn users(&self, parts: &[Part]) -> Vec<usize> {
        self.writers.iter().map(|writer| writer.member).chain(self.readers(parts)).collect()
    }

    pub fn check(
        &self,
        judge: &mut Judge,
        group: &Group,
        parts: &[Part],
        tile: &Tile,
        stages: &Stages,
    ) -> Verdict {
        let sides =
            self.writers.iter().map(|writer| writer.sides(judge, parts)).collect::<Verdict<Vec<_>>>()?;
        let hull = self.hull(&sides)?;
        let kept = stages.kept(self.tensor);
        let is_held = group.views.contains_key(&self.tensor);
        for (writer, sides) in self.writers.iter().zip(&sides) {
            for reader in self.readers(parts) {
                let reading = Reading { writer: &parts[writer.member], reader: &parts[reader], sides, tile };
                let reads = reading.reader.compute.reads();
                for (.., index) in
                    reads.filter(|(_, tensor, _)| [self.tensor, writer.tensor].contains(tensor))
                {
                    reading.is_written(judge, index, is_held.then(|| (hull[hull.len() - 1].rows, kept)))?;
                }
            }
        }
        if is_held {
            self.fits_scratch(judge, group, parts, tile, &hull, kept)?;
        }
        Ok(())
    }

    /// The least sides that hold those of every writer.
    fn hull(&self, sides: &[Vec<Side>]) -> Verdict<Vec<Side>> {
        let Some(mut hull) = sides.first().cloned() else { reject!(Order, "nothing writes {}", self.tensor) };
        for (all, own) in sides.iter().flat_map(|sides| sides.iter().enumerate()) {
            let all = &mut hull[all];
            let is_alike = all.dimension == own.dimension && all.rows.step == own.rows.step;
            ensure!(
                is_alike && self.joined != Some(own.dimension),
                Order,
                "the parts of {} are out of step",
                self.tensor
            );
            let first = all.rows.first.min(own.rows.first);
            all.rows = Band { first, span: all.rows.end().max(own.rows.end()) - first, ..all.rows };
            all.scale = all.scale.max(own.scale);
        }
        Ok(hull)
    }

    /// The loops over strips that all its users are in. It holds one strip of each.
    fn loops<'p>(&self, parts: &'p [Part]) -> Vec<&'p StripLoop> {
        let users = self.users(parts);
        let loops = parts[users[0]].staged.loops.iter();
        loops.filter(|each| users.iter().all(|&user| parts[user].staged.loops.contains(each))).collect()
    }

    /// Claims that the elements which the tile writes have places of their own in a scratch buffer.
    fn fits_scratch(
        &self,
        judge: &mut Judge,
        group: &Group,
        parts: &[Part],
        tile: &Tile,
        hull: &[Side],
        kept: Option<&Keep>,
    ) -> Verdict {
        let plan = judge.plan;
        let tensor = self.tensor;
        let placed = |judge: &Judge, tensor: Value| match group.views.get(&tensor) {
            Some(view) => views::check_form(plan, tensor, view)
                .map(|()| View { offset: judge.size(&view.offset), ..view.clone() }),
            None => reject!(Order, "{tensor} is not in the tile's scratch"),
        };
        let view = placed(judge, tensor)?;
        let buffer = &plan.buffers[view.buffer];
        ensure!(
            buffer.is_scratch() && view.blocked.is_none(),
            NoRaces,
            "{tensor} is not in the tile's scratch"
        );
        let mut shape = plan.graph.values[tensor].shape.clone();
        let mut corner = vec![Expr::ZERO; shape.len()];
        for (side, &position) in hull.iter().zip(&tile.position) {
            shape[side.dimension] = side.rows.span.into();
            corner[side.dimension] = Expr::from(position) * side.rows.step + side.rows.first;
        }
        for each in self.loops(parts) {
            let side = hull[each.axis];
            ensure!(side.scale == 1 && kept.is_none(), Order, "{tensor} cannot be held strip by strip");
            shape[side.dimension] = each.size.into();
            corner[side.dimension] = each.share.start.clone();
        }
        judge.equal(
            Shapes,
            "the address of a tile's first element",
            &views::address(&view, &corner),
            &Expr::ZERO,
        )?;
        judge.fills_room(&view, &shape)?;
        judge.at_most(Bounds, "the room of a tile", &view.room, &buffer.elements)?;
        if let Some(dimension) = self.joined {
            let mut start = Expr::ZERO;
            for writer in &self.writers {
                let own = &plan.graph.values[writer.tensor].shape;
                let wanted =
                    View { offset: &view.offset + &start * &view.strides[dimension], ..view.clone() };
                judge.lies_at(
                    "the address of an element of a part",
                    &placed(judge, writer.tensor)?,
                    &wanted,
                    own,
                )?;
                start = start + &own[dimension];
            }
        }
        kept.map_or(Ok(()), |keep| moves_rows(judge, keep, &view, &shape, hull[hull.len() - 1], tile))
    }

    /// The members during which it needs its memory.
    fn life(&self, parts: &[Part], stages: &Stages) -> Range<usize> {
        let users = self.users(parts);
        let is_with = |member: usize, user: usize| {
            let loops = &parts[member].staged.loops;
            member == user || parts[user].staged.loops.first().is_some_and(|outer| loops.contains(outer))
        };
        let is_needed = |&member: &usize| {
            stages.kept(self.tensor).is_some() || users.iter().any(|&user| is_with(member, user))
        };
        let mut needed = (0..parts.len()).filter(is_needed);
        let first = needed.next().unwrap_or(0);
        first..needed.next_back().unwrap_or(first) + 1
    }

    /// Claims that the two do not need one buffer at the same time.
    pub fn is_apart(&self, other: &Self, group: &Group, parts: &[Part], stages: &Stages) -> Verdict {
        let [own, others] =
            [self, other].map(|window| group.views.get(&window.tensor).map(|view| view.buffer));
        if let Some(buffer) = own.filter(|_| own == others) {
            let [a, b] = [self, other].map(|window| window.life(parts, stages));
            ensure!(a.end <= b.start || b.end <= a.start, Order, "two tensors share the scratch {buffer}");
        }
        Ok(())
    }
}

/// Claims that a tile which has slid starts by moving the last rows of the window back by one step.
///
/// They are no more than a step, so the tile before worked them out itself, and they do not overlap their new places.
fn moves_rows(
    judge: &mut Judge,
    keep: &Keep,
    view: &View,
    shape: &[Expr],
    side: Side,
    tile: &Tile,
) -> Verdict {
    let Band { step, span, .. } = side.rows;
    let Some(slid) = tile.slid.as_ref().filter(|_| (1..=step.min(span - step)).contains(&keep.rows)) else {
        reject!(Order, "it cannot keep {} rows of {}", keep.rows, keep.tensor)
    };
    let pitch = &view.strides[side.dimension];
    let others = shape.iter().zip(&view.strides).enumerate().filter(|(n, _)| *n != side.dimension);
    let row =
        others.map(|(_, (extent, stride))| Dimension { extent: extent.clone(), stride: stride.clone() });
    judge.fills_box(row.collect(), pitch)?;
    let from = pitch * (span - keep.rows);
    let count = pitch * keep.rows;
    let form = kernel::shifted_copy(judge, view.buffer, [&from, &(&from - pitch * step)], count.clone());
    let mut shares = Shares::new();
    shares[form.axes[0]] = Some(nest::Share { start: Expr::ZERO, extent: count * slid });
    nest::carries_out(judge, keep.nest, &form, &shares)
}

/// One member's reads of what another has written.
struct Reading<'a> {
    writer: &'a Part<'a>,
    reader: &'a Part<'a>,
    sides: &'a [Side],
    tile: &'a Tile,
}

impl Reading<'_> {
    /// Claims that the element at `index` has been written. If the scratch `holds` it, with these rows along the last
    /// axis of the grid, it must also be new or have been kept.
    fn is_written(&self, judge: &mut Judge, index: &[Expr], holds: Option<(Band, Option<&Keep>)>) -> Verdict {
        const ROW: &str = "a row of a tile that is read";
        let compute = self.reader.compute;
        for each in self.reader.staged.loops.iter().filter(|each| self.writer.staged.loops.contains(each)) {
            let n = each.axis;
            let side = self.sides[n];
            let is_own = side.scale == 1 && index[side.dimension].as_axis() == Some(self.reader.axis(n));
            ensure!(is_own, Order, "it reads a row of another strip");
        }
        for (n, side) in self.sides.iter().enumerate() {
            judge.scoped(|judge| {
                let axis = self.reader.axis(n);
                let fresh = &self.reader.fresh[n];
                let mut point = judge.any_point(&compute.extents);
                let span = self.reader.cuts[n].band.span;
                let within = judge.any_below(span.into());
                point[axis] = &fresh.start + &fresh.extent - span + within;
                let at = &index[side.dimension];
                // Only an index that is not straight needs to know that the point exists.
                if at.stride(axis).is_none() {
                    judge.points.assume(point[axis].clone());
                    judge.points.assume(&compute.extents[axis] - 1 - &point[axis]);
                }
                let row = judge.place(at, &point) - Expr::from(self.tile.position[n]) * side.rows.step;
                judge.at_most(Order, ROW, &side.rows.first.into(), &row)?;
                judge.at_most(Order, ROW, &row, &(side.rows.end() - 1).into())?;
                if let Some((rows, keep)) = holds.filter(|_| self.tile.slid_along(n).is_some()) {
                    let step = self.reader.cuts[n].band.step;
                    let old = &point[axis] - &fresh.start - &fresh.extent + step;
                    judge.points.assume(old);
                    let least = rows.end() - rows.step - keep.map_or(0, |keep| keep.rows);
                    judge.at_most(Order, "a row of the tile before that is read", &least.into(), &row)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
