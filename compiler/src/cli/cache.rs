//! `olc cache`: shows and empties the cache of compiled models.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::table::{Table, counted, or_dash, size};
use super::{Verdict, say};
use crate::cache::{self, Entry};
use crate::{Error, Result};

/// List or clear the compiled models that Python's sessions have cached
///
/// OLC_CACHE names the folder, or turns the cache off with `off`. OLC_CACHE_MB sets its limit.
#[derive(clap::Args)]
pub struct Cache {
    /// What to do
    #[arg(value_enum, default_value = "list")]
    action: Action,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Show each entry, from the one that was used last
    List,
    /// Remove every entry, and no other file
    Clear,
}

impl Cache {
    pub fn execute(self) -> Result<Verdict> {
        let Some(cache) = cache::Cache::of_user()? else {
            let nothing = json!({"folder": null, "limit_bytes": 0, "entries": []});
            say(if self.json { format!("{nothing:#}") } else { "the cache is off".into() })?;
            return Ok(Verdict::Passed);
        };
        let folder = cache.folder.display();
        let entries = cache.entries().map_err(Error::at(&cache.folder))?;
        if self.action == Action::Clear {
            cache.shrink_to(0).map_err(Error::at(&cache.folder))?;
        }
        let total = size(entries.iter().map(|entry| entry.bytes as usize).sum());
        let models = counted(entries.len(), "model");
        say(match self.action {
            _ if self.json => {
                let entries = Value::from_iter(entries.iter().map(to_json));
                format!(
                    "{:#}",
                    json!({"folder": folder.to_string(), "limit_bytes": cache.limit, "entries": entries})
                )
            }
            Action::Clear => format!("removed {models}, {total}, from {folder}"),
            Action::List => {
                let summary = format!("{folder} holds {models}: {total} of {}", size(cache.limit as usize));
                if entries.is_empty() { summary } else { format!("{}\n{summary}", table(&entries)) }
            }
        })?;
        Ok(Verdict::Passed)
    }
}

fn to_json(entry: &Entry) -> Value {
    let label = entry.label();
    let label = label.as_ref();
    json!({
        "file": entry.path.display().to_string(),
        "bytes": entry.bytes,
        "last_used": entry.last_used.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "model": label.map(|label| &label.model),
        "cpu": label.map(|label| &label.cpu),
        "version": label.map(|label| &label.version),
    })
}

fn table(entries: &[Entry]) -> Table {
    let mut table = Table::new(&["model", "cpu", "olc", ">size", ">last used"]);
    for entry in entries {
        let label = entry.label();
        let label = label.as_ref();
        table.row([
            label.map_or("(damaged)".into(), |label| label.model.clone()),
            or_dash(label, |label| label.cpu.clone()),
            or_dash(label, |label| label.version.clone()),
            size(entry.bytes as usize),
            ago(entry.last_used.elapsed().unwrap_or_default().as_secs()),
        ]);
    }
    table
}

fn ago(seconds: u64) -> String {
    const UNITS: [(u64, &str); 3] = [(24 * 60 * 60, "day"), (60 * 60, "hour"), (60, "minute")];
    match UNITS.into_iter().find(|&(length, _)| seconds >= length) {
        Some((length, unit)) => format!("{} ago", counted((seconds / length) as usize, unit)),
        None => "just now".into(),
    }
}
