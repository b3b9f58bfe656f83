//! The listings in docs/architecture.md are what the compiler prints.

use olc::ElementType;
use olc_tests::{Onnx, random};

use crate::folder::Folder;

const PAGE: &str = include_str!("../../../docs/architecture.md");

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn the_worked_example_is_current() {
    let model = Onnx::new(20)
        .input("x", ElementType::F32, "rows 3")
        .constant("w", &random(&[3, 8], 1))
        .constant("b", &random(&[8], 2))
        .node("MatMul", "x w", "p")
        .node("Add", "p b", "s")
        .node("Relu", "s", "y")
        .output("y");
    let folder = Folder::with(&[("dense.onnx", model)]);
    let listings: Vec<_> =
        PAGE.split("\n`--emit ").filter_map(|rest| rest.split_once("`\n```text\n")).collect();
    assert_eq!(listings.len(), 5);
    for (stage, rest) in listings {
        let printed = folder
            .run(&format!("olc inspect dense.onnx --cpu avx2 --dim rows=2 --emit {stage}"))
            .succeeds()
            .out;
        for excerpt in rest.split_once("```").unwrap().0.split("...\n") {
            assert!(printed.contains(excerpt), "--emit {stage} no longer prints\n{excerpt}\nbut\n{printed}");
        }
    }
}
