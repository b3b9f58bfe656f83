//! Builds blocks, branches, loops and calls.

use super::{Builder, Scope};
use crate::kernel::{Block, Carried, FuncId, Stmt, Type, Value};

/// A loop whose body is being written: see [`Builder::begin_for`].
pub struct OpenLoop {
    counter: Option<Counter>,
    inits: Vec<Value>,
    /// The carried values, as the body sees them.
    pub params: Vec<Value>,
}

/// What a [`Stmt::For`] has that a [`Stmt::Repeat`] has not.
struct Counter {
    index: Value,
    start: Value,
    end: Value,
    step: i32,
}

impl Builder {
    fn fresh_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.fresh(self.ty(value))).collect()
    }

    /// Opens a block, for a statement that the caller will [`push`](Self::push).
    pub fn begin_block(&mut self) {
        self.scopes.push(Scope { start: self.function.types.len(), ..Scope::default() });
    }

    pub fn end_block(&mut self, yields: Vec<Value>) -> Block {
        Block { stmts: self.scopes.pop().expect("a block is open").stmts, yields }
    }

    /// Adds a [`Stmt::If`] of two finished blocks, and returns its results.
    pub fn join(&mut self, cond: Value, then: Block, otherwise: Block) -> Vec<Value> {
        let results = self.fresh_like(if then.returns() { &otherwise.yields } else { &then.yields });
        self.push(Stmt::If { cond, then, otherwise, results: results.clone() });
        results
    }

    /// Opens the body of a [`Stmt::For`], and returns its index. [`Self::end_for`] closes it.
    pub fn begin_for(&mut self, start: Value, end: Value, step: i32, inits: &[Value]) -> (Value, OpenLoop) {
        let open = self.begin_repeat(inits);
        let index = self.fresh(Type::I64);
        (index, OpenLoop { counter: Some(Counter { index, start, end, step }), ..open })
    }

    pub fn end_for(&mut self, mut open: OpenLoop, next: Vec<Value>) -> Vec<Value> {
        let Counter { index, start, end, step } = open.counter.take().expect("the loop is a `For`");
        self.end_loop(open, next, |carried, body| Stmt::For { index, start, end, step, carried, body })
    }

    /// Opens the body of a [`Stmt::Repeat`]. [`Self::end_repeat`] closes it.
    pub fn begin_repeat(&mut self, inits: &[Value]) -> OpenLoop {
        self.begin_block();
        OpenLoop { counter: None, inits: inits.to_vec(), params: self.fresh_like(inits) }
    }

    pub fn end_repeat(&mut self, open: OpenLoop, next: Vec<Value>, again: Value) -> Vec<Value> {
        self.end_loop(open, next, |carried, body| Stmt::Repeat { carried, body, again })
    }

    fn end_loop(
        &mut self,
        open: OpenLoop,
        next: Vec<Value>,
        stmt: impl FnOnce(Carried, Block) -> Stmt,
    ) -> Vec<Value> {
        let body = self.end_block(next);
        let results = self.fresh_like(&open.inits);
        self.push(stmt(Carried { inits: open.inits, params: open.params, results: results.clone() }, body));
        results
    }

    /// A loop in steps of one, whose body maps the index and the carried values to their next values.
    pub fn for_each(
        &mut self,
        start: Value,
        end: Value,
        inits: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (index, open) = self.begin_for(start, end, 1, inits);
        let next = body(self, index, &open.params);
        self.end_for(open, next)
    }

    /// A two-way branch. With a constant condition, only the side taken is written.
    pub fn if_else(
        &mut self,
        cond: Value,
        then: impl FnOnce(&mut Self) -> Vec<Value>,
        otherwise: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match self.as_int(cond) {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let then = self.block(then);
                let otherwise = self.block(otherwise);
                self.join(cond, then, otherwise)
            }
        }
    }

    /// A branch with no results. Its body may end in a `Return`, so it stays a block of its own.
    pub fn when(&mut self, cond: Value, then: impl FnOnce(&mut Self)) {
        if self.as_int(cond) != Some(0) {
            self.begin_block();
            then(self);
            self.end_when(cond);
        }
    }

    /// Closes the open block, which runs only if `cond` holds.
    pub fn end_when(&mut self, cond: Value) {
        let then = self.end_block(Vec::new());
        self.join(cond, then, Block::default());
    }

    /// Calls a function of the program that has a result.
    pub fn call(&mut self, callee: FuncId, args: Vec<Value>, result: Type) -> Value {
        let result = self.fresh(result);
        self.push(Stmt::Call { callee, args, result: Some(result) });
        result
    }

    fn block(&mut self, body: impl FnOnce(&mut Self) -> Vec<Value>) -> Block {
        self.begin_block();
        let yields = body(self);
        self.end_block(yields)
    }
}
