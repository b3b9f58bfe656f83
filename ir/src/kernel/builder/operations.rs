//! A method for each common operation, which works out the type of its result.

use super::Builder;
use crate::kernel::{Access, Binary, Blocks, ByteOp, Cond, Elem, Op, Saturate, Stmt, Type, Unary, Value};

impl Builder {
    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.op(Op::Unary(op, a), self.ty(a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(Op::Binary(op, a, b), self.ty(a))
    }

    /// An integer operation with a constant on the right.
    pub fn binary_imm(&mut self, op: Binary, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.binary(op, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Mul, a, b)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.op(Op::Fma(a, b, c), self.ty(a))
    }

    pub fn bytes(&mut self, op: ByteOp, a: Value, b: Value) -> Value {
        self.op(Op::Bytes(op, a, b), self.ty(a))
    }

    pub fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        self.op(Op::Compare(cond, a, b), self.ty(a).of(Elem::Bool))
    }

    /// An integer comparison with a constant on the right.
    pub fn compare_imm(&mut self, cond: Cond, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a), b);
        self.compare(cond, a, b)
    }

    pub fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.op(Op::Select(cond, a, b), self.ty(a))
    }

    pub fn convert(&mut self, a: Value, to: Elem) -> Value {
        self.op(Op::Convert(a), self.ty(a).of(to))
    }

    pub fn bitcast(&mut self, a: Value, to: Elem) -> Value {
        self.op(Op::Bitcast(a), self.ty(a).of(to))
    }

    /// The bits of a vector as lanes of `elem`, however many that makes.
    pub fn reinterpret(&mut self, vector: Value, elem: Elem) -> Value {
        self.op(Op::Bitcast(vector), self.ty(vector).reinterpreted(elem))
    }

    pub fn narrow(&mut self, saturate: Saturate, a: Value, b: Value) -> Value {
        let wide = self.ty(a);
        self.op(Op::Narrow(saturate, a, b), wide.reinterpreted(Elem::int_of(wide.elem.dtype().bytes() / 2)))
    }

    pub fn widen(&mut self, vector: Value, high: bool, signed: bool) -> Value {
        let narrow = self.ty(vector);
        let wide = narrow.reinterpreted(Elem::int_of(2 * narrow.elem.dtype().bytes()));
        self.op(Op::Widen { vector, high, signed }, wide)
    }

    /// `a` with `lanes` lanes: itself if it has them already, or else a scalar repeated.
    pub fn splat(&mut self, a: Value, lanes: u8) -> Value {
        let ty = self.ty(a);
        if ty.lanes == lanes { a } else { self.op(Op::Splat(a), ty.with_lanes(lanes)) }
    }

    pub fn extract(&mut self, a: Value, lane: u8) -> Value {
        self.op(Op::Extract(a, lane), self.ty(a).lane_scalar())
    }

    pub fn shuffle(&mut self, a: Value, b: Value, lanes: impl IntoIterator<Item = u8>) -> Value {
        self.op(Op::Shuffle(a, b, lanes.into_iter().collect()), self.ty(a))
    }

    pub fn mask_bits(&mut self, mask: Value) -> Value {
        self.op(Op::MaskBits(mask), self.ty(mask).mask_bits())
    }

    pub fn null(&mut self) -> Value {
        self.shared(Op::Const(0), Type::PTR)
    }

    pub fn is_null(&mut self, pointer: Value) -> Value {
        let null = self.null();
        self.compare(Cond::Eq, pointer, null)
    }

    pub fn is_not_null(&mut self, pointer: Value) -> Value {
        let null = self.null();
        self.compare(Cond::Ne, pointer, null)
    }

    pub fn offset(&mut self, pointer: Value, bytes: Value) -> Value {
        self.op(Op::Offset(pointer, bytes), Type::PTR)
    }

    pub fn offset_imm(&mut self, pointer: Value, bytes: i64) -> Value {
        let bytes = self.index(bytes);
        self.offset(pointer, bytes)
    }

    pub fn pointer_to_int(&mut self, pointer: Value) -> Value {
        self.op(Op::PointerToInt(pointer), Type::I64)
    }

    pub fn int_to_pointer(&mut self, address: Value) -> Value {
        self.op(Op::IntToPointer(address), Type::PTR)
    }

    pub fn load_pointer(&mut self, address: Value, offset: i32) -> Value {
        self.op(Op::LoadPointer { address, offset }, Type::PTR)
    }

    pub fn store_pointer(&mut self, address: Value, offset: i32, value: Value) {
        self.push(Stmt::StorePointer { address, offset, value });
    }

    pub fn load(&mut self, access: Access, lanes: u8) -> Value {
        self.op(Op::Load(access), Type { elem: Elem::holding(access.format), lanes })
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Stmt::Store(access, value));
    }

    /// A [shared](Self::shared) load of `bytes` into each block of a vector. Only the accesses' places count.
    pub fn load_blocks(&mut self, places: &[Access], bytes: u8, ty: Type) -> Value {
        self.shared(Op::LoadBlocks(Blocks::new(places, bytes)), ty)
    }

    /// Stores the first `bytes` of each block of a vector. Only the accesses' places count.
    pub fn store_blocks(&mut self, places: &[Access], bytes: u8, value: Value) {
        self.push(Stmt::StoreBlocks(Blocks::new(places, bytes), value));
    }
}
