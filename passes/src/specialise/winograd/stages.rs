//! Writes the computes that take a layer's place.

use olc_ir::graph::{
    Compute, Constant, Copier, Fold, FoldKind, Graph, Op, Scalar, ScalarOp, Store, Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Expr};

use super::joined::Part;
use super::layer::{Layer, Spatial};
use super::transforms::{TAPS, Tile, Tiles, transform_grid};

/// The input's transform, the products, and the output's transform with the layer's epilogue. An input that has
/// `parts` has a transform for each, and those are joined.
pub fn write(graph: &mut Graph, layer: &Layer, tiles: Tiles, parts: &[Part]) -> Option<Vec<Op>> {
    let stages = Stages { layer, tiles };
    let weights = stages.transform_weights(graph)?;
    let parts: Vec<Option<&Part>> =
        if parts.is_empty() { vec![None] } else { parts.iter().map(Some).collect() };
    let inputs: Vec<Compute> = parts.into_iter().map(|part| stages.transform_input(graph, part)).collect();
    let parts: Vec<Value> = inputs.iter().map(|input| input.stores[0].target).collect();
    let mut all: Vec<Op> = inputs.into_iter().map(Op::Compute).collect();
    let mut input = parts[0];
    if parts.len() > 1 {
        let mut shape = graph.values[input].shape.clone();
        let axis = shape.len() - 1;
        shape[axis] = layer.extent(layer.inputs);
        input = graph.add_value(DType::F32, shape);
        all.push(Op::Concat { parts, axis, output: input });
    }
    let products = stages.multiply(graph, input, weights);
    let output = stages.transform_output(graph, products.stores[0].target);
    all.extend([products, output].map(Op::Compute));
    Some(all)
}

struct Stages<'a> {
    layer: &'a Layer<'a>,
    tiles: Tiles,
}

/// One pixel of the tile at a point.
struct Pixel<'a> {
    /// Copies from the layer at the pixel, and the window's first tap.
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
        let grid =
            layer.space.iter().zip(self.tiles).map(|(each, tile)| layer.extent(each.axis).div_ceil(tile.0));
        Writer::over(images.chain(grid).chain(rest.iter().cloned()))
    }

    /// Starts a transform. Each point has one of so many `channels` of a tile, and so vectors run along those.
    fn over_channels(&self, channels: Expr) -> (Writer, Vec<Expr>) {
        let (mut writer, point) = self.over_tiles(&[channels]);
        let last = writer.compute().axes[point.len() - 1];
        writer.roles_mut().contiguous.insert(last);
        (writer, point)
    }

    /// The pixel at `offset` in the tile at `point` of a transform along `channels`. The image is `margin` larger than the output.
    fn pixel(&self, point: &[Expr], channels: Axis, offset: [usize; 2], margin: usize) -> Pixel<'a> {
        let layer = self.layer;
        let mut copier = Copier::at(layer.compute, &[]);
        let mut guards = Vec::new();
        layer.batch.iter().zip(point).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        for (n, &Spatial { axis, window }) in layer.space.iter().enumerate() {
            let position = &point[layer.batch.len() + n] * self.tiles[n].0 + offset[n];
            guards.push(layer.extent(axis) - 1 + margin - &position);
            copier.bind(axis, position);
            copier.bind(window, Expr::ZERO);
        }
        copier.bind(channels, point[point.len() - 1].clone());
        Pixel { copier, guards }
    }

    /// Stores the `grid` that each point makes in a new tensor, which has the matrix's number before the last axis.
    fn stack(&self, graph: &mut Graph, mut writer: Writer, point: &[Expr], grid: Vec<Scalar>) -> Compute {
        let target = graph.add_value(DType::F32, in_matrix(&writer.compute().shape(), self.matrices()));
        for (n, value) in grid.into_iter().enumerate() {
            writer.store(Store { target, index: in_matrix(point, n.into()), guards: Vec::new(), value });
        }
        writer.finish(None)
    }

    /// A constant of `[outputs, matrices, inputs]`.
    fn transform_weights(&self, graph: &mut Graph) -> Option<Value> {
        let layer = self.layer;
        let channels = [layer.outputs, layer.inputs];
        let (mut writer, point) = Writer::over(channels.map(|axis| layer.extent(axis)));
        let grid =
            transform_grid(&mut writer, self.tiles, [TAPS; 2], Tile::weights, |writer, row, column| {
                let mut copier = Copier::at(layer.compute, &[]);
                channels.iter().zip(&point).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
                layer
                    .space
                    .iter()
                    .zip([row, column])
                    .for_each(|(each, tap)| copier.bind(each.window, tap.into()));
                copier.scalar(writer, layer.fold.terms[1], &mut keep_reads)
            });
        let recipe = self.stack(graph, writer, &point, grid);
        let weights = recipe.stores[0].target;
        graph.values[weights].constant = Some(Constant::derive(graph, recipe)?);
        Some(weights)
    }

    fn transform_input(&self, graph: &mut Graph, part: Option<&Part>) -> Compute {
        let layer = self.layer;
        let channels = part.map(|part| graph.values[part.tensor].shape[part.dimension].clone());
        let (mut writer, point) = self.over_channels(channels.unwrap_or_else(|| layer.extent(layer.inputs)));
        let grid =
            transform_grid(&mut writer, self.tiles, self.spans(), Tile::input, |writer, row, column| {
                let Pixel { mut copier, mut guards } =
                    self.pixel(&point, layer.inputs, [row, column], TAPS - 1);
                guards.extend(copier.exprs(writer, &layer.fold.guards, &mut keep_reads));
                let then = copier.scalar(writer, layer.fold.terms[0], &mut |writer, _, index| {
                    part.map(|part| writer.read(graph, part.tensor, index.to_vec()))
                });
                let otherwise = writer.float(0.0, DType::F32);
                writer.push(ScalarOp::When { guards, then, otherwise }, DType::F32)
            });
        self.stack(graph, writer, &point, grid)
    }

    fn multiply(&self, graph: &mut Graph, image: Value, weights: Value) -> Compute {
        let layer = self.layer;
        let (mut writer, point) = self.over_tiles(&[self.matrices(), layer.extent(layer.outputs)]);
        let channel = writer.axis(layer.extent(layer.inputs));
        let last = point.len() - 1;
        let left = writer.read(graph, image, [&point[..last], &[channel.into()]].concat());
        let right =
            writer.read(graph, weights, vec![point[last].clone(), point[last - 1].clone(), channel.into()]);
        let fold = Fold {
            kind: FoldKind::DOT,
            axes: vec![channel],
            guards: Vec::new(),
            terms: [left, right].into(),
        };
        let value = writer.push(ScalarOp::Fold(fold), DType::F32);
        let target = graph.add_value(DType::F32, writer.compute().shape());
        writer.store(Store { target, index: point, guards: Vec::new(), value });
        writer.finish(None)
    }

    fn transform_output(&self, graph: &Graph, products: Value) -> Compute {
        let layer = self.layer;
        let spans = self.spans();
        let across = self.tiles[1].0;
        let (mut writer, point) = self.over_channels(layer.extent(layer.outputs));
        let grid = transform_grid(&mut writer, self.tiles, spans, Tile::output, |writer, row, column| {
            writer.read(graph, products, in_matrix(&point, (row * spans[1] + column).into()))
        });
        for (n, sum) in grid.into_iter().enumerate() {
            let Pixel { mut copier, guards } = self.pixel(&point, layer.outputs, [n / across, n % across], 0);
            copier.replace(layer.sum, sum);
            for store in &layer.compute.stores {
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
