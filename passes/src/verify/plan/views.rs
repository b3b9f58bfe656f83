//! Where tensors lie: that a view gives each element a place of its own, and that two views agree.

use olc_ir::Expr;
use olc_ir::graph::{Compute, Constant, Value};
use olc_ir::plan::{Body, Plan, View};

use super::claims::{Judge, Verdict, ensure, reject};
use crate::verify::Property::{Bounds, Shapes};
use crate::verify::prover::exact;

/// One dimension of a box in memory.
pub struct Dimension {
    pub extent: Expr,
    pub stride: Expr,
}

pub fn of(plan: &Plan, tensor: Value) -> Verdict<&View> {
    let Some(view) = plan.views.get(&tensor) else { reject!(Shapes, "{tensor} lies nowhere") };
    check_form(plan, tensor, view)?;
    Ok(view)
}

pub fn check_form(plan: &Plan, tensor: Value, view: &View) -> Verdict {
    let info = &plan.graph.values[tensor];
    let fits = view.strides.len() == info.shape.len() && plan.buffers[view.buffer].dtype == info.dtype;
    ensure!(fits, Shapes, "the view of {tensor} has another rank or type");
    Ok(())
}

pub fn address(view: &View, index: &[Expr]) -> Expr {
    let along = |(dimension, (position, stride)): (usize, (&Expr, &Expr))| match &view.blocked {
        Some(blocked) if blocked.dimension == dimension => {
            exact::div(position, blocked.length) * &blocked.stride
                + exact::modulo(position, blocked.length) * stride
        }
        _ => position * stride,
    };
    index.iter().zip(&view.strides).enumerate().map(along).sum::<Expr>() + &view.offset
}

/// The unscheduled form of `compute`: its scalars as they are, with an address for each index.
pub fn unscheduled<'v>(compute: &Compute, view: impl Fn(Value) -> Verdict<&'v View>) -> Verdict<Body> {
    let reads = compute.reads().map(|(_, tensor, _)| tensor);
    reads.chain(compute.outputs()).try_for_each(|tensor| view(tensor).map(drop))?;
    let found = |tensor| view(tensor).ok().expect("each has just been found");
    let target = compute.initial.map(|_| found(compute.stores[0].target).buffer);
    Ok(compute.relocate(target, |tensor, index| {
        let view = found(tensor);
        (view.buffer, address(view, index))
    }))
}

/// Whether two constants are the same bytes, without working either out.
pub fn are_same(a: &Constant, b: &Constant) -> bool {
    match (a, b) {
        (Constant::Data(a), Constant::Data(b)) => std::ptr::eq(&*a.bytes, &*b.bytes) || a.bytes == b.bytes,
        (Constant::Derived(a), Constant::Derived(b)) => std::sync::Arc::ptr_eq(a, b),
        _ => false,
    }
}

/// An index that `view` takes to `address`, whether or not it is in range. Each term goes to the longest stride in it.
fn index_at(view: &View, shape: &[Expr], address: &Expr) -> Option<Vec<Expr>> {
    let mut index = vec![Expr::ZERO; shape.len()];
    let within = address - &view.offset;
    let terms = within.terms().iter().cloned().map(Expr::from).chain([within.offset().into()]);
    for term in terms.filter(|term| *term != 0) {
        let long = (0..shape.len()).filter(|&dimension| shape[dimension] != 1);
        let steps = long.filter_map(|dimension| Some((dimension, term.div_exact(&view.strides[dimension])?)));
        let length = |stride: &Expr| (stride.size(), stride.offset());
        let (dimension, steps) = steps.max_by_key(|(dimension, _)| length(&view.strides[*dimension]))?;
        index[dimension] = &index[dimension] + steps;
    }
    (self::address(view, &index) == *address).then_some(index)
}

impl Judge<'_> {
    /// Claims that `address` lies in the room of `tensor`. With open strides that is far easier to prove of each
    /// dimension than of their sum.
    pub fn within_tensor(&mut self, what: &'static str, address: &Expr, tensor: Value) -> Verdict {
        let view = of(self.plan, tensor)?;
        let shape = &self.plan.graph.values[tensor].shape;
        let is_element = index_at(view, shape, address).is_some_and(|index| {
            self.attempt(|judge| {
                index.iter().zip(shape).try_for_each(|(at, size)| judge.within(what, at, size))
            })
        });
        if is_element {
            self.proved(Bounds);
            return Ok(());
        }
        self.within(what, address, &view.room)
    }

    /// Claims that the elements of a box have addresses of their own in `0..room`.
    ///
    /// They do if, in some order, each dimension's stride steps over all that the ones before it span.
    pub fn fills_box(&mut self, mut dimensions: Vec<Dimension>, room: &Expr) -> Verdict {
        if dimensions.iter().any(|dimension| dimension.extent == 0) {
            return Ok(());
        }
        dimensions.retain(|dimension| dimension.extent != 1);
        self.scoped(|judge| {
            let mut inner = Dimension { extent: Expr::ONE, stride: Expr::ONE };
            let extents: Vec<Expr> = dimensions.iter().map(|dimension| dimension.extent.clone()).collect();
            while !dimensions.is_empty() {
                let span = &inner.stride * &inner.extent;
                let nearness =
                    |next: &Dimension| (next.stride != span, next.stride.size(), next.stride.offset());
                let nearest = (0..dimensions.len()).min_by_key(|&n| nearness(&dimensions[n])).unwrap_or(0);
                let next = dimensions.swap_remove(nearest);
                judge.spans_at_most(
                    "the span of a tensor's inner dimensions",
                    &inner,
                    &next.stride,
                    &extents,
                )?;
                inner = next;
            }
            judge.spans_at_most("the span of a tensor", &inner, room, &extents)
        })
    }

    fn spans_at_most(
        &mut self,
        what: &'static str,
        inner: &Dimension,
        limit: &Expr,
        extents: &[Expr],
    ) -> Verdict {
        let span = &inner.stride * &inner.extent;
        if span != *limit {
            extents.iter().for_each(|extent| self.points.assume(extent - 1));
            let is_factor = |steps: &Expr| steps * &inner.stride == *limit;
            if let Some(steps) =
                (inner.stride != 0).then(|| limit.div_exact(&inner.stride)).flatten().filter(is_factor)
                && self.holds(&(steps - &inner.extent))
            {
                self.proved(Shapes);
                return Ok(());
            }
        }
        self.at_most(Shapes, what, &span, limit)
    }

    /// Claims that a view maps the indices of `shape` one-to-one into its room, when it starts at zero.
    pub fn fills_room(&mut self, view: &View, shape: &[Expr]) -> Verdict {
        let dimension =
            |(extent, stride): (&Expr, &Expr)| Dimension { extent: extent.clone(), stride: stride.clone() };
        let mut dimensions: Vec<Dimension> = shape.iter().zip(&view.strides).map(dimension).collect();
        if let Some(blocked) = &view.blocked {
            ensure!(
                blocked.length > 0 && blocked.dimension < shape.len(),
                Shapes,
                "a view has no such blocks"
            );
            let blocks = exact::div(&shape[blocked.dimension] + (blocked.length - 1), blocked.length);
            dimensions[blocked.dimension].extent = blocked.length.into();
            dimensions.push(Dimension { extent: blocks, stride: blocked.stride.clone() });
        }
        self.fills_box(dimensions, &view.room)
    }

    /// Claims that `tensor` lies densely at the start of its buffer, with its last dimension innermost.
    pub fn is_row_major(&mut self, tensor: Value) -> Verdict {
        let view = of(self.plan, tensor)?;
        let shape = &self.plan.graph.values[tensor].shape;
        let mut strides = vec![Expr::ONE; shape.len()];
        for dimension in (1..shape.len()).rev() {
            strides[dimension - 1] = &strides[dimension] * &shape[dimension];
        }
        let dense = View { offset: Expr::ZERO, strides, blocked: None, ..view.clone() };
        self.lies_at("the address of a row-major element", view, &dense, shape)
    }

    /// Claims that two views put each index of `shape` at the same place.
    pub fn lies_at(&mut self, what: &'static str, view: &View, wanted: &View, shape: &[Expr]) -> Verdict {
        ensure!(
            view.buffer == wanted.buffer,
            Shapes,
            "{what} is in {} and not {}",
            view.buffer,
            wanted.buffer
        );
        if view.offset == wanted.offset && view.strides == wanted.strides && view.blocked == wanted.blocked {
            self.proved(Shapes);
            return Ok(());
        }
        self.scoped(|judge| {
            let index: Vec<Expr> = shape.iter().map(|extent| judge.enter(extent.clone())).collect();
            judge.equal(Shapes, what, &address(view, &index), &address(wanted, &index))
        })
    }
}
