//! Runs a plan directly, to tell a fault of planning from one of the generator.
//!
//! It follows the steps, tiles, stages and addresses, and keeps each slot as the memory plan shares it. A nest's
//! points run in the body's own order, whatever its loops are, and a routine runs as its node of the graph.
//! A plan that has no homes yet can be run too.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Body, Buffer, Grid, Kernel, Kind, NodeId, Plan, Stage, Step, Work};
use crate::graph::{self, Failure, Interpreter, Node, RunError, Value};
use crate::{Expr, Sym, Tensor};

/// What memory holds before it is written. As a float, it is NaN.
const UNWRITTEN: u8 = 0xff;
/// The tiles that each task of a sliding group takes here.
const RUN: i64 = 3;

/// Memory that holds one buffer at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Slot(usize),
    Own(Buffer),
}

struct Run<'a> {
    plan: &'a Plan,
    /// By their [ids](NodeId).
    nodes: Vec<&'a Node>,
    /// Holds the symbols and the strings, and evaluates scalars.
    evaluator: Interpreter<'a>,
    cells: FxHashMap<Cell, Bytes>,
}

/// Takes and gives tensors as [`Interpreter::run`] does. It panics at an address outside its buffer.
pub fn interpret(plan: &Plan, inputs: &[Tensor], seed: u64) -> Result<Vec<Tensor>, RunError> {
    let graph = &*plan.graph;
    let mut nodes = Vec::new();
    graph::walk(&graph.nodes, &mut |node| nodes.push(node));
    let evaluator = Interpreter::start(graph, inputs, vec![0], seed)?;
    let mut run = Run { plan, nodes, evaluator, cells: FxHashMap::default() };
    for (port, input) in graph.inputs.iter().zip(inputs) {
        run.cells.insert(run.cell(plan.views[&port.value].buffer), input.bytes.clone());
    }
    run.steps(&plan.steps).map_err(|failure| RunError(graph.failures[failure].clone()))?;
    graph.outputs.iter().for_each(|port| run.load(port.value));
    Ok(run.evaluator.outputs())
}

impl Run<'_> {
    fn value(&self, expr: &Expr) -> i64 {
        self.evaluator.memory.size(expr)
    }

    fn define(&mut self, sym: Sym, value: i64) {
        self.evaluator.memory.symbols.insert(sym, value);
    }

    /// Defines symbols all at once.
    fn define_all<'e>(&mut self, definitions: impl Iterator<Item = (Sym, &'e Expr)>) {
        let values: Vec<_> = definitions.map(|(sym, expr)| (sym, self.value(expr))).collect();
        self.evaluator.memory.symbols.extend(values);
    }

    fn cell(&self, buffer: Buffer) -> Cell {
        self.plan.memory.slot_of.get(&buffer).map_or(Cell::Own(buffer), |&slot| Cell::Slot(slot))
    }

    /// All that a buffer's memory holds, as a row of its elements.
    fn contents(&mut self, buffer: Buffer) -> Tensor {
        let info = &self.plan.buffers[buffer];
        let first = || info.constant().map(|constant| constant.tensor().bytes).unwrap_or_default();
        let bytes = self.cells.entry(self.cell(buffer)).or_insert_with(first).clone();
        Tensor { dtype: info.dtype, shape: vec![bytes.len() / info.dtype.bytes()], bytes }
    }

    /// Gives a buffer room for so many elements, and keeps what it holds.
    fn reserve(&mut self, buffer: Buffer, elements: &Expr) {
        let needed = self.value(elements).max(0) as usize * self.plan.buffers[buffer].dtype.bytes();
        let mut bytes = self.contents(buffer).bytes.to_vec();
        bytes.resize(needed.max(bytes.len()), UNWRITTEN);
        self.cells.insert(self.cell(buffer), bytes.into());
    }

    /// Hands the evaluator a tensor that lies row-major at the start of its buffer.
    fn load(&mut self, tensor: Value) {
        let info = &self.plan.graph.values[tensor];
        let shape: Vec<usize> = info.shape.iter().map(|size| self.value(size) as usize).collect();
        let length = shape.iter().product::<usize>() * info.dtype.bytes();
        let bytes = self.contents(self.plan.views[&tensor].buffer).bytes.slice(..length);
        self.evaluator.memory.tensors.insert(tensor, Tensor { dtype: info.dtype, shape, bytes });
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Failure> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<(), Failure> {
        match step {
            Step::Kernel(kernel) => {
                kernel.writes.iter().for_each(|room| self.reserve(room.buffer, &room.elements));
                match kernel.work {
                    Work::Routine(_) if kernel.kinds == [Kind::Roots] => {}
                    Work::Routine(node) => self.routine(node)?,
                    _ => self.tiles(kernel, &kernel.grid)?,
                }
            }
            Step::Bind { buffer, sym } => self.bind(*sym, *buffer, 0),
            Step::Keep { buffer, sym } => {
                let bytes = self.contents(*buffer).bytes;
                self.define(*sym, self.evaluator.memory.text.len() as i64);
                self.evaluator.memory.text.extend_from_slice(&bytes);
            }
            Step::Assert { holds, failure } if holds.iter().any(|expr| self.value(expr) < 0) => {
                return Err(*failure);
            }
            Step::Assert { .. } | Step::Deliver => {}
            Step::If { cond, branches, sizes } => {
                let taken = usize::from(self.contents(*cond).get(0).0 == 0);
                self.steps(&branches[taken])?;
                self.define_all(sizes.iter().map(|(sym, sizes)| (*sym, &sizes[taken])));
            }
            Step::Loop { counters, condition, body, swaps } => {
                self.define_all(counters.iter().map(|counter| (counter.sym, &counter.init)));
                while self.value(condition) >= 0 {
                    self.steps(body)?;
                    for swap in swaps {
                        let [current, next] = swap.buffers().map(|buffer| self.contents(buffer).bytes);
                        self.cells.extend([(self.cell(swap.current), next), (self.cell(swap.next), current)]);
                    }
                    self.define_all(counters.iter().map(|counter| (counter.sym, &counter.next)));
                }
            }
        }
        Ok(())
    }

    fn bind(&mut self, sym: Sym, buffer: Buffer, position: usize) {
        let value = self.contents(buffer).get(position).int();
        self.define(sym, value);
    }

    /// Runs the tiles along what is left of a kernel's `grid`. Each that has not slid starts with scratch that is unwritten.
    fn tiles(&mut self, kernel: &Kernel, grid: &[Grid]) -> Result<(), Failure> {
        let Some((axis, inner)) = grid.split_first() else {
            let along = kernel.grid.last().map_or(0, |axis| self.value(&axis.sym.into()));
            let has_slid = kernel.slides().is_some() && along % RUN != 0;
            kernel.slides().into_iter().for_each(|sym| self.define(sym, has_slid.into()));
            for own in kernel.scratch.buffers.iter().filter(|_| !has_slid) {
                self.cells.remove(&Cell::Own(own.buffer));
                self.reserve(own.buffer, &self.plan.buffers[own.buffer].elements);
            }
            return self.stages(&kernel.stages);
        };
        (0..self.value(&axis.count)).try_for_each(|position| {
            self.define(axis.sym, position);
            self.tiles(kernel, inner)
        })
    }

    fn stages(&mut self, stages: &[Stage]) -> Result<(), Failure> {
        for stage in stages {
            match stage {
                Stage::Nest(nest) => self.body(&nest.body)?,
                Stage::Repeat { sym, count, stages } => (0..self.value(count)).try_for_each(|number| {
                    self.define(*sym, number);
                    self.stages(stages)
                })?,
                Stage::Let { sym, value } => self.define(*sym, self.value(value)),
                Stage::Bind { sym, buffer, position } => self.bind(*sym, *buffer, *position as usize),
                Stage::Routine(_) => unreachable!("a routine has a kernel to itself"),
            }
        }
        Ok(())
    }

    /// Runs a body as an update of each of its targets, all from the buffers as they were.
    fn body(&mut self, body: &Body) -> Result<(), Failure> {
        let tensor = |buffer: Buffer| Value::from_u32(buffer.as_u32());
        let whole = body.relocate(None, |buffer, address| (tensor(buffer), vec![address.clone()]));
        let used = body.reads().map(|(_, buffer, _)| buffer).chain(body.outputs());
        let before: FxHashMap<Value, Tensor> =
            used.map(|buffer| (tensor(buffer), self.contents(buffer))).collect();
        for buffer in body.outputs() {
            let target = tensor(buffer);
            let mut update = graph::Compute { initial: Some(target), ..whole.clone() };
            update.stores.retain(|store| store.target == target);
            self.evaluator.memory.tensors.clone_from(&before);
            let Tensor { dtype, shape, .. } = &before[&target];
            graph::run_compute(&update, &mut self.evaluator.memory, |_| (*dtype, shape.clone()))?;
            self.cells.insert(self.cell(buffer), self.evaluator.memory.tensors[&target].bytes.clone());
        }
        Ok(())
    }

    fn routine(&mut self, node: NodeId) -> Result<(), Failure> {
        let node = self.nodes[node.as_u32() as usize];
        node.operands().into_iter().for_each(|operand| self.load(operand));
        self.evaluator.node(&node.op)?;
        for output in node.outputs() {
            let bytes = self.evaluator.memory.tensors[&output].bytes.clone();
            self.cells.insert(self.cell(self.plan.views[&output].buffer), bytes);
        }
        Ok(())
    }
}
