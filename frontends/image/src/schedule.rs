//! A stage's `schedule` table, which is read and checked here, as far as the file alone shows.

use serde_json::{Value as Json, json};

use crate::document::{
    Choice, Content, Key, Kind, Listed, Misfit, Node, Quoted, Table, Text, Whole, spelling,
};
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    X,
    Y,
    Channel,
    Frame,
}

const AXES: Choice<Axis> = Choice(&[
    (Axis::X, &["x"]),
    (Axis::Y, &["y"]),
    (Axis::Channel, &["c", "channel"]),
    (Axis::Frame, &["frame"]),
]);

impl Axis {
    pub fn name(self) -> &'static str {
        AXES.name(self)
    }
}

/// An axis that a schedule names, perhaps with a number of positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub axis: Axis,
    pub size: Option<i64>,
    pub span: Span,
}

/// Where a stage is worked out, or where its result is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Level {
    /// Whole, before any stage that reads it.
    Root,
    /// Again wherever it is read.
    Inline,
    /// For each step of a loop of a later stage that depends on it. With no axis, for each of that stage's tiles.
    Within { stage: String, axis: Option<Axis> },
}

/// What is `None` is left to the compiler.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub span: Span,
    /// Each has a size.
    pub tile: Option<Spanned<Vec<Split>>>,
    /// At most one, whose size is its lanes. With none, the stage has no vectors.
    pub vectorize: Option<Spanned<Vec<Split>>>,
    /// None has a size. With none, the stage runs on one thread.
    pub parallel: Option<Spanned<Vec<Split>>>,
    /// From the outermost loop inwards. None has a size.
    pub reorder: Option<Spanned<Vec<Split>>>,
    pub compute_at: Option<Spanned<Level>>,
    pub store_at: Option<Spanned<Level>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sizes {
    Needed,
    Allowed,
    Refused,
}

/// Axes by their names, or as a table with a size for each. `false` is none.
#[derive(Clone, Copy)]
struct Axes(Sizes);

const SIZE: Whole = Whole { least: 1, most: limits::SIDE };

impl Kind for Axes {
    type Value = Spanned<Vec<Split>>;

    fn read(&self, node: &Node) -> std::result::Result<Self::Value, Misfit> {
        let splits: std::result::Result<Vec<Split>, Misfit> = match &node.content {
            Content::Flag(false) => Ok(Vec::new()),
            Content::Table(fields) if self.0 != Sizes::Refused => (fields.iter())
                .map(|field| {
                    let name = Node {
                        span: field.key_span,
                        content: Content::Text(Quoted::whole(&field.key, field.key_span)),
                    };
                    Ok(Split {
                        axis: AXES.read(&name)?,
                        size: Some(SIZE.read(&field.node)?),
                        span: field.key_span,
                    })
                })
                .collect(),
            _ if self.0 == Sizes::Needed => Err(Misfit::of(node)),
            _ => node
                .items()
                .iter()
                .map(|item| Ok(Split { axis: AXES.read(item)?, size: None, span: item.span }))
                .collect(),
        };
        let help = || Some(format!("the axes are {}", spelling::list(AXES.names(), "and")));
        splits
            .map(|value| Spanned { value, span: node.span })
            .map_err(|misfit| Misfit { help: help(), ..misfit })
    }

    fn words(&self) -> String {
        match self.0 {
            Sizes::Needed => "a size for each axis, as in { x = 256, y = 32 }, or false",
            Sizes::Allowed => "an axis, one with its lanes, as in { x = 16 }, or false",
            Sizes::Refused => "an axis, a list of axes or false",
        }
        .into()
    }

    fn schema(&self) -> Json {
        let named = [AXES.schema(), json!({"type": "array", "items": AXES.schema()})];
        let sized =
            json!({"type": "object", "propertyNames": AXES.schema(), "additionalProperties": SIZE.schema()});
        let named = named.into_iter().filter(|_| self.0 != Sizes::Needed);
        let forms = named.chain((self.0 != Sizes::Refused).then_some(sized)).chain([json!({"const": false})]);
        json!({"anyOf": forms.collect::<Vec<_>>()})
    }
}

const PLACE: Text = Text("\"root\", \"inline\", a later stage, or a loop of one, as in \"sharp.y\"");

const TILE: Key<Axes> =
    Key::new("tile", Axes(Sizes::Needed), "The size of the tiles that it is worked out in.")
        .or_else("chosen");
const VECTORIZE: Key<Axes> = Key::new("vectorize", Axes(Sizes::Allowed), "The axis along which vectors lie.")
    .aliases(&["vectorise"])
    .or_else("chosen");
const PARALLEL: Key<Axes> =
    Key::new("parallel", Axes(Sizes::Refused), "The axes that threads share.").or_else("chosen");
const REORDER: Key<Axes> =
    Key::new("reorder", Axes(Sizes::Refused), "Its loops, from the outermost inwards.").or_else("chosen");
const COMPUTE_AT: Key<Text> = Key::new(
    "compute_at",
    PLACE,
    "Where it is worked out: whole, wherever it is read, for each tile of a stage, or for each step of that stage's loop.",
)
.or_else("chosen");
const STORE_AT: Key<Text> =
    Key::new("store_at", PLACE, "Where its result is kept, which is not inside where it is worked out.")
        .or_else("`compute_at`");

pub const KEYS: &[&dyn Listed] = &[&TILE, &VECTORIZE, &PARALLEL, &REORDER, &COMPUTE_AT, &STORE_AT];

/// A stage, as a schedule may name it.
pub(crate) struct Loops<'a> {
    pub name: &'a str,
    pub span: Span,
    pub axes: Vec<Axis>,
    /// Whether it reads the result of the stage whose schedule this is, however indirectly.
    pub depends: bool,
}

impl Loops<'_> {
    fn require_axis(&self, axis: Axis, span: Span) -> Result<()> {
        if self.axes.contains(&axis) {
            return Ok(());
        }
        Err(Diagnostic::invalid(format!(
            "names the axis \"{}\", which \"{}\" does not have",
            axis.name(),
            self.name
        ))
        .at(span)
        .help(format!("its axes are {}", spelling::list(self.axes.iter().map(|axis| axis.name()), "and"))))
    }
}

impl Schedule {
    pub(crate) fn is_inline(&self) -> bool {
        self.compute_at.as_ref().is_some_and(|place| place.value == Level::Inline)
    }

    /// That of the stage `own`, among all `stages`.
    pub(crate) fn read(node: &Node, own: &Loops, stages: &[Loops]) -> Result<Self> {
        let table = Table::new(node, KEYS)?;
        let axes = |key: &Key<Axes>| -> Result<_> {
            let splits = table.optional(key)?;
            let list = splits.as_ref().map_or(&[][..], |splits| &splits.value);
            for (position, split) in list.iter().enumerate() {
                own.require_axis(split.axis, split.span)?;
                let is_new = list[..position].iter().all(|other| other.axis != split.axis);
                ensure!(
                    is_new,
                    split.span,
                    "names the axis \"{}\" twice in \"{}\"",
                    split.axis.name(),
                    key.name
                );
            }
            Ok(splits)
        };
        let level = |key: &Key<Text>| table.optional(key)?.map(|name| level(&name, own, stages)).transpose();
        let schedule = Self {
            span: node.span,
            tile: axes(&TILE)?,
            vectorize: axes(&VECTORIZE)?,
            parallel: axes(&PARALLEL)?,
            reorder: axes(&REORDER)?,
            compute_at: level(&COMPUTE_AT)?,
            store_at: level(&STORE_AT)?,
        };
        if let Some(Spanned { value, span }) = &schedule.vectorize {
            ensure!(value.len() <= 1, *span, "can have vectors along one axis, not {}", value.len());
        }
        let of_loops = [&schedule.tile, &schedule.vectorize, &schedule.parallel, &schedule.reorder];
        if let Some(splits) = of_loops.into_iter().flatten().next().filter(|_| schedule.is_inline()) {
            return Err(Diagnostic::invalid("is inline, and so has no loops of its own").at(splits.span));
        }
        match (schedule.compute_at.as_ref().map(|level| &level.value), &schedule.store_at) {
            (None, Some(store)) => {
                Err(table.missing(&COMPUTE_AT).note(store.span, "this says only where it is kept"))
            }
            (Some(Level::Inline), Some(store)) => {
                Err(Diagnostic::invalid("is inline, and so is kept nowhere").at(store.span))
            }
            (Some(compute), Some(store))
                if store.value == Level::Inline
                    || (*compute == Level::Root && store.value != Level::Root) =>
            {
                Err(Diagnostic::invalid("cannot be kept inside where it is worked out").at(store.span))
            }
            _ => Ok(schedule),
        }
    }
}

fn level(name: &Spanned<String>, own: &Loops, stages: &[Loops]) -> Result<Spanned<Level>> {
    let Spanned { value: text, span } = name;
    let find = |name: &str| {
        stages
            .iter()
            .find(|stage| stage.name == name)
            .or_else(|| stages.iter().find(|stage| spelling::same(stage.name, name)))
    };
    let of_loop = || text.rsplit_once('.').and_then(|(stage, axis)| Some((find(stage)?, Some(axis))));
    let Some((stage, axis)) = find(text).map(|stage| (stage, None)).or_else(of_loop) else {
        let level = Choice(&[(false, &["root"]), (true, &["inline"])]).find(text);
        let level = level.map(|is_inline| if is_inline { Level::Inline } else { Level::Root });
        return level.map(|value| Spanned { value, span: *span }).ok_or_else(|| {
            let known =
                stages.iter().filter(|stage| stage.depends).map(|stage| stage.name).chain(["root", "inline"]);
            Diagnostic::invalid(format!("names \"{text}\", which is no stage"))
                .at(*span)
                .help(spelling::advice(text.split('.').next().unwrap_or_default(), "places", known))
        });
    };
    if !stage.depends {
        return Err(Diagnostic::invalid(format!(
            "cannot lie within \"{}\", which does not read \"{}\"",
            stage.name, own.name
        ))
        .at(*span)
        .note(stage.span, "that is this stage"));
    }
    ensure!(!stage.axes.is_empty(), *span, "cannot lie within \"{}\", which makes no image", stage.name);
    let unknown =
        |axis: &str| {
            Diagnostic::invalid(format!("names \"{axis}\", which is no axis"))
                .at(*span)
                .help(spelling::advice(axis, "axes", AXES.names()))
        };
    let axis = axis.map(|axis| AXES.find(axis).ok_or_else(|| unknown(axis))).transpose()?;
    axis.map_or(Ok(()), |axis| stage.require_axis(axis, *span))?;
    Ok(Spanned { value: Level::Within { stage: stage.name.into(), axis }, span: *span })
}
