//! Lowers a function's arguments, its statements, and the tests of its loops and branches.

use olc_ir::kernel::{Access, Cond, Stmt, Value};

use super::{Lowering, POINTER};
use crate::aarch64::condition::Condition;
use crate::aarch64::forms::{Form, Size, scalar};
use crate::aarch64::inst::{Body, Inst};
use crate::aarch64::{immediates, registers};
use crate::backend::control::{self, Counter, Selector};
use crate::backend::{Definitions, Usage};
use crate::error::{Error, Result};
use crate::regalloc::{Class, Mention, PReg, Role, VReg};

impl Lowering<'_> {
    pub(super) fn function_body(&mut self) -> Result<()> {
        let params = &self.values.function.params;
        if params.len() > registers::ARGUMENTS.into() {
            return Err(Error::internal("a function with vectors has more arguments than registers"));
        }
        control::open(self, &[]);
        let arrival = |(number, &param)| Mention {
            vreg: self.declare(param),
            role: Role::DefIn(PReg::new(Class::General, number)),
        };
        let arrivals = (0..).zip(params).map(arrival).collect();
        self.push(Form::ARGUMENTS, Size::D, &[], &[]);
        self.last().registers = arrivals;
        control::lower_body(self)
    }

    /// A loop that never reads its index counts down to zero, which needs no comparison and no register for its end.
    fn counts_down(&self, Counter { index, start, step, .. }: Counter) -> bool {
        self.usage.count(index) == 0
            && self.values.known(start) == Some(0)
            && immediates::arithmetic(step.into()).is_some()
    }
}

impl<'a> Selector<'a> for Lowering<'a> {
    type Inst = Inst;
    type Reg = VReg;

    fn body(&mut self) -> &mut Body {
        &mut self.body
    }

    fn definitions(&mut self) -> &mut Definitions<'a, VReg> {
        &mut self.values
    }

    fn usage(&self) -> &Usage {
        &self.usage
    }

    fn declare(&mut self, value: Value) -> VReg {
        let vreg = self.body.fresh(self.class(self.ty(value)));
        self.values.bind(value, None, Some(vreg));
        vreg
    }

    fn vreg(&mut self, value: Value) -> VReg {
        self.reg(value)
    }

    fn straight(&mut self, stmt: &'a Stmt) -> Result<()> {
        match *stmt {
            Stmt::Let(value, ref op) => return self.define(value, op),
            Stmt::Prefetch { address, offset, level } => {
                self.prefetch(address, offset, level);
                return Ok(());
            }
            Stmt::Store(access, value) => self.store(access, value),
            Stmt::StoreBlocks(ref blocks, value) => self.store_blocks(blocks, value),
            Stmt::StoreChannels(access, ref values) => self.store_channels(access, values),
            Stmt::StorePointer { address, offset, value } => {
                self.store(Access::new(POINTER, address, offset), value)
            }
            _ => return Err(Error::not_legal(stmt)),
        }
        self.values.epoch += 1;
        Ok(())
    }

    fn test(&mut self, value: Value) -> Condition {
        self.condition(value)
    }

    fn enters(&mut self, counter: Counter) -> Condition {
        self.compare_to_flags(Cond::Lt, counter.start, counter.end)
    }

    fn first_count(&mut self, counter: Counter) -> VReg {
        self.reg(if self.counts_down(counter) { counter.end } else { counter.start })
    }

    fn next_count(&mut self, counter: Counter) -> (VReg, Condition) {
        let index = self.reg(counter.index);
        if self.counts_down(counter) {
            return (
                self.compute_with(scalar::SUBS_IMM, Size::D, &[index], counter.step),
                Condition::GREATER,
            );
        }
        let next = self.add_constant(index, counter.step.into(), Size::D);
        self.compare_with(next, counter.end);
        (next, Condition::LESS)
    }
}
