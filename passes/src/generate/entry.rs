//! Emits an entry point, which lays out the workspace and takes the plan's steps, and the kernels that it calls.

use olc_ir::graph::{self, Counter, Graph, Port};
use olc_ir::kernel::{Access, Binary, Builder, Cond, FuncId, Function, Op, Stmt, Type, Unary, Value};
use olc_ir::{DType, Expr, Machine, Sym};
use rustc_hash::FxHashMap;

use super::index::Code;
use super::interface::field;
use super::kernel::{self, Argument};
use super::likeness::Likeness;
use super::program::Module;
use super::status;
use crate::plan::{self, Home, Kernel, Memory, Step, follows_from_inputs};
use crate::{Bundle, Options, Variant};

const LINE: i64 = Machine::CACHE_LINE as i64;

/// Byte offsets in the entry point's frame. Each slot then has its address and its capacity.
const STATUS: i32 = 0;
const ARENA_TOP: i32 = 8;
const WEIGHTS: i32 = 16;
const SLOTS: i32 = 24;

pub struct Entry<'a> {
    pub code: Code,
    pub graph: &'a Graph,
    pub options: &'a Options,
    pub module: &'a mut Module,
    pub variant: u8,
    /// Of the symbols of its functions.
    suffix: String,
    pub too_large: i64,
    memory: &'a Memory,
    /// The function of each kernel so far.
    called: Vec<FuncId>,
    /// The function for each form of kernel so far.
    generated: FxHashMap<Likeness, FuncId>,
    frame: Value,
    closure: Value,
    executor: Value,
    scratch: Value,
    workers: Expr,
    /// The address of each slot that stays where it starts.
    slots: Vec<Value>,
}

impl<'a> Entry<'a> {
    /// The entry point of one variant, and the function of each of its plan's kernels.
    pub fn emit(
        module: &'a mut Module,
        graph: &'a Graph,
        (bundle, variant): (&'a Bundle, usize),
        steps: &[Step],
        memory: &'a Memory,
    ) -> (Function, Vec<FuncId>) {
        let Variant { cpu, options } = &bundle.variants[variant];
        let suffix = match bundle.is_fat() {
            true => format!("_{}", cpu.replace(|c: char| !c.is_ascii_alphanumeric(), "_")),
            false => String::new(),
        };
        let mut b = Builder::new(format!("{}_run{suffix}", options.name), &[Type::I64; 4], Some(Type::I32));
        let arguments = plan::kernels(steps).iter().map(|kernel| kernel.arguments().len()).max().unwrap_or(1);
        let (frame, closure) =
            (b.stack(SLOTS as u32 + 16 * memory.slots.len() as u32), b.stack(8 * arguments as u32));
        let mut entry = Entry {
            code: Code::new(b),
            graph,
            options,
            too_large: module
                .messages
                .add("the inputs' shapes or values make a tensor too large for any memory"),
            module,
            variant: variant as u8,
            suffix,
            memory,
            called: Vec::new(),
            generated: FxHashMap::default(),
            frame,
            closure,
            executor: frame,
            scratch: frame,
            workers: Expr::ONE,
            slots: Vec::new(),
        };
        // The others are called only on processors that can run them.
        if variant + 1 == bundle.variants.len() {
            entry.check_processor();
        }
        entry.run(steps);
        (entry.code.b.finish(), entry.called)
    }

    fn run(&mut self, steps: &[Step]) {
        let graph = self.graph;
        let weights = self.find_weights();
        self.code.b.store(self.cell(WEIGHTS), weights);
        self.check_inputs();
        if let Some(seed) = graph.seed {
            let value = self.context(field::CONTEXT_SEED);
            self.code.bind(seed, value);
        }
        if let Some((text, table)) = graph.text.as_ref().zip(self.module.text) {
            let address = self.code.b.op(Op::DataAddress(table), Type::I64);
            self.code.bind(text.address, address);
        }
        // Sizes mean nothing until the shapes are known to fit together.
        let early = |step: &&Step| matches!(step, Step::Assert { holds, .. } if holds.iter().all(|expr| follows_from_inputs(graph, expr)));
        steps.iter().filter(early).for_each(|step| self.step(step));
        self.lay_out_workspace();
        self.check_input_buffers();
        let ok = self.code.b.int(Type::I32, status::OK);
        self.code.b.store(Access::new(DType::I32, self.frame, STATUS), ok);
        steps.iter().filter(|step| !early(step)).for_each(|step| self.step(step));
        self.code.b.push(Stmt::Return(Some(ok)));
    }

    fn cell(&self, offset: i32) -> Access {
        Access::new(DType::I64, self.frame, offset)
    }

    /// Where a slot that can move or grow keeps its address and its capacity.
    fn cells(&self, slot: usize) -> [Access; 2] {
        [0, 8].map(|field| self.cell(SLOTS + 16 * slot as i32 + field))
    }

    fn whole_lines(&mut self, bytes: Value) -> Value {
        let above = self.code.b.binary_imm(Binary::Add, bytes, LINE - 1);
        self.code.b.binary_imm(Binary::And, above, -LINE)
    }

    /// Room for the largest of `sizes`.
    fn room(&mut self, sizes: &[Expr]) -> Value {
        let largest = sizes.iter().fold(self.code.b.index(0), |largest, size| {
            let size = self.size(size);
            self.code.b.binary(Binary::Max, largest, size)
        });
        self.whole_lines(largest)
    }

    fn lay_out_workspace(&mut self) {
        let (graph, memory) = (self.graph, self.memory);
        let executor = self.context(field::CONTEXT_EXECUTOR);
        let b = &mut self.code.b;
        let (zero, one, given) = (b.index(0), b.index(1), b.compare_imm(Cond::Ne, executor, 0));
        let workers = b.if_else(
            given,
            |b| vec![b.load(Access::new(DType::I64, executor, field::WORKERS), 1)],
            |_| vec![one],
        )[0];
        let alone = b.compare(Cond::ULe, workers, one);
        let workers = b.select(alone, one, workers);
        self.executor = if self.options.profile { executor } else { b.select(alone, zero, executor) };

        self.workers = self.code.symbol(workers, false);

        let mut offsets = vec![zero];
        for slot in &memory.slots {
            let room = self.room(if slot.grows { &[] } else { &slot.sizes });
            offsets.push(self.code.b.add(offsets[offsets.len() - 1], room));
        }
        let (fixed, each) = (offsets[memory.slots.len()], self.room(&memory.scratch));
        let all = self.code.b.mul(each, workers);
        let used = self.code.b.add(fixed, all);
        let needed = self.code.b.binary_imm(Binary::Add, used, memory.alignment());
        let sized = |port: &Port| {
            port.shape
                .iter()
                .chain(&graph.values[port.value].shape)
                .all(|size| follows_from_inputs(graph, size))
        };
        self.ask_for_room(needed, sized);

        let data = self.get(self.workspace(), field::DATA);
        let base = self.whole_lines(data);
        self.slots = offsets.iter().map(|&offset| self.code.b.add(base, offset)).collect();
        self.scratch = self.slots[memory.slots.len()];
        self.code.b.store(self.cell(ARENA_TOP), needed);
        for (number, _) in memory.slots.iter().enumerate().filter(|(_, slot)| slot.grows || slot.moves) {
            self.cells(number)
                .into_iter()
                .zip([self.slots[number], zero])
                .for_each(|(cell, value)| self.code.b.store(cell, value));
        }
    }

    fn address(&mut self, buffer: graph::Value) -> Value {
        let home = self.home(buffer);
        let Some(state) = self.memory.extended.get(&buffer) else { return home };
        let [input, output] =
            [self.input(state.input), self.output(state.output)].map(|port| self.get(port, field::DATA));
        let (grows, b) = (self.code.value(&state.grows), &mut self.code.b);
        let (shared, grows) = (b.compare(Cond::Eq, input, output), b.compare_imm(Cond::Ne, grows, 0));
        let in_the_way = b.binary(Binary::And, shared, grows);
        b.select(in_the_way, home, output)
    }

    fn home(&mut self, buffer: graph::Value) -> Value {
        match self.memory.homes[&buffer] {
            Home::Input(position) => self.get(self.input(position), field::DATA),
            Home::Output(position) => self.get(self.output(position), field::DATA),
            Home::Weights(offset) => {
                // Taken from memory at each use, so that thousands of addresses are not all kept in the frame.
                let weights = self.code.b.load(self.cell(WEIGHTS), 1);
                self.code.b.binary_imm(Binary::Add, weights, offset as i64)
            }
            Home::Slot(slot) if self.memory.slots[slot].grows || self.memory.slots[slot].moves => {
                self.code.b.load(self.cells(slot)[0], 1)
            }
            Home::Slot(slot) => self.slots[slot],
        }
    }

    /// Makes sure that a slot in the arena has room for `bytes`. It at least doubles when it must grow,
    /// and so does the workspace, which keeps both the waste and the number of retries small.
    fn reserve(&mut self, slot: usize, bytes: &Expr) {
        let (bytes, [address, capacity], top, workspace) =
            (self.size(bytes), self.cells(slot), self.cell(ARENA_TOP), self.workspace());
        let had = self.code.b.load(capacity, 1);
        let short = self.code.b.compare(Cond::Lt, had, bytes);
        self.code.b.begin_block();
        let twice = self.code.b.add(had, had);
        let room = self.code.b.binary(Binary::Max, twice, bytes);
        let (room, used) = (self.whole_lines(room), self.code.b.load(top, 1));
        let (data, limit) = (self.get(workspace, field::DATA), self.get(workspace, field::CAPACITY));
        let (needed, doubled) = (self.code.b.add(used, room), self.code.b.add(limit, limit));
        let full = self.code.b.compare(Cond::ULt, limit, needed);
        let asked = self.code.b.binary(Binary::Max, needed, doubled);
        let asked = self.code.b.select(full, asked, needed);
        self.set(workspace, field::NEEDED, asked);
        self.return_if(full, status::GROW);
        // The top counts the line that aligning the workspace may have skipped.
        let base = self.whole_lines(data);
        let start = self.code.b.add(base, used);
        let start = self.code.b.binary_imm(Binary::Sub, start, LINE);
        [(address, start), (capacity, room), (top, needed)]
            .into_iter()
            .for_each(|(cell, value)| self.code.b.store(cell, value));
        let grow = self.code.b.end_block(Vec::new());
        self.code.b.join(short, grow, Default::default());
    }

    /// Where the workers' scratch for `kernel` starts.
    fn scratch_for(&mut self, kernel: &Kernel) -> Value {
        let each = kernel.scratch_offsets(self.graph).pop().unwrap_or_default();
        let Some(slot) = self.memory.late_scratch.filter(|_| !follows_from_inputs(self.graph, &each)) else {
            return self.scratch;
        };
        self.reserve(slot, &(each * &self.workers));
        self.code.b.load(self.cells(slot)[0], 1)
    }

    fn values<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>) -> Vec<Value> {
        exprs.map(|expr| self.code.value(expr)).collect()
    }

    fn bind_all(&mut self, symbols: impl Iterator<Item = Sym>, values: &[Value]) {
        symbols.zip(values).for_each(|(sym, &value)| self.code.bind(sym, value));
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Kernel(kernel) => self.kernel(kernel),
            Step::Bind { buffer, sym } => {
                let address = self.address(*buffer);
                let value = self.code.b.load(Access::new(DType::I64, address, 0), 1);
                self.code.bind(*sym, value);
            }
            Step::Assert { holds, failure } => {
                let holds = self.code.all_hold(holds);
                let fails = self.code.b.unary(Unary::Not, holds);
                self.return_if(fails, status::of_failure(*failure));
            }
            Step::If { cond, branches, sizes } => {
                let address = self.address(*cond);
                let byte = self.code.b.load(Access::new(DType::U8, address, 0), 1);
                let taken = self.code.b.compare_imm(Cond::Ne, byte, 0);
                let [then, otherwise] = [0, 1].map(|side| {
                    self.code.b.begin_block();
                    branches[side].iter().for_each(|step| self.step(step));
                    let sizes = self.values(sizes.iter().map(|(_, sizes)| &sizes[side]));
                    self.code.b.end_block(sizes)
                });
                let results = self.code.b.join(taken, then, otherwise);
                self.bind_all(sizes.iter().map(|(sym, _)| *sym), &results);
            }
            Step::Loop { counters, condition, body, swaps } => self.repeat(counters, condition, body, swaps),
            Step::Deliver => {
                if self.memory.slots.iter().any(|slot| slot.grows)
                    || !self
                        .graph
                        .outputs
                        .iter()
                        .all(|port| port.shape.iter().all(|size| follows_from_inputs(self.graph, size)))
                {
                    let used = self.code.b.load(self.cell(ARENA_TOP), 1);
                    self.ask_for_room(used, |_| true);
                }
            }
        }
    }

    fn repeat(&mut self, counters: &[Counter], condition: &Expr, body: &[Step], swaps: &[[graph::Value; 2]]) {
        let symbols = || counters.iter().map(|counter| counter.sym);
        let inits = self.values(counters.iter().map(|counter| &counter.init));
        let open = self.code.b.begin_repeat(&inits);
        self.bind_all(symbols(), &open.params);
        let again = self.code.all_hold(std::slice::from_ref(condition));
        self.code.b.begin_block();
        body.iter().for_each(|step| self.step(step));
        for pair in swaps {
            let [Home::Slot(a), Home::Slot(b)] = pair.map(|buffer| self.memory.homes[&buffer]) else {
                unreachable!("what a loop carries has slots")
            };
            for (first, second) in self.cells(a).into_iter().zip(self.cells(b)) {
                let [x, y] = [first, second].map(|cell| self.code.b.load(cell, 1));
                self.code.b.store(first, y);
                self.code.b.store(second, x);
            }
        }
        let next = self.values(counters.iter().map(|counter| &counter.next));
        let iteration = self.code.b.end_block(next);
        let next = self.code.b.join(
            again,
            iteration,
            olc_ir::kernel::Block { stmts: Vec::new(), yields: open.params.clone() },
        );
        let results = self.code.b.end_repeat(open, next, again);
        self.bind_all(symbols(), &results);
    }

    fn function(&mut self, kernel: &Kernel) -> FuncId {
        let likeness = Likeness::of(self.graph, kernel);
        let function = self.generated.get(&likeness).copied().unwrap_or_else(|| self.generate(kernel));
        self.generated.insert(likeness, function);
        function
    }

    fn generate(&mut self, kernel: &Kernel) -> FuncId {
        let function = kernel::emit(self.graph, &self.options.machine, kernel);
        // Variants share the kernels that are not wide, if they are equal.
        let function =
            Function { variant: if function.vector_bits > 128 { self.variant } else { 0 }, ..function };
        let Module { functions, program, .. } = &mut *self.module;
        *functions.entry(function).or_insert_with_key(|function| {
            let source = kernel.sources.first().map_or("", |&source| &self.graph.sources[source].name);
            let label: String =
                source.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(48).collect();
            let kind = kernel.kind.split('+').next().unwrap_or_default();
            let name =
                format!("{}_k{}_{kind}_{}", self.options.name, self.called.len(), label.trim_matches('_'));
            program.functions.push(Function {
                name: name.trim_end_matches('_').to_owned() + &self.suffix,
                ..function.clone()
            })
        })
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let (task, number) = (self.function(kernel), self.called.len());
        self.called.push(task);
        for (buffer, elements) in &kernel.writes {
            if let Home::Slot(slot) = self.memory.homes[buffer]
                && self.memory.slots[slot].grows
            {
                self.reserve(slot, &(elements * self.graph.values[*buffer].dtype.bytes()));
            }
        }
        let Some(source) = kernel.copies else { return self.call(kernel, task, number) };
        if self.memory.homes[&source] != self.memory.homes[&kernel.writes[0].0] {
            let [from, to] = [source, kernel.writes[0].0].map(|buffer| self.address(buffer));
            let apart = self.code.b.compare(Cond::Ne, from, to);
            self.code.b.begin_block();
            self.call(kernel, task, number);
            let copy = self.code.b.end_block(Vec::new());
            self.code.b.join(apart, copy, Default::default());
        }
    }

    fn call(&mut self, kernel: &Kernel, task: FuncId, number: usize) {
        let (closure, executor, profile) = (self.closure, self.executor, self.options.profile);
        for (argument, n) in kernel.arguments().into_iter().zip(0..) {
            let value = match argument {
                Argument::Number if !profile => continue,
                Argument::Number => self.code.b.index(number as i64),
                Argument::Status => self.frame,
                Argument::Scratch => self.scratch_for(kernel),
                Argument::Buffer(buffer) => self.address(buffer),
                Argument::Symbol(sym) => self.code.value(&sym.into()),
            };
            self.code.b.store(Access::new(DType::I64, closure, 8 * n), value);
        }
        let (tasks, b) = (self.code.value(&kernel.tasks()), &mut self.code.b);
        let zero = b.index(0);
        let given = b.compare_imm(Cond::Ne, executor, 0);
        let least = b.index(if profile { 0 } else { 1 });
        let several = b.compare(Cond::Lt, least, tasks);
        let shared = b.binary(Binary::And, given, several);
        let call = |b: &mut Builder, index: Value, _: &[Value]| {
            b.push(Stmt::Call { callee: task, args: vec![closure, index, zero], result: None });
            Vec::new()
        };
        let together = |b: &mut Builder| {
            b.push(Stmt::Parallel { executor, tasks, task, closure });
            Vec::new()
        };
        b.if_else(shared, together, |b| {
            if b.as_int(tasks) == Some(1) { call(b, zero, &[]) } else { b.for_each(zero, tasks, &[], call) }
        });
        if kernel.checks() {
            let status = b.load(Access::new(DType::I32, self.frame, STATUS), 1);
            let failed = b.compare_imm(Cond::Ne, status, status::OK);
            b.when(failed, |b| b.push(Stmt::Return(Some(status))));
        }
    }
}
