//! What the compiler makes of a model, as text and as JSON.

use std::collections::BTreeMap;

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

pub fn text(compiled: &Compiled) -> String {
    let lowered = &compiled.lowered;
    let mut ports = Table::new(&["", "name", "type"]);
    for (role, list) in [("input", compiled.inputs()), ("output", compiled.outputs())] {
        list.iter().for_each(|port| ports.row([role.into(), port.name.clone(), port.signature()]));
    }
    for &(input, output) in &lowered.graph.state {
        let (input, output) = (&compiled.inputs()[input].name, &compiled.outputs()[output].name);
        ports.row(["state".into(), input.clone(), format!("may share its buffer with {output}")]);
    }

    let used: Vec<_> =
        operators(compiled).iter().map(|(operator, count)| format!("{count} {operator}")).collect();
    let nodes = printable(&format!(
        "{}, all supported: {}",
        counted(lowered.graph.sources.len(), "node"),
        used.join(", ")
    ));

    let mut fusions = Table::new(&[">kernels", "kind", "operators in each"]);
    let operators =
        |kernel| compiled.nodes_of(kernel).map(|(_, operator)| operator).collect::<Vec<_>>().join(" ");
    let mut patterns =
        Vec::from_iter(tally(lowered.kernels.iter().map(|kernel| (&kernel.kind, operators(kernel)))));
    patterns.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    patterns
        .into_iter()
        .for_each(|((kind, operators), count)| fusions.row([count.to_string(), kind.clone(), operators]));

    let workspace = match compiled.fixed_workspace() {
        Some((shared, each)) => {
            format!("{}, and {} for each thread", size(shared as usize), size(each as usize))
        }
        None if lowered.grows => "depends on the data".into(),
        None => "depends on the open dimensions; pin them with --dim to see it".into(),
    };
    let (name, cpu, kernels) =
        (compiled.name(), compiled.target.name(), counted(lowered.kernels.len(), "kernel"));
    let (weights, missed) = (size(lowered.weights.size), missed_text(compiled));
    format!(
        "{name}, compiled for {cpu}\n\n{ports}\n{nodes}\n\n{kernels}:\n{fusions}\n{missed}\nweights    {weights}\nworkspace  {workspace}"
    )
}

/// Under each reason, the kinds of neighbours that it keeps apart.
fn missed_text(compiled: &Compiled) -> String {
    let (kernels, missed) = (&compiled.lowered.kernels, compiled.lowered.planned.missed_fusions());
    let label = |position: usize| {
        let operators: Vec<_> = compiled.nodes_of(&kernels[position]).map(|(_, operator)| operator).collect();
        if operators.is_empty() { kernels[position].kind.clone() } else { abridged(&operators, 5) }
    };
    let mut reasons = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for miss in &missed {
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
    format!("{}\n{}", counted(missed.len(), "missed fusion"), sections.collect::<String>())
}

fn missed_json(compiled: &Compiled, miss: &MissedFusion) -> Value {
    let ([from, to], (reason, explanation)) = (miss.kernels, miss.obstacle.describe());
    let fusion = match miss.fusion {
        Fusion::Epilogue => "epilogue",
        Fusion::Prologue => "prologue",
        Fusion::Attention => "attention",
    };
    let tensor = compiled.lowered.planned.signature(miss.tensor);
    json!({"fusion": fusion, "from": from, "to": to, "tensor": tensor, "reason": reason, "explanation": explanation})
}

pub fn json(compiled: &Compiled) -> Value {
    let (mut json, workspace) = (compiled.interface.description.clone(), compiled.fixed_workspace());
    (json["name"], json["cpu"]) = (json!(compiled.name()), json!(compiled.target.name()));
    json["operators"] = json!(operators(compiled));
    json["kernels"] = compiled.lowered.kernels.iter().map(|kernel| compiled.kernel_json(kernel)).collect();
    let missed = compiled.lowered.planned.missed_fusions();
    json["missed_fusions"] = missed.iter().map(|miss| missed_json(compiled, miss)).collect();
    json["weights_bytes"] = json!(compiled.lowered.weights.size);
    json["workspace_bytes"] = json!(workspace.map(|(shared, _)| shared));
    json["workspace_bytes_per_thread"] = json!(workspace.map(|(_, each)| each));
    json
}
