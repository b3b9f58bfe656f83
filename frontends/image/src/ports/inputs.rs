//! The images that a pipeline takes.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};
use olc_onnx::ImportOptions;
use serde_json::Value as Json;

use super::add_input;
use super::dimensions::{Declared, Dimension, Dimensions, Request};
use crate::description::{Pitch, PortImage};
use crate::document::{Choice, Key, Kind, Listed, Misfit, Node, Real, Table, Text, spelling};
use crate::error::{Diagnostic, Result};
use crate::limits;
use crate::pixels::{COLOURS, Colour, Encoding, Format, Image, LAYOUTS, Layout, Size, TYPES, white_of};
use crate::stage::keys::{self, RANGE, STANDARD};

/// What the cost model takes open sizes to be.
const GUESSED_WIDTH: i64 = 1920;
const GUESSED_HEIGHT: i64 = 1080;
const GUESSED_CHANNELS: i64 = 3;
const MOST_PITCH: i64 = limits::SIDE * limits::CHANNELS;

/// A format whose channels have names, or just a layout.
#[derive(Clone, Copy)]
struct AnyFormat;

impl Kind for AnyFormat {
    type Value = Format;

    fn read(&self, node: &Node) -> std::result::Result<Format, Misfit> {
        let word = node.text().map_or("", |quoted| &quoted.text);
        let unnamed = LAYOUTS.find(word).map(|layout| Format { colour: Colour::Other, layout });
        let help = || spelling::suggestion(word, COLOURS.names().chain(LAYOUTS.names()));
        COLOURS.find(word).or(unnamed).ok_or_else(|| Misfit { help: help(), ..Misfit::of(node) })
    }

    fn words(&self) -> String {
        spelling::list(COLOURS.names().chain(LAYOUTS.names()), "or")
    }

    fn schema(&self) -> Json {
        serde_json::json!({"anyOf": [COLOURS.schema(), LAYOUTS.schema()]})
    }
}

pub const NAME: Key<Text> = Key::new("name", Text("a name"), "The name of its port.").or("\"image\"");
const TYPE: Key<Choice<DType>> =
    Key::new("type", TYPES, "The type of its values.").aliases(&["dtype"]).or("\"uint8\"");
const FORMAT: Key<AnyFormat> = Key::new("format", AnyFormat, "What its channels are, or just how they lie.")
    .or_else("grey, RGB or RGBA for 1, 3 or 4 channels");
const LAYOUT: Key<Choice<Layout>> =
    Key::new("layout", LAYOUTS, "How the channels of a named format lie.").or_else("`\"interleaved\"`");
const WIDTH: Key<Dimension> = Key::new("width", Dimension(limits::SIDE), "Its columns.").or("\"open\"");
const HEIGHT: Key<Dimension> = Key::new("height", Dimension(limits::SIDE), "Its rows.").or("\"open\"");
const CHANNELS: Key<Dimension> =
    Key::new("channels", Dimension(limits::CHANNELS), "Its channels.").or_else("those of its format, or 3");
const FRAMES: Key<Dimension> =
    Key::new("frames", Dimension(limits::SIDE), "Adds a first dimension, for several images.")
        .aliases(&["batch"])
        .or_else("none");
const PITCH: Key<Dimension> =
    Key::new("pitch", Dimension(MOST_PITCH), "The values from the start of one row to that of the next.")
        .aliases(&["stride"])
        .or_else("rows have no gaps");
const WHITE: Key<Real> = keys::WHITE.or_else("the type's greatest integer, or 1.0");

pub const KEYS: &[&dyn Listed] =
    &[&NAME, &TYPE, &FORMAT, &LAYOUT, &WIDTH, &HEIGHT, &CHANNELS, &FRAMES, &PITCH, &WHITE, &STANDARD, &RANGE];

/// What a dimension of an input's tensor counts.
#[derive(Clone, Copy, PartialEq)]
enum Counts {
    Frames,
    Height,
    Width,
    Channels,
    Pitch,
}

pub struct Input {
    name: String,
    dtype: DType,
    format: Format,
    white: f64,
    /// What its tensor's dimensions count, in order.
    axes: Vec<Counts>,
    /// Each that it has, with the size that the options' shapes give it.
    sizes: Vec<(Counts, Declared, Option<i64>)>,
}

impl Input {
    pub fn read(name: &str, table: &Table, options: &ImportOptions) -> Result<Self> {
        let dtype = table.get(&TYPE)?;
        let (format, channels) = format(table)?;
        let mut sizes = vec![
            (Counts::Height, table.get(&HEIGHT)?),
            (Counts::Width, table.get(&WIDTH)?),
            (Counts::Channels, channels),
        ];
        sizes.extend(table.optional(&FRAMES)?.map(|frames| (Counts::Frames, frames)));
        sizes.extend(table.optional(&PITCH)?.map(|pitch| (Counts::Pitch, pitch)));
        if format.layout.is_subsampled() {
            let is_halved = |counts: Counts| match counts {
                Counts::Pitch => format.layout == Layout::I420,
                _ => matches!(counts, Counts::Height | Counts::Width),
            };
            for (counts, size) in sizes.iter().filter(|(counts, _)| is_halved(*counts)) {
                let key = counts.key();
                let size = size.as_fixed().unwrap_or(0);
                ensure!(
                    size % 2 == 0,
                    table.span_of(key),
                    "needs an even {} for {}, not {size}",
                    key.name,
                    format.name()
                );
            }
        }
        let row = if table.has(&PITCH) { Counts::Pitch } else { Counts::Width };
        let mut axes: Vec<Counts> = table.has(&FRAMES).then_some(Counts::Frames).into_iter().collect();
        axes.extend((format.layout == Layout::Planar).then_some(Counts::Channels));
        axes.extend([Counts::Height, row]);
        let is_packed = format.layout == Layout::Interleaved && format.colour != Colour::Grey;
        axes.extend((is_packed && row == Counts::Width).then_some(Counts::Channels));
        let white = table.optional(&WHITE)?.unwrap_or(white_of(dtype));
        let sizes = sizes.into_iter().map(|(counts, declared)| (counts, declared, None)).collect();
        let mut input = Self { name: name.into(), dtype, format, white, axes, sizes };
        let shape =
            options.input_shapes.get(name).or(options.constants.get(name).map(|given| &given.tensor.shape));
        shape.map_or(Ok(()), |shape| input.pin(shape)).map(|()| input)
    }

    /// Takes sizes from the shape of its tensor.
    fn pin(&mut self, shape: &[usize]) -> Result<()> {
        let is_subsampled = self.format.layout.is_subsampled();
        let is_rows = |counts: Counts| counts == Counts::Height && is_subsampled;
        let is_valid = |(&counts, size): (&Counts, &usize)| !is_rows(counts) || size.is_multiple_of(3);
        if shape.len() != self.axes.len() || !self.axes.iter().zip(shape).all(is_valid) {
            let name = |&counts: &Counts| if is_rows(counts) { "height * 3 / 2" } else { counts.key().name };
            let own: Vec<&str> = self.axes.iter().map(name).collect();
            return Err(Diagnostic::usage(format!(
                "has the shape [{}], and cannot be given {shape:?}",
                own.join(", ")
            )));
        }
        for (counts, _, given) in &mut self.sizes {
            let size = self
                .axes
                .iter()
                .position(|own| own == counts)
                .map(|axis| shape[axis].try_into().unwrap_or(i64::MAX));
            *given = size.map(|size: i64| if is_rows(*counts) { size / 3 * 2 } else { size });
        }
        Ok(())
    }

    fn request(&self, wanted: Counts) -> Option<Request<'_>> {
        let (_, declared, given) = self.sizes.iter().find(|(counts, ..)| *counts == wanted)?;
        let guess = match wanted {
            Counts::Frames => 1,
            Counts::Height => GUESSED_HEIGHT,
            Counts::Width => GUESSED_WIDTH,
            Counts::Channels => GUESSED_CHANNELS,
            Counts::Pitch if self.is_packed() => GUESSED_WIDTH * GUESSED_CHANNELS,
            Counts::Pitch => GUESSED_WIDTH,
        };
        let key = wanted.key();
        Some(Request { input: &self.name, role: key.name, declared, limit: key.kind.0, guess, given: *given })
    }

    /// Whether its channels lie side by side in its rows.
    fn is_packed(&self) -> bool {
        self.format.layout == Layout::Interleaved && self.format.colour != Colour::Grey
    }

    pub fn imply_sizes(&self, dimensions: &mut Dimensions) {
        self.sizes
            .iter()
            .filter_map(|(counts, ..)| self.request(*counts))
            .for_each(|request| dimensions.imply(&request));
    }

    /// Adds its ports.
    pub fn define(
        &self,
        b: &mut Builder,
        dimensions: &mut Dimensions,
        options: &ImportOptions,
    ) -> Result<(Image, PortImage)> {
        let is_subsampled = self.format.layout.is_subsampled();
        let mut size_of =
            |counts| self.request(counts).map(|request| dimensions.size(b, &request)).transpose();
        let frames = size_of(Counts::Frames)?;
        let width = size_of(Counts::Width)?.unwrap_or_default();
        let channels = size_of(Counts::Channels)?.unwrap_or_default();
        let pitch = size_of(Counts::Pitch)?;
        let request = self.request(Counts::Height).expect("an image has a height");
        let [height, rows] = match is_subsampled {
            true => dimensions.height_and_rows(b, &request)?,
            false => dimensions.size(b, &request).map(|height| [height.clone(), height])?,
        };
        let length = |counts: &Counts| match counts {
            Counts::Frames => frames.clone().unwrap_or_default(),
            Counts::Height => rows.clone(),
            Counts::Width => width.clone(),
            Counts::Channels => channels.clone(),
            Counts::Pitch => pitch.clone().unwrap_or_default(),
        };
        let tensor = add_input(b, options, &self.name, self.dtype, self.axes.iter().map(length).collect())?;
        let pitch = pitch.map(|values| self.add_pitch(b, options, values, &width, &channels)).transpose()?;
        let image = if is_subsampled {
            let whole_row =
                pitch.as_ref().map(|pitch| &pitch.values).filter(|_| self.format.layout == Layout::I420);
            self.require_even(b, Counts::Width, &width)?;
            whole_row.map_or(Ok(()), |values| self.require_even(b, Counts::Pitch, values))?;
            Image::of_subsampled(b, tensor, self.format, Size { width, height }, Some(self.white))?
        } else {
            let tensor =
                if pitch.is_some() { self.without_gaps(b, tensor, &width, &channels)? } else { tensor };
            Image::of_tensor(b, tensor, self.format, Some(self.white))?
        };
        let description = PortImage { pitch, ..PortImage::of(&image) };
        Ok((image, description))
    }

    /// An odd size that the file does not have comes from the options.
    fn require_even(&self, b: &mut Builder, counts: Counts, size: &Expr) -> Result<()> {
        let problem = format!("needs an even {} for {}", counts.key().name, self.format.name());
        b.require([-size.modulo(2)], |_| problem)
            .map_err(|error| Diagnostic::usage(format!("{error}, not {size}")))
    }

    /// Checks a pitch. The tensor's shape then lacks the width, so an open one is that of an input with no elements.
    fn add_pitch(
        &self,
        b: &mut Builder,
        options: &ImportOptions,
        values: Expr,
        width: &Expr,
        channels: &Expr,
    ) -> Result<Pitch> {
        if self.is_packed() && channels.as_const().is_none() {
            return Err(Diagnostic::unsupported(
                "cannot have both a pitch and an open number of interleaved channels",
            ));
        }
        let width_input = width.as_const().is_none().then(|| format!("{}.width", self.name));
        if let Some(name) = &width_input {
            add_input(b, options, name, DType::U8, vec![Expr::ZERO, width.clone()])?;
        }
        let row = if self.is_packed() { width * channels } else { width.clone() };
        b.require([&values - &row], |graph| {
            format!(
                "needs a pitch of at least its row's {} values, not {}",
                graph.describe(&row),
                graph.describe(&values)
            )
        })?;
        Ok(Pitch { values, width_input })
    }

    /// A view of the pixels of a tensor that has a pitch.
    fn without_gaps(&self, b: &mut Builder, tensor: Value, width: &Expr, channels: &Expr) -> Result<Value> {
        let last = b.rank(tensor) - 1;
        let mut shape = b.shape(tensor);
        shape[last] = width.clone();
        shape.extend(self.is_packed().then(|| channels.clone()));
        Ok(b.compute(&shape, |scope, index| {
            let column =
                index.get(last + 1).map_or(index[last].clone(), |channel| &index[last] * channels + channel);
            scope.read(tensor, &[&index[..last], &[column]].concat())
        })?)
    }
}

impl Counts {
    fn key(self) -> &'static Key<Dimension> {
        match self {
            Self::Frames => &FRAMES,
            Self::Height => &HEIGHT,
            Self::Width => &WIDTH,
            Self::Channels => &CHANNELS,
            Self::Pitch => &PITCH,
        }
    }
}

/// An input's format, and its channels.
fn format(table: &Table) -> Result<(Format, Declared)> {
    let said = table.optional(&FORMAT)?;
    let channels = table.optional(&CHANNELS)?;
    let mut format = said.unwrap_or(Format { colour: Colour::Other, layout: Layout::Interleaved });
    if format.layout == Layout::Interleaved && said.is_none_or(|said| said.colour != Colour::Other) {
        format.layout = table.optional(&LAYOUT)?.unwrap_or(format.layout);
    }
    if format.colour == Colour::Other {
        let channels = channels.unwrap_or(Declared::fixed(GUESSED_CHANNELS));
        // An image that is said to be interleaved keeps a dimension for its one channel.
        let count = channels
            .as_fixed()
            .filter(|&count| count > 1 || said.is_none() || format.layout == Layout::Planar);
        return Ok((Format { colour: Colour::of_count(count), ..format }, channels));
    }
    if let Colour::Yuv(video) = format.colour {
        let standard = table.optional(&STANDARD)?.unwrap_or(video.standard);
        format.colour =
            Colour::Yuv(Encoding { standard, range: table.optional(&RANGE)?.unwrap_or(video.range) });
    }
    let count = format.colour.letters().len() as i64;
    let agrees = channels.is_none_or(|channels| channels.as_fixed() == Some(count));
    ensure!(agrees, table.span_of(&CHANNELS), "is {}, which has {count} channels", format.name());
    Ok((format, Declared::fixed(count)))
}
