//! Reads an image pipeline from a TOML file into the graph IR. It knows no machine.
//!
//! Each of these uses only those above it.
//!
//! | Folder | Job |
//! |---|---|
//! | `document` | Parses the file, and reads its tables by the keys that are listed for them |
//! | `arithmetic` | Calculates exactly in integers where that fits, and else in fixed or floating point |
//! | `pixels` | Holds an image as tensors, and reads beyond its edges |
//! | `filter`, `resample` | Write sums and extremes over windows, and resizes |
//! | `stage` | Shows one stage to its operation |
//! | `formula` | Parses and evaluates the formulas of `expression` |
//! | `ops` | Composes each operation from those |
//! | `target`, `schedule`, `description` | Hold what the graph does not |
//! | `directives` | Hands the schedules on to the passes |
//! | `ports` | Makes the inputs, the parameters and the outputs |
//! | `outline`, `assembly` | Find the parts of a file, and build them in order |
//! | `reference` | Writes the manual's tables and the JSON Schema |
//!
//! **Internal:** use the `olc` crate, which is stable.

#[macro_use]
mod error;

mod arithmetic;
mod assembly;
mod description;
mod directives;
mod document;
mod filter;
mod formula;
pub mod limits;
mod ops;
mod outline;
mod pixels;
mod ports;
pub mod reference;
mod resample;
mod schedule;
mod stage;
mod target;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use assembly::Assembled;
pub use description::{Pipeline, Pitch, Port, PortImage, Stage};
use document::Table;
pub use error::{Diagnostic, Error, SourceFile, Span, Spanned};
use olc_ir::graph::{self, Graph};
use olc_onnx::{Container, Declared, DeclaredPort, DeclaredSize, ImportOptions, ModelSource, Role};
pub use ops::Levels;
use outline::Outline;
pub use pixels::{Colour, Encoding, Format, Layout, Range, Standard};
pub use schedule::{Axis, Level, Schedule, Split};
pub use target::Target;

/// What a message calls the file.
const SUBJECT: &str = "the pipeline";

pub struct Imported {
    pub graph: Graph,
    /// The files that were read, the pipeline's own first.
    pub files: Vec<PathBuf>,
    /// The graph's ports, as a model's callers expect to read of them.
    pub declared: Declared,
    pub pipeline: Pipeline,
}

/// Whether a path is that of a pipeline: its name ends in `.toml`, in any case.
pub fn is_pipeline(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

pub fn import(path: &Path, options: &ImportOptions) -> Result<Imported, Error> {
    import_text(SourceFile::read(path)?, options)
}

/// Like [`import`], for a text that is at hand. Its models are looked for beside its path.
pub fn import_text(file: SourceFile, options: &ImportOptions) -> Result<Imported, Error> {
    let outline = file.outline()?;
    let assembled = assembly::assemble(&outline, file.folder(), options);
    let Assembled { graph, mut files, inputs, outputs, stages } =
        assembled.map_err(|error| file.render(error.about(SUBJECT)))?;
    files.insert(0, file.path.clone());
    let mut seen = HashSet::new();
    files.retain(|path| seen.insert(path.clone()));
    let declared = declared(&graph);
    Ok(Imported {
        graph,
        files,
        declared,
        pipeline: Pipeline { file, target: outline.target, inputs, outputs, stages },
    })
}

/// A pipeline's `[target]` table. No stage is built, and no model read.
pub fn target(path: &Path) -> Result<Target, Error> {
    Ok(SourceFile::read(path)?.outline()?.target)
}

/// Every other file that a pipeline names: its models, and their external data. An import reads no more.
pub fn named_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let file = SourceFile::read(path)?;
    let mut files = Vec::new();
    for (part, _) in file.outline()?.stages.iter().filter(|(_, operation)| operation.name == ops::MODEL) {
        let mut add = || {
            let model = file.folder().join(Table::unchecked(&part.node).get(&ops::MODEL_FILE)?.value);
            let data =
                olc_onnx::external_files(&ModelSource::Path(model.clone())).map_err(Diagnostic::of_model)?;
            files.extend([model].into_iter().chain(data));
            Ok(())
        };
        add().map_err(|error: Diagnostic| file.render(error.at(part.name.span).about(SUBJECT)))?;
    }
    Ok(files)
}

impl SourceFile {
    fn read(path: &Path) -> Result<Self, Error> {
        let file = |text| Self { path: path.into(), text };
        document::read(path).map(file).map_err(|error| file(String::new()).render(error))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn outline(&self) -> Result<Outline, Error> {
        document::parse(&self.text)
            .and_then(|root| Outline::read(&root))
            .map_err(|error| self.render(error.about(SUBJECT)))
    }
}

fn declared(graph: &Graph) -> Declared {
    let size = |size: &olc_ir::Expr| {
        size.as_const().map_or_else(
            || DeclaredSize::Named(graph.describe(size)),
            |size| DeclaredSize::Fixed(size as usize),
        )
    };
    let port = |port: &graph::Port| DeclaredPort {
        name: port.name.clone(),
        container: Container::Tensor,
        is_optional: false,
        code: port.code,
        shape: Some(port.shape.iter().map(size).collect()),
        role: Role::Given,
        is_unread: false,
    };
    Declared {
        inputs: graph.inputs.iter().map(port).collect(),
        outputs: graph.outputs.iter().map(port).collect(),
        ..Declared::default()
    }
}
