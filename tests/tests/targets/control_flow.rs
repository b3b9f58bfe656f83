//! Objects claim to work under CET and BTI, and their code honours that.

use crate::driver::{AARCH64, Tools};
use crate::folder::{Folder, has};
use crate::{ARM, assert_right, inputs, network};

/// A function of a disassembly, whose instructions have single spaces between their words.
struct Function {
    name: String,
    instructions: Vec<String>,
}

/// A relocation is given as if it were an instruction, after the one that it applies to.
fn disassemble(folder: &Folder, objdump: &str, file: &str) -> Vec<Function> {
    let listing =
        folder.run(&format!("{objdump} -dr --no-show-raw-insn --no-addresses {file}")).succeeds().out;
    let mut functions: Vec<Function> = Vec::new();
    for line in listing.lines() {
        if let Some(name) = line.strip_prefix('<').and_then(|line| line.strip_suffix(">:")) {
            functions.push(Function { name: name.into(), instructions: Vec::new() });
        } else if let Some(function) = functions.last_mut().filter(|_| line.starts_with('\t')) {
            function.instructions.push(Vec::from_iter(line.split_whitespace()).join(" "));
        }
    }
    functions
}

/// Every function starts with `marker`, and has no `indirect_jump` before its last return, after which
/// come its constants. So only the start of a function is ever reached through a register.
fn assert_marked(functions: &[Function], marker: &str, indirect_jump: &str) {
    assert!(functions.len() > 5);
    for Function { name, instructions } in functions {
        assert_eq!(instructions[0], marker, "{name}");
        let mut code = instructions.iter().rev().skip_while(|&instruction| instruction != "ret");
        assert_eq!(code.find(|instruction| instruction.starts_with(indirect_jump)), None, "{name}");
    }
}

#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn a_model_and_the_pool_keep_a_library_marked_for_cet() {
    if !has("ld") || !has("objdump") {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run("olc runtime -o pool.o").succeeds();
    for code in ["model.o", "model.a"] {
        folder.run(&format!("olc compile model.onnx -o {code} --cpu avx512,avx2,sse4.2")).succeeds();
        folder
            .run(&format!("ld -shared -z cet-report=error -u model_run {code} pool.o -o linked"))
            .succeeds();
        let notes = folder.run("readelf -n linked").succeeds().out;
        assert!(notes.contains("x86 feature: IBT, SHSTK"), "{notes}");
    }
    assert_marked(&disassemble(&folder, "objdump", "model.o"), "endbr64", "jmp *");
}

/// The pool is compiled by rustc, which marks only the functions that need it.
#[test]
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn the_pool_marks_each_function_whose_address_escapes() {
    if !has("objdump") {
        return;
    }
    let folder = Folder::with(&[]);
    folder.run("olc runtime -o pool.o").succeeds();
    // A jump table, or a table of functions, would be data with relocations.
    let relocations = folder.run("objdump -r pool.o").succeeds().out;
    for heading in relocations.lines().filter(|line| line.starts_with("RELOCATION RECORDS")) {
        assert!(heading.contains("[.text") || heading.contains("[.eh_frame]"), "{heading}");
    }
    let functions = disassemble(&folder, "objdump", "pool.o");
    let pairs = functions.iter().flat_map(|function| function.instructions.windows(2));
    let addresses = pairs.filter(|pair| !pair[0].starts_with("call") && !pair[0].starts_with('j'));
    let addresses: Vec<_> =
        addresses.map(|pair| &pair[1]).filter(|line| line.contains("R_X86_64_")).collect();
    let escapes =
        |name: &str| name.starts_with("olc_pool_") || addresses.iter().any(|line| line.contains(name));
    let escaping: Vec<_> = functions.iter().filter(|function| escapes(&function.name)).collect();
    // The three exports, the executor's function and that of a thread.
    assert!(escaping.len() >= 5);
    escaping.iter().for_each(|function| assert_eq!(function.instructions[0], "endbr64", "{}", function.name));
}

#[test]
fn aarch64_code_runs_with_bti_enforced() {
    const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();
    const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
    let emulator = "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu";
    let tools = Tools { cc: "aarch64-linux-gnu-gcc", emulator, ..AARCH64 };
    if !tools.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run(&format!("olc compile model.onnx -o model.o --target {ARM}")).succeeds();
    assert_marked(&disassemble(&folder, "aarch64-linux-gnu-objdump", "model.o"), "bti c", "br ");

    // The loader protects each library by itself, so this one leaves out the C library's unmarked start files.
    folder.run("aarch64-linux-gnu-gcc -shared -nostartfiles -Wl,-z,force-bti,--fatal-warnings model.o -lm -o model.so").succeeds();
    tools.link(&folder, "./model.so");
    assert_right(&tools.run(&folder, &inputs(5), "").unwrap(), &network(1), &inputs(5), "with BTI");

    // That proves something only if the same code fails without its markers.
    let mut library = folder.read("model.so");
    library.as_chunks_mut().0.iter_mut().filter(|word| **word == BTI_C).for_each(|word| *word = NOP);
    folder.write("model.so", library);
    let outcome = folder.run(&format!("prlimit --core=0 {emulator} ./driver inputs outputs"));
    assert!(outcome.code.is_none(), "{outcome:?}");
}
