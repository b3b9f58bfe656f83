//! `olc merge-tuning`: joins tuning files.

use std::path::PathBuf;

use super::table::counted;
use super::{Verdict, say};
use crate::Result;
use crate::compile::tuning_file::{self, Merged};

/// Add the entries of tuning files to another, such as one that several machines share
///
/// Where two have a schedule for one kernel, processor and number of threads, the file that is named last wins.
#[derive(clap::Args)]
pub struct MergeTuning {
    /// The files to take entries from
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The file to add them to, which is made if it is not there
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl MergeTuning {
    pub fn execute(self) -> Result<Verdict> {
        let Merged { total, added, replaced } = tuning_file::merge(&self.output, &self.files)?;
        let schedules = counted(total, "schedule");
        say(format_args!("{} has {schedules}: {added} added, {replaced} replaced", self.output.display()))?;
        Ok(Verdict::Passed)
    }
}
