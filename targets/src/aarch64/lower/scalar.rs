//! Lowers scalar integers, `Bool`s and pointers, and all scalar comparisons and selections.

use olc_ir::kernel::{Binary, Cond, Elem, Op, Unary, Value};

use super::Lowering;
use crate::aarch64::condition::Condition;
use crate::aarch64::forms::scalar::*;
use crate::aarch64::forms::{Form, Size};
use crate::aarch64::immediates::{arithmetic, bitmask};
use crate::error::{Error, Result};
use crate::regalloc::VReg;

impl Lowering<'_> {
    pub(super) fn scalar_unary(&mut self, op: Unary, a: Value) -> Result<VReg> {
        let size = self.size_of(a);
        let x = self.reg(a);
        Ok(match op {
            Unary::Not if self.ty(a).elem == Elem::Bool => self.compute_with(EOR_IMM, size, &[x], 1),
            Unary::Not => self.compute(MVN, size, &[x]),
            Unary::Neg => self.compute(NEG, size, &[x]),
            Unary::Abs => {
                self.set_flags(CMP_IMM, size, &[x], &[0]);
                self.compute_with(CNEG, size, &[x], Condition::LESS)
            }
            _ => return Err(Error::not_legal(op)),
        })
    }

    pub(super) fn scalar_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<VReg> {
        use Binary::*;
        let is_commutative = matches!(op, Add | Mul | And | Or | Xor);
        let [a, b] = if is_commutative && self.values.known(a).is_some() { [b, a] } else { [a, b] };
        let size = self.size_of(a);
        let constant = self.values.known(b);
        let x = self.reg(a);
        let with_constant = |this: &mut Self, form, register_form, fits: bool| match constant.filter(|_| fits)
        {
            Some(constant) => this.compute_with(form, size, &[x], constant),
            None => this.apply(register_form, [a, b]),
        };
        let is_bitmask = constant.is_some_and(|constant| bitmask(constant, size).is_some());
        Ok(match (op, constant) {
            (Add, Some(constant)) => self.add_constant(x, constant, size),
            (Sub, Some(constant)) => self.add_constant(x, constant.wrapping_neg(), size),
            (Add, _) if self.is_product(a) && !self.is_product(b) => self.add_or_subtract([ADD, MADD], b, a),
            (Add, _) => self.add_or_subtract([ADD, MADD], a, b),
            (Sub, _) => self.add_or_subtract([SUB, MSUB], a, b),
            (Mul, Some(factor @ 1..)) if factor.count_ones() == 1 => {
                self.compute_with(LSL_IMM, size, &[x], factor.trailing_zeros())
            }
            (Mul, _) => self.apply(MUL, [a, b]),
            (Div, _) => self.apply(SDIV, [a, b]),
            (UDiv, _) => self.apply(UDIV, [a, b]),
            (Rem | URem, _) => {
                let quotient = self.apply(if op == Rem { SDIV } else { UDIV }, [a, b]);
                let divisor = self.reg(b);
                self.compute(MSUB, size, &[quotient, divisor, x])
            }
            (Min, _) => self.choose(Cond::Lt, [a, b], [a, b]),
            (Max, _) => self.choose(Cond::Lt, [a, b], [b, a]),
            (UMin, _) => self.choose(Cond::ULt, [a, b], [a, b]),
            (UMax, _) => self.choose(Cond::ULt, [a, b], [b, a]),
            (MulHigh | UMulHigh, _) => {
                let whole = self.apply(if op == MulHigh { SMULL } else { UMULL }, [a, b]);
                self.compute_with(LSR_IMM, Size::D, &[whole], Size::S.bits())
            }
            (And, _) => with_constant(self, AND_IMM, AND, is_bitmask),
            (Or, _) => with_constant(self, ORR_IMM, ORR, is_bitmask),
            (Xor, _) => with_constant(self, EOR_IMM, EOR, is_bitmask),
            (Shl, _) => with_constant(self, LSL_IMM, LSL, true),
            (Shr, _) => with_constant(self, ASR_IMM, ASR, true),
            (UShr, _) => with_constant(self, LSR_IMM, LSR, true),
            _ => return Err(Error::not_legal(op)),
        })
    }

    pub(super) fn add_constant(&mut self, x: VReg, constant: i64, size: Size) -> VReg {
        if arithmetic(constant).is_some() {
            self.compute_with(ADD_IMM, size, &[x], constant)
        } else if arithmetic(constant.wrapping_neg()).is_some() {
            self.compute_with(SUB_IMM, size, &[x], -constant)
        } else {
            let addend = self.integer(constant as u64, size);
            self.compute_with(ADD, size, &[x, addend], 0)
        }
    }

    fn is_product(&self, value: Value) -> bool {
        matches!(self.foldable(value), Some(Op::Binary(Binary::Mul | Binary::Shl, ..)))
    }

    /// Folds a shift or a product in `b` into the instruction.
    fn add_or_subtract(&mut self, [shifting, multiplying]: [Form; 2], a: Value, b: Value) -> VReg {
        let (addend, count) = match (self.shifted(b), self.foldable(b)) {
            (Some(shifted), _) => shifted,
            (_, Some(&Op::Binary(Binary::Mul, x, y))) => return self.apply(multiplying, [x, y, a]),
            _ => (b, 0),
        };
        let inputs = [a, addend].map(|operand| self.reg(operand));
        self.compute_with(shifting, self.size_of(a), &inputs, count)
    }

    /// The first of `choices` if `cond` holds of `compared`, and else the second.
    pub(super) fn choose(&mut self, cond: Cond, compared: [Value; 2], choices: [Value; 2]) -> VReg {
        let condition = self.compare_to_flags(cond, compared[0], compared[1]);
        self.select_by_flags(condition, choices)
    }

    fn select_by_flags(&mut self, condition: Condition, choices: [Value; 2]) -> VReg {
        let ty = self.ty(choices[0]);
        let inputs = choices.map(|choice| self.reg(choice));
        self.compute_with(if ty.elem.is_float() { FCSEL } else { CSEL }, self.size(ty), &inputs, condition)
    }

    pub(super) fn scalar_select(&mut self, cond: Value, a: Value, b: Value) -> VReg {
        let condition = self.condition(cond);
        self.select_by_flags(condition, [a, b])
    }

    pub(super) fn scalar_compare(&mut self, cond: Cond, a: Value, b: Value) -> VReg {
        let condition = self.compare_to_flags(cond, a, b);
        self.compute_with(CSET, Size::S, &[], condition)
    }

    /// Sets the flags from a `Bool`, by comparing again if that is how it was made.
    pub(super) fn condition(&mut self, value: Value) -> Condition {
        match self.values.nearby_op(value) {
            Some(&Op::Compare(cond, a, b)) => self.compare_to_flags(cond, a, b),
            Some(&Op::Unary(Unary::Not, a)) => self.condition(a).negated(),
            _ => {
                let flag = self.reg(value);
                self.set_flags(CMP_IMM, Size::S, &[flag], &[0]);
                Condition::NOT_EQUAL
            }
        }
    }

    pub(super) fn compare_to_flags(&mut self, cond: Cond, a: Value, b: Value) -> Condition {
        let is_float = self.ty(a).elem.is_float();
        // `a < b` is `!(b <= a)` for integers, which lets a constant go second.
        if !is_float && self.values.known(a).is_some() && self.values.known(b).is_none() {
            let converse = match cond {
                Cond::Eq => Cond::Ne,
                Cond::Ne => Cond::Eq,
                Cond::Lt => Cond::Le,
                Cond::Le => Cond::Lt,
                Cond::ULt => Cond::ULe,
                Cond::ULe => Cond::ULt,
            };
            return self.compare_to_flags(converse, b, a).negated();
        }
        let x = self.reg(a);
        self.compare_with(x, b);
        match cond {
            Cond::Eq => Condition::EQUAL,
            Cond::Ne => Condition::NOT_EQUAL,
            Cond::Lt if is_float => Condition::MINUS,
            Cond::Le if is_float => Condition::LOWER_OR_SAME,
            Cond::Lt => Condition::LESS,
            Cond::Le => Condition::LESS_OR_EQUAL,
            Cond::ULt => Condition::LOWER,
            Cond::ULe => Condition::LOWER_OR_SAME,
        }
    }

    pub(super) fn compare_with(&mut self, x: VReg, b: Value) {
        let ty = self.ty(b);
        let size = self.size(ty);
        match self.values.known(b).filter(|_| !ty.elem.is_float()) {
            Some(constant) if arithmetic(constant).is_some() => {
                self.set_flags(CMP_IMM, size, &[x], &[constant])
            }
            Some(constant) if arithmetic(constant.wrapping_neg()).is_some() => {
                self.set_flags(CMN_IMM, size, &[x], &[-constant]);
            }
            _ => {
                let y = self.reg(b);
                self.set_flags(if ty.elem.is_float() { FCMP } else { CMP }, size, &[x, y], &[]);
            }
        }
    }
}
