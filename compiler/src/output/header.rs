//! The C header of a compiled model. It is valid C99 and C++ whatever the tensors are called.

use std::collections::HashSet;
use std::fmt::{self, Write};

use olc_ir::graph::Labels;
use olc_ir::kernel::WeightsHeader;
use olc_runtime::abi::HEADER;

use crate::{Compiled, ElementType, Port};

/// The longest string literal that C99 promises to take.
const LONGEST_LITERAL: usize = 4095;

/// Keywords of C and C++, and well-known macros. A tensor called one is numbered, as if its name were taken.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class \
    co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit \
    continue decltype default delete do double dynamic_cast else enum errno explicit export extern false \
    far float for friend goto i386 if imaginary inline int interface linux long math_errhandling mutable \
    namespace near new noexcept noreturn not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof small static static_assert \
    static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef typeid \
    typename typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq";

/// The ASCII letters and digits of `text`, with one underscore for each gap, starting with a letter.
pub(crate) fn identifier(text: &str, fallback: &str) -> String {
    let mut words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, fallback);
    }
    words.join("_")
}

/// Text that cannot end or nest a comment, nor form a trigraph.
fn commented(text: &str) -> String {
    text.escape_default().to_string().replace("*/", "*\\x2f").replace("/*", "\\x2f*").replace("??", "?\\x3f")
}

/// A byte of a string or character literal, which cannot end it or form a trigraph.
fn escaped(byte: u8) -> String {
    match byte {
        b' '..=b'~' if !br#""'\?"#.contains(&byte) => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    }
}

/// Writes the macro that lists the classes of the output at `position`.
fn write_labels(out: &mut String, name: &str, position: usize, labels: &Labels) -> fmt::Result {
    let integer = |&label: &i64| if label == i64::MIN { "INT64_MIN".into() } else { label.to_string() };
    let mut string = |(column, label): (usize, &String)| {
        if label.len() <= LONGEST_LITERAL {
            return Ok(format!("\"{}\"", label.bytes().map(escaped).collect::<String>()));
        }
        let characters: String = label.bytes().map(|byte| format!("'{}', ", escaped(byte))).collect();
        let array = format!("{name}_label_{position}_{column}");
        writeln!(out, "static const char {array}[] = {{{characters}0}};").map(|()| array)
    };
    let literals: Vec<String> = match labels {
        Labels::Integers(labels) => labels.iter().map(integer).collect(),
        Labels::Strings(labels) => labels.iter().enumerate().map(&mut string).collect::<Result<_, _>>()?,
    };
    // C has no empty initialisers.
    if literals.is_empty() {
        return Ok(());
    }
    writeln!(out, "/* Initialises an array with the class of each column of output {position}. */")?;
    writeln!(out, "#define {}_LABELS_{position} {{{}}}\n", name.to_uppercase(), literals.join(", "))
}

/// The C type of one element, or of the unit that elements are packed into.
fn c_type(dtype: ElementType) -> String {
    match dtype {
        ElementType::F32 => "float".into(),
        ElementType::F64 => "double".into(),
        _ if dtype.is_signed_integer() && dtype.bits() >= 8 => format!("int{}_t", dtype.bits()),
        _ => format!("uint{}_t", dtype.bits().max(8)),
    }
}

/// An input or output of fixed shape, as a parameter of `NAME_infer`.
struct Parameter<'a> {
    port: &'a Port,
    /// What stands for it in the names of macros.
    stem: String,
    shape: Vec<usize>,
    bytes: usize,
    is_input: bool,
}

impl Parameter<'_> {
    /// The suffix keeps it apart from the macros that other headers define, such as `st_mtime`.
    fn name(&self) -> String {
        format!("{}_{}", self.stem, if self.is_input { "in" } else { "out" })
    }

    fn declaration(&self) -> String {
        let name = self.name();
        match (self.port.dtype, self.is_input) {
            (ElementType::STRING, true) => format!("const char *const *{name}"),
            (ElementType::STRING, false) => format!("const char **{name}"),
            (dtype, true) => format!("const {} *{name}", c_type(dtype)),
            (dtype, false) => format!("{} *{name}", c_type(dtype)),
        }
    }

    fn initializer(&self) -> String {
        let (Self { bytes, shape, .. }, name) = (self, self.name());
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        let sizes = if sizes.is_empty() { "0".into() } else { sizes.join(", ") };
        let (dtype, rank) = (self.port.dtype.code(), shape.len());
        format!("{{{{(void *){name}, {bytes}u, 0}}, {dtype}, {rank}, {{{sizes}}}}}")
    }
}

/// The model's inputs and outputs with distinct, safe names, if all their shapes are fixed.
fn parameters(compiled: &Compiled) -> Option<Vec<Parameter<'_>>> {
    let own = ["workspace".into(), "context".into(), format!("{}_run", compiled.name())];
    let own = own.into_iter().chain(compiled.weights_file.iter().map(|_| "weights_file".into()));
    let mut taken: HashSet<String> = RESERVED.split(' ').map(String::from).chain(own).collect();
    let inputs = compiled.inputs().iter().map(|port| (port, true));
    let ports = inputs.chain(compiled.outputs().iter().map(|port| (port, false)));
    let parameters = ports.map(|(port, is_input)| {
        let role = if is_input { "input" } else { "output" };
        let mut base = identifier(&port.name, role).to_lowercase();
        if base.starts_with("olc_") || base.ends_with("_t") {
            base = format!("the_{base}_{role}");
        }
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let stem = [base.clone()].into_iter().chain(numbered).find(|stem| taken.insert(stem.clone()))?;
        let shape = port.fixed_shape()?;
        Some(Parameter { port, stem, bytes: port.dtype.bytes_for(&shape)?, shape, is_input })
    });
    parameters.collect()
}

pub(crate) fn header(compiled: &Compiled) -> String {
    let mut text = String::new();
    write_header(&mut text, compiled).expect("a string takes any text");
    text
}

fn write_header(out: &mut String, compiled: &Compiled) -> fmt::Result {
    let name = compiled.name();
    writeln!(
        out,
        "/* The model \"{name}\", compiled by olc {}. Do not edit.\n *",
        env!("CARGO_PKG_VERSION")
    )?;
    for (role, ports) in [("input ", compiled.inputs()), ("output", compiled.outputs())] {
        for (position, port) in ports.iter().enumerate() {
            writeln!(out, " * {role} {position}  {}", commented(&port.to_string()))?;
        }
    }
    writeln!(out, " */\n#ifndef OLC_MODEL_{name}_H\n#define OLC_MODEL_{name}_H\n")?;
    writeln!(out, "{}", &HEADER[HEADER.find("#ifndef").unwrap_or(0)..])?;
    write!(
        out,
        r#"#ifdef __cplusplus
extern "C" {{
#endif

/* Runs the model. Fill in each input whole, and only `buffer` of each output.
 * On OLC_GROW, enlarge each output and the workspace to its `needed`, then call again. */
int32_t {name}_run(const olc_tensor *inputs, olc_tensor *outputs, olc_buffer *workspace,
    const olc_context *context);

/* Static text that explains a status. */
const char *{name}_message(int32_t status);

/* Static JSON that lists the inputs, outputs and state pairs. */
const char *{name}_describe(void);

"#
    )?;
    let prefix = name.to_uppercase();
    writeln!(out, "#define {prefix}_INPUTS {}", compiled.inputs().len())?;
    writeln!(out, "#define {prefix}_OUTPUTS {}\n", compiled.outputs().len())?;
    for (position, port) in compiled.outputs().iter().enumerate() {
        if let Some(labels) = &port.labels {
            write_labels(out, name, position, labels)?;
        }
    }
    if let Some((shared, each)) = compiled.fixed_workspace() {
        // C has no arrays of size 0.
        let shared = shared.max(1);
        writeln!(out, "/* The workspace for an executor with this many workers, or 1 without one. */")?;
        writeln!(
            out,
            "#define {prefix}_WORKSPACE_BYTES(workers) ({shared}u + (size_t)(workers) * {each}u)\n"
        )?;
    }
    if compiled.weights_file.is_some() {
        let bytes = WeightsHeader { size: compiled.lowered.weights.size, hash: 0 }.file_size();
        writeln!(out, "/* The size of the weights file. Map it, and pass it in the context. */")?;
        writeln!(out, "#define {prefix}_WEIGHTS_FILE_BYTES {bytes}u\n")?;
    }
    if let Some(parameters) = parameters(compiled) {
        write_typed_call(out, name, &parameters)?;
    }
    writeln!(out, "#ifdef __cplusplus\n}}\n#endif\n\n#endif")
}

fn write_typed_call(out: &mut String, name: &str, parameters: &[Parameter]) -> fmt::Result {
    for parameter in parameters {
        let prefix = format!("{name}_{}", parameter.stem).to_uppercase();
        writeln!(out, "#define {prefix}_COUNT {}", parameter.shape.iter().product::<usize>())?;
        writeln!(out, "#define {prefix}_BYTES {}", parameter.bytes)?;
    }
    writeln!(out, "\n/* {name}_run for arrays of the sizes above. OLC_GROW asks for a larger workspace. */")?;
    let declarations: String = parameters.iter().map(|p| format!("\n    {},", p.declaration())).collect();
    writeln!(out, "static inline int32_t {name}_infer({declarations}")?;
    writeln!(out, "    olc_buffer *workspace,\n    const olc_context *context) {{")?;
    for (array, is_input) in [("olc_inputs", true), ("olc_outputs", false)] {
        let members = parameters.iter().filter(|parameter| parameter.is_input == is_input);
        let rows: String = members.map(|member| format!("    {},\n", member.initializer())).collect();
        match rows.is_empty() {
            true => writeln!(out, "  olc_tensor *{array} = NULL;")?,
            false => writeln!(out, "  olc_tensor {array}[] = {{\n{rows}  }};")?,
        }
    }
    writeln!(out, "  return {name}_run(olc_inputs, olc_outputs, workspace, context);\n}}\n")
}
