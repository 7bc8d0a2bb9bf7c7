//! Makes two loops of a small one that branches on an invariant, and chooses between them before.
//!
//! Only the branch is decided in each. Whatever else reads the condition still computes with it.

use super::copies::{self, Copies, MAX_LOOPS};
use crate::analysis::Loop;
use crate::ir::{Block, Node};
use crate::opt::loops::SimpleLoop;
use crate::opt::{Editor, simplify};

const MAX_INSTS: usize = 48;

pub(crate) fn unswitch(ed: &mut Editor) {
    let flow = ed.flow.clone();
    let found = copies::loops(ed, &flow).filter_map(|lp| Some((lp, switch(ed, lp)?)));
    let found = Vec::from_iter(found.take(MAX_LOOPS));
    if found.is_empty() {
        return;
    }
    // All before any is copied, as the way into a loop may be the way out of another.
    let forks = Vec::from_iter(found.iter().map(|(_, (simple, _))| ed.split_edge(simple.entry)));
    let mut copies = Copies::default();
    for ((lp, (simple, block)), fork) in found.into_iter().zip(forks) {
        let branch = ed.terminator(block);
        ed.fired("fold_invariant_branch", branch);
        let blocks = copies.copy_loop(ed, lp, &mut <_>::default());
        let (func, header) = (&mut *ed.func, blocks[&lp.header]);
        func.redirect(copies::copy_of(func, simple.back, &blocks), header);
        func.set_terminator(fork, func.node(branch), func.origin(branch));
        let second = func.copy_edge(fork, func.edges(fork)[0]);
        func.redirect(second, header);
        func.keep_edge(func.edges(block)[0]);
        func.keep_edge(func.edges(blocks[&block])[1]);
    }
    copies.repair(ed);
    copies.release(ed);
    simplify(ed);
}

/// The first block of the loop that branches on an invariant.
fn switch(ed: &mut Editor, lp: &Loop) -> Option<(SimpleLoop, Block)> {
    let simple = SimpleLoop::of(ed, lp)?;
    let is_switch = |&&block: &&Block| {
        matches!(ed.node(ed.terminator(block)), Node::Brif { x } if simple.is_invariant(ed, x))
            && !ed.is_cold(block)
    };
    let block = *lp.own_blocks.iter().find(is_switch)?;
    let fits = copies::fits(ed, lp, MAX_INSTS);
    if !fits {
        let why = "the loop calls, or is too long to copy; make the test before it";
        ed.remark(ed.terminator(block), format_args!("an invariant branch stays: {why}"));
    }
    fits.then_some((simple, block))
}
