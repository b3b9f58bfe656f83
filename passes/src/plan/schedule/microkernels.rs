//! Chooses the fastest microkernel that keeps each sum of bytes exact.

use olc_ir::Machine;
use olc_ir::kernel::Dot;
use olc_ir::plan::{Body, Buffers, Contraction, Microkernel, MicrokernelChoice, Nest, Op};
use olc_ir::scalar::{DotForm, Fold, FoldKind, Scalar};

use crate::plan::vectors::{is_packable, words};

/// From the fastest, each with the dot product that a machine must have for it.
const OF_BYTES: [(Microkernel, Dot); 6] = [
    (Microkernel::Bytes, Dot::U8_I8),
    (Microkernel::SignedBytePairs, Dot::I8_I8_INTO_I16),
    (Microkernel::SignedBytes, Dot::I8_I8),
    (Microkernel::BytesInHalves, Dot::U8_I8_INTO_I16),
    (Microkernel::BytePairs, Dot::U8_I8_INTO_I16),
    (Microkernel::WidenedBytes, Dot::U8_I8_INTO_I16),
];

const OF_MATRICES: [Microkernel; 3] =
    [Microkernel::SignedByteMatrices, Microkernel::ByteMatrices, Microkernel::BFloatMatrices];

/// The nest has its schedule and its roles.
pub fn choose(buffers: &Buffers, nest: &Nest, machine: &Machine) -> Vec<MicrokernelChoice> {
    let Nest { body, schedule, .. } = nest;
    let Some(vector) = schedule.vector.filter(|vector| usize::from(vector.lanes) >= machine.lanes(4)) else {
        return Vec::new();
    };
    let choice = |(scalar, fold): (Scalar, &Fold)| {
        let FoldKind::Dot(form) = fold.kind else { return None };
        let roles = nest.contraction.as_ref().filter(|roles| roles.fold == scalar);
        let with_rows = roles.filter(|roles| schedule.jam.is_some_and(|jam| roles.rows.contains(&jam.axis)));
        let has_vectors =
            fold.axes.contains(&vector.axis) || body.dependence().of(scalar).contains(vector.axis);
        let steps = body.volume(fold.axes.iter().copied()).as_const();
        let suits = |&(microkernel, dot): &(Microkernel, Dot)| {
            machine.has_dot(dot) && microkernel.is_exact(form, steps)
        };
        let matrices = with_rows.and_then(|roles| of_matrices(buffers, body, roles, machine));
        let microkernel = matrices.or_else(|| Some(OF_BYTES.into_iter().find(suits)?.0))?;
        (has_vectors && microkernel != Microkernel::of(form))
            .then_some(MicrokernelChoice { fold: scalar, microkernel })
    };
    body.folds().filter_map(choice).collect()
}

/// The one that takes matrices, if the machine has it and the steps come in pairs: a row's two words lie side by
/// side, and a column's can be packed so.
pub fn of_matrices(
    buffers: &Buffers,
    body: &Body,
    roles: &Contraction,
    machine: &Machine,
) -> Option<Microkernel> {
    let fold = roles.fold(body);
    let FoldKind::Dot(form @ (DotForm::Bytes(_) | DotForm::BFloatPairs)) = fold.kind else { return None };
    let is_there = |own: &Microkernel| own.dot().is_some_and(|dot| machine.matrices.contains(&dot));
    let microkernel = OF_MATRICES.into_iter().filter(is_there).find(|own| own.is_exact(form, None))?;
    let axis = *fold.axes.last()?;
    words::along(body, roles.broadcast.term, axis)?;
    // What is made of a packed word must not depend on its step or on its lane.
    let cone = body.cone([roles.streamed.term]);
    let mut reads = body.reads().filter(|(read, ..)| cone[*read]);
    let (read, buffer, _) = reads.next().filter(|_| reads.next().is_none())?;
    let is_plain = |(scalar, op): (Scalar, &Op)| match op {
        _ if !cone[scalar] || scalar == read => true,
        Op::Index(expr) => !expr.uses(axis) && body.axes.iter().all(|&own| !expr.uses(own)),
        _ => matches!(op, Op::Const(_) | Op::Cast(_) | Op::Binary(..)),
    };
    let is_packed = buffers[buffer].is_constant()
        && body.dtype(read).bytes() == 4
        && is_packable(buffers, body, read)
        && body.dependence().of(read).contains(axis);
    let has_pairs = body.extents[axis].as_const().is_some_and(|steps| steps % 2 == 0)
        && fold.guards.iter().all(|guard| !guard.uses(axis));
    (is_packed && has_pairs && body.ops().all(is_plain)).then_some(microkernel)
}
