//! Emits loads, in the best form that the address's stride across lanes allows.

use std::collections::BTreeSet;

use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Type, Value};
use olc_ir::plan::Buffer;
use olc_ir::scalar::Scalar;
use olc_ir::{Atom, DType, Expr};

use super::tile::{Point, Tile};
use crate::generate::index::Code;
use crate::generate::shuffles;
use crate::lanes::WORD;
use crate::plan::vectors::channels;
use crate::plan::vectors::neighbours::Reach;
use crate::plan::vectors::words::{self, WORD_BYTES};

/// The greatest step from lane to lane for which the offsets of a gather surely fit their lanes.
const NEAR_STEP: i64 = 1 << 20;
/// The most lanes of all a body's reads that may each get code of their own. More go through a loop.
const MOST_SINGLE_LOADS: usize = 64;

impl Tile<'_, '_> {
    pub fn access(&mut self, buffer: Buffer, position: &Expr) -> Access {
        let format = self.cx.infos[buffer].dtype;
        self.cx.code.access(
            self.cx.buffers[&buffer],
            position,
            if format == DType::Bool { DType::U8 } else { format },
        )
    }

    fn changes(&self, buffer: Buffer) -> bool {
        self.body.is_update() && self.body.stores[0].target == buffer
    }

    fn fetch(&mut self, buffer: Buffer, op: Op, ty: Type) -> Value {
        if self.changes(buffer) { self.cx.code.b.op(op, ty) } else { self.cx.code.b.shared(op, ty) }
    }

    /// The element that `read` takes from `position`.
    pub fn load(
        &mut self,
        point: &mut Point,
        read: Scalar,
        buffer: Buffer,
        position: &Expr,
        ty: Type,
    ) -> Value {
        let mask = point.mask.filter(|_| !self.nest.is_padded(buffer));
        let may_share =
            ty.is_vector() && !self.changes(buffer) && channels::is_shuffled(self.body.dtype(read));
        let is_looked_up = self.body.op(read).operands().into_iter().any(|index| self.varies(index));
        if is_looked_up && let Some(value) = self.look_up_bytes(point, read, buffer, ty) {
            return value;
        }
        let is_scattered = is_looked_up || self.has_far_channels(read, position);
        if may_share && is_scattered && point.mask.is_none() && usize::from(self.nest.lane_bytes) == WORD {
            let reach = self.reach(point, read);
            if let Some(value) = self.load_from_record(point, read, reach, ty) {
                return value;
            }
        }
        let placed = self.place(point, position);
        if let Some(value) = self.load_paired(point, buffer, &placed, ty) {
            return value;
        }
        if may_share
            && point.mask.is_none()
            && let Some(value) = self.load_channel(point, read, buffer, &placed, ty)
        {
            return value;
        }
        if may_share && !is_looked_up && self.is_pattern(buffer, &placed) {
            let reach = if mask == point.mask { self.reach(point, read) } else { Reach::default() };
            let addresses = self.lane_addresses(&placed, mask);
            if let Some(value) = addresses.and_then(|own| self.load_pattern(buffer, &own, reach, ty)) {
                return value;
            }
        }
        self.load_placed(buffer, &placed, mask, ty)
    }

    /// Whether `read` takes small channels, and its lanes are pixels too far apart for shuffles.
    fn has_far_channels(&self, read: Scalar, position: &Expr) -> bool {
        let dtype = self.body.dtype(read);
        let stride = self.nest.schedule.vector.and_then(|vector| position.stride(vector.axis));
        dtype.bytes() < WORD
            && channels::axis_of(self.body, position).is_some()
            && stride.is_some_and(|stride| stride != 0 && stride != 1 && !channels::is_near(&stride, dtype))
            && self.stores_vectors()
            && self.nest.contraction.is_none()
    }

    /// Whether shuffles of bytes may be the best way to some addresses. Whole words have quicker ones, for most.
    fn is_pattern(&self, buffer: Buffer, placed: &Expr) -> bool {
        let dtype = self.cx.infos[buffer].dtype;
        let is_small = dtype.bytes() < WORD;
        match self.as_linear(placed) {
            Some((_, step)) if is_small => channels::is_near(&step, dtype),
            Some((_, step)) => step != 2 && channels::is_interleaved(&step),
            None => is_small,
        }
    }

    pub fn load_placed(&mut self, buffer: Buffer, placed: &Expr, mask: Option<Value>, ty: Type) -> Value {
        if !self.differs_by_lane(placed) {
            let access = self.access(buffer, placed);
            return self.fetch(
                buffer,
                if ty.is_vector() { Op::LoadSplat(access) } else { Op::Load(access) },
                ty,
            );
        }
        match self.as_linear(placed) {
            Some((first, step)) if step == 1 => {
                let access = self.access(buffer, &first).masked(mask);
                self.fetch(buffer, Op::Load(access), ty)
            }
            _ if ty.elem.is_narrow() => self.collect_lanes(mask, placed, ty, |this, position| {
                this.load_placed(buffer, &position, None, Type::I32)
            }),
            Some((first, step)) if step == 2 && (mask.is_none() || ty.elem.dtype().bytes() == 4) => {
                self.load_every_other(buffer, &first, mask, ty)
            }
            // A broadcast that the run decides has a step of 1 or 0.
            Some((first, step))
                if step.as_const().is_none() && self.cx.code.ranges.within(&step, &2.into()) =>
            {
                let moves = self.cx.code.all_hold(&[step - 1]);
                let sides = [&first + Code::lane(), first].map(|placed| {
                    self.cx.code.b.begin_block();
                    let value = self.load_placed(buffer, &placed, mask, ty);
                    self.cx.code.b.end_block(vec![value])
                });
                let [then, otherwise] = sides;
                self.cx.code.b.join(moves, then, otherwise)[0]
            }
            None if let Some(value) = self.load_spread(buffer, placed, mask, ty) => value,
            _ if let Some(value) = self.pick_from_registers(buffer, placed, ty) => value,
            _ => self.gather(buffer, placed, mask, ty),
        }
    }

    /// Loads a table whole and permutes it, if it is a constant that fills one vector or two.
    fn pick_from_registers(&mut self, table: Buffer, placed: &Expr, ty: Type) -> Option<Value> {
        let info = &self.cx.infos[table];
        let lanes = i64::from(ty.lanes);
        let count = info.elements.as_const().filter(|&count| count == lanes || count == 2 * lanes)?;
        if !self.cx.machine.permute || !info.is_constant() || info.dtype.bytes() != 4 {
            return None;
        }
        let positions = self.lanes_of(placed);
        let mut pick = |first: i64| {
            let part = self.load_placed(table, &(Expr::from(first) + Code::lane()), None, ty);
            self.cx.code.b.op(Op::Permute(part, positions), ty)
        };
        let low = pick(0);
        if count == lanes {
            return Some(low);
        }
        let high = pick(lanes);
        let b = &mut self.cx.code.b;
        let is_low = b.compare_imm(Cond::Lt, positions, lanes);
        Some(b.select(is_low, low, high))
    }

    /// Loads just the elements that some lane wants and shuffles them into place, if they lie at fixed places
    /// within two vectors. Those of a mirror lie within one, and those of a wrap within two.
    fn load_spread(&mut self, buffer: Buffer, placed: &Expr, mask: Option<Value>, ty: Type) -> Option<Value> {
        let addresses = self.lane_addresses(placed, mask)?;
        let within = |start: &Expr, address: &Expr| {
            u8::try_from((address - start).as_const()?).ok().filter(|&distance| distance < ty.lanes)
        };
        let wanted: BTreeSet<&Expr> = addresses.iter().flatten().collect();
        let mut starts: Vec<&Expr> = wanted.iter().copied().collect();
        starts.dedup_by(|address, start| within(start, address).is_some());
        let (&[first @ last] | &[first, last]) = &starts[..] else { return None };
        let mut load_from = |start: &Expr| {
            let flags =
                (0..ty.lanes).map(|element| u64::from(wanted.contains(&(start + i64::from(element)))));
            let mask = self.cx.code.b.lanes(ty.of(Elem::Bool), flags);
            self.load_placed(buffer, &(start + Code::lane()), Some(mask), ty)
        };
        let low = load_from(first);
        let high = if last == first { low } else { load_from(last) };
        let pick =
            |address: &Expr| within(first, address).or_else(|| Some(ty.lanes + within(last, address)?));
        let picks = addresses.iter().map(|address| address.as_ref().and_then(pick).unwrap_or(0));
        Some(self.cx.code.b.shuffle(low, high, picks))
    }

    /// The address in each lane that is on, if it is known which those are, and all are a number away from one of two.
    fn lane_addresses(&self, placed: &Expr, mask: Option<Value>) -> Option<Vec<Option<Expr>>> {
        let code = &self.cx.code;
        let on = mask.map_or(Some(vec![1; self.lanes.into()]), |mask| code.b.as_lanes(mask))?;
        if let Some((first, step)) = self.as_linear(placed).filter(|(_, step)| step.as_const().is_some()) {
            return Some(
                (0_i64..).zip(on).map(|(lane, on)| (on != 0).then(|| &first + &step * lane)).collect(),
            );
        }
        let mut bases = BTreeSet::new();
        let mut addresses = Vec::new();
        for (lane, on) in (0_i64..).zip(on) {
            let mut number = |atom: &Atom| (*atom == Atom::Axis(Code::lane())).then(|| lane.into());
            let address = (on != 0).then(|| code.ranges.substitute(placed, &mut number));
            bases.extend(address.iter().map(|address| address - address.offset()));
            if bases.len() > 2 || address.as_ref().is_some_and(|address| self.differs_by_lane(address)) {
                return None;
            }
            addresses.push(address);
        }
        Some(addresses)
    }

    /// Picks from two vectors, of which the second starts one early, so that it ends at the last element wanted.
    fn load_every_other(&mut self, buffer: Buffer, first: &Expr, mask: Option<Value>, ty: Type) -> Value {
        let lanes = self.lanes;
        let [low, high] = [0, lanes - 1].map(|skip| {
            let b = &mut self.cx.code.b;
            let mask = mask.map(|mask| {
                let [on, off] = [1, 0].map(|flag| b.int(ty.of(Elem::I32), flag));
                let flags = b.select(mask, on, off);
                let spread = b.shuffle(
                    flags,
                    off,
                    (skip..skip + lanes).map(|element| if element % 2 == 0 { element / 2 } else { lanes }),
                );
                b.compare(Cond::Ne, spread, off)
            });
            self.load_placed(buffer, &(first + i64::from(skip) + Code::lane()), mask, ty)
        });
        self.cx.code.b.shuffle(low, high, (0..lanes).map(|lane| 2 * lane + u8::from(lane >= lanes / 2)))
    }

    fn gather(&mut self, buffer: Buffer, placed: &Expr, mask: Option<Value>, ty: Type) -> Value {
        let info = &self.cx.infos[buffer];
        let varying: Expr = placed
            .terms()
            .iter()
            .map(|term| Expr::from(term.clone()))
            .filter(|term| self.differs_by_lane(term))
            .sum();
        let near = varying.terms().iter().all(|term| match term.atoms[..] {
            [Atom::Axis(_)] => term.coefficient.abs() < NEAR_STEP,
            [Atom::Sym(_)] => term.coefficient == 1,
            _ => false,
        });
        // The lanes of a clamp or a mirror lie near the first, wherever that is.
        let is_bent = !near && self.greatest_step(placed).is_some_and(|step| step < NEAR_STEP);
        // Offsets wrap at 32 bits, which is harmless if they are small or the whole buffer is.
        let small = info.is_constant() && info.elements.offset() < 1 << 30;
        if info.dtype.bytes() <= 4 && (near || is_bent || small) {
            let base = match (near, is_bent) {
                (true, _) => placed - &varying,
                (_, true) => placed.at(Code::lane(), &Expr::ZERO),
                _ => Expr::ZERO,
            };
            let access = self.access(buffer, &base).masked(mask);
            let offsets =
                if is_bent { self.distances_from_first(placed) } else { self.lanes_of(&(placed - base)) };
            return self.fetch(buffer, Op::Gather(access, offsets), ty);
        }
        let is_looked_up = self.differs_by_lane(&placed.at(Code::lane(), &Expr::ZERO));
        if !is_looked_up && self.body.reads().count() * usize::from(ty.lanes) > MOST_SINGLE_LOADS {
            return self.collect_lanes(mask, placed, ty, |this, position| {
                this.load_placed(buffer, &position, None, ty.with_lanes(1))
            });
        }
        self.by_lanes(ty, |this, lane| {
            let on = this.is_on(mask, lane);
            let zero = this.cx.code.b.shared(Op::Const(0), ty.with_lanes(1));
            let position = this.in_lane(placed, lane);
            this.branch(on, &[zero], |this| vec![this.load_placed(buffer, &position, None, ty.with_lanes(1))])
                [0]
        })
    }

    /// Loads `read`, which is contiguous along the jammed axis, for a column of points that are one vector wide,
    /// by transposing. Only the first `width` lanes exist.
    pub fn load_transposed(
        &mut self,
        points: &mut [Point],
        read: Scalar,
        buffer: Buffer,
        position: &Expr,
        width: u8,
    ) {
        let placed = self.place(&mut points[0], position);
        let ty = self.ty(self.body.dtype(read), true);
        let height = self.cx.code.b.index(points.len() as i64);
        let mask = (points.len() < self.lanes.into())
            .then(|| self.cx.code.b.op(Op::FirstLanes(height), ty.of(Elem::Bool)));
        let row = |lane: u8| match lane < width {
            true => self.load_placed(
                buffer,
                &(placed.at(Code::lane(), &i64::from(lane).into()) + Code::lane()),
                mask,
                ty,
            ),
            false => self.cx.code.b.shared(Op::Const(0), ty),
        };
        let mut rows: Vec<Value> = (0..ty.lanes).map(row).collect();
        shuffles::transpose(&mut self.cx.code.b, &mut rows);
        points.iter_mut().zip(rows).for_each(|(point, value)| point.set(read, true, value));
    }

    /// See [`Word`](olc_ir::plan::Op::Word). Bytes that lie side by side take one load.
    pub fn word(&mut self, point: &mut Point, bytes: [Scalar; 4], ty: Type) -> Value {
        if let Some(load) = self.whole_word(point, bytes, ty) {
            return self.cx.code.b.shared(load, ty);
        }
        let zero = self.cx.code.b.int(ty, 0);
        bytes.into_iter().zip([0, 8, 16, 24]).fold(zero, |word, (byte, shift)| {
            let byte = self.value(point, byte, ty.is_vector());
            let b = &mut self.cx.code.b;
            let bits = b.binary_imm(Binary::And, byte, 0xff);
            let placed = b.binary_imm(Binary::Shl, bits, shift);
            b.binary(Binary::Or, word, placed)
        })
    }

    /// The load of a word that is in memory, if the lanes have the same one or neighbouring ones.
    fn whole_word(&mut self, point: &mut Point, bytes: [Scalar; 4], ty: Type) -> Option<Op> {
        let first = words::first_byte(self.body, bytes).filter(|_| !self.body.is_update())?;
        let placed = self.place(point, first.address);
        let varies = self.differs_by_lane(&placed);
        let position = match varies {
            true => self.as_linear(&placed).filter(|(_, step)| *step == WORD_BYTES)?.0,
            false => placed,
        };
        let access = self.cx.code.access(self.cx.buffers[&first.buffer], &position, DType::U8);
        let access = Access { format: DType::I32, ..access };
        Some(match varies {
            true => Op::Load(access.masked(point.mask)),
            false if ty.is_vector() => Op::LoadSplat(access),
            false => Op::Load(access),
        })
    }
}
