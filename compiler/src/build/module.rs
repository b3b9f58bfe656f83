//! The Rust source of a model's typed module. It is thin: `olc_runtime::typed` does the work.
//!
//! Text from the model appears only inside string literals, and the source is clean under rustc's and
//! clippy's lints in any edition from 2018.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use olc_ir::graph::Labels;

use super::names;
use crate::{Compiled, Dim, ElementType, Error, Port, Result};

/// A program need not use all of its module, and cannot restyle it.
const ALLOW: &str = "#[allow(dead_code, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery)]";
const RESULT: &str = "::core::result::Result";
const ERROR: &str = "::olc_runtime::Error";

/// How a tensor's elements cross between Rust and the model. Each is named as its functions are.
#[derive(Clone, Copy, PartialEq)]
enum Carrier {
    Numbers(&'static str),
    Strings,
    /// For a type that Rust lacks.
    Bytes,
}

impl Carrier {
    fn of(dtype: ElementType) -> Self {
        Self::Numbers(match dtype {
            ElementType::F16 => "::olc_runtime::half::f16",
            ElementType::BF16 => "::olc_runtime::half::bf16",
            ElementType::F32 => "f32",
            ElementType::F64 => "f64",
            ElementType::BOOL => "bool",
            ElementType::I8 => "i8",
            ElementType::I16 => "i16",
            ElementType::I32 => "i32",
            ElementType::I64 => "i64",
            ElementType::U8 => "u8",
            ElementType::U16 => "u16",
            ElementType::U32 => "u32",
            ElementType::U64 => "u64",
            ElementType::STRING => return Self::Strings,
            _ => return Self::Bytes,
        })
    }

    fn function(self) -> &'static str {
        match self {
            Self::Numbers(_) => "numbers",
            Self::Strings => "strings",
            Self::Bytes => "bytes",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// One number, by value.
    Scalar,
    /// A reference to an array of this length.
    Array(usize),
    /// A `View`, which has its shape.
    View,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Output,
    State,
}

struct Field<'a> {
    name: String,
    port: &'a Port,
    carrier: Carrier,
    form: Form,
}

impl<'a> Field<'a> {
    fn new(name: String, port: &'a Port, role: Role) -> Self {
        let carrier = Carrier::of(port.dtype);
        let unit = if carrier == Carrier::Bytes { port.dtype } else { ElementType::U8 };
        // A state's shape is that of the last run's output, whatever its input declares.
        let length =
            port.fixed_shape().filter(|_| role != Role::State).and_then(|shape| unit.bytes_for(&shape));
        let form = match (length, carrier) {
            (Some(_), Carrier::Numbers(_)) if port.shape.is_empty() => Form::Scalar,
            (Some(length), _) => Form::Array(length),
            (None, _) => Form::View,
        };
        Self { name, port, carrier, form }
    }

    fn rust_type(&self, role: Role) -> String {
        let element = match self.carrier {
            Carrier::Numbers(number) => number,
            Carrier::Strings if role == Role::Input => "&'a str",
            Carrier::Strings => "::std::string::String",
            Carrier::Bytes => "u8",
        };
        match self.form {
            Form::Scalar => element.into(),
            Form::Array(length) => format!("&'a [{element}; {length}]"),
            Form::View => format!("::olc_runtime::View<'a, {element}, {}>", self.port.shape.len()),
        }
    }

    /// An expression for this field of `inputs`, as an argument of the model.
    fn argument(&self) -> String {
        let Self { name, port, .. } = self;
        let shape_and_data = match self.form {
            Form::Scalar => format!("&[], ::core::slice::from_ref(&inputs.{name})"),
            Form::Array(_) => format!("&{:?}, inputs.{name}", port.fixed_shape().unwrap_or_default()),
            Form::View => format!("&inputs.{name}.shape, inputs.{name}.data"),
        };
        let format = match self.carrier {
            Carrier::Bytes => format!(", ({}, {})", port.dtype.code(), port.dtype.bits()),
            _ => String::new(),
        };
        let (function, original) = (self.carrier.function(), port.name.escape_default());
        format!("::olc_runtime::typed::Argument::{function}(\"{original}\", {shape_and_data}{format})?")
    }

    /// An expression for this field, from one for the tensor that the model wrote.
    fn value(&self, tensor: &str) -> String {
        let element = if let Carrier::Numbers(_) = self.carrier { "_, " } else { "" };
        let view = format!("{tensor}.{}::<{element}{}>()", self.carrier.function(), self.port.shape.len());
        match self.form {
            Form::Scalar => format!("{view}.data[0]"),
            Form::Array(_) => format!("::olc_runtime::typed::fixed({view})"),
            Form::View => view,
        }
    }
}

/// A documentation attribute that shows `text` as code, which it cannot end.
fn documentation(text: &str, then: &str) -> String {
    let code =
        text.chars().map(|c| if c == '"' || c == '\'' { c.into() } else { c.escape_default().to_string() });
    format!("#[doc = {:?}]", format!("`{}`{then}", code.collect::<String>().replace('`', "\\u{60}")))
}

/// A struct with a field for each of some tensors.
struct Record<'a> {
    role: Role,
    fields: Vec<Field<'a>>,
}

impl<'a> Record<'a> {
    fn new(role: Role, ports: impl Iterator<Item = &'a Port>) -> Self {
        let ports: Vec<_> = ports.collect();
        let names: Vec<_> = ports.iter().map(|port| &*port.name).collect();
        let names = names::fields(&names, if role == Role::Output { "output" } else { "input" });
        Self {
            role,
            fields: names.into_iter().zip(ports).map(|(name, port)| Field::new(name, port, role)).collect(),
        }
    }

    fn name_and_purpose(&self) -> (&'static str, &'static str) {
        match self.role {
            Role::Input => ("Inputs", "What a run takes. Each tensor is dense and row-major."),
            Role::Output => {
                ("Outputs", "What a run gives. It borrows the session, whose next run overwrites it.")
            }
            Role::State => ("State", "What a session carries from one run to the next."),
        }
    }

    /// Its name, with `lifetime` if it borrows anything.
    fn rust_type(&self, lifetime: &str) -> String {
        let borrows = self.fields.iter().any(|field| field.form != Form::Scalar);
        let name = self.name_and_purpose().0;
        if borrows { format!("{name}<{lifetime}>") } else { name.into() }
    }

    /// An expression that makes it, where `getter(position)` gives each tensor.
    fn value(&self, getter: &str) -> String {
        let fields = self.fields.iter().enumerate().map(|(position, field)| {
            format!("            {}: {},\n", field.name, field.value(&format!("{getter}({position})")))
        });
        format!("{} {{\n{}        }}", self.name_and_purpose().0, fields.collect::<String>())
    }
}

impl Display for Record<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "/// {}\n{ALLOW}\n#[derive(Clone, Copy, Debug)]", self.name_and_purpose().1)?;
        writeln!(f, "pub struct {} {{", self.rust_type("'a"))?;
        for field in &self.fields {
            let layout = if field.carrier == Carrier::Bytes { ", laid out as ONNX's `raw_data`" } else { "" };
            writeln!(f, "    {}", documentation(&field.port.to_string(), layout))?;
            writeln!(f, "    pub {}: {},", field.name, field.rust_type(self.role))?;
        }
        writeln!(f, "}}\n")
    }
}

pub(super) struct Module<'a> {
    compiled: &'a Compiled,
    inputs: Record<'a>,
    outputs: Record<'a>,
    /// It has no fields unless the session keeps the state.
    state: Record<'a>,
    /// The field and the name of each open dimension that the state needs a size for.
    sizes: Vec<(String, &'a str)>,
    weights_file: Option<&'a Path>,
}

impl<'a> Module<'a> {
    pub fn new(compiled: &'a Compiled, keep_state: bool, weights_file: Option<&'a Path>) -> Result<Self> {
        let (description, inputs, outputs) =
            (&compiled.interface.description, compiled.inputs(), compiled.outputs());
        let pairs = description["state"].as_array().filter(|_| keep_state).map_or(&[][..], Vec::as_slice);
        let kept = |ports: &[Port], side: &str| -> Vec<usize> {
            pairs.iter().filter_map(|pair| ports.iter().position(|port| pair[side] == port.name)).collect()
        };
        let (pasts, presents) = (kept(inputs, "input"), kept(outputs, "output"));
        let others = |ports: &'a [Port], kept: Vec<usize>| {
            ports
                .iter()
                .enumerate()
                .filter(move |(position, _)| !kept.contains(position))
                .map(|(_, port)| port)
        };
        let state = Record::new(Role::State, pasts.iter().map(|&position| &inputs[position]));
        if let Some(field) = state.fields.iter().find(|field| field.carrier == Carrier::Strings) {
            return Err(Error::InvalidOption(format!(
                "a session cannot keep the state \"{}\", which holds strings\n  help: use `keep_state(false)`",
                field.port.name
            )));
        }

        let (pages, mut open) = (&description["pages"], Vec::new());
        for dim in state.fields.iter().flat_map(|field| &field.port.shape) {
            match dim {
                Dim::Open(name) if pages["count"] != *name && !open.contains(&&**name) => open.push(&**name),
                _ => {}
            }
        }
        let is_given = |port: &&Port| !(keep_state && pages["table"] == port.name);
        Ok(Self {
            compiled,
            inputs: Record::new(Role::Input, others(inputs, pasts).filter(is_given)),
            outputs: Record::new(Role::Output, others(outputs, presents)),
            state,
            sizes: names::fields(&open, "size").into_iter().zip(open).collect(),
            weights_file,
        })
    }

    fn has_state(&self) -> bool {
        !self.state.fields.is_empty()
    }

    fn write_labels(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Field { name, port, .. } in &self.outputs.fields {
            let (element, labels): (_, Vec<_>) = match &port.labels {
                Some(Labels::Integers(labels)) => ("i64", labels.iter().map(i64::to_string).collect()),
                Some(Labels::Strings(labels)) => {
                    ("&str", labels.iter().map(|label| format!("\"{}\"", label.escape_default())).collect())
                }
                None => continue,
            };
            let (constant, count) = (name.trim_end_matches('_').to_uppercase(), labels.len());
            writeln!(f, "/// The class of each column of [`Outputs::{name}`].\n{ALLOW}")?;
            writeln!(f, "pub static {constant}_LABELS: [{element}; {count}] = [{}];\n", labels.join(", "))?;
        }
        Ok(())
    }

    fn write_sizes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "/// The sizes that the state starts with. One that outgrows them moves to a larger buffer."
        )?;
        writeln!(f, "{ALLOW}\n#[derive(Clone, Copy, Debug)]\npub struct StateSizes {{")?;
        for (field, name) in &self.sizes {
            writeln!(f, "    {}\n    pub {field}: usize,", documentation(name, ""))?;
        }
        writeln!(f, "}}\n")
    }

    fn write_constructor(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (mut parameters, compiled) = (Vec::new(), self.compiled);
        let start = if self.has_state() { "whose state is zeros" } else { "that holds no memory yet" };
        writeln!(f, "    /// A session {start}.")?;
        if self.weights_file.is_some() {
            parameters.push("weights: &'static [u8]");
            f.write_str(WEIGHTS_CONTRACT)?;
        }
        parameters.extend((!self.sizes.is_empty()).then_some("sizes: StateSizes"));
        let safety = if self.weights_file.is_some() { "unsafe " } else { "" };
        let result = if self.has_state() { format!("{RESULT}<Self, {ERROR}>") } else { "Self".into() };
        writeln!(f, "    pub {safety}fn new({}) -> {result} {{", parameters.join(", "))?;
        let (library, inputs, outputs) = (compiled.name(), compiled.inputs().len(), compiled.outputs().len());
        writeln!(f, "        let model = ::olc_runtime::__linked_model!({library:?}, {inputs}, {outputs});")?;
        if self.weights_file.is_some() {
            writeln!(f, "        // SAFETY: as the caller promises.")?;
            writeln!(f, "        let model = unsafe {{ model.with_weights(weights) }};")?;
        }
        if self.has_state() {
            let size =
                |(field, name): &(String, &str)| format!("(\"{}\", sizes.{field})", name.escape_default());
            let sizes: Vec<_> = self.sizes.iter().map(size).collect();
            writeln!(f, "        let mut session = ::olc_runtime::typed::Session::new(model);")?;
            writeln!(f, "        session.untyped.keep_state(&[{}])?;", sizes.join(", "))?;
            writeln!(f, "        {RESULT}::Ok(Self(session))")?;
        } else {
            writeln!(f, "        Self(::olc_runtime::typed::Session::new(model))")?;
        }
        writeln!(f, "    }}")
    }

    fn write_runs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (inputs, outputs) = (self.inputs.rust_type("'_"), self.outputs.rust_type("'_"));
        let result = format!("{RESULT}<{outputs}, {ERROR}>");
        let arguments: String =
            self.inputs.fields.iter().map(|field| format!("            {},\n", field.argument())).collect();
        let value = self.outputs.value("results.output");
        write!(
            f,
            "
    /// Runs the model on this thread. After an error, the session can be used again.
    pub fn run(&mut self, inputs: {inputs}) -> {result} {{
        self.call(inputs, ::core::option::Option::None)
    }}

    /// Runs the model on an executor's threads. The results are the same bits on any.
    pub fn run_on(&mut self, inputs: {inputs}, executor: ::olc_runtime::Executor<'_>) -> {result} {{
        self.call(inputs, ::core::option::Option::Some(executor))
    }}

    #[allow(unused_variables)]
    fn call(&mut self, inputs: {inputs}, executor: ::core::option::Option<::olc_runtime::Executor<'_>>) -> {result} {{
        let arguments = [
{arguments}        ];
        let results = self.0.run(arguments, executor)?;
        {RESULT}::Ok({value})
    }}

    /// Sets what random operators give in later runs. It starts at 0, and never changes by itself.
    pub fn set_seed(&mut self, seed: u64) {{
        self.0.untyped.set_seed(seed);
    }}
"
        )
    }

    fn write_state_methods(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "
    /// What the next run starts from.
    pub fn state(&self) -> State<'_> {{
        {}
    }}

    /// Puts the state back to how [`Self::new`] made it.
    pub fn reset_state(&mut self) -> {RESULT}<(), {ERROR}> {{
        self.0.untyped.reset_state()
    }}
",
            self.state.value("self.0.state")
        )
    }
}

const WEIGHTS_CONTRACT: &str = "    ///
    /// # Safety
    ///
    /// `weights` must be the model's weights file, as olc wrote it, and must not change. A run refuses one
    /// that is another model's, has the wrong size or is not aligned to 64 bytes, but not one that is damaged.
";

impl Display for Module<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "// Generated by olc {}. Do not edit.\n", env!("CARGO_PKG_VERSION"))?;
        write!(f, "{}{}", self.inputs, self.outputs)?;
        self.write_labels(f)?;
        if let Some(file) = self.weights_file {
            writeln!(
                f,
                "/// Where the build wrote the weights file, which ships with the program.\n{ALLOW}"
            )?;
            writeln!(f, "pub const WEIGHTS_FILE: &str = {:?};\n", file.to_string_lossy())?;
        }
        if self.has_state() {
            self.state.fmt(f)?;
        }
        if !self.sizes.is_empty() {
            self.write_sizes(f)?;
        }
        writeln!(f, "/// Runs the model, and owns its workspace and outputs. Any number can run at once.")?;
        writeln!(f, "{ALLOW}\n#[derive(Debug)]\npub struct Session(::olc_runtime::typed::Session);\n")?;
        writeln!(f, "{ALLOW}\nimpl Session {{")?;
        self.write_constructor(f)?;
        self.write_runs(f)?;
        if self.has_state() {
            self.write_state_methods(f)?;
        }
        writeln!(f, "}}")?;
        if !self.has_state() && self.weights_file.is_none() {
            writeln!(f, "\nimpl ::core::default::Default for Session {{")?;
            writeln!(f, "    fn default() -> Self {{\n        Self::new()\n    }}\n}}")?;
        }
        Ok(())
    }
}
