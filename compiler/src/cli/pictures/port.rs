//! The inputs and outputs that hold images, and the tensors that a picture becomes for them.

use std::collections::BTreeMap;

use image::DynamicImage;
use olc_image::{Colour, Format, Layout, PortImage};
use olc_ir::graph::{self, Graph};
use olc_ir::{Atom, DType, Expr, Number, SizeRange, Sym};

use super::colour::{self, Rgba};
use super::pixels::Pixels;
use super::placement::{Placement, Size};
use crate::{ElementType, Model, Result, Tensor};

/// Those of RGB, grey and RGBA.
const CHANNEL_COUNTS: [usize; 3] = [3, 1, 4];

pub struct ImagePort<'a> {
    position: usize,
    name: &'a str,
    image: PortImage,
}

/// The image that a model's bytes hold, if their shape leaves no doubt: `[height, width]`, or else 1, 3 or 4
/// channels at just one end of those, perhaps after a batch.
fn plain(port: &graph::Port) -> Option<PortImage> {
    let (frames, sizes) = port.shape.split_at(usize::from(port.shape.len() == 4));
    let are_channels = |size: &Expr| CHANNEL_COUNTS.iter().any(|&count| *size == count as i64);
    let (colour, layout, [height, width, channels]) = match sizes {
        [height, width] => (Colour::Grey, Layout::Interleaved, [height, width, &Expr::ONE]),
        [first, _, last] if are_channels(first) == are_channels(last) => return None,
        [channels, height, width] if are_channels(channels) => {
            (Colour::Other, Layout::Planar, [height, width, channels])
        }
        [height, width, channels] => (Colour::Other, Layout::Interleaved, [height, width, channels]),
        _ => return None,
    };
    (port.code == ElementType::U8.code()).then(|| PortImage {
        dtype: DType::U8,
        format: Format { colour, layout },
        frames: frames.into(),
        width: width.clone(),
        height: height.clone(),
        channels: channels.clone(),
        white: Some(u8::MAX.into()),
        pitch: None,
    })
}

fn value_of(size: &Expr, mut symbol: impl FnMut(Sym) -> i64) -> i64 {
    size.evaluate(&mut |atom| if let Atom::Sym(sym) = atom { symbol(*sym) } else { 0 })
}

/// The values that a size of an input may have. It grows with its symbol.
fn allowed(size: &Expr) -> SizeRange {
    let has_most = size.symbols().iter().all(|sym| sym.range.most().is_some());
    let most = if has_most { value_of(size, |sym| sym.range.nearest(i64::MAX)) } else { i64::MAX };
    SizeRange::around(value_of(size, |sym| sym.range.least()), most)
}

/// Reads a picture of 8 or 16 bits.
fn reader(picture: &DynamicImage) -> impl Fn(usize, usize) -> Rgba {
    let channels = usize::from(picture.color().channel_count());
    let is_deep = usize::from(picture.color().bytes_per_pixel()) > channels;
    let width = picture.width() as usize;
    let bytes = picture.as_bytes();
    move |x, y| {
        let sample = |channel: usize| {
            let at = (y * width + x) * channels + channel;
            match is_deep {
                true => {
                    f64::from(u16::from_ne_bytes([bytes[2 * at], bytes[2 * at + 1]])) / f64::from(u16::MAX)
                }
                false => f64::from(bytes[at]) / f64::from(u8::MAX),
            }
        };
        let alpha = if channels.is_multiple_of(2) { sample(channels - 1) } else { 1.0 };
        if channels < 3 {
            [sample(0), sample(0), sample(0), alpha]
        } else {
            [sample(0), sample(1), sample(2), alpha]
        }
    }
}

impl<'a> ImagePort<'a> {
    pub fn input(model: &'a Model, position: usize) -> Option<Self> {
        let port = &model.graph.inputs[position];
        let image = match &model.pipeline {
            Some(pipeline) => pipeline.inputs[position].image.clone(),
            None => plain(port),
        };
        Some(Self { position, name: &port.name, image: image? })
    }

    pub fn output(model: &'a Model, position: usize) -> Option<Self> {
        let port = &model.graph.outputs[position];
        let described = model.pipeline.as_ref().and_then(|pipeline| pipeline.outputs[position].image.clone());
        Some(Self { position, name: &port.name, image: described.or_else(|| plain(port))? })
    }

    /// The image in the tensor that this output gave.
    pub fn pixels<'t>(&self, tensor: &'t Tensor) -> Pixels<'t> {
        let format = self.image.format;
        let (frames, sizes) = tensor.shape().split_at(self.image.frames.len());
        let [height, width, channels] = match format.layout {
            Layout::Planar => [sizes[1], sizes[2], sizes[0]],
            Layout::Nv12 | Layout::I420 => [sizes[0] / 3 * 2, sizes[1], 3],
            Layout::Interleaved | Layout::Row => [sizes[0], sizes[1], sizes.get(2).copied().unwrap_or(1)],
        };
        let placement = Placement::new(Size { width, height }, frames.into(), channels, format);
        Pixels { tensor, placement, white: self.image.white }
    }

    /// How this input holds a picture of `size` as its one frame, with its own `channels` if it may.
    pub fn fit(&self, size: Size, channels: usize) -> Result<Placement, String> {
        let PortImage { frames, width, height, .. } = &self.image;
        if let Some(count) = frames.iter().map(allowed).find(|count| !count.contains(1)) {
            let name = self.name;
            return Err(format!(
                "a picture is one frame, but input \"{name}\" takes at least {}",
                count.least()
            ));
        }
        if !allowed(width).contains(size.width as i64) || !allowed(height).contains(size.height as i64) {
            let words =
                |side: &Expr| side.as_const().map_or_else(|| allowed(side).in_words(), |n| n.to_string());
            let wanted = match width.as_const().and(height.as_const()) {
                Some(_) => format!("{} by {}", words(width), words(height)),
                None => format!("a width that is {} and a height that is {}", words(width), words(height)),
            };
            return Err(format!(
                "the picture is {size}, but input \"{}\" takes {wanted}\n  \
                 help: resize the picture, or leave the input's sizes open",
                self.name
            ));
        }
        self.place(size, vec![1; frames.len()], channels)
    }

    /// How this input holds a picture where its open dimensions have these `sizes`, if it can.
    pub fn stand_in(&self, graph: &Graph, sizes: &BTreeMap<String, usize>) -> Option<Placement> {
        let value = |size: &Expr| value_of(size, |sym| sizes[&graph.describe(&sym.into())] as i64) as usize;
        let channels = value(&self.image.channels);
        let width = value(&self.image.width).min(self.widest(channels).unwrap_or(usize::MAX));
        let size = Size { width, height: value(&self.image.height) };
        self.place(size, self.image.frames.iter().map(value).collect(), channels).ok()
    }

    /// The most pixels in a row that its pitch allows.
    fn widest(&self, channels: usize) -> Option<usize> {
        let values = allowed(&self.image.pitch.as_ref()?.values).most()? as usize;
        let pixels = match self.image.format.layout {
            Layout::Interleaved => values / channels,
            Layout::Nv12 | Layout::I420 => values / 2 * 2,
            Layout::Planar | Layout::Row => values,
        };
        Some(pixels).filter(|&pixels| pixels > 0)
    }

    fn place(&self, size: Size, frames: Vec<usize>, channels: usize) -> Result<Placement, String> {
        let PortImage { format, pitch, .. } = &self.image;
        let name = self.name;
        let is_subsampled = format.layout.is_subsampled();
        if is_subsampled && !(size.width.is_multiple_of(2) && size.height.is_multiple_of(2)) {
            let format = format.name();
            return Err(format!(
                "the picture is {size}, but input \"{name}\" is {format}, whose sizes must be even"
            ));
        }
        let counts = allowed(&self.image.channels);
        let fits = |count: &usize| CHANNEL_COUNTS.contains(count) && counts.contains(*count as i64);
        let channels = [channels].into_iter().chain(CHANNEL_COUNTS).find(fits).ok_or_else(|| {
            format!("a picture has 1, 3 or 4 channels, but input \"{name}\" takes {}", counts.least())
        })?;
        let mut placement = Placement::new(size, frames, channels, *format);
        if let Some(pitches) = pitch.as_ref().map(|pitch| allowed(&pitch.values)) {
            let row = placement.pitch;
            let least = (pitches.least() as usize).next_multiple_of(if format.layout == Layout::I420 {
                2
            } else {
                1
            });
            placement.pitch = pitches.nearest(row.max(least) as i64) as usize;
            if placement.pitch < row {
                return Err(format!(
                    "the picture is {size}, with {row} values in a row, but input \"{name}\" has a pitch of at most {}",
                    placement.pitch
                ));
            }
        }
        Ok(placement)
    }

    fn shape(&self, placement: &Placement) -> Vec<usize> {
        let Placement { size, channels, pitch, .. } = *placement;
        let is_flat = self.image.pitch.is_some() || self.image.format.colour == Colour::Grey;
        let frame = match placement.layout {
            Layout::Planar => vec![channels, size.height, pitch],
            Layout::Nv12 | Layout::I420 => vec![size.height / 2 * 3, pitch],
            _ if is_flat => vec![size.height, pitch],
            _ => vec![size.height, size.width, channels],
        };
        [placement.frames.clone(), frame].concat()
    }

    /// What `picture` gives `model`, by the positions of its inputs: this one, and any that carries its width.
    pub fn tensors(
        &self,
        model: &Model,
        picture: &DynamicImage,
        placement: &Placement,
    ) -> Result<Vec<(usize, Tensor)>> {
        let frames: usize = placement.frames.iter().product();
        let image = Tensor::filled(model.inputs()[self.position].dtype, &self.shape(placement), |bytes| {
            let frame_bytes = bytes.len() / frames;
            self.write_frame(picture, placement, bytes);
            (1..frames).for_each(|frame| bytes.copy_within(..frame_bytes, frame * frame_bytes));
        })?;
        let mut tensors = vec![(self.position, image)];
        let width_input = self.image.pitch.as_ref().and_then(|pitch| pitch.width_input.as_ref());
        if let Some(position) = model.inputs().iter().position(|port| Some(&port.name) == width_input) {
            tensors.push((position, Tensor::new::<u8>(&[0, placement.size.width], &[])?));
        }
        Ok(tensors)
    }

    fn write_frame(&self, picture: &DynamicImage, placement: &Placement, bytes: &mut [u8]) {
        let dtype = self.image.dtype;
        let white = self.image.white.expect("an input has a white");
        let value_bytes = dtype.bytes();
        let most = (!dtype.is_float()).then(|| dtype.range().1 as i64);
        let mut write = |position: usize, value: f64| {
            let number = most
                .map_or(Number::from_float(value), |most| Number::from_int(((value + 0.5) as i64).min(most)));
            let word = number.encode(dtype).to_le_bytes();
            bytes[position * value_bytes..][..value_bytes].copy_from_slice(&word[..value_bytes]);
        };
        let read = reader(picture);
        let values = |x: usize, y: usize| colour::to_values(placement.colour, white, read(x, y));
        let Size { width, height } = placement.size;
        let whole = if placement.layout.is_subsampled() { 1 } else { placement.channels };
        for y in 0..height {
            for x in 0..width {
                for (channel, &value) in values(x, y)[..whole].iter().enumerate() {
                    write(placement.position(x, y, channel), value);
                }
                if whole < placement.channels && x.is_multiple_of(2) && y.is_multiple_of(2) {
                    let square = [values(x, y), values(x + 1, y), values(x, y + 1), values(x + 1, y + 1)];
                    for channel in whole..placement.channels {
                        let sum: f64 = square.iter().map(|pixel| pixel[channel]).sum();
                        write(placement.position(x, y, channel), sum / square.len() as f64);
                    }
                }
            }
        }
    }
}
