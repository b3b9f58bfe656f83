//! Squeeze and Unsqueeze.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use crate::ops::Operator;
use crate::ops::common::axes::{Axes, required_list};
use crate::values::{Case, Selector, Variants};
use crate::{Item, Node, Result, Typed};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Squeeze" => squeeze,
    "Unsqueeze" => unsqueeze,
};

fn squeeze(node: &Node, b: &mut Builder) -> Result<Item> {
    let x = node.typed(0)?;
    let old = b.shape(x.value);
    let Some(axes) = node.list(b, "axes", 1)?.filter(|axes| !axes.is_empty()) else {
        return squeeze_all(b, x);
    };
    let axes = Axes::new(b, &axes, old.len())?;
    let excess = old.iter().enumerate().map(|(axis, size)| axes.contains(axis) * (size - 1));
    b.require(excess.flat_map(|excess| [-&excess, excess]), |graph| {
        format!("cannot remove an axis of {} whose size is not 1", graph.describe_shape(&old))
    })?;
    let shape = axes.remove(b, &old)?;
    Ok(Item::Tensor(x.with(b.reshape(x.value, &shape)?)))
}

/// `x` without its sizes of 1, as a variant for each number of open sizes that may be 1.
fn squeeze_all(b: &mut Builder, x: Typed) -> Result<Item> {
    let mut kept = b.shape(x.value);
    kept.retain(|size| *size != 1);
    let may_be_one =
        |size: &Expr| !size.is_never_one() && !b.is_nonnegative(&(size - 2)) && !b.is_nonnegative(&-size);
    let open: Vec<usize> = (0..kept.len()).filter(|&axis| may_be_one(&kept[axis])).collect();
    let (Some(&first), Some(&last)) = (open.first(), open.last()) else {
        return Ok(Item::Tensor(x.with(b.reshape(x.value, &kept)?)));
    };
    let selector = Selector::counting_ones(open.iter().map(|&axis| kept[axis].clone()).collect());
    let span = &kept[first..=last];
    let mut compacted = None;
    let mut cases = Vec::new();
    for ones in 0..selector.count {
        let middle = match span.len() - ones {
            _ if ones == 0 => span.to_vec(),
            _ if ones == open.len() => {
                span.iter().filter(|size| !selector.sizes.contains(size)).cloned().collect()
            }
            1 => vec![span.iter().product()],
            left => {
                let sizes = compacted.take().map_or_else(|| compact(b, span), Ok)?;
                compacted.insert(sizes)[..left].to_vec()
            }
        };
        cases.push(Case::reshaped(x, [&kept[..first], &middle, &kept[last + 1..]].concat()));
    }
    Ok(Variants::item(selector, cases))
}

/// `sizes` in order, but with those that are 1 in a run moved to the end.
fn compact(b: &mut Builder, sizes: &[Expr]) -> Result<Vec<Expr>> {
    let mut compacted: Vec<Expr> = Vec::new();
    for size in sizes.iter().rev() {
        let without = compacted.iter().chain([&Expr::ONE]);
        let with = [size].into_iter().chain(&compacted);
        let chosen = without
            .zip(with)
            .map(|(without, with)| b.shorten(&size.equals(1).choose(without, with).at_least(0)));
        compacted = chosen.collect::<std::result::Result<_, _>>()?;
    }
    Ok(compacted)
}

fn unsqueeze(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let axes = required_list(node, b, "axes", 1)?;
    let old = b.shape(x);
    let shape = Axes::new(b, &axes, old.len() + axes.len())?.insert(b, &old)?;
    Ok(b.reshape(x, &shape)?)
}
