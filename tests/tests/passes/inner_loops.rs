//! The innermost loops of contractions work on whole registers, and keep everything in them.

use olc::ElementType;
use olc::Stage;
use olc_tests::{Onnx, for_x86, random};

/// The instructions of each loop that has no other inside it.
pub fn innermost_loops(assembly: &str) -> Vec<Vec<&str>> {
    let lines: Vec<&str> = assembly.lines().map(str::trim).collect();
    let mut loops = Vec::new();
    let mut first = 0;
    for (end, line) in lines.iter().enumerate() {
        let label =
            line.strip_prefix('j').and_then(|jump| jump.split_once(' ')).map(|(_, to)| format!("{to}:"));
        if let Some(start) = label.and_then(|label| (first..end).rfind(|&start| lines[start] == label)) {
            loops.push(lines[start..=end].to_vec());
            first = end;
        } else if line.ends_with(':') && !line.starts_with('.') {
            first = end;
        }
    }
    loops
}

/// Whether its only arithmetic on floats is multiply-adds, as in a sum of products and in no epilogue.
fn accumulates(body: &[&str]) -> bool {
    let has = |prefix: &str| body.iter().any(|line| line.starts_with(prefix));
    has("vfmadd") && !["vadd", "vsub", "vmul", "vmax", "vmin", "vdiv"].into_iter().any(has)
}

#[track_caller]
fn check(model: Onnx) {
    let model = model.output("y").load();
    for (cpu, register) in [("avx2", "ymm"), ("avx512", "zmm")] {
        let compiled = model.compile(&for_x86(cpu).winograd(false)).unwrap();
        let assembly = compiled.emit(Stage::Asm).unwrap();
        let mut most = 0;
        for body in innermost_loops(&assembly).into_iter().filter(|body| accumulates(body)) {
            let text = body.join("\n");
            let sums = body.iter().filter(|line| line.starts_with("vfmadd"));
            assert!(sums.clone().all(|line| line.contains(register)), "a narrow sum on {cpu}:\n{text}");
            assert!(!text.contains("[rsp") && !text.contains("[rbp"), "a spill on {cpu}:\n{text}");
            most = most.max(sums.count());
        }
        // Two units with a latency of four cycles need eight sums to stay busy.
        assert!(most >= 8, "the fullest loop on {cpu} has {most} multiply-adds:\n{assembly}");
    }
}

fn gemm(rows: &str) -> Onnx {
    Onnx::new(20)
        .input("x", ElementType::F32, &format!("{rows} 256"))
        .constant("w", &random(&[256, 384], 1))
        .constant("bias", &random(&[384], 2))
        .node("Gemm", "x w bias", "sum")
}

fn convolution(taps: usize, stride: i64) -> Onnx {
    Onnx::new(20)
        .input("x", ElementType::F32, "1 64 28 28")
        .constant("w", &random(&[64, 64, taps, taps], 1))
        .constant("bias", &random(&[64], 2))
        .node("Conv", "x w bias", "sum")
        .attribute("pads", [taps as i64 / 2; 4])
        .attribute("strides", [stride; 2])
}

#[test]
fn gemm_with_a_light_epilogue() {
    ["128", "rows"].into_iter().for_each(|rows| check(gemm(rows).node("Relu", "sum", "y")));
}

#[test]
fn gemm_with_a_heavy_epilogue() {
    for rows in ["128", "rows"] {
        let gated = gemm(rows).node("Gelu", "sum", "a").node("Tanh", "sum", "b").node("Mul", "a b", "c");
        check(gated.node("Softplus", "c", "y"));
    }
}

#[test]
fn convolutions() {
    for (taps, stride, activation) in [(1, 1, "Relu"), (3, 1, "Relu"), (3, 2, "Softplus")] {
        check(convolution(taps, stride).node(activation, "sum", "y"));
    }
}

#[test]
fn a_long_product_fetches_each_line_of_its_panel_between_multiply_adds() {
    let model = Onnx::new(20).input("x", ElementType::F32, "96 512").constant("w", &random(&[512, 192], 1));
    let model = model.node("MatMul", "x w", "y").output("y").load();
    for (cpu, vectors_in_line) in [("avx2", 2), ("avx512", 1)] {
        let assembly = model.compile(&for_x86(cpu)).unwrap().emit(Stage::Asm).unwrap();
        let body = innermost_loops(&assembly).into_iter().find(|body| accumulates(body)).unwrap();
        let count = |prefix| body.iter().filter(|line| line.starts_with(prefix)).count();
        assert_eq!(count("prefetcht0") * vectors_in_line, count("vmovups"), "{}", body.join("\n"));
        assert!(!body.windows(2).any(|pair| pair.iter().all(|line| line.starts_with("prefetcht0"))));
    }
}

#[test]
fn a_long_map_fetches_a_large_input_ahead() {
    for (shape, operator, fetches) in
        [("256 1024", "Exp", true), ("4 1024", "Exp", false), ("256 1024", "Neg", false)]
    {
        let model = Onnx::new(20).input("x", ElementType::F32, shape).node(operator, "x", "y").output("y");
        let assembly = model.load().compile(&for_x86("avx512")).unwrap().emit(Stage::Asm).unwrap();
        assert_eq!(assembly.contains("prefetcht0"), fetches, "{assembly}");
    }
}

#[test]
fn softmax_has_no_instruction_that_is_slow_for_masked_scores() {
    let model = Onnx::new(20).input("x", ElementType::F32, "64 64").node("Softmax", "x", "y").output("y");
    let assembly = model.load().compile(&for_x86("avx512")).unwrap().emit(Stage::Asm).unwrap();
    assert!(assembly.contains("vpslld") && !assembly.contains("vscalef"), "{assembly}");
}
