//! Reads of packed buffers and of widened panels: what they stand for, and that their whole vectors are in bounds.

use olc_ir::expr::flatten;
use olc_ir::plan::{Body, Buffer, Encoding, Nest, Op, PackedRead, Vectors};
use olc_ir::scalar::{AxisSet, Scalar};
use olc_ir::{Atom, Axis, Expr};

use crate::verify::Property::{Bounds, Coverage};
use crate::verify::plan::claims::{Judge, Positions, Remainders, Verdict, ensure, reject};
use crate::verify::prover::exact;

/// A body that copies one element of `source` to each place of a packed buffer where its guards hold.
pub struct Packing<'a> {
    pub body: &'a Body,
    pub source: Buffer,
    pub address: &'a Expr,
    pub guards: Vec<&'a Expr>,
}

pub fn packing<'a>(judge: &Judge<'a>, buffer: Buffer) -> Verdict<Packing<'a>> {
    let Encoding::Packed(body) = &judge.plan.buffers[buffer].encoding else {
        reject!(Coverage, "{buffer} is not packed")
    };
    let [store] = &body.stores[..] else { reject!(Coverage, "the packing of {buffer} has several stores") };
    let mut guards: Vec<&Expr> = store.guards.iter().collect();
    let mut value = store.value;
    if let Op::When { guards: own, then, .. } = body.op(value) {
        guards.extend(own);
        value = *then;
    }
    match body.op(value) {
        Op::Read(source, address) if body.op(value).operands().is_empty() && store.target == buffer => {
            Ok(Packing { body, source: *source, address, guards })
        }
        _ => reject!(Coverage, "the packing of {buffer} is no copy"),
    }
}

/// The nest's body, in which each packed read is a read of the element that was packed there.
pub fn unpack(judge: &mut Judge, nest: &Nest, point: &Positions) -> Verdict<Body> {
    let mut body = nest.body.clone();
    for (scalar, buffer, address) in nest.body.reads() {
        if matches!(judge.plan.buffers[buffer].encoding, Encoding::Plain) {
            ensure!(
                !nest.is_padded(buffer),
                Bounds,
                "it reads whole vectors of {buffer}, which is not padded"
            );
            continue;
        }
        let Some(read) = nest.packed.iter().find(|packed| packed.read == scalar) else {
            reject!(Coverage, "nothing says what {scalar} reads of {buffer}")
        };
        let packing = packing(judge, buffer)?;
        ensure!(
            read.point.len() == packing.body.axes.len(),
            Coverage,
            "{scalar} names no point of its packing"
        );
        judge.scoped(|judge| {
            packed_read(judge, &packing, read, address, point)?;
            match nest.schedule.vector {
                Some(vector) if nest.is_padded(buffer) => {
                    whole_vectors(judge, nest, vector, &packing, read, point)
                }
                _ => Ok(()),
            }
        })?;
        body.scalars[scalar].0 = Op::Read(packing.source, packing.at(packing.address, &read.point));
    }
    Ok(body)
}

impl Packing<'_> {
    /// One of its expressions at a point.
    fn at(&self, expr: &Expr, point: &[Expr]) -> Expr {
        exact::substitute(expr, &mut |atom| match atom {
            Atom::Axis(axis) => Some(point[self.body.axes.iter().position(|own| own == axis)?].clone()),
            _ => None,
        })
    }
}

/// Claims that the packing stores an element at the place that `read` reads.
fn packed_read(
    judge: &mut Judge,
    packing: &Packing,
    read: &PackedRead,
    address: &Expr,
    at: &Positions,
) -> Verdict {
    let store = &packing.body.stores[0];
    let shape = packing.body.shape();
    let own = judge.any_point(&packing.body.extents);
    let index: Vec<Expr> = packing.body.axes.iter().map(|&axis| own[axis].clone()).collect();
    judge.equal(
        Coverage,
        "the address of a packed element",
        &judge.place(&store.index, &own),
        &flatten(&index, &shape),
    )?;
    let elements = &judge.plan.buffers[store.target].elements;
    judge.at_most(Bounds, "the number of packed elements", &shape.iter().product(), elements)?;

    let point: Vec<Expr> = read.point.iter().map(|position| judge.place(position, at)).collect();
    judge.equal(
        Coverage,
        "the address of a packed read",
        &judge.place(address, at),
        &flatten(&point, &shape),
    )?;
    // The graph's proof puts the element in its tensor wherever the read counts. That is all that bounds a
    // position which a symbol or data picks.
    let source = judge.simplify(&packing.at(packing.address, &point), Remainders::Expand);
    let in_source = [source.clone(), &judge.plan.buffers[packing.source].elements - 1 - source];
    for (position, extent) in point.iter().zip(&shape) {
        let is_picked = position.any(&mut |atom| matches!(atom, Atom::Scalar(_) | Atom::Sym(_)));
        judge.scoped(|judge| {
            in_source.iter().filter(|_| is_picked).for_each(|bound| judge.points.assume(bound.clone()));
            judge.within("a position in a packed buffer", position, extent)
        })?;
    }
    for guard in &packing.guards {
        let guard = judge.simplify(&packing.at(guard, &point), Remainders::Expand);
        if !in_source.contains(&guard) {
            judge.scoped(|judge| {
                in_source.iter().for_each(|bound| judge.points.assume(bound.clone()));
                judge.nonnegative(Coverage, "a guard of the packing", &guard)
            })?;
        }
    }
    Ok(())
}

/// Claims that the lanes which no mask turns off, past the end of the axis, still lie in the packed buffer.
fn whole_vectors(
    judge: &mut Judge,
    nest: &Nest,
    vector: Vectors,
    packing: &Packing,
    read: &PackedRead,
    at: &Positions,
) -> Verdict {
    let body = &nest.body;
    let dependence = body.dependence();
    if !dependence.of(read.read).contains(vector.axis) {
        return Ok(());
    }
    let is_looked_up = |scalar: &Scalar| dependence.of(*scalar).contains(vector.axis);
    ensure!(
        !body.op(read.read).operands().iter().any(is_looked_up),
        Bounds,
        "it looks up lanes with no mask"
    );
    let lanes = i64::from(vector.lanes);
    let extent = judge.size(&body.extents[vector.axis]);
    let first = match starts_are_aligned(nest, vector) {
        true => judge.any_below(exact::div(extent + (lanes - 1), lanes)) * lanes,
        false => judge.any_below(extent),
    };
    let mut at = at.clone();
    at[vector.axis] = &first + judge.any_below(lanes.into());
    let mut in_first_lane = at.clone();
    in_first_lane[vector.axis] = first;
    for (position, extent) in read.point.iter().zip(packing.body.shape()) {
        let [any, first] = [&at, &in_first_lane].map(|at| judge.place(position, at));
        // The first lane of a vector is a point of the body.
        if any == first || judge.simplify(&(&any - first), Remainders::Keep) == 0 {
            judge.proved(Bounds);
        } else {
            judge.within("a lane's position in a packed buffer", &any, &extent)?;
        }
    }
    Ok(())
}

/// Whether each vector starts at a multiple of its lanes. In a fold, a guard can put off the first step.
fn starts_are_aligned(nest: &Nest, vector: Vectors) -> bool {
    let lanes = Expr::from(i64::from(vector.lanes));
    let is_multiple = |expr: &Expr| expr.div_exact(&lanes).is_some();
    if let Some(each) = nest.loops.iter().find(|each| each.axis == vector.axis) {
        return each
            .runs
            .iter()
            .all(|run| is_multiple(&run.start) && (run.count == 1 || is_multiple(&run.size.into())));
    }
    let delays = |guard: &Expr| {
        guard.stride(vector.axis).and_then(|slope| slope.as_const()).is_some_and(|slope| slope > 0)
    };
    !nest.body.folds().any(|(_, fold)| fold.guards.iter().any(delays))
}

/// Claims that a widened panel holds, for each tile that reads it, the terms that the tile would have worked out.
pub fn check_widened(judge: &mut Judge, nest: &Nest, at: &Positions) -> Verdict {
    let Some((contraction, panel)) = nest.contraction.as_ref().zip(nest.widened()) else { return Ok(()) };
    let Nest { body, schedule, .. } = nest;
    let held: Vec<Scalar> = contraction.streamed.scalars().collect();
    let (Some(vector), Op::Fold(fold)) = (schedule.vector, body.op(contraction.fold)) else {
        reject!(Coverage, "it widens a panel, but is no contraction")
    };
    let Some((choosing, sharing)) = schedule.order.split_at_checked(panel.depth) else {
        reject!(Order, "its panel is widened in no loop")
    };
    let summed = contraction.summed(body);
    let fixed = choosing.iter().copied().filter(|&axis| schedule.jam.is_none_or(|jam| jam.axis != axis));
    let dependence = body.dependence();
    let used = AxisSet::of(held.iter().flat_map(|&scalar| dependence.of(scalar).iter()));
    let varying = used.minus(AxisSet::of(fixed.chain(summed.iter().copied())));
    let is_shared = varying.is_empty() && choosing.contains(&vector.axis) && !sharing.is_empty();
    let of_terms = body.cone(fold.terms.iter().copied());
    ensure!(
        is_shared && held.iter().all(|&scalar| of_terms[scalar]),
        Order,
        "tiles that need different panels share one"
    );
    ensure!(
        held.iter().all(|&scalar| judge.plan.buffers[panel.buffer].dtype == body.dtype(scalar)),
        Coverage,
        "its panel has another type"
    );

    // The positions of one tile are different modulo its width, and each scalar has that width to itself.
    let extent = |&axis: &Axis| judge.size(&body.extents[axis]);
    let step = vector.width() * held.len() as i64;
    let shape: Vec<Expr> = summed.iter().map(extent).chain([step.into()]).collect();
    let column = exact::modulo(&at[vector.axis], vector.width());
    let index: Vec<Expr> = summed.iter().map(|&axis| at[axis].clone()).chain([column]).collect();
    judge.equal(
        Coverage,
        "the address in a panel",
        &judge.place(&panel.address, at),
        &flatten(&index, &shape),
    )?;
    let elements = &judge.plan.buffers[panel.buffer].elements;
    judge.at_most(Bounds, "the number of widened elements", &shape.iter().product(), elements)?;

    // A panel is widened whole, whatever the guards around the term say.
    let has_guards = |op: &Op| matches!(op, Op::When { .. } | Op::Fold(_)) && !op.exprs().is_empty();
    if !body.ops().any(|(_, op)| has_guards(op)) && body.stores.iter().all(|store| store.guards.is_empty()) {
        return Ok(());
    }
    let cone = body.cone(held);
    for (_, op) in body.ops().filter(|(scalar, _)| cone[*scalar]) {
        match op {
            Op::Checked { .. } => reject!(Bounds, "its panel checks indices that guards leave out"),
            Op::Read(buffer, address)
                if !nest.is_padded(*buffer) && body.extents.keys().any(|axis| address.uses(axis)) =>
            {
                let elements = &judge.plan.buffers[*buffer].elements;
                judge.within("a read for a panel", &judge.place(address, at), elements)?;
            }
            _ => {}
        }
    }
    Ok(())
}
