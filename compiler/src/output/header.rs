//! The C header of a compiled model. It is valid C99 and C++ whatever the tensors are called.

use std::collections::HashSet;
use std::fmt::{self, Write};

use olc_ir::graph::Labels;
use olc_ir::kernel::WeightsHeader;
use olc_passes::ceilings::{Ceilings, Unbounded, WorkspaceBytes};
use olc_runtime::abi::HEADER;

use crate::identifier::identifier;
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
    /// An element of strings has 64 bits even where a pointer has fewer.
    has_short_pointers: bool,
}

impl Parameter<'_> {
    /// The suffix keeps it apart from the macros that other headers define, such as `st_mtime`.
    fn name(&self) -> String {
        format!("{}_{}", self.stem, if self.is_input { "in" } else { "out" })
    }

    fn declaration(&self) -> String {
        let name = self.name();
        match (self.port.dtype, self.is_input) {
            (ElementType::STRING, true) if !self.has_short_pointers => format!("const char *const *{name}"),
            (ElementType::STRING, false) if !self.has_short_pointers => format!("const char **{name}"),
            (dtype, true) => format!("const {} *{name}", c_type(dtype)),
            (dtype, false) => format!("{} *{name}", c_type(dtype)),
        }
    }

    fn initializer(&self) -> String {
        let Self { bytes, shape, .. } = self;
        let name = self.name();
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        let sizes = if sizes.is_empty() { "0".into() } else { sizes.join(", ") };
        let dtype = self.port.dtype.code();
        let rank = shape.len();
        format!("{{{{(void *){name}, {bytes}u, 0}}, {dtype}, {rank}, {{{sizes}}}}}")
    }
}

/// `base`, with a number after it if it is taken.
fn untaken(base: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{base}_{number}"));
    [base.clone()]
        .into_iter()
        .chain(numbered)
        .find(|stem| taken.insert(stem.clone()))
        .expect("the numbers do not end")
}

/// A distinct, safe name for each of the model's inputs, and then for each output.
fn stems(compiled: &Compiled) -> Vec<String> {
    let own = ["workspace".into(), "context".into(), format!("{}_run", compiled.name())];
    let own = own.into_iter().chain(compiled.weights_file.iter().map(|_| "weights_file".into()));
    let mut taken: HashSet<String> = RESERVED.split(' ').map(String::from).chain(own).collect();
    let inputs = compiled.inputs().iter().map(|port| (port, "input"));
    let ports = inputs.chain(compiled.outputs().iter().map(|port| (port, "output")));
    let stem = |(port, role): (&Port, &str)| {
        let mut base = identifier(&port.name, role).to_lowercase();
        if base.starts_with("olc_") || base.ends_with("_t") {
            base = format!("the_{base}_{role}");
        }
        untaken(base, &mut taken)
    };
    ports.map(stem).collect()
}

/// The model's inputs and outputs, if all their shapes are fixed.
fn parameters(compiled: &Compiled) -> Option<Vec<Parameter<'_>>> {
    let ports = compiled.inputs().iter().chain(compiled.outputs());
    let parameters = ports.zip(stems(compiled)).enumerate().map(|(position, (port, stem))| {
        let shape = port.fixed_shape()?;
        let is_input = position < compiled.inputs().len();
        let has_short_pointers = compiled.target.machine().pointer_bytes < 8;
        Some(Parameter {
            port,
            stem,
            bytes: port.dtype.bytes_for(&shape)?,
            shape,
            is_input,
            has_short_pointers,
        })
    });
    parameters.collect()
}

impl Compiled {
    /// The C header that [`Self::write`] puts beside the code.
    pub fn header(&self) -> String {
        header(self)
    }
}

fn header(compiled: &Compiled) -> String {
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
            writeln!(
                out,
                " * {role} {position}  {}",
                commented(&format!("{}: {}", port.name, port.contents()))
            )?;
        }
    }
    writeln!(
        out,
        " *\n * Functions of the C maths library (-lm) that it calls: {}",
        compiled.libm_in_words()
    )?;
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
    write_ranges(out, compiled)?;
    write_workspace(out, compiled)?;
    if compiled.weights_file.is_some() {
        let bytes = WeightsHeader { size: compiled.lowered.weights.size, hash: 0 }.file_size();
        writeln!(out, "/* The size of the weights file. Map it, and pass it in the context. */")?;
        writeln!(out, "#define {prefix}_WEIGHTS_FILE_BYTES {bytes}u\n")?;
    }
    match parameters(compiled) {
        Some(parameters) => write_typed_call(out, name, &parameters)?,
        None => write_largest_tensors(out, compiled)?,
    }
    writeln!(out, "#ifdef __cplusplus\n}}\n#endif\n\n#endif")
}

fn write_ranges(out: &mut String, compiled: &Compiled) -> fmt::Result {
    let mut taken = HashSet::new();
    for (dimension, range) in &compiled.interface.ranges {
        let stem = untaken(identifier(dimension, "size").to_lowercase(), &mut taken);
        let prefix = format!("{}_dim_{stem}", compiled.name()).to_uppercase();
        writeln!(out, "/* A run fails unless {} is {}. */", commented(dimension), range.in_words())?;
        writeln!(out, "#define {prefix}_MIN {}", range.least())?;
        range.most().iter().try_for_each(|most| writeln!(out, "#define {prefix}_MAX {most}"))?;
        writeln!(out)?;
    }
    Ok(())
}

/// Says why some macros are missing.
fn write_reason(out: &mut String, macros: &str, why: &Unbounded) -> fmt::Result {
    let why = commented(&why.to_string()).replace("\\\"", "\"");
    writeln!(out, "/* There is no {macros}, because {why}. */")
}

fn write_workspace(out: &mut String, compiled: &Compiled) -> fmt::Result {
    let name = format!("{}_WORKSPACE_BYTES", compiled.name().to_uppercase());
    match &compiled.lowered.ceilings.workspace {
        Ok(WorkspaceBytes { shared, each_worker }) => {
            // C has no arrays of size 0.
            let shared = shared.max(&1);
            writeln!(out, "/* The workspace for an executor with this many workers, or 1 without one. */")?;
            writeln!(out, "#define {name}(workers) ({shared}u + (size_t)(workers) * {each_worker}u)")?;
        }
        Err(why) => write_reason(out, &name, why)?,
    }
    writeln!(out)
}

/// A reason is given once, at the first tensor that it holds for.
fn write_largest_tensors(out: &mut String, compiled: &Compiled) -> fmt::Result {
    let Ceilings { inputs, outputs, .. } = &compiled.lowered.ceilings;
    let mut reasons = HashSet::new();
    writeln!(out, "/* The most elements and bytes of each input and output, if it has a most. */")?;
    for (stem, ceiling) in stems(compiled).iter().zip(inputs.iter().chain(outputs)) {
        let prefix = format!("{}_{stem}_max", compiled.name()).to_uppercase();
        match ceiling {
            Ok(largest) => {
                writeln!(out, "#define {prefix}_COUNT {}", largest.elements)?;
                writeln!(out, "#define {prefix}_BYTES {}", largest.bytes)?;
            }
            Err(why) if reasons.insert(why) => write_reason(out, &format!("{prefix}_BYTES"), why)?,
            Err(_) => {}
        }
    }
    writeln!(out)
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
