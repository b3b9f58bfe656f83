//! Where a chain of layers is cut into groups.

use olc::{CompileOptions, ElementType, Stage};
use olc_tests::{Onnx, random};

#[test]
fn a_chain_is_cut_at_a_narrow_tensor_rather_than_a_wide_one() {
    let mut model = Onnx::new(20).input("x0", ElementType::F32, "1 3 224 224");
    // The outputs, the inputs of a group, the groups, the taps and the stride: an inverted bottleneck after a stem.
    let layers = [
        (32, 3, 1, 3, 2),
        (32, 1, 32, 3, 1),
        (16, 32, 1, 1, 1),
        (96, 16, 1, 1, 1),
        (96, 1, 96, 3, 2),
        (24, 96, 1, 1, 1),
    ];
    for (n, (outputs, inputs, groups, taps, stride)) in layers.into_iter().enumerate() {
        model = model
            .constant(&format!("w{n}"), &random(&[outputs, inputs, taps, taps], 1))
            .node("Conv", &format!("x{n} w{n}"), &format!("x{}", n + 1))
            .attribute("group", groups)
            .attribute("pads", [taps as i64 / 2; 4])
            .attribute("strides", [stride; 2]);
    }
    let compiled = model.output("x6").load().compile(&CompileOptions::new().cpu("avx512")).unwrap();
    let plan = compiled.emit(Stage::Plan).unwrap();
    let slots = plan.lines().filter_map(|line| line.strip_prefix("slot ")?.split(' ').nth(1)?.parse().ok());
    assert_eq!(slots.max(), Some(16 * 112 * 112 * 4), "{plan}");
}
