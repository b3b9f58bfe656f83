//! The `[target]` table. Its names are a back end's to check, as a front end knows no machine.

use crate::document::{Key, Listed, Names, Node, Table, Text, spelling};
use crate::error::{Diagnostic, Result, Spanned};

const CPUS: Key<Names> = Key::new("cpus", Names, "The processors to compile for, as `--cpu` names them.")
    .aliases(&["cpu"])
    .or_else("this one");
const TRIPLE: Key<Text> =
    Key::new("triple", Text("a target triple"), "The system to compile for, as `--target` names it.")
        .or_else("this one");
const DEVICE: Key<Text> =
    Key::new("device", Text("a device's name"), "What runs the code. There is only the CPU.").or("\"cpu\"");

pub const KEYS: &[&dyn Listed] = &[&CPUS, &TRIPLE, &DEVICE];

/// What a file asks to be compiled for. Its device is the CPU.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// In lower case. There are none unless the file names some.
    pub cpus: Vec<Spanned<String>>,
    pub triple: Option<Spanned<String>>,
}

impl Target {
    pub(crate) fn read(node: &Node) -> Result<Self> {
        let table = Table::new(node, KEYS)?;
        let device = table.get(&DEVICE)?;
        if !spelling::same(&device.value, "cpu") {
            return Err(Diagnostic::unsupported(format!(
                "names the device \"{}\", for which olc cannot compile",
                device.value
            ))
            .at(device.span)
            .help("the only device is \"cpu\""));
        }
        let plain = |name: &str, span| Spanned { value: name.trim().to_lowercase(), span };
        let lists = table.optional(&CPUS)?.unwrap_or_default();
        Ok(Self {
            cpus: lists
                .iter()
                .flat_map(|list| list.value.split(',').map(|name| plain(name, list.span)))
                .collect(),
            triple: table.optional(&TRIPLE)?.map(|triple| plain(&triple.value, triple.span)),
        })
    }
}
