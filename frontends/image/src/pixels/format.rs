//! What an image's channels mean, and how a port lays them out.

use olc_ir::DType;
use olc_onnx::ElemType;

use crate::document::Choice;

pub const TYPES: Choice<DType> = Choice(&[
    (DType::U8, &["uint8", "u8"]),
    (DType::U16, &["uint16", "u16"]),
    (DType::I16, &["int16", "i16"]),
    (DType::I32, &["int32", "i32"]),
    (DType::F32, &["float32", "f32", "float"]),
    (DType::F64, &["float64", "f64", "double"]),
]);

pub fn type_name(dtype: DType) -> &'static str {
    ElemType::from(dtype).name()
}

/// The value of full brightness, unless an image is said to have another.
pub fn white_of(dtype: DType) -> f64 {
    if dtype.is_float() { 1.0 } else { dtype.range().1 as f64 }
}

/// The recommendation that says how much red and blue count towards luma.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    Bt601,
    Bt709,
    Bt2020,
}

pub const STANDARDS: Choice<Standard> = Choice(&[
    (Standard::Bt601, &["bt601", "bt.601"]),
    (Standard::Bt709, &["bt709", "bt.709"]),
    (Standard::Bt2020, &["bt2020", "bt.2020"]),
]);

impl Standard {
    /// The shares of red, green and blue in luma.
    pub fn luma_weights(self) -> [f64; 3] {
        match self {
            Self::Bt601 => [0.299, 0.587, 0.114],
            Self::Bt709 => [0.2126, 0.7152, 0.0722],
            Self::Bt2020 => [0.2627, 0.678, 0.0593],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// In bytes, luma is from 16 to 235 and chroma from 16 to 240.
    Limited,
    Full,
}

pub const RANGES: Choice<Range> =
    Choice(&[(Range::Limited, &["limited", "video"]), (Range::Full, &["full", "jpeg"])]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub standard: Standard,
    pub range: Range,
}

impl Encoding {
    pub const VIDEO: Self = Self { standard: Standard::Bt601, range: Range::Limited };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    Rgb,
    Bgr,
    Rgba,
    Bgra,
    Yuv(Encoding),
    /// Channels with no names.
    Other,
}

impl Colour {
    /// What so many channels are taken to be.
    pub fn of_count(channels: Option<i64>) -> Self {
        match channels {
            Some(1) => Self::Grey,
            Some(3) => Self::Rgb,
            Some(4) => Self::Rgba,
            _ => Self::Other,
        }
    }

    /// A letter for each channel, in order.
    pub fn letters(self) -> &'static str {
        match self {
            Self::Grey => "y",
            Self::Rgb => "rgb",
            Self::Bgr => "bgr",
            Self::Rgba => "rgba",
            Self::Bgra => "bgra",
            Self::Yuv(_) => "yuv",
            Self::Other => "",
        }
    }
}

/// Each may have dimensions for frames in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `[height, width, channels]`, or for grey `[height, width]`.
    Interleaved,
    /// `[channels, height, width]`.
    Planar,
    /// `[height * 3 / 2, width]`: luma, and then rows of U and V in turn, at half its size.
    Nv12,
    /// The same shape: luma, and then all of U and all of V.
    I420,
    /// `[width]`: a list of numbers, which a stage has read as one row.
    Row,
}

pub const LAYOUTS: Choice<Layout> = Choice(&[
    (Layout::Interleaved, &["interleaved", "packed", "hwc", "nhwc"]),
    (Layout::Planar, &["planar", "chw", "nchw"]),
]);

impl Layout {
    pub fn is_subsampled(self) -> bool {
        matches!(self, Self::Nv12 | Self::I420)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub colour: Colour,
    pub layout: Layout,
}

const fn interleaved(colour: Colour) -> Format {
    Format { colour, layout: Layout::Interleaved }
}

const YUV: Colour = Colour::Yuv(Encoding::VIDEO);

/// The formats whose channels have names.
pub const COLOURS: Choice<Format> = Choice(&[
    (interleaved(Colour::Grey), &["grey", "gray", "greyscale", "grayscale"]),
    (interleaved(Colour::Rgb), &["rgb"]),
    (interleaved(Colour::Bgr), &["bgr"]),
    (interleaved(Colour::Rgba), &["rgba"]),
    (interleaved(Colour::Bgra), &["bgra"]),
    (interleaved(YUV), &["yuv", "ycbcr"]),
    (Format { colour: YUV, layout: Layout::Nv12 }, &["nv12"]),
    (Format { colour: YUV, layout: Layout::I420 }, &["i420", "yuv420p"]),
]);

impl Format {
    /// The format of a result that has another `colour`. Only planes stay as they are, and those not for grey.
    pub fn with_colour(self, colour: Colour) -> Self {
        let is_planar = self.layout == Layout::Planar && colour != Colour::Grey;
        match () {
            _ if colour == self.colour => self,
            _ if is_planar => Self { colour, layout: Layout::Planar },
            _ => interleaved(colour),
        }
    }

    /// As in `planar rgb`.
    pub fn name(self) -> String {
        let colour = match self.colour {
            Colour::Grey => "grey",
            Colour::Other => "channels",
            named => named.letters(),
        };
        match self.layout {
            Layout::Nv12 => "nv12".into(),
            Layout::I420 => "i420".into(),
            Layout::Planar => format!("planar {colour}"),
            Layout::Interleaved | Layout::Row => colour.into(),
        }
    }
}
