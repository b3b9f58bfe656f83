//! `olc inspect`: what a model takes and gives, and what the compiler makes of it.

mod page;
mod summary;

use std::path::{Path, PathBuf};
use std::time::Duration;

use olc_ir::Expr;
use serde_json::json;

use super::bench::Benchmark;
use super::flags::{ModelFlags, TunedThreads};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::printable;
use super::{Verdict, check_distinct, note, say};
use crate::measure::Repeats;
use crate::{CompileOptions, Compiled, Error, Model, Result, SessionOptions, Stage};

/// Show a model's inputs, outputs, operators, fusions and memory, or a stage of its compilation
#[derive(clap::Args)]
#[command(mut_arg("inputs", |inputs| inputs.requires("html")))]
pub struct Inspect {
    /// Print a listing, not the summary
    #[arg(long, value_name = "STAGE", conflicts_with = "json")]
    emit: Option<Listing>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run the model, and write a page with its graph, its kernels' times, its workspace and missed fusions
    #[arg(long, value_name = "FILE", conflicts_with_all = ["emit", "json"])]
    html: Option<PathBuf>,
    /// Write that page without running the model
    #[arg(long, requires = "html", conflicts_with = "inputs")]
    no_profile: bool,
    #[command(flatten)]
    inputs: InputFlags,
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
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(self.tuned.threads))?;
        let stage = match self.emit {
            Some(Listing::Import) => return list(&model.graph.to_string()).map(|()| Verdict::Passed),
            Some(Listing::Graph) => Some(Stage::Graph),
            Some(Listing::Plan) => Some(Stage::Plan),
            Some(Listing::Kernel) => Some(Stage::Kernel),
            Some(Listing::Clif) => Some(Stage::Clif),
            Some(Listing::Asm) => Some(Stage::Asm),
            None => None,
        };
        let options = meter.watch(&options);
        let compiled = meter.during(|| model.compile(&options))?;
        self.model.compile.report(&compiled, None);
        match (stage, &self.html) {
            (Some(stage), _) => list(&meter.during(|| compiled.emit(stage))?)?,
            (None, Some(path)) => self.write_page(path, &model, options, compiled, meter)?,
            (None, None) if self.json => say(format_args!("{:#}", summary::json(&compiled)))?,
            (None, None) => say(summary::text(&compiled))?,
        }
        Ok(Verdict::Passed)
    }

    /// A model that cannot run here, or not on made-up inputs, still gets a page, which says why it has no times.
    fn write_page(
        &self,
        path: &Path,
        model: &Model,
        options: CompileOptions,
        compiled: Compiled,
        meter: Meter,
    ) -> Result<()> {
        check_distinct("--html", path, self.model.files(model).into_iter().chain(self.inputs.files(model)))?;
        let name = compiled.name().to_owned();
        if self.no_profile {
            let open = model.graph.inputs.iter().flat_map(|port| &port.shape).filter_map(Expr::as_sym);
            return page::write(path, &name, &page::data(&compiled, &open.map(|sym| (sym.id, 1)).collect()));
        }
        let inputs = self.inputs.read(model, 0)?;
        let mut data = page::data(&compiled, &compiled.interface.bind(&inputs)?);
        let benchmark = Benchmark {
            model,
            options,
            session: SessionOptions::new().threads(self.tuned.threads.map_or(1, usize::from)),
            repeats: Repeats::For(Duration::from_millis(500)),
            profile: true,
            top: None,
            trace: None,
            meter,
        };
        let (target, triple) = (compiled.target.name(), compiled.target.platform().triple);
        let run = match compiled.target.runs_here() {
            true => benchmark.run(compiled, &inputs),
            false => Err(Error::Unsupported(format!("this machine cannot run {target} code for {triple}"))),
        };
        match run {
            Ok((json, _)) => data["run"] = json,
            Err(Error::Run(why) | Error::Unsupported(why)) => {
                note(format_args!("note: the page has no times: {why}"));
                data["failure"] = json!(why);
            }
            Err(error) => return Err(error),
        }
        page::write(path, &name, &data)
    }
}

/// Prints a listing, whose names may hold anything.
fn list(text: &str) -> Result<()> {
    say(text.lines().map(printable).collect::<Vec<_>>().join("\n"))
}
