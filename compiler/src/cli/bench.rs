//! `olc bench`: a model's latency, and each kernel's time against the processor's limits.

use std::path::PathBuf;
use std::time::Duration;

use olc_passes::KernelReport;
use serde_json::{Value, json};

use super::flags::{ModelFlags, SessionFlags, to_run_here};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::{Table, abridged, counted, duration, or_dash, percent};
use super::{Verdict, check_distinct, say};
use crate::measure::{Kernel, Latency, Profile, Repeats, Roofline};
use crate::staging::Staging;
use crate::{CompileOptions, Compiled, Model, Processor, Result, SessionOptions, Tensor};

/// Measure latency, and each kernel's time against the processor's limits
#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    inputs: InputFlags,
    /// How long to measure the latency, and again the kernels
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// Measure this many runs, however long they take
    #[arg(long, conflicts_with = "seconds", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Measure only the latency
    #[arg(long, conflicts_with_all = ["trace", "top"])]
    no_profile: bool,
    /// List only this many kernels, slowest first [default: all, as they run]
    #[arg(long, value_name = "COUNT")]
    top: Option<usize>,
    /// Write a timeline of one run, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    session: SessionFlags,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("it is not a time in seconds")
}

impl Bench {
    pub fn execute(self) -> Result<Verdict> {
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(Some(self.session.threads)))?;
        if let Some(path) = &self.trace {
            check_distinct(
                "--trace",
                path,
                self.model.files(&model).into_iter().chain(self.inputs.files(&model)),
            )?;
        }
        let options = meter.watch(&to_run_here(&model, options));
        let inputs = self.inputs.read(&model, self.session.seed)?;
        let compiled = meter.during(|| model.compile(&options))?;
        self.model.compile.report(&compiled, None);
        let benchmark = Benchmark {
            model: &model,
            options,
            session: self.session.options(),
            repeats: self.runs.map_or(Repeats::For(self.seconds), |runs| Repeats::Exactly(runs as usize)),
            profile: !self.no_profile,
            top: self.top,
            trace: self.trace,
            meter,
        };
        let Results { json, text } = benchmark.run(compiled, &inputs)?;
        say(if self.json { format!("{json:#}") } else { text }).map(|()| Verdict::Passed)
    }
}

/// What to measure, and how.
pub(super) struct Benchmark<'a> {
    pub model: &'a Model,
    pub options: CompileOptions,
    pub session: SessionOptions,
    pub repeats: Repeats,
    /// Whether to time each kernel too.
    pub profile: bool,
    pub top: Option<usize>,
    pub trace: Option<PathBuf>,
    pub meter: Meter,
}

/// The same measurements, for programs and for people.
pub(super) struct Results {
    pub json: Value,
    pub text: String,
}

impl Benchmark<'_> {
    /// The latency is that of `compiled`, which comes from the model and
    /// the options. The kernels are timed in a second build, which differs only in calling each of them
    /// through the executor.
    pub fn run(self, compiled: Compiled, inputs: &[Tensor]) -> Result<Results> {
        let Self { model, mut options, repeats, meter, .. } = self;
        let mut session = meter.during(|| compiled.session(&self.session))?;
        let Latency { runs, least, median, p90 } = Latency::measure(&mut session, inputs, repeats)?;
        let cpu = compiled.target.name();
        let threads = session.pool.executor().workers();
        drop((session, compiled));

        let mut json = json!({
            "cpu": cpu, "threads": threads, "runs": runs,
            "median_ms": median * 1e3, "p90_ms": p90 * 1e3, "min_ms": least * 1e3,
        });
        let [middle, p90, least] = [median, p90, least].map(duration);
        let threads = counted(threads, "thread");
        let mut text =
            format!("median {middle}, p90 {p90}, min {least} ({}, {cpu}, {threads})", counted(runs, "run"));
        if self.profile {
            options.profile = true;
            let compiled = meter.during(|| model.compile(&options))?;
            let mut session = meter.during(|| compiled.session(&self.session))?;
            let profile = Profile::measure(&compiled, &mut session, inputs, repeats)?;
            if let Some(path) = &self.trace {
                Staging::write(path, profile.trace(&mut session, inputs)?.to_string().as_bytes())?;
            }
            let processor = Processor::measure_on(&compiled.target, session.pool.executor(), false)?;
            let roofline = Roofline { processor, weight_bytes: profile.weight_bytes };
            let report =
                Report { compiled: &compiled, kernels: &profile.kernels, roofline, top: self.top, median };
            report.add_to(&mut json);
            text = format!("{}\n{}\n{text}", report.table(), report.totals());
        }
        Ok(Results { json, text })
    }
}

struct Report<'a> {
    compiled: &'a Compiled,
    kernels: &'a [Kernel<'a>],
    roofline: Roofline,
    top: Option<usize>,
    median: f64,
}

impl Report<'_> {
    fn listed(&self) -> Vec<&Kernel<'_>> {
        let mut listed: Vec<_> = self.kernels.iter().collect();
        if let Some(top) = self.top {
            listed.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
            listed.truncate(top);
        }
        listed
    }

    fn sum(&self, of: impl Fn(&Kernel) -> Option<f64>) -> f64 {
        self.kernels.iter().filter_map(of).fold(0.0, |sum, term| sum + term)
    }

    /// That of the kernels whose operations are known, in their share of the latency.
    fn gflops(&self) -> f64 {
        let counted = self.sum(|kernel| kernel.operations().map(|_| kernel.seconds));
        let seconds = self.median * counted / self.sum(|kernel| Some(kernel.seconds));
        if seconds > 0.0 { self.sum(|kernel| kernel.operations()) / seconds / 1e9 } else { 0.0 }
    }

    /// The share of all kernels' time that those with a limit take.
    fn limited_share(&self) -> f64 {
        let limited = self.sum(|kernel| self.roofline.share_of_limit(kernel).map(|_| kernel.seconds));
        limited / self.sum(|kernel| Some(kernel.seconds))
    }

    /// Their share of the speed that they would have at their limits, if there are any.
    fn share_of_limit(&self) -> Option<f64> {
        let least = self.sum(|kernel| Some(self.roofline.share_of_limit(kernel)? * kernel.seconds));
        (least > 0.0).then(|| (least / (self.limited_share() * self.median)).min(1.0))
    }

    fn table(&self) -> Table {
        let headings =
            ["kernel", ">time", ">share", ">GFLOP/s", ">GB/s", ">limit", ">tasks", "nodes", "schedule"];
        let mut table = Table::new(&headings);
        let total = self.sum(|kernel| Some(kernel.seconds));
        for kernel in self.listed() {
            let rate = |amount: Option<f64>| {
                or_dash(amount.and_then(|amount| kernel.rate(amount)), |rate| format!("{rate:.1}"))
            };
            // The rest of a symbol repeats the kind and the node.
            let symbol = kernel.report.symbol.strip_prefix(self.compiled.name()).unwrap_or_default();
            let number = symbol.split('_').nth(1).unwrap_or_default();
            table.row([
                format!("{number} {}", kernel.report.kind),
                duration(kernel.seconds),
                percent(kernel.seconds / total),
                rate(kernel.operations()),
                rate(Some(kernel.amounts.bytes)),
                or_dash(
                    self.roofline.bound(kernel).zip(self.roofline.share_of_limit(kernel)),
                    |(bound, share)| format!("{} {:4}", percent(share), bound.limit),
                ),
                if kernel.calls > 1 {
                    format!("{} x {}", kernel.calls, kernel.tasks)
                } else {
                    kernel.tasks.to_string()
                },
                nodes_text(self.compiled, kernel.report),
                schedule_text(kernel.report),
            ]);
        }
        table
    }

    fn totals(&self) -> String {
        let Processor { gflops: peak, int8_gops: int8, memory, .. } = &self.roofline.processor;
        let levels = memory.iter().map(|level| format!("{} {:.0}", level.name, level.gigabytes_per_second));
        let levels = levels.collect::<Vec<_>>().join(", ");
        let kernels = counted(self.kernels.len(), "kernel");
        let time = duration(self.sum(|kernel| Some(kernel.seconds)));
        let mut text = format!(
            "limits: FMA {peak:.0} GFLOP/s; int8 {int8:.0} GOP/s; {levels} GB/s\n{kernels} in {time}"
        );
        if let Some(share) = self.share_of_limit() {
            text += &format!(": {:.1} GFLOP/s, {} of the limits", self.gflops(), percent(share));
            if self.limited_share() < 1.0 {
                text += &format!(" in the {} of the time that has any", percent(self.limited_share()));
            }
        }
        text
    }

    fn add_to(&self, json: &mut Value) {
        let entry = |kernel: &Kernel| {
            let mut entry = self.compiled.kernel_json(kernel.report);
            let bound = self.roofline.bound(kernel);
            entry["position"] = json!(kernel.position);
            entry["ms"] = json!(kernel.seconds * 1e3);
            entry["calls"] = json!(kernel.calls);
            entry["tasks"] = json!(kernel.tasks);
            entry["operations"] = json!(kernel.operations());
            entry["bytes"] = json!(kernel.amounts.bytes);
            entry["limit"] = json!(bound.map(|bound| bound.limit));
            entry["share_of_limit"] = json!(self.roofline.share_of_limit(kernel));
            entry["least_ms"] = json!(bound.map(|bound| bound.seconds * 1e3));
            entry
        };
        json["gflops"] = json!(self.gflops());
        json["share_of_limit"] = json!(self.share_of_limit());
        json["processor"] = json!(self.roofline.processor);
        json["kernels"] = self.listed().into_iter().map(entry).collect();
    }
}

/// The first node's name, and the operators of all, as in `conv1 (Conv Add Relu)`.
fn nodes_text(compiled: &Compiled, kernel: &KernelReport) -> String {
    let (names, operators): (Vec<_>, Vec<_>) = compiled.nodes_of(kernel).unzip();
    names.first().map_or("-".into(), |name| format!("{name} ({})", abridged(&operators, 8)))
}

fn schedule_text(kernel: &KernelReport) -> String {
    let schedules: Vec<_> = kernel.schedules.iter().map(|knob| knob.value.as_str()).collect();
    if schedules.is_empty() { "-".into() } else { schedules.join(" | ") }
}
