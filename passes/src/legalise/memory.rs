//! Expands the loads, stores and look-ups that a machine lacks.

use olc_ir::DType;
use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Type, Value};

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

    fn zero(&mut self, format: DType, lanes: u8) -> Value {
        self.b.op(Op::Const(0), Type { elem: Elem::holding(format), lanes })
    }

    pub(super) fn load(&mut self, access: Access, lanes: u8) -> Value {
        if let Some(raw) = self.as_bits(access) {
            let half = self.load(raw, lanes);
            return halves::widen(&mut self.b, half, access.format);
        }
        let Some(mask) = self.mask_to_expand(access) else { return self.b.load(access, lanes) };
        let zero = self.zero(access.format, lanes);
        let whole = |this: &mut Self| vec![this.b.load(access.masked(None), lanes)];
        let part = |this: &mut Self| {
            this.each_lane(mask, vec![zero], |this, lane, vector| {
                vec![this.load_lane(vector[0], lane, element(access, lane))]
            })
        };
        self.whole_or_part(mask, whole, part)[0]
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        if let Some(raw) = self.as_bits(access) {
            let half = halves::narrow(&mut self.b, value, access.format);
            return self.store(raw, half);
        }
        let Some(mask) = self.mask_to_expand(access) else { return self.b.store(access, value) };
        let whole = |this: &mut Self| {
            this.b.store(access.masked(None), value);
            Vec::new()
        };
        let part = |this: &mut Self| {
            this.each_lane(mask, Vec::new(), |this, lane, _| {
                let scalar = this.pinned(Op::Extract(value, lane), this.b.ty(value).with_lanes(1));
                this.b.store(element(access, lane), scalar);
                Vec::new()
            })
        };
        self.whole_or_part(mask, whole, part);
    }

    pub(super) fn load_splat(&mut self, access: Access, ty: Type) -> Value {
        if ty.is_vector() && access.format.bytes() >= 4 {
            return self.b.op(Op::LoadSplat(access), ty);
        }
        let scalar = self.load(access, 1);
        self.b.splat(scalar, ty.lanes)
    }

    pub(super) fn gather(&mut self, access: Access, index: Value) -> Value {
        if let Some(raw) = self.as_bits(access) {
            let half = self.gather(raw, index);
            return halves::widen(&mut self.b, half, access.format);
        }
        let lanes = self.b.ty(index).lanes;
        let access = access.masked(access.mask.filter(|&mask| self.b.as_bits(mask) != Some(1)));
        let zero = self.zero(access.format, lanes);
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
        if let Some(picks) = self.constant_lanes(index) {
            return self.b.shuffle(table, table, picks.into_iter().map(|pick| pick as u8 % ty.lanes));
        }
        let address = *self.scratch.get_or_insert_with(|| self.b.stack(u32::from(self.old.vector_bits) / 8));
        let copy = Access::new(ty.elem.dtype(), address, 0);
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
        whole: impl FnOnce(&mut Self) -> Vec<Value>,
        part: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(lanes) = self.constant_lanes(mask) {
            return if lanes.contains(&0) { part(self) } else { whole(self) };
        }
        let bits = self.b.op(Op::MaskBits(mask), Type::I32);
        let all = self.b.int(Type::I32, (1 << self.b.ty(mask).lanes) - 1);
        let is_whole = self.pinned(Op::Compare(Cond::Eq, bits, all), Type::BOOL);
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

    fn branch(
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
