//! Where a kernel's scratch lies.

use olc::{CompileOptions, ElementType, Stage};
use olc_tests::Onnx;

#[test]
fn each_threads_largest_buffer_starts_a_page() {
    let model = Onnx::new(20).input("x", ElementType::F32, "64 1024").node("Softmax", "x", "y").output("y");
    let code =
        model.load().compile(&CompileOptions::new().cpu("avx512")).unwrap().emit(Stage::Kernel).unwrap();
    // `v2` is the worker. Two rows take two pages, and their peaks and sums follow.
    let (own, _) =
        code.lines().find_map(|line| line.trim().split_once(": i64 = mul v2, 12288")).expect(&code);
    let start = format!("= add {own}, ");
    let offsets: Vec<&str> =
        code.lines().filter_map(|line| Some(line.split_once(&start)?.1)).take(2).collect();
    assert_eq!(offsets, ["8192", "8256"], "{code}");
}
