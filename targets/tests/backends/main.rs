//! Tests of the back ends, object files and the JIT.

mod aarch64;
mod bounds;
mod differential;
mod foreign;
mod linking;
mod random;
mod selection;
mod text;
mod wasm;

use olc_ir::Machine;
use olc_ir::kernel::{Function, Program, verify};
use olc_targets::{Image, ObjectFile, Target, Visibility, Weights};

/// The fixed targets that this processor can run.
fn runnable_targets() -> impl Iterator<Item = Target> {
    Target::host_levels().into_iter().filter(|target| {
        target.runs_here() || {
            println!("skipping {}: this processor lacks it", target.name());
            false
        }
    })
}

fn object(image: Image, weights: &dyn Weights) -> ObjectFile<'_> {
    ObjectFile { image, weights, visibility: Visibility::Default }
}

/// A legal program of one exported function.
fn program_of(function: Function, machine: &Machine) -> Program {
    let mut program = Program::default();
    program.functions.push(Function { exported: true, ..function });
    verify(&program).unwrap();
    olc_passes::legalise(&mut program, machine);
    program
}
