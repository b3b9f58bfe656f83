//! The tuning file: versioned JSON with one entry for each kernel, processor and number of threads.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use olc_passes::{Knob, Lowered};
use olc_runtime::{Pool, PoolOptions};
use olc_targets::Target;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::staging::{FolderLock, Staging, destination, folder_of};
use crate::{CompileOptions, Error, Result};

const FORMAT: &str = "olc-tuning";
const VERSION: u64 = 1;

/// The text of schedules and algorithms, by key.
pub(crate) type Values = BTreeMap<String, String>;

/// Every knob of a program, by key.
pub(crate) fn knobs(lowered: &Lowered) -> BTreeMap<&str, &Knob> {
    let schedules = lowered.kernels.iter().flat_map(|kernel| &kernel.schedules);
    let all = lowered.algorithms.iter().chain(&lowered.groups).map(|(knob, _)| knob).chain(schedules);
    all.map(|knob| (knob.key.as_str(), knob)).collect()
}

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

impl Entry {
    /// What a file has one entry for, in the order in which it lists them.
    fn place(&self) -> (&String, usize, &String) {
        (&self.cpu, self.threads, &self.kernel)
    }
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

    /// Reads a file, and writes it again if it is new or `change` says so. Processes take turns at this.
    fn update(path: &Path, change: impl FnOnce(&mut Vec<Entry>) -> bool) -> Result<()> {
        // A link to a shared file stays a link, and the lock lies beside the file itself.
        let _turn = FolderLock::acquire(folder_of(&destination(path).map_err(Error::at(path))?));
        let mut contents = Self::read_or_new(path)?;
        if !change(&mut contents.entries) && path.exists() {
            return Ok(());
        }
        contents.entries.sort_by(|a, b| a.place().cmp(&b.place()));
        let text = serde_json::to_string_pretty(&contents).map_err(|why| Error::Internal(why.to_string()))?;
        let mut staging = Staging::default();
        staging.add(path, |file| {
            // Those who share the file must still be able to write it.
            if let Ok(old) = fs::metadata(path) {
                _ = file.as_file().set_permissions(old.permissions());
            }
            writeln!(file, "{text}").map_err(Error::at(path))
        })?;
        staging.commit()
    }
}

/// The entries of a file that are for one processor and number of threads.
pub(crate) struct Selection {
    path: PathBuf,
    pub(crate) cpu: String,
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
        let contents = Contents::read(path)?;
        let cpu = cpu_of(options)?;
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
    pub(crate) fn for_update(path: &Path, options: &CompileOptions, threads: usize) -> Result<Self> {
        Ok(Self::new(path, Contents::read_or_new(path)?, cpu_of(options)?, threads))
    }

    /// Says how many of the entries a program used, or why it used none.
    pub fn note(&self, lowered: &Lowered) -> String {
        let place = |(cpu, threads): (&String, usize)| {
            format!("{cpu} and {threads} thread{}", if threads == 1 { "" } else { "s" })
        };
        let path = self.path.display();
        let here = place((&self.cpu, self.threads));
        if self.schedules.is_empty() {
            let others: Vec<_> = self.available.iter().map(|(cpu, threads)| place((cpu, *threads))).collect();
            let only = if others.is_empty() { "" } else { ", only for " };
            return format!("{path} has no entries for {here}{only}{}", others.join("; "));
        }
        let used = knobs(lowered);
        let all = self.schedules.len();
        let used = self.schedules.keys().filter(|key| used.contains_key(key.as_str())).count();
        let skipped = if used < all { "; the others match no kernel of this model" } else { "" };
        format!("{path}: used {used} of the {all} entries for {here}{skipped}")
    }

    /// Makes the file say what `knobs` hold, and keeps every other entry.
    ///
    /// A kernel for which this search has found nothing new keeps what another search has saved for it meanwhile.
    pub(crate) fn save<'a>(&mut self, knobs: impl IntoIterator<Item = &'a Knob>) -> Result<()> {
        let mut saved = self.schedules.clone();
        Contents::update(&self.path, |entries| {
            let mut changed = false;
            for knob in knobs {
                let is_own = |entry: &Entry| entry.place() == (&self.cpu, self.threads, &knob.key);
                let old = entries.iter().find(|entry| is_own(entry)).map(|entry| &entry.schedule);
                let new = Some(&knob.value).filter(|value| **value != knob.default_value());
                let is_news = saved.get(&knob.key) != new;
                if (is_news || old.is_none()) && old != new && old != Some(&knob.value) {
                    changed = true;
                    entries.retain(|entry| !is_own(entry));
                    entries.extend(new.map(|schedule| Entry {
                        kernel: knob.key.clone(),
                        cpu: self.cpu.clone(),
                        threads: self.threads,
                        description: knob.describe(),
                        schedule: schedule.clone(),
                        others: Map::new(),
                    }));
                }
                match new {
                    Some(schedule) => saved.insert(knob.key.clone(), schedule.clone()),
                    None => saved.remove(&knob.key),
                };
            }
            changed
        })?;
        self.schedules = saved;
        Ok(())
    }
}

/// How many entries a file has after a merge, and how many of them are new.
#[derive(Default)]
pub(crate) struct Merged {
    pub total: usize,
    pub added: usize,
    pub replaced: usize,
}

/// Adds the entries of `files` to `target`. Of those for one kernel, processor and number of threads, the last wins.
pub(crate) fn merge(target: &Path, files: &[PathBuf]) -> Result<Merged> {
    let files = files.iter().map(|path| Contents::read(path)).collect::<Result<Vec<_>>>()?;
    let mut merged = Merged::default();
    Contents::update(target, |entries| {
        let placed = |entry: Entry| ((entry.cpu.clone(), entry.threads, entry.kernel.clone()), entry);
        let mut all: BTreeMap<_, _> = entries.drain(..).map(placed).collect();
        let incoming: BTreeMap<_, _> = files.into_iter().flat_map(|file| file.entries).map(placed).collect();
        for (place, entry) in incoming {
            match all.get(&place) {
                Some(old) if old.schedule == entry.schedule => continue,
                Some(_) => merged.replaced += 1,
                None => merged.added += 1,
            }
            all.insert(place, entry);
        }
        entries.extend(all.into_values());
        merged.total = entries.len();
        merged.added + merged.replaced > 0
    })?;
    Ok(merged)
}
