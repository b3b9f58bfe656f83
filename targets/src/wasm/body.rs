//! A function's instructions, before the things that they refer to have numbers and addresses.

use olc_ir::kernel::{DataId, FuncId, Libm};
use wasm_encoder::{FuncType, Instruction, MemArg, MemArgTarget, ValType};

/// The bytes of a vector.
pub type Vector = [u8; 16];

/// An access `offset` bytes past its operand, to an address that is a multiple of `alignment`.
pub const fn place(offset: u64, alignment: u32) -> MemArg {
    MemArg { offset, align: alignment.ilog2(), target: MemArgTarget::Memory(0), ordering: None }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Function(FuncId),
    Maths(Libm),
    /// The `run` of the thread pool's `olc_executor`.
    PoolRun,
    /// What each of the pool's threads runs.
    PoolServe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Table(DataId),
    Vector(Vector),
    Weights,
}

/// The C functions that code calls through pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Indirect {
    ExecutorRun,
    Task,
    Supply,
}

impl Indirect {
    pub fn signature(self) -> FuncType {
        use ValType::{I32, I64};
        match self {
            Self::ExecutorRun => FuncType::new([I32; 4], []),
            Self::Task => FuncType::new([I32; 3], []),
            Self::Supply => FuncType::new([I32, I64, I32], []),
        }
    }
}

/// An instruction whose immediate is left to the linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Call(Callee),
    CallIndirect(Indirect),
    FunctionPointer(Callee),
    Address(Data),
    GetStackPointer,
    SetStackPointer,
}

#[derive(Clone, Debug)]
pub enum Item {
    Plain(Instruction<'static>),
    Reference(Reference),
}

impl From<Instruction<'static>> for Item {
    fn from(instruction: Instruction<'static>) -> Self {
        Self::Plain(instruction)
    }
}

impl From<Reference> for Item {
    fn from(reference: Reference) -> Self {
        Self::Reference(reference)
    }
}

pub struct Body {
    pub name: String,
    pub exported: bool,
    pub signature: FuncType,
    /// Those after the parameters.
    pub locals: Vec<ValType>,
    /// Without the last `end`.
    pub items: Vec<Item>,
    /// The most that it moves the stack pointer by.
    pub frame_bytes: usize,
}

impl Body {
    pub fn references(&self) -> impl Iterator<Item = Reference> {
        self.items.iter().filter_map(|item| match item {
            Item::Reference(reference) => Some(*reference),
            Item::Plain(_) => None,
        })
    }

    /// The functions that it calls or hands on.
    pub fn callees(&self) -> impl Iterator<Item = Callee> {
        self.references().filter_map(|reference| match reference {
            Reference::Call(callee) | Reference::FunctionPointer(callee) => Some(callee),
            _ => None,
        })
    }
}
