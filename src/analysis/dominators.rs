//! The dominator tree, by way of semidominators.
//!
//! Each block also has a link that leaps up the tree, laid out like the digits of a skew-binary
//! number. So a search along its ancestors takes logarithmic time, however deep the tree is.

use super::Graph;
use crate::ir::{Block, Entity};

pub(crate) struct Dominators {
    nodes: Vec<TreeNode>,
    /// The blocks that can be reached, each after all that it leads to but by a retreating edge.
    postorder: Vec<Block>,
}

#[derive(Clone, Copy)]
struct TreeNode {
    /// The entry's are itself.
    parent: Block,
    leap: Block,
    depth: u32,
    /// Its subtree is the blocks whose `first` is in this range. That is empty if it is unreachable.
    first: u32,
    size: u32,
    /// Counted from 1, in the order in which the search came upon the blocks, and left them.
    entered: u32,
    left: u32,
}

/// What the search for semidominators knows of a block. Blocks are named by when they were entered.
#[derive(Clone, Copy)]
struct Visit {
    block: Block,
    parent: u32,
    /// A block further up the search tree, and the least semidominator from here to just below it.
    above: u32,
    least: u32,
    semi: u32,
}

impl Dominators {
    pub fn new(graph: &impl Graph) -> Self {
        let entry = Block::new(0);
        let unreached = TreeNode {
            parent: entry,
            leap: entry,
            depth: 0,
            first: !0,
            size: 0,
            entered: 0,
            left: 0,
        };
        let count = graph.num_blocks();
        let mut this = Self { nodes: vec![unreached; count], postorder: Vec::with_capacity(count) };
        let mut visits = this.search(graph);
        this.find_semidominators(graph, &mut visits);

        // The immediate dominator is the nearest dominator of the parent that is no later than the
        // semidominator.
        for visit in &visits[2..] {
            let parent = visits[visit.parent as usize].block;
            let parent = this.climb(parent, |node| node.entered <= visit.semi);
            let up = *this.node(parent);
            let (near, far) = (*this.node(up.leap), *this.node(this.node(up.leap).leap));
            let is_even = up.depth - near.depth == near.depth - far.depth;
            let node = &mut this.nodes[visit.block.index()];
            (node.parent, node.depth) = (parent, up.depth + 1);
            node.leap = if is_even { near.leap } else { parent };
        }
        // Each block takes the part of its parent's range that is free when its own is complete.
        for visit in visits[2..].iter().rev() {
            let TreeNode { parent, size, .. } = *this.node(visit.block);
            this.nodes[visit.block.index()].first = this.node(parent).size;
            this.nodes[parent.index()].size += size;
        }
        this.nodes[0].first = 0;
        for visit in &visits[2..] {
            this.nodes[visit.block.index()].first += this.node(this.node(visit.block).parent).first;
        }
        this
    }

    /// Depth first. The first visit stands for nothing.
    fn search(&mut self, graph: &impl Graph) -> Vec<Visit> {
        let visit =
            |block, parent, own| Visit { block, parent, above: parent, least: own, semi: own };
        let mut visits = Vec::with_capacity(self.nodes.len() + 1);
        visits.extend([visit(Block::new(0), 0, 0), visit(Block::new(0), 0, 1)]);
        (self.nodes[0].entered, self.nodes[0].size) = (1, 1);
        // Until a block is left, its `left` counts the edges that have been followed.
        let mut current = 1;
        while current > 0 {
            let block = visits[current as usize].block;
            let node = &mut self.nodes[block.index()];
            node.left += 1;
            match graph.successor(block, node.left as usize - 1) {
                Some(next) if self.node(next).entered == 0 => {
                    let number = visits.len() as u32;
                    visits.push(visit(next, std::mem::replace(&mut current, number), number));
                    let node = &mut self.nodes[next.index()];
                    (node.entered, node.size) = (number, 1);
                }
                Some(_) => {}
                None => {
                    self.postorder.push(block);
                    self.nodes[block.index()].left = self.postorder.len() as u32;
                    current = visits[current as usize].parent;
                }
            }
        }
        visits
    }

    fn find_semidominators(&self, graph: &impl Graph, visits: &mut [Visit]) {
        let mut path = Vec::new();
        for own in (2..visits.len()).rev() {
            let mut semi = visits[own].parent;
            for pred in graph.predecessors(visits[own].block) {
                let from = self.node(pred).entered as usize;
                // Shortens the way from a later block to the first that is no later than this one.
                let mut top = from;
                while top > own && visits[top].above as usize > own {
                    path.push(top);
                    top = visits[top].above as usize;
                }
                while let Some(below) = path.pop() {
                    visits[below].least = visits[below].least.min(visits[top].least);
                    visits[below].above = visits[top].above;
                    top = below;
                }
                if from > 0 {
                    semi = semi.min(visits[from].least);
                }
            }
            (visits[own].semi, visits[own].least) = (semi, semi);
        }
    }

    #[inline]
    fn node(&self, block: Block) -> &TreeNode {
        &self.nodes[block.index()]
    }

    /// The nearest of the block and its ancestors of which `holds`, which then holds of all above.
    #[inline]
    fn climb(&self, mut block: Block, holds: impl Fn(&TreeNode) -> bool) -> Block {
        while !holds(self.node(block)) {
            let TreeNode { parent, leap, .. } = *self.node(block);
            block = if holds(self.node(leap)) { parent } else { leap };
        }
        block
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.node(block).entered > 0
    }

    /// A block dominates itself.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.node(b).first.wrapping_sub(self.node(a).first) < self.node(a).size
    }

    /// The immediate dominator.
    pub fn parent(&self, block: Block) -> Option<Block> {
        (block.index() > 0).then(|| self.node(block).parent)
    }

    /// The nearest block that dominates both.
    #[inline]
    pub fn common(&self, a: Block, b: Block) -> Block {
        let first = self.node(b).first;
        self.climb(a, |node| first.wrapping_sub(node.first) < node.size)
    }

    pub fn postorder(&self) -> &[Block] {
        &self.postorder
    }

    /// Whether such an edge closes a cycle. It is a back edge if its target also dominates.
    #[inline]
    pub fn retreats(&self, from: Block, to: Block) -> bool {
        self.node(to).left >= self.node(from).left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Graph for Vec<Vec<usize>> {
        fn num_blocks(&self) -> usize {
            self.len()
        }

        fn successor(&self, block: Block, position: usize) -> Option<Block> {
            self[block.index()].get(position).copied().map(Block::new)
        }

        fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
            (0..self.len()).filter(move |&from| self[from].contains(&block.index())).map(Block::new)
        }
    }

    fn reached_without(graph: &[Vec<usize>], removed: usize) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; graph.len()], vec![0]);
        while let Some(block) = pending.pop() {
            if block != removed && !std::mem::replace(&mut reached[block], true) {
                pending.extend(&graph[block]);
            }
        }
        reached
    }

    #[test]
    fn a_block_dominates_what_cannot_be_reached_without_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let count = random.usize(2..24);
            let mut edges = |_| (0..random.usize(0..4)).map(|_| random.usize(1..count)).collect();
            let graph: Vec<Vec<_>> = (0..count).map(&mut edges).collect();
            let (tree, reached) = (Dominators::new(&graph), reached_without(&graph, count));
            let blocks = || (0..count).filter(|&block| reached[block]).map(Block::new);
            assert!((0..count).all(|it| tree.is_reachable(Block::new(it)) == reached[it]));
            for a in blocks() {
                let still = reached_without(&graph, a.index());
                for b in blocks() {
                    assert_eq!(tree.dominates(a, b), !still[b.index()], "{a:?} {b:?} {graph:?}");
                    let both = |c| tree.dominates(c, a) && tree.dominates(c, b);
                    assert!(blocks().all(|c| both(c) == tree.dominates(c, tree.common(a, b))));
                }
            }
        }
    }
}
