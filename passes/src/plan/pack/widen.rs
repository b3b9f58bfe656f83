//! Gives a contraction room to widen each panel of narrow weights once, for all the rows that it multiplies.
//!
//! A register tile that widens the weights itself pays for that with every few rows. That is best for one
//! tile or two, and the nest does so whenever a block has no more.

use olc_ir::expr::flatten;
use olc_ir::plan::{Buffer, BufferInfo, Buffers, Encoding, Format, Nest, Op, Space, WidenedPanel};
use olc_ir::scalar::Scalar;
use olc_ir::{Expr, Machine};

use crate::estimate;

/// The instructions of a widening that only converts an integer and takes a zero point from it.
const LIGHT_WIDENING: f64 = 4.0;

/// Returns the scratch that the nest now needs, if any. Its operands must be packed.
pub fn add_panel(buffers: &mut Buffers, nest: &mut Nest, machine: &Machine) -> Option<Buffer> {
    let Nest { body, schedule, .. } = &*nest;
    let vector = schedule.vector?;
    let roles = nest.contraction.as_ref()?;
    let weight = roles.streamed;
    // Where shifts and masks take the multipliers' turns, even the unpacking of words is worth sharing.
    let is_unpacked = !roles.blocks.is_empty()
        && machine.costs.integer_adders <= machine.costs.integer_multipliers
        && !matches!(body.op(weight.term), Op::Read(..))
        && roles.fold(body).guards.is_empty();
    if roles.panels.is_none()
        || (weight.format != Format::Integers && !is_unpacked)
        || schedule.jam.is_some_and(|jam| !roles.rows.contains(&jam.axis))
        || !weight.scalars().all(|scalar| is_defined_everywhere(buffers, nest, scalar))
    {
        return None;
    }
    let depth = 1 + schedule.order.iter().rposition(|axis| !roles.rows.contains(axis))?;
    let cone = body.cone(weight.scalars());
    let steps = body.scalars.keys().filter(|&scalar| cone[scalar]);
    let instructions: f64 = steps.map(|scalar| estimate::instructions(body, scalar)).sum();
    let least_tiles = if roles.reloads_for_each_row(schedule.points(), vector.count.into(), machine) {
        // Without a panel, each of its rows would widen the weights again.
        1
    } else if instructions <= LIGHT_WIDENING {
        3
    } else {
        2
    };
    let sharers: Expr = schedule.order[depth..].iter().map(|&axis| nest.whole_tiles(axis)).product();
    if estimate::upper_bound(&sharers).is_some_and(|most| most < least_tiles) {
        return None;
    }

    let summed = roles.summed(body);
    let column = Expr::from(vector.axis).modulo(vector.width());
    let index: Vec<Expr> = summed.iter().map(|&axis| axis.into()).chain([column]).collect();
    let step = vector.width() * weight.scalars().count() as i64;
    let shape: Vec<Expr> =
        summed.iter().map(|&axis| body.extents[axis].clone()).chain([step.into()]).collect();
    let elements = shape.iter().product::<Expr>().as_const()?.into();
    let buffer = buffers.push(BufferInfo {
        dtype: body.dtype(weight.term),
        elements,
        space: Space::Scratch,
        encoding: Encoding::Plain,
    });
    nest.contraction.as_mut()?.widened =
        Some(WidenedPanel { buffer, address: flatten(&index, &shape), depth, least_tiles });
    Some(buffer)
}

/// Whether `weight` can be worked out for a whole panel, whatever the guards say.
fn is_defined_everywhere(buffers: &Buffers, nest: &Nest, weight: Scalar) -> bool {
    let body = &nest.body;
    let cone = body.cone([weight]);
    let ranges = body.ranges();
    body.ops().filter(|(scalar, _)| cone[*scalar]).all(|(_, op)| match op {
        Op::Read(buffer, address) => {
            let picked_by_weight = body.extents.keys().all(|axis| !address.uses(axis));
            nest.is_padded(*buffer) || picked_by_weight || ranges.within(address, &buffers[*buffer].elements)
        }
        _ => !matches!(op, Op::Checked { .. } | Op::Fold(_)),
    })
}
