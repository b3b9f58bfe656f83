//! Where the verifier is among a plan's steps, and what it has found there.

use olc_ir::graph::{Node, Source};
use olc_ir::plan::{Buffer, Kernel, NodeId, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::Memory;
use crate::verify::Report;
use crate::verify::graph::Contents;
use crate::verify::plan::checks::{Pending, Site};
use crate::verify::plan::claims::{Judge, Points, Verdict};
use crate::verify::plan::kernel::signature::Signature;

/// What is left of a region, and of its steps.
pub struct Cursor<'a> {
    pub nodes: &'a [Node],
    pub steps: &'a [Step],
    /// That of the next step.
    pub site: Site,
}

/// What the present claims are about.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    /// With its number among the plan's kernels.
    pub kernel: Option<(usize, &'a Kernel)>,
    pub sources: &'a [Source],
    /// Where a run would test them.
    pub site: Site,
}

pub struct Walk<'a> {
    pub judge: Judge<'a>,
    /// What is known of the sizes that are read from data.
    pub contents: Contents<'a>,
    pub memory: Memory<'a>,
    /// The nodes that some kernel says that it carries out.
    pub carried: FxHashSet<NodeId>,
    /// The buffers that have been packed for the next kernel.
    pub packed: Vec<Buffer>,
    pub subject: Subject<'a>,
    /// The kernels that have been proved, in each region that is open. The facts of a region end with it.
    pub proofs: Vec<FxHashMap<Signature, Report>>,
    /// How many nodes, kernels and lists of steps it has come to.
    pub nodes: u32,
    pub kernels: usize,
    pub lists: usize,
    pub pending: Vec<Pending>,
    /// The kernels whose tasks must not run together.
    pub serial: Vec<usize>,
}

impl<'a> Walk<'a> {
    /// Ends the claims about one subject, and starts on another.
    pub fn turn_to(&mut self, subject: Subject<'a>) {
        let Subject { site, sources, .. } = std::mem::replace(&mut self.subject, subject);
        let doubts = self.judge.doubts.drain(..);
        self.pending.extend(doubts.map(|doubt| Pending { site, sources: sources.to_vec(), doubt }));
        self.judge.points = Points::default();
    }

    /// The next step that stands for a node.
    pub fn peek(&mut self, cursor: &mut Cursor<'a>) -> Verdict<Option<&'a Step>> {
        while let [Step::Deliver, rest @ ..] = cursor.steps {
            self.memory.states.may_fail()?;
            self.memory.is_delivered |= cursor.site.list == 0;
            cursor.steps = rest;
            cursor.site.position += 1;
        }
        Ok(cursor.steps.first())
    }

    pub fn take(&mut self, cursor: &mut Cursor<'a>) -> Verdict<Option<&'a Step>> {
        let Some(step) = self.peek(cursor)? else { return Ok(None) };
        let mut subject = Subject { kernel: None, site: cursor.site, ..self.subject };
        if let Step::Kernel(kernel) = step {
            subject.kernel = Some((self.kernels, kernel));
            self.kernels += 1;
        }
        self.turn_to(subject);
        cursor.steps = &cursor.steps[1..];
        cursor.site.position += 1;
        Ok(Some(step))
    }

    /// Makes the claims of `check`, unless a kernel with the same signature has had them all proved.
    pub fn prove_once(&mut self, signature: Signature, check: impl FnOnce(&mut Judge) -> Verdict) -> Verdict {
        if let Some(report) = self.proofs.iter().find_map(|proofs| proofs.get(&signature)) {
            self.judge.report.merge(report.clone());
            return Ok(());
        }
        let earlier = std::mem::take(&mut self.judge.report);
        self.judge.has_compared_constants = false;
        self.judge.scoped(check)?;
        let own = std::mem::replace(&mut self.judge.report, earlier);
        self.judge.report.merge(own.clone());
        let is_general = self.judge.doubts.is_empty() && !self.judge.has_compared_constants;
        if let Some(proofs) = self.proofs.last_mut().filter(|_| is_general) {
            proofs.insert(signature, own);
        }
        Ok(())
    }

    /// Has the present kernel run its tasks one after another.
    pub fn run_in_turn(&mut self, kernel: &Kernel) {
        self.serial.extend(self.subject.kernel.filter(|_| kernel.parallel).map(|(number, _)| number));
    }
}
