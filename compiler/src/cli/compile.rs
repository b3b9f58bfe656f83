//! `olc compile` and `olc runtime`: the commands that write what a program links.

use std::path::PathBuf;
use std::time::Instant;

use super::flags::{ModelFlags, TunedThreads};
use super::progress::Meter;
use super::{Verdict, check_distinct, depfile};
use crate::output::{Format, Staging, write_runtime_for};
use crate::{CompileOptions, Model, Result};

/// Write an object, archive or shared library, with a C header beside it
#[derive(clap::Args)]
pub struct Compile {
    /// The file to write, which ends in .o (or .obj), .a (or .lib) or .so
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write a rule for Make or Ninja that lists the files read
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    tuned: TunedThreads,
}

impl Compile {
    pub fn execute(self) -> Result<Verdict> {
        Format::for_platform(&self.output, self.model.compile.options(None)?.platform()?)?;
        let (meter, mut staging) = (Meter::default(), Staging::default());
        let (compiled, writing) = meter.during(|| {
            let (model, options) = self.model.open(self.tuned.threads)?;
            self.stage_depfile(&model, &options, &mut staging)?;
            let compiled = model.compile(&meter.watch(&options))?;
            drop(model);
            let start = Instant::now();
            compiled.write(&self.output).map(|()| (compiled, start.elapsed()))
        })?;
        staging.commit()?;
        self.model.compile.report(&compiled, Some(("emit and write", writing)));
        Ok(Verdict::Passed)
    }

    fn stage_depfile(&self, model: &Model, options: &CompileOptions, staging: &mut Staging) -> Result<()> {
        let Some(path) = &self.depfile else { return Ok(()) };
        let (sources, header) = (self.model.files(model), self.output.with_extension("h"));
        let outputs = [&self.output, &header].into_iter().chain(&options.weights).map(PathBuf::as_path);
        check_distinct("--depfile", path, outputs.chain(sources.iter().copied()))?;
        staging.add_bytes(path, &depfile::rule(&self.output, &sources)?)
    }
}

/// Write the thread pool library, for programs that link a .o or .a and want threads
#[derive(clap::Args)]
pub struct Runtime {
    /// The file to write, which ends in .a or .o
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
