//! The graph IR: tensors in SSA form, and the few primitives that make them.

mod arithmetic;
mod build;
mod compute;
mod constant;
mod constant_cache;
mod interpret;
mod print;
mod verify;
mod writer;

use cranelift_entity::{PrimaryMap, entity_impl};

pub use arithmetic::{Binary, Unary};
pub use build::{BuildError, Builder, IntoTerm, Scope, Term};
pub use compute::{AxisSet, Compute, Dependence, Fold, FoldKind, Scalar, ScalarOp, Store};
pub use constant::Constant;
pub use constant_cache::ConstantCache;
pub use interpret::{Interpreter, RunError};
pub use verify::verify;
pub use writer::{Copier, OnRead, Writer, keep_reads};

use crate::{Atom, DType, Expr, Sym};

/// A tensor.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "t");

/// A node of the file that the graph came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source(u32);
entity_impl!(Source, "source");

/// A reason for which a run can fail.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Failure(u32);
entity_impl!(Failure, "failure");

#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub dtype: DType,
    pub shape: Vec<Expr>,
    /// A constant has no node, and is visible everywhere.
    pub constant: Option<Constant>,
    /// Whether it is known to hold words of signed bytes within ±64, as weights of reduced range are.
    pub small_bytes: bool,
}

impl ValueInfo {
    pub fn count(&self) -> Expr {
        self.shape.iter().product()
    }

    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(|size| usize::try_from(size.as_const()?).ok()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct SourceInfo {
    pub name: String,
    pub operator: String,
}

/// An input or output, as the caller sees it.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// ONNX's `TensorProto.DataType`.
    pub code: i32,
    /// That of the value, unless several elements share a byte. An input's sizes are constants or symbols.
    pub shape: Vec<Expr>,
    pub value: Value,
    /// What each column of an output stands for, if the model says.
    pub labels: Option<Labels>,
}

/// The classes that a matrix of scores has columns for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Labels {
    Integers(Vec<i64>),
    Strings(Vec<String>),
}

/// One of two regions, chosen by a one-element `Bool` tensor.
#[derive(Clone, Debug)]
pub struct If {
    pub cond: Value,
    /// Taken when the condition is true, and when it is false.
    pub branches: [Region; 2],
    pub outputs: Vec<Value>,
    /// Defines a symbol for each size of an output that the branches do not agree on.
    pub sizes: Vec<(Sym, [Expr; 2])>,
}

/// A tensor that a loop passes from one iteration to the next.
#[derive(Clone, Debug)]
pub struct Carried {
    pub init: Value,
    /// Its name in the body.
    pub param: Value,
    /// Its name after the loop. It has the shape of `param`.
    pub output: Value,
}

/// A number that a loop passes from one iteration to the next, and that keeps its last value after it.
#[derive(Clone, Debug)]
pub struct Counter {
    pub sym: Sym,
    pub init: Expr,
    pub next: Expr,
}

/// Runs its body for as long as `condition`, tested first, is at least zero.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The iteration's number, the sizes that change, and flags that the condition needs.
    pub counters: Vec<Counter>,
    pub condition: Expr,
    pub carried: Vec<Carried>,
    /// Its results are the next values of `carried`.
    pub body: Region,
}

#[derive(Clone, Debug)]
pub enum Op {
    Compute(Compute),
    Concat {
        parts: Vec<Value>,
        axis: usize,
        output: Value,
    },
    /// The `i64` positions of the least or greatest keys along the last axis, in order, as many
    /// as the output's last size. Ties keep their order, and NaN is above everything.
    Sort {
        keys: Value,
        descending: bool,
        output: Value,
    },
    /// Defines a symbol as the one element of an `i64` tensor, which is not negative unless the symbol is signed.
    Bind {
        value: Value,
        sym: Sym,
    },
    /// Fails the run unless all are at least zero.
    Assert {
        holds: Vec<Expr>,
        failure: Failure,
    },
    If(If),
    Loop(Loop),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    /// What it came from, in the file's order.
    pub sources: Vec<Source>,
}

/// Nodes in an order in which they can run. They see the values and symbols of enclosing regions.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub nodes: Vec<Node>,
    pub results: Vec<Value>,
}

/// The strings that a model holds, each ended by a NUL.
#[derive(Clone, Debug)]
pub struct Text {
    /// Where the first byte lies during a run.
    pub address: Sym,
    pub bytes: Vec<u8>,
}

/// What a caller must know to provide the pages of a paged state.
#[derive(Clone, Debug)]
pub struct Paging {
    /// The position of the input that lists each sequence's pages.
    pub table: usize,
    /// The tokens in a page.
    pub size: usize,
    /// The first size of each pool of pages.
    pub count: Sym,
    /// The tokens that a run needs room for in each sequence: a constant, or a size of an input.
    pub length: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub values: PrimaryMap<Value, ValueInfo>,
    /// Each symbol's name, by its id.
    pub symbols: Vec<String>,
    pub sources: PrimaryMap<Source, SourceInfo>,
    /// Messages, each of which names its node.
    pub failures: PrimaryMap<Failure, String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Positions of inputs and outputs that the caller may give one buffer.
    pub state: Vec<(usize, usize)>,
    pub paging: Option<Paging>,
    /// The caller's random seed.
    pub seed: Option<Sym>,
    pub text: Option<Text>,
    pub nodes: Vec<Node>,
}

impl Graph {
    pub fn add_value(&mut self, dtype: DType, shape: Vec<Expr>) -> Value {
        self.values.push(ValueInfo { dtype, shape, constant: None, small_bytes: false })
    }

    pub fn add_symbol(&mut self, name: impl Into<String>, signed: bool) -> Sym {
        self.symbols.push(name.into());
        Sym { id: self.symbols.len() as u32 - 1, signed }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.values[value].constant.is_some()
    }

    /// A size, written with the symbols' names.
    pub fn describe(&self, expr: &Expr) -> String {
        expr.named(&|sym| self.symbols[sym.id as usize].clone())
    }

    /// A shape, as in `[batch, 128]`.
    pub fn describe_shape(&self, shape: &[Expr]) -> String {
        format!("[{}]", shape.iter().map(|size| self.describe(size)).collect::<Vec<_>>().join(", "))
    }
}

/// Each item once, where it first comes.
fn distinct(values: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Value> {
    let mut seen = rustc_hash::FxHashSet::default();
    values.into_iter().filter(move |&value| seen.insert(value))
}

impl Compute {
    pub fn inputs(&self) -> impl Iterator<Item = Value> {
        let own = self.seed.map(|_| self.stores[0].target);
        distinct(self.seed.into_iter().chain(self.reads().map(|(_, value, _)| value)))
            .filter(move |&value| Some(value) != own)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Value> {
        distinct(self.stores.iter().map(|store| store.target))
    }

    /// Whether it uses no symbol.
    pub fn is_fixed(&self) -> bool {
        !self
            .exprs()
            .chain(self.extents.values())
            .any(|expr| expr.any(&mut |atom| matches!(atom, Atom::Sym(_))))
    }

    /// Whether it can fail the run.
    pub fn checks(&self) -> bool {
        self.ops().any(|(_, op)| matches!(op, ScalarOp::Checked { .. }))
    }
}

impl Node {
    pub fn compute(&self) -> Option<&Compute> {
        if let Op::Compute(compute) = &self.op { Some(compute) } else { None }
    }

    pub fn regions(&self) -> &[Region] {
        match &self.op {
            Op::If(choice) => &choice.branches,
            Op::Loop(repeat) => std::slice::from_ref(&repeat.body),
            _ => &[],
        }
    }

    pub fn regions_mut(&mut self) -> &mut [Region] {
        match &mut self.op {
            Op::If(choice) => &mut choice.branches,
            Op::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
            _ => &mut [],
        }
    }

    /// The tensors that the node itself reads, leaving out what its regions do.
    pub fn operands(&self) -> Vec<Value> {
        match &self.op {
            Op::Compute(compute) => compute.inputs().collect(),
            Op::Concat { parts, .. } => parts.clone(),
            Op::Sort { keys: value, .. } | Op::Bind { value, .. } | Op::If(If { cond: value, .. }) => {
                vec![*value]
            }
            Op::Assert { .. } => Vec::new(),
            Op::Loop(repeat) => repeat.carried.iter().map(|carried| carried.init).collect(),
        }
    }

    /// Every tensor that is read by the node or at any depth in its regions, each once.
    pub fn inputs(&self) -> Vec<Value> {
        let inside = self.regions().iter().flat_map(|region| {
            region.nodes.iter().flat_map(Node::inputs).chain(region.results.iter().copied())
        });
        distinct(self.operands().into_iter().chain(inside)).collect()
    }

    pub fn outputs(&self) -> Vec<Value> {
        match &self.op {
            Op::Compute(compute) => compute.outputs().collect(),
            Op::Concat { output, .. } | Op::Sort { output, .. } => vec![*output],
            Op::Bind { .. } | Op::Assert { .. } => Vec::new(),
            Op::If(choice) => choice.outputs.clone(),
            Op::Loop(repeat) => repeat.carried.iter().map(|carried| carried.output).collect(),
        }
    }

    /// The symbols that it defines for the nodes after it.
    pub fn symbols(&self) -> Vec<Sym> {
        match &self.op {
            Op::Bind { sym, .. } => vec![*sym],
            Op::If(choice) => choice.sizes.iter().map(|(sym, _)| *sym).collect(),
            Op::Loop(repeat) => repeat.counters.iter().map(|counter| counter.sym).collect(),
            _ => Vec::new(),
        }
    }

    /// The node's own expressions, leaving out its regions' and the shapes of its tensors.
    pub fn exprs(&self) -> Vec<&Expr> {
        match &self.op {
            Op::Compute(compute) => compute.exprs().chain(compute.extents.values()).collect(),
            Op::Assert { holds, .. } => holds.iter().collect(),
            Op::If(choice) => choice.sizes.iter().flat_map(|(_, sizes)| sizes).collect(),
            Op::Loop(repeat) => {
                repeat.counters.iter().flat_map(|c| [&c.init, &c.next]).chain([&repeat.condition]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Replaces the tensors that it reads, its regions' results included, but not their nodes.
    pub fn rename_inputs(&mut self, new: &impl Fn(Value) -> Value) {
        let set = |value: &mut Value| *value = new(*value);
        match &mut self.op {
            Op::Compute(compute) => {
                compute.seed.iter_mut().for_each(set);
                for (op, _) in compute.scalars.values_mut() {
                    if let ScalarOp::Read(value, _) = op {
                        set(value);
                    }
                }
            }
            Op::Concat { parts, .. } => parts.iter_mut().for_each(set),
            Op::Sort { keys: value, .. } | Op::Bind { value, .. } | Op::If(If { cond: value, .. }) => {
                set(value)
            }
            Op::Assert { .. } => {}
            Op::Loop(repeat) => repeat.carried.iter_mut().for_each(|carried| set(&mut carried.init)),
        }
        self.regions_mut().iter_mut().flat_map(|region| &mut region.results).for_each(set);
    }
}

/// Visits every node at any depth, each before those inside it.
pub fn walk<'a>(nodes: &'a [Node], visit: &mut impl FnMut(&'a Node)) {
    for node in nodes {
        visit(node);
        node.regions().iter().for_each(|region| walk(&region.nodes, visit));
    }
}
