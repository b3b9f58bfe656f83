//! Lowers statements: definitions, loops, conditions and calls.

use olc_ir::kernel::{self, Carried, Cond, FuncId, Op, Stmt, Type, Value};
use olc_runtime::layout::Layout;
use wasm_encoder::BlockType;
use wasm_encoder::Instruction::{self, *};

use super::locals::Local;
use super::{Lowering, trees, value_type};
use crate::error::{Error, Result};
use crate::wasm::body::{Callee, Indirect, Reference};

/// How control leaves a statement or a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    FallsThrough,
    Returns,
}

/// What a `for` has that a `repeat` has not.
#[derive(Clone, Copy)]
struct Counter {
    index: Value,
    start: Value,
    end: Value,
    step: i32,
}

impl<'a> Lowering<'a> {
    pub(super) fn statements(&mut self, block: &'a kernel::Block) -> Result<Exit> {
        for stmt in &block.stmts {
            if self.statement(stmt)? == Exit::Returns {
                return Ok(Exit::Returns);
            }
        }
        Ok(Exit::FallsThrough)
    }

    fn statement(&mut self, stmt: &'a Stmt) -> Result<Exit> {
        let mut exit = Exit::FallsThrough;
        let mut result = None;
        match *stmt {
            Stmt::Let(value, ref op) => {
                self.ops[value] = Some(op);
                if trees::is_constant(op) || self.trees.is_stacked(value) {
                    // The statement that takes it frees the operands' locals, after it has read them.
                    self.locals.consume(op.operands());
                    return Ok(exit);
                }
                self.op(op, self.ty(value))?;
                result = Some(value);
            }
            Stmt::Store(access, value) => self.store(access, value)?,
            Stmt::StoreBlocks(ref blocks, value) => self.store_block(blocks, value)?,
            Stmt::StoreChannels(..) => return Err(Error::not_legal(stmt)),
            Stmt::StorePointer { address, offset, value } => {
                let place = self.address(address, offset)?;
                self.apply([value], I32Store(place))?;
            }
            Stmt::Prefetch { .. } => return Err(Error::not_legal(stmt)),
            Stmt::For { index, start, end, step, ref carried, ref body } => {
                self.counted_loop(Counter { index, start, end, step }, carried, body)?;
            }
            Stmt::Repeat { ref carried, ref body, again } => self.repeat(carried, body, again)?,
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                exit = self.branch(cond, [then, otherwise], results)?;
            }
            Stmt::Call { callee, ref args, result: returned } => {
                self.call(callee, args)?;
                if returned.is_none() && self.setting.program.functions[callee].result.is_some() {
                    self.emit(Drop);
                }
                result = returned;
            }
            Stmt::Callback { address, args } => {
                self.push_all(args)?;
                self.apply([address], Reference::CallIndirect(Indirect::Supply))?;
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                let run = Layout::new(self.setting.level.machine.pointer_bytes.into()).executor.run;
                self.push(executor)?;
                self.push_low_half(tasks)?;
                self.emit(Reference::FunctionPointer(Callee::Function(task)));
                self.push(closure)?;
                self.access(executor, run.offset as i32, I32Load)?;
                self.emit(Reference::CallIndirect(Indirect::ExecutorRun));
            }
            Stmt::Return(value) => {
                self.push_all(value)?;
                self.emit(Br(self.labels));
                exit = Exit::Returns;
            }
        }
        self.locals.consume(trees::operands(stmt));
        match result {
            Some(value) => {
                let local = self.locals.define(value, value_type(self.ty(value)));
                self.set(local);
            }
            None => self.locals.end_statement(),
        }
        Ok(exit)
    }

    fn call(&mut self, callee: FuncId, args: &[Value]) -> Result<()> {
        for &arg in args {
            if self.setting.tasks.contains(callee) && self.ty(arg) == Type::I64 {
                self.push_low_half(arg)?;
            } else {
                self.push(arg)?;
            }
        }
        self.emit(Reference::Call(Callee::Function(callee)));
        Ok(())
    }

    fn open(&mut self, label: fn(BlockType) -> Instruction<'static>) {
        self.emit(label(BlockType::Empty));
        self.labels += 1;
    }

    fn close(&mut self) {
        self.emit(End);
        self.labels -= 1;
    }

    /// Reads every value before it writes any local.
    fn assign(&mut self, locals: &[Local], values: &[Value]) -> Result<()> {
        let pairs = locals.iter().copied().zip(values.iter().copied());
        let moves: Vec<_> = pairs.filter(|&(local, value)| self.locals.of(value) != Some(local)).collect();
        self.push_all(moves.iter().map(|&(_, value)| value))?;
        moves.iter().rev().for_each(|&(local, _)| self.set(local));
        Ok(())
    }

    /// Hands the locals that a statement has held to its results.
    fn bind_results(&mut self, results: &[Value], locals: &[Local]) {
        for (&result, &local) in results.iter().zip(locals) {
            self.locals.bind(result, local);
            self.locals.release(local);
        }
    }

    /// The locals of what a loop carries, with their first values.
    fn start_carrying(&mut self, carried: &Carried) -> Result<Vec<Local>> {
        let types = &self.function.types;
        let locals: Vec<_> =
            carried.inits.iter().map(|&init| self.locals.carry(init, value_type(types[init]))).collect();
        self.assign(&locals, &carried.inits)?;
        Ok(locals)
    }

    /// Opens a loop, and lowers its body. `again` is left on the stack.
    fn iteration(
        &mut self,
        carried: &Carried,
        locals: &[Local],
        body: &'a kernel::Block,
        again: Option<Value>,
    ) -> Result<()> {
        self.open(Loop);
        self.locals.open_block();
        carried.params.iter().zip(locals).for_each(|(&param, &local)| self.locals.bind(param, local));
        self.locals.end_statement();
        if self.statements(body)? == Exit::FallsThrough {
            self.push_all(again)?;
            self.assign(locals, &body.yields)?;
            self.locals.consume(body.yields.iter().copied().chain(again));
        }
        self.locals.close_block();
        Ok(())
    }

    fn counted_loop(&mut self, counter: Counter, carried: &Carried, body: &'a kernel::Block) -> Result<()> {
        let Counter { index, start, end, step } = counter;
        let locals = self.start_carrying(carried)?;
        let position = self.locals.take(value_type(Type::I64));
        self.locals.bind(index, position);
        self.push(start)?;
        self.set(position);
        let may_be_empty =
            self.constant(start).zip(self.constant(end)).is_none_or(|(start, end)| start >= end);
        if may_be_empty {
            self.get(position);
            self.apply([end], I64LtS)?;
            self.open(If);
        }
        self.iteration(carried, &locals, body, None)?;
        self.get(position);
        self.emit_all([I64Const(step.into()), I64Add, LocalTee(position.as_u32())]);
        self.apply([end], I64LtS)?;
        self.emit(BrIf(0));
        self.close();
        if may_be_empty {
            self.close();
        }
        self.locals.release(position);
        self.bind_results(&carried.results, &locals);
        Ok(())
    }

    fn repeat(&mut self, carried: &Carried, body: &'a kernel::Block, again: Value) -> Result<()> {
        let locals = self.start_carrying(carried)?;
        self.iteration(carried, &locals, body, Some(again))?;
        self.emit(BrIf(0));
        self.close();
        self.bind_results(&carried.results, &locals);
        Ok(())
    }

    /// The answer of a test for a variant of the program. The code of the others must stay out of the unit.
    fn known_answer(&self, cond: Value) -> Option<bool> {
        let Op::Compare(Cond::Eq, missing, zero) = *self.ops[cond]? else { return None };
        let Op::MissingFeature(variant) = *self.ops[missing]? else { return None };
        let is_last = usize::from(variant) + 1 == self.setting.variants;
        (self.constant(zero) == Some(0) && !is_last).then_some(variant == self.setting.variant)
    }

    fn branch(&mut self, cond: Value, sides: [&'a kernel::Block; 2], results: &[Value]) -> Result<Exit> {
        let [then, otherwise] = sides;
        let types = &self.function.types;
        let locals: Vec<_> =
            results.iter().map(|&result| self.locals.take(value_type(types[result]))).collect();
        let mut exit = Exit::FallsThrough;
        if let Some(holds) = self.known_answer(cond) {
            exit = self.side(if holds { then } else { otherwise }, &locals)?;
        } else {
            self.push(cond)?;
            self.open(If);
            self.side(then, &locals)?;
            if *otherwise != kernel::Block::default() {
                self.emit(Else);
                self.side(otherwise, &locals)?;
            }
            self.close();
        }
        self.bind_results(results, &locals);
        Ok(exit)
    }

    fn side(&mut self, block: &'a kernel::Block, results: &[Local]) -> Result<Exit> {
        self.locals.open_block();
        let exit = self.statements(block)?;
        if exit == Exit::FallsThrough {
            self.assign(results, &block.yields)?;
            self.locals.consume(block.yields.iter().copied());
        }
        self.locals.close_block();
        Ok(exit)
    }
}
