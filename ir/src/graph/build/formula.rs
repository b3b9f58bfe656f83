//! Lets a pass write a compute as a formula, as the builder does.

use std::cell::RefCell;

use super::term::Draft;
use super::{Scope, Term};
use crate::Expr;
use crate::graph::{Compute, Graph, Store, Value, Writer};

impl Graph {
    /// The compute that gives `target` a formula's element at each index. Unlike the builder, it adds no checks
    /// and works out no constants. A formula with a type error is a fault of its pass.
    pub fn formula(
        &self,
        target: Value,
        element: impl for<'a> FnOnce(Scope<'a>, &[Expr]) -> Term<'a>,
    ) -> Compute {
        let (writer, index) = Writer::over(self.values[target].shape.iter().cloned());
        let draft = RefCell::new(Draft { writer, error: None, checks: Vec::new() });
        let value = element(Scope { graph: self, draft: &draft }, &index).scalar;
        let Draft { mut writer, error, checks } = draft.into_inner();
        assert!(error.is_none() && checks.is_empty(), "a pass wrote a faulty formula: {error:?}");
        writer.store(Store { target, index, guards: Vec::new(), value });
        writer.finish(None)
    }
}
