//! `olc inspect`: what a model takes and gives, and what the compiler makes of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::flags::{ModelFlags, TunedThreads};
use super::table::{Table, counted, printable, size};
use super::{Verdict, say};
use crate::{Compiled, Result, Stage};

/// Show a model's inputs, outputs, operators, fusions and memory, or a stage of its compilation
#[derive(clap::Args)]
pub struct Inspect {
    /// Print a listing, not the summary
    #[arg(long, value_name = "STAGE", conflicts_with = "json")]
    emit: Option<Listing>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    tuned: TunedThreads,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Listing {
    /// The graph as it is imported
    Import,
    /// The graph after simplification and fusion
    Graph,
    /// The kernels, their schedules and the memory plan
    Plan,
    /// The kernel IR
    Kernel,
    /// Cranelift's IR, for the functions that it compiles
    Clif,
    /// The machine code
    Asm,
}

impl Inspect {
    pub fn execute(self) -> Result<Verdict> {
        let (model, options) = self.model.open(self.tuned.threads)?;
        let stage = match self.emit {
            Some(Listing::Import) => return say(&model.graph).map(|()| Verdict::Passed),
            Some(Listing::Graph) => Some(Stage::Graph),
            Some(Listing::Plan) => Some(Stage::Plan),
            Some(Listing::Kernel) => Some(Stage::Kernel),
            Some(Listing::Clif) => Some(Stage::Clif),
            Some(Listing::Asm) => Some(Stage::Asm),
            None => None,
        };
        let compiled = model.compile(&options)?;
        self.model.compile.report(&compiled, None);
        say(match stage {
            Some(stage) => compiled.emit(stage)?,
            None if self.json => format!("{:#}", summary_json(&compiled)),
            None => summary(&compiled),
        })?;
        Ok(Verdict::Passed)
    }
}

/// How often each item comes, in the items' order.
fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn operators(compiled: &Compiled) -> BTreeMap<&str, usize> {
    tally(compiled.lowered.graph.sources.values().map(|source| source.operator.as_str()))
}

fn summary(compiled: &Compiled) -> String {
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
    let weights = size(lowered.weights.size);
    format!(
        "{name}, compiled for {cpu}\n\n{ports}\n{nodes}\n\n{kernels}:\n{fusions}\nweights    {weights}\nworkspace  {workspace}"
    )
}

fn summary_json(compiled: &Compiled) -> Value {
    let (mut json, workspace) = (compiled.interface.description.clone(), compiled.fixed_workspace());
    (json["name"], json["cpu"]) = (json!(compiled.name()), json!(compiled.target.name()));
    json["operators"] = json!(operators(compiled));
    json["kernels"] = compiled.lowered.kernels.iter().map(|kernel| compiled.kernel_json(kernel)).collect();
    json["weights_bytes"] = json!(compiled.lowered.weights.size);
    json["workspace_bytes"] = json!(workspace.map(|(shared, _)| shared));
    json["workspace_bytes_per_thread"] = json!(workspace.map(|(_, each)| each));
    json
}
