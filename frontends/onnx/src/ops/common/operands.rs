//! Checks and conversions of the operands that layers take.

use olc_ir::graph::{BuildError, Builder, Value};
use olc_ir::{DType, Expr};

use crate::{ElemType, Node, Result};

/// The largest count, stride, dilation or pad in an attribute, which keeps index arithmetic from wrapping.
pub const LIMIT: i64 = 1 << 28;

/// An integer attribute of at least 1, which is required unless it has a `default`.
pub fn positive(node: &Node, name: &str, default: Option<i64>) -> Result<i64> {
    let value = default.map_or_else(|| node.int(name), |default| node.int_or(name, default))?;
    ensure!((1..=LIMIT).contains(&value), "needs \"{name}\" between 1 and {LIMIT}, not {value}");
    Ok(value)
}

/// The IR's type for an attribute that names one, which is f32 by default.
pub fn type_attribute(node: &Node, name: &str) -> Result<DType> {
    let elem = node.elem_attribute(name)?.unwrap_or(ElemType::F32);
    ensure!(elem.is_native(), "cannot have {elem} as its \"{name}\"");
    Ok(elem.storage())
}

/// The shape of a tensor that must have rank `N`. `what` names it, as in "a bias".
pub fn dims<const N: usize>(graph: &Builder, x: Value, what: &str) -> Result<[Expr; N]> {
    let problem = |_| BuildError(format!("needs {what} of rank {N}, not of shape {}", graph.describe(x)));
    Ok(graph.shape(x).try_into().map_err(problem)?)
}

/// The axes after the batch and the channels.
pub fn spatial_axes(graph: &Builder, x: Value) -> Result<Vec<usize>> {
    if graph.rank(x) < 2 {
        return Err(BuildError(format!("needs a batch and channels, not {}", graph.describe(x))).into());
    }
    Ok((2..graph.rank(x)).collect())
}

pub fn require_shape(graph: &mut Builder, x: Value, shape: &[Expr], what: &str) -> Result<()> {
    let own = graph.shape(x);
    let gaps = own.iter().zip(shape).map(|(a, b)| a - b).chain([Expr::from(own.len()) - shape.len()]);
    Ok(graph.require(gaps.flat_map(|gap| [-&gap, gap]), |graph| {
        format!("needs {what} of shape {}, not {}", graph.describe_shape(shape), graph.describe_shape(&own))
    })?)
}

/// Needs a position for each token of a sequence. One position for all is a mistake, and is not broadcast.
pub fn require_positions(graph: &mut Builder, given: &Expr, length: &Expr) -> Result<()> {
    graph.require_equal(given, length, |graph| {
        let [given, length] = [given, length].map(|size| graph.describe(size));
        format!("needs a position for each token, and has {given} for a sequence of {length}")
    })?;
    Ok(())
}

/// `total / count`, which must leave nothing over. `things` and `parts` name the two for a message.
pub fn divide(graph: &mut Builder, total: &Expr, count: &Expr, things: &str, parts: &str) -> Result<Expr> {
    if total == count {
        return Ok(Expr::ONE);
    }
    graph.require([count - 1, -total.modulo(count)], |graph| {
        format!(
            "cannot share {} {things} evenly among {} {parts}",
            graph.describe(total),
            graph.describe(count)
        )
    })?;
    Ok(total.div_floor(count))
}

/// A vector with one number for each channel of `x`, shaped to broadcast to `x`.
pub fn per_channel(graph: &mut Builder, vector: Value, x: Value, what: &str) -> Result<Value> {
    let ones = vec![Expr::ONE; spatial_axes(graph, x)?.len()];
    let channels = vec![graph.shape(x).remove(1)];
    require_shape(graph, vector, &channels, what)?;
    Ok(graph.compute(&[channels, ones].concat(), |scope, index| scope.read(vector, &index[..1]))?)
}

/// A state of `shape`, which is zeros of `dtype` if none is given.
pub fn given_or_zeros(
    graph: &mut Builder,
    given: Option<Value>,
    dtype: DType,
    shape: &[Expr],
    what: &str,
) -> Result<Value> {
    let Some(given) = given else { return Ok(graph.fill(dtype, shape, 0.0)?) };
    require_shape(graph, given, shape, what)?;
    Ok(graph.reshape(given, shape)?)
}

/// The type in which to keep sums and statistics of `dtype`.
pub fn wide_type(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

pub fn widen(graph: &mut Builder, x: Value) -> Result<Value> {
    Ok(graph.cast(x, wide_type(graph.dtype(x)))?)
}

/// Applies `steps` to `x` in its [`wide_type`], and rounds only the result.
pub fn in_wide_type(
    graph: &mut Builder,
    x: Value,
    steps: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let wide = widen(graph, x)?;
    let y = steps(graph, wide)?;
    Ok(graph.cast(y, graph.dtype(x))?)
}
