//! `olc compile` and `olc runtime`: the commands that write what a program links.

use std::path::PathBuf;
use std::time::Instant;

use super::Verdict;
use super::flags::{ModelFlags, TunedThreads};
use crate::output::Format;
use crate::{Result, write_runtime};

/// Write an object, archive or shared library, with a C header beside it
#[derive(clap::Args)]
pub struct Compile {
    /// The file to write, which ends in .o, .a or .so
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    tuned: TunedThreads,
}

impl Compile {
    pub fn execute(self) -> Result<Verdict> {
        Format::of(&self.output)?;
        let (model, options) = self.model.open(self.tuned.threads)?;
        let compiled = model.compile(&options)?;
        drop(model);
        let start = Instant::now();
        compiled.write(&self.output)?;
        self.model.compile.report(&compiled, Some(("emit and write", start.elapsed())));
        Ok(Verdict::Passed)
    }
}

/// Write the thread pool library, for programs that link a .o or .a and want threads
#[derive(clap::Args)]
pub struct Runtime {
    /// The file to write, which ends in .a or .o
    #[arg(short, long, value_name = "FILE", default_value = "libolc_runtime.a")]
    output: PathBuf,
}

impl Runtime {
    pub fn execute(self) -> Result<Verdict> {
        write_runtime(&self.output).map(|()| Verdict::Passed)
    }
}
