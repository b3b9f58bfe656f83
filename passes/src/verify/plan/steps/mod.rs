//! Goes through a graph's nodes and a plan's steps side by side, and follows what memory holds.

mod computes;
mod contents;
mod homes;
mod memory;
mod parts;
mod state;
mod walk;

use olc_ir::graph::{self, If, Loop, Node, Op, Value};
use olc_ir::plan::{Home, NodeId, Plan, Step, Swap};
use olc_ir::{Expr, Machine};
use rustc_hash::FxHashSet;

use self::contents::Held;
use self::memory::Memory;
use self::walk::{Cursor, Subject, Walk};
use super::checks::{Findings, Site};
use super::claims::{Flaw, Judge, Verdict, ensure, reject};
use super::views;
use crate::verify::graph::Contents;
use crate::verify::{Fault, Property};

/// Checks a plan whose weights have so many bytes.
pub fn check(plan: &Plan, machine: &Machine, weights: usize) -> Result<Findings, Fault> {
    let mut nodes = Vec::new();
    graph::walk(&plan.graph.nodes, &mut |node| nodes.push(node));
    let mut judge = Judge::new(plan, machine);
    for step in &plan.steps {
        if let Step::Assert { holds, .. } = step
            && holds.iter().all(|expr| plan.graph.follows_from_inputs(expr))
        {
            holds.iter().for_each(|expr| judge.prover.assume(expr));
        }
    }
    let memory = homes::check_weights(&mut judge, weights).and_then(|()| Memory::new(&mut judge, &nodes));
    let mut walk = Walk {
        memory: memory.map_err(|flaw| fault(plan, Subject::default(), flaw))?,
        judge,
        contents: Contents::new(&plan.graph),
        carried: plan.kernels().into_iter().flat_map(computes::nodes_of).collect(),
        packed: Vec::new(),
        subject: Subject::default(),
        proofs: Vec::new(),
        nodes: 0,
        kernels: 0,
        lists: 0,
        pending: Vec::new(),
        serial: Vec::new(),
    };
    let verdict = walk.region(&plan.graph.nodes, &plan.steps).and_then(|()| walk.outputs());
    verdict.map_err(|flaw| fault(plan, walk.subject, flaw))?;
    walk.turn_to(Subject::default());
    Ok(Findings { report: walk.judge.report, pending: walk.pending, serial: walk.serial })
}

fn fault(plan: &Plan, subject: Subject, Flaw { property, problem }: Flaw) -> Fault {
    let what = subject
        .kernel
        .map_or("the plan".into(), |(number, kernel)| format!("kernel {number} ({})", kernel.kind()));
    let source = subject.sources.first().map(|&source| &plan.graph.sources[source]);
    let node = source.map(|source| format!(" of node {:?} ({})", source.name, source.operator));
    Fault { property, subject: what + &node.unwrap_or_default(), problem }
}

impl<'a> Walk<'a> {
    fn region(&mut self, nodes: &'a [Node], steps: &'a [Step]) -> Verdict {
        let mut cursor = Cursor { nodes, steps, site: Site { list: self.lists, position: 0 } };
        self.lists += 1;
        self.proofs.push(Default::default());
        while let Some(node) = cursor.nodes.first() {
            self.turn_to(Subject { kernel: None, sources: &node.sources, site: cursor.site });
            let id = NodeId::from_u32(self.nodes);
            self.nodes += 1;
            let done = self.node(&mut cursor, id, node)?;
            self.nodes += done as u32 - 1;
            cursor.nodes = &cursor.nodes[done..];
            self.judge.proved(Property::Coverage);
        }
        ensure!(self.take(&mut cursor)?.is_none(), Coverage, "a step stands for no node");
        self.proofs.pop();
        self.turn_to(Subject { site: cursor.site, ..Subject::default() });
        Ok(())
    }

    /// Returns how many nodes from this one on it has checked.
    fn node(&mut self, cursor: &mut Cursor<'a>, id: NodeId, node: &'a Node) -> Verdict<usize> {
        match &node.op {
            Op::Compute(compute) if self.carried.contains(&id) => {
                let done = self.compute(cursor, id, compute)?;
                if cursor.nodes[..done].iter().filter_map(Node::compute).any(|compute| compute.checks()) {
                    self.judge.prover.doubt_all();
                }
                return Ok(done);
            }
            Op::Compute(compute) => self.alias(compute)?,
            Op::Concat { parts, axis, output } => self.concat(parts, *axis, *output)?,
            Op::Sort { .. } | Op::Suppress(_) | Op::Fourier { .. } | Op::Forest { .. } => {
                self.routine(cursor, id, node)?
            }
            Op::Loop(repeat) => self.repeat(cursor, repeat)?,
            op => {
                let step = self.take(cursor)?;
                self.step(op, step)?
            }
        }
        Ok(1)
    }

    /// Checks the one step of a node that has no kernel.
    fn step(&mut self, op: &'a Op, step: Option<&'a Step>) -> Verdict {
        match (op, step) {
            (Op::Bind { value, sym }, Some(Step::Bind { buffer, sym: own })) if own == sym => {
                let facts = self.contents.element(*value, &[]).facts_of(*sym);
                facts.iter().for_each(|holds| self.judge.prover.assume(holds));
                self.memory.peek(&mut self.judge, *value, *buffer)
            }
            (Op::Keep { value, sym }, Some(Step::Keep { buffer, sym: own })) if own == sym => {
                self.memory.peek(&mut self.judge, *value, *buffer)?;
                self.keep(*value)
            }
            (Op::Assert { holds, failure }, Some(Step::Assert { holds: own, failure: reason }))
                if own == holds && reason == failure =>
            {
                holds.iter().for_each(|expr| self.judge.prover.assume(expr));
                self.memory.states.may_fail()
            }
            (Op::If(choice), Some(Step::If { cond, branches, sizes })) if *sizes == choice.sizes => {
                self.memory.peek(&mut self.judge, choice.cond, *cond)?;
                self.branch(choice, branches)
            }
            _ => reject!(Coverage, "the next step is not this node's"),
        }
    }

    fn concat(&mut self, parts: &[Value], axis: usize, whole: Value) -> Verdict {
        parts::is_joined(&mut self.judge, parts, axis, whole)?;
        parts.iter().try_for_each(|&part| self.memory.has(&mut self.judge, Held::Tensor(part)))?;
        let home = self.memory.home(Held::Tensor(whole))?;
        self.memory.contents.add(home, Held::Tensor(whole));
        Ok(())
    }

    /// Bytes that outlast the run need memory that nothing else gets. Their slot then starts afresh.
    fn keep(&mut self, bytes: Value) -> Verdict {
        let home = self.memory.home(Held::Tensor(bytes))?;
        if let Home::Slot(slot) = home {
            ensure!(
                self.memory.homes.is_private(self.judge.plan, slot),
                Order,
                "the slot of {bytes} is used again"
            );
            self.memory.contents.keep(home, Held::Tensor(bytes), Expr::ZERO);
        }
        Ok(())
    }

    /// Claims that `result` is there, and lies as `target` will.
    fn becomes(&mut self, result: Value, target: Value) -> Verdict {
        let plan = self.judge.plan;
        let is_there = views::of(plan, result)?.buffer == views::of(plan, target)?.buffer;
        ensure!(is_there, Shapes, "{result} does not lie where {target} does");
        self.judge.is_row_major(result)?;
        self.memory.has(&mut self.judge, Held::Tensor(result))
    }

    /// Takes it that each of `tensors` is there, in a home of its own.
    fn adopt(&mut self, tensors: impl Iterator<Item = Value> + Clone) -> Verdict {
        for tensor in tensors.clone() {
            self.judge.is_row_major(tensor)?;
            self.memory.adopt(tensor)?;
        }
        tensors.into_iter().try_for_each(|tensor| self.memory.has(&mut self.judge, Held::Tensor(tensor)))
    }

    fn branch(&mut self, choice: &'a If, branches: &'a [Vec<Step>; 2]) -> Verdict {
        let before = self.memory.contents.now();
        let subject = self.subject;
        let mut changed = FxHashSet::default();
        for (region, steps) in choice.branches.iter().zip(branches) {
            let scope = self.judge.prover.enter_branch();
            self.region(&region.nodes, steps)?;
            region
                .results
                .iter()
                .zip(&choice.outputs)
                .try_for_each(|(&result, &output)| self.becomes(result, output))?;
            self.judge.prover.leave(scope);
            changed.extend(self.memory.contents.undo(before));
        }
        changed.into_iter().for_each(|home| self.memory.contents.clear(home));
        self.judge.prover.join(&choice.sizes);
        self.turn_to(Subject { site: subject.site.next(), ..subject });
        self.adopt(choice.outputs.iter().copied())
    }

    fn repeat(&mut self, cursor: &mut Cursor<'a>, repeat: &'a Loop) -> Verdict {
        let before = self.memory.contents.now();
        let mut copied = Vec::new();
        for carried in &repeat.carried {
            let kernels = self.kernels;
            self.start_as(cursor, carried.init, carried.param)?;
            copied.push(if self.kernels > kernels { carried.param } else { carried.init });
        }
        if self.memory.contents.now() > before {
            copied
                .into_iter()
                .try_for_each(|tensor| self.memory.has(&mut self.judge, Held::Tensor(tensor)))?;
        }
        let Some(step @ Step::Loop { counters, condition, body, swaps }) = self.take(cursor)? else {
            reject!(Coverage, "the next step is not this loop")
        };
        let parts = |counter: &'a graph::Counter| (counter.sym, &counter.init, &counter.next);
        let is_same = counters.iter().map(parts).eq(repeat.counters.iter().map(parts))
            && *condition == repeat.condition;
        ensure!(is_same, Coverage, "the loop counts otherwise");
        let subject = self.subject;

        // An iteration finds only its state in the memory that any iteration writes.
        self.clobber(step)?;
        let start = self.memory.contents.now();
        let scope = self.judge.prover.enter_loop(counters, condition);
        self.adopt(repeat.carried.iter().map(|carried| carried.param))?;
        repeat.joined.iter().try_for_each(|joined| self.memory.resume(joined.output))?;
        self.region(&repeat.body.nodes, body)?;
        for (joined, piece) in repeat.pieces() {
            parts::is_piece(&mut self.judge, joined, piece)?;
            self.memory.has(&mut self.judge, Held::Tensor(piece))?;
            self.memory.has(&mut self.judge, Held::Earlier(joined.output))?;
        }
        self.next_state(repeat, swaps)?;
        self.judge.prover.leave(scope);
        self.memory.contents.undo(start).into_iter().for_each(|home| self.memory.contents.clear(home));
        self.turn_to(Subject { site: subject.site.next(), ..subject });
        let plan = self.judge.plan;
        for carried in &repeat.carried {
            let is_there = views::of(plan, carried.output)?.buffer == views::of(plan, carried.param)?.buffer;
            ensure!(is_there, Shapes, "{} does not lie where {} does", carried.output, carried.param);
        }
        let joined = repeat.joined.iter().map(|joined| joined.output);
        self.adopt(repeat.carried.iter().map(|carried| carried.output).chain(joined))
    }

    /// Forgets what the memory that `step` may change holds.
    fn clobber(&mut self, step: &Step) -> Verdict {
        match step {
            Step::Kernel(kernel) => {
                kernel.writes.iter().try_for_each(|room| self.memory.clobber(room.buffer))?
            }
            Step::Loop { swaps, .. } => swaps
                .iter()
                .flat_map(|swap| swap.buffers())
                .try_for_each(|buffer| self.memory.clobber(buffer))?,
            _ => {}
        }
        step.bodies().iter().flatten().try_for_each(|step| self.clobber(step))
    }

    /// Claims that each result of an iteration is where the next will read it, once the slots have traded places.
    fn next_state(&mut self, repeat: &Loop, swaps: &[Swap]) -> Verdict {
        let plan = self.judge.plan;
        let mut swaps = swaps.iter();
        let mut taken = FxHashSet::default();
        for (carried, &result) in repeat.carried.iter().zip(&repeat.body.results) {
            let wanted = Swap {
                current: views::of(plan, carried.param)?.buffer,
                next: views::of(plan, result)?.buffer,
            };
            let mut is_apart = taken.insert(homes::of(plan, wanted.current)?);
            if wanted.current != wanted.next {
                ensure!(swaps.next() == Some(&wanted), Order, "{result} does not become {}", carried.param);
                homes::can_swap(plan, wanted)?;
                is_apart &= taken.insert(homes::of(plan, wanted.next)?);
            }
            ensure!(is_apart, Order, "two states of a loop share a slot");
            self.judge.is_row_major(result)?;
            self.memory.has(&mut self.judge, Held::Tensor(result))?;
        }
        ensure!(swaps.next().is_none(), Order, "slots trade places that hold no state");
        for joined in &repeat.joined {
            let home = self.memory.home(Held::Tensor(joined.output))?;
            ensure!(taken.insert(home), Order, "{} shares its slot with more of the loop's", joined.output);
        }
        Ok(())
    }

    fn outputs(&mut self) -> Verdict {
        ensure!(self.memory.is_delivered, Coverage, "the outputs are never given their room");
        for (position, port) in self.judge.plan.graph.outputs.iter().enumerate() {
            let held = Held::Tensor(port.value);
            ensure!(
                self.memory.home(held)? == Home::Output(position),
                Shapes,
                "output {position} is not the caller's"
            );
            self.judge.is_row_major(port.value)?;
            self.memory.has(&mut self.judge, held)?;
        }
        Ok(())
    }
}
