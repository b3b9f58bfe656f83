//! `olc verify`: what the verifier proves of a compilation, and what it leaves to checks in each run.

use olc_passes::verify::{Checked, Property};
use serde_json::json;

use super::flags::{ModelFlags, TunedThreads};
use super::progress::Meter;
use super::table::Table;
use super::{Verdict, say};
use crate::{Compiled, Result};

/// The version of the JSON. It changes if a key is removed, or changes its meaning.
const JSON_VERSION: u32 = 1;

/// Compile a model, and list what is proved of the result and what is checked when it runs
#[derive(clap::Args)]
pub struct Verify {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    tuned: TunedThreads,
}

impl Verify {
    pub fn execute(self) -> Result<Verdict> {
        let meter = Meter::default();
        let (model, options) = meter.during(|| self.model.open(self.tuned.threads))?;
        let options = meter.watch(&options);
        let compiled = meter.during(|| model.compile(&options))?;
        self.model.compile.report(&compiled, None);
        if self.json {
            say(format_args!("{:#}", as_json(&compiled)))?
        } else {
            say(as_text(&compiled))?
        }
        Ok(Verdict::Passed)
    }
}

fn checks_of(compiled: &Compiled, property: Property) -> usize {
    compiled.lowered.verified.checked.iter().filter(|checked| checked.property == property).count()
}

fn nodes<'a>(compiled: &'a Compiled, checked: &Checked) -> Vec<&'a str> {
    checked.sources.iter().map(|&source| compiled.lowered.graph.sources[source].name.as_str()).collect()
}

fn as_text(compiled: &Compiled) -> String {
    let report = &compiled.lowered.verified;
    let mut totals = Table::new(&["property", ">proved", ">checked when running"]);
    for property in Property::ALL {
        let counts = [report.proved(property), checks_of(compiled, property)].map(|count| count.to_string());
        totals.row([property.name().into()].into_iter().chain(counts));
    }
    if report.checked.is_empty() {
        return totals.to_string();
    }
    let mut checks = Table::new(&["node", "property", "reason", "each run checks that"]);
    for checked in &report.checked {
        let node = match nodes(compiled, checked)[..] {
            [] => "-".into(),
            [only] => only.into(),
            [first, ref others @ ..] => format!("{first} and {} more", others.len()),
        };
        checks.row([
            node,
            checked.property.name().into(),
            checked.reason.name().into(),
            checked.claim.clone(),
        ]);
    }
    format!("{totals}\n{checks}")
}

fn as_json(compiled: &Compiled) -> serde_json::Value {
    let report = &compiled.lowered.verified;
    let total = |property: Property| json!({"name": property.name(), "proved": report.proved(property), "checked": checks_of(compiled, property)});
    let check = |checked: &Checked| {
        json!({
            "nodes": nodes(compiled, checked),
            "property": checked.property.name(),
            "reason": checked.reason.name(),
            "claim": checked.claim,
        })
    };
    json!({
        "version": JSON_VERSION,
        "properties": Property::ALL.map(total),
        "checks": report.checked.iter().map(check).collect::<Vec<_>>(),
    })
}
