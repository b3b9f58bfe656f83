//! Operators that read a shape, or give the same elements another one.

use olc_ir::graph::{Builder, Value};
use olc_ir::{Expr, Sym};

use crate::ops::Operator;
use crate::ops::common::axes::{removed, replaced, require_length, required_list, tame};
use crate::ops::common::operands::dims;
use crate::{Error, Node, Result, Typed, normalize_axes, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Concat" => concat,
    "DepthToSpace" => depth_to_space,
    "Expand" => expand,
    "Flatten" => flatten,
    "Reshape" => reshape,
    "Shape" => shape,
    "Size" => |node, b| Ok(b.from_elements(&[], &[b.count(node.input(0)?)])?),
    "SpaceToDepth" => space_to_depth,
    "Tile" => tile,
    "Transpose" => transpose,
};

fn shape(node: &Node, b: &mut Builder) -> Result<Value> {
    let shape = b.shape(node.input(0)?);
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let sizes =
        shape.get(clamp(node.int_or("start", 0)?)..clamp(node.int_or("end", rank)?)).unwrap_or_default();
    Ok(b.from_elements(&[sizes.len()], sizes)?)
}

/// Puts the `old` size in place of each size in `given` that was worked out from shapes, where that is 0.
///
/// Such a choice hides a size from every later pass, so it is made only where it can matter. A size that is 0
/// only if the input is empty stands for itself. So does one made of the input's own sizes, unless the copy
/// could give the right number of elements.
fn copy_zeros(b: &mut Builder, old: &[Expr], mut given: Vec<Expr>) -> Result<Vec<Expr>> {
    let count: Expr = old.iter().product();
    let has_rest = given.iter().any(|size| !b.is_nonnegative(size) || *size == 0);
    let is_foreign = |size: &Expr| {
        let own: Vec<Sym> = old.iter().flat_map(|size| b.origins(size)).collect();
        b.origins(size).iter().any(|sym| !own.contains(sym))
    };
    let fits =
        |given: &[Expr], axis: usize| replaced(given, axis, &old[axis]).iter().product::<Expr>() == count;
    let may_copy = |&axis: &usize| {
        let size = &given[axis];
        let is_worked_out = !size.is_signed() && size.as_const().is_none();
        is_worked_out
            && !b.is_nonnegative(&(size - 1))
            && count.div_exact(size).is_none()
            && (has_rest || is_foreign(size) || fits(&given, axis))
    };
    let axes: Vec<usize> = (0..given.len().min(old.len())).filter(may_copy).collect();
    for axis in axes {
        let chosen = &given[axis] + given[axis].equals(0) * &old[axis];
        let is_implied = removed(&given, axis).iter().all(|size| b.is_nonnegative(&(size - 1)));
        given[axis] = match is_implied && fits(&given, axis) {
            true => {
                b.require([&chosen - &old[axis], &old[axis] - &chosen], |graph| {
                    format!(
                        "cannot reshape {} to {}",
                        graph.describe_shape(old),
                        graph.describe_shape(&given)
                    )
                })?;
                old[axis].clone()
            }
            false => chosen,
        };
    }
    Ok(given)
}

fn reshape(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let given = required_list(node, b, "shape", 1)?;
    let old = b.shape(x);
    let copies_zeros = !node.flag_or("allowzero", false)?;
    if given.len() > Builder::MAX_RANK {
        return Err(Error::unsupported(format!(
            "gives a tensor of rank {}, and the limit is {}",
            given.len(),
            Builder::MAX_RANK
        )));
    }
    let given = if copies_zeros { copy_zeros(b, &old, given)? } else { given };
    let is = |size: &Expr, code: i64| {
        if size.is_signed() || size.as_const().is_some() { tame(size).equals(code) } else { Expr::ZERO }
    };
    let open: Vec<Expr> = given.iter().map(|size| is(size, -1)).collect();
    b.require([Expr::ONE - open.iter().sum::<Expr>()], |_| "has more than one size of -1".into())?;
    let stated = given.iter().enumerate().map(|(axis, size)| {
        let copied = old.get(axis).filter(|_| copies_zeros).map_or(Expr::ZERO, |old| is(size, 0) * old);
        size + copied + &open[axis] * 2
    });
    let stated = b.settle(&stated.collect::<Vec<_>>())?;
    let count = b.count(x);
    let others = stated.iter().product();
    let rest = count.div_exact(&others).unwrap_or_else(|| count.div_floor(others));
    let shape =
        b.settle(&open.iter().zip(stated).map(|(open, size)| open.choose(&rest, size)).collect::<Vec<_>>())?;
    Ok(b.reshape(x, &shape)?)
}

/// `x` as a matrix, whose columns are its axes from `axis` on.
pub fn to_matrix(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let shape = b.shape(x);
    Ok(b.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])?)
}

fn flatten(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let axis = node.int_or("axis", 1)?;
    let rank = b.rank(x);
    to_matrix(b, x, if axis == rank as i64 { rank } else { normalize_axis(axis, rank)? })
}

fn transpose(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let order = match node.ints("perm")? {
        Some(order) => normalize_axes(order, b.rank(x))?,
        None => (0..b.rank(x)).rev().collect(),
    };
    Ok(b.transpose(x, &order)?)
}

/// `x` with axis `from` moved to `to`.
pub fn move_axis(b: &mut Builder, x: Value, from: usize, to: usize) -> Result<Value> {
    let mut order: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    Ok(if from == to { x } else { b.transpose(x, &order)? })
}

fn expand(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let given = b.elements(node.input(1)?)?;
    let shapes = [b.shape(x), b.settle(&given)?];
    let shape = b.broadcast(&shapes)?;
    if given.iter().any(Expr::is_signed) {
        b.require_room(&shape)?;
    }
    Ok(b.expand(x, &shape)?)
}

fn tile(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let repeats = b.elements(node.input(1)?)?;
    let old = b.shape(x);
    require_length("repeats", &repeats, old.len())?;
    // Settling both together bounds their products.
    let factors = b.settle(&[old.clone(), repeats.iter().map(tame).collect()].concat())?;
    let shape: Vec<Expr> = old.iter().zip(&factors[old.len()..]).map(|(size, times)| size * times).collect();
    Ok(b.compute(&shape, |scope, index| {
        scope.read(
            x,
            &index.iter().zip(&old).map(|(position, size)| position.modulo(size)).collect::<Vec<_>>(),
        )
    })?)
}

/// Joins one or more tensors of one type.
pub fn join(b: &mut Builder, parts: &[Typed], axis: usize) -> Result<Typed> {
    if let Some(other) = parts.iter().find(|part| part.elem != parts[0].elem) {
        return Err(Error::invalid(format!("mixes elements of types {} and {}", parts[0].elem, other.elem)));
    }
    Ok(parts[0].with(b.concat(&parts.iter().map(|part| part.value).collect::<Vec<_>>(), axis)?))
}

fn concat(node: &Node, b: &mut Builder) -> Result<Typed> {
    let axis = if node.opset() < 4 { node.int_or("axis", 1)? } else { node.int("axis")? };
    let axis = normalize_axis(axis, b.rank(node.input(0)?))?;
    let parts = (0..node.items().len()).map(|position| node.typed(position));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    match node.append_to_cache(b, &parts)? {
        Some(joined) => Ok(joined),
        None => join(b, &parts, axis),
    }
}

struct Blocks {
    input: [Expr; 4],
    side: Expr,
    /// Whether the channel varies slower than the place in a block.
    channel_first: bool,
}

fn blocks(node: &Node, b: &Builder) -> Result<Blocks> {
    let x = node.input(0)?;
    let size = node.int("blocksize")?;
    ensure!((1..1 << 20).contains(&size), "has the block size {size}");
    Ok(Blocks {
        input: dims(b, x, "a tensor")?,
        side: size.into(),
        channel_first: node.choice("mode", &[("DCR", false), ("CRD", true)])?,
    })
}

fn depth_to_space(node: &Node, b: &mut Builder) -> Result<Value> {
    let Blocks { input: [n, depth, h, w], side: k, channel_first } = blocks(node, b)?;
    let c = depth.div_floor(&k * &k);
    let shape = [h.clone(), w.clone()].map(|size| size * &k);
    let (parts, order) = match channel_first {
        true => ([n.clone(), c.clone(), k.clone(), k, h, w], [0, 1, 4, 2, 5, 3]),
        false => ([n.clone(), k.clone(), k, c.clone(), h, w], [0, 3, 4, 1, 5, 2]),
    };
    rearrange(b, node.input(0)?, &parts, &order, &[[n, c], shape].concat())
}

fn space_to_depth(node: &Node, b: &mut Builder) -> Result<Value> {
    let Blocks { input: [n, c, h, w], side: k, channel_first } = blocks(node, b)?;
    let [h, w] = [h, w].map(|size| size.div_floor(&k));
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    let shape = [n.clone(), &c * &k * &k, h.clone(), w.clone()];
    rearrange(b, node.input(0)?, &[n, c, h, k.clone(), w, k], &order, &shape)
}

fn rearrange(b: &mut Builder, x: Value, parts: &[Expr], order: &[usize], shape: &[Expr]) -> Result<Value> {
    let split = b.reshape(x, parts)?;
    let moved = b.transpose(split, order)?;
    Ok(b.reshape(moved, shape)?)
}
