//! Lowers a function's arguments, its statements, and the tests of its loops and branches.

use iced_x86::Mnemonic::{Add, Cmp, Mov, Nop};
use olc_ir::kernel::{Access, Cond, Stmt, Value};

use super::{Lowering, POINTER};
use crate::backend::control::{self, Counter, Selector};
use crate::backend::{Definitions, Usage};
use crate::error::{Error, Result};
use crate::regalloc::{Purpose, Role, VReg};
use crate::x86::convention::Convention;
use crate::x86::flag::Flag;
use crate::x86::inst::{Arg, Base, Body, Inst, Mem, Reg};
use crate::x86::registers;

impl Lowering<'_> {
    pub(super) fn function_body(&mut self, convention: Convention) -> Result<()> {
        let params = &self.values.function.params;
        let registers = convention.arguments();
        control::open(self, &[]);
        let vregs: Vec<VReg> = params.iter().map(|&param| self.declare(param)).collect();
        let arrivals = vregs
            .iter()
            .zip(registers)
            .map(|(&vreg, &at)| Arg::Implicit(vreg, Role::DefIn(registers::general(at))));
        self.push(Purpose::Effect, Nop, arrivals);
        for (word, &param) in (0..).zip(params.iter().skip(registers.len())) {
            let shape = self.reg(param).shape();
            let reg = self.compute(Mov, shape, &[Mem::new(Base::Arguments, 8 * word, shape.bytes).into()]);
            self.values.bind(param, None, Some(reg));
        }
        control::lower_body(self)
    }
}

impl<'a> Selector<'a> for Lowering<'a> {
    type Inst = Inst;
    type Reg = Reg;

    fn body(&mut self) -> &mut Body {
        &mut self.body
    }

    fn definitions(&mut self) -> &mut Definitions<'a, Reg> {
        &mut self.values
    }

    fn usage(&self) -> &Usage {
        &self.usage
    }

    fn declare(&mut self, value: Value) -> VReg {
        let reg = self.fresh(self.shape(self.ty(value)));
        self.values.bind(value, None, Some(reg));
        reg.vreg
    }

    fn vreg(&mut self, value: Value) -> VReg {
        self.reg(value).vreg
    }

    fn straight(&mut self, stmt: &'a Stmt) -> Result<()> {
        match *stmt {
            Stmt::Let(value, ref op) => self.define(value, op)?,
            Stmt::Store(access, value) => self.store(access, value)?,
            Stmt::StoreBlocks(ref blocks, value) => self.store_blocks(blocks, value),
            Stmt::StorePointer { address, offset, value } => {
                self.store(Access::new(POINTER, address, offset), value)?
            }
            Stmt::Prefetch { address, offset, level } => self.prefetch(address, offset, level),
            _ => return Err(Error::not_legal(stmt)),
        }
        Ok(())
    }

    fn test(&mut self, value: Value) -> Flag {
        self.condition(value)
    }

    fn enters(&mut self, counter: Counter) -> Flag {
        self.compare_to_flags(Cond::Lt, counter.start, counter.end)
    }

    fn next_count(&mut self, Counter { index, end, step, .. }: Counter) -> (VReg, Flag) {
        let index = self.reg(index);
        let index = self.update(Add, index, &[Arg::Imm(step.into())]);
        let end = match self.immediate(end) {
            Some(end) => Arg::Imm(end.into()),
            None => Arg::Anywhere(self.reg(end)),
        };
        self.push(Purpose::Flags, Cmp, [index.into(), end]);
        (index.vreg, Flag::Less)
    }
}
