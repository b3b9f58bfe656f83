//! The graph IR: tensors in SSA form, and the few primitives that make them.

mod build;
mod constant;
mod constant_cache;
pub mod directive;
pub mod forest;
mod forest_text;
mod interpret;
mod node;
mod parse;
mod ports;
mod print;
mod quantised;
mod strings;
mod syntax;
mod verify;

use std::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, entity_impl};

pub use build::{BuildError, Builder, Columns, IntoTerm, MadeTie, OpenRegion, Scope, Term, Tie};
pub use constant::{Constant, Recipe};
pub use constant_cache::ConstantCache;
use directive::Directive;
pub use forest::Forest;
pub(crate) use interpret::run_compute;
pub use interpret::{Interpreter, RunError};
pub use node::{Carried, Counter, If, Joined, Loop, Node, Op, Region, Suppress, walk};
pub(crate) use parse::GraphReader;
pub use ports::{Labels, Paging, Port};
pub use quantised::{Groups, Levels, QuantisedMatrix, QuantisedProduct, ZeroPoints};
pub use strings::{HASH_BASIS, HASH_PRIME, Text, text_hash};
pub use verify::verify;

use crate::scalar::{self, Place};
pub use crate::scalar::{AxisSet, Binary, Dependence, Failure, Fold, FoldKind, Scalar, Unary, keep_reads};
use crate::{Atom, Axis, DType, Expr, SizeRange, Sym};

/// The main primitive: an elementwise map, a reduction, a contraction or attention, with whatever has been
/// fused into it. It reads and stores the elements of tensors, with a position for each dimension.
pub type Compute = scalar::Dag<Value>;
pub type ScalarOp = scalar::Op<Value>;
pub type Store = scalar::Store<Value>;
pub type Writer = scalar::Writer<Value>;
pub type Copier<'a> = scalar::Copier<'a, Value>;
pub type OnRead<'a> = scalar::OnRead<'a, Value>;

/// A tensor.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "t");

impl Place for Value {
    type Index = Vec<Expr>;
    type IndexRef = [Expr];

    fn exprs(index: &[Expr]) -> &[Expr] {
        index
    }

    fn exprs_mut(index: &mut Vec<Expr>) -> &mut [Expr] {
        index
    }
}

/// A node of the file that the graph came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source(u32);
entity_impl!(Source, "source");

#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub dtype: DType,
    pub shape: Vec<Expr>,
    /// A constant has no node, and is visible everywhere.
    pub constant: Option<Constant>,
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

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub values: PrimaryMap<Value, ValueInfo>,
    /// Each symbol's name, by its id.
    pub symbols: Vec<String>,
    /// The symbols that name long expressions of the inputs' sizes and of earlier such symbols. They are
    /// worked out before the first node, and are visible everywhere.
    pub derived: BTreeMap<Sym, Expr>,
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
    /// The failures that say that two [tied](Tie) sizes differ.
    pub ties: Vec<Failure>,
    /// The same model with fewer sizes tied, for the runs in which some differ. Its inputs' symbols have the
    /// same numbers, and its failures start with these.
    pub general: Option<Box<Graph>>,
    /// What its author has decided about the loops of its own nodes, which lie in no region.
    pub directives: Vec<Directive>,
    pub nodes: Vec<Node>,
}

impl Graph {
    pub fn add_value(&mut self, dtype: DType, shape: Vec<Expr>) -> Value {
        self.values.push(ValueInfo { dtype, shape, constant: None })
    }

    pub fn add_symbol(&mut self, name: impl Into<String>, signed: bool) -> Sym {
        self.symbols.push(name.into());
        Sym::new(self.symbols.len() as u32 - 1, signed)
    }

    /// A symbol for an input's size, or for a derived one. See [`Sym::range`].
    pub fn add_size(&mut self, name: impl Into<String>, range: SizeRange) -> Sym {
        Sym { range, ..self.add_symbol(name, false) }
    }

    /// What a run is told when `sym`, the size of an input along `axis`, is outside its range.
    pub fn out_of_range(&self, port: &Port, axis: usize, sym: Sym) -> String {
        let name = &self.symbols[sym.id as usize];
        format!(
            "input \"{}\" is out of range on axis {axis}: {name} must be {}",
            port.name,
            sym.range.in_words()
        )
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.values[value].constant.is_some()
    }

    /// Whether the inputs' shapes decide `expr`.
    pub fn follows_from_inputs(&self, expr: &Expr) -> bool {
        let given =
            |sym| self.inputs.iter().flat_map(|port| &port.shape).any(|size| size.as_sym() == Some(sym));
        !expr.any(
            &mut |atom| matches!(atom, Atom::Sym(sym) if !self.derived.contains_key(sym) && !given(*sym)),
        )
    }

    /// Whether the inputs' shapes decide that of an output.
    pub fn is_sized_by_inputs(&self, port: &Port) -> bool {
        port.exprs().chain(&self.values[port.value].shape).all(|size| self.follows_from_inputs(size))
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

impl Compute {
    /// Whether `fold` multiplies two inputs of `f32` along one axis, with no guard and with fixed strides.
    pub fn is_plain_product(&self, fold: &Fold) -> bool {
        let linear =
            |position: &Expr| position.terms().iter().all(|term| matches!(term.atoms[..], [Atom::Axis(_)]));
        let plain = |&term: &Scalar| matches!(&self.scalars[term], (ScalarOp::Read(_, index), DType::F32) if index.iter().all(linear));
        fold.kind == FoldKind::DOT
            && fold.axes.len() == 1
            && self.initial.is_none()
            && fold.guards.is_empty()
            && fold.terms.iter().all(plain)
    }

    /// Whether `store` writes the element that has the point's own index.
    pub fn is_plain(&self, store: &Store) -> bool {
        let own = |(position, &axis): (&Expr, &Axis)| {
            position.as_axis() == Some(axis) || (*position == 0 && self.extents[axis] == 1)
        };
        self.initial.is_none()
            && store.guards.is_empty()
            && store.index.len() == self.axes.len()
            && store.index.iter().zip(&self.axes).all(own)
    }
}

impl Writer {
    pub fn read(&mut self, graph: &Graph, value: Value, index: Vec<Expr>) -> Scalar {
        self.push(ScalarOp::Read(value, index), graph.values[value].dtype)
    }
}
