//! The operations. Each is one function, which composes the graph's primitives, and one row of the table here.

mod blur;
mod colour;
mod convolve;
mod edges;
mod expression;
mod geometry;
mod histogram;
mod model;
mod rank;
mod resize;
mod tone;
mod warp;

pub use model::FILE as MODEL_FILE;
use olc_ir::graph::Builder;
use serde_json::{Value as Json, json};

pub use self::colour::Levels;
use crate::document::{Kind, Listed, Misfit, Node, spelling};
use crate::error::Result;
use crate::stage::{Results, Stage};

pub struct Operation {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// Whether its stage's name stands for an image, which may be given a type, a layout and a schedule.
    pub gives_image: bool,
    pub keys: &'static [&'static dyn Listed],
    pub build: fn(&Stage, &mut Builder) -> Result<Results>,
    /// What it does, for the manual. The first sentence serves as its summary.
    pub about: &'static str,
}

const fn row(
    names: &'static [&'static str],
    keys: &'static [&'static dyn Listed],
    build: fn(&Stage, &mut Builder) -> Result<Results>,
    about: &'static str,
) -> Operation {
    let [name, aliases @ ..] = names else { panic!("an operation has a name") };
    Operation { name, aliases, gives_image: true, keys, build, about }
}

impl Operation {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    const fn of_tensors(self) -> Self {
        Self { gives_image: false, ..self }
    }
}

pub const MODEL: &str = "model";

pub const OPERATIONS: &[Operation] = &[
    row(
        &["blur", "gaussian", "gaussian-blur"],
        blur::BLUR,
        blur::blur,
        "Smooths with a Gaussian or a box. With no `sigma`, a Gaussian has OpenCV's weights for its size: \
         `[1, 2, 1] / 4` for 3, and `[1, 4, 6, 4, 1] / 16` for 5.",
    ),
    row(
        &["sharpen", "unsharp", "unsharp-mask"],
        blur::SHARPEN,
        blur::sharpen,
        "Sharpens by an unsharp mask. The result is `image + amount * (image - blurred)`, with the keys of `blur`.",
    ),
    row(
        &["convolve", "convolution", "filter"],
        convolve::KEYS,
        convolve::convolve,
        "Sums each pixel's neighbours with weights. The kernel lies on the image as it is written, with no flip, \
         as in OpenCV's `filter2D`. One that is the product of a column and a row runs as two passes.",
    ),
    row(
        &["edge-detect", "edges", "sobel"],
        edges::KEYS,
        edges::edge_detect,
        "Finds the gradient of each channel. It is not scaled, as in OpenCV. Along `x` or `y` it has a sign, so its \
         type is by default `int16` for `uint8`, and `int32` for other integers.",
    ),
    row(&["threshold"], tone::THRESHOLD, tone::threshold, "Compares each value with a threshold."),
    row(
        &["color-convert", "colour-convert", "convert-color", "convert-colour"],
        colour::KEYS,
        colour::convert,
        "Converts between grey, RGB in any order, and YUV. An alpha channel is dropped, or added as opaque. Luma \
         below 16 counts as 16 in the limited range, as in OpenCV.",
    ),
    row(
        &["resize"],
        resize::RESIZE,
        resize::resize,
        "Changes the size. Give `width`, `height` or both, or else one of `shorter`, `scale` and `size_of`. The \
         corners of the two images coincide, so pixels have their centres at halves.",
    ),
    row(&["crop"], geometry::CROP, geometry::crop, "Cuts out a rectangle, with no copy. It must lie within the image."),
    row(&["pad"], geometry::PAD, geometry::pad, "Adds a border around the image."),
    row(
        &["letterbox"],
        resize::LETTERBOX,
        resize::letterbox,
        "Resizes to fit a rectangle with no change of shape, and fills the rest. The stage also gives `NAME.scale` \
         and `NAME.offset`, each two `float32` for x and y. A point `p` of the input lies at `p * scale + offset`.",
    ),
    row(&["flip"], geometry::FLIP, geometry::flip, "Mirrors the image."),
    row(
        &["affine-warp", "warp", "warp-affine", "affine"],
        warp::KEYS,
        warp::warp,
        "Moves each pixel by an affine map. As in OpenCV's `warpAffine`, pixels have their centres at whole numbers.",
    ),
    row(&["dilate"], rank::MORPHOLOGY, rank::dilate, "Takes the greatest value in a window around each pixel."),
    row(&["erode"], rank::MORPHOLOGY, rank::erode, "Takes the least value in a window around each pixel."),
    row(&["median", "median-blur"], rank::MEDIAN, rank::median, "Takes the middle value in a window around each pixel."),
    row(
        &["histogram"],
        histogram::KEYS,
        histogram::histogram,
        "Counts the values of each channel in bins of equal width. The result is `int32`, of the shape `[bins]` for \
         grey and else `[channels, bins]`, after any frames. Values outside the range are not counted.",
    )
    .of_tensors(),
    row(
        &["look-up", "look-up-table", "lut"],
        tone::LOOK_UP,
        tone::look_up,
        "Replaces each value by that entry of a table. A value is rounded, and kept within the table. The result \
         has the type of a table that is named, and else the input's.",
    ),
    row(
        &["normalise", "normalize"],
        tone::NORMALISE,
        tone::normalise,
        "Prepares values for a model, as `(image * scale - mean) / std`. The result is `float32`, or `float64` for \
         an input of that type.",
    ),
    row(
        &["expression", "formula"],
        expression::KEYS,
        expression::expression,
        "Works out a [formula](image-formulas.md) at each pixel. The result has the widest type of the images that \
         it reads.",
    ),
    row(
        &[MODEL, "onnx"],
        model::KEYS,
        model::model,
        "Runs an [ONNX model](image-models.md), which is compiled into the same object. Each of its outputs is \
         called `NAME.OUTPUT`, and the first also `NAME`.",
    )
    .of_tensors(),
];

/// The name of an operation.
#[derive(Clone, Copy)]
pub struct OperationName;

impl Kind for OperationName {
    type Value = &'static Operation;

    fn read(&self, node: &Node) -> std::result::Result<Self::Value, Misfit> {
        let word = node.text().map_or("", |quoted| &quoted.text);
        let has_name = |operation: &&Operation| operation.names().any(|name| spelling::same(name, word));
        OPERATIONS.iter().find(has_name).ok_or_else(|| {
            let names = OPERATIONS.iter().map(|operation| operation.name);
            Misfit { help: Some(spelling::advice(word, "operations", names)), ..Misfit::of(node) }
        })
    }

    fn words(&self) -> String {
        "the name of an operation".into()
    }

    fn schema(&self) -> Json {
        let names = OPERATIONS.iter().flat_map(Operation::names);
        json!({"enum": names.collect::<Vec<_>>()})
    }
}
