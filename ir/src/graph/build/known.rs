//! Works out small tensors while the graph is built, so that shape arithmetic becomes expressions.

use super::{BuildError, Builder, Result};
use crate::expr::{flatten, unflatten};
use crate::graph::interpret::{Memory, run_compute};
use crate::graph::{Binary, Compute, Constant, FoldKind, Op, Scalar, ScalarOp, Unary, Value};
use crate::{Atom, DType, Expr, Number, Tensor};

/// The most elements of a constant that is worked out at once, and the most steps spent on it.
const CONSTANT_ELEMENTS: i64 = 1024;
const CONSTANT_STEPS: i64 = 1 << 16;
/// The most elements of a tensor that is followed symbolically, and the most atoms of each.
const SYMBOLIC_ELEMENTS: i64 = 64;
const SYMBOLIC_ATOMS: usize = 200;

fn followed(dtype: DType) -> bool {
    matches!(dtype, DType::I64 | DType::I32 | DType::Bool)
}

impl Builder {
    /// An `i64` tensor of `shape` that holds `elements` in row-major order.
    pub fn from_elements(&mut self, shape: &[usize], elements: &[Expr]) -> Result<Value> {
        if let Some(numbers) = elements.iter().map(Expr::as_const).collect::<Option<Vec<_>>>() {
            return Ok(self.constant(Tensor::from_ints(DType::I64, shape, numbers)));
        }
        let shape: Vec<Expr> = shape.iter().map(|&size| size.into()).collect();
        self.compute(&shape, |scope, index| {
            let position = flatten(index, &shape);
            let first = scope.index(&elements[0]);
            (1..elements.len())
                .fold(first, |earlier, n| scope.when(vec![&position - n], scope.index(&elements[n]), earlier))
        })
    }

    /// The elements of an integer or `Bool` tensor, if all can be written without reading data.
    pub fn known_elements(&self, value: Value) -> Option<Vec<Expr>> {
        let count = self.count(value).as_const()?;
        (0..count as usize).map(|position| self.known(value, position)).collect()
    }

    /// The elements of a short integer or `Bool` tensor. Each that only data decides gets a symbol.
    pub fn elements(&mut self, value: Value) -> Result<Vec<Expr>> {
        self.bind_elements(value, true)
    }

    /// Like [`Self::elements`], for a tensor that is known to hold nothing negative, such as a count.
    pub fn sizes(&mut self, value: Value) -> Result<Vec<Expr>> {
        self.bind_elements(value, false)
    }

    /// A symbol that stands for `expr`, which keeps the expressions that use it short. A constant stays one.
    pub fn bind(&mut self, expr: &Expr, signed: bool) -> Result<Expr> {
        if expr.as_const().is_some() {
            return Ok(expr.clone());
        }
        let (value, sym) = (self.from_elements(&[], std::slice::from_ref(expr))?, self.symbol(signed));
        self.push(Op::Bind { value, sym });
        Ok(sym.into())
    }

    /// Makes a shape of numbers that may come from data, and so be anything. Each of those becomes
    /// a symbol that is not negative, and the run fails unless a tensor of that shape could exist.
    pub fn settle(&mut self, shape: &[Expr]) -> Result<Vec<Expr>> {
        if !shape.iter().any(Expr::is_signed) {
            return Ok(shape.to_vec());
        }
        self.require(shape.iter().cloned(), |_| "is given a negative size".into())?;
        let settled = |size: &Expr| if size.is_signed() { self.bind(size, false) } else { Ok(size.clone()) };
        let shape = shape.iter().map(settled).collect::<Result<Vec<_>>>()?;
        self.require_room(&shape)?;
        Ok(shape)
    }

    /// Needs a tensor of `shape` to be no larger than [`Self::MAX_BYTES`], so that its size cannot wrap.
    pub fn require_room(&mut self, shape: &[Expr]) -> Result<()> {
        let room =
            shape.iter().fold(Expr::from(Self::MAX_BYTES / 8), |room, size| room.div_floor(size.at_least(1)));
        self.require([room - 1], |_| "is given sizes too large for any memory".into())
    }

    fn bind_elements(&mut self, value: Value, signed: bool) -> Result<Vec<Expr>> {
        let (dtype, shape) = (self.dtype(value), self.shape(value));
        let limit = if self.graph.is_constant(value) { i64::MAX } else { CONSTANT_ELEMENTS };
        let count = self.count(value).as_const().filter(|&count| count <= limit && !dtype.is_float());
        let count = count.ok_or_else(|| {
            BuildError(format!(
                "needs a list of integers whose length is fixed, not {dtype}{}",
                self.describe(value)
            ))
        })?;
        let mut elements = Vec::new();
        for position in 0..count as usize {
            elements.push(match self.known(value, position) {
                Some(element) => element,
                None => {
                    let index = unflatten(&position.into(), &shape);
                    let element = self.compute(&[], |scope, _| scope.read(value, &index).cast(DType::I64))?;
                    let sym = self.symbol(signed && dtype != DType::Bool);
                    self.push(Op::Bind { value: element, sym });
                    sym.into()
                }
            });
        }
        self.remember(value, elements.iter().cloned().map(Some).collect());
        Ok(elements)
    }

    fn known(&self, value: Value, position: usize) -> Option<Expr> {
        match &self.graph.values[value].constant {
            Some(Constant::Data(tensor)) if !tensor.dtype.is_float() && position < tensor.len() => {
                Some(tensor.get(position).int().into())
            }
            _ => {
                self.regions.iter().rev().find_map(|region| region.known.get(&value))?.get(position)?.clone()
            }
        }
    }

    /// Records what is known of a tensor, and returns whether that makes it a constant.
    fn remember(&mut self, value: Value, elements: Vec<Option<Expr>>) -> bool {
        let numbers: Option<Vec<i64>> = elements.iter().map(|element| element.as_ref()?.as_const()).collect();
        let info = &mut self.graph.values[value];
        if let (Some(numbers), Some(shape)) = (numbers, info.fixed_shape()) {
            info.constant
                .get_or_insert_with(|| Constant::Data(Tensor::from_ints(info.dtype, &shape, numbers)));
            return true;
        }
        if elements.iter().any(Option::is_some) {
            self.regions.last_mut().expect("a region is open").known.insert(value, elements);
        }
        false
    }

    /// Learns what it can of a compute's target, and returns whether that is now a constant.
    pub(super) fn work_out(&mut self, compute: &Compute) -> Result<bool> {
        let target = compute.stores[0].target;
        let info = &self.graph.values[target];
        let (Some(count), Some(shape)) = (info.count().as_const(), info.fixed_shape()) else {
            return Ok(false);
        };
        let steps = compute
            .extents
            .values()
            .try_fold(1i64, |steps, extent| Some(steps.saturating_mul(extent.as_const()?.max(1))));
        if count > CONSTANT_ELEMENTS || steps.is_none_or(|steps| steps > CONSTANT_STEPS) {
            return Ok(false);
        }
        // Quantised weights are left as bytes, so that passes can still compute in integers with them.
        let is_byte = |value: Value| matches!(self.dtype(value), DType::I8 | DType::U8);
        let widens = |input: Value| is_byte(input) && self.count(input) == count && !is_byte(target);
        if count > SYMBOLIC_ELEMENTS && compute.inputs().any(widens) {
            return Ok(false);
        }
        let inputs: Option<_> =
            compute.inputs().map(|input| Some((input, self.as_constant(input)?))).collect();
        if let (Some(tensors), true) = (inputs, compute.is_fixed()) {
            let mut memory = Memory { tensors, ..Memory::default() };
            // A failed check is left for the run to report, as a branch may never get there.
            let done = run_compute(compute, &mut memory, |_| (info.dtype, shape.clone())).is_ok();
            self.graph.values[target].constant =
                memory.tensors.remove(&target).filter(|_| done).map(Constant::Data);
            return Ok(done);
        }
        if !followed(info.dtype)
            || compute.seed.is_some()
            || steps.is_some_and(|steps| steps > SYMBOLIC_ELEMENTS)
        {
            return Ok(false);
        }
        let element = |position: i64| {
            let mut point = vec![Expr::ZERO; compute.extents.len()];
            point[..shape.len()].clone_from_slice(&unflatten(&position.into(), &info.shape));
            Evaluation { builder: self, compute, point, fuel: 2000 }.scalar(compute.stores[0].value)
        };
        let elements = (0..count).map(element).collect();
        Ok(self.remember(target, elements))
    }

    /// Like [`Self::work_out`], for a concatenation.
    pub(super) fn work_out_concat(&mut self, parts: &[Value], axis: usize, output: Value) -> bool {
        let info = &self.graph.values[output];
        let fixed =
            info.fixed_shape().filter(|shape| shape.iter().product::<usize>() <= CONSTANT_ELEMENTS as usize);
        let runs: Option<Vec<usize>> = parts
            .iter()
            .map(|&part| Some(self.graph.values[part].fixed_shape()?[axis..].iter().product()))
            .collect();
        let (Some(shape), Some(runs)) = (fixed, runs) else { return false };
        let origins = (0..shape[..axis].iter().product()).flat_map(|outer: usize| {
            runs.iter()
                .enumerate()
                .flat_map(move |(part, &run)| (0..run).map(move |n| (part, outer * run + n)))
        });
        if let Some(tensors) = parts.iter().map(|&part| self.as_constant(part)).collect::<Option<Vec<_>>>() {
            let joined =
                Tensor::from_numbers(info.dtype, &shape, origins.map(|(part, n)| tensors[part].get(n)));
            self.graph.values[output].constant = Some(Constant::Data(joined));
            return true;
        }
        followed(info.dtype)
            && self.remember(output, origins.map(|(part, n)| self.known(parts[part], n)).collect())
    }
}

/// Symbolic evaluation of an integer or `Bool` scalar at one point.
struct Evaluation<'a> {
    builder: &'a Builder,
    compute: &'a Compute,
    /// The position along each axis.
    point: Vec<Expr>,
    fuel: u32,
}

impl Evaluation<'_> {
    fn expr(&mut self, expr: &Expr) -> Option<Expr> {
        let mut complete = true;
        let value = expr.substitute(&mut |atom| match atom {
            Atom::Axis(axis) => Some(self.point[axis.as_u32() as usize].clone()),
            Atom::Scalar(scalar) => self.scalar(*scalar).or_else(|| {
                complete = false;
                None
            }),
            _ => None,
        });
        complete.then_some(value)
    }

    fn scalar(&mut self, scalar: Scalar) -> Option<Expr> {
        let (op, dtype) = &self.compute.scalars[scalar];
        self.fuel = self.fuel.checked_sub(1).filter(|_| followed(*dtype))?;
        let value = match op {
            ScalarOp::Const(number) => number.int().into(),
            ScalarOp::Index(expr) => self.expr(expr)?,
            ScalarOp::Read(value, index) => {
                let index: Option<Vec<Expr>> = index.iter().map(|position| self.expr(position)).collect();
                let flat = flatten(&index?, &self.builder.graph.values[*value].shape).as_const()?;
                self.builder.known(*value, flat.try_into().ok()?)?
            }
            ScalarOp::Unary(op, a) => match (op, self.scalar(*a)?) {
                (Unary::Not, a) if *dtype == DType::Bool => Expr::ONE - a,
                (Unary::Not, a) => -a - 1,
                (Unary::Abs, a) => a.at_least(-&a),
                (_, a) => -a,
            },
            ScalarOp::Binary(op, a, b) => {
                binary(self.builder, *op, self.compute.dtype(*a), self.scalar(*a)?, self.scalar(*b)?)?
            }
            ScalarOp::Select(cond, a, b) => match self.scalar(*cond)? {
                cond if cond == 0 => self.scalar(*b)?,
                cond if cond == 1 => self.scalar(*a)?,
                cond => cond.choose(self.scalar(*a)?, self.scalar(*b)?),
            },
            ScalarOp::Cast(a) if *dtype == DType::Bool => Expr::ONE - self.scalar(*a)?.equals(0),
            // Narrowing keeps a size as it is, but must wrap a number that data decides.
            ScalarOp::Cast(a) => self.scalar(*a).filter(|a| *dtype == DType::I64 || !a.is_signed())?,
            ScalarOp::When { guards, then, otherwise } => {
                let holds: Option<Expr> = guards.iter().map(|guard| Some(self.expr(guard)?.step())).product();
                self.scalar(if holds?.as_const()? == 1 { *then } else { *otherwise })?
            }
            ScalarOp::Checked { index, limit, .. } => self
                .scalar(*index)
                .filter(|index| index.is_nonnegative() && (limit - 1 - index).is_nonnegative())?,
            ScalarOp::Fold(fold) if fold.guards.is_empty() => {
                let op = match fold.kind {
                    FoldKind::Sum => Binary::Add,
                    FoldKind::Product => Binary::Mul,
                    FoldKind::Max => Binary::Max,
                    FoldKind::Min => Binary::Min,
                    _ => return None,
                };
                let extents: Vec<Expr> =
                    fold.axes.iter().map(|&axis| self.compute.extents[axis].clone()).collect();
                let mut total = None;
                for position in 0..extents.iter().product::<Expr>().as_const()? {
                    for (axis, at) in fold.axes.iter().zip(unflatten(&position.into(), &extents)) {
                        self.point[axis.as_u32() as usize] = at;
                    }
                    let term = self.scalar(fold.terms[0])?;
                    total = Some(match total {
                        Some(total) => binary(self.builder, op, *dtype, total, term)?,
                        None => term,
                    });
                }
                total?
            }
            _ => return None,
        };
        let wrapped =
            value.as_const().map(|number| Number::from_int(number).cast(DType::I64, *dtype).int().into());
        Some(wrapped.unwrap_or(value)).filter(|value| value.size() <= SYMBOLIC_ATOMS)
    }
}

fn binary(builder: &Builder, op: Binary, dtype: DType, a: Expr, b: Expr) -> Option<Expr> {
    if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
        return Some(op.apply(dtype, Number::from_int(a), Number::from_int(b)).int().into());
    }
    // Differences are compared, and must not wrap.
    let modest = |e: &Expr| e.offset().unsigned_abs() < 1 << 61 && !e.is_signed();
    let step = |e: Expr| match (builder.is_nonnegative(&e), builder.is_nonnegative(&(-&e - 1))) {
        (true, _) => Expr::ONE,
        (_, true) => Expr::ZERO,
        _ => e.step(),
    };
    let natural = builder.is_nonnegative(&a) && builder.is_nonnegative(&b);
    let exact = dtype != DType::I32 || (modest(&a) && modest(&b));
    Some(match op {
        Binary::Add if exact => a + b,
        Binary::Sub if exact => a - b,
        Binary::Mul if exact => a * b,
        Binary::Div if natural => a.div_floor(b),
        Binary::Rem if natural => a.modulo(b),
        Binary::Min => a.at_most(b),
        Binary::Max => a.at_least(b),
        Binary::And if dtype == DType::Bool => a * b,
        Binary::Or if dtype == DType::Bool => a.at_least(b),
        Binary::Xor if dtype == DType::Bool => (a + b).modulo(2),
        Binary::Eq if modest(&a) && modest(&b) => step(&a - &b) * step(b - a),
        Binary::Lt if modest(&a) && modest(&b) => step(b - a - 1),
        Binary::Le if modest(&a) && modest(&b) => step(b - a),
        _ => return None,
    })
}
