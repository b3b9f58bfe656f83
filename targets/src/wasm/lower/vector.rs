//! Lowers the operations that give vectors.
//!
//! Apart from the multiply-add and the dot product, whose meanings a level's features fix, a relaxed instruction
//! gets only operands on which all its meanings agree.

use olc_ir::kernel::{Binary, ByteOp, Cond, Dot, Elem, Op, Saturate, Type, Unary, Value};
use wasm_encoder::Instruction::{self, *};

use super::{Lowering, shuffle};
use crate::error::{Error, Result};
use crate::wasm::body::Vector;

/// The bits of a pick that [`ByteOp::LookUp`] reads.
const PICK_BITS: u8 = 0x8f;

/// That of a mask too.
pub fn lane_bytes(ty: Type) -> usize {
    size_of::<Vector>() / usize::from(ty.lanes)
}

/// The instruction for the lanes of `ty`, of those for each size from `least` bytes up.
fn by_size<const N: usize>(
    ty: Type,
    least: usize,
    choices: [Instruction<'static>; N],
) -> Result<Instruction<'static>> {
    let position = (lane_bytes(ty) / least).checked_ilog2();
    position
        .and_then(|position| choices.into_iter().nth(position as usize))
        .ok_or_else(|| Error::not_legal(ty))
}

pub fn bitmask(mask: Type) -> Instruction<'static> {
    match lane_bytes(mask) {
        1 => I8x16Bitmask,
        2 => I16x8Bitmask,
        4 => I32x4Bitmask,
        _ => I64x2Bitmask,
    }
}

/// The vector that has these bits in each lane.
fn from_lanes(ty: Type, bits: impl Fn(usize) -> u64) -> Vector {
    let size = lane_bytes(ty);
    let lane = |lane| if ty.elem == Elem::Bool { bits(lane).wrapping_neg() } else { bits(lane) };
    std::array::from_fn(|byte| lane(byte / size).to_le_bytes()[byte % size])
}

fn unary(op: Unary, ty: Type) -> Result<Instruction<'static>> {
    match op {
        Unary::Not => Ok(V128Not),
        Unary::Neg if ty.elem.is_int() => by_size(ty, 1, [I8x16Neg, I16x8Neg, I32x4Neg]),
        Unary::Abs if ty.elem.is_int() => by_size(ty, 1, [I8x16Abs, I16x8Abs, I32x4Abs]),
        Unary::Neg => by_size(ty, 4, [F32x4Neg, F64x2Neg]),
        Unary::Abs => by_size(ty, 4, [F32x4Abs, F64x2Abs]),
        Unary::Sqrt => by_size(ty, 4, [F32x4Sqrt, F64x2Sqrt]),
        Unary::Floor => by_size(ty, 4, [F32x4Floor, F64x2Floor]),
        Unary::Ceil => by_size(ty, 4, [F32x4Ceil, F64x2Ceil]),
        Unary::Trunc => by_size(ty, 4, [F32x4Trunc, F64x2Trunc]),
        Unary::RoundEven => by_size(ty, 4, [F32x4Nearest, F64x2Nearest]),
        Unary::RoundF16 | Unary::RoundBF16 => Err(Error::not_legal(op)),
    }
}

/// The operations that are one instruction, with their operands in order.
fn binary(op: Binary, ty: Type) -> Result<Instruction<'static>> {
    let is_float = ty.elem.is_float();
    match op {
        Binary::And => Ok(V128And),
        Binary::Or => Ok(V128Or),
        Binary::Xor => Ok(V128Xor),
        Binary::Add if is_float => by_size(ty, 4, [F32x4Add, F64x2Add]),
        Binary::Sub if is_float => by_size(ty, 4, [F32x4Sub, F64x2Sub]),
        Binary::Mul if is_float => by_size(ty, 4, [F32x4Mul, F64x2Mul]),
        Binary::Div if is_float => by_size(ty, 4, [F32x4Div, F64x2Div]),
        Binary::Add => by_size(ty, 1, [I8x16Add, I16x8Add, I32x4Add]),
        Binary::Sub => by_size(ty, 1, [I8x16Sub, I16x8Sub, I32x4Sub]),
        Binary::Mul => by_size(ty, 2, [I16x8Mul, I32x4Mul]),
        Binary::Min => by_size(ty, 1, [I8x16MinS, I16x8MinS, I32x4MinS]),
        Binary::Max => by_size(ty, 1, [I8x16MaxS, I16x8MaxS, I32x4MaxS]),
        Binary::UMin => by_size(ty, 1, [I8x16MinU, I16x8MinU, I32x4MinU]),
        Binary::UMax => by_size(ty, 1, [I8x16MaxU, I16x8MaxU, I32x4MaxU]),
        Binary::AddSat => by_size(ty, 1, [I8x16AddSatS, I16x8AddSatS]),
        Binary::SubSat => by_size(ty, 1, [I8x16SubSatS, I16x8SubSatS]),
        Binary::UAddSat => by_size(ty, 1, [I8x16AddSatU, I16x8AddSatU]),
        Binary::USubSat => by_size(ty, 1, [I8x16SubSatU, I16x8SubSatU]),
        Binary::UAverage => by_size(ty, 1, [I8x16AvgrU, I16x8AvgrU]),
        Binary::Shl => by_size(ty, 1, [I8x16Shl, I16x8Shl, I32x4Shl]),
        Binary::Shr => by_size(ty, 1, [I8x16ShrS, I16x8ShrS, I32x4ShrS]),
        Binary::UShr => by_size(ty, 1, [I8x16ShrU, I16x8ShrU, I32x4ShrU]),
        _ => Err(Error::not_legal(op)),
    }
}

fn comparison(cond: Cond, ty: Type) -> Result<Instruction<'static>> {
    match (cond, ty.elem.is_float()) {
        (Cond::Eq, true) => by_size(ty, 4, [F32x4Eq, F64x2Eq]),
        (Cond::Ne, true) => by_size(ty, 4, [F32x4Ne, F64x2Ne]),
        (Cond::Lt, true) => by_size(ty, 4, [F32x4Lt, F64x2Lt]),
        (Cond::Le, true) => by_size(ty, 4, [F32x4Le, F64x2Le]),
        (Cond::Eq, _) => by_size(ty, 1, [I8x16Eq, I16x8Eq, I32x4Eq]),
        (Cond::Ne, _) => by_size(ty, 1, [I8x16Ne, I16x8Ne, I32x4Ne]),
        (Cond::Lt, _) => by_size(ty, 1, [I8x16LtS, I16x8LtS, I32x4LtS]),
        (Cond::Le, _) => by_size(ty, 1, [I8x16LeS, I16x8LeS, I32x4LeS]),
        (Cond::ULt, _) => by_size(ty, 1, [I8x16LtU, I16x8LtU, I32x4LtU]),
        (Cond::ULe, _) => by_size(ty, 1, [I8x16LeU, I16x8LeU, I32x4LeU]),
    }
}

/// For a result of the type `wide`.
fn widening(wide: Type, high: bool, signed: bool) -> Result<Instruction<'static>> {
    let choices = match (high, signed) {
        (false, true) => [I16x8ExtendLowI8x16S, I32x4ExtendLowI16x8S],
        (false, false) => [I16x8ExtendLowI8x16U, I32x4ExtendLowI16x8U],
        (true, true) => [I16x8ExtendHighI8x16S, I32x4ExtendHighI16x8S],
        (true, false) => [I16x8ExtendHighI8x16U, I32x4ExtendHighI16x8U],
    };
    by_size(wide, 2, choices)
}

impl Lowering<'_> {
    pub(super) fn vector_op(&mut self, op: &Op, ty: Type) -> Result<()> {
        let is_relaxed = self.setting.level.is_relaxed();
        match *op {
            Op::Const(bits) => self.vector_constant(from_lanes(ty, |_| bits)),
            Op::Lanes(ref bits) => self.vector_constant(from_lanes(ty, |lane| bits[lane])),
            Op::Unary(op, a) => self.apply([a], unary(op, ty)?)?,
            Op::Binary(op, a, b) => self.vector_binary(op, a, b, ty)?,
            Op::Fma(a, b, c) => {
                self.apply([a, b, c], by_size(ty, 4, [F32x4RelaxedMadd, F64x2RelaxedMadd])?)?
            }
            Op::Dot(Dot::I16_I16, sum, a, b) if self.constant(sum) == Some(0) => {
                self.apply([a, b], I32x4DotI16x8S)?
            }
            Op::Dot(Dot::I16_I16, sum, a, b) => {
                self.apply([a, b], I32x4DotI16x8S)?;
                self.apply([sum], I32x4Add)?;
            }
            Op::Dot(Dot::U8_I8, sum, a, b) => self.apply([b, a, sum], I32x4RelaxedDotI8x16I7x16AddS)?,
            Op::Bytes(op, a, b) => self.bytes(op, a, b)?,
            Op::Compare(cond, a, b) => self.apply([a, b], comparison(cond, self.ty(a))?)?,
            Op::Select(mask, a, b) => {
                self.apply([a, b, mask], if is_relaxed { I8x16RelaxedLaneselect } else { V128Bitselect })?;
            }
            Op::Bitcast(a) => self.push(a)?,
            Op::Convert(a) if self.ty(a) == ty => self.push(a)?,
            Op::Convert(a) if ty.elem == Elem::F32 => self.apply([a], F32x4ConvertI32x4S)?,
            Op::Convert(a) => {
                self.apply([a], if is_relaxed { I32x4RelaxedTruncF32x4S } else { I32x4TruncSatF32x4S })?;
            }
            Op::Narrow(Saturate::Signed, a, b) => {
                self.apply([a, b], by_size(ty, 1, [I8x16NarrowI16x8S, I16x8NarrowI32x4S])?)?;
            }
            Op::Narrow(Saturate::Unsigned, a, b) => {
                self.apply([a, b], by_size(ty, 1, [I8x16NarrowI16x8U, I16x8NarrowI32x4U])?)?;
            }
            Op::Widen { vector, high, signed } => self.apply([vector], widening(ty, high, signed)?)?,
            Op::Splat(a) => self.splat(a, ty)?,
            Op::Insert(vector, scalar, lane) => {
                let replace = match ty.elem {
                    Elem::F32 => F32x4ReplaceLane,
                    Elem::F64 => F64x2ReplaceLane,
                    Elem::I8 => I8x16ReplaceLane,
                    Elem::I16 => I16x8ReplaceLane,
                    Elem::I32 => I32x4ReplaceLane,
                    _ => I64x2ReplaceLane,
                };
                self.apply([vector, scalar], replace(lane))?;
            }
            Op::Shuffle(a, b, ref lanes) => self.shuffle(a, b, shuffle::of_lanes(lanes))?,
            Op::FirstLanes(count) => {
                self.push_low_half(count)?;
                self.emit(I8x16Splat);
                self.vector_constant(std::array::from_fn(|byte| (byte / lane_bytes(ty)) as u8));
                self.emit(I8x16GtS);
            }
            _ => return Err(Error::not_legal(op)),
        }
        Ok(())
    }

    fn splat(&mut self, scalar: Value, ty: Type) -> Result<()> {
        match ty.elem {
            Elem::Bool => {
                self.emit(I32Const(0));
                self.apply([scalar], I32Sub)?;
                self.apply([], I32x4Splat)
            }
            Elem::F32 => self.apply([scalar], F32x4Splat),
            Elem::F64 => self.apply([scalar], F64x2Splat),
            _ => self.apply([scalar], by_size(ty, 1, [I8x16Splat, I16x8Splat, I32x4Splat, I64x2Splat])?),
        }
    }

    fn vector_binary(&mut self, op: Binary, a: Value, b: Value, ty: Type) -> Result<()> {
        match op {
            // These give their first operand for a NaN, and the IR's give the second.
            Binary::Min if ty.elem.is_float() => self.apply([b, a], by_size(ty, 4, [F32x4PMin, F64x2PMin])?),
            Binary::Max if ty.elem.is_float() => self.apply([b, a], by_size(ty, 4, [F32x4PMax, F64x2PMax])?),
            Binary::Shl | Binary::Shr | Binary::UShr => {
                let count = self.constant(b).ok_or_else(|| Error::not_legal(op))?;
                self.apply([a], I32Const(count as i32))?;
                self.apply([], binary(op, ty)?)
            }
            Binary::MulHighRound if self.setting.level.is_relaxed() => {
                self.apply([a, b], I16x8RelaxedQ15mulrS)
            }
            Binary::MulHighRound => self.apply([a, b], I16x8Q15MulrSatS),
            Binary::MulHigh => {
                let low = by_size(ty, 2, [I32x4ExtMulLowI16x8S, I64x2ExtMulLowI32x4S])?;
                let high = by_size(ty, 2, [I32x4ExtMulHighI16x8S, I64x2ExtMulHighI32x4S])?;
                self.high_halves([a, b], [low, high])
            }
            Binary::UMulHigh => {
                let low = by_size(ty, 2, [I32x4ExtMulLowI16x8U, I64x2ExtMulLowI32x4U])?;
                let high = by_size(ty, 2, [I32x4ExtMulHighI16x8U, I64x2ExtMulHighI32x4U])?;
                self.high_halves([a, b], [low, high])
            }
            _ => self.apply([a, b], binary(op, ty)?),
        }
    }

    /// The high half of each of the full products that two instructions give.
    fn high_halves(&mut self, factors: [Value; 2], products: [Instruction<'static>; 2]) -> Result<()> {
        products.into_iter().try_for_each(|product| self.apply(factors, product))?;
        self.apply([], I8x16Shuffle(shuffle::unzip(lane_bytes(self.ty(factors[0])) as u8, true)))
    }

    fn bytes(&mut self, op: ByteOp, a: Value, b: Value) -> Result<()> {
        let instruction = match op {
            ByteOp::Greater => I8x16GtS,
            ByteOp::ZipLow => I8x16Shuffle(shuffle::zip(1, false)),
            ByteOp::ZipHigh => I8x16Shuffle(shuffle::zip(1, true)),
            ByteOp::Narrow => I8x16NarrowI16x8S,
            ByteOp::LookUp => return self.look_up(a, b),
        };
        self.apply([a, b], instruction)
    }

    fn look_up(&mut self, table: Value, picks: Value) -> Result<()> {
        self.push(table)?;
        if let Some(Op::Lanes(bits)) = self.ops[picks] {
            self.swizzle(from_lanes(self.ty(picks), |lane| bits[lane]).map(|pick| pick & PICK_BITS));
            return Ok(());
        }
        self.push(picks)?;
        self.vector_constant([PICK_BITS; size_of::<Vector>()]);
        self.emit(V128And);
        self.swizzle_by_stack();
        Ok(())
    }
}
