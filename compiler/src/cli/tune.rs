//! `olc tune`: searches for faster schedules, and keeps them in a file.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use olc_passes::Knob;
use serde_json::{Value, json};

use super::bench::seconds;
use super::flags::{ModelFlags, SessionFlags};
use super::inputs::InputFlags;
use super::table::{Table, counted, duration};
use super::{Verdict, note, say};
use crate::{Error, Result, TuneOptions, TuneProgress, Tuned};

/// Search for faster schedules on this machine, and keep them in a file for --tuning
///
/// The file is that of --tuning, or else the model's stem and .tuning.json in the current folder.
/// Ctrl-C ends the search early, and keeps its gains.
#[derive(clap::Args)]
pub struct Tune {
    /// About how long to take
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    budget: Duration,
    /// Test the search: start from deliberately slow schedules, without the cost model's, and save nothing
    #[arg(long, conflicts_with = "tuning")]
    from_naive: bool,
    /// Print JSON, with the key and the schedule of every kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Tune {
    pub fn execute(self) -> Result<Verdict> {
        let (model, mut options) = self.model.open(Some(self.session.threads))?;
        let stem = self.model.path.file_stem().unwrap_or_default().to_string_lossy();
        let file =
            options.tuning.get_or_insert_with(|| format!("{stem}.tuning.json").into()).display().to_string();
        let inputs = self.inputs.read(&model, self.session.seed)?;
        let mut search = TuneOptions::new().budget(self.budget).session(self.session.options());
        search.from_naive = self.from_naive;

        let interrupted = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGINT, interrupted.clone())
            .map_err(|error| Error::Internal(format!("cannot handle Ctrl-C: {error}")))?;
        // A log gets about ten lines, and a terminal one every second.
        let interval = if io::stderr().is_terminal() { Duration::from_secs(1) } else { self.budget / 10 };
        let mut next = Duration::ZERO;
        let tuned = model.tune(&inputs, &options, &search, |progress| {
            let &TuneProgress { elapsed, candidates, speedup } = progress;
            if elapsed >= next {
                next = elapsed.saturating_add(interval);
                let elapsed = elapsed.as_secs_f64();
                let budget = self.budget.as_secs_f64();
                let candidates = counted(candidates, "candidate");
                note(format_args!(
                    "{elapsed:5.1} of {budget} s: {candidates}, up to {speedup:.2} times as fast"
                ));
            }
            if !interrupted.load(Ordering::Relaxed) {
                return ControlFlow::Continue(());
            }
            note("interrupted: confirming and saving the gains so far");
            ControlFlow::Break(())
        })?;
        tuned.rejected.iter().for_each(|why| note(format_args!("note: rejected {why}")));
        let file = (!self.from_naive).then_some(file);
        say(if self.json { format!("{:#}", to_json(&tuned, file)) } else { summary(&tuned, file) })?;
        Ok(if interrupted.load(Ordering::Relaxed) { Verdict::Interrupted } else { Verdict::Passed })
    }
}

fn to_json(tuned: &Tuned, file: Option<String>) -> Value {
    let entry = |knob: &Knob| json!({"kernel": knob.key, "description": knob.describe(), "schedule": knob.value, "default": knob.default_value()});
    let (groups, kernels): (Vec<&Knob>, Vec<&Knob>) = tuned.knobs.iter().partition(|knob| knob.is_group());
    let [groups, kernels] = [groups, kernels].map(|knobs| Value::from_iter(knobs.into_iter().map(entry)));
    json!({
        "file": file, "cpu": tuned.cpu, "threads": tuned.threads,
        "default_ms": tuned.default.as_secs_f64() * 1e3, "tuned_ms": tuned.tuned.as_secs_f64() * 1e3,
        "candidates": tuned.candidates, "rejected": tuned.rejected, "kernels": kernels, "groups": groups,
    })
}

/// Shows each change beside the cost model's choice.
fn summary(tuned: &Tuned, file: Option<String>) -> String {
    let changed: Vec<_> = tuned.knobs.iter().filter(|knob| knob.value != knob.default_value()).collect();
    let mut table = Table::new(&["kernel", "", ""]);
    for knob in &changed {
        table.row([knob.key.clone(), String::new(), knob.describe()]);
        table.row([String::new(), "default".into(), knob.default_value()]);
        table.row([String::new(), "tuned".into(), knob.value.clone()]);
    }
    let [default, new] = [tuned.default, tuned.tuned].map(|time| time.as_secs_f64());
    let outcome = match file {
        None => "nothing is saved".into(),
        Some(file) if changed.is_empty() => {
            format!("nothing was clearly faster than the default, so {file} has no entry for this model")
        }
        Some(file) => {
            format!("{file} has {} for this model; use it with --tuning", counted(changed.len(), "schedule"))
        }
    };
    format!(
        "{}default {}, tuned {}: {:.3} times as fast ({}, {}, {})\n{outcome}",
        if changed.is_empty() { String::new() } else { format!("{table}\n") },
        duration(default),
        duration(new),
        default / new,
        counted(tuned.candidates, "candidate"),
        tuned.cpu,
        counted(tuned.threads, "thread"),
    )
}
