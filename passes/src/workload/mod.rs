//! What a plan's kernels do at given sizes, for reports: how much work, in which tasks, and how well threads share those.

mod scaling;
mod sizes;
mod tasks;

pub use scaling::{KernelScaling, Scaling};
pub use sizes::Sizes;

use olc_ir::plan::{Buffers, Kernel, Kind, Nest, Work};
use olc_ir::{Axis, Expr};

/// What one call of a kernel does.
#[derive(Clone, Copy)]
pub struct Amounts {
    /// `None` where the values of its operands decide them.
    pub operations: Option<Operations>,
    /// The size of all that it reads and writes, and that of the constants among it.
    pub bytes: f64,
    pub weight_bytes: f64,
}

/// Arithmetic operations, with a multiply-add as two.
#[derive(Clone, Copy)]
pub struct Operations {
    pub all: f64,
    /// Those that are in products of bytes, and those on `f64`.
    pub of_bytes: f64,
    pub of_doubles: f64,
}

impl Amounts {
    pub fn of(buffers: &Buffers, kernel: &Kernel, sizes: &Sizes) -> Self {
        let bytes = sizes.amount(&kernel.cost.bytes);
        let weight_bytes = sizes.amount(&constant_bytes(buffers, kernel)).min(bytes);
        Self { operations: operations(kernel, sizes), bytes, weight_bytes }
    }

    /// Those of two calls of one kernel, which read the same constants.
    pub fn and(self, other: Self) -> Self {
        let add = |(a, b): (Operations, Operations)| Operations {
            all: a.all + b.all,
            of_bytes: a.of_bytes + b.of_bytes,
            of_doubles: a.of_doubles + b.of_doubles,
        };
        Self {
            operations: self.operations.zip(other.operations).map(add),
            bytes: self.bytes + other.bytes,
            weight_bytes: self.weight_bytes.max(other.weight_bytes),
        }
    }
}

/// The size of the constants that a kernel reads from.
fn constant_bytes(buffers: &Buffers, kernel: &Kernel) -> Expr {
    let infos = kernel.buffers().into_iter().map(|buffer| &buffers[buffer]);
    infos.filter(|info| info.is_constant()).map(|info| info.bytes()).sum()
}

fn operations(kernel: &Kernel, sizes: &Sizes) -> Option<Operations> {
    // How many keys or boxes these pass over unexamined depends on their values.
    if kernel.kinds.iter().any(|kind| matches!(kind, Kind::Sort | Kind::Suppression)) {
        return None;
    }
    let cost = &kernel.cost;
    let all = match &kernel.work {
        Work::Attention { body, .. } if body.folds().any(|(_, fold)| !fold.guards.is_empty()) => {
            attended_operations(kernel, sizes)?
        }
        _ => sizes.amount(&cost.operations),
    };
    let part = |count: &Expr| sizes.amount(count).min(all);
    Some(Operations { all, of_bytes: part(&cost.byte_operations), of_doubles: part(&cost.double_operations) })
}

/// The operations in the products of an attention whose tiles skip the keys that they cannot see.
fn attended_operations(kernel: &Kernel, sizes: &Sizes) -> Option<f64> {
    let mut products = |nest: &Nest, sizes: &Sizes| {
        let body = &nest.body;
        let dots = body.folds().filter(|(_, fold)| fold.kind.is_dot());
        let points =
            |axes: &[Axis]| axes.iter().map(|&axis| sizes.amount(&body.extents[axis])).product::<f64>();
        dots.map(|(_, fold)| 2.0 * points(&body.axes) * points(&fold.axes)).sum()
    };
    let tiles = tasks::tiles(kernel, sizes, &mut products);
    if tiles.is_guessed {
        return None;
    }
    Some(tiles.total())
}
