//! Checks that a graph keeps the rules that passes rely on.

use rustc_hash::FxHashSet;

use super::{AxisSet, Compute, Graph, Node, Op, Region, ScalarOp, Value};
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
    graph.nodes.iter().try_for_each(|node| scope.node(node))?;
    graph.outputs.iter().try_for_each(|port| scope.value(port.value).and(scope.exprs(&port.shape)))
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
        let (x, y) = (&self.graph.values[a], &self.graph.values[b]);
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
                .map_err(|e| format!("{e} in {}", self.graph.describe_compute(compute, "")))?,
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
            Op::Sort { .. } | Op::Bind { .. } | Op::Assert { .. } => {}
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
                ScalarOp::CompareText(a, b) => {
                    (of(*a), of(*b), dtype) == (DType::U64, DType::U64, DType::I32)
                }
                ScalarOp::When { then, otherwise, .. } => (of(*then), of(*otherwise)) == (dtype, dtype),
                ScalarOp::Checked { index, .. } => (of(*index), dtype) == (DType::I64, DType::I64),
                ScalarOp::Word(bytes) => {
                    matches!(dtype, DType::I32 | DType::U32)
                        && bytes.iter().all(|&byte| matches!(of(byte), DType::I8 | DType::U8))
                }
                ScalarOp::Fold(fold) if compute.byte_terms(fold).is_some() => dtype == DType::I32,
                ScalarOp::Fold(fold) => fold.terms.iter().all(|&term| of(term) == of(fold.terms[0])),
                ScalarOp::Const(_) | ScalarOp::Cast(_) | ScalarOp::State(_) => true,
            };
            ensure(typed, || format!("{scalar} has operands of the wrong type or rank"))?;
        }
        let (dependence, outer) = (compute.dependence(), AxisSet::of(compute.axes.iter().copied()));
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
