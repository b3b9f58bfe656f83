//! Writes models of several shapes with 2,000 and 20,000 nodes to a folder, to time the compiler on.

use std::path::PathBuf;

use olc::ElementType;
use olc_tests::{Onnx, random};

/// Adds the nodes that make `v{n + 1}`.
type Layer = fn(Onnx, usize) -> Onnx;

fn elementwise(model: Onnx, n: usize) -> Onnx {
    let model = model.constant(&format!("c{n}"), &random(&[16], n as u64));
    model.node("Add", &format!("v{n} c{n}"), &format!("a{n}")).node(
        "Tanh",
        &format!("a{n}"),
        &format!("v{}", n + 1),
    )
}

fn matmul(model: Onnx, n: usize) -> Onnx {
    let model = model.constant(&format!("w{n}"), &random(&[16, 16], n as u64));
    model.node("MatMul", &format!("v{n} w{n}"), &format!("a{n}")).node(
        "Relu",
        &format!("a{n}"),
        &format!("v{}", n + 1),
    )
}

/// Every layer reads the input, and all their results are alive until they are joined.
fn fan_out(model: Onnx, n: usize) -> Onnx {
    let model = model.constant(&format!("w{n}"), &random(&[16, 16], n as u64));
    model.node("MatMul", &format!("v0 w{n}"), &format!("a{n}")).node(
        "Relu",
        &format!("a{n}"),
        &format!("v{}", n + 1),
    )
}

/// Every tensor has two readers, so the paths through the graph double with each layer.
fn ladder(model: Onnx, n: usize) -> Onnx {
    let model = model.node("Sub", &format!("v{n} v{}", n.saturating_sub(1)), &format!("a{n}"));
    model.node("Max", &format!("a{n} v{n}"), &format!("v{}", n + 1))
}

fn views(model: Onnx, n: usize) -> Onnx {
    let model = model.node("Transpose", &format!("v{n}"), &format!("a{n}"));
    model.node("Transpose", &format!("a{n}"), &format!("v{}", n + 1))
}

fn main() {
    let folder = PathBuf::from(std::env::args().nth(1).expect("the argument is a folder"));
    std::fs::create_dir_all(&folder).unwrap();
    let shapes: [(&str, Layer, Option<&str>); 6] = [
        ("elementwise", elementwise, None),
        ("matmul", matmul, None),
        ("fan_out_concat", fan_out, Some("Concat")),
        ("fan_out_sum", fan_out, Some("Sum")),
        ("ladder", ladder, None),
        ("views", views, None),
    ];
    for (name, layer, join) in shapes {
        for nodes in [2_000, 20_000] {
            let model = (0..nodes / 2).fold(Onnx::new(17).input("v0", ElementType::F32, "8 16"), layer);
            let all: Vec<String> = (1..=nodes / 2).map(|n| format!("v{n}")).collect();
            let model = match join {
                Some("Concat") => model.node("Concat", &all.join(" "), "y").attribute("axis", 0),
                Some(operator) => model.node(operator, &all.join(" "), "y"),
                None => model.node("Identity", &all[all.len() - 1], "y"),
            };
            model.output("y").save(folder.join(format!("{name}_{nodes}.onnx")));
        }
    }
}
