//! Works out small tensors while the graph is built, so that shape arithmetic becomes expressions.

use super::symbolic::{self, followed};
use super::{BuildError, Builder, Result};
use crate::expr::{flatten, unflatten};
use crate::graph::interpret::{Memory, run_compute};
use crate::graph::{Compute, Constant, Node, Op, ScalarOp, Value};
use crate::{DType, Expr, Tensor};

/// The most elements of a constant that is worked out at once, and the most steps spent on it.
const CONSTANT_ELEMENTS: i64 = 1024;
const CONSTANT_STEPS: i64 = 1 << 16;
/// The most elements of a tensor that is followed symbolically, and the most atoms of each.
const SYMBOLIC_ELEMENTS: i64 = 64;
const SYMBOLIC_ATOMS: usize = 200;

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

    /// The one integer that a tensor of any shape holds throughout, if it is made by repeating that.
    pub fn repeated_integer(&self, mut value: Value) -> Option<i64> {
        let mut computes =
            self.regions.iter().flat_map(|region| &region.nodes).rev().filter_map(Node::compute);
        while !self.graph.is_constant(value) {
            let maker = computes.find(|compute| compute.stores[0].target == value)?;
            match maker.op(maker.stores[0].value) {
                ScalarOp::Read(source, _) if maker.initial.is_none() => value = *source,
                _ => return None,
            }
        }
        let constant = self.as_constant(value).filter(|constant| !constant.dtype.is_float())?;
        let first = constant.ints().next()?;
        constant.ints().all(|other| other == first).then_some(first)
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
        let value = self.from_elements(&[], std::slice::from_ref(expr))?;
        let sym = self.symbol(signed);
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
        let dtype = self.dtype(value);
        let shape = self.shape(value);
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

    pub(super) fn known(&self, value: Value, position: usize) -> Option<Expr> {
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
            || compute.is_update()
            || steps.is_some_and(|steps| steps > SYMBOLIC_ELEMENTS)
        {
            return Ok(false);
        }
        let element = |position: i64| {
            let mut point = vec![Expr::ZERO; compute.extents.len()];
            point[..shape.len()].clone_from_slice(&unflatten(&position.into(), &info.shape));
            symbolic::element(self, compute, point)
        };
        let elements: Vec<Option<Expr>> = (0..count).map(element).collect();
        let shortened = |element: Option<Expr>| match element? {
            element if element.as_const().is_some() => Some(element),
            element if element.is_modest() && self.graph.follows_from_inputs(&element) => {
                self.shorten(&element).ok()
            }
            element => (element.size() <= SYMBOLIC_ATOMS).then_some(element),
        };
        let elements = elements.into_iter().map(shortened).collect();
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
