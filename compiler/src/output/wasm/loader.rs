//! The JavaScript module that loads a `.wasm` file, and its TypeScript declarations.
//!
//! The script is the same for every model but for the names of its files, since the `.wasm` describes itself.

use std::path::{Component, Path};

use crate::{Compiled, ElementType, Port};

/// The parts share one scope.
const SCRIPT: &str = concat!(
    include_str!("loader/1-files.js"),
    include_str!("loader/2-reader.js"),
    include_str!("loader/3-format.js"),
    include_str!("loader/4-tensors.js"),
    include_str!("loader/5-threads.js"),
    include_str!("loader/6-runner.js"),
    include_str!("loader/7-session.js"),
);
const TYPES: &str = include_str!("loader/types.d.ts");

/// What stands in the script for the stem of the model's files, and for its lack of a weights file.
const STEM: &str = "./MODEL.";
const NO_WEIGHTS_FILE: &str = "const weightsFile = () => undefined;";

/// A part of a URL's path, which can end no string and no comment. Bundlers do not decode it, so words and the
/// spaces between them stay.
fn percent_encoded(name: &std::ffi::OsStr) -> String {
    let escaped = |bytes: &[u8]| bytes.iter().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let encode = |letter: char| {
        let stays = letter.is_alphanumeric() || "-._~ ()+,@".contains(letter);
        if stays { letter.into() } else { escaped(letter.to_string().as_bytes()) }
    };
    let chunks = name.as_encoded_bytes().utf8_chunks();
    let text: String =
        chunks.flat_map(|part| part.valid().chars().map(encode).chain([escaped(part.invalid())])).collect();
    // A URL loses a space at its end.
    text.strip_suffix(' ').map_or(text.clone(), |start| format!("{start}%20"))
}

/// The URL of `file` from within `folder`. Both are absolute.
fn relative_url(folder: &Path, file: &Path) -> String {
    let shared = folder.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let parts = up.chain(file.components().skip(shared)).map(|part| percent_encoded(part.as_os_str()));
    format!("./{}", parts.collect::<Vec<_>>().join("/"))
}

/// The loader of the `.wasm` file at `module`. The paths are absolute.
pub fn script(module: &Path, weights: Option<&Path>) -> String {
    let stem = percent_encoded(module.file_stem().unwrap_or_default());
    let script = SCRIPT.replace(STEM, &format!("./{stem}."));
    let Some((folder, weights)) = module.parent().zip(weights) else { return script };
    let url = relative_url(folder, weights);
    script.replace(NO_WEIGHTS_FILE, &format!("const weightsFile = () => new URL('{url}', import.meta.url);"))
}

/// A string literal. JSON leaves two characters as they are that end a line in TypeScript.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

/// The type of a tensor's `data`, as the script's `ELEMENT_TYPES` has it.
fn array_type(dtype: ElementType, is_input: bool) -> String {
    let bits = dtype.bits().max(8);
    let family = match dtype {
        ElementType::STRING if is_input => return "readonly string[]".into(),
        ElementType::STRING => return "string[]".into(),
        ElementType::F16 => return "Halves".into(),
        ElementType::U8 if is_input => return "Uint8Array | Uint8ClampedArray".into(),
        ElementType::F32 | ElementType::F64 => "Float",
        ElementType::I64 => "BigInt",
        ElementType::U64 => "BigUint",
        _ if dtype.is_signed_integer() => "Int",
        _ => "Uint",
    };
    format!("{family}{bits}Array{}", if is_input { "" } else { "<ArrayBuffer>" })
}

fn interface(name: &str, ports: &[Port], is_input: bool) -> String {
    let mut names = std::collections::HashSet::new();
    let member = |port: &Port| {
        let comment = quoted(&port.contents()).trim_matches('"').replace("*/", "*\\/");
        let data = array_type(port.dtype, is_input);
        format!("  /** {comment} */\n  {}: Tensor<\"{}\", {data}>;\n", quoted(&port.name), port.dtype)
    };
    let members: String = ports.iter().filter(|port| names.insert(&port.name)).map(member).collect();
    format!("export interface {name} {{\n{members}}}\n")
}

pub fn declarations(compiled: &Compiled) -> String {
    format!(
        "// The model \"{}\", compiled by olc {}. Do not edit.\n\n{}\n{}\n{TYPES}",
        compiled.name(),
        env!("CARGO_PKG_VERSION"),
        interface("Inputs", compiled.inputs(), true),
        interface("Outputs", compiled.outputs(), false),
    )
}
