//! Recognises the products that are 3x3 convolutions whose windows overlap.

use olc_ir::{Axis, Expr};

use super::transforms::TAPS;
use crate::specialise::crossed::product::{Product, Slide};

pub struct Layer<'a> {
    pub product: &'a Product<'a>,
    pub batch: Vec<Axis>,
    /// Down and across.
    pub space: [Slide; 2],
    /// The axes of the output's channels, and of the words that hold the input's.
    pub outputs: Axis,
    pub words: Axis,
}

impl<'a> Layer<'a> {
    pub fn find(product: &'a Product<'a>) -> Option<Self> {
        let compute = product.compute;
        let space: [Slide; 2] = product.slides[..].try_into().ok()?;
        let [outputs] = product.outer_axes(product.of_weights)[..] else { return None };
        let is_window = |axis: &Axis| space.iter().any(|slide| slide.window == *axis);
        let others: Vec<Axis> = product.fold.axes.iter().copied().filter(|axis| !is_window(axis)).collect();
        let [words] = others[..] else { return None };
        let is_batch = |&axis: &Axis| axis != outputs && space.iter().all(|slide| slide.axis != axis);
        let batch = compute.axes.iter().copied().filter(is_batch).collect();
        let is_dense = |slide: &Slide| slide.dilation == 1 && compute.extents[slide.window] == TAPS as i64;
        let fits = space.iter().all(is_dense) && !product.of_image.contains(outputs);
        fits.then_some(Self { product, batch, space, outputs, words })
    }

    pub fn extent(&self, axis: Axis) -> Expr {
        self.product.compute.extents[axis].clone()
    }
}
