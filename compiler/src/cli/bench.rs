//! `olc bench`: a model's latency, and each kernel's time against the processor's limits.

use std::path::PathBuf;
use std::time::Duration;

use olc_passes::KernelReport;
use serde_json::{Value, json};

use super::flags::{ModelFlags, SessionFlags};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::{Table, abridged, counted, duration, or_dash, percent};
use super::{Verdict, check_distinct, say};
use crate::measure::{Kernel, Latency, Profile, Repeats};
use crate::output::Staging;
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
        let (options, inputs) = (meter.watch(&options), self.inputs.read(&model, self.session.seed)?);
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
        let (json, text) = benchmark.run(compiled, &inputs)?;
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

impl Benchmark<'_> {
    /// The results as JSON and as text. The latency is that of `compiled`, which comes from the model and
    /// the options. The kernels are timed in a second build, which differs only in calling each of them
    /// through the executor.
    pub fn run(self, compiled: Compiled, inputs: &[Tensor]) -> Result<(Value, String)> {
        let Self { model, mut options, repeats, meter, .. } = self;
        let mut session = meter.during(|| compiled.session(&self.session))?;
        let Latency { runs, least, median, p90 } = Latency::measure(&mut session, inputs, repeats)?;
        let (cpu, threads) = (compiled.target.name(), session.pool.executor().workers());
        drop((session, compiled));

        let mut json = json!({
            "cpu": cpu, "threads": threads, "runs": runs,
            "median_ms": median * 1e3, "p90_ms": p90 * 1e3, "min_ms": least * 1e3,
        });
        let ([middle, p90, least], threads) =
            ([median, p90, least].map(duration), counted(threads, "thread"));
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
            let report =
                Report { compiled: &compiled, kernels: &profile.kernels, processor, top: self.top, median };
            report.add_to(&mut json);
            text = format!("{}\n{}\n{text}", report.table(), report.totals());
        }
        Ok((json, text))
    }
}

struct Report<'a> {
    compiled: &'a Compiled,
    kernels: &'a [Kernel<'a>],
    processor: Processor,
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

    /// The model's GFLOP/s, and its share of the speed that it would have with every kernel at its limit.
    fn speed(&self) -> (f64, f64) {
        let least = self.sum(|kernel| Some(kernel.bound(&self.processor)?.0));
        (self.sum(|kernel| kernel.operations) / self.median / 1e9, least / self.median)
    }

    fn table(&self) -> Table {
        let headings =
            ["kernel", ">time", ">share", ">GFLOP/s", ">GB/s", ">limit", ">tasks", "nodes", "schedule"];
        let (mut table, total) = (Table::new(&headings), self.sum(|kernel| Some(kernel.seconds)));
        for kernel in self.listed() {
            let rate =
                |amount| or_dash(amount, |amount: f64| format!("{:.1}", amount / kernel.seconds / 1e9));
            // The rest of a symbol repeats the kind and the node.
            let symbol = kernel.report.symbol.strip_prefix(self.compiled.name()).unwrap_or_default();
            let number = symbol.split('_').nth(1).unwrap_or_default();
            table.row([
                format!("{number} {}", kernel.report.kind),
                duration(kernel.seconds),
                percent(kernel.seconds / total),
                rate(kernel.operations),
                rate(kernel.bytes),
                or_dash(kernel.bound(&self.processor), |(least, limit)| {
                    format!("{} {limit:4}", percent(least / kernel.seconds))
                }),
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
        let levels = self
            .processor
            .memory
            .iter()
            .map(|level| format!("{} {:.0}", level.name, level.gigabytes_per_second));
        let Processor { gflops: peak, int8_gops: int8, .. } = self.processor;
        let (levels, (gflops, share)) = (levels.collect::<Vec<_>>().join(", "), self.speed());
        let (kernels, time) =
            (counted(self.kernels.len(), "kernel"), duration(self.sum(|kernel| Some(kernel.seconds))));
        format!(
            "limits: FMA {peak:.0} GFLOP/s; int8 {int8:.0} GOP/s; {levels} GB/s\n{kernels} in {time}: {gflops:.1} GFLOP/s, {} of the limits",
            percent(share)
        )
    }

    fn add_to(&self, json: &mut Value) {
        let entry = |kernel: &Kernel| {
            let (mut entry, bound) =
                (self.compiled.kernel_json(kernel.report), kernel.bound(&self.processor));
            (entry["position"], entry["ms"]) = (json!(kernel.position), json!(kernel.seconds * 1e3));
            (entry["calls"], entry["tasks"]) = (json!(kernel.calls), json!(kernel.tasks));
            (entry["operations"], entry["bytes"]) = (json!(kernel.operations), json!(kernel.bytes));
            entry["limit"] = json!(bound.map(|(_, limit)| limit));
            entry["share_of_limit"] = json!(bound.map(|(least, _)| least / kernel.seconds));
            entry
        };
        let (gflops, share) = self.speed();
        (json["gflops"], json["share_of_limit"]) = (json!(gflops), json!(share));
        json["processor"] = json!(self.processor);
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
