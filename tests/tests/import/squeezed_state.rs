//! State that has passed through a Squeeze with no axes.

use olc::{CompileOptions, SessionOptions};

use super::ranks::start;
use super::*;

#[test]
fn a_state_output_has_the_rank_of_its_input() {
    let model = start().input("old", I64, "n 2").node("Unsqueeze", "old zero", "layers");
    let model = model.node("Add", "layers one", "next").node("Squeeze", "next", "new").output("new");
    let model = model.try_load(&LoadOptions::new().state("old", "new")).unwrap();
    let compiled = model.compile(&CompileOptions::new()).unwrap();
    let run = |rows: usize| compiled.session(&SessionOptions::new()).unwrap().run(&[iota(&[rows, 2])]);
    assert_eq!(run(2).unwrap(), [tensor(&[2, 2], &[1_i64, 2, 3, 4])]);
    assert!(run(1).unwrap_err().to_string().contains("state of rank 1"));
}
