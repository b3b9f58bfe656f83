//! From a loaded model to a program for one processor.

mod progress;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use olc_passes::Lowered;
use olc_targets::{Image, Target};
pub(crate) use progress::{Observer, Progress};

use crate::guard::guarded;
use crate::output::{header, identifier};
use crate::port::Interface;
use crate::tune::Selection;
use crate::{Error, Model, Port, Result};

/// The precision in which f32 matrix products and convolutions multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// That of the model's own types
    Exact,
    /// Constant weights, and what they multiply, rounded to bf16; sums stay in f32
    Bf16,
}

/// How to compile. The defaults suit the machine that compiles.
#[derive(Clone, Debug)]
pub struct CompileOptions {
    pub(crate) name: Option<String>,
    pub(crate) cpu: String,
    triple: Option<String>,
    weights: Option<PathBuf>,
    winograd: bool,
    precision: Precision,
    pub(crate) tuning: Option<PathBuf>,
    pub(crate) threads: Option<usize>,
    /// See [`olc_passes::Options::profile`].
    pub(crate) profile: bool,
    pub(crate) observer: Observer,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self {
            name: None,
            cpu: "native".into(),
            triple: None,
            weights: None,
            winograd: true,
            precision: Precision::Exact,
            tuning: None,
            threads: None,
            profile: false,
            observer: Observer::default(),
        }
    }
}

impl CompileOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The prefix of every symbol: a C identifier. The default is made from the file's stem.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The processor to compile for: `native`, the default, or a fixed one such as `sse4.2`, `avx2`
    /// or `avx512`. With a fixed one, the output does not depend on the machine that compiles.
    pub fn cpu(self, cpu: impl Into<String>) -> Self {
        Self { cpu: cpu.into(), ..self }
    }

    /// The system to compile for, as a target triple such as `aarch64-unknown-linux-gnu`. The default
    /// is the one that compiles. Code for another can be written as an object or an archive.
    pub fn target(self, triple: impl Into<String>) -> Self {
        Self { triple: Some(triple.into()), ..self }
    }

    /// Makes [`Compiled::write`] put the weights in this file rather than in the code. The program
    /// maps the file, and passes it to each run. A [`Session`](crate::Session) needs no file.
    pub fn weights(self, file: impl Into<PathBuf>) -> Self {
        Self { weights: Some(file.into()), ..self }
    }

    /// Whether convolutions may use Winograd's algorithm, as they do by default. It is faster, but
    /// rounds differently and may spread a NaN or an infinity over a few neighbouring outputs.
    pub fn winograd(self, winograd: bool) -> Self {
        Self { winograd, ..self }
    }

    /// Lets products run in a lower precision than the model's, which is faster on a processor that has it.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// A file of schedules to use in place of the cost model's, which [`Model::tune`] writes. Entries
    /// for other kernels, processors and numbers of threads are skipped.
    pub fn tuning(self, file: impl Into<PathBuf>) -> Self {
        Self { tuning: Some(file.into()), ..self }
    }

    /// Which entries of the [tuning file](Self::tuning) to use: those for so many threads, where 0 is
    /// all that this process may use. It is needed only if the file has entries for several numbers.
    /// The code still runs on any number.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    pub(crate) fn is_native(&self) -> bool {
        self.cpu == "native"
    }

    /// Checks the options, and finds the target that they name.
    pub(crate) fn resolve(&self) -> Result<Target> {
        let is_identifier = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = self.name.as_deref().filter(|name| !is_identifier(name)) {
            let like = identifier(name, "model");
            return Err(Error::InvalidOption(format!(
                "the name \"{name}\" is not a C identifier\n  help: try \"{like}\""
            )));
        }
        if let Some(triple) =
            self.triple.as_deref().filter(|triple| !triple.starts_with("x86_64-unknown-linux"))
        {
            return Err(Error::Unsupported(format!("olc cannot compile for {triple}")));
        }
        if let Some(file) = &self.weights {
            return Err(Error::Unsupported(format!("{}: olc cannot write weights apart", file.display())));
        }
        Target::named(&self.cpu).map_err(Error::from_target)
    }
}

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
    pub(crate) target: Target,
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
        let Some(selection) = Selection::read(options)? else {
            return self.compile_with(options, BTreeMap::new());
        };
        let compiled = self.compile_with(options, selection.schedules.clone())?;
        Ok(Compiled { tuning_note: Some(selection.note(&compiled.lowered)), ..compiled })
    }

    /// Compiles with `schedules` in place of the tuning file's.
    pub(crate) fn compile_with(
        &self,
        options: &CompileOptions,
        schedules: BTreeMap<String, String>,
    ) -> Result<Compiled> {
        let target = options.resolve()?;
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = options.name.clone().unwrap_or_else(|| identifier(&stem, "model"));
        let passes = olc_passes::Options {
            name: name.clone(),
            machine: target.machine().clone(),
            features: target.features().iter().map(|&feature| feature.into()).collect(),
            description: self.interface.description.to_string(),
            winograd: options.winograd,
            bfloat: options.precision == Precision::Bf16,
            profile: options.profile,
            schedules,
        };
        let start = Instant::now();
        let lowered = guarded(|| {
            let refuse = |olc_passes::Error(why)| {
                let file = options.tuning.as_ref().unwrap_or(&self.path).display();
                Error::InvalidTuning(format!("{file}: {why}\n  help: correct that entry, or delete it"))
            };
            let starts = |pass| options.observer.report(Progress::Pass(pass));
            olc_passes::lower_with(self.graph.clone(), &passes, &starts).map_err(refuse)
        })?;
        let rest = start.elapsed().saturating_sub(lowered.timings.iter().map(|(_, time)| *time).sum());
        let timings = [&[("import", self.import_time)], &lowered.timings[..], &[("other", rest)]].concat();
        let (interface, observer) = (self.interface.clone(), options.observer.clone());
        Ok(Compiled { name, target, lowered, interface, timings, tuning_note: None, observer })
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
            Stage::Clif => olc_targets::clif(program, &self.target).map_err(Error::from_target),
            Stage::Asm => olc_targets::assembly(program, &self.target).map_err(Error::from_target),
        })
    }

    /// The workspace's shared bytes and each worker's, if they are the same in every run.
    pub(crate) fn fixed_workspace(&self) -> Option<(i64, i64)> {
        let (shared, each) = &self.lowered.workspace;
        shared.as_const().zip(each.as_const()).filter(|_| !self.lowered.grows)
    }

    pub(crate) fn weights(&self) -> impl olc_targets::Weights {
        self.observer.watch(Weights(&self.lowered.weights))
    }

    /// Generates the machine code.
    pub(crate) fn image(&self) -> Result<Image> {
        let (program, total) = (&self.lowered.program, self.lowered.program.functions.len());
        let compiled = |done| self.observer.report(Progress::Functions { done, total });
        Image::new(program, &self.target, &compiled).map_err(Error::from_target)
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

/// Joins the passes' weights to the back ends, since neither crate knows the other.
struct Weights<'a>(&'a olc_passes::Weights);

impl olc_targets::Weights for Weights<'_> {
    fn size(&self) -> usize {
        self.0.size
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.0.write_to(out)
    }
}
