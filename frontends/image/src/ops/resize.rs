//! Resizing, as olc does it or as a library does, and the letterbox.

use olc_ir::graph::{Builder, Value};
use olc_ir::{DType, Expr};

use crate::arithmetic::Ratio;
use crate::document::{Choice, Flag, Key, Listed, Numbers, Real, Text, Whole};
use crate::error::{Diagnostic, Result};
use crate::pixels::{Border, Colour, Image, Size};
use crate::resample::{Clipping, Curve, Interpolation, Nearest, Sampling, nearest};
use crate::stage::keys::{FILL, SIDE};
use crate::stage::{Item, Results, Stage, Tensor};

/// The slope of Keys' cubic that is exact for parabolas, which Pillow has.
const CATMULL_ROM: f64 = -0.5;
/// That of OpenCV, and of PyTorch without antialiasing.
const SHARPER: f64 = -0.75;
/// What a scale that is no simple fraction is rounded to a multiple of.
const SCALE_STEPS: i64 = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Nearest,
    Bilinear,
    Bicubic,
    Area,
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Pillow,
    OpenCv,
    Torchvision,
}

const METHODS: Choice<Method> = Choice(&[
    (Method::Nearest, &["nearest"]),
    (Method::Bilinear, &["bilinear", "linear"]),
    (Method::Bicubic, &["bicubic", "cubic"]),
    (Method::Area, &["area", "box"]),
]);
const LIBRARIES: Choice<Library> = Choice(&[
    (Library::Pillow, &["pillow", "pil"]),
    (Library::OpenCv, &["opencv", "cv2"]),
    (Library::Torchvision, &["torchvision", "pytorch", "torch"]),
]);

const METHOD: Key<Choice<Method>> = Key::new("method", METHODS, "How a pixel is made of the old ones.")
    .aliases(&["interpolation", "filter"])
    .or("\"bilinear\"");
const ANTIALIAS: Key<Flag> =
    Key::new("antialias", Flag, "Widens a bilinear or bicubic filter by as much as the image shrinks.")
        .aliases(&["antialiasing"])
        .or_else("`false`, or the library's");
const LIKE: Key<Choice<Library>> =
    Key::new("like", LIBRARIES, "The [library](images.md#resizing-like-a-library) whose results to match.")
        .or_else("none");
const SLOPE: Key<Real> =
    Key::new("cubic", Real { least: -1.0, most: 0.0 }, "The constant `a` of the bicubic filter.")
        .or_else("-0.5, or the library's");

const WIDTH: Key<Whole> =
    Key::new("width", SIDE, "The new width.").or_else("the nearest that keeps the shape");
const HEIGHT: Key<Whole> =
    Key::new("height", SIDE, "The new height.").or_else("the nearest that keeps the shape");
const SHORTER: Key<Whole> = Key::new(
    "shorter",
    SIDE,
    "The new length of the shorter side. The other is rounded down, as by torchvision.",
)
.or_else("none");
const SCALE: Key<Real> = Key::new(
    "scale",
    Real { least: 0.0001, most: 100.0 },
    "What both sides are multiplied by, before they are rounded.",
)
.or_else("none");
const SIZE_OF: Key<Text> =
    Key::new("size_of", Text("a name"), "An image whose size it takes.").or_else("none");

pub const RESIZE: &[&dyn Listed] =
    &[&WIDTH, &HEIGHT, &SHORTER, &SCALE, &SIZE_OF, &METHOD, &ANTIALIAS, &LIKE, &SLOPE];

pub fn resize(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let size = new_size(stage, b, image.size())?.settled(b)?;
    Ok(resample(stage, b, &image, &size)?.into())
}

/// The whole number that is nearest to `side * new / old`, and at least 1.
fn in_proportion(side: &Expr, new: i64, old: &Expr) -> Expr {
    (side * (2 * new) + old).div_floor(old * 2).at_least(1)
}

fn new_size(stage: &Stage, b: &mut Builder, old: &Size) -> Result<Size> {
    let table = stage.table;
    let Size { width, height } = old;
    table.at_most_one(&[&WIDTH, &SHORTER, &SCALE, &SIZE_OF])?;
    table.at_most_one(&[&HEIGHT, &SHORTER, &SCALE, &SIZE_OF])?;
    if let Some(name) = table.optional(&SIZE_OF)? {
        return Ok(stage.look_up(&name)?.item.image(b)?.size().clone());
    }
    if let Some(shorter) = table.optional(&SHORTER)? {
        let side = |own: &Expr, other: &Expr| (own * shorter).div_floor(other).at_least(shorter);
        return Ok(Size::new(side(width, height), side(height, width)));
    }
    if let Some(scale) = table.optional(&SCALE)? {
        let near = Ratio { numerator: (scale * SCALE_STEPS as f64).round() as i64, denominator: SCALE_STEPS };
        let Ratio { numerator, denominator } = Ratio::of(scale).unwrap_or(near);
        let side = |side: &Expr| in_proportion(side, numerator, &denominator.into());
        return Ok(Size::new(side(width), side(height)));
    }
    match (table.optional(&WIDTH)?, table.optional(&HEIGHT)?) {
        (Some(new_width), Some(new_height)) => Ok(Size::new(new_width, new_height)),
        (Some(new), None) => Ok(Size::new(new, in_proportion(height, new, width))),
        (None, Some(new)) => Ok(Size::new(in_proportion(width, new, height), new)),
        (None, None) => Err(Diagnostic::invalid("needs a new size")
            .help("give it a `width` and a `height`, or one of those, `shorter`, `scale` or `size_of`")),
    }
}

/// `image` at another size, by the stage's method.
fn resample(stage: &Stage, b: &mut Builder, image: &Image, size: &Size) -> Result<Image> {
    let table = stage.table;
    let dtype = stage.result_type(image.dtype())?;
    let method = table.get(&METHOD)?;
    let library = table.optional(&LIKE)?;
    let lacks = |key: &dyn Listed, what: &str| {
        let library = library.map_or("olc", |library| LIBRARIES.name(library));
        Diagnostic::unsupported(format!("cannot resize like {library} {what}")).at(table.span_of(key))
    };
    let antialias = table.optional(&ANTIALIAS)?;
    if method == Method::Nearest {
        ensure!(antialias != Some(true), table.span_of(&ANTIALIAS), "cannot antialias the nearest pixel");
        let rule = match library {
            None => Nearest::Centre,
            Some(Library::Pillow) if image.dtype() == DType::U16 => Nearest::PillowProduct,
            Some(Library::Pillow) => Nearest::PillowSum,
            Some(Library::OpenCv) => Nearest::OpenCv,
            Some(Library::Torchvision) => Nearest::Torch,
        };
        return nearest(b, image, size, rule)?.convert(b, dtype);
    }
    if library == Some(Library::Pillow) && matches!(image.format.colour, Colour::Rgba | Colour::Bgra) {
        return Err(lacks(&LIKE, "with an alpha channel, by which it multiplies the colours")
            .help("convert to \"rgb\" first"));
    }
    let antialias = antialias.unwrap_or(matches!(library, Some(Library::Pillow | Library::Torchvision)));
    let curve = match (method, library) {
        (Method::Bicubic, None) => Curve::Cubic(table.optional(&SLOPE)?.unwrap_or(CATMULL_ROM)),
        (Method::Bicubic, Some(_)) => Curve::Cubic(if antialias { CATMULL_ROM } else { SHARPER }),
        _ => Curve::Linear,
    };
    let sampling = match (method, library, antialias) {
        (Method::Area, None, _) => Sampling::Area,
        (Method::Area, Some(Library::Pillow), _) => Sampling::PillowBox,
        (Method::Area, Some(Library::OpenCv), _) => Sampling::OpenCvArea,
        (Method::Area, Some(Library::Torchvision), _) => {
            return Err(lacks(&METHOD, "by area, which it does not offer"));
        }
        (_, Some(Library::Pillow), false) => {
            return Err(lacks(&ANTIALIAS, "without antialiasing, which it always does"));
        }
        (_, Some(Library::OpenCv), true) => {
            return Err(lacks(&ANTIALIAS, "with antialiasing, which it does not offer")
                .help("its way is `method = \"area\"`"));
        }
        (.., true) => Sampling::Antialiased(curve),
        (.., false) => Sampling::Point(curve),
    };
    // Only a cubic overshoots, and so shows that a library keeps its first pass in the image's own type.
    let clipping = match (method, library) {
        (Method::Bicubic, Some(Library::Pillow)) => Clipping::AsPillow,
        (Method::Bicubic, Some(Library::Torchvision)) if image.dtype() == DType::U8 => Clipping::Rows,
        _ => Clipping::Neither,
    };
    Interpolation { sampling, imitates: library.is_some(), clipping }.resize(b, image, size, dtype)
}

const BOX_WIDTH: Key<Whole> = Key::new("width", SIDE, "The width of the result.");
const BOX_HEIGHT: Key<Whole> = Key::new("height", SIDE, "Its height.");
const IS_CENTRED: Key<Choice<bool>> = Key::new(
    "align",
    Choice(&[(true, &["centre", "center"]), (false, &["top-left"])]),
    "Where the image lies. Its size is rounded to the nearest, and a margin on the left or above is rounded down.",
)
.or("\"centre\"");
const BARS: Key<Numbers> = Key { about: "The pixel around the image.", ..FILL };

pub const LETTERBOX: &[&dyn Listed] =
    &[&BOX_WIDTH, &BOX_HEIGHT, &BARS, &IS_CENTRED, &METHOD, &ANTIALIAS, &LIKE, &SLOPE];

pub fn letterbox(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let width = stage.table.get(&BOX_WIDTH)?;
    let height = stage.table.get(&BOX_HEIGHT)?;
    let old = image.size();
    let inner = Size::new(
        in_proportion(&old.width, height, &old.height).at_most(width),
        in_proportion(&old.height, width, &old.width).at_most(height),
    )
    .settled(b)?;
    let resized = resample(stage, b, &image, &inner)?;
    let is_centred = stage.table.get(&IS_CENTRED)?;
    let margin = |whole: i64, part: &Expr| if is_centred { (-part + whole).div_floor(2) } else { Expr::ZERO };
    let left = margin(width, &inner.width);
    let top = margin(height, &inner.height);
    let bars = Border::Constant(stage.pixel(b, &BARS, &image.channels(), resized.dtype())?);
    let size = Size::new(width, height);
    let boxed = resized.remake(b, &size, |scope, sheet, at| {
        bars.read(scope, sheet, &at.moved_to(&at.x - &left, &at.y - &top), &size)
    })?;
    let scale = ratios(b, [[&inner.width, &old.width], [&inner.height, &old.height]])?;
    let offset = ratios(b, [[&left, &Expr::ONE], [&top, &Expr::ONE]])?;
    let parts = [("scale", scale), ("offset", offset)]
        .map(|(name, value)| (name.into(), Item::Tensor(Tensor::new(b, value))));
    Ok(Results { main: Item::Image(boxed), parts: parts.into() })
}

/// Two quotients of sizes, as a vector of `f32`.
fn ratios(b: &mut Builder, pairs: [[&Expr; 2]; 2]) -> Result<Value> {
    Ok(b.compute(&[2.into()], |scope, index| {
        let [x, y] = pairs
            .map(|[above, below]| scope.index(above).cast(DType::F32) / scope.index(below).cast(DType::F32));
        scope.when(vec![-&index[0]], x, y)
    })?)
}
