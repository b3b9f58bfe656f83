//! Files as editors save them, and as people nearly spell them.

use std::fs;

use olc_onnx::ImportOptions;

use crate::cases::draw::Draw;
use crate::cases::{self, filters, formulas, geometry, resizes, tone};
use crate::{import, import_with, pipeline};

const PLAIN: &str = r#"version = 1
[[inputs]]
name = "image"
format = "rgb"
width = 64
[[stages]]
name = "soft-grey"
operation = "color-convert"
to = "grey"
[[stages]]
name = "wide"
operation = "blur"
size = 5
sigma = 2.0
[[stages]]
name = "result"
operation = "expression"
formula = """
a = soft-grey * 3  # größer
max(a, wide(x + 1, y))
"""
"#;

fn listing(contents: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("grüße 2.TOML");
    fs::write(&path, contents).unwrap();
    assert!(olc_image::is_pipeline(&path));
    let imported = olc_image::import(&path, &ImportOptions::default()).map_err(|error| error.message)?;
    assert_eq!(imported.files, [path]);
    Ok(imported.graph.to_string())
}

#[test]
fn near_misses_give_the_same_graph() {
    let expected = listing(PLAIN).unwrap();
    for (old, new) in [
        ("version", "\u{feff}version"),
        ("\n", "\r\n"),
        (" = ", "\t=\t"),
        ("version = 1", "Version = \"1\""),
        ("version = 1", "version = 1.0"),
        ("[[inputs]]", "[input]"),
        ("[[inputs]]\nname = \"image\"", "[inputs.image]"),
        ("[[stages]]", "[[Stage]]"),
        ("\"rgb\"", "\"RGB\""),
        ("format = \"rgb\"", "channels = 3"),
        ("width = 64", "WIDTH = 64.0"),
        ("color-convert", "Colour_Convert"),
        ("\"grey\"", "\"gray\""),
        ("size = 5", "size = [5.0, 5]"),
        ("size = 5", "size = \"5x5\""),
        ("size = 5", "radius = 2"),
        ("sigma = 2.0", "sigma = 2"),
        ("sigma = 2.0", "sigma = \"2\"\ninputs = [\"Soft_Grey\"]"),
        ("soft-grey * 3 ", "soft_grey * 3.0;"),
        ("soft-grey * 3 ", "'soft-grey' * 3"),
        ("max(a, wide(x", "MAX(a, input(X"),
    ] {
        assert!(PLAIN.contains(old));
        assert_eq!(listing(PLAIN.replace(old, new)).unwrap(), expected, "{new}");
    }
}

#[test]
fn a_file_that_is_no_text_is_refused_with_the_cause() {
    let utf16: Vec<u8> = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(listing(utf16).unwrap_err().contains("line 1 is not UTF-8"));
    let latin: Vec<u8> = PLAIN.chars().map(|character| character as u8).collect();
    assert!(listing(latin).unwrap_err().contains("line 19 is not UTF-8"));
    assert!(listing("").unwrap_err().contains("has no version"));
    assert!(listing(vec![b'#'; 5 << 20]).unwrap_err().contains("the limit is 4194304"));
}

#[test]
fn stages_with_no_names_get_free_ones() {
    let imported = import(&pipeline("", "op = 'flip' --- op = 'flip' --- op = 'blur'\nname = 'flip2'"));
    assert_eq!(
        imported.pipeline.stages.iter().map(|stage| &stage.name).collect::<Vec<_>>(),
        ["flip", "flip3", "flip2"]
    );
}

/// Whatever is cut out of a file or put into it, the answer is a graph or a message.
#[test]
fn no_damage_makes_it_panic() {
    let pieces = [
        "-1",
        "0",
        "1e308",
        "nan",
        "65536",
        "[]",
        "[[]]",
        "{}",
        "\"\"",
        "\"é\"",
        "(",
        "x",
        "c",
        ".",
        "/ 0",
        "\n",
        "true",
        "\"image\"",
    ];
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/images");
    let mut texts: Vec<String> = ["harris_f32", "nv12_letterbox608"]
        .map(|name| fs::read_to_string(format!("{folder}/{name}.toml")).unwrap())
        .into();
    texts.push(PLAIN.into());
    let families = [
        filters::convolve,
        formulas::expression,
        geometry::warp,
        geometry::crop,
        tone::histogram,
        filters::morphology,
        resizes::resize,
    ];
    for number in cases::numbers(3000) {
        let mut draw = Draw::new(number);
        let mut text = match draw.one_in(3) {
            true => draw.pick(&texts),
            false => {
                let family = draw.pick(&families);
                family(&mut draw).text(&draw)
            }
        };
        let words: Vec<(usize, &str)> = text.match_indices(|c: char| " [(,\n".contains(c)).collect();
        let first = draw.rng.usize(..words.len() - 1);
        let damaged = words[first].0 + 1..words[first + draw.rng.usize(..2)].0.max(words[first].0 + 1);
        text.replace_range(damaged, draw.pick(&pieces));
        let outcome = std::panic::catch_unwind(|| import_with(&text, &ImportOptions::default()).is_ok());
        assert!(outcome.is_ok(), "{text}");
    }
}
