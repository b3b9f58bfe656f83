//! Operators that read a shape, or give the same elements another one.

use olc_ir::Expr;
use olc_ir::graph::{Builder, Value};

use super::Operator;
use super::axes::{Axes, require_length, required_list, tame};
use super::nn::operands::dims;
use crate::onnx::{Error, Node, Result, Typed, normalize_axes, normalize_axis};

pub(super) const OPERATORS: &[Operator] = operators! { "";
    "Concat" => concat,
    "DepthToSpace" => depth_to_space,
    "Expand" => expand,
    "Flatten" => flatten,
    "Reshape" => reshape,
    "Shape" => shape,
    "Size" => |node, b| Ok(b.from_elements(&[], &[b.count(node.input(0)?)])?),
    "SpaceToDepth" => space_to_depth,
    "Squeeze" => squeeze,
    "Tile" => tile,
    "Transpose" => transpose,
    "Unsqueeze" => unsqueeze,
};

fn shape(node: &Node, b: &mut Builder) -> Result<Value> {
    let shape = b.shape(node.input(0)?);
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let sizes =
        shape.get(clamp(node.int_or("start", 0)?)..clamp(node.int_or("end", rank)?)).unwrap_or_default();
    Ok(b.from_elements(&[sizes.len()], sizes)?)
}

fn reshape(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, given) = (node.input(0)?, required_list(node, b, "shape", 1)?);
    let (old, copies_zeros) = (b.shape(x), !node.flag_or("allowzero", false)?);
    if given.len() > Builder::MAX_RANK {
        return Err(Error::unsupported(format!(
            "gives a tensor of rank {}, and the limit is {}",
            given.len(),
            Builder::MAX_RANK
        )));
    }
    // A size that was worked out from other shapes stands for itself. Reading it as a possible
    // 0 or -1 would hide it from every later pass, and where it is one the counts differ and the run fails.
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
    let (count, others) = (b.count(x), stated.iter().product());
    let rest = count.div_exact(&others).unwrap_or_else(|| count.div_floor(others));
    let shape =
        b.settle(&open.iter().zip(stated).map(|(open, size)| open.choose(&rest, size)).collect::<Vec<_>>())?;
    Ok(b.reshape(x, &shape)?)
}

/// `x` as a matrix, whose columns are its axes from `axis` on.
pub(super) fn to_matrix(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let shape = b.shape(x);
    Ok(b.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])?)
}

fn flatten(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, axis) = (node.input(0)?, node.int_or("axis", 1)?);
    let rank = b.rank(x);
    to_matrix(b, x, if axis == rank as i64 { rank } else { normalize_axis(axis, rank)? })
}

fn squeeze(node: &Node, b: &mut Builder) -> Result<Value> {
    let x = node.input(0)?;
    let old = b.shape(x);
    let shape = match node.list(b, "axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => {
            let axes = Axes::new(b, &axes, old.len())?;
            let excess = old.iter().enumerate().map(|(axis, size)| axes.contains(axis) * (size - 1));
            b.require(excess.flat_map(|excess| [-&excess, excess]), |graph| {
                format!("cannot remove an axis of {} whose size is not 1", graph.describe_shape(&old))
            })?;
            axes.remove(b, &old)?
        }
        // The rank must be fixed, so open sizes are taken not to be 1, and that is checked.
        None => {
            let kept: Vec<Expr> = old.iter().filter(|size| **size != 1).cloned().collect();
            b.require(kept.iter().map(|size| -size.equals(1)), |graph| {
                let shape = graph.describe_shape(&old);
                format!(
                    "has no axes, and was compiled to keep the open sizes of {shape}: pin those that are 1"
                )
            })?;
            kept
        }
    };
    Ok(b.reshape(x, &shape)?)
}

fn unsqueeze(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, axes) = (node.input(0)?, required_list(node, b, "axes", 1)?);
    let old = b.shape(x);
    let shape = Axes::new(b, &axes, old.len() + axes.len())?.insert(b, &old)?;
    Ok(b.reshape(x, &shape)?)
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
pub(super) fn move_axis(b: &mut Builder, x: Value, from: usize, to: usize) -> Result<Value> {
    let mut order: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    Ok(if from == to { x } else { b.transpose(x, &order)? })
}

fn expand(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, given) = (node.input(0)?, b.elements(node.input(1)?)?);
    let shapes = [b.shape(x), b.settle(&given)?];
    let shape = b.broadcast(&shapes)?;
    if given.iter().any(Expr::is_signed) {
        b.require_room(&shape)?;
    }
    Ok(b.expand(x, &shape)?)
}

fn tile(node: &Node, b: &mut Builder) -> Result<Value> {
    let (x, repeats) = (node.input(0)?, b.elements(node.input(1)?)?);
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
pub(super) fn join(b: &mut Builder, parts: &[Typed], axis: usize) -> Result<Typed> {
    if let Some(other) = parts.iter().find(|part| part.elem != parts[0].elem) {
        return Err(Error::invalid(format!("mixes elements of types {} and {}", parts[0].elem, other.elem)));
    }
    Ok(parts[0].with(b.concat(&parts.iter().map(|part| part.value).collect::<Vec<_>>(), axis)?))
}

fn concat(node: &Node, b: &mut Builder) -> Result<Typed> {
    let axis = if node.opset() < 4 { node.int_or("axis", 1)? } else { node.int("axis")? };
    let axis = normalize_axis(axis, b.rank(node.input(0)?))?;
    let parts = (0..node.items().len()).map(|position| node.typed(position));
    join(b, &parts.collect::<Result<Vec<_>>>()?, axis)
}

/// The input's shape, the block's size, and whether the channel varies slower than the place in a block.
fn blocks(node: &Node, b: &Builder) -> Result<([Expr; 4], Expr, bool)> {
    let (x, size) = (node.input(0)?, node.int("blocksize")?);
    ensure!((1..1 << 20).contains(&size), "has the block size {size}");
    Ok((dims(b, x, "a tensor")?, size.into(), node.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(node: &Node, b: &mut Builder) -> Result<Value> {
    let ([n, depth, h, w], k, channel_first) = blocks(node, b)?;
    let (c, shape) = (depth.div_floor(&k * &k), [h.clone(), w.clone()].map(|size| size * &k));
    let (parts, order) = match channel_first {
        true => ([n.clone(), c.clone(), k.clone(), k, h, w], [0, 1, 4, 2, 5, 3]),
        false => ([n.clone(), k.clone(), k, c.clone(), h, w], [0, 3, 4, 1, 5, 2]),
    };
    rearrange(b, node.input(0)?, &parts, &order, &[[n, c], shape].concat())
}

fn space_to_depth(node: &Node, b: &mut Builder) -> Result<Value> {
    let ([n, c, h, w], k, channel_first) = blocks(node, b)?;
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
