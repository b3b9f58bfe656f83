//! The structs of a typed module, which have a field for each input, output or state.

use std::fmt::{self, Display, Formatter};

use super::names;
use crate::{ElementType, Port};

/// A program need not use all of its module, and cannot restyle it.
pub(super) const ALLOW: &str =
    "#[allow(dead_code, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery)]";

/// How a tensor's elements cross between Rust and the model. Each is named as its functions are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carrier {
    Numbers(&'static str),
    Strings,
    /// For a type that Rust lacks.
    Bytes,
}

impl Carrier {
    pub fn of(dtype: ElementType) -> Self {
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

    pub fn function(self) -> &'static str {
        match self {
            Self::Numbers(_) => "numbers",
            Self::Strings => "strings",
            Self::Bytes => "bytes",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// One number, by value.
    Scalar,
    /// A reference to an array of this length.
    Array(usize),
    /// A `View`, which has its shape.
    View,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Input,
    Output,
    State,
}

pub(super) struct Field<'a> {
    pub name: String,
    pub port: &'a Port,
    pub carrier: Carrier,
    pub form: Form,
}

impl<'a> Field<'a> {
    pub fn new(name: String, port: &'a Port, role: Role) -> Self {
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

    pub fn rust_type(&self, role: Role) -> String {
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
    pub fn argument(&self) -> String {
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
        let function = self.carrier.function();
        let original = port.name.escape_default();
        format!("::olc_runtime::typed::Argument::{function}(\"{original}\", {shape_and_data}{format})?")
    }

    /// An expression for this field, from one for the tensor that the model wrote.
    pub fn value(&self, tensor: &str) -> String {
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
pub(super) fn documentation(text: &str, then: &str) -> String {
    let code =
        text.chars().map(|c| if c == '"' || c == '\'' { c.into() } else { c.escape_default().to_string() });
    format!("#[doc = {:?}]", format!("`{}`{then}", code.collect::<String>().replace('`', "\\u{60}")))
}

/// A struct with a field for each of some tensors.
pub(super) struct Record<'a> {
    pub role: Role,
    pub fields: Vec<Field<'a>>,
}

impl<'a> Record<'a> {
    pub fn new(role: Role, ports: impl Iterator<Item = &'a Port>) -> Self {
        let ports: Vec<_> = ports.collect();
        let names: Vec<_> = ports.iter().map(|port| &*port.name).collect();
        let names = names::fields(&names, if role == Role::Output { "output" } else { "input" });
        Self {
            role,
            fields: names.into_iter().zip(ports).map(|(name, port)| Field::new(name, port, role)).collect(),
        }
    }

    pub fn name_and_purpose(&self) -> (&'static str, &'static str) {
        match self.role {
            Role::Input => ("Inputs", "What a run takes. Each tensor is dense and row-major."),
            Role::Output => {
                ("Outputs", "What a run gives. It borrows the session, whose next run overwrites it.")
            }
            Role::State => ("State", "What a session carries from one run to the next."),
        }
    }

    /// Its name, with `lifetime` if it borrows anything.
    pub fn rust_type(&self, lifetime: &str) -> String {
        let borrows = self.fields.iter().any(|field| field.form != Form::Scalar);
        let name = self.name_and_purpose().0;
        if borrows { format!("{name}<{lifetime}>") } else { name.into() }
    }

    /// An expression that makes it, where `getter(position)` gives each tensor.
    pub fn value(&self, getter: &str) -> String {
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
