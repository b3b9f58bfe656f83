//! Lowers structured statements to blocks. Loops test at the bottom.

use std::ops::Range;

use iced_x86::Mnemonic::{Add, Cmp, Mov, Nop};
use olc_ir::kernel::{self, Access, Carried, Cond, Stmt, Type, Value};

use super::{Lowering, POINTER};
use crate::error::{Error, Result};
use crate::regalloc::{BlockId, Purpose, Role, VReg};
use crate::x86::convention::Convention;
use crate::x86::flag::Flag;
use crate::x86::inst::{Arg, Base, Block, Exit, Mem};
use crate::x86::registers;

/// A block that is yet to be told where to jump, and the values that it will pass.
struct Edge {
    from: BlockId,
    args: Vec<VReg>,
}

/// The test before a loop that may not run.
struct EntryTest {
    block: BlockId,
    condition: Flag,
    taken: BlockId,
}

impl<'a> Lowering<'a> {
    pub(super) fn function_body(&mut self, convention: Convention) -> Result<()> {
        let params = &self.function.params;
        let registers = convention.arguments();
        self.open(&[]);
        let vregs = self.fresh_for(params);
        let arrivals = vregs
            .iter()
            .zip(registers)
            .map(|(&vreg, &at)| Arg::Implicit(vreg, Role::DefIn(registers::general(at))));
        self.push(Purpose::Effect, Nop, arrivals);
        for (position, &param) in params.iter().enumerate() {
            let mut reg = self.reg(param);
            if let Some(word) = position.checked_sub(registers.len()) {
                let argument = Mem::new(Base::Arguments, 8 * word as i32, reg.bytes);
                reg = self.compute(Mov, reg.shape(), &[argument.into()]);
            }
            self.bind(param, None, Some(reg));
        }
        self.block(&self.function.body).map(drop)
    }

    fn fresh_for(&mut self, values: &[Value]) -> Vec<VReg> {
        let fresh = |&value: &Value| {
            let reg = self.fresh(self.shape(self.ty(value)));
            self.bind(value, None, Some(reg));
            reg.vreg
        };
        values.iter().map(fresh).collect()
    }

    fn vregs(&mut self, values: &[Value]) -> Vec<VReg> {
        values.iter().map(|&value| self.reg(value).vreg).collect()
    }

    /// Starts a block, which returns from the function unless it is given another exit.
    fn open(&mut self, params: &[Value]) -> BlockId {
        self.epoch += 1;
        let params = self.fresh_for(params);
        let exit = Exit::Return(None);
        self.body.blocks.push(Block { params, insts: Vec::new(), exit, starts_innermost_loop: false });
        self.current()
    }

    fn current(&self) -> BlockId {
        self.body.blocks.len() - 1
    }

    fn exit(&mut self, block: BlockId, exit: Exit) {
        self.body.blocks[block].exit = exit;
    }

    /// Starts the block where some edges meet. Returns whether there is one.
    fn join(&mut self, edges: impl IntoIterator<Item = Edge>, params: &[Value]) -> bool {
        let next = self.current() + 1;
        let mut reached = false;
        for Edge { from, args } in edges {
            self.exit(from, Exit::Jump(next, args));
            reached = true;
        }
        if reached {
            self.open(params);
        }
        reached
    }

    /// Returns the edge out of the block, if control reaches its end.
    fn block(&mut self, block: &'a kernel::Block) -> Result<Option<Edge>> {
        let (steps, stmts): (Vec<_>, Vec<_>) = block.stmts.iter().partition(|stmt| self.is_step(stmt, block));
        for stmt in stmts.into_iter().chain(steps) {
            if !self.stmt(stmt)? {
                return Ok(None);
            }
        }
        let yields = self.vregs(&block.yields);
        Ok(Some(Edge { from: self.current(), args: yields }))
    }

    /// Whether a statement only advances a carried pointer or offset. If that happens last, the old and the
    /// new pointer can share a register.
    fn is_step(&self, stmt: &Stmt, block: &kernel::Block) -> bool {
        let Stmt::Let(value, ref op) = *stmt else { return false };
        let advances = op.as_sum().is_some() && [Type::PTR, Type::I64].contains(&self.ty(value));
        advances && self.usage.is_used_once(value) && block.yields.contains(&value)
    }

    /// Returns whether control can reach the next statement.
    fn stmt(&mut self, stmt: &'a Stmt) -> Result<bool> {
        match *stmt {
            Stmt::Let(value, ref op) => self.define(value, op)?,
            Stmt::Store(access, value) => self.store(access, value)?,
            Stmt::StoreBlocks(ref blocks, value) => self.store_blocks(blocks, value),
            Stmt::StorePointer { address, offset, value } => {
                self.store(Access::new(POINTER, address, offset), value)?
            }
            Stmt::Prefetch { address, offset, level } => self.prefetch(address, offset, level),
            Stmt::For { index, start, end, step, ref carried, ref body } => {
                return self.for_loop(index, start..end, step, carried, body);
            }
            Stmt::Repeat { ref carried, ref body, again } => {
                let inits = self.vregs(&carried.inits);
                let done = self.repeat(inits, &carried.params, body, |this, _| this.condition(again))?;
                return Ok(self.join(done, &carried.results));
            }
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                let flag = self.condition(cond);
                let test = self.current();
                let taken = self.open(&[]);
                let first = self.block(then)?;
                let not_taken = self.open(&[]);
                let second = self.block(otherwise)?;
                self.exit(test, Exit::Branch { condition: flag, taken, otherwise: not_taken });
                return Ok(self.join(first.into_iter().chain(second), results));
            }
            Stmt::Return(value) => {
                let result = value.map(|value| self.reg(value).vreg);
                self.exit(self.current(), Exit::Return(result));
                return Ok(false);
            }
            Stmt::Call { .. } | Stmt::Callback { .. } | Stmt::Parallel { .. } => {
                return Err(Error::not_legal(stmt));
            }
        }
        Ok(true)
    }

    fn for_loop(
        &mut self,
        index: Value,
        Range { start, end }: Range<Value>,
        step: i32,
        carried: &Carried,
        body: &'a kernel::Block,
    ) -> Result<bool> {
        let inits = self.vregs(&carried.inits);
        let always_enters = matches!((self.known(start), self.known(end)), (Some(a), Some(b)) if a < b);
        let entry_test = (!always_enters).then(|| {
            let condition = self.compare_to_flags(Cond::Lt, start, end);
            EntryTest { block: self.current(), condition, taken: self.open(&[]) }
        });

        let first = [&inits[..], &[self.reg(start).vreg]].concat();
        let params = [&carried.params[..], &[index]].concat();
        let done = self.repeat(first, &params, body, |this, next| {
            let index = this.reg(index);
            let index = this.update(Add, index, &[Arg::Imm(step.into())]);
            next.push(index.vreg);
            let end = match this.immediate(end) {
                Some(end) => Arg::Imm(end.into()),
                None => Arg::Anywhere(this.reg(end)),
            };
            this.push(Purpose::Flags, Cmp, [index.into(), end]);
            Flag::Less
        })?;

        let skipped = entry_test.map(|EntryTest { block, condition, taken }| {
            let otherwise = self.open(&[]);
            self.exit(block, Exit::Branch { condition, taken, otherwise });
            Edge { from: otherwise, args: inits }
        });
        Ok(self.join(done.into_iter().chain(skipped), &carried.results))
    }

    /// Lowers a loop that runs at least once, and returns the edge that leaves it with the body's
    /// yields. `again` sets the flags, and may add values for the next iteration.
    fn repeat(
        &mut self,
        inits: Vec<VReg>,
        params: &[Value],
        body: &'a kernel::Block,
        again: impl FnOnce(&mut Self, &mut Vec<VReg>) -> Flag,
    ) -> Result<Option<Edge>> {
        self.loop_depth += 1;
        self.join([Edge { from: self.current(), args: inits }], params);
        let header = self.current();
        let mut innermost = true;
        body.walk(&mut |stmt| innermost &= !matches!(stmt, Stmt::For { .. } | Stmt::Repeat { .. }));
        self.body.blocks[header].starts_innermost_loop = innermost;

        let done = self.block(body)?.map(|Edge { from: latch, args: yields }| {
            let mut next = yields.clone();
            let flag = again(self, &mut next);
            let taken = self.open(&[]);
            let otherwise = self.open(&[]);
            self.exit(latch, Exit::Branch { condition: flag, taken, otherwise });
            self.exit(taken, Exit::Jump(header, next));
            Edge { from: otherwise, args: yields }
        });
        self.loop_depth -= 1;
        Ok(done)
    }
}
