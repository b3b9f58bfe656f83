//! Compiles a model with the options that Python gives.

use std::ops::Bound;
use std::path::PathBuf;

use bytes::Bytes;
use olc::bindings::{self, ModelSource, NodeOutline};
use olc::{CompileOptions, Compiled, ElementType, LoadOptions, Precision, Visibility};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};

use crate::buffer::Borrowed;
use crate::errors::{InvalidArgument, raise};
use crate::threads::interruptible;

/// `Source` of `olc/_options.py`.
#[derive(FromPyObject)]
pub struct Source {
    model: Contents,
    folder: Option<PathBuf>,
}

#[derive(FromPyObject)]
enum Contents {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl From<Source> for ModelSource {
    fn from(Source { model, folder }: Source) -> Self {
        match model {
            Contents::Bytes(bytes) => Self::Bytes { bytes: Bytes::from_owner(bytes), folder },
            Contents::Path(path) => Self::Path(path),
        }
    }
}

/// `Feed` of `olc/_options.py`.
#[derive(FromPyObject)]
struct Feed {
    overridden: Vec<String>,
    absent: Vec<String>,
    ranks: Vec<(String, usize)>,
}

/// `Ends` of `olc/_options.py`.
#[derive(FromPyObject)]
struct Ends(Option<usize>, Option<usize>);

/// `Request` of `olc/_options.py`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    dims: Vec<(String, usize)>,
    ranges: Vec<(String, Ends)>,
    input_shapes: Vec<(String, Vec<usize>)>,
    constants: Vec<(String, Borrowed<'py>)>,
    state: Vec<(String, String)>,
    kv_cache: Option<String>,
    kv_page_size: Option<usize>,
    kv_in_place: bool,
    last_token: bool,
    outputs: Vec<String>,
    find_nan: bool,
    feed: Option<Feed>,
    cpu: Option<String>,
    winograd: bool,
    precision: String,
    tuning: Option<PathBuf>,
    threads: Option<usize>,
    name: Option<String>,
    target: Option<String>,
    weights: Option<PathBuf>,
    visibility: String,
}

/// The value that goes with `given`, among an option's `choices`.
fn choose<T: Copy>(option: &str, given: &str, choices: [(&str, T); 2]) -> PyResult<T> {
    let [(first, _), (second, _)] = choices;
    let refusal =
        || InvalidArgument::new_err(format!("{option} must be {first:?} or {second:?}, not {given:?}"));
    choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).ok_or_else(refusal)
}

impl Request<'_> {
    pub fn load_options(&self) -> PyResult<LoadOptions> {
        let mut options = LoadOptions::new()
            .kv_in_place(self.kv_in_place)
            .last_token(self.last_token)
            .find_nan(self.find_nan);
        options = self.outputs.iter().fold(options, LoadOptions::output);
        if let Some(Feed { overridden, absent, ranks }) = &self.feed {
            let feed = bindings::Feed {
                overridden: overridden.iter().cloned().collect(),
                absent: absent.iter().cloned().collect(),
                ranks: ranks.iter().cloned().collect(),
            };
            options = bindings::with_feed(options, feed);
        }
        options = self.dims.iter().fold(options, |options, (name, size)| options.dim(name, *size));
        options =
            self.input_shapes.iter().fold(options, |options, (name, shape)| options.input_shape(name, shape));
        options = self.state.iter().fold(options, |options, (input, output)| options.state(input, output));
        options = self.kv_page_size.into_iter().fold(options, LoadOptions::kv_page_size);
        for (name, Ends(least, most)) in &self.ranges {
            let bound = |end: &Option<usize>| end.map_or(Bound::Unbounded, Bound::Included);
            options = options.dim_range(name, (bound(least), bound(most)));
        }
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

    pub fn compile_options(&self) -> PyResult<CompileOptions> {
        let precision =
            choose("precision", &self.precision, [("exact", Precision::Exact), ("bf16", Precision::Bf16)])?;
        let visibilities = [("default", Visibility::Default), ("hidden", Visibility::Hidden)];
        let visibility = choose("visibility", &self.visibility, visibilities)?;
        let mut options =
            CompileOptions::new().winograd(self.winograd).precision(precision).visibility(visibility);
        options = self.cpu.iter().fold(options, CompileOptions::cpu);
        options = self.tuning.iter().fold(options, CompileOptions::tuning);
        options = self.threads.into_iter().fold(options, CompileOptions::threads);
        options = self.name.iter().fold(options, CompileOptions::name);
        options = self.target.iter().fold(options, CompileOptions::target);
        Ok(self.weights.iter().fold(options, CompileOptions::weights))
    }
}

pub fn compile(source: &ModelSource, load: &LoadOptions, options: &CompileOptions) -> olc::Result<Compiled> {
    bindings::load(source, load)?.compile(options)
}

/// Compiles a model to a file, with its header.
#[pyfunction]
pub fn write(py: Python, source: Source, output: PathBuf, request: Request) -> PyResult<()> {
    let load = request.load_options()?;
    let options = request.compile_options()?;
    let path = output.clone();
    let compile = move || bindings::compile_to(&bindings::load(&source.into(), &load)?, &options, &path);
    let compiled = interruptible(py, move || compile().map_err(raise))?;
    py.detach(|| compiled.write(output)).map_err(raise)
}

/// JSON of what a model's file says of itself, as in a compiled model's description.
#[pyfunction]
pub fn declared(py: Python, source: Source, request: Request) -> PyResult<String> {
    let load = request.load_options()?;
    py.detach(|| bindings::declared(&source.into(), &load)).map(|found| found.to_string()).map_err(raise)
}

/// JSON of the nodes that a model's outputs need, in an order in which they can run.
#[pyfunction]
pub fn outline(py: Python, source: Source) -> PyResult<String> {
    let nodes = py.detach(|| bindings::outline(&source.into())).map_err(raise)?;
    let node = |NodeOutline { name, operator, inputs, outputs }| json!({"name": name, "operator": operator, "inputs": inputs, "outputs": outputs});
    Ok(Value::from_iter(nodes.into_iter().map(node)).to_string())
}
