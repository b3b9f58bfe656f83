//! The tuning file: versioned JSON with one entry for each kernel, processor and number of threads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use olc_passes::{Knob, Lowered};
use olc_runtime::{Pool, PoolOptions};
use olc_targets::Target;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Values, knobs};
use crate::output::Staging;
use crate::{CompileOptions, Error, Result};

const FORMAT: &str = "olc-tuning";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    kernel: String,
    cpu: String,
    threads: usize,
    #[serde(default)]
    description: String,
    schedule: String,
    /// What people and other versions add is carried along.
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: String,
    version: u64,
    entries: Vec<Entry>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// The text of a file as editors and Windows' shells save it: UTF-8 or UTF-16, with or without a mark.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks() {
        (pairs, []) => String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
    };
    text.ok_or_else(|| "it is not UTF-8 text".into())
}

impl Contents {
    /// An error is words that follow the file's name.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |why: String| {
            format!(
                "is not a valid tuning file: {why}\n  help: it is left as it is; mend it, or delete it and tune again"
            )
        };
        let text = decode(bytes).map_err(damaged)?;
        if text.trim().is_empty() {
            return Err(damaged("it is empty".into()));
        }
        // The version comes first, since a newer file may have another form.
        let outline: Value = serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
        match (outline["format"].as_str(), outline["version"].as_u64()) {
            (Some(FORMAT), Some(VERSION)) => {}
            (Some(FORMAT), Some(version)) if version > VERSION => {
                return Err(format!(
                    "is a tuning file of version {version}, and this olc reads version {VERSION}\n  help: it is left as it is; use a newer olc, or another file"
                ));
            }
            (Some(FORMAT), _) => return Err(damaged(format!("its \"version\" must be {VERSION}"))),
            _ => return Err(damaged(format!("it lacks \"format\": \"{FORMAT}\""))),
        }
        let contents: Self = serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
        let mut seen = BTreeMap::new();
        for Entry { kernel, cpu, threads, schedule, .. } in &contents.entries {
            if *threads == 0 {
                return Err(damaged(format!("the entry for kernel {kernel} is for 0 threads")));
            } else if *seen.entry((kernel, cpu, threads)).or_insert(schedule) != schedule {
                return Err(damaged(format!(
                    "kernel {kernel} has two schedules for one \"cpu\" and \"threads\""
                )));
            }
        }
        Ok(contents)
    }

    fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs::read(path).map_err(Error::at(path))?)
            .map_err(|why| Error::InvalidTuning(format!("{} {why}", path.display())))
    }

    /// A file that is not there yet has no entries.
    fn read_or_new(path: &Path) -> Result<Self> {
        match Self::read(path) {
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::NotFound => {
                Ok(Self { format: FORMAT.into(), version: VERSION, entries: Vec::new(), others: Map::new() })
            }
            read => read,
        }
    }
}

/// The entries of a file that are for one processor and number of threads.
pub(crate) struct Selection {
    path: PathBuf,
    pub(super) cpu: String,
    threads: usize,
    pub schedules: Values,
    /// The processors and numbers of threads that the file has entries for.
    available: BTreeSet<(String, usize)>,
}

/// A fixed name stands for itself, so that output does not depend on the machine that compiles.
fn cpu_of(options: &CompileOptions) -> Result<String> {
    let name = options.resolve()?.name();
    Ok(if options.is_native() { format!("{} ({name})", Target::host_brand()) } else { name.into() })
}

impl Selection {
    fn new(path: &Path, contents: Contents, cpu: String, threads: usize) -> Self {
        let available = contents.entries.iter().map(|entry| (entry.cpu.clone(), entry.threads)).collect();
        let own = contents.entries.into_iter().filter(|entry| entry.cpu == cpu && entry.threads == threads);
        let schedules = own.map(|entry| (entry.kernel, entry.schedule)).collect();
        Self { path: path.into(), cpu, threads, schedules, available }
    }

    /// The entries that `options` ask for, if they name a file.
    pub fn read(options: &CompileOptions) -> Result<Option<Self>> {
        let Some(path) = &options.tuning else { return Ok(None) };
        let (contents, cpu) = (Contents::read(path)?, cpu_of(options)?);
        let own = contents.entries.iter().filter(|entry| entry.cpu == cpu);
        let counts = Vec::from_iter(own.map(|entry| entry.threads).collect::<BTreeSet<_>>());
        let threads = match (options.threads, &counts[..]) {
            (Some(0), _) => Pool::with(PoolOptions::default()).executor().workers(),
            (Some(threads), _) | (None, &[threads]) => threads,
            (None, []) => 1,
            (None, _) => {
                return Err(Error::InvalidOption(format!(
                    "{} has schedules for several numbers of threads: {counts:?}\n  help: choose one with --threads",
                    path.display()
                )));
            }
        };
        Ok(Some(Self::new(path, contents, cpu, threads)))
    }

    /// The entries that a search starts from and replaces. The file need not exist.
    pub(super) fn for_update(path: &Path, options: &CompileOptions, threads: usize) -> Result<Self> {
        Ok(Self::new(path, Contents::read_or_new(path)?, cpu_of(options)?, threads))
    }

    /// Says how many of the entries a program used, or why it used none.
    pub fn note(&self, lowered: &Lowered) -> String {
        let place = |(cpu, threads): (&String, usize)| {
            format!("{cpu} and {threads} thread{}", if threads == 1 { "" } else { "s" })
        };
        let (path, here) = (self.path.display(), place((&self.cpu, self.threads)));
        if self.schedules.is_empty() {
            let others: Vec<_> = self.available.iter().map(|(cpu, threads)| place((cpu, *threads))).collect();
            let only = if others.is_empty() { "" } else { ", only for " };
            return format!("{path} has no entries for {here}{only}{}", others.join("; "));
        }
        let (used, all) = (knobs(lowered), self.schedules.len());
        let used = self.schedules.keys().filter(|key| used.contains_key(key.as_str())).count();
        let skipped = if used < all { "; the others match no kernel of this model" } else { "" };
        format!("{path}: used {used} of the {all} entries for {here}{skipped}")
    }

    /// Makes the file say what `knobs` hold, in one step, and keeps every other entry. It is read
    /// again first, since another search may have added to it.
    pub(super) fn save<'a>(&self, knobs: impl IntoIterator<Item = &'a Knob>) -> Result<()> {
        let mut contents = Contents::read_or_new(&self.path)?;
        let mut changed = !self.path.exists();
        for knob in knobs {
            let is_own = |entry: &Entry| {
                (&entry.kernel, &entry.cpu, entry.threads) == (&knob.key, &self.cpu, self.threads)
            };
            let old = contents.entries.iter().find(|entry| is_own(entry)).map(|entry| &entry.schedule);
            let new = Some(&knob.value).filter(|value| **value != knob.default_value());
            if old != new && old != Some(&knob.value) {
                changed = true;
                contents.entries.retain(|entry| !is_own(entry));
                contents.entries.extend(new.map(|schedule| Entry {
                    kernel: knob.key.clone(),
                    cpu: self.cpu.clone(),
                    threads: self.threads,
                    description: knob.describe(),
                    schedule: schedule.clone(),
                    others: Map::new(),
                }));
            }
        }
        if !changed {
            return Ok(());
        }
        contents.entries.sort_by(|a, b| (&a.cpu, a.threads, &a.kernel).cmp(&(&b.cpu, b.threads, &b.kernel)));
        let text = serde_json::to_string_pretty(&contents).map_err(|why| Error::Internal(why.to_string()))?;
        // A link to a shared file stays a link.
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        Staging::write(&path, (text + "\n").as_bytes())
    }
}
