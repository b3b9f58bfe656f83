//! The code of a whole program.
//!
//! The image is position independent and knows no file format. Its functions refer to each other and to
//! its tables by relocations, which an object file or the JIT resolves.

use cranelift_entity::{EntityRef, PrimaryMap};
use olc_ir::kernel::{DataId, Program};

use crate::code::{ALIGNMENT, Code};
use crate::dispatch::Backends;
use crate::error::{Error, Result};
use crate::relocation::Symbol;
use crate::unwind::windows_arm;
use crate::{Architecture, Platform, System, Target, stack};

pub struct NamedCode {
    pub name: String,
    pub exported: bool,
    pub code: Code,
}

pub struct Image {
    pub(crate) platform: Platform,
    /// The program's in order, and then a check of the processor for each variant. The last may have none.
    pub(crate) functions: Vec<NamedCode>,
    pub(crate) first_feature_check: usize,
    pub(crate) tables: PrimaryMap<DataId, Vec<u8>>,
    /// The most stack that a call of any function takes, not counting functions outside the program.
    pub stack_bytes: usize,
}

impl Image {
    /// Takes a target for each variant. Tells `compiled` how many of the functions are done, after each.
    pub fn new(program: &Program, targets: &[Target], compiled: &(dyn Fn(usize) + Sync)) -> Result<Self> {
        let platform = targets[0].platform();
        let codes = Backends::new(targets)?.compile(program, compiled)?;
        let named = program.functions.values().zip(codes).map(|(function, code)| NamedCode {
            name: function.name.clone(),
            exported: function.exported,
            code,
        });
        let mut functions: Vec<_> = named.collect();
        let first_feature_check = functions.len();
        for (target, variant) in targets.iter().zip(0..) {
            let name = Symbol::FeatureCheck(variant).name(program);
            let check = target.level().feature_check(platform)?;
            functions.extend(check.map(|code| NamedCode { name, exported: false, code }));
        }
        if (platform.architecture, platform.system) == (Architecture::Aarch64, System::Windows) {
            for NamedCode { code, .. } in &mut functions {
                let padding = windows_arm::padding(&code.unwind, ALIGNMENT)?;
                code.insert(padding.offset, &padding.bytes);
            }
        }

        let codes = functions.iter().map(|function| &function.code);
        let code_bytes: usize = codes.clone().map(|code| code.bytes.len().next_multiple_of(ALIGNMENT)).sum();
        let reach = platform.architecture.call_reach();
        if code_bytes > reach {
            return Err(Error::Unsupported(format!("the model's code exceeds {} MiB", reach >> 20)));
        }
        let stack_bytes = stack::deepest(codes);
        Ok(Self { platform, functions, first_feature_check, tables: program.data.clone(), stack_bytes })
    }

    /// Gives one of the program's tables other contents.
    pub fn replace_table(&mut self, table: DataId, bytes: Vec<u8>) {
        self.tables[table] = bytes;
    }

    /// Where a symbol stands among the functions, if it is one.
    pub(crate) fn position_of(&self, symbol: Symbol) -> Option<usize> {
        match symbol {
            Symbol::Function(id) => Some(id.index()),
            Symbol::FeatureCheck(variant) => Some(self.first_feature_check + usize::from(variant)),
            _ => None,
        }
    }

    pub fn exported_names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().filter(|function| function.exported).map(|function| function.name.as_str())
    }
}
