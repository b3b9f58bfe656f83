//! Rewrites 3x3 convolutions with Winograd's minimal filtering, where the cost model says it is faster.
//!
//! A layer becomes a map that transforms tiles of the input, a batch of matrix products with
//! transformed weights, and a map that transforms back and applies the layer's epilogue. Needs
//! epilogues to be fused, and must not be followed by inlining.

use olc_ir::graph::{
    Binary, Compute, Constant, Copier, Fold, FoldKind, Graph, Node, Op, Scalar, ScalarOp, Source, Store,
    Value, Writer, keep_reads,
};
use olc_ir::{Axis, DType, Expr, Machine};

use super::for_each_region;
use crate::schedule::{Problem, Setting};
use crate::{Error, Knob, Options, estimate};

/// F(m, 3) along one axis: `m` outputs from `m + 2` inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Tile(usize);

/// The tiles down and across of each algorithm, after direct convolution.
const ALGORITHMS: [Option<[Tile; 2]>; 5] = [
    None,
    Some([Tile(2), Tile(2)]),
    Some([Tile(2), Tile(4)]),
    Some([Tile(4), Tile(2)]),
    Some([Tile(4), Tile(4)]),
];

type Transform = fn(Tile, &mut Arithmetic, &[Scalar]) -> Vec<Scalar>;

struct Arithmetic<'a>(&'a mut Writer);

impl Arithmetic<'_> {
    fn add(&mut self, a: Scalar, b: Scalar) -> Scalar {
        self.0.binary(Binary::Add, a, b)
    }

    fn sub(&mut self, a: Scalar, b: Scalar) -> Scalar {
        self.0.binary(Binary::Sub, a, b)
    }

    fn scale(&mut self, factor: f64, a: Scalar) -> Scalar {
        let factor = self.0.float(factor, DType::F32);
        self.0.binary(Binary::Mul, a, factor)
    }

    /// `factor * a + b`.
    fn axpy(&mut self, factor: f64, a: Scalar, b: Scalar) -> Scalar {
        let scaled = self.scale(factor, a);
        self.add(scaled, b)
    }
}

/// The interpolation points are 0, ±1 and infinity, with ±2 as well for four outputs.
impl Tile {
    fn span(self) -> usize {
        self.0 + 2
    }

    fn input(self, m: &mut Arithmetic, d: &[Scalar]) -> Vec<Scalar> {
        if self.0 == 2 {
            return vec![m.sub(d[0], d[2]), m.add(d[1], d[2]), m.sub(d[2], d[1]), m.sub(d[1], d[3])];
        }
        let (even, odd) = (m.axpy(-4.0, d[2], d[4]), m.axpy(-4.0, d[1], d[3]));
        let (near, far) = (m.sub(d[4], d[2]), m.sub(d[3], d[1]));
        let (first, last) = (m.axpy(-5.0, d[2], d[4]), m.axpy(-5.0, d[3], d[5]));
        let (first, last) = (m.axpy(4.0, d[0], first), m.axpy(4.0, d[1], last));
        vec![first, m.add(even, odd), m.sub(even, odd), m.axpy(2.0, far, near), m.axpy(-2.0, far, near), last]
    }

    fn weights(self, m: &mut Arithmetic, g: &[Scalar]) -> Vec<Scalar> {
        let ends = m.add(g[0], g[2]);
        let (plus, minus) = (m.add(ends, g[1]), m.sub(ends, g[1]));
        if self.0 == 2 {
            return vec![g[0], m.scale(0.5, plus), m.scale(0.5, minus), g[2]];
        }
        let wide = m.axpy(4.0, g[2], g[0]);
        let (up, down) = (m.axpy(2.0, g[1], wide), m.axpy(-2.0, g[1], wide));
        let scaled = [
            (0.25, g[0]),
            (-1.0 / 6.0, plus),
            (-1.0 / 6.0, minus),
            (1.0 / 24.0, up),
            (1.0 / 24.0, down),
            (1.0, g[2]),
        ];
        scaled.map(|(factor, a)| m.scale(factor, a)).to_vec()
    }

    fn output(self, m: &mut Arithmetic, p: &[Scalar]) -> Vec<Scalar> {
        let (sum, difference) = (m.add(p[1], p[2]), m.sub(p[1], p[2]));
        if self.0 == 2 {
            return vec![m.add(p[0], sum), m.sub(difference, p[3])];
        }
        let (far_sum, far_difference) = (m.add(p[3], p[4]), m.sub(p[3], p[4]));
        let (first, last) = (m.add(p[0], sum), m.add(difference, p[5]));
        vec![
            m.add(first, far_sum),
            m.axpy(2.0, far_difference, difference),
            m.axpy(4.0, far_sum, sum),
            m.axpy(8.0, far_difference, last),
        ]
    }
}

/// Applies `transform` to the rows and then the columns of a grid of `sizes`, and returns the result in row-major order.
fn transform_grid(
    writer: &mut Writer,
    tiles: [Tile; 2],
    sizes: [usize; 2],
    transform: Transform,
    mut element: impl FnMut(&mut Writer, usize, usize) -> Scalar,
) -> Vec<Scalar> {
    let mut rows = Vec::new();
    for row in 0..sizes[0] {
        let elements: Vec<Scalar> = (0..sizes[1]).map(|column| element(writer, row, column)).collect();
        rows.push(transform(tiles[1], &mut Arithmetic(writer), &elements));
    }
    let column = |n: usize| {
        transform(tiles[0], &mut Arithmetic(writer), &rows.iter().map(|row| row[n]).collect::<Vec<_>>())
    };
    let columns: Vec<Vec<Scalar>> = (0..rows[0].len()).map(column).collect();
    (0..columns[0].len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect()
}

/// A compute that holds a 3x3 convolution with unit strides and constant weights.
struct Layer<'a> {
    compute: &'a Compute,
    sum: Scalar,
    fold: &'a Fold,
    batch: Vec<Axis>,
    /// Each spatial axis, with the axis of the window along it.
    space: [(Axis, Axis); 2],
    /// The output's channels and the input's.
    channels: [Axis; 2],
}

impl<'a> Layer<'a> {
    fn find(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = compute.only_fold()?;
        let ([image, filter], FoldKind::Dot) = (&fold.terms[..], fold.kind) else { return None };
        let (ScalarOp::Read(_, at), ScalarOp::Read(weights, taps)) =
            (compute.op(*image), compute.op(*filter))
        else {
            return None;
        };
        let plain = compute.stores.iter().all(|store| compute.is_plain(store));
        let fixed = !taps.iter().any(|tap| tap.any(&mut |atom| matches!(atom, olc_ir::Atom::Sym(_))));
        if compute.dtype(*image) != DType::F32
            || !graph.is_constant(*weights)
            || fold.axes.len() != 3
            || !plain
            || !fixed
            || compute.checks()
        {
            return None;
        }
        let dependence = compute.dependence();
        let (of_image, of_filter) = (dependence.of(*image), dependence.of(*filter));
        // The image and the guards must depend on an axis and its window only through their sum.
        let slides = |axis: Axis, window: Axis| {
            let moved = |e: &Expr| e.at(window, &Expr::ZERO).at(axis, &(Expr::from(axis) + window));
            compute.extents[window] == 3
                && of_image.contains(axis)
                && at.iter().chain(&fold.guards).all(|e| moved(e) == *e)
        };
        let outer = || compute.axes.iter().copied();
        let space =
            outer().filter_map(|axis| Some((axis, *fold.axes.iter().find(|&&window| slides(axis, window))?)));
        let space: [(Axis, Axis); 2] = space.collect::<Vec<_>>().try_into().ok()?;
        let [output] = outer().filter(|&axis| of_filter.contains(axis)).collect::<Vec<_>>()[..] else {
            return None;
        };
        let input = *fold.axes.iter().find(|&&axis| space.iter().all(|pair| pair.1 != axis))?;
        let batch =
            outer().filter(|&axis| axis != output && space.iter().all(|pair| pair.0 != axis)).collect();
        let separate = !of_image.contains(output) && !dependence.of_exprs(&fold.guards).contains(output);
        separate.then_some(Self { compute, sum, fold, batch, space, channels: [output, input] })
    }

    fn extent(&self, axis: Axis) -> Expr {
        self.compute.extents[axis].clone()
    }

    /// The tiles that are fastest, unless direct convolution is. Times are in vector multiply-adds.
    fn best_tiles(&self, machine: &Machine) -> Option<[Tile; 2]> {
        /// The multiply-adds that fit in the time that one cache line of weights takes to arrive from memory.
        const LINE: f64 = 22.0;
        /// The cost of transforming one vector of a tile, on its way in or out.
        const TRANSFORM: f64 = 9.0;
        let lanes = machine.lanes(4) as f64;
        let size = |axis: Axis| estimate::size(&self.extent(axis));
        let [outputs, inputs] = self.channels.map(size);
        // The transforms run along the channels.
        (outputs.min(inputs) >= lanes).then_some(())?;
        let images: f64 =
            self.batch.iter().map(|&axis| self.extent(axis).as_const().unwrap_or(1) as f64).product();
        let [height, width] = self.space.map(|pair| size(pair.0));
        let product = |rows: f64, matrices: f64| {
            let (arithmetic, traffic) = (rows * (outputs / lanes).ceil(), outputs / 16.0 * LINE);
            matrices * inputs * (arithmetic.max(traffic) + 0.2 * arithmetic.min(traffic))
        };
        let direct = product(images * (height - 2.0 / 3.0) * (width - 2.0 / 3.0), 9.0);
        let time = |[down, across]: [Tile; 2]| {
            let count = images * (height / down.0 as f64).ceil() * (width / across.0 as f64).ceil();
            let matrices = (down.span() * across.span()) as f64;
            product(count, matrices)
                + count * matrices * TRANSFORM * ((inputs / lanes).ceil() + (outputs / lanes).ceil())
        };
        let choices = [[2, 2], [2, 4], [4, 4]].map(|sizes| sizes.map(Tile));
        choices
            .into_iter()
            .min_by(|&a, &b| time(a).total_cmp(&time(b)))
            .filter(|&tiles| time(tiles) < 0.9 * direct)
    }

    /// The tiles that tuning or else the cost model asks for.
    fn choose(&self, graph: &Graph, options: &Options) -> Result<(Knob, Option<[Tile; 2]>), Error> {
        let (compute, machine) = (self.compute, &options.machine);
        let problem =
            Problem { graph, compute, machine, sequential: Default::default(), setting: Setting::Alone };
        let name = |tiles: Option<[Tile; 2]>| {
            tiles.map_or("direct".into(), |[down, across]| format!("winograd {}x{}", down.0, across.0))
        };
        let best = self.best_tiles(machine);
        let default = ALGORITHMS.iter().position(|&tiles| tiles == best).expect("every choice is listed");
        let [outputs, inputs] = self.channels.map(|axis| self.extent(axis));
        let [height, width] = self.space.map(|pair| self.extent(pair.0));
        let layer =
            format!("algorithm of a 3x3 convolution, {inputs} to {outputs} channels, {height} by {width}");
        let (knob, chosen) = Knob::algorithm(&problem, layer, ALGORITHMS.map(name).into(), default, options)?;
        Ok((knob, ALGORITHMS[chosen]))
    }

    /// Starts a compute over the images, the tiles and then `rest`.
    fn over_tiles(&self, tiles: [Tile; 2], rest: &[Expr]) -> (Writer, Vec<Expr>) {
        let grid = self.space.iter().zip(tiles).map(|(pair, tile)| self.extent(pair.0).div_ceil(tile.0));
        Writer::over(self.batch.iter().map(|&axis| self.extent(axis)).chain(grid).chain(rest.iter().cloned()))
    }

    /// A copier for the pixel at `offset` in the tile at `point`, and guards that hold within `margin` of the output.
    fn pixel(
        &self,
        tiles: [Tile; 2],
        point: &[Expr],
        offset: [usize; 2],
        margin: i64,
    ) -> (Copier<'a>, Vec<Expr>) {
        let (mut copier, mut inside) = (Copier::at(self.compute, &[]), Vec::new());
        self.batch.iter().zip(point).for_each(|(&axis, position)| copier.bind(axis, position.clone()));
        for (n, &(axis, window)) in self.space.iter().enumerate() {
            let position = &point[self.batch.len() + n] * tiles[n].0 + offset[n];
            inside.push(self.extent(axis) - 1 + margin - &position);
            copier.bind(axis, position);
            copier.bind(window, Expr::ZERO);
        }
        (copier, inside)
    }

    fn rewrite(&self, graph: &mut Graph, tiles: [Tile; 2]) -> Option<[Compute; 3]> {
        let spans = tiles.map(Tile::span);
        let matrices = Expr::from(spans[0] * spans[1]);
        let [outputs, inputs] = self.channels.map(|axis| self.extent(axis));
        // A tensor with the matrix's number before the last axis, from the grid that each point makes.
        let mut stack = |mut writer: Writer, point: &[Expr], grid: Vec<Scalar>| {
            let mut shape = writer.compute().shape();
            shape.insert(shape.len() - 1, matrices.clone());
            let target = graph.add_value(DType::F32, shape);
            for (n, value) in grid.into_iter().enumerate() {
                writer.store(Store { target, index: in_matrix(point, n.into()), guards: Vec::new(), value });
            }
            (target, writer.finish(None))
        };

        let (mut writer, point) = Writer::over([outputs.clone(), inputs.clone()]);
        let grid = transform_grid(&mut writer, tiles, [3, 3], Tile::weights, |writer, row, column| {
            let mut copier = Copier::at(self.compute, &[]);
            self.channels
                .iter()
                .zip(&point)
                .for_each(|(&axis, position)| copier.bind(axis, position.clone()));
            self.space.iter().zip([row, column]).for_each(|(pair, tap)| copier.bind(pair.1, tap.into()));
            copier.scalar(writer, self.fold.terms[1], &mut keep_reads)
        });
        let (weights, recipe) = stack(writer, &point, grid);

        let (mut writer, point) = self.over_tiles(tiles, std::slice::from_ref(&inputs));
        let grid = transform_grid(&mut writer, tiles, spans, Tile::input, |writer, row, column| {
            let (mut copier, mut guards) = self.pixel(tiles, &point, [row, column], 2);
            copier.bind(self.channels[1], point[point.len() - 1].clone());
            guards.extend(copier.exprs(writer, &self.fold.guards, &mut keep_reads));
            let (then, otherwise) =
                (copier.scalar(writer, self.fold.terms[0], &mut keep_reads), writer.float(0.0, DType::F32));
            writer.push(ScalarOp::When { guards, then, otherwise }, DType::F32)
        });
        let (image, into_tiles) = stack(writer, &point, grid);
        graph.values[weights].constant = Some(Constant::derive(graph, recipe)?);

        let (products, multiply) = self.multiply(graph, tiles, image, weights, &matrices);
        let (mut writer, point) = self.over_tiles(tiles, &[outputs]);
        let grid = transform_grid(&mut writer, tiles, spans, Tile::output, |writer, row, column| {
            writer.read(graph, products, in_matrix(&point, (row * spans[1] + column).into()))
        });
        for (n, sum) in grid.into_iter().enumerate() {
            let (mut copier, guards) = self.pixel(tiles, &point, [n / tiles[1].0, n % tiles[1].0], 0);
            copier.bind(self.channels[0], point[point.len() - 1].clone());
            copier.replace(self.sum, sum);
            for store in &self.compute.stores {
                let store = copier.store(&mut writer, store, &mut keep_reads);
                writer.store(Store { guards: guards.clone(), ..store });
            }
        }
        Some([into_tiles, multiply, writer.finish(None)])
    }

    fn multiply(
        &self,
        graph: &mut Graph,
        tiles: [Tile; 2],
        image: Value,
        weights: Value,
        matrices: &Expr,
    ) -> (Value, Compute) {
        let (mut writer, point) = self.over_tiles(tiles, &[matrices.clone(), self.extent(self.channels[0])]);
        let (channel, last) = (writer.axis(self.extent(self.channels[1])), point.len() - 1);
        let left = writer.read(graph, image, [&point[..last], &[channel.into()]].concat());
        let right =
            writer.read(graph, weights, vec![point[last].clone(), point[last - 1].clone(), channel.into()]);
        let fold = Fold {
            kind: FoldKind::Dot,
            axes: vec![channel],
            guards: Vec::new(),
            terms: [left, right].into(),
        };
        let (value, target) = (
            writer.push(ScalarOp::Fold(fold), DType::F32),
            graph.add_value(DType::F32, writer.compute().shape()),
        );
        writer.store(Store { target, index: point, guards: Vec::new(), value });
        (target, writer.finish(None))
    }
}

/// `point` with a matrix's number before its last position.
fn in_matrix(point: &[Expr], matrix: Expr) -> Vec<Expr> {
    let mut index = point.to_vec();
    index.insert(point.len() - 1, matrix);
    index
}

/// Returns the choice made for each layer, with the layer's sources.
pub fn run(graph: &mut Graph, options: &Options) -> Result<Vec<(Knob, Vec<Source>)>, Error> {
    let mut choices = Vec::new();
    for_each_region(graph, &mut |graph, nodes, _| {
        for node in std::mem::take(nodes) {
            let layer =
                node.compute().filter(|_| options.winograd).and_then(|compute| Layer::find(graph, compute));
            let steps = layer.and_then(|layer| {
                let choice = layer.choose(graph, options);
                let tiles = choice.as_ref().ok().and_then(|(_, tiles)| *tiles);
                choices.push(choice.map(|(knob, _)| (knob, node.sources.clone())));
                layer.rewrite(graph, tiles?)
            });
            match steps {
                Some(steps) => nodes
                    .extend(steps.map(|step| Node { op: Op::Compute(step), sources: node.sources.clone() })),
                None => nodes.push(node),
            }
        }
    });
    choices.into_iter().collect()
}
