//! The scales and zero points that relate a quantised tensor to real numbers.

use olc_ir::graph::{Builder, Scope, Term, Value};
use olc_ir::{DType, Expr};

use crate::ops::elementwise::cast::{decode, integer_range};
use crate::ops::elementwise::minifloat::Minifloat;
use crate::{ElemType, Error, Node, Result, Typed};

/// Makes a parameter broadcast against a tensor of `shape`. A vector lies along `axis`.
pub fn align(b: &mut Builder, parameter: Value, shape: &[Expr], axis: usize) -> Result<Value> {
    let aligned = match &b.shape(parameter)[..] {
        _ if b.count(parameter) == 1 => b.reshape(parameter, &[])?,
        [length] if axis < shape.len() => {
            let mut column = vec![Expr::ONE; shape.len() - axis];
            column[0] = length.clone();
            b.reshape(parameter, &column)?
        }
        _ => parameter,
    };
    b.require_broadcast(aligned, shape)?;
    Ok(aligned)
}

/// An optional zero point, which must be of type `elem`.
pub fn zero_point(node: &Node, position: usize, elem: ElemType) -> Result<Option<Value>> {
    match node.optional(position).map(|_| node.typed(position)).transpose()? {
        Some(zero) if zero.elem != elem => {
            Err(Error::invalid(format!("has a zero point of type {} for elements of type {elem}", zero.elem)))
        }
        zero => Ok(zero.map(|zero| zero.value)),
    }
}

/// An integer's distance from its zero point, as an `i32`.
pub fn centre<'a>(q: Term<'a>, zero: Option<Term<'a>>) -> Term<'a> {
    zero.map_or(q.cast(DType::I32), |zero| q.cast(DType::I32) - zero.cast(DType::I32))
}

/// The integer of type `elem` that is nearest to a float number of `steps` from the zero point.
pub fn to_level<'a>(steps: Term<'a>, zero: Option<Term<'a>>, elem: ElemType) -> Term<'a> {
    let rounded = steps.round_even();
    let (least, greatest) = integer_range(elem);
    let level = zero.map_or(rounded, |zero| rounded + zero.cast(steps.dtype()));
    // The cast itself saturates at the ends of the type that stores the element.
    let whole = elem.bits() as u32 == elem.storage().bits();
    if whole { level } else { level.clamp(least, greatest) }.cast(elem.storage())
}

/// How the elements of a tensor share parameters.
#[derive(Clone, Copy)]
pub enum Sharing {
    /// All have one, or else all that have one position on this axis.
    Axis(usize),
    /// Runs of `size` along `axis`.
    Blocks { axis: usize, size: i64 },
}

/// A quantised tensor, less its parameters.
#[derive(Clone, Copy)]
pub struct Quantisation<'a> {
    pub elem: ElemType,
    pub shape: &'a [Expr],
    pub sharing: Sharing,
}

impl Quantisation<'_> {
    /// That of a tensor of any shape with one scale and one zero point.
    pub fn per_tensor(elem: ElemType) -> Self {
        Self { elem, shape: &[], sharing: Sharing::Axis(0) }
    }
}

/// What relates one element to a real number.
pub struct Parameters<'a> {
    pub scale: Term<'a>,
    pub zero: Option<Term<'a>>,
}

/// The parameters of a quantised tensor of one shape.
pub struct Grid {
    elem: ElemType,
    scale: Typed,
    zero: Option<Value>,
    sharing: Sharing,
    /// The shape that the parameters broadcast to.
    cells: Vec<Expr>,
}

impl Grid {
    /// The scale is the input at `position`, and the optional zero point is the next.
    pub fn new(node: &Node, b: &mut Builder, position: usize, tensor: Quantisation) -> Result<Self> {
        Self::apart(node, b, position, position + 1, tensor)
    }

    /// The scale and the optional zero point are the inputs at these positions.
    pub fn apart(
        node: &Node,
        b: &mut Builder,
        scale: usize,
        zero: usize,
        tensor: Quantisation,
    ) -> Result<Self> {
        let Quantisation { elem, shape, sharing } = tensor;
        let is_integer = elem.storage().is_integer() && elem.bits() <= 32 && elem != ElemType::F8E8M0;
        ensure!(is_integer, "cannot take {elem} as a quantised type");
        let scale = node.typed(scale)?;
        let zero = zero_point(node, zero, elem)?;
        let mut cells = shape.to_vec();
        let (Sharing::Axis(axis) | Sharing::Blocks { axis, .. }) = sharing;
        if let Sharing::Blocks { size, .. } = sharing {
            cells[axis] = cells[axis].div_ceil(size);
        }
        let scale = scale.with(align(b, scale.value, &cells, axis)?);
        let zero = zero.map(|zero| align(b, zero, &cells, axis)).transpose()?;
        Ok(Self { elem, scale, zero, sharing, cells })
    }

    /// The grid of an operator's result, which has one scale. Without a zero point, its type is `elem`.
    pub fn of_result(node: &Node, b: &mut Builder, position: usize, elem: ElemType) -> Result<Self> {
        Self::new(node, b, position, Quantisation::per_tensor(node.elem(position + 1).unwrap_or(elem)))
    }

    /// The scale and zero point of the element at `index`.
    pub fn at<'a>(&self, scope: Scope<'a>, index: &[Expr]) -> Parameters<'a> {
        let mut cell = index[index.len() - self.cells.len()..].to_vec();
        if let Sharing::Blocks { axis, size } = self.sharing {
            cell[axis] = cell[axis].div_floor(size);
        }
        let read = |value, elem| decode(scope.read_broadcast(value, &cell, &self.cells), elem);
        Parameters {
            scale: read(self.scale.value, self.scale.elem),
            zero: self.zero.map(|zero| read(zero, self.elem)),
        }
    }

    /// The real numbers that `q` stands for, as `dtype`.
    pub fn dequantise(&self, b: &mut Builder, q: Value, dtype: DType) -> Result<Value> {
        Ok(b.compute(&b.shape(q), |scope, index| {
            let q = decode(scope.read(q, index), self.elem);
            let Parameters { scale, zero } = self.at(scope, index);
            let steps = if q.dtype().is_float() { zero.map_or(q, |zero| q - zero) } else { centre(q, zero) };
            (steps.cast(DType::F32) * scale.cast(DType::F32)).cast(dtype)
        })?)
    }

    /// The elements nearest to `x`, with the quotient by the scale rounded to `precision`.
    pub fn quantise(&self, b: &mut Builder, x: Value, precision: DType, saturate: bool) -> Result<Typed> {
        let wide = if precision == DType::F64 { precision } else { DType::F32 };
        let value = b.compute(&b.shape(x), |scope, index| {
            let Parameters { scale, zero } = self.at(scope, index);
            let [x, scale] = [scope.read(x, index), scale].map(|term| term.cast(precision).cast(wide));
            let steps = (x / scale).cast(precision).cast(wide);
            match Minifloat::of(self.elem) {
                Some(format) => format.encode(zero.map_or(steps, |zero| steps + zero.cast(wide)), saturate),
                None => to_level(steps, zero, self.elem),
            }
        })?;
        Ok(Typed { value, elem: self.elem })
    }

    pub fn elem(&self) -> ElemType {
        self.elem
    }
}
