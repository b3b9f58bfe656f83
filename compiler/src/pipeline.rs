//! Loads an image pipeline as a model.

use std::path::Path;

use olc_image::{Diagnostic, Pipeline, Span};
use olc_onnx::{ImportOptions, Imported};
use olc_targets::{Platform, Target};

use crate::{Error, Result};

pub(crate) fn import(path: &Path, options: &ImportOptions) -> Result<(Imported, Pipeline)> {
    let olc_image::Imported { graph, files, declared, pipeline } =
        olc_image::import(path, options).map_err(Error::from_pipeline)?;
    check_target(&pipeline)?;
    Ok((Imported { graph, files, declared, capacities: Vec::new() }, pipeline))
}

/// Refuses a triple or a CPU that no back end knows.
fn check_target(Pipeline { file, target, .. }: &Pipeline) -> Result<()> {
    let at = |span: Span| {
        move |error: olc_targets::Error| {
            let text = error.to_string();
            let diagnostic = match text.split_once("\n  help: ") {
                Some((message, help)) => Diagnostic::unsupported(message).help(help),
                None => Diagnostic::unsupported(text),
            };
            Error::from_pipeline(file.render(diagnostic.at(span)))
        }
    };
    let platform = match &target.triple {
        Some(triple) => Platform::named(&triple.value).map_err(at(triple.span))?,
        None => Platform::host(),
    };
    target.cpus.iter().try_for_each(|cpu| Target::on(platform, &cpu.value).map(drop).map_err(at(cpu.span)))
}
