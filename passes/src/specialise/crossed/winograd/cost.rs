//! Estimates which tiles are fastest. Times are in cycles.

use olc_ir::{Axis, Machine};

use super::layer::Layer;
use super::transforms::{TAPS, Tile, Tiles};
use crate::estimate;
use crate::specialise::crossed::cost::{best_step, crossed_step};

const CANDIDATES: [Tiles; 4] = [[Tile::Two; 2], [Tile::Two, Tile::Four], [Tile::Four; 2], [Tile::Strided; 2]];

/// Direct convolution has smaller weights, and stays unless the time falls below this share of its own.
const MIN_GAIN: f64 = 0.9;
/// The bytes of a word, and of the two pairs that it becomes.
const WORD: f64 = 4.0;
const PAIRS: f64 = 8.0;
/// Transformed weights take no more room than the layer's would as floats, unless they fit in this many bytes.
const SMALL_WEIGHTS: f64 = (5 << 20) as f64;

/// The tiles that are faster than direct convolution, from the fastest.
pub fn faster_tiles(layer: &Layer, machine: &Machine) -> Vec<Tiles> {
    let costs = &machine.costs;
    let lanes = machine.lanes(WORD as usize) as f64;
    let size = |axis: Axis| estimate::size(&layer.extent(axis));
    let outputs = size(layer.outputs);
    let words = size(layer.words);
    // The transforms run along the channels.
    if words < lanes {
        return Vec::new();
    }
    let images: f64 =
        layer.batch.iter().map(|&axis| layer.extent(axis).as_const().unwrap_or(1) as f64).product();
    let [height, width] = layer.space.map(|slide| size(slide.axis));
    let vectors = (outputs / lanes).ceil();
    let pipes = f64::from(costs.pipes);
    let unhidden = f64::from(costs.unhidden_percent) / 100.0;
    let product = |rows: f64, step: f64, bytes: f64| {
        let arithmetic = rows * vectors * step;
        let traffic = outputs * bytes / Machine::CACHE_LINE as f64 * f64::from(costs.weight_line) / pipes;
        words * (arithmetic.max(traffic) + unhidden * arithmetic.min(traffic))
    };
    let taps = (TAPS * TAPS) as f64;
    let direct = taps * product(images * height * width, best_step(layer.product, machine), WORD);
    let matrices = |[down, across]: Tiles| (down.span() * across.span()) as f64;
    let transforms = (2.0 * (words / lanes).ceil() + vectors) * f64::from(costs.tile_transform) / pipes;
    let time = |tiles: Tiles| {
        let [down, across] = tiles.map(|tile| tile.outputs() as f64);
        let count = images * (height / down).ceil() * (width / across).ceil();
        matrices(tiles) * (product(count, crossed_step(machine), PAIRS) + count * transforms)
    };
    let room = SMALL_WEIGHTS.max(taps * words * WORD * outputs * size_of::<f32>() as f64);
    let is_worthwhile =
        |&tiles: &Tiles| time(tiles) < MIN_GAIN * direct && matrices(tiles) * words * outputs * PAIRS <= room;
    let has_strides =
        |tiles: &Tiles| tiles.map(|tile| tile.stride() as i64) == layer.space.map(|slide| slide.stride);
    let mut faster: Vec<Tiles> = CANDIDATES.into_iter().filter(has_strides).filter(is_worthwhile).collect();
    faster.sort_by(|&a, &b| time(a).total_cmp(&time(b)));
    faster
}
