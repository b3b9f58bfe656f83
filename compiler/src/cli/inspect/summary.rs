//! What the compiler makes of a model, as text and as JSON.

use std::collections::BTreeMap;

use olc_passes::ceilings::{Ceilings, Unbounded};
use olc_passes::explain::{Fusion, MissedFusion};
use serde_json::{Value, json};

use crate::Compiled;
use crate::cli::table::{Table, abridged, counted, printable, size};

/// How often each item comes, in the items' order.
fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn operators(compiled: &Compiled) -> BTreeMap<&str, usize> {
    tally(compiled.lowered.graph.sources.values().map(|source| source.operator.as_str()))
}

/// A pipeline's `stages` take the place of its operators. `scaling` is a paragraph on threads.
pub fn text(compiled: &Compiled, stages: Option<String>, scaling: &str) -> String {
    let lowered = &compiled.lowered;
    let ports = ports_text(compiled);
    let used: Vec<_> =
        operators(compiled).iter().map(|(operator, count)| format!("{count} {operator}")).collect();
    let nodes = printable(&format!(
        "{}, all supported: {}",
        counted(lowered.graph.sources.len(), "node"),
        used.join(", ")
    ));

    let nodes = stages.unwrap_or(nodes);

    let mut fusions = Table::new(&[">kernels", "kind", "operators in each"]);
    let operators =
        |kernel| compiled.nodes_of(kernel).map(|(_, operator)| operator).collect::<Vec<_>>().join(" ");
    let mut patterns =
        Vec::from_iter(tally(lowered.kernels.iter().map(|kernel| (&kernel.kind, operators(kernel)))));
    patterns.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    patterns
        .into_iter()
        .for_each(|((kind, operators), count)| fusions.row([count.to_string(), kind.clone(), operators]));

    let workspace = workspace_text(compiled);
    let name = compiled.name();
    let cpu = compiled.target.name();
    let kernels = counted(lowered.kernels.len(), "kernel");
    let weights = size(lowered.weights.size);
    let libm = compiled.libm_in_words();
    let planned = &compiled.lowered.planned;
    let fusions_missed = missed_text(compiled, &planned.missed_fusions(), "missed fusion");
    let missed =
        format!("{fusions_missed}\n{}", missed_text(compiled, &planned.missed_groups(), "missed group"));
    format!(
        "{name}, compiled for {cpu}\n\n{ports}\n{nodes}\n\n{kernels}:\n{fusions}\n{missed}\n{scaling}\nlibm       {libm}\nweights    {weights}\nworkspace  {workspace}"
    )
}

/// The inputs, outputs, states and ranges. An open output is followed by the most that it can be.
fn ports_text(compiled: &Compiled) -> Table {
    let mut table = Table::new(&["", "name", "type"]);
    for port in compiled.inputs() {
        table.row(["input".into(), port.name.clone(), port.contents()]);
    }
    for (port, ceiling) in compiled.outputs().iter().zip(&compiled.lowered.ceilings.outputs) {
        let limit = match ceiling {
            _ if port.fixed_shape().is_some() => String::new(),
            Ok(largest) => format!(", at most {:?} and {}", largest.shape, size(largest.bytes as usize)),
            // The shape shows the dimensions.
            Err(Unbounded::Dimensions(_)) => String::new(),
            Err(why) => format!(", with no limit because {why}"),
        };
        table.row(["output".into(), port.name.clone(), port.contents() + &limit]);
    }
    for &(input, output) in &compiled.lowered.graph.state {
        let input = &compiled.inputs()[input].name;
        let output = &compiled.outputs()[output].name;
        table.row(["state".into(), input.clone(), format!("may share its buffer with {output}")]);
    }
    for (name, range) in &compiled.interface.ranges {
        table.row(["range".into(), name.clone(), range.in_words()]);
    }
    table
}

fn workspace_text(compiled: &Compiled) -> String {
    let lowered = &compiled.lowered;
    match &lowered.ceilings.workspace {
        Ok(bytes) => {
            let sizes = [&lowered.workspace.shared, &lowered.workspace.each_worker];
            let varies = lowered.grows || sizes.iter().any(|size| size.as_const().is_none());
            let shared = size(bytes.shared as usize);
            let each = size(bytes.each_worker as usize);
            format!("{}{shared}, and {each} for each thread", if varies { "at most " } else { "" })
        }
        Err(why) => printable(&format!("has no limit, because {why}")),
    }
}

/// Under each reason, the kinds of neighbours that it keeps apart.
fn missed_text(compiled: &Compiled, missed: &[MissedFusion], noun: &str) -> String {
    let kernels = &compiled.lowered.kernels;
    let label = |position: usize| {
        let operators: Vec<_> = compiled.nodes_of(&kernels[position]).map(|(_, operator)| operator).collect();
        if operators.is_empty() { kernels[position].kind.clone() } else { abridged(&operators, 5) }
    };
    let mut reasons = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for miss in missed {
        reasons.entry(miss.obstacle).or_default().entry(miss.kernels.map(label)).or_default().push(miss);
    }
    let sections = reasons.into_iter().map(|(obstacle, pairs)| {
        let mut table = Table::new(&[">times", "first step", "second step", "first at"]);
        for ([from, to], misses) in pairs {
            let node = compiled.nodes_of(&kernels[misses[0].kernels[1]]).next().map_or("-", |(name, _)| name);
            table.row([misses.len().to_string(), from, to, node.into()]);
        }
        format!("\nbecause {}:\n{table}", obstacle.describe().1)
    });
    format!("{}\n{}", counted(missed.len(), noun), sections.collect::<String>())
}

fn missed_json(compiled: &Compiled, miss: &MissedFusion) -> Value {
    let [from, to] = miss.kernels;
    let (reason, explanation) = miss.obstacle.describe();
    let fusion = match miss.fusion {
        Fusion::Epilogue => "epilogue",
        Fusion::Prologue => "prologue",
        Fusion::Attention => "attention",
        Fusion::Group => "group",
    };
    let tensor = compiled.lowered.planned.signature(miss.tensor);
    json!({"fusion": fusion, "from": from, "to": to, "tensor": tensor, "reason": reason, "explanation": explanation})
}

pub fn json(compiled: &Compiled) -> Value {
    let mut json = compiled.interface.description.clone();
    let Ceilings { workspace, inputs, outputs } = &compiled.lowered.ceilings;
    for (side, ports, ceilings) in
        [("inputs", compiled.inputs(), inputs), ("outputs", compiled.outputs(), outputs)]
    {
        for position in (0..ports.len()).filter(|&position| ports[position].fixed_shape().is_none()) {
            let ceiling = &ceilings[position];
            let port = &mut json[side][position];
            port["max_shape"] = json!(ceiling.as_ref().ok().map(|largest| &largest.shape));
            port["max_bytes"] = json!(ceiling.as_ref().ok().map(|largest| largest.bytes));
            port["unbounded"] = json!(ceiling.as_ref().err().map(Unbounded::to_string));
        }
    }
    json["name"] = json!(compiled.name());
    json["cpu"] = json!(compiled.target.name());
    json["operators"] = json!(operators(compiled));
    json["kernels"] = compiled.lowered.kernels.iter().map(|kernel| compiled.kernel_json(kernel)).collect();
    let missed = compiled.lowered.planned.missed_fusions();
    json["missed_fusions"] = missed.iter().map(|miss| missed_json(compiled, miss)).collect();
    let missed = compiled.lowered.planned.missed_groups();
    json["missed_groups"] = missed.iter().map(|miss| missed_json(compiled, miss)).collect();
    json["libm"] = json!(compiled.libm_functions());
    json["weights_bytes"] = json!(compiled.lowered.weights.size);
    json["workspace_bytes"] = json!(workspace.as_ref().ok().map(|bytes| bytes.shared));
    json["workspace_bytes_per_thread"] = json!(workspace.as_ref().ok().map(|bytes| bytes.each_worker));
    json["workspace_unbounded"] = json!(workspace.as_ref().err().map(Unbounded::to_string));
    json
}
