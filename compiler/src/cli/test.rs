//! `olc test`: runs folders in ONNX's test layout.

use std::fs;
use std::path::{Path, PathBuf};

use super::flags::{CompileFlags, LoadFlags, SessionFlags, to_run_here};
use super::table::printable;
use super::{Verdict, say};
use crate::guard::guarded;
use crate::session::check_runs_here;
use crate::staging::folder_of;
use crate::tensor::Tolerance;
use crate::{CompileOptions, Error, Model, Port, Result, Tensor};

/// A pipeline comes first, as the model beside it may be one of its stages.
const MODELS: [&str; 2] = ["model.toml", "model.onnx"];

fn model_of(case: &Path) -> Option<PathBuf> {
    MODELS.map(|name| case.join(name)).into_iter().find(|path| path.exists())
}

/// Run folders in ONNX's test layout, and compare the outputs with the expected ones
#[derive(clap::Args)]
pub struct Test {
    /// A folder with model.onnx or model.toml and test_data_set_*, or a folder of such folders
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Run the reference interpreter, not compiled code
    #[arg(long)]
    interpret: bool,
    /// Name each case before it runs
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    session: SessionFlags,
}

impl Test {
    pub fn execute(self) -> Result<Verdict> {
        let options = self.compile.options(Some(self.session.threads));
        check_runs_here(options.resolve()?.platform())?;
        let cases = self.folders.iter().map(|folder| cases(folder)).collect::<Result<Vec<_>>>()?.concat();
        let mut failed = 0;
        for path in &cases {
            let case = folder_of(path);
            if self.verbose {
                say(format_args!("running {}", case.display()))?;
            }
            let (verdict, detail) = match guarded(|| self.mismatch(path, &options)) {
                Ok(None) => continue,
                Ok(Some(mismatch)) => ("wrong", mismatch),
                Err(Error::InvalidModel(why) | Error::Unsupported(why)) => ("refused", why),
                Err(Error::Internal(why)) => ("broke", format!("internal error: {why}")),
                Err(error) => ("broke", error.to_string()),
            };
            failed += 1;
            let detail = detail.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&detail);
            let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
            say(printable(&format!("{verdict:8}{}: {detail}", case.display())))?;
        }
        say(format_args!("{} passed, {failed} failed", cases.len() - failed))?;
        Ok(if failed == 0 { Verdict::Passed } else { Verdict::Failed })
    }

    /// Compiles a case's model once, and runs each data set beside it until one gives a wrong output.
    fn mismatch(&self, path: &Path, options: &CompileOptions) -> Result<Option<String>> {
        let case = folder_of(path);
        let tolerance = tolerance(case)?;
        let is_data_set = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test_data_set_"))
        };
        let data_sets = entries(case, is_data_set)?;
        if data_sets.is_empty() {
            return Err(Error::InvalidTensor("it has no test_data_set_* folder".into()));
        }
        let model = self.load.load(path)?;
        let mut session = None;
        if !self.interpret {
            let compiled = model.compile(&to_run_here(&model, options.clone()))?;
            self.compile.report(&compiled, None);
            session = Some(compiled.session(&self.session.options())?);
        }
        for (number, folder) in data_sets.iter().enumerate() {
            let inputs = inputs(&model, folder)?;
            let outputs = match &mut session {
                Some(session) => session.run(&inputs)?,
                None => model.interpret(&inputs, self.session.seed)?,
            };
            let expected = numbered(folder, "output")?;
            if expected.is_empty() {
                return Err(Error::InvalidTensor(format!("{} has no output_0.pb", folder.display())));
            }
            for (position, (name, expected)) in expected.iter().enumerate() {
                let ports = model.outputs();
                let position = ports.iter().position(|port| port.name == *name).unwrap_or(position);
                let tolerance = Tolerance { is_image: model.gives_image(position), ..tolerance };
                let problem = outputs
                    .get(position)
                    .map_or(Some("missing".into()), |got| tolerance.mismatch(got, expected));
                if let Some(problem) = problem {
                    let name = ports.get(position).map_or(name, |port| &port.name);
                    return Ok(Some(format!("data set {number}: output \"{name}\": {problem}")));
                }
            }
        }
        Ok(None)
    }
}

/// What `folder` holds that passes `test`, sorted.
fn entries(folder: &Path, test: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(Error::at(folder))?;
    paths.retain(|path| test(path));
    paths.sort();
    Ok(paths)
}

/// The model of `folder`, or else that of each folder in it.
fn cases(folder: &Path) -> Result<Vec<PathBuf>> {
    let cases: Vec<PathBuf> = match model_of(folder) {
        Some(own) => vec![own],
        None => entries(folder, Path::is_dir)?.iter().filter_map(|case| model_of(case)).collect(),
    };
    match cases.is_empty() {
        true => Err(Error::InvalidModel(format!(
            "{}: neither it nor a folder in it has a model.onnx or a model.toml",
            folder.display()
        ))),
        false => Ok(cases),
    }
}

/// ONNX keeps tolerances in `data.json`, with the keys that `case.json` has.
fn tolerance(case: &Path) -> Result<Tolerance> {
    let Some(path) =
        ["case.json", "data.json"].map(|name| case.join(name)).into_iter().find(|path| path.exists())
    else {
        return Ok(Tolerance::default());
    };
    fs::read(&path).and_then(|text| Ok(serde_json::from_slice(&text)?)).map_err(Error::at(&path))
}

/// `KIND_0.pb`, `KIND_1.pb` and so on, each with the name that it holds. A `.npy` file, which holds none, may stand for one.
fn numbered(folder: &Path, kind: &str) -> Result<Vec<(String, Tensor)>> {
    let find = |number: usize| {
        let paths = ["pb", "npy"].map(|extension| folder.join(format!("{kind}_{number}.{extension}")));
        paths.into_iter().find(|path| path.exists())
    };
    (0..).map_while(find).map(|path| Tensor::load_named(&path)).collect()
}

/// A data set's inputs in the model's order: by name, or by position where the names do not match.
fn inputs(model: &Model, folder: &Path) -> Result<Vec<Tensor>> {
    let given = numbered(folder, "input")?;
    let named =
        |port: &Port| given.iter().find(|(name, _)| *name == port.name).map(|(_, tensor)| tensor.clone());
    let by_name: Option<_> = model.inputs().iter().map(named).collect();
    Ok(by_name.unwrap_or_else(|| given.into_iter().map(|(_, tensor)| tensor).collect()))
}
