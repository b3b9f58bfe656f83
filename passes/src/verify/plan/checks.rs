//! Has a run test the claims that could not be proved, before the step that relies on them.

use std::sync::Arc;

use olc_ir::graph::{Counter, Failure, Source};
use olc_ir::plan::{Plan, Step, kernels_mut};
use olc_ir::{Atom, Axis, Expr, Sym};
use rustc_hash::FxHashMap;

use super::claims::Doubt;
use crate::verify::check::condition_on_sizes;
use crate::verify::prover::exact;
use crate::verify::{Checked, Property, Reason, Report};

const MESSAGE: &str = "internal error: the compiled code is wrong for these sizes, so it was not run";

/// A place between steps. Lists of steps are numbered as they start.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub list: usize,
    pub position: usize,
}

impl Site {
    pub fn next(self) -> Self {
        Self { position: self.position + 1, ..self }
    }
}

pub struct Pending {
    pub site: Site,
    pub sources: Vec<Source>,
    pub doubt: Doubt,
}

/// What the verifier found in a plan that it could not disprove.
pub struct Findings {
    pub report: Report,
    pub pending: Vec<Pending>,
    /// The numbers of the kernels whose tasks could not be proved independent.
    pub serial: Vec<usize>,
}

/// Gives the graphs of all plans one more failure, with the same number. A general form's start with the others'.
pub fn add_failure(plans: &mut [&mut Plan]) -> Failure {
    let longest = plans.iter().map(|plan| &plan.graph.failures).max_by_key(|failures| failures.len());
    let mut failures = longest.cloned().unwrap_or_default();
    let failure = failures.push(MESSAGE.into());
    plans.iter_mut().for_each(|plan| Arc::make_mut(&mut plan.graph).failures = failures.clone());
    failure
}

impl Findings {
    /// Adds the tests to `plan`. It needs a `failure` if there are any.
    pub fn apply(mut self, plan: &mut Plan, failure: Option<Failure>) -> Report {
        let mut kernels = if self.serial.is_empty() { Vec::new() } else { kernels_mut(&mut plan.steps) };
        for number in self.serial {
            let kernel = &mut kernels[number];
            kernel.parallel = false;
            let claim = format!("kernel {number} runs on one thread, as its tasks may depend on each other");
            let sources = kernel.sources.clone();
            self.report.checked.push(Checked {
                property: Property::NoRaces,
                reason: Reason::NotProved,
                sources,
                claim,
            });
        }
        let Some(failure) = failure else { return self.report };
        // Nothing may fail once the outputs are delivered, and by then every size is known.
        let delivery =
            plan.steps.iter().position(|step| matches!(step, Step::Deliver)).unwrap_or(plan.steps.len());
        let mut tests = FxHashMap::<Site, Vec<Step>>::default();
        for Pending { mut site, sources, doubt } in self.pending {
            if site.list == 0 {
                site.position = site.position.min(delivery);
            }
            let claim = format!("{} is right: {} >= 0", doubt.what, plan.describe(&doubt.holds));
            self.report.checked.push(Checked {
                property: doubt.property,
                reason: Reason::NotProved,
                sources,
                claim,
            });
            let test = test(plan, &doubt, failure);
            tests.entry(site).or_default().push(test);
        }
        insert(&mut plan.steps, &mut tests, &mut 0);
        self.report
    }
}

/// One assertion if the worst point is known, and else loops through all points around one.
fn test(plan: &mut Plan, doubt: &Doubt, failure: Failure) -> Step {
    let Doubt { domain, holds, .. } = doubt;
    let (holds, axes) = match condition_on_sizes(domain, holds) {
        // A loop of one step keeps the assertion in its place, behind those of the model.
        Some(condition) => (condition, vec![(Axis::from_u32(0), Expr::ONE)]),
        None => {
            let outside = domain.guards.iter().map(|guard| -guard - 1);
            (exact::any([holds.clone()].into_iter().chain(outside)), domain.extents.clone())
        }
    };
    let mut counter = |(axis, _): &(Axis, Expr)| {
        let sym = Sym::new(plan.symbols.len() as u32, false);
        plan.symbols.push("point".into());
        plan.memory.symbols.insert(sym, plan.memory.symbols.len());
        (Atom::Axis(*axis), sym)
    };
    let counters: Vec<(Atom, Sym)> = axes.iter().map(&mut counter).collect();
    let counted = |expr: &Expr| {
        exact::substitute(expr, &mut |atom| {
            counters.iter().find(|(axis, _)| axis == atom).map(|(_, sym)| (*sym).into())
        })
    };
    axes.iter().zip(&counters).rfold(
        Step::Assert { holds: vec![counted(&holds)], failure },
        |inner, ((_, extent), &(_, sym))| Step::Loop {
            counters: vec![Counter { sym, init: Expr::ZERO, next: Expr::from(sym) + 1 }],
            condition: counted(extent) - 1 - sym,
            body: vec![inner],
            swaps: Vec::new(),
        },
    )
}

fn insert(steps: &mut Vec<Step>, tests: &mut FxHashMap<Site, Vec<Step>>, lists: &mut usize) {
    let mut site = Site { list: *lists, position: 0 };
    *lists += 1;
    for mut step in std::mem::take(steps) {
        steps.extend(tests.remove(&site).into_iter().flatten());
        step.bodies_mut().iter_mut().for_each(|body| insert(body, tests, lists));
        steps.push(step);
        site = site.next();
    }
    steps.extend(tests.remove(&site).into_iter().flatten());
}
