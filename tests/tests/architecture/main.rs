//! Imports point one way.
//!
//! No modules with one parent, be they files or folders, may import each other in a circle. A name that a parent
//! passes on counts as that of the module which defines it. Three things are no fault:
//!
//! - A module may use what its parent defines, though the parent uses the module.
//! - A call of a method is no import, so the `impl`s of one type may lie in several files.
//! - The modules in [`RECURSIVE`] are the halves of one recursion.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use imports::{Crate, Import};

/// The folders of `olc-passes`, in the order in which they run.
const STAGES: [&str; 7] = ["simplify", "specialise", "plan", "verify", "ceilings", "generate", "legalise"];

/// An import that is allowed to close a circle.
struct Recursion {
    /// The crate's folder.
    home: &'static str,
    from: &'static str,
    to: &'static str,
}

const RECURSIVE: &[Recursion] = &[
    // What a tensor holds follows from its compute's formulas, and those from the tensors that they read.
    Recursion { home: "passes", from: "verify::graph::data::contents", to: "verify::graph::data::formulas" },
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The folder of each crate of the workspace.
fn members() -> Vec<String> {
    let manifest = std::fs::read_to_string(root().join("Cargo.toml")).unwrap();
    let (_, rest) = manifest.split_once("\nmembers = [").unwrap();
    let (list, _) = rest.split_once(']').unwrap();
    list.split('"').skip(1).step_by(2).map(String::from).collect()
}

fn imports_of(home: &str) -> Vec<Import> {
    Crate::read(&root().join(home).join("src")).imports()
}

/// For each module, the siblings that it imports, each with one import that shows it.
type Dependencies<'a> = BTreeMap<String, BTreeMap<String, &'a Import>>;

fn between_siblings(imports: &[Import]) -> Dependencies<'_> {
    let mut dependencies = Dependencies::new();
    for import in imports {
        let shared = import.from.iter().zip(&import.to).take_while(|(from, to)| from == to).count();
        if let Some(from) = import.from.get(..=shared)
            && let Some(to) = import.to.get(..=shared)
        {
            dependencies.entry(from.join("::")).or_default().entry(to.join("::")).or_insert(import);
        }
    }
    dependencies
}

fn reaches(dependencies: &Dependencies, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        if seen.insert(module) {
            pending.extend(dependencies.get(module).into_iter().flat_map(BTreeMap::keys).map(String::as_str));
        }
    }
    seen.contains(goal)
}

/// The imports that lie on a circle.
fn circular(dependencies: &Dependencies) -> Vec<String> {
    let mut found = Vec::new();
    for (from, imported) in dependencies {
        let closing = imported.iter().filter(|(to, _)| reaches(dependencies, to, from));
        found.extend(closing.map(|(_, import)| import.to_string()));
    }
    found
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    for home in members() {
        let imports = imports_of(&home);
        assert!(!imports.is_empty(), "no import was found in {home}");
        let mut dependencies = between_siblings(&imports);
        for Recursion { from, to, .. } in RECURSIVE.iter().filter(|recursion| recursion.home == home) {
            let allowed = dependencies.get_mut(*from).and_then(|imported| imported.remove(*to));
            assert!(allowed.is_some(), "{from} no longer imports {to} in {home}: take it off the list");
        }
        found.extend(circular(&dependencies).into_iter().map(|import| format!("{home}: {import}")));
    }
    assert!(found.is_empty(), "these imports lie on circles:\n{}", found.join("\n"));
}

fn stage(module: &[String]) -> Option<usize> {
    STAGES.iter().position(|stage| module.first().is_some_and(|folder| folder == stage))
}

fn assert_passes_have_no(fault: &str, is_faulty: impl Fn(&Import) -> bool) {
    let found: Vec<String> =
        imports_of("passes").into_iter().filter(is_faulty).map(|x| x.to_string()).collect();
    assert!(found.is_empty(), "{fault}:\n{}", found.join("\n"));
}

#[test]
fn no_pass_imports_one_that_runs_later() {
    for folder in STAGES {
        assert!(root().join("passes/src").join(folder).is_dir(), "there is no stage {folder}");
    }
    assert_passes_have_no("these imports point to a later stage", |import| {
        stage(&import.from).zip(stage(&import.to)).is_some_and(|(from, to)| from < to)
    });
}

/// It would share their mistakes, and those of their helpers, so it uses nothing else of its crate.
#[test]
fn the_verifier_imports_no_pass() {
    let in_verifier = |module: &[String]| module.first().is_some_and(|folder| folder == "verify");
    assert_passes_have_no("the verifier must stand alone", |import| {
        in_verifier(&import.from) && !in_verifier(&import.to)
    });
}

#[test]
fn a_circle_is_found_through_paths_macros_and_names_that_are_passed_on() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (file, code) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use c::Thing as Renamed; struct Own;"),
        ("a.rs", "fn f() { assert!(crate::b::inner::g()) } // crate::d::Comment"),
        ("b/mod.rs", "pub mod inner;"),
        ("b/inner.rs", "use {std::fmt, super::super::{Own, Renamed}};"),
        ("c.rs", "pub(crate) struct Thing(super::a::A); #[cfg(test)] mod tests { use crate::d::D; }"),
        ("d.rs", "use crate::{a, c::*};"),
    ] {
        std::fs::write(folder.path().join(file), code).unwrap();
    }
    let imports = Crate::read(folder.path()).imports();
    assert_eq!(
        circular(&between_siblings(&imports)),
        ["a uses b::inner::g", "b::inner uses c::Thing", "c uses a::A"]
    );
}
