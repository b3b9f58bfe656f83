//! Each IR prints the same after it has been parsed, and behaves the same. No text makes a parser panic.

use std::sync::Arc;

use olc::ElementType;
use olc_ir::graph::Graph;
use olc_ir::kernel::{self, Program};
use olc_ir::plan::Plan;
use olc_ir::text::Constants;
use olc_onnx::{ModelSource, import};
use olc_passes::{Bundle, Excerpt, Ir, Occurrence, Options, lower_until, run_excerpts};
use olc_targets::Target;
use olc_tests::Onnx;
use olc_tests::graphs::{Family, every_target};

const FAMILIES: [Family; 10] = {
    use Family::*;
    [Movement, Reductions, Products, Convolutions, Networks, Attention, Control, Mixed, Strides, Quantised]
};

fn place(label: &str) -> Occurrence {
    label.parse().unwrap()
}

#[track_caller]
fn assert_same(found: &str, expected: &str, what: &str) {
    if let Some((found, expected)) = found.lines().zip(expected.lines()).find(|(a, b)| a != b) {
        panic!("{what}\n  expected: {expected}\n     found: {found}");
    }
    assert_eq!(found.len(), expected.len(), "{what}");
}

/// The IR that a text stands for, which must print as that text.
fn reparsed<T>(
    text: &str,
    parse: fn(&str) -> Result<T, olc_ir::text::Error>,
    print: impl Fn(&T) -> String,
) -> T {
    let parsed = parse(text)
        .unwrap_or_else(|error| panic!("{error}\n{}", text.lines().nth(error.line - 1).unwrap_or("")));
    assert_same(&print(&parsed), text, "it prints differently once it has been parsed");
    parsed
}

/// Takes a graph through text at each level: as it is, after all rewrites, as a plan and as a program.
fn check(graph: &Graph, target: &Target) {
    let options = Options { name: "model".into(), ..Options::new(target.machine()) };
    let until =
        |graph: &Graph, last: &str| lower_until(graph.clone(), &Bundle::of(&options), place(last)).unwrap();
    let through_text = |graph: &Graph| {
        reparsed(&graph.to_string(), Graph::parse, Graph::to_string);
        reparsed(&graph.to_text(Constants::All), Graph::parse, |graph| graph.to_text(Constants::All))
    };
    let generate = |plan: &Plan| {
        let plans = Ir::Plans(Arc::new(vec![plan.clone()]));
        run_excerpts(plans, &[Excerpt::Pass(place("generate"))], &options, |_| ()).unwrap().to_string()
    };

    let program = until(graph, "legalise").to_string();
    assert_same(
        &until(&through_text(graph), "legalise").to_string(),
        &program,
        "the parsed graph compiles differently",
    );
    kernel::verify(&reparsed(&program, Program::parse, Program::to_string)).unwrap();

    let Ir::Plans(plans) = until(graph, "verify-plans") else { panic!("that pass gives a plan") };
    let plan = &plans[0];
    through_text(&plan.graph);
    reparsed(&plan.to_string(), Plan::parse, Plan::to_string);
    let parsed = reparsed(&plan.to_text(Constants::All), Plan::parse, |plan| plan.to_text(Constants::All));
    assert_same(&generate(&parsed), &generate(plan), "the parsed plan generates another program");
    for (parsed, original) in parsed.kernels().into_iter().zip(plan.kernels()) {
        assert!(parsed.nests().map(|nest| &nest.body).eq(original.nests().map(|nest| &nest.body)));
    }
    let contents = |plan: &Plan| -> Vec<_> {
        plan.memory
            .weight_offsets
            .keys()
            .map(|&buffer| plan.buffers[buffer].constant().unwrap().tensor().bytes)
            .collect()
    };
    assert!(contents(&parsed) == contents(plan), "the parsed plan has other weights");
}

#[test]
fn random_graphs_survive_each_text_form() {
    let seeds = std::env::var("OLC_ROUND_TRIPS").map_or(2, |count| count.parse().unwrap());
    let targets = every_target();
    let mut turns = targets.iter().cycle();
    for family in FAMILIES {
        for seed in 0..seeds {
            eprintln!("{family:?}, seed {seed}");
            check(&family.case(seed, usize::MAX).graph, turns.next().unwrap());
        }
    }
}

fn imported(bytes: Vec<u8>) -> Graph {
    import(&ModelSource::Bytes { bytes: bytes.into(), folder: None }, &Default::default()).unwrap()
}

/// Models with what random graphs lack: sources, odd names, tied sizes, strings, random numbers and routines.
fn models() -> Vec<Graph> {
    const F32: ElementType = ElementType::F32;
    let odd = Onnx::new(18)
        .input("a\"#\u{1b}é", F32, "min i0 s1 n\\'2")
        .input("b", F32, "min i0 1 n\\'2")
        .node("Add", "a\"#\u{1b}é b", "@sum")
        .node("NonZero", "@sum", "{y}");
    let ranked = Onnx::new(18).input("x", F32, "rows 40").ints("k", &[3]).node("TopK", "x k", "values y");
    let spectrum = Onnx::new(17).input("x", F32, "2 length 1").node("DFT", "x", "y");
    let noise = Onnx::new(18).input("x", F32, "n 3").node("RandomUniformLike", "x", "y");
    let words = Onnx::new(20)
        .input("x", ElementType::STRING, "n")
        .constant("end", &olc::Tensor::from_strings(&[1], ["\"\\\n✓"]).unwrap())
        .node("StringConcat", "x end", "y");
    let boxes = Onnx::new(18)
        .input("boxes", F32, "1 n 4")
        .input("scores", F32, "1 2 n")
        .ints("most", &[3])
        .node("NonMaxSuppression", "boxes scores most", "y");
    let digits =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/digits.onnx")).unwrap();
    let written = [ranked, spectrum, noise, words, boxes].map(|model| model.output("y").bytes());
    written.into_iter().chain([odd.output("{y}").bytes(), digits]).map(imported).collect()
}

#[test]
fn imported_models_survive_each_text_form() {
    let models = models();
    assert!(models.iter().any(|graph| graph.general.is_some()));
    models.iter().for_each(|graph| check(graph, &Target::named("avx2").unwrap()));
}

/// The graphs of the file tests have what importers seldom make.
#[test]
fn the_graphs_of_file_tests_survive_each_text_form() {
    for path in crate::files_in("specialise") {
        let text = std::fs::read_to_string(&path).unwrap();
        eprintln!("{}", path.display());
        let graph = Graph::parse(text.split("----").next().unwrap()).unwrap();
        let parsed =
            reparsed(&graph.to_text(Constants::All), Graph::parse, |graph| graph.to_text(Constants::All));
        assert!(
            parsed.nodes.iter().map(|node| node.compute()).eq(graph.nodes.iter().map(|node| node.compute()))
        );
    }
}

/// `text` with one small change: a part cut out, repeated from elsewhere, or replaced by something awkward.
fn damaged(text: &str, random: &mut fastrand::Rng) -> String {
    const AWKWARD: [&str; 14] =
        ["\"", "\\", "(", "]", "{", "-", "\n", " ", "é", "0", "99999999999999999999", "i127", "s9", ","];
    let mut boundary = |from: usize, reach: usize| text.floor_char_boundary(from + random.usize(..=reach));
    let start = boundary(0, text.len());
    let end = boundary(start, 6);
    let elsewhere = boundary(0, text.len());
    let copied = &text[elsewhere..boundary(elsewhere, 12)];
    let replacement = [copied, "", AWKWARD[random.usize(..AWKWARD.len())]][random.usize(..3)];
    format!("{}{replacement}{}", &text[..start], &text[end..])
}

#[test]
fn damaged_text_is_an_error_with_a_place_or_else_prints_again() {
    fn damage<T: ToString>(
        text: &str,
        parse: fn(&str) -> Result<T, olc_ir::text::Error>,
        random: &mut fastrand::Rng,
    ) {
        for _ in 0..60 {
            let text = damaged(text, random);
            match parse(&text) {
                Ok(parsed) => _ = parsed.to_string(),
                Err(error) => {
                    assert!((1..=text.lines().count() + 1).contains(&error.line) && error.column > 0)
                }
            }
        }
    }
    let random = &mut fastrand::Rng::with_seed(0);
    let options = Options::new(Target::named("avx2").unwrap().machine());
    let drawn = [Family::Control, Family::Attention, Family::Quantised].map(|family| family.case(1, 3).graph);
    for graph in models().into_iter().chain(drawn) {
        let lowered = olc_passes::lower(graph.clone(), &options).unwrap();
        damage(&graph.to_string(), Graph::parse, random);
        damage(&lowered.plan.to_string(), Plan::parse, random);
        damage(&lowered.program.to_string(), Program::parse, random);
    }
}
