//! `olc run`: compiles a model into memory and runs it once.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;

use super::flags::{ModelFlags, SessionFlags};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::Table;
use super::{Verdict, note, say};
use crate::output::Staging;
use crate::{Error, Port, Result, Tensor, check};

/// Compile a model into memory and run it once
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    inputs: InputFlags,
    /// Write each output there, as NAME.npy
    #[arg(short, long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Run the reference interpreter, not compiled code
    #[arg(long, conflicts_with = "check")]
    interpret: bool,
    /// Compare with the interpreter, and name the first node that differs
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Run {
    pub fn execute(self) -> Result<Verdict> {
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(Some(self.session.threads)))?;
        let (inputs, execution) = (self.inputs.read(&model, self.session.seed)?, self.session.options());
        let outputs = if self.interpret {
            model.interpret(&inputs, self.session.seed)?
        } else {
            let (compiled, start) = (meter.during(|| model.compile(&meter.watch(&options)))?, Instant::now());
            let mut session = meter.during(|| compiled.session(&execution))?;
            self.model.compile.report(&compiled, Some(("emit and load", start.elapsed())));
            session.run(&inputs)?
        };
        if self.check {
            if let Some(difference) =
                check::first_difference(&model, &options, &execution, &inputs, &outputs)?
            {
                note(format_args!("error: {difference}"));
                return Ok(Verdict::Failed);
            }
            note("note: the compiled code agrees with the interpreter");
        }
        let files =
            self.output_dir.as_ref().map(|folder| save(folder, model.outputs(), &outputs)).transpose()?;
        let file = |position: usize| files.as_ref().map(|files| files[position].display().to_string());
        let results = model.outputs().iter().zip(&outputs).enumerate();
        if self.json {
            let entry = |(position, (port, tensor)): (_, (&Port, &Tensor))| {
                let (dtype, shape) = (tensor.dtype().code(), tensor.shape());
                json!({"name": port.name, "dtype": dtype, "shape": shape, "file": file(position)})
            };
            say(format_args!("{:#}", json!({"outputs": results.map(entry).collect::<Vec<_>>()})))?;
        } else {
            let mut table = Table::new(&["output", "type", if files.is_some() { "file" } else { "values" }]);
            for (position, (port, tensor)) in results {
                table.row([
                    port.name.clone(),
                    tensor.signature(),
                    file(position).unwrap_or_else(|| tensor.preview()),
                ]);
            }
            say(table)?;
        }
        Ok(Verdict::Passed)
    }
}

/// Writes all outputs or none. Each file's name is distinct and stays inside `folder`.
fn save(folder: &Path, ports: &[Port], outputs: &[Tensor]) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).map_err(Error::at(folder))?;
    let (mut staging, mut taken, mut paths) = (Staging::default(), HashSet::new(), Vec::new());
    for (port, tensor) in ports.iter().zip(outputs) {
        let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let base: String = port.name.trim_start_matches('.').chars().map(safe).collect();
        let base = if base.is_empty() { "output" } else { &base[..base.floor_char_boundary(200)] };
        let mut names = [base.into()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        let name = names.find(|name| taken.insert(name.to_lowercase())).expect("the numbers do not end");
        let path = folder.join(name + ".npy");
        staging.add_bytes(&path, &tensor.to_npy()?)?;
        paths.push(path);
    }
    staging.commit().map(|()| paths)
}
