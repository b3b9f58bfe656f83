//! Reads a node's attributes, each as the type that its operator expects.

use super::{Node, normalize_axis};
use crate::proto::{AttributeProto, GraphProto};
use crate::{ElemType, Error, Result, TensorData};

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("needs the attribute \"{name}\"")))
}

fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("has text that is not UTF-8 in \"{name}\"")))
}

impl<'a> Node<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.attributes.has(name)
    }

    fn attribute(&self, name: &str, kind: i32, description: &str) -> Result<Option<&'a AttributeProto>> {
        match self.attributes.read(name) {
            Some(found) if found.r#type != kind && found.r#type != 0 => {
                Err(Error::invalid(format!("needs {description} as its attribute \"{name}\"")))
            }
            found => Ok(found),
        }
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeProto::INT, "an integer")?.map(AttributeProto::i))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        required(name, self.optional_int(name)?)
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    /// An integer attribute that is true unless it is zero.
    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_or(name, default.into())? != 0)
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, AttributeProto::FLOAT, "a float")?.map(|found| found.f().into()))
    }

    pub fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        Ok(self.attribute(name, AttributeProto::INTS, "a list of integers")?.map(|found| &found.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        Ok(self.attribute(name, AttributeProto::FLOATS, "a list of floats")?.map(|found| &found.floats[..]))
    }

    pub fn optional_string(&self, name: &str) -> Result<Option<&'a str>> {
        self.attribute(name, AttributeProto::STRING, "a string")?
            .map(|found| text(name, found.s()))
            .transpose()
    }

    pub fn string(&self, name: &str) -> Result<&'a str> {
        required(name, self.optional_string(name)?)
    }

    pub fn string_or(&self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.optional_string(name)?.unwrap_or(default))
    }

    pub fn strings(&self, name: &str) -> Result<Option<Vec<&'a str>>> {
        let found = self.attribute(name, AttributeProto::STRINGS, "a list of strings")?;
        found.map(|found| found.strings.iter().map(|bytes| text(name, bytes)).collect()).transpose()
    }

    /// What a string attribute selects from `options`, the first of which is the default.
    pub fn choice<T: Copy>(&self, name: &str, options: &[(&'a str, T)]) -> Result<T> {
        let given = self.string_or(name, options[0].0)?;
        options.iter().find(|(option, _)| *option == given).map(|(_, value)| *value).ok_or_else(|| {
            let known: Vec<&str> = options.iter().map(|(option, _)| *option).collect();
            Error::invalid(format!("has the unknown {name} \"{given}\""))
                .help(format!("it must be one of {}", known.join(", ")))
        })
    }

    pub fn tensor(&self, name: &str) -> Result<Option<TensorData>> {
        let found =
            self.attribute(name, AttributeProto::TENSOR, "a tensor")?.and_then(|found| found.t.as_deref());
        found.map(|proto| TensorData::decode(proto, &self.model.files)).transpose()
    }

    pub fn sparse_tensor(&self, name: &str) -> Result<Option<TensorData>> {
        let found = self.attribute(name, AttributeProto::SPARSE_TENSOR, "a sparse tensor")?;
        let found = found.and_then(|found| found.sparse_tensor.as_deref());
        found.map(|proto| TensorData::decode_sparse(proto, &self.model.files)).transpose()
    }

    /// An attribute that holds a `TensorProto.DataType`.
    pub fn elem_attribute(&self, name: &str) -> Result<Option<ElemType>> {
        self.optional_int(name)?.map(ElemType::supported).transpose()
    }

    /// An attribute that is an axis of a tensor of `rank`.
    pub fn axis_or(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        normalize_axis(self.int_or(name, default)?, rank)
    }

    pub fn subgraph(&self, name: &str) -> Result<&'a GraphProto> {
        required(
            name,
            self.attribute(name, AttributeProto::GRAPH, "a graph")?.and_then(|found| found.g.as_deref()),
        )
    }
}
