//! Leads an edge past a branch that it decides, through copies of the few small blocks on the way.
//!
//! What an earlier branch tells is used only to choose a way, and never put in a value's place. On a
//! mispredicted path the code therefore does what it would if the later branch were mispredicted too.

use smallvec::SmallVec;

use super::copies::{self, Copies};
use crate::ir::{Block, Edge, Entity, Node, Value, is_word};
use crate::opt::{Editor, simplify};

/// How many blocks a path may have, and how many instructions they may have together.
const MAX_BLOCKS: usize = 3;
const MAX_INSTS: usize = 8;
/// A threaded edge may decide another branch in the next round.
const MAX_ROUNDS: usize = 4;
/// How many values are copied in a function at most. Each may have to be carried all through it.
const MAX_VALUES: usize = 256;

struct Path {
    blocks: SmallVec<[Block; MAX_BLOCKS]>,
    /// The position of the edge that the last block takes. With none, the copy tests a comparison
    /// that the original got as a value.
    way: Option<usize>,
    values: usize,
}

pub(crate) fn thread(ed: &mut Editor) {
    let mut allowance = MAX_VALUES;
    for _ in 0..if copies::may_copy(ed) { MAX_ROUNDS } else { 0 } {
        let flow = ed.flow.clone();
        // All are found first, as the function is not whole while it is being copied.
        let mut paths = Vec::new();
        for &block in flow.blocks() {
            if ed.incoming(block).len() < 2 || ed.params(block).is_empty() || ed.is_cold(block) {
                continue;
            }
            // Outside loops a branch is seldom worth more code, so only a lone one is copied.
            let limit = if flow.order.depth(block) > 0 { MAX_INSTS } else { 1 };
            let is_small = copies::size(ed, block, limit).is_some();
            for &edge in if is_small { ed.incoming(block) } else { &[] } {
                if let Some(path) = follow(ed, edge, limit).filter(|path| path.values <= allowance)
                {
                    allowance -= path.values;
                    paths.push((edge, path));
                }
            }
        }
        if paths.is_empty() {
            return;
        }
        let (mut copies, first_copy) = (Copies::default(), ed.num_blocks());
        let starts = Vec::from_iter(paths.iter().map(|(_, path)| copy(ed, &mut copies, path)));
        for (&(edge, _), start) in paths.iter().zip(starts) {
            ed.redirect(edge, start);
        }
        copies.repair(ed);
        copies.release(ed);
        for block in (first_copy..ed.num_blocks()).map(Block::new) {
            simplify::forward_at_join(ed, block);
        }
    }
}

/// Returns the copy of the first block.
fn copy(ed: &mut Editor, copies: &mut Copies, path: &Path) -> Block {
    let (&last, others) = path.blocks.split_last().expect("it has a block");
    ed.fired("fold_threaded_edge", ed.terminator(last));
    let (mut next, _) = copies.copy(ed, last);
    if let Some(way) = path.way {
        ed.func.keep_edge(ed.edges(next)[way]);
    }
    for &block in others.iter().rev() {
        let (copy, _) = copies.copy(ed, block);
        ed.func.redirect(ed.edges(copy)[0], next);
        next = copy;
    }
    next
}

/// Follows jumps from the edge to a branch, and returns the path if it is worth a copy.
fn follow(ed: &Editor, first: Edge, limit: usize) -> Option<Path> {
    let (mut path, mut edge, mut insts) =
        (Path { blocks: <_>::default(), way: None, values: 0 }, first, 0);
    let mut edges = SmallVec::<[Edge; MAX_BLOCKS]>::new();
    let condition = loop {
        let block = ed.target(edge);
        if path.blocks.len() == MAX_BLOCKS
            || path.blocks.contains(&block)
            || block == ed.source(first)
        {
            return None;
        }
        let size = copies::size(ed, block, limit - insts)?;
        (insts, path.values) = (insts + size, path.values + size + ed.params(block).len());
        path.blocks.push(block);
        edges.push(edge);
        match ed.node(ed.terminator(block)) {
            Node::Jump => edge = ed.edges(block)[0],
            Node::Brif { x } => break x,
            _ => return None,
        }
    };
    let order = &ed.flow.order;
    let mut loops = path
        .blocks
        .iter()
        .filter_map(|&block| order.innermost(block).filter(|lp| lp.header == block));
    let Some(truth) = truth(ed, &edges, condition) else {
        let passed = passed(ed, &edges, condition)?;
        let is_fresh = matches!(ed.node(passed), Node::Icmp { .. } | Node::Fcmp { .. })
            && ed.block_of(passed) == ed.source(first)
            && ed.edges(ed.source(first)).len() == 1;
        return (is_fresh && insts == path.blocks.len() && loops.next().is_none()).then_some(path);
    };
    path.way = Some(usize::from(!truth));
    // A way past a header into its loop would give that a second entry.
    let goal = ed.target(ed.edges(*path.blocks.last()?)[path.way?]);
    loops.all(|lp| !order.contains(lp, goal)).then_some(path)
}

/// What a value at the end of the edges is before the first of them, unless it is computed on the way.
fn passed(ed: &Editor, edges: &[Edge], mut value: Value) -> Option<Value> {
    for &edge in edges.iter().rev() {
        if ed.block_of(value) == ed.target(edge) {
            value = ed.argument(edge, ed.as_param(value)?.1);
        }
    }
    Some(ed.resolve(value))
}

/// Whether the condition is not zero at the end of the edges, if that is certain.
fn truth(ed: &Editor, edges: &[Edge], condition: Value) -> Option<bool> {
    let constant = |value| ed.constant(passed(ed, edges, value)?);
    let Some(passed) = passed(ed, edges, condition) else {
        let Node::Icmp { cc, x, y } = ed.node(condition) else { return None };
        // Its operands are as they were where it stands, which may be before the last edge.
        let is_last = ed.block_of(condition) == ed.target(*edges.last()?);
        return (is_last && is_word(ed.ty(x))).then_some(cc.holds(constant(x)?, constant(y)?));
    };
    let source = ed.source(edges[0]);
    match (ed.constant(passed), ed.node(ed.terminator(source))) {
        (Some(value), _) => Some(value != 0),
        (_, Node::Brif { x }) if ed.resolve(x) == passed => Some(ed.edges(source)[0] == edges[0]),
        _ => None,
    }
}
