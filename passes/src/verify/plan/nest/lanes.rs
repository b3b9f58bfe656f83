//! That the lanes of a nest's vectors hold every value that they carry, and its accumulators every sum.

use cranelift_entity::SecondaryMap;
use olc_ir::plan::{Body, Microkernel, MicrokernelChoice, Nest, Op};
use olc_ir::scalar::{Binary, ByteTerm, Bytes, DotForm, Fold, FoldKind, Scalar};
use olc_ir::{Atom, DType, Expr};

use crate::verify::Property::Coverage;
use crate::verify::plan::claims::{Judge, Positions, Verdict, ensure, reject};
use crate::verify::prover::interval::Interval;

const NARROW: Interval = Interval { low: i32::MIN as i128, high: i32::MAX as i128 };

fn is_narrow(range: Interval) -> bool {
    NARROW.contains(range)
}

pub fn check(judge: &mut Judge, nest: &Nest, point: &Positions) -> Verdict {
    nest.microkernels.iter().try_for_each(|choice| microkernel(judge, &nest.body, *choice))?;
    let Some(vector) = nest.schedule.vector else { return Ok(()) };
    let body = &nest.body;
    let along = || body.folds().filter(|(_, fold)| fold.axes.contains(&vector.axis)).map(|(_, fold)| fold);
    if along().any(|fold| matches!(fold.kind, FoldKind::Arg { .. })) {
        let is_short = is_narrow(judge.points.interval(&point[vector.axis]));
        ensure!(is_short, Coverage, "the position of an extreme may not fit in its lane");
    }
    let lane_bytes = usize::from(nest.lane_bytes);
    let fits = |dtype: DType| dtype.bytes() <= lane_bytes && (lane_bytes >= 4 || !dtype.is_float());
    if body.scalars.values().all(|(_, dtype)| fits(*dtype)) {
        return Ok(());
    }
    let dependence = body.dependence();
    let mut held: Vec<Scalar> = along().flat_map(|fold| fold.terms.iter().copied()).collect();
    for (scalar, op) in body.ops().filter(|(scalar, _)| dependence.of(*scalar).contains(vector.axis)) {
        held.push(scalar);
        held.extend(op.clone().arguments_mut().into_iter().map(|argument| *argument));
    }
    held.extend(body.stores.iter().map(|store| store.value).filter(|_| body.axes.contains(&vector.axis)));
    held.retain(|&scalar| !is_key(judge, body, scalar));
    let ranges = ranges(judge, body, point);
    for scalar in held.into_iter().filter(|&scalar| !fits(body.dtype(scalar))) {
        ensure!(
            ranges[scalar].is_some() && lane_bytes == 4,
            Coverage,
            "{scalar} may not fit in a lane of {} bytes",
            nest.lane_bytes
        );
        judge.proved(Coverage);
    }
    Ok(())
}

/// Whether `scalar` is a widened byte that only picks from tables with a byte for each of its values. Shuffles take that
/// as it was, and read all of such a table.
fn is_key(judge: &Judge, body: &Body, scalar: Scalar) -> bool {
    let picks = |(op, dtype): &(Op, DType)| match op {
        Op::Read(table, address) if address.as_atom() == Some(&Atom::Scalar(scalar)) => {
            let entries = judge.plan.buffers[*table].elements.as_const();
            *dtype == DType::U8 && entries.is_some_and(|entries| entries > u8::MAX.into())
        }
        _ => !op.operands().contains(&scalar),
    };
    matches!(*body.op(scalar), Op::Cast(byte) if body.dtype(byte) == DType::U8)
        && body.stores.iter().all(|store| store.value != scalar)
        && !body.is_update()
        && body.scalars.values().all(picks)
}

/// Claims that a microkernel multiplies what its fold's terms hold, and that no 16-bit half of a sum overflows.
fn microkernel(
    judge: &mut Judge,
    body: &Body,
    MicrokernelChoice { fold, microkernel }: MicrokernelChoice,
) -> Verdict {
    let Op::Fold(fold @ Fold { kind: FoldKind::Dot(form), .. }) = body.op(fold) else {
        reject!(Coverage, "{fold} has a microkernel, but is no contraction")
    };
    let takes_signed = matches!(
        microkernel,
        Microkernel::SignedBytes | Microkernel::SignedBytePairs | Microkernel::SignedByteMatrices
    );
    let has_own_signs = |bytes: &Bytes| {
        let fits = |term: &ByteTerm| term.is_signed || term.greatest < 128;
        if takes_signed { bytes.0.iter().all(fits) } else { !bytes.are_signed() }
    };
    let (bytes, steps) = match (fold.bytes().filter(has_own_signs), microkernel) {
        _ if microkernel == Microkernel::of(*form) => return Ok(()),
        (_, Microkernel::BFloatMatrices) if *form == DotForm::BFloatPairs => return Ok(()),
        (Some(_), Microkernel::WidenedBytes | Microkernel::SignedBytes) => return Ok(()),
        (Some(_), Microkernel::ByteMatrices | Microkernel::SignedByteMatrices) => return Ok(()),
        (Some(bytes), Microkernel::BytePairs | Microkernel::SignedBytePairs) => (bytes, Expr::ONE),
        (Some(bytes), Microkernel::BytesInHalves) => {
            (bytes, judge.size(&body.volume(fold.axes.iter().copied())))
        }
        _ => reject!(Coverage, "{microkernel:?} cannot multiply {form:?}"),
    };
    let pair = 2 * i64::from(bytes.0[0].greatest) * i64::from(bytes.0[1].greatest);
    judge.at_most(Coverage, "the greatest sum in half a lane", &(steps * pair), &i64::from(i16::MAX).into())
}

/// The range of each integer that an `i32` is sure to hold.
fn ranges(judge: &Judge, body: &Body, point: &Positions) -> SecondaryMap<Scalar, Option<Interval>> {
    let mut found = SecondaryMap::<Scalar, Option<Interval>>::new();
    for (scalar, (op, dtype)) in body.scalars.iter().filter(|(_, (_, dtype))| !dtype.is_float()) {
        let both = |a: Scalar, b: Scalar| found[a].zip(found[b]);
        let range = match *op {
            _ if dtype.bytes() < 8 => Some(Interval { low: dtype.range().0, high: dtype.range().1 }),
            _ if *dtype == DType::U64 => None,
            Op::Const(number) => Some(Interval::point(number.int())),
            Op::Index(ref expr) => Some(judge.points.interval(&judge.place(expr, point))),
            Op::Cast(a) => found[a],
            Op::Checked { index, .. } => {
                found[index].map(|range| Interval { low: 0, high: range.high.max(0) })
            }
            Op::Binary(Binary::Add, a, b) => both(a, b).map(|(a, b)| a + b),
            Op::Binary(Binary::Sub, a, b) => both(a, b).map(|(a, b)| a - b),
            Op::Binary(Binary::Min | Binary::Max, a, b)
            | Op::Select(_, a, b)
            | Op::When { then: a, otherwise: b, .. } => both(a, b).map(|(a, b)| a.hull(b)),
            _ => None,
        };
        found[scalar] = range.filter(|&range| is_narrow(range));
    }
    found
}
