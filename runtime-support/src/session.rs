//! Calls a compiled model safely, in memory that is kept from one call to the next.

use std::ffi::CStr;
use std::ptr;

use crate::json::Value;
use crate::memory::Memory;
use crate::state::State;
use crate::supply::{Extra, Supplier};
use crate::{Error, Executor, Input, Output, abi};

/// The entry points of a compiled model. Any number of sessions can run it at once.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    run: abi::RunFn,
    message: abi::MessageFn,
    describe: Option<abi::DescribeFn>,
    inputs: usize,
    outputs: usize,
    weights: *const [u8],
}

// SAFETY: compiled models are re-entrant, and only read their weights.
unsafe impl Send for Model {}
// SAFETY: as above.
unsafe impl Sync for Model {}

impl Model {
    /// Wraps `NAME_run` and `NAME_message`.
    ///
    /// # Safety
    ///
    /// Both must belong to one model that olc compiled, with exactly these numbers of inputs and
    /// outputs. Its code must stay loaded for as long as a session runs it.
    pub unsafe fn from_raw(run: abi::RunFn, message: abi::MessageFn, inputs: usize, outputs: usize) -> Self {
        Self {
            run,
            message,
            describe: None,
            inputs,
            outputs,
            weights: ptr::slice_from_raw_parts(ptr::null(), 0),
        }
    }

    /// Gives a model that was compiled with `--weights` its mapped file.
    ///
    /// # Safety
    ///
    /// The bytes must be those that olc wrote for this model, and stay so for as long as a session runs it.
    pub unsafe fn with_weights(self, weights: &[u8]) -> Self {
        Self { weights, ..self }
    }

    /// Adds `NAME_describe`, so that a session can [keep the model's state](Session::keep_state).
    ///
    /// # Safety
    ///
    /// It must belong to the same model.
    pub unsafe fn with_description(self, describe: abi::DescribeFn) -> Self {
        Self { describe: Some(describe), ..self }
    }

    fn error(&self, status: i32, inputs: &[abi::Tensor]) -> Error {
        // SAFETY: the model is loaded, and has static text for every status.
        let message = unsafe { CStr::from_ptr((self.message)(status)) };
        let mut message = message.to_string_lossy().into_owned();
        if let Some(size) = self.size_out_of_range(&message, inputs) {
            message += &format!(", not {size}");
        }
        Error::Model { status, message }
    }

    /// The size that `message` refuses, if it is about a range. Static text cannot hold it.
    fn size_out_of_range(&self, message: &str, inputs: &[abi::Tensor]) -> Option<i64> {
        let (name, rest) = message.strip_prefix("input \"")?.split_once("\" is out of range on axis ")?;
        let axis: usize = rest.split_once(':')?.0.parse().ok()?;
        // SAFETY: the model is loaded, and its description is static text.
        let description = Value::parse(unsafe { CStr::from_ptr(self.describe?()) }.to_bytes())?;
        let position =
            description["inputs"].list().iter().position(|port| port["name"].text() == Some(name))?;
        inputs.get(position)?.shape.get(axis).copied()
    }
}

/// Runs a model, and owns its workspace and outputs. They grow in mid-run as the model asks. Once they are
/// large enough, a run allocates nothing but the strings that it outputs.
#[derive(Debug)]
pub struct Session {
    model: Model,
    seed: u64,
    cpu_features: u64,
    workspace: Memory,
    extra: Extra,
    /// For each input, room for a copy in the form that the model reads.
    staging: Vec<Memory>,
    outputs: Vec<Output>,
    state: State,
    /// The positions of the inputs that the caller gives, and of the outputs that it takes.
    given: Vec<usize>,
    taken: Vec<usize>,
    /// The inputs, then the outputs, as the model sees them.
    tensors: Vec<abi::Tensor>,
}

// SAFETY: the pointers in `tensors` are used only within the call to `run` that writes them.
unsafe impl Send for Session {}
// SAFETY: as above.
unsafe impl Sync for Session {}

impl Session {
    /// A session that holds no memory yet.
    pub fn new(model: Model) -> Self {
        Self {
            model,
            seed: 0,
            cpu_features: 0,
            workspace: Memory::default(),
            extra: Extra::default(),
            staging: (0..model.inputs).map(|_| Memory::default()).collect(),
            outputs: (0..model.outputs).map(|_| Output::empty(0)).collect(),
            state: State::default(),
            given: (0..model.inputs).collect(),
            taken: (0..model.outputs).collect(),
            tensors: vec![abi::Tensor::default(); model.inputs + model.outputs],
        }
    }

    /// The model that it runs.
    pub fn model(&self) -> Model {
        self.model
    }

    /// Sets what random operators give in later runs. It starts at 0, and never changes by itself.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// States all the features that AArch64 code may use in later runs, such as [`abi::ARM_DOTPROD`], so that it
    /// does not ask the system. It starts at 0, which asks. Code for other architectures ignores it.
    ///
    /// # Safety
    ///
    /// Every processor that runs the model must have them.
    pub unsafe fn set_cpu_features(&mut self, features: u64) {
        self.cpu_features = features;
    }

    /// Makes the session own the model's state, such as a key-value cache, and carry it from run to run.
    ///
    /// Each state pair gets one buffer of zeros, with the sizes that `dims` gives its open
    /// dimensions. [`Self::run`] then takes only the other inputs, and gives only the other outputs.
    /// A state that outgrows its buffer gets a larger one.
    ///
    /// A size that is left out is that of the state's output if that is fixed, or else that of the same dimension in
    /// the first run's inputs. If it is the capacity of a cache, the session makes room as runs need it. A paged cache needs no sizes: the session
    /// fills in its table, and adds pages as the tokens need them.
    pub fn keep_state(&mut self, dims: &[(&str, usize)]) -> Result<(), Error> {
        let reason = "the model needs `Model::with_description`";
        let describe = self.model.describe.ok_or_else(|| Error::State { reason: reason.into() })?;
        // SAFETY: the model is loaded, and its description is static text.
        self.state = State::new(unsafe { CStr::from_ptr(describe()) }.to_bytes(), dims)?;
        self.given = (0..self.model.inputs).filter(|&input| !self.state.has_input(input)).collect();
        self.taken = (0..self.model.outputs).filter(|&output| !self.state.has_output(output)).collect();
        self.outputs.truncate(self.taken.len());
        Ok(())
    }

    /// Puts the state back to how [`Self::keep_state`] left it, and frees its pages.
    pub fn reset_state(&mut self) -> Result<(), Error> {
        self.state.reset()
    }

    /// The state that the session keeps, in the order of the description's pairs.
    pub fn state(&self) -> impl Iterator<Item = &Output> {
        self.state.tensors()
    }

    /// Exchanges the memory of one of the outputs that [`Self::run`] gives, by its position among them.
    #[doc(hidden)]
    pub fn replace_output(&mut self, position: usize, output: Output) -> Output {
        std::mem::replace(&mut self.outputs[position], output)
    }

    /// Runs the model on `executor`, or else on this thread. Inputs and outputs are in graph order.
    pub fn run(&mut self, inputs: &[Input], executor: Option<Executor>) -> Result<&[Output], Error> {
        if inputs.len() != self.given.len() {
            return Err(Error::InputCount { expected: self.given.len(), found: inputs.len() });
        }
        let (raw_inputs, raw_outputs) = self.tensors.split_at_mut(self.model.inputs);
        for (&position, input) in self.given.iter().zip(inputs) {
            raw_inputs[position] = input.lend(position, &mut self.staging[position])?;
        }
        self.state.prepare(raw_inputs)?;
        let context = abi::Context {
            executor: executor.map_or(ptr::null(), Executor::as_ptr),
            weights: self.model.weights.cast(),
            weights_size: self.model.weights.len(),
            seed: self.seed,
            cpu_features: self.cpu_features,
            ..Default::default()
        };
        // Only a model that does not know the context's `supply` is called more than once.
        loop {
            let mut workspace = self.workspace.lend();
            for (&position, output) in self.taken.iter().zip(&mut self.outputs) {
                raw_outputs[position].buffer = output.memory.lend();
            }
            self.state.lend(raw_inputs, raw_outputs)?;
            let supplier = Supplier {
                workspace: &mut self.workspace,
                extra: &mut self.extra,
                state: &mut self.state,
                outputs: &mut self.outputs,
                positions: &self.taken,
                failure: None,
            };
            // SAFETY: the model is loaded, the counts are its own, each buffer states its true size,
            // and only the pairs that it describes share one.
            let status = supplier.serve(context, |context| unsafe {
                (self.model.run)(raw_inputs.as_ptr(), raw_outputs.as_mut_ptr(), &mut workspace, context)
            })?;
            let mut outputs =
                self.outputs.iter_mut().zip(self.taken.iter().map(|&position| &raw_outputs[position]));
            if status == abi::OK {
                // SAFETY: the call has just succeeded.
                unsafe {
                    outputs.for_each(|(output, raw)| output.accept(raw));
                    self.state.accept(raw_outputs);
                }
                return Ok(&self.outputs);
            }
            let grown = status == abi::GROW
                && outputs.try_fold(
                    self.workspace.reserve(workspace.needed)? | self.state.grow(raw_outputs)?,
                    |grown, (output, raw)| Ok(output.memory.reserve(raw.buffer.needed)? | grown),
                )?;
            if !grown {
                return Err(self.model.error(status, raw_inputs));
            }
        }
    }
}
