//! Takes the prover through a graph in the order that it runs, and collects what each node leaves to the run.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Graph, If, Node, Op, ScalarOp, Source};

use rustc_hash::FxHashSet;

use super::data::Contents;
use super::repair::{Check, Place, Repair};
use crate::verify::prover::{Counterexample, Domain, Outcome, Prover, exact};
use crate::verify::{Checked, Fault, Property, Reason, Report};

pub type Result<T = ()> = std::result::Result<T, Fault>;

pub struct Walk<'a> {
    pub graph: &'a Graph,
    pub prover: &'a mut Prover,
    pub contents: Contents<'a>,
    pub report: Report,
    pub repairs: Vec<Repair>,
    /// The node that is being verified, unless the walk is at the graph's start or end.
    pub node: Option<&'a Node>,
    /// Where a check of it belongs.
    pub place: Place,
    /// How many nodes have been entered.
    entered: usize,
}

/// The assertions that the entry point tests before anything else.
pub fn early_assertions(graph: &Graph) -> impl Iterator<Item = &Expr> {
    let given: FxHashSet<_> =
        graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym).collect();
    let is_early = move |expr: &Expr| {
        expr.symbols().iter().all(|sym| given.contains(sym) || graph.derived.contains_key(sym))
    };
    graph.nodes.iter().flat_map(move |node| match &node.op {
        Op::Assert { holds, .. } if holds.iter().all(&is_early) => &holds[..],
        _ => &[],
    })
}

/// Tells the prover which sizes the checked indices of `compute` may rule out.
pub fn doubt_checked_sizes(prover: &mut Prover, graph: &Graph, compute: &Compute) {
    let checked = compute.ops().filter(|(_, op)| matches!(op, ScalarOp::Checked { .. }));
    let cone = compute.cone(checked.map(|(scalar, _)| scalar));
    // The caller can pass a check of its own data against a fixed limit, whatever the sizes are.
    let is_callers = |op: &ScalarOp| match op {
        ScalarOp::Read(value, _) => graph.inputs.iter().any(|port| port.value == *value),
        ScalarOp::Index(_) | ScalarOp::Fold(_) => false,
        _ => op.exprs().iter().all(|expr| expr.as_const().is_some()),
    };
    if !compute.ops().all(|(scalar, op)| !cone[scalar] || is_callers(op)) {
        let shapes = compute.inputs().flat_map(|input| &graph.values[input].shape);
        prover.doubt(compute.exprs().chain(compute.extents.values()).chain(shapes));
    }
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, prover: &'a mut Prover) -> Self {
        prover.restart(graph);
        Self {
            graph,
            prover,
            contents: Contents::new(graph),
            report: Report::default(),
            repairs: Vec::new(),
            node: None,
            place: Place::Start,
            entered: 0,
        }
    }

    pub fn graph(&mut self) -> Result {
        // An assertion takes these symbols to be sizes, so it must not help to show that they are.
        self.derived_sizes()?;
        early_assertions(self.graph).for_each(|holds| self.prover.assume(holds));
        self.graph.inputs.iter().try_for_each(|port| self.port(port))?;
        self.nodes(&self.graph.nodes)?;
        self.node = None;
        self.place = Place::End;
        self.graph.outputs.iter().try_for_each(|port| self.port(port))
    }

    fn nodes(&mut self, nodes: &'a [Node]) -> Result {
        nodes.iter().try_for_each(|node| self.enter(node))
    }

    fn enter(&mut self, node: &'a Node) -> Result {
        let number = self.entered;
        self.entered += 1;
        self.node = Some(node);
        self.place = Place::Before(number);
        match &node.op {
            Op::Assert { holds, .. } => holds.iter().for_each(|holds| self.prover.assume(holds)),
            Op::Compute(compute) => {
                self.operands_and_outputs(node)?;
                self.accesses(compute)?;
                self.stores(compute)?;
                if compute.checks() {
                    doubt_checked_sizes(self.prover, self.graph, compute);
                }
            }
            Op::Bind { value, sym } => {
                self.operands_and_outputs(node)?;
                self.place = Place::After(number);
                self.bind(*value, *sym)?;
            }
            Op::If(choice) => self.branches(node, number, choice)?,
            Op::Loop(repeat) => {
                self.loop_start(repeat)?;
                self.joins_on(repeat, |counter| &counter.init, |_, _| Expr::ZERO)?;
                let scope = self.prover.enter_loop(&repeat.counters, &repeat.condition);
                let end = Place::EndOfRegion { node: number, region: 0 };
                self.place = if repeat.body.nodes.is_empty() { end } else { Place::Before(number + 1) };
                self.pieces_fit(repeat)?;
                self.nodes(&repeat.body.nodes)?;
                self.node = Some(node);
                self.place = end;
                self.loop_results(repeat)?;
                let values = &self.graph.values;
                self.joins_on(
                    repeat,
                    |counter| &counter.next,
                    |joined, piece| &joined.start + &values[piece].shape[joined.axis],
                )?;
                self.prover.leave(scope);
            }
            _ => self.operands_and_outputs(node)?,
        }
        Ok(())
    }

    fn branches(&mut self, node: &'a Node, number: usize, choice: &'a If) -> Result {
        self.one_element(choice.cond)?;
        let cond = self.contents.element(choice.cond, &[]);
        cond.holds.iter().for_each(|holds| self.prover.assume(holds));
        let taken = [&cond.value - 1, -&cond.value];
        for (side, branch) in choice.branches.iter().enumerate() {
            let scope = self.prover.enter_branch();
            self.prover.assume(&taken[side]);
            self.nodes(&branch.nodes)?;
            self.node = Some(node);
            self.place = Place::EndOfRegion { node: number, region: side };
            self.branch_results(choice, side)?;
            self.prover.leave(scope);
        }
        for (sym, sizes) in &choice.sizes {
            let case = |side: usize| exact::min(&taken[side], exact::is_zero(&(&sizes[side] - *sym)));
            self.prover.assume(&exact::max(case(0), case(1)));
        }
        Ok(())
    }

    pub fn sources(&self) -> Vec<Source> {
        self.node.map(|node| node.sources.clone()).unwrap_or_default()
    }

    /// The present node, as a message names it.
    fn subject(&self) -> String {
        let Some(node) = self.node else { return "the graph".into() };
        let name = |source: Source| {
            format!("\"{}\" ({})", self.graph.sources[source].name, self.graph.sources[source].operator)
        };
        match (&node.sources[..], node.outputs().first()) {
            (&[only], _) => format!("node {}", name(only)),
            (&[first, .., last], _) => format!("the work of nodes {} to {}", name(first), name(last)),
            ([], Some(output)) => format!("the node that makes {output}"),
            ([], None) => "the graph".into(),
        }
    }

    pub fn fault(&self, property: Property, problem: &str, example: &Counterexample) -> Fault {
        let problem = format!("{problem}, for {}", example.describe(&self.graph.symbols));
        Fault { property, subject: self.subject(), problem }
    }

    /// Has each run make `check`, at the present place.
    pub fn leave_to_run(&mut self, property: Property, reason: Reason, claim: String, check: Check) {
        let message = format!("{} fails the check that {claim}", self.subject());
        self.repairs.push(Repair { place: self.place, check, message, sources: self.sources() });
        self.report.checked.push(Checked { property, reason, sources: self.sources(), claim });
    }

    /// Proves that some expressions of sizes are at least zero, or else asserts it.
    pub fn require(
        &mut self,
        holds: impl IntoIterator<Item = Expr>,
        claim: impl Fn(&Graph) -> String,
    ) -> Result {
        let mut open = Vec::new();
        for expr in holds {
            match self.prover.nonnegative(&Domain::default(), &expr) {
                Outcome::Proved => {}
                Outcome::Unknown => open.push(expr),
                Outcome::Disproved(example) => {
                    let problem = format!("it is not true that {}", claim(self.graph));
                    return Err(self.fault(Property::Shapes, &problem, &example));
                }
            }
        }
        match open.is_empty() {
            true => self.report.add_proof(Property::Shapes),
            false => {
                self.leave_to_run(Property::Shapes, Reason::NotProved, claim(self.graph), Check::Sizes(open))
            }
        }
        Ok(())
    }
}
