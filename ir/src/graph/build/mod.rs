//! Builds a [`Graph`], checking types and shapes, and working out small tensors as it goes.

mod control;
mod derived;
mod expand;
mod formula;
mod known;
mod quantised;
mod reductions;
mod routines;
mod shapes;
mod stack;
mod strings;
mod symbolic;
mod term;
#[cfg(test)]
mod tests;
mod ties;

use std::cell::RefCell;

pub use quantised::Columns;
use rustc_hash::FxHashMap;
pub use term::{IntoTerm, Scope, Term};
pub use ties::{MadeTie, Tie};

use super::{
    AxisSet, Compute, Constant, Failure, Graph, Node, Op, Source, SourceInfo, Store, Value, ValueInfo, Writer,
};
use crate::{DType, Expr, Sym, Tensor};

/// Why a node cannot be built, as words that follow the node's name: "cannot multiply ...".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(pub String);

type Body<'f> = Box<dyn for<'a> FnOnce(Scope<'a>, &[Expr]) + 'f>;
type Result<T> = std::result::Result<T, BuildError>;

/// A region that is being built, with what is known inside it.
#[derive(Default)]
pub struct OpenRegion {
    nodes: Vec<Node>,
    /// Elements of small integer tensors, where they can be written with this region's symbols.
    known: FxHashMap<Value, Vec<Option<Expr>>>,
    /// Expressions with no constant term, each with the least value that this region's checks allow it.
    floors: FxHashMap<Expr, i64>,
    /// The symbols that it has bound to long expressions of data.
    names: FxHashMap<Expr, Expr>,
    ties: ties::RegionTies,
}

pub struct Builder {
    /// Its ports are the caller's to fill in. Its nodes arrive with [`Self::finish`].
    pub graph: Graph,
    regions: Vec<OpenRegion>,
    source: Option<Source>,
    /// The inverse of [`Graph::derived`].
    names: FxHashMap<Expr, Sym>,
    hints: ties::Hints,
    /// Whether what is [required](Self::require) and cannot be proved is checked in the run.
    asserts: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            graph: Graph::default(),
            regions: vec![OpenRegion::default()],
            source: None,
            names: FxHashMap::default(),
            hints: ties::Hints::default(),
            asserts: true,
        }
    }
}

impl Builder {
    /// The most axes that a tensor inside a graph may have.
    pub const MAX_RANK: usize = 16;
    /// The most bytes that one tensor may have.
    pub const MAX_BYTES: i64 = 1 << 46;

    pub fn finish(mut self) -> Graph {
        self.graph.nodes = self.regions.swap_remove(0).nodes;
        self.graph
    }

    /// Records a node of the file, and credits it with what is built from now on.
    pub fn add_source(&mut self, name: impl Into<String>, operator: impl Into<String>) -> Source {
        let source = self.graph.sources.push(SourceInfo { name: name.into(), operator: operator.into() });
        *self.source.insert(source)
    }

    /// Goes back to crediting an earlier node of the file.
    pub fn set_source(&mut self, source: Source) {
        self.source = Some(source);
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.graph.values[value].dtype
    }

    pub fn shape(&self, value: Value) -> Vec<Expr> {
        self.graph.values[value].shape.clone()
    }

    pub fn rank(&self, value: Value) -> usize {
        self.graph.values[value].shape.len()
    }

    pub fn count(&self, value: Value) -> Expr {
        self.graph.values[value].count()
    }

    /// A tensor's shape for a message, as in `[batch, 128]`.
    pub fn describe(&self, value: Value) -> String {
        self.graph.describe_shape(&self.graph.values[value].shape)
    }

    /// A tensor that no node makes: an input of the graph, or a parameter of a loop.
    pub fn placeholder(&mut self, dtype: DType, shape: Vec<Expr>) -> Result<Value> {
        let shape = self.shorten_shape(&shape)?;
        self.check_shape(&shape)?;
        Ok(self.graph.add_value(dtype, shape))
    }

    pub fn constant(&mut self, tensor: Tensor) -> Value {
        let shape = tensor.shape.iter().map(|&size| size.into()).collect();
        self.graph.values.push(ValueInfo {
            dtype: tensor.dtype,
            shape,
            constant: Some(Constant::Data(tensor)),
        })
    }

    /// The contents of a constant: one that was given, or a small one worked out from such.
    pub fn as_constant(&self, value: Value) -> Option<Tensor> {
        self.graph.values[value].constant.as_ref().map(Constant::tensor)
    }

    /// The caller's random seed.
    pub fn seed(&mut self) -> Sym {
        let seed = self.graph.seed.unwrap_or_else(|| self.graph.add_symbol("seed", true));
        *self.graph.seed.insert(seed)
    }

    fn push(&mut self, op: Op) {
        let node = Node { op, sources: self.source.into_iter().collect() };
        self.regions.last_mut().expect("the graph's own region is open").nodes.push(node);
    }

    /// `message`, after the name of the node of the file that is being built.
    fn about_source(&self, message: &str) -> String {
        match self.source.map(|source| &self.graph.sources[source]) {
            Some(source) => format!("node \"{}\" ({}) {message}", source.name, source.operator),
            None => message.to_owned(),
        }
    }

    fn failure(&mut self, message: &str) -> Failure {
        let text = self.about_source(message);
        self.graph.failures.push(text)
    }

    /// Whether an expression can be proved never to be negative, or has been checked on the way here.
    pub fn is_nonnegative(&self, expr: &Expr) -> bool {
        let variable = expr - expr.offset();
        let mut floors = self.regions.iter().filter_map(|region| region.floors.get(&variable));
        floors.any(|floor| floor.saturating_add(expr.offset()) >= 0) || expr.is_nonnegative()
    }

    /// Needs every expression to be at least zero. That is an error now if it can never be, and is
    /// checked when the model runs if it cannot be proved.
    pub fn require(
        &mut self,
        holds: impl IntoIterator<Item = Expr>,
        message: impl FnOnce(&Graph) -> String,
    ) -> Result<()> {
        let holds: Vec<Expr> = holds.into_iter().filter(|expr| !self.is_nonnegative(expr)).collect();
        if holds.is_empty() || !self.asserts {
            return Ok(());
        }
        let message = message(&self.graph);
        if holds.iter().any(|expr| (-expr - 1).is_nonnegative()) {
            return Err(BuildError(message));
        }
        self.tie_equal_sizes(&holds, &message);
        let floors = &mut self.regions.last_mut().expect("a region is open").floors;
        floors.extend(holds.iter().map(|expr| (expr - expr.offset(), expr.offset().saturating_neg())));
        let failure = self.failure(&message);
        self.push(Op::Assert { holds, failure });
        Ok(())
    }

    /// [`Self::require`]s two sizes to be equal, and returns the simpler.
    pub fn require_equal(
        &mut self,
        a: &Expr,
        b: &Expr,
        message: impl FnOnce(&Graph) -> String,
    ) -> Result<Expr> {
        self.require([a - b, b - a], message)?;
        Ok(if b.size() < a.size() { b.clone() } else { a.clone() })
    }

    fn check_shape(&mut self, shape: &[Expr]) -> Result<()> {
        if shape.len() > Self::MAX_RANK {
            return Err(BuildError(format!(
                "has a tensor of rank {}, and the limit is {}",
                shape.len(),
                Self::MAX_RANK
            )));
        }
        self.require(shape.iter().cloned(), |graph| {
            format!("has a negative size in {}", graph.describe_shape(shape))
        })?;
        if shape.iter().any(Expr::is_signed) {
            self.require_room(shape)?;
        }
        let fixed = shape
            .iter()
            .filter_map(Expr::as_const)
            .fold(8i64, |bytes, size| bytes.saturating_mul(size.max(1)));
        if fixed > Self::MAX_BYTES {
            return Err(BuildError(format!(
                "has a tensor too large for any memory: {}",
                self.graph.describe_shape(shape)
            )));
        }
        Ok(())
    }

    /// A tensor of `shape`, from a formula for the element at an index.
    pub fn compute(
        &mut self,
        shape: &[Expr],
        element: impl for<'a> FnOnce(Scope<'a>, &[Expr]) -> Term<'a>,
    ) -> Result<Value> {
        let target = self.placeholder(DType::F32, shape.to_vec())?;
        let compute = self.draft(
            &self.shape(target),
            None,
            Box::new(|scope, index| {
                let value = element(scope, index).scalar;
                scope.draft.borrow_mut().writer.store(Store {
                    target,
                    index: index.to_vec(),
                    guards: Vec::new(),
                    value,
                });
            }),
        )?;
        self.graph.values[target].dtype = compute.dtype(compute.stores[0].value);
        self.add_compute(compute)
    }

    /// A copy of `initial`, changed by `step` at each index of `shape` in row-major order.
    ///
    /// `step` is given the copy, which it may read and must [`store`](Scope::store) to. At one index,
    /// all reads come before all stores. This covers scatters, scans, and anything else that is sequential.
    pub fn update(
        &mut self,
        initial: Value,
        shape: &[Expr],
        step: impl for<'a> FnOnce(Scope<'a>, Value, &[Expr]),
    ) -> Result<Value> {
        let shape = &self.shorten_shape(shape)?;
        self.check_shape(shape)?;
        let target = self.graph.add_value(self.dtype(initial), self.shape(initial));
        let compute =
            self.draft(shape, Some(initial), Box::new(|scope, index| step(scope, target, index)))?;
        self.add_compute(compute)
    }

    /// `write` is boxed so that this is compiled once, and not for each of the importer's many formulas.
    fn draft(&mut self, shape: &[Expr], initial: Option<Value>, write: Body) -> Result<Compute> {
        let (writer, index) = Writer::over(shape.iter().cloned());
        let draft = RefCell::new(term::Draft { writer, error: None, checks: Vec::new() });
        write(Scope { graph: &self.graph, draft: &draft }, &index);
        let draft = draft.into_inner();
        if let Some(problem) = draft.error {
            return Err(BuildError(problem));
        }
        if draft.writer.compute().extents.len() > AxisSet::CAPACITY / 2 {
            return Err(BuildError("has too many axes".into()));
        }
        draft.checks.iter().for_each(|check| _ = self.failure(&check.message));
        // A failed check reads element 0 instead, which must therefore exist.
        let points = shape.iter().map(|size| size.at_most(1)).product::<Expr>();
        for term::IndexCheck { limit, message } in draft.checks {
            self.require(
                [limit.at_most(1) - &points].into_iter().filter(|_| !(&limit - 1).is_nonnegative()),
                |_| message,
            )?;
        }
        Ok(draft.writer.finish(initial))
    }

    fn add_compute(&mut self, compute: Compute) -> Result<Value> {
        let target = compute.stores[0].target;
        if !self.work_out(&compute)? {
            self.push(Op::Compute(compute));
        }
        Ok(target)
    }

    /// Applies a formula to each element.
    pub fn map(&mut self, x: Value, formula: impl for<'a> FnOnce(Term<'a>) -> Term<'a>) -> Result<Value> {
        self.compute(&self.shape(x), |scope, index| formula(scope.read(x, index)))
    }

    /// Applies a formula to the elements of tensors that are broadcast together.
    pub fn zip<const N: usize>(
        &mut self,
        values: [Value; N],
        formula: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
    ) -> Result<Value> {
        let shape = self.broadcast(&values.map(|value| self.shape(value)))?;
        self.compute(&shape, |scope, index| {
            formula(values.map(|value| scope.read_broadcast(value, index, &shape)))
        })
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.map(x, |x| x.cast(dtype)) }
    }

    /// A tensor that holds one number throughout.
    pub fn fill(&mut self, dtype: DType, shape: &[Expr], value: f64) -> Result<Value> {
        self.compute(shape, |scope, _| scope.float(value, dtype))
    }
}
