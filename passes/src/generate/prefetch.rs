//! Has contractions and long maps fetch what they will need next while they compute.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use olc_ir::graph::{self, Fold, FoldKind, ScalarOp};
use olc_ir::kernel::{CacheLevel, Stmt};
use olc_ir::{Atom, Axis, DType, Expr, Machine};

use super::index::Code;
use super::nest::Place;
use super::tile::{Point, Tile};
use crate::estimate;
use crate::schedule::Contraction;

/// The bytes that memory delivers while one load is under way, and some to spare.
const STREAM_DISTANCE: i64 = 4096;

/// The bytes that a long map gets through while a line comes from the third-level cache.
const MAP_DISTANCE: i64 = 1024;

const LINE: i64 = Machine::CACHE_LINE as i64;

/// The steps of a tile that pass while a line comes from the second-level cache.
const NEAR_STEPS: i64 = 8;

/// A panel that is fetched into the first-level cache shortly before it is read.
#[derive(Clone)]
pub struct Near {
    buffer: graph::Value,
    /// In bytes, with the compute's axes still in it.
    position: Expr,
    /// The bytes that each step reads, and those from one step to the next.
    width: i64,
    stride: i64,
}

/// Memory of which each step of the fold fetches a little into the second-level cache.
#[derive(Clone)]
pub struct Stream {
    buffer: graph::Value,
    /// In bytes, with the fold's axes still in it.
    position: Expr,
    bytes_per_step: i64,
    /// For rows in pages: their axis, and how far along it `position` is to be taken.
    lead: Option<(Axis, i64)>,
}

impl Stream {
    fn far(buffer: graph::Value, position: Expr, bytes_per_step: i64) -> Self {
        Self { buffer, position, bytes_per_step, lead: None }
    }
}

impl Tile<'_, '_> {
    /// Sets what one register tile fetches as it goes, and fetches the rest now.
    pub fn plan_prefetches(&mut self, points: &mut [Point], places: &SecondaryMap<Axis, Place>) {
        self.follow_rows(points);
        self.follow_inputs(points);
        let Some(roles) =
            self.nest.schedule.vector.and_then(|vector| Contraction::along(self.compute, vector.axis))
        else {
            return;
        };
        if self.ahead.is_empty() {
            let stream = self.next_panel(&roles, &mut points[0], places);
            self.ahead.extend(stream);
            self.near = self.own_panel(&roles, places);
        }
        self.next_rows(&roles, &mut points[0], places);
        self.fetch_epilogue(points);
    }

    fn bytes(&self, buffer: graph::Value) -> i64 {
        self.cx.graph.values[buffer].dtype.bytes() as i64
    }

    /// Whether a buffer is larger than a share of the second-level cache, and so no longer in it.
    fn is_far(&self, buffer: graph::Value, share: f64) -> bool {
        estimate::bytes(self.cx.graph, buffer) > self.cx.machine.l2 as f64 * share
            && !self.cx.scratch.contains(&buffer)
    }

    /// The fold's steps, and the number of the current one.
    fn steps(&self, roles: &Contraction) -> Option<(i64, Expr)> {
        let streamed = roles.summed().filter(|&axis| self.fields(axis).is_none());
        let (index, extents): (Vec<Expr>, Vec<Expr>) =
            streamed.map(|axis| (axis.into(), self.compute.extents[axis].clone())).unzip();
        Some((
            extents.iter().product::<Expr>().as_const().filter(|&steps| steps > 0)?,
            olc_ir::expr::flatten(&index, &extents),
        ))
    }

    /// The tile's number among those that use its panel one after another, and how many they are.
    fn sharers(&self, places: &SecondaryMap<Axis, Place>) -> (Expr, i64) {
        let schedule = &self.nest.schedule;
        let inner = schedule
            .order
            .iter()
            .rev()
            .take_while(|&&axis| schedule.vector.is_some_and(|vector| vector.axis != axis));
        let (number, among) = inner.fold((Expr::ZERO, Expr::ONE), |(number, among), &axis| {
            (number + &places[axis].number * &among, among * &places[axis].among)
        });
        (number, among.as_const().unwrap_or(16).max(1))
    }

    /// This tile's share of the next panel. The tiles that use one panel fetch the next between them,
    /// and those of the last one fetch the start of the next layer's weights, which follow in memory.
    fn next_panel(
        &mut self,
        roles: &Contraction,
        point: &mut Point,
        places: &SecondaryMap<Axis, Place>,
    ) -> Option<Stream> {
        let panels = self.nest.panels.as_ref().filter(|_| self.nest.schedule.prefetch)?;
        let ((steps, step), bytes) = (self.steps(roles)?, self.bytes(panels.buffer));
        let start = self.place(point, &panels.start).at(Code::lane(), &Expr::ZERO);
        if !roles.blocks.is_empty() {
            // A single row may be all that reads the panel, so each tile looks a fixed way ahead.
            let position = (start + step * panels.width) * bytes + STREAM_DISTANCE;
            return Some(Stream::far(panels.buffer, position, panels.width * bytes));
        }
        // A tile that has its panel to itself fetches just that.
        let (number, among) = Some(self.sharers(places)).filter(|(_, among)| *among > 1)?;
        let bytes_per_step = (panels.width * bytes + among - 1) / among;
        let position = (start + steps * panels.width) * bytes
            + (number.at_most(among - 1) * steps + step) * bytes_per_step;
        Some(Stream::far(panels.buffer, position, bytes_per_step))
    }

    /// The tile's own panel, if no other tile uses it, if the first-level cache cannot keep it from one
    /// to the next, or if the tile is narrower than it, as in a fat object, and so skips memory at each step.
    fn own_panel(&self, roles: &Contraction, places: &SecondaryMap<Axis, Place>) -> Option<Near> {
        let (schedule, panels) = (&self.nest.schedule, self.nest.panels.as_ref()?);
        let (.., index) = self.compute.reads().find(|(_, buffer, _)| *buffer == panels.buffer)?;
        let (bytes, height) = (self.bytes(panels.buffer), schedule.jam.map_or(1, |jam| jam.count));
        let (full, stride) =
            (panels.width * bytes, index[0].stride(*roles.fold.axes.last()?)?.as_const()? * bytes);
        let size = estimate::size(&self.compute.volume(roles.summed())) * full as f64;
        let streams = schedule.prefetch && roles.blocks.is_empty();
        let lead = if streams && self.sharers(places).1 == 1 {
            STREAM_DISTANCE
        } else {
            // A short tile has no load to spare.
            let evicted = streams && height >= 4 && size > self.cx.machine.l1 as f64 / 2.0;
            let skips = height > 1 && stride > full && full < LINE;
            (evicted || skips).then_some(NEAR_STEPS * stride)?
        };
        // The last tile may be narrower than the others.
        let width = places[schedule.vector?.axis].size * bytes;
        Some(Near { buffer: panels.buffer, position: &index[0] * bytes + lead, width, stride })
    }

    /// Fetches the share of the tile's own panel that is due before point `number` of a step. All at once,
    /// they would hold up the loads behind them.
    pub fn fetch_near(&mut self, fold: &Fold, points: &mut [Point], number: usize) {
        let Some(near) = self.near.as_ref().filter(|_| fold.kind == FoldKind::Dot) else { return };
        let (lines, count) = ((near.width + LINE - 1) / LINE, points.len() as i64);
        let due: Vec<i64> = (0..lines).filter(|line| line * count / lines == number as i64).collect();
        if due.is_empty() {
            return;
        }
        let Near { buffer, position, width, stride } = near.clone();
        let position = self.place(&mut points[0], &position).at(Code::lane(), &Expr::ZERO);
        // Where steps share a line, the one that it starts in fetches it.
        let first = if stride == width { (-position.offset()).rem_euclid(LINE) } else { 0 };
        for offset in due.into_iter().map(|line| first + line * LINE).filter(|&offset| offset < width) {
            self.fetch_into(CacheLevel::L1, buffer, &(&position + offset));
        }
    }

    /// Looks a fixed way ahead in any number of rows that a few queries pass over once, as in a cache of keys.
    fn follow_rows(&mut self, points: &mut [Point]) -> Option<()> {
        const FEW: i64 = 16;
        let (compute, along) = (self.compute, self.nest.schedule.vector?.axis);
        let (queries, width) = (self.nest.schedule.jam?.axis, compute.extents[along].as_const()?);
        compute.extents[queries].as_const().filter(|&count| count <= FEW && !self.cx.scratch.is_empty())?;
        let guarded = compute.cone(compute.ops().flat_map(|(_, op)| match op {
            ScalarOp::When { then, .. } => vec![*then],
            ScalarOp::Fold(fold) if !fold.guards.is_empty() => fold.terms.to_vec(),
            _ => Vec::new(),
        }));
        // An address that is looked up can be worked out only where its guards hold.
        let mut reads =
            compute.reads().filter(|&(read, ..)| !guarded[read] || compute.op(read).operands().is_empty());
        let (rows, buffer, address) = reads.find_map(|(_, buffer, index)| {
            let steps = |axis: Axis, by: i64| index[0].stride(axis).is_some_and(|stride| stride == by);
            let next_row = |axis: Axis| index[0].at(axis, &Expr::ONE) - index[0].at(axis, &Expr::ZERO);
            let looked_up = |axis: Axis| index[0].stride(axis).is_none() && index[0].uses(axis);
            let mut open = compute.extents.keys().filter(|&axis| compute.extents[axis].as_const().is_none());
            let streamed = steps(along, 1) && steps(queries, 0) && !self.cx.scratch.contains(&buffer);
            let rows = open.find(|&axis| streamed && (next_row(axis) == width || looked_up(axis)))?;
            Some((rows, buffer, &index[0]))
        })?;
        let bytes_per_step = width * self.bytes(buffer);
        let position = address.at(along, &Expr::ZERO) * self.bytes(buffer);
        let stream = match address.stride(rows) {
            Some(_) => Stream::far(buffer, position + STREAM_DISTANCE, bytes_per_step),
            None => {
                let lead = Some((rows, (STREAM_DISTANCE / bytes_per_step.max(1)).max(1)));
                Stream { lead, ..Stream::far(buffer, position, bytes_per_step) }
            }
        };
        if compute.axes.contains(&rows) {
            self.fetch_stream(&stream, &points[0], 1);
        } else {
            self.ahead.push(stream);
        }
        Some(())
    }

    /// Has a long map fetch its inputs. Too few of its points are under way at once for their own loads to
    /// keep the memory busy. As a stage, it also fetches the kernel's next rows for the short stages.
    fn follow_inputs(&mut self, points: &mut [Point]) -> Option<()> {
        const LONG: f64 = 12.0;
        let (compute, schedule) = (self.compute, &self.nest.schedule);
        let along = schedule.vector?.axis;
        (compute.folds().next().is_none() && estimate::body_instructions(compute) >= LONG).then_some(())?;
        let band =
            compute.volume(compute.axes.iter().copied()).as_const().filter(|_| !self.cx.scratch.is_empty());
        for (read, buffer, index) in compute.reads() {
            let contiguous = index[0].stride(along).is_some_and(|stride| stride == 1);
            if !contiguous || !compute.op(read).operands().is_empty() {
                continue;
            }
            if let Some(band) = band.filter(|_| self.is_far(buffer, 0.5)) {
                self.fetch_points(CacheLevel::L2, points, buffer, &(&index[0] + band), &mut Vec::new());
            }
            if schedule.order.last() == Some(&along) && self.is_far(buffer, 0.25) {
                let ahead = &index[0] + MAP_DISTANCE / self.bytes(buffer);
                self.fetch_points(CacheLevel::L1, points, buffer, &ahead, &mut Vec::new());
            }
        }
        Some(())
    }

    /// Fetches the line at `address` for each point, but for those in `fetched`.
    fn fetch_points(
        &mut self,
        level: CacheLevel,
        points: &mut [Point],
        buffer: graph::Value,
        address: &Expr,
        fetched: &mut Vec<(graph::Value, Expr)>,
    ) {
        for point in points {
            let position = self.place(point, address).at(Code::lane(), &Expr::ZERO) * self.bytes(buffer);
            let line = (buffer, &position - position.offset().rem_euclid(LINE));
            if !fetched.contains(&line) {
                self.fetch_into(level, buffer, &position);
                fetched.push(line);
            }
        }
    }

    /// The lines of the image that the tile below will read and this one does not. A small window
    /// over a planar image reads many short rows at once, which the hardware does not follow.
    fn next_rows(
        &mut self,
        roles: &Contraction,
        point: &mut Point,
        places: &SecondaryMap<Axis, Place>,
    ) -> Option<()> {
        const MAX_STEPS: i64 = 256;
        let (compute, jam) = (self.compute, self.nest.schedule.jam?);
        let ScalarOp::Read(buffer, index) = compute.op(roles.broadcast) else { return None };
        let stride = |axis: Axis| Some(index[0].stride(axis)?.as_const()? * self.bytes(*buffer));
        let down = stride(*roles.rows.iter().rfind(|&&row| row < jam.axis)?)?;
        (self.steps(roles)?.0 <= MAX_STEPS && roles.fold.axes.len() > 1 && self.is_far(*buffer, 0.25))
            .then_some(())?;
        let extents = roles.fold.axes.iter().map(|&axis| (axis, compute.extents[axis].offset()));
        let mut offsets = BTreeSet::from([0]);
        for (axis, extent) in extents.chain([(jam.axis, places[jam.axis].size)]) {
            let stride = stride(axis)?;
            offsets = offsets
                .iter()
                .flat_map(|offset| (0..extent).map(move |step| offset + step * stride))
                .collect();
        }
        let first = roles.fold.axes.iter().fold(index[0].clone(), |first, &axis| first.at(axis, &Expr::ZERO));
        let (first, mut fetched) = (self.place(point, &first) * self.bytes(*buffer), i64::MIN);
        for offset in offsets.iter().map(|offset| offset + down).filter(|offset| !offsets.contains(offset)) {
            if offset >= fetched {
                self.fetch_line(*buffer, &(&first + offset));
                fetched = offset + LINE;
            }
        }
        Some(())
    }

    /// What the tile will read and write after its fold, in buffers that no near cache can hold.
    fn fetch_epilogue(&mut self, points: &mut [Point]) {
        let compute = self.compute;
        let outside = self.unconditional(compute.stores.iter().map(|store| store.value));
        let reads =
            compute.reads().filter(|(read, ..)| outside[*read]).map(|(_, buffer, index)| (buffer, &index[0]));
        let mut fetched = Vec::new();
        for (buffer, address) in
            reads.chain(compute.stores.iter().map(|store| (store.target, &store.index[0])))
        {
            if self.is_far(buffer, 1.0) && !address.any(&mut |atom| matches!(atom, Atom::Scalar(_))) {
                self.fetch_points(CacheLevel::L2, points, buffer, address, &mut fetched);
            }
        }
    }

    fn fetch_line(&mut self, buffer: graph::Value, position: &Expr) {
        self.fetch_into(CacheLevel::L2, buffer, position);
    }

    fn fetch_into(&mut self, level: CacheLevel, buffer: graph::Value, position: &Expr) {
        let access = self.cx.code.access(self.cx.buffers[&buffer], position, DType::U8);
        self.cx.code.b.push(Stmt::Prefetch { address: access.address, offset: access.offset, level });
    }

    /// Fetches the share of `steps` steps of the innermost axis, from `first`.
    pub fn prefetch(&mut self, point: &Point, axis: Axis, first: &Expr, steps: i64) {
        // The later fields of a word are in the lines that its first has fetched.
        let again =
            self.compute.extents.keys().any(|axis| point.at[axis] != 0 && self.fields(axis).is_some());
        if again || self.fields(axis).is_some() {
            return;
        }
        let mut point = point.clone();
        point.at[axis] = first.clone();
        self.ahead.clone().iter().for_each(|stream| self.fetch_stream(stream, &point, steps));
    }

    fn fetch_stream(&mut self, stream: &Stream, point: &Point, steps: i64) {
        let mut point = point.clone();
        if let Some((axis, lead)) = stream.lead {
            // The look-up is a real load, so it must stay within the axis.
            let last = self.place(&mut point, &(&self.compute.extents[axis] - 1));
            point.at[axis] = (&point.at[axis] + lead).at_most(last);
            point.values.clear();
        }
        let position = self.place(&mut point, &stream.position);
        for line in (0..stream.bytes_per_step * steps).step_by(Machine::CACHE_LINE) {
            self.fetch_line(stream.buffer, &(&position + line));
        }
    }
}
