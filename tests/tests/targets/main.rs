//! Tests of code for other machines: fat objects, other targets, weights in a file, and what linkers
//! and unwinders read from an object.
//!
//! They drive the compilers and emulators of x86-64 Linux, to which every other target is foreign.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod arm_features;
mod arm_kernels;
mod capabilities;
mod control_flow;
mod driver;
mod fat;
#[allow(dead_code, reason = "the interface's tests use the rest")]
#[path = "../interface/folder.rs"]
mod folder;
mod foreign;
mod freestanding;
mod loaded;
mod unwinding;
mod visibility;
mod wasm;
mod weights;

use olc::{ElementType, Tensor};
use olc_tests::{Onnx, random};

const ARM: &str = "aarch64-unknown-linux-gnu";

/// A Winograd convolution, a product with a ragged last panel, a softmax, a look-up that can fail
/// and a call of the maths library. `seed` decides the weights.
fn network(seed: u64) -> Onnx {
    Onnx::new(17)
        .input("image", ElementType::F32, "1 32 12 12")
        .input("places", ElementType::I64, "2")
        .constant("filters", &random(&[48, 32, 3, 3], seed))
        .constant("matrix", &random(&[144, 200], seed + 1))
        .ints("shape", &[48, 144])
        .node("Conv", "image filters", "convolved")
        .attribute("pads", [1, 1, 1, 1])
        .node("Tanh", "convolved", "angles")
        .node("Cos", "angles", "features")
        .node("Reshape", "features shape", "rows")
        .node("MatMul", "rows matrix", "scores")
        .node("Softmax", "scores", "probabilities")
        .node("Gather", "probabilities places", "picked")
        .node("Cast", "picked", "doubles")
        .attribute("to", 11)
        .node("Sin", "doubles", "sines")
        .output("probabilities")
        .output("sines")
}

/// Inputs for [`network`]. A `place` past 47 is out of range.
fn inputs(place: i64) -> [Tensor; 2] {
    [random(&[1, 32, 12, 12], 9), Tensor::new(&[2], &[3, place]).unwrap()]
}

#[track_caller]
fn assert_right(got: &[Tensor], model: &Onnx, inputs: &[Tensor], context: &str) {
    let expected = model.load().interpret(inputs, 0).unwrap();
    assert_eq!(got.len(), expected.len());
    got.iter()
        .zip(&expected)
        .for_each(|(got, expected)| olc_tests::assert_close(got, expected, 1e-3, context));
}
