//! Each example in `docs/ir.md` is valid, and is written just as it prints.

use olc_ir::graph::{self, Graph};
use olc_ir::kernel::{self, Program};
use olc_ir::plan::Plan;

fn examples(language: &str) -> Vec<String> {
    let page = include_str!("../../../docs/ir.md").replace("\r\n", "\n");
    let opening = format!("```{language}\n");
    let examples: Vec<String> =
        page.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect();
    assert!(!examples.is_empty());
    examples
}

#[test]
fn the_examples_parse_verify_and_print_the_same() {
    for text in examples("graph") {
        let graph = Graph::parse(&text).unwrap();
        assert_eq!((graph::verify(&graph), graph.to_string()), (Ok(()), text));
    }
    for text in examples("plan") {
        let plan = Plan::parse(&text).unwrap();
        assert_eq!((graph::verify(&plan.graph), plan.to_string()), (Ok(()), text));
    }
    for text in examples("kernel") {
        let program = Program::parse(&text).unwrap();
        assert_eq!((kernel::verify(&program), program.to_string()), (Ok(()), text));
    }
}
