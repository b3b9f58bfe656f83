//! `olc inspect`: what a model takes and gives, and what the compiler makes of it.

mod listing;
mod page;
mod previews;
mod scaling;
mod stages;
mod summary;

use std::path::{Path, PathBuf};
use std::time::Duration;

use listing::{Listing, ListingParser};
use olc_ir::Expr;
use serde_json::json;

use super::bench::Benchmark;
use super::flags::{ModelFlags, TunedThreads};
use super::inputs::InputFlags;
use super::progress::Meter;
use super::table::printable;
use super::{Verdict, check_distinct, note, say, stand_ins};
use crate::measure::Repeats;
use crate::{CompileOptions, Compiled, Error, Model, Result, SessionOptions};

const THREADS_HELP: &str =
    "Estimate the speed-up on this many threads [default: 16], and use the tuning file's entries for them";

/// Show a model's inputs, outputs, operators, fusions and memory, or a stage of its compilation
#[derive(clap::Args)]
#[command(mut_arg("inputs", |inputs| inputs.requires("html")))]
#[command(mut_arg("threads", |threads| threads.help(THREADS_HELP)))]
pub struct Inspect {
    /// Print a listing, not the summary: import, graph, plan, kernel, clif, asm, or the result of a pass
    ///
    /// A pass is named as by --timings. One that runs several times takes a number, as in share:2.
    #[arg(long, value_name = "STAGE", conflicts_with = "json", value_parser = ListingParser, hide_possible_values = true)]
    emit: Option<Listing>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run the model, and write a page with its graph, its kernels' times, its workspace and missed fusions, and
    /// for a pipeline each stage's picture and schedule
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

impl Inspect {
    pub fn execute(self) -> Result<Verdict> {
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(self.tuned.threads))?;
        let stage = match self.emit {
            Some(Listing::Import) => return list(&model.graph.to_string()).map(|()| Verdict::Passed),
            Some(Listing::After(pass)) => {
                return list(&meter.during(|| model.listing_after(&options, pass))?)
                    .map(|()| Verdict::Passed);
            }
            Some(Listing::Stage(stage)) => Some(stage),
            None => None,
        };
        let options = meter.watch(&options);
        let compiled = meter.during(|| model.compile(&options))?;
        self.model.compile.report(&compiled, None);
        match (stage, &self.html) {
            (Some(stage), _) => list(&meter.during(|| compiled.emit(stage))?)?,
            (None, Some(path)) => self.write_page(path, &model, options, compiled, meter)?,
            (None, None) => {
                let scaling = scaling::Report::new(&compiled, self.tuned.threads);
                if self.json {
                    let mut json = summary::json(&compiled);
                    json["scaling"] = scaling.json();
                    if let Some(pipeline) = &model.pipeline {
                        json["stages"] = stages::json(pipeline, &model.graph, &compiled);
                    }
                    say(format_args!("{json:#}"))?;
                } else {
                    let stages = model
                        .pipeline
                        .as_ref()
                        .map(|pipeline| stages::text(pipeline, &model.graph, &compiled));
                    say(summary::text(&compiled, stages, &scaling.text()))?;
                }
            }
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
            let by_name = stand_ins::sizes(&model.graph);
            let sizes = open.map(|sym| (sym.id, by_name[&model.graph.describe(&sym.into())]));
            return page::write(path, &name, &page::data(model, &compiled, &sizes.collect()));
        }
        let inputs = self.inputs.read(model, 0)?;
        let mut data = page::data(model, &compiled, &compiled.interface.bind(&inputs)?);
        if let Some(pipeline) = &model.pipeline {
            let load = self.model.load.options()?;
            data["is_test_card"] = json!(self.inputs.is_empty());
            match meter.during(|| previews::json(model, pipeline, load, &inputs)) {
                Ok(previews) => data["previews"] = previews,
                Err(Error::Run(why) | Error::Unsupported(why) | Error::InvalidModel(why)) => {
                    note(format_args!("note: the page has no pictures: {why}"));
                    data["preview_failure"] = json!(why);
                }
                Err(error) => return Err(error),
            }
        }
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
        let target = compiled.target.name();
        let triple = compiled.target.platform().to_string();
        let run = match compiled.target.runs_here() {
            true => benchmark.run(compiled, &inputs),
            false => Err(Error::Unsupported(format!("this machine cannot run {target} code for {triple}"))),
        };
        match run {
            Ok(results) => data["run"] = results.json,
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
