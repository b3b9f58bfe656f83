//! Files that appear whole and together, or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::{Error, Result};

/// Files written under temporary names, beside where they belong. Dropping it removes them.
#[derive(Default)]
pub(crate) struct Staging {
    files: Vec<(TempPath, PathBuf)>,
}

/// The folder that holds `path`.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Staging {
    /// Has `fill` write what [`Self::commit`] will move to `path`.
    pub fn add(&mut self, path: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
        // This is the one likely cause of a failed rename, which would leave earlier files moved.
        if path.is_dir() {
            return Err(Error::at(path)(io::ErrorKind::IsADirectory.into()));
        }
        let create = |temporary: &Path| std::fs::File::create_new(temporary);
        let mut file = tempfile::Builder::new()
            .prefix(".olc")
            .make_in(folder_of(path), create)
            .map_err(Error::at(path))?;
        fill(&mut file)?;
        self.files.push((file.into_temp_path(), path.into()));
        Ok(())
    }

    pub fn add_bytes(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.add(path, |file| file.as_file().write_all(bytes).map_err(Error::at(path)))
    }

    /// Writes one file.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut staging = Self::default();
        staging.add_bytes(path, bytes)?;
        staging.commit()
    }

    pub fn commit(self) -> Result<()> {
        self.files
            .into_iter()
            .try_for_each(|(file, path)| file.persist(&path).map_err(|failed| Error::at(&path)(failed.error)))
    }
}
