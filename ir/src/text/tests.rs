//! What the parsers accept beside the printers' own text, and what they say of text that is wrong.

use crate::graph::Graph;
use crate::kernel::Program;

/// A graph whose one compute has these lines.
fn with_lines(lines: &str) -> String {
    format!("input \"x\" t0: f32[n]\nt1: f32[n] = compute [i0 < n]\n  {lines}\noutput \"y\" t1\n")
}

#[test]
fn handwritten_text_is_printed_in_the_usual_form() {
    let lines =
        "s7 = t0[(i0 + 1) * 2 - i0 - 2]  # A comment.\n\n  t1[i0] = (add(\n s7, s7) if i0 < n - 1 else 0.5)";
    let usual = "s0 = t0[i0]\n  t1[i0] = (add(s0, s0) if n - i0 - 2 >= 0 else 0.5)";
    assert_eq!(
        Graph::parse(&with_lines(lines)).unwrap().to_string(),
        format!("symbols n\n{}", with_lines(usual))
    );
}

#[test]
fn unusual_things_print_as_they_are_written() {
    let text = r#"symbols n, n'2, "min", "a \"b\"\n", signed ?4
input "x\u{1b}" t0: f32[n, n'2, "min", "a \"b\"\n"] code 17
text ?4 = "é\xff\0"
constant t2: f32[4] = [-0.0, NaN, 0xffc00001, 1e-40]
constant t3: u64[] derived = 18446744073709551615
t1: f32[2] = compute [i0 < 2]
  unused [i1 < 3]
  s0 = t2[i0]
  s1 = -inf_f16
  s2 = index(-9223372036854775808*n + (-3/n'2))
  s3 = t3[]
  t1[i0] = s0
output "y" t1 labels strings ["a", ""]
"#;
    assert_eq!(Graph::parse(text).unwrap().to_string(), text);
}

#[test]
fn an_error_gives_its_line_and_column() {
    let deep = format!("t1[i0] = t0[{}", "(".repeat(100_000));
    let long = format!("t1[i0] = t0[{}1]", "(a + b + c + d + e + f + g + h)*".repeat(40));
    for (lines, expected) in [
        ("t1[i0] = add(t0[i0])", "line 3, column 15: expected 2 operands, found 1"),
        ("t1[i0] = relu(t0[i0])", "line 3, column 12: there is no operation `relu`"),
        ("t1[i0] = t9[i0]", "line 3, column 12: t9 is not defined"),
        ("t1[i0] = t0[i1]", "line 3, column 15: i1 is not defined"),
        ("t1[i0] = neg(s0)", "line 3, column 16: s0 is not defined"),
        ("t1[i0] = t0[i0 / 0]", "line 3, column 18: a constant divisor must be positive"),
        ("t1[i0] = f32(300_u8)", "line 3, column 16: 300 is no u8"),
        ("t1[i0] = 1.0 2.0", "line 3, column 16: expected the end of the line, found `2`"),
        ("t1[i0] = t0[\"é", "line 3, column 15: this string has no closing quote"),
        ("t1[i0] = t0[i128]", "line 3, column 15: this number must be below 128"),
        ("t0[i0] = 1.0", "line 2, column 1: a node must declare the tensors that it makes, and no others"),
        ("t1[i0] = f32(checked(0 < n else failure0))", "line 3, column 35: failure0 is not defined"),
        ("s0 = 1.0\n    t1[i0] = s0", "line 4, column 5: this line is not indented like the one before it"),
        (&deep, "this nests more than 128 deep"),
        (&long, "this product is too long to multiply out"),
    ] {
        let error = Graph::parse(&with_lines(lines)).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
    }
    let huge = Graph::parse("constant t0: f32[1000000, 1000000]").unwrap_err();
    assert_eq!(huge.message, "the constants have more than 1073741824 bytes");
    for (body, expected) in [
        ("v1: i64 = add v0, v2", "line 2, column 21: v2 is not defined"),
        ("v0: i64 = add v0, 1", "line 2, column 3: v0 is defined twice"),
        ("v1: i64 = add v0", "line 2, column 13: there is no operation `add` with so many operands"),
        ("call g(v0)", "line 2, column 8: there is no function \"g\""),
        ("v1: ptr = address stack0", "line 2, column 21: stack0 is not defined"),
    ] {
        assert_eq!(
            Program::parse(&format!("fn f(v0: i64) {{\n  {body}\n}}")).unwrap_err().to_string(),
            expected
        );
    }
}
