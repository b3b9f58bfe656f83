//! Runs a graph directly. This defines what the graph means, and is the oracle for compiled code.

mod compute;
mod product;
mod rearrange;

use std::cmp::Ordering;

pub(super) use compute::run_compute;
use rustc_hash::FxHashMap;

use super::{Binary, Failure, Graph, Node, Op, Value};
use crate::{Atom, DType, Expr, Sym, Tensor};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RunError(pub String);

#[derive(Default)]
pub(super) struct Memory {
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

    fn size(&self, expr: &Expr) -> i64 {
        expr.evaluate(&mut |atom| match atom {
            Atom::Sym(sym) => self.symbols[sym],
            _ => unreachable!("a size uses only symbols"),
        })
    }
}

/// One run of a graph. It keeps every tensor that it has worked out.
pub struct Interpreter<'a> {
    graph: &'a Graph,
    memory: Memory,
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
                let (dtype, shape) = (graph.values[port.value].dtype, graph.describe_shape(&port.shape));
                return Err(RunError(format!(
                    "input \"{}\" must be {dtype}{shape}, not {}{:?}",
                    port.name, input.dtype, input.shape
                )));
            }
            let shape = run.sizes(&graph.values[port.value].shape);
            run.memory.tensors.insert(port.value, Tensor { shape, ..input.clone() });
        }
        run.nodes(&graph.nodes).map_err(|failure| RunError(graph.failures[failure].clone()))?;
        Ok(run)
    }

    /// The outputs, each with its port's shape and its value's bytes.
    pub fn outputs(&self) -> Vec<Tensor> {
        let output =
            |port: &super::Port| Some(Tensor { shape: self.sizes(&port.shape), ..self.value(port.value)? });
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

    fn node(&mut self, op: &Op) -> Result<(), Failure> {
        match op {
            Op::Compute(compute) => {
                self.set_all(compute.inputs().map(|input| (input, input)), Vec::new());
                let info = |value: Value| &self.graph.values[value];
                let types: FxHashMap<_, _> =
                    compute.outputs().map(|v| (v, (info(v).dtype, self.sizes(&info(v).shape)))).collect();
                run_compute(compute, &mut self.memory, |target| types[&target].clone())?;
            }
            Op::Concat { parts, axis, output } => {
                let shape = self.sizes(&self.graph.values[*output].shape);
                let (parts, rows): (Vec<_>, usize) =
                    (parts.iter().map(|&part| self.get(part)).collect(), shape[..*axis].iter().product());
                let mut bytes = Vec::new();
                for (row, part) in (0..rows).flat_map(|row| parts.iter().map(move |part| (row, part))) {
                    let run = part.bytes.len() / rows;
                    bytes.extend_from_slice(&part.bytes[row * run..][..run]);
                }
                self.memory
                    .tensors
                    .insert(*output, Tensor { dtype: parts[0].dtype, shape, bytes: bytes.into() });
            }
            Op::Sort { keys, descending, output } => {
                let sorted =
                    sort(&self.get(*keys), *descending, &self.sizes(&self.graph.values[*output].shape));
                self.memory.tensors.insert(*output, sorted);
            }
            Op::Bind { value, sym } => _ = self.memory.symbols.insert(*sym, self.get(*value).get(0).int()),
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
            Op::Loop(repeat) => {
                let (carried, counters) = (&repeat.carried, &repeat.counters);
                self.set_all(
                    carried.iter().map(|c| (c.param, c.init)),
                    counters.iter().map(|c| (c.sym, &c.init)).collect(),
                );
                while self.memory.size(&repeat.condition) >= 0 {
                    self.nodes(&repeat.body.nodes)?;
                    let next = carried.iter().map(|c| c.param).zip(repeat.body.results.iter().copied());
                    self.set_all(next, counters.iter().map(|c| (c.sym, &c.next)).collect());
                }
                self.set_all(carried.iter().map(|c| (c.output, c.param)), Vec::new());
            }
        }
        Ok(())
    }
}

fn sort(keys: &Tensor, descending: bool, shape: &[usize]) -> Tensor {
    let (length, last) = (keys.shape[shape.len() - 1], shape.len() - 1);
    let holds = |op: Binary, a: usize, b: usize| op.apply(keys.dtype, keys.get(a), keys.get(b)).0 != 0;
    let order = |a: usize, b: usize| match (holds(Binary::Lt, a, b), holds(Binary::Lt, b, a)) {
        (true, _) => Ordering::Less,
        (_, true) => Ordering::Greater,
        _ => holds(Binary::Eq, b, b).cmp(&holds(Binary::Eq, a, a)),
    };
    let rows = (0..shape[..last].iter().product()).flat_map(|row: usize| {
        let mut positions: Vec<usize> = (row * length..(row + 1) * length).collect();
        positions.sort_by(|&a, &b| if descending { order(b, a) } else { order(a, b) });
        positions.into_iter().take(shape[last]).map(move |position| (position - row * length) as i64)
    });
    Tensor::from_ints(DType::I64, shape, rows)
}
