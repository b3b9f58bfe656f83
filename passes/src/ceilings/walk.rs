//! Goes through the steps of one plan with an interval for each symbol, and notes the most that each asks for.

use std::collections::BTreeMap;

use olc_ir::graph::{Counter, Node, Op, Port, walk};
use olc_ir::plan::{Buffer, Home, Kernel, Plan, Step, Swap};
use olc_ir::{Expr, Machine, Sym};
use rustc_hash::FxHashMap;

use super::limits::Limits;
use super::loops::{Change, Invariant};
use super::result::{Ceiling, Ceilings, LargestTensor, Unbounded, WorkspaceBytes};
use crate::verify::prover::interval::{INFINITY, Interval};

/// The entry point refuses a larger buffer.
const MAX_BYTES: i128 = 1 << 47;
/// A loop's body is gone through several times, so no invariant is looked for inside more loops than this.
const MAX_SEARCHED_DEPTH: usize = 2;

pub struct Found {
    pub ceilings: Ceilings,
    /// The [most](olc_ir::plan::Slot::most) of each slot that grows, if the workspace has a ceiling.
    pub growing: BTreeMap<usize, i64>,
}

struct Walk<'a> {
    plan: &'a Plan,
    limits: Limits<'a>,
    /// The node that defines each symbol.
    definers: FxHashMap<Sym, &'a Node>,
    /// The most bytes that each growing slot has been asked for so far.
    growing: Ceiling<BTreeMap<usize, i64>>,
    open_loops: usize,
    /// Whether the intervals are only a guess at a loop's invariant.
    is_trial: bool,
}

fn whole_lines(bytes: i64) -> i64 {
    (bytes as usize).next_multiple_of(Machine::CACHE_LINE) as i64
}

pub fn plan(plan: &Plan) -> Found {
    let graph = &*plan.graph;
    let mut walk = Walk::new(plan);
    walk.start();
    // The entry point asks for these before any assertion about data could narrow a size.
    let early_workspace = walk.early_workspace();
    let inputs = graph.inputs.iter().map(|port| walk.tensor(port)).collect();
    let early = |port: &Port| graph.is_sized_by_inputs(port).then(|| walk.tensor(port));
    let early_outputs: Vec<_> = graph.outputs.iter().map(early).collect();

    walk.steps(&plan.steps);
    let outputs = graph.outputs.iter().zip(early_outputs);
    let outputs = outputs.map(|(port, early)| early.unwrap_or_else(|| walk.tensor(port))).collect();
    let workspace = early_workspace.and_then(|mut bytes| {
        for (slot, most) in walk.growing.clone()? {
            let is_scratch = plan.memory.late_scratch == Some(slot);
            *(if is_scratch { &mut bytes.each_worker } else { &mut bytes.shared }) += most;
        }
        Ok(bytes)
    });
    let growing = walk.growing.ok().filter(|_| workspace.is_ok()).unwrap_or_default();
    Found { ceilings: Ceilings { workspace, inputs, outputs }, growing }
}

impl<'a> Walk<'a> {
    fn new(plan: &'a Plan) -> Self {
        let mut definers = FxHashMap::default();
        walk(&plan.graph.nodes, &mut |node| {
            definers.extend(node.symbols().into_iter().map(|sym| (sym, node)))
        });
        let growing = plan.memory.slots.iter().enumerate().filter(|(_, slot)| slot.grows);
        Self {
            plan,
            limits: Limits::new(&plan.graph),
            definers,
            growing: Ok(growing.map(|(slot, _)| (slot, 0)).collect()),
            open_loops: 0,
            is_trial: false,
        }
    }

    /// Takes in what the entry point knows before it lays the workspace out.
    fn start(&mut self) {
        let graph = &*self.plan.graph;
        for step in self.plan.steps.iter().filter(|step| step.is_early(graph)) {
            self.step(step);
        }
        for (&sym, definition) in &graph.derived {
            self.limits.define(sym, self.limits.of(sym).intersect(self.limits.interval(definition)));
            self.limits.trace(sym, [definition]);
        }
    }

    /// The workspace without its arena.
    fn early_workspace(&self) -> Ceiling<WorkspaceBytes> {
        let memory = &self.plan.memory;
        let room = |sizes: &[Expr]| -> Ceiling<i64> {
            sizes.iter().try_fold(0, |most, size| Ok(whole_lines(self.ceiling(size)?).max(most)))
        };
        let mut shared = memory.table_bytes() + memory.alignment();
        for slot in &memory.slots {
            shared = shared.checked_add(room(slot.early_sizes())?).ok_or(Unbounded::TooLarge)?;
        }
        Ok(WorkspaceBytes { shared, each_worker: room(&memory.scratch)? })
    }

    fn tensor(&self, port: &Port) -> Ceiling<LargestTensor> {
        let info = &self.plan.graph.values[port.value];
        Ok(LargestTensor {
            shape: port.shape.iter().map(|size| self.ceiling(size)).collect::<Ceiling<_>>()?,
            elements: self.ceiling(&port.shape.iter().product())?,
            bytes: self.ceiling(&(info.count() * info.dtype.bytes()))?,
        })
    }

    fn ceiling(&self, size: &Expr) -> Ceiling<i64> {
        match self.limits.greatest(size) {
            most if most <= MAX_BYTES => Ok(most.max(0) as i64),
            _ => Err(self.limits.culprit(size).map_or(Unbounded::TooLarge, |sym| self.reason(sym))),
        }
    }

    /// Why `sym`, which no earlier symbol is to blame for, has no end.
    fn reason(&self, sym: Sym) -> Unbounded {
        let graph = &*self.plan.graph;
        match self.definers.get(&sym) {
            Some(node) if matches!(node.op, Op::Loop(_)) => Unbounded::Loop(self.subject(sym)),
            Some(_) => Unbounded::Data(self.subject(sym)),
            None => {
                let sizes = graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
                let mut names = Vec::new();
                for sym in sizes.filter(|&sym| self.limits.of(sym).high == INFINITY) {
                    names.extend(Some(graph.describe(&sym.into())).filter(|name| !names.contains(name)));
                }
                if names.is_empty() { Unbounded::TooLarge } else { Unbounded::Dimensions(names) }
            }
        }
    }

    /// The node that defines `sym`, as a message names it.
    fn subject(&self, sym: Sym) -> String {
        let graph = &*self.plan.graph;
        match self.definers[&sym].sources.last().map(|&source| &graph.sources[source]) {
            Some(source) => format!("node \"{}\" ({})", source.name, source.operator),
            None => format!("the node that defines {}", graph.describe(&sym.into())),
        }
    }

    fn steps(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Kernel(kernel) if !self.is_trial => self.kernel(kernel),
            Step::Keep { sym, .. } if self.open_loops > 0 && self.growing.is_ok() => {
                self.growing = Err(Unbounded::StringsInLoop(self.subject(*sym)));
            }
            Step::Bind { sym, .. } => {
                let Op::Bind { value, .. } = self.definers[sym].op else {
                    unreachable!("the plan has been verified")
                };
                self.limits.bind(*sym, value, &self.plan.graph);
            }
            Step::Assert { holds, .. } => holds.iter().for_each(|holds| self.limits.assume(holds)),
            Step::If { branches, sizes, .. } => self.branches(branches, sizes),
            Step::Loop { counters, condition, body, swaps } => {
                self.repeat(counters, condition, body);
                swaps.iter().for_each(|&swap| self.swap(swap));
            }
            Step::Kernel(_) | Step::Keep { .. } | Step::Deliver => {}
        }
    }

    fn growing_slot(&self, buffer: Buffer) -> Option<usize> {
        let Home::Slot(slot) = self.plan.home(buffer) else { return None };
        self.plan.memory.slots[slot].grows.then_some(slot)
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let plan = self.plan;
        for room in &kernel.writes {
            if let Some(slot) = self.growing_slot(room.buffer) {
                self.ask(slot, &plan.reserved_bytes(room));
            }
        }
        if let Some(slot) = plan.late_scratch_of(kernel) {
            self.ask(slot, &kernel.scratch.bytes);
        }
    }

    fn ask(&mut self, slot: usize, bytes: &Expr) {
        if self.growing.is_err() {
            return;
        }
        match self.ceiling(bytes) {
            Ok(bytes) => self.raise(slot, whole_lines(bytes)),
            Err(why) => self.growing = Err(why),
        }
    }

    fn raise(&mut self, slot: usize, bytes: i64) {
        if let Ok(growing) = &mut self.growing {
            growing.insert(slot, growing[&slot].max(bytes));
        }
    }

    /// Slots that trade their memory each need what either does.
    fn swap(&mut self, swap: Swap) {
        let [Some(a), Some(b)] = swap.buffers().map(|buffer| self.growing_slot(buffer)) else { return };
        let Ok(growing) = &self.growing else { return };
        let most = growing[&a].max(growing[&b]);
        self.raise(a, most);
        self.raise(b, most);
    }

    fn branches(&mut self, branches: &[Vec<Step>; 2], sizes: &[(Sym, [Expr; 2])]) {
        let [then, otherwise] = [0, 1].map(|side| {
            let scope = self.limits.enter();
            self.steps(&branches[side]);
            let own: Vec<Interval> =
                sizes.iter().map(|(_, sizes)| self.limits.interval(&sizes[side])).collect();
            self.limits.leave(scope);
            own
        });
        for ((sym, sizes), (then, otherwise)) in sizes.iter().zip(then.into_iter().zip(otherwise)) {
            self.limits.define(*sym, then.hull(otherwise));
            self.limits.trace(*sym, sizes);
        }
    }

    fn repeat(&mut self, counters: &[Counter], condition: &Expr, body: &[Step]) {
        let invariant = if self.open_loops < MAX_SEARCHED_DEPTH {
            let first: Vec<Interval> =
                counters.iter().map(|counter| self.limits.interval(&counter.init)).collect();
            let was_trial = std::mem::replace(&mut self.is_trial, true);
            let found =
                Invariant::find(counters, &first, |guess| self.iterate(counters, guess, condition, body));
            self.is_trial = was_trial;
            found
        } else {
            Invariant::weakest(counters)
        };
        let is_outer = |sym: &Sym| counters.iter().all(|counter| counter.sym != *sym);
        for counter in counters {
            let outer = [condition, &counter.next].into_iter().flat_map(Expr::symbols).filter(is_outer);
            let sources: Vec<Expr> = outer.map(Expr::from).chain([counter.init.clone()]).collect();
            self.limits.trace(counter.sym, &sources);
        }
        self.iterate(counters, &invariant.inside, condition, body);
        self.define_all(counters, &invariant.always);
    }

    fn define_all(&mut self, counters: &[Counter], intervals: &[Interval]) {
        counters
            .iter()
            .zip(intervals)
            .for_each(|(counter, &interval)| self.limits.define(counter.sym, interval));
    }

    /// Goes through one iteration, at whose start the counters lie in `intervals`.
    fn iterate(
        &mut self,
        counters: &[Counter],
        intervals: &[Interval],
        condition: &Expr,
        body: &[Step],
    ) -> Vec<Change> {
        self.define_all(counters, intervals);
        let scope = self.limits.enter();
        self.limits.assume(condition);
        self.open_loops += 1;
        self.steps(body);
        self.open_loops -= 1;
        let changes = counters.iter().map(|counter| Change::of(counter, &self.limits)).collect();
        self.limits.leave(scope);
        changes
    }
}
