//! Estimates the time of a product of bytes, as it is and crossed. Times are in cycles.

use olc_ir::plan::Microkernel;
use olc_ir::scalar::DotForm;
use olc_ir::{Dot, Machine};

use super::product::Product;

/// Fewer rows do not repay the widening of the weights, nor fewer columns that of the image.
const MIN_ROWS: f64 = 8.0;
const MIN_COLUMNS: f64 = 16.0;
/// A sum of fewer words does not repay the two corrections of its result.
const MIN_STEPS: f64 = 4.0;

pub fn is_large(product: &Product) -> bool {
    product.rows() >= MIN_ROWS && product.columns() >= MIN_COLUMNS && product.steps() >= MIN_STEPS
}

/// The time of a step of a crossed sum, for one accumulator.
pub fn crossed_step(machine: &Machine) -> f64 {
    machine.costs.integer_cycles(1, 3)
}

/// The same with the machine's products of bytes, if the weights are so small that those cannot saturate.
fn step_in_bytes(product: &Product, machine: &Machine) -> Option<f64> {
    let is_exact = machine.has_dot(Dot::U8_I8_INTO_I16)
        && Microkernel::BytePairs.is_exact(DotForm::Bytes(product.bytes), None);
    is_exact.then(|| machine.costs.integer_cycles(2, 1))
}

pub fn is_faster_crossed(product: &Product, machine: &Machine) -> bool {
    step_in_bytes(product, machine).is_none_or(|step| crossed_step(machine) < step)
}

/// The time of a step in the faster of the two forms.
pub fn best_step(product: &Product, machine: &Machine) -> f64 {
    crossed_step(machine).min(step_in_bytes(product, machine).unwrap_or(f64::INFINITY))
}
