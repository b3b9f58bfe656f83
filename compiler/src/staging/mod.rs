//! Files that appear whole and together, or not at all.

mod lock;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf, is_separator};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir, TempPath};

pub(crate) use self::lock::FolderLock;
use crate::{Error, Result};

/// Every temporary file and folder that this process has now.
static TEMPORARIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn temporaries() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary file or folder's place in [`TEMPORARIES`].
pub(crate) struct Listed(PathBuf);

impl Listed {
    fn make<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut all = temporaries();
        let made = make()?;
        let path = made.as_ref().to_owned();
        all.push(path.clone());
        Ok((made, Self(path)))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        temporaries().retain(|path| *path != self.0);
    }
}

/// Removes all temporary files, and lets none be made or committed until `end`, which ends the process, returns.
pub(crate) fn abandon(end: impl FnOnce()) {
    let all = temporaries();
    remove(&all);
    end();
}

/// Like [`abandon`] just before the process ends, for a thread that may itself be in the middle of staging.
pub(crate) fn abandon_at_once() {
    if let Ok(all) = TEMPORARIES.try_lock() {
        remove(&all);
        std::mem::forget(all);
    }
}

fn remove(paths: &[PathBuf]) {
    for path in paths {
        _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
}

/// Files written under temporary names, beside where they belong. Dropping it removes them.
#[derive(Default)]
pub(crate) struct Staging {
    files: Vec<Staged>,
}

struct Staged {
    temporary: TempPath,
    destination: PathBuf,
    listed: Listed,
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary folder beside `path`.
pub(crate) fn folder_beside(path: &Path) -> io::Result<(TempDir, Listed)> {
    Listed::make(|| tempfile::Builder::new().prefix(".olc").tempdir_in(folder_of(path)))
}

/// The file that writing to `path` makes or replaces, past any symbolic links. It refuses what a rename
/// would destroy, and what would fail to be renamed after earlier files had been.
pub(crate) fn destination(path: &Path) -> io::Result<PathBuf> {
    let name = path.to_string_lossy();
    let names_folder = matches!(name.rsplit(is_separator).next(), Some("" | "." | ".."));
    match fs::metadata(path) {
        _ if names_folder || path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Err(io::Error::other("it exists, and is not a regular file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => match fs::read_link(path) {
            Ok(link) => destination(&folder_of(path).join(link)),
            Err(_) => Ok(folder_of(path).canonicalize()?.join(path.file_name().unwrap_or_default())),
        },
    }
}

/// Windows refuses to replace a file that is read-only, open or loaded. That must be known before any is moved.
#[cfg(windows)]
fn check_replaceable(path: &Path) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;
    match File::options().write(true).share_mode(0).open(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

impl Staging {
    /// Has `fill` write what [`Self::commit`] will move to `path`.
    pub fn add(&mut self, path: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
        let destination = destination(path).map_err(Error::at(path))?;
        let create = |temporary: &Path| File::create_new(temporary);
        let make = || tempfile::Builder::new().prefix(".olc").make_in(folder_of(&destination), create);
        let (mut file, listed) = Listed::make(make).map_err(Error::at(path))?;
        fill(&mut file)?;
        self.files.push(Staged { temporary: file.into_temp_path(), destination, listed });
        Ok(())
    }

    pub fn add_bytes(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.add(path, |file| file.as_file().write_all(bytes).map_err(Error::at(path)))
    }

    /// Takes a finished file from elsewhere on the file system of `path`.
    pub fn add_by_moving(&mut self, path: &Path, finished: &Path) -> Result<()> {
        self.add(path, |_| Ok(()))?;
        // Only now is the empty file closed, without which Windows might not replace it.
        let staged = self.files.last().expect("one was just added");
        fs::rename(finished, &staged.temporary).map_err(Error::at(path))
    }

    /// Writes one file.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut staging = Self::default();
        staging.add_bytes(path, bytes)?;
        staging.commit()
    }

    /// Writes one file, and fails with [`io::ErrorKind::AlreadyExists`] if anything has its name.
    pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut staging = Self::default();
        staging.add_bytes(path, bytes)?;
        let Staged { temporary, listed: _listed, .. } = staging.files.remove(0);
        temporary.persist_noclobber(path).map_err(|failed| Error::at(path)(failed.error))
    }

    /// Moves the files into place. No other process does so in their folders meanwhile.
    pub fn commit(self) -> Result<()> {
        let (files, _listed): (Vec<_>, Vec<_>) =
            self.files.into_iter().map(|file| ((file.temporary, file.destination), file.listed)).unzip();
        // An interruption waits until all have been moved.
        let _all = temporaries();
        // One rename is atomic by itself. All processes take locks in the same order, so none waits for ever.
        let folders: BTreeSet<&Path> = files.iter().map(|(_, path)| folder_of(path)).collect();
        let folders = folders.into_iter().filter(|_| files.len() > 1);
        let _locks: Vec<_> = folders.map(FolderLock::acquire).collect();
        #[cfg(windows)]
        if files.len() > 1 {
            files
                .iter()
                .try_for_each(|(_, path)| patiently(|| check_replaceable(path)).map_err(Error::at(path)))?;
        }
        files.into_iter().try_for_each(|(file, path)| replace(&path, file).map_err(Error::at(&path)))
    }
}

fn replace(path: &Path, file: TempPath) -> io::Result<()> {
    let mut waiting = Some(file);
    patiently(|| {
        waiting.take().expect("a failure gives it back").persist(path).map_err(|failed| {
            waiting = Some(failed.path);
            failed.error
        })
    })
}

/// On Windows, tries for a second. There a file cannot be replaced while anything has it open for a moment, as a
/// virus scanner may, or another olc that only looks at it.
fn patiently(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const RETRIES: usize = if cfg!(windows) { 100 } else { 0 };
    const PAUSE: Duration = Duration::from_millis(10);
    let mut outcome = attempt();
    let mut retries = RETRIES;
    while outcome.is_err() && retries > 0 {
        retries -= 1;
        thread::sleep(PAUSE);
        outcome = attempt();
    }
    outcome
}
