//! The compile cache: a folder of [packages](Package), each named by a hash of all that decided it.
//!
//! An entry appears by a rename, and is checked whole as it is loaded, so processes need no lock and may be killed at
//! any time. It holds machine code, so only a file that the user owns and no other can write is loaded. Nothing that
//! goes wrong here is an error: the model is then compiled.

mod key;
mod privacy;

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use etcetera::BaseStrategy;
pub(crate) use key::Key;
use serde::{Deserialize, Serialize};

use crate::package::Package;
use crate::{Error, Result};

const FOLDER_VARIABLE: &str = "OLC_CACHE";
const LIMIT_VARIABLE: &str = "OLC_CACHE_MB";
const DEFAULT_LIMIT_MB: u64 = 4096;
/// The values of [`FOLDER_VARIABLE`] that turn the cache off.
const OFF: [&str; 6] = ["", "0", "off", "no", "none", "false"];
const EXTENSION: &str = "olc";
/// How the name of an entry starts while it is being written.
const UNFINISHED: &str = ".olc-entry";
const MAX_LABEL_BYTES: u64 = 64 << 10;

/// The line of JSON before an entry's package.
#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    /// The same as the file's name, so that an entry that is renamed is not taken for another.
    key: String,
    pub model: String,
    pub cpu: String,
    pub version: String,
}

impl Label {
    pub fn new(key: &Key, model: String, cpu: String) -> Self {
        Self { key: key.to_string(), model, cpu, version: env!("CARGO_PKG_VERSION").into() }
    }

    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut line = String::new();
        reader.take(MAX_LABEL_BYTES).read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}

pub(crate) struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    pub last_used: SystemTime,
}

impl Entry {
    /// There is none if the file is damaged.
    pub fn label(&self) -> Option<Label> {
        Label::read(&mut BufReader::new(File::open(&self.path).ok()?))
    }
}

pub(crate) struct Cache {
    pub folder: PathBuf,
    /// The most bytes that the entries may take.
    pub limit: u64,
}

fn is_entry(path: &Path) -> bool {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    path.extension().is_some_and(|extension| extension == EXTENSION) && stem.is_some_and(Key::is_spelled_by)
}

/// Another process may have removed it first.
fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Cache {
    /// The one that the environment names, unless that turns it off or the user has no home.
    pub fn of_user() -> Result<Option<Self>> {
        let folder = match std::env::var_os(FOLDER_VARIABLE) {
            Some(given) if OFF.iter().any(|word| given.eq_ignore_ascii_case(word)) => None,
            Some(given) => Some(given.into()),
            None => etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("olc")),
        };
        let megabytes = match std::env::var_os(LIMIT_VARIABLE).filter(|given| !given.is_empty()) {
            None => DEFAULT_LIMIT_MB,
            Some(given) => given.to_string_lossy().trim().parse().map_err(|_| {
                Error::InvalidOption(format!(
                    "{LIMIT_VARIABLE} must be a whole number of megabytes, not {given:?}"
                ))
            })?,
        };
        Ok(folder.map(|folder| Self { folder, limit: megabytes.saturating_mul(1_000_000) }))
    }

    fn path_of(&self, key: &str) -> PathBuf {
        self.folder.join(key).with_extension(EXTENSION)
    }

    pub fn load(&self, key: &Key) -> Option<Package> {
        let key = key.to_string();
        let file = privacy::open_private(&self.path_of(&key))?;
        let size = file.metadata().ok()?.len();
        let mut reader = BufReader::new(&file);
        Label::read(&mut reader).filter(|label| label.key == key)?;
        let rest = size.checked_sub(reader.stream_position().ok()?)?;
        // SAFETY: only this user can have written the file.
        let package = unsafe { Package::read(reader, rest) }.ok()?;
        _ = file.set_modified(SystemTime::now());
        Some(package)
    }

    /// Adds an entry unless it is above the limit, and removes those that were used longest ago to make room.
    pub fn store(&self, label: &Label, package: &Package) -> io::Result<()> {
        let line = serde_json::to_string(label)? + "\n";
        let Some(room) = self.limit.checked_sub((line.len() + package.size()) as u64) else { return Ok(()) };
        let folders = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        self.shrink_to(room)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.folder)?;
        // The lock tells others that the writer is alive.
        _ = file.as_file().try_lock();
        file.write_all(line.as_bytes())?;
        package.write(&mut file)?;
        file.persist(self.path_of(&label.key))?;
        // Others may have taken the same room meanwhile.
        self.shrink_to(self.limit)
    }

    fn files(&self) -> io::Result<Vec<Entry>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let file = |found: fs::DirEntry| {
            let metadata = found.metadata().ok().filter(Metadata::is_file)?;
            Some(Entry { path: found.path(), bytes: metadata.len(), last_used: metadata.modified().ok()? })
        };
        Ok(listing.flatten().filter_map(file).collect())
    }

    /// From the one that was used last.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = self.files()?;
        entries.retain(|entry| is_entry(&entry.path));
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        Ok(entries)
    }

    /// Keeps the latest entries that fit in so many bytes, and removes what killed writers have left.
    pub fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        for Entry { path, .. } in self.files()? {
            let is_unfinished =
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(UNFINISHED));
            if is_unfinished && File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
                remove(&path)?;
            }
        }
        let mut total = 0;
        for entry in self.entries()? {
            // An empty file is damaged, and counts as something so that clearing removes it.
            total += entry.bytes.max(1);
            if total > bytes {
                remove(&entry.path)?;
            }
        }
        Ok(())
    }
}
