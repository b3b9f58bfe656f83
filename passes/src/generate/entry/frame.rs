//! The cells in which an entry point keeps what it would otherwise hold in registers for a whole run.
//!
//! Its frame has a bounded size. What grows with the model lies in a table in the workspace.

use olc_ir::DType;
use olc_ir::kernel::{Access, Builder, Value};
use olc_ir::plan::Memory;

/// Memory for one `I64` or one pointer.
#[derive(Clone, Copy)]
pub struct Cell {
    base: Value,
    offset: i32,
}

impl Cell {
    pub fn new(base: Value, offset: usize) -> Self {
        Self { base, offset: offset as i32 }
    }

    /// The cell that lies `cells` further on.
    pub fn skip(self, cells: usize) -> Self {
        Self { offset: self.offset + (cells * Memory::CELL) as i32, ..self }
    }

    pub fn address(self, b: &mut Builder) -> Value {
        b.offset_imm(self.base, self.offset.into())
    }

    pub fn access(self) -> Access {
        Access::new(DType::I64, self.base, self.offset)
    }

    pub fn load(self, b: &mut Builder) -> Value {
        b.load(self.access(), 1)
    }

    pub fn store(self, b: &mut Builder, value: Value) {
        b.store(self.access(), value);
    }

    pub fn load_pointer(self, b: &mut Builder) -> Value {
        b.load_pointer(self.base, self.offset)
    }

    pub fn store_pointer(self, b: &mut Builder, pointer: Value) {
        b.store_pointer(self.base, self.offset, pointer);
    }
}

/// The state of the arena, which hands out the rest of the workspace and then extra blocks.
#[derive(Clone, Copy)]
pub struct Arena {
    /// A pointer to its free bytes.
    pub next: Cell,
    /// Their number.
    pub left: Cell,
    /// The size of a workspace that would hold all that the run has used.
    pub total: Cell,
}

impl Arena {
    pub fn at(first: Cell) -> Self {
        Self { next: first, left: first.skip(1), total: first.skip(2) }
    }
}

pub struct Frame {
    /// Where a kernel's failed check leaves its status, as an `I32`.
    pub status: Access,
    pub weights: Cell,
    /// A pointer to the first slot of the workspace.
    pub slots: Cell,
    pub arena: Arena,
    /// The first cell that is not taken.
    free: Cell,
}

impl Frame {
    const BYTES: i32 = 512;

    pub fn new(b: &mut Builder) -> Self {
        let start = b.stack(Self::BYTES as u32);
        let weights = Cell::new(start, 0).skip(1);
        let slots = weights.skip(1);
        let arena = Arena::at(slots.skip(1));
        Self { status: Access::new(DType::I32, start, 0), weights, slots, arena, free: arena.total.skip(1) }
    }

    /// A cell that nothing else uses, while there are any.
    pub fn take_cell(&mut self) -> Option<Cell> {
        let cell = self.free;
        if cell.offset == Self::BYTES {
            return None;
        }
        self.free = cell.skip(1);
        Some(cell)
    }
}
