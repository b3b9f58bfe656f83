//! Memory that a run asks for as it goes, and memory that runs out.

use std::env;
use std::process::Command;

use olc::{CompileOptions, ElementType, Error, LoadOptions, SessionOptions, Tensor};
use olc_tests::{Onnx, cpus};

use crate::c_programs::{link_and_run, with_program};
use crate::folder::{Folder, OLC, Outcome, has};
use crate::models::{self, floats};

/// Keeps the positive elements and triples them, three times over.
fn sieve() -> Onnx {
    let model = Onnx::new(17).input("v0", ElementType::F32, "count").constant("zero", &floats(&[], &[0.0]));
    let stage = |model: Onnx, n: usize| {
        model
            .node("Greater", &format!("v{n} zero"), &format!("positive{n}"))
            .node("Compress", &format!("v{n} positive{n}"), &format!("kept{n}"))
            .node("Concat", &format!("kept{n} kept{n} kept{n}"), &format!("v{}", n + 1))
            .attribute("axis", 0)
    };
    (0..3).fold(model, stage).output("v3")
}

fn long(number: i64) -> Tensor {
    Tensor::new(&[1], &[number]).unwrap()
}

/// `count` copies of a number.
fn copies() -> Onnx {
    let model = Onnx::new(17).input("x", ElementType::F32, "1").input("count", ElementType::I64, "1");
    model.node("Expand", "x count", "y").output("y")
}

#[test]
fn a_callback_supplies_memory_in_mid_run() {
    if has("cc") {
        let folder = with_program(include_str!("supply.c"), &[("sieve.onnx", sieve())]);
        for cpu in cpus() {
            folder.run(&format!("olc compile sieve.onnx --cpu {cpu} -o sieve.o")).succeeds();
            link_and_run(&folder, "sieve.o");
        }
    }
}

#[test]
fn a_session_follows_sizes_up_and_down() {
    let model = sieve().load();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    for (count, seed) in [0, 5, 900, 3, 2000, 2001, 0, 40].into_iter().zip(0..) {
        let inputs = [olc_tests::random(&[count], seed)];
        assert_eq!(session.run(&inputs).unwrap(), model.interpret(&inputs, 0).unwrap());
    }
}

#[test]
fn a_state_that_outgrows_its_buffer_survives_a_failed_run() {
    let model = Onnx::new(17)
        .input("past", ElementType::F32, "length")
        .input("new", ElementType::F32, "added")
        .input("place", ElementType::I64, "1")
        .node("Concat", "past new", "present")
        .attribute("axis", 0)
        .node("Gather", "present place", "y")
        .output("present")
        .output("y");
    let model = model.try_load(&LoadOptions::new().state("past", "present")).unwrap();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    session.keep_state(&[("length", 0)]).unwrap();
    let mut kept = Vec::new();
    for added in [1, 100, 2, 5000] {
        let new = floats(&[added], &vec![added as f32; added]);
        assert!(matches!(session.run(&[new.clone(), long(1 << 20)]), Err(Error::Run(_))));
        assert_eq!(session.state().unwrap(), [floats(&[kept.len()], &kept)]);
        assert_eq!(session.run(&[new, long(-1)]).unwrap(), [floats(&[1], &[added as f32])]);
        kept.extend(vec![added as f32; added]);
    }
}

/// Runs `olc` with so many MiB of address space.
fn limited(folder: &Folder, mebibytes: usize, arguments: &str) -> Outcome {
    let script = format!("ulimit -v {} && exec \"$0\" {arguments}", mebibytes << 10);
    folder.run_words(&["sh", "-c", &script, OLC])
}

#[track_caller]
fn check_ran_out(outcome: Outcome) {
    assert!(outcome.code == Some(1) && outcome.err.contains("memory ran out"), "{outcome:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "limits its address space as Linux does")]
fn an_input_that_is_too_large_to_make_is_an_error() {
    let folder = Folder::with(&[("add.onnx", models::add())]);
    for command in ["run", "bench"] {
        for rows in [1_u64 << 28, 1 << 40] {
            check_ran_out(limited(&folder, 1024, &format!("{command} add.onnx --dim rows={rows}")));
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "limits its address space as Linux does")]
fn a_command_under_a_limit_works_or_says_that_memory_ran_out() {
    let folder = Folder::with(&[("dense.onnx", models::dense(160)), ("copies.onnx", copies())]);
    long(1 << 30).save(folder.path("count.npy")).unwrap();
    floats(&[1], &[1.0]).save(folder.path("x.npy")).unwrap();
    for flags in ["", "--interpret"] {
        check_ran_out(limited(
            &folder,
            1024,
            &format!("run copies.onnx -i x=x.npy -i count=count.npy {flags}"),
        ));
    }

    let before = folder.contents();
    let compiles = |mebibytes: usize| {
        let outcome = limited(&folder, mebibytes, "compile dense.onnx -o dense.o");
        if outcome.code == Some(0) {
            return true;
        }
        check_ran_out(outcome);
        assert_eq!(folder.contents(), before);
        false
    };
    // Below some limit, the system cannot even load the program.
    let loads = |&mebibytes: &usize| limited(&folder, mebibytes, "--version").code == Some(0);
    let least = (8..1000).step_by(8).find(loads).unwrap();
    assert!(!compiles(least));
    assert!((least..least + 200).step_by(4).any(compiles));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "limits its address space as Linux does")]
fn a_session_outlives_a_lack_of_memory() {
    const LIMITED: &str = "OLC_TEST_IS_LIMITED";
    if env::var_os(LIMITED).is_none() {
        let script = "ulimit -v 1500000 && exec \"$0\" a_session_outlives_a_lack_of_memory";
        let mut again = Command::new("sh");
        let output =
            again.args(["-c", script]).arg(env::current_exe().unwrap()).env(LIMITED, "1").output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let model = copies().load();
    let mut session = model.compile(&CompileOptions::new()).unwrap().session(&SessionOptions::new()).unwrap();
    let inputs = |count| [floats(&[1], &[2.0]), long(count)];
    assert!(matches!(session.run(&inputs(1 << 30)), Err(Error::OutOfMemory(_))));
    assert!(matches!(model.interpret(&inputs(1 << 30), 0), Err(Error::OutOfMemory(_))));
    assert_eq!(session.run(&inputs(2)).unwrap(), [floats(&[2], &[2.0; 2])]);

    // With the rest of the address space taken, even compiling must stop cleanly.
    let mut taken = Vec::new();
    while let Ok(block) = memmap2::MmapMut::map_anon(8 << 20) {
        taken.push(block);
    }
    assert!(matches!(model.compile(&CompileOptions::new()), Err(Error::OutOfMemory(_))));
    drop(taken);
    model.compile(&CompileOptions::new()).unwrap();
}
