//! What passes hand on to each other and to the reports, beside the IR.

use olc_ir::Machine;
use olc_ir::graph::{Graph, Source};
use olc_ir::kernel::{DataId, FuncId};
use olc_ir::plan::{Buffers, Plan};

use crate::ceilings::Ceilings;
use crate::plan::layout::{LaidOut, Layouts};
use crate::plan::lower::MissedGroup;
use crate::plan::outputs::Delivery;
use crate::plan::pack::Packer;
use crate::plan::schedule::Knobs;
use crate::simplify::attention::NearMiss;
use crate::verify::{GraphVerifier, Report};
use crate::{Bundle, Knob, Options, Weights};

pub(super) struct Context<'a> {
    pub bundle: &'a Bundle,
    /// The one that is being planned. While the graph is rewritten, that is the leader.
    pub variant: usize,
    pub form: Form,
    pub verifier: GraphVerifier,
    pub knobs: Knobs,
    pub packer: Packer,
    pub weights: Weights,
    /// The plan of each variant for the graph's [general](Graph::general) form.
    pub general: Option<Vec<Plan>>,
    /// What the verifier has found in the plans of both forms.
    pub verified_plans: Report,
    pub ceilings: Option<Ceilings>,
    /// For each variant, the function of each of its kernels.
    pub functions: Vec<Vec<FuncId>>,
    pub weights_header: Option<DataId>,
}

/// What belongs to one form of the model: its graph, or that graph's general form.
#[derive(Default)]
pub(super) struct Form {
    /// The attention that had to be left in pieces.
    pub near_misses: Vec<NearMiss>,
    pub algorithms: Vec<(Knob, Vec<Source>)>,
    /// Those of the reported variant.
    pub groups: Vec<(Knob, Vec<Source>)>,
    pub missed_groups: Vec<MissedGroup>,
    /// What the verifier has found, once the rewrites are over. Until then, it checks the result of each.
    pub verified: Option<Report>,
    /// These two become part of `laid_out` when the first variant is lowered.
    pub delivery: Option<Delivery>,
    pub layouts: Option<Layouts>,
    pub laid_out: Option<LaidOut>,
    /// Those of the variant that was planned last, whose packed weights the next one reads too.
    pub buffers: Option<Buffers>,
}

impl<'a> Context<'a> {
    /// `graph` must still hold its general form, if it has one.
    pub fn new(bundle: &'a Bundle, graph: &Graph) -> Self {
        Self {
            bundle,
            variant: bundle.leader,
            form: Form::default(),
            verifier: GraphVerifier::new(graph),
            knobs: Knobs::default(),
            packer: if bundle.is_fat() {
                Packer::shared_with(&bundle.widest().machine)
            } else {
                Packer::default()
            },
            weights: Weights::default(),
            general: None,
            verified_plans: Report::default(),
            ceilings: None,
            functions: Vec::new(),
            weights_header: None,
        }
    }

    pub fn options(&self) -> &'a Options {
        &self.bundle.variants[self.variant].options
    }

    pub fn machine(&self) -> &'a Machine {
        &self.options().machine
    }

    /// Takes what belongs to the form that has been planned. The next one adds only the weights that it lacked.
    pub fn end_form(&mut self) -> Form {
        if let Some(buffers) = &self.form.buffers {
            self.packer = self.packer.for_another_graph(buffers);
        }
        self.weights = std::mem::take(&mut self.weights).for_another_graph();
        std::mem::take(&mut self.form)
    }
}
