//! Lowers structured statements to blocks, for any back end that selects its own instructions. Loops test at the bottom.

use olc_ir::kernel::{self, Carried, Stmt, Type, Value};

use super::{Definitions, Usage};
use crate::error::Result;
use crate::regalloc::{Block, BlockId, Body, Exit, Instruction, VReg};

/// The header of a `For`.
#[derive(Clone, Copy)]
pub struct Counter {
    pub index: Value,
    pub start: Value,
    pub end: Value,
    pub step: i32,
}

type Condition<'a, S> = <<S as Selector<'a>>::Inst as Instruction>::Condition;

/// Adds instructions to the last block of its body.
pub trait Selector<'a> {
    type Inst: Instruction;
    type Reg: Copy;

    fn body(&mut self) -> &mut Body<Self::Inst>;

    fn definitions(&mut self) -> &mut Definitions<'a, Self::Reg>;

    fn usage(&self) -> &Usage;

    /// Gives a new register to a value that no operation defines.
    fn declare(&mut self, value: Value) -> VReg;

    fn vreg(&mut self, value: Value) -> VReg;

    /// Lowers a statement that has no blocks and does not return.
    fn straight(&mut self, stmt: &'a Stmt) -> Result<()>;

    /// Sets the flags from a `Bool`.
    fn test(&mut self, value: Value) -> Condition<'a, Self>;

    /// Sets the flags to whether a loop runs at all.
    fn enters(&mut self, counter: Counter) -> Condition<'a, Self>;

    /// What the index's register holds in the first iteration.
    fn first_count(&mut self, counter: Counter) -> VReg {
        self.vreg(counter.start)
    }

    /// What it holds in the next. Sets the flags to whether there is one.
    fn next_count(&mut self, counter: Counter) -> (VReg, Condition<'a, Self>);
}

/// Starts a block, which returns from the function unless it is given another exit.
pub fn open<'a>(selector: &mut impl Selector<'a>, params: &[Value]) -> BlockId {
    selector.definitions().epoch += 1;
    let params = params.iter().map(|&param| selector.declare(param)).collect();
    let blocks = &mut selector.body().blocks;
    blocks.push(Block { params, insts: Vec::new(), exit: Exit::Return(None), starts_innermost_loop: false });
    blocks.len() - 1
}

/// Lowers the function's statements, from the block that is open.
pub fn lower_body<'a>(selector: &mut impl Selector<'a>) -> Result<()> {
    let function = selector.definitions().function;
    Flow(selector).block(&function.body).map(drop)
}

/// A block that is yet to be told where to jump, and the values that it will pass.
struct Edge {
    from: BlockId,
    args: Vec<VReg>,
}

/// The test before a loop that may not run.
struct EntryTest<C> {
    block: BlockId,
    condition: C,
    taken: BlockId,
}

struct Flow<'s, S>(&'s mut S);

impl<'a, S: Selector<'a>> Flow<'_, S> {
    fn vregs(&mut self, values: &[Value]) -> Vec<VReg> {
        values.iter().map(|&value| self.0.vreg(value)).collect()
    }

    fn current(&mut self) -> BlockId {
        self.0.body().blocks.len() - 1
    }

    fn exit(&mut self, block: BlockId, exit: Exit<Condition<'a, S>>) {
        self.0.body().blocks[block].exit = exit;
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
            open(self.0, params);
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
    fn is_step(&mut self, stmt: &Stmt, block: &kernel::Block) -> bool {
        let Stmt::Let(value, ref op) = *stmt else { return false };
        let ty = self.0.definitions().function.types[value];
        let advances = op.as_sum().is_some() && [Type::PTR, Type::I64].contains(&ty);
        advances && self.0.usage().is_used_once(value) && block.yields.contains(&value)
    }

    /// Returns whether control can reach the next statement.
    fn stmt(&mut self, stmt: &'a Stmt) -> Result<bool> {
        match *stmt {
            Stmt::For { index, start, end, step, ref carried, ref body } => {
                self.for_loop(Counter { index, start, end, step }, carried, body)
            }
            Stmt::Repeat { ref carried, ref body, again } => {
                let inits = self.vregs(&carried.inits);
                let done = self.repeat(inits, &carried.params, body, |selector, _| selector.test(again))?;
                Ok(self.join(done, &carried.results))
            }
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                let condition = self.0.test(cond);
                let test = self.current();
                let taken = open(self.0, &[]);
                let first = self.block(then)?;
                let not_taken = open(self.0, &[]);
                let second = self.block(otherwise)?;
                self.exit(test, Exit::Branch { condition, taken, otherwise: not_taken });
                Ok(self.join(first.into_iter().chain(second), results))
            }
            Stmt::Return(value) => {
                let result = value.map(|value| self.0.vreg(value));
                let block = self.current();
                self.exit(block, Exit::Return(result));
                Ok(false)
            }
            _ => self.0.straight(stmt).map(|()| true),
        }
    }

    fn for_loop(&mut self, counter: Counter, carried: &Carried, body: &'a kernel::Block) -> Result<bool> {
        let inits = self.vregs(&carried.inits);
        let [start, end] = [counter.start, counter.end].map(|bound| self.0.definitions().known(bound));
        let always_enters = start.zip(end).is_some_and(|(start, end)| start < end);
        let entry_test = (!always_enters).then(|| {
            let condition = self.0.enters(counter);
            EntryTest { block: self.current(), condition, taken: open(self.0, &[]) }
        });

        let first = [&inits[..], &[self.0.first_count(counter)]].concat();
        let params = [&carried.params[..], &[counter.index]].concat();
        let done = self.repeat(first, &params, body, |selector, next| {
            let (count, again) = selector.next_count(counter);
            next.push(count);
            again
        })?;

        let skipped = entry_test.map(|EntryTest { block, condition, taken }| {
            let otherwise = open(self.0, &[]);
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
        again: impl FnOnce(&mut S, &mut Vec<VReg>) -> Condition<'a, S>,
    ) -> Result<Option<Edge>> {
        self.0.definitions().loop_depth += 1;
        let from = self.current();
        self.join([Edge { from, args: inits }], params);
        let header = self.current();
        let mut innermost = true;
        body.walk(&mut |stmt| innermost &= !matches!(stmt, Stmt::For { .. } | Stmt::Repeat { .. }));
        self.0.body().blocks[header].starts_innermost_loop = innermost;

        let done = self.block(body)?.map(|Edge { from: latch, args: yields }| {
            let mut next = yields.clone();
            let condition = again(self.0, &mut next);
            let taken = open(self.0, &[]);
            let otherwise = open(self.0, &[]);
            self.exit(latch, Exit::Branch { condition, taken, otherwise });
            self.exit(taken, Exit::Jump(header, next));
            Edge { from: otherwise, args: yields }
        });
        self.0.definitions().loop_depth -= 1;
        Ok(done)
    }
}
