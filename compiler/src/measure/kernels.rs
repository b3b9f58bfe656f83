//! A model's latency, and where its time goes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use olc_ir::{Atom, Expr};
use olc_passes::KernelReport;
use serde_json::{Value, json};

use super::Processor;
use super::timeline::{self, Part, Span};
use crate::{Compiled, Result, Session, Tensor};

/// How often to run.
#[derive(Clone, Copy)]
pub(crate) enum Repeats {
    Exactly(usize),
    /// But at least a few times, and not so often that the samples fill memory.
    For(Duration),
}

impl Repeats {
    /// Calls `run` to warm caches and grow buffers, and then for each sample.
    fn sample<T>(self, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let (least, most, time) = match self {
            Self::Exactly(runs) => (runs, runs, Duration::ZERO),
            Self::For(time) => (5, 100_000, time),
        };
        let mut repeat = |least, time| {
            let (start, mut samples) = (Instant::now(), Vec::new());
            while samples.len() < least || (samples.len() < most && start.elapsed() < time) {
                samples.push(run()?);
            }
            Ok(samples)
        };
        repeat(2, time / 10)?;
        repeat(least, time)
    }
}

/// The sample that `percent` of all are at or below.
fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.select_nth_unstable((samples.len() * percent).div_ceil(100).max(1) - 1).1.as_secs_f64()
}

/// The time of a whole run, in seconds.
pub(crate) struct Latency {
    pub runs: usize,
    pub least: f64,
    pub median: f64,
    pub p90: f64,
}

impl Latency {
    pub fn measure(session: &mut Session, inputs: &[Tensor], repeats: Repeats) -> Result<Self> {
        session.interface.bind(inputs)?;
        let inputs: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
        let mut samples = repeats.sample(|| {
            let start = Instant::now();
            session.runner.run(&inputs, session.pool.executor()).map(|_| start.elapsed())
        })?;
        let [least, median, p90] = [0, 50, 90].map(|percent| percentile(&mut samples, percent));
        Ok(Self { runs: samples.len(), least, median, p90 })
    }
}

/// What one kernel did in a run, over all its calls.
pub(crate) struct Kernel<'a> {
    /// In [`Lowered::kernels`](olc_passes::Lowered::kernels).
    pub position: usize,
    pub report: &'a KernelReport,
    pub calls: usize,
    /// Those of its widest call.
    pub tasks: usize,
    /// The median over the runs.
    pub seconds: f64,
    /// Unknown where computed data decides a size.
    pub operations: Option<f64>,
    pub bytes: Option<f64>,
    /// Those of the operations that are in products of bytes, and those on `f64`.
    byte_operations: f64,
    double_operations: f64,
    /// The constants of one call, and those that a whole run reads.
    weight_bytes: f64,
    model_weight_bytes: f64,
}

impl Kernel<'_> {
    /// The least time that the processor allows, and the limit that sets it.
    ///
    /// Weights come from the nearest level that can keep all of the model's from one run to the next,
    /// and other data from the nearest that holds the kernel's own. Products of bytes run at their own
    /// peak, `f64` at half that of `f32`, and the rest of the arithmetic at all of it.
    pub fn bound(&self, processor: &Processor) -> Option<(f64, &'static str)> {
        let (operations, bytes) = self.operations.zip(self.bytes)?;
        let (weights, all_weights) = (self.weight_bytes, self.model_weight_bytes);
        let reading = |bytes: f64, resident| {
            let level = processor.level_for(resident);
            (bytes / level.gigabytes_per_second / 1e9, level.name)
        };
        let floats = (operations - self.byte_operations + self.double_operations) / processor.gflops / 1e9;
        let integers = self.byte_operations / processor.int8_gops / 1e9;
        let limits = [
            reading(bytes, (bytes - weights) / self.calls as f64),
            reading(weights, all_weights),
            (floats + integers, if integers > floats { "int8" } else { "FMA" }),
        ];
        limits.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// The kernels that ran, in the program's order.
pub(crate) struct Profile<'a> {
    compiled: &'a Compiled,
    pub kernels: Vec<Kernel<'a>>,
}

impl<'a> Profile<'a> {
    /// `session` must come from `compiled`, and that from options with `profile` set.
    pub fn measure(
        compiled: &'a Compiled,
        session: &mut Session,
        inputs: &[Tensor],
        repeats: Repeats,
    ) -> Result<Self> {
        let (reports, sizes) = (&compiled.lowered.kernels, session.interface.bind(inputs)?);
        let inputs: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
        let mut last = Vec::new();
        let runs = repeats.sample(|| {
            last = timeline::run(&mut session.runner, &inputs, session.pool.executor(), false)?;
            let mut times = vec![Duration::ZERO; reports.len()];
            last.iter().for_each(|span| times[span.kernel] += span.end - span.start);
            Ok(times)
        })?;
        let mut counts = vec![(0, 0); reports.len()];
        for span in last {
            if let (Part::Call { tasks }, (calls, widest)) = (span.part, &mut counts[span.kernel]) {
                (*calls, *widest) = (*calls + 1, tasks.max(*widest));
            }
        }
        let kernels = reports.iter().zip(counts).enumerate().map(|(position, (report, (calls, tasks)))| {
            let total = |each| evaluate(each, &sizes).map(|each| each * calls as f64);
            let seconds = percentile(&mut runs.iter().map(|times| times[position]).collect::<Vec<_>>(), 50);
            Kernel {
                position,
                report,
                calls,
                tasks,
                seconds,
                operations: total(&report.operations),
                bytes: total(&report.bytes),
                byte_operations: total(&report.byte_operations).unwrap_or(0.0),
                double_operations: total(&report.double_operations).unwrap_or(0.0),
                weight_bytes: evaluate(&report.weight_bytes.at_most(&report.bytes), &sizes).unwrap_or(0.0),
                model_weight_bytes: 0.0,
            }
        });
        let mut kernels: Vec<_> = kernels.filter(|kernel| kernel.calls > 0).collect();
        let read: f64 = kernels.iter().map(|kernel| kernel.weight_bytes).sum();
        let distinct = read.min(compiled.lowered.weights.size as f64);
        kernels.iter_mut().for_each(|kernel| kernel.model_weight_bytes = distinct);
        Ok(Self { compiled, kernels })
    }

    /// One more run in Chrome's trace format: a track of kernels, and one of tasks for each thread.
    pub fn trace(&self, session: &mut Session, inputs: &[Tensor]) -> Result<Value> {
        let inputs: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
        let spans = timeline::run(&mut session.runner, &inputs, session.pool.executor(), true)?;
        let threads = (0..session.pool.executor().workers()).map(|worker| format!("thread {worker}"));
        let track = |(tid, name): (usize, String)| json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": tid + 1, "args": {"name": name}});
        let tracks = ["kernels".into()].into_iter().chain(threads).enumerate().map(track);
        let events = spans.into_iter().map(|Span { kernel, start, end, part }| {
            let report = &self.compiled.lowered.kernels[kernel];
            let (tid, args) = match part {
                Part::Call { .. } => (1, self.compiled.kernel_json(report)),
                Part::Task { worker } => (worker + 2, json!({})),
            };
            let [ts, dur] = [start, end - start].map(|time| time.as_nanos() as f64 / 1e3);
            json!({"ph": "X", "name": report.symbol, "pid": 1, "tid": tid, "ts": ts, "dur": dur, "args": args})
        });
        Ok(json!({"displayTimeUnit": "ns", "traceEvents": Value::from_iter(tracks.chain(events))}))
    }
}

/// The value of `expr`, if the inputs' shapes decide it.
pub(crate) fn evaluate(expr: &Expr, sizes: &HashMap<u32, usize>) -> Option<f64> {
    let size = |atom: &Atom| if let Atom::Sym(sym) = atom { sizes.get(&sym.id) } else { None };
    Some(expr.substitute(&mut |atom| size(atom).map(|&size| Expr::from(size as i64))).as_const()? as f64)
}

impl Compiled {
    /// The names and operators of the ONNX nodes that a kernel carries out.
    pub(crate) fn nodes_of(&self, kernel: &KernelReport) -> impl Iterator<Item = (&str, &str)> {
        let sources = kernel.sources.iter().map(|&source| &self.lowered.graph.sources[source]);
        sources.map(|source| (source.name.as_str(), source.operator.as_str()))
    }

    /// What is known of a kernel without running it.
    pub(crate) fn kernel_json(&self, kernel: &KernelReport) -> Value {
        let nodes = self.nodes_of(kernel).map(|(name, operator)| json!({"name": name, "operator": operator}));
        let schedules = kernel.schedules.iter().map(|knob| knob.value.as_str());
        json!({"symbol": kernel.symbol, "kind": kernel.kind, "nodes": Value::from_iter(nodes), "schedules": Value::from_iter(schedules)})
    }
}
