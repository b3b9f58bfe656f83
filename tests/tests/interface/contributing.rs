//! The contributor's page quotes the source as it is.

use std::fs;
use std::path::Path;

#[test]
fn each_excerpt_is_in_the_file_that_it_names() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let read =
        |path: &str| fs::read_to_string(root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let page = read("docs/contributing.md");
    let blocks = page.split("```rust").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let excerpts: Vec<_> = blocks.flat_map(|block| block.split("// In ").skip(1)).collect();
    assert!(excerpts.len() >= page.matches("```rust").count() && !excerpts.is_empty());
    for (path, code) in excerpts.into_iter().map(|excerpt| excerpt.split_once(":\n").unwrap()) {
        assert!(words(&read(path)).contains(&words(code)), "docs/contributing.md misquotes {path}:\n{code}");
    }
}
