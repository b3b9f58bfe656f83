//! Runs passes. It times each, has the verifier look at each rewrite, and in debug builds checks every result's structure.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use olc_ir::graph::{self, Graph};
use olc_ir::kernel;
use olc_ir::plan::Plan;
use rustc_hash::FxHashSet;

use super::context::Context;
use super::list::{LAST_SIMPLIFICATION, PIPELINE};
use super::pass::{Action, Condition, Pass};
use super::{Ir, Occurrence};
use crate::verify::Fault;
use crate::{Bundle, Error};

/// Why the passes did not all run.
pub(super) enum Halt {
    Failed(Error),
    /// They reached [`Runner::stop`], with this result.
    Stopped(Box<Ir>),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Internal(fault.to_string())
    }
}

/// The parts of the list that run a different number of times, or whose result a report needs.
pub(super) struct Phases {
    pub simplify: Range<usize>,
    pub specialise: Range<usize>,
    pub plan: Range<usize>,
    /// What takes the plans of all variants and leaves them plans.
    pub finish: Range<usize>,
    pub generate: Range<usize>,
}

impl Phases {
    pub fn find() -> Self {
        let first =
            |test: fn(&Pass) -> bool| PIPELINE.iter().position(test).expect("the list has each phase");
        let specialise = first(|pass| pass.name == LAST_SIMPLIFICATION) + 1;
        let plan = first(|pass| matches!(pass.action, Action::Lower(_)));
        let finish = first(|pass| matches!(pass.action, Action::AllPlans(_)));
        let generate = first(|pass| matches!(pass.action, Action::Generate(_)));
        Self {
            simplify: 0..specialise,
            specialise: specialise..plan,
            plan: plan..finish,
            finish: finish..generate,
            generate: generate..PIPELINE.len(),
        }
    }
}

pub(super) struct Runner<'a> {
    pub context: Context<'a>,
    /// Hears the name of each pass as it starts.
    pub starts: &'a dyn Fn(&'static str),
    pub stop: Option<Occurrence>,
    pub timings: Vec<(&'static str, Duration)>,
    /// The searches whose latest run found something.
    found: FxHashSet<&'static str>,
}

impl<'a> Runner<'a> {
    pub fn new(bundle: &'a Bundle, graph: &Graph) -> Self {
        Self {
            context: Context::new(bundle, graph),
            starts: &|_| (),
            stop: None,
            timings: Vec::new(),
            found: FxHashSet::default(),
        }
    }

    /// Runs the passes at these places whose conditions hold.
    pub fn run(&mut self, mut ir: Ir, places: Range<usize>) -> Result<Ir, Halt> {
        for place in places {
            let pass = &PIPELINE[place];
            let is_due = match pass.condition {
                Condition::Always => true,
                Condition::Asked(asked) => asked(self.context.options()),
                Condition::Found(search) => self.found.contains(search),
            };
            if is_due {
                ir = self.run_one(ir, pass)?;
            }
            if self.stop == Some(Occurrence(place)) {
                return Err(Halt::Stopped(Box::new(ir)));
            }
        }
        Ok(ir)
    }

    /// Like [`Self::run`], for passes from graph to graph.
    pub fn rewrite(&mut self, graph: Arc<Graph>, places: Range<usize>) -> Result<Arc<Graph>, Halt> {
        let Ir::Graph(graph) = self.run(Ir::Graph(graph), places)? else {
            unreachable!("these passes give a graph")
        };
        Ok(graph)
    }

    /// Plans a finished graph for each variant, the leader first.
    pub fn plan(&mut self, graph: &Arc<Graph>) -> Result<Vec<Plan>, Halt> {
        let bundle = self.context.bundle;
        let followers = (0..bundle.variants.len()).filter(|&variant| variant != bundle.leader);
        let mut plans = BTreeMap::new();
        for variant in [bundle.leader].into_iter().chain(followers) {
            self.context.variant = variant;
            let Ir::Plans(own) = self.run(Ir::Graph(graph.clone()), Phases::find().plan)? else {
                unreachable!("these passes give a plan")
            };
            let plan = Arc::unwrap_or_clone(own).remove(0);
            self.context.form.buffers = Some(plan.buffers.clone());
            plans.insert(variant, plan);
        }
        self.context.variant = bundle.leader;
        Ok(plans.into_values().collect())
    }

    pub fn run_one(&mut self, ir: Ir, pass: &Pass) -> Result<Ir, Error> {
        (self.starts)(pass.name);
        let ir = self.timed(pass.name, |this| this.act(ir, pass))?;
        if cfg!(debug_assertions) {
            let structure = match &ir {
                Ir::Graph(graph) => graph::verify(graph),
                Ir::Plans(_) => Ok(()),
                Ir::Program(program) => kernel::verify(program),
            };
            structure.unwrap_or_else(|problem| panic!("after {}: {problem}", pass.name));
        }
        if let (Ir::Graph(graph), None) = (&ir, &self.context.form.verified) {
            self.timed("verify-rewrites", |this| this.context.verifier.check_rewrite(graph, pass.name))?;
        }
        Ok(ir)
    }

    fn timed<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = work(self);
        match self.timings.iter_mut().find(|(other, _)| *other == name) {
            Some((_, total)) => *total += start.elapsed(),
            None => self.timings.push((name, start.elapsed())),
        }
        result
    }

    fn act(&mut self, mut ir: Ir, pass: &Pass) -> Result<Ir, Error> {
        let context = &mut self.context;
        match (pass.action, &mut ir) {
            (Action::Rewrite(run), Ir::Graph(graph)) => run(Arc::make_mut(graph)),
            (Action::Search(run), Ir::Graph(graph)) => {
                self.found.remove(pass.name);
                if run(Arc::make_mut(graph)) {
                    self.found.insert(pass.name);
                }
            }
            (Action::Graph(run), Ir::Graph(graph)) => run(Arc::make_mut(graph), context)?,
            (Action::Lower(run), Ir::Graph(graph)) => {
                return Ok(Ir::Plans(Arc::new(vec![run(graph, context)?])));
            }
            (Action::Plan(run), Ir::Plans(plans)) => run(&mut Arc::make_mut(plans)[0], context)?,
            (Action::AllPlans(run), Ir::Plans(plans)) => run(Arc::make_mut(plans).as_mut_slice(), context)?,
            (Action::Generate(run), Ir::Plans(plans)) => return Ok(Ir::Program(run(plans, context))),
            (Action::Program(run), Ir::Program(program)) => run(program, context),
            _ => panic!("{} takes another IR", pass.name),
        }
        Ok(ir)
    }
}
