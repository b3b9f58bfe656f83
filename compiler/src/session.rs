//! Runs compiled code in this process.

use std::io;
use std::time::Duration;

use olc_ir::allocation::fallibly;
use olc_ir::kernel::WeightsHeader;
use olc_runtime::{Executor, Input, Output, Pool, PoolOptions, abi};
use olc_targets::{Jit, Platform, Weights};

use crate::guard::guarded;
use crate::port::Interface;
use crate::{Compiled, Error, Result, Tensor};

/// How to run. By default, that is on the calling thread alone.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub(crate) pool: PoolOptions,
    pub(crate) seed: u64,
    perf_map: bool,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self { pool: PoolOptions::default(), seed: 0, perf_map: false }.threads(1)
    }
}

impl SessionOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many threads run the model, counting the caller. 0 means all that the process may use.
    /// The results are the same bits for any number.
    pub fn threads(mut self, threads: usize) -> Self {
        self.pool.workers = threads;
        self
    }

    /// How long an idle thread polls for work before it sleeps.
    pub fn spin(mut self, spin: Duration) -> Self {
        self.pool.spin = spin;
        self
    }

    /// Whether each thread that the session starts is bound to a CPU.
    pub fn pin(mut self, pin: bool) -> Self {
        self.pool.pin = pin;
        self
    }

    /// Decides what random operators give. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Whether to name the kernels in `/tmp/perf-PID.map`, where Linux's `perf` looks for them.
    pub fn perf_map(self, perf_map: bool) -> Self {
        Self { perf_map, ..self }
    }
}

/// A model in executable memory, with its threads and a workspace that it keeps between runs.
///
/// It runs the same machine code that [`Compiled::write`] writes.
pub struct Session {
    pub(crate) runner: Runner,
    pub(crate) pool: Pool,
    pub(crate) interface: Interface,
}

/// Keeps code loaded for as long as it can be called.
pub(crate) struct Runner {
    pub(crate) calls: olc_runtime::Session,
    _code: Jit,
}

/// Weights as a file would hold them. The code has not been told their hash, and expects zero.
struct AsFile<'a>(&'a dyn Weights);

impl AsFile<'_> {
    fn header(&self) -> WeightsHeader {
        WeightsHeader { size: self.0.size(), hash: 0 }
    }
}

impl Weights for AsFile<'_> {
    fn size(&self) -> usize {
        self.header().file_size()
    }

    fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let mut start = self.header().to_bytes();
        start.resize(WeightsHeader::WEIGHTS_AT, 0);
        out.write_all(&start).and_then(|()| self.0.write_to(out))
    }
}

pub(crate) fn check_runs_here(platform: Platform) -> Result<()> {
    let help = "help: to run the model here, leave the target out, or override a pipeline's with the CPU \"native\"; \
                or write an object and link it there";
    if !platform.is_host() {
        return Err(Error::InvalidOption(format!(
            "code for {platform} cannot run on this machine\n  {help}"
        )));
    }
    Ok(())
}

/// The model called `name` in loaded code, and its `NAME_describe`.
///
/// # Safety
///
/// It must have these numbers of inputs and outputs, and may be called only while `code` lives.
pub(crate) unsafe fn entry_points(
    code: &Jit,
    name: &str,
    inputs: usize,
    outputs: usize,
) -> Result<(olc_runtime::Model, abi::DescribeFn)> {
    let entry = |suffix| {
        let name = format!("{name}_{suffix}");
        code.address(&name).ok_or_else(|| Error::Internal(format!("{name} was not generated")))
    };
    // SAFETY: the functions have the ABI's signatures, and the caller promises the rest.
    unsafe {
        let run = std::mem::transmute::<*const u8, abi::RunFn>(entry("run")?);
        let message = std::mem::transmute::<*const u8, abi::MessageFn>(entry("message")?);
        let describe = std::mem::transmute::<*const u8, abi::DescribeFn>(entry("describe")?);
        Ok((olc_runtime::Model::from_raw(run, message, inputs, outputs).with_description(describe), describe))
    }
}

impl Compiled {
    /// Generates machine code and packs the weights, into memory. The session does not borrow `self`.
    pub fn session(&self, options: &SessionOptions) -> Result<Session> {
        let runner = guarded(|| self.runner(&self.weights(), options))?;
        Ok(Session { runner, pool: Pool::with(options.pool.clone()), interface: self.interface.clone() })
    }

    pub(crate) fn runner(&self, weights: &dyn Weights, options: &SessionOptions) -> Result<Runner> {
        check_runs_here(self.target.platform())?;
        let apart = self.weights_file.is_some();
        let as_file = AsFile(weights);
        let code =
            Jit::load(self.image()?, if apart { &as_file } else { weights }).map_err(Error::from_target)?;
        if options.perf_map {
            code.write_perf_map().map_err(Error::at("/tmp/perf-PID.map".as_ref()))?;
        }
        // SAFETY: the counts are the model's own, and `Runner` keeps the code loaded.
        let (model, _) =
            unsafe { entry_points(&code, self.name(), self.inputs().len(), self.outputs().len())? };
        // SAFETY: they are this model's weights, and `Runner` keeps them mapped.
        let model = if apart { unsafe { model.with_weights(code.weights()) } } else { model };
        let mut calls = olc_runtime::Session::new(model);
        calls.set_seed(options.seed);
        Ok(Runner { calls, _code: code })
    }
}

impl Session {
    /// Runs the model. Inputs and outputs are in the order of [`Compiled::inputs`] and
    /// [`Compiled::outputs`]. After an error, the session can be used again.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.runner.run_tensors(&self.interface, inputs, self.pool.executor())
    }

    /// [`Self::run`] on another executor than the session's own threads, such as rayon's.
    pub fn run_on(&mut self, inputs: &[Tensor], executor: Executor) -> Result<Vec<Tensor>> {
        self.runner.run_tensors(&self.interface, inputs, executor)
    }

    /// Makes the session own the model's state, such as a key-value cache, and carry it from run to run.
    ///
    /// It starts as zeros, with the sizes that `dims` gives its open dimensions, and grows if it must. The batch
    /// may be left to the first run, and the capacity of a cache to the session, which then makes room ahead of time.
    /// [`Self::run`] then takes only the other inputs, and gives only the other outputs.
    pub fn keep_state(&mut self, dims: &[(&str, usize)]) -> Result<()> {
        self.runner.calls.keep_state(dims).map_err(run_error)?;
        self.interface.drop_state_inputs();
        Ok(())
    }

    /// Puts the state back to how [`Self::keep_state`] left it.
    pub fn reset_state(&mut self) -> Result<()> {
        self.runner.calls.reset_state().map_err(run_error)
    }

    /// A copy of the state that the session keeps, with one tensor for each pair.
    pub fn state(&self) -> Result<Vec<Tensor>> {
        self.runner.calls.state().map(Tensor::from_output).collect()
    }
}

fn run_error(error: olc_runtime::Error) -> Error {
    match error {
        olc_runtime::Error::OutOfMemory { .. } => Error::OutOfMemory(error.to_string()),
        _ => Error::Run(error.to_string()),
    }
}

impl Runner {
    fn run_tensors(
        &mut self,
        interface: &Interface,
        inputs: &[Tensor],
        executor: Executor,
    ) -> Result<Vec<Tensor>> {
        interface.bind(inputs)?;
        let given: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
        let outputs =
            self.run(&given, executor).map_err(|error| match (error, interface.image_sizes(inputs)) {
                (Error::Run(why), Some(sizes)) => Error::Run(format!("{why}\n  note: {sizes}")),
                (error, _) => error,
            })?;
        outputs.iter().map(Tensor::from_output).collect()
    }

    /// Runs the model and copies nothing.
    pub fn run(&mut self, inputs: &[Input], executor: Executor) -> Result<&[Output]> {
        fallibly(|| self.calls.run(inputs, Some(executor))).map_err(run_error)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("threads", &self.pool.executor().workers()).finish_non_exhaustive()
    }
}
