//! Writes the computes that take a layer's place.

use olc_ir::graph::{Binary, Compute, Constant, Copier, Graph, Scalar, Store, Value, Writer, keep_reads};
use olc_ir::{Axis, DType, Expr};

use super::layer::Layer;
use super::transforms::{self, BIAS, TAPS, Tile, Tiles, transform_grid};
use crate::rewrite::Tables;
use crate::specialise::crossed::pairs;
use crate::specialise::crossed::sum::{self, Encoding};

/// Adds the input's transform and the products, and returns the output's transform with the layer's epilogue.
pub fn write(tables: &mut Tables, layer: &Layer, tiles: Tiles) -> Compute {
    let stages = Stages { layer, tiles };
    let weights = [0, 1].map(|parity| stages.transform_weights(tables.graph, parity));
    let image = stages.transform_input(tables);
    let products = stages.multiply(tables, image, weights);
    stages.transform_output(tables.graph, products)
}

struct Stages<'a> {
    layer: &'a Layer<'a>,
    tiles: Tiles,
}

/// Which of the two transforms of the image is meant.
#[derive(Clone, Copy)]
enum Side {
    Input,
    Output,
}

/// One pixel of the tile at a point.
struct Pixel<'a> {
    /// Copies from the layer at the pixel.
    copier: Copier<'a>,
    /// Hold where the pixel exists.
    guards: Vec<Expr>,
}

impl<'a> Stages<'a> {
    fn spans(&self) -> [usize; 2] {
        self.tiles.map(Tile::span)
    }

    /// The number of products, one for each element of a transformed tile.
    fn matrices(&self) -> Expr {
        self.spans().iter().product::<usize>().into()
    }

    /// Starts a compute over the images, the tiles and then `rest`.
    fn over_tiles(&self, rest: &[Expr]) -> (Writer, Vec<Expr>) {
        let layer = self.layer;
        let images = layer.batch.iter().map(|&axis| layer.extent(axis));
        let grid = layer.space.iter().zip(self.tiles);
        let grid = grid.map(|(slide, tile)| layer.extent(slide.axis).div_ceil(tile.outputs()));
        Writer::over(images.chain(grid).chain(rest.iter().cloned()))
    }

    fn channels(&self, side: Side) -> Axis {
        match side {
            Side::Input => self.layer.words,
            Side::Output => self.layer.outputs,
        }
    }

    /// Starts a transform. Each point has one of the channels of a tile, and so vectors run along those.
    fn over_channels(&self, side: Side) -> (Writer, Vec<Expr>) {
        let (mut writer, point) = self.over_tiles(&[self.layer.extent(self.channels(side))]);
        let last = writer.compute().axes[point.len() - 1];
        writer.roles_mut().contiguous.insert(last);
        (writer, point)
    }

    /// The pixel at `offset` in the tile at `point` of the transform on one `side`.
    fn pixel(&self, point: &[Expr], side: Side, offset: [usize; 2]) -> Pixel<'a> {
        let layer = self.layer;
        let compute = layer.product.compute;
        let mut copier = Copier::at(compute, &[]);
        let mut guards = Vec::new();
        layer.batch.iter().zip(point).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        for (n, slide) in layer.space.iter().enumerate() {
            let first_output = &point[layer.batch.len() + n] * self.tiles[n].outputs();
            match side {
                Side::Input => {
                    let position = first_output * slide.stride + offset[n];
                    guards.push(slide.extent(compute) - 1 - &position);
                    slide.bind(&mut copier, position);
                }
                Side::Output => {
                    let position = first_output + offset[n];
                    guards.push(layer.extent(slide.axis) - 1 - &position);
                    copier.bind(slide.axis, position);
                }
            }
        }
        copier.bind(self.channels(side), point[point.len() - 1].clone());
        Pixel { copier, guards }
    }

    /// Stores the `grid` that each point makes in a new tensor, which has the matrix's number before the last axis.
    fn stack(&self, graph: &mut Graph, writer: &mut Writer, point: &[Expr], grid: Vec<Scalar>) -> Value {
        let target = graph.add_value(DType::I32, in_matrix(&writer.compute().shape(), self.matrices()));
        for (n, value) in grid.into_iter().enumerate() {
            writer.store(Store { target, index: in_matrix(point, n.into()), guards: Vec::new(), value });
        }
        target
    }

    /// A constant of `[words, matrices, outputs]`, from the bytes of one `parity`.
    fn transform_weights(&self, graph: &mut Graph, parity: i32) -> Value {
        let layer = self.layer;
        let channels = [layer.words, layer.outputs];
        let (mut writer, point) = Writer::over(channels.map(|axis| layer.extent(axis)));
        let grid =
            transform_grid(&mut writer, self.tiles, [TAPS; 2], Tile::weights, |writer, row, column| {
                let mut copier = Copier::at(layer.product.compute, &[]);
                channels.iter().zip(&point).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
                layer
                    .space
                    .iter()
                    .zip([row, column])
                    .for_each(|(slide, tap)| copier.bind(slide.window, tap.into()));
                let word = copier.scalar(writer, layer.product.weights, &mut keep_reads);
                let word = pairs::unsigned(writer, word);
                let pair = pairs::of_bytes(writer, word, parity);
                pairs::with_literal(writer, Binary::Sub, pair, pairs::both(pairs::SIGN_BIAS))
            });
        let weights = self.stack(graph, &mut writer, &point, grid);
        let recipe = Constant::derive(graph, writer.finish(None)).expect("the weights are constant");
        graph.values[weights].constant = Some(recipe);
        weights
    }

    fn transform_input(&self, tables: &mut Tables) -> [Value; 2] {
        let layer = self.layer;
        let (mut writer, point) = self.over_channels(Side::Input);
        let targets = [0, 1].map(|parity| {
            let grid =
                transform_grid(&mut writer, self.tiles, self.spans(), Tile::input, |writer, row, column| {
                    let Pixel { mut copier, guards } = self.pixel(&point, Side::Input, [row, column]);
                    let word = layer.product.image_word(writer, &mut copier, guards);
                    pairs::of_bytes(writer, word, parity)
                });
            let biased = |pair| pairs::with_literal(&mut writer, Binary::Add, pair, pairs::both(BIAS));
            let grid = grid.into_iter().map(biased).collect();
            self.stack(tables.graph, &mut writer, &point, grid)
        });
        tables.pending.push(writer.finish(None));
        targets
    }

    fn multiply(&self, tables: &mut Tables, image: [Value; 2], weights: [Value; 2]) -> Value {
        let layer = self.layer;
        let (mut writer, point) = self.over_tiles(&[self.matrices(), layer.extent(layer.outputs)]);
        let word = writer.axis(layer.extent(layer.words));
        let in_image = [&point[..point.len() - 1], &[word.into()]].concat();
        let in_weights = [&[word.into()], &point[point.len() - 2..]].concat();
        let image = image.map(|pairs| writer.read(tables.graph, pairs, in_image.clone()));
        let weights = weights.map(|pairs| writer.read(tables.graph, pairs, in_weights.clone()));
        let encoding = Encoding::Biased { image: BIAS, weights: 0 };
        let value = sum::crossed(&mut writer, encoding, vec![word], image, weights);
        let target = tables.graph.add_value(DType::I32, writer.compute().shape());
        writer.store(Store { target, index: point, guards: Vec::new(), value });
        let products = sum::corrected(tables, &writer.finish(None), encoding);
        tables.pending.push(products);
        target
    }

    fn transform_output(&self, graph: &Graph, products: Value) -> Compute {
        let layer = self.layer;
        let spans = self.spans();
        let across = self.tiles[1].outputs();
        let (mut writer, point) = self.over_channels(Side::Output);
        let grid = transform_grid(&mut writer, self.tiles, spans, Tile::output, |writer, row, column| {
            writer.read(graph, products, in_matrix(&point, (row * spans[1] + column).into()))
        });
        for (n, multiple) in grid.into_iter().enumerate() {
            let offset = [n / across, n % across];
            let Pixel { mut copier, guards } = self.pixel(&point, Side::Output, offset);
            copier
                .replace(layer.product.sum, transforms::unscaled(&mut writer, self.tiles, offset, multiple));
            for store in &layer.product.compute.stores {
                let store = copier.store(&mut writer, store, &mut keep_reads);
                writer.store(Store { guards: guards.clone(), ..store });
            }
        }
        writer.finish(None)
    }
}

/// `point` with a matrix's number before its last position.
fn in_matrix(point: &[Expr], matrix: Expr) -> Vec<Expr> {
    let mut index = point.to_vec();
    index.insert(point.len() - 1, matrix);
    index
}
