//! The text form of a graph.

use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;

use super::{Compute, FoldKind, Graph, Node, Op, Region, Scalar, ScalarOp, Unary, Value, walk};
use crate::{Atom, Axis, DType, Expr};

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn lowercase(item: impl fmt::Debug) -> String {
    format!("{item:?}").to_lowercase()
}

/// Writes a compute with each scalar that has one use in the place of that use.
struct Formulas<'a> {
    graph: &'a Graph,
    compute: &'a Compute,
    named: SecondaryMap<Scalar, bool>,
}

impl<'a> Formulas<'a> {
    fn new(graph: &'a Graph, compute: &'a Compute) -> Self {
        let mut uses = SecondaryMap::<Scalar, u32>::new();
        let operands = compute.ops().flat_map(|(_, op)| op.operands());
        operands.chain(compute.stores.iter().map(|store| store.value)).for_each(|scalar| uses[scalar] += 1);
        let mut named = SecondaryMap::new();
        for (scalar, op) in compute.ops() {
            named[scalar] =
                matches!(op, ScalarOp::Fold(_)) || (uses[scalar] > 1 && !matches!(op, ScalarOp::Const(_)));
        }
        for expr in compute.exprs() {
            expr.visit(|atom| {
                if let Atom::Scalar(scalar) = atom {
                    named[*scalar] = true;
                }
            });
        }
        Self { graph, compute, named }
    }

    fn axes(&self, axes: &[Axis]) -> String {
        join(
            axes.iter().map(|&axis| format!("{axis} < {}", self.graph.describe(&self.compute.extents[axis]))),
        )
    }

    fn guards(&self, guards: &[Expr]) -> String {
        guards.iter().map(|guard| format!(" if {} >= 0", self.graph.describe(guard))).collect()
    }

    fn operand(&self, scalar: Scalar) -> String {
        if self.named[scalar] { scalar.to_string() } else { self.formula(scalar) }
    }

    fn formula(&self, scalar: Scalar) -> String {
        let dtype = self.compute.dtype(scalar);
        let call = |name: String, arguments: &[Scalar]| {
            format!("{name}({})", join(arguments.iter().map(|&a| self.operand(a))))
        };
        match self.compute.op(scalar) {
            ScalarOp::Const(number) if dtype == DType::F64 => format!("{:?}", number.float()),
            ScalarOp::Const(number) if dtype.is_float() => format!("{:?}", number.float() as f32),
            ScalarOp::Const(number) => number.int().to_string(),
            ScalarOp::Index(expr) => format!("index({})", self.graph.describe(expr)),
            ScalarOp::Read(value, index) => format!("{value}{}", self.graph.describe_shape(index)),
            ScalarOp::Unary(Unary::Math(function), a) => call(function.symbol(), &[*a]),
            ScalarOp::Unary(op, a) => call(lowercase(op), &[*a]),
            ScalarOp::Binary(op, a, b) => call(lowercase(op), &[*a, *b]),
            ScalarOp::Select(cond, a, b) => call("select".into(), &[*cond, *a, *b]),
            ScalarOp::Cast(a) => call(dtype.to_string(), &[*a]),
            ScalarOp::Bitcast(a) => call(format!("bits_as_{dtype}"), &[*a]),
            ScalarOp::Word(bytes) => call(format!("word_{dtype}"), bytes),
            ScalarOp::CompareText(a, b) => call("compare_text".into(), &[*a, *b]),
            ScalarOp::When { guards, then, otherwise } => {
                format!("({}{} else {})", self.operand(*then), self.guards(guards), self.operand(*otherwise))
            }
            ScalarOp::Checked { index, limit, .. } => {
                format!("checked({} < {})", self.operand(*index), self.graph.describe(limit))
            }
            ScalarOp::Fold(fold) => {
                let name = match fold.kind {
                    FoldKind::Arg { max, last } => {
                        format!("{}arg{}", if last { "last_" } else { "" }, if max { "max" } else { "min" })
                    }
                    FoldKind::Attention { zero_if_nan } => {
                        format!("attention{}", if zero_if_nan { "_or_zero" } else { "" })
                    }
                    kind => lowercase(kind),
                };
                call(format!("{name}[{}{}]", self.axes(&fold.axes), self.guards(&fold.guards)), &fold.terms)
            }
            ScalarOp::State(axis) => format!("state({axis})"),
        }
    }
}

impl Graph {
    /// A compute as a heading and indented lines, each ended by a line break.
    pub fn describe_compute(&self, compute: &Compute, indent: &str) -> String {
        let formulas = Formulas::new(self, compute);
        let kind = compute.seed.map_or("compute".into(), |seed| format!("update {seed}"));
        let mut text = format!("{kind} [{}]\n", formulas.axes(&compute.axes));
        for scalar in compute.scalars.keys().filter(|&scalar| formulas.named[scalar]) {
            text += &format!("{indent}  {scalar} = {}\n", formulas.formula(scalar));
        }
        for store in &compute.stores {
            let (index, guards) = (self.describe_shape(&store.index), formulas.guards(&store.guards));
            text +=
                &format!("{indent}  {}{index} = {}{guards}\n", store.target, formulas.operand(store.value));
        }
        text
    }

    fn declare(&self, value: Value) -> String {
        format!("{value}: {}{}", self.values[value].dtype, self.describe_shape(&self.values[value].shape))
    }

    fn print_region(&self, f: &mut impl Write, region: &Region, indent: &str) -> fmt::Result {
        let inner = format!("{indent}    ");
        region.nodes.iter().try_for_each(|node| self.print_node(f, node, &inner))?;
        writeln!(f, "{inner}yield {}", join(&region.results))
    }

    fn print_node(&self, f: &mut impl Write, node: &Node, indent: &str) -> fmt::Result {
        if !node.sources.is_empty() {
            let sources = node.sources.iter().map(|&source| &self.sources[source]);
            writeln!(
                f,
                "{indent}# {}",
                join(sources.map(|source| format!("{} {:?}", source.operator, source.name)))
            )?;
        }
        let name = |sym| self.describe(&Expr::from(sym));
        let defined = node
            .outputs()
            .into_iter()
            .map(|value| self.declare(value))
            .chain(node.symbols().into_iter().map(name));
        let defined = join(defined);
        write!(f, "{indent}{defined}{}", if defined.is_empty() { "" } else { " = " })?;
        match &node.op {
            Op::Compute(compute) => f.write_str(&self.describe_compute(compute, indent)),
            Op::Concat { parts, axis, .. } => writeln!(f, "concat {} on axis {axis}", join(parts)),
            Op::Sort { keys, descending, .. } => {
                writeln!(f, "sort {keys}{}", if *descending { " descending" } else { "" })
            }
            Op::Bind { value, .. } => writeln!(f, "bind {value}"),
            Op::Assert { holds, .. } => {
                writeln!(f, "assert {}", join(holds.iter().map(|e| format!("{} >= 0", self.describe(e)))))
            }
            Op::If(choice) => {
                writeln!(f, "if {}", choice.cond)?;
                self.print_region(f, &choice.branches[0], indent)?;
                writeln!(f, "{indent}else")?;
                self.print_region(f, &choice.branches[1], indent)
            }
            Op::Loop(repeat) => {
                writeln!(f, "while {} >= 0", self.describe(&repeat.condition))?;
                for counter in &repeat.counters {
                    let [init, next] = [&counter.init, &counter.next].map(|expr| self.describe(expr));
                    writeln!(f, "{indent}  {} = {init}, then {next}", name(counter.sym))?;
                }
                repeat
                    .carried
                    .iter()
                    .try_for_each(|c| writeln!(f, "{indent}  {} = {}", self.declare(c.param), c.init))?;
                self.print_region(f, &repeat.body, indent)
            }
        }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs
            .iter()
            .try_for_each(|port| writeln!(f, "input {:?} {}", port.name, self.declare(port.value)))?;
        let mut used: std::collections::BTreeSet<Value> =
            self.outputs.iter().map(|port| port.value).collect();
        walk(&self.nodes, &mut |node| {
            used.extend(
                node.operands().iter().chain(node.regions().iter().flat_map(|region| &region.results)),
            );
        });
        used.into_iter()
            .filter(|&value| self.is_constant(value))
            .try_for_each(|value| writeln!(f, "constant {}", self.declare(value)))?;
        self.nodes.iter().try_for_each(|node| self.print_node(f, node, ""))?;
        self.outputs.iter().try_for_each(|port| writeln!(f, "output {:?} {}", port.name, port.value))
    }
}
