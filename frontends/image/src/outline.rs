//! The parts of a pipeline's file, with their names, before any is built.

use std::collections::HashSet;

use crate::document::{Entries, Entry, Key, Listed, Node, Subtable, Table, Text, Whole};
use crate::error::{Diagnostic, Result, Spanned};
use crate::ops::{MODEL, Operation, OperationName};
use crate::ports::{inputs, parameters};
use crate::stage::{Names, keys};
use crate::target::Target;

/// The one version of the schema.
const CURRENT: i64 = 1;

const VERSION: Key<Whole> = Key::new(
    "version",
    Whole { least: CURRENT, most: CURRENT },
    "The version of this schema. It stands above all tables.",
);
const INPUTS: Key<Entries> =
    Key::new("inputs", Entries(Subtable("input")), "The images that a run gives.").aliases(&["input"]);
const PARAMETERS: Key<Entries> =
    Key::new("parameters", Entries(Subtable("parameter")), "The numbers that a run gives.")
        .aliases(&["parameter", "params"])
        .or("[]");
const STAGES: Key<Entries> =
    Key::new("stages", Entries(Subtable("stage")), "The operations, in order.").aliases(&["stage"]).or("[]");
const OUTPUTS: Key<Entries> =
    Key::new("outputs", Entries(Subtable("output")), "What a run gets. A name alone may stand for a table.")
        .aliases(&["output"])
        .or_else("the last stage");
const TARGET: Key<Subtable> =
    Key::new("target", Subtable("target"), "What to compile for.").or_else("this machine");

pub const KEYS: &[&dyn Listed] = &[&VERSION, &INPUTS, &PARAMETERS, &STAGES, &OUTPUTS, &TARGET];

const NAME: Key<Text> = Key::new("name", Text("a name"), "What later stages and outputs call it.")
    .or_else("that of its operation");
pub const OPERATION: Key<OperationName> =
    Key::new("operation", OperationName, "What it does.").aliases(&["op"]);
pub const SCHEDULE: Key<Subtable> =
    Key::new("schedule", Subtable("schedule"), "How its loops run.").or_else("chosen");

/// The keys of all stages.
pub const STAGE_KEYS: &[&dyn Listed] = &[&NAME, &OPERATION, &keys::INPUT];
/// Those of the stages that make an image.
pub const IMAGE_KEYS: &[&dyn Listed] = &[&keys::TYPE, &keys::LAYOUT, &SCHEDULE];

/// All the keys of a stage. One of its operation hides a common one with that spelling.
pub fn keys_of(operation: &Operation) -> Vec<&'static dyn Listed> {
    let common = STAGE_KEYS.iter().chain(IMAGE_KEYS.iter().filter(|_| operation.gives_image));
    let is_hidden = |key: &dyn Listed| operation.keys.iter().any(|own| own.is_spelled(key.outline().name));
    let counts =
        [&SCHEDULE as &dyn Listed].into_iter().filter(|_| !operation.gives_image && operation.name != MODEL);
    operation.keys.iter().chain(common.filter(|key| !is_hidden(**key))).copied().chain(counts).collect()
}

/// An input, a parameter or a stage.
pub struct Part {
    pub name: Spanned<String>,
    pub node: Node,
}

pub struct Outline {
    pub inputs: Vec<Part>,
    pub parameters: Vec<Part>,
    pub stages: Vec<(Part, &'static Operation)>,
    /// With none, the last stage is the output.
    pub outputs: Vec<Entry>,
    pub target: Target,
}

impl Part {
    /// Its table, of which the name has been read.
    pub fn table(&self) -> Result<Table<'_>> {
        let table = Table::unchecked(&self.node);
        table.optional(&NAME).map(|_| table)
    }
}

impl Outline {
    pub fn read(root: &Node) -> Result<Self> {
        let table = Table::unchecked(root);
        if !table.has(&VERSION) {
            return Err(Diagnostic::invalid("has no version")
                .help(format!("start the file with `version = {CURRENT}`, above all tables")));
        }
        table.get(&VERSION).map_err(|error| error.help("a pipeline of a later version needs a later olc"))?;
        table.check(KEYS)?;
        let ports = |key: &Key<Entries>, what: &str, name: &Key<Text>, keys: &[&dyn Listed]| {
            let parts = table
                .get(key)?
                .into_iter()
                .map(|entry| port(entry, name, keys).map_err(|error| error.about(what)));
            parts.collect::<Result<Vec<_>>>()
        };
        if !table.has(&INPUTS) {
            return Err(Diagnostic::invalid("has no input")
                .help("declare one, as in `[[inputs]]` and then `format = \"rgb\"`"));
        }
        let inputs = ports(&INPUTS, "an input", &inputs::NAME, inputs::KEYS)?;
        ensure!(!inputs.is_empty(), table.span_of(&INPUTS), "has no input");
        let parameters = ports(&PARAMETERS, "a parameter", &parameters::NAME, parameters::KEYS)?;
        let target = table
            .optional(&TARGET)?
            .map(|node| Target::read(&node).map_err(|error| error.about("the target")));
        let outline = Self {
            stages: stages(table.get(&STAGES)?, inputs.iter().chain(&parameters))?,
            inputs,
            parameters,
            outputs: table.optional(&OUTPUTS)?.unwrap_or_default(),
            target: target.transpose()?.unwrap_or_default(),
        };
        if outline.stages.is_empty() && outline.outputs.is_empty() {
            return Err(Diagnostic::invalid("has no stages")
                .help("add one, as in `[[stages]]` and then `operation = \"blur\"`"));
        }
        Ok(outline)
    }

    /// All that it names, with nothing defined yet.
    pub fn names(&self) -> Result<Names> {
        let mut names = Names::default();
        let mut parts =
            self.inputs.iter().chain(&self.parameters).chain(self.stages.iter().map(|(part, _)| part));
        parts.try_for_each(|part| names.declare(&part.name)).map(|()| names)
    }
}

/// Refuses the keys that a table lacks. TOML puts a key of the top level into the table above it.
fn check(table: &Table, keys: &[&dyn Listed]) -> Result<()> {
    table.check(keys).map_err(|error| match table.has(&OUTPUTS) && !keys.iter().any(|key| key.is_spelled(OUTPUTS.name)) {
        true => error.help("the pipeline's `outputs = [...]` must stand above all tables, or be written as `[[outputs]]`"),
        false => error,
    })
}

fn port(entry: Entry, name: &Key<Text>, keys: &[&dyn Listed]) -> Result<Part> {
    let table = Table::unchecked(&entry.node);
    check(&table, keys)?;
    let name = match entry.name.filter(|_| !table.has(name)) {
        Some(outer) => outer,
        None => table.get(name)?,
    };
    Ok(Part { name, node: entry.node })
}

/// A stage with no name gets that of its operation, with a number if that is taken.
fn stages<'a>(
    entries: Vec<Entry>,
    ports: impl Iterator<Item = &'a Part>,
) -> Result<Vec<(Part, &'static Operation)>> {
    let read = |entry: &Entry| {
        let table = Table::unchecked(&entry.node);
        let name = table.optional(&NAME).map_err(|error| error.about("a stage"))?.or(entry.name.clone());
        let subject = name.as_ref().map_or("a stage".into(), |name| format!("stage \"{}\"", name.value));
        let operation = table.get(&OPERATION).map_err(|error| error.about(&subject))?;
        check(&table, &keys_of(operation))
            .map_err(|error| error.about(format!("{subject} ({})", operation.name)))?;
        Ok((name, operation))
    };
    let found = entries.iter().map(read).collect::<Result<Vec<_>>>()?;
    let given = found.iter().filter_map(|(name, _)| name.as_ref()).map(|name| name.value.clone());
    let mut taken: HashSet<String> = ports.map(|port| port.name.value.clone()).chain(given).collect();
    let stage = |(entry, (name, operation)): (Entry, (Option<Spanned<String>>, &'static Operation))| {
        let name = name.unwrap_or_else(|| {
            let numbered = (2..).map(|number| format!("{}{number}", operation.name));
            let free = [operation.name.to_owned()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(name.clone()));
            Spanned { value: free.unwrap_or_default(), span: entry.node.span }
        });
        (Part { name, node: entry.node }, operation)
    };
    Ok(entries.into_iter().zip(found).map(stage).collect())
}
