//! The Rust source of a model's typed module. It is thin: `olc_runtime::typed` does the work.
//!
//! Text from the model appears only inside string literals, and the source is clean under rustc's and
//! clippy's lints in any edition from 2018.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use olc_ir::graph::Labels;

use super::names;
use super::record::{ALLOW, Carrier, Field, Record, Role, documentation};
use crate::{Compiled, Dim, Error, Port, Result};

const RESULT: &str = "::core::result::Result";
const ERROR: &str = "::olc_runtime::Error";

/// An open dimension that the state needs a size for.
struct StateSize<'a> {
    field: String,
    name: &'a str,
}

pub(super) struct Module<'a> {
    compiled: &'a Compiled,
    inputs: Record<'a>,
    outputs: Record<'a>,
    /// It has no fields unless the session keeps the state.
    state: Record<'a>,
    sizes: Vec<StateSize<'a>>,
    weights_file: Option<&'a Path>,
}

impl<'a> Module<'a> {
    pub fn new(compiled: &'a Compiled, keep_state: bool, weights_file: Option<&'a Path>) -> Result<Self> {
        let description = &compiled.interface.description;
        let inputs = compiled.inputs();
        let outputs = compiled.outputs();
        let pairs = description["state"].as_array().filter(|_| keep_state).map_or(&[][..], Vec::as_slice);
        let kept = |ports: &[Port], side: &str| -> Vec<usize> {
            pairs.iter().filter_map(|pair| ports.iter().position(|port| pair[side] == port.name)).collect()
        };
        let pasts = kept(inputs, "input");
        let presents = kept(outputs, "output");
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

        let pages = &description["pages"];
        let mut open = Vec::new();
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
            sizes: names::fields(&open, "size")
                .into_iter()
                .zip(open)
                .map(|(field, name)| StateSize { field, name })
                .collect(),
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
            let constant = name.trim_end_matches('_').to_uppercase();
            let count = labels.len();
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
        for StateSize { field, name } in &self.sizes {
            writeln!(f, "    {}\n    pub {field}: usize,", documentation(name, ""))?;
        }
        writeln!(f, "}}\n")
    }

    fn write_constructor(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut parameters = Vec::new();
        let compiled = self.compiled;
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
        let library = compiled.name();
        let inputs = compiled.inputs().len();
        let outputs = compiled.outputs().len();
        writeln!(f, "        let model = ::olc_runtime::__linked_model!({library:?}, {inputs}, {outputs});")?;
        if self.weights_file.is_some() {
            writeln!(f, "        // SAFETY: as the caller promises.")?;
            writeln!(f, "        let model = unsafe {{ model.with_weights(weights) }};")?;
        }
        if self.has_state() {
            let size = |StateSize { field, name }: &StateSize| {
                format!("(\"{}\", sizes.{field})", name.escape_default())
            };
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
        let inputs = self.inputs.rust_type("'_");
        let outputs = self.outputs.rust_type("'_");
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
