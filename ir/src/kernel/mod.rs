//! The kernel IR: structured loops and conditions over SSA values, with scalars and vectors.
//!
//! A value is visible from its definition to the end of the block that holds it. Addresses are
//! [pointers](Elem::Ptr), whose size only the back end knows. Nothing traps: the code that builds a
//! function keeps addresses in range and divisors safe.

mod builder;
mod c_maths;
mod interpret;
mod legal;
mod ops;
mod parse;
mod print;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod verify;
mod weights;

use cranelift_entity::{PrimaryMap, entity_impl};

pub use builder::{Builder, OpenLoop};
pub use c_maths::Libm;
pub use interpret::interpret;
pub use legal::verify_legal;
pub use ops::{Access, Binary, Blocks, ByteOp, CacheLevel, Channel, Cond, Op, Place, Saturate, Unary};
pub use types::{Elem, Type};
pub use verify::verify;
pub use weights::{Weights, WeightsHeader};

pub use crate::Dot;

/// An SSA value of one [`Function`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// Uninitialised, 64-byte aligned memory in a function's frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackSlot(u32);
entity_impl!(StackSlot, "stack");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "fn");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DataId(u32);
entity_impl!(DataId, "data");

/// The closure, the task's index and the worker's.
pub const TASK_PARAMS: [Type; 3] = [Type::PTR, Type::I64, Type::I64];

/// The closure, what is asked for, and the buffer to enlarge: those of the C interface's `supply`.
pub const CALLBACK_PARAMS: [Type; 3] = [Type::PTR, Type::I64, Type::PTR];

/// Statements in order, and the values that the block hands to the statement that owns it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    pub yields: Vec<Value>,
}

/// Values that a loop passes from one iteration to the next. The lists have one length.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Carried {
    pub inits: Vec<Value>,
    /// Their names inside the body, which yields their next values.
    pub params: Vec<Value>,
    /// Their names after the loop.
    pub results: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    Let(Value, Op),
    /// Narrows each lane to the access's format: integers are truncated, floats rounded to even.
    Store(Access, Value),
    /// Stores 4, 8, 12 or 16 bytes of each block of a vector that is no mask, in order.
    StoreBlocks(Blocks, Value),
    /// Stores the lanes of some vectors in turn, as the [channels](Channel) of pixels. The access has no mask.
    StoreChannels(Access, Vec<Value>),
    StorePointer {
        address: Value,
        offset: i32,
        value: Value,
    },
    /// A hint. The address need not be valid.
    Prefetch {
        address: Value,
        offset: i32,
        level: CacheLevel,
    },
    /// Runs `body` for `index = start, start + step, ...` while `index < end`, as signed `i64`s.
    /// `step` is positive.
    For {
        index: Value,
        start: Value,
        end: Value,
        step: i32,
        carried: Carried,
        body: Block,
    },
    /// Runs `body`, then again for as long as `again`, a `Bool` visible at its end, holds.
    Repeat {
        carried: Carried,
        body: Block,
        again: Value,
    },
    If {
        cond: Value,
        then: Block,
        otherwise: Block,
        results: Vec<Value>,
    },
    Call {
        callee: FuncId,
        args: Vec<Value>,
        result: Option<Value>,
    },
    /// Calls the C function at `address`, which takes [`CALLBACK_PARAMS`] and returns nothing.
    Callback {
        address: Value,
        args: [Value; 3],
    },
    /// Has a non-null `olc_executor` run `task(closure, index, worker)` for each index below `tasks`.
    /// The task takes [`TASK_PARAMS`] and returns nothing.
    Parallel {
        executor: Value,
        tasks: Value,
        task: FuncId,
        closure: Value,
    },
    /// Leaves the function. It ends its block, whose yields are then empty and unused.
    Return(Option<Value>),
}

impl Stmt {
    /// The blocks directly inside this statement.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Self::For { body, .. } | Self::Repeat { body, .. } => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }
}

impl Block {
    /// Visits every statement at any depth, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            visit(stmt);
            stmt.blocks().for_each(|block| block.walk(visit));
        }
    }

    pub fn returns(&self) -> bool {
        matches!(self.stmts.last(), Some(Stmt::Return(_)))
    }
}

/// A function with the platform's C calling convention. Parameters and the result are integers or pointers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its symbol, which starts with the model's name.
    pub name: String,
    pub exported: bool,
    /// The width of all its vectors, or 0 if it has none.
    pub vector_bits: u16,
    /// Which of the program's processors it is for. One that [falls back](crate::Machine::falls_back) runs on all.
    pub variant: u8,
    pub params: Vec<Value>,
    /// If set, the body ends in a `Return`.
    pub result: Option<Type>,
    pub types: PrimaryMap<Value, Type>,
    /// Sizes in bytes.
    pub stack: PrimaryMap<StackSlot, u32>,
    pub body: Block,
}

impl Function {
    pub fn param_types(&self) -> Vec<Type> {
        self.params.iter().map(|&param| self.types[param]).collect()
    }
}

/// The code of a whole model. Weights lie outside it, behind [`Op::WeightsAddress`].
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub functions: PrimaryMap<FuncId, Function>,
    /// Small read-only tables and texts, each aligned to 64 bytes.
    pub data: PrimaryMap<DataId, Vec<u8>>,
}
