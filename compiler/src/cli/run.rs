//! `olc run`: compiles a model into memory and runs it once.

use std::time::Instant;

use serde_json::json;

use super::flags::{ModelFlags, SessionFlags, to_run_here};
use super::inputs::InputFlags;
use super::outputs::OutputFlags;
use super::progress::Meter;
use super::table::{Table, counted};
use super::{Verdict, note, say};
use crate::{Port, Result, Tensor, check};

/// Compile a model into memory and run it once
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    outputs: OutputFlags,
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
    pub fn execute(mut self) -> Result<Verdict> {
        self.outputs.take_pictures(&mut self.model.load.outputs);
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(Some(self.session.threads)))?;
        let sources: Vec<_> = self.model.files(&model).into_iter().chain(self.inputs.files(&model)).collect();
        let destinations = self.outputs.destinations(&model, &sources)?;
        let inputs = self.inputs.read(&model, self.session.seed)?;
        let execution = self.session.options();
        let options = meter.watch(&if self.interpret { options } else { to_run_here(&model, options) });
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
        destinations.write(&model, &outputs)?;
        let file = |position: usize| destinations.file_of(position).map(|file| file.display().to_string());
        let results = model.outputs().iter().zip(&outputs).enumerate();
        if self.json {
            let entry = |(position, (port, tensor)): (_, (&Port, &Tensor))| {
                let dtype = tensor.dtype().code();
                let shape = tensor.shape();
                json!({"name": port.name, "dtype": dtype, "shape": shape, "file": file(position)})
            };
            say(format_args!("{:#}", json!({"outputs": results.map(entry).collect::<Vec<_>>()})))?;
        } else {
            let heading = match (0..outputs.len()).filter_map(file).count() {
                0 => "values",
                written if written == outputs.len() => "file",
                _ => "file or values",
            };
            let mut table = Table::new(&["output", "type", heading]);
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
