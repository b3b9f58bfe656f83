//! The files of external data that lie beside a model.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::contents::{Mistaken, map, recognise};
use super::proto::{AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto};
use crate::{Error, ErrorKind, Result};

/// The files beside a model, each mapped once.
#[derive(Default)]
pub(crate) struct ExternalFiles {
    folder: Option<PathBuf>,
    mapped: RefCell<BTreeMap<PathBuf, Bytes>>,
}

impl ExternalFiles {
    pub fn new(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(Path::to_owned), ..Self::default() }
    }

    /// Those that have been read, in the order of their names.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.mapped.borrow().keys().cloned().collect()
    }

    /// The `size` bytes that `tensor` points to.
    pub fn read(&self, tensor: &TensorProto, size: usize) -> Result<Bytes> {
        let entry =
            |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key: &str, default: usize| {
            entry(key).map_or(Ok(default), |text| {
                text.parse().map_err(|_| Error::invalid(format!("has external data with the {key} {text:?}")))
            })
        };
        let location =
            entry("location").ok_or_else(|| Error::invalid("has external data with no location"))?;
        let offset = number("offset", 0)?;
        let length = number("length", size)?;
        // Some exporters write a length of 0 for "as much as is needed".
        if length != size && length != 0 {
            return Err(Error::invalid(format!(
                "has {length} bytes in {location:?}, and its shape needs {size}"
            )));
        }
        let file = self.open(location)?;
        match offset.checked_add(size).filter(|&end| end <= file.len()) {
            Some(end) => Ok(file.slice(offset..end)),
            None => {
                let error = Error::invalid(format!(
                    "needs {size} bytes at offset {offset} of {location:?}, which has only {}",
                    file.len()
                ));
                Err(match recognise(&file) {
                    Some(Mistaken { what, help }) => error.help(format!("that file is {what}: {help}")),
                    None => error,
                })
            }
        }
    }

    /// The file of every tensor of `model` that has one, in the order of their names.
    pub fn named_by(&self, model: &ModelProto) -> Result<Vec<PathBuf>> {
        let mut tensors = Vec::new();
        model.graph.iter().for_each(|graph| add_tensors_of_graph(graph, &mut tensors));
        for function in &model.functions {
            let attributes = function.node.iter().flat_map(|node| &node.attribute);
            add_tensors_of_attributes(attributes.chain(&function.attribute_proto), &mut tensors);
        }
        let entries = tensors.into_iter().flat_map(|tensor| &tensor.external_data);
        let locations: BTreeSet<&str> =
            entries.filter(|entry| entry.key == "location").map(|entry| entry.value.as_str()).collect();
        locations.into_iter().map(|location| self.path_of(location)).collect()
    }

    fn path_of(&self, location: &str) -> Result<PathBuf> {
        // The path is judged as written: a symbolic link may lead anywhere, as those of download caches do.
        if !Path::new(location)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(Error::invalid(format!("has its data in {location:?}, outside the model's folder"))
                .help("an external data path must be relative, with no `..`"));
        }
        let folder = self.folder.as_ref().ok_or_else(|| {
            Error::usage(format!("has its data in {location:?}, and the model was given with no folder"))
        })?;
        Ok(folder.join(location))
    }

    fn open(&self, location: &str) -> Result<Bytes> {
        let path = self.path_of(location)?;
        if let Some(file) = self.mapped.borrow().get(&path) {
            return Ok(file.clone());
        }
        let file = map(&path).map_err(|error| {
            let error =
                Error::unreadable(format!("has its data in {location:?}, which cannot be read"), &error);
            if error.kind == ErrorKind::Memory {
                error
            } else {
                error.help("keep that file beside the model")
            }
        })?;
        self.mapped.borrow_mut().insert(path, file.clone());
        Ok(file)
    }
}

fn parts_of(sparse: &SparseTensorProto) -> impl Iterator<Item = &TensorProto> {
    sparse.values.iter().chain(&sparse.indices)
}

fn add_tensors_of_graph<'m>(graph: &'m GraphProto, tensors: &mut Vec<&'m TensorProto>) {
    tensors.extend(graph.initializer.iter().chain(graph.sparse_initializer.iter().flat_map(parts_of)));
    add_tensors_of_attributes(graph.node.iter().flat_map(|node| &node.attribute), tensors);
}

fn add_tensors_of_attributes<'m>(
    attributes: impl Iterator<Item = &'m AttributeProto>,
    tensors: &mut Vec<&'m TensorProto>,
) {
    for attribute in attributes {
        tensors.extend(attribute.t.as_deref());
        tensors.extend(attribute.sparse_tensor.as_deref().into_iter().flat_map(parts_of));
        attribute.g.iter().for_each(|graph| add_tensors_of_graph(graph, tensors));
    }
}
