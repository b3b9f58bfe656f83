//! Loads an ONNX model or an image pipeline, and runs it in the reference interpreter.

use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use olc_image::Pipeline;
use olc_ir::graph::{Graph, Interpreter};
use olc_ir::{DType, allocation};
use olc_onnx::{self as onnx, DimRange, ImportOptions, Imported, ModelSource, StatePair};

use crate::guard::guarded;
use crate::port::Interface;
use crate::progress::{Observer, Progress};
use crate::{ElementType, Error, Port, Result, Tensor, pipeline};

const _: () = assert!(onnx::MAX_PORT_RANK == olc_runtime::abi::MAX_RANK);

/// What to fix about a model as it is loaded. The more that is fixed, the faster its code can be.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions(pub(crate) ImportOptions);

impl LoadOptions {
    /// Options that leave the model as its file has it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins an open dimension, such as `batch`. One that the file does not name is called by its input and its
    /// axis, as in `x[2]`.
    pub fn dim(mut self, name: impl Into<String>, size: usize) -> Self {
        let name = name.into();
        self.0.ranges.remove(&name);
        self.0.dims.insert(name, size);
        self
    }

    /// Keeps an open dimension within a range, such as `1..=32` or `..=1080`. A run outside it fails.
    ///
    /// The code is made to suit the greatest size. If every dimension has one, the
    /// [header](crate::Compiled::header) can give the most memory that any run needs. The last call of this or
    /// of [`Self::dim`] for a name holds.
    pub fn dim_range(mut self, name: impl Into<String>, range: impl RangeBounds<usize>) -> Self {
        let name = name.into();
        self.0.dims.remove(&name);
        self.0
            .ranges
            .insert(name, DimRange { start: range.start_bound().cloned(), end: range.end_bound().cloned() });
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
        self.0.state.push(StatePair { past: input.into(), present: output.into() });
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

    /// Makes a state pair with room to spare of each cache that a Concat lengthens, so that no step copies it.
    /// A further pair, with no elements, counts the rows that are in use.
    pub fn kv_in_place(mut self, in_place: bool) -> Self {
        self.0.appends_in_place = in_place;
        self
    }

    /// Computes a decoder's logits for its last token alone, so that their second size is 1.
    pub fn last_token(mut self, last_token: bool) -> Self {
        self.0.last_token = last_token;
        self
    }

    /// Gives a tensor of the main graph as an output. Those that are named replace the file's own outputs, and the
    /// nodes and inputs that they do not need are dropped. In a pipeline, it names a stage.
    pub fn output(mut self, tensor: impl Into<String>) -> Self {
        self.0.outputs.push(tensor.into());
        self
    }

    /// Makes a run fail at the first node that makes a NaN or an infinity, with an error that names it. It is slow.
    pub fn find_nan(mut self, find_nan: bool) -> Self {
        self.0.finds_nan = find_nan;
        self
    }
}

/// A checked ONNX model, all of whose operators olc supports, or an image pipeline.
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
    /// What a pipeline's file says that the graph does not.
    pub(crate) pipeline: Option<Arc<Pipeline>>,
    pub(crate) import_time: Duration,
}

impl Model {
    /// What stands for the path of a model that has none.
    pub(crate) const UNNAMED: &str = "model";

    /// Reads a `.onnx` file, and the external data that it names. A `.toml` file is an image pipeline.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &LoadOptions::new())
    }

    /// [`Self::load`] with options.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        path.metadata().map_err(Error::at(path))?;
        Self::import(path, &ModelSource::Path(path.into()), options)
    }

    /// Reads the contents of a `.onnx` file that has no external data. Its default name is `model`.
    pub fn from_bytes(bytes: Vec<u8>, options: &LoadOptions) -> Result<Self> {
        Self::import(
            Self::UNNAMED.as_ref(),
            &ModelSource::Bytes { bytes: bytes.into(), folder: None },
            options,
        )
    }

    pub(crate) fn import(path: &Path, source: &ModelSource, options: &LoadOptions) -> Result<Self> {
        let start = Instant::now();
        guarded(|| {
            let (Imported { graph, files, declared, capacities }, pipeline) = match source {
                ModelSource::Path(path) if olc_image::is_pipeline(path) => {
                    let (imported, pipeline) = pipeline::import(path, &options.0)?;
                    (imported, Some(Arc::new(pipeline)))
                }
                _ => (onnx::import_with_files(source, &options.0).map_err(Error::from_import)?, None),
            };
            if cfg!(debug_assertions) {
                olc_ir::graph::verify(&graph)
                    .map_err(|why| Error::Internal(format!("after import: {why}")))?;
            }
            let mut interface = Interface::of(&graph).with_declared(&declared, &capacities);
            if let Some(pipeline) = &pipeline {
                interface.add_images(&graph, pipeline);
            }
            Ok(Self { path: path.into(), files, interface, graph, pipeline, import_time: start.elapsed() })
        })
    }

    pub(crate) fn with_graph(&self, graph: Graph) -> Self {
        Self {
            path: self.path.clone(),
            files: self.files.clone(),
            interface: Interface::of(&graph),
            graph,
            pipeline: self.pipeline.clone(),
            import_time: self.import_time,
        }
    }

    /// The files that loading read: the model's own, and then each one of external data, or for a pipeline those
    /// of its models. A build must compile the model again when one of them changes.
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

    /// Whether it is a pipeline that gives an image at this position.
    pub(crate) fn gives_image(&self, output: usize) -> bool {
        self.outputs().get(output).is_some_and(|port| port.format.is_some())
    }

    /// Runs the model with no optimisation and no generated code: slowly, as a reference.
    /// `seed` decides what random operators give.
    pub fn interpret(&self, inputs: &[Tensor], seed: u64) -> Result<Vec<Tensor>> {
        self.outputs_of(&self.trace(inputs, seed, &Observer::default())?)
    }

    /// A finished run of the interpreter, which holds every tensor on the way.
    pub(crate) fn trace(&self, inputs: &[Tensor], seed: u64, observer: &Observer) -> Result<Interpreter<'_>> {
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
            None => olc_ir::Tensor {
                dtype: input.dtype().0.outer_storage(),
                shape: input.shape().into(),
                bytes: allocation::copy_of(input.bytes()).into(),
            },
        });
        let inputs: Vec<_> = guarded(|| Ok(inputs.collect()))?;
        guarded(|| {
            let watch = |done, total| observer.report(Progress::Interpreted { done, total });
            Interpreter::run_watched(&self.graph, &inputs, text, seed, &watch)
                .map_err(|error| Error::Run(error.0))
        })
    }

    pub(crate) fn outputs_of(&self, run: &Interpreter) -> Result<Vec<Tensor>> {
        let string = |address: i64| String::from_utf8_lossy(run.string(address as u64));
        let output = |(port, tensor): (&Port, olc_ir::Tensor)| match port.dtype {
            ElementType::STRING => Tensor::from_strings(&tensor.shape, tensor.ints().map(string)),
            dtype => Tensor::from_bytes(dtype, &tensor.shape, &tensor.bytes),
        };
        guarded(|| self.outputs().iter().zip(run.outputs()).map(output).collect())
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
