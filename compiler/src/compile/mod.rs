//! From a loaded model to a program for one processor, or several.

mod address_space;
mod cpus;
mod options;
mod table;
pub(crate) mod tuning_file;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cpus::Cpus;
use olc_ir::allocation;
use olc_ir::graph::Graph;
use olc_passes::{Bundle, Lowered, Occurrence, Variant};
use olc_targets::{Image, Target, WasmBundle, Weights};
pub use options::{CompileOptions, Precision, Visibility};
use serde_json::json;
use tuning_file::Selection;

use crate::guard::guarded;
use crate::identifier::identifier;
use crate::port::Interface;
use crate::progress::{Observer, Progress};
use crate::{Error, Model, Port, Result};

/// A step of compilation whose result can be [printed](Compiled::emit).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The graph after simplification and fusion.
    Graph,
    /// The kernels, their schedules and the memory plan.
    Plan,
    /// The kernel IR: loops over scalars and vectors.
    Kernel,
    /// The Cranelift IR of the functions that Cranelift compiles.
    Clif,
    /// The machine code.
    Asm,
}

/// A model that is ready to be [written](Self::write) or [run](Self::session).
pub struct Compiled {
    name: String,
    /// The variant that [`Lowered::kernels`] describes, which is the one that would run here.
    pub(crate) target: Target,
    pub(crate) targets: Vec<Target>,
    pub(crate) weights_file: Option<PathBuf>,
    pub(crate) visibility: Visibility,
    pub(crate) lowered: Lowered,
    pub(crate) interface: Interface,
    /// How long each step took, loading included.
    pub(crate) timings: Vec<(&'static str, Duration)>,
    /// What became of the tuning file's entries.
    pub(crate) tuning_note: Option<String>,
    observer: Observer,
}

impl Model {
    /// Optimises the model, and generates its kernels. A pipeline's `[target]` table gives the
    /// [CPUs](CompileOptions::cpu) and the [target](CompileOptions::target), unless the options do.
    pub fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        let options = &self.with_defaults(options);
        let cpus = options.cpus()?;
        let selections = selections(options, &cpus)?;
        let local = selections[cpus.local].as_ref();
        let compiled = self.compile_for(options, cpus, schedules(&selections))?;
        Ok(Compiled { tuning_note: local.map(|selection| selection.note(&compiled.lowered)), ..compiled })
    }

    /// `options`, with what the model's file has to say where they are silent.
    pub(crate) fn with_defaults(&self, options: &CompileOptions) -> CompileOptions {
        self.pipeline.as_ref().map_or_else(|| options.clone(), |pipeline| options.or_table(&pipeline.target))
    }

    /// The listing of what [`Self::compile`] has made of the model after one pass.
    pub(crate) fn listing_after(&self, options: &CompileOptions, last: Occurrence) -> Result<String> {
        let options = &self.with_defaults(options);
        let cpus = options.cpus()?;
        let schedules = schedules(&selections(options, &cpus)?);
        let bundle = self.bundle(options, &cpus, &self.interface_for(options, &cpus), schedules);
        guarded(|| {
            let ir = olc_passes::lower_until(self.graph.clone(), &bundle, last);
            ir.map(|ir| ir.to_string()).map_err(|error| self.refusal(options, error))
        })
    }

    /// Compiles for the one CPU that would run here, with `schedules` in place of the tuning file's,
    /// and with no [general](Graph::general) form.
    pub(crate) fn compile_with(
        &self,
        options: &CompileOptions,
        schedules: BTreeMap<String, String>,
    ) -> Result<Compiled> {
        let mut options = options.clone();
        options.weights = None;
        let tied = self.with_graph(Graph { general: None, ..self.graph.clone() });
        tied.compile_for(&options, Cpus::only(options.resolve()?), vec![schedules])
    }

    /// The prefix of every symbol.
    fn symbol_prefix(&self, options: &CompileOptions) -> String {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        options.name.clone().unwrap_or_else(|| identifier(&stem, "model"))
    }

    fn interface_for(&self, options: &CompileOptions, cpus: &Cpus) -> Interface {
        let mut interface = self.interface.clone();
        if cpus.targets.len() > 1 {
            interface.description["cpus"] = cpus.targets.iter().map(Target::name).collect();
        }
        if let Some(file) = &options.weights {
            let file = file.file_name().unwrap_or_default().to_string_lossy();
            interface.description["weights"] = json!({"file": file});
        }
        interface
    }

    /// There are `schedules` for each of `cpus`.
    fn bundle(
        &self,
        options: &CompileOptions,
        cpus: &Cpus,
        interface: &Interface,
        schedules: Vec<BTreeMap<String, String>>,
    ) -> Bundle {
        let variant = |(target, schedules): (&Target, _)| Variant {
            cpu: target.name().into(),
            options: olc_passes::Options {
                name: self.symbol_prefix(options),
                machine: target.machine().clone(),
                features: target.shortcomings(),
                description: interface.description.to_string(),
                winograd: options.winograd,
                bfloat: options.precision == Precision::Bf16,
                profile: options.profile,
                lists_groups: options.lists_groups,
                schedules,
            },
        };
        let variants = cpus.targets.iter().zip(schedules).map(variant).collect();
        Bundle {
            variants,
            leader: cpus.leader,
            reported: cpus.local,
            weights_apart: options.weights.is_some(),
        }
    }

    fn refusal(&self, options: &CompileOptions, error: olc_passes::Error) -> Error {
        match error {
            olc_passes::Error::Limit(why) => Error::Unsupported(format!("{}: {why}", self.path.display())),
            olc_passes::Error::Internal(why) => Error::Internal(format!("{}: {why}", self.path.display())),
            olc_passes::Error::Directive(refusal) => match &self.pipeline {
                Some(pipeline) => Error::from_pipeline(pipeline.refuse(&refusal)),
                None => Error::InvalidModel(format!("{}: {refusal}", self.path.display())),
            },
            olc_passes::Error::Schedule(why) => {
                let file = options.tuning.as_ref().unwrap_or(&self.path).display();
                Error::InvalidTuning(format!("{file}: {why}\n  help: correct that entry, or delete it"))
            }
        }
    }

    fn compile_for(
        &self,
        options: &CompileOptions,
        cpus: Cpus,
        schedules: Vec<BTreeMap<String, String>>,
    ) -> Result<Compiled> {
        let interface = self.interface_for(options, &cpus);
        let bundle = self.bundle(options, &cpus, &interface, schedules);
        let Cpus { targets, local, .. } = cpus;
        let start = Instant::now();
        let lowered = guarded(|| {
            let starts = |pass| {
                allocation::require_headroom();
                options.observer.report(Progress::Pass(pass));
            };
            olc_passes::lower_with(self.graph.clone(), &bundle, &starts)
                .map_err(|error| self.refusal(options, error))
        })?;
        if targets[local].platform().is_wasm() {
            address_space::check(&self.path, &lowered)?;
        }
        let rest = start.elapsed().saturating_sub(lowered.timings.iter().map(|(_, time)| *time).sum());
        let timings = [&[("import", self.import_time)], &lowered.timings[..], &[("other", rest)]].concat();
        Ok(Compiled {
            name: self.symbol_prefix(options),
            target: targets[local].clone(),
            targets,
            weights_file: options.weights.clone(),
            visibility: options.visibility,
            lowered,
            interface,
            timings,
            tuning_note: None,
            observer: options.observer.clone(),
        })
    }
}

/// The tuning file's entries for each of `cpus`, if there is a file.
fn selections(options: &CompileOptions, cpus: &Cpus) -> Result<Vec<Option<Selection>>> {
    let read = |target: &Target| {
        Selection::read(&options.clone().cpu(if target.is_native() { "native" } else { target.name() }))
    };
    cpus.targets.iter().map(read).collect()
}

fn schedules(selections: &[Option<Selection>]) -> Vec<BTreeMap<String, String>> {
    selections
        .iter()
        .map(|tuned| tuned.as_ref().map(|tuned| tuned.schedules.clone()).unwrap_or_default())
        .collect()
}

impl CompileOptions {
    /// Text that is the same for two sets of options only if they give the same code on the machines that made it.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let cpus = self.cpus()?;
        let schedules = schedules(&selections(self, &cpus)?);
        let rest = Self { tuning: None, threads: None, ..self.clone() };
        Ok(format!("{rest:?} {cpus:?} {schedules:?}"))
    }
}

impl Compiled {
    /// The prefix of its symbols, as in `NAME_run`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What a run takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.interface.inputs
    }

    /// What a run gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.interface.outputs
    }

    /// The functions of the C maths library that its code calls, in the order of their names. With none, it links
    /// without that library. WebAssembly holds its own.
    pub fn libm_functions(&self) -> Vec<String> {
        if self.target.platform().is_wasm() {
            return Vec::new();
        }
        crate::libm::functions(&self.lowered.program).into_iter().collect()
    }

    /// [`Self::libm_functions`], for people.
    pub(crate) fn libm_in_words(&self) -> String {
        let functions = self.libm_functions();
        if functions.is_empty() { "none".into() } else { functions.join(", ") }
    }

    /// A listing, for people to read. Its form may change with any version.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        let Lowered { graph, program, plan, .. } = &self.lowered;
        guarded(|| match stage {
            Stage::Graph => Ok(graph.to_string()),
            Stage::Plan => Ok(plan.to_string()),
            Stage::Kernel => Ok(program.to_string()),
            Stage::Clif | Stage::Asm if self.target.platform().is_wasm() => match stage {
                Stage::Clif => {
                    Ok("; no function goes to Cranelift, since the target is WebAssembly\n".into())
                }
                _ => WasmBundle::new(program, &self.targets, &|_| ())
                    .and_then(|bundle| bundle.listing())
                    .map_err(Error::from_target),
            },
            Stage::Clif => olc_targets::clif(program, &self.targets).map_err(Error::from_target),
            Stage::Asm => olc_targets::assembly(program, &self.targets).map_err(Error::from_target),
        })
    }

    pub(crate) fn weights(&self) -> impl Weights {
        let mut done = 0;
        let total = self.lowered.weights.size;
        olc_targets::observed(&self.lowered.weights, move |bytes| {
            done += bytes.len();
            self.observer.report(Progress::Weights { done, total });
        })
    }

    /// Generates the machine code.
    pub(crate) fn image(&self) -> Result<Image> {
        let compiled = |done| self.report_functions(done);
        let image =
            Image::new(&self.lowered.program, &self.targets, &compiled).map_err(Error::from_target)?;
        self.check_stack(image.stack_bytes).map(|()| image)
    }

    pub(crate) fn report_functions(&self, done: usize) {
        allocation::require_headroom();
        self.observer.report(Progress::Functions { done, total: self.lowered.program.functions.len() });
    }

    pub(crate) fn check_stack(&self, bytes: usize) -> Result<()> {
        /// What the C interface promises that a run takes at most.
        const MAX_STACK_BYTES: usize = 32 << 10;
        if bytes > MAX_STACK_BYTES {
            return Err(Error::Unsupported(format!(
                "the model \"{}\" would take {bytes} bytes of stack, and the limit is {MAX_STACK_BYTES}\n  \
                 help: pin its open dimensions with --dim, or split it",
                self.name
            )));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Compiled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Compiled")
            .field("name", &self.name)
            .field("cpu", &self.target.name())
            .finish_non_exhaustive()
    }
}
