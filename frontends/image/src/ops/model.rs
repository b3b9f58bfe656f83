//! Splices an ONNX model into the pipeline's graph. An image reaches it as a view, in the layout that it declares.

use olc_ir::graph::{Builder, Graph, Value};
use olc_ir::{DType, Expr};
use olc_onnx::{DeclaredPort, DeclaredSize, ElemType, Splice};
use serde_json::{Value as Json, json};

use crate::document::{
    Choice, Content, Key, Kind, Listed, Misfit, Names, Node, Numbers, Operand, Text, spelling,
};
use crate::error::{Diagnostic, Result, Span, Spanned};
use crate::pixels::{Colour, Format, Image, LAYOUTS, Layout, type_name};
use crate::stage::{Item, Picture, Results, Stage, Tensor};

pub const FILE: Key<Text> =
    Key::new("file", Text("a path"), "The `.onnx` file. A relative path starts at the pipeline's folder.")
        .aliases(&["path", "model"]);
const INPUTS: Key<Feeds> = Key::new(
    "inputs",
    Feeds,
    "What each input of the model is given: in their order, or as a table by their names, which may also hold numbers.",
)
.aliases(&["input", "from"])
.or_else("the stage before for the first, and for each other whatever has its name");
const OUTPUTS: Key<Names> = Key::new("outputs", Names, "The tensors of the model to give.")
    .aliases(&["output"])
    .or_else("its own outputs");
const LAYOUT: Key<Choice<Layout>> = Key::new("layout", LAYOUTS, "How the model lays out images.")
    .or_else("what its shapes show, or else planar");

pub const KEYS: &[&dyn Listed] = &[&FILE, &INPUTS, &OUTPUTS, &LAYOUT];

/// What one input of the model is given.
struct Feed {
    /// Without one, its position counts.
    input: Option<Spanned<String>>,
    operand: Operand,
    span: Span,
}

#[derive(Clone, Copy)]
struct Feeds;

impl Kind for Feeds {
    type Value = Vec<Feed>;

    fn read(&self, node: &Node) -> std::result::Result<Vec<Feed>, Misfit> {
        let Content::Table(fields) = &node.content else {
            let feed =
                |name: Spanned<String>| Feed { input: None, span: name.span, operand: Operand::Named(name) };
            return Ok(Names.read(node)?.into_iter().map(feed).collect());
        };
        let feeds = fields.iter().map(|field| {
            let input = Some(Spanned { value: field.key.clone(), span: field.key_span });
            Ok(Feed { input, operand: Numbers::ROWS.read(&field.node)?, span: field.node.span })
        });
        feeds.collect()
    }

    fn words(&self) -> String {
        "a name, a list of names or a table".into()
    }

    fn schema(&self) -> Json {
        json!({"anyOf": [Names.schema(), {"type": "object", "additionalProperties": Numbers::ROWS.schema()}]})
    }
}

/// A way to give an image to a model.
#[derive(Clone, Copy)]
struct Arrangement {
    /// With none, it has no dimension for its one channel.
    layout: Option<Layout>,
    adds_batch: bool,
}

/// The first image that a model is given, which its outputs may be like.
struct Given {
    image: Image,
    arrangement: Arrangement,
    rank: usize,
}

pub fn model(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let file = stage.table.get(&FILE)?;
    let of_model = |error| Diagnostic::of_model(error).at(file.span);
    let outputs: Vec<String> =
        stage.table.optional(&OUTPUTS)?.into_iter().flatten().map(|name| name.value).collect();
    let splice =
        Splice::open(&stage.folder.join(&file.value), &outputs, stage.finds_nan).map_err(of_model)?;
    let mut first = None;
    let mut values = Vec::new();
    for (port, feed) in splice.inputs().iter().zip(match_feeds(stage, splice.inputs())?) {
        values.push(input(stage, b, port, &feed, &mut first).map_err(|error| error.at(feed.span))?);
    }
    let spliced = splice.build(b, &values).map_err(of_model)?;
    stage.files.borrow_mut().extend(spliced.files);
    let parts: Vec<(String, Item)> = (spliced.outputs.into_iter())
        .map(|port| {
            let picture = first.as_ref().and_then(|first| first.picture(&port.shape));
            (port.name.clone(), Item::Tensor(Tensor { port, picture }))
        })
        .collect();
    Ok(Results { main: parts[0].1.clone(), parts })
}

/// A feed for each of `ports`, in their order.
fn match_feeds(stage: &Stage, ports: &[DeclaredPort]) -> Result<Vec<Feed>> {
    let names = || ports.iter().map(|port| port.name.as_str());
    let mut feeds: Vec<Option<Feed>> = ports.iter().map(|_| None).collect();
    for (position, feed) in stage.table.optional(&INPUTS)?.into_iter().flatten().enumerate() {
        let position = match &feed.input {
            None => position,
            Some(name) => names().position(|own| own == name.value).ok_or_else(|| {
                Diagnostic::invalid(format!("has a model with no input \"{}\"", name.value))
                    .at(name.span)
                    .help(spelling::advice(&name.value, "inputs", names()))
            })?,
        };
        ensure!(
            position < ports.len(),
            feed.span,
            "gives its model too many inputs: it has {}",
            spelling::list(names(), "and")
        );
        feeds[position] = Some(feed);
    }
    let named = |name: Spanned<String>| Feed { input: None, span: name.span, operand: Operand::Named(name) };
    let complete = |(position, (feed, port)): (usize, (Option<Feed>, &DeclaredPort))| match feed {
        Some(feed) => Ok(feed),
        None if position == 0 => Ok(named(stage.previous())),
        None if stage.names.find(&port.name).is_some() => {
            Ok(named(Spanned { value: port.name.clone(), span: stage.table.span }))
        }
        None => Err(Diagnostic::invalid(format!("has nothing for its model's input {}", describe(port)))
            .help("declare a parameter of that name, or name it in `inputs`")),
    };
    feeds.into_iter().zip(ports).enumerate().map(complete).collect()
}

fn dtype_of(port: &DeclaredPort) -> DType {
    ElemType::from_code(port.code).expect("a splice has checked its inputs").storage()
}

/// As in `"x", float32[batch, 3, 224, 224]`.
fn describe(port: &DeclaredPort) -> String {
    let size = |size: &DeclaredSize| match size {
        DeclaredSize::Fixed(size) => size.to_string(),
        DeclaredSize::Named(name) => name.clone(),
        DeclaredSize::Unknown => "?".into(),
    };
    let shape = port
        .shape
        .as_ref()
        .map(|shape| format!("[{}]", shape.iter().map(size).collect::<Vec<_>>().join(", ")));
    format!("\"{}\", {}{}", port.name, type_name(dtype_of(port)), shape.unwrap_or_default())
}

/// A tensor with the type and the shape of `port`.
fn input(
    stage: &Stage,
    b: &mut Builder,
    port: &DeclaredPort,
    feed: &Feed,
    first: &mut Option<Given>,
) -> Result<Value> {
    let dtype = dtype_of(port);
    let item = if let Operand::Named(name) = &feed.operand {
        stage.names.find(&name.value).map(|_| stage.look_up(name))
    } else {
        None
    };
    let (value, given) = match item.transpose()?.map(|named| &named.item) {
        Some(Item::Image(image)) if image.format.layout != Layout::Row => {
            let arrangement = arrange(stage, b, port, image)?;
            let value = arrangement.view(b, image)?;
            first.get_or_insert(Given { image: image.clone(), arrangement, rank: b.rank(value) });
            (value, image.describe(&b.graph))
        }
        _ => {
            let value = stage.tensor(b, &feed.operand)?;
            let is_whole = b
                .as_constant(value)
                .map_or(!b.dtype(value).is_float(), |known| known.floats().all(|x| x.fract() == 0.0));
            let given = format!("{}{}", type_name(b.dtype(value)), b.describe(value));
            ensure!(
                is_whole || dtype.is_float(),
                feed.span,
                "cannot give {given} to its model's input {}",
                describe(port)
            );
            (value, given)
        }
    };
    let misfit = |_: &Graph| format!("cannot give {given} to its model's input {}", describe(port));
    let value = with_declared_shape(b, value, port, misfit)?;
    Ok(b.cast(value, dtype)?)
}

/// `value` with the port's rank and its fixed sizes. Sizes of 1 are added in front.
fn with_declared_shape(
    b: &mut Builder,
    value: Value,
    port: &DeclaredPort,
    misfit: impl Fn(&Graph) -> String,
) -> Result<Value> {
    let Some(declared) = &port.shape else { return Ok(value) };
    let own = if b.count(value) == 1 { Vec::new() } else { b.shape(value) };
    let added = declared.len().checked_sub(own.len()).ok_or_else(|| Diagnostic::invalid(misfit(&b.graph)))?;
    let own = [vec![Expr::ONE; added], own].concat();
    let fixed = |(declared, own): (&DeclaredSize, &Expr)| {
        if let DeclaredSize::Fixed(size) = declared { Expr::from(*size) } else { own.clone() }
    };
    let shape: Vec<Expr> = declared.iter().zip(&own).map(fixed).collect();
    b.require(shape.iter().zip(&own).flat_map(|(a, b)| [a - b, b - a]), misfit)?;
    let value = b.reshape(value, &own)?;
    Ok(if shape == own { value } else { b.compute(&shape, |scope, index| scope.read(value, index))? })
}

/// The arrangement of `image` that agrees best with what the model declares.
fn arrange(stage: &Stage, b: &Builder, port: &DeclaredPort, image: &Image) -> Result<Arrangement> {
    image.require_whole_chroma()?;
    let misfit = || {
        Diagnostic::invalid(format!(
            "cannot give {} to its model's input {}",
            image.describe(&b.graph),
            describe(port)
        ))
    };
    let dtype = dtype_of(port);
    if dtype != image.dtype() && !(dtype.is_float() && image.dtype().is_float()) {
        return Err(misfit().help(match dtype.is_float() {
            true => "put a `normalise` stage before it, or give the one before `type = \"float32\"` to keep its values".into(),
            false => format!("give the stage before it `type = \"{}\"`", type_name(dtype)),
        }));
    }
    let layouts = match stage.table.optional(&LAYOUT)? {
        Some(layout) => vec![Some(layout)],
        None if image.format.colour == Colour::Grey => {
            vec![Some(Layout::Planar), Some(Layout::Interleaved), None]
        }
        None => vec![Some(Layout::Planar), Some(Layout::Interleaved)],
    };
    let batches = if image.grid().frames.is_empty() { &[true, false][..] } else { &[false] };
    let arrangements = layouts
        .iter()
        .flat_map(|&layout| batches.iter().map(move |&adds_batch| Arrangement { layout, adds_batch }));
    let agreement = |arrangement: Arrangement| {
        let shape = arrangement.shape(image);
        let Some(declared) = &port.shape else { return Some(0) };
        let agrees = |(declared, own): (&DeclaredSize, &Expr)| match (declared, own.as_const()) {
            (DeclaredSize::Fixed(size), Some(own)) => (*size as i64 == own).then_some(1),
            _ => Some(0),
        };
        declared
            .iter()
            .zip(&shape)
            .map(agrees)
            .sum::<Option<usize>>()
            .filter(|_| declared.len() == shape.len())
    };
    let ranked = arrangements.filter_map(|arrangement| Some((agreement(arrangement)?, arrangement)));
    let best = ranked.min_by_key(|(agreement, _)| std::cmp::Reverse(*agreement));
    best.map(|(_, arrangement)| arrangement)
        .ok_or_else(|| misfit().help("resize or convert the image to suit it"))
}

impl Arrangement {
    fn shape(self, image: &Image) -> Vec<Expr> {
        let grid = image.grid();
        let mut shape = grid.plane(0).shape();
        match self.layout {
            Some(Layout::Planar) => shape.insert(grid.frames.len(), image.channels()),
            Some(_) => shape.push(image.channels()),
            None => {}
        }
        [vec![Expr::ONE; usize::from(self.adds_batch)], shape].concat()
    }

    fn view(self, b: &mut Builder, image: &Image) -> Result<Value> {
        let joined = self
            .layout
            .map_or(Ok(image.sheets[0].value), |layout| image.joined(b, layout == Layout::Planar))?;
        Ok(b.reshape(joined, &self.shape(image))?)
    }
}

impl Given {
    /// How an output of `shape` is read as an image, if it has the rank of this one.
    fn picture(&self, shape: &[Expr]) -> Option<Picture> {
        let layout = self.arrangement.layout.filter(|_| shape.len() == self.rank)?;
        let channels = &shape[shape.len() - if layout == Layout::Planar { 3 } else { 1 }];
        let colour = match channels.as_const() {
            Some(1) => Colour::Grey,
            _ if *channels == self.image.channels() => self.image.format.colour,
            _ => Colour::Other,
        };
        Some(Picture {
            format: Format { colour, layout },
            has_added_batch: self.arrangement.adds_batch && shape[0] == 1,
        })
    }
}
