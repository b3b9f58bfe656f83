//! Recurrences and Fourier transforms.

use std::f64::consts::TAU;

use olc_tests::{assert_close, random, run_everywhere};

use crate::layer::{Layer, floats, ints, longs};

#[test]
fn each_direction_stays_within_its_sequence() {
    let rnn = |lengths: &[i32]| {
        let weights = [floats(&[2, 1, 1], [1, 1]), floats(&[2, 1, 1], [10, 10])];
        let rest = [ints(&[2], lengths), floats(&[2, 2, 1], [0, 5, 0, 5])];
        let inputs = [&[floats(&[3, 2, 1], [1, 9, 2, 9, 3, 9])], &weights[..], &rest].concat();
        Layer::new("RNN", "xxx-xx", &inputs)
            .with("direction", "bidirectional")
            .with("activations", ["Relu", "Relu"])
    };
    let sequence = floats(&[3, 2, 2, 1], [1, 0, 21, 0, 12, 0, 2, 0, 0, 0, 0, 0]);
    rnn(&[2, 0]).gives(&[sequence, floats(&[2, 2, 1], [12, 0, 21, 0])]);
    rnn(&[2, 4]).fails("has a length that the input does not");
}

#[test]
fn gates_come_in_the_order_of_the_standard() {
    let one = |value: i32| floats(&[1, 1, 1], [value]);
    let inputs =
        [one(1), floats(&[1, 4, 1], [2, 3, 5, 7]), floats(&[1, 4, 1], [0, 0, 0, 1]), one(4), one(10)];
    let lstm = Layer::new("LSTM", "xxx--xx", &inputs).with("activations", ["Relu"; 3]);
    lstm.gives(&[floats(&[1; 4], [216]), one(216), one(72)]);

    let weights = [floats(&[1, 3, 1], [0.25, 2.0, 1.0]), floats(&[1, 3, 1], [0, 0, 3])];
    let inputs = [&[one(1)], &weights[..], &[floats(&[1, 6], [0, 0, 0, 0, 0, 4]), one(4)]].concat();
    let gru = Layer::new("GRU", "xxxx-x", &inputs).with("activations", ["Relu"; 2]);
    gru.gives(&[floats(&[1; 4], [22.75])]);
    gru.with("linear_before_reset", 1).gives(&[floats(&[1; 4], [25.75])]);
}

#[test]
fn a_causal_convolution_carries_its_history() {
    let inputs = [floats(&[1, 1, 1], [3]), floats(&[1, 1, 2], [10, 1]), floats(&[1, 1, 2], [1, 2])];
    let conv = Layer::new("CausalConvWithState", "xx-x", &inputs).opset(29).with("dilation", 2);
    conv.gives(&[floats(&[1, 1, 1], [13]), floats(&[1, 1, 2], [2, 3])]);
}

#[test]
fn a_split_transform_equals_the_definition() {
    let length = 150;
    let x = random(&[1, length, 1], 1);
    let samples = x.as_slice::<f32>().unwrap();
    let part = |n: usize| {
        let angle = |t: usize| TAU * ((t * (n / 2)) as f64 / length as f64 + (n % 2) as f64 / 4.0);
        samples.iter().enumerate().map(|(t, &x)| f64::from(x) * angle(t).cos()).sum::<f64>()
    };
    let expected = floats(&[1, length, 2], (0..2 * length).map(part));
    for open in [false, true] {
        let inputs = [x.clone()];
        let model = Layer::new("DFT", "x", &inputs).model(1, open).load();
        assert_close(&run_everywhere(&model, &inputs, 1e-4)[0], &expected, 1e-4, "the spectrum");
    }
}

#[test]
fn real_signals_have_half_a_spectrum() {
    let signal = floats(&[1, 4, 1], 1..=4);
    let spectrum = [10, 0, -2, 2, -2, 0];
    let inverse =
        Layer::new("DFT", "x", &[floats(&[1, 3, 2], spectrum)]).with("inverse", 1).with("onesided", 1);
    inverse.gives(std::slice::from_ref(&signal));
    let frames =
        |step| Layer::new("STFT", "xxx", &[signal.clone(), longs(&[], &[step]), floats(&[2], [1, 10])]);
    frames(2).gives(&[floats(&[1, 2, 2, 2], [21, 0, -19, 0, 43, 0, -37, 0])]);
    frames(0).fails("cannot take frames of 2");
    Layer::new("HannWindow", "x", &[longs(&[], &[4])]).gives(&[floats(&[4], [0.0, 0.5, 1.0, 0.5])]);
}
