//! Running sums and products along an axis.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Term, Value};

use super::reduce::real_type;
use crate::ops::Operator;
use crate::ops::common::axes::{Axes, integer, replaced};
use crate::ops::elementwise::unary::log1p;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "CumProd" => |node, b| cumulative(node, b, 1, |x, y| x * y),
    "CumSum" => |node, b| cumulative(node, b, 0, |x, y| x + y),
    "LogCumSumExp" => log_cum_sum_exp,
};

type Combine = for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>;

/// Each element combined with all that come before it along `axis`, or after it if `reverse`.
pub fn accumulate(b: &mut Builder, x: Value, axis: usize, reverse: bool, combine: Combine) -> Result<Value> {
    let shape = b.shape(x);
    let dtype = b.dtype(x);
    let wide = b.cast(x, if dtype.is_float() { real_type(dtype) } else { dtype })?;
    let last = &shape[axis] - 1;
    let totals = b.update(wide, &replaced(&shape, axis, last.at_least(0)), |scope, totals, index| {
        let at = |step: Expr| replaced(index, axis, if reverse { &last - step } else { step });
        let previous = at(index[axis].clone());
        let own = at(&index[axis] + 1);
        scope.store(
            totals,
            &own,
            Vec::new(),
            combine(scope.read(totals, &previous), scope.read(totals, &own)),
        );
    })?;
    Ok(b.cast(totals, dtype)?)
}

fn cumulative(node: &Node, b: &mut Builder, identity: i32, combine: Combine) -> Result<Value> {
    let input = node.numeric(0)?;
    let given = integer(b, node.input(1)?)?;
    let shape = b.shape(input);
    let reverse = node.flag_or("reverse", false)?;
    let axes = Axes::new(b, &[given], shape.len())?;
    let (mut x, axis) = match axes.fixed() {
        Some(fixed) => (input, fixed[0]),
        // Whichever axis it is, it is the middle one of three.
        None => {
            let outer = |axis: usize| axes.contains(axis) * shape[..axis].iter().product::<Expr>();
            let own = |axis: usize| axes.contains(axis) * &shape[axis];
            let inner = |axis: usize| axes.contains(axis) * shape[axis + 1..].iter().product::<Expr>();
            let all = 0..shape.len();
            let view =
                b.settle(&[all.clone().map(outer).sum(), all.clone().map(own).sum(), all.map(inner).sum()])?;
            (b.reshape(input, &view)?, 1)
        }
    };
    if node.flag_or("exclusive", false)? {
        x = b.compute(&b.shape(x), |scope, index| {
            let neighbour = replaced(index, axis, &index[axis] + if reverse { 1 } else { -1 });
            scope.when(scope.inside(x, &neighbour), scope.read(x, &neighbour), identity)
        })?;
    }
    let totals = accumulate(b, x, axis, reverse, combine)?;
    Ok(b.reshape(totals, &shape)?)
}

fn log_cum_sum_exp(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.numeric(0)?;
    accumulate(b, x, node.axis_or("axis", 0, b.rank(x))?, false, |x, y| {
        // The difference of two equal infinities would be NaN.
        x.max(y) + log1p(x.eq(y).select(x.like(0.0), -(x - y).abs()).exp())
    })
}
