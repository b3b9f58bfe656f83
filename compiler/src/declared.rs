//! The parts of a model's description that come from its file, and that the graph does not hold.

use olc_onnx::{Capacity, Container, Declared, DeclaredPort, DeclaredSize, InputAxis, Role};
use serde_json::{Map, Value, json};

fn port(port: &DeclaredPort) -> Value {
    let size = |size: &DeclaredSize| match size {
        DeclaredSize::Fixed(size) => json!(size),
        DeclaredSize::Named(name) => json!(name),
        DeclaredSize::Unknown => Value::Null,
    };
    let kind = match port.container {
        Container::Tensor => json!("tensor"),
        Container::Sequence => json!("sequence"),
        Container::Unknown => Value::Null,
    };
    let shape = port.shape.as_ref().map(|shape| Value::from_iter(shape.iter().map(size)));
    let mut entry = json!({"name": port.name, "kind": kind, "dtype": port.code, "shape": shape});
    if port.is_optional {
        entry["optional"] = true.into();
    }
    if port.is_unread {
        entry["unread"] = true.into();
    }
    match port.role {
        Role::Given => {}
        Role::Initialized => entry["value"] = "initializer".into(),
        Role::Constant => entry["value"] = "constant".into(),
    }
    entry
}

/// The keys `metadata` and `declared`.
pub(crate) fn to_json(Declared { metadata, inputs, outputs }: &Declared) -> Map<String, Value> {
    let metadata = json!({
        "producer_name": metadata.producer_name,
        "graph_name": metadata.graph_name,
        "domain": metadata.domain,
        "description": metadata.description,
        "graph_description": metadata.graph_description,
        "version": metadata.version,
        "custom": Value::from_iter(metadata.custom.iter().cloned()),
    });
    let [inputs, outputs] = [inputs, outputs].map(|ports| Value::from_iter(ports.iter().map(port)));
    let declared = json!({"inputs": inputs, "outputs": outputs});
    Map::from_iter([("metadata".into(), metadata), ("declared".into(), declared)])
}

/// An entry of the key `capacities`.
pub(crate) fn capacity(Capacity { of, needs, extra }: &Capacity) -> Value {
    let place = |InputAxis { input, axis }: &InputAxis| json!({"input": input, "axis": axis});
    let mut entry = place(of);
    entry["needs"] = needs.iter().map(place).collect();
    entry["extra"] = (*extra).into();
    entry
}
