//! Lowers the operations that give scalars.

use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Unary, Value};
use wasm_encoder::Instruction::{self, *};

use super::{Lowering, vector};
use crate::error::{Error, Result};
use crate::wasm::body::{Callee, Reference};
use crate::wasm32::first_missing;

/// The instruction for `elem`, of those for 32 bits and for 64.
fn sized(elem: Elem, [narrow, wide]: [Instruction<'static>; 2]) -> Instruction<'static> {
    if matches!(elem, Elem::I64 | Elem::F64) { wide } else { narrow }
}

fn constant(elem: Elem, bits: u64) -> Instruction<'static> {
    match elem {
        Elem::F32 => F32Const(wasm_encoder::Ieee32::new(bits as u32)),
        Elem::F64 => F64Const(wasm_encoder::Ieee64::new(bits)),
        _ => sized(elem, [I32Const(bits as i32), I64Const(bits as i64)]),
    }
}

fn comparison(cond: Cond, elem: Elem) -> Instruction<'static> {
    let choices = match (cond, elem.is_float()) {
        (Cond::Eq, true) => [F32Eq, F64Eq],
        (Cond::Ne, true) => [F32Ne, F64Ne],
        (Cond::Lt, true) => [F32Lt, F64Lt],
        (Cond::Le, true) => [F32Le, F64Le],
        (Cond::Eq, _) => [I32Eq, I64Eq],
        (Cond::Ne, _) => [I32Ne, I64Ne],
        (Cond::Lt, _) => [I32LtS, I64LtS],
        (Cond::Le, _) => [I32LeS, I64LeS],
        (Cond::ULt, _) => [I32LtU, I64LtU],
        (Cond::ULe, _) => [I32LeU, I64LeU],
    };
    sized(elem, choices)
}

/// A float that does not fit saturates, since the plain conversions would trap.
fn conversion(from: Elem, to: Elem) -> Result<Instruction<'static>> {
    Ok(match (from, to) {
        (Elem::I32, Elem::I64) => I64ExtendI32S,
        (Elem::I64, Elem::I32) => I32WrapI64,
        (Elem::F32, Elem::F64) => F64PromoteF32,
        (Elem::F64, Elem::F32) => F32DemoteF64,
        (Elem::I32, Elem::F32 | Elem::F64) => sized(to, [F32ConvertI32S, F64ConvertI32S]),
        (Elem::I64, Elem::F32 | Elem::F64) => sized(to, [F32ConvertI64S, F64ConvertI64S]),
        (Elem::F32, Elem::I32 | Elem::I64) => sized(to, [I32TruncSatF32S, I64TruncSatF32S]),
        (Elem::F64, Elem::I32 | Elem::I64) => sized(to, [I32TruncSatF64S, I64TruncSatF64S]),
        _ => return Err(Error::not_legal((from, to))),
    })
}

impl Lowering<'_> {
    pub(super) fn scalar_op(&mut self, op: &Op, ty: Type) -> Result<()> {
        let elem = ty.elem;
        match *op {
            Op::Const(bits) => self.emit(constant(elem, bits)),
            Op::Unary(op, a) => self.scalar_unary(op, a, elem)?,
            Op::Binary(op, a, b) if elem.is_float() => self.float_binary(op, a, b, elem)?,
            Op::Binary(op, a, b) => self.integer_binary(op, a, b, elem)?,
            Op::Fma(a, b, c) => {
                self.in_one_lane([a, b, c], sized(elem, [F32x4RelaxedMadd, F64x2RelaxedMadd]))?
            }
            Op::Compare(cond, a, b) => self.apply([a, b], comparison(cond, self.ty(a).elem))?,
            Op::Select(cond, a, b) => self.apply([a, b, cond], Select)?,
            Op::Convert(a) if self.ty(a) == ty => self.push(a)?,
            Op::Convert(a) => self.apply([a], conversion(self.ty(a).elem, elem)?)?,
            Op::Bitcast(a) if elem.is_float() => {
                self.apply([a], sized(elem, [F32ReinterpretI32, F64ReinterpretI64]))?
            }
            Op::Bitcast(a) => self.apply([a], sized(elem, [I32ReinterpretF32, I64ReinterpretF64]))?,
            Op::Extract(a, lane) => self.extract(a, lane)?,
            Op::MaskBits(mask) => self.apply([mask], vector::bitmask(self.ty(mask)))?,
            Op::Offset(pointer, bytes) => {
                self.push(pointer)?;
                self.push_low_half(bytes)?;
                self.emit(I32Add);
            }
            Op::PointerToInt(pointer) => self.apply([pointer], I64ExtendI32U)?,
            Op::IntToPointer(address) => self.push_low_half(address)?,
            Op::Libm(function, ref args) => {
                args.iter().try_for_each(|&arg| self.apply([arg], I64ReinterpretF64))?;
                self.emit(Reference::Call(Callee::Maths(function)));
                self.emit(F64ReinterpretI64);
            }
            Op::MissingFeature(variant) if variant == self.setting.variant => {
                self.emit_all(first_missing(self.setting.level.features));
            }
            Op::MissingFeature(_) => self.emit(I32Const(1)),
            _ => return Err(Error::not_legal(op)),
        }
        Ok(())
    }

    /// Pushes an `I64` as an `i32`.
    pub(super) fn push_low_half(&mut self, value: Value) -> Result<()> {
        match self.constant(value) {
            Some(number) => self.apply([], I32Const(number as i32)),
            None => self.apply([value], I32WrapI64),
        }
    }

    /// Applies an instruction of vectors to scalar floats.
    fn in_one_lane<const N: usize>(&mut self, operands: [Value; N], op: Instruction<'static>) -> Result<()> {
        let elem = self.ty(operands[0]).elem;
        operands
            .into_iter()
            .try_for_each(|operand| self.apply([operand], sized(elem, [F32x4Splat, F64x2Splat])))?;
        self.emit_all([op, sized(elem, [F32x4ExtractLane(0), F64x2ExtractLane(0)])]);
        Ok(())
    }

    fn negate(&mut self, a: Value, elem: Elem) -> Result<()> {
        self.emit(constant(elem, 0));
        self.apply([a], sized(elem, [I32Sub, I64Sub]))
    }

    fn scalar_unary(&mut self, op: Unary, a: Value, elem: Elem) -> Result<()> {
        let choices = match op {
            Unary::Not if elem == Elem::Bool => return self.apply([a], I32Eqz),
            Unary::Not => {
                self.emit(constant(elem, u64::MAX));
                [I32Xor, I64Xor]
            }
            Unary::Neg if elem.is_int() => return self.negate(a, elem),
            Unary::Abs if elem.is_int() => {
                self.negate(a, elem)?;
                self.apply([a, a], constant(elem, 0))?;
                self.emit_all([comparison(Cond::Lt, elem), Select]);
                return Ok(());
            }
            Unary::Neg => [F32Neg, F64Neg],
            Unary::Abs => [F32Abs, F64Abs],
            Unary::Sqrt => [F32Sqrt, F64Sqrt],
            Unary::Floor => [F32Floor, F64Floor],
            Unary::Ceil => [F32Ceil, F64Ceil],
            Unary::Trunc => [F32Trunc, F64Trunc],
            Unary::RoundEven => [F32Nearest, F64Nearest],
            Unary::RoundF16 | Unary::RoundBF16 => return Err(Error::not_legal(op)),
        };
        self.apply([a], sized(elem, choices))
    }

    fn float_binary(&mut self, op: Binary, a: Value, b: Value, elem: Elem) -> Result<()> {
        let choices = match op {
            Binary::Add => [F32Add, F64Add],
            Binary::Sub => [F32Sub, F64Sub],
            Binary::Mul => [F32Mul, F64Mul],
            Binary::Div => [F32Div, F64Div],
            // A `select` of floats would be a branch.
            Binary::Min => return self.in_one_lane([b, a], sized(elem, [F32x4PMin, F64x2PMin])),
            Binary::Max => return self.in_one_lane([b, a], sized(elem, [F32x4PMax, F64x2PMax])),
            _ => return Err(Error::not_legal(op)),
        };
        self.apply([a, b], sized(elem, choices))
    }

    fn integer_binary(&mut self, op: Binary, a: Value, b: Value, elem: Elem) -> Result<()> {
        let choices = match op {
            Binary::Add => [I32Add, I64Add],
            Binary::Sub => [I32Sub, I64Sub],
            Binary::Mul => [I32Mul, I64Mul],
            Binary::Div => [I32DivS, I64DivS],
            Binary::Rem => [I32RemS, I64RemS],
            Binary::UDiv => [I32DivU, I64DivU],
            Binary::URem => [I32RemU, I64RemU],
            Binary::And => [I32And, I64And],
            Binary::Or => [I32Or, I64Or],
            Binary::Xor => [I32Xor, I64Xor],
            Binary::Shl => [I32Shl, I64Shl],
            Binary::Shr => [I32ShrS, I64ShrS],
            Binary::UShr => [I32ShrU, I64ShrU],
            Binary::Min => return self.first_if([a, b], Cond::Lt, [a, b]),
            Binary::Max => return self.first_if([a, b], Cond::Lt, [b, a]),
            Binary::UMin => return self.first_if([a, b], Cond::ULt, [a, b]),
            Binary::UMax => return self.first_if([a, b], Cond::ULt, [b, a]),
            Binary::MulHigh | Binary::UMulHigh => {
                let extend = if op == Binary::MulHigh { I64ExtendI32S } else { I64ExtendI32U };
                self.apply([a], extend.clone())?;
                self.apply([b], extend)?;
                self.emit_all([I64Mul, I64Const(32), I64ShrU, I32WrapI64]);
                return Ok(());
            }
            _ => return Err(Error::not_legal(op)),
        };
        self.apply([a, b], sized(elem, choices))
    }

    /// The first of `choices` if `cond` holds of `compared`, and else the second.
    fn first_if(&mut self, choices: [Value; 2], cond: Cond, compared: [Value; 2]) -> Result<()> {
        self.push_all(choices)?;
        self.apply(compared, comparison(cond, self.ty(compared[0]).elem))?;
        self.emit(Select);
        Ok(())
    }

    fn extract(&mut self, vector: Value, lane: u8) -> Result<()> {
        let ty = self.ty(vector);
        let instruction = match ty.elem {
            Elem::I8 => I8x16ExtractLaneU(lane),
            Elem::I16 => I16x8ExtractLaneU(lane),
            Elem::I32 => I32x4ExtractLane(lane),
            Elem::I64 | Elem::Ptr => I64x2ExtractLane(lane),
            Elem::F32 => F32x4ExtractLane(lane),
            Elem::F64 => F64x2ExtractLane(lane),
            Elem::Bool => I8x16ExtractLaneU(lane * vector::lane_bytes(ty) as u8),
        };
        self.apply([vector], instruction)?;
        if ty.elem == Elem::Bool {
            self.emit_all([I32Const(1), I32And]);
        }
        Ok(())
    }
}
