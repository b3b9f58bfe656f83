//! Loads an ONNX model, and runs it in the reference interpreter.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use olc_ir::DType;
use olc_ir::graph::{Graph, Interpreter};

use crate::guard::guarded;
use crate::onnx::{self, ErrorKind, ImportOptions, ModelSource};
use crate::port::Interface;
use crate::{ElementType, Error, Port, Result, Tensor};

/// What to fix about a model as it is loaded. The more that is fixed, the faster its code can be.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions(ImportOptions);

impl LoadOptions {
    /// Options that leave the model as its file has it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins an open dimension, such as `batch`.
    pub fn dim(mut self, name: impl Into<String>, size: usize) -> Self {
        self.0.dims.insert(name.into(), size);
        self
    }

    /// Pins the whole shape of an input, and so the named dimensions in it.
    pub fn input_shape(mut self, input: impl Into<String>, shape: &[usize]) -> Self {
        self.0.input_shapes.insert(input.into(), shape.into());
        self
    }

    /// Makes an input a constant. The value is cast to the input's type, and a scalar takes its rank.
    pub fn constant(mut self, input: impl Into<String>, value: Tensor) -> Self {
        self.0.constants.insert(input.into(), value.to_data());
        self
    }

    /// Lets callers of the C interface give an output the same buffer as an input.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.0.state.push((input.into(), output.into()));
        self
    }

    /// Stores GroupQueryAttention's cache as [`ElementType::F16`], or as [`ElementType::I8`] with a
    /// scale for each token of each head. The scales are further state pairs.
    pub fn kv_cache(mut self, dtype: ElementType) -> Self {
        self.0.cache.elem = Some(dtype.0);
        self
    }

    /// Stores GroupQueryAttention's cache in pages of so many tokens, with a page table as a further input.
    pub fn kv_page_size(mut self, tokens: usize) -> Self {
        self.0.cache.page_size = Some(tokens);
        self
    }
}

/// A checked ONNX model, all of whose operators olc supports.
///
/// Its weights stay in the mapped files, which must not be modified while it, or anything
/// [compiled](Self::compile) from it, exists.
#[derive(Clone)]
pub struct Model {
    /// For messages, and for the default name.
    pub(crate) path: PathBuf,
    files: Vec<PathBuf>,
    pub(crate) graph: Graph,
    pub(crate) interface: Interface,
    pub(crate) import_time: Duration,
}

impl Model {
    /// Reads a `.onnx` file, and the external data that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &LoadOptions::new())
    }

    /// [`Self::load`] with options.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        path.metadata().map_err(Error::at(path))?;
        Self::import(path, ModelSource::Path(path.into()), options)
    }

    /// Reads the contents of a `.onnx` file that has no external data. Its default name is `model`.
    pub fn from_bytes(bytes: Vec<u8>, options: &LoadOptions) -> Result<Self> {
        Self::import("model".as_ref(), ModelSource::Bytes { bytes: bytes.into(), folder: None }, options)
    }

    fn import(path: &Path, source: ModelSource, options: &LoadOptions) -> Result<Self> {
        let start = Instant::now();
        guarded(|| {
            let (graph, files) =
                onnx::import_with_files(&source, &options.0).map_err(|error| match error.kind {
                    ErrorKind::Invalid => Error::InvalidModel(error.to_string()),
                    ErrorKind::Unsupported => Error::Unsupported(error.to_string()),
                    ErrorKind::Usage => Error::InvalidOption(error.to_string()),
                })?;
            if cfg!(debug_assertions) {
                olc_ir::graph::verify(&graph)
                    .map_err(|why| Error::Internal(format!("after import: {why}")))?;
            }
            Ok(Self {
                path: path.into(),
                files,
                interface: Interface::of(&graph),
                graph,
                import_time: start.elapsed(),
            })
        })
    }

    pub(crate) fn with_graph(&self, graph: Graph) -> Self {
        Self {
            path: self.path.clone(),
            files: self.files.clone(),
            interface: Interface::of(&graph),
            graph,
            import_time: self.import_time,
        }
    }

    /// The files that loading read: the model's own, and then each one of external data. A build
    /// must compile the model again when one of them changes.
    ///
    /// They are relative if the model's path was. A model [from bytes](Self::from_bytes) has none.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What a run takes, in order. An input that has an initializer is a constant, and is not listed.
    pub fn inputs(&self) -> &[Port] {
        &self.interface.inputs
    }

    /// What a run gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.interface.outputs
    }

    /// Runs the model with no optimisation and no generated code: slowly, as a reference.
    /// `seed` decides what random operators give.
    pub fn interpret(&self, inputs: &[Tensor], seed: u64) -> Result<Vec<Tensor>> {
        self.outputs_of(&self.trace(inputs, seed)?)
    }

    /// A finished run of the interpreter, which holds every tensor on the way.
    pub(crate) fn trace(&self, inputs: &[Tensor], seed: u64) -> Result<Interpreter<'_>> {
        self.interface.bind(inputs)?;
        let mut text = vec![0];
        let mut store = |string: &str| {
            let address = text.len();
            text.extend(string.bytes().chain([0]));
            address as i64
        };
        let inputs = inputs.iter().map(|input| match input.strings() {
            Some(strings) => {
                olc_ir::Tensor::from_ints(DType::U64, input.shape(), strings.into_iter().map(&mut store))
            }
            None => input.to_data().tensor,
        });
        let inputs: Vec<_> = inputs.collect();
        guarded(|| {
            Interpreter::run_with_text(&self.graph, &inputs, text, seed).map_err(|error| Error::Run(error.0))
        })
    }

    pub(crate) fn outputs_of(&self, run: &Interpreter) -> Result<Vec<Tensor>> {
        let string = |address: i64| String::from_utf8_lossy(run.string(address as u64));
        let output = |(port, tensor): (&Port, olc_ir::Tensor)| match port.dtype {
            ElementType::STRING => Tensor::from_strings(&tensor.shape, tensor.ints().map(string)),
            dtype => Tensor::from_bytes(dtype, &tensor.shape, &tensor.bytes),
        };
        self.outputs().iter().zip(run.outputs()).map(output).collect()
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
