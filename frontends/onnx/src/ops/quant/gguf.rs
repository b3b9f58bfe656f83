//! DequantizePacked: the block formats of GGUF files, each as a formula for a block's `j`th element.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr, Tensor};

use super::{Operator, stated_float};
use crate::ops::elementwise::cast::decode;
use crate::{ElemType, Error, Node, Result};

pub(super) const OPERATORS: &[Operator] = operators! { ""; "DequantizePacked" => dequantize_packed };

/// The sixteen unevenly spaced levels of the `iq4` formats.
const LEVELS: [i64; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The bytes of one block.
struct Block<'a> {
    scope: Scope<'a>,
    bytes: Value,
    start: Expr,
    levels: Value,
}

fn float(integer: Term) -> Term {
    integer.cast(DType::F32)
}

impl<'a> Block<'a> {
    fn byte(&self, at: impl Into<Expr>) -> Term<'a> {
        self.scope.read(self.bytes, &[&self.start + at]).cast(DType::I32)
    }

    fn signed(&self, at: Expr) -> Term<'a> {
        float(self.byte(at).cast(DType::I8))
    }

    fn two_bytes(&self, at: i32) -> Term<'a> {
        self.byte(at) | self.byte(at + 1) << 8
    }

    fn half(&self, at: i32) -> Term<'a> {
        float(self.two_bytes(at).cast(DType::U16).bitcast(DType::F16))
    }

    /// Field `j` of `bits` bits. The lowest fields of `run` bytes come first, then the next of those bytes.
    fn field(&self, at: impl Into<Expr>, bits: i32, run: i32, j: &Expr) -> Term<'a> {
        let byte = self.byte(j.div_floor(run * 8 / bits) * run + j.modulo(run) + at);
        let shift = self.scope.index(j.div_floor(run).modulo(8 / bits) * bits).cast(DType::I32);
        (byte >> shift) & ((1 << bits) - 1)
    }

    /// Five bits, of which the highest of each element come first in the block.
    fn five_bits(&self, at: i32, j: &Expr) -> Term<'a> {
        self.field(at + 4, 4, 16, j) | self.field(at, 1, 1, j) << 4
    }

    fn level(&self, code: Term<'a>) -> Term<'a> {
        self.scope.read(self.levels, &[code.as_index()])
    }

    /// `q` under the 6-bit scale and offset that `q4_k` and `q5_k` give each 32 elements.
    fn scaled_by_six_bits(&self, q: Term<'a>, j: &Expr) -> Term<'a> {
        let part = j.div_floor(32);
        let six_bits = |which: i32| {
            let own = self.byte(part.modulo(4) + 4 + 4 * which);
            let late = (self.byte(part.modulo(4) + 12) >> (4 * which)) & 15 | (own >> 6) << 4;
            float(self.scope.index(&part).lt(4).select(own & 63, late))
        };
        self.half(0) * six_bits(0) * float(q) - self.half(2) * six_bits(1)
    }

    /// A digit in base 3, of which a byte has five as a fixed-point fraction.
    fn trit(&self, j: &Expr) -> Term<'a> {
        let run = |first: i32, at: i32, width: i32| {
            let place = self.scope.index((j - first).div_floor(width)).cast(DType::I32);
            let power = (1..5).fold(place.like(1), |power, n| place.ge(n).select(power * 3, power));
            (((self.byte((j - first).modulo(width) + at) * power) & 255) * 3) >> 8
        };
        let j = self.scope.index(j);
        j.lt(160).select(run(0, 0, 32), j.lt(240).select(run(160, 32, 16), run(240, 48, 4)))
    }
}

type Formula = for<'a> fn(&Block<'a>, &Expr) -> Term<'a>;

#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    /// The elements of a block, and the bytes that they take.
    elements: i64,
    size: i64,
    formula: Formula,
}

impl Format {
    const fn new(name: &'static str, elements: i64, size: i64, formula: Formula) -> Self {
        Self { name, elements, size, formula }
    }
}

const FORMATS: [Format; 20] = [
    Format::new("q1_0", 128, 18, |b, j| b.field(2, 1, 1, j).eq(1).select(b.half(0), -b.half(0))),
    Format::new("q2_0", 64, 18, |b, j| b.half(0) * float(b.field(2, 2, 1, j) - 1)),
    Format::new("q4_0", 32, 18, |b, j| b.half(0) * float(b.field(2, 4, 16, j) - 8)),
    Format::new("q4_1", 32, 20, |b, j| b.half(0) * float(b.field(4, 4, 16, j)) + b.half(2)),
    Format::new("q5_0", 32, 22, |b, j| b.half(0) * float(b.five_bits(2, j) - 16)),
    Format::new("q5_1", 32, 24, |b, j| b.half(0) * float(b.five_bits(4, j)) + b.half(2)),
    Format::new("q8_0", 32, 34, |b, j| b.half(0) * b.signed(j + 2)),
    Format::new("q8_1", 32, 36, |b, j| b.half(0) * b.signed(j + 4)),
    Format::new("q2_k", 256, 84, |b, j| {
        let scales = b.byte(j.div_floor(16));
        b.half(80) * float(scales & 15) * float(b.field(16, 2, 32, j)) - b.half(82) * float(scales >> 4)
    }),
    Format::new("q3_k", 256, 110, |b, j| {
        let scale = b.field(96, 4, 8, &j.div_floor(16)) | b.field(104, 2, 4, &j.div_floor(16)) << 4;
        b.half(108) * float(scale - 32) * float((b.field(32, 2, 32, j) | b.field(0, 1, 32, j) << 2) - 4)
    }),
    Format::new("q4_k", 256, 144, |b, j| b.scaled_by_six_bits(b.field(16, 4, 32, j), j)),
    Format::new("q5_k", 256, 176, |b, j| {
        b.scaled_by_six_bits(b.field(48, 4, 32, j) | b.field(16, 1, 32, j) << 4, j)
    }),
    Format::new("q6_k", 256, 210, |b, j| {
        let q = b.field(0, 4, 64, j) | b.field(128, 2, 32, j) << 4;
        b.half(208) * b.signed(j.div_floor(16) + 192) * float(q - 32)
    }),
    Format::new("q8_k", 256, 292, |b, j| {
        (b.two_bytes(0) | b.two_bytes(2) << 16).bitcast(DType::F32) * b.signed(j + 4)
    }),
    Format::new("iq4_nl", 32, 18, |b, j| b.half(0) * b.level(b.field(2, 4, 16, j))),
    Format::new("iq4_xs", 256, 136, |b, j| {
        let scale = b.field(4, 4, 1, &j.div_floor(32)) | b.field(2, 2, 1, &j.div_floor(32)) << 4;
        b.half(0) * float(scale - 32) * b.level(b.field(8, 4, 16, j))
    }),
    Format::new("tq1_0", 256, 54, |b, j| b.half(52) * float(b.trit(j) - 1)),
    Format::new("tq2_0", 256, 66, |b, j| b.half(64) * float(b.field(0, 2, 32, j) - 1)),
    Format::new("mxfp4", 32, 17, |b, j| {
        // The greatest exponent is a number here, not NaN.
        let exponent = b.byte(0);
        let level = decode(b.field(1, 4, 16, j), ElemType::F4E2M1);
        exponent.eq(255).select(level * 2.0, level) * decode(exponent.min(254), ElemType::F8E8M0)
    }),
    Format::new("nvfp4", 64, 36, |b, j| {
        let code = b.byte(j.div_floor(16));
        let scale = decode(code & 127, ElemType::F8E4M3FN);
        let scale = scale.is_nan().select(float(code >> 7) * 480.0, scale);
        scale * decode(b.field(4, 4, 8, j), ElemType::F4E2M1)
    }),
];

fn dequantize_packed(node: &Node, graph: &mut Builder) -> Result<Value> {
    let bytes = node.input(0)?;
    let name = node.string("format")?;
    let known = FORMATS.iter().find(|format| name.strip_prefix("gguf:") == Some(format.name));
    let Some(&Format { elements, size, formula, .. }) = known else {
        return Err(Error::unsupported(format!("has the format \"{name}\", which olc lacks"))
            .help(format!("it reads these of gguf: {}", FORMATS.map(|format| format.name).join(", "))));
    };
    let sizes = node.ints("shape")?.unwrap_or_default();
    if sizes.last().is_none_or(|last| last % elements != 0) {
        return Err(Error::invalid(format!(
            "needs a shape that ends in a multiple of {elements}, not {sizes:?}"
        )));
    }
    ensure!(node.elem(0)? == ElemType::U8, "needs bytes, not elements of type {}", node.elem(0)?);
    let shape: Vec<Expr> = sizes.iter().map(|&size| size.into()).collect();
    let blocks = shape.iter().product::<Expr>().div_floor(elements);
    let bytes = graph.reshape(bytes, &[&blocks * size])?;
    let levels = graph.constant(Tensor::from_ints(DType::F32, &[LEVELS.len()], LEVELS));
    let y = graph.compute(&[blocks, elements.into()], |scope, index| {
        formula(&Block { scope, bytes, start: &index[0] * size, levels }, &index[1])
    })?;
    let y = graph.reshape(y, &shape)?;
    Ok(graph.cast(y, stated_float(node, "output_dtype")?.unwrap_or(DType::F32))?)
}
