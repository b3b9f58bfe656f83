//! The kernels for each AArch64 CPU: the instructions that their hot loops take, and their results under qemu-user.

use std::path::Path;

use olc::{
    CompileOptions, Compiled, Dim, ElementType, LoadOptions, Model, Port, Precision, SessionOptions, Stage,
    Tensor,
};
use olc_tests::{Onnx, assert_close, random};

use crate::ARM;
use crate::driver::{AARCH64, Tools};
use crate::folder::Folder;

/// Each `--cpu`, with an emulator that picks it. In a list, the one that runs reads formats that another chose.
const CPUS: [(&str, &str); 8] = [
    ("neon", "qemu-aarch64 -cpu cortex-a53"),
    ("neon-dot", "qemu-aarch64 -cpu neoverse-n1"),
    ("neon-i8mm", "qemu-aarch64 -cpu max,sve=off"),
    ("sve256", "qemu-aarch64 -cpu max,sve256=on"),
    ("sve512", "qemu-aarch64 -cpu a64fx"),
    ("neon-i8mm,neon-dot", "qemu-aarch64 -cpu neoverse-n1"),
    ("neon-i8mm,sve512", "qemu-aarch64 -cpu a64fx"),
    ("neon,sve256", "qemu-aarch64 -cpu max,sve256=on"),
];

fn options(cpu: &str) -> CompileOptions {
    CompileOptions::new().name("model").target(ARM).cpu(cpu)
}

fn emulate(compiled: &Compiled, emulator: &'static str, inputs: &[Tensor]) -> Vec<Tensor> {
    let folder = Folder::with(&[]);
    compiled.write(folder.path("model.o")).unwrap();
    let tools = Tools { emulator, ..AARCH64 };
    tools.link(&folder, "model.o");
    tools.run(&folder, inputs, "").unwrap()
}

fn assert_right_on_each_cpu(model: &Model, precision: Precision, inputs: &[Tensor], tolerance: f64) {
    if !AARCH64.are_installed() {
        return;
    }
    let expected = model.interpret(inputs, 0).unwrap();
    for (cpu, emulator) in CPUS {
        let got = emulate(&model.compile(&options(cpu).precision(precision)).unwrap(), emulator, inputs);
        assert_eq!(got.len(), expected.len());
        for ((got, expected), port) in got.iter().zip(&expected).zip(model.outputs()) {
            assert_close(got, expected, tolerance, &format!("{} on {cpu}", port.name));
        }
    }
}

/// The loop with no branch inside that has the most of an instruction.
struct HotLoop(Vec<String>);

impl HotLoop {
    fn of(compiled: &Compiled, mnemonic: &str) -> Self {
        let listing = compiled.emit(Stage::Asm).unwrap();
        let loops = listing.split("\n.L").filter_map(|block| {
            let (label, rest) = block.split_once(":\n")?;
            let lines: Vec<&str> = rest.lines().map(str::trim).collect();
            let end = lines.iter().position(|line| line.starts_with("b.") || line.starts_with("b "))?;
            lines[end]
                .ends_with(&format!(" .L{label}"))
                .then(|| Self(lines[..end].iter().map(|&line| line.into()).collect()))
        });
        loops
            .max_by_key(|own| own.count(mnemonic))
            .unwrap_or_else(|| panic!("there is no loop in\n{listing}"))
    }

    fn count(&self, mnemonic: &str) -> usize {
        self.0.iter().filter(|line| line.split(' ').next() == Some(mnemonic)).count()
    }

    /// So many of its instructions in a hundred must be `mnemonic`, and none a spill.
    #[track_caller]
    fn assert_dense(&self, mnemonic: &str, percent: usize) {
        let text = self.0.join("\n");
        assert!(!text.contains("[sp") && 100 * self.count(mnemonic) >= percent * self.0.len(), "{text}");
    }
}

fn bytes(signed: bool, shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    let bytes: Vec<u8> = (0..shape.iter().product()).map(|_: usize| random.u8(..)).collect();
    Tensor::from_bytes(if signed { ElementType::I8 } else { ElementType::U8 }, shape, &bytes).unwrap()
}

/// Small whole numbers, which bf16 holds, and whose sums are exact in any order.
fn whole_numbers(shape: &[usize], seed: u64) -> Tensor {
    let reals = random(shape, seed);
    Tensor::new(
        shape,
        &reals.as_slice::<f32>().unwrap().iter().map(|x| (8.0 * x).round()).collect::<Vec<_>>(),
    )
    .unwrap()
}

fn product(operator: &str, dtype: ElementType, weights: &Tensor) -> Model {
    let model = Onnx::new(21).input("x", dtype, "48 256").constant("w", weights);
    model.node(operator, "x w", "y").output("y").load()
}

/// Products of `x`, whose rows are open, with weights of so many bits in blocks of 32.
fn with_blocks(model: Onnx, name: &str, bits: usize, has_zero_points: bool) -> Onnx {
    const DEPTH: usize = 96;
    const COLUMNS: usize = 50;
    let model = model
        .constant(&format!("{name}_codes"), &bytes(false, &[COLUMNS * DEPTH * bits / 8], 1))
        .constant(&format!("{name}_scales"), &random(&[COLUMNS * DEPTH / 32], 2))
        .constant(&format!("{name}_zeros"), &random(&[COLUMNS * DEPTH / 32], 3));
    let zeros = if has_zero_points { format!("{name}_zeros") } else { String::new() };
    let model =
        model.node("com.microsoft.MatMulNBits", format!("x {name}_codes {name}_scales {zeros}").trim(), name);
    let attributes =
        [("K", DEPTH), ("N", COLUMNS), ("bits", bits), ("block_size", 32), ("accuracy_level", 4)];
    attributes.into_iter().fold(model, |model, (key, value)| model.attribute(key, value as i64)).output(name)
}

fn rows_for_blocks() -> Onnx {
    Onnx::new(21).opset("com.microsoft", 1).input("x", ElementType::F32, "rows 96")
}

#[test]
fn each_product_takes_its_own_instruction_and_stays_in_registers() {
    let floats = product("MatMul", ElementType::F32, &random(&[256, 192], 1));
    let integers = |signed| {
        let dtype = if signed { ElementType::I8 } else { ElementType::U8 };
        product("MatMulInteger", dtype, &bytes(true, &[256, 192], 1))
    };
    let nibbles = with_blocks(rows_for_blocks(), "y", 4, false).load();
    for (model, cpu, precision, mnemonic, percent) in [
        (&floats, "neon", Precision::Exact, "fmla", 80),
        (&floats, "sve256", Precision::Exact, "fmla", 60),
        (&floats, "neon-i8mm", Precision::Bf16, "bfmmla", 60),
        (&floats, "sve256", Precision::Bf16, "bfmmla", 45),
        (&integers(false), "neon-dot", Precision::Exact, "sdot", 80),
        (&integers(true), "neon-dot", Precision::Exact, "sdot", 80),
        (&integers(false), "neon-i8mm", Precision::Exact, "smmla", 60),
        (&integers(true), "sve256", Precision::Exact, "smmla", 45),
        (&integers(false), "sve512", Precision::Exact, "sdot", 60),
        (&nibbles, "neon-dot", Precision::Exact, "sdot", 40),
        (&nibbles, "neon-i8mm", Precision::Exact, "smmla", 22),
    ] {
        let compiled = model.compile(&options(cpu).precision(precision)).unwrap();
        HotLoop::of(&compiled, mnemonic).assert_dense(mnemonic, percent);
    }
}

#[test]
fn four_bit_weights_unpack_with_one_shift_or_mask() {
    let file = with_blocks(rows_for_blocks(), "y", 4, false).bytes();
    let model = Model::from_bytes(file, &LoadOptions::new().dim("rows", 1)).unwrap();
    let hot = HotLoop::of(&model.compile(&options("neon-dot")).unwrap(), "sdot");
    assert_eq!([hot.count("and"), hot.count("ushr")], [hot.count("sdot") / 2; 2], "{}", hot.0.join("\n"));
}

#[test]
fn products_of_floats_are_right() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "rows 70")
        .input("image", ElementType::F32, "1 36 7 9")
        .constant("w", &whole_numbers(&[70, 53], 1))
        .constant("filters", &whole_numbers(&[22, 36, 3, 2], 2))
        .node("MatMul", "x w", "y")
        .node("Conv", "image filters", "z")
        .attribute("pads", [1, 1, 1, 1])
        .output("y")
        .output("z")
        .load();
    let inputs = [whole_numbers(&[23, 70], 3), whole_numbers(&[1, 36, 7, 9], 4)];
    for precision in [Precision::Exact, Precision::Bf16] {
        assert_right_on_each_cpu(&model, precision, &inputs, 0.0);
    }
}

#[test]
fn bytes_of_either_sign_are_exact() {
    let mut model = Onnx::new(21);
    let mut inputs = Vec::new();
    // The first weights hold -128, as the rows do, and the others do not.
    let symmetric: Vec<i8> = (0..40 * 37).map(|n| (n * 77 % 255 - 127) as i8).collect();
    for (signed, x, image) in [(false, "a", "c"), (true, "b", "d")] {
        let dtype = bytes(signed, &[], 0).dtype();
        let [w, v, zero, filters] = ["w", "v", "zero", "filters"].map(|name| format!("{name}_{x}"));
        let outputs = ["y", "u", "z"].map(|name| format!("{name}_{x}"));
        model = model
            .input(x, dtype, "rows 40")
            .input(image, dtype, "1 24 7 5")
            .constant(&w, &bytes(!signed, &[40, 37], 1))
            .constant(&v, &Tensor::new(&[40, 37], &symmetric).unwrap())
            .constant(&zero, &bytes(signed, &[], 2))
            .constant(&filters, &bytes(true, &[20, 24, 3, 3], 3))
            .node("MatMulInteger", &format!("{x} {w} {zero}"), &outputs[0])
            .node("MatMulInteger", &format!("{x} {v}"), &outputs[1])
            .node("ConvInteger", &format!("{image} {filters}"), &outputs[2])
            .attribute("pads", [1, 1, 1, 1]);
        model = outputs.iter().fold(model, |model, output| model.output(output));
        let mut rows = bytes(signed, &[15, 40], 4).bytes().to_vec();
        rows[..80].copy_from_slice(&[[0; 40], [0x80; 40]].concat());
        inputs
            .extend([Tensor::from_bytes(dtype, &[15, 40], &rows).unwrap(), bytes(signed, &[1, 24, 7, 5], 5)]);
    }
    assert_right_on_each_cpu(&model.load(), Precision::Exact, &inputs, 0.0);
}

#[test]
fn an_activation_that_is_stored_signed_keeps_its_levels() {
    let model = Onnx::new(21)
        .input("x", ElementType::F32, "4 64")
        .constant("scale", &Tensor::new(&[], &[0.5f32]).unwrap())
        .constant("zero", &Tensor::new(&[], &[10u8]).unwrap())
        .constant("w", &bytes(true, &[64, 48], 1))
        .node("QuantizeLinear", "x scale zero", "levels")
        .node("DequantizeLinear", "levels scale zero", "rows")
        .node("DequantizeLinear", "w scale", "weights")
        .node("MatMul", "rows weights", "y")
        .output("y")
        .load();
    let compiled = model.compile(&options("neon-dot")).unwrap();
    assert!(compiled.emit(Stage::Plan).unwrap().contains("signed 128, signed"));
    assert!(compiled.emit(Stage::Asm).unwrap().contains("sqxtun"), "its bytes are not packed");
    let x = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -5.25, -4.75, 59.0, 122.25, 122.75];
    assert_right_on_each_cpu(&model, Precision::Exact, &[Tensor::new(&[4, 64], &x.repeat(32)).unwrap()], 0.0);
}

#[test]
fn weights_in_blocks_are_right_for_few_rows_and_for_many() {
    let cases = [("two", 2, false), ("four", 4, false), ("eight", 8, false), ("offset", 4, true)];
    let add = |model, (name, bits, zeros)| with_blocks(model, name, bits, zeros);
    let model = cases.into_iter().fold(rows_for_blocks(), add).load();
    for rows in [3, 31] {
        assert_right_on_each_cpu(&model, Precision::Exact, &[random(&[rows, 96], 4)], 1e-3);
    }
}

/// Pixels may be one apart from this machine's, where floats are rounded in another order.
#[test]
fn the_gallery_gives_this_machines_pictures() {
    if !AARCH64.are_installed() {
        return;
    }
    let gallery = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/images");
    let mut paths: Vec<_> = gallery.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    let is_whole = std::env::var_os("OLC_WHOLE_GALLERY").is_some();
    let mut listings = String::new();
    for (number, path) in paths.iter().enumerate() {
        let model = Model::load(path).unwrap();
        let own = model.compile(&CompileOptions::new()).unwrap();
        let inputs = sample_inputs(&model);
        let expected = own.session(&SessionOptions::new()).unwrap().run(&inputs).unwrap();
        let single = &CPUS[..5];
        for &(cpu, emulator) in if is_whole { single } else { &single[number % 5..][..1] } {
            let compiled = model.compile(&options(cpu)).unwrap();
            listings += &compiled.emit(Stage::Asm).unwrap();
            for (got, expected) in emulate(&compiled, emulator, &inputs).iter().zip(&expected) {
                assert_alike(got, expected, &format!("{} on {cpu}", path.display()));
            }
        }
    }
    assert!(["ld3", "st3"].iter().all(|mnemonic| listings.contains(mnemonic)));
}

/// Noise, in sizes that suit NV12 and leave every vector a tail.
fn sample_inputs(model: &Model) -> Vec<Tensor> {
    let sample = |(seed, port): (u64, &Port)| {
        let size = |(open, dim): (usize, &Dim)| if let Dim::Fixed(size) = *dim { size } else { open };
        let shape: Vec<usize> = [54, 206, 0].into_iter().zip(&port.shape).map(size).collect();
        let element_bytes = match port.dtype {
            ElementType::F32 => return random(&shape, seed),
            ElementType::U16 => 2,
            _ => 1,
        };
        let noise = bytes(false, &[shape.iter().product(), element_bytes], seed);
        Tensor::from_bytes(port.dtype, &shape, noise.bytes()).unwrap()
    };
    (0..).zip(model.inputs()).map(sample).collect()
}

#[track_caller]
fn assert_alike(got: &Tensor, expected: &Tensor, context: &str) {
    match (got.as_slice::<u8>(), expected.as_slice::<u8>()) {
        (Ok(got), Ok(expected)) => {
            let differences: Vec<u8> = got.iter().zip(expected).map(|(a, b)| a.abs_diff(*b)).collect();
            let differing = differences.iter().filter(|&&difference| difference > 0).count();
            assert_eq!(got.len(), expected.len(), "{context}");
            assert!(differences.iter().all(|&own| own <= 1) && 100 * differing < got.len(), "{context}");
        }
        _ => assert_close(got, expected, 1e-4, context),
    }
}
