//! Operators that match, split and build text.

use olc::{CompileOptions, ElementType, SessionOptions, Tensor};
use olc_tests::{Onnx, run_everywhere};

use crate::{assert_refused, tensor, vector};

fn strings(texts: &[&str]) -> Tensor {
    Tensor::from_strings(&[texts.len()], texts).unwrap()
}

fn rows<const N: usize>(rows: &[[&str; N]]) -> Tensor {
    Tensor::from_strings(&[rows.len(), N], rows.as_flattened()).unwrap()
}

fn on_strings(operator: &str, outputs: &str) -> Onnx {
    let model = Onnx::new(21).input("x", ElementType::STRING, "n").node(operator, "x", outputs);
    outputs.split(' ').fold(model, Onnx::output)
}

fn tokenizer(mark: i64, mincharnum: i64) -> Onnx {
    on_strings("com.microsoft.Tokenizer", "y")
        .attribute("mark", mark)
        .attribute("mincharnum", mincharnum)
        .attribute("pad_value", "#")
}

fn normalizer(case: &str) -> Onnx {
    on_strings("StringNormalizer", "y").attribute("case_change_action", case)
}

#[track_caller]
fn run(model: Onnx, texts: &[&str]) -> Vec<Tensor> {
    run_everywhere(&model.load(), &[strings(texts)], 0.0)
}

/// For checks of what a pattern means, which compiled code has no part in.
#[track_caller]
fn interpret(model: Onnx, texts: &[&str]) -> Tensor {
    model.load().interpret(&[strings(texts)], 0).unwrap().remove(0)
}

#[test]
fn a_full_match_takes_the_whole_string() {
    let model = on_strings("RegexFullMatch", "y").attribute("pattern", r"a|ab|\pL{2}\d*|");
    let y = run(model, &["ab", "", "ab!", "é𝒜12", "!a", "a", "é"]);
    assert_eq!(y[0], vector(&[true, true, false, true, false, true, false]));
}

#[test]
fn patterns_have_the_syntax_of_re2() {
    let cases = [
        (r"\w\d\s", "_1\t", "é1 "),
        (r"\s", "\x0C", "\x0B"),
        (r"[^\W\d]\D", "a٣", "1a"),
        (r"a\b.\B.", "aé!", "ab!"),
        (r"(?i)straße k", "STRAẞE \u{212A}", "STRASSE K"),
        (r"(?m)a$\n^b.", "a\nb!", "a\nb\n"),
        (r"(?s:.)\z", "\n", "\n\n"),
        (r"[a&&b[]+", "a&[b", "c"),
        (r"[]a-c-e~~]+", "]b-e~", "d"),
        (r"[[:^alpha:]][[:upper:]]", "éA", "éÉ"),
        (r"a{,2}b{x}{", "a{,2}b{x}{", "ab{x}{"),
        (r"\Q.*\E+\<\101\x42\x{3A9}", ".**<ABΩ", "a*<ABΩ"),
        (r"(?P<name>\p{Greek}+?)\p{^Greek}\PL", "αβa1", "αββ1"),
    ];
    for (pattern, matched, unmatched) in cases {
        let model = on_strings("RegexFullMatch", "y").attribute("pattern", pattern);
        assert_eq!(interpret(model, &[matched, unmatched]), vector(&[true, false]), "{pattern}");
    }
}

#[test]
fn a_pattern_that_is_malformed_or_too_large_is_refused() {
    let cases = [
        (r"(?u)\w+", "no flag 'u'"),
        (r"(a)\1", "no backreferences"),
        (r"a(?=b)", "no look-ahead"),
        (r"a++", "a repeat is repeated"),
        (r"a{1001}", "over 1000"),
        (r"[a", "no end"),
        (r"(a", "unclosed group"),
        (r"\p{Elvish}", "not found"),
        (r"(?s).*a.{40}", "too large"),
        (r"(?s).{40}a", "too large"),
    ];
    for (pattern, words) in cases {
        assert_refused(&tokenizer(0, 1).attribute("tokenexp", pattern), words);
    }
}

#[test]
fn tokens_are_the_longest_matches_between_marks_and_before_padding() {
    let y = run(tokenizer(1, 2).attribute("tokenexp", r"\d|\d\d|\pL+?"), &["né a12345", "", "x"]);
    let none = ["\x02", "\x03", "#", "#", "#"];
    assert_eq!(y[0], rows(&[["\x02", "né", "12", "34", "\x03"], none, none]));
}

#[test]
fn with_no_token_there_are_no_marks() {
    let model = || tokenizer(1, 1).attribute("tokenexp", "a*");
    assert_eq!(run(model(), &["b", ""])[0], rows(&[[], []]));
    assert_eq!(run(model(), &[])[0], rows::<0>(&[]));
}

#[test]
fn a_token_may_depend_on_what_surrounds_it() {
    let tokens = |pattern: &str, text| interpret(tokenizer(0, 1).attribute("tokenexp", pattern), &[text]);
    assert_eq!(tokens(r"\b\w\w\b", "ab abc éde f"), rows(&[["ab", "de"]]));
    assert_eq!(tokens(r"^a|b$", "aabb"), rows(&[["a", "b"]]));
    assert_eq!(tokens(r"abc|b", "ababc"), rows(&[["b", "abc"]]));
    assert_eq!(tokens(".", "é\n𝒜"), rows(&[["é", "\n", "𝒜"]]));
}

#[test]
fn each_separator_cuts_the_pieces_that_those_before_it_left() {
    let model = tokenizer(0, 2).attribute("separators", ["bc", " ", "[,·]", "ab", "^x+"]);
    assert_eq!(run(model, &["aabcdd, xxyx·é", "11ab22"])[0], rows(&[["aa", "dd", "yx"], ["11", "22", "#"]]));
    let empty_matches = tokenizer(0, 1).attribute("separators", [r"\b"]);
    assert_eq!(interpret(empty_matches, &["abécd"]), rows(&[["b", "d"]]));
}

/// A search that backed up after each token would take 10^11 steps.
#[test]
fn a_match_that_never_completes_is_not_read_again() {
    const LENGTH: usize = 500_000;
    let model = tokenizer(0, 1).attribute("tokenexp", "a*b|a{100}").load();
    let compiled = model.compile(&CompileOptions::new()).unwrap();
    let y =
        compiled.session(&SessionOptions::new()).unwrap().run(&[strings(&[&"a".repeat(LENGTH)])]).unwrap();
    assert_eq!(y[0].shape(), [1, LENGTH / 100]);
}

#[test]
fn a_delimiter_may_leave_empty_strings() {
    let model = || on_strings("StringSplit", "y counts").attribute("delimiter", "éé");
    let texts = ["aéééééb", "", "éé"];
    assert_eq!(run(model(), &texts), [rows(&[["a", "", "éb"], [""; 3], [""; 3]]), vector(&[3_i64, 0, 2])]);
    let once = run(model().attribute("maxsplit", 1), &texts);
    assert_eq!(once, [rows(&[["a", "éééb"], [""; 2], [""; 2]]), vector(&[2_i64, 0, 2])]);
}

#[test]
fn white_space_is_one_delimiter_and_is_trimmed() {
    let model = || on_strings("StringSplit", "y counts");
    let texts = [" a\t b\u{2003}c\n", "  ", "d"];
    let all = rows(&[["a", "b", "c"], [""; 3], ["d", "", ""]]);
    assert_eq!(run(model(), &texts), [all, vector(&[3_i64, 0, 1])]);
    let once = rows(&[["a", "b\u{2003}c"], [""; 2], ["d", ""]]);
    assert_eq!(run(model().attribute("maxsplit", 1), &texts), [once, vector(&[2_i64, 0, 1])]);
}

#[test]
fn case_changes_one_character_at_a_time_whatever_its_width() {
    let texts = ["AİȺ\u{212A}Σ𐐀", "", "aßıᾳς𐐨"];
    assert_eq!(run(normalizer("LOWER"), &texts)[0], strings(&["aiⱥkσ𐐨", "", "aßıᾳς𐐨"]));
    assert_eq!(run(normalizer("UPPER"), &texts)[0], strings(&[texts[0], "", "AßIᾼΣ𐐀"]));
    let lower = |locale: &str| interpret(normalizer("LOWER").attribute("locale", locale), &["IÉ"]);
    assert_eq!([lower("C"), lower("tr_TR.UTF-8")], [strings(&["iÉ"]), strings(&["ıé"])]);
}

#[test]
fn stop_words_are_dropped_but_one_string_is_always_left() {
    let model = |case| normalizer(case).attribute("stopwords", ["Été", "a"]);
    let texts = ["éTÉ", "Été", "a b", "", "A"];
    assert_eq!(run(model("UPPER"), &texts)[0], strings(&["A B", ""]));
    assert_eq!(
        run(model("NONE").attribute("is_case_sensitive", 1), &texts)[0],
        strings(&["éTÉ", "a b", "", "A"])
    );
    assert_eq!(run(model("LOWER"), &["A", "été"])[0], strings(&[""]));
}

#[test]
fn joined_strings_are_broadcast_and_padding_is_empty() {
    let model = Onnx::new(21)
        .input("x", ElementType::STRING, "n 1")
        .constant("ends", &strings(&["é", "!!"]))
        .ints("pads", &[0, 1])
        .node("Pad", "ends pads", "padded")
        .node("StringConcat", "x padded", "y")
        .output("y");
    let y = run_everywhere(&model.load(), &[rows(&[["a"], [""]])], 0.0);
    assert_eq!(y[0], rows(&[["aé", "a!!", "a"], ["é", "!!", ""]]));
}

#[test]
fn the_strings_of_every_iteration_outlast_the_loop() {
    let body = Onnx::new(21)
        .input("before", ElementType::STRING, "")
        .input("word", ElementType::STRING, "")
        .node("StringConcat", "before word", "after")
        .node("StringConcat", "word word", "twice")
        .output("after")
        .output("twice");
    let model = Onnx::new(21)
        .input("x", ElementType::STRING, "n")
        .constant("start", &Tensor::from_strings(&[], [">"]).unwrap())
        .node("Scan", "start x", "all each")
        .attribute("num_scan_inputs", 1)
        .attribute("body", body);
    let y = run(model.output("all").output("each"), &["ab", "c", "", "é"]);
    assert_eq!(y, [Tensor::from_strings(&[], [">abcé"]).unwrap(), strings(&["abab", "cc", "", "éé"])]);
}

#[test]
fn long_lists_of_keys_are_found_by_their_hash() {
    let keys: Vec<String> = (0..300).map(|number| "é".repeat(number % 3) + &number.to_string()).collect();
    let keys: Vec<&str> = keys.iter().map(String::as_str).chain(["", "0"]).collect();
    let numbers: Vec<i64> = (0..keys.len() as i64).map(|position| (position - 100) << 40).collect();
    let model = Onnx::new(21)
        .opset("ai.onnx.ml", 4)
        .input("x", ElementType::STRING, "n")
        .node("ai.onnx.ml.LabelEncoder", "x", "numbers")
        .attribute("keys_tensor", &strings(&keys))
        .attribute("values_int64s", numbers.clone())
        .node("ai.onnx.ml.LabelEncoder", "numbers", "y")
        .attribute("keys_int64s", numbers)
        .attribute("values_tensor", &strings(&keys))
        .attribute("default_string", "?");
    let y = run(model.output("y"), &[&keys[..], &["1", "é", "300"]].concat());
    assert_eq!(y[0], strings(&[&keys[..], &["?"; 3]].concat()));
}

#[test]
fn words_are_counted_as_scikit_learn_does() {
    let model = Onnx::new(21)
        .input("x", ElementType::STRING, "n")
        .node("StringNormalizer", "x", "lower")
        .attribute("case_change_action", "LOWER")
        .node("com.microsoft.Tokenizer", "lower", "words")
        .attribute("tokenexp", "[a-zA-Z0-9_]+")
        .attribute("mark", 0)
        .attribute("mincharnum", 1)
        .attribute("pad_value", "#")
        .node("TfIdfVectorizer", "words", "y")
        .attribute("mode", "TF")
        .attribute("min_gram_length", 1)
        .attribute("max_gram_length", 2)
        .attribute("max_skip_count", 0)
        .attribute("ngram_counts", [0, 2])
        .attribute("ngram_indexes", [0, 1, 2])
        .attribute("pool_strings", ["fox", "red", "red", "fox"])
        .output("y");
    let y = run(model.clone(), &["Red fox, RED!", "whale"]);
    assert_eq!(y[0], tensor(&[2, 3], &[1.0_f32, 2.0, 1.0, 0.0, 0.0, 0.0]));
    assert_eq!(run(model, &["?"])[0], tensor(&[1, 3], &[0.0_f32; 3]));
}
