//! Calls a compiled model safely, in memory that is kept from one call to the next.

use std::ffi::CStr;
use std::ptr;

use crate::memory::Memory;
use crate::{Error, Executor, Input, Output, abi};

/// The entry points of a compiled model. Any number of sessions can run it at once.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    run: abi::RunFn,
    message: abi::MessageFn,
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
        Self { run, message, inputs, outputs, weights: ptr::slice_from_raw_parts(ptr::null(), 0) }
    }

    /// Gives a model that was compiled with `--weights` its mapped file.
    ///
    /// # Safety
    ///
    /// The bytes must be those that olc wrote for this model, and stay so for as long as a session runs it.
    pub unsafe fn with_weights(self, weights: &[u8]) -> Self {
        Self { weights, ..self }
    }

    fn error(&self, status: i32) -> Error {
        // SAFETY: the model is loaded, and has static text for every status.
        let message = unsafe { CStr::from_ptr((self.message)(status)) };
        Error::Model { status, message: message.to_string_lossy().into_owned() }
    }
}

/// Runs a model, and owns its workspace and outputs. Once they are large enough, a run allocates
/// nothing but the strings that it outputs.
#[derive(Debug)]
pub struct Session {
    model: Model,
    seed: u64,
    workspace: Memory,
    /// For each input, room for a copy in the form that the model reads.
    staging: Vec<Memory>,
    outputs: Vec<Output>,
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
            workspace: Memory::default(),
            staging: (0..model.inputs).map(|_| Memory::default()).collect(),
            outputs: (0..model.outputs).map(|_| Output::empty()).collect(),
            tensors: vec![abi::Tensor::default(); model.inputs + model.outputs],
        }
    }

    /// Sets what random operators give in later runs. It starts at 0, and never changes by itself.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Runs the model on `executor`, or else on this thread. Inputs and outputs are in graph order.
    pub fn run(&mut self, inputs: &[Input], executor: Option<Executor>) -> Result<&[Output], Error> {
        if inputs.len() != self.model.inputs {
            return Err(Error::InputCount { expected: self.model.inputs, found: inputs.len() });
        }
        let (raw_inputs, raw_outputs) = self.tensors.split_at_mut(inputs.len());
        for (position, input) in inputs.iter().enumerate() {
            raw_inputs[position] = input.lend(position, &mut self.staging[position])?;
        }
        let context = abi::Context {
            executor: executor.map_or(ptr::null(), Executor::as_ptr),
            weights: self.model.weights.cast(),
            weights_size: self.model.weights.len(),
            seed: self.seed,
            ..Default::default()
        };
        loop {
            let mut workspace = self.workspace.lend();
            for (raw, output) in raw_outputs.iter_mut().zip(&mut self.outputs) {
                raw.buffer = output.memory.lend();
            }
            // SAFETY: the model is loaded, the counts are its own, and each buffer states its true size.
            let status = unsafe {
                (self.model.run)(raw_inputs.as_ptr(), raw_outputs.as_mut_ptr(), &mut workspace, &context)
            };
            let mut outputs = self.outputs.iter_mut().zip(&*raw_outputs);
            if status == abi::OK {
                // SAFETY: the call has just succeeded.
                outputs.for_each(|(output, raw)| unsafe { output.accept(raw) });
                return Ok(&self.outputs);
            }
            let grown = status == abi::GROW
                && outputs.try_fold(self.workspace.reserve(workspace.needed)?, |grown, (output, raw)| {
                    Ok(output.memory.reserve(raw.buffer.needed)? | grown)
                })?;
            if !grown {
                return Err(self.model.error(status));
            }
        }
    }
}
