//! Recognises the convolutions that Winograd's algorithm can compute.

use olc_ir::graph::{Compute, Fold, FoldKind, Graph, Scalar, ScalarOp};
use olc_ir::{Atom, Axis, DType, Expr};

use super::transforms::TAPS;
use crate::rewrite::reads_inside;

/// An axis of the image, with that of the window along it.
#[derive(Clone, Copy)]
pub struct Spatial {
    pub axis: Axis,
    pub window: Axis,
}

/// A compute that holds a 3x3 convolution with unit strides and constant weights.
pub struct Layer<'a> {
    pub compute: &'a Compute,
    pub sum: Scalar,
    pub fold: &'a Fold,
    pub batch: Vec<Axis>,
    /// Down and across.
    pub space: [Spatial; 2],
    /// The axes of the channels.
    pub outputs: Axis,
    pub inputs: Axis,
}

impl<'a> Layer<'a> {
    pub fn find(graph: &Graph, compute: &'a Compute) -> Option<Self> {
        let (sum, fold) = compute.only_fold().filter(|(_, fold)| fold.kind == FoldKind::DOT)?;
        let [image, filter] = fold.terms[..] else { return None };
        // Padding that is not zero is a part of the image's term.
        let (pixel, padding) = match *compute.op(image) {
            ScalarOp::When { ref guards, then, otherwise }
                if compute.dependence().of(otherwise).is_empty() =>
            {
                (then, &guards[..])
            }
            _ => (image, &[][..]),
        };
        let ScalarOp::Read(_, at) = compute.op(pixel) else { return None };
        let ScalarOp::Read(weights, taps) = compute.op(filter) else { return None };
        let plain = compute.stores.iter().all(|store| compute.is_plain(store));
        let fixed = !taps.iter().any(|tap| tap.any(&mut |atom| matches!(atom, Atom::Sym(_))));
        if compute.dtype(image) != DType::F32
            || !graph.is_constant(*weights)
            || !(fold.guards.is_empty() || reads_inside(graph, compute, *weights, taps))
            || fold.axes.len() != 3
            || !plain
            || !fixed
            || compute.checks()
        {
            return None;
        }
        let dependence = compute.dependence();
        let of_image = dependence.of(image);
        let of_filter = dependence.of(filter);
        // The image and the guards must depend on an axis and its window only through their sum.
        let slides = |axis: Axis, window: Axis| {
            let moved = |e: &Expr| e.at(window, &Expr::ZERO).at(axis, &(Expr::from(axis) + window));
            compute.extents[window] == TAPS as i64
                && of_image.contains(axis)
                && at.iter().chain(&fold.guards).chain(padding).all(|e| moved(e) == *e)
        };
        let outer = || compute.axes.iter().copied();
        let spatial =
            |axis| Some(Spatial { axis, window: *fold.axes.iter().find(|&&window| slides(axis, window))? });
        let space: [Spatial; 2] = outer().filter_map(spatial).collect::<Vec<_>>().try_into().ok()?;
        let [outputs] = outer().filter(|&axis| of_filter.contains(axis)).collect::<Vec<_>>()[..] else {
            return None;
        };
        let inputs = *fold.axes.iter().find(|&&axis| space.iter().all(|each| each.window != axis))?;
        let batch =
            outer().filter(|&axis| axis != outputs && space.iter().all(|each| each.axis != axis)).collect();
        let separate = !of_image.contains(outputs) && !dependence.of_exprs(&fold.guards).contains(outputs);
        separate.then_some(Self { compute, sum, fold, batch, space, outputs, inputs })
    }

    pub fn extent(&self, axis: Axis) -> Expr {
        self.compute.extents[axis].clone()
    }

    /// One line, for people.
    pub fn describe(&self) -> String {
        let inputs = self.extent(self.inputs);
        let outputs = self.extent(self.outputs);
        let [height, width] = self.space.map(|each| self.extent(each.axis));
        format!("a 3x3 convolution, {inputs} to {outputs} channels, {height} by {width}")
    }
}
