//! `olc run`: compiles a model into memory and runs it once.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;

use super::flags::{ModelFlags, SessionFlags};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::{Table, counted};
use super::{Verdict, note, say};
use crate::staging::Staging;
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
        let inputs = self.inputs.read(&model, self.session.seed)?;
        let execution = self.session.options();
        let options = meter.watch(&options);
        if self.model.load.find_nan {
            holding_bad_numbers("input", model.inputs(), &inputs)?
                .iter()
                .for_each(|text| note(format!("note: {text}")));
        }
        let outputs = if self.interpret {
            model.outputs_of(
                &meter.during_long(|| model.trace(&inputs, self.session.seed, &options.observer))?,
            )?
        } else {
            let compiled = meter.during(|| model.compile(&options))?;
            let start = Instant::now();
            let mut session = meter.during(|| compiled.session(&execution))?;
            self.model.compile.report(&compiled, Some(("emit and load", start.elapsed())));
            session.run(&inputs)?
        };
        if self.check {
            let difference = || check::first_difference(&model, &options, &execution, &inputs, &outputs);
            if let Some(difference) = meter.during_long(difference)? {
                note(format_args!("error: {difference}"));
                return Ok(Verdict::Failed);
            }
            note(agreement(model.outputs(), &outputs)?);
        }
        if self.model.load.find_nan {
            note("note: no node makes a NaN or an infinity");
            let passed_on = holding_bad_numbers("output", model.outputs(), &outputs)?;
            passed_on.iter().for_each(|text| note(format!("note: {text}, from an input or a constant")));
        }
        let files =
            self.output_dir.as_ref().map(|folder| save(folder, model.outputs(), &outputs)).transpose()?;
        let file = |position: usize| files.as_ref().map(|files| files[position].display().to_string());
        let results = model.outputs().iter().zip(&outputs).enumerate();
        if self.json {
            let entry = |(position, (port, tensor)): (_, (&Port, &Tensor))| {
                let dtype = tensor.dtype().code();
                let shape = tensor.shape();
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

/// A sentence for each of the tensors that holds a NaN or an infinity. They are inputs or outputs, as `side` says.
fn holding_bad_numbers(side: &str, ports: &[Port], tensors: &[Tensor]) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    for (port, tensor) in ports.iter().zip(tensors) {
        let found = tensor.bad_numbers()?;
        for (count, what) in [(found.nans, "NaN"), (found.infinities, "infinite")] {
            let elements = counted(tensor.len(), "element");
            sentences.extend(
                (count > 0).then(|| format!("{side} \"{}\" is {what} in {count} of {elements}", port.name)),
            );
        }
    }
    Ok(sentences)
}

/// What to say of outputs that are the interpreter's. Those that are not numbers show little.
fn agreement(ports: &[Port], outputs: &[Tensor]) -> Result<String> {
    const AGREES: &str = "the compiled code agrees with the interpreter";
    let bad = holding_bad_numbers("output", ports, outputs)?;
    if bad.is_empty() {
        return Ok(format!("note: {AGREES}"));
    }
    let help = "help: --find-nan names the first node that makes a NaN or an infinity";
    Ok(format!("warning: {AGREES}, but in both, {}\n  {help}", bad.join(", and ")))
}

/// Writes all outputs or none. Each file's name is distinct and stays inside `folder`.
fn save(folder: &Path, ports: &[Port], outputs: &[Tensor]) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder).map_err(Error::at(folder))?;
    let mut staging = Staging::default();
    let mut taken = HashSet::new();
    let mut paths = Vec::new();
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
