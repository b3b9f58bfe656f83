//! The way from an imported graph to a program. [`list`] has the passes, and this runs them for each purpose.

mod context;
mod list;
mod occurrence;
mod pass;
mod runner;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use list::PIPELINE;
pub use occurrence::Occurrence;
use olc_ir::Machine;
use olc_ir::graph::Graph;
use olc_ir::plan::{Kernel, Memory, Plan, WorkspaceSize};
pub use pass::Ir;
use runner::{Halt, Phases, Runner};

use crate::explain::Planned;
use crate::lowered::PlanListing;
use crate::{Bundle, Error, KernelReport, Knob, Lowered, Options};

/// A program for one machine, which holds its weights.
pub fn lower(graph: Graph, options: &Options) -> Result<Lowered, Error> {
    lower_with(graph, &Bundle::of(options), &|_| ())
}

/// Tells `starts` the name of each pass as it starts.
pub fn lower_with(graph: Graph, bundle: &Bundle, starts: &dyn Fn(&'static str)) -> Result<Lowered, Error> {
    let mut runner = Runner::new(bundle, &graph);
    runner.starts = starts;
    compile(graph, runner).map_err(failure)
}

/// What the passes up to `last` make of a graph. A pass that runs for each variant stops at the leader's plan.
pub fn lower_until(graph: Graph, bundle: &Bundle, last: Occurrence) -> Result<Ir, Error> {
    let mut runner = Runner::new(bundle, &graph);
    runner.stop = Some(last);
    match compile(graph, runner) {
        Err(Halt::Stopped(ir)) => Ok(*ir),
        Err(Halt::Failed(error)) => Err(error),
        Ok(_) => unreachable!("a compilation comes to each place in the list"),
    }
}

/// The error of a runner that has no place to stop at.
fn failure(halt: Halt) -> Error {
    let Halt::Failed(error) = halt else { unreachable!("it was not asked to stop") };
    error
}

fn compile(mut graph: Graph, mut runner: Runner) -> Result<Lowered, Halt> {
    let bundle = runner.context.bundle;
    let Phases { simplify, specialise, finish, generate, .. } = Phases::find();
    // A profile numbers the kernels of one plan.
    let general = graph.general.take().filter(|_| !bundle.variants[0].options.profile);
    let rewritten = runner.rewrite(Arc::new(graph), simplify.clone())?;
    let graph = runner.rewrite(rewritten.clone(), specialise.clone())?;
    let plans = runner.plan(&graph)?;
    let mut verified = runner.context.form.verified.take().expect("the graph has been verified");
    let form = match general {
        Some(general) => {
            let tied = runner.context.end_form();
            let general = runner.rewrite(general.into(), simplify.start..specialise.end)?;
            runner.context.general = Some(runner.plan(&general)?);
            let report = runner.context.form.verified.take().expect("the general form has been verified");
            verified.merge(report.of_general_form(&general, &graph));
            tied
        }
        None => std::mem::take(&mut runner.context.form),
    };
    let Ir::Plans(plans) = runner.run(Ir::Plans(Arc::new(plans)), finish)? else {
        unreachable!("these passes give plans")
    };
    verified.merge(std::mem::take(&mut runner.context.verified_plans));
    let Ir::Program(program) = runner.run(Ir::Plans(plans.clone()), generate)? else {
        unreachable!("these passes give a program")
    };

    let Runner { context, timings, .. } = runner;
    let plans: Vec<Arc<Plan>> = Arc::unwrap_or_clone(plans).into_iter().map(Arc::new).collect();
    let plan = plans[bundle.reported].clone();
    let report =
        |(kernel, &function)| KernelReport::new(&context.knobs, kernel, &program.functions[function]);
    let kernels = plan.kernels().into_iter().zip(&context.functions[bundle.reported]).map(report).collect();
    let memories =
        || plans.iter().map(|plan| &**plan).chain(context.general.iter().flatten()).map(|plan| &plan.memory);
    let larger = |a: WorkspaceSize, b: WorkspaceSize| WorkspaceSize {
        shared: a.shared.at_least(b.shared),
        each_worker: a.each_worker.at_least(b.each_worker),
    };
    let owners = form.laid_out.expect("the graph has been lowered").owners;
    Ok(Lowered {
        graph,
        kernels,
        workspace: memories().map(Memory::workspace).reduce(larger).unwrap_or_default(),
        grows: memories().flat_map(|memory| &memory.slots).any(|slot| slot.grows),
        ceilings: context.ceilings.expect("the plans have been finished"),
        plan: PlanListing::new(bundle, plans),
        verified,
        timings,
        weights: context.weights,
        weights_header: context.weights_header,
        planned: Planned {
            rewritten,
            near_misses: form.near_misses,
            missed_groups: form.missed_groups,
            plan,
            owners,
        },
        program,
        algorithms: form.algorithms,
        groups: form.groups,
    })
}

/// Some of the list, for tests of single passes.
#[derive(Clone, Copy, Debug)]
pub enum Excerpt {
    /// One pass, whatever its condition says.
    Pass(Occurrence),
    /// All that a compilation would run from one place to another, both included.
    Stretch { first: Occurrence, last: Occurrence },
}

/// Runs `excerpts` in turn for one machine, and shows `each` the result of each.
pub fn run_excerpts(
    mut ir: Ir,
    excerpts: &[Excerpt],
    options: &Options,
    mut each: impl FnMut(&Ir),
) -> Result<Ir, Error> {
    let bundle = Bundle::of(options);
    let mut runner = match &ir {
        Ir::Graph(graph) => Runner::new(&bundle, graph),
        Ir::Plans(_) | Ir::Program(_) => Runner::new(&bundle, &Graph::default()),
    };
    for &excerpt in excerpts {
        ir = match excerpt {
            Excerpt::Pass(place) => runner.run_one(ir, &PIPELINE[place.0])?,
            Excerpt::Stretch { first, last } => runner.run(ir, first.0..last.0 + 1).map_err(failure)?,
        };
        each(&ir);
    }
    Ok(ir)
}

/// A kernel, or a layer's algorithm, as planned.
pub struct Outline {
    /// See [`KernelReport::kind`].
    pub kind: String,
    /// Whether [`Options::schedules`] can change it.
    pub scheduled: bool,
    pub parallel: bool,
}

/// What [`lower`] would make by default for each of `machines`. It stops before any code is generated.
pub fn outline(graph: Graph, machines: &[&Machine]) -> Result<Vec<Vec<Outline>>, Error> {
    let Phases { simplify, specialise, .. } = Phases::find();
    let algorithm = |(knob, _): (Knob, _)| Outline { kind: knob.value, scheduled: true, parallel: false };
    let kernel = |kernel: &Kernel| Outline {
        kind: kernel.kind(),
        scheduled: kernel.nests().next().is_some(),
        parallel: kernel.parallel,
    };
    let each = |machine: &&Machine| {
        let bundle = Bundle::of(&Options::new(machine));
        let mut runner = Runner::new(&bundle, &graph);
        let graph = runner.rewrite(Arc::new(graph.clone()), simplify.start..specialise.end)?;
        let plans = runner.plan(&graph)?;
        let algorithms = runner.context.form.algorithms.into_iter().map(algorithm);
        Ok(algorithms.chain(plans[0].kernels().into_iter().map(kernel)).collect())
    };
    machines.iter().map(each).collect::<Result<_, Halt>>().map_err(failure)
}
