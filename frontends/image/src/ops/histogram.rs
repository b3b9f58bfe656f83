//! Counts of values.

use olc_ir::graph::{Binary, Builder, Term, Value};
use olc_ir::{DType, Expr};

use crate::arithmetic::{Bounds, Calculator};
use crate::document::{Flag, Key, Listed, Real, Whole};
use crate::error::Result;
use crate::limits;
use crate::pixels::{Channels, Colour, Sheet};
use crate::stage::{Item, Results, Stage, Tensor};

const VALUE: Real = Real { least: -4294967296.0, most: 4294967296.0 };
const BINS: Key<Whole> =
    Key::new("bins", Whole { least: 1, most: limits::TABLE_ENTRIES }, "The number of bins.").or("256");
const LOW: Key<Real> = Key::new("low", VALUE, "Where the first bin starts.")
    .aliases(&["min"])
    .or_else("the least integer of the type, or 0.0");
const HIGH: Key<Real> =
    Key::new("high", VALUE, "Where the last bin ends. A value that equals it lies in that bin.")
        .aliases(&["max"])
        .or_else("the input's white, plus 1 for integers");
const CUMULATIVE: Key<Flag> =
    Key::new("cumulative", Flag, "Whether each bin also counts all before it.").or("false");

pub const KEYS: &[&dyn Listed] = &[&BINS, &LOW, &HIGH, &CUMULATIVE];

#[derive(Clone, Copy)]
struct Bins {
    count: i64,
    low: f64,
    high: f64,
}

/// The bin of a value, and what it adds there: 1, or 0 if it lies outside them all.
struct Hit<'a> {
    bin: Term<'a>,
    weight: Term<'a>,
}

impl Bins {
    fn hit(self, value: Term) -> Hit {
        let scope = value.scope();
        if let Some(width) = self.width_over_all(value.dtype()) {
            let bin = if width == 1 { value } else { value.cast(DType::I32) / width };
            return Hit { bin, weight: scope.int(1, DType::I32) };
        }
        // The edges of bins are told apart in `f64`, as a float that is near one must fall on its own side.
        let value = Calculator { scope, real: DType::F64 }.of(value);
        let [low, high] = [self.low, self.high].map(|end| value.like(end));
        let bin = ((value - low) * value.like(self.count as f64)).div_floor(high - low).store(DType::I32);
        let is_inside = low.compare(Binary::Le, value) & value.compare(Binary::Le, high);
        Hit { bin: bin.clamp(0, self.count - 1), weight: is_inside.cast(DType::I32) }
    }

    /// The values in each bin, if the bins share out all those of an unsigned type evenly.
    fn width_over_all(self, dtype: DType) -> Option<i64> {
        let values = Bounds::of(dtype).filter(|range| range.low == 0)?.high + 1;
        let are_even = self.low == 0.0 && self.high == values as f64 && values % self.count == 0;
        are_even.then(|| values / self.count)
    }
}

pub fn histogram(stage: &Stage, b: &mut Builder) -> Result<Results> {
    let image = stage.source_or_empty(b)?;
    let table = stage.table;
    let range = Bounds::of(image.dtype());
    let low = table.optional(&LOW)?.unwrap_or(range.map_or(0.0, |range| range.low as f64));
    let high = match (table.optional(&HIGH)?, range) {
        (Some(high), _) => high,
        (None, Some(range)) => image.white.unwrap_or(range.high as f64) + 1.0,
        (None, None) => image.white().map_err(|error| error.help("give it a `high`"))?,
    };
    ensure!(
        low < high,
        table.span_of(if table.has(&HIGH) { &HIGH } else { &LOW }),
        "has no values from {low} to {high}"
    );
    let bins = Bins { count: table.get(&BINS)?, low, high };
    let pixels = &image.size().width * &image.size().height;
    b.require([-pixels + i32::MAX], |_| format!("cannot count more than {} pixels", i32::MAX))?;
    let counts = image.sheets.iter().map(|sheet| count(b, sheet, bins)).collect::<Result<Vec<_>>>()?;
    let mut counts = match image.is_packed() || image.format.colour == Colour::Grey {
        true => counts[0],
        false => b.stack(&counts, image.grid().frames.len())?,
    };
    if table.get(&CUMULATIVE)? {
        let mut steps = b.shape(counts);
        let last = steps.len() - 1;
        steps[last] = (bins.count - 1).into();
        counts = b.update(counts, &steps, |scope, totals, index| {
            let next = [&index[..last], &[&index[last] + 1]].concat();
            scope.store(totals, &next, Vec::new(), scope.read(totals, index) + scope.read(totals, &next));
        })?;
    }
    Ok(Results { main: Item::Tensor(Tensor::new(b, counts)), parts: Vec::new() })
}

fn count(b: &mut Builder, sheet: &Sheet, bins: Bins) -> Result<Value> {
    let grid = &sheet.grid;
    let place = |frame: &[Expr], channel: &Expr, bin: Expr| -> Vec<Expr> {
        let channel = matches!(grid.channels, Channels::All(_)).then_some(channel);
        frame.iter().chain(channel).cloned().chain([bin]).collect()
    };
    let channels = if let Channels::All(count) = &grid.channels { count.clone() } else { Expr::ONE };
    let zeros = b.fill(DType::I32, &place(&grid.frames, &channels, bins.count.into()), 0.0)?;
    Ok(b.update(zeros, &grid.shape(), |scope, counts, index| {
        let at = grid.point(index);
        let Hit { bin, weight } = bins.hit(sheet.read(scope, &at));
        let place = place(&at.frame, &at.channel, bin.as_index());
        scope.store(counts, &place, Vec::new(), scope.read(counts, &place) + weight);
    })?)
}
