//! ConvTranspose against its definition, with an infinity among its operands.

use olc_tests::{assert_close, random, run_everywhere};

use crate::layer::{Layer, floats};

#[test]
fn an_infinity_stays_in_its_window() {
    const SIDE: usize = 4;
    // Few channels and many are worked out in different ways.
    for (kernel, stride, dilation, channels) in [(3, 2, 1, 16), (3, 2, 1, 1), (4, 3, 2, 2), (2, 5, 3, 1)] {
        let mut operands =
            [SIDE, kernel].map(|side| random(&[side * side], 1).as_slice::<f32>().unwrap().to_vec());
        operands[1 - kernel % 2][1] = f32::INFINITY;
        let [x, w] = operands;
        let side = (SIDE - 1) * stride + (kernel - 1) * dilation + 1;
        let mut y = vec![0.0; side * side];
        for (pixel, tap) in (0..x.len()).flat_map(|pixel| (0..w.len()).map(move |tap| (pixel, tap))) {
            let row = pixel / SIDE * stride + tap / kernel * dilation;
            let column = pixel % SIDE * stride + tap % kernel * dilation;
            y[row * side + column] += x[pixel] * w[tap];
        }
        let inputs =
            [floats(&[1, 1, SIDE, SIDE], x), floats(&[1, channels, kernel, kernel], w.repeat(channels))];
        let layer = Layer::new("ConvTranspose", "xx", &inputs)
            .with("strides", [stride as i64; 2])
            .with("dilations", [dilation as i64; 2])
            .with("pads", [1, 0, 0, 0]);
        let outputs = run_everywhere(&layer.model(1, false).load(), &inputs, 1e-5);
        let expected = floats(&[1, channels, side - 1, side], y[side..].repeat(channels));
        assert_close(
            &outputs[0],
            &expected,
            1e-5,
            &format!("a kernel of {kernel} with a stride of {stride}"),
        );
    }
}
