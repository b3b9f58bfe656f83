//! What an ONNX file says of itself. The compiler has no use for it, but ONNX Runtime's callers read it.

use olc::onnx::proto::{Dimension, StringStringEntryProto, ValueInfoProto};
use prost::Message;
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::compile::Source;
use crate::library::map;

#[derive(Message)]
struct ModelProto {
    #[prost(string, tag = "2")]
    producer_name: String,
    #[prost(string, tag = "4")]
    domain: String,
    #[prost(int64, optional, tag = "5")]
    model_version: Option<i64>,
    #[prost(string, tag = "6")]
    doc_string: String,
    #[prost(message, required, tag = "7")]
    graph: GraphProto,
    #[prost(message, repeated, tag = "14")]
    metadata_props: Vec<StringStringEntryProto>,
}

#[derive(Message)]
struct GraphProto {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "10")]
    doc_string: String,
    #[prost(message, repeated, tag = "11")]
    input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
}

/// The shape of each port that has one, by name.
fn shapes(ports: &[ValueInfoProto]) -> Map<String, Value> {
    let size = |dim: &Dimension| match dim.dim_value {
        Some(size @ 0..) => json!(size),
        _ => json!(dim.dim_param.as_ref().filter(|name| !name.is_empty())),
    };
    let shape = |port: &ValueInfoProto| {
        let dims = &port.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?.dim;
        Some((port.name.clone(), dims.iter().map(size).collect()))
    };
    ports.iter().filter_map(shape).collect()
}

/// JSON of the model's metadata, and of the shapes that it declares for its inputs and outputs.
///
/// A file that cannot be read declares nothing: it is the compiler that explains what is wrong with it.
#[pyfunction]
pub fn declared(source: Source) -> String {
    let model = match source {
        Source::Bytes(bytes) => ModelProto::decode(&bytes[..]).ok(),
        Source::Path(path) => {
            path.is_file().then(|| ModelProto::decode(&map(&path).ok()?[..]).ok()).flatten()
        }
    };
    let model = model.unwrap_or_default();
    let custom = model.metadata_props.into_iter().map(|entry| (entry.key, entry.value));
    json!({
        "inputs": shapes(&model.graph.input),
        "outputs": shapes(&model.graph.output),
        "metadata": {
            "producer_name": model.producer_name,
            "graph_name": model.graph.name,
            "domain": model.domain,
            "description": model.doc_string,
            "graph_description": model.graph.doc_string,
            "version": model.model_version.unwrap_or(i64::MAX),
            "custom_metadata_map": Value::from_iter(custom),
        },
    })
    .to_string()
}
