//! Schedules that are written by hand: each is obeyed or refused with a reason, and none changes a result.

use olc::{CompileOptions, LoadOptions, Model, SessionOptions, Tensor};
use serde_json::{Value, json};

use crate::folder::Folder;

/// Each stage's table. All work in integers, and so give the same bits however they are fused.
const SHARPEN: &[&str] = &[
    "name = 'down'\noperation = 'convolve'\nkernel_y = [1, 4, 6, 4, 1]\ndivisor = 16",
    "name = 'across'\noperation = 'convolve'\nkernel_x = [1, 2, 1]\ndivisor = 4",
    "name = 'sharp'\noperation = 'expression'\nformula = '2 * image - across(x, y - 1)'",
];
const INK: &[&str] = &[
    "name = 'smooth'\noperation = 'blur'\nsize = 5\nborder = 'mirror'",
    "name = 'grey'\noperation = 'color-convert'\nto = 'grey'",
    "name = 'thick'\noperation = 'dilate'\nborder = 'constant'",
    "name = 'ink'\noperation = 'expression'\nformula = 'min(smooth, thick)'",
];
const SHRINK: &[&str] = &[
    "name = 'wide'\noperation = 'blur'\nmethod = 'box'\nsize = 15",
    "name = 'small'\noperation = 'resize'\nwidth = 40\nheight = 24\nmethod = 'nearest'",
    "name = 'framed'\noperation = 'pad'\nsize = 2\nborder = 'wrap'",
    "name = 'counts'\noperation = 'histogram'",
];
const THRESHOLD: &str = "operation = 'expression'\nformula = '255 * (image > wide - 8)'";
const WIDTH: usize = 150;
const HEIGHT: usize = 45;

/// A pipeline whose first stages have these `schedules`, which are the insides of inline tables.
fn text(stages: &[&str], schedules: &[&str]) -> String {
    let stage = |(position, keys): (usize, &&str)| {
        let schedule = schedules.get(position).filter(|schedule| !schedule.is_empty());
        format!(
            "[[stages]]\n{keys}\n{}",
            schedule.map_or(String::new(), |own| format!("schedule = {{ {own} }}\n"))
        )
    };
    format!(
        "version = 1\n[[inputs]]\nformat = 'rgb'\n{}",
        stages.iter().enumerate().map(stage).collect::<String>()
    )
}

fn results(text: &str, is_pinned: bool, cpu: &str) -> olc::Result<Vec<Vec<Tensor>>> {
    let folder = Folder::with(&[]);
    folder.write("p.toml", text);
    let options = LoadOptions::new();
    let options = if is_pinned { options.dim("width", WIDTH).dim("height", HEIGHT) } else { options };
    let compiled =
        Model::load_with(folder.path("p.toml"), &options)?.compile(&CompileOptions::new().cpu(cpu))?;
    let mut session = compiled.session(&SessionOptions::new().threads(2))?;
    let mut rng = fastrand::Rng::with_seed(0);
    let sizes = [[HEIGHT, WIDTH], [1, 1], [7, 3]];
    let run = |&[height, width]: &[usize; 2]| {
        let bytes: Vec<u8> = (0..height * width * 3).map(|_| rng.u8(..)).collect();
        session.run(&[Tensor::new(&[height, width, 3], &bytes)?])
    };
    sizes[..if is_pinned { 1 } else { sizes.len() }].iter().map(run).collect()
}

/// The schedule that the plan gives each stage.
fn chosen(text: &str) -> Vec<Value> {
    let folder = Folder::with(&[]);
    folder.write("p.toml", text);
    let report = folder.run("olc inspect p.toml --target x86_64-linux-gnu --cpu avx2 --dim width=1920 --dim height=1080 --json").json();
    report["stages"].as_array().unwrap().iter().map(|stage| stage["chosen"].clone()).collect()
}

#[test]
fn each_key_is_obeyed() {
    let within = "compute_at = 'sharp'";
    let cases: [(&[&str], usize, Value); 11] = [
        (&["", "", "tile = { x = 256, y = 32 }"], 2, json!({"tile": "{ y = 32, x = 256 }"})),
        (&["", "", "vectorize = { x = 32 }"], 2, json!({"vectorize": "{ x = 32 }"})),
        (&["", "", "vectorize = false"], 2, json!({"vectorize": "false"})),
        (&["", "", "parallel = false"], 2, json!({"parallel": "false"})),
        (&["", "", "parallel = 'x'"], 2, json!({"parallel": "[\"x\"]"})),
        (&["", "", "reorder = ['c', 'y', 'x']"], 2, json!({"reorder": "[\"c\", \"y\", \"x\"]"})),
        (&["compute_at = 'root'"], 0, json!({"compute_at": "\"root\""})),
        (&["compute_at = 'inline'"], 0, json!({"compute_at": "\"inline\""})),
        (&[within, within, "tile = { y = 8 }"], 0, json!({"compute_at": "\"sharp\"", "store_at": null})),
        (&["", "compute_at = 'sharp.y'"], 2, json!({"tile": "{ y = 1 }"})),
        (&["", "compute_at = 'sharp', store_at = 'root'"], 1, json!({"store_at": "\"root\""})),
    ];
    let expected = results(&text(SHARPEN, &[]), false, "native").unwrap();
    for (schedules, stage, keys) in cases {
        let text = text(SHARPEN, schedules);
        let chosen = &chosen(&text)[stage];
        for (key, value) in keys.as_object().unwrap() {
            assert_eq!(&chosen[key], value, "{schedules:?} gives {chosen}");
        }
        assert_eq!(results(&text, false, "native").unwrap(), expected, "{schedules:?}");
    }
}

#[test]
fn rows_that_come_in_pairs_are_listed_as_rows() {
    let text = text(&["operation = 'color-convert'\nto = 'rgb'"], &["tile = { y = 8 }"]);
    assert_eq!(chosen(&text.replacen("'rgb'", "'nv12'", 1))[0]["tile"], "{ y = 8 }");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn vectors_down_open_columns_take_little_code() {
    let folder = Folder::with(&[]);
    let median = ["operation = 'median'"];
    let upright = text(&median, &["vectorize = 'y'"]);
    folder.write("p.toml", &upright);
    folder.run("olc compile p.toml --cpu avx512 -o p.o").succeeds();
    assert!(folder.read("p.o").len() < 200_000, "{}", folder.read("p.o").len());
    assert_eq!(
        results(&upright, false, "native").unwrap(),
        results(&text(&median, &[]), false, "native").unwrap()
    );
}

#[test]
fn groups_whose_stages_alternate_in_the_file_are_each_gathered() {
    let stages = [
        "name = 'a'\noperation = 'dilate'",
        "name = 'b'\noperation = 'erode'\ninput = 'image'",
        "name = 'e'\noperation = 'median'\ninput = 'a'",
        "name = 'd'\noperation = 'median'\ninput = 'b'",
        "operation = 'expression'\nformula = 'e - d'",
    ];
    let placed = text(&stages, &["compute_at = 'e'", "compute_at = 'd'"]);
    let chosen = chosen(&placed);
    assert_eq!([&chosen[0]["compute_at"], &chosen[1]["compute_at"]], ["\"e\"", "\"d\""]);
    assert_eq!(
        results(&placed, true, "native").unwrap(),
        results(&text(&stages, &[]), true, "native").unwrap()
    );
}

#[test]
fn what_cannot_be_obeyed_is_refused_at_its_key() {
    let cases: [(&[&str], &[&str], &str, &str); 10] = [
        (SHARPEN, &["", "", "compute_at = 'inline'"], "it is an output", "'inline'"),
        (SHARPEN, &["", "compute_at = 'down'"], "which does not read \"across\"", "'down'"),
        (SHARPEN, &["vectorize = { x = 5 }"], "use a multiple of", "{ x = 5 }"),
        (SHARPEN, &["", "compute_at = 'sharp', parallel = 'y'"], "each of which is on one thread", "'y'"),
        (SHARPEN, &["compute_at = 'sharp'", "compute_at = 'root'"], "lies between them", "'sharp'"),
        (SHARPEN, &["compute_at = 'root', store_at = 'sharp'"], "cannot be kept inside", "'sharp'"),
        (INK, &["compute_at = 'grey'"], "\"ink\" reads it too", "'grey'"),
        (SHRINK, &["", "compute_at = 'framed.y'"], "may read any part of \"small\"", "'framed.y'"),
        (SHRINK, &["", "", "", "parallel = 'y'"], "depend on each other", "'y'"),
        (SHRINK, &["compute_at = 'inline'", "", "", "tile = { z = 2 }"], "the axes are", "z"),
    ];
    for (stages, schedules, words, key) in cases {
        let Err(olc::Error::InvalidModel(message)) =
            results(&text(stages, schedules), true, olc_tests::cpus()[0])
        else {
            panic!("{schedules:?} is not refused");
        };
        let lines: Vec<&str> = message.lines().collect();
        let marked = lines.windows(2).find_map(|pair| pair[0].get(pair[1].find('^')?..=pair[1].rfind('^')?));
        assert!(message.contains(words) && marked == Some(key), "{schedules:?}: {message}");
    }
}

fn random_schedule(rng: &mut fastrand::Rng, later: &[&str]) -> String {
    let name = |keys: &str| keys.split('\'').nth(1).unwrap().to_owned();
    let host = rng.choice(later).map(|keys| name(keys) + rng.choice(["", "", ".y", ".x"]).unwrap());
    let place = match (host, rng.u8(..6)) {
        (Some(_), 0) => return "compute_at = 'inline'".into(),
        (Some(host), 1) => Some(format!("compute_at = '{host}'")),
        (Some(host), 2) => Some(format!("compute_at = '{host}', store_at = 'root'")),
        (_, 3) => Some("compute_at = 'root'".into()),
        _ => None,
    };
    let loops: [&[&str]; 4] = [
        &[
            "tile = { y = 4 }",
            "tile = { x = 32, y = 8 }",
            "tile = { x = 48 }",
            "tile = { x = 7, y = 5 }",
            "tile = false",
        ],
        &["vectorize = 'x'", "vectorize = 'y'", "vectorize = { x = 16 }", "vectorize = false"],
        &["parallel = 'y'", "parallel = ['x', 'y']", "parallel = false"],
        &["reorder = ['x', 'y']", "reorder = ['y', 'x']", "reorder = ['c', 'y', 'x']"],
    ];
    let loops = loops.into_iter().filter_map(|all| rng.choice(all).filter(|_| rng.u8(..4) == 0));
    place.into_iter().chain(loops.map(|&key| key.into())).collect::<Vec<String>>().join(", ")
}

#[test]
fn no_schedule_changes_a_result() {
    let seeds = crate::cases::numbers(60);
    let count = seeds.end - seeds.start;
    let pipelines = [SHARPEN, INK, SHRINK];
    let expected = pipelines.map(|stages| results(&text(stages, &[]), false, "native").unwrap());
    let cpus = olc_tests::cpus();
    let mut obeyed = 0;
    let mut faults = Vec::new();
    for seed in seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let which = rng.usize(..pipelines.len());
        let stages = pipelines[which];
        let schedules: Vec<String> =
            (1..=stages.len()).map(|next| random_schedule(&mut rng, &stages[next..])).collect();
        let text = text(stages, &schedules.iter().map(String::as_str).collect::<Vec<_>>());
        match results(&text, rng.bool(), cpus[rng.usize(..cpus.len())]) {
            Ok(got) if expected[which].starts_with(&got) => obeyed += 1,
            Ok(_) => faults.push(format!("seed {seed}: {schedules:?} is wrong")),
            Err(olc::Error::InvalidModel(message)) if message.contains("schedule = ") => {}
            Err(error) => faults.push(format!("seed {seed}: {schedules:?}: {error}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(obeyed >= count / 4, "only {obeyed} of {count} are legal");
}

#[test]
fn the_chosen_schedules_can_be_written_into_the_file() {
    for stages in [SHARPEN, INK, &[SHRINK[0], THRESHOLD]] {
        let plain = text(stages, &[]);
        let as_keys = |keys: &Value| {
            let pairs = keys
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| format!("{key} = {}", value.as_str().unwrap()));
            pairs.collect::<Vec<_>>().join(", ")
        };
        let defaults = chosen(&plain);
        let schedules: Vec<String> = defaults.iter().map(as_keys).collect();
        let written = text(stages, &schedules.iter().map(String::as_str).collect::<Vec<_>>());
        let places = |all: &[Value]| all.iter().map(|keys| keys["compute_at"].clone()).collect::<Vec<_>>();
        assert_eq!(places(&chosen(&written)), places(&defaults), "{written}");
        assert_eq!(
            results(&written, false, olc_tests::cpus()[0]).unwrap(),
            results(&plain, false, olc_tests::cpus()[0]).unwrap()
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "names a CPU of x86-64")]
fn tuning_changes_only_what_the_file_leaves_open() {
    let folder = Folder::with(&[]);
    folder.write("p.toml", text(SHARPEN, &["", "compute_at = 'sharp'", "vectorize = false"]));
    let flags = "p.toml --cpu sse4.2 --dim width=640 --dim height=480";
    let listed = folder.run(&format!("olc tune {flags} --budget 0 --json")).json();
    let tuned = |kernel: &Value, schedule: &str| {
        let entry = json!({"kernel": kernel["kernel"], "cpu": "sse4.2", "threads": 1, "schedule": schedule});
        folder.write("t.json", json!({"format": "olc-tuning", "version": 1, "entries": [entry]}).to_string());
        folder.run(&format!("olc inspect {flags} --tuning t.json --json"))
    };
    let group = &listed["groups"][0];
    let members = group["schedule"].as_str().unwrap().split(';').next().unwrap();
    let report = tuned(group, &format!("{members}; shared 1; rows 32")).json();
    assert_eq!(report["stages"][2]["chosen"]["tile"], "{ y = 32 }");
    assert!(tuned(group, "alone").err.contains("must be one of"));

    let kernels = listed["kernels"].as_array().unwrap();
    let scalar =
        kernels.iter().find(|kernel| kernel["schedule"].as_str().unwrap().starts_with("scalar")).unwrap();
    let refused = tuned(scalar, &scalar["schedule"].as_str().unwrap().replace("scalar", "vector i1 4x1"));
    assert!(refused.err.contains("must keep what the model's own schedule fixes, scalar"), "{refused:?}");
}
