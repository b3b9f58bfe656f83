//! The functions through which entry points get memory in mid-run, from the context's `supply` callback.

use olc_ir::Machine;
use olc_ir::kernel::{Binary, Builder, Cond, FuncId, Function, Program, Stmt, Type, Value};
use olc_runtime::abi::SUPPLY_EXTRA;
use olc_runtime::layout::Layout;

use super::abi::{Record, RunArguments, context_field};
use super::frame::{Arena, Cell};

const LINE: i64 = Machine::CACHE_LINE as i64;

/// A size, rounded up to whole cache lines.
pub fn whole_lines(b: &mut Builder, bytes: Value) -> Value {
    let above = b.binary_imm(Binary::Add, bytes, LINE - 1);
    b.binary_imm(Binary::And, above, -LINE)
}

/// The first start of a cache line that is not before `pointer`.
pub fn next_line(b: &mut Builder, pointer: Value) -> Value {
    let address = b.pointer_to_int(pointer);
    let aligned = whole_lines(b, address);
    let skipped = b.sub(aligned, address);
    b.offset(pointer, skipped)
}

/// Writes calls of the two functions, each of which it adds to the program at its first call.
pub struct Suppliers {
    /// What their symbols start with.
    prefix: String,
    layout: Layout,
    enlarge: Option<FuncId>,
    allocate: Option<FuncId>,
}

/// A buffer to offer to the callback.
#[derive(Clone, Copy)]
pub struct Request {
    pub buffer: Record,
    /// The callback's argument of that name.
    pub which: i64,
}

impl Suppliers {
    pub fn new(prefix: String, layout: Layout) -> Self {
        Self { prefix, layout, enlarge: None, allocate: None }
    }

    /// Offers a buffer to the callback if it has less than its `needed`, and returns whether it still has.
    pub fn enlarge(
        &mut self,
        program: &mut Program,
        b: &mut Builder,
        request: Request,
        context: Value,
    ) -> Value {
        let callee = self.enlarge.unwrap_or_else(|| program.functions.push(self.define_enlarge()));
        self.enlarge = Some(callee);
        // The callee adds the offset, or the address of every output would be hoisted and kept in the frame.
        let offset = b.index(request.buffer.offset.into());
        let which = b.index(request.which);
        let is_short = b.call(callee, vec![request.buffer.address, offset, which, context], Type::I32);
        b.compare_imm(Cond::Ne, is_short, 0)
    }

    /// A pointer to `bytes`, which are whole cache lines, from the arena. If they cannot be had, it is
    /// null, and the workspace's `needed` says what to ask for.
    pub fn allocate(
        &mut self,
        program: &mut Program,
        b: &mut Builder,
        arena: Arena,
        bytes: Value,
        arguments: RunArguments,
    ) -> Value {
        let callee = self.allocate.unwrap_or_else(|| {
            let function = self.define_allocate(program);
            program.functions.push(function)
        });
        self.allocate = Some(callee);
        let state = arena.next.address(b);
        b.call(callee, vec![state, bytes, arguments.workspace, arguments.context], Type::PTR)
    }

    fn define_enlarge(&self) -> Function {
        let layout = &self.layout;
        let params = [Type::PTR, Type::I64, Type::I64, Type::PTR];
        let mut b = Builder::new(format!("{}_enlarge", self.prefix), &params, Some(Type::I32));
        let [start, offset, which, context] = [0, 1, 2, 3].map(|position| b.param(position));
        let buffer = Record::at(b.offset(start, offset));
        let needed = buffer.get(&mut b, layout.buffer.needed);
        let is_short = buffer.is_short(&mut b, &layout.buffer, needed);
        let callback = context_field(&mut b, layout, context, layout.context.supply);
        let is_given = b.is_not_null(callback);
        let asks = b.binary(Binary::And, is_short, is_given);
        b.when(asks, |b| {
            let closure = context_field(b, layout, context, layout.context.supply_closure);
            b.push(Stmt::Callback { address: callback, args: [closure, which, buffer.address] });
            // The callback may have assigned the whole struct.
            buffer.set(b, layout.buffer.needed, needed);
        });
        let is_short = buffer.is_short(&mut b, &layout.buffer, needed);
        let [yes, no] = [1, 0].map(|number| b.int(Type::I32, number));
        let result = b.select(is_short, yes, no);
        b.push(Stmt::Return(Some(result)));
        b.finish()
    }

    fn define_allocate(&mut self, program: &mut Program) -> Function {
        let fields = self.layout.buffer;
        let params = [Type::PTR, Type::I64, Type::PTR, Type::PTR];
        let mut b = Builder::new(format!("{}_allocate", self.prefix), &params, Some(Type::PTR));
        let [state, bytes, workspace, context] = [0, 1, 2, 3].map(|position| b.param(position));
        let arena = Arena::at(Cell::new(state, 0));
        let used = arena.total.load(&mut b);
        let used = b.add(used, bytes);
        arena.total.store(&mut b, used);

        let free = arena.left.load(&mut b);
        let is_full = b.compare(Cond::ULt, free, bytes);
        b.when(is_full, |b| {
            let null = b.null();
            let zero = b.index(0);
            let block = Record::at(b.stack(fields.bytes as u32));
            // Aligning the block may skip most of a line.
            let needed = b.binary_imm(Binary::Add, bytes, LINE);
            block.set(b, fields.data, null);
            block.set(b, fields.capacity, zero);
            block.set(b, fields.needed, needed);
            let is_refused =
                self.enlarge(program, b, Request { buffer: block, which: SUPPLY_EXTRA }, context);
            b.when(is_refused, |b| {
                // Doubling keeps the number of repeated runs small.
                let workspace = Record::at(workspace);
                let capacity = workspace.get(b, fields.capacity);
                let doubled = b.add(capacity, capacity);
                let asked = b.binary(Binary::Max, used, doubled);
                workspace.set(b, fields.needed, asked);
                b.push(Stmt::Return(Some(null)));
            });
            let data = block.get(b, fields.data);
            let start = next_line(b, data);
            arena.next.store_pointer(b, start);
            let capacity = block.get(b, fields.capacity);
            let free = b.binary_imm(Binary::Sub, capacity, LINE);
            arena.left.store(b, free);
        });

        let start = arena.next.load_pointer(&mut b);
        let end = b.offset(start, bytes);
        arena.next.store_pointer(&mut b, end);
        let free = arena.left.load(&mut b);
        let free = b.sub(free, bytes);
        arena.left.store(&mut b, free);
        b.push(Stmt::Return(Some(start)));
        b.finish()
    }
}
