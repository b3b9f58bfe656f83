//! Lowers what happens in general registers and flags: index arithmetic, `Bool`s and conversions.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Unary, Value};

use super::Lowering;
use super::float::{Widths, predicate};
use crate::error::{Error, Result};
use crate::regalloc::Purpose;
use crate::x86::flag::Flag;
use crate::x86::inst::{Arg, Base, Index, Mem, Reg, Shape};

impl Lowering<'_> {
    pub(super) fn scalar_unary(&mut self, op: Unary, a: Value) -> Result<Reg> {
        let x = self.reg(a);
        Ok(match op {
            Unary::Not if self.ty(a) == Type::BOOL => self.update(Xor, x, &[Arg::Imm(1)]),
            Unary::Not => self.update(Not, x, &[]),
            Unary::Neg => self.update(Neg, x, &[]),
            Unary::Abs => {
                let negated = self.update(Neg, x, &[]);
                self.push(Purpose::Flags, Test, [x.into(), x.into()]);
                self.update(Cmovns, negated, &[x.into()])
            }
            _ => return Err(Error::not_legal(op)),
        })
    }

    pub(super) fn scalar_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
        let shape = self.shape(self.ty(a));
        let (first, second) = self.memory_last(a, b);
        Ok(match op {
            // `lea` leaves both operands intact, and takes in a scale and a constant.
            Binary::Add => {
                let sum = match self.immediate(second) {
                    Some(offset) => self.based(first, offset, 0),
                    None => self.sum(a, b, 0),
                };
                self.compute(Lea, shape, &[sum.into()])
            }
            Binary::Mul => match self.values.known(second) {
                Some(factor) => {
                    let x = self.reg(first);
                    self.multiply(x, factor)
                }
                None => self.two_address(Imul, first, second),
            },
            Binary::Sub => self.two_address(Sub, a, b),
            Binary::And => self.two_address(And, first, second),
            Binary::Or => self.two_address(Or, first, second),
            Binary::Xor => self.two_address(Xor, first, second),
            Binary::Shl => self.shift(Shl, Shlx, a, b),
            Binary::Shr => self.shift(Sar, Sarx, a, b),
            Binary::UShr => self.shift(Shr, Shrx, a, b),
            Binary::Min => self.extreme(Cmovl, first, second),
            Binary::Max => self.extreme(Cmovg, first, second),
            Binary::UMin => self.extreme(Cmovb, first, second),
            Binary::UMax => self.extreme(Cmova, first, second),
            Binary::MulHigh | Binary::UMulHigh => {
                let [x, y] = [a, b].map(|factor| {
                    let word = self.reg(factor);
                    self.extended(word, op == Binary::MulHigh)
                });
                let product = self.update(Imul, x, &[y.into()]);
                self.update(Shr, product, &[Arg::Imm(32)]).sized(4)
            }
            Binary::Div | Binary::Rem | Binary::UDiv | Binary::URem => self.divide(op, a, b),
            _ => return Err(Error::not_legal(op)),
        })
    }

    /// `a` if its comparison with `b` makes `conditional_move` act, and else `b`.
    fn extreme(&mut self, conditional_move: Mnemonic, a: Value, b: Value) -> Reg {
        let x = self.reg(a);
        let y = self.reg(b);
        self.push(Purpose::Flags, Cmp, [x.into(), y.into()]);
        self.update(conditional_move, y, &[x.into()])
    }

    /// 32 bits as 64.
    pub(super) fn extended(&mut self, word: Reg, signed: bool) -> Reg {
        match signed {
            true => self.compute(Movsxd, Shape::R64, &[word.into()]),
            false => self.compute(Mov, Shape::R32, &[word.into()]).sized(8),
        }
    }

    fn two_address(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Reg {
        let a = self.reg(a);
        let b = self.source_or_immediate(mnemonic, b);
        self.update(mnemonic, a, &[b])
    }

    fn shift(&mut self, by_constant: Mnemonic, by_register: Mnemonic, a: Value, count: Value) -> Reg {
        let a = self.reg(a);
        match self.values.known(count) {
            Some(count) => self.update(by_constant, a, &[Arg::Imm(count & 63)]),
            None => {
                let count = self.reg(count);
                self.combine(by_register, a, count)
            }
        }
    }

    pub(super) fn multiply(&mut self, x: Reg, factor: i64) -> Reg {
        if let 2 | 3 | 5 | 9 = factor {
            let index = Some(Index { reg: x.sized(8), scale: factor as u8 - 1 });
            self.compute(Lea, x.shape(), &[Mem { index, ..Mem::new(Base::Reg(x.sized(8)), 0, 0) }.into()])
        } else if factor > 0 && factor.count_ones() == 1 {
            self.update(Shl, x, &[Arg::Imm(factor.ilog2().into())])
        } else if i32::try_from(factor).is_ok() {
            self.combine(Imul, x, Arg::Imm(factor))
        } else {
            let factor = self.integer(x.shape(), factor);
            self.update(Imul, factor, &[x.into()])
        }
    }

    /// Sets the flags, and returns the one that holds if `cond` does. Its reader must come next.
    pub(super) fn condition(&mut self, cond: Value) -> Flag {
        match self.values.nearby_op(cond) {
            Some(&Op::Compare(cond, a, b)) if self.fits_one_flag(cond, a) => {
                self.compare_to_flags(cond, a, b)
            }
            Some(&Op::Unary(Unary::Not, inner)) => self.condition(inner).negated(),
            _ => {
                let cond = self.reg(cond);
                self.push(Purpose::Flags, Test, [cond.into(), cond.into()]);
                Flag::NotEqual
            }
        }
    }

    /// Equality of floats takes a second flag, for NaN.
    fn fits_one_flag(&self, cond: Cond, a: Value) -> bool {
        !(self.ty(a).elem.is_float() && matches!(cond, Cond::Eq | Cond::Ne))
    }

    pub(super) fn compare_to_flags(&mut self, cond: Cond, a: Value, b: Value) -> Flag {
        let ty = self.ty(a);
        if ty.elem.is_float() {
            // A NaN reads as "below", so the comparison is reversed, to fail on it.
            let mnemonic = if ty.elem == Elem::F32 { Vucomiss } else { Vucomisd };
            let args = [self.reg(b).into(), self.source(mnemonic, a)];
            self.push(Purpose::Flags, mnemonic, args);
            return if cond == Cond::Lt { Flag::Above } else { Flag::AboveOrEqual };
        }
        let flag = match cond {
            Cond::Eq => Flag::Equal,
            Cond::Ne => Flag::NotEqual,
            Cond::Lt => Flag::Less,
            Cond::Le => Flag::LessOrEqual,
            Cond::ULt => Flag::Below,
            Cond::ULe => Flag::BelowOrEqual,
        };
        let (first, second) = self.memory_last(a, b);
        let args = [self.reg(first).into(), self.source_or_immediate(Cmp, second)];
        self.push(Purpose::Flags, Cmp, args);
        if first == a { flag } else { flag.swapped() }
    }

    pub(super) fn scalar_compare(&mut self, cond: Cond, a: Value, b: Value) -> Reg {
        if self.fits_one_flag(cond, a) {
            let flag = self.compare_to_flags(cond, a, b);
            let byte = self.compute(flag.set(), Shape::R8, &[]);
            return self.compute(Movzx, Shape::R32, &[byte.into()]);
        }
        let mask = self.compare_floats(predicate(cond), a, b);
        let bits = self.compute(if self.avx512 { Kmovw } else { Vmovd }, Shape::R32, &[mask.into()]);
        self.update(And, bits, &[Arg::Imm(1)])
    }

    pub(super) fn scalar_select(&mut self, cond: Value, a: Value, b: Value) -> Reg {
        let a = self.reg(a);
        let b = self.reg(b);
        let flag = self.condition(cond);
        self.update(flag.conditional_move(), b, &[a.into()])
    }

    pub(super) fn convert(&mut self, a: Value, to: Type) -> Reg {
        let from = self.ty(a);
        let shape = self.shape(to);
        if from == to {
            return self.reg(a);
        }
        if (from, to) == (Type::I32, Type::I64) {
            let a = self.source(Movsxd, a);
            return self.compute(Movsxd, shape, &[a]);
        }
        if to.is_vector() {
            let mnemonic = if to.elem.is_float() { Vcvtdq2ps } else { Vcvttps2dq };
            let a = self.source(mnemonic, a);
            return self.compute(mnemonic, shape, &[a]);
        }
        let a = self.reg(a);
        match (from.elem, to.elem) {
            (Elem::F32, Elem::F64) => self.combine(Vcvtss2sd, a, a),
            (Elem::F64, Elem::F32) => self.combine(Vcvtsd2ss, a, a),
            (Elem::F32, _) => self.compute(Vcvttss2si, shape, &[a.into()]),
            (Elem::F64, _) => self.compute(Vcvttsd2si, shape, &[a.into()]),
            (_, Elem::F32 | Elem::F64) => {
                // The upper lanes come from a zero, so that the result waits for nothing else.
                let zero = self.constant(to, 0);
                self.combine(Widths(Vcvtsi2ss, Vcvtsi2sd).of(to), zero, a)
            }
            _ => a.sized(4),
        }
    }

    pub(super) fn bitcast(&mut self, a: Value, to: Type) -> Reg {
        let a = self.reg(a);
        let shape = self.shape(to);
        if a.shape() == shape { a } else { self.compute(Widths(Vmovd, Vmovq).of(to), shape, &[a.into()]) }
    }
}
