//! What a person at a shell gets: the version, completions and progress.

use crate::folder::{Folder, OLC, has};
use crate::models;

#[test]
fn version_names_the_package() {
    assert_eq!(
        Folder::with(&[]).run("olc --version").succeeds().out,
        format!("olc {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn completions_know_commands_flags_and_processors() {
    let folder = Folder::with(&[]);
    for shell in ["zsh", "fish", "bash"] {
        let script = folder.run(&format!("olc completions {shell}")).succeeds().out;
        assert!(["inspect", "depfile", "avx512"].iter().all(|word| script.contains(word)), "{shell}");
        folder.write("script", script);
        if has(shell) {
            folder.run(&format!("{shell} -n script")).succeeds();
        }
    }
    if has("bash") {
        let press_tab = "source ./script; COMP_WORDS=(olc compile --cpu ss) COMP_CWORD=3; _olc olc ss --cpu; echo $COMPREPLY";
        assert_eq!(folder.run_words(&["bash", "-c", press_tab]).succeeds().out, "sse4.2\n");
    }
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    if !has("cc") || !has("script") {
        return;
    }
    // The linker makes the compilation a long one.
    let folder = Folder::with(&[("m.onnx", models::dense(8))]);
    folder.write("slow-cc", "sleep 1; exec cc \"$@\"");
    let command = format!("CC='sh {}' '{OLC}' compile m.onnx -o m.so", folder.path("slow-cc").display());
    let on_terminal =
        |kind, command: &str| folder.run_words(&[kind, "script", "-qec", command, "log"]).succeeds().out;
    let shown = on_terminal("TERM=xterm", &command);
    assert!(shown.contains(" s  ") && shown.ends_with("\r\x1b[K") && !shown.contains('\n'), "{shown:?}");
    assert_eq!(on_terminal("TERM=dumb", &command), "");
    assert_eq!(on_terminal("TERM=xterm", &format!("{command} 2>errors")) + &folder.text("errors"), "");
}
