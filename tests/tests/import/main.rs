//! Tests of the importer: small models, whose graphs the interpreter runs.

mod control;
mod files;
mod forms;
mod mutation;
mod named_dims;
mod operators;
mod options;
mod positions;
mod ragged;
mod ranks;
mod sizes;
mod squeezed_state;

use olc::{Element, ElementType, LoadOptions, Tensor};
use olc_tests::Onnx;

const F32: ElementType = ElementType::F32;
const I64: ElementType = ElementType::I64;
const BOOL: ElementType = ElementType::BOOL;

fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Tensor {
    Tensor::new(shape, elements).unwrap()
}

fn ints(elements: &[i64]) -> Tensor {
    tensor(&[elements.len()], elements)
}

fn floats(elements: &[f32]) -> Tensor {
    tensor(&[elements.len()], elements)
}

fn scalar<T: Element>(element: T) -> Tensor {
    tensor(&[], &[element])
}

/// An `int64` tensor that counts up from 0.
fn iota(shape: &[usize]) -> Tensor {
    tensor(shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i64))
}

#[track_caller]
fn run(model: &Onnx, inputs: &[Tensor]) -> Vec<Tensor> {
    model.load().interpret(inputs, 0).unwrap()
}

/// The message of a run that must fail.
#[track_caller]
fn failure(model: &Onnx, inputs: &[Tensor]) -> String {
    model.load().interpret(inputs, 0).unwrap_err().to_string()
}

/// The message of an import that must fail.
#[track_caller]
fn refusal(model: &Onnx) -> String {
    model.try_load(&LoadOptions::new()).map(drop).unwrap_err().to_string()
}
