//! `olc init`: writes an image pipeline to start from.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::table::printable;
use super::{Verdict, say};
use crate::staging::Staging;
use crate::{Error, Result};

const PIPELINE: &str = include_str!("init.toml");

/// Write a commented image pipeline to start from
#[derive(clap::Args)]
pub struct Init {
    /// The file to write, which ends in .toml and must not exist
    #[arg(default_value = "pipeline.toml")]
    file: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<Verdict> {
        let file = self.file.display();
        if !olc_image::is_pipeline(&self.file) {
            return Err(Error::InvalidOption(format!("{file}: the name of a pipeline must end in .toml")));
        }
        Staging::create(&self.file, PIPELINE.as_bytes()).map_err(|error| match error {
            Error::Io { source, .. } if source.kind() == ErrorKind::AlreadyExists => {
                let why = "it exists already, and is left as it is\n  help: name another file";
                Error::at(&self.file)(std::io::Error::new(source.kind(), why))
            }
            other => other,
        })?;
        say(printable(&format!("wrote {file}; try it with: olc run {file} -i photo.jpg -o result.png")))?;
        Ok(Verdict::Passed)
    }
}
