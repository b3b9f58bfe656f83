//! Seeded cases of every operation, with exact results in `f64` that share no code with the front end.
//!
//! The graph interpreter runs them here, and the end-to-end tests run the same ones as compiled code.

pub mod colour;
pub mod draw;
pub mod filters;
pub mod formulas;
pub mod geometry;
pub mod picture;
pub mod resizes;
pub mod tone;

use draw::{Draw, Source};
use olc_ir::{DType, Tensor};
use picture::Picture;

/// Calls a macro with each family of cases, and how many of it bring every type together with every border.
#[macro_export]
macro_rules! families {
    ($each:ident) => {
        $each! {
            gaussian_blur: filters::gaussian_blur, 28;
            box_blur: filters::box_blur, 28;
            sharpen: filters::sharpen, 28;
            convolve: filters::convolve, 28;
            edge_detect: filters::edge_detect, 28;
            dilate_and_erode: filters::morphology, 28;
            median: filters::median, 28;
            resize: resizes::resize, 35;
            letterbox: resizes::letterbox, 14;
            affine_warp: geometry::warp, 28;
            crop: geometry::crop, 7;
            pad: geometry::pad, 28;
            flip: geometry::flip, 7;
            color_convert: colour::convert, 14;
            from_subsampled: colour::from_subsampled, 14;
            to_subsampled: colour::to_subsampled, 7;
            threshold: tone::threshold, 14;
            look_up: tone::look_up, 14;
            normalise: tone::normalise, 7;
            histogram: tone::histogram, 14;
            expression: formulas::expression, 28;
        }
    };
}

/// Tensors by the names of their ports.
pub type Feed = Vec<(String, Tensor)>;
/// A pipeline that is ready to run. It takes from a feed what it has ports for.
pub type Run = Box<dyn FnMut(&Feed) -> Result<Vec<Tensor>, String>>;
/// Makes a pipeline ready from its text, with these open dimensions pinned.
pub type Load<'a> = &'a dyn Fn(&str, &[(&str, usize)]) -> Result<Run, String>;

/// A pipeline of one stage.
pub struct Case {
    /// The keys of its stage.
    pub stage: String,
    /// The exact result for one frame.
    pub exact: Box<dyn Fn(&Picture) -> Picture>,
    pub dtype: DType,
    /// How far an integer may be from the exact value.
    pub whole_tolerance: f64,
    /// How far a float may be, beyond its roundings.
    pub float_tolerance: f64,
    /// The most that the stage multiplies a rounding of its input by.
    pub gain: f64,
    /// The least width and height that it takes.
    pub least: [usize; 2],
    pub result: Shape,
}

/// How the port of the result lays out a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// As the input, but for grey.
    Inherited,
    Interleaved,
    /// The rows of a grey picture, of which one alone has no dimension if the input is grey.
    Rows,
}

impl Case {
    pub fn new(stage: String, dtype: DType, exact: impl Fn(&Picture) -> Picture + 'static) -> Self {
        let exact = Box::new(exact);
        Self {
            stage,
            exact,
            dtype,
            whole_tolerance: 1.0,
            float_tolerance: 0.0,
            gain: 1.0,
            least: [1, 1],
            result: Shape::Inherited,
        }
    }

    /// For a result whose integers are the nearest to the exact ones.
    pub fn nearest(self) -> Self {
        Self { whole_tolerance: 0.5, ..self }
    }

    /// Its file.
    pub fn text(&self, draw: &Draw) -> String {
        format!(
            "version = 1\n[[inputs]]\n{}{}[[stages]]\n{}\n",
            draw.source.keys(),
            draw.declarations(),
            self.stage
        )
    }

    fn expected(&self, source: &Source, frames: &[Picture]) -> (Vec<usize>, Vec<f64>) {
        let results: Vec<Picture> = frames.iter().map(&self.exact).collect();
        let Picture { width, height, channels, .. } = results[0];
        let is_planar =
            self.result == Shape::Inherited && source.is_planar && (channels > 1 || source.channels == 1);
        let mut shape = match () {
            _ if self.result == Shape::Rows && source.channels == 1 => vec![width],
            _ if is_planar => vec![channels, height, width],
            _ if channels == 1 => vec![height, width],
            _ => vec![height, width, channels],
        };
        shape.splice(..0, source.frames);
        (shape, results.iter().flat_map(|picture| picture.values(is_planar)).collect())
    }

    fn compare(&self, got: &Tensor, source: &Source, frames: &[Picture]) -> Result<(), String> {
        let (shape, exact) = self.expected(source, frames);
        if (got.dtype, &got.shape) != (self.dtype, &shape) {
            return Err(format!("it gives {}{:?}, not {}{shape:?}", got.dtype, got.shape, self.dtype));
        }
        let inputs = frames.iter().flat_map(|frame| frame.values(false)).map(|value| value * self.gain);
        let greatest = inputs
            .chain(exact.iter().copied())
            .fold(source.white * self.gain, |most, value| value.abs().max(most));
        let tolerance = match self.dtype {
            DType::F32 => self.float_tolerance + greatest * 2e-6,
            DType::F64 => self.float_tolerance + greatest * 1e-12,
            _ => self.whole_tolerance,
        };
        for (position, (got, mut exact)) in got.floats().zip(exact).enumerate() {
            if self.dtype.is_integer() {
                exact = exact.clamp(self.dtype.range().0 as f64, self.dtype.range().1 as f64);
            }
            if got.is_nan() || (got - exact).abs() > tolerance {
                return Err(format!("element {position} of {shape:?} is {got}, not {exact}"));
            }
        }
        Ok(())
    }
}

/// The sizes that every pipeline with open ones is run at, before some that are drawn.
const SMALL_SIZES: [[usize; 2]; 4] = [[1, 1], [2, 1], [1, 3], [3, 2]];
const DRAWN_SIZES: usize = 2;

/// Checks one case of a family. A pinned one runs at one size, and an open one at several.
pub fn check(family: fn(&mut Draw) -> Case, number: u64, is_pinned: bool, load: Load) -> Result<(), String> {
    let mut draw = Draw::new(number);
    let case = family(&mut draw);
    let text = case.text(&draw);
    let mut sizes = SMALL_SIZES.to_vec();
    sizes.extend((0..DRAWN_SIZES).map(|_| draw.size()));
    if is_pinned {
        let position = draw.rng.usize(..2 * sizes.len()).min(sizes.len() - 1);
        sizes = vec![sizes[position]];
    }
    let step = if case.least == [2, 2] { 2 } else { 1 };
    let fitted =
        |size: [usize; 2]| [0, 1].map(|axis| size[axis].max(case.least[axis]).next_multiple_of(step));
    let pins = if is_pinned { draw.source.pins(fitted(sizes[0])) } else { Vec::new() };
    let describe = |problem: String| format!("case {number}, with {pins:?} pinned: {problem}\n{text}");
    let mut run = load(&text, &pins).map_err(describe)?;
    for size in sizes.into_iter().map(fitted) {
        let frames = draw.frames(size);
        let feed = [draw.source.feed(&frames), draw.parameters.clone()].concat();
        let outcome = run(&feed).and_then(|outputs| case.compare(&outputs[0], &draw.source, &frames));
        outcome.map_err(|problem| describe(format!("at {size:?}, {problem}")))?;
    }
    Ok(())
}

/// The numbers of the cases to check: `OLC_SEEDS`, as in `100..200`, or else the first `count`.
pub fn numbers(count: u64) -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("OLC_SEEDS") else { return 0..count };
    let (first, end) = seeds.split_once("..").expect("OLC_SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Panics with the first few of `faults`, if there are any.
pub fn report(faults: impl Iterator<Item = String>) {
    let faults: Vec<String> = faults.take(3).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
