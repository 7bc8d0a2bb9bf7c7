//! Joins each block parameter with its arguments where their lives do not overlap. The variables of
//! a web share one spill slot and aim for one register, so passing one on costs nothing.

use regalloc2::{Block, Function, OperandKind};
use smallvec::SmallVec;

use super::Var;
use super::liveness::{Liveness, var};

/// Webs whose lives have more pieces than this between them are not joined.
const MAX_PIECES: usize = 512;

/// Half-open intervals, last first. An instruction reads at twice its index, and writes just after.
type Life = SmallVec<[(u32, u32); 4]>;

pub(super) struct Webs {
    leaders: Vec<Var>,
    /// For a leader, the register that its web had last.
    homes: Vec<Option<u8>>,
}

impl Webs {
    pub fn new<F: Function>(func: &F, frequencies: &[f32], live: &Liveness) -> Self {
        let vars = func.num_vregs();
        let mut webs = Self { leaders: (0..vars as Var).collect(), homes: vec![None; vars] };
        let mut pairs = Vec::with_capacity(2 * func.num_blocks());
        for block in (0..func.num_blocks()).map(Block::new) {
            if let &[succ] = func.block_succs(block) {
                let args = func.branch_blockparams(block, func.block_insns(block).last(), 0);
                let passed = func.block_params(succ).iter().zip(args);
                pairs.extend(
                    passed.map(|(&param, &arg)| (frequencies[block.index()], var(param), var(arg))),
                );
            }
        }
        if pairs.is_empty() {
            return webs;
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut lives = Lives::new(vars, pairs.iter().flat_map(|&(_, param, arg)| [param, arg]));
        lives.measure(func, frequencies, live);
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

    pub fn leader(&self, var: Var) -> Var {
        self.leaders[var as usize]
    }

    pub fn home(&self, var: Var) -> Option<usize> {
        self.homes[self.leader(var) as usize].map(usize::from)
    }

    pub fn set_home(&mut self, var: Var, place: usize) {
        self.homes[self.leaders[var as usize] as usize] = Some(place as u8);
    }
}

/// The lives of the variables that are parameters or arguments.
struct Lives {
    /// For each variable, an index into `lives`, or 0.
    index: Vec<u32>,
    lives: Vec<Life>,
}

impl Lives {
    fn new(vars: usize, passed: impl Iterator<Item = Var>) -> Self {
        let mut this = Self { index: vec![0; vars], lives: Vec::with_capacity(32) };
        this.lives.push(Life::new());
        for var in passed {
            if this.index[var as usize] == 0 {
                this.index[var as usize] = this.lives.len() as u32;
                this.lives.push(Life::new());
            }
        }
        this
    }

    fn measure<F: Function>(&mut self, func: &F, frequencies: &[f32], live: &Liveness) {
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            let insts = func.block_insns(block);
            let (start, end) = (2 * insts.first().raw_u32(), 2 * insts.last().raw_u32() + 2);
            live.live_out(func, frequencies, block, |var, _| self.extend(var, start, end));
            for inst in insts.iter().rev() {
                let write = 2 * inst.raw_u32() + 1;
                for operand in func.inst_operands(inst) {
                    let var = var(operand.vreg());
                    if operand.kind() == OperandKind::Use {
                        self.extend(var, start, write);
                    } else if self.index[var as usize] != 0 {
                        self.extend(var, write, write + 1);
                        let life = &mut self.lives[self.index[var as usize] as usize];
                        life.last_mut().expect("it was just extended").0 = write;
                    }
                }
            }
        }
    }

    fn extend(&mut self, var: Var, start: u32, end: u32) {
        let index = self.index[var as usize] as usize;
        match self.lives[index].last_mut() {
            _ if index == 0 => {}
            Some(last) if last.0 <= end => last.0 = last.0.min(start),
            _ => self.lives[index].push((start, end)),
        }
    }

    /// Gives the life of `b` to `a`, unless they overlap.
    fn unite(&mut self, a: Var, b: Var) -> bool {
        let (a, b) = (self.index[a as usize] as usize, self.index[b as usize] as usize);
        let (mut x, mut y) = (&self.lives[a][..], &self.lives[b][..]);
        if x.len() + y.len() > MAX_PIECES {
            return false;
        }
        let mut united = Life::new();
        while !x.is_empty() || !y.is_empty() {
            if x.first() < y.first() {
                std::mem::swap(&mut x, &mut y);
            }
            let piece = x[0];
            x = &x[1..];
            match united.last_mut() {
                Some(later) if later.0 < piece.1 => return false,
                Some(later) if later.0 == piece.1 => later.0 = piece.0,
                _ => united.push(piece),
            }
        }
        (self.lives[a], self.lives[b]) = (united, Life::new());
        true
    }
}
