//! Random operators. Each element is a pure function of the caller's seed, the node, the iterations
//! of the loops around it and its own position, so it does not depend on threads or on vector width.

use std::f64::consts::TAU;

use olc_ir::expr::flatten;
use olc_ir::graph::{Builder, FoldKind, Scope, Term, Unary, Value};
use olc_ir::kernel::Libm;
use olc_ir::{DType, Expr};

use super::Operator;
use crate::{Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! {
    "";
    "Bernoulli" => bernoulli,
    "Dropout" => dropout,
    "Multinomial" => multinomial,
    "RandomNormal" => |node, b| normal(node, b, stated_shape(node)?),
    "RandomNormalLike" => |node, b| normal(node, b, b.shape(node.input(0)?)),
    "RandomUniform" => |node, b| uniform(node, b, stated_shape(node)?),
    "RandomUniformLike" => |node, b| uniform(node, b, b.shape(node.input(0)?)),
};

/// Two `u32`.
type Words<'a> = [Term<'a>; 2];

fn halves(wide: Term) -> Words {
    [wide, wide >> 32].map(|half| half.cast(DType::U32))
}

/// Threefry-2x32 with 20 rounds (Salmon and others, 2011), which needs no wide multiplication.
fn threefry<'a>(key: Words<'a>, counter: Words<'a>) -> Words<'a> {
    const ROTATIONS: [[i32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1BD1_1BDA];
    let [mut a, mut b] = [counter[0] + keys[0], counter[1] + keys[1]];
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a = a + b;
            b = (b << rotation | b >> (32 - rotation)) ^ a;
        }
        [a, b] = [a + keys[group % 3], b + keys[(group + 1) % 3] + group as i64];
    }
    [a, b]
}

/// A number in `[0, 1)` with all the bits of `dtype`, which is `f32` or `f64`.
fn fraction(words: Words, dtype: DType) -> Term {
    let part =
        |word: usize, bits: i32| (words[word] >> (32 - bits)).cast(DType::I32).cast(dtype) * 2f64.powi(-bits);
    if dtype == DType::F64 { part(0, 27) + part(1, 26) * 2f64.powi(-27) } else { part(0, 24) }
}

/// The type in which numbers of `dtype` are drawn.
fn drawn_as(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// The random bits of one run of one node.
#[derive(Clone, Copy)]
struct Stream {
    /// One `u64`.
    key: Value,
}

impl Stream {
    /// `seed` is the bits of the node's own attribute. Nodes that state the same one draw the same numbers.
    fn new(node: &Node, b: &mut Builder, seed: Option<i64>) -> Result<Self> {
        let identity = seed.map_or([0, node.source().as_u32().into()], |seed| [1, seed]);
        let callers = b.seed();
        let mut key = b.compute(&[], |scope, _| scope.index(callers).cast(DType::U64))?;
        for part in identity.map(Expr::from).iter().chain(node.iterations()) {
            key = b.map(key, |key| {
                let [low, high] = threefry(halves(key), halves(key.scope().index(part)));
                low.cast(DType::U64) | high.cast(DType::U64) << 32
            })?;
        }
        Ok(Self { key })
    }

    fn of(node: &Node, b: &mut Builder) -> Result<Self> {
        Self::new(node, b, node.optional_float("seed")?.map(|seed| seed.to_bits() as i64))
    }

    fn words<'a>(self, scope: Scope<'a>, position: Expr) -> Words<'a> {
        threefry(halves(scope.read(self.key, &[])), halves(scope.index(position)))
    }

    /// A `Bool` tensor that is true with the `probability` that broadcasts to each element.
    fn chances(self, b: &mut Builder, probability: Value, shape: &[Expr]) -> Result<Value> {
        let dtype = drawn_as(b.dtype(probability));
        Ok(b.compute(shape, |scope, index| {
            let draw = fraction(self.words(scope, flatten(index, shape)), dtype);
            draw.lt(scope.read_broadcast(probability, index, shape).cast(dtype))
        })?)
    }
}

fn stated_shape(node: &Node) -> Result<Vec<Expr>> {
    let sizes = node.ints("shape")?.ok_or_else(|| Error::invalid("needs the attribute \"shape\""))?;
    Ok(sizes.iter().map(|&size| size.into()).collect())
}

/// The type that the node states, or else `default`. It must be one that `fits`.
fn result_type(node: &Node, default: DType, fits: fn(DType) -> bool) -> Result<DType> {
    match node.elem_attribute("dtype")?.unwrap_or(default.into()) {
        elem if elem.is_native() && fits(elem.storage()) => Ok(elem.storage()),
        elem => Err(Error::invalid(format!("cannot draw numbers of type {elem}"))),
    }
}

fn float_type(node: &Node, b: &Builder) -> Result<DType> {
    result_type(node, node.optional(0).map_or(DType::F32, |like| b.dtype(like)), DType::is_float)
}

fn uniform(node: &Node, b: &mut Builder, shape: Vec<Expr>) -> Result<Value> {
    let low = node.float_or("low", 0.0)?;
    let high = node.float_or("high", 1.0)?;
    let dtype = float_type(node, b)?;
    let stream = Stream::of(node, b)?;
    Ok(b.compute(&shape, |scope, index| {
        let draw = fraction(stream.words(scope, flatten(index, &shape)), drawn_as(dtype));
        let x = (draw * (high - low) + low).cast(dtype);
        // Rounding may reach the upper end, which is outside the interval.
        x.cast(drawn_as(dtype)).eq(high).select(x.like(low), x)
    })?)
}

/// By the Box-Muller transform.
fn normal(node: &Node, b: &mut Builder, shape: Vec<Expr>) -> Result<Value> {
    let mean = node.float_or("mean", 0.0)?;
    let scale = node.float_or("scale", 1.0)?;
    let dtype = float_type(node, b)?;
    let stream = Stream::of(node, b)?;
    Ok(b.compute(&shape, |scope, index| {
        let position = flatten(index, &shape);
        let wide = drawn_as(dtype);
        let first = stream.words(scope, position.clone());
        let second = if wide == DType::F64 { stream.words(scope, -position - 1) } else { [first[1]; 2] };
        let radius = ((-fraction(first, wide) + 1.0).log() * -2.0).sqrt();
        (radius * (fraction(second, wide) * TAU).unary(Unary::Math(Libm::Cos)) * scale + mean).cast(dtype)
    })?)
}

fn bernoulli(node: &Node, b: &mut Builder) -> Result<Value> {
    let probability = node.numeric(0)?;
    let dtype = result_type(node, b.dtype(probability), |_| true)?;
    let shape = b.shape(probability);
    let drawn = Stream::of(node, b)?.chances(b, probability, &shape)?;
    Ok(b.cast(drawn, dtype)?)
}

/// Outside training it drops nothing, and leaves no work in the graph.
fn dropout(node: &Node, b: &mut Builder) -> Result<[Option<Value>; 2]> {
    let x = node.input(0)?;
    let shape = b.shape(node.input(0)?);
    let is_zero = |value| b.as_constant(value).is_some_and(|tensor| tensor.floats().all(|x| x == 0.0));
    let Some(training) = node.optional(2).filter(|&training| !is_zero(training)) else {
        let kind = if node.opset() < 10 { b.dtype(x) } else { DType::Bool };
        return Ok([Some(x), node.wants(1).then(|| b.fill(kind, &shape, 1.0)).transpose()?]);
    };
    let stated = if node.optional(1).is_some() { node.numeric(1)? } else { b.fill(DType::F32, &[], 0.5)? };
    let ratio = b.zip([training, stated], |[training, ratio]| training.select(ratio, 0.0))?;
    let ratio = b.reshape(ratio, &[])?;
    let dropped = Stream::new(node, b, node.optional_int("seed")?)?.chances(b, ratio, &shape)?;
    let y = b.zip([node.numeric(0)?, dropped, ratio], |[x, dropped, ratio]| {
        x * dropped.select(x.like(0.0), (-ratio.cast(x.dtype()) + 1.0).recip())
    })?;
    Ok([Some(y), Some(b.map(dropped, |dropped| !dropped)?)])
}

/// The class whose logit is greatest once Gumbel noise is added has the softmax's distribution.
fn multinomial(node: &Node, b: &mut Builder) -> Result<Value> {
    let logits = node.numeric(0)?;
    let [rows, classes] = &b.shape(logits)[..] else {
        return Err(Error::invalid(format!(
            "needs a row of logits for each item, not {}",
            b.describe(logits)
        )));
    };
    b.require([classes - 1], |_| "has no class to draw".into())?;
    let dtype = result_type(node, DType::I32, DType::is_integer)?;
    let wide = drawn_as(b.dtype(logits));
    let shape = [rows.clone(), node.int_or("sample_size", 1)?.into(), classes.clone()];
    let stream = Stream::of(node, b)?;
    Ok(b.compute(&shape[..2], |scope, index| {
        let class = scope.axes(&shape[2..]);
        let words = stream.words(scope, flatten(&[index, &class].concat(), &shape));
        // A rare class wins only where the wait is tiny. There it equals the draw, which has 62 bits
        // so that its steps are fine enough, and is never zero.
        let part = |word: usize| (words[word] >> 1).cast(DType::I32).cast(wide);
        let draw = ((part(0) + (part(1) + 0.5) * 2f64.powi(-31)) * 2f64.powi(-31)).min(1.0 - 2f64.powi(-24));
        let wait = -crate::ops::elementwise::unary::log1p(-draw);
        let merit = scope.read(logits, &[index[0].clone(), class[0].clone()]).cast(wide) - wait.log();
        scope.fold(FoldKind::Arg { max: true, last: false }, &class, Vec::new(), &[merit]).cast(dtype)
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answer that its authors publish, for a key and a counter made of the digits of pi.
    #[test]
    fn threefry_gives_its_known_answer() {
        let mut b = Builder::default();
        for (position, expected) in [0xC492_3A9C, 0x483D_F7A0].into_iter().enumerate() {
            let word = b.compute(&[], |scope, _| {
                let words = |pair: [i64; 2]| pair.map(|word| scope.int(word, DType::U32));
                threefry(words([0x1319_8A2E, 0x0370_7344]), words([0x243F_6A88, 0x85A3_08D3]))[position]
            });
            assert_eq!(b.as_constant(word.unwrap()).unwrap().get(0).0, expected);
        }
    }
}
