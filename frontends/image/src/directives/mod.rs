//! Turns the stages' schedules into the graph's directives, and what the passes say of those back into the file's terms.

mod levels;
mod subjects;
mod words;

use std::collections::HashSet;

use olc_ir::graph::directive::{Directive, LoopId, Placement, Split, Vectorise};
pub(crate) use subjects::{Given, subject};

use self::levels::Site;
use crate::description::Stage;
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::schedule::{self, Axis, Level, Schedule};

/// The loops of every directive.
const LOOPS: [Axis; 4] = [Axis::Frame, Axis::Y, Axis::X, Axis::Channel];

fn id(axis: Axis) -> LoopId {
    LOOPS.iter().position(|&own| own == axis).expect("each axis is a loop")
}

/// Which stages a graph is built for.
pub(crate) struct Selection {
    /// The stages that the outputs need.
    pub needed: HashSet<String>,
    /// Whether the options give other outputs than the file's, which its places were not chosen for.
    pub is_probed: bool,
}

impl Stage {
    fn blame(&self, error: Diagnostic) -> Diagnostic {
        error.at(self.span).about(format!("stage \"{}\" ({})", self.name, self.operation))
    }

    /// Its loops in the order of memory.
    fn loops(&self) -> Vec<Axis> {
        let first = self.subject.results.first();
        let mut loops: Vec<Axis> =
            first.iter().flat_map(|result| &result.loops).map(|&along| LOOPS[along]).collect();
        loops.retain(|&axis| axis != Axis::Channel || self.axes.contains(&axis));
        loops.dedup();
        loops
    }
}

/// One for each stage that runs, and that has a schedule or is named by one.
pub(crate) fn of(stages: &[Stage], selection: &Selection) -> Result<Vec<Directive>> {
    let stages: Vec<&Stage> = stages.iter().filter(|stage| selection.needed.contains(&stage.name)).collect();
    let place = |stage: &'_ Stage| {
        let place = stage.schedule.as_ref()?.compute_at.clone()?;
        (!selection.is_probed || place.value == Level::Root).then_some(place)
    };
    let places: Vec<Option<Spanned<Level>>> = stages.iter().map(|stage| place(stage)).collect();
    let site = |guest: usize| Site::of(&stages, &places, guest).map_err(|error| stages[guest].blame(error));
    let sites = (0..stages.len()).map(site).collect::<Result<Vec<Option<Site>>>>()?;
    let is_host = |position: usize| sites.iter().flatten().any(|site| site.named.contains(&position));
    let mut directed = Vec::new();
    for (position, stage) in stages.iter().enumerate() {
        let is_inline = stage.schedule.as_ref().is_some_and(Schedule::is_inline);
        let is_vacuous = is_inline && (selection.is_probed || stage.subject.results.is_empty());
        directed.extend((is_host(position) || (stage.schedule.is_some() && !is_vacuous)).then_some(position));
    }
    let directive = |&position: &usize| {
        let stage = stages[position];
        let mut directive = loops_of(stage).map_err(|error| stage.blame(error))?;
        directive.place = match (&sites[position], places[position].as_ref().map(|place| &place.value)) {
            (Some(site), _) => directed.iter().position(|&other| other == site.host).map(Placement::Within),
            (None, Some(Level::Inline)) => Some(Placement::Inline),
            (None, place) => place.map(|_| Placement::Root),
        };
        if sites[position].is_none() {
            let guests = stages.iter().zip(&sites).filter_map(|(&guest, site)| Some((guest, site.as_ref()?)));
            let guests: Vec<_> = guests.filter(|(_, site)| site.host == position).collect();
            levels::add_steps(&mut directive, stage, &guests)?;
        }
        Ok(directive)
    };
    directed.iter().map(directive).collect()
}

/// A stage's directive, with all but its place and its group.
fn loops_of(stage: &Stage) -> Result<Directive> {
    let Some(schedule) = &stage.schedule else { return Ok(stage.subject.clone()) };
    ensure!(
        !stage.subject.results.is_empty(),
        schedule.span,
        "has no loops to schedule, since it changes no pixel of what it reads"
    );
    check_planes(stage, schedule)?;
    let ids =
        |splits: &Spanned<Vec<schedule::Split>>| splits.value.iter().map(|split| id(split.axis)).collect();
    let size = |split: &schedule::Split| split.size.map(|size| size as u32);
    let cut = |split: &schedule::Split| Split { along: id(split.axis), size: size(split).unwrap_or(1) };
    let vector = |splits: &Spanned<Vec<schedule::Split>>| match splits.value.first() {
        Some(split) => Vectorise::Along { along: id(split.axis), width: size(split) },
        None => Vectorise::Scalar,
    };
    let mut directive = Directive {
        tile: schedule.tile.as_ref().map(|tile| tile.value.iter().map(cut).collect()),
        vector: schedule.vectorize.as_ref().map(vector),
        parallel: schedule.parallel.as_ref().map(ids),
        order: schedule.reorder.as_ref().map(ids),
        ..stage.subject.clone()
    };
    // A tile lies in one frame, unless the file says otherwise.
    let frame = id(Axis::Frame);
    if ordered(stage, &directive).first() == Some(&Axis::Frame)
        && directive.tile_along(frame).is_none()
        && let Some(tile) = directive.tile.as_mut().filter(|tile| !tile.is_empty())
    {
        tile.insert(0, Split { along: frame, size: 1 });
    }
    Ok(directive)
}

/// The loops of a stage, outermost first.
fn ordered(stage: &Stage, directive: &Directive) -> Vec<Axis> {
    directive.ordered(&stage.loops(), |axis| Some(id(axis)))
}

fn no_loop_of_channels(stage: &Stage, span: Span) -> Diagnostic {
    let message = format!(
        "names the axis \"c\", which is no loop of \"{}\": its channels lie in planes or are not treated alike, and so all are \
         worked out together at each pixel",
        stage.name
    );
    Diagnostic::invalid(message).at(span).help("leave \"c\" out")
}

/// Planes are the innermost of a stage's loops, and unrolled.
fn check_planes(stage: &Stage, schedule: &Schedule) -> Result<()> {
    let lists = [&schedule.tile, &schedule.vectorize, &schedule.parallel].into_iter().flatten();
    let outer = schedule.reorder.iter().flat_map(|order| order.value.iter().rev().skip(1));
    match lists.flat_map(|splits| &splits.value).chain(outer).find(|split| split.axis == Axis::Channel) {
        Some(split) if !stage.axes.contains(&Axis::Channel) => Err(no_loop_of_channels(stage, split.span)),
        _ => Ok(()),
    }
}
