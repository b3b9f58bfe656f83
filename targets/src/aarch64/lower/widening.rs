//! Has NEON's arithmetic extend its own operands, where they were loaded as lanes of half the width.

use olc_ir::kernel::{Binary, Op, Value};

use super::Lowering;
use crate::aarch64::forms::neon::*;
use crate::aarch64::forms::{Form, Size};
use crate::regalloc::VReg;

/// The first half of a register, which was extended to make a value.
#[derive(Clone, Copy)]
pub struct Half {
    pub reg: VReg,
    pub signed: bool,
}

impl Half {
    fn form(self, unsigned: Form, signed: Form) -> Form {
        if self.signed { signed } else { unsigned }
    }
}

impl Lowering<'_> {
    /// Inside a loop, one that was extended before it is better left so.
    fn half(&self, value: Value) -> Option<Half> {
        self.values.nearby_op(value)?;
        self.halves.get(&self.values[value].reg?).copied().filter(|_| self.extends_to(value))
    }

    /// Whether the register's lanes are still those of the value, which a bitcast would change.
    fn extends_to(&self, value: Value) -> bool {
        matches!(self.values[value].op, Some(Op::Load(_) | Op::LoadChannel(..) | Op::Widen { .. }))
    }

    /// `value` as a half with the sign of `other`. A constant is one if it fits.
    fn half_like(&mut self, value: Value, other: Half) -> Option<VReg> {
        let size = self.size_of(value).narrower();
        let least = if other.signed { -1 << (size.bits() - 1) } else { 0 };
        match self.values.known(value) {
            Some(constant) => (least..least + (1 << size.bits()))
                .contains(&constant)
                .then(|| self.each_lane(size, constant as u64)),
            None => self.half(value).filter(|own| own.signed == other.signed).map(|own| own.reg),
        }
    }

    /// The halves of two factors.
    fn narrow_factors(&mut self, a: Value, b: Value) -> Option<(Half, VReg)> {
        [[a, b], [b, a]].into_iter().find_map(|[first, second]| {
            let half = self.half(first)?;
            Some((half, self.half_like(second, half)?))
        })
    }

    pub(super) fn widening(&mut self, op: Binary, a: Value, b: Value) -> Option<VReg> {
        let size = Some(self.size_of(a)).filter(|&size| size != Size::B)?.narrower();
        match op {
            Binary::Add => self.widening_sum(op, a, b).or_else(|| self.widening_sum(op, b, a)),
            Binary::Sub => self.widening_sum(op, a, b),
            Binary::Mul => {
                let (half, other) = self.narrow_factors(a, b)?;
                Some(self.compute(half.form(UMULL, SMULL), size, &[half.reg, other]))
            }
            Binary::Shl => {
                let count = self.values.known(b).filter(|&count| count < size.bits().into())?;
                let half = self.half(a)?;
                Some(self.compute_with(half.form(USHLL, SSHLL), size, &[half.reg], count))
            }
            _ => None,
        }
    }

    fn widening_sum(&mut self, op: Binary, a: Value, b: Value) -> Option<VReg> {
        let size = self.size_of(a).narrower();
        let adds = op == Binary::Add;
        if let Some(&Op::Binary(Binary::Mul, x, y)) = self.foldable(b).filter(|_| adds) {
            let (half, other) = self.narrow_factors(x, y)?;
            let inputs = [self.reg(a), half.reg, other];
            return Some(self.compute(half.form(UMLAL, SMLAL), size, &inputs));
        }
        let half = self.half(b)?;
        let (form, first) = match self.half_like(a, half) {
            Some(first) if adds => (half.form(UADDL, SADDL), first),
            Some(first) => (half.form(USUBL, SSUBL), first),
            None if adds => (half.form(UADDW, SADDW), self.reg(a)),
            None => (half.form(USUBW, SSUBW), self.reg(a)),
        };
        Some(self.compute(form, size, &[first, half.reg]))
    }
}
