//! Emits the prefetches that a nest lists, and those of a contraction's panels.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use olc_ir::kernel::{CacheLevel, Stmt};
use olc_ir::plan::{self, Buffer, Contraction, Format, InputStream, RowStream};
use olc_ir::scalar::{Fold, Scalar};
use olc_ir::{Atom, Axis, DType, Expr, Machine};

use super::tile::{Lead, Near, Place, Point, Stream, Tile};
use crate::estimate;
use crate::generate::index::Code;

const LINE: i64 = Machine::CACHE_LINE as i64;

/// Where a run decides how many whole tiles use a panel, so many are enough to fetch all of the next. Two
/// shorter ones are.
const FEWEST_SHARERS: i64 = 3;

/// The tiles that use one panel after another.
struct Sharers {
    /// That of the present tile.
    number: Expr,
    count: Expr,
}

impl Stream {
    fn far(buffer: Buffer, position: Expr, bytes_per_step: i64) -> Self {
        Self { buffer, position, bytes_per_step, lead: None }
    }
}

impl<'b> Tile<'_, 'b> {
    /// Sets what one register tile fetches as it goes, and fetches the rest now.
    pub fn plan_prefetches(&mut self, points: &mut [Point], places: &SecondaryMap<Axis, Place>) {
        let nest = self.nest;
        if let Some(rows) = &nest.prefetches.rows {
            self.follow_rows(rows, &points[0]);
        }
        for &InputStream { read, distance, level } in &nest.prefetches.inputs {
            let (buffer, address) = self.read(read);
            self.fetch_points(level, points, buffer, &(address + distance), &mut Vec::new());
        }
        let Some(roles) = &nest.contraction else { return };
        if self.ahead.is_empty() {
            if let Some(stream) = self.next_panel(roles, &mut points[0], places) {
                let partner = roles.panels.as_ref().and_then(|panels| panels.partner);
                self.ahead.extend(partner.map(|buffer| Stream { buffer, ..stream.clone() }));
                self.ahead.push(stream);
            }
            self.near = self.own_panel(roles, places);
        }
        self.next_row(roles, &mut points[0], places);
        self.fetch_epilogue(points);
    }

    /// Fetches further along the rows from which one step of a fold reads its `terms`.
    pub fn fetch_columns(&mut self, points: &mut [Point], terms: &[Scalar]) {
        let nest = self.nest;
        for &InputStream { read, distance, level } in &nest.prefetches.columns {
            if self.unconditional(terms.iter().copied())[read] {
                let (buffer, address) = self.read(read);
                self.fetch_points(level, points, buffer, &(address + distance), &mut Vec::new());
            }
        }
    }

    fn read(&self, read: Scalar) -> (Buffer, &'b Expr) {
        let plan::Op::Read(buffer, address) = self.body.op(read) else {
            unreachable!("only reads are fetched")
        };
        (*buffer, address)
    }

    fn memory_distance(&self) -> i64 {
        self.cx.machine.costs.memory_distance.into()
    }

    fn bytes(&self, buffer: Buffer) -> i64 {
        self.cx.infos[buffer].dtype.bytes() as i64
    }

    /// The fold's steps, and the number of the current one.
    fn steps(&self, roles: &Contraction) -> Option<(i64, Expr)> {
        let streamed = self.nest.streamed_axes(roles).into_iter();
        let (index, extents): (Vec<Expr>, Vec<Expr>) =
            streamed.map(|axis| (axis.into(), self.body.extents[axis].clone())).unzip();
        Some((
            extents.iter().product::<Expr>().as_const().filter(|&steps| steps > 0)?,
            olc_ir::expr::flatten(&index, &extents),
        ))
    }

    pub fn widens_in_registers(&self, roles: &Contraction) -> bool {
        self.widened.is_none() && roles.streamed.format == Format::Integers
    }

    fn sharers(&self, places: &SecondaryMap<Axis, Place>) -> Sharers {
        let schedule = &self.nest.schedule;
        let is_inside_panel = |&&axis: &&Axis| schedule.vector.is_some_and(|vector| vector.axis != axis);
        let mut sharers = Sharers { number: Expr::ZERO, count: Expr::ONE };
        for &axis in schedule.order.iter().rev().take_while(is_inside_panel) {
            sharers.number = sharers.number + &places[axis].number * &sharers.count;
            sharers.count = sharers.count * &places[axis].among;
        }
        sharers
    }

    /// This tile's share of the next panel. The tiles that use one panel fetch the next between them,
    /// and those of the last one fetch the start of the next layer's weights, which follow in memory.
    fn next_panel(
        &mut self,
        roles: &Contraction,
        point: &mut Point,
        places: &SecondaryMap<Axis, Place>,
    ) -> Option<Stream> {
        let panels = roles.panels.as_ref().filter(|_| self.nest.schedule.prefetch)?;
        let (steps, step) = self.steps(roles)?;
        let bytes = self.bytes(panels.buffer);
        let start = self.place(point, &panels.start).at(Code::lane(), &Expr::ZERO);
        if (!roles.blocks.is_empty() && self.widened.is_none()) || self.widens_in_registers(roles) {
            // A single row may be all that reads the panel, so each tile looks a fixed way ahead.
            let position = (start + step * panels.width) * bytes + self.memory_distance();
            return Some(Stream::far(panels.buffer, position, panels.width * bytes));
        }
        let Sharers { number, count } = self.sharers(places);
        let row = panels.width * bytes;
        if let Some(count) = count.as_const() {
            // A tile that has its panel to itself fetches just that.
            if count <= 1 {
                return None;
            }
            let share = (row + count - 1) / count;
            let next = start * bytes + steps * row;
            return Some(Stream::far(
                panels.buffer,
                next + (number.at_most(count - 1) * steps + step) * share,
                share,
            ));
        }
        // The run decides the share, but the code fixes how many lines a step can fetch. A tile that takes what is
        // left of the rows has loads to spare, and may well be alone. It then stays on lines that it has, since the
        // processor follows one stream best by itself.
        let is_short = self.nest.schedule.jam.is_none_or(|jam| places[jam.axis].size < jam.count.into());
        let fewest = if is_short { 2 } else { FEWEST_SHARERS };
        let most = (row + fewest - 1) / fewest;
        let count = self.named(&count);
        let share = self.named(&Expr::from(row).div_ceil(&count));
        let alone = if is_short { (-count + 1).step() } else { Expr::ZERO };
        let first = self.named(&alone.choose(0, number * steps * &share + steps * row));
        let stride = self.named(&alone.choose(0, share.at_most(most)));
        Some(Stream::far(panels.buffer, start * bytes + first + step * stride, most))
    }

    /// A symbol for `size`, which is then worked out once.
    fn named(&mut self, size: &Expr) -> Expr {
        let value = self.cx.code.value(size);
        self.cx.code.symbol(value, false)
    }

    /// The tile's own panel, if no other tile uses it, if the first-level cache cannot keep it from one
    /// to the next, or if the tile is narrower than it, as in a fat object, and so skips memory at each step.
    fn own_panel(&self, roles: &Contraction, places: &SecondaryMap<Axis, Place>) -> Option<Near> {
        let schedule = &self.nest.schedule;
        let panels = roles.panels.as_ref()?;
        let (.., index) = self.body.reads().find(|(_, buffer, _)| *buffer == panels.buffer)?;
        let (buffer, address) =
            self.widened.map_or((panels.buffer, index), |panel| (panel.buffer, &panel.address));
        let bytes = self.bytes(buffer);
        let height = schedule.jam.map_or(1, |jam| jam.count);
        let full = panels.width * bytes;
        let stride = address.stride(*roles.fold(self.body).axes.last()?)?.as_const()? * bytes;
        let size = estimate::size(&self.body.volume(roles.summed(self.body))) * full as f64;
        let streams = schedule.prefetch && roles.blocks.is_empty() && !self.widens_in_registers(roles);
        let lead = if streams && self.sharers(places).count.as_const().is_some_and(|count| count <= 1) {
            // The hardware follows several panels at once best unaided.
            if stride < full {
                return None;
            }
            self.memory_distance()
        } else {
            // A short tile has no load to spare, and a crossed one reads too slowly to outrun the hardware.
            let evicted =
                streams && height >= 4 && !roles.is_crossed() && size > self.cx.machine.l1 as f64 / 2.0;
            let skips = height > 1 && stride > full && full < LINE;
            let steps = i64::from(self.cx.machine.costs.near_steps);
            (steps > 0 && (evicted || skips)).then_some(steps * stride)?
        };
        // The last tile may be narrower than the others.
        let width = places[schedule.vector?.axis].size * bytes;
        Some(Near { buffer, position: address * bytes + lead, width, stride })
    }

    /// Fetches the share of the tile's own panel that is due before point `number` of a step. All at once,
    /// they would hold up the loads behind them.
    pub fn fetch_near(&mut self, fold: &Fold, points: &mut [Point], number: usize) {
        let Some(near) = self.near.as_ref().filter(|_| fold.kind.is_dot()) else { return };
        let lines = (near.width + LINE - 1) / LINE;
        let count = points.len() as i64;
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

    /// Looks a fixed way ahead in the rows that a few queries pass over.
    fn follow_rows(&mut self, &RowStream { read, axis, width }: &RowStream, point: &Point) {
        let (buffer, address) = self.read(read);
        let bytes_per_step = width * self.bytes(buffer);
        let row = self
            .nest
            .schedule
            .vector
            .iter()
            .fold(address.clone(), |row, vector| row.at(vector.axis, &Expr::ZERO));
        let position = row * self.bytes(buffer);
        let stream = match address.stride(axis) {
            Some(_) => Stream::far(buffer, position + self.memory_distance(), bytes_per_step),
            None => {
                let lead = Lead { axis, rows: (self.memory_distance() / bytes_per_step.max(1)).max(1) };
                Stream { lead: Some(lead), ..Stream::far(buffer, position, bytes_per_step) }
            }
        };
        if self.body.axes.contains(&axis) {
            self.fetch_stream(&stream, point, 1);
        } else {
            self.ahead.push(stream);
        }
    }

    /// Fetches the line at `address` for each point, but for those in `fetched`.
    fn fetch_points(
        &mut self,
        level: CacheLevel,
        points: &mut [Point],
        buffer: Buffer,
        address: &Expr,
        fetched: &mut Vec<(Buffer, Expr)>,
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

    /// The lines of the image that the tile below will read and this one does not.
    fn next_row(
        &mut self,
        roles: &Contraction,
        point: &mut Point,
        places: &SecondaryMap<Axis, Place>,
    ) -> Option<()> {
        let down = self.nest.prefetches.next_row?;
        let jam = self.nest.schedule.jam?;
        let window = &roles.fold(self.body).axes;
        let (buffer, address) = self.read(roles.broadcast.term);
        let address = self.nest.steady(address);
        let stride = |axis: Axis| Some(address.stride(axis)?.as_const()? * self.bytes(buffer));
        let down = stride(down)?;
        let extents = window.iter().map(|&axis| (axis, self.body.extents[axis].offset()));
        let mut offsets = BTreeSet::from([0]);
        for (axis, extent) in extents.chain([(jam.axis, places[jam.axis].size)]) {
            let stride = stride(axis)?;
            offsets = offsets
                .iter()
                .flat_map(|offset| (0..extent).map(move |step| offset + step * stride))
                .collect();
        }
        let first = window.iter().fold(address.clone(), |first, &axis| first.at(axis, &Expr::ZERO));
        let first = self.place(point, &first) * self.bytes(buffer);
        let mut fetched = i64::MIN;
        for offset in offsets.iter().map(|offset| offset + down).filter(|offset| !offsets.contains(offset)) {
            if offset >= fetched {
                self.fetch_line(buffer, &(&first + offset));
                fetched = offset + LINE;
            }
        }
        Some(())
    }

    /// What the tile will read and write after its fold, in buffers that no near cache can hold.
    fn fetch_epilogue(&mut self, points: &mut [Point]) {
        let body = self.body;
        let outside = self.unconditional(body.stores.iter().map(|store| store.value));
        let reads =
            body.reads().filter(|(read, ..)| outside[*read]).map(|(_, buffer, index)| (buffer, index));
        let mut fetched = Vec::new();
        for (buffer, address) in reads.chain(body.stores.iter().map(|store| (store.target, &store.index))) {
            if self.nest.prefetches.far.contains(&buffer)
                && !address.any(&mut |atom| matches!(atom, Atom::Scalar(_)))
            {
                self.fetch_points(CacheLevel::L2, points, buffer, address, &mut fetched);
            }
        }
    }

    fn fetch_line(&mut self, buffer: Buffer, position: &Expr) {
        self.fetch_into(CacheLevel::L2, buffer, position);
    }

    fn fetch_into(&mut self, level: CacheLevel, buffer: Buffer, position: &Expr) {
        let access = self.cx.code.access(self.cx.buffers[&buffer], position, DType::U8);
        self.cx.code.b.push(Stmt::Prefetch { address: access.address, offset: access.offset, level });
    }

    /// Fetches the share of `steps` steps of the innermost axis, from `first`.
    pub fn prefetch(&mut self, point: &Point, axis: Axis, first: &Expr, steps: i64) {
        // The later fields of a word are in the lines that its first has fetched.
        let again = self.body.extents.keys().any(|axis| point.at[axis] != 0 && self.fields(axis).is_some());
        if again || self.fields(axis).is_some() {
            return;
        }
        let mut point = point.clone();
        point.at[axis] = first.clone();
        self.ahead.clone().iter().for_each(|stream| self.fetch_stream(stream, &point, steps));
    }

    fn fetch_stream(&mut self, stream: &Stream, point: &Point, steps: i64) {
        let mut point = point.clone();
        if let Some(Lead { axis, rows }) = stream.lead {
            // The look-up is a real load, so it must stay within the axis.
            let last = self.place(&mut point, &(&self.body.extents[axis] - 1));
            point.at[axis] = (&point.at[axis] + rows).at_most(last);
            point.values.clear();
        }
        let position = self.place(&mut point, &stream.position);
        for line in (0..stream.bytes_per_step * steps).step_by(Machine::CACHE_LINE) {
            self.fetch_line(stream.buffer, &(&position + line));
        }
    }
}
