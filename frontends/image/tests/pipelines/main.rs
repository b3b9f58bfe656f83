//! Tests of the front end alone, whose graphs run in the interpreter.

mod cases;
mod files;
mod graphs;
mod messages;
mod operations;
mod options;
mod reference;

use olc_image::{Error, Imported, SourceFile};
use olc_ir::Tensor;
use olc_ir::graph::Interpreter;
use olc_onnx::ImportOptions;

fn import_with(text: &str, options: &ImportOptions) -> Result<Imported, Error> {
    let imported = olc_image::import_text(SourceFile { path: "p.toml".into(), text: text.into() }, options)?;
    olc_ir::graph::verify(&imported.graph).unwrap();
    Ok(imported)
}

#[track_caller]
fn import(text: &str) -> Imported {
    import_with(text, &ImportOptions::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// A pipeline with one input, called `image`, that has these keys. `stages` are separated by `---`.
fn pipeline(input: &str, stages: &str) -> String {
    let stages: String = stages.split("---").map(|stage| format!("[[stages]]\n{}\n", stage.trim())).collect();
    format!("version = 1\n[[inputs]]\n{input}\n{stages}")
}

fn run(imported: &Imported, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
    Interpreter::run(&imported.graph, inputs, 0).map(|run| run.outputs()).map_err(|error| error.0)
}
