//! Compiles a model from a Cargo build script, into a library and a typed module.

mod module;
mod names;
mod record;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, process};

use module::Module;

use olc_targets::{Architecture, Target};

use crate::identifier::identifier;
use crate::staging::Staging;
use crate::{CompileOptions, Error, LoadOptions, Model, Result};

/// Runs on any x86-64 processor with SSE4.2, and uses the best vectors that it finds.
const X86_64_CPUS: &str = "avx512,avx2,sse4.2";

/// Compiles a model in `build.rs`, and generates a safe, typed module that needs only `olc-runtime`.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # for (name, value) in [("OUT_DIR", folder.path().to_str().unwrap()), ("TARGET", "x86_64-unknown-linux-gnu")] {
/// #     unsafe { std::env::set_var(name, value) };
/// # }
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits")).unwrap();
/// olc::Build::new("digits.onnx").load_options(|options| options.dim("batch", 1)).run();
/// # assert!(folder.path().join("digits.rs").exists());
/// ```
///
/// The module has an `Inputs` and an `Outputs` with a field for each tensor, and a `Session`:
///
/// ```ignore
/// mod digits {
///     olc_runtime::include_model!("digits");
/// }
///
/// let mut session = digits::Session::new();
/// let outputs = session.run(digits::Inputs { pixels: &[8.0; 64] })?;
/// let scores: &[f32; 10] = outputs.scores;
/// ```
///
/// The code is for Cargo's target, and never depends on the machine that builds it unless you name the
/// `native` [CPU](CompileOptions::cpu). Cargo runs the script again when the model, its external data, a
/// model that a pipeline names or the tuning file changes.
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `run` is called"]
pub struct Build {
    path: PathBuf,
    load: LoadOptions,
    compile: CompileOptions,
    keep_state: bool,
}

impl Build {
    /// A build of this ONNX file or image pipeline. A relative path starts at the package's folder.
    pub fn new(model: impl Into<PathBuf>) -> Self {
        let mut compile = CompileOptions::new();
        compile.triple = env::var("TARGET").ok();
        Self { path: model.into(), load: LoadOptions::new(), compile, keep_state: true }
    }

    /// Changes how the model is loaded, as by pinning a dimension.
    pub fn load_options(self, change: impl FnOnce(LoadOptions) -> LoadOptions) -> Self {
        Self { load: change(self.load), ..self }
    }

    /// Changes how the model is compiled. The options start with Cargo's target. On x86-64 the CPUs are
    /// `avx512,avx2,sse4.2`, and elsewhere the [target's](CompileOptions::target) default, unless they or a
    /// pipeline's `[target]` table name others.
    /// Their [name](CompileOptions::name) is the one for `include_model!`, and a
    /// relative path for the [weights](CompileOptions::weights) starts at `OUT_DIR`.
    pub fn compile_options(self, change: impl FnOnce(CompileOptions) -> CompileOptions) -> Self {
        Self { compile: change(self.compile), ..self }
    }

    /// Whether the module's `Session` carries the model's [state](LoadOptions::state) from run to run, as
    /// it does by default. If not, the state is among the `Inputs` and `Outputs`.
    pub fn keep_state(self, keep_state: bool) -> Self {
        Self { keep_state, ..self }
    }

    /// Writes the library and the module. On failure, it reports the error to Cargo and ends the process.
    pub fn run(self) {
        if let Err(error) = self.try_run() {
            error.to_string().lines().for_each(|line| tell_cargo("error", line));
            process::exit(1);
        }
    }

    /// [`Self::run`], for a script that handles the error itself.
    pub fn try_run(mut self) -> Result<()> {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| {
            Error::InvalidOption("`olc::Build` works only in a build script, where Cargo sets OUT_DIR".into())
        })?);
        let platform = self.compile.resolve()?.platform();
        self.compile.weights = self.compile.weights.map(|file| out.join(file));
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = self.compile.name.clone().unwrap_or_else(|| identifier(&stem, "model"));

        let model = Model::load_with(&self.path, &self.load)?;
        model.files().iter().chain(&self.compile.tuning).for_each(|file| watch(file));
        let library = library_name(&name);
        let mut options = model.with_defaults(&self.compile).name(&library);
        // The default for the host would be `native`, and a program is often run elsewhere than it was built.
        let is_x86 = platform.architecture == Architecture::X86_64;
        options
            .cpu
            .get_or_insert_with(|| if is_x86 { X86_64_CPUS } else { Target::portable(platform) }.into());
        let compiled = model.compile(&options)?;
        let module = Module::new(&compiled, self.keep_state, self.compile.weights.as_deref())?.to_string();

        claim(&name)?;
        compiled.write(out.join(format!("lib{library}.a")))?;
        Staging::write(&out.join(format!("{name}.rs")), module.as_bytes())?;
        tell_cargo("rustc-link-search", &format!("native={}", out.display()));
        Ok(())
    }
}

fn tell_cargo(instruction: &str, value: &str) {
    println!("cargo::{instruction}={value}");
}

/// A model chooses the names of its data files, and a line break in one would start another instruction.
/// Such a file is watched through the nearest folder that Cargo can be told of.
fn watch(file: &Path) {
    let mut names = file.ancestors().filter_map(Path::to_str);
    let name = names.find(|name| !name.contains(['\n', '\r']) && name.trim() == *name && !name.is_empty());
    tell_cargo("rerun-if-changed", name.unwrap_or("."));
}

/// Symbols are shared by all the crates of a program, any of which may have a model of the same name.
fn library_name(model: &str) -> String {
    let [package, version] =
        ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default());
    format!("{}_{model}", identifier(&format!("olc {package} {version}"), "olc"))
}

/// Refuses a second model of one name, whose files would replace the first's, on some systems whatever its case.
fn claim(name: &str) -> Result<()> {
    static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if TAKEN.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_lowercase()) {
        return Ok(());
    }
    Err(Error::InvalidOption(format!(
        "this script has already built a model named \"{name}\"\n  \
         help: give one another name, with `.compile_options(|options| options.name(\"...\"))`"
    )))
}
