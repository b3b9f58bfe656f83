//! The kernel IR: structured loops and conditions over SSA values, with scalars and vectors.
//!
//! A value is visible from its definition to the end of the block that holds it. Addresses are
//! `i64` scalars. Nothing traps: the code that builds a function keeps addresses in range and
//! divisors safe.

mod builder;
mod interpret;
mod lane;
mod ops;
mod print;
#[cfg(test)]
mod tests;
mod verify;
mod weights;

use cranelift_entity::{PrimaryMap, entity_impl};

pub use builder::{Builder, OpenLoop};
pub use interpret::interpret;
pub use ops::{Access, Binary, CacheLevel, Cond, Dot, Libm, Op, Unary};
pub use verify::verify;
pub use weights::{Weights, WeightsHeader};

use crate::DType;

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

/// What one lane of a register holds. Narrower types exist only in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Elem {
    /// The lane that a load of `dtype` fills. A stored `Bool` is a byte like any other.
    pub const fn holding(dtype: DType) -> Self {
        match dtype {
            DType::I64 | DType::U64 => Self::I64,
            DType::F16 | DType::BF16 | DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ => Self::I32,
        }
    }

    /// The memory format that keeps a lane whole.
    pub const fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I32 => DType::I32,
            Self::I64 => DType::I64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub const fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

/// A scalar (one lane) or a vector.
///
/// Every vector of a function is exactly [`Function::vector_bits`] wide. A vector of `Bool` is a
/// mask, and has the lane count of the vectors that it guards. There is no arithmetic on vectors
/// of `I64`: they are only loaded, stored, selected, shuffled, combined bitwise and bitcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub elem: Elem,
    pub lanes: u8,
}

impl Type {
    pub const BOOL: Self = Self::scalar(Elem::Bool);
    pub const I32: Self = Self::scalar(Elem::I32);
    pub const I64: Self = Self::scalar(Elem::I64);
    pub const F32: Self = Self::scalar(Elem::F32);
    pub const F64: Self = Self::scalar(Elem::F64);

    pub const fn scalar(elem: Elem) -> Self {
        Self { elem, lanes: 1 }
    }

    pub const fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// The same lanes, holding something else.
    pub const fn of(self, elem: Elem) -> Self {
        Self { elem, ..self }
    }

    pub const fn with_lanes(self, lanes: u8) -> Self {
        Self { lanes, ..self }
    }
}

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
    /// Has a non-null `olc_executor` run `task(closure, index, worker)` for each index below `tasks`.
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

/// A function with the platform's C calling convention. Parameters and the result are integers.
///
/// One with vectors wider than 128 bits is a leaf that refers to nothing outside itself: it holds
/// no `Call`, `Parallel`, `Libm`, `DataAddress`, `WeightsAddress` or `MissingFeature`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its symbol, which starts with the model's name.
    pub name: String,
    pub exported: bool,
    /// The width of all its vectors, or 0 if it has none.
    pub vector_bits: u16,
    /// Which of the program's processors a wide function is for. Any other function runs on all.
    pub variant: u8,
    pub params: Vec<Value>,
    /// If set, the body ends in a `Return`.
    pub result: Option<Type>,
    pub types: PrimaryMap<Value, Type>,
    /// Sizes in bytes.
    pub stack: PrimaryMap<StackSlot, u32>,
    pub body: Block,
}

/// The code of a whole model. Weights lie outside it, behind [`Op::WeightsAddress`].
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub functions: PrimaryMap<FuncId, Function>,
    /// Small read-only tables and texts, each aligned to 64 bytes.
    pub data: PrimaryMap<DataId, Vec<u8>>,
}
