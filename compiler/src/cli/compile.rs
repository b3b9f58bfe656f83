//! `olc compile` and `olc runtime`: the commands that write what a program links.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use olc_targets::WasmBundle;

use super::flags::{ModelFlags, TunedThreads};
use super::progress::Meter;
use super::{Verdict, check_distinct, depfile};
use crate::output::{Format, write_runtime_for};
use crate::staging::Staging;
use crate::{CompileOptions, Model, Result, Visibility};

/// Write an object, archive or shared library, with a C header beside it, or a .wasm file with its loader
#[derive(clap::Args)]
pub struct Compile {
    /// The file to write, which ends in .o (or .obj), .a (or .lib), .so (or .dylib, .dll) or .wasm; without -o, --output names it
    #[arg(short = 'o', value_name = "FILE", required_unless_present = "outputs")]
    file: Option<PathBuf>,
    /// Also write a rule for Make or Ninja that lists the files read
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    /// With hidden, a shared library that links the .o or .a does not export the model's symbols
    #[arg(long, default_value = "default", value_parser = ["default", "hidden"])]
    visibility: String,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    tuned: TunedThreads,
}

impl Compile {
    /// The file to write. Without `-o`, it is taken from among the values of `--output`, which also names tensors.
    fn take_file(&mut self) -> PathBuf {
        let outputs = &mut self.model.load.outputs;
        let is_code = |name: &OsString| Format::of(name.as_ref()).is_ok();
        let position = outputs.iter().rposition(is_code).unwrap_or(0);
        self.file.take().unwrap_or_else(|| outputs.remove(position).into())
    }

    pub fn execute(mut self) -> Result<Verdict> {
        let file = &self.take_file();
        let visibility = if self.visibility == "hidden" { Visibility::Hidden } else { Visibility::Default };
        // The flags are checked before the model is loaded, and the target decides which CPUs there are.
        if Format::of(file)? == Format::Wasm {
            self.model.compile.target.get_or_insert_with(|| WasmBundle::TRIPLE.into());
        }
        Format::checked(file, self.model.compile.options(None).platform()?, visibility)?;
        let meter = Meter::default();
        let (compiled, writing) = meter.during(|| {
            let (model, options) = self.model.open(self.tuned.threads)?;
            let options = model.options_for(&options, file);
            let mut staging = Staging::default();
            self.stage_depfile(file, &model, &options, &mut staging)?;
            let compiled = model.compile(&meter.watch(&options).visibility(visibility))?;
            drop(model);
            let start = Instant::now();
            compiled.write_with(file, staging).map(|()| (compiled, start.elapsed()))
        })?;
        self.model.compile.report(&compiled, Some(("emit and write", writing)));
        Ok(Verdict::Passed)
    }

    fn stage_depfile(
        &self,
        file: &Path,
        model: &Model,
        options: &CompileOptions,
        staging: &mut Staging,
    ) -> Result<()> {
        let Some(path) = &self.depfile else { return Ok(()) };
        let sources = self.model.files(model);
        let companions = Format::of(file)?.companions(file);
        let outputs = companions.iter().map(PathBuf::as_path).chain([file]).chain(options.weights.as_deref());
        check_distinct("--depfile", path, outputs.chain(sources.iter().copied()))?;
        staging.add_bytes(path, &depfile::rule(file, &sources)?)
    }
}

/// Write the thread pool library, for programs that link a .o or .a and want threads
#[derive(clap::Args)]
pub struct Runtime {
    /// The file to write, which ends in .a (or .lib) or .o (or .obj)
    #[arg(short, long, value_name = "FILE", default_value = "libolc_runtime.a")]
    output: PathBuf,
    /// The system to write it for [default: this one]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
}

impl Runtime {
    pub fn execute(self) -> Result<Verdict> {
        let mut options = CompileOptions::new();
        options.triple = self.target;
        write_runtime_for(options.platform()?, &self.output).map(|()| Verdict::Passed)
    }
}
