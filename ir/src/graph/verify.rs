//! Checks that a graph keeps the rules that passes rely on.

use rustc_hash::FxHashSet;

use super::{AxisSet, Compute, FoldKind, Graph, Node, Op, Region, ScalarOp, Value};
use crate::{Atom, DType, Expr, Sym};

type Result = std::result::Result<(), String>;

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(problem()) }
}

/// Checks that tensors and symbols are defined once and before their use, and that types and ranks agree.
pub fn verify(graph: &Graph) -> Result {
    let symbols = graph.seed.into_iter().chain(graph.text.as_ref().map(|text| text.address)).collect();
    let mut scope = Visible { graph, values: FxHashSet::default(), symbols };
    for port in &graph.inputs {
        scope.symbols.extend(port.shape.iter().filter_map(Expr::as_sym));
        scope.define(port.value)?;
    }
    for (&sym, definition) in &graph.derived {
        scope.exprs([definition])?;
        scope.symbols.insert(sym);
    }
    graph.general.as_deref().map_or(Ok(()), verify)?;
    graph.directives.iter().try_for_each(|directive| directive.verify(graph))?;
    graph.nodes.iter().try_for_each(|node| scope.node(node))?;
    graph.outputs.iter().try_for_each(|port| scope.value(port.value).and(scope.exprs(port.exprs())))
}

#[derive(Clone)]
struct Visible<'a> {
    graph: &'a Graph,
    values: FxHashSet<Value>,
    symbols: FxHashSet<Sym>,
}

impl Visible<'_> {
    fn value(&self, value: Value) -> Result {
        ensure(self.values.contains(&value) || self.graph.is_constant(value), || {
            format!("{value} is not in scope")
        })
    }

    fn exprs<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result {
        exprs.into_iter().try_for_each(|expr| {
            let unknown = expr.any(&mut |atom| matches!(atom, Atom::Sym(sym) if !self.symbols.contains(sym)));
            ensure(!unknown, || format!("{} uses a symbol that is not in scope", self.graph.describe(expr)))
        })
    }

    fn define(&mut self, value: Value) -> Result {
        self.exprs(&self.graph.values[value].shape)?;
        ensure(self.values.insert(value), || format!("{value} is defined twice"))
    }

    fn alike(&self, a: Value, b: Value) -> Result {
        let x = &self.graph.values[a];
        let y = &self.graph.values[b];
        ensure(x.dtype == y.dtype && x.shape.len() == y.shape.len(), || {
            format!("{a} and {b} differ in type or rank")
        })
    }

    fn region(mut self, region: &Region, targets: &[Value], at_end: Vec<&Expr>) -> Result {
        region.nodes.iter().try_for_each(|node| self.node(node))?;
        ensure(region.results.len() == targets.len(), || "a region has the wrong number of results".into())?;
        region
            .results
            .iter()
            .zip(targets)
            .try_for_each(|(&result, &target)| self.value(result).and(self.alike(result, target)))?;
        self.exprs(at_end)
    }

    fn node(&mut self, node: &Node) -> Result {
        node.operands().into_iter().try_for_each(|value| self.value(value))?;
        match &node.op {
            Op::Compute(compute) => self
                .compute(compute)
                .map_err(|e| format!("{e} in {}", self.graph.describe_compute(compute)))?,
            Op::Concat { parts, output, .. } => {
                parts.iter().try_for_each(|&part| self.alike(part, *output))?
            }
            Op::If(choice) => {
                for (side, branch) in choice.branches.iter().enumerate() {
                    self.clone().region(
                        branch,
                        &choice.outputs,
                        choice.sizes.iter().map(|(_, sizes)| &sizes[side]).collect(),
                    )?;
                }
            }
            Op::Loop(repeat) => {
                self.exprs(repeat.counters.iter().map(|counter| &counter.init))?;
                let mut inner = self.clone();
                inner.symbols.extend(node.symbols());
                inner.exprs([&repeat.condition])?;
                for (joined, piece) in repeat.pieces() {
                    let whole = &self.graph.values[joined.output].shape;
                    ensure(joined.axis < whole.len(), || {
                        format!("{} lacks axis {}", joined.output, joined.axis)
                    })?;
                    self.exprs(whole)?;
                    inner.exprs(self.graph.values[piece].shape.iter().chain([&joined.start]))?;
                }
                repeat
                    .carried
                    .iter()
                    .try_for_each(|c| inner.define(c.param).and(self.alike(c.param, c.init)))?;
                inner.region(
                    &repeat.body,
                    &node.outputs(),
                    repeat.counters.iter().map(|counter| &counter.next).collect(),
                )?;
            }
            Op::Keep { value, .. } => {
                let info = &self.graph.values[*value];
                ensure(info.dtype == DType::U8 && info.shape.len() == 1, || {
                    format!("{value} is not a vector of bytes")
                })?
            }
            Op::QuantisedProduct(product) => {
                self.alike(product.rows, product.output)?;
                product.check(self.graph)?
            }
            Op::Fourier { signal, output, .. } => self.alike(*signal, *output)?,
            Op::Forest { features, forest, kind, output } => {
                self.alike(*features, *output)?;
                let info = &self.graph.values[*output];
                let targets = match &info.shape[..] {
                    [_, targets] if matches!(info.dtype, DType::F32 | DType::F64) => targets.as_const(),
                    _ => None,
                };
                let targets = targets.ok_or_else(|| format!("{output} is not rows of so many f32 or f64"))?;
                ensure(matches!(kind, FoldKind::Sum | FoldKind::Min | FoldKind::Max), || {
                    "votes must be combined by a sum, a minimum or a maximum".into()
                })?;
                forest.verify(targets as usize)?
            }
            Op::Suppress(_) => {
                let single = |value: &Value| self.graph.values[*value].dtype == DType::F32;
                ensure(node.operands().iter().all(single), || "a suppression needs f32".into())?
            }
            Op::Sort { keys, axis, output, .. } => {
                let ranks = [keys, output].map(|&value| self.graph.values[value].shape.len());
                ensure(ranks[0] == ranks[1] && *axis < ranks[0], || {
                    format!("{keys} or {output} lacks axis {axis}")
                })?
            }
            Op::Bind { .. } | Op::Assert { .. } => {}
        }
        if node.regions().is_empty() {
            self.exprs(node.exprs())?;
        }
        self.symbols.extend(node.symbols());
        node.outputs().into_iter().try_for_each(|value| self.define(value))
    }

    fn compute(&self, compute: &Compute) -> Result {
        let element = |value: Value, index: &[Expr], dtype: DType| {
            self.graph.values[value].dtype == dtype && self.graph.values[value].shape.len() == index.len()
        };
        let of = |scalar| compute.dtype(scalar);
        for (scalar, (op, dtype)) in &compute.scalars {
            ensure(op.operands().iter().all(|&operand| operand < scalar), || {
                format!("{scalar} comes before an operand")
            })?;
            let dtype = *dtype;
            let typed = match op {
                ScalarOp::Index(_) => dtype == DType::I64,
                ScalarOp::Read(value, index) => element(*value, index, dtype),
                ScalarOp::Unary(op, a) => of(*a) == dtype && op.accepts(dtype),
                ScalarOp::Binary(op, a, b) => {
                    of(*a) == of(*b)
                        && op.accepts(of(*a))
                        && dtype == if op.compares() { DType::Bool } else { of(*a) }
                }
                ScalarOp::Select(cond, a, b) => (of(*cond), of(*a), of(*b)) == (DType::Bool, dtype, dtype),
                ScalarOp::Bitcast(a) => of(*a).bytes() == dtype.bytes(),
                ScalarOp::TextLength(a) => (of(*a), dtype) == (DType::U64, DType::I64),
                ScalarOp::TextHash(a) => (of(*a), dtype) == (DType::U64, DType::U64),
                ScalarOp::TextByte(a) => (of(*a), dtype) == (DType::U64, DType::U8),
                ScalarOp::CompareText(a, b) => {
                    (of(*a), of(*b), dtype) == (DType::U64, DType::U64, DType::I32)
                }
                ScalarOp::When { then, otherwise, .. } => (of(*then), of(*otherwise)) == (dtype, dtype),
                ScalarOp::Checked { index, .. } => (of(*index), dtype) == (DType::I64, DType::I64),
                ScalarOp::Word(bytes) => {
                    matches!(dtype, DType::I32 | DType::U32)
                        && bytes.iter().all(|&byte| matches!(of(byte), DType::I8 | DType::U8))
                }
                ScalarOp::Fold(fold) if let Some(bytes) = fold.bytes() => {
                    let has_types =
                        bytes.0.iter().zip(&fold.terms).all(|(own, &term)| of(term) == own.dtype());
                    dtype == DType::I32 && has_types && bytes.0.iter().any(|term| term.is_signed)
                }
                ScalarOp::Fold(fold) if fold.sums_integer_pairs() => {
                    dtype == DType::I32 && fold.terms.iter().all(|&term| of(term) == DType::I32)
                }
                ScalarOp::Fold(fold) if fold.sums_pairs() => {
                    dtype == DType::F32 && fold.terms.iter().all(|&term| of(term) == DType::U32)
                }
                ScalarOp::Fold(fold) => fold.terms.iter().all(|&term| of(term) == of(fold.terms[0])),
                ScalarOp::Const(_) | ScalarOp::Cast(_) | ScalarOp::State(_) => true,
            };
            ensure(typed, || format!("{scalar} has operands of the wrong type or rank"))?;
        }
        let dependence = compute.dependence();
        let outer = AxisSet::of(compute.axes.iter().copied());
        compute.stores.iter().try_for_each(|store| {
            ensure(element(store.target, &store.index, of(store.value)), || {
                format!("{} gets the wrong type or rank", store.target)
            })?;
            let used = dependence
                .of(store.value)
                .union(dependence.of_exprs(store.index.iter().chain(&store.guards)));
            ensure(used.minus(outer).is_empty(), || format!("{} uses an axis outside its fold", store.target))
        })
    }
}
