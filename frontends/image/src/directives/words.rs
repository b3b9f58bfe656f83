//! Shows directives and their refusals as the file would have them.

use olc_ir::graph::directive::{Clause, Directive, LoopId, Placement, Refusal, Split, Vectorise};

use crate::description::Pipeline;
use crate::error::{Diagnostic, Error};
use crate::schedule::Schedule;

impl Pipeline {
    /// The error for a directive of its graph, at the key that it came from.
    pub fn refuse(&self, refusal: &Refusal) -> Error {
        let mut diagnostic = Diagnostic::invalid(&refusal.why);
        if let Some(help) = &refusal.help {
            diagnostic = diagnostic.help(help);
        }
        let Some(stage) = self.stages.iter().find(|stage| stage.name == refusal.name) else {
            return self.file.render(diagnostic.about(&refusal.name));
        };
        let span = |schedule: &Schedule| {
            let splits = match refusal.clause {
                Clause::Place => {
                    return schedule.compute_at.as_ref().map_or(schedule.span, |place| place.span);
                }
                Clause::Tile => &schedule.tile,
                Clause::Vector => &schedule.vectorize,
                Clause::Parallel => &schedule.parallel,
                Clause::Order => &schedule.reorder,
            };
            splits.as_ref().map_or(schedule.span, |splits| splits.span)
        };
        self.file.render(stage.blame(diagnostic.at(stage.schedule.as_ref().map_or(stage.span, span))))
    }

    /// A directive for each stage, in order, that decides nothing.
    pub fn subjects(&self) -> Vec<Directive> {
        self.stages.iter().map(|stage| stage.subject.clone()).collect()
    }

    /// For each of its [subjects](Self::subjects), with what has been decided, the keys of a schedule and their values.
    pub fn schedule_keys(directives: &[Directive]) -> Vec<Vec<(&'static str, String)>> {
        directives.iter().map(|directive| keys(directive, directives)).collect()
    }
}

fn keys(directive: &Directive, all: &[Directive]) -> Vec<(&'static str, String)> {
    let name = |along: LoopId| &directive.loops[along];
    let unless_empty = |items: Vec<String>, open: &str, close: &str| match items.is_empty() {
        true => "false".into(),
        false => format!("{open}{}{close}", items.join(", ")),
    };
    let list = |loops: &Vec<LoopId>| {
        unless_empty(loops.iter().map(|&along| format!("{:?}", name(along))).collect(), "[", "]")
    };
    let split = |split: &Split| format!("{} = {}", name(split.along), split.size);
    let vector = |vector| match vector {
        Vectorise::Scalar => "false".into(),
        Vectorise::Along { along, width: None } => format!("{:?}", name(along)),
        Vectorise::Along { along, width: Some(size) } => format!("{{ {} }}", split(&Split { along, size })),
    };
    let place = |place| match place {
        Placement::Root => "\"root\"".into(),
        Placement::Inline => "\"inline\"".into(),
        Placement::Within(host) => format!("{:?}", all[host].name),
    };
    let slides = matches!(directive.place, Some(Placement::Within(host)) if !all[host].slides.is_empty());
    let keys = [
        ("compute_at", directive.place.map(place)),
        ("store_at", slides.then(|| place(Placement::Root))),
        (
            "tile",
            directive.tile.as_ref().map(|tile| unless_empty(tile.iter().map(split).collect(), "{ ", " }")),
        ),
        ("vectorize", directive.vector.map(vector)),
        ("parallel", directive.parallel.as_ref().map(list)),
        ("reorder", directive.order.as_ref().map(list)),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
