//! What a pipeline gives.

use olc_ir::DType;
use olc_ir::graph::{Builder, Port};

use crate::description::{self, PortImage};
use crate::document::{Choice, Entry, Key, Listed, Table, Text};
use crate::error::{Diagnostic, Result, Spanned};
use crate::pixels::{LAYOUTS, Layout, TYPES};
use crate::stage::{Item, Names, Tensor};

const NAME: Key<Text> =
    Key::new("name", Text("a name"), "The name of its port.").or_else("that of what it gives");
const FROM: Key<Text> = Key::new("from", Text("a name"), "The stage or the input that it gives.")
    .aliases(&["stage", "input"])
    .or_else("the one that `name` names, or with no name the last stage");
const TYPE: Key<Choice<DType>> = Key::new("type", TYPES, "A type to round and saturate its values to.")
    .aliases(&["dtype"])
    .or_else("the stage's");
const LAYOUT: Key<Choice<Layout>> =
    Key::new("layout", LAYOUTS, "How its channels lie.").or_else("the stage's");

pub const KEYS: &[&dyn Listed] = &[&NAME, &FROM, &TYPE, &LAYOUT];

pub struct Output {
    /// With none, it is that of what it gives.
    pub name: Option<String>,
    pub from: Spanned<String>,
    dtype: Option<DType>,
    layout: Option<Layout>,
}

impl Output {
    /// What has this name, as it is.
    pub fn plain(from: Spanned<String>) -> Self {
        Self { name: None, from, dtype: None, layout: None }
    }

    pub fn read(entry: &Entry, last: &str) -> Result<Self> {
        let table = Table::new(&entry.node, KEYS)?;
        let name = table.optional(&NAME)?.or(entry.name.clone());
        let from = table.optional(&FROM)?;
        Ok(Self {
            name: name.clone().filter(|_| from.is_some()).map(|name| name.value),
            from: from.or(name).unwrap_or(Spanned { value: last.into(), span: table.span }),
            dtype: table.optional(&TYPE)?,
            layout: table.optional(&LAYOUT)?,
        })
    }

    /// Adds its port, or for a model with several outputs one for each.
    pub fn define(&self, b: &mut Builder, names: &Names) -> Result<Vec<description::Port>> {
        let named = names.get(&self.from)?;
        let name = self.name.as_ref().unwrap_or(&named.name);
        if named.outputs.is_empty() {
            return Ok(vec![self.add_port(b, name.clone(), &named.item)?]);
        }
        let parts = named.outputs.iter().filter_map(|part| names.find(part));
        parts
            .map(|part| self.add_port(b, format!("{name}{}", &part.name[named.name.len()..]), &part.item))
            .collect()
    }

    fn add_port(&self, b: &mut Builder, name: String, item: &Item) -> Result<description::Port> {
        if b.graph.outputs.iter().any(|port| port.name == name) {
            return Err(Diagnostic::invalid(format!("two outputs are called \"{name}\"")).whole());
        }
        let (port, image) = match item {
            Item::Tensor(tensor) if self.dtype.is_none() && self.layout.is_none() => {
                (tensor.port.clone(), None)
            }
            _ => {
                let image = item.image(b)?;
                let layout = self.layout.unwrap_or(image.format.layout);
                let image = image.convert(b, self.dtype.unwrap_or(image.dtype()))?.with_layout(layout);
                let value = image.to_tensor(b)?;
                (Tensor::new(b, value).port, (layout != Layout::Row).then(|| PortImage::of(&image)))
            }
        };
        if port.shape.len() > olc_onnx::MAX_PORT_RANK {
            return Err(Diagnostic::unsupported(format!(
                "has rank {}, and the limit is {}",
                port.shape.len(),
                olc_onnx::MAX_PORT_RANK
            )));
        }
        b.graph.outputs.push(Port { name: name.clone(), ..port });
        Ok(description::Port { name, image })
    }
}
