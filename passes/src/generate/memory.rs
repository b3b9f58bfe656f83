//! Emits loads and stores, in the best form that the address's stride across lanes allows.

use olc_ir::graph::{self, Scalar, Store};
use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Type, Value};
use olc_ir::{Atom, DType, Expr};

use super::index::Code;
use super::shuffles;
use super::tile::{Point, Tile};
use crate::schedule::spread;

impl Tile<'_, '_> {
    fn is_vector(&self, atom: &Atom) -> bool {
        *atom == Atom::Axis(Code::lane())
            || self.cx.code.leaf(atom).is_some_and(|value| self.cx.code.b.ty(value).is_vector())
    }

    /// Whether a placed expression differs between lanes.
    pub fn differs_by_lane(&self, placed: &Expr) -> bool {
        placed.any(&mut |atom| self.is_vector(atom))
    }

    /// A placed expression's value in lane 0 and its step from lane to lane, if it has one.
    fn as_linear(&self, placed: &Expr) -> Option<(Expr, Expr)> {
        let (first, step) = (placed.at(Code::lane(), &Expr::ZERO), placed.stride(Code::lane())?);
        (!self.differs_by_lane(&first) && !self.differs_by_lane(&step)).then_some((first, step))
    }

    fn in_lane(&mut self, placed: &Expr, lane: u8) -> Expr {
        let code = &mut self.cx.code;
        placed.substitute(&mut |atom| match code.leaf(atom).filter(|&value| code.b.ty(value).is_vector()) {
            Some(vector) => {
                let element = code.b.extract(vector, lane);
                let wide = code.b.convert(element, Elem::I64);
                Some(code.symbol(wide, true))
            }
            None => (*atom == Atom::Axis(Code::lane())).then(|| i64::from(lane).into()),
        })
    }

    fn spread(&mut self, uniform: &Expr) -> Value {
        let code = &mut self.cx.code;
        let value = code.value(uniform);
        let value = code.b.convert(value, Elem::I32);
        code.b.splat(value, self.lanes)
    }

    /// A placed expression in each `I32` lane, wrapped to fit.
    pub fn lanes_of(&mut self, placed: &Expr) -> Value {
        let ty = Type::I32.with_lanes(self.lanes);
        let (mut uniform, mut sum) = (Expr::from(placed.offset()), self.cx.code.b.int(ty, 0));
        for term in placed.terms() {
            let whole = Expr::from(term.clone());
            let vector = term
                .atoms
                .iter()
                .position(|atom| self.is_vector(atom))
                .filter(|&n| !self.differs_by_lane(&term.without(n)));
            let mut numbers =
                (0..self.lanes).map(|lane| whole.at(Code::lane(), &i64::from(lane).into()).as_const());
            let part = if !self.differs_by_lane(&whole) {
                uniform = uniform + whole;
                continue;
            } else if let Some(numbers) = numbers.by_ref().collect::<Option<Vec<i64>>>() {
                self.cx.code.b.lanes(ty, numbers.into_iter().map(|number| u64::from(number as u32)))
            } else if let Some(n) = vector {
                let known = self.cx.code.leaf(&term.atoms[n]);
                let (vector, factor) = (
                    known.unwrap_or_else(|| self.lanes_of(&Code::lane().into())),
                    self.spread(&term.without(n)),
                );
                self.cx.code.b.mul(vector, factor)
            } else {
                self.by_lanes(ty, |this, lane| {
                    let one = this.in_lane(&whole, lane);
                    let value = this.cx.code.value(&one);
                    this.cx.code.b.convert(value, Elem::I32)
                })
            };
            sum = self.cx.code.b.add(sum, part);
        }
        let uniform = self.spread(&uniform);
        self.cx.code.b.add(uniform, sum)
    }

    /// The mask of the lanes in which a placed expression is at least zero.
    pub fn lanes_where(&mut self, placed: &Expr) -> Value {
        const LIMIT: i64 = 1 << 30;
        let numbers: Option<Vec<i64>> =
            (0..self.lanes).map(|lane| placed.at(Code::lane(), &i64::from(lane).into()).as_const()).collect();
        if let Some(numbers) = numbers {
            return self.cx.code.b.lanes(
                Type::BOOL.with_lanes(self.lanes),
                numbers.into_iter().map(|number| u64::from(number >= 0)),
            );
        }
        let values = match self
            .as_linear(placed)
            .filter(|(_, step)| step.as_const().is_some_and(|step| step.abs() < LIMIT / 64))
        {
            Some((first, step)) => {
                self.lanes_of(&(first.at_most(LIMIT).at_least(-LIMIT) + step * Code::lane()))
            }
            None => self.by_lanes(Type::I32.with_lanes(self.lanes), |this, lane| {
                let sign = this.in_lane(placed, lane).at_most(0).at_least(-1);
                let value = this.cx.code.value(&sign);
                this.cx.code.b.convert(value, Elem::I32)
            }),
        };
        let b = &mut self.cx.code.b;
        let below = b.int(b.ty(values), -1);
        b.compare(Cond::Lt, below, values)
    }

    fn by_lanes(&mut self, ty: Type, mut element: impl FnMut(&mut Self, u8) -> Value) -> Value {
        (0..ty.lanes).fold(self.cx.code.b.shared(Op::Const(0), ty), |vector, lane| {
            let element = element(self, lane);
            self.cx.code.b.op(Op::Insert(vector, element, lane), ty)
        })
    }

    fn is_on(&mut self, mask: Option<Value>, lane: u8) -> Value {
        let b = &mut self.cx.code.b;
        let Some(mask) = mask else { return b.int(Type::BOOL, 1) };
        let bits = b.shared(Op::MaskBits(mask), Type::I32);
        let bit = b.binary_imm(Binary::And, bits, 1 << lane);
        b.compare_imm(Cond::Ne, bit, 0)
    }

    fn access(&mut self, buffer: graph::Value, position: &Expr) -> Access {
        let format = self.cx.graph.values[buffer].dtype;
        self.cx.code.access(
            self.cx.buffers[&buffer],
            position,
            if format == DType::Bool { DType::U8 } else { format },
        )
    }

    fn fetch(&mut self, buffer: graph::Value, op: Op, ty: Type) -> Value {
        let changes = self.compute.seed.is_some() && self.compute.stores[0].target == buffer;
        if changes { self.cx.code.b.op(op, ty) } else { self.cx.code.b.shared(op, ty) }
    }

    pub fn load(&mut self, point: &mut Point, buffer: graph::Value, position: &Expr, ty: Type) -> Value {
        let placed = self.place(point, position);
        let held = if ty.elem == Elem::Bool { ty.of(Elem::I32) } else { ty };
        let mask = point.mask.filter(|_| !self.nest.padded.contains(&buffer));
        let value = self.load_placed(buffer, &placed, mask, held);
        if ty.elem == Elem::Bool { self.cx.code.b.compare_imm(Cond::Ne, value, 0) } else { value }
    }

    fn load_placed(&mut self, buffer: graph::Value, placed: &Expr, mask: Option<Value>, ty: Type) -> Value {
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
            Some((first, step)) if step == 2 && (mask.is_none() || ty.elem.dtype().bytes() == 4) => {
                self.load_every_other(buffer, &first, mask, ty)
            }
            // A broadcast that the run decides has a step of 1 or 0.
            Some((first, step))
                if step.as_const().is_none() && self.cx.code.ranges.interval(&step).1 <= 1 =>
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
            _ => self.gather(buffer, placed, mask, ty),
        }
    }

    /// Loads just the elements that some lane wants and shuffles them into place, if they lie within one vector.
    fn load_spread(
        &mut self,
        buffer: graph::Value,
        placed: &Expr,
        mask: Option<Value>,
        ty: Type,
    ) -> Option<Value> {
        let (first, lanes) = (placed.at(Code::lane(), &Expr::ZERO), usize::from(self.lanes));
        let picks = spread::picks(placed, Code::lane(), lanes).filter(|_| !self.differs_by_lane(&first))?;
        let b = &mut self.cx.code.b;
        let on = mask.map_or(Some(vec![1; lanes]), |mask| b.as_lanes(mask))?;
        let wanted = |element: u8| picks.iter().zip(&on).any(|(&pick, &on)| pick == element && on != 0);
        let mask = b.lanes(ty.of(Elem::Bool), (0..ty.lanes).map(|element| u64::from(wanted(element))));
        let near = self.load_placed(buffer, &(first + Code::lane()), Some(mask), ty);
        Some(self.cx.code.b.shuffle(near, near, picks))
    }

    /// Picks from two vectors, of which the second starts one early, so that it ends at the last element wanted.
    fn load_every_other(
        &mut self,
        buffer: graph::Value,
        first: &Expr,
        mask: Option<Value>,
        ty: Type,
    ) -> Value {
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

    fn gather(&mut self, buffer: graph::Value, placed: &Expr, mask: Option<Value>, ty: Type) -> Value {
        let info = &self.cx.graph.values[buffer];
        let varying: Expr = placed
            .terms()
            .iter()
            .map(|term| Expr::from(term.clone()))
            .filter(|term| self.differs_by_lane(term))
            .sum();
        let near = varying.terms().iter().all(|term| match term.atoms[..] {
            [Atom::Axis(_)] => term.coefficient.abs() < 1 << 20,
            [Atom::Sym(_)] => term.coefficient == 1,
            _ => false,
        });
        // Offsets wrap at 32 bits, which is harmless if they are small or the whole buffer is.
        let small = info.constant.is_some() && info.count().offset() < 1 << 30;
        if info.dtype.bytes() <= 4 && (near || small) {
            let (base, offsets) =
                if near { (placed - &varying, varying) } else { (Expr::ZERO, placed.clone()) };
            let (access, offsets) = (self.access(buffer, &base).masked(mask), self.lanes_of(&offsets));
            return self.fetch(buffer, Op::Gather(access, offsets), ty);
        }
        self.by_lanes(ty, |this, lane| {
            let (on, zero) = (this.is_on(mask, lane), this.cx.code.b.shared(Op::Const(0), ty.with_lanes(1)));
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
        buffer: graph::Value,
        position: &Expr,
        width: u8,
    ) {
        let placed = self.place(&mut points[0], position);
        let (ty, height) =
            (self.ty(self.compute.dtype(read), true), self.cx.code.b.index(points.len() as i64));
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

    /// Whether points are vectors outside folds too.
    pub fn stores_vectors(&self) -> bool {
        self.nest.schedule.vector.is_some_and(|vector| self.compute.axes.contains(&vector.axis))
    }

    /// Evaluates a store's value and address, and writes it.
    pub fn store(&mut self, point: &mut Point, store: &Store) {
        let Some(condition) = self.condition(point, &store.guards) else { return };
        if condition.lanes.is_none() && self.cx.code.b.as_int(condition.uniform) == Some(1) {
            return self.store_unguarded(point, store);
        }
        let mut inner = point.clone();
        let taken = self.restrict(&mut inner, condition);
        self.branch(taken, &[], |this| {
            this.store_unguarded(&mut inner, store);
            Vec::new()
        });
    }

    fn store_unguarded(&mut self, point: &mut Point, store: &Store) {
        let (value, placed) = self.value_and_address(point, store);
        self.write(store.target, &placed, point.mask, value);
    }

    /// What a store writes, and where.
    pub fn value_and_address(&mut self, point: &mut Point, store: &Store) -> (Value, Expr) {
        let (value, placed) =
            (self.value(point, store.value, self.stores_vectors()), self.place(point, &store.index[0]));
        let b = &mut self.cx.code.b;
        let bytes = if b.ty(value).elem == Elem::Bool {
            super::arithmetic::cast(b, DType::Bool, DType::U8, Elem::I32, value)
        } else {
            value
        };
        (bytes, placed)
    }

    pub fn write(&mut self, buffer: graph::Value, placed: &Expr, mask: Option<Value>, value: Value) {
        if !self.cx.code.b.ty(value).is_vector() {
            let access = self.access(buffer, placed);
            self.cx.code.b.store(access, value);
        } else if let Some((first, _)) = self.as_linear(placed).filter(|(_, step)| *step == 1) {
            let access = self.access(buffer, &first).masked(mask);
            self.cx.code.b.store(access, value);
        } else {
            for lane in 0..self.lanes {
                let (on, position) = (self.is_on(mask, lane), self.in_lane(placed, lane));
                self.branch(on, &[], |this| {
                    let element = this.cx.code.b.extract(value, lane);
                    this.write(buffer, &position, None, element);
                    Vec::new()
                });
            }
        }
    }
}

impl Tile<'_, '_> {
    /// Evaluates all stores of an update before it writes any, as they may read what the others overwrite.
    pub fn store_together(&mut self, point: &mut Point) {
        let mut pending = Vec::new();
        for store in &self.compute.stores {
            let Some(condition) = self.condition(point, &store.guards) else { continue };
            let mut inner = point.clone();
            let taken = self.restrict(&mut inner, condition);
            let dtype = self.compute.dtype(store.value);
            let ty = self.ty(if dtype == DType::Bool { DType::U8 } else { dtype }, self.stores_vectors());
            let zero = self.cx.code.b.shared(Op::Const(0), ty);
            // The scalars in the address are worked out here too, and handed on with the value.
            let indices: Vec<Scalar> = store
                .operands()
                .into_iter()
                .filter(|&scalar| store.index[0].any(&mut |atom| *atom == Atom::Scalar(scalar)))
                .collect();
            let blanks = indices.iter().map(|&scalar| self.ty(DType::I64, self.varies(scalar)));
            let blanks: Vec<Value> = blanks
                .collect::<Vec<_>>()
                .into_iter()
                .map(|ty| self.cx.code.b.int(ty, 0))
                .chain([zero])
                .collect();
            let mut results = self.branch(taken, &blanks, |this| {
                let (mut scope, mut values) = (inner.clone(), Vec::new());
                values.extend(
                    indices.iter().map(|&scalar| this.value(&mut scope, scalar, this.varies(scalar))),
                );
                values.push(this.value_and_address(&mut scope, store).0);
                values
            });
            let value = results.pop().unwrap_or(zero);
            indices
                .iter()
                .zip(results)
                .for_each(|(&scalar, result)| inner.set(scalar, self.varies(scalar), result));
            pending.push((store, taken, inner, value));
        }
        for (store, taken, mut inner, value) in pending {
            self.branch(taken, &[], |this| {
                let placed = this.place(&mut inner, &store.index[0]);
                this.write(store.target, &placed, inner.mask, value);
                Vec::new()
            });
        }
    }
}
