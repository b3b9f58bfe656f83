//! Gives each kernel of a plan a function. Equal kernels share one, within a variant and between variants.

use olc_ir::Machine;
use olc_ir::kernel::{FuncId, Function};
use olc_ir::plan::{Kernel, Plan};
use rustc_hash::FxHashMap;

use super::module::Module;
use crate::Bundle;
use crate::generate::canonical::CanonicalKernel;
use crate::generate::kernel;

/// How much of a node's name goes into a symbol.
const MAX_LABEL_CHARS: usize = 48;

fn as_identifier(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// What the symbols of one variant's functions end with.
pub fn suffix(bundle: &Bundle, variant: usize) -> String {
    if bundle.is_fat() { format!("_{}", as_identifier(&bundle.variants[variant].cpu)) } else { String::new() }
}

pub struct KernelFunctions<'a> {
    plan: &'a Plan,
    bundle: &'a Bundle,
    variant: usize,
    by_form: FxHashMap<CanonicalKernel, FuncId>,
    /// That of each kernel so far.
    pub in_order: Vec<FuncId>,
}

impl<'a> KernelFunctions<'a> {
    pub fn new(plan: &'a Plan, bundle: &'a Bundle, variant: usize) -> Self {
        Self { plan, bundle, variant, by_form: FxHashMap::default(), in_order: Vec::new() }
    }

    /// The function of the plan's next kernel.
    pub fn add(&mut self, module: &mut Module, kernel: &Kernel) -> FuncId {
        let form = CanonicalKernel::of(&self.plan.buffers, kernel);
        let function = self.by_form.get(&form).copied().unwrap_or_else(|| self.generate(module, kernel));
        self.by_form.insert(form, function);
        self.in_order.push(function);
        function
    }

    fn machine(&self, variant: usize) -> &Machine {
        &self.bundle.variants[variant].options.machine
    }

    fn generate(&self, module: &mut Module, kernel: &Kernel) -> FuncId {
        let function = kernel::emit(&self.plan.buffers, self.machine(self.variant), kernel);
        // It belongs to the first variant that would compile it for the same machine.
        let machine_of = |variant| self.machine(variant).for_vectors(function.vector_bits);
        let owner = (0..self.variant).find(|&other| machine_of(other) == machine_of(self.variant));
        let function = Function { variant: owner.unwrap_or(self.variant) as u8, ..function };
        *module.kernels.entry(function).or_insert_with_key(|function| {
            module.program.functions.push(Function { name: self.name(kernel), ..function.clone() })
        })
    }

    fn name(&self, kernel: &Kernel) -> String {
        let prefix = &self.bundle.variants[self.variant].options.name;
        let number = self.in_order.len();
        let kind = kernel.kinds[0].name();
        let source = kernel.sources.first().map_or("", |&source| &self.plan.graph.sources[source].name);
        let label: String = as_identifier(source).chars().take(MAX_LABEL_CHARS).collect();
        let name = format!("{prefix}_k{number}_{kind}_{}", label.trim_matches('_'));
        name.trim_end_matches('_').to_owned() + &suffix(self.bundle, self.variant)
    }
}
