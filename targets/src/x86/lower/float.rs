//! Lowers floating-point arithmetic, on scalars and vectors alike.

use iced_x86::Mnemonic::{self, *};
use olc_ir::kernel::{Binary, Cond, Elem, Type, Unary, Value};

use super::Lowering;
use crate::error::{Error, Result};
use crate::x86::inst::{Arg, Reg, Shape};

/// An instruction for lanes of 32 bits, and its twin for 64.
#[derive(Clone, Copy)]
pub(super) struct Widths(pub Mnemonic, pub Mnemonic);

impl Widths {
    pub(super) fn of(self, ty: Type) -> Mnemonic {
        if matches!(ty.elem, Elem::I64 | Elem::F64) { self.1 } else { self.0 }
    }
}

/// Picks among the `ps`, `pd`, `ss` and `sd` forms of an instruction.
fn form(ty: Type, [ps, pd, ss, sd]: [Mnemonic; 4]) -> Mnemonic {
    if ty.is_vector() { Widths(ps, pd).of(ty) } else { Widths(ss, sd).of(ty) }
}

/// The immediate of `vcmpps` and `vpcmpd`, which agree on these.
pub(super) fn predicate(cond: Cond) -> i64 {
    match cond {
        Cond::Eq => 0,
        Cond::Lt | Cond::ULt => 1,
        Cond::Le | Cond::ULe => 2,
        Cond::Ne => 4,
    }
}

/// The immediate of `vcvtps2ph` that rounds to even.
pub(super) const TO_NEAREST: Arg = Arg::Imm(0);

impl Lowering<'_> {
    pub(super) fn float_unary(&mut self, op: Unary, a: Value) -> Result<Reg> {
        const NO_INEXACT_EXCEPTION: i64 = 8;
        let ty = self.ty(a);
        let x = self.reg(a);
        let sign = 1 << (ty.elem.dtype().bits() - 1);
        let rounds = match self.avx512 {
            true => [Vrndscaleps, Vrndscalepd, Vrndscaless, Vrndscalesd],
            false => [Vroundps, Vroundpd, Vroundss, Vroundsd],
        };
        let round = |direction: i64| (rounds, Some(Arg::Imm(direction | NO_INEXACT_EXCEPTION)));
        let (forms, immediate) = match op {
            Unary::Neg => return Ok(self.with_bits(Widths(Vxorps, Vxorpd), x, ty, sign)),
            Unary::Abs => return Ok(self.with_bits(Widths(Vandps, Vandpd), x, ty, sign - 1)),
            Unary::RoundF16 => {
                let halves =
                    self.compute(Vcvtps2ph, Shape::vector((x.bytes / 2).max(16)), &[x.into(), TO_NEAREST]);
                return Ok(self.compute(Vcvtph2ps, x.shape(), &[halves.into()]));
            }
            Unary::Sqrt => ([Vsqrtps, Vsqrtpd, Vsqrtss, Vsqrtsd], None),
            Unary::RoundEven => round(0),
            Unary::Floor => round(1),
            Unary::Ceil => round(2),
            Unary::Trunc => round(3),
            Unary::Not | Unary::RoundBF16 => return Err(Error::not_legal(op)),
        };
        // A scalar form takes one more register, for the upper lanes.
        let mut inputs = vec![Arg::Use(x); if ty.is_vector() { 1 } else { 2 }];
        inputs.extend(immediate);
        Ok(self.compute(form(ty, forms), x.shape(), &inputs))
    }

    /// A bitwise operation with a constant. It has no scalar form, so a scalar's fills 16 bytes.
    fn with_bits(&mut self, mnemonics: Widths, x: Reg, ty: Type, bits: u64) -> Reg {
        let mnemonic = mnemonics.of(ty);
        let bytes = ty.elem.dtype().bytes();
        let bits = match ty.is_vector() {
            true => self.pooled_splat(mnemonic, ty, bits),
            false => self.pool(bits.to_le_bytes()[..bytes].repeat(16 / bytes)),
        };
        self.combine(mnemonic, x, bits)
    }

    pub(super) fn float_binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Reg> {
        let forms = match op {
            Binary::Add => [Vaddps, Vaddpd, Vaddss, Vaddsd],
            Binary::Sub => [Vsubps, Vsubpd, Vsubss, Vsubsd],
            Binary::Mul => [Vmulps, Vmulpd, Vmulss, Vmulsd],
            Binary::Div => [Vdivps, Vdivpd, Vdivss, Vdivsd],
            Binary::Min => [Vminps, Vminpd, Vminss, Vminsd],
            Binary::Max => [Vmaxps, Vmaxpd, Vmaxss, Vmaxsd],
            Binary::Scale => [Vscalefps, Vscalefpd, Vscalefss, Vscalefsd],
            _ => return Err(Error::not_legal(op)),
        };
        let mnemonic = form(self.ty(a), forms);
        Ok(match op {
            Binary::Add | Binary::Mul => self.commutative(mnemonic, a, b),
            _ => self.binary(mnemonic, a, b),
        })
    }

    /// Picks the form that overwrites an operand which is no longer needed, and reads from memory
    /// one that lies there.
    pub(super) fn fma(&mut self, result: Value, a: Value, b: Value, c: Value) -> Reg {
        const FORM_132: [Mnemonic; 4] = [Vfmadd132ps, Vfmadd132pd, Vfmadd132ss, Vfmadd132sd];
        const FORM_213: [Mnemonic; 4] = [Vfmadd213ps, Vfmadd213pd, Vfmadd213ss, Vfmadd213sd];
        const FORM_231: [Mnemonic; 4] = [Vfmadd231ps, Vfmadd231pd, Vfmadd231ss, Vfmadd231sd];
        let dies = |value| {
            let definition = self.values[value];
            let is_local = definition.loop_depth == self.values.loop_depth;
            definition.reg.is_none() || (is_local && self.usage.is_last_use(result, value))
        };
        // Each is the overwritten operand, the one in a register, and the one that may be in memory.
        let choices = [
            (FORM_231, [c, a, b]),
            (FORM_231, [c, b, a]),
            (FORM_213, [a, b, c]),
            (FORM_213, [b, a, c]),
            (FORM_132, [a, c, b]),
            (FORM_132, [b, c, a]),
        ];
        let extra_instructions = |&(_, [target, other, _]): &(_, [Value; 3])| {
            u8::from(!dies(target) || self.is_in_memory(target)) + u8::from(self.is_in_memory(other))
        };
        let (forms, [target, other, last]) =
            choices.into_iter().min_by_key(extra_instructions).unwrap_or(choices[0]);
        let mnemonic = form(self.ty(a), forms);
        let target = self.reg(target);
        let inputs = [self.reg(other).into(), self.source(mnemonic, last)];
        self.update(mnemonic, target, &inputs)
    }

    /// Gives a mask, of which only the first lane counts if the operands are scalars.
    pub(super) fn compare_floats(&mut self, predicate: i64, a: Value, b: Value) -> Reg {
        let mnemonic = form(self.ty(a), [Vcmpps, Vcmppd, Vcmpss, Vcmpsd]);
        let (first, second) = self.memory_last(a, b);
        let predicate = match predicate {
            // "Less" and "less or equal" mirror to 14 and 13.
            1 | 2 if first != a => 15 - predicate,
            _ => predicate,
        };
        let first = self.reg(first);
        let second = self.source(mnemonic, second);
        let shape = if self.avx512 { Shape::K } else { first.shape() };
        self.compute(mnemonic, shape, &[first.into(), second, Arg::Imm(predicate)])
    }
}
