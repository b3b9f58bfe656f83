//! Lowers arithmetic on floats, and conversions, for scalars and vectors alike.

use olc_ir::kernel::{Binary, Cond, Elem, Op, Type, Unary, Value};

use super::Lowering;
use crate::aarch64::forms::{Form, Size, neon, scalar, sve};
use crate::error::{Error, Result};
use crate::regalloc::VReg;

/// An instruction for scalars, for NEON and for SVE.
type Forms = [Form; 3];

macro_rules! each {
    ($name:ident) => {
        [scalar::$name, neon::$name, sve::$name]
    };
}

const TO_HALF: Forms = [scalar::FCVT_H_S, neon::FCVTN, sve::FCVT_H_S];
const FROM_HALF: Forms = [scalar::FCVT_S_H, neon::FCVTL, sve::FCVT_S_H];

impl Lowering<'_> {
    fn form_for(&self, ty: Type, [scalar, neon, sve]: Forms) -> Form {
        if ty.is_vector() { self.pick(neon, sve) } else { scalar }
    }

    /// NEON packs the results, and SVE leaves each in its lane.
    pub(super) fn round_to_half(&mut self, floats: VReg, ty: Type) -> VReg {
        self.compute(self.form_for(ty, TO_HALF), Size::S, &[floats])
    }

    pub(super) fn widen_half(&mut self, halves: VReg, ty: Type) -> VReg {
        self.compute(self.form_for(ty, FROM_HALF), Size::S, &[halves])
    }

    pub(super) fn float_unary(&mut self, op: Unary, a: Value) -> Result<VReg> {
        let ty = self.ty(a);
        let forms = match op {
            Unary::Neg => each!(FNEG),
            Unary::Abs => each!(FABS),
            Unary::Sqrt => each!(FSQRT),
            Unary::Floor => each!(FRINTM),
            Unary::Ceil => each!(FRINTP),
            Unary::Trunc => each!(FRINTZ),
            Unary::RoundEven => each!(FRINTN),
            Unary::RoundF16 => {
                let floats = self.reg(a);
                let halves = self.round_to_half(floats, ty);
                return Ok(self.widen_half(halves, ty));
            }
            Unary::Not | Unary::RoundBF16 => return Err(Error::not_legal(op)),
        };
        Ok(self.apply(self.form_for(ty, forms), [a]))
    }

    pub(super) fn float_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<VReg> {
        let ty = self.ty(a);
        Ok(match op {
            Binary::Add => self.apply(self.form_for(ty, each!(FADD)), [a, b]),
            Binary::Sub => self.apply(self.form_for(ty, each!(FSUB)), [a, b]),
            Binary::Mul => self.apply(self.form_for(ty, each!(FMUL)), [a, b]),
            Binary::Div => self.apply(self.form_for(ty, each!(FDIV)), [a, b]),
            Binary::Min | Binary::Max => self.extreme(op == Binary::Max, a, b),
            // A scalar is the first lane of a vector.
            Binary::Scale => {
                let exponent = self.apply(sve::FCVTZS, [b]);
                let x = self.reg(a);
                self.compute(sve::FSCALE, Size::S, &[x, exponent])
            }
            _ => return Err(Error::not_legal(op)),
        })
    }

    fn is_number(&self, value: Value) -> bool {
        self.values.known(value).is_some_and(|bits| match self.ty(value).elem {
            Elem::F32 => !f32::from_bits(bits as u32).is_nan(),
            _ => !f64::from_bits(bits as u64).is_nan(),
        })
    }

    /// Arithmetic gives no signalling NaN, which `fmaxnm` would not pass over.
    fn is_quiet(&self, value: Value) -> bool {
        use Binary::*;
        match self.values[value].op {
            Some(Op::Fma(..) | Op::Convert(_) | Op::Binary(Add | Sub | Mul | Div, ..)) => true,
            Some(&Op::Binary(Min | Max, _, bound)) => self.is_number(bound),
            _ => false,
        }
    }

    /// A NaN on either side must give `b`. One instruction does that only where one side is sure to be a number.
    fn extreme(&mut self, is_max: bool, a: Value, b: Value) -> VReg {
        let ty = self.ty(a);
        if self.is_number(a) {
            return self.apply(self.form_for(ty, if is_max { each!(FMAX) } else { each!(FMIN) }), [b, a]);
        } else if self.is_number(b) && self.is_quiet(a) {
            return self.apply(self.form_for(ty, if is_max { each!(FMAXNM) } else { each!(FMINNM) }), [a, b]);
        }
        let compared = if is_max { [b, a] } else { [a, b] };
        if !ty.is_vector() {
            return self.choose(Cond::Lt, compared, [a, b]);
        }
        let takes_first = self.compare_lanes(Cond::Lt, compared[0], compared[1]);
        let [x, y] = [a, b].map(|operand| self.reg(operand));
        self.blend(takes_first, x, y, self.size(ty))
    }

    /// `if a is NaN { a } else { max(a, b) }` is one instruction.
    pub(super) fn extreme_with_nan(&mut self, cond: Value, a: Value, otherwise: Value) -> Option<VReg> {
        let &Op::Binary(op @ (Binary::Min | Binary::Max), first, b) = self.foldable(otherwise)? else {
            return None;
        };
        let ty = self.ty(a);
        let tests_for_nan =
            ty.elem.is_float() && first == a && *self.values[cond].op? == Op::Compare(Cond::Ne, a, a);
        let forms = if op == Binary::Max { each!(FMAX) } else { each!(FMIN) };
        tests_for_nan.then(|| self.commutative(self.form_for(ty, forms), a, b))
    }

    pub(super) fn fma(&mut self, result: Value, a: Value, b: Value, c: Value) -> VReg {
        if !self.ty(a).is_vector() {
            return self.apply(scalar::FMADD, [a, b, c]);
        }
        let ends = |operand| self.usage.is_last_use(result, operand) && self.values[operand].reg.is_some();
        let is_local = |operand| self.values[operand].loop_depth == self.values.loop_depth;
        let overwritten = [c, a, b].into_iter().find(|&operand| ends(operand) && is_local(operand));
        match overwritten.filter(|&operand| self.unit.is_sve && operand != c) {
            Some(factor) => self.apply(sve::FMAD, [factor, if factor == a { b } else { a }, c]),
            None => self.apply(self.pick(neon::FMLA, sve::FMLA), [c, a, b]),
        }
    }

    /// Truncates and saturates a vector of `F32`. NaN gives 0.
    pub(super) fn truncate_floats(&mut self, floats: Value) -> VReg {
        match self.foldable(floats) {
            Some(&Op::Unary(Unary::RoundEven, unrounded)) if !self.unit.is_sve => {
                self.apply(neon::FCVTNS, [unrounded])
            }
            _ => self.apply(self.pick(neon::FCVTZS, sve::FCVTZS), [floats]),
        }
    }

    pub(super) fn convert(&mut self, a: Value, to: Type) -> VReg {
        use Elem::*;
        let from = self.ty(a);
        let x = self.reg(a);
        let form = match (from.elem, to.elem) {
            _ if from == to => return x,
            (F32, _) if to.is_vector() => return self.truncate_floats(a),
            _ if to.is_vector() => self.pick(neon::SCVTF, sve::SCVTF),
            (I64, I32) => return x,
            (I32, I64) => scalar::SXTW,
            (F32, F64) => scalar::FCVT_D_S,
            (F64, F32) => scalar::FCVT_S_D,
            (I32, _) => scalar::SCVTF_W,
            (I64, _) => scalar::SCVTF_X,
            (_, I32) => scalar::FCVTZS_W,
            _ => scalar::FCVTZS_X,
        };
        self.compute(form, self.size(if to.elem.is_float() { to } else { from }), &[x])
    }

    pub(super) fn bitcast(&mut self, a: Value, to: Type) -> VReg {
        let form = match to.elem {
            _ if to.is_vector() => return self.reg(a),
            Elem::I32 => scalar::FMOV_W_S,
            Elem::I64 => scalar::FMOV_X_D,
            Elem::F32 => scalar::FMOV_S_W,
            _ => scalar::FMOV_D_X,
        };
        self.apply(form, [a])
    }
}
