//! The primitives, and the nodes and regions that hold them.

use std::sync::Arc;

use super::{Compute, Failure, FoldKind, Forest, QuantisedProduct, ScalarOp, Source, Value};
use crate::scalar::distinct;
use crate::{Expr, Sym};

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

/// A tensor that a loop makes piece by piece. Each iteration gives some whole rows, which are positions on one
/// axis. The pieces come in order and leave no gap, and a later one replaces the rows that it shares with others.
#[derive(Clone, Debug)]
pub struct Joined {
    pub axis: usize,
    /// The first row of an iteration's piece. Neither this nor the piece's shape uses a symbol that the body defines.
    pub start: Expr,
    /// Its shape does not depend on the loop.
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
#[derive(Clone, Debug, Default)]
pub struct Loop {
    /// The iteration's number, the sizes that change, and flags that the condition needs.
    pub counters: Vec<Counter>,
    pub condition: Expr,
    pub carried: Vec<Carried>,
    pub joined: Vec<Joined>,
    /// Promises that it goes on while any row of what it carries needs to, and leaves the others as they are. So a row
    /// ends the same, whichever other rows are there.
    pub rows_settle: bool,
    /// Its results are the next values of `carried`, and then the pieces of `joined`.
    pub body: Region,
}

impl Loop {
    /// Each tensor that it joins, with the piece that an iteration gives.
    pub fn pieces(&self) -> impl Iterator<Item = (&Joined, Value)> {
        self.joined.iter().zip(self.body.results.iter().copied().skip(self.carried.len()))
    }
}

/// Non-maximum suppression, for each row of scores. It takes boxes from the best score down, in the order of
/// [`Op::Sort`], and keeps each that overlaps no kept one by too much. Its operands are `f32`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Suppress {
    /// `[images, boxes, 4]`: two opposite corners, or a centre and two sides.
    pub boxes: Value,
    pub centred: bool,
    /// `[images, classes, boxes]`.
    pub scores: Value,
    /// The greatest intersection over union that two kept boxes may have, if they intersect.
    pub most_overlap: Value,
    /// What a score must exceed.
    pub least_score: Option<Value>,
    /// `[images, classes, 1 + the most to keep]` of `i64`: how many boxes are kept, and their positions.
    /// The rest of a row must not be read.
    pub output: Value,
}

#[derive(Clone, Debug)]
pub enum Op {
    Compute(Compute),
    QuantisedProduct(Box<QuantisedProduct>),
    Concat {
        parts: Vec<Value>,
        axis: usize,
        output: Value,
    },
    /// The `i64` positions of the least or greatest keys along an axis, in order, as many as the output's
    /// size there. Ties keep their order, and NaN is above everything.
    Sort {
        keys: Value,
        axis: usize,
        descending: bool,
        output: Value,
    },
    Suppress(Suppress),
    /// The first frequencies of each row's discrete Fourier transform, from `[rows, length, 1 or 2]` to
    /// `[rows, bins, 2]` of `f32` or `f64`. The inverse has the other sign in its exponent, and is not scaled.
    Fourier {
        signal: Value,
        inverse: bool,
        output: Value,
    },
    /// Takes each row of `features` down each tree, and combines the votes of the leaves that it reaches, from
    /// `[rows, features]` to `[rows, targets]` of `f32` or `f64`. A row has every feature that is tested, and the
    /// number of targets is fixed. Only some can be planned as they are, and computes replace the others.
    Forest {
        features: Value,
        forest: Arc<Forest>,
        /// A sum, a minimum or a maximum, whose identity a target with no votes gets.
        kind: FoldKind,
        output: Value,
    },
    /// Defines a symbol as the one element of an `i64` tensor, which is not negative unless the symbol is signed.
    Bind {
        value: Value,
        sym: Sym,
    },
    /// Keeps a vector of bytes until the run's outputs have been read, and defines a symbol as its address.
    /// In a loop, each iteration's bytes are kept.
    Keep {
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
            Op::QuantisedProduct(product) => product.inputs(),
            Op::Concat { parts, .. } => parts.clone(),
            Op::Sort { keys: value, .. }
            | Op::Forest { features: value, .. }
            | Op::Bind { value, .. }
            | Op::Keep { value, .. }
            | Op::If(If { cond: value, .. }) => {
                vec![*value]
            }
            Op::Suppress(op) => {
                [op.boxes, op.scores, op.most_overlap].into_iter().chain(op.least_score).collect()
            }
            Op::Fourier { signal, .. } => vec![*signal],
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
            Op::Concat { output, .. }
            | Op::Sort { output, .. }
            | Op::Fourier { output, .. }
            | Op::Forest { output, .. } => vec![*output],
            Op::QuantisedProduct(product) => vec![product.output],
            Op::Suppress(op) => vec![op.output],
            Op::Bind { .. } | Op::Keep { .. } | Op::Assert { .. } => Vec::new(),
            Op::If(choice) => choice.outputs.clone(),
            Op::Loop(repeat) => {
                let carried = repeat.carried.iter().map(|carried| carried.output);
                carried.chain(repeat.joined.iter().map(|joined| joined.output)).collect()
            }
        }
    }

    /// The symbols that it defines for the nodes after it.
    pub fn symbols(&self) -> Vec<Sym> {
        match &self.op {
            Op::Bind { sym, .. } | Op::Keep { sym, .. } => vec![*sym],
            Op::If(choice) => choice.sizes.iter().map(|(sym, _)| *sym).collect(),
            Op::Loop(repeat) => repeat.counters.iter().map(|counter| counter.sym).collect(),
            _ => Vec::new(),
        }
    }

    /// The node's own expressions, leaving out its regions' and the shapes of its tensors.
    pub fn exprs(&self) -> Vec<&Expr> {
        match &self.op {
            Op::Compute(compute) => compute.exprs().chain(compute.extents.values()).collect(),
            Op::QuantisedProduct(product) => vec![&product.first_column],
            Op::Assert { holds, .. } => holds.iter().collect(),
            Op::If(choice) => choice.sizes.iter().flat_map(|(_, sizes)| sizes).collect(),
            Op::Loop(repeat) => {
                let counters = repeat.counters.iter().flat_map(|counter| [&counter.init, &counter.next]);
                let starts = repeat.joined.iter().map(|joined| &joined.start);
                counters.chain([&repeat.condition]).chain(starts).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Replaces the tensors that it reads, its regions' results included, but not their nodes.
    pub fn rename_inputs(&mut self, new: &impl Fn(Value) -> Value) {
        let set = |value: &mut Value| *value = new(*value);
        match &mut self.op {
            Op::Compute(compute) => {
                compute.initial.iter_mut().for_each(set);
                for (op, _) in compute.scalars.values_mut() {
                    if let ScalarOp::Read(value, _) = op {
                        set(value);
                    }
                }
            }
            Op::QuantisedProduct(product) => product.inputs_mut().into_iter().for_each(set),
            Op::Concat { parts, .. } => parts.iter_mut().for_each(set),
            Op::Sort { keys: value, .. }
            | Op::Forest { features: value, .. }
            | Op::Bind { value, .. }
            | Op::Keep { value, .. }
            | Op::If(If { cond: value, .. }) => set(value),
            Op::Suppress(op) => {
                [&mut op.boxes, &mut op.scores, &mut op.most_overlap].into_iter().for_each(set);
                op.least_score.iter_mut().for_each(set);
            }
            Op::Fourier { signal, .. } => set(signal),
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
