//! Links the archive that `olc compile` wrote.

fn main() {
    let folder = std::env::var("SMOLLM_LIBRARY_DIR").expect("`./chat` names the folder of libsmollm.a");
    println!("cargo::rerun-if-env-changed=SMOLLM_LIBRARY_DIR");
    println!("cargo::rerun-if-changed={folder}/libsmollm.a");
    println!("cargo::rustc-link-search={folder}");
    println!("cargo::rustc-link-lib=static=smollm");
}
