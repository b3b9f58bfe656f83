//! The manual's page of keys and the JSON Schema for editors. Both are made of the listings that read a file.

use std::fmt::Write;

use serde_json::{Map, Value as Json, json};

use crate::document::{Absent, Key, Listed};
use crate::formula::FUNCTIONS;
use crate::ops::{OPERATIONS, Operation};
use crate::outline::{self, IMAGE_KEYS, OPERATION, STAGE_KEYS};
use crate::ports::{inputs, outputs, parameters};
use crate::{schedule, target};

/// A table of the file that is no stage.
struct Section {
    heading: &'static str,
    /// Its name among the schema's definitions.
    name: &'static str,
    keys: &'static [&'static dyn Listed],
}

const SECTIONS: [Section; 5] = [
    Section { heading: "Inputs", name: "input", keys: inputs::KEYS },
    Section { heading: "Parameters", name: "parameter", keys: parameters::KEYS },
    Section { heading: "Outputs", name: "output", keys: outputs::KEYS },
    Section { heading: "Target", name: "target", keys: target::KEYS },
    Section { heading: "Schedules", name: "schedule", keys: schedule::KEYS },
];

const PREAMBLE: &str = "# Operations and keys of image pipelines

[Image pipelines](images.md) explains the file, and this page lists all that it may hold. It is made from the
tables that read the file, by `OLC_BLESS=1 cargo test --test pipelines reference`.
";

fn code_list(words: &[&str]) -> String {
    words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn key_table(keys: &[&dyn Listed]) -> String {
    let mut text = "| Key | Is | Default | Means |\n|---|---|---|---|\n".to_owned();
    for key in keys {
        let Key { name, absent, about, .. } = key.outline();
        let default = match absent {
            Absent::Refused => "needed".into(),
            Absent::Default(value) => format!("`{value}`"),
            Absent::Means(meaning) => meaning.into(),
        };
        _ = writeln!(text, "| `{name}` | {} | {default} | {about} |", key.words());
    }
    text
}

fn summary(operation: &Operation) -> &str {
    operation.about.split_inclusive(". ").next().unwrap_or_default().trim_end()
}

/// The page `docs/image-operations.md`.
pub fn markdown() -> String {
    let mut page = format!("{PREAMBLE}\n| Operation | Does | Is also called |\n|---|---|---|\n");
    for operation @ Operation { name, aliases, .. } in OPERATIONS {
        _ = writeln!(page, "| [`{name}`](#{name}) | {} | {} |", summary(operation), code_list(aliases));
    }
    _ = write!(page, "\n## The top level\n\n{}", key_table(outline::KEYS));
    for Section { heading, keys, .. } in &SECTIONS {
        _ = write!(page, "\n## {heading}\n\n{}", key_table(keys));
    }
    let others: Vec<&str> = OPERATIONS
        .iter()
        .filter(|operation| !operation.gives_image)
        .map(|operation| operation.name)
        .collect();
    _ = write!(page, "\n## Stages\n\nEvery stage has these keys.\n\n{}", key_table(STAGE_KEYS));
    _ = write!(
        page,
        "\nAll but {} have these too, and `histogram` has `schedule`.\n\n{}",
        code_list(&others).replace(", ", " and "),
        key_table(IMAGE_KEYS)
    );
    for Operation { name, about, keys, .. } in OPERATIONS {
        _ = write!(page, "\n### {name}\n\n{about}\n\n{}", key_table(keys));
    }
    page += "\n## Functions\n\n[Formulas](image-formulas.md) may call these.\n\n| Function | Gives |\n|---|---|\n";
    for function in FUNCTIONS {
        _ = writeln!(page, "| `{}({})` | {} |", function.name, function.arguments, function.about);
    }
    page
}

/// The schema of a table. It allows each alias, and so can insist only on a key that has none.
fn table_schema(keys: &[&dyn Listed]) -> Json {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for key in keys {
        let Key { name, aliases, absent, about, .. } = key.outline();
        let mut schema = key.schema();
        schema["description"] = match absent {
            Absent::Refused => about.into(),
            Absent::Default(default) | Absent::Means(default) => {
                format!("{about} Default: {default}.").into()
            }
        };
        for spelling in key.outline().spellings() {
            properties.entry(spelling).or_insert_with(|| schema.clone());
        }
        required.extend(
            (matches!(absent, Absent::Refused) && aliases.is_empty() && name != "name").then_some(name),
        );
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// The file `docs/pipeline.schema.json`.
pub fn json_schema() -> String {
    let mut definitions: Map<String, Json> =
        SECTIONS.iter().map(|section| (section.name.into(), table_schema(section.keys))).collect();
    let case = |operation: &Operation| {
        let names: Vec<_> = operation.names().collect();
        let mut table = table_schema(&outline::keys_of(operation));
        table["description"] = operation.about.into();
        for spelling in OPERATION.spellings() {
            table["properties"][spelling] = json!({"enum": names});
        }
        json!({"if": {"properties": {OPERATION.name: {"enum": names}}, "required": [OPERATION.name]}, "then": table})
    };
    let named = |spelling: &str| json!({"required": [spelling]});
    let stage = json!({
        "type": "object",
        "properties": {OPERATION.name: OPERATION.schema()},
        "anyOf": OPERATION.spellings().map(named).collect::<Vec<_>>(),
        "allOf": OPERATIONS.iter().map(case).collect::<Vec<_>>(),
    });
    definitions.insert("stage".into(), stage);
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "An image pipeline for olc"});
    for (key, value) in table_schema(outline::KEYS).as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema["definitions"] = definitions.into();
    format!("{schema:#}\n")
}
