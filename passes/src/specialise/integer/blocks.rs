//! Products whose scales or zero points change from one block of the sum to the next.
//!
//! Each block is then a product with fixed parameters, summed in integers. Their results add up in floats.

use olc_ir::graph::{Compute, Copier, Fold, FoldKind, ScalarOp, Store, Writer, keep_reads};
use olc_ir::{Atom, Axis, Func, Machine};

use super::product::{Product, contraction};
use crate::rewrite::Tables;

/// An axis that is cut into blocks of a size.
struct Blocks {
    axis: Axis,
    size: i64,
}

/// The shortest blocks that an axis of the fold is cut into, if they hold whole words.
fn blocks(compute: &Compute, fold: &Fold) -> Option<Blocks> {
    let mut found = None;
    for expr in compute.reads().flat_map(|(.., index)| index) {
        expr.visit(|atom| {
            if let Atom::Call(Func::Div, args) = atom {
                let axis = args.0.as_axis().filter(|axis| fold.axes.contains(axis));
                let own = axis.zip(args.1.as_const()).map(|(axis, size)| Blocks { axis, size });
                found = found.take().into_iter().chain(own).min_by_key(|blocks| blocks.size);
            }
        });
    }
    found.filter(|&Blocks { axis, size }| size % 4 == 0 && compute.extents[axis].modulo(size) == 0)
}

pub(super) fn in_integers(compute: &Compute, tables: &mut Tables, machine: &Machine) -> Option<Compute> {
    let (sum, fold) = contraction(compute)?;
    let Blocks { axis, size } = blocks(compute, fold)?;
    let dtype = compute.dtype(sum);
    let count = compute.extents[axis].div_floor(size);

    // A compute with a point for each block. Its target is never made.
    let (mut writer, point) = Writer::over(compute.shape().into_iter().chain([count.clone()]));
    let (block, outer) = point.split_last()?;
    let mut copier = Copier::at(compute, outer);
    let extent = |old| if old == axis { size.into() } else { compute.extents[old].clone() };
    let axes = copier.bind_fold_over(&mut writer, fold, extent);
    copier.bind(axis, block * size + axes[fold.axes.iter().position(|&old| old == axis)?]);
    let terms = fold.terms.iter().map(|&term| copier.scalar(&mut writer, term, &mut keep_reads)).collect();
    let guards = copier.exprs(&mut writer, &fold.guards, &mut keep_reads);
    let value = writer.push(ScalarOp::Fold(Fold { kind: FoldKind::DOT, axes, guards, terms }), dtype);
    writer.store(Store { target: compute.stores[0].target, index: point.clone(), guards: Vec::new(), value });
    let each = Product::of(tables.graph, &writer.finish(None))?.in_integers(tables, machine)?;

    let (mut writer, point) = Writer::over(compute.shape());
    let block = writer.axis(count);
    let mut copier = Copier::at(&each, &[&point[..], &[block.into()]].concat());
    let terms = [copier.scalar(&mut writer, each.stores[0].value, &mut keep_reads)].into_iter().collect();
    let total = Fold { kind: FoldKind::Sum, axes: vec![block], guards: Vec::new(), terms };
    let mut copier = Copier::at(compute, &point);
    copier.replace(sum, writer.push(ScalarOp::Fold(total), dtype));
    writer.copy_stores(&mut copier, &mut keep_reads);
    Some(writer.finish(None))
}
