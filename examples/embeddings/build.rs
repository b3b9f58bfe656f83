//! Compiles the model that `./embed` downloads.

fn main() {
    olc::Build::new("model/minilm.onnx").run();
}
