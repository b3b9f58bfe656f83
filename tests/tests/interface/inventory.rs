//! The inventory of kernels, and the page that is made from it.

use std::{env, fs};

use crate::folder::Folder;

#[test]
fn the_inventory_is_complete_and_its_page_is_current() {
    let folder = Folder::with(&[]);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
    let page = folder.run("olc kernels --markdown --check").succeeds().out;
    assert!(folder.contents().is_empty());
    if env::var_os("OLC_BLESS").is_some() {
        fs::write(path, &page).unwrap();
    }
    let old = fs::read_to_string(path).unwrap();
    let change = page.lines().zip(old.lines()).find(|(new, old)| new != old);
    assert!(page == old, "run `OLC_BLESS=1 cargo test inventory`: docs/operators.md is stale at {change:?}");
}
