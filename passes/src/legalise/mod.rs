//! Rewrites a program to use only what its back ends have, and removes dead code.
//!
//! Each function is legalised for [the machine that its vectors ask for](Machine::for_vectors). Afterwards it passes
//! [`verify_legal`](olc_ir::kernel::verify_legal), and no access has a mask that is the same constant in every lane.

mod arithmetic;
mod dead_code;
mod division;
mod halves;
mod memory;
mod narrow;
mod pieces;
#[cfg(test)]
mod tests;

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use olc_ir::kernel::{Access, Block, Builder, Carried, Function, Op, Program, StackSlot, Stmt, Type, Value};
use olc_ir::{DType, Machine};
use rustc_hash::FxHashMap;

pub fn legalise(program: &mut Program, machine: &Machine) {
    legalise_variants(program, &[machine]);
}

/// Like [`legalise`], with a machine for each [variant](Function::variant).
pub fn legalise_variants(program: &mut Program, machines: &[&Machine]) {
    for function in program.functions.values_mut() {
        let machine = machines[usize::from(function.variant)].for_vectors(function.vector_bits);
        *function = Legaliser::rebuild(function, machine);
        dead_code::remove(function);
    }
}

/// Copies one function into a builder. Only `new` and `slots` are keyed by the old function's entities.
struct Legaliser<'a> {
    old: &'a Function,
    machine: &'a Machine,
    b: Builder,
    new: SecondaryMap<Value, PackedOption<Value>>,
    slots: FxHashMap<StackSlot, Value>,
    /// The count of each [`Op::FirstLanes`].
    counts: FxHashMap<Value, Value>,
    /// The address of stack memory for one vector.
    scratch: Option<Value>,
}

impl<'a> Legaliser<'a> {
    fn rebuild(old: &'a Function, machine: &'a Machine) -> Function {
        let b = Builder::new(&old.name, &old.param_types(), old.result);
        let params: Vec<_> = (0..old.params.len()).map(|index| b.param(index)).collect();
        let mut this = Self {
            old,
            machine,
            b,
            new: SecondaryMap::new(),
            slots: FxHashMap::default(),
            counts: FxHashMap::default(),
            scratch: None,
        };
        this.bind(&old.params, &params);
        this.inline(&old.body);
        let &Function { exported, vector_bits, variant, .. } = old;
        Function { exported, vector_bits, variant, ..this.b.finish() }
    }

    fn value(&self, old: Value) -> Value {
        self.new[old].expect("a value is defined before it is used")
    }

    fn values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    fn bind(&mut self, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            self.new[old] = new.into();
        }
    }

    fn fresh(&mut self, old: Value) -> Value {
        let new = self.b.fresh(self.old.types[old]);
        self.new[old] = new.into();
        new
    }

    /// Adds an operation that the builder must not hoist.
    fn pinned(&mut self, op: Op, ty: Type) -> Value {
        let value = self.b.fresh(ty);
        self.b.push(Stmt::Let(value, op));
        value
    }

    /// The bits in one lane of `value`, if it is a constant.
    fn constant_lane(&self, value: Value, lane: u8) -> Option<u64> {
        self.b.as_bits(value).or_else(|| Some(self.b.as_lanes(value)?[usize::from(lane)]))
    }

    /// A vector's worth of the stack, for elements of `format`. What it holds lasts for one expansion.
    fn scratch(&mut self, format: DType) -> Access {
        let address = *self.scratch.get_or_insert_with(|| self.b.stack(u32::from(self.old.vector_bits) / 8));
        Access::new(format, address, 0)
    }

    /// Copies the statements of `block` into the open block, and returns what it yields.
    fn inline(&mut self, block: &Block) -> Vec<Value> {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.values(&block.yields)
    }

    fn block(&mut self, block: &Block) -> Block {
        self.b.begin_block();
        let yields = self.inline(block);
        self.b.end_block(yields)
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(value, ref op) => {
                let op = op.clone().rename(|operand| self.value(operand));
                self.new[value] = self.op(op, self.old.types[value]).into();
            }
            Stmt::Store(access, value) => {
                let address = self.value(access.address);
                let mask = access.mask.map(|mask| self.value(mask));
                self.store(Access { address, mask, ..access }, self.value(value));
            }
            Stmt::StoreBlocks(ref blocks, value) => {
                let mut blocks = blocks.clone();
                blocks.places.iter_mut().for_each(|place| place.address = self.value(place.address));
                self.b.push(Stmt::StoreBlocks(blocks, self.value(value)));
            }
            Stmt::StoreChannels(access, ref values) => {
                let access = Access { address: self.value(access.address), ..access };
                self.b.push(Stmt::StoreChannels(access, self.values(values)));
            }
            Stmt::StorePointer { address, offset, value } => {
                self.b.store_pointer(self.value(address), offset, self.value(value));
            }
            Stmt::Prefetch { address, offset, level } => {
                if self.machine.prefetch {
                    self.b.push(Stmt::Prefetch { address: self.value(address), offset, level });
                }
            }
            Stmt::For { index, start, end, step, ref carried, ref body } => {
                self.for_loop(index, self.value(start)..self.value(end), step, carried, body);
            }
            Stmt::Repeat { ref carried, ref body, again } => {
                let open = self.b.begin_repeat(&self.values(&carried.inits));
                self.bind(&carried.params, &open.params);
                let next = self.inline(body);
                let results = self.b.end_repeat(open, next, self.value(again));
                self.bind(&carried.results, &results);
            }
            Stmt::If { cond, ref then, ref otherwise, ref results } => {
                let cond = self.value(cond);
                let taken = self.b.as_int(cond).map(|cond| if cond != 0 { then } else { otherwise });
                if let Some(taken) = taken.filter(|taken| !taken.returns()) {
                    let yields = self.inline(taken);
                    return self.bind(results, &yields);
                }
                let then = self.block(then);
                let otherwise = self.block(otherwise);
                let results = results.iter().map(|&result| self.fresh(result)).collect();
                self.b.push(Stmt::If { cond, then, otherwise, results });
            }
            Stmt::Call { callee, ref args, result } => {
                let args = self.values(args);
                let result = result.map(|result| self.fresh(result));
                self.b.push(Stmt::Call { callee, args, result });
            }
            Stmt::Callback { address, args } => {
                let args = args.map(|arg| self.value(arg));
                self.b.push(Stmt::Callback { address: self.value(address), args });
            }
            Stmt::Parallel { executor, tasks, task, closure } => {
                let [executor, tasks, closure] = [executor, tasks, closure].map(|value| self.value(value));
                self.b.push(Stmt::Parallel { executor, tasks, task, closure });
            }
            Stmt::Return(value) => self.b.push(Stmt::Return(value.map(|value| self.value(value)))),
        }
    }

    fn for_loop(
        &mut self,
        index: Value,
        Range { start, end }: Range<Value>,
        step: i32,
        carried: &Carried,
        body: &Block,
    ) {
        let inits = self.values(&carried.inits);
        if start == end
            || self.b.as_int(start).zip(self.b.as_int(end)).is_some_and(|(start, end)| start > end)
        {
            return self.bind(&carried.results, &inits);
        }
        let (new_index, open) = self.b.begin_for(start, end, step, &inits);
        self.bind(&[index], &[new_index]);
        self.bind(&carried.params, &open.params);
        let next = self.inline(body);
        let results = self.b.end_for(open, next);
        self.bind(&carried.results, &results);
    }

    /// Adds `op`, or legal operations that do the same.
    fn op(&mut self, op: Op, ty: Type) -> Value {
        match op {
            Op::Lanes(bits) => self.b.lanes(ty, bits),
            Op::FirstLanes(count) => {
                let mask = self.b.op(op, ty);
                self.counts.insert(mask, count);
                mask
            }
            Op::Extract(a, lane) => self.extract(a, lane),
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Fma(a, b, c) => self.fma(a, b, c),
            Op::Dot(kind, sum, a, b) => self.dot(kind, sum, a, b),
            Op::Permute(a, index) if !self.machine.permute => self.permute(a, index),
            Op::Load(access) => self.load(access, ty),
            Op::LoadSplat(access) => self.load_splat(access, ty),
            Op::Gather(access, index) => self.gather(access, index),
            Op::StackAddress(slot) => {
                *self.slots.entry(slot).or_insert_with(|| self.b.stack(self.old.stack[slot]))
            }
            _ => self.b.op(op, ty),
        }
    }
}
