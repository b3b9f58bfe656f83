//! Inputs and outputs whose elements share bytes.

use olc::{CompileOptions, ElementType};
use olc_tests::Onnx;

#[test]
fn every_packed_type_passes_through_a_model() {
    let packed = (1..64).filter_map(ElementType::from_code).filter(|dtype| dtype.bits() < 8);
    let mut widths = Vec::new();
    for dtype in packed {
        let model = Onnx::new(25).input("x", dtype, "rows 3").node("Identity", "x", "y").output("y");
        let compiled = model.load().compile(&CompileOptions::new()).unwrap();
        assert_eq!(compiled.outputs()[0].dtype, dtype);
        widths.push(dtype.bits());
    }
    assert!([2, 4, 6].iter().all(|bits| widths.contains(bits)), "{widths:?}");
}
