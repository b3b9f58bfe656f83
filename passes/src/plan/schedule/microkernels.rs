//! Chooses the fastest microkernel that keeps each sum of bytes exact.

use olc_ir::Machine;
use olc_ir::kernel::Dot;
use olc_ir::plan::{Body, Microkernel, MicrokernelChoice, Vectors};
use olc_ir::scalar::{Fold, Scalar};

/// For a machine that multiplies bytes only into 16-bit halves, from the fastest.
const BY_HALVES: [Microkernel; 3] =
    [Microkernel::BytesInHalves, Microkernel::BytePairs, Microkernel::WidenedBytes];

pub fn choose(body: &Body, vector: Vectors, machine: &Machine) -> Vec<MicrokernelChoice> {
    let is_widest = usize::from(vector.lanes) >= machine.lanes(4);
    if machine.has_dot(Dot::U8_I8) || !machine.has_dot(Dot::U8_I8_INTO_I16) || !is_widest {
        return Vec::new();
    }
    let choice = |(scalar, fold): (Scalar, &Fold)| {
        let bytes = fold.bytes()?;
        let has_vectors =
            fold.axes.contains(&vector.axis) || body.dependence().of(scalar).contains(vector.axis);
        let steps = body.volume(fold.axes.iter().copied()).as_const();
        let microkernel = BY_HALVES.into_iter().find(|microkernel| microkernel.is_exact(bytes, steps))?;
        has_vectors.then_some(MicrokernelChoice { fold: scalar, microkernel })
    };
    body.folds().filter_map(choice).collect()
}
