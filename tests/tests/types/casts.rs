//! Casts to and from the types that are narrower than any that a processor has.

use olc::{ElementType, Stage, Tensor};
use olc_tests::{Onnx, assert_close, for_x86, run_everywhere};

use crate::{assert_refused, vector};

const UINT8: i64 = 2;
const E4M3FN: i64 = 17;
const E4M3FNUZ: i64 = 18;
const E5M2: i64 = 19;
const INT4: i64 = 22;
const E2M1: i64 = 23;
const E8M0: i64 = 24;

fn cast_to(code: i64) -> Onnx {
    Onnx::new(25).input("x", ElementType::F32, "n").node("Cast", "x", "narrow").attribute("to", code)
}

#[track_caller]
fn assert_round_trip(cast: Onnx, x: &[f32], expected: &[f32]) {
    let model = cast.node("Cast", "narrow", "y").attribute("to", 1).output("y").load();
    assert_close(&run_everywhere(&model, &[vector(x)], 0.0)[0], &vector(expected), 0.0, "the round trip");
}

#[test]
fn small_floats_round_to_even_and_saturate() {
    let inf = f32::INFINITY;
    let nan = f32::NAN;
    let x = [17.0, 19.0, 3.0 / 1024.0, -464.0, 465.0, inf, nan];
    assert_round_trip(cast_to(E4M3FN), &x, &[16.0, 20.0, 4.0 / 1024.0, -448.0, 448.0, 448.0, nan]);
    let strict = |code| cast_to(code).attribute("saturate", 0);
    assert_round_trip(strict(E4M3FN), &x[3..], &[-448.0, nan, nan, nan]);
    assert_round_trip(strict(E4M3FNUZ), &[-1e-9, 240.0, -250.0], &[0.0, 240.0, nan]);
    assert_round_trip(strict(E5M2), &[57344.0, -61440.0, nan], &[57344.0, -inf, nan]);
    assert_round_trip(cast_to(E2M1), &[0.25, 0.75, 2.5, -5.0, 100.0], &[0.0, 1.0, 2.0, -4.0, 6.0]);
}

#[test]
fn powers_of_two_round_as_asked() {
    let x = [1.0, 1.25, 1.5, 0.0];
    let least = 2f32.powi(-126) / 2.0;
    for (mode, expected) in [("up", [2.0, 2.0]), ("down", [1.0, 1.0]), ("nearest", [1.0, 2.0])] {
        assert_round_trip(
            cast_to(E8M0).attribute("round_mode", mode),
            &x,
            &[1.0, expected[0], expected[1], least],
        );
    }
}

#[test]
fn integers_wrap_to_four_bits() {
    let model = Onnx::new(25).input("x", ElementType::I32, "3").node("Cast", "x", "y").attribute("to", INT4);
    let y: Vec<Tensor> = run_everywhere(&model.output("y").load(), &[vector(&[7, 9, -18])], 0.0);
    assert_eq!(y[0].bytes(), [0x97, 0x0E]);
}

#[test]
fn casts_that_cannot_be_done_are_named() {
    assert_refused(&cast_to(8).output("narrow"), "casts float32 to string");
    let bits = Onnx::new(26).input("x", ElementType::F32, "n").node("BitCast", "x", "y").attribute("to", 7);
    assert_refused(&bits.output("y"), "cannot reinterpret float32 as int64");
}

/// With AVX2, whole runs of 32 are packed together.
#[test]
fn a_long_row_of_floats_saturates_to_bytes_in_order() {
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e9, -3e9, 40_000.0, -0.9, 255.9, 256.0];
    let reals: Vec<f32> = special.into_iter().chain((0..100).map(|n| n as f32 * 2.75 - 9.5)).collect();
    let model = cast_to(UINT8).output("narrow");
    let compiled = model.load().compile(&for_x86("avx2")).unwrap();
    assert!(compiled.emit(Stage::Asm).unwrap().contains("vpackuswb"));
    let y = run_everywhere(&model.load(), &[vector(&reals)], 0.0);
    assert_eq!(y[0].as_slice::<u8>().unwrap(), reals.iter().map(|&real| real as u8).collect::<Vec<_>>());
}
