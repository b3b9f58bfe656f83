//! The command line. It lives in the library so that other front ends can offer the same command.

mod bench;
mod cache;
mod compile;
mod cpu;
mod depfile;
mod flags;
mod init;
mod inputs;
mod inspect;
mod interrupt;
mod kernels;
mod memory;
mod merge;
mod outputs;
mod pictures;
mod progress;
mod run;
mod setup;
mod stand_ins;
mod table;
mod test;
mod tune;
mod verify;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use clap::Parser;
pub use memory::Allocator;

use crate::{Error, Result, guard};

/// Compiles ONNX models and image pipelines to native code that needs no runtime.
#[derive(Parser)]
#[command(name = "olc", version)]
enum Command {
    Init(init::Init),
    Compile(compile::Compile),
    Run(run::Run),
    Test(test::Test),
    Bench(bench::Bench),
    Inspect(inspect::Inspect),
    Verify(verify::Verify),
    Tune(tune::Tune),
    MergeTuning(merge::MergeTuning),
    Cache(cache::Cache),
    Cpu(cpu::Cpu),
    Kernels(kernels::Kernels),
    Runtime(compile::Runtime),
    Cmake(setup::Cmake),
    Completions(setup::Completions),
}

/// How a command ended that had no error to report.
enum Verdict {
    Passed,
    /// It has already said why.
    Failed,
    /// By Ctrl-C, after it put its work away.
    Interrupted,
}

/// Runs `olc` with these arguments, the first of which is its own name, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    memory::report_exhaustion();
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    guard::silence_panics();
    let outcome = guard::guarded(|| match command {
        Command::Compile(command) => interrupt::cleaning_up(|| command.execute()),
        Command::Init(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Test(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Verify(command) => command.execute(),
        Command::Tune(command) => command.execute(),
        Command::MergeTuning(command) => command.execute(),
        Command::Cache(command) => command.execute(),
        Command::Cpu(command) => command.execute(),
        Command::Kernels(command) => command.execute(),
        Command::Runtime(command) => command.execute(),
        Command::Cmake(command) => command.execute(),
        Command::Completions(command) => command.execute(),
    });
    match outcome {
        Ok(Verdict::Passed) => 0,
        Ok(Verdict::Failed) => 1,
        Ok(Verdict::Interrupted) => 130,
        Err(error) => {
            note(format_args!("error: {error}"));
            match error {
                Error::InvalidOption(_) => 2,
                Error::Internal(_) => 3,
                _ => 1,
            }
        }
    }
}

/// Refuses a flag whose file is one of `others`, which the command reads or writes too.
fn check_distinct<'a>(flag: &str, path: &Path, others: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    match others.into_iter().find(|other| resolve(other) == resolve(path)) {
        Some(other) => Err(Error::InvalidOption(format!(
            "{flag} would overwrite {}\n  help: give it a file of its own",
            other.display()
        ))),
        None => Ok(()),
    }
}

/// Writes a line to standard output. A reader that has left, as `head` does, is no error.
fn say(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.to_string().trim_end_matches('\n')) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::at("standard output".as_ref())(error))
        }
        _ => Ok(()),
    }
}

/// Writes lines to standard error.
fn note(text: impl Display) {
    for line in text.to_string().lines() {
        _ = writeln!(io::stderr(), "{}", table::printable(line));
    }
}

#[test]
fn the_flags_are_consistent() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
