//! Several compilations that write to one path at once.

use std::fs::{self, File};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use olc::CompileOptions;

use crate::folder::Folder;
use crate::models;

const FILES: [&str; 3] = ["model.o", "model.h", "weights/model.bin"];

#[test]
fn the_files_are_all_those_of_one_compilation() {
    let folder = Folder::with(&[]);
    fs::create_dir(folder.path("weights")).unwrap();
    let options = CompileOptions::new().weights(folder.path(FILES[2]));
    let rivals = [3, 4, 5].map(|width| models::dense(width).load().compile(&options).unwrap());
    let sets = rivals.each_ref().map(|compiled| {
        compiled.write(folder.path(FILES[0])).unwrap();
        folder.contents()
    });
    let start = Barrier::new(rivals.len());
    for _ in 0..10 {
        thread::scope(|scope| {
            for compiled in &rivals {
                scope.spawn(|| {
                    start.wait();
                    compiled.write(folder.path(FILES[0])).unwrap();
                });
            }
        });
        assert!(sets.contains(&folder.contents()));
    }
}

#[test]
fn no_file_moves_while_another_process_is_moving_its_own() {
    let folder = Folder::with(&[("dense.onnx", models::dense(3))]);
    fs::create_dir(folder.path("weights")).unwrap();
    let rival = File::create(folder.path("weights/.olc.lock")).unwrap();
    rival.lock().unwrap();
    thread::scope(|scope| {
        let command =
            scope.spawn(|| folder.run("olc compile dense.onnx -o model.o --weights weights/model.bin"));
        // It locks the outer folder first.
        while !folder.path(".olc.lock").exists() && !command.is_finished() {
            thread::sleep(Duration::from_millis(5));
        }
        let moved = FILES.iter().any(|name| folder.path(name).exists());
        drop(rival);
        command.join().unwrap().succeeds();
        assert!(!moved);
    });
    assert!(FILES.iter().all(|name| folder.path(name).exists()));
    assert!(!folder.path(".olc.lock").exists() && !folder.path("weights/.olc.lock").exists());
}
