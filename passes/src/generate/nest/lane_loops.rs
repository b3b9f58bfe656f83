//! Emits a loop over the lanes of a vector, for what they can only do one at a time.
//!
//! It serves where they are too many for each to get code of its own, as narrow ones are. The vector passes through the stack.

use olc_ir::kernel::{Access, Binary, Cond, Elem, Op, Type, Value};
use olc_ir::{DType, Expr};

use super::tile::Tile;
use crate::generate::index::Code;

impl Tile<'_, '_> {
    pub fn has_narrow_lanes(&self) -> bool {
        self.lanes > 1 && self.ty(DType::U8, true).elem.is_narrow()
    }

    /// The place of a vector on the stack.
    fn spare_vector(&mut self, ty: Type) -> Access {
        let bytes = u32::from(ty.lanes) * ty.elem.dtype().bytes() as u32;
        Access::new(ty.elem.dtype(), self.cx.code.b.shared_stack("lanes", bytes), 0)
    }

    /// Runs `body` for each lane that is on, with `placed` in that lane and its place in `vector`.
    fn each_lane(
        &mut self,
        mask: Option<Value>,
        placed: &Expr,
        vector: Access,
        body: impl FnOnce(&mut Self, Expr, Access),
    ) {
        let lanes = i64::from(self.lanes);
        let code = &mut self.cx.code;
        let bits = mask.map(|mask| code.b.mask_bits(mask)).map(|bits| code.b.convert(bits, Elem::I64));
        let [start, end] = [0, lanes].map(|end| code.b.index(end));
        let (index, open) = code.b.begin_for(start, end, 1, &[]);
        let lane = code.variable(index, &lanes.into());
        let bits = bits.unwrap_or_else(|| code.b.index(-1));
        let shifted = if mask.is_some() { code.b.binary(Binary::UShr, bits, index) } else { bits };
        let bit = code.b.binary_imm(Binary::And, shifted, 1);
        let is_on = code.b.compare_imm(Cond::Ne, bit, 0);
        let element = code.access(vector.address, &lane, vector.format);
        self.branch(is_on, &[], |this| {
            body(this, placed.at(Code::lane(), &lane), element);
            Vec::new()
        });
        self.cx.code.b.end_for(open, Vec::new());
    }

    /// A vector of what `element` gives for `placed` in each lane that is on, and zero in the others. For narrow lanes,
    /// that is an `I32`.
    pub fn collect_lanes(
        &mut self,
        mask: Option<Value>,
        placed: &Expr,
        ty: Type,
        element: impl FnOnce(&mut Self, Expr) -> Value,
    ) -> Value {
        let vector = self.spare_vector(ty);
        let zero = self.cx.code.b.shared(Op::Const(0), ty);
        self.cx.code.b.store(vector, zero);
        self.each_lane(mask, placed, vector, |this, position, place| {
            let value = element(this, position);
            this.cx.code.b.store(place, value);
        });
        self.cx.code.b.op(Op::Load(vector), ty)
    }

    /// Hands `take` each lane of `value` that is on, as an `I32`, with `placed` in that lane.
    pub fn scatter_lanes(
        &mut self,
        mask: Option<Value>,
        placed: &Expr,
        value: Value,
        take: impl FnOnce(&mut Self, Expr, Value),
    ) {
        let vector = self.spare_vector(self.cx.code.b.ty(value));
        self.cx.code.b.store(vector, value);
        self.each_lane(mask, placed, vector, |this, position, place| {
            let element = this.cx.code.b.load(place, 1);
            take(this, position, element);
        });
    }
}
