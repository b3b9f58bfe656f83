//! Builds a model with given schedules, checks its outputs, and times it against another build.

use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant};

use olc_ir::graph::ConstantCache;
use olc_passes::Lowered;
use olc_runtime::{Input, Pool};

use super::Values;
use super::timing::Turns;
use crate::guard::guarded;
use crate::measure::timeline;
use crate::session::Runner;
use crate::{CompileOptions, Error, Model, Result, SessionOptions, Tensor, check};

/// A turn repeats runs for this long, so that the clock's own cost does not show.
const TURN: Duration = Duration::from_millis(2);
/// A run this long refills the caches by itself, and needs no run before it to warm them.
const LONG_RUN: Duration = Duration::from_millis(20);
/// How many models' worth of packed weights are kept between builds.
const KEPT_WEIGHTS: usize = 4;

/// A model in executable memory.
pub struct Build {
    pub values: Values,
    pub lowered: Lowered,
    runner: Runner,
    /// Whether it reports each kernel's time.
    profiled: bool,
}

/// What all the builds of one search share.
pub struct Bench<'a> {
    model: &'a Model,
    options: CompileOptions,
    session: &'a SessionOptions,
    inputs: &'a [Tensor],
    /// One pool runs every build, so that none is slowed by another's spinning threads.
    pool: Pool,
    packed: ConstantCache,
    /// The outputs of the first build, which every later one must give.
    expected: Option<Vec<Tensor>>,
    /// How long the last build took.
    pub build_time: Duration,
}

struct CachedWeights<'a>(&'a olc_passes::Weights, RefCell<&'a mut ConstantCache>);

impl olc_targets::Weights for CachedWeights<'_> {
    fn size(&self) -> usize {
        self.0.size
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.0.write_with(out, |constant| self.1.borrow_mut().tensor(constant))
    }
}

impl<'a> Bench<'a> {
    pub fn new(
        model: &'a Model,
        options: &CompileOptions,
        session: &'a SessionOptions,
        inputs: &'a [Tensor],
    ) -> Self {
        let options = options.clone();
        let pool = Pool::with(session.pool.clone());
        let packed = Default::default();
        Self { model, options, session, inputs, pool, packed, expected: None, build_time: Duration::ZERO }
    }

    pub fn threads(&self) -> usize {
        self.pool.executor().workers()
    }

    fn inputs(&self) -> Vec<Input<'a>> {
        self.inputs.iter().map(Tensor::as_input).collect()
    }

    /// Compiles the model and runs it once. Outputs that differ from the first build's are an error.
    pub fn build(&mut self, values: Values, profiled: bool) -> Result<Build> {
        let start = Instant::now();
        self.options.profile = profiled;
        self.options.lists_groups = true;
        let compiled = self.model.compile_with(&self.options, values.clone())?;
        let weights = &compiled.lowered.weights;
        let packed = &mut self.packed;
        let mut runner = guarded(|| compiled.runner(&CachedWeights(weights, packed.into()), self.session))?;
        self.packed.trim(KEPT_WEIGHTS * weights.size);
        let outputs = runner.run(&self.inputs(), self.pool.executor())?;
        let outputs = outputs.iter().map(Tensor::from_output).collect::<Result<Vec<_>>>()?;
        let expected = self.expected.get_or_insert_with(|| outputs.clone());
        for (port, (got, expected)) in self.model.outputs().iter().zip(outputs.iter().zip(&*expected)) {
            if let Some(problem) = check::mismatch(got, expected) {
                return Err(Error::Run(format!(
                    "output \"{}\" differs from the default's: {problem}",
                    port.name
                )));
            }
        }
        self.build_time = start.elapsed();
        Ok(Build { values, lowered: compiled.lowered, runner, profiled })
    }

    /// The least seconds of each kernel over one turn, or of the whole run if the build is not profiled.
    pub fn turn(&self, build: &mut Build) -> Result<Vec<f64>> {
        let inputs = self.inputs();
        let executor = self.pool.executor();
        let mut run = || -> Result<Vec<f64>> {
            let start = Instant::now();
            if !build.profiled {
                build.runner.run(&inputs, executor)?;
                return Ok(vec![start.elapsed().as_secs_f64()]);
            }
            let mut times = vec![0.0; build.lowered.kernels.len()];
            for span in timeline::run(&mut build.runner, &inputs, executor, false)? {
                times[span.kernel] += (span.end - span.start).as_secs_f64();
            }
            Ok(times)
        };
        let start = Instant::now();
        let mut least = run()?;
        let mut cold = start.elapsed() < LONG_RUN;
        while std::mem::take(&mut cold) || start.elapsed() < TURN {
            least.iter_mut().zip(run()?).for_each(|(least, time)| *least = least.min(time));
        }
        Ok(least)
    }

    /// Times two builds in turns, for `time` and at least `count` turns each. Who goes first alternates.
    pub fn alternate(
        &self,
        builds: [&mut Build; 2],
        count: usize,
        time: Duration,
    ) -> Result<Vec<[Vec<f64>; 2]>> {
        let start = Instant::now();
        let mut turns = Vec::new();
        while turns.len() < count || start.elapsed() < time {
            let mut times = [Vec::new(), Vec::new()];
            for side in [turns.len() % 2, 1 - turns.len() % 2] {
                times[side] = self.turn(builds[side])?;
            }
            turns.push(times);
        }
        Ok(turns)
    }

    /// Times whole runs of the code that `olc compile` would write. A rout ends it early.
    pub fn race(&self, [old, new]: [&mut Build; 2], time: Duration) -> Result<Turns> {
        let start = Instant::now();
        let mut turns = Turns::default();
        for count in [Turns::FEW, Turns::CONVINCING - Turns::FEW] {
            let left = if turns.0.is_empty() { Duration::ZERO } else { time.saturating_sub(start.elapsed()) };
            let more = self.alternate([&mut *old, &mut *new], count, left)?;
            turns.0.extend(more.into_iter().map(|times| times.map(|time| time[0])));
            if turns.is_rout() {
                break;
            }
        }
        Ok(turns)
    }
}
