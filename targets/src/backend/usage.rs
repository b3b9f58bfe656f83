//! Finds how each value of a function is used, which decides what instruction selection may fold.

use cranelift_entity::SecondaryMap;
use olc_ir::kernel::{Block, Function, Op, Stmt, Value};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Usage {
    counts: SecondaryMap<Value, u32>,
    /// The result of an `Fma`, and an operand that no path from it reads without repeating a loop.
    last_uses: FxHashSet<(Value, Value)>,
    live: SecondaryMap<Value, bool>,
    /// The live values, in the order that the backward walk met them.
    met: Vec<Value>,
}

impl Usage {
    pub fn of(function: &Function) -> Self {
        let mut usage = Self::default();
        usage.block(&function.body);
        usage
    }

    pub fn count(&self, value: Value) -> u32 {
        self.counts[value]
    }

    pub fn is_used_once(&self, value: Value) -> bool {
        self.counts[value] == 1
    }

    pub fn is_last_use(&self, fma: Value, operand: Value) -> bool {
        self.last_uses.contains(&(fma, operand))
    }

    fn read(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            self.counts[value] += 1;
            self.make_live(value);
        }
    }

    fn make_live(&mut self, value: Value) {
        if !std::mem::replace(&mut self.live[value], true) {
            self.met.push(value);
        }
    }

    fn block(&mut self, block: &Block) {
        self.read(block.yields.iter().copied());
        block.stmts.iter().rev().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(result, ref op) => {
                if let Op::Fma(a, b, c) = *op {
                    let dying = [a, b, c].into_iter().filter(|&operand| !self.live[operand]);
                    self.last_uses.extend(dying.map(|operand| (result, operand)));
                }
                self.read(op.operands());
            }
            Stmt::Store(access, value) => self.read([access.address, value].into_iter().chain(access.mask)),
            Stmt::StoreBlocks(ref blocks, value) => self.read(blocks.addresses().chain([value])),
            Stmt::StoreChannels(access, ref values) => {
                self.read(values.iter().copied().chain([access.address]))
            }
            Stmt::StorePointer { address, value, .. } => self.read([address, value]),
            Stmt::Prefetch { address, .. } => self.read([address]),
            Stmt::For { start, end, ref carried, ref body, .. } => {
                self.block(body);
                self.read(carried.inits.iter().copied().chain([start, end]));
            }
            Stmt::Repeat { ref carried, ref body, again } => {
                self.read([again]);
                self.block(body);
                self.read(carried.inits.iter().copied());
            }
            Stmt::If { cond, ref then, ref otherwise, .. } => {
                let after = self.met.len();
                self.block(otherwise);
                let only_otherwise = self.met.split_off(after);
                only_otherwise.iter().for_each(|&value| self.live[value] = false);
                self.block(then);
                only_otherwise.into_iter().for_each(|value| self.make_live(value));
                self.read([cond]);
            }
            Stmt::Return(value) => self.read(value),
            Stmt::Call { ref args, .. } => self.read(args.iter().copied()),
            Stmt::Callback { address, args } => self.read(args.into_iter().chain([address])),
            Stmt::Parallel { executor, tasks, closure, .. } => self.read([executor, tasks, closure]),
        }
    }
}
