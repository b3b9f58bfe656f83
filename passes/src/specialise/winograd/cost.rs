//! Estimates which tiles are fastest. Times are in vector multiply-adds.

use olc_ir::{Axis, DType, Machine};

use super::layer::Layer;
use super::transforms::{TAPS, Tile, Tiles};
use crate::estimate;

/// Those that the estimate chooses from. It could not tell 4 by 2 from 2 by 4.
const CANDIDATES: [Tiles; 3] = [[Tile(2), Tile(2)], [Tile(2), Tile(4)], [Tile(4), Tile(4)]];

/// Direct convolution is more accurate, and stays unless the time falls below this share of its own.
const MIN_GAIN: f64 = 0.9;

/// The pixels' worth of work that direct convolution saves along an axis, by skipping the taps in the padding.
const SKIPPED_PIXELS: f64 = 2.0 / TAPS as f64;

/// The tiles that are fastest, unless direct convolution is.
pub fn best_tiles(layer: &Layer, machine: &Machine) -> Option<Tiles> {
    let costs = &machine.costs;
    let lanes = machine.lanes(DType::F32.bytes()) as f64;
    let size = |axis: Axis| estimate::size(&layer.extent(axis));
    let outputs = size(layer.outputs);
    let inputs = size(layer.inputs);
    // The transforms run along the channels.
    if outputs.min(inputs) < lanes {
        return None;
    }
    let images: f64 =
        layer.batch.iter().map(|&axis| layer.extent(axis).as_const().unwrap_or(1) as f64).product();
    let [height, width] = layer.space.map(|each| size(each.axis));
    let weights_per_line = (Machine::CACHE_LINE / DType::F32.bytes()) as f64;
    let unhidden = f64::from(costs.unhidden_percent) / 100.0;
    let product = |rows: f64, matrices: f64| {
        let arithmetic = rows * (outputs / lanes).ceil();
        let traffic = outputs / weights_per_line * f64::from(costs.weight_line);
        let storage = outputs / weights_per_line * f64::from(costs.stored_line);
        matrices * inputs * (arithmetic.max(traffic) + unhidden * arithmetic.min(traffic) + storage)
    };
    let direct = product(images * (height - SKIPPED_PIXELS) * (width - SKIPPED_PIXELS), (TAPS * TAPS) as f64);
    let vectors = (inputs / lanes).ceil() + (outputs / lanes).ceil();
    let time = |[down, across]: Tiles| {
        let count = images * (height / down.0 as f64).ceil() * (width / across.0 as f64).ceil();
        let matrices = (down.span() * across.span()) as f64;
        product(count, matrices) + count * matrices * f64::from(costs.tile_transform) * vectors
    };
    let best = CANDIDATES.into_iter().min_by(|&a, &b| time(a).total_cmp(&time(b)));
    best.filter(|&tiles| time(tiles) < MIN_GAIN * direct)
}
