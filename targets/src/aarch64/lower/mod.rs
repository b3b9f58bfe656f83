//! Selects instructions for a function, one operation at a time and in order.
//!
//! An operation is lowered where it stands even if its users then fold it into an instruction of their own.
//! [`Body::remove_unused`] drops what that leaves behind.

mod addresses;
mod channels;
mod control;
mod float;
mod integer;
mod lanes;
mod mask;
mod memory;
mod operands;
mod products;
mod scalar;
mod shuffle;
mod widening;

use olc_ir::kernel::{Access, Binary, ByteOp, Elem, Function, Op, Type, Value};
use olc_ir::{DType, Machine};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::addresses::Anchors;
use self::channels::LoadedChannels;
use self::products::Factors;
use self::widening::Half;
use super::constants::Constants;
use super::encode::Mode;
use super::features::Feature;
use super::forms::syntax::Piece;
use super::forms::{Form, Size};
use super::inst::{Body, Inst};
use crate::backend::{Definitions, Slots, Usage};
use crate::error::{Error, Result};
use crate::regalloc::{Mention, Mentions, Purpose, Role, VReg};

/// How a pointer lies in memory.
const POINTER: DType = DType::U64;

/// The vector instructions that a function is compiled to.
#[derive(Clone, Copy)]
pub struct Unit {
    pub is_sve: bool,
    /// A function's vectors may take just the start of each SVE register.
    pub register_bytes: usize,
    has_dot_product: bool,
}

impl Unit {
    pub fn new(machine: &Machine, features: &[Feature]) -> Self {
        let register_bytes = machine.lanes(1);
        let is_sve = register_bytes > ByteOp::BLOCK;
        Self { is_sve, register_bytes, has_dot_product: is_sve || features.contains(&Feature::DotProduct) }
    }
}

pub struct Lowered {
    pub body: Body,
    pub constants: Constants,
}

pub fn lower(function: &Function, unit: Unit) -> Result<Lowered> {
    let slots = Slots::of(function)?;
    let usage = Usage::of(function);
    let mut lowering = Lowering {
        unit,
        vector_bytes: usize::from(function.vector_bits / 8),
        factors: Factors::of(function, &usage, unit),
        usage,
        values: Definitions::new(function),
        constants: Constants::default(),
        anchors: Anchors::default(),
        channels: LoadedChannels::default(),
        halves: FxHashMap::default(),
        body: Body::new(unit.register_bytes as u8, slots.bytes),
        slots,
    };
    lowering.function_body()?;
    Ok(Lowered { body: lowering.body, constants: lowering.constants })
}

/// A scalar `Bool` is 0 or 1 in a `w` register, and the high half of that is arbitrary. NEON's masks are vectors with
/// all ones in a lane that is on. In SVE's predicates only the first bit of each lane counts, and those past the
/// function's vectors are off.
struct Lowering<'a> {
    unit: Unit,
    /// The size of the function's vectors.
    vector_bytes: usize,
    usage: Usage,
    factors: Factors,
    slots: Slots,
    values: Definitions<'a, VReg>,
    constants: Constants,
    anchors: Anchors,
    channels: LoadedChannels,
    /// What NEON extended to fill each of these registers.
    halves: FxHashMap<VReg, Half>,
    body: Body,
}

impl<'a> Lowering<'a> {
    fn define(&mut self, value: Value, op: &'a Op) -> Result<()> {
        let is_constant = matches!(op, Op::Const(_) | Op::Lanes(_) | Op::StackAddress(_));
        let reg = if is_constant { None } else { Some(self.op(value, op)?) };
        self.values.bind(value, Some(op), reg);
        Ok(())
    }

    fn op(&mut self, result: Value, op: &Op) -> Result<VReg> {
        let ty = self.ty(result);
        let is_mask = ty.is_vector() && ty.elem == Elem::Bool;
        Ok(match *op {
            _ if let Some(product) = self.product_by_lane(op) => product,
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
            Op::Matrix(kind, sum, a, b) => self.matrix(kind, sum, a, b)?,
            Op::Bytes(op, a, b) => self.bytes(op, a, b),
            Op::Compare(cond, a, b) if is_mask => self.compare_lanes(cond, a, b),
            Op::Compare(cond, a, b) => self.scalar_compare(cond, a, b),
            Op::Select(cond, a, b) if let Some(extreme) = self.extreme_with_nan(cond, a, b) => extreme,
            Op::Select(cond, a, b) if ty.is_vector() => self.select_lanes(cond, a, b),
            Op::Select(cond, a, b) => self.scalar_select(cond, a, b),
            Op::Convert(a) => self.convert(a, ty),
            Op::PackBytes(saturate, vectors) => self.pack_bytes(saturate, vectors),
            Op::Narrow(saturate, a, b) => self.narrow(saturate, a, b),
            Op::Widen { vector, high, signed } => self.widen(vector, high, signed),
            Op::Bitcast(a) => self.bitcast(a, ty),
            Op::Splat(a) if is_mask => self.splat_bool(a, ty),
            Op::Splat(a) => self.splat(a, ty),
            Op::Extract(a, lane) => self.extract(a, lane),
            Op::Insert(vector, scalar, lane) => self.insert(vector, scalar, lane),
            Op::Shuffle(a, b, ref lanes) => self.shuffle(a, b, lanes),
            Op::Permute(a, indices) => self.permute(a, indices),
            Op::MaskBits(mask) => self.mask_bits(mask),
            Op::FirstLanes(count) => self.first_lanes(count, ty),
            Op::Offset(pointer, bytes) => self.scalar_binary(Binary::Add, pointer, bytes)?,
            Op::PointerToInt(a) | Op::IntToPointer(a) => self.reg(a),
            Op::LoadPointer { address, offset } => self.load(Access::new(POINTER, address, offset), ty),
            Op::Load(access) => self.load(access, ty),
            Op::LoadSplat(access) => self.load_splat(result, access),
            Op::LoadChannel(access, channel) => self.load_channel(access, channel, ty),
            Op::LoadBlocks(ref blocks) => self.load_blocks(blocks),
            Op::Gather(access, indices) => self.gather(access, indices),
            _ => return Err(Error::not_legal(op)),
        })
    }

    fn ty(&self, value: Value) -> Type {
        self.values.function.types[value]
    }

    /// That of a lane, or of a scalar.
    fn size(&self, ty: Type) -> Size {
        match ty.elem {
            _ if ty.is_vector() => Size::of(self.vector_bytes / usize::from(ty.lanes)),
            Elem::Bool => Size::S,
            elem => Size::of(elem.dtype().bytes()),
        }
    }

    fn size_of(&self, value: Value) -> Size {
        self.size(self.ty(value))
    }

    fn pick(&self, neon: Form, sve: Form) -> Form {
        if self.unit.is_sve { sve } else { neon }
    }

    fn insts(&mut self) -> &mut Vec<Inst> {
        &mut self.body.blocks.last_mut().expect("a block is open").insts
    }

    fn last(&mut self) -> &mut Inst {
        self.insts().last_mut().expect("an instruction precedes")
    }

    /// Adds an instruction that reads `inputs`, in the order of its text, and returns the new registers that it
    /// writes. One that it overwrites is copied if it is still needed.
    fn push(&mut self, form: Form, size: Size, inputs: &[VReg], immediates: &[i64]) -> SmallVec<[VReg; 4]> {
        let mut registers = Mentions::new();
        let mut inputs = inputs.iter().copied();
        let mut input = || inputs.next().expect("each register that is read is given");
        let mut mode = Mode::Offset;
        for piece in form.pieces() {
            let is_named_again = registers.iter().any(|mention| mention.role == Role::Updated);
            let mut add = |vreg, role| registers.push(Mention { vreg, role });
            match piece {
                Piece::Register(own) if own.is_updated() && is_named_again => {}
                Piece::Register(own) if own.is_updated() => {
                    add(input(), Role::Overwritten);
                    add(self.body.fresh(own.class()), Role::Updated);
                }
                Piece::Register(own) if own.is_written() => {
                    add(self.body.fresh(own.class()), own.list_position.map_or(Role::Def, Role::DefInList));
                }
                Piece::Register(own) => add(input(), own.list_position.map_or(Role::Use, Role::UseInList)),
                Piece::Address { .. } => add(input(), Role::Use),
                Piece::AllLanes => add(self.all_lanes(), Role::Use),
                Piece::Text(_) | Piece::Lanes(_) | Piece::Immediate(_) => {}
            }
        }
        // An address comes last, so what is left is its index.
        if let Some(vreg) = inputs.next() {
            registers.push(Mention { vreg, role: Role::Use });
            mode = Mode::Indexed;
        }
        let inst =
            Inst { form, size, registers, immediates: immediates.into(), mode, purpose: Purpose::Value };
        let written: SmallVec<[VReg; 4]> = inst.defined().collect();
        self.insts()
            .push(Inst { purpose: if written.is_empty() { Purpose::Effect } else { inst.purpose }, ..inst });
        written
    }

    fn compute(&mut self, form: Form, size: Size, inputs: &[VReg]) -> VReg {
        self.push(form, size, inputs, &[])[0]
    }

    fn compute_with(&mut self, form: Form, size: Size, inputs: &[VReg], immediate: impl Into<i64>) -> VReg {
        self.push(form, size, inputs, &[immediate.into()])[0]
    }

    /// Applies an instruction to values, with the size of the first.
    fn apply<const N: usize>(&mut self, form: Form, operands: [Value; N]) -> VReg {
        let inputs = operands.map(|operand| self.reg(operand));
        self.compute(form, self.size_of(operands[0]), &inputs)
    }

    /// Like [`Self::apply`]. Where the instruction overwrites its first operand, that is one which is done with.
    fn commutative(&mut self, form: Form, a: Value, b: Value) -> VReg {
        self.apply(form, if self.dies_here(b) && !self.dies_here(a) { [b, a] } else { [a, b] })
    }

    /// Adds a comparison, whose flags the next instruction or exit reads.
    fn set_flags(&mut self, form: Form, size: Size, inputs: &[VReg], immediates: &[i64]) {
        self.push(form, size, inputs, immediates);
        self.last().purpose = Purpose::Flags;
    }
}
