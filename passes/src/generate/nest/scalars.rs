//! Emits the value of a scalar at one point of a register tile.

use cranelift_entity::SecondaryMap;
use olc_ir::kernel::{Access, Cond, Op, Type, Value};
use olc_ir::scalar::{self, Scalar};
use olc_ir::{DType, Expr, plan};

use super::tile::{Point, Tile};
use crate::generate::{arithmetic, status, strings};

impl Tile<'_, '_> {
    /// A scalar's value at a point: a vector if asked for, which it must be if it varies.
    pub fn value(&mut self, point: &mut Point, scalar: Scalar, vector: bool) -> Value {
        let vector = vector && self.lanes > 1;
        if let Some(value) = point.values[scalar][usize::from(vector)] {
            return value;
        }
        let (op, dtype) = &self.body.scalars[scalar];
        let ty = self.ty(*dtype, vector);
        // Vector code is no slower than scalar code and a broadcast, if its operands fit the same lanes.
        let whole = |operand: Scalar| self.body.dtype(operand) == *dtype;
        let spreads = match op {
            plan::Op::Const(_) | plan::Op::Word(_) => true,
            plan::Op::Read(..) => {
                let fills_lane =
                    dtype.bytes() == 4 || (ty.elem.is_narrow() && dtype.bits() == ty.elem.dtype().bits());
                (dtype.is_float() || fills_lane) && !point.has(scalar)
            }
            plan::Op::Unary(..) | plan::Op::Binary(..) => {
                dtype.is_float() && op.operands().into_iter().all(whole) && !point.has(scalar)
            }
            _ => false,
        };
        let value = if vector && !self.varies(scalar) && !spreads {
            let uniform = self.value(point, scalar, false);
            let fitted =
                if *dtype == DType::I64 { self.cx.code.b.convert(uniform, ty.elem) } else { uniform };
            self.cx.code.b.op(Op::Splat(fitted), ty)
        } else {
            self.operation(point, scalar, ty)
        };
        point.set(scalar, vector, value);
        value
    }

    fn operation(&mut self, point: &mut Point, scalar: Scalar, ty: Type) -> Value {
        let body = self.body;
        let vector = ty.is_vector();
        let machine = self.cx.machine;
        let dtype = body.dtype(scalar);
        match *body.op(scalar) {
            plan::Op::Const(number) => arithmetic::constant(&mut self.cx.code.b, ty, number),
            plan::Op::Index(ref expr) => {
                let placed = self.place(point, expr);
                if vector { self.lanes_of(&placed) } else { self.cx.code.value(&placed) }
            }
            plan::Op::Read(buffer, ref index) => {
                let held = self.ty(if dtype == DType::Bool { DType::U8 } else { dtype }, vector);
                let value = self.load(point, scalar, buffer, index, held);
                if dtype == DType::Bool { self.cx.code.b.compare_imm(Cond::Ne, value, 0) } else { value }
            }
            // Only its low bits are used, so it need not be wrapped.
            plan::Op::Binary(
                op @ (scalar::Binary::Add | scalar::Binary::Sub | scalar::Binary::Mul),
                a,
                b,
            ) if dtype.is_integer() && !self.exact[scalar] => {
                let [x, y] = [a, b].map(|operand| self.value(point, operand, vector));
                arithmetic::binary(&mut self.cx.code.b, machine, op, ty.elem.dtype(), x, y)
            }
            plan::Op::Cast(a) if !self.exact[scalar] && self.are_held_alike([a, scalar]) => {
                self.value(point, a, vector)
            }
            plan::Op::Unary(op, a) => {
                let a = self.value(point, a, vector);
                arithmetic::unary(&mut self.cx.code.b, machine, op, dtype, a)
            }
            plan::Op::Binary(op, a, b) => self.multiply_add(point, op, [a, b], vector).unwrap_or_else(|| {
                let [x, y] = [a, b].map(|operand| self.value(point, operand, vector));
                arithmetic::binary(&mut self.cx.code.b, machine, op, body.dtype(a), x, y)
            }),
            plan::Op::Select(cond, a, b) => {
                let [cond, a, b] = [cond, a, b].map(|operand| self.value(point, operand, vector));
                self.cx.code.b.select(cond, a, b)
            }
            plan::Op::Cast(a) => {
                let x = self.value(point, a, vector);
                arithmetic::cast(&mut self.cx.code.b, body.dtype(a), dtype, ty.elem, x)
            }
            plan::Op::Bitcast(a) => {
                let x = self.value(point, a, vector);
                arithmetic::bitcast(&mut self.cx.code.b, body.dtype(a), dtype, x)
            }
            plan::Op::Word(bytes) => self.word(point, bytes, ty),
            plan::Op::TextLength(a) => {
                let address = self.value(point, a, false);
                strings::length(&mut self.cx.code.b, address)
            }
            plan::Op::TextHash(a) => {
                let address = self.value(point, a, false);
                strings::hash(&mut self.cx.code.b, address)
            }
            plan::Op::TextByte(a) => {
                let address = self.value(point, a, false);
                strings::byte(&mut self.cx.code.b, address)
            }
            plan::Op::CompareText(a, b) => {
                let addresses = [a, b].map(|operand| self.value(point, operand, false));
                strings::compare(&mut self.cx.code.b, addresses)
            }
            plan::Op::When { ref guards, then, otherwise } => {
                self.when(point, guards, [then, otherwise], vector)
            }
            plan::Op::Checked { index, ref limit, failure } => {
                let index = self.value(point, index, vector);
                let limit = self.place(point, limit);
                self.checked(point, index, &limit, status::of_failure(failure))
            }
            plan::Op::Fold(_) => {
                self.fold(std::slice::from_mut(point), scalar);
                point.get(scalar).expect("it has just been set")
            }
            plan::Op::State(_) => unreachable!("its recurrence sets it"),
        }
    }

    /// Whether they are integers whose lanes differ only in their high bits.
    fn are_held_alike(&self, scalars: [Scalar; 2]) -> bool {
        scalars
            .iter()
            .map(|&scalar| self.body.dtype(scalar))
            .all(|dtype| dtype.is_integer() && dtype.bytes() <= 4)
    }

    /// The factors of a product of floats that has one use, if the machine can add it with no rounding between.
    pub fn fusable_product(&self, product: Scalar) -> Option<[Scalar; 2]> {
        let plan::Op::Binary(scalar::Binary::Mul, a, b) = *self.body.op(product) else { return None };
        (self.cx.machine.fma && self.body.dtype(product).is_float() && self.uses[product] == 1)
            .then_some([a, b])
    }

    /// A sum of which one side is a product that nothing else uses, with one rounding.
    fn multiply_add(
        &mut self,
        point: &mut Point,
        op: scalar::Binary,
        sides: [Scalar; 2],
        vector: bool,
    ) -> Option<Value> {
        if op != scalar::Binary::Add {
            return None;
        }
        let ([a, b], addend) = [(sides[0], sides[1]), (sides[1], sides[0])]
            .into_iter()
            .find_map(|(product, addend)| Some((self.fusable_product(product)?, addend)))?;
        let [a, b, c] = [a, b, addend].map(|operand| self.value(point, operand, vector));
        Some(self.cx.code.b.fma(a, b, c))
    }

    fn when(
        &mut self,
        point: &mut Point,
        guards: &[Expr],
        [then, otherwise]: [Scalar; 2],
        vector: bool,
    ) -> Value {
        let Some(condition) = self.condition(point, guards) else {
            return self.value(point, otherwise, vector);
        };
        if condition.lanes.is_none() && self.cx.code.b.as_int(condition.uniform) == Some(1) {
            return self.value(point, then, vector);
        }
        let otherwise = self.value(point, otherwise, vector);
        let mut inner = point.clone();
        let harmless = point.has(then) || matches!(self.body.op(then), plan::Op::Const(_));
        let taken = if harmless { condition.uniform } else { self.restrict(&mut inner, condition) };
        self.branch(taken, &[otherwise], |this| {
            let then = this.value(&mut inner, then, vector);
            vec![condition.lanes.map_or(then, |lanes| this.cx.code.b.select(lanes, then, otherwise))]
        })[0]
    }

    fn checked(&mut self, point: &Point, index: Value, limit: &Expr, status: i64) -> Value {
        let ty = self.cx.code.b.ty(index);
        let limit =
            if ty.is_vector() { self.lanes_of(&limit.at_most(i32::MAX)) } else { self.cx.code.value(limit) };
        let mut bad = self.cx.code.b.compare(Cond::ULe, limit, index);
        let zero = self.cx.code.b.int(ty, 0);
        let safe = self.cx.code.b.select(bad, zero, index);
        if ty.is_vector() {
            bad = self.intersect(point.mask, bad);
            bad = self.any(bad);
        }
        let address = self.cx.status.expect("a kernel with checks has a status");
        self.cx.code.b.when(bad, |b| {
            let status = b.int(Type::I32, status);
            b.store(Access::new(DType::I32, address, 0), status);
        });
        safe
    }

    /// Works out, for all points together, the folds that `roots` need whatever the guards say.
    pub fn prepare(&mut self, points: &mut [Point], roots: impl IntoIterator<Item = Scalar>) -> Vec<Scalar> {
        let needed = self.unconditional(roots);
        let folds: Vec<Scalar> = self
            .body
            .folds()
            .map(|(scalar, _)| scalar)
            .filter(|&scalar| needed[scalar] && !points[0].has(scalar))
            .collect();
        folds.iter().for_each(|&fold| self.fold(points, fold));
        folds
    }

    /// Marks the scalars that `roots` evaluate outside any fold or guard.
    pub fn unconditional(&self, roots: impl IntoIterator<Item = Scalar>) -> SecondaryMap<Scalar, bool> {
        let mut needed = SecondaryMap::new();
        roots.into_iter().for_each(|root| needed[root] = true);
        for (scalar, (op, _)) in self.body.scalars.iter().rev() {
            match op {
                _ if !needed[scalar] => {}
                plan::Op::Fold(_) => {}
                plan::Op::When { guards, otherwise, .. }
                    if !guards.iter().all(|guard| self.assumed.contains(guard)) =>
                {
                    needed[*otherwise] = true
                }
                _ => op.operands().into_iter().for_each(|operand| needed[operand] = true),
            }
        }
        needed
    }
}
