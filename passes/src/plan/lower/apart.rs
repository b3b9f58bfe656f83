//! Takes the axes of a nest apart again where its directive tells their loops apart.
//!
//! A loop keeps a few channels that the directive leaves just inside it, so a row of pixels stays one flat axis.

use olc_ir::graph::directive::LoopId;
use olc_ir::plan::{Kernel, Nest};
use olc_ir::{Axis, Expr};

use super::draft::Draft;
use super::normalise::split_before_digit;
use crate::directed::{Directed, Loops, long_digits};
use crate::lanes;

/// The nests of `kernel` must not have been scheduled.
pub fn split(kernel: &mut Kernel, directed: &Directed) {
    for nest in kernel.nests_mut() {
        let Some(loops) = directed.of_nest(nest).filter(|loops| names_loops(loops)) else { continue };
        while let Some((axis, digit)) = seam(nest, loops) {
            let draft = Draft { body: nest.body.clone(), origin: nest.origin.clone() };
            *nest = split_before_digit(draft, axis, digit).into_nest();
        }
    }
}

fn is_named(loops: &Loops, along: LoopId) -> bool {
    let directive = loops.directive;
    directive.tile_along(along).is_some()
        || directive.is_parallel_along(along)
        || directive.vector_loop() == Some(along)
}

fn names_loops(loops: &Loops) -> bool {
    loops.directive.order.is_some() || (0..loops.directive.loops.len()).any(|along| is_named(loops, along))
}

/// An axis that must be two, and the digit with which the second starts.
fn seam(nest: &Nest, loops: &Loops) -> Option<(Axis, Axis)> {
    let origin = &nest.origin;
    let loop_of = |digit: Axis| loops.of_digit(origin, digit);
    let all: Vec<Axis> = nest.body.axes.iter().flat_map(|&axis| long_digits(origin, axis)).collect();
    let ordered = loops.directive.ordered(&all, loop_of);
    nest.body.axes.iter().find_map(|&axis| {
        let digits: Vec<Axis> = long_digits(origin, axis).collect();
        let is_seam = |&inner: &usize| {
            let pair = &digits[inner - 1..=inner];
            let rest: Expr = digits[inner..].iter().map(|&digit| &origin.digits[digit]).product();
            let is_passenger =
                lanes::is_channels(&rest) && !loop_of(pair[1]).is_some_and(|along| is_named(loops, along));
            let stays_whole = loop_of(pair[0]) == loop_of(pair[1]) || is_passenger;
            !(stays_whole && ordered.windows(2).any(|other| other == pair))
        };
        (1..digits.len()).find(is_seam).map(|inner| (axis, digits[inner]))
    })
}
