//! The way from an imported graph to a program, as one list of passes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use olc_ir::Machine;
use olc_ir::graph::{self, Graph, Source};

use crate::explain::Planned;
use crate::generate::{self, Emitted};
use crate::legalise::legalise_variants;
use crate::plan::{self, Kernel, Layouts, Memory, Packer, Step};
use crate::rewrite::{
    attention, bfloat, dead_channels, dead_code, epilogues, fold_constants, fold_scales, inline, integer,
    share, simplify, split_sums, widen, winograd,
};
use crate::{Bundle, Error, KernelReport, Knob, Lowered, Options, Variant, Weights};

/// The steps and the memory of each variant, and the weights and layouts that they share.
struct Plans {
    plans: Vec<(Vec<Step>, Memory)>,
    weights: Weights,
    layouts: Layouts,
}

/// Times each pass, and in debug builds verifies the graph after it.
struct Pipeline<'a> {
    graph: Graph,
    starts: &'a dyn Fn(&'static str),
    timings: Vec<(&'static str, Duration)>,
}

impl Pipeline<'_> {
    fn run<T>(&mut self, name: &'static str, pass: impl FnOnce(&mut Graph) -> T) -> T {
        (self.starts)(name);
        let start = Instant::now();
        let result = pass(&mut self.graph);
        match self.timings.iter_mut().find(|(other, _)| *other == name) {
            Some((_, total)) => *total += start.elapsed(),
            None => self.timings.push((name, start.elapsed())),
        }
        if cfg!(debug_assertions) {
            graph::verify(&self.graph).unwrap_or_else(|problem| panic!("after {name}: {problem}"));
        }
        result
    }

    fn tidy(&mut self) {
        self.run("inline views", inline::views);
        self.run("share", share::run);
        self.run("dead code", dead_code::run);
    }

    /// The rewrites that suit any machine. Returns the attention that they had to leave in pieces.
    fn rewrite(&mut self) -> Vec<attention::NearMiss> {
        self.run("dead code", dead_code::run);
        self.tidy();
        self.run("integer", integer::run);
        self.run("share", share::run);
        self.run("dead code", dead_code::run);
        self.run("fold constants", fold_constants::run);
        self.run("simplify", simplify::run);
        self.run("inline maps", inline::maps);
        self.run("simplify", simplify::run);
        let near_misses = self.run("attention", attention::run);
        self.tidy();
        // An epilogue can leave a view behind, and absorbing that can uncover another epilogue.
        for _ in 0..4 {
            if !self.run("epilogues", epilogues::run) {
                break;
            }
            self.tidy();
        }
        self.run("requantise", integer::shorten_epilogues);
        self.run("fold scales", fold_scales::run);
        self.run("dead channels", dead_channels::run);
        near_misses
    }

    /// The rewrites that depend on the machine. Returns the algorithms chosen.
    fn specialise(&mut self, options: &Options) -> Result<Vec<(Knob, Vec<Source>)>, Error> {
        if options.bfloat {
            self.run("bfloat", bfloat::run);
            self.run("share", share::run);
        }
        let algorithms = self.run("winograd", |graph| winograd::run(graph, options))?;
        self.run("widen", widen::run);
        self.run("share", share::run);
        self.run("widen", widen::at_source);
        self.run("split sums", |graph| split_sums::run(graph, &options.machine));
        self.run("dead code", dead_code::run);
        Ok(algorithms)
    }

    fn plan(&mut self, bundle: &Bundle) -> Result<Plans, Error> {
        let widest = &bundle.widest().machine;
        let delivery = self.run("isolate", plan::isolate);
        let layouts = self.run("lay out", |graph| plan::lay_out(graph, &delivery, widest));
        let mut packer = if bundle.is_fat() { Packer::shared_with(widest) } else { Packer::default() };
        let (mut plans, mut weights) = (BTreeMap::new(), Weights::default());
        let followers = (0..bundle.variants.len()).filter(|&variant| variant != bundle.leader);
        for variant in [bundle.leader].into_iter().chain(followers) {
            let options = &bundle.variants[variant].options;
            let steps =
                self.run("schedule", |graph| plan::lower(graph, &layouts, &delivery, options, &mut packer))?;
            packer.fix_formats();
            let memory =
                self.run("plan memory", |graph| Memory::plan(graph, &steps, &delivery.extended, weights));
            weights = memory.weights.clone();
            plans.insert(variant, (steps, memory));
        }
        Ok(Plans { plans: plans.into_values().collect(), weights, layouts })
    }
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
    let mut shared = Pipeline { graph, starts: &|_| (), timings: Vec::new() };
    shared.rewrite();
    let algorithm = |(knob, _): (Knob, _)| Outline { kind: knob.value, scheduled: true, parallel: false };
    let kernel = |kernel: &Kernel| Outline {
        kind: kernel.kind.clone(),
        scheduled: kernel.nests().next().is_some(),
        parallel: kernel.parallel,
    };
    let each = |machine: &&Machine| {
        let mut pipeline =
            Pipeline { graph: shared.graph.clone(), starts: shared.starts, timings: Vec::new() };
        let options = Options::new(machine);
        let algorithms = pipeline.specialise(&options)?;
        let Plans { plans, .. } = pipeline.plan(&Bundle::of(&options))?;
        Ok(algorithms
            .into_iter()
            .map(algorithm)
            .chain(plan::kernels(&plans[0].0).into_iter().map(kernel))
            .collect())
    };
    machines.iter().map(each).collect()
}

/// A program for one machine, which holds its weights.
pub fn lower(graph: Graph, options: &Options) -> Result<Lowered, Error> {
    lower_with(graph, &Bundle::of(options), &|_| ())
}

/// Tells `starts` the name of each pass as it starts.
pub fn lower_with(graph: Graph, bundle: &Bundle, starts: &dyn Fn(&'static str)) -> Result<Lowered, Error> {
    let mut pipeline = Pipeline { graph, starts, timings: Vec::new() };
    let near_misses = pipeline.rewrite();
    let rewritten = pipeline.graph.clone();
    let algorithms = pipeline.specialise(&bundle.variants[bundle.leader].options)?;
    let fused = pipeline.graph.clone();
    let Plans { mut plans, weights, layouts } = pipeline.plan(bundle)?;
    let Emitted { mut program, weights_header, kernels } =
        pipeline.run("generate", |graph| generate::emit(graph, bundle, &plans, weights.size));
    let machines: Vec<_> = bundle.variants.iter().map(|variant| &variant.options.machine).collect();
    pipeline.run("legalise", |_| legalise_variants(&mut program, &machines));
    if cfg!(debug_assertions) {
        olc_ir::kernel::verify(&program).unwrap_or_else(|problem| panic!("after legalising: {problem}"));
    }
    let report =
        |(kernel, function)| KernelReport::new(&pipeline.graph, kernel, &program.functions[function]);
    let listing = |(variant, (steps, memory)): (&Variant, &(Vec<Step>, Memory))| {
        let heading = if bundle.is_fat() { format!("for {}:\n", variant.cpu) } else { String::new() };
        heading + &plan::print(&pipeline.graph, steps, memory)
    };
    let workspaces = plans.iter().map(|(_, memory)| memory.workspace());
    let (steps, functions) = (&plans[bundle.reported].0, kernels[bundle.reported].iter().copied());
    Ok(Lowered {
        graph: Graph { symbols: pipeline.graph.symbols.clone(), ..fused },
        kernels: plan::kernels(steps).into_iter().zip(functions).map(report).collect(),
        plan: bundle.variants.iter().zip(&plans).map(listing).collect::<Vec<_>>().join("\n"),
        workspace: workspaces.reduce(|a, b| (a.0.at_least(b.0), a.1.at_least(b.1))).unwrap_or_default(),
        grows: plans.iter().flat_map(|(_, memory)| &memory.slots).any(|slot| slot.grows),
        timings: pipeline.timings,
        weights,
        weights_header,
        planned: {
            let (steps, memory) = plans.swap_remove(bundle.reported);
            Planned { rewritten, near_misses, graph: pipeline.graph, layouts, steps, memory }
        },
        program,
        algorithms,
    })
}
