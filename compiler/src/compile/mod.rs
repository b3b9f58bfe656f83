//! From a loaded model to a program for one processor, or several.

mod cpus;
mod options;
mod progress;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cpus::Cpus;
use olc_passes::{Bundle, Lowered, Variant};
use olc_targets::{Image, Target, Weights};
pub use options::{CompileOptions, Precision};
pub(crate) use progress::{Observer, Progress};
use serde_json::json;

use crate::guard::guarded;
use crate::output::{header, identifier};
use crate::port::Interface;
use crate::tune::Selection;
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
    targets: Vec<Target>,
    pub(crate) weights_file: Option<PathBuf>,
    pub(crate) lowered: Lowered,
    pub(crate) interface: Interface,
    /// How long each step took, loading included.
    pub(crate) timings: Vec<(&'static str, Duration)>,
    /// What became of the tuning file's entries.
    pub(crate) tuning_note: Option<String>,
    observer: Observer,
}

impl Model {
    /// Optimises the model, and generates its kernels.
    pub fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        let cpus = options.cpus()?;
        let tuned = |target: &Target| {
            Selection::read(&options.clone().cpu(if target.is_native() { "native" } else { target.name() }))
        };
        let selections = cpus.targets.iter().map(tuned).collect::<Result<Vec<_>>>()?;
        let schedules = selections.iter().map(|tuned| tuned.as_ref().map(|tuned| tuned.schedules.clone()));
        let local = selections[cpus.local].as_ref();
        let compiled = self.compile_for(options, cpus, schedules.map(Option::unwrap_or_default).collect())?;
        Ok(Compiled { tuning_note: local.map(|selection| selection.note(&compiled.lowered)), ..compiled })
    }

    /// Compiles for the one CPU that would run here, with `schedules` in place of the tuning file's.
    pub(crate) fn compile_with(
        &self,
        options: &CompileOptions,
        schedules: BTreeMap<String, String>,
    ) -> Result<Compiled> {
        let mut options = options.clone();
        options.weights = None;
        self.compile_for(&options, Cpus::only(options.resolve()?), vec![schedules])
    }

    /// There are `schedules` for each of `cpus`.
    fn compile_for(
        &self,
        options: &CompileOptions,
        Cpus { targets, leader, local }: Cpus,
        schedules: Vec<BTreeMap<String, String>>,
    ) -> Result<Compiled> {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = options.name.clone().unwrap_or_else(|| identifier(&stem, "model"));
        let mut interface = self.interface.clone();
        if targets.len() > 1 {
            interface.description["cpus"] = targets.iter().map(Target::name).collect();
        }
        if let Some(file) = &options.weights {
            let file = file.file_name().unwrap_or_default().to_string_lossy();
            interface.description["weights"] = json!({"file": file});
        }
        let variant = |(target, schedules): (&Target, _)| Variant {
            cpu: target.name().into(),
            options: olc_passes::Options {
                name: name.clone(),
                machine: target.machine().clone(),
                features: target.features().iter().map(|&feature| feature.into()).collect(),
                description: interface.description.to_string(),
                winograd: options.winograd,
                bfloat: options.precision == Precision::Bf16,
                profile: options.profile,
                schedules,
            },
        };
        let variants = targets.iter().zip(schedules).map(variant).collect();
        let bundle = Bundle { variants, leader, reported: local, weights_apart: options.weights.is_some() };
        let start = Instant::now();
        let lowered = guarded(|| {
            let refuse = |olc_passes::Error(why)| {
                let file = options.tuning.as_ref().unwrap_or(&self.path).display();
                Error::InvalidTuning(format!("{file}: {why}\n  help: correct that entry, or delete it"))
            };
            let starts = |pass| options.observer.report(Progress::Pass(pass));
            olc_passes::lower_with(self.graph.clone(), &bundle, &starts).map_err(refuse)
        })?;
        let rest = start.elapsed().saturating_sub(lowered.timings.iter().map(|(_, time)| *time).sum());
        let timings = [&[("import", self.import_time)], &lowered.timings[..], &[("other", rest)]].concat();
        Ok(Compiled {
            name,
            target: targets[local].clone(),
            targets,
            weights_file: options.weights.clone(),
            lowered,
            interface,
            timings,
            tuning_note: None,
            observer: options.observer.clone(),
        })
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

    /// The C header that [`Self::write`] puts beside the code.
    pub fn header(&self) -> String {
        header(self)
    }

    /// A listing, for people to read. Its form may change with any version.
    pub fn emit(&self, stage: Stage) -> Result<String> {
        let Lowered { graph, program, plan, .. } = &self.lowered;
        guarded(|| match stage {
            Stage::Graph => Ok(graph.to_string()),
            Stage::Plan => Ok(plan.clone()),
            Stage::Kernel => Ok(program.to_string()),
            Stage::Clif => olc_targets::clif(program, &self.targets).map_err(Error::from_target),
            Stage::Asm => olc_targets::assembly(program, &self.targets).map_err(Error::from_target),
        })
    }

    /// The workspace's shared bytes and each worker's, if they are the same in every run.
    pub(crate) fn fixed_workspace(&self) -> Option<(i64, i64)> {
        let (shared, each) = &self.lowered.workspace;
        shared.as_const().zip(each.as_const()).filter(|_| !self.lowered.grows)
    }

    pub(crate) fn weights(&self) -> impl Weights {
        let (mut done, total) = (0, self.lowered.weights.size);
        olc_targets::observed(&self.lowered.weights, move |bytes| {
            done += bytes.len();
            self.observer.report(Progress::Weights { done, total });
        })
    }

    /// Generates the machine code.
    pub(crate) fn image(&self) -> Result<Image> {
        let (program, total) = (&self.lowered.program, self.lowered.program.functions.len());
        let compiled = |done| self.observer.report(Progress::Functions { done, total });
        Image::new(program, &self.targets, &compiled).map_err(Error::from_target)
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
