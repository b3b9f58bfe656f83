//! Fourier transforms of any length, against the definition.

use std::f64::consts::TAU;

use olc::{CompileOptions, ElementType, Model, Session, SessionOptions, Tensor};
use olc_tests::{Onnx, assert_close, cpus, random, run_everywhere};

fn doubles(tensor: &Tensor) -> Vec<f64> {
    match tensor.as_slice::<f32>() {
        Ok(singles) => singles.iter().map(|&x| x.into()).collect(),
        Err(_) => tensor.as_slice::<f64>().unwrap().to_vec(),
    }
}

fn signal(dtype: ElementType, shape: &[usize]) -> Tensor {
    let singles = random(shape, shape[1] as u64);
    if dtype == ElementType::F32 { singles } else { Tensor::new(shape, &doubles(&singles)).unwrap() }
}

fn transform(dtype: ElementType, shape: &str, inverse: bool, onesided: bool) -> Model {
    let model = Onnx::new(17).input("x", dtype, shape).node("DFT", "x", "y");
    model
        .attribute("inverse", i64::from(inverse))
        .attribute("onesided", i64::from(onesided))
        .output("y")
        .load()
}

fn sessions(model: &Model) -> Vec<Session> {
    let session =
        |cpu| model.compile(&CompileOptions::new().cpu(cpu)).unwrap().session(&SessionOptions::new());
    cpus().into_iter().map(|cpu| session(cpu).unwrap()).collect()
}

/// Compares some bins of the last row with their sums. The error is relative to the size of a typical bin.
#[track_caller]
fn check(sessions: &mut [Session], x: &Tensor, inverse: bool, tolerance: f64) {
    let [rows, length, parts] = x.shape().try_into().unwrap();
    let samples = doubles(x).split_off((rows - 1) * length * parts);
    let turn = if inverse { TAU } else { -TAU };
    let scale = if inverse { length as f64 } else { 1.0 };
    let expected = |bin: usize| {
        samples.chunks(parts).enumerate().fold([0.0; 2], |sum, (n, sample)| {
            let (sin, cos) = (turn * (n * bin % length) as f64 / length as f64).sin_cos();
            let imaginary = sample.get(1).unwrap_or(&0.0);
            [sum[0] + sample[0] * cos - imaginary * sin, sum[1] + sample[0] * sin + imaginary * cos]
        })
    };
    for session in sessions {
        let y = session.run(std::slice::from_ref(x)).unwrap().remove(0);
        let bins = y.shape()[1];
        let spectrum = doubles(&y).split_off((rows - 1) * bins * 2);
        for bin in (0..bins).step_by(if length < 300 { 1 } else { length / 11 }).chain([bins - 1]) {
            let [real, imaginary] = expected(bin);
            let error = (spectrum[2 * bin] * scale - real).hypot(spectrum[2 * bin + 1] * scale - imaginary);
            assert!(
                error <= tolerance * (length as f64).sqrt(),
                "bin {bin} of {:?} is off by {error}",
                x.shape()
            );
        }
    }
}

#[test]
fn one_compiled_transform_serves_every_length() {
    for (dtype, tolerance) in [(ElementType::F32, 1.5e-6), (ElementType::F64, 3e-14)] {
        for (inverse, onesided) in [(false, false), (true, false), (false, true)] {
            let mut sessions = sessions(&transform(dtype, "rows length parts", inverse, onesided));
            for length in (1..=18).chain([31, 32, 33, 43, 64, 65, 101, 256, 1000, 1024]) {
                check(&mut sessions, &signal(dtype, &[3, length, 1 + length / 3 % 2]), inverse, tolerance);
            }
        }
    }
}

/// The definition would take a million million steps.
#[test]
fn a_long_transform_is_as_accurate_as_a_short_one() {
    let mut sessions = sessions(&transform(ElementType::F32, "1 length 2", false, false));
    for length in [1_000_003, 1 << 20] {
        check(&mut sessions, &signal(ElementType::F32, &[1, length, 2]), false, 2e-6);
    }
}

#[test]
fn fixed_lengths_may_be_primes_or_their_multiples() {
    for length in [131, 512, 6 * 211, 10_007] {
        let mut sessions = sessions(&transform(ElementType::F32, &format!("2 {length} 1"), false, true));
        check(&mut sessions, &signal(ElementType::F32, &[2, length, 1]), false, 2e-6);
    }
}

#[test]
fn a_real_signal_comes_back_from_half_its_spectrum() {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "2 length 1")
        .input("length", ElementType::I64, "")
        .node("DFT", "x", "half")
        .attribute("onesided", 1)
        .node("DFT", "half length", "y")
        .attribute("onesided", 1)
        .attribute("inverse", 1)
        .output("y")
        .load();
    for length in [64, 150, 151] {
        let inputs = [random(&[2, length, 1], 1), Tensor::new(&[], &[length as i64]).unwrap()];
        assert_close(&run_everywhere(&model, &inputs, 1e-5)[0], &inputs[0], 1e-5, "the signal");
    }
}

#[test]
fn the_real_bins_of_a_short_transform_are_exactly_real() {
    for length in [6, 20, 128] {
        let model = transform(ElementType::F32, &format!("3 {length} 1"), false, true);
        let spectra = run_everywhere(&model, &[random(&[3, length, 1], 1)], 1e-5);
        for row in doubles(&spectra[0]).chunks(length + 2) {
            assert_eq!([row[1], row[length + 1]], [0.0; 2]);
        }
    }
}

#[test]
fn frames_take_the_length_of_an_open_window() {
    let model = Onnx::new(17)
        .input("x", ElementType::F32, "2 samples 1")
        .input("window", ElementType::F32, "length")
        .ints("step", &[40])
        .node("STFT", "x step window", "y")
        .output("y")
        .load();
    let frames = run_everywhere(&model, &[random(&[2, 400, 1], 1), random(&[139], 2)], 1e-5);
    assert_eq!(frames[0].shape(), [2, 7, 70, 2]);
}
