//! Selects instructions for a function, one operation at a time and in order.
//!
//! An operation is lowered where it stands even if its users then fold it into an operand of their
//! own. [`Body::remove_unused`] drops what that leaves behind.

mod blocks;
mod bytes;
mod control;
mod divide;
mod float;
mod integer;
mod lanes;
mod mask;
mod memory;
mod operands;
mod scalar;
mod shuffle;
mod shuffle_bytes;

use iced_x86::Mnemonic;
use olc_ir::kernel::{Access, Binary, Elem, Function, Op, Saturate, Type, Value};
use olc_ir::{DType, Machine};
use rustc_hash::FxHashMap;

use super::inst::{Arg, Body, Inst, Reg, Shape};
use crate::backend::{Definitions, Slots, Usage};
use crate::error::{Error, Result};
use crate::regalloc::Purpose;
use crate::x86::convention::Convention;
use crate::x86::forms::WriteMask;

/// How a pointer lies in memory.
const POINTER: DType = DType::U64;

pub fn lower(function: &Function, machine: &Machine, convention: Convention) -> Result<Body> {
    let slots = Slots::of(function)?;
    let vector_bytes = (function.vector_bits / 8) as u8;
    let mut lowering = Lowering {
        machine,
        avx512: machine.mask_registers,
        vector: Shape::vector(vector_bytes),
        usage: Usage::of(function),
        values: Definitions::new(function),
        pooled: FxHashMap::default(),
        body: Body::new(vector_bytes, slots.bytes),
        slots,
    };
    lowering.function_body(convention)?;
    Ok(lowering.body)
}

struct Lowering<'a> {
    machine: &'a Machine,
    avx512: bool,
    /// The register that holds one whole vector.
    vector: Shape,
    usage: Usage,
    slots: Slots,
    values: Definitions<'a, Reg>,
    pooled: FxHashMap<Vec<u8>, i32>,
    body: Body,
}

impl<'a> Lowering<'a> {
    fn define(&mut self, value: Value, op: &'a Op) -> Result<()> {
        self.values.bind(value, Some(op), None);
        if !matches!(op, Op::Const(_) | Op::Lanes(_)) && self.frame_offset(value).is_none() {
            let reg = self.op(value, op)?;
            self.values.bind(value, Some(op), Some(reg));
        }
        Ok(())
    }

    fn op(&mut self, result: Value, op: &Op) -> Result<Reg> {
        let ty = self.ty(result);
        let is_mask = ty.is_vector() && ty.elem == Elem::Bool;
        Ok(match *op {
            Op::Unary(op, a) if ty.elem.is_float() => self.float_unary(op, a)?,
            Op::Unary(_, a) if is_mask => self.mask_not(a),
            Op::Unary(op, a) if ty.is_vector() => self.integer_unary(op, a)?,
            Op::Unary(op, a) => self.scalar_unary(op, a)?,
            Op::Binary(op, a, b) if ty.elem.is_float() => self.float_binary(op, a, b)?,
            Op::Binary(op, a, b) if is_mask => self.mask_binary(op, a, b)?,
            Op::Binary(op, a, b) if ty.is_vector() => self.integer_binary(op, a, b)?,
            Op::Binary(op, a, b) => self.scalar_binary(op, a, b)?,
            Op::Fma(a, b, c) => self.fma(result, a, b, c),
            Op::Dot(kind, sum, a, b) => self.dot(kind, sum, a, b)?,
            Op::Bytes(op, a, b) => self.bytes(op, a, b),
            Op::Compare(cond, a, b) if is_mask => self.compare_lanes(cond, a, b),
            Op::Compare(cond, a, b) => self.scalar_compare(cond, a, b),
            Op::Select(cond, a, b) if ty.is_vector() || ty.elem.is_float() => self.blend(cond, a, b),
            Op::Select(cond, a, b) => self.scalar_select(cond, a, b),
            Op::Convert(a) => self.convert(a, ty),
            Op::PackBytes(Saturate::Unsigned, vectors) => self.pack_bytes(vectors),
            Op::Narrow(saturate, a, b) => self.narrow(saturate, a, b),
            Op::Widen { vector, high, signed } => self.widen(vector, high, signed),
            Op::Bitcast(a) => self.bitcast(a, ty),
            Op::Splat(a) if is_mask => self.splat_bool(a, ty),
            Op::Splat(a) => self.splat(a, ty),
            Op::Extract(a, lane) if ty == Type::BOOL => self.extract_bool(a, lane),
            Op::Extract(a, lane) => self.extract(a, lane),
            Op::Insert(vector, scalar, lane) => self.insert(vector, scalar, lane),
            Op::Shuffle(a, b, ref lanes) => self.shuffle(a, b, lanes),
            Op::Permute(a, indices) => self.binary(Mnemonic::Vpermps, indices, a),
            Op::MaskBits(mask) => self.mask_bits(mask),
            Op::FirstLanes(count) => self.first_lanes(count, ty),
            Op::Offset(pointer, bytes) => self.scalar_binary(Binary::Add, pointer, bytes)?,
            Op::PointerToInt(a) | Op::IntToPointer(a) => self.reg(a),
            Op::LoadPointer { address, offset } => self.load(Access::new(POINTER, address, offset), ty)?,
            Op::Load(access) => self.load(access, ty)?,
            Op::LoadSplat(access) => self.load_splat(access, ty)?,
            Op::LoadBlocks(ref blocks) => self.load_blocks(blocks),
            Op::Gather(access, indices) => self.gather(access, indices)?,
            _ => return Err(Error::not_legal(op)),
        })
    }

    fn ty(&self, value: Value) -> Type {
        self.values.function.types[value]
    }

    /// A scalar `Bool` is 0 or 1 in 32 bits. Mask bits past the last lane are arbitrary.
    fn shape(&self, ty: Type) -> Shape {
        match (ty.elem, ty.is_vector()) {
            (Elem::Bool, true) if self.avx512 => Shape::mask(ty.lanes),
            (_, true) => self.vector,
            (Elem::Bool | Elem::I8 | Elem::I16 | Elem::I32, false) => Shape::R32,
            (Elem::I64 | Elem::Ptr, false) => Shape::R64,
            (Elem::F32 | Elem::F64, false) => Shape::XMM,
        }
    }

    fn lane_bytes(&self, ty: Type) -> u8 {
        if ty.is_vector() { self.vector.bytes / ty.lanes } else { ty.elem.dtype().bytes() as u8 }
    }

    /// Picks among the forms of an instruction for lanes of 1, 2, 4 and 8 bytes, as far as it has them.
    fn lane_form<const N: usize>(&self, ty: Type, forms: [Mnemonic; N]) -> Mnemonic {
        forms[self.lane_bytes(ty).ilog2() as usize]
    }

    fn fresh(&mut self, Shape { class, bytes }: Shape) -> Reg {
        Reg { vreg: self.body.fresh(class), bytes }
    }

    fn push(&mut self, purpose: Purpose, mnemonic: Mnemonic, args: impl IntoIterator<Item = Arg>) {
        let inst = Inst { mnemonic, args: args.into_iter().collect(), mask: None, purpose };
        self.insts().push(inst);
    }

    fn insts(&mut self) -> &mut Vec<Inst> {
        &mut self.body.blocks.last_mut().expect("a block is open").insts
    }

    /// Gives the last instruction a write mask.
    fn guard(&mut self, register: Reg, zeroing: bool) {
        self.insts().last_mut().expect("an instruction precedes").mask =
            Some(WriteMask { register, zeroing });
    }

    /// Adds an instruction whose first operand is a new register.
    fn compute(&mut self, mnemonic: Mnemonic, shape: Shape, inputs: &[Arg]) -> Reg {
        let def = self.fresh(shape);
        self.push(Purpose::Value, mnemonic, [Arg::Def(def)].into_iter().chain(inputs.iter().copied()));
        def
    }

    /// Adds an instruction that overwrites its first operand, which is copied if it is still needed.
    fn update(&mut self, mnemonic: Mnemonic, from: Reg, inputs: &[Arg]) -> Reg {
        let def = self.fresh(from.shape());
        self.push(
            Purpose::Value,
            mnemonic,
            [Arg::Update { def, from }].into_iter().chain(inputs.iter().copied()),
        );
        def
    }

    /// Adds a three-operand instruction whose result is shaped like its first input.
    fn combine(&mut self, mnemonic: Mnemonic, a: Reg, b: impl Into<Arg>) -> Reg {
        self.compute(mnemonic, a.shape(), &[a.into(), b.into()])
    }

    fn binary(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Reg {
        let a = self.reg(a);
        let b = self.source(mnemonic, b);
        self.combine(mnemonic, a, b)
    }

    fn commutative(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Reg {
        let (a, b) = self.memory_last(a, b);
        self.binary(mnemonic, a, b)
    }
}
