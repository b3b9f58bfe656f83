//! `olc cmake` and `olc completions`: files that teach other programs about olc.

use std::path::PathBuf;

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use olc_targets::{Platform, Target};

use super::{Command, Verdict, say};
use crate::Result;
use crate::staging::Staging;

/// Print the CMake module that defines olc_add_model
#[derive(clap::Args)]
pub struct Cmake {
    /// Write it to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Cmake {
    pub fn execute(self) -> Result<Verdict> {
        const MODULE: &str = include_str!("../../cmake/olc.cmake");
        match self.output {
            Some(path) => Staging::write(&path, MODULE.as_bytes())?,
            None => say(MODULE)?,
        }
        Ok(Verdict::Passed)
    }
}

/// Print a script that lets a shell complete olc's commands and flags
#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn execute(self) -> Result<Verdict> {
        // These flags take more than their usual values, so only the script is told of those.
        let suggest = |flag: clap::Arg| match flag.get_id().as_str() {
            "cpu" => flag.value_parser(PossibleValuesParser::new(Target::names())),
            "target" => flag.value_parser(Platform::ALL.map(|platform| &*platform.to_string().leak())),
            _ => flag,
        };
        let mut command = Command::command().mut_subcommands(|command| command.mut_args(suggest));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "olc", &mut script);
        say(String::from_utf8_lossy(&script)).map(|()| Verdict::Passed)
    }
}
