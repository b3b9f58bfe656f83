//! Emits the entry point of one variant, which takes the steps of its plan.

use olc_ir::graph::Counter;
use olc_ir::kernel::{Access, Binary, Block, Builder, Cond, DataId, FuncId, Function, Op, Stmt, Type, Value};
use olc_ir::plan::{Buffer, Home, Kernel, Memory, Plan, Step, Swap};
use olc_ir::{DType, Expr, Sym};

use super::frame::Cell;
use super::function::Entry;
use super::kernels::{self, KernelFunctions};
use super::module::Module;
use super::workspace::{self, Workers, Workspace};
use super::{arguments, outputs};
use crate::Bundle;
use crate::generate::kernel::{self, Argument};
use crate::generate::status;

pub struct EntryPoint {
    pub function: Function,
    /// The function of each of the plan's kernels.
    pub kernels: Vec<FuncId>,
}

/// `text` is the table that holds the graph's strings, if it has any.
pub fn emit(
    module: &mut Module,
    plan: &Plan,
    text: Option<DataId>,
    bundle: &Bundle,
    variant: usize,
) -> EntryPoint {
    let graph = &*plan.graph;
    let options = &bundle.variants[variant].options;
    let mut entry =
        Entry::new(format!("{}_run{}", options.name, kernels::suffix(bundle, variant)), module, graph);
    // The others are called only on processors that can run them.
    if variant + 1 == bundle.variants.len() {
        arguments::check_processor(&mut entry, variant as u8, &options.features);
    }
    arguments::find_weights(&mut entry);
    arguments::check_inputs(&mut entry);
    workspace::work_out_derived_sizes(&mut entry, &plan.memory);
    bind_seed_and_text(&mut entry, text);
    for step in plan.steps.iter().filter(|step| step.is_early(graph)) {
        if let Step::Assert { holds, failure } = step {
            entry.assert(holds, *failure);
        }
    }
    let workers = Workers::of_context(&mut entry, options.profile);
    let workspace = Workspace::lay_out(&mut entry, &plan.memory, &workers);
    arguments::check_input_buffers(&mut entry);

    let b = &mut entry.code.b;
    let ok = b.int(Type::I32, status::OK);
    b.store(entry.frame.status, ok);
    let argument_counts =
        plan.kernels().into_iter().map(|each| closure_of(plan, each, options.profile).len());
    let closure = b.stack((Memory::CELL * argument_counts.max().unwrap_or(1)) as u32);
    let functions = KernelFunctions::new(plan, bundle, variant);
    let mut steps = Steps { entry, plan, workspace, workers, functions, closure, profile: options.profile };
    plan.steps.iter().filter(|step| !step.is_early(graph)).for_each(|step| steps.step(step));

    let mut b = steps.entry.code.b;
    b.push(Stmt::Return(Some(ok)));
    EntryPoint { function: b.finish(), kernels: steps.functions.in_order }
}

fn closure_of(plan: &Plan, kernel: &Kernel, profile: bool) -> Vec<Argument> {
    if profile {
        kernel::profiled_arguments(&plan.buffers, kernel)
    } else {
        kernel::arguments(&plan.buffers, kernel)
    }
}

fn bind_seed_and_text(entry: &mut Entry, table: Option<DataId>) {
    if let Some(seed) = entry.graph.seed {
        let value = entry.context(entry.layout.context.seed);
        entry.code.bind(seed, value);
    }
    if let Some((text, table)) = entry.graph.text.as_ref().zip(table) {
        let pointer = entry.code.b.op(Op::DataAddress(table), Type::PTR);
        let address = entry.code.b.pointer_to_int(pointer);
        entry.code.bind(text.address, address);
    }
}

/// An entry point whose workspace has been laid out.
struct Steps<'a> {
    entry: Entry<'a>,
    plan: &'a Plan,
    workspace: Workspace<'a>,
    workers: Workers,
    functions: KernelFunctions<'a>,
    /// Memory for the arguments of any one kernel.
    closure: Value,
    profile: bool,
}

impl Steps<'_> {
    fn b(&mut self) -> &mut Builder {
        &mut self.entry.code.b
    }

    fn step(&mut self, step: &Step) {
        self.entry.code.forget();
        match step {
            Step::Kernel(kernel) => self.kernel(kernel),
            Step::Bind { buffer, sym } => {
                let value = self.first_element(*buffer, DType::I64);
                self.workspace.define(&mut self.entry, *sym, value);
            }
            Step::Keep { buffer, sym } => {
                let pointer = self.address(*buffer);
                let address = self.b().pointer_to_int(pointer);
                self.workspace.define(&mut self.entry, *sym, address);
                if let Home::Slot(slot) = self.plan.home(*buffer) {
                    self.workspace.abandon(&mut self.entry, slot);
                }
            }
            Step::Assert { holds, failure } => self.entry.assert(holds, *failure),
            Step::If { cond, branches, sizes } => {
                let byte = self.first_element(*cond, DType::U8);
                let is_taken = self.b().compare_imm(Cond::Ne, byte, 0);
                let [then, otherwise] = [0, 1].map(|side| {
                    self.b().begin_block();
                    branches[side].iter().for_each(|step| self.step(step));
                    let sizes = self.values(sizes.iter().map(|(_, sizes)| &sizes[side]));
                    self.b().end_block(sizes)
                });
                let results = self.b().join(is_taken, then, otherwise);
                self.define_all(&step.symbols(), &results);
            }
            Step::Loop { counters, condition, body, swaps } => self.repeat(counters, condition, body, swaps),
            Step::Deliver => self.deliver(),
        }
    }

    fn values<'e>(&mut self, exprs: impl Iterator<Item = &'e Expr>) -> Vec<Value> {
        exprs.map(|expr| self.entry.code.value(expr)).collect()
    }

    fn define_all(&mut self, symbols: &[Sym], values: &[Value]) {
        for (&sym, &value) in symbols.iter().zip(values) {
            self.workspace.define(&mut self.entry, sym, value);
        }
    }

    fn repeat(&mut self, counters: &[Counter], condition: &Expr, body: &[Step], swaps: &[Swap]) {
        let symbols: Vec<Sym> = counters.iter().map(|counter| counter.sym).collect();
        let inits = self.values(counters.iter().map(|counter| &counter.init));
        let open = self.b().begin_repeat(&inits);
        self.define_all(&symbols, &open.params);
        let again = self.entry.code.all_hold(std::slice::from_ref(condition));
        self.b().begin_block();
        body.iter().for_each(|step| self.step(step));
        for swap in swaps {
            let slots = swap.buffers().map(|buffer| match self.plan.home(buffer) {
                Home::Slot(slot) => slot,
                _ => unreachable!("what a loop carries has slots"),
            });
            self.workspace.swap(&mut self.entry, slots);
        }
        let next = self.values(counters.iter().map(|counter| &counter.next));
        let b = self.b();
        let iteration = b.end_block(next);
        let next = b.join(again, iteration, Block { stmts: Vec::new(), yields: open.params.clone() });
        let results = b.end_repeat(open, next, again);
        self.define_all(&symbols, &results);
    }

    /// Asks for the outputs again, if data has had a say in any size.
    fn deliver(&mut self) {
        let graph = self.entry.graph;
        let mut sizes = graph.outputs.iter().flat_map(|port| port.exprs());
        let has_arena = self.plan.memory.slots.iter().any(|slot| slot.grows);
        if has_arena || !sizes.all(|size| graph.follows_from_inputs(size)) {
            workspace::report_use(&mut self.entry);
            outputs::ask_for_room(&mut self.entry, None, |_| true);
        }
    }

    fn first_element(&mut self, buffer: Buffer, format: DType) -> Value {
        let address = self.address(buffer);
        self.b().load(Access::new(format, address, 0), 1)
    }

    /// Where a buffer lies in this run. See [`Extended`](olc_ir::plan::Extended) for those that have two places.
    fn address(&mut self, buffer: Buffer) -> Value {
        let home = self.home(buffer);
        let Some(state) = self.plan.memory.extended.get(&buffer) else { return home };
        let entry = &mut self.entry;
        let input = entry.data_of(entry.input(state.input));
        let output = entry.data_of(entry.output(state.output));
        let grows = entry.code.value(&state.grows);
        let b = &mut entry.code.b;
        let is_shared = b.compare(Cond::Eq, input, output);
        let grows = b.compare_imm(Cond::Ne, grows, 0);
        let needs_slot = if state.is_cut { grows } else { b.binary(Binary::And, is_shared, grows) };
        b.select(needs_slot, home, output)
    }

    fn home(&mut self, buffer: Buffer) -> Value {
        let entry = &mut self.entry;
        match self.plan.home(buffer) {
            Home::Input(position) => entry.data_of(entry.input(position)),
            Home::Output(position) => entry.data_of(entry.output(position)),
            Home::Weights(offset) => {
                // Taken from memory at each use, so that thousands of addresses are not all kept in the frame.
                let weights = entry.frame.weights.load_pointer(&mut entry.code.b);
                entry.code.b.offset_imm(weights, offset as i64)
            }
            Home::Slot(slot) => self.workspace.slot_address(entry, slot),
        }
    }

    /// Where the workers' scratch for `kernel` starts.
    fn scratch_for(&mut self, kernel: &Kernel) -> Value {
        let Some(slot) = self.plan.late_scratch_of(kernel) else { return self.workspace.scratch };
        self.workspace.reserve(&mut self.entry, slot, &(&kernel.scratch.bytes * &self.workers.count));
        self.workspace.slot_address(&mut self.entry, slot)
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let number = self.functions.in_order.len();
        let task = self.functions.add(self.entry.module, kernel);
        self.make_room_for_results(kernel);
        let Some(source) = kernel.copies else { return self.call(kernel, task, number) };
        let target = kernel.writes[0].buffer;
        if self.plan.home(source) != self.plan.home(target) {
            let [from, to] = [source, target].map(|buffer| self.address(buffer));
            let are_apart = self.b().compare(Cond::Ne, from, to);
            self.b().begin_block();
            self.call(kernel, task, number);
            self.b().end_when(are_apart);
        }
    }

    fn make_room_for_results(&mut self, kernel: &Kernel) {
        for room in &kernel.writes {
            if let Home::Slot(slot) = self.plan.home(room.buffer)
                && self.plan.memory.slots[slot].grows
            {
                let bytes = self.plan.reserved_bytes(room);
                if kernel.appends {
                    self.workspace.extend(&mut self.entry, slot, &bytes);
                } else {
                    self.workspace.reserve(&mut self.entry, slot, &bytes);
                }
            }
        }
    }

    fn fill_closure(&mut self, kernel: &Kernel, number: usize) {
        for (position, argument) in closure_of(self.plan, kernel, self.profile).into_iter().enumerate() {
            let value = match argument {
                Argument::Number if !self.profile => continue,
                Argument::Number => self.b().index(number as i64),
                Argument::Status => self.entry.frame.status.address,
                Argument::Scratch => self.scratch_for(kernel),
                Argument::Runs => self.entry.code.value(&kernel.tasks_for(&self.workers.count)),
                Argument::Buffer(buffer) => self.address(buffer),
                Argument::Symbol(sym) => self.entry.code.value(&sym.into()),
            };
            let cell = Cell::new(self.closure, 0).skip(position);
            if argument.is_pointer() {
                cell.store_pointer(self.b(), value)
            } else {
                cell.store(self.b(), value)
            }
        }
    }

    /// Runs a kernel's tasks, on the executor if there is one and they are several. A profiler sees every kernel.
    fn call(&mut self, kernel: &Kernel, task: FuncId, number: usize) {
        self.fill_closure(kernel, number);
        let closure = self.closure;
        let executor = self.workers.executor;
        let tasks = self.entry.code.value(&kernel.tasks_for(&self.workers.count));
        let b = &mut self.entry.code.b;
        let zero = b.index(0);
        let has_executor = b.is_not_null(executor);
        let most_alone = b.index(if self.profile { 0 } else { 1 });
        let are_several = b.compare(Cond::Lt, most_alone, tasks);
        let is_shared = b.binary(Binary::And, has_executor, are_several);
        let call = |b: &mut Builder, index: Value, _: &[Value]| {
            b.push(Stmt::Call { callee: task, args: vec![closure, index, zero], result: None });
            Vec::new()
        };
        let together = |b: &mut Builder| {
            b.push(Stmt::Parallel { executor, tasks, task, closure });
            Vec::new()
        };
        b.if_else(is_shared, together, |b| {
            if b.as_int(tasks) == Some(1) { call(b, zero, &[]) } else { b.for_each(zero, tasks, &[], call) }
        });
        if kernel.checks() {
            let status = b.load(self.entry.frame.status, 1);
            let has_failed = b.compare_imm(Cond::Ne, status, status::OK);
            b.when(has_failed, |b| b.push(Stmt::Return(Some(status))));
        }
    }
}
