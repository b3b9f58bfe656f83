//! Expands the loads, stores and look-ups that a machine lacks.

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Type, Value};

use super::pieces::Form;
use super::{Legaliser, halves};

/// The one element that `lane` of a vector access touches.
fn element(access: Access, lane: u8) -> Access {
    Access::new(access.format, access.address, access.offset + i32::from(lane) * access.format.bytes() as i32)
}

impl Legaliser<'_> {
    /// The same access to plain bits, if the machine cannot convert its format.
    fn as_bits(&self, access: Access) -> Option<Access> {
        (!self.machine.converts(access.format)).then_some(Access { format: DType::U16, ..access })
    }

    /// The mask of `access`, if the machine cannot apply it or need not.
    fn mask_to_expand(&self, access: Access) -> Option<Value> {
        let legal = self.machine.masks(access.format);
        access.mask.filter(|&mask| !legal || self.b.as_bits(mask).is_some())
    }

    pub(super) fn load(&mut self, access: Access, ty: Type) -> Value {
        if let Some(raw) = self.as_bits(access) {
            let half = self.load(raw, ty.of(Elem::I32));
            return halves::widen(&mut self.b, half, access.format);
        }
        let Some(mask) = self.mask_to_expand(access) else { return self.b.op(Op::Load(access), ty) };
        let access = access.masked(None);
        let form = self.form_for_pieces(access, mask, ty);
        let zero = self.b.op(Op::Const(0), ty);
        let whole = |this: &mut Self| vec![this.b.op(Op::Load(access), ty)];
        let part = |this: &mut Self| match &form {
            Some(form) => vec![this.load_pieces(access, mask, form, ty)],
            None => this.each_lane(mask, vec![zero], |this, lane, vector| {
                vec![this.load_lane(vector[0], lane, element(access, lane))]
            }),
        };
        self.whole_or_part(mask, form.as_ref(), whole, part)[0]
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        if let Some(raw) = self.as_bits(access) {
            let half = halves::narrow(&mut self.b, value, access.format);
            return self.store(raw, half);
        }
        let Some(mask) = self.mask_to_expand(access) else { return self.b.store(access, value) };
        let access = access.masked(None);
        let form = self.form_for_pieces(access, mask, self.b.ty(value));
        let whole = |this: &mut Self| {
            this.b.store(access, value);
            Vec::new()
        };
        let part = |this: &mut Self| match &form {
            Some(form) => {
                this.store_pieces(access, mask, form, value);
                Vec::new()
            }
            None => this.each_lane(mask, Vec::new(), |this, lane, _| {
                let scalar = this.pinned(Op::Extract(value, lane), this.b.ty(value).lane_scalar());
                this.b.store(element(access, lane), scalar);
                Vec::new()
            }),
        };
        self.whole_or_part(mask, form.as_ref(), whole, part);
    }

    pub(super) fn load_splat(&mut self, access: Access, ty: Type) -> Value {
        if ty.is_vector() && access.format.bytes() == ty.elem.dtype().bytes() {
            return self.b.op(Op::LoadSplat(access), ty);
        }
        let scalar = self.load(access, ty.lane_scalar());
        if ty.is_vector() { self.b.op(Op::Splat(scalar), ty) } else { scalar }
    }

    pub(super) fn gather(&mut self, access: Access, index: Value) -> Value {
        if let Some(raw) = self.as_bits(access) {
            let half = self.gather(raw, index);
            return halves::widen(&mut self.b, half, access.format);
        }
        let lanes = self.b.ty(index).lanes;
        let access = access.masked(access.mask.filter(|&mask| self.b.as_bits(mask) != Some(1)));
        let zero = self.b.op(Op::Const(0), Type { elem: Elem::holding(access.format), lanes });
        let bytes = access.format.bytes();
        if self.machine.gather && lanes > 1 && bytes == 4 && self.mask_to_expand(access).is_none() {
            return self.b.op(Op::Gather(access, index), self.b.ty(zero));
        }
        let mask = access.mask.unwrap_or_else(|| self.b.int(Type::BOOL.with_lanes(lanes), 1));
        self.each_lane(mask, vec![zero], |this, lane, vector| {
            let index = this.extract(index, lane);
            let index = this.b.convert(index, Elem::I64);
            let distance = this.b.binary_imm(Binary::Mul, index, bytes as i64);
            let address = this.b.offset(access.address, distance);
            vec![this.load_lane(vector[0], lane, Access { address, mask: None, ..access })]
        })[0]
    }

    /// A shuffle if the indices are constant, or else a gather from a copy of `table` on the stack.
    pub(super) fn permute(&mut self, table: Value, index: Value) -> Value {
        let ty = self.b.ty(table);
        if let Some(picks) = self.b.as_lanes(index) {
            return self.b.shuffle(table, table, picks.into_iter().map(|pick| pick as u8 % ty.lanes));
        }
        let copy = self.scratch(ty.elem.dtype());
        self.b.store(copy, table);
        let index = self.b.binary_imm(Binary::And, index, i64::from(ty.lanes) - 1);
        self.gather(copy, index)
    }

    fn load_lane(&mut self, vector: Value, lane: u8, access: Access) -> Value {
        let ty = self.b.ty(vector);
        let scalar = self.b.load(access, 1);
        if ty.is_vector() { self.b.op(Op::Insert(vector, scalar, lane), ty) } else { scalar }
    }

    /// Takes `whole` when every lane of `mask` is on, as it is in most iterations of a masked loop.
    fn whole_or_part(
        &mut self,
        mask: Value,
        form: Option<&Form>,
        whole: impl FnOnce(&mut Self) -> Vec<Value>,
        part: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(lanes) = self.b.as_lanes(mask) {
            return if lanes.contains(&0) { part(self) } else { whole(self) };
        }
        let lanes = self.b.ty(mask).lanes;
        let (found, all) = match form {
            Some(&Form::First(count)) => (count, lanes.into()),
            _ => (self.b.mask_bits(mask), (u64::MAX >> (64 - lanes)) as i64),
        };
        let all = self.b.int(self.b.ty(found), all);
        let is_whole = self.pinned(Op::Compare(Cond::Eq, found, all), Type::BOOL);
        self.branch(is_whole, whole, part)
    }

    /// Passes `values` through `step` for each lane that is on in `mask`.
    fn each_lane(
        &mut self,
        mask: Value,
        values: Vec<Value>,
        step: impl Fn(&mut Self, u8, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        (0..self.b.ty(mask).lanes).fold(values, |values, lane| match self.constant_lane(mask, lane) {
            Some(0) => values,
            Some(_) => step(self, lane, &values),
            None => {
                // Hoisted, the test of each lane would take a register for the whole of a loop.
                let bits = self.b.op(Op::MaskBits(mask), Type::I32);
                let [zero, own] = [0, 1 << lane].map(|bits| self.b.int(Type::I32, bits));
                let bit = self.pinned(Op::Binary(Binary::And, bits, own), Type::I32);
                let is_on = self.pinned(Op::Compare(Cond::Ne, bit, zero), Type::BOOL);
                self.branch(is_on, |this| step(this, lane, &values), |_| values.clone())
            }
        })
    }

    pub(super) fn branch(
        &mut self,
        cond: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        self.b.begin_block();
        let yields = then(self);
        let then = self.b.end_block(yields);
        self.b.begin_block();
        let yields = otherwise(self);
        let otherwise = self.b.end_block(yields);
        self.b.join(cond, then, otherwise)
    }
}
