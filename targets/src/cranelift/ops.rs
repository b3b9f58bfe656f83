//! Translates the operations that define a value to CLIF.

use std::iter::successors;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, Opcode, types};
use olc_ir::kernel::{Access, Binary, Cond, Dot, Elem, Op, Saturate, Type, Unary, Value};

use super::translate::{Binding, POINTER, Translator, clif_type};
use crate::error::{Error, Result};
use crate::relocation::Symbol;

impl Translator<'_> {
    pub fn op(&mut self, op: &Op, ty: Type) -> Result<clif::Value> {
        let output = clif_type(ty);
        let args: Vec<clif::Value> = match *op {
            Op::Binary(shift @ (Binary::Shl | Binary::Shr | Binary::UShr), a, count) if ty.is_vector() => {
                let count = self.known(count).ok_or_else(|| Error::not_legal(op))?;
                let a = self.get(a)?;
                let count = self.ins().iconst(types::I32, count as i64);
                return self.integer_binary(shift, a, count);
            }
            Op::Binary(Binary::Mul, a, factor)
                if ty.elem.is_int() && self.known(factor).is_some_and(u64::is_power_of_two) =>
            {
                let a = self.get(a)?;
                let count = self.known(factor).map_or(0, u64::ilog2);
                return Ok(self.ins().ishl_imm_u(a, i64::from(count)));
            }
            // A sum overwrites its first operand, so an accumulator there stays in its register.
            Op::Binary(Binary::Add, a, b) | Op::Offset(a, b) if self.is_carried(b) && !self.is_carried(a) => {
                self.get_all(&[b, a])?
            }
            _ => self.get_all(&op.operands())?,
        };
        Ok(match (op, &args[..]) {
            (&Op::Const(bits), _) if ty.is_vector() => self.vector(ty, |_| bits),
            (&Op::Const(bits), _) => match ty.elem {
                Elem::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
                Elem::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
                _ => self.ins().iconst(output, bits as i64),
            },
            (Op::Lanes(lanes), _) => self.vector(ty, |lane| lanes[lane]),
            (&Op::Unary(op, _), &[a]) => self.unary(op, a, ty)?,
            (&Op::Binary(op, ..), &[a, b]) if ty.elem.is_float() => self.float_binary(op, a, b)?,
            (&Op::Binary(op, ..), &[a, b]) => self.integer_binary(op, a, b)?,
            (Op::Fma(..), &[a, b, c]) => self.ins().fma(a, b, c),
            (&Op::Dot(Dot::U8_I8_INTO_I16, start, ..), &[sum, unsigned, signed]) => {
                let [unsigned, signed] = [unsigned, signed].map(|x| self.cast(x, types::I8X16));
                let mut halves = self.ins().x86_pmaddubsw(signed, unsigned);
                if self.known(start) != Some(0) {
                    let sum = self.cast(sum, types::I16X8);
                    halves = self.ins().iadd(sum, halves);
                }
                self.cast(halves, output)
            }
            (Op::Dot(Dot::I16_I16, ..), &[sum, a, b]) => {
                let [a, b] = [a, b].map(|x| self.cast(x, types::I16X8));
                let [low_a, low_b] = [a, b].map(|x| self.ins().swiden_low(x));
                let [high_a, high_b] = [a, b].map(|x| self.ins().swiden_high(x));
                let low = self.ins().imul(low_a, low_b);
                let high = self.ins().imul(high_a, high_b);
                let pairs = self.ins().iadd_pairwise(low, high);
                self.ins().iadd(sum, pairs)
            }
            (&Op::Bytes(op, ..), &[a, b]) => {
                let bytes = self.bytes(op, [a, b]);
                self.cast(bytes, output)
            }
            (&Op::Compare(cond, ..), &[a, b]) if ty.is_vector() => {
                // Cranelift would fold a load into `cmpps`, which faults unless it is aligned.
                // Casts cost nothing, and hide the load.
                let vector = self.type_of(b);
                let bytes = self.cast(b, types::I8X16);
                let b = self.cast(bytes, vector);
                self.compare(cond, a, b)
            }
            (&Op::Compare(cond, ..), &[a, b]) => self.compare(cond, a, b),
            (Op::Select(..), &[cond, a, b]) => self.select(cond, a, b),
            (Op::Convert(_), &[a]) => self.convert(a, output),
            (Op::Narrow(Saturate::Signed, ..), &[a, b]) => self.ins().snarrow(a, b),
            (Op::Narrow(Saturate::Unsigned, ..), &[a, b]) => self.ins().unarrow(a, b),
            (&Op::Widen { high, signed, .. }, &[a]) => self.widen(a, high, signed),
            (Op::Bitcast(_), &[a]) => self.cast(a, output),
            (Op::Splat(_), &[a]) if ty.elem == Elem::Bool => {
                let lane = self.ins().bmask(output.lane_type(), a);
                self.ins().splat(output, lane)
            }
            (Op::Splat(_), &[a]) => {
                let lane = self.convert(a, output.lane_type());
                self.ins().splat(output, lane)
            }
            (&Op::Extract(_, lane), &[a]) => {
                let lane = self.ins().extractlane(a, lane);
                match ty.elem {
                    Elem::Bool => self.ins().icmp_imm_s(IntCC::NotEqual, lane, 0),
                    _ if self.type_of(lane) != output => self.ins().uextend(output, lane),
                    _ => lane,
                }
            }
            (&Op::Insert(.., lane), &[vector, scalar]) => {
                let scalar = self.convert(scalar, output.lane_type());
                self.ins().insertlane(vector, scalar, lane)
            }
            (Op::Shuffle(.., lanes), &[a, b]) => {
                let size = 16 / ty.lanes;
                let bytes = lanes.iter().flat_map(|&lane| lane * size..(lane + 1) * size).collect();
                self.shuffle_bytes([a, b], bytes, output)
            }
            (Op::MaskBits(_), &[mask]) => self.ins().vhigh_bits(types::I32, mask),
            (Op::FirstLanes(_), &[count]) => {
                // A lane of 64 bits is compared as two of 32.
                let parts = ty.lanes.max(4);
                let compared = Type { elem: Elem::int_of(usize::from(16 / parts)), lanes: parts };
                let numbers = self.vector(compared, |part| part as u64 / u64::from(parts / ty.lanes));
                let count = self.ins().ireduce(clif_type(compared).lane_type(), count);
                let count = self.ins().splat(clif_type(compared), count);
                let mask = self.ins().icmp(IntCC::SignedLessThan, numbers, count);
                self.cast(mask, output)
            }
            (Op::Offset(..), &[a, b]) => self.ins().iadd(a, b),
            (Op::PointerToInt(_) | Op::IntToPointer(_), &[a]) => a,
            (&Op::LoadPointer { address, offset }, _) => {
                self.load(Access::new(POINTER, address, offset), ty)?
            }
            (&Op::Load(access), _) => self.load(access, ty)?,
            // An integer would come by way of a general register.
            (&Op::LoadSplat(access), _) if output == types::I32X4 && access.format.bytes() == 4 => {
                let float = self.load(access, Type::F32)?;
                let floats = self.ins().splat(types::F32X4, float);
                self.cast(floats, output)
            }
            (&Op::LoadSplat(access), _) => {
                let scalar = self.load(access, ty.with_lanes(1))?;
                self.ins().splat(output, scalar)
            }
            (Op::LoadBlocks(blocks), _) => self.load_block(blocks, output)?,
            (&Op::Libm(function, _), _) => self.call_libm(function, &args, ty),
            (&Op::StackAddress(slot), _) => self.stack_address(slot),
            (&Op::DataAddress(id), _) => self.address_of(Symbol::Data(id)),
            (Op::WeightsAddress, _) => self.load_pointer(Symbol::WeightsPointer),
            (&Op::MissingFeature(variant), _) => {
                let cache = self.address_of(Symbol::FeatureCache(variant));
                let context = self.context()?;
                self.call_out(Symbol::FeatureCheck(variant), &[cache, context], Type::PTR, ty)
            }
            _ => return Err(Error::not_legal(op)),
        })
    }

    /// The `olc_context` of a function with the signature of `NAME_run`, and else null.
    fn context(&mut self) -> Result<clif::Value> {
        match self.function.params[..] {
            [_, _, _, context] if self.function.param_types() == [Type::PTR; 4] => self.get(context),
            _ => Ok(self.ins().iconst(types::I64, 0)),
        }
    }

    pub fn type_of(&self, value: clif::Value) -> clif::Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn cast(&mut self, value: clif::Value, to: clif::Type) -> clif::Value {
        if self.type_of(value) == to {
            return value;
        }
        self.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub fn shuffle_bytes(&mut self, from: [clif::Value; 2], bytes: Vec<u8>, to: clif::Type) -> clif::Value {
        // Cranelift shuffles one vector in one instruction only if both operands are the same value.
        let a = self.cast(from[0], types::I8X16);
        let b = if from[1] == from[0] { a } else { self.cast(from[1], types::I8X16) };
        let bytes = self.builder.func.dfg.immediates.push(bytes.into());
        let shuffled = self.ins().shuffle(a, b, bytes);
        self.cast(shuffled, to)
    }

    pub fn vector(&mut self, ty: Type, bits: impl Fn(usize) -> u64) -> clif::Value {
        let lanes = usize::from(ty.lanes);
        let lane = |lane| if ty.elem == Elem::Bool { bits(lane).wrapping_neg() } else { bits(lane) };
        let bytes: Vec<u8> =
            (0..lanes).flat_map(|i| lane(i).to_le_bytes().into_iter().take(16 / lanes)).collect();
        let constant = self.builder.func.dfg.constants.insert(bytes.into());
        self.ins().vconst(clif_type(ty), constant)
    }

    fn known(&self, value: Value) -> Option<u64> {
        if let Binding::Constant(&Op::Const(bits)) = self.values[value] { Some(bits) } else { None }
    }

    /// Whether a value is a block parameter, or a sum that starts from one.
    fn is_carried(&self, value: Value) -> bool {
        const MAX_TERMS: usize = 64;
        let Binding::Computed(value) = self.values[value] else { return false };
        let dfg = &self.builder.func.dfg;
        let first_term = |&sum: &clif::Value| {
            let inst = dfg.value_def(sum).inst()?;
            matches!(dfg.insts[inst].opcode(), Opcode::Fadd | Opcode::Iadd).then(|| dfg.inst_args(inst)[0])
        };
        successors(Some(value), first_term).take(MAX_TERMS).any(|term| dfg.value_def(term).inst().is_none())
    }

    fn unary(&mut self, op: Unary, a: clif::Value, ty: Type) -> Result<clif::Value> {
        let ins = self.ins();
        Ok(match op {
            Unary::Neg if ty.elem.is_float() => ins.fneg(a),
            Unary::Neg => ins.ineg(a),
            Unary::Abs if ty.elem.is_float() => ins.fabs(a),
            Unary::Abs => ins.iabs(a),
            Unary::Not if ty == Type::BOOL => ins.icmp_imm_s(IntCC::Equal, a, 0),
            Unary::Not => ins.bnot(a),
            Unary::Sqrt => ins.sqrt(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
            Unary::RoundEven => ins.nearest(a),
            Unary::RoundF16 | Unary::RoundBF16 => return Err(Error::not_legal(op)),
        })
    }

    fn float_binary(&mut self, op: Binary, a: clif::Value, b: clif::Value) -> Result<clif::Value> {
        Ok(match op {
            Binary::Add => self.ins().fadd(a, b),
            Binary::Sub => self.ins().fsub(a, b),
            Binary::Mul => self.ins().fmul(a, b),
            Binary::Div => self.ins().fdiv(a, b),
            Binary::Min | Binary::Max => {
                let (low, high) = if op == Binary::Min { (a, b) } else { (b, a) };
                let takes_a = self.compare(Cond::Lt, low, high);
                self.select(takes_a, a, b)
            }
            _ => return Err(Error::not_legal(op)),
        })
    }

    fn compare(&mut self, cond: Cond, a: clif::Value, b: clif::Value) -> clif::Value {
        let (integer, float) = match cond {
            Cond::Eq => (IntCC::Equal, FloatCC::Equal),
            Cond::Ne => (IntCC::NotEqual, FloatCC::NotEqual),
            Cond::Lt => (IntCC::SignedLessThan, FloatCC::LessThan),
            Cond::Le => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Cond::ULt => (IntCC::UnsignedLessThan, FloatCC::LessThan),
            Cond::ULe => (IntCC::UnsignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        };
        match self.type_of(a).lane_type().is_float() {
            true => self.ins().fcmp(float, a, b),
            false => self.ins().icmp(integer, a, b),
        }
    }

    fn select(&mut self, cond: clif::Value, a: clif::Value, b: clif::Value) -> clif::Value {
        let ty = self.type_of(a);
        if !ty.is_vector() {
            return self.ins().select(cond, a, b);
        }
        let mask = self.cast(cond, ty);
        self.ins().bitselect(mask, a, b)
    }

    fn convert(&mut self, a: clif::Value, to: clif::Type) -> clif::Value {
        let from = self.type_of(a);
        let widens = to.bits() > from.bits();
        let ins = self.ins();
        match (from.lane_type().is_float(), to.lane_type().is_float()) {
            _ if from == to => a,
            (false, false) if widens => ins.sextend(to, a),
            (false, false) => ins.ireduce(to, a),
            (false, true) => ins.fcvt_from_sint(to, a),
            (true, false) => ins.fcvt_to_sint_sat(to, a),
            (true, true) if widens => ins.fpromote(to, a),
            (true, true) => ins.fdemote(to, a),
        }
    }
}
