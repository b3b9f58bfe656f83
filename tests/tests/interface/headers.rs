//! Any names give a header that C and C++ compilers take without a warning.

use olc::ElementType;
use olc_tests::{Onnx, for_x86};

use crate::folder::{Folder, has};

/// Names, and pieces of names, each of which is a trap for some way of writing a header.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "int", "class", "restrict", "char8_t", "and", "_Bool", "asm", "NULL", "EOF", "I", "errno", "h_errno", "stdin",
    "st_mtime", "sa_handler", "si_pid", "d_fileno", "s6_addr", "linux", "size_t", "uint8_t", "olc_inputs", "olc_tensor",
    "workspace", "context", "inputs", "labels_1", "count", "bytes", "in", "out", "x", "X", "2", "_", "__", ".", " ",
    "*", "/", "*/", "/*", "//", "?", "??/", "??'", "\\", "\\\n", "\n", "\r", "\0", "\"", "'", "#", "\\u202e", "\\N{",
    "é", "画像", "\u{202e}", "\u{2066}", "\u{1f600}",
];

/// Those of the C library that define macros with ordinary names.
const SYSTEM_HEADERS: [&str; 9] =
    ["complex", "dirent", "errno", "math", "netdb", "signal", "stdbool", "stdio", "sys/stat"];

fn name(random: &mut fastrand::Rng) -> String {
    let pieces = (0..random.usize(1..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    if random.u8(..40) == 0 { pieces.repeat(4100 / pieces.len()) } else { pieces }
}

/// A classifier with labels, beside inputs that go straight to outputs.
fn model(random: &mut fastrand::Rng, is_open: bool) -> (Onnx, [String; 2]) {
    let labels = [name(random), name(random).repeat(if random.bool() { 4096 } else { 1 })];
    let labels = labels.map(|label| label.replace('\0', "0").chars().take(4200).collect::<String>());
    let texts = labels.each_ref().map(String::as_str);
    let mut model = Onnx::new(21)
        .input("features", ElementType::F32, "1 2")
        .node("ai.onnx.ml.LinearClassifier", "features", "label scores")
        .attribute("classlabels_strings", texts)
        .attribute("coefficients", [1.0, -1.0])
        .node("ai.onnx.ml.ZipMap", "scores", "map")
        .attribute("classlabels_strings", texts)
        .output("map");
    let mut names: Vec<_> = (0..40).map(|_| name(random)).collect();
    names.push("weights.file".into());
    names.sort();
    names.dedup();
    for input in names {
        let dtype = [ElementType::F32, ElementType::BOOL, ElementType::STRING][random.usize(..3)];
        let shape = if is_open { "size" } else { ["", "0", "2 3"][random.usize(..3)] };
        model = model.input(&input, dtype, shape);
        if is_open {
            let tensor = model.graph.input.last_mut().unwrap().r#type.as_mut().unwrap().tensor_type.as_mut();
            tensor.unwrap().shape.as_mut().unwrap().dim[0].dim_param = Some(name(random));
        }
        if random.u8(..8) == 0 {
            model = model.output(&input);
        }
    }
    (model, labels)
}

#[test]
fn headers_are_clean_and_keep_their_labels() {
    let folder = Folder::with(&[]);
    let mut includes: String = SYSTEM_HEADERS.map(|name| format!("#include <{name}.h>\n")).concat();
    let mut prints = String::new();
    let mut expected = String::new();
    for seed in 0..24 {
        let (model, labels) = model(&mut fastrand::Rng::with_seed(seed), seed % 4 == 0);
        let options = for_x86("sse4.2").name(format!("m{seed}"));
        let options = if seed % 2 == 0 { options } else { options.weights("m.weights") };
        let header = model.load().compile(&options).unwrap().header();
        assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "seed {seed}");
        assert_eq!(header.contains("_infer("), seed % 4 != 0, "seed {seed}");
        folder.write(&format!("m{seed}.h"), header);
        includes += &format!("#include \"m{seed}.h\"\n");
        prints +=
            &format!("{{ static const char *all[] = M{seed}_LABELS_0; puts(all[0]); puts(all[1]); }}\n");
        expected += &format!("{}\n{}\n", labels[0], labels[1]);
    }
    folder.write("main.c", format!("{includes}int main(void) {{\n{prints}return 0;\n}}\n"));
    let compilers = [
        ("cc", "-std=c99"),
        ("c++", "-std=c++17 -x c++"),
        ("clang", "-std=c99"),
        ("clang++", "-std=c++17 -x c++"),
    ];
    for (compiler, language) in compilers.into_iter().filter(|(compiler, _)| has(compiler)) {
        let strict = "-Wall -Wextra -pedantic -Wshadow -Werror -D_DEFAULT_SOURCE";
        folder.run(&format!("{compiler} {language} {strict} main.c -o main")).succeeds();
        assert!(folder.run("./main").succeeds().out == expected, "{compiler} reads other labels");
    }
}
