//! Lays out the workspace, and knows where each slot and symbol is kept.
//!
//! The slots come first, then each worker's scratch, the table and the arena. A step loads what it needs
//! from the table.

use std::collections::BTreeMap;

use olc_ir::kernel::{Access, Binary, Cond, Value};
use olc_ir::plan::Memory;
use olc_ir::{DType, Expr, Sym};
use rustc_hash::FxHashMap;

use super::abi::Record;
use super::frame::Cell;
use super::function::Entry;
use super::outputs::ask_for_room;
use super::supply::{next_line, whole_lines};
use crate::generate::status;

/// Defines the graph's [derived](olc_ir::graph::Graph::derived) symbols, on which the size of the workspace
/// depends. If they are too many for the stack, they borrow the start of the workspace until it is laid out.
pub fn work_out_derived_sizes(entry: &mut Entry, memory: &Memory) {
    let derived = &entry.graph.derived;
    let bytes = Memory::CELL * derived.len();
    let cells = match bytes {
        0 => return,
        _ if memory.holds_derived_sizes => {
            let bytes = entry.code.b.index(bytes as i64);
            ask_for_room(entry, Some(bytes), |_| false);
            entry.get(entry.workspace(), entry.layout.buffer.data)
        }
        _ => entry.code.b.stack(bytes as u32),
    };
    for (position, (&sym, definition)) in derived.iter().enumerate() {
        let cell = Cell::new(cells, 0).skip(position);
        let size = entry.size(definition);
        cell.store(&mut entry.code.b, size);
        entry.code.bind_to_cell(sym, cell.access());
    }
}

/// What runs the tasks of kernels.
pub struct Workers {
    /// Null if the calling thread does.
    pub executor: Value,
    /// How many of them need scratch.
    pub count: Expr,
}

impl Workers {
    /// An executor of one worker is passed over, unless it is there to `profile`.
    pub fn of_context(entry: &mut Entry, profile: bool) -> Self {
        let field = entry.layout.executor.workers;
        let given = entry.context(entry.layout.context.executor);
        let b = &mut entry.code.b;
        let null = b.null();
        let one = b.index(1);
        let is_given = b.is_not_null(given);
        let workers = b.if_else(is_given, |b| vec![Record::at(given).get(b, field)], |_| vec![one])[0];
        let is_alone = b.compare(Cond::ULe, workers, one);
        let executor = if profile { given } else { b.select(is_alone, null, given) };
        let count = b.select(is_alone, one, workers);
        Self { executor, count: entry.code.symbol(count, false) }
    }
}

/// Where the table keeps a slot.
#[derive(Clone, Copy)]
struct SlotCells {
    address: Cell,
    /// It is set only if the slot grows or moves.
    capacity: Cell,
}

pub struct Workspace<'a> {
    memory: &'a Memory,
    table: Value,
    /// That of the first worker.
    pub scratch: Value,
    /// The offset of each slot, if the table does not hold their addresses.
    fixed_offsets: Option<Vec<i64>>,
}

impl<'a> Workspace<'a> {
    /// Asks the caller for a workspace that is large enough, and for the outputs whose sizes are known by now.
    pub fn lay_out(entry: &mut Entry, memory: &'a Memory, workers: &Workers) -> Self {
        let graph = entry.graph;
        let scratch_offset = room_for_slots(entry, memory);
        let each_scratch = room(entry, &memory.scratch, Entry::size);
        let workers = entry.code.value(&workers.count);
        let b = &mut entry.code.b;
        let all_scratch = b.mul(each_scratch, workers);
        let table_offset = b.add(scratch_offset, all_scratch);
        let arena_offset = b.binary_imm(Binary::Add, table_offset, memory.table_bytes());
        let needed = b.binary_imm(Binary::Add, arena_offset, memory.alignment());
        ask_for_room(entry, Some(needed), |port| graph.is_sized_by_inputs(port));

        let data = entry.get(entry.workspace(), entry.layout.buffer.data);
        let capacity = entry.get(entry.workspace(), entry.layout.buffer.capacity);
        let b = &mut entry.code.b;
        let base = next_line(b, data);
        let [scratch, table, arena] =
            [scratch_offset, table_offset, arena_offset].map(|offset| b.offset(base, offset));
        let left = b.sub(capacity, needed);
        entry.frame.slots.store_pointer(b, base);
        entry.frame.arena.next.store_pointer(b, arena);
        entry.frame.arena.left.store(b, left);
        entry.frame.arena.total.store(b, needed);

        let fixed_offsets = memory.has_fixed_slots().then(|| fixed_offsets(entry, memory));
        let workspace = Self { memory, table, scratch, fixed_offsets };
        if memory.holds_derived_sizes {
            for (&sym, definition) in &graph.derived {
                let size = unchecked_size(entry, definition);
                workspace.define(entry, sym, size);
            }
        }
        if workspace.fixed_offsets.is_none() {
            workspace.place_slots(entry, base);
            workspace.reserve_the_most(entry, workers);
        }
        workspace
    }

    /// Works the sizes out again, as there was nowhere to keep them before the workspace was known to fit.
    fn place_slots(&self, entry: &mut Entry, base: Value) {
        let zero = entry.code.b.index(0);
        let mut offset = zero;
        for (number, slot) in self.memory.slots.iter().enumerate() {
            let cells = self.cells(number);
            let b = &mut entry.code.b;
            let start = b.offset(base, offset);
            cells.address.store_pointer(b, start);
            if slot.grows || slot.moves {
                cells.capacity.store(b, zero);
            }
            let bytes = room(entry, slot.early_sizes(), unchecked_size);
            offset = entry.code.b.add(offset, bytes);
        }
    }

    /// Gives each slot that has a [most](olc_ir::plan::Slot::most) that much, if the arena has room for them all.
    fn reserve_the_most(&self, entry: &mut Entry, workers: Value) {
        let slots = self.memory.slots.iter().enumerate();
        let limited: BTreeMap<usize, i64> =
            slots.filter_map(|(number, slot)| Some((number, slot.most?))).collect();
        if limited.is_empty() {
            return;
        }
        let arena = entry.frame.arena;
        let b = &mut entry.code.b;
        let mut capacities = Vec::new();
        let mut all = b.index(0);
        for (&slot, &most) in &limited {
            let is_scratch = self.memory.late_scratch == Some(slot);
            let capacity = if is_scratch { b.binary_imm(Binary::Mul, workers, most) } else { b.index(most) };
            all = b.add(all, capacity);
            capacities.push(capacity);
        }
        let left = arena.left.load(b);
        let has_room = b.compare(Cond::ULe, all, left);
        b.when(has_room, |b| {
            let mut next = arena.next.load_pointer(b);
            for (&slot, &capacity) in limited.keys().zip(&capacities) {
                self.cells(slot).address.store_pointer(b, next);
                self.cells(slot).capacity.store(b, capacity);
                next = b.offset(next, capacity);
            }
            arena.next.store_pointer(b, next);
            let left = b.sub(left, all);
            arena.left.store(b, left);
            let used = arena.total.load(b);
            let used = b.add(used, all);
            arena.total.store(b, used);
        });
    }

    fn cells(&self, slot: usize) -> SlotCells {
        let address = Cell::new(self.table, self.memory.slot_entry(slot));
        SlotCells { address, capacity: address.skip(1) }
    }

    /// Defines one of the symbols that have a cell in the table.
    pub fn define(&self, entry: &mut Entry, sym: Sym, value: Value) {
        let cell = Cell::new(self.table, self.memory.symbol_entry(sym));
        cell.store(&mut entry.code.b, value);
        entry.code.bind_to_cell(sym, cell.access());
    }

    pub fn slot_address(&self, entry: &mut Entry, slot: usize) -> Value {
        let b = &mut entry.code.b;
        let Some(offsets) = &self.fixed_offsets else { return self.cells(slot).address.load_pointer(b) };
        let base = entry.frame.slots.load_pointer(b);
        b.offset_imm(base, offsets[slot])
    }

    /// Makes sure that a slot in the arena has room for `bytes`. It at least doubles when it must grow,
    /// which keeps the waste small. What the arena gave before stays valid.
    pub fn reserve(&self, entry: &mut Entry, slot: usize, bytes: &Expr) {
        let bytes = entry.size(bytes);
        let cells = self.cells(slot);
        let had = cells.capacity.load(&mut entry.code.b);
        let is_short = entry.code.b.compare(Cond::Lt, had, bytes);
        entry.when(is_short, |entry| {
            let Entry { code, module, frame, arguments, .. } = entry;
            let b = &mut code.b;
            let twice = b.add(had, had);
            let capacity = b.binary(Binary::Max, twice, bytes);
            let capacity = whole_lines(b, capacity);
            let start = module.suppliers.allocate(&mut module.program, b, frame.arena, capacity, *arguments);
            let is_refused = b.is_null(start);
            entry.return_if(is_refused, status::GROW);
            cells.address.store_pointer(&mut entry.code.b, start);
            cells.capacity.store(&mut entry.code.b, capacity);
        });
    }

    /// Like [`Self::reserve`], and keeps what the slot holds. As it doubles, all its moves take linear time.
    pub fn extend(&self, entry: &mut Entry, slot: usize, bytes: &Expr) {
        const WORD: DType = DType::I64;
        let cells = self.cells(slot);
        let from = cells.address.load_pointer(&mut entry.code.b);
        let had = cells.capacity.load(&mut entry.code.b);
        self.reserve(entry, slot, bytes);
        let b = &mut entry.code.b;
        let to = cells.address.load_pointer(b);
        let has_moved = b.compare(Cond::Ne, from, to);
        b.when(has_moved, |b| {
            let zero = b.index(0);
            let (offset, open) = b.begin_for(zero, had, WORD.bytes() as i32, &[]);
            let [source, target] = [from, to].map(|start| Access::new(WORD, b.offset(start, offset), 0));
            let word = b.load(source, 1);
            b.store(target, word);
            b.end_for(open, Vec::new());
        });
    }

    /// Leaves a slot's memory as it is for the rest of the run. With no capacity, the slot takes new room from the
    /// arena when it is next written.
    pub fn abandon(&self, entry: &mut Entry, slot: usize) {
        let none = entry.code.b.index(0);
        self.cells(slot).capacity.store(&mut entry.code.b, none);
    }

    /// Has two slots trade their memory.
    pub fn swap(&self, entry: &mut Entry, slots: [usize; 2]) {
        let b = &mut entry.code.b;
        let cells = slots.map(|slot| self.cells(slot));
        let addresses = cells.map(|own| own.address.load_pointer(b));
        let capacities = cells.map(|own| own.capacity.load(b));
        for (own, other) in cells.into_iter().zip([1, 0]) {
            own.address.store_pointer(b, addresses[other]);
            own.capacity.store(b, capacities[other]);
        }
    }
}

/// Tells the caller how large a workspace would have held all that the run has used.
pub fn report_use(entry: &mut Entry) {
    let total = entry.frame.arena.total.load(&mut entry.code.b);
    entry.set(entry.workspace(), entry.layout.buffer.needed, total);
}

/// A size that has been through [`Entry::size`] before.
fn unchecked_size(entry: &mut Entry, size: &Expr) -> Value {
    entry.code.forget();
    entry.code.value(size)
}

/// Room for the largest of `sizes`, each of which `evaluate` works out.
fn room<'e>(entry: &mut Entry<'e>, sizes: &[Expr], evaluate: fn(&mut Entry<'e>, &Expr) -> Value) -> Value {
    let mut largest = entry.code.b.index(0);
    for size in sizes {
        let size = evaluate(entry, size);
        largest = entry.code.b.binary(Binary::Max, largest, size);
    }
    whole_lines(&mut entry.code.b, largest)
}

/// The bytes of all slots but those in the arena. Equal slots are worked out once.
fn room_for_slots(entry: &mut Entry, memory: &Memory) -> Value {
    let slots = || memory.slots.iter().map(|slot| slot.early_sizes());
    let mut counts = FxHashMap::<&[Expr], i64>::default();
    slots().for_each(|sizes| *counts.entry(sizes).or_default() += 1);
    let mut total = entry.code.b.index(0);
    for (sizes, count) in slots().filter_map(|sizes| counts.remove_entry(sizes)) {
        let each = room(entry, sizes, Entry::size);
        let all = entry.code.b.binary_imm(Binary::Mul, each, count);
        total = entry.code.b.add(total, all);
    }
    total
}

fn fixed_offsets(entry: &mut Entry, memory: &Memory) -> Vec<i64> {
    let mut offsets = Vec::new();
    let mut end: i64 = 0;
    for slot in &memory.slots {
        offsets.push(end);
        let bytes = room(entry, &slot.sizes, unchecked_size);
        end = end.wrapping_add(entry.code.b.as_int(bytes).expect("the sizes are constants"));
    }
    offsets
}
