//! Checks the order of the passes against their rules.

use super::Occurrence;
use super::list::PIPELINE;
use super::pass::{Action, Condition, Pass};

/// The first rule that a list of passes breaks.
fn broken_rule(passes: &[Pass]) -> Option<String> {
    let has = |passes: &[Pass], name: &str| passes.iter().any(|pass| pass.name == name);
    passes.iter().enumerate().find_map(|(position, pass)| {
        let earlier = &passes[..position];
        let later = &passes[position + 1..];
        let has_run = |name: &str| {
            earlier.iter().any(|other| other.name == name && matches!(other.condition, Condition::Always))
        };
        let searches = |name: &str| {
            earlier.iter().any(|other| other.name == name && matches!(other.action, Action::Search(_)))
        };
        let name = pass.name;
        if let Some(unknown) = pass.precedes.iter().chain(pass.undone_by).find(|other| !has(passes, other)) {
            Some(format!("{name} has a rule about {unknown}, which is no pass"))
        } else if let Some(needed) = pass.needs.iter().find(|needed| !has_run(needed)) {
            Some(format!("{name} needs {needed} to run before it"))
        } else if let Some(other) = pass.precedes.iter().find(|other| has(earlier, other)) {
            Some(format!("{name} must run before {other}"))
        } else if let Some(other) = pass.undone_by.iter().find(|other| has(later, other)) {
            Some(format!("{other} must not run after {name}"))
        } else if let Condition::Found(search) = pass.condition
            && !searches(search)
        {
            Some(format!("{name} waits for {search}, which is no earlier search"))
        } else {
            None
        }
    })
}

#[test]
fn the_pipeline_keeps_every_rule() {
    assert_eq!(broken_rule(PIPELINE), None);
}

#[test]
fn a_pass_out_of_place_breaks_a_rule() {
    for (moved, before, problem) in [
        ("attention", "inline-maps", "attention needs inline-maps to run before it"),
        ("softmax", "attention", "waits for softmax, which is no earlier search"),
        ("inline-views", "sorts", "sorts must run before inline-views"),
        ("inline-views:2", "widen", "inline-views must not run after winograd"),
    ] {
        let [from, to] = [moved, before].map(|label| label.parse::<Occurrence>().unwrap().0);
        let mut passes = PIPELINE.to_vec();
        let pass = passes.remove(from);
        passes.insert(if from < to { to - 1 } else { to }, pass);
        let found = broken_rule(&passes).unwrap();
        assert!(found.ends_with(problem), "{found}");
    }
}

#[test]
fn each_occurrence_has_a_label_of_its_own() {
    for occurrence in Occurrence::all() {
        assert_eq!(occurrence.to_string().parse(), Ok(occurrence));
    }
}
