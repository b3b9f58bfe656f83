//! Sets the time of a kernel against the processor's limits.

use olc_passes::workload::{Amounts, Operations};

use super::kernels::Kernel;
use super::processor::{MemoryLevel, Processor};

/// A kernel may beat a limit by this factor, since both are measured.
const NOISE: f64 = 1.1;

/// The least time that the processor allows.
#[derive(Clone, Copy)]
pub struct Bound {
    pub seconds: f64,
    /// The level of memory, or the kind of arithmetic, that sets it.
    pub limit: &'static str,
}

/// The limits for the kernels of one model.
pub(crate) struct Roofline {
    pub processor: Processor,
    /// The constants that a whole run reads.
    pub weight_bytes: f64,
}

impl Roofline {
    /// That of a kernel whose sizes decide its work.
    ///
    /// Weights come from the nearest level that can keep all of the model's from one run to the next,
    /// and other data from the nearest that holds the kernel's own. Products of bytes run at their own
    /// peak, `f64` at half that of `f32`, and the rest of the arithmetic at all of it.
    pub fn bound(&self, kernel: &Kernel) -> Option<Bound> {
        let Amounts { operations, bytes, weight_bytes } = kernel.amounts;
        let Operations { all, of_bytes, of_doubles } = operations?;
        let floats = (all - of_bytes + of_doubles) / self.processor.gflops / 1e9;
        let integers = of_bytes / self.processor.int8_gops / 1e9;
        let limits = [
            self.reading(kernel, bytes, (bytes - weight_bytes) / kernel.calls as f64),
            self.reading(kernel, weight_bytes, self.weight_bytes),
            Bound { seconds: floats + integers, limit: if integers > floats { "int8" } else { "FMA" } },
        ];
        limits.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)).filter(|bound| bound.seconds > 0.0)
    }

    /// The time to read `bytes` from the level that holds so many `resident` ones. A kernel that is faster than
    /// that has found them nearer.
    fn reading(&self, kernel: &Kernel, bytes: f64, resident: f64) -> Bound {
        let from = |level: &MemoryLevel| Bound {
            seconds: bytes / level.gigabytes_per_second / 1e9,
            limit: level.name,
        };
        let mut levels = self.processor.levels_up_to(resident).iter().rev().map(from);
        levels
            .find(|bound| bound.seconds <= NOISE * kernel.seconds)
            .unwrap_or_else(|| from(&self.processor.memory[0]))
    }

    /// Its share of the speed that the processor allows. `None` if it beats its bound, and so has skipped work.
    pub fn share_of_limit(&self, kernel: &Kernel) -> Option<f64> {
        let share = self.bound(kernel)?.seconds / kernel.seconds;
        (share <= NOISE).then_some(share.min(1.0))
    }
}
