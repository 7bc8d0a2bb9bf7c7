//! What a loop does besides computing: its accesses to memory, and the tests that may end it.

use smallvec::SmallVec;

use super::affine::Affines;
use super::limits::Limit;
use super::{Decline, Verdict};
use crate::analysis::Loop;
use crate::ir::types::{F32, F64};
use crate::ir::{Access, Block, Edge, Extension, Inst, Node, Opcode, Type, Value, is_word};
use crate::opt::loops::SimpleLoop;
use crate::opt::{Editor, cell};

const MAX_BLOCKS: usize = 12;
const MAX_INSTS: usize = 160;
const MAX_PARAMS: usize = 12;
const MAX_ACCESSES: usize = 24;
/// The offsets of a vector loop's accesses are added to those of the scalar one's.
const MAX_OFFSET: u32 = 1 << 30;

pub(super) struct Body {
    pub simple: SimpleLoop,
    pub affines: Affines,
    /// In order.
    pub streams: Vec<Stream>,
    /// 1 if the streams go up through memory, and -1 if they go down.
    pub direction: i64,
    pub stages: Vec<Stage>,
    /// The values that rest on an extend whose operand has a limit.
    extended: Vec<Value>,
}

/// An access that every trip makes, to the next element or, if it `is_fixed`, to the same.
pub(super) struct Stream {
    pub inst: Inst,
    pub access: Access,
    pub is_store: bool,
    pub is_fixed: bool,
    /// For a store that each way into a block makes by itself: those ways, and what each writes.
    pub ways: SmallVec<[(Edge, Value); 2]>,
}

/// What can be worked out before the loop, once the earlier stages have found that the first trip
/// gets so far.
#[derive(Default)]
pub(super) struct Stage {
    pub loads: SmallVec<[Inst; 2]>,
    pub limits: SmallVec<[Limit; 4]>,
}

/// Whether a vector can have lanes of the type.
pub(super) fn is_lane(ty: Type) -> bool {
    is_word(ty) || ty == F32 || ty == F64
}

impl Body {
    pub fn of(ed: &mut Editor, lp: &Loop, simple: SimpleLoop) -> Verdict<Self> {
        check_effects(ed, lp)?;
        let (affines, stages) = (Affines::new(ed, simple), vec![Stage::default()]);
        let mut body = Self {
            simple,
            affines,
            streams: Vec::new(),
            direction: 0,
            stages,
            extended: Vec::new(),
        };
        // The stores that only some trips have made so far.
        let mut pending = Vec::new();
        for &block in &lp.own_blocks {
            let is_certain = simple.runs_every_trip(ed, ed.terminator(block));
            if is_certain && !pending.is_empty() {
                body.join_stores(ed, block, &std::mem::take(&mut pending))?;
            }
            for inst in SmallVec::<[Inst; 32]>::from_iter(ed.insts(block)) {
                match ed.node(inst) {
                    Node::Store { .. } if !is_certain => pending.push(inst),
                    Node::Load { .. } | Node::Store { .. } if is_certain => {
                        body.access(ed, inst)?
                    }
                    Node::Load { .. } => {
                        return Err(Decline(
                            inst,
                            "only some trips load this; load it before the branch",
                        ));
                    }
                    Node::CondTrap { op, x, .. } => body.test(ed, inst, x, op == Opcode::Trapz)?,
                    Node::Brif { x } => {
                        let stays =
                            |at: usize| ed.flow.order.contains(lp, ed.target(ed.edges(block)[at]));
                        if let (if_true, true) = (stays(0), stays(0) != stays(1)) {
                            body.test(ed, inst, x, if_true)?;
                        }
                    }
                    _ if ed.is_pure(inst) => body.affines.learn(ed, inst),
                    _ => {}
                }
            }
        }
        let limits = body.stages.iter().flat_map(|stage| &stage.limits);
        if !limits.into_iter().any(|limit| matches!(limit, Limit::Reaches { .. })) {
            return Err(Decline(ed.terminator(lp.header), "no counter ends it"));
        }
        body.direction |= 1;
        body.sort_limits(ed);
        Ok(body)
    }

    /// The indices of the streams that are stores.
    pub fn stores(&self) -> impl Iterator<Item = usize> {
        (0..self.streams.len()).filter(|&at| self.streams[at].is_store)
    }

    /// The parameters of the header that are no counters, with their positions.
    pub fn carried(&self, ed: &Editor) -> impl Iterator<Item = (usize, Value)> {
        let params = ed.params(self.simple.header).iter().copied().enumerate();
        params.filter(|&(_, param)| self.affines.get(ed, param).is_none())
    }

    pub fn limits(&self) -> impl Iterator<Item = Limit> {
        self.stages.iter().flat_map(|stage| stage.limits.iter().copied())
    }

    fn access(&mut self, ed: &Editor, inst: Inst) -> Verdict<()> {
        let decline = |why| Decline(inst, why);
        let access = cell::plain_access(ed, inst).filter(|access| is_lane(access.ty));
        let access = access.filter(|access| access.offset.unsigned_abs() <= MAX_OFFSET);
        let access = access.ok_or(decline("no vector has lanes for this access"))?;
        let step = self.affines.get(ed, access.addr).map(|it| it.step);
        let step = step.ok_or(decline("this address does not follow a counter"))?;
        let (is_store, size) = (ed.opcode(inst) == Opcode::Store, i64::from(access.ty.bytes()));
        if step == 0 && is_store {
            return Err(decline("every trip stores to this address; store once, after the loop"));
        } else if step == 0 && self.stores().next().is_some() && !ed.is_pure(inst) {
            return Err(decline(
                "a store comes before this load of a fixed address; load it first",
            ));
        } else if step != 0 && step != size && step != -size {
            return Err(decline("this access skips elements; give each field an array of its own"));
        } else if step * self.direction < 0 {
            return Err(decline("its accesses move in both directions"));
        } else if self.streams.len() == MAX_ACCESSES {
            return Err(decline("it has too many accesses; split it"));
        }
        self.rely_on(ed, access.addr);
        if step == 0 {
            // That it cannot fault may rest on the tests before it, and its address on the limits.
            if !self.stage().limits.is_empty() {
                self.stages.push(Stage::default());
            }
            self.stage().loads.push(inst);
            self.affines.fix(inst);
        } else {
            self.direction = step.signum();
        }
        let ways = SmallVec::new();
        self.streams.push(Stream { inst, access, is_store, is_fixed: step == 0, ways });
        Ok(())
    }

    /// Takes one store on each way into the block, all to the same bytes, for one store.
    fn join_stores(&mut self, ed: &Editor, join: Block, stores: &[Inst]) -> Verdict<()> {
        let bytes = |store| {
            let access = cell::plain_access(ed, store)?;
            let step = self.affines.get(ed, access.addr)?.step;
            Some((ed.resolve(access.addr), step, access.offset, access.ty, access.flags.region))
        };
        let way = |&edge: &Edge| {
            let store = stores.iter().find(|&&store| ed.block_of(store) == ed.source(edge))?;
            let is_alike = bytes(*store).is_some() && bytes(*store) == bytes(stores[0]);
            (is_alike && ed.edges(ed.source(edge)).len() == 1).then(|| (edge, ed.args(*store)[0]))
        };
        let ways = ed.incoming(join).iter().map(way).collect::<Option<SmallVec<_>>>();
        let why = "only some trips store here; store on every trip, what a select chooses";
        let ways = ways.filter(|ways| ways.len() == stores.len()).ok_or(Decline(stores[0], why))?;
        self.access(ed, stores[0])?;
        self.streams.last_mut().expect("it was just added").ways = ways;
        Ok(())
    }

    /// The loop goes on only if the condition has this truth.
    fn test(&mut self, ed: &mut Editor, at: Inst, condition: Value, truth: bool) -> Verdict<()> {
        if !self.simple.runs_every_trip(ed, at) {
            return Err(Decline(at, "only some trips make this test; make it before the branch"));
        }
        let why = "this test is not of a counter against what stays the same";
        let limits = Limit::of_test(ed, &self.affines, condition, truth).ok_or(Decline(at, why))?;
        for limit in limits {
            self.stage().limits.push(limit);
            limit.operands().for_each(|operand| self.rely_on(ed, operand));
        }
        Ok(())
    }

    /// Limits the trips to those on which the value moves as its step says.
    fn rely_on(&mut self, ed: &Editor, value: Value) {
        let known = self.extended.len();
        self.affines.find_extended(ed, value, &mut self.extended);
        for at in known..self.extended.len() {
            if let Node::Unary { op: op @ (Opcode::Uextend | Opcode::Sextend), x } =
                ed.node(self.extended[at])
                && let Some(step) = self.affines.get(ed, x).map(|it| it.step).filter(|&it| it != 0)
            {
                let (x, ext) = (ed.resolve(x), Extension::of(op));
                let confines = ext == Extension::Zero && ed.settings.confines_heap;
                self.stage().limits.push(Limit::Wraps { x, step, ext, confines });
            }
        }
    }

    /// Drops the limits that others imply, and gives the first a stage of its own, so that a loop of few
    /// trips gets to them soon.
    fn sort_limits(&mut self, ed: &Editor) {
        let all = Vec::from_iter(self.limits());
        for stage in &mut self.stages {
            stage.limits.retain(|limit| !all.iter().any(|other| other.implies(*limit)));
        }
        let first = &mut self.stages[0];
        let is_varied = |limit: &&Limit| {
            limit.operands().any(|x| self.affines.get(ed, x).is_none_or(|it| it.first.is_none()))
        };
        let is_plain = |limit: &Limit| {
            matches!(limit, Limit::Reaches { .. })
                && limit
                    .operands()
                    .all(|x| self.affines.get(ed, x).is_some_and(|it| !it.is_extended))
        };
        if first.limits.iter().filter(is_varied).count() > 1 && is_plain(&first.limits[0]) {
            let limits = first.limits.drain(1..).collect();
            self.stages.insert(1, Stage { limits, ..Stage::default() });
        }
    }

    fn stage(&mut self) -> &mut Stage {
        self.stages.last_mut().expect("there is one from the start")
    }
}

/// Most loops fail here, before anything is spent on them.
fn check_effects(ed: &Editor, lp: &Loop) -> Verdict<()> {
    use Opcode::{Brif, Jump, Load, Store, Trapnz, Trapz};
    let too_long = || Decline(ed.terminator(lp.header), "it is too long; split it");
    let many_params = |&block: &Block| ed.params(block).len() > MAX_PARAMS;
    if lp.own_blocks.len() > MAX_BLOCKS || lp.own_blocks.iter().any(many_params) {
        return Err(too_long());
    }
    for (count, inst) in lp.own_blocks.iter().flat_map(|&block| ed.insts(block)).enumerate() {
        let why = match ed.opcode(inst) {
            _ if count == MAX_INSTS => return Err(too_long()),
            Load | Store if ed.node(inst).access().is_some_and(|it| it.flags.notrap()) => continue,
            Load | Store => "this access may trap; check its bounds, and mark it notrap",
            Jump | Brif | Trapz | Trapnz => continue,
            _ if !ed.has_effect(inst) => continue,
            op if op.is_call() => "it makes a call; inline that",
            _ => "this instruction may trap, or has another effect",
        };
        return Err(Decline(inst, why));
    }
    Ok(())
}
