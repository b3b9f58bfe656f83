//! Draws the parts of a case that all families share: its input, its border, its type and its parameters.

use olc_ir::{DType, Tensor};
use olc_onnx::ElemType;

use super::Feed;
use super::picture::{Border, Picture};

/// Bytes have the most forms, and so come twice. Seven types and four borders meet in every way within 28 cases.
const TYPES: [DType; 7] = [DType::U8, DType::U16, DType::F32, DType::F64, DType::U8, DType::I16, DType::I32];
const BORDERS: [&str; 4] = ["repeat", "constant", "mirror", "wrap"];
/// What lies in the gaps of rows with a pitch.
const GAP: f64 = 77.0;
const GAP_LENGTH: usize = 6;

pub fn type_name(dtype: DType) -> &'static str {
    ElemType::from(dtype).name()
}

/// The input of a case.
#[derive(Clone)]
pub struct Source {
    pub dtype: DType,
    pub white: f64,
    pub format: &'static str,
    pub channels: usize,
    pub is_planar: bool,
    pub frames: Option<usize>,
    pub has_pitch: bool,
    /// Further keys of its table.
    pub more_keys: String,
}

impl Source {
    fn has_open_channels(&self) -> bool {
        self.format == "planar"
    }

    fn is_subsampled(&self) -> bool {
        ["nv12", "i420"].contains(&self.format)
    }

    pub fn keys(&self) -> String {
        let mut keys =
            format!("type = '{}'\nformat = '{}'\n{}", type_name(self.dtype), self.format, self.more_keys);
        match self.format {
            "planar" => keys += "channels = 'open'\n",
            "interleaved" => keys += &format!("channels = {}\n", self.channels),
            _ if self.is_planar => keys += "layout = 'planar'\n",
            _ => {}
        }
        keys.extend(self.frames.map(|_| "frames = 'open'\n"));
        keys.extend(self.has_pitch.then_some("pitch = 'open'\n"));
        keys
    }

    /// The values of one row.
    fn row(&self, width: usize) -> usize {
        if self.is_planar || self.is_subsampled() { width } else { width * self.channels }
    }

    pub fn pins(&self, [width, height]: [usize; 2]) -> Vec<(&'static str, usize)> {
        let mut pins = vec![("width", width), ("height", height)];
        pins.extend(self.has_open_channels().then_some(("channels", self.channels)));
        pins.extend(self.frames.map(|frames| ("frames", frames)));
        pins.extend(self.has_pitch.then_some(("pitch", self.row(width) + GAP_LENGTH)));
        pins
    }

    /// The values of one frame, with `gap` more after each row.
    fn laid_out(&self, frame: &Picture, gap: usize) -> Vec<f64> {
        let spaced = |values: Vec<f64>, row: usize, gap: usize| -> Vec<f64> {
            values.chunks(row).flat_map(|row| [row, &vec![GAP; gap]].concat()).collect()
        };
        let width = frame.width;
        if !self.is_subsampled() {
            return spaced(frame.values(self.is_planar), self.row(width), gap);
        }
        let luma = spaced(frame.values(true)[..width * frame.height].into(), width, gap);
        let chroma = Picture::new([width / 2, frame.height / 2, 2], |x, y, c| frame.at(2 * x, 2 * y, c + 1));
        match self.format {
            "nv12" => [luma, spaced(chroma.values(false), width, gap)].concat(),
            _ => [luma, spaced(chroma.values(true), width / 2, gap / 2)].concat(),
        }
    }

    pub fn feed(&self, frames: &[Picture]) -> Feed {
        let Picture { width, height, channels, .. } = frames[0];
        let gap = if self.has_pitch { GAP_LENGTH } else { 0 };
        let mut shape = match () {
            _ if self.is_subsampled() => vec![height * 3 / 2, width + gap],
            _ if self.is_planar => vec![channels, height, width + gap],
            _ if self.has_pitch || channels == 1 => vec![height, width * channels + gap],
            _ => vec![height, width, channels],
        };
        shape.splice(..0, self.frames);
        let values = frames.iter().flat_map(|frame| self.laid_out(frame, gap));
        vec![
            ("image".into(), Tensor::from_floats(self.dtype, &shape, values)),
            ("image.width".into(), Tensor::from_floats(DType::U8, &[0, width], [])),
        ]
    }
}

pub struct Draw {
    pub rng: fastrand::Rng,
    /// The number of the case.
    pub number: usize,
    pub source: Source,
    pub parameters: Feed,
    /// The longest side of its images.
    pub longest: usize,
}

impl Draw {
    pub fn new(number: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(number);
        let dtype = TYPES[number as usize % TYPES.len()];
        let formats = [
            ("grey", 1),
            ("grey", 1),
            ("rgb", 3),
            ("rgb", 3),
            ("bgra", 4),
            ("interleaved", 2),
            ("planar", 5),
        ];
        let (format, channels) = formats[rng.usize(..formats.len())];
        let source = Source {
            dtype,
            white: if dtype.is_float() { 1.0 } else { dtype.range().1 as f64 },
            format,
            channels,
            is_planar: format == "planar" || (format != "interleaved" && rng.u8(..4) == 0),
            frames: (rng.u8(..5) == 0).then_some(2),
            has_pitch: rng.u8(..5) == 0,
            more_keys: String::new(),
        };
        Self { rng, number: number as usize, source, parameters: Vec::new(), longest: 70 }
    }

    /// Gives the input a format whose channels have names.
    pub fn set_format(&mut self, format: &'static str, channels: usize) {
        self.source = Source { format, channels, ..self.source.clone() };
        self.source.is_planar &= !self.source.is_subsampled();
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// A number that an `f32` can hold.
    pub fn real(&mut self, low: f64, high: f64) -> f64 {
        f64::from((low + self.rng.f64() * (high - low)) as f32)
    }

    /// A value of `dtype`, which is often the least or the greatest.
    pub fn value_of(&mut self, dtype: DType) -> f64 {
        let (low, high) = if dtype.is_float() { (0, 1) } else { dtype.range() };
        match self.rng.u8(..8) {
            0 => low as f64,
            1 => high as f64,
            _ if dtype.is_float() => self.real(0.0, 1.0),
            _ => self.rng.i128(low..=high) as f64,
        }
    }

    /// A value of `dtype` for each channel.
    pub fn pixel(&mut self, dtype: DType) -> Vec<f64> {
        (0..self.source.channels).map(|_| self.value_of(dtype)).collect()
    }

    pub fn size(&mut self) -> [usize; 2] {
        [self.rng.usize(1..=self.longest), self.rng.usize(1..=self.longest / 3)]
    }

    pub fn frames(&mut self, [width, height]: [usize; 2]) -> Vec<Picture> {
        let Source { dtype, channels, frames, .. } = self.source;
        let frame = |_| {
            let noise = Picture::new([width, height, channels], |_, _, _| self.value_of(dtype));
            let shared = |channel: usize| if channel > 0 && self.source.is_subsampled() { !1 } else { !0 };
            noise.like(|x, y, c| noise.at(x & shared(c), y & shared(c), c))
        };
        (0..frames.unwrap_or(1)).map(frame).collect()
    }

    /// Adds a parameter, and returns its name in quotes.
    pub fn parameter(&mut self, dtype: DType, shape: &[usize], values: &[f64]) -> String {
        let name = format!("p{}", self.parameters.len());
        self.parameters.push((name.clone(), Tensor::from_floats(dtype, shape, values.iter().copied())));
        format!("'{name}'")
    }

    /// The tables of its parameters.
    pub fn declarations(&self) -> String {
        let table = |(name, tensor): &(String, Tensor)| {
            format!(
                "[[parameters]]\nname = '{name}'\ntype = '{}'\nshape = {:?}\n",
                type_name(tensor.dtype),
                tensor.shape
            )
        };
        self.parameters.iter().map(table).collect()
    }

    /// Numbers as a key's value: written out, or now and then as a parameter of `dtype`.
    pub fn numbers(&mut self, dtype: DType, shape: &[usize], values: &[f64]) -> String {
        match shape {
            _ if self.one_in(4) => self.parameter(dtype, shape, values),
            [] => format!("{:?}", values[0]),
            [_] => format!("{values:?}"),
            _ => format!("{:?}", values.chunks(shape[1]).collect::<Vec<_>>()),
        }
    }

    /// The case's border for pixels of `dtype`, and its keys.
    pub fn border_of(&mut self, dtype: DType) -> (Border, String) {
        let name = BORDERS[self.number % BORDERS.len()];
        let keys = format!("border = '{name}'\n");
        match name {
            "repeat" => (Border::Repeat, keys),
            "mirror" => (Border::Mirror, keys),
            "wrap" => (Border::Wrap, keys),
            _ => {
                let fill = self.pixel(dtype);
                let keys = format!("{keys}fill = {}\n", self.numbers(dtype, &[fill.len()], &fill));
                (Border::Constant(fill), keys)
            }
        }
    }

    pub fn border(&mut self) -> (Border, String) {
        self.border_of(self.source.dtype)
    }

    /// Now and then another type than `usual` for the result, with its key.
    pub fn result_type(&mut self, usual: DType) -> (DType, String) {
        if !self.one_in(4) {
            return (usual, String::new());
        }
        let dtype = self.pick(&TYPES);
        (dtype, format!("type = '{}'\n", type_name(dtype)))
    }
}
