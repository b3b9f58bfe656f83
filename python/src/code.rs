//! A model's code and weights in memory, from the compiler or from a shared library.

use std::ffi::CString;

use olc::bindings::Package;
use olc_runtime::{Input, Model, Session};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::Value;

use crate::errors::Fail;
use crate::library::Library;

pub enum Origin {
    Package(Box<Package>),
    Library(Box<Library>),
}

pub struct Code {
    pub model: Model,
    /// What `NAME_describe` gives.
    pub description: String,
    /// For each output, the position of the input whose buffer it may share.
    pub pasts: Vec<Option<usize>>,
    /// Keeps `model` loaded.
    origin: Origin,
}

impl Code {
    pub fn new(origin: Origin) -> PyResult<Self> {
        let (model, text) = match &origin {
            // SAFETY: `Self` owns the package.
            Origin::Package(package) => (unsafe { package.model() }, package.description().to_owned()),
            Origin::Library(library) => (library.model, library.description.to_string()),
        };
        let description: Value = serde_json::from_str(&text).unwrap_or_default();
        check_fit(model, &description)?;
        let list = |key: &str| description[key].as_array().into_iter().flatten();
        let position = |side, name: &Value| list(side).position(|port| port["name"] == *name);
        let mut pasts = vec![None; list("outputs").count()];
        for pair in list("state") {
            if let Some(output) = position("outputs", &pair["output"]) {
                pasts[output] = position("inputs", &pair["input"]);
            }
        }
        Ok(Self { model, description: text, pasts, origin })
    }

    /// What another process loads it from: a `package`, or a `library` and perhaps its `weights`.
    pub fn files<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&'static str, Bound<'py, PyBytes>)>> {
        let copy = |file: &[u8]| {
            PyBytes::new_with(py, file.len(), |bytes| {
                bytes.copy_from_slice(file);
                Ok(())
            })
        };
        match &self.origin {
            Origin::Package(package) => Ok(vec![(
                "package",
                PyBytes::new_with(py, package.size(), |bytes| Ok(package.write(bytes)?))?,
            )]),
            Origin::Library(library) => {
                let Library { file, weights, .. } = &**library;
                let weights = weights.iter().map(|weights| ("weights", weights));
                [("library", file)]
                    .into_iter()
                    .chain(weights)
                    .map(|(name, file)| Ok((name, copy(file)?)))
                    .collect()
            }
        }
    }
}

/// Finds a wrong processor or weights file now rather than in the first run.
///
/// A model checks those before its inputs, and has a status for each fault. So if it gives one status for a first
/// input of no type and for one of the wrong rank, the input is not what it has refused.
fn check_fit(model: Model, description: &Value) -> PyResult<()> {
    let Some(ports @ [first, ..]) = description["inputs"].as_array().map(Vec::as_slice) else {
        return Ok(());
    };
    let dtype = first["dtype"].as_i64().unwrap_or_default() as i32;
    let is_scalar = first["shape"].as_array().is_none_or(Vec::is_empty);
    let shape: &[usize] = if is_scalar { &[0] } else { &[] };
    let empty = [CString::default()];
    let of_wrong_rank = match dtype == olc::ElementType::STRING.code() {
        true => Input::strings(shape, &empty[..shape.iter().product()]),
        false => Input::from_bytes(dtype, shape, &[]),
    };
    let untyped = Input::from_bytes(0, &[], &[]);
    let refusal = |first| {
        let mut inputs = vec![untyped; ports.len()];
        inputs[0] = first;
        Session::new(model).run(&inputs, None).err()
    };
    match refusal(untyped) {
        Some(error @ olc_runtime::Error::Model { .. }) if refusal(of_wrong_rank).as_ref() == Some(&error) => {
            Err(Fail::new_err(error.to_string()))
        }
        _ => Ok(()),
    }
}
