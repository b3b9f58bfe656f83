//! A formula at each pixel, or one for each channel.

use olc_ir::graph::{Builder, Graph};
use olc_ir::{DType, Expr, Ranges};

use crate::arithmetic::{Calculator, real_type};
use crate::document::{Choice, Key, Listed, Real, Texts};
use crate::error::{Diagnostic, Result};
use crate::formula::{Formula, Place, Reader, Source};
use crate::limits;
use crate::pixels::{Border, COLOURS, Channels, Colour, Format, Grid, Image, Sheet, Size, white_of};
use crate::stage::keys::{self, BORDER, FILL, INPUT};
use crate::stage::{Results, Stage};

const FORMULA: Key<Texts> =
    Key::new("formula", Texts, "One formula for all channels, or a list with one for each.").aliases(&[
        "expression",
        "expr",
        "formulas",
    ]);
const FORMAT: Key<Choice<Format>> = Key::new("format", COLOURS, "What the result's channels are.")
    .or_else("those of an image that it reads with as many, or else grey, RGB or RGBA");
const WHITE: Key<Real> = keys::WHITE.or_else("that of an image that it reads with the result's type");

pub const KEYS: &[&dyn Listed] = &[&FORMULA, &FORMAT, &WHITE, &BORDER, &FILL];

pub fn expression(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let table = stage.table;
    let texts = table.get(&FORMULA)?;
    ensure!(
        texts.len() <= limits::PLANES,
        table.span_of(&FORMULA),
        "has {} formulas, and the limit is {}",
        texts.len(),
        limits::PLANES
    );
    let inputs = table.optional(&INPUT)?.unwrap_or_default();
    let mut reader = Reader::new(stage, inputs.first().cloned().unwrap_or_else(|| stage.previous()));
    for name in &inputs {
        reader.source(b, stage.look_up(name)?, name.span)?;
    }
    let formulas = texts.iter().map(|text| reader.read(b, text)).collect::<Result<Vec<_>>>()?;
    if reader.sources.is_empty() {
        reader.source(b, stage.look_up(&stage.previous())?, table.span)?;
    }
    let sources = &reader.sources;
    let leader = sources.iter().find(|source| source.is_aligned && inputs.is_empty()).unwrap_or(&sources[0]);
    let frames = common_frames(b, sources)?;
    let size = common_size(b, sources, leader)?;
    let channels = common_channels(b, &reader, leader, formulas.len())?;
    let dtype = stage.result_type(widest(sources))?;
    let border = |source: &Source| {
        if source.uses_border { stage.border(b, &BORDER, &source.image) } else { Ok(Border::Repeat) }
    };
    let borders = sources.iter().map(border).collect::<Result<Vec<_>>>()?;
    let place =
        Place { sources, borders: &borders, size: &size, channels: &channels, longest: longest(b, &size) };
    let real = real_type(sources.iter().map(|source| source.image.dtype()).chain([dtype]));
    let format = format(stage, b, sources, leader, &channels)?;
    let treats_channels_alike = formulas.len() == 1
        && !reader.uses_channel
        && sources
            .iter()
            .all(|source| !source.gives_channels || source.image.is_packed() || source.image.channels() == 1);
    let planes = channels.as_const().map(|count| count as usize).filter(|&count| count <= limits::PLANES);
    let grid = Grid { frames, size: size.clone(), channels: Channels::All(channels.clone()) };
    let mut sheet = |grid: Grid, formula: &Formula| work_out(b, &grid, formula, &place, [real, dtype]);
    let sheets = match planes.filter(|_| !treats_channels_alike || format.colour == Colour::Grey) {
        Some(count) => {
            (0..count).map(|n| sheet(grid.plane(n), &formulas[n % formulas.len()])).collect::<Result<_>>()?
        }
        None => vec![sheet(grid, &formulas[0])?],
    };
    let alike = [leader].into_iter().chain(sources).find(|source| source.image.dtype() == dtype);
    let inherited = alike.map_or(dtype.is_integer().then(|| white_of(dtype)), |source| source.image.white);
    Ok(Image { sheets, format, white: table.optional(&WHITE)?.or(inherited) }.into())
}

fn work_out(
    b: &mut Builder,
    grid: &Grid,
    formula: &Formula,
    place: &Place,
    [real, dtype]: [DType; 2],
) -> Result<Sheet> {
    let mut fault = None;
    let sheet = grid.compute(b, |scope, at| match formula.evaluate(Calculator { scope, real }, place, at) {
        Ok(amount) => amount.store(dtype),
        Err(error) => {
            fault = Some(error);
            scope.int(0, dtype)
        }
    });
    fault.map_or(sheet, Err)
}

/// Needs sizes of two sources to be equal. `what` says which those are.
fn require_alike(
    b: &mut Builder,
    [first, second]: [&Source; 2],
    differences: Vec<Expr>,
    what: &str,
) -> Result<()> {
    let problem = |graph: &Graph| {
        let [first, second] =
            [first, second].map(|source| format!("\"{}\" ({})", source.name, source.image.describe(graph)));
        format!("cannot combine {first} with {second}, whose {what} must be the same")
    };
    b.require(differences.into_iter().flat_map(|difference| [-&difference, difference]), problem).map_err(
        |error| {
            let noted = |error: Diagnostic, source: &Source| {
                error.note(source.origin, source.image.describe(&b.graph))
            };
            [first, second].into_iter().fold(Diagnostic::from(error).at(second.span), noted)
        },
    )
}

/// An image with no frames serves for each frame of the others.
fn common_frames(b: &mut Builder, sources: &[Source]) -> Result<Vec<Expr>> {
    let mut framed = sources.iter().filter(|source| !source.image.grid().frames.is_empty());
    let Some(first) = framed.next() else { return Ok(Vec::new()) };
    let frames = &first.image.grid().frames;
    for other in framed {
        let own = &other.image.grid().frames;
        let differences =
            frames.iter().zip(own).map(|(a, b)| a - b).chain([Expr::from(frames.len()) - own.len()]);
        require_alike(b, [first, other], differences.collect(), "frames")?;
    }
    Ok(frames.clone())
}

fn common_size(b: &mut Builder, sources: &[Source], leader: &Source) -> Result<Size> {
    let size = leader.image.size();
    for source in sources {
        let own = source.image.size();
        if source.is_aligned {
            require_alike(
                b,
                [leader, source],
                vec![&size.width - &own.width, &size.height - &own.height],
                "sizes",
            )?;
        } else if own != size {
            b.require([&own.width - 1, &own.height - 1], |_| {
                format!("reads \"{}\", which has no pixels", source.name)
            })?;
        }
    }
    Ok(size.clone())
}

/// An image with one channel serves for each channel of the others.
fn common_channels(b: &mut Builder, reader: &Reader, leader: &Source, formulas: usize) -> Result<Expr> {
    let coloured =
        || reader.sources.iter().filter(|source| source.gives_channels && source.image.channels() != 1);
    if formulas > 1 {
        for Source { name, image, span, .. } in coloured() {
            b.require_equal(&image.channels(), &formulas.into(), |graph| {
                format!(
                    "has {formulas} formulas, and reads each channel of \"{name}\" ({})",
                    image.describe(graph)
                )
            })
            .map_err(|error| {
                Diagnostic::from(error).at(*span).help(format!("say which channel, as in {name}[0]"))
            })?;
        }
        return Ok(formulas.into());
    }
    // Planes have a fixed number of channels, which then is the result's.
    let Some(first) = coloured().min_by_key(|source| source.image.is_packed()) else {
        let counts = [leader].into_iter().chain(&reader.sources).map(|source| source.image.channels());
        return Ok(counts.filter(|_| reader.uses_channel).find(|count| *count != 1).unwrap_or(Expr::ONE));
    };
    for other in coloured() {
        require_alike(b, [first, other], vec![first.image.channels() - other.image.channels()], "channels")?;
    }
    Ok(first.image.channels())
}

/// The narrowest type that has the values of all the sources.
fn widest(sources: &[Source]) -> DType {
    let types = || sources.iter().map(|source| source.image.dtype());
    let holds = |wide: DType, own: DType| wide.range().0 <= own.range().0 && own.range().1 <= wide.range().1;
    let integer =
        [DType::U8, DType::U16, DType::I16].into_iter().find(|&wide| types().all(|own| holds(wide, own)));
    types().filter(|own| own.is_float()).max().or(integer).unwrap_or(DType::I32)
}

fn longest(b: &Builder, size: &Size) -> i64 {
    let most = |side: &Expr| {
        let limit =
            if b.is_nonnegative(&(-side + limits::SIDE)) { limits::SIDE } else { limits::TENSOR_SIDE };
        Ranges::default().interval(side).1.min(limit)
    };
    most(&size.width).max(most(&size.height))
}

fn format(
    stage: &Stage,
    b: &mut Builder,
    sources: &[Source],
    leader: &Source,
    channels: &Expr,
) -> Result<Format> {
    let Some(said) = stage.table.optional(&FORMAT)? else {
        let alike = [leader].into_iter().chain(sources).find(|source| source.image.channels() == *channels);
        let guess = leader.image.format.with_colour(Colour::of_count(channels.as_const()));
        return Ok(alike.map_or(guess, |source| source.image.format));
    };
    let count = said.colour.letters().len();
    let given = b.graph.describe(channels);
    ensure!(
        *channels == count as i64,
        stage.table.span_of(&FORMAT),
        "gives {given} channels, and {} has {count}",
        said.name()
    );
    let keeps_layout = !said.layout.is_subsampled() && !leader.image.format.layout.is_subsampled();
    Ok(if keeps_layout { leader.image.format.with_colour(said.colour) } else { said })
}
