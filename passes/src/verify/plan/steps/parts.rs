//! The tensors that are written straight into a concatenation, or into what a loop joins.

use olc_ir::Expr;
use olc_ir::graph::{Joined, Node, Op, Value};
use olc_ir::plan::{Plan, View};
use rustc_hash::FxHashMap;

use crate::verify::Property::Bounds;
use crate::verify::plan::claims::{Judge, Verdict, ensure};
use crate::verify::plan::views;

struct Part {
    whole: Value,
    axis: usize,
    /// The first part of the same concatenation, unless it is this one.
    first: Option<Value>,
    /// The concatenation that holds it, and is itself in no other.
    outermost: Value,
    /// The nearest part from this one outwards whose other sizes are not written as its whole's are.
    uneven: Option<Value>,
}

/// It takes the views' word. Each concatenation then [checks](is_joined) that its parts lie where it has them.
pub struct Parts(FxHashMap<Value, Part>);

impl Parts {
    pub fn find(plan: &Plan, nodes: &[&Node]) -> Self {
        let mut found = FxHashMap::<Value, Part>::default();
        let shape = |tensor: Value| &plan.graph.values[tensor].shape;
        for node in nodes.iter().rev() {
            if let Op::Loop(repeat) = &node.op {
                for (&Joined { axis, output: whole, .. }, piece) in repeat.pieces() {
                    found.insert(piece, Part { whole, axis, first: None, outermost: whole, uneven: None });
                }
            }
            let Op::Concat { parts, axis, output: whole } = &node.op else { continue };
            // One that a group holds has no place here.
            if !plan.views.contains_key(whole) {
                continue;
            }
            let place = |tensor: &Value| plan.views.get(tensor).map(|view| (view.buffer, &view.room));
            let outer = found.get(whole);
            let outermost = outer.map_or(*whole, |part| part.outermost);
            let uneven = outer.and_then(|part| part.uneven);
            // A tensor that is appended to has a room of its own.
            for (number, &tensor) in parts.iter().enumerate().filter(|(_, part)| place(part) == place(whole))
            {
                let is_even = shape(tensor)
                    .iter()
                    .zip(shape(*whole))
                    .enumerate()
                    .all(|(n, (a, b))| n == *axis || a == b);
                let first = (number > 0).then_some(parts[0]);
                let uneven = if is_even { uneven } else { Some(tensor) };
                found.insert(tensor, Part { whole: *whole, axis: *axis, first, outermost, uneven });
            }
        }
        Self(found)
    }

    pub fn outermost(&self, tensor: Value) -> Value {
        self.0.get(&tensor).map_or(tensor, |part| part.outermost)
    }

    /// The first part of the concatenation that `tensor` is a later part of.
    pub fn first_before(&self, tensor: Value) -> Option<Value> {
        self.0.get(&tensor)?.first
    }

    /// Claims that `tensor` fits its concatenations by the time that it is written, which is before they
    /// assert anything of their parts.
    pub fn fits_early(&self, judge: &mut Judge, tensor: Value) -> Verdict {
        let values = &judge.plan.graph.values;
        let mut next = self.0.get(&tensor).and_then(|part| part.uneven);
        while let Some(uneven) = next {
            let part = &self.0[&uneven];
            judge.scoped(|judge| {
                values[tensor].shape.iter().for_each(|size| judge.points.assume(size - 1));
                let sizes = values[uneven].shape.iter().zip(&values[part.whole].shape).enumerate();
                let mut others = sizes.filter(|(dimension, _)| *dimension != part.axis);
                others
                    .try_for_each(|(_, (own, whole))| judge.at_most(Bounds, "the size of a part", own, whole))
            })?;
            next = self.0.get(&part.whole).and_then(|outer| outer.uneven);
        }
        Ok(())
    }
}

/// Claims that each of `parts` lies where `whole` has its elements.
pub fn is_joined(judge: &mut Judge, parts: &[Value], axis: usize, whole: Value) -> Verdict {
    let plan = judge.plan;
    let view = views::of(plan, whole)?;
    ensure!(view.blocked.is_none(), Shapes, "the concatenation {whole} lies in blocks");
    let mut start = Expr::ZERO;
    for &part in parts {
        let shape = &plan.graph.values[part].shape;
        let wanted = View { offset: &view.offset + &start * &view.strides[axis], ..view.clone() };
        judge.lies_at("the address of an element of a part", views::of(plan, part)?, &wanted, shape)?;
        start = start + &shape[axis];
    }
    Ok(())
}

/// Claims that `piece` lies where the tensor that a loop joins has its rows.
pub fn is_piece(judge: &mut Judge, joined: &Joined, piece: Value) -> Verdict {
    let plan = judge.plan;
    let view = views::of(plan, joined.output)?;
    let wanted = View { offset: &view.offset + &joined.start * &view.strides[joined.axis], ..view.clone() };
    let shape = &plan.graph.values[piece].shape;
    judge.lies_at("the address of an element of a piece", views::of(plan, piece)?, &wanted, shape)
}
