//! Works out the loops of each group from the places that its stages name.
//!
//! A group has one size of tile, so all the stages in it lie at one level of the stage that ends it.

use olc_ir::graph::directive::{Directive, Length, LoopId, Stride};

use super::{id, no_loop_of_channels, ordered};
use crate::description::Stage;
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::schedule::{Axis, Level};

/// The level at which a stage is worked out.
pub struct Site {
    /// The stage that ends its group.
    pub host: usize,
    /// With none, it is each tile of that stage.
    axis: Option<Axis>,
    /// The stage that it names, and each that this lies within, up to the host.
    pub named: Vec<usize>,
    span: Span,
}

impl Site {
    /// That of the stage at the position `guest`, if it lies within another. Each of `stages` has one of `places`.
    pub fn of(stages: &[&Stage], places: &[Option<Spanned<Level>>], guest: usize) -> Result<Option<Self>> {
        let Some(Spanned { value: Level::Within { stage: name, axis }, span }) = &places[guest] else {
            return Ok(None);
        };
        let refuse =
            |why: &str| Diagnostic::invalid(format!("cannot lie within \"{name}\", {why}")).at(*span);
        let host = stages.iter().position(|stage| stage.name == *name);
        let host = host.ok_or_else(|| refuse("which no output needs"))?;
        let stage = stages[host];
        if stage.subject.results.is_empty() {
            return Err(refuse("which changes no pixel of what it reads, and so has no loops"));
        } else if stages[guest].subject.results.is_empty() {
            return Ok(None);
        }
        let tile = stage.schedule.as_ref().and_then(|schedule| schedule.tile.as_ref());
        match &places[host] {
            Some(Spanned { value: Level::Inline, span }) => {
                Err(refuse("which has no loops of its own").note(*span, "that is inline"))
            }
            Some(Spanned { value: Level::Within { .. }, span: outer }) => {
                let mut site = Self::of(stages, places, host).map_err(|error| stage.blame(error))?;
                let is_tiled = tile.is_some_and(|tile| !tile.value.is_empty());
                match site.take().filter(|site| !is_tiled && axis.is_none_or(|axis| site.axis == Some(axis)))
                {
                    Some(site) => {
                        Ok(Some(Self { named: [vec![host], site.named].concat(), span: *span, ..site }))
                    }
                    None => Err(refuse("in tiles of their own, since that lies within another stage")
                        .note(*outer, "this decides its tiles")
                        .help("have both stages worked out at the same place")),
                }
            }
            _ if let Some(tile) = tile.filter(|tile| tile.value.is_empty() && axis.is_none()) => {
                Err(refuse("which has no tiles")
                    .note(tile.span, "this says so")
                    .help(format!("name one of its loops, as in \"{name}.y\"")))
            }
            _ if *axis == Some(Axis::Channel) && !stage.axes.contains(&Axis::Channel) => {
                Err(no_loop_of_channels(stage, *span))
            }
            _ => Ok(Some(Self { host, axis: *axis, named: vec![host], span: *span })),
        }
    }
}

/// Gives the directive of `host` the steps of its group. With no `guests`, those are its tiles.
pub fn add_steps(directive: &mut Directive, host: &Stage, guests: &[(&Stage, &Site)]) -> Result<()> {
    let Some(&(first, first_site)) = guests.first() else {
        if directive.tile.as_ref().is_some_and(|tile| !tile.is_empty()) {
            directive.steps = steps(directive, host, None);
        }
        return Ok(());
    };
    directive.steps = steps(directive, host, first_site.axis);
    let mut stored: Option<(Vec<LoopId>, Span)> = None;
    for &(guest, site) in guests {
        if steps(directive, host, site.axis) != directive.steps {
            let message = format!(
                "cannot lie at another level of \"{}\" than \"{}\" does, since they share its tiles",
                host.name, first.name
            );
            return Err(
                guest.blame(Diagnostic::invalid(message).at(site.span).note(first_site.span, "that is here"))
            );
        }
        let Some(store) = guest.schedule.as_ref().and_then(|schedule| schedule.store_at.as_ref()) else {
            continue;
        };
        let slides = slides(directive, host, site, store).map_err(|error| guest.blame(error))?;
        let (agreed, other) = stored.get_or_insert((slides.clone(), store.span));
        if slides != *agreed {
            let message =
                format!("cannot be kept at another level than the other stages within \"{}\"", host.name);
            return Err(
                guest.blame(Diagnostic::invalid(message).at(store.span).note(*other, "one is kept here"))
            );
        }
    }
    directive.slides = stored.map(|(slides, _)| slides).unwrap_or_default();
    Ok(())
}

/// The loops of `host` down to that of `axis`. With none, they are those that cut it into tiles.
fn steps(directive: &Directive, host: &Stage, axis: Option<Axis>) -> Vec<Stride> {
    let mut loops = ordered(host, directive);
    let is_cut = |own: Axis| match directive.tile {
        _ if directive.is_parallel_along(id(own)) => true,
        Some(_) => directive.tile_along(id(own)).is_some(),
        None => own == Axis::Y,
    };
    let last = loops.iter().rposition(|&own| axis.map_or_else(|| is_cut(own), |axis| own == axis));
    loops.truncate(last.map_or(0, |last| last + 1));
    loops.retain(|&own| axis.is_some() || own == Axis::Frame || is_cut(own));
    let step = |own: Axis| {
        // One pixel at a time would leave no vectors.
        let is_open = own == Axis::X || (own == Axis::Y && axis.is_none());
        let unsaid = if is_open { Length::Chosen } else { Length::Least };
        Stride { along: id(own), length: directive.tile_along(id(own)).map_or(unsaid, Length::Exactly) }
    };
    loops.into_iter().map(step).collect()
}

/// The steps that lie inside `store`.
fn slides(directive: &Directive, host: &Stage, site: &Site, store: &Spanned<Level>) -> Result<Vec<LoopId>> {
    let all: Vec<LoopId> = directive.steps.iter().map(|step| step.along).collect();
    let refuse = |message: String| Err(Diagnostic::invalid(message).at(store.span));
    match &store.value {
        Level::Within { stage, .. } if *stage != host.name => refuse(format!(
            "can be kept only at \"root\" or within \"{}\", in whose tiles it is worked out",
            host.name
        )),
        Level::Within { axis: Some(axis), .. } => match all.iter().position(|&along| along == id(*axis)) {
            Some(level) => Ok(all[level + 1..].to_vec()),
            None => refuse("cannot be kept inside where it is worked out".into()),
        },
        Level::Within { axis: None, .. } if site.axis.is_none() => Ok(Vec::new()),
        _ => Ok(all),
    }
}
