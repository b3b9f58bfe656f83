//! Builds the models that `../main.rs` writes, as any package's build script would.

use olc::{Build, CompileOptions};

fn main() {
    let is_x86 = std::env::var("TARGET").is_ok_and(|target| target.starts_with("x86_64"));
    let quick = |options: CompileOptions| if is_x86 { options.cpu("sse4.2") } else { options };
    Build::new("models/dense.onnx").compile_options(|options| options.tuning("models/tuning.json")).run();
    for model in ["awkward", "types", "classifier", "constant"] {
        Build::new(format!("models/{model}.onnx")).compile_options(quick).run();
    }

    let counter = Build::new("models/counter.onnx").load_options(|options| options.state("total", "sum"));
    counter.clone().compile_options(quick).run();
    counter.keep_state(false).compile_options(|options| quick(options).name("stateless")).run();
    Build::new("models/decoder.onnx")
        .load_options(|options| options.kv_page_size(2))
        .compile_options(quick)
        .run();

    let dense = Build::new("models/dense.onnx").load_options(|options| options.dim("rows", 1));
    let twin = dense.clone().compile_options(quick).try_run().unwrap_err();
    assert!(twin.to_string().contains("already built a model named \"dense\""), "{twin}");
    dense.compile_options(|options| quick(options).name("mapped").weights("dense.weights")).run();
}
