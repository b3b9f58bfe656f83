//! One file test: settings in comments, an IR, and what the passes are expected to make of it.
//! `docs/contributing.md` lists the settings.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use olc_ir::graph::{self, Graph};
use olc_ir::kernel::{self, Program};
use olc_ir::plan::Plan;
use olc_passes::{Excerpt, Ir, Occurrence, Options, run_excerpts};
use olc_targets::Target;
use olc_tests::graphs::{every_target, wasm_target};

use crate::listing::Filter;
use crate::results::Trial;

/// The line between a file's input and its expected output.
const DIVIDER: &str = "---- expected ----\n";
const SETTINGS: [&str; 10] =
    ["passes", "cpu", "cache-divisor", "precision", "tuning", "emit", "hide", "size", "tolerance", "fails"];

pub struct TestFile<'a> {
    path: &'a Path,
    input: String,
    expected: String,
    settings: BTreeMap<String, String>,
    pub excerpts: Vec<Excerpt>,
}

/// A pass, or a stretch as in `..layout` or `lower..memory`.
fn excerpt(word: &str) -> Result<Excerpt, String> {
    let Some((first, last)) = word.split_once("..") else { return word.parse().map(Excerpt::Pass) };
    let first = if first.is_empty() { Occurrence::all().next().unwrap() } else { first.parse()? };
    Ok(Excerpt::Stretch { first, last: last.parse()? })
}

impl<'a> TestFile<'a> {
    pub fn read(path: &'a Path) -> Result<Self, String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?.replace("\r\n", "\n");
        let (input, expected) = text.split_once(DIVIDER).unwrap_or((&text, ""));
        let mut settings = BTreeMap::new();
        for line in input.lines().filter_map(|line| line.strip_prefix("#!")) {
            let (name, value) = line.split_once(':').unwrap_or((line, ""));
            if !SETTINGS.contains(&name.trim()) {
                return Err(format!("`{}` is none of the settings {SETTINGS:?}", name.trim()));
            }
            settings.insert(name.trim().to_owned(), value.trim().to_owned());
        }
        let passes = settings.get("passes").ok_or("it lacks `#! passes:`")?;
        let excerpts = passes.split_whitespace().map(excerpt).collect::<Result<_, _>>()?;
        Ok(Self { path, input: input.into(), expected: expected.into(), settings, excerpts })
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    fn number<T: std::str::FromStr>(&self, name: &str, default: T) -> Result<T, String> {
        self.setting(name)
            .map_or(Ok(default), |text| text.parse().map_err(|_| format!("its {name} is no number")))
    }

    pub fn run(&self) -> Result<(), String> {
        let cpu = self.setting("cpu").ok_or("it lacks `#! cpu:`")?;
        let mut targets = every_target().into_iter().chain([wasm_target()]);
        let target = targets.find(|target| target.name() == cpu).ok_or("there is no such cpu")?;
        let options = self.options(&target)?;
        let actual = match (self.transform(&options), self.setting("fails")) {
            (Ok(outcome), None) => {
                self.trial(&target, &options)?.check(&outcome.input, &outcome.output)?;
                self.describe(outcome, &target)?
            }
            (Err(error), Some(_)) => format!("error: {}\n", error.trim_end()),
            (Err(error), None) => return Err(error),
            (Ok(_), Some(_)) => return Err("it does not fail".into()),
        };
        if actual == self.expected {
            Ok(())
        } else if std::env::var_os("OLC_BLESS").is_some() {
            fs::write(self.path, format!("{}{DIVIDER}{actual}", self.input))
                .map_err(|error| error.to_string())
        } else {
            Err(self.difference(&actual))
        }
    }

    fn options(&self, target: &Target) -> Result<Options, String> {
        let mut options = Options { name: "model".into(), ..Options::new(target.machine()) };
        let divisor: usize = self.number("cache-divisor", 1)?;
        options.machine.l1 /= divisor;
        options.machine.l2 /= divisor;
        options.bfloat = self.setting("precision") == Some("bf16");
        let entry = self.setting("tuning").and_then(|entry| entry.split_once(' '));
        options.schedules.extend(entry.map(|(key, schedule)| (key.into(), schedule.into())));
        Ok(options)
    }

    fn trial<'t>(&self, target: &'t Target, options: &Options) -> Result<Trial<'t>, String> {
        Ok(Trial {
            target,
            open_size: self.number("size", 5)?,
            tolerance: self.number("tolerance", 1e-5)?,
            cache_divisor: self.number("cache-divisor", 1)?,
            bfloat: options.bfloat,
        })
    }

    /// The file's extension says which IR it holds.
    fn parse(&self) -> Result<Ir, String> {
        let text = &self.input;
        let ir = match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("graph") => Graph::parse(text).map(|graph| Ir::Graph(Arc::new(graph))),
            Some("plan") => Plan::parse(text).map(|plan| Ir::Plans(Arc::new(vec![plan]))),
            Some("kernel") => Program::parse(text).map(Ir::Program),
            _ => return Err("its name must end in .graph, .plan or .kernel".into()),
        };
        let ir = ir.map_err(|error| error.to_string())?;
        match &ir {
            Ir::Graph(graph) => graph::verify(graph)?,
            Ir::Plans(plans) => graph::verify(&plans[0].graph)?,
            Ir::Program(program) => kernel::verify(program)?,
        }
        Ok(ir)
    }

    fn transform(&self, options: &Options) -> Result<Outcome, String> {
        let input = self.parse()?;
        let mut listings = vec![input.to_string()];
        let output = run_excerpts(input.clone(), &self.excerpts, options, |ir| listings.push(ir.to_string()));
        let output = output.map_err(|error| error.to_string())?;
        // What the stretches before the first single pass do is only preparation.
        let prepared = self.excerpts.iter().position(|excerpt| matches!(excerpt, Excerpt::Pass(_)));
        let is_changed = prepared.is_none_or(|prepared| listings.last() != Some(&listings[prepared]));
        Ok(Outcome { input, output, is_changed })
    }

    fn describe(
        &self,
        Outcome { output, is_changed, .. }: Outcome,
        target: &Target,
    ) -> Result<String, String> {
        let filter = Filter { hidden: self.setting("hide").unwrap_or_default().split_whitespace().collect() };
        match (self.setting("emit"), output) {
            (None, _) if !is_changed => Ok("unchanged\n".into()),
            (None, output) => Ok(filter.listing(&output)),
            (Some("asm"), Ir::Program(program)) => filter.assembly(&program, target),
            (Some(_), _) => Err("only `asm` can be emitted, and only of the kernel IR".into()),
        }
    }

    fn difference(&self, actual: &str) -> String {
        let same = actual.lines().zip(self.expected.lines()).take_while(|(a, b)| a == b).count();
        let line = self.input.lines().count() + DIVIDER.lines().count() + same + 1;
        let [expected, found] =
            [&self.expected, actual].map(|text| text.lines().nth(same).unwrap_or("nothing more"));
        format!(
            "line {line} differs (OLC_BLESS=1 rewrites it)\n  expected: {expected}\n     found: {found}\nin\n{actual}"
        )
    }
}

struct Outcome {
    input: Ir,
    output: Ir,
    is_changed: bool,
}
