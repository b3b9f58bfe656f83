//! Works out the operations on integers and masks whose results are known as they are added.

use super::Builder;
use crate::kernel::{Binary, Cond, Elem, Op, Type, Unary, Value};

impl Builder {
    pub(super) fn fold(&mut self, op: &Op, ty: Type) -> Option<Value> {
        match *op {
            Op::Splat(a) => self.as_bits(a).map(|bits| self.shared(Op::Const(ty.elem.truncate(bits)), ty)),
            Op::Extract(a, _) => self.as_bits(a).map(|bits| self.shared(Op::Const(bits), ty)),
            Op::Offset(pointer, bytes) if self.as_int(bytes) == Some(0) => Some(pointer),
            Op::Select(_, a, b) if a == b => Some(a),
            Op::Select(cond, a, b) => self.as_int(cond).map(|cond| if cond != 0 { a } else { b }),
            Op::Convert(a) | Op::Bitcast(a) if self.ty(a) == ty => Some(a),
            Op::Bitcast(a) if self.ty(a).lanes != ty.lanes => self.fold_reinterpretation(a, ty),
            Op::Widen { vector, high, signed } => {
                let narrow = self.ty(vector).elem;
                let lanes = self.as_lanes(vector)?;
                let half = lanes.chunks(ty.lanes.into()).nth(high.into())?;
                Some(self.lanes(
                    ty,
                    half.iter().map(|&bits| if signed { narrow.signed(bits) as u64 } else { bits }),
                ))
            }
            Op::Convert(a) if ty.elem.is_int() => self.as_int(a).map(|a| self.int(ty, a)),
            Op::Unary(Unary::Not, a) => self.as_int(a).map(|a| self.int(ty, !a)),
            Op::FirstLanes(count) => {
                let count = self.as_int(count)?;
                Some(self.lanes(ty, (0..i64::from(ty.lanes)).map(|lane| u64::from(lane < count))))
            }
            Op::Compare(cond, a, b) => {
                let a = self.as_int(a)?;
                let b = self.as_int(b)?;
                let holds = match cond {
                    Cond::Eq => a == b,
                    Cond::Ne => a != b,
                    Cond::Lt => a < b,
                    Cond::Le => a <= b,
                    Cond::ULt => (a as u64) < b as u64,
                    Cond::ULe => a as u64 <= b as u64,
                };
                Some(self.int(ty, i64::from(holds)))
            }
            Op::Binary(op, a, b) if !ty.elem.is_float() => self.fold_binary(op, a, b, ty),
            _ => None,
        }
    }

    fn fold_reinterpretation(&mut self, vector: Value, ty: Type) -> Option<Value> {
        let size = self.ty(vector).elem.dtype().bytes();
        let bytes_of = |lane: u64| lane.to_le_bytes().into_iter().take(size);
        let bytes: Vec<u8> = self.as_lanes(vector)?.into_iter().flat_map(bytes_of).collect();
        let lane_of = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Some(self.lanes(ty, bytes.chunks(ty.elem.dtype().bytes()).map(lane_of)))
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value, ty: Type) -> Option<Value> {
        use Binary::*;
        let all = if ty.elem == Elem::Bool { 1 } else { -1 };
        let folded = match (op, self.as_int(a), self.as_int(b)) {
            (Add | Sub | Or | Xor | Shl | Shr | UShr, _, Some(0))
            | (AddSat | SubSat | UAddSat | USubSat, _, Some(0))
            | (Mul | Div, _, Some(1)) => {
                return Some(a);
            }
            (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) => return Some(b),
            (And, _, Some(y)) if y == all => return Some(a),
            (And, Some(x), _) if x == all => return Some(b),
            (Mul | And, Some(0), _) | (Mul | And, _, Some(0)) => 0,
            (Add, Some(x), Some(y)) => x.wrapping_add(y),
            (Sub, Some(x), Some(y)) => x.wrapping_sub(y),
            (Mul, Some(x), Some(y)) => x.wrapping_mul(y),
            (Min, Some(x), Some(y)) => x.min(y),
            (Max, Some(x), Some(y)) => x.max(y),
            (UMin, Some(x), Some(y)) => (x as u64).min(y as u64) as i64,
            (UMax, Some(x), Some(y)) => (x as u64).max(y as u64) as i64,
            (And, Some(x), Some(y)) => x & y,
            (Or, Some(x), Some(y)) => x | y,
            _ => return None,
        };
        Some(self.int(ty, folded))
    }
}
