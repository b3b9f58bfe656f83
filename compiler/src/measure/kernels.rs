//! A model's latency, and where its time goes.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use olc_ir::{Atom, Expr};
use olc_passes::KernelReport;
use olc_passes::workload::Amounts;
use serde_json::{Value, json};

use super::timeline::{self, Part, SizedCall, Span};
use crate::{Compiled, Result, Session, Tensor};

/// Of the runs that fill a given time.
const LEAST_RUNS: usize = 5;
const MOST_RUNS: usize = 100_000;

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
        let runs = match self {
            Self::Exactly(runs) => runs..=runs,
            Self::For(_) => LEAST_RUNS..=MOST_RUNS,
        };
        let time = if let Self::For(time) = self { time } else { Duration::ZERO };
        let mut repeat = |least, time| {
            let start = Instant::now();
            let mut samples = Vec::new();
            while samples.len() < least || (samples.len() < *runs.end() && start.elapsed() < time) {
                samples.push(run()?);
            }
            Ok(samples)
        };
        repeat(2, time / 10)?;
        repeat(*runs.start(), time)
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
    /// At the sizes that each call had.
    pub amounts: Amounts,
}

impl Kernel<'_> {
    pub fn operations(&self) -> Option<f64> {
        self.amounts.operations.map(|operations| operations.all)
    }

    /// Billions of `amount` in a second, unless there is none or its time is too short to measure.
    pub fn rate(&self, amount: f64) -> Option<f64> {
        (amount > 0.0 && self.seconds > 0.0).then(|| amount / self.seconds / 1e9)
    }
}

/// The kernels that ran, in the program's order.
pub(crate) struct Profile<'a> {
    compiled: &'a Compiled,
    pub kernels: Vec<Kernel<'a>>,
    /// The constants that a whole run reads.
    pub weight_bytes: f64,
}

impl<'a> Profile<'a> {
    /// `session` must come from `compiled`, and that from options with `profile` set.
    pub fn measure(
        compiled: &'a Compiled,
        session: &mut Session,
        inputs: &[Tensor],
        repeats: Repeats,
    ) -> Result<Self> {
        let reports = &compiled.lowered.kernels;
        session.interface.bind(inputs)?;
        let inputs: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
        let runs = repeats.sample(|| {
            let spans = timeline::run(&mut session.runner, &inputs, session.pool.executor(), false)?;
            let mut times = vec![Duration::ZERO; reports.len()];
            spans.iter().for_each(|span| times[span.kernel] += span.end - span.start);
            Ok(times)
        })?;

        let plan = &compiled.lowered.planned.plan;
        let planned = plan.kernels();
        let mut kernels = BTreeMap::<usize, Kernel>::new();
        for call in timeline::calls(&mut session.runner, &inputs, session.pool.executor(), plan)? {
            let SizedCall { kernel: position, tasks, sizes } = call;
            let amounts = Amounts::of(&plan.buffers, planned[position], &sizes);
            let again = |kernel: &mut Kernel| {
                kernel.calls += 1;
                kernel.tasks = tasks.max(kernel.tasks);
                kernel.amounts = kernel.amounts.and(amounts);
            };
            kernels.entry(position).and_modify(again).or_insert_with(|| {
                let seconds =
                    percentile(&mut runs.iter().map(|times| times[position]).collect::<Vec<_>>(), 50);
                Kernel { position, report: &reports[position], calls: 1, tasks, seconds, amounts }
            });
        }
        let kernels: Vec<Kernel> = kernels.into_values().collect();
        let read: f64 = kernels.iter().map(|kernel| kernel.amounts.weight_bytes).sum();
        Ok(Self { compiled, kernels, weight_bytes: read.min(compiled.lowered.weights.size as f64) })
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
            let tid = if let Part::Task { worker } = part { worker + 2 } else { 1 };
            let args = if let Part::Call = part { self.compiled.kernel_json(report) } else { json!({}) };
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
