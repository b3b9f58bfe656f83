//! Searches for a model's fastest algorithms, groups and schedules on this machine, and keeps them in a file.
//!
//! The search itself trusts quick, noisy times. Nothing reaches the file until it has clearly won twice
//! more: kernel by kernel, and then as a whole model. Only a rout skips the first.

mod beam;
mod bench;
mod search;
mod sites;
mod timing;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bench::{Bench, Build};
use olc_passes::{Knob, Lowered};
use search::Search;
use sites::Phase;
pub(crate) use sites::packs;
use timing::Turns;

use crate::compile::tuning_file::{Selection, Values, knobs};
use crate::guard::guarded;
use crate::{CompileOptions, Error, Model, Result, SessionOptions, Tensor};

/// The least gain in a whole run that is kept.
const MARGIN: f64 = 0.01;
/// The shares of the budget after which no further algorithm, and no further group, is tried.
const ALGORITHM_SHARE: f64 = 0.25;
const GROUP_SHARE: f64 = 0.45;
/// How often gains are confirmed and saved during a long search.
const CHECKPOINT: Duration = Duration::from_secs(60);

fn is_default(lowered: &Lowered) -> bool {
    knobs(lowered).values().all(|knob| knob.value == knob.default_value())
}

/// How to [tune](Model::tune).
#[derive(Clone, Debug)]
pub struct TuneOptions {
    budget: Duration,
    session: SessionOptions,
    /// Tests the search: it starts from slow schedules, never gets the cost model's, and saves nothing.
    pub(crate) from_naive: bool,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { budget: Duration::from_secs(60), session: SessionOptions::new(), from_naive: false }
    }
}

impl TuneOptions {
    /// A minute, for one thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// About how long to take. The first build and the final checks are done however short it is.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// How the model will be run. The results are filed under its number of threads.
    pub fn session(self, session: SessionOptions) -> Self {
        Self { session, ..self }
    }
}

/// How far a search has got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneProgress {
    /// The time since it began.
    pub elapsed: Duration,
    /// How many candidates have been timed.
    pub candidates: usize,
    /// The gain so far over where it began: an estimate, not yet confirmed, that errs on the high side.
    pub speedup: f64,
}

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The time of a run with the cost model's schedules.
    pub default: Duration,
    /// The time of a run with the tuning file's, measured in turns with the other.
    pub tuned: Duration,
    /// How many candidates were timed.
    pub candidates: usize,
    /// Each candidate that could not be built or gave other outputs, and why.
    pub rejected: Vec<String>,
    pub(crate) cpu: String,
    pub(crate) threads: usize,
    pub(crate) knobs: Vec<Knob>,
}

struct Tuner<'a> {
    bench: Bench<'a>,
    options: &'a TuneOptions,
    file: Selection,
    /// The fastest build that has been confirmed, as `olc compile` would write it.
    kept: Build,
    start: Instant,
    progress: &'a mut dyn FnMut(&TuneProgress) -> ControlFlow<()>,
    stopped: bool,
    so_far: TuneProgress,
    rejected: Vec<String>,
}

impl Model {
    /// Times other algorithms, groups and schedules on `inputs`, and updates the
    /// [tuning file](CompileOptions::tuning) that `compile` names with those that are clearly faster.
    ///
    /// `progress` is called after each round. If it breaks, the gains so far are confirmed and saved.
    ///
    /// ```
    /// use std::{ops::ControlFlow, time::Duration};
    /// use olc::{CompileOptions, LoadOptions, Model, Tensor, TuneOptions};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/digits.onnx");
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let folder = folder.path();
    /// let model = Model::load_with(path, &LoadOptions::new().dim("batch", 1))?;
    /// let options = CompileOptions::new().tuning(folder.join("digits.tuning.json"));
    /// let inputs = [Tensor::new(&[1, 64], &[0.5_f32; 64])?];
    /// let search = TuneOptions::new().budget(Duration::from_millis(500));
    /// model.tune(&inputs, &options, &search, |_| ControlFlow::Continue(()))?;
    /// model.compile(&options)?.write(folder.join("digits.o"))?;
    /// # Ok::<(), olc::Error>(())
    /// ```
    pub fn tune(
        &self,
        inputs: &[Tensor],
        compile: &CompileOptions,
        options: &TuneOptions,
        mut progress: impl FnMut(&TuneProgress) -> ControlFlow<()> + Send,
    ) -> Result<Tuned> {
        let unnamed = || {
            Error::InvalidOption("tuning needs a file\n  help: name one with CompileOptions::tuning".into())
        };
        let compile = &self.with_defaults(compile);
        let path = compile.tuning.as_deref().ok_or_else(unnamed)?;
        let start = Instant::now();
        self.interface.bind(inputs)?;
        guarded(|| {
            let mut bench = Bench::new(self, compile, &options.session, inputs);
            let file = Selection::for_update(path, compile, bench.threads())?;
            let kept = bench.build(Values::new(), false)?;
            let so_far = TuneProgress { elapsed: Duration::ZERO, candidates: 0, speedup: 1.0 };
            let progress = &mut progress;
            let rejected = Vec::new();
            Tuner { bench, options, file, kept, start, progress, stopped: false, so_far, rejected }.run()
        })
    }
}

impl Tuner<'_> {
    /// How long each comparison that decides something lasts.
    fn race_time(&self) -> Duration {
        let most = Duration::from_millis(if self.stopped { 300 } else { 3000 });
        (self.options.budget / 40).min(most)
    }

    fn save(&mut self) -> Result<()> {
        if self.options.from_naive { Ok(()) } else { self.file.save(knobs(&self.kept.lowered).into_values()) }
    }

    fn run(mut self) -> Result<Tuned> {
        let filed = self.file.schedules.clone();
        let default = Values::new();
        let mut resumed = false;
        if self.options.from_naive {
            let searched = self.kept.lowered.kernels.iter().filter(|kernel| !packs(&kernel.kind));
            let naive = searched
                .flat_map(|kernel| &kernel.schedules)
                .map(|knob| (knob.key.clone(), knob.naive_value()));
            self.kept = self.bench.build(naive.collect(), false)?;
            self.phase(Phase::Schedules, &[], self.options.budget)?;
        } else {
            self.resume(&filed)?;
            resumed = !is_default(&self.kept.lowered);
            self.save()?;
            for (phase, share) in [(Phase::Algorithms, ALGORITHM_SHARE), (Phase::Groups, GROUP_SHARE)] {
                if phase.layers(&self.kept.lowered).next().is_some() {
                    self.phase(phase, &[], self.options.budget.mul_f64(share))?;
                }
            }
            self.phase(Phase::Schedules, &[&default, &filed], self.options.budget)?;
        }
        let [default, tuned] = self.against_default(resumed)?.map(Duration::from_secs_f64);
        let knobs = knobs(&self.kept.lowered).into_values().cloned().collect();
        let cpu = self.file.cpu;
        let threads = self.bench.threads();
        let candidates = self.so_far.candidates;
        Ok(Tuned { default, tuned, candidates, rejected: self.rejected, cpu, threads, knobs })
    }

    /// Goes on from the file's schedules, unless they are slower than the cost model's.
    fn resume(&mut self, filed: &Values) -> Result<()> {
        if knobs(&self.kept.lowered).keys().any(|key| filed.contains_key(*key)) {
            let mut build = self.bench.build(filed.clone(), false)?;
            if !self.bench.race([&mut self.kept, &mut build], Duration::ZERO)?.loses(MARGIN) {
                self.kept = build;
            }
        }
        Ok(())
    }

    /// Searches until `deadline`, less the time that confirming will take.
    fn phase(&mut self, phase: Phase, seeds: &[&Values], deadline: Duration) -> Result<()> {
        if self.stopped || self.start.elapsed() >= deadline {
            return Ok(());
        }
        let start = self.bench.build(self.kept.values.clone(), true)?;
        let random = fastrand::Rng::with_seed(self.options.session.seed ^ self.kept.values.len() as u64);
        let mut search = Search::new(&self.bench, start, phase, seeds, random)?;
        let before = self.so_far.clone();
        let mut checkpoint = Instant::now();
        while search.round(&mut self.bench)? {
            self.so_far = TuneProgress {
                elapsed: self.start.elapsed(),
                candidates: before.candidates + search.candidates,
                speedup: before.speedup * search.speedup(),
            };
            self.stopped = (self.progress)(&self.so_far).is_break();
            let race = self.race_time().max(search.least_race());
            let closing =
                if phase == Phase::Schedules { 4 * self.bench.build_time + 3 * race } else { Duration::ZERO };
            if self.stopped || self.start.elapsed() + closing.min(deadline / 2) >= deadline {
                break;
            } else if checkpoint.elapsed() >= CHECKPOINT {
                self.confirm(&mut search)?;
                checkpoint = Instant::now();
            }
        }
        self.rejected.append(&mut search.rejected);
        self.confirm(&mut search)
    }

    /// Keeps and saves the search's clear gains, if the whole model is clearly faster with them.
    fn confirm(&mut self, search: &mut Search) -> Result<()> {
        let time = self.race_time();
        let Some(values) = search.winners(&mut self.bench, &self.kept.values, time)? else { return Ok(()) };
        let Ok(mut build) = self.bench.build(values, false) else { return Ok(()) };
        if self.bench.race([&mut self.kept, &mut build], time)?.gains(MARGIN) {
            self.kept = build;
            search.keep();
            self.save()?;
        }
        Ok(())
    }

    /// The seconds of the default build and the kept one. If that is the slower after all, it is dropped.
    /// Only a clear loss drops what was `resumed` from the file, as an earlier search has proved it.
    fn against_default(&mut self, resumed: bool) -> Result<[f64; 2]> {
        if is_default(&self.kept.lowered) {
            let times =
                (0..Turns::CONVINCING).map(|_| self.bench.turn(&mut self.kept).map(|time| [time[0]; 2]));
            return Ok(Turns(times.collect::<Result<_>>()?).typical());
        }
        let mut default = self.bench.build(Values::new(), false)?;
        let time = self.race_time();
        let turns = self.bench.race([&mut default, &mut self.kept], time)?;
        let slower = if resumed { turns.loses(0.0) } else { turns.trails() };
        if self.options.from_naive || !slower {
            return Ok(turns.typical());
        }
        self.kept = default;
        self.save().map(|()| [turns.typical()[0]; 2])
    }
}
