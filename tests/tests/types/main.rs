//! Tests of casts, quantised and random operators, strings and classical models, with known results.

mod bfloat;
mod byte_weights;
mod casts;
mod classical;
mod crossed;
mod integer;
mod packed_weights;
mod ports;
mod quantised;
mod quantiser_output;
mod random;
mod text;
mod trees;

use olc::{Element, LoadOptions, Tensor};
use olc_tests::Onnx;

fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Tensor {
    Tensor::new(shape, elements).unwrap()
}

fn vector<T: Element>(elements: &[T]) -> Tensor {
    tensor(&[elements.len()], elements)
}

fn scalar<T: Element>(element: T) -> Tensor {
    tensor(&[], &[element])
}

/// Asserts that loading fails with a message that holds `words`.
#[track_caller]
fn assert_refused(model: &Onnx, words: &str) {
    let message = model.try_load(&LoadOptions::new()).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}
