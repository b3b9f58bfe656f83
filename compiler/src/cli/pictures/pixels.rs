//! Makes a picture of an image that a tensor holds.

use image::{DynamicImage, ImageBuffer};
use olc_image::Colour;

use super::colour;
use super::files::FileFormat;
use super::placement::{Placement, Size};
use crate::{ElementType, Tensor};

/// An image in a tensor.
pub struct Pixels<'a> {
    pub(super) tensor: &'a Tensor,
    pub placement: Placement,
    /// The value of full brightness, if that is known.
    pub white: Option<f64>,
}

/// The values from one to another.
#[derive(Clone, Copy)]
pub struct Span {
    pub least: f64,
    pub most: f64,
}

#[derive(Clone, Copy)]
pub enum Depth {
    Eight,
    Sixteen,
}

impl Pixels<'_> {
    fn value(&self, position: usize) -> f64 {
        let number = self.tensor.number(position);
        if self.tensor.dtype().is_float() { number.float() } else { number.int() as f64 }
    }

    fn has_alpha(&self) -> bool {
        matches!(self.placement.colour, Colour::Rgba | Colour::Bgra)
    }

    /// That of its finite values, if it has any.
    pub fn span(&self) -> Option<Span> {
        let values =
            (0..self.tensor.len()).map(|position| self.value(position)).filter(|value| value.is_finite());
        values
            .map(|value| Span { least: value, most: value })
            .reduce(|a, b| Span { least: a.least.min(b.least), most: a.most.max(b.most) })
    }

    /// The first frame, with the ends of `span` as black and white.
    pub fn picture(&self, span: Span, depth: Depth) -> DynamicImage {
        let Size { width, height } = self.placement.size;
        let count =
            if self.placement.colour.letters().len() < 3 { 1 } else { 3 + usize::from(self.has_alpha()) };
        let [width, height] = [width, height].map(|side| side as u32);
        let bytes = || self.samples(span, count, |share| (share * f64::from(u8::MAX) + 0.5) as u8);
        let words = || self.samples(span, count, |share| (share * f64::from(u16::MAX) + 0.5) as u16);
        let picture = match (depth, count) {
            (Depth::Eight, 1) => ImageBuffer::from_raw(width, height, bytes()).map(DynamicImage::ImageLuma8),
            (Depth::Eight, 3) => ImageBuffer::from_raw(width, height, bytes()).map(DynamicImage::ImageRgb8),
            (Depth::Eight, _) => ImageBuffer::from_raw(width, height, bytes()).map(DynamicImage::ImageRgba8),
            (Depth::Sixteen, 1) => {
                ImageBuffer::from_raw(width, height, words()).map(DynamicImage::ImageLuma16)
            }
            (Depth::Sixteen, 3) => {
                ImageBuffer::from_raw(width, height, words()).map(DynamicImage::ImageRgb16)
            }
            (Depth::Sixteen, _) => {
                ImageBuffer::from_raw(width, height, words()).map(DynamicImage::ImageRgba16)
            }
        };
        picture.expect("there are samples for each pixel")
    }

    /// The first `count` of each pixel's red, green, blue and alpha. `sample` is given a share of white, and saturates.
    fn samples<T>(&self, span: Span, count: usize, sample: impl Fn(f64) -> T) -> Vec<T> {
        let Placement { size, channels, colour, .. } = self.placement;
        let mut samples = Vec::with_capacity(size.width * size.height * count);
        let mut values = [0.0; 4];
        for y in 0..size.height {
            for x in 0..size.width {
                for (channel, value) in values.iter_mut().enumerate().take(channels) {
                    *value = self.value(self.placement.position(x, y, channel)) - span.least;
                }
                let rgba = colour::to_rgba(colour, span.most - span.least, values);
                samples.extend(rgba[..count].iter().map(|&share| sample(share)));
            }
        }
        samples
    }

    /// The picture that a file of `format` is to hold, or why it cannot.
    pub fn for_file(&self, format: FileFormat) -> Result<DynamicImage, String> {
        let refuse = |why: String, help: &str| Err(format!("{why}\n  help: {help}"));
        let dtype = self.tensor.dtype();
        let frames: usize = self.placement.frames.iter().product();
        let is_jpeg = format == FileFormat::Jpeg;
        let as_npy = "write it to a .npy file";
        match self.white {
            _ if frames != 1 => refuse(format!("has {frames} frames, and a picture has one"), as_npy),
            _ if self.tensor.len() == 0 => refuse("has no pixels".into(), as_npy),
            _ if self.placement.colour == Colour::Other => refuse(
                format!("has {} channels, and a picture has 1, 3 or 4", self.placement.channels),
                as_npy,
            ),
            _ if is_jpeg && self.has_alpha() => {
                refuse("has an alpha channel, which JPEG cannot hold".into(), "write it to a .png file")
            }
            _ if is_jpeg && dtype == ElementType::U16 => {
                refuse("has 16 bits, and JPEG holds 8".into(), "write it to a .png file")
            }
            None => refuse(
                format!("is {dtype} with no value that stands for white"),
                "write it to a .npy file, or end with an `expression` that has a `white` or `type = \"uint8\"`",
            ),
            Some(white) => {
                let depth = if is_jpeg || dtype == ElementType::U8 { Depth::Eight } else { Depth::Sixteen };
                Ok(self.picture(Span { least: 0.0, most: white }, depth))
            }
        }
    }

    /// What a file loses of it, if that would show.
    pub fn clipping(&self) -> Option<String> {
        let white = self.white?;
        let step = white / f64::from(u8::MAX);
        let Span { least, most } =
            self.span().filter(|span| span.least < -step || span.most > white + step)?;
        let [least, most] = [least, most].map(|value| value as f32);
        Some(format!("has values from {least} to {most}, which are clipped to those from 0 to {white}"))
    }
}
