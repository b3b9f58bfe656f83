//! Runs a graph directly. This defines what the graph means, and is the oracle for compiled code.

mod compute;
mod forest;
mod quantised;
mod routines;

pub(crate) use compute::run_compute;
use routines::{Suppression, fourier, sort};
use rustc_hash::FxHashMap;

use super::{Failure, Graph, Joined, Loop, Node, Op, Value};
use crate::{Atom, Expr, Sym, Tensor, allocation};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RunError(pub String);

#[derive(Default)]
pub(crate) struct Memory {
    pub tensors: FxHashMap<Value, Tensor>,
    pub symbols: FxHashMap<Sym, i64>,
    /// Every string. An address is a position in this.
    pub text: Vec<u8>,
}

impl Memory {
    fn string(&self, address: u64) -> &[u8] {
        let rest = self.text.get(address as usize..).unwrap_or_default();
        rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn size(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => self.symbols[sym],
            _ => unreachable!("a size uses only symbols"),
        })
    }
}

/// One run of a graph. It keeps every tensor that it has worked out.
pub struct Interpreter<'a> {
    graph: &'a Graph,
    pub(crate) memory: Memory,
}

impl<'a> Interpreter<'a> {
    /// Runs the graph. Each input's `shape` is its port's, and its bytes are its value's.
    pub fn run(graph: &'a Graph, inputs: &[Tensor], seed: u64) -> Result<Self, RunError> {
        Self::run_with_text(graph, inputs, vec![0], seed)
    }

    /// Like [`Self::run`], for inputs whose strings are positions in `text`, which starts with a NUL.
    pub fn run_with_text(
        graph: &'a Graph,
        inputs: &[Tensor],
        text: Vec<u8>,
        seed: u64,
    ) -> Result<Self, RunError> {
        Self::run_watched(graph, inputs, text, seed, &|_, _| ())
    }

    /// Like [`Self::run_with_text`]. Before each node of the top level, it tells `watch` how many of all are done.
    pub fn run_watched(
        graph: &'a Graph,
        inputs: &[Tensor],
        text: Vec<u8>,
        seed: u64,
        watch: &dyn Fn(usize, usize),
    ) -> Result<Self, RunError> {
        let run_form = |graph: &'a Graph, text| {
            let mut run = Self::start(graph, inputs, text, seed)?;
            for (done, node) in graph.nodes.chunks(1).enumerate() {
                watch(done, graph.nodes.len());
                run.nodes(node).map_err(|failure| RunError(graph.failures[failure].clone()))?;
            }
            Ok(run)
        };
        match &graph.general {
            Some(general) => run_form(graph, text.clone()).or_else(|_| run_form(general, text)),
            None => run_form(graph, text),
        }
    }

    /// The graph that was run: the one given, or its [general](Graph::general) form.
    pub fn graph(&self) -> &'a Graph {
        self.graph
    }

    /// A run that has checked its inputs and knows their sizes, before its first node.
    pub(crate) fn start(
        graph: &'a Graph,
        inputs: &[Tensor],
        text: Vec<u8>,
        seed: u64,
    ) -> Result<Self, RunError> {
        let mut run = Self { graph, memory: Memory { text, ..Memory::default() } };
        if let Some(own) = &graph.text {
            run.memory.symbols.insert(own.address, run.memory.text.len() as i64);
            run.memory.text.extend(&own.bytes);
        }
        run.memory.symbols.extend(graph.seed.map(|sym| (sym, seed as i64)));
        if inputs.len() != graph.inputs.len() {
            return Err(RunError(format!(
                "the model has {} inputs, not {}",
                graph.inputs.len(),
                inputs.len()
            )));
        }
        for (port, input) in graph.inputs.iter().zip(inputs) {
            let mut fits =
                port.shape.len() == input.shape.len() && graph.values[port.value].dtype == input.dtype;
            for (size, &given) in port.shape.iter().zip(&input.shape) {
                size.as_sym().map(|sym| run.memory.symbols.entry(sym).or_insert(given as i64));
                fits &= run.memory.size(size) == given as i64;
            }
            if !fits {
                let dtype = graph.values[port.value].dtype;
                let shape = graph.describe_shape(&port.shape);
                return Err(RunError(format!(
                    "input \"{}\" must be {dtype}{shape}, not {}{:?}",
                    port.name, input.dtype, input.shape
                )));
            }
            for (axis, (size, &given)) in port.shape.iter().zip(&input.shape).enumerate() {
                if let Some(sym) = size.as_sym().filter(|sym| !sym.range.contains(given as i64)) {
                    return Err(RunError(format!("{}, not {given}", graph.out_of_range(port, axis, sym))));
                }
            }
            let shape = run.sizes(&graph.values[port.value].shape);
            run.memory.tensors.insert(port.value, Tensor { shape, ..input.clone() });
        }
        for (&sym, definition) in &graph.derived {
            run.memory.symbols.insert(sym, run.memory.size(definition));
        }
        Ok(run)
    }

    /// The outputs, each with its port's shape and its value's bytes.
    pub fn outputs(&self) -> Vec<Tensor> {
        let output = |port: &super::Port| {
            let mut absent = self.sizes(&port.absent).into_iter();
            let mut shape = self.sizes(&port.shape);
            shape.retain(|_| absent.next() != Some(1));
            Some(Tensor { shape, ..self.value(port.value)? })
        };
        self.graph.outputs.iter().filter_map(output).collect()
    }

    /// The bytes of the string that an element of a tensor points to.
    pub fn string(&self, address: u64) -> &[u8] {
        self.memory.string(address)
    }

    /// What a tensor last held, if the run got to it.
    pub fn value(&self, value: Value) -> Option<Tensor> {
        let constant = || self.graph.values[value].constant.as_ref().map(|constant| constant.tensor());
        self.memory.tensors.get(&value).cloned().or_else(constant)
    }

    fn get(&self, value: Value) -> Tensor {
        self.value(value).expect("a tensor is made before it is read")
    }

    fn sizes(&self, shape: &[Expr]) -> Vec<usize> {
        shape.iter().map(|size| self.memory.size(size) as usize).collect()
    }

    fn set_all(&mut self, pairs: impl Iterator<Item = (Value, Value)>, symbols: Vec<(Sym, &Expr)>) {
        let tensors: Vec<_> = pairs.map(|(to, from)| (to, self.get(from))).collect();
        let symbols: Vec<_> = symbols.into_iter().map(|(sym, size)| (sym, self.memory.size(size))).collect();
        self.memory.tensors.extend(tensors);
        self.memory.symbols.extend(symbols);
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<(), Failure> {
        nodes.iter().try_for_each(|node| self.node(&node.op))
    }

    pub(crate) fn node(&mut self, op: &Op) -> Result<(), Failure> {
        match op {
            Op::Compute(compute) => {
                self.set_all(compute.inputs().map(|input| (input, input)), Vec::new());
                let info = |value: Value| &self.graph.values[value];
                let types: FxHashMap<_, _> =
                    compute.outputs().map(|v| (v, (info(v).dtype, self.sizes(&info(v).shape)))).collect();
                run_compute(compute, &mut self.memory, |target| types[&target].clone())?;
            }
            Op::QuantisedProduct(product) => {
                let first_column = self.memory.size(&product.first_column) as usize;
                let shape = self.sizes(&self.graph.values[product.output].shape);
                let output = quantised::multiply(product, first_column, &shape, |value| self.get(value))?;
                self.memory.tensors.insert(product.output, output);
            }
            Op::Concat { parts, axis, output } => {
                let shape = self.sizes(&self.graph.values[*output].shape);
                let parts: Vec<_> = parts.iter().map(|&part| self.get(part)).collect();
                let rows: usize = shape[..*axis].iter().product();
                let mut bytes = allocation::zeros(parts.iter().map(|part| part.bytes.len()).sum());
                bytes.clear();
                for (row, part) in (0..rows).flat_map(|row| parts.iter().map(move |part| (row, part))) {
                    let run = part.bytes.len() / rows;
                    bytes.extend_from_slice(&part.bytes[row * run..][..run]);
                }
                self.memory
                    .tensors
                    .insert(*output, Tensor { dtype: parts[0].dtype, shape, bytes: bytes.into() });
            }
            Op::Sort { keys, axis, descending, output } => {
                let sorted = sort(
                    &self.get(*keys),
                    *axis,
                    *descending,
                    &self.sizes(&self.graph.values[*output].shape),
                );
                self.memory.tensors.insert(*output, sorted);
            }
            Op::Suppress(op) => {
                let number = |value: Value| self.get(value).get(0).float();
                let suppression = Suppression {
                    boxes: self.get(op.boxes),
                    centred: op.centred,
                    scores: self.get(op.scores),
                    most_overlap: number(op.most_overlap),
                    least_score: op.least_score.map(number),
                };
                let lists = suppression.run(&self.sizes(&self.graph.values[op.output].shape));
                self.memory.tensors.insert(op.output, lists);
            }
            Op::Fourier { signal, inverse, output } => {
                let shape = self.sizes(&self.graph.values[*output].shape);
                self.memory.tensors.insert(*output, fourier(&self.get(*signal), *inverse, &shape));
            }
            Op::Forest { features, forest, kind, output } => {
                let targets = self.memory.size(&self.graph.values[*output].shape[1]) as usize;
                self.memory
                    .tensors
                    .insert(*output, forest::tally(forest, &self.get(*features), *kind, targets));
            }
            Op::Bind { value, sym } => _ = self.memory.symbols.insert(*sym, self.get(*value).get(0).int()),
            Op::Keep { value, sym } => {
                let bytes = self.get(*value).bytes;
                self.memory.symbols.insert(*sym, self.memory.text.len() as i64);
                self.memory.text.extend_from_slice(&bytes);
            }
            Op::Assert { holds, failure } => {
                if holds.iter().any(|expr| self.memory.size(expr) < 0) {
                    return Err(*failure);
                }
            }
            Op::If(choice) => {
                let taken = usize::from(self.get(choice.cond).get(0).0 == 0);
                let branch = &choice.branches[taken];
                self.nodes(&branch.nodes)?;
                let sizes = choice.sizes.iter().map(|(sym, sizes)| (*sym, &sizes[taken])).collect();
                self.set_all(choice.outputs.iter().copied().zip(branch.results.iter().copied()), sizes);
            }
            Op::Loop(repeat) => self.repeat(repeat)?,
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop) -> Result<(), Failure> {
        let carried = &repeat.carried;
        let counters = &repeat.counters;
        self.set_all(
            carried.iter().map(|c| (c.param, c.init)),
            counters.iter().map(|c| (c.sym, &c.init)).collect(),
        );
        let values = &self.graph.values;
        let bytes_of = |value: Value| values[value].count() * values[value].dtype.bytes();
        let blank = |joined: &Joined| allocation::zeros(self.memory.size(&bytes_of(joined.output)) as usize);
        let mut wholes: Vec<Vec<u8>> = repeat.joined.iter().map(blank).collect();
        while self.memory.size(&repeat.condition) >= 0 {
            self.nodes(&repeat.body.nodes)?;
            for ((joined, piece), whole) in repeat.pieces().zip(&mut wholes) {
                let piece = self.get(piece);
                let row = piece.shape[joined.axis + 1..].iter().product::<usize>() * piece.dtype.bytes();
                let first = self.memory.size(&joined.start) as usize * row;
                let pitch = self.memory.size(&values[joined.output].shape[joined.axis]) as usize * row;
                for (slab, bytes) in piece.bytes.chunks((piece.shape[joined.axis] * row).max(1)).enumerate() {
                    whole[slab * pitch + first..][..bytes.len()].copy_from_slice(bytes);
                }
            }
            let next = carried.iter().map(|c| c.param).zip(repeat.body.results.iter().copied());
            self.set_all(next, counters.iter().map(|c| (c.sym, &c.next)).collect());
        }
        self.set_all(carried.iter().map(|c| (c.output, c.param)), Vec::new());
        for (joined, bytes) in repeat.joined.iter().zip(wholes) {
            let info = &values[joined.output];
            let whole = Tensor { dtype: info.dtype, shape: self.sizes(&info.shape), bytes: bytes.into() };
            self.memory.tensors.insert(joined.output, whole);
        }
        Ok(())
    }
}
