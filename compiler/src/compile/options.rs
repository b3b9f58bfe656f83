//! How to compile.

use std::path::PathBuf;

use olc_targets::{Platform, Target};

use super::Cpus;
use crate::identifier::identifier;
use crate::progress::Observer;
use crate::{Error, Result};

/// The precision in which f32 matrix products and convolutions multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// That of the model's own types
    Exact,
    /// Constant weights, and what they multiply, rounded to bf16; sums stay in f32
    Bf16,
}

/// Who can see a model's symbols, once its object or archive is linked into a shared library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// The library exports them
    Default,
    /// Only the library's own code can call them, as with a C compiler's `-fvisibility=hidden`
    Hidden,
}

/// How to compile. The defaults suit the machine that compiles, unless a pipeline names its own target.
#[derive(Clone, Debug)]
pub struct CompileOptions {
    pub(crate) name: Option<String>,
    pub(crate) cpu: Option<String>,
    pub(crate) triple: Option<String>,
    pub(crate) weights: Option<PathBuf>,
    pub(crate) visibility: Visibility,
    pub(super) winograd: bool,
    pub(super) precision: Precision,
    pub(crate) tuning: Option<PathBuf>,
    pub(crate) threads: Option<usize>,
    /// See [`olc_passes::Options::profile`].
    pub(crate) profile: bool,
    pub(crate) lists_groups: bool,
    pub(crate) observer: Observer,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self {
            name: None,
            cpu: None,
            triple: None,
            weights: None,
            visibility: Visibility::Default,
            winograd: true,
            precision: Precision::Exact,
            tuning: None,
            threads: None,
            profile: false,
            lists_groups: false,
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
    ///
    /// A list, as in `avx512,avx2,sse4.2`, gives code for each over one set of weights, and a run
    /// takes the best that its processor has. The weights are packed as the first one likes them.
    pub fn cpu(self, cpu: impl Into<String>) -> Self {
        Self { cpu: Some(cpu.into()), ..self }
    }

    /// The system to compile for, as a target triple such as `aarch64-unknown-linux-gnu`. The default
    /// is the one that compiles. Code for another can be written as an object or an archive, and
    /// its default [CPU](Self::cpu) is `avx2,sse4.2` on x86-64. On AArch64 it is `neon-dot,neon`, but
    /// `neon-dot` for a Mac and `neon` for bare metal.
    pub fn target(self, triple: impl Into<String>) -> Self {
        Self { triple: Some(triple.into()), ..self }
    }

    /// Makes [`Compiled::write`] put the weights in this file rather than in the code. The program
    /// maps the file, and passes it to each run. A [`Session`](crate::Session) needs no file.
    pub fn weights(self, file: impl Into<PathBuf>) -> Self {
        Self { weights: Some(file.into()), ..self }
    }

    /// Whether a shared library that links the model's object or archive exports its symbols, as it does
    /// by default. [`Compiled::write`] refuses to hide them in a `.so` of its own.
    pub fn visibility(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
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

    /// Whether [`Self::resolve`] describes this very machine.
    pub(crate) fn is_native(&self) -> bool {
        self.resolve().is_ok_and(|target| target.is_native())
    }

    pub(crate) fn platform(&self) -> Result<Platform> {
        self.triple.as_deref().map_or(Ok(Platform::host()), Platform::named).map_err(Error::from_target)
    }

    /// Checks the options, and finds the target that they name. Of several, it is the one that would run here.
    pub(crate) fn resolve(&self) -> Result<Target> {
        self.cpus().map(|mut cpus| cpus.targets.swap_remove(cpus.local))
    }

    /// Checks the options, and finds the targets that they name.
    pub(super) fn cpus(&self) -> Result<Cpus> {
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
        Cpus::new(self.platform()?, self.cpu.as_deref())
    }
}
