//! Joins each block parameter with its arguments where their lives do not overlap. The variables of
//! a web share one spill slot and aim for one register, so passing one on costs nothing.

use regalloc2::{Block, Function};

use super::liveness::{Liveness, var};
use super::{Mention, Problem, Var};

/// Webs whose lives have more pieces than this between them are not joined.
const MAX_PIECES: u32 = 512;

pub(super) struct Webs {
    leaders: Vec<Var>,
    /// For a leader, the register that its web had last.
    homes: Vec<Option<u8>>,
}

impl Webs {
    pub fn new(func: &Problem, frequencies: &[f32], live: &Liveness) -> Self {
        let vars = func.num_vregs();
        let mut webs = Self { leaders: (0..vars as Var).collect(), homes: vec![None; vars] };
        let mut pairs = Vec::with_capacity(2 * func.num_blocks());
        for block in (0..func.num_blocks()).map(Block::new) {
            if let &[succ] = func.block_succs(block) {
                let passed = func.block_params(succ).iter().zip(func.args(block));
                pairs.extend(
                    passed.map(|(&param, &arg)| (frequencies[block.index()], var(param), var(arg))),
                );
            }
        }
        if live.most_kept.is_some() {
            let is_exiled = |var: Var| live.vars[var as usize].is_exiled;
            pairs.retain(|&(_, param, arg)| !is_exiled(param) && !is_exiled(arg));
        }
        if pairs.is_empty() {
            return webs;
        }
        pairs.sort_by_key(|&(frequency, ..)| std::cmp::Reverse(frequency.to_bits()));

        let mut is_passed = vec![false; vars];
        for &(_, param, arg) in &pairs {
            (is_passed[param as usize], is_passed[arg as usize]) = (true, true);
        }
        let mut lives = Lives::new(vars);
        lives.measure(func, frequencies, live, &is_passed);
        for (_, param, arg) in pairs {
            let (a, b) = (webs.find(param), webs.find(arg));
            if a != b && lives.unite(a, b) {
                webs.leaders[b as usize] = a;
            }
        }
        for var in 0..vars as Var {
            webs.leaders[var as usize] = webs.find(var);
        }
        webs
    }

    fn find(&mut self, mut var: Var) -> Var {
        while self.leaders[var as usize] != var {
            self.leaders[var as usize] = self.leaders[self.leaders[var as usize] as usize];
            var = self.leaders[var as usize];
        }
        var
    }

    #[inline]
    pub fn leader(&self, var: Var) -> Var {
        self.leaders[var as usize]
    }

    #[inline]
    pub fn home(&self, var: Var) -> Option<usize> {
        self.homes[self.leader(var) as usize].map(usize::from)
    }

    #[inline]
    pub fn set_home(&mut self, var: Var, place: usize) {
        self.homes[self.leaders[var as usize] as usize] = Some(place as u8);
    }
}

/// The lives of the variables that are parameters or arguments, each a list of pieces in order.
struct Lives {
    lives: Vec<Life>,
    /// The first stands for none, and starts after all others.
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Default)]
struct Life {
    first: u32,
    len: u32,
}

/// A half-open interval. An instruction reads at twice its index, and writes just after.
#[derive(Clone, Copy)]
struct Piece {
    start: u32,
    end: u32,
    next: u32,
}

impl Lives {
    fn new(vars: usize) -> Self {
        let mut pieces = Vec::with_capacity(vars);
        pieces.push(Piece { start: u32::MAX, end: u32::MAX, next: 0 });
        Self { lives: vec![Life::default(); vars], pieces }
    }

    fn measure(
        &mut self,
        func: &Problem,
        frequencies: &[f32],
        live: &Liveness,
        is_passed: &[bool],
    ) {
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            let insts = func.block_insns(block);
            let (start, end) = (2 * insts.first().raw_u32(), 2 * insts.last().raw_u32() + 2);
            live.live_out(func, frequencies, block, |var, _| {
                if is_passed[var as usize] {
                    self.extend(var, start, end);
                }
            });
            let mut write = end + 1;
            for &inst in func.insts_of(block).iter().rev() {
                write -= 2;
                for &Mention { var, role } in func.mentions_of(inst) {
                    match is_passed[var as usize] {
                        true if role.is_read() => _ = self.extend(var, start, write),
                        true => self.extend(var, write, write + 1).start = write,
                        false => {}
                    }
                }
            }
        }
    }

    /// Adds an interval that ends no later than any before it. Returns the piece that has it.
    #[inline(always)]
    fn extend(&mut self, var: Var, start: u32, end: u32) -> &mut Piece {
        let life = &mut self.lives[var as usize];
        if self.pieces[life.first as usize].start > end {
            self.pieces.push(Piece { start, end, next: life.first });
            *life = Life { first: self.pieces.len() as u32 - 1, len: life.len + 1 };
        }
        let piece = &mut self.pieces[life.first as usize];
        piece.start = piece.start.min(start);
        piece
    }

    /// Gives the life of `b` to `a`, unless they overlap.
    fn unite(&mut self, a: Var, b: Var) -> bool {
        let (ours, theirs) = (self.lives[a as usize], self.lives[b as usize]);
        if ours.len + theirs.len > MAX_PIECES || self.overlap(ours.first, theirs.first) {
            return false;
        }
        let (pieces, mut x, mut y) = (&mut self.pieces[..], ours.first, theirs.first);
        let (mut last, mut len) = (0, 0);
        while x != 0 || y != 0 {
            if pieces[y as usize].start < pieces[x as usize].start {
                std::mem::swap(&mut x, &mut y);
            }
            let piece = pieces[x as usize];
            if pieces[last].end == piece.start {
                pieces[last].end = piece.end;
            } else {
                pieces[last].next = x;
                (last, len) = (x as usize, len + 1);
            }
            x = piece.next;
        }
        pieces[last].next = 0;
        self.lives[a as usize] = Life { first: pieces[0].next, len };
        true
    }

    fn overlap(&self, mut x: u32, mut y: u32) -> bool {
        while x != 0 && y != 0 {
            match (self.pieces[x as usize], self.pieces[y as usize]) {
                (p, q) if p.end <= q.start => x = p.next,
                (p, q) if q.end <= p.start => y = q.next,
                _ => return true,
            }
        }
        false
    }
}
