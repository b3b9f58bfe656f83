//! The pages and the schema that are made from the listings, and the pipelines that the manual and the examples show.

use std::path::{Path, PathBuf};
use std::{env, fs};

use olc_onnx::ImportOptions;

use crate::import;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn the_page_of_keys_and_the_schema_are_current() {
    let files = [
        ("docs/image-operations.md", olc_image::reference::markdown()),
        ("docs/pipeline.schema.json", olc_image::reference::json_schema()),
    ];
    for (name, new) in files {
        if env::var_os("OLC_BLESS").is_some() {
            fs::write(root().join(name), &new).unwrap();
        }
        let old = fs::read_to_string(root().join(name)).unwrap();
        let change = new.lines().zip(old.lines()).find(|(new, old)| new != old);
        assert!(
            new == old,
            "run `OLC_BLESS=1 cargo test --test pipelines reference`: {name} is stale at {change:?}"
        );
    }
}

/// A listing that lacks a version follows an RGB input. Those with models are among the end-to-end tests.
#[test]
fn the_manuals_pipelines_are_valid() {
    for page in ["images.md", "image-formulas.md", "image-schedules.md"] {
        let text = fs::read_to_string(root().join("docs").join(page)).unwrap();
        let listings = text.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        for listing in listings {
            let head = if listing.contains("version = 1") {
                ""
            } else {
                "version = 1\n[[inputs]]\nformat = 'rgb'\n"
            };
            import(&format!("{head}{listing}"));
        }
    }
}

#[test]
fn the_examples_are_valid() {
    let paths = fs::read_dir(root().join("examples/images")).unwrap().map(|entry| entry.unwrap().path());
    let pipelines: Vec<PathBuf> = paths.filter(|path| olc_image::is_pipeline(path)).collect();
    assert!(pipelines.len() >= 10);
    for path in pipelines {
        olc_image::import(&path, &ImportOptions::default()).unwrap_or_else(|error| panic!("{error}"));
    }
}
