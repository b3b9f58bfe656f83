//! The report as one HTML file: its data as JSON, and the scripts that draw it.
//!
//! Nothing from the model is ever markup. The JSON cannot close its element, and the scripts set only text.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use olc_ir::plan::{Home, WorkspaceSize};
use olc_passes::explain::{FlowStep, Origin};
use serde_json::{Value, json};

use crate::measure::evaluate;
use crate::staging::Staging;
use crate::{Compiled, Model, Port, Result};

/// What the page shows without a run. `sizes` gives the open dimensions.
pub fn data(model: &Model, compiled: &Compiled, sizes: &HashMap<u32, usize>) -> Value {
    let lowered = &compiled.lowered;
    let mut data = super::summary::json(compiled);
    let graph = &lowered.graph;
    let planned = &lowered.planned;
    data["version"] = json!(env!("CARGO_PKG_VERSION"));
    for (key, ports) in [("inputs", compiled.inputs()), ("outputs", compiled.outputs())] {
        data[key] =
            ports.iter().map(|port: &Port| json!({"name": port.name, "type": port.contents()})).collect();
    }
    if let Some(pipeline) = &model.pipeline {
        data["stages"] = super::stages::json(pipeline, &model.graph, compiled);
    }
    let mut open = Vec::new();
    for sym in graph.inputs.iter().flat_map(|port| &port.shape).filter_map(|size| size.as_sym()) {
        let entry = sizes.get(&sym.id).map(|size| json!([graph.symbols[sym.id as usize], size]));
        open.extend(entry.filter(|entry| !open.contains(entry)));
    }
    data["sizes"] = open.into();

    for (position, (kernel, operands)) in lowered.kernels.iter().zip(planned.buffer_uses()).enumerate() {
        let operands = operands.into_iter().map(|operand| {
            let home = match operand.home {
                Home::Input(position) => format!("input {}", compiled.inputs()[position].name),
                Home::Output(position) => format!("output {}", compiled.outputs()[position].name),
                Home::Weights(_) => "weights".into(),
                Home::Slot(slot) => format!("slot {slot}"),
            };
            json!({"type": planned.buffer_signature(operand.buffer), "home": home, "written": operand.written})
        });
        let layers = lowered.algorithms.iter().filter(|(_, sources)| *sources == kernel.sources);
        let entry = &mut data["kernels"][position];
        entry["algorithm"] = json!(layers.map(|(knob, _)| &knob.value).next());
        entry["operands"] = operands.collect();
        entry["operations"] = json!(evaluate(&kernel.operations, sizes));
        entry["bytes"] = json!(evaluate(&kernel.bytes, sizes));
    }

    let flow = planned.flow();
    data["flow"] = steps(compiled, &flow.steps);
    for (position, from) in flow.outputs.iter().enumerate() {
        data["outputs"][position]["from"] = origins(from);
    }

    let slots = planned.slots().into_iter().map(|slot| {
        let tenants = slot.tenants.into_iter().map(|tenant| {
            json!({
                "type": planned.buffer_signature(tenant.buffer), "bytes": evaluate(&tenant.bytes, sizes),
                "start": tenant.kernels.start, "end": tenant.kernels.end,
            })
        });
        json!({"grows": slot.grows, "tenants": Value::from_iter(tenants)})
    });
    data["slots"] = slots.collect();
    let WorkspaceSize { shared, each_worker: each } = &lowered.workspace;
    data["workspace"] =
        json!({"shared": evaluate(shared, sizes), "each": evaluate(each, sizes), "grows": lowered.grows});
    data
}

fn origins(origins: &BTreeSet<Origin>) -> Value {
    let name = |origin: &Origin| match origin {
        Origin::Input(position) => format!("input-{position}"),
        Origin::Kernel(position) => format!("kernel-{position}"),
    };
    origins.iter().map(name).collect()
}

fn steps(compiled: &Compiled, list: &[FlowStep]) -> Value {
    let step = |step: &FlowStep| match step {
        FlowStep::Kernel { position, from } => json!({"kernel": position, "from": origins(from)}),
        FlowStep::Size { sym, from } => {
            json!({"size": compiled.lowered.graph.describe(&(*sym).into()), "from": origins(from)})
        }
        FlowStep::If { from, branches } => {
            json!({"branches": branches.each_ref().map(|branch| steps(compiled, branch)), "from": origins(from)})
        }
        FlowStep::Loop { body, carried } => json!({"body": steps(compiled, body), "carried": carried}),
    };
    list.iter().map(step).collect()
}

/// `name` is a C identifier.
pub fn write(path: &Path, name: &str, data: &Value) -> Result<()> {
    const SCRIPTS: [&str; 6] = [
        include_str!("page/text.js"),
        include_str!("page/layout.js"),
        include_str!("page/graph.js"),
        include_str!("page/workspace.js"),
        include_str!("page/stages.js"),
        include_str!("page/report.js"),
    ];
    let html = format!(
        include_str!("page/frame.html"),
        name = name,
        style = include_str!("page/style.css"),
        data = data.to_string().replace('<', "\\u003c"),
        script = SCRIPTS.join("\n"),
    );
    Staging::write(path, html.as_bytes())
}
