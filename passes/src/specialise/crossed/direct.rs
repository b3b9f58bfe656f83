//! Writes a product as one crossed sum, over a copy of the image whose bytes are widened and whose padding is zero.

use olc_ir::graph::{Compute, Copier, Scalar, Store, Writer, keep_reads};
use olc_ir::{Axis, DType, Expr};

use super::pairs;
use super::product::{Product, Slide};
use super::sum::{self, Encoding};
use crate::rewrite::Tables;

/// Weights that take no more bytes than this as pairs are stored so. Others stay bytes, and a run widens them.
const MOST_WIDENED_BYTES: i64 = 256 << 10;
/// The bytes that a word takes once it is two pairs.
const WIDENED_WORD: i64 = 8;

pub fn write(tables: &mut Tables, product: &Product) -> Compute {
    let compute = product.compute;
    let encoding = match product.stays_within(tables.graph, Encoding::GREATEST_SUM_APART) {
        true => Encoding::Apart,
        false => Encoding::Biased { image: 0, weights: pairs::SIGN_BIAS },
    };
    let (mut writer, point) = Writer::over(compute.shape());
    let mut copier = Copier::at(compute, &point);
    let axes = copier.bind_fold(&mut writer, product.fold);
    let image = image_pairs(tables, product, &mut writer, &mut copier);
    let weights = weight_pairs(tables, product, encoding, &mut writer, &mut copier);
    copier.replace(product.sum, sum::crossed(&mut writer, encoding, axes, image, weights));
    writer.copy_stores(&mut copier, &mut keep_reads);
    sum::corrected(tables, &writer.finish(None), encoding)
}

/// A dimension of the widened image.
#[derive(Clone, Copy)]
enum Dimension {
    Axis(Axis),
    Slide(Slide),
}

impl Dimension {
    /// One for each axis that the image varies with, but for the windows of its slides.
    fn all(product: &Product) -> Vec<Self> {
        let axes = product.compute.axes.iter().chain(&product.fold.axes).copied();
        let is_window = |axis: Axis| product.slides.iter().any(|slide| slide.window == axis);
        let dimension = |axis: Axis| match product.slides.iter().find(|slide| slide.axis == axis) {
            Some(&slide) => Self::Slide(slide),
            None => Self::Axis(axis),
        };
        axes.filter(|&axis| product.of_image.contains(axis) && !is_window(axis)).map(dimension).collect()
    }

    fn extent(self, compute: &Compute) -> Expr {
        match self {
            Self::Axis(axis) => compute.extents[axis].clone(),
            Self::Slide(slide) => slide.extent(compute),
        }
    }

    fn position(self) -> Expr {
        match self {
            Self::Axis(axis) => axis.into(),
            Self::Slide(slide) => slide.position(),
        }
    }

    fn bind(self, copier: &mut Copier, position: Expr) {
        match self {
            Self::Axis(axis) => copier.bind(axis, position),
            Self::Slide(slide) => slide.bind(copier, position),
        }
    }
}

/// Adds the compute that widens the image, and reads its two pairs where `copier` is.
fn image_pairs(
    tables: &mut Tables,
    product: &Product,
    writer: &mut Writer,
    copier: &mut Copier,
) -> [Scalar; 2] {
    let compute = product.compute;
    let dimensions = Dimension::all(product);
    let (mut widening, point) = Writer::over(dimensions.iter().map(|dimension| dimension.extent(compute)));
    if let Some(Dimension::Axis(last)) = dimensions.last()
        && product.fold.axes.contains(last)
    {
        let words = widening.compute().axes[point.len() - 1];
        widening.roles_mut().contiguous.insert(words);
    }
    let mut source = Copier::at(compute, &[]);
    dimensions.iter().zip(&point).for_each(|(dimension, at)| dimension.bind(&mut source, at.clone()));
    // If the product has no points, nothing says that its reads lie in the image.
    let is_dimension =
        |axis: Axis| dimensions.iter().any(|each| matches!(each, Dimension::Axis(own) if *own == axis));
    let others = compute.axes.iter().filter(|&&axis| !is_dimension(axis));
    let guards = others.map(|&axis| &compute.extents[axis] - 1).collect();
    let word = product.image_word(&mut widening, &mut source, guards);
    let targets = [0, 1].map(|parity| {
        let target = tables.graph.add_value(DType::I32, widening.compute().shape());
        let value = pairs::of_bytes(&mut widening, word, parity);
        widening.store(Store { target, index: point.clone(), guards: Vec::new(), value });
        target
    });
    tables.pending.push(widening.finish(None));

    let positions: Vec<Expr> = dimensions.iter().map(|dimension| dimension.position()).collect();
    let index = copier.exprs(writer, &positions, &mut keep_reads);
    targets.map(|target| writer.read(tables.graph, target, index.clone()))
}

/// The two pairs of the weights where `copier` is.
fn weight_pairs(
    tables: &mut Tables,
    product: &Product,
    encoding: Encoding,
    writer: &mut Writer,
    copier: &mut Copier,
) -> [Scalar; 2] {
    let axes = [product.fold.axes.clone(), product.outer_axes(product.of_weights)].concat();
    let pair = |writer: &mut Writer, copier: &mut Copier, parity: i32| {
        let word = copier.scalar(writer, product.weights, &mut keep_reads);
        match encoding {
            Encoding::Apart => pairs::of_high_bytes(writer, word, parity),
            Encoding::Biased { .. } => {
                let word = pairs::unsigned(writer, word);
                pairs::of_bytes(writer, word, parity)
            }
        }
    };
    let is_small = product.compute.volume(axes.iter().copied()).offset() * WIDENED_WORD <= MOST_WIDENED_BYTES;
    [0, 1].map(|parity| match is_small {
        true => tables.look_up(&axes, writer, copier, |writer, copier| pair(writer, copier, parity)),
        false => pair(writer, copier, parity),
    })
}
