//! Weights in a file of their own.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::Onnx;

use crate::driver::HOST;
use crate::folder::Folder;
use crate::{assert_right, inputs, network};

#[test]
fn an_object_an_archive_and_a_library_read_their_file() {
    if !HOST.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1))]);
    for (code, cpu) in [("model.o", "sse4.2"), ("model.a", "avx512,avx2,sse4.2"), ("./model.so", "native")] {
        folder
            .run(&format!("olc compile model.onnx -o {code} --cpu {cpu} --weights model.weights"))
            .succeeds();
        HOST.link(&folder, code);
        assert_right(&HOST.run(&folder, &inputs(5), "model.weights").unwrap(), &network(1), &inputs(5), code);
        let code = folder.read(code);
        let weights = folder.read("model.weights");
        assert!(!code.windows(64).any(|bytes| bytes == &weights[4096..][..64]), "the code holds weights too");
    }
}

#[test]
fn the_wrong_file_is_an_error_status() {
    if !HOST.are_installed() {
        return;
    }
    let folder = Folder::with(&[("model.onnx", network(1)), ("retrained.onnx", network(7))]);
    folder.run("olc compile model.onnx -o model.o --weights right").succeeds();
    folder.run("olc compile retrained.onnx -o retrained.o --weights retrained").succeeds();
    HOST.link(&folder, "model.o");
    let right = folder.read("right");
    assert_eq!(folder.read("retrained").len(), right.len());
    folder.write("empty", "");
    folder.write("headless", &right[..39]);
    folder.write("short", &right[..right.len() - 1]);
    folder.write("long", [&right[..], &[0]].concat());
    folder.write("newer", [&right[..8], &[2], &right[9..]].concat());
    let cut_short = format!("is cut short: it must have {} bytes", right.len());
    for (arguments, expected) in [
        ("", "the model needs its weights file"),
        ("right 16", "must lie at a multiple of 64 bytes"),
        ("empty", &cut_short),
        ("headless", &cut_short),
        ("short", &cut_short),
        ("long", "is too long"),
        ("model.onnx", "not a file that olc wrote"),
        ("newer", "another version of the format"),
        ("retrained", "belongs to another model or compilation"),
    ] {
        let message = HOST.run(&folder, &inputs(5), arguments).unwrap_err();
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}

#[test]
fn version_1_keeps_its_layout() {
    let model = Onnx::new(17)
        .input("x", ElementType::U8, "4")
        .constant("offsets", &Tensor::new(&[4], b"abcd").unwrap())
        .node("Add", "x offsets", "y")
        .output("y");
    let folder = Folder::with(&[("model.onnx", model)]);
    folder.run("olc compile model.onnx -o model.o --cpu sse4.2 --weights w").succeeds();
    // The reference library's `XXH3_128bits` of `abcd`.
    let hash = 0x8d6b_6038_3dfa_90c2_1be7_9eec_d1b1_353d_u128.to_le_bytes();
    let header = [&b"\x89OLCW\r\n\x1a"[..], &1_u64.to_le_bytes(), &4100_u64.to_le_bytes(), &hash].concat();
    assert_eq!(folder.read("w"), [&header[..], &[0; 4056], b"abcd"].concat());
}

#[test]
fn no_other_file_is_lost_and_a_failure_writes_nothing() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    folder.run("olc compile model.onnx -o model.so --cpu sse4.2 --weights w").succeeds();
    let before = folder.contents();
    for (line, expected) in [
        ("olc compile model.onnx -o new.o --weights model.onnx", "is not a weights file that olc wrote"),
        ("olc compile model.onnx -o new.o --weights ./new.o", "the code or its header goes there too"),
        ("olc compile model.onnx -o new.o --weights new.h", "the code or its header goes there too"),
        ("olc compile model.onnx -o new.o --weights absent/w", "absent/w: No such file"),
        ("olc compile model.onnx -o new.o/ --cpu avx2 --weights w", "new.o/: is a directory"),
        ("olc compile model.onnx -o new.o --depfile absent/", "absent/: is a directory"),
        ("CC=false olc compile model.onnx -o model.so --cpu avx512 --weights w", "`false` failed"),
    ] {
        let outcome = folder.run(line);
        assert!(outcome.code != Some(0) && outcome.err.contains(expected), "{line}: {outcome:?}");
        assert!(folder.contents() == before, "{line}");
    }
    folder.run("olc compile model.onnx -o model.so --cpu sse4.2 --weights w").succeeds();
    assert!(folder.contents() == before, "the same flags give the same bytes");
}

#[test]
fn a_link_is_written_through_and_a_pipe_is_not_replaced() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    std::os::unix::fs::symlink("real", folder.path("link")).unwrap();
    folder.run("olc compile model.onnx -o model.o --weights link").succeeds();
    assert!(folder.path("link").is_symlink() && folder.read("real").starts_with(b"\x89OLCW"));
    folder.run("mkfifo pipe").succeeds();
    let outcome = folder.run("olc compile model.onnx -o model.o --depfile pipe");
    assert!(outcome.err.contains("not a regular file") && !folder.path("pipe").is_file(), "{outcome:?}");
}

#[test]
fn an_interruption_leaves_nothing_behind() {
    let folder = Folder::with(&[("model.onnx", network(1))]);
    // The linker runs when the weights have been written. This one waits for olc to end.
    folder.write("linker", "kill -INT $PPID\nwhile kill -0 $PPID; do sleep 0.05; done\n");
    let before = folder.contents();
    let status = std::process::Command::new(env!("CARGO_BIN_EXE_olc-tests"))
        .args("compile model.onnx -o model.so --weights w --depfile d".split(' '))
        .env("CC", "sh ../linker")
        .current_dir(folder.path(""))
        .status();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status.unwrap()), Some(2));
    assert!(folder.contents() == before);
}

#[test]
fn a_session_needs_no_file() {
    let folder = Folder::with(&[]);
    let compiled = network(1).load().compile(&CompileOptions::new().weights(folder.path("w"))).unwrap();
    let outputs = compiled.session(&SessionOptions::new()).unwrap().run(&inputs(5)).unwrap();
    assert_right(&outputs, &network(1), &inputs(5), "a session");
    assert!(folder.contents().is_empty());
}
