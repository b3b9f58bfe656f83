//! Compiles a model with the options that Python gives.

use std::path::PathBuf;

use olc::{CompileOptions, Compiled, ElementType, LoadOptions, Model, Precision};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::buffer::Borrowed;
use crate::errors::{InvalidArgument, raise};
use crate::threads::interruptible;

#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// `Request` of `olc/_options.py`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    dims: Vec<(String, usize)>,
    input_shapes: Vec<(String, Vec<usize>)>,
    constants: Vec<(String, Borrowed<'py>)>,
    state: Vec<(String, String)>,
    kv_cache: Option<String>,
    kv_page_size: Option<usize>,
    cpu: Option<String>,
    winograd: bool,
    precision: String,
    tuning: Option<PathBuf>,
    threads: Option<usize>,
    name: Option<String>,
    target: Option<String>,
    weights: Option<PathBuf>,
}

/// The value that goes with `given`, among an option's `choices`.
fn choose<T: Copy>(option: &str, given: &str, choices: [(&str, T); 2]) -> PyResult<T> {
    let [(first, _), (second, _)] = choices;
    let refusal =
        || InvalidArgument::new_err(format!("{option} must be {first:?} or {second:?}, not {given:?}"));
    choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).ok_or_else(refusal)
}

impl Request<'_> {
    fn load_options(&self) -> PyResult<LoadOptions> {
        let mut options = LoadOptions::new();
        options = self.dims.iter().fold(options, |options, (name, size)| options.dim(name, *size));
        options =
            self.input_shapes.iter().fold(options, |options, (name, shape)| options.input_shape(name, shape));
        options = self.state.iter().fold(options, |options, (input, output)| options.state(input, output));
        options = self.kv_page_size.into_iter().fold(options, LoadOptions::kv_page_size);
        for (name, value) in &self.constants {
            options = options.constant(name, value.to_tensor()?);
        }
        if let Some(dtype) = &self.kv_cache {
            options = options.kv_cache(choose(
                "kv_cache",
                dtype,
                [("f16", ElementType::F16), ("int8", ElementType::I8)],
            )?);
        }
        Ok(options)
    }

    fn compile_options(&self) -> PyResult<CompileOptions> {
        let precision =
            choose("precision", &self.precision, [("exact", Precision::Exact), ("bf16", Precision::Bf16)])?;
        let mut options = CompileOptions::new().winograd(self.winograd).precision(precision);
        options = self.cpu.iter().fold(options, CompileOptions::cpu);
        options = self.tuning.iter().fold(options, CompileOptions::tuning);
        options = self.threads.into_iter().fold(options, CompileOptions::threads);
        options = self.name.iter().fold(options, CompileOptions::name);
        options = self.target.iter().fold(options, CompileOptions::target);
        Ok(self.weights.iter().fold(options, CompileOptions::weights))
    }

    /// The compilation of a model, as work that needs no GIL.
    pub fn job(&self) -> PyResult<impl FnOnce(&Source) -> PyResult<Compiled> + Send + use<>> {
        let (load, compile) = (self.load_options()?, self.compile_options()?);
        Ok(move |source: &Source| {
            let model = match source {
                Source::Path(path) => Model::load_with(path, &load),
                Source::Bytes(bytes) => Model::from_bytes(bytes.to_vec(), &load),
            };
            model.and_then(|model| model.compile(&compile)).map_err(raise)
        })
    }
}

/// Compiles a model to a file, with its header.
#[pyfunction]
pub fn write(py: Python, source: Source, output: PathBuf, request: Request) -> PyResult<()> {
    let compile = request.job()?;
    let compiled = interruptible(py, move || compile(&source))?;
    py.detach(|| compiled.write(output)).map_err(raise)
}
