//! Conversions between colour spaces. Each channel of the result is one plain map of the source.

use olc_ir::graph::{Builder, Scope, Term};
use olc_ir::{DType, Expr};

use crate::arithmetic::{Amount, BEFORE_ROUNDING, Bounds, Calculator, Weighted, real_type};
use crate::document::{Choice, Key, Listed};
use crate::error::{Diagnostic, Result};
use crate::pixels::{COLOURS, Colour, Encoding, Format, Image, Point, Range};
use crate::stage::keys::{RANGE, STANDARD};
use crate::stage::{Results, Stage};

const TO: Key<Choice<Format>> = Key::new("to", COLOURS, "The format of the result.").aliases(&["format"]);
const FROM: Key<Choice<Format>> =
    Key::new("source_format", COLOURS, "What the input's channels are.").or_else("what they are known to be");

pub const KEYS: &[&dyn Listed] = &[&TO, &FROM, &STANDARD, &RANGE];

/// A channel of the source, less an offset.
#[derive(Clone, Copy)]
struct Operand {
    channel: usize,
    offset: f64,
    /// Whether a value below the offset counts as that.
    has_floor: bool,
}

/// How one channel of the result is made.
enum Recipe {
    Copy(usize),
    Constant(f64),
    Mix { operands: [Operand; 3], weights: [f64; 3], offset: f64, limit: Option<f64> },
}

/// The codes of YUV for an image with a given white.
pub struct Levels {
    pub black: f64,
    /// From black to white.
    pub luma: f64,
    /// The chroma of grey.
    pub neutral: f64,
    /// From the least chroma to the greatest.
    pub chroma: f64,
}

impl Levels {
    pub fn new(range: Range, white: f64) -> Self {
        // More bits add to the end of a byte's codes, and so do not quite reach white.
        let has_more_bits = white >= 255.0 && (white + 1.0).log2().fract() == 0.0;
        let step = if has_more_bits { (white + 1.0) / 256.0 } else { white / 255.0 };
        match range {
            Range::Limited => {
                Self { black: 16.0 * step, luma: 219.0 * step, neutral: 128.0 * step, chroma: 224.0 * step }
            }
            Range::Full => Self { black: 0.0, luma: white, neutral: 128.0 * step, chroma: white },
        }
    }
}

pub fn convert(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source(b)?;
    let dtype = stage.result_type(image.dtype())?;
    let wanted = stage.table.get(&TO)?;
    let from = source_colour(stage, b, &image)?;
    let is_yuv = |colour: Colour| matches!(colour, Colour::Yuv(_));
    let mut encoding = if let Colour::Yuv(own) = from { own } else { Encoding::VIDEO };
    let crosses = is_yuv(from) != is_yuv(wanted.colour);
    if crosses || (wanted.colour == Colour::Grey && from != Colour::Grey) {
        encoding.standard = stage.table.optional(&STANDARD)?.unwrap_or(encoding.standard);
    }
    if crosses {
        encoding.range = stage.table.optional(&RANGE)?.unwrap_or(encoding.range);
    }
    let to = if is_yuv(wanted.colour) { Colour::Yuv(encoding) } else { wanted.colour };
    let format = match wanted.layout.is_subsampled() || image.format.layout.is_subsampled() {
        true => Format { colour: to, ..wanted },
        false => image.format.with_colour(to),
    };
    if from.letters() == to.letters() && (to != Colour::Grey || !image.is_packed()) {
        return Ok(Image { format, ..image }.into());
    }
    let plane = |(channel, letter): (usize, char)| {
        let recipe = match (from, to) {
            (Colour::Yuv(_), _) if letter != 'a' => decoding(letter, encoding, image.white()?),
            (_, Colour::Yuv(_)) => encoding_of(letter, from, encoding, image.white()?),
            _ => match from.letters().find(letter) {
                Some(channel) => Recipe::Copy(channel),
                None if letter == 'a' => Recipe::Constant(image.white()?),
                None if from == Colour::Grey => Recipe::Copy(0),
                None => Recipe::Mix {
                    operands: rgb_of(from),
                    weights: encoding.standard.luma_weights(),
                    offset: 0.0,
                    limit: None,
                },
            },
        };
        image.grid().plane(channel).compute(b, |scope, at| recipe.element(scope, &image, at, dtype))
    };
    let sheets = to.letters().chars().enumerate().map(plane).collect::<Result<_>>()?;
    Ok(Image { sheets, format, white: image.white }.into())
}

fn source_colour(stage: &Stage, b: &mut Builder, image: &Image) -> Result<Colour> {
    let known = image.format.colour;
    let said = stage
        .table
        .optional(&FROM)?
        .map(|format| format.colour)
        .filter(|said| said.letters() != known.letters());
    let colour = said.unwrap_or(known);
    if colour == Colour::Other {
        return Err(Diagnostic::invalid(format!(
            "cannot tell what the channels are of {}",
            image.describe(&b.graph)
        ))
        .help("say so, as in `source_format = \"rgb\"`"));
    }
    b.require_equal(&image.channels(), &Expr::from(colour.letters().len()), |graph| {
        format!("cannot take {} for {}", image.describe(graph), image.format.with_colour(colour).name())
    })
    .map_err(|error| Diagnostic::from(error).at(stage.table.span_of(&FROM)))?;
    Ok(colour)
}

/// Red, green and blue, which in grey are one channel.
fn rgb_of(colour: Colour) -> [Operand; 3] {
    ['r', 'g', 'b'].map(|letter| Operand {
        channel: colour.letters().find(letter).unwrap_or(0),
        offset: 0.0,
        has_floor: false,
    })
}

/// Red, green, blue or grey, from YUV.
fn decoding(letter: char, encoding: Encoding, white: f64) -> Recipe {
    let [red, green, blue] = encoding.standard.luma_weights();
    let levels = Levels::new(encoding.range, white);
    let [u, v] = match letter {
        'r' => [0.0, 2.0 * (1.0 - red)],
        'g' => [-2.0 * blue * (1.0 - blue) / green, -2.0 * red * (1.0 - red) / green],
        'b' => [2.0 * (1.0 - blue), 0.0],
        _ => [0.0, 0.0],
    };
    let chroma = |channel: usize| Operand { channel, offset: levels.neutral, has_floor: false };
    Recipe::Mix {
        operands: [Operand { channel: 0, offset: levels.black, has_floor: true }, chroma(1), chroma(2)],
        weights: [white / levels.luma, u * white / levels.chroma, v * white / levels.chroma],
        offset: 0.0,
        limit: Some(white),
    }
}

/// Y, U or V.
fn encoding_of(letter: char, from: Colour, encoding: Encoding, white: f64) -> Recipe {
    let luma = encoding.standard.luma_weights();
    let levels = Levels::new(encoding.range, white);
    let difference = |own: usize| {
        [0, 1, 2].map(|n| (f64::from(n == own) - luma[n]) / (2.0 * (1.0 - luma[own])) * levels.chroma / white)
    };
    let (weights, offset) = match letter {
        'y' => (luma.map(|weight| weight * levels.luma / white), levels.black),
        'u' => (difference(2), levels.neutral),
        _ => (difference(0), levels.neutral),
    };
    Recipe::Mix { operands: rgb_of(from), weights, offset, limit: Some(white) }
}

impl Recipe {
    fn element<'a>(&self, scope: Scope<'a>, image: &Image, at: &Point, dtype: DType) -> Term<'a> {
        let calculator = Calculator { scope, real: real_type([image.dtype(), dtype]) };
        let read = |channel: usize| image.read(scope, &Point { channel: channel.into(), ..at.clone() });
        match *self {
            Self::Copy(channel) if dtype == image.dtype() => read(channel),
            Self::Copy(channel) => calculator.of(read(channel)).store(dtype),
            Self::Constant(value) => calculator.constant(value).store(dtype),
            Self::Mix { operands, weights, offset, limit } => {
                let terms = operands.map(|operand| read(operand.channel));
                let sum = mix(calculator, terms, operands, weights, dtype);
                let sum = if offset == 0.0 { sum } else { sum + sum.like(offset) };
                // Where the limit is the type's own, rounding to that is enough.
                let is_implied = |&limit: &f64| dtype.is_unsigned() && limit == dtype.range().1 as f64;
                limit
                    .filter(|limit| !is_implied(limit))
                    .map_or(sum, |limit| sum.clamp(0.0, limit))
                    .store(dtype)
            }
        }
    }
}

/// The weighted sum of three operands. From bytes to integers it is in fixed point.
fn mix<'a>(
    calculator: Calculator<'a>,
    terms: [Term<'a>; 3],
    operands: [Operand; 3],
    weights: [f64; 3],
    dtype: DType,
) -> Amount<'a> {
    let is_whole = operands.iter().all(|operand| operand.offset.fract() == 0.0 && operand.offset <= 255.0);
    let lowest = operands.iter().map(|operand| -operand.offset as i64).min().unwrap_or(0);
    let fixed = (terms[0].dtype() == DType::U8 && dtype.is_integer() && is_whole)
        .then(|| Weighted::fixed(&weights, Bounds::whole(lowest, u8::MAX.into())))
        .flatten()
        .filter(|fixed| fixed.error <= BEFORE_ROUNDING);
    let weighted = fixed.unwrap_or_else(|| Weighted::float(&weights, calculator.real));
    let sum = weighted.sum(calculator.scope, |position| {
        let Operand { offset, has_floor, .. } = operands[position];
        let value = terms[position].cast(weighted.arithmetic.dtype()) - offset;
        if has_floor { value.max(0) } else { value }
    });
    calculator.within(sum, weighted.arithmetic.bounds())
}
