//! What instruction selection knows of each value once it has passed its definition.

use std::ops::Index;

use cranelift_entity::SecondaryMap;
use olc_ir::kernel::{Function, Op, Value};

/// `R` is a back end's virtual register.
#[derive(Clone, Copy)]
pub struct Definition<'a, R> {
    pub op: Option<&'a Op>,
    /// `None` for what is made where it is used, such as a constant.
    pub reg: Option<R>,
    pub loop_depth: u32,
    pub epoch: u32,
}

pub struct Definitions<'a, R: Copy> {
    pub function: &'a Function,
    values: SecondaryMap<Value, Definition<'a, R>>,
    pub loop_depth: u32,
    /// Advances at each store and each new block. A load may move within its epoch.
    pub epoch: u32,
}

impl<'a, R: Copy> Index<Value> for Definitions<'a, R> {
    type Output = Definition<'a, R>;

    fn index(&self, value: Value) -> &Self::Output {
        &self.values[value]
    }
}

impl<'a, R: Copy> Definitions<'a, R> {
    pub fn new(function: &'a Function) -> Self {
        let values = SecondaryMap::with_default(Definition { op: None, reg: None, loop_depth: 0, epoch: 0 });
        Self { function, values, loop_depth: 0, epoch: 0 }
    }

    pub fn bind(&mut self, value: Value, op: Option<&'a Op>, reg: Option<R>) {
        self.values[value] = Definition { op, reg, loop_depth: self.loop_depth, epoch: self.epoch };
    }

    /// The operation that defines a value, unless repeating it here would move it into a loop.
    pub fn nearby_op(&self, value: Value) -> Option<&'a Op> {
        self[value].op.filter(|_| self[value].loop_depth == self.loop_depth)
    }

    /// The bits in each lane of a constant, sign-extended if they are an integer.
    pub fn known(&self, value: Value) -> Option<i64> {
        let &Op::Const(bits) = self[value].op? else { return None };
        Some(self.function.types[value].elem.signed(bits))
    }

    /// Moves the constant terms of an address into `offset`. That is free, so it looks outside the loop too: rows at
    /// fixed distances then share one register.
    pub fn without_constants(&self, mut value: Value, mut offset: i32) -> (Value, i32) {
        const MAX_TERMS: usize = 32;
        for _ in 0..MAX_TERMS {
            if let Some(&(Op::PointerToInt(same) | Op::IntToPointer(same))) = self[value].op {
                value = same;
                continue;
            }
            let Some([a, b]) = self[value].op.and_then(Op::as_sum) else { break };
            let split = |rest, term| Some((rest, offset.checked_add(self.known(term)?.try_into().ok()?)?));
            let Some(rest) = split(a, b).or_else(|| split(b, a)) else { break };
            (value, offset) = rest;
        }
        (value, offset)
    }
}
