//! A function's storage, and the questions that can be put to it.
//!
//! A replaced value becomes an alias of its replacement. Every question looks through aliases, but
//! the operands inside a [`Node`] may still be such, and must be resolved before they are compared.

use hashbrown::HashTable;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::visit_operands;
use super::{
    ArgumentPurpose, Block, Bytes, Callee, Constant, Edge, Entity, Extension, Inst, List, Node,
    Opcode, Origin, Pool, Pooled, SigRef, Signature, Site, Symbol, Type, Value, ValueLabel,
};
use crate::report::Log;

#[derive(Default)]
pub(crate) struct Function {
    pub signature: Signature,
    pub signatures: Vec<Signature>,
    pub callees: Vec<Callee>,
    pub sites: Vec<Site>,
    pub symbols: Vec<Symbol>,
    pub slots: Vec<Slot>,
    pub stack_limit: Option<StackLimit>,
    /// The source location of each [`Origin`], as far as any has one.
    pub sources: Vec<SourceLoc>,
    /// Whether some call has debug tags.
    pub has_tagged_calls: bool,
    /// The source variables that each value is assigned to where it is defined, if the front end
    /// tracks any.
    pub labels: Option<FxHashMap<Value, SmallVec<[ValueLabel; 2]>>>,
    /// What has been done to it.
    pub log: Log,

    pub(super) entries: Vec<Entry>,
    pub(super) standings: Vec<Standing>,
    pub(super) blocks: Vec<BlockData>,
    pub(super) edges: Vec<EdgeData>,
    /// The parameters of blocks and the arguments of edges.
    pub(super) passed: Pool<Value>,
    /// The edges out of blocks and into them.
    pub(super) adjacent: Pool<Edge>,
    pub(super) lists: Vec<Value>,
    /// For each `br_table`, the position among its block's edges of each entry, then the default's.
    pub(super) tables: FxHashMap<Inst, Box<[u32]>>,
    pub(super) numbers: HashTable<Value>,
    pub(super) pool: Vec<Bytes>,
    pub(super) pooled: FxHashMap<Bytes, Constant>,
    /// How many instructions have each opcode.
    pub(super) counts: Counts,
    pub(super) has_vectors: bool,
    /// Whether the vectorizer has made values of 256 bits.
    pub has_doubles: bool,
    pub(super) has_i128: bool,
    /// Whether some operand may be an alias.
    pub(super) has_aliases: bool,
}

/// A number that only the front end understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceLoc(pub u32);

impl Default for SourceLoc {
    /// The lack of one.
    fn default() -> Self {
        Self(u32::MAX)
    }
}

impl SourceLoc {
    pub fn is_default(self) -> bool {
        self == Self::default()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub size: u32,
    pub align_shift: u8,
    /// Whether a key or a debug tag may let the embedder find its bytes.
    pub is_named: bool,
    /// Whether values have taken its place, so that it needs no room.
    pub is_gone: bool,
}

/// The lowest address that the function's frame may have.
#[derive(Clone, Debug)]
pub(crate) struct StackLimit {
    /// The offsets of the loads that lead from `vmctx` to it, in order.
    pub loads: SmallVec<[i32; 2]>,
    /// What to jump to in place of a trap, with the registers and the stack as they were on entry.
    pub handler: Option<super::Name>,
}

/// What a value is: all that a rule reads.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub node: Node,
    pub uses: u32,
    pub ty: Type,
    pub marks: Marks,
}

/// Where a value is: all that a walk over the function reads.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    /// A constant counts as defined in the entry block.
    pub block: Block,
    pub previous: Option<Inst>,
    pub next: Option<Inst>,
    /// Ascends along the block, from 1. It is 0 for what is no instruction.
    pub rank: u32,
    pub origin: Origin,
    pub op: Opcode,
    pub has_effect: bool,
    pub is_live: bool,
    /// How many results it has, up to 255.
    pub results: u8,
}

#[derive(Default)]
pub(super) struct BlockData {
    pub first: Option<Inst>,
    pub last: Option<Inst>,
    pub params: Pooled,
    pub edges: Pooled,
    pub incoming: Pooled,
    pub is_cold: bool,
}

#[derive(Clone, Copy)]
pub(super) struct EdgeData {
    pub from: Block,
    pub to: Block,
    /// Where it stands among the incoming edges of its target.
    pub arrival: u32,
    pub args: Pooled,
}

pub(super) struct Counts(pub [u32; Opcode::ALL.len()]);

impl Default for Counts {
    fn default() -> Self {
        Self([0; _])
    }
}

/// What is known of an instruction beyond its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks(u8);

impl Marks {
    /// The front end's promises that it does not wrap. They hold where it stands.
    pub const NO_SIGNED_WRAP: Self = Self(1);
    pub const NO_UNSIGNED_WRAP: Self = Self(2);
    pub const HINTS: Self = Self(3);
    /// An extend whose added bits nobody reads.
    pub const UNREAD_UPPER_BITS: Self = Self(4);
    /// A division that is never by zero, and one that is never of the least integer by -1.
    pub const NONZERO_DIVISOR: Self = Self(8);
    pub const QUOTIENT_FITS: Self = Self(16);
    /// It stands in for an equal instruction that another block had.
    pub const SHARED: Self = Self(32);

    /// The promise that an operation does not wrap in this sense.
    pub fn no_wrap(ext: Extension) -> Self {
        match ext {
            Extension::None => Self(0),
            Extension::Zero => Self::NO_UNSIGNED_WRAP,
            Extension::Sign => Self::NO_SIGNED_WRAP,
        }
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl Function {
    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.signatures.clear();
        self.callees.clear();
        self.sites.clear();
        self.symbols.clear();
        self.slots.clear();
        self.sources.clear();
        self.entries.clear();
        self.standings.clear();
        self.blocks.clear();
        self.edges.clear();
        self.passed.clear();
        self.adjacent.clear();
        self.lists.clear();
        self.tables.clear();
        self.numbers.clear();
        self.pool.clear();
        self.pooled.clear();
        (self.stack_limit, self.labels, self.counts, self.has_doubles) = Default::default();
        (self.has_vectors, self.has_i128, self.has_aliases, self.has_tagged_calls) =
            Default::default();
    }

    /// Whether any stack slot is left.
    pub fn has_slots(&self) -> bool {
        self.slots.iter().any(|slot| !slot.is_gone)
    }

    pub fn num_values(&self) -> usize {
        self.entries.len()
    }

    pub fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    pub fn entry_block(&self) -> Block {
        Block::new(0)
    }

    #[inline]
    pub fn resolve(&self, value: Value) -> Value {
        match self.entries[value.index()].node {
            Node::Alias { to } => self.follow(to),
            _ => value,
        }
    }

    /// Few values are aliases, and every question checks for one, so this is kept out of their code.
    #[cold]
    #[inline(never)]
    fn follow(&self, mut value: Value) -> Value {
        while let Node::Alias { to } = self.entries[value.index()].node {
            value = to;
        }
        value
    }

    #[inline]
    fn entry(&self, value: Value) -> &Entry {
        match &self.entries[value.index()] {
            &Entry { node: Node::Alias { to }, .. } => self.entry_behind(to),
            entry => entry,
        }
    }

    #[cold]
    #[inline(never)]
    fn entry_behind(&self, to: Value) -> &Entry {
        &self.entries[self.follow(to).index()]
    }

    #[inline]
    pub(super) fn standing(&self, value: Value) -> &Standing {
        &self.standings[value.index()]
    }

    /// Only what is not live can be an alias.
    #[inline(always)]
    fn resolved_standing(&self, value: Value) -> &Standing {
        let standing = self.standing(value);
        if standing.is_live { standing } else { self.standing_behind(value) }
    }

    #[cold]
    #[inline(never)]
    fn standing_behind(&self, value: Value) -> &Standing {
        self.standing(self.follow(value))
    }

    /// The definition of a value.
    #[inline]
    pub fn node(&self, value: Value) -> Node {
        self.entry(value).node
    }

    /// Rules ask this all the time, and copying a whole node from a reference is much quicker than
    /// choosing it field by field.
    #[inline]
    pub fn node_if(&self, value: Value, is_shown: bool) -> &Node {
        if is_shown { &self.entry(value).node } else { &Node::Opaque }
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.entries[value.index()].ty
    }

    #[inline]
    pub fn marks(&self, value: Value) -> Marks {
        self.entry(value).marks
    }

    /// The number, if the value is an integer constant.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<i64> {
        match self.entry(value).node {
            Node::Int { value } => Some(value),
            _ => None,
        }
    }

    /// Whether the value is an integer constant, or a float of up to 64 bits.
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.entry(value).node, Node::Int { .. } | Node::Float { .. })
    }

    /// Whether the value is a constant that stands in no block.
    #[inline]
    pub fn is_interned(&self, value: Value) -> bool {
        let standing = self.resolved_standing(value);
        standing.rank == 0 && standing.op != Opcode::Nop && standing.is_live
    }

    pub fn bytes(&self, constant: Constant) -> Bytes {
        self.pool[constant.index()]
    }

    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.entry(value).uses
    }

    /// The instruction that defines the value, unless it is a parameter or an interned constant.
    #[inline]
    pub fn inst_of(&self, value: Value) -> Option<Inst> {
        let value = self.resolve(value);
        match self.entries[value.index()].node {
            Node::Result { of } => Some(of),
            _ => (self.standing(value).rank > 0).then_some(value),
        }
    }

    /// The block and the position of a parameter.
    #[inline(always)]
    pub fn as_param(&self, value: Value) -> Option<(Block, usize)> {
        let value = self.resolve(value);
        match self.entries[value.index()].node {
            Node::Param { position } if self.is_live(value) => {
                Some((self.standing(value).block, position as usize))
            }
            _ => None,
        }
    }

    /// The block that defines the value, or did.
    #[inline]
    pub fn block_of(&self, value: Value) -> Block {
        self.resolved_standing(value).block
    }

    /// `Nop` for what is no instruction and no constant.
    #[inline]
    pub fn opcode(&self, value: Value) -> Opcode {
        self.resolved_standing(value).op
    }

    /// Whether the instruction must run even if nobody reads its results.
    #[inline]
    pub fn has_effect(&self, inst: Inst) -> bool {
        self.standing(inst).has_effect
    }

    /// Whether the instruction is a function of its operands alone, and so may stand anywhere that
    /// they are known.
    #[inline]
    pub fn is_pure(&self, inst: Inst) -> bool {
        match self.standing(inst).op {
            Opcode::Load => self.node(inst).access().is_some_and(|access| access.flags.is_pure()),
            op => op.is_pure() || op.can_trap() && !self.has_effect(inst),
        }
    }

    /// Whether the value has been neither removed nor replaced.
    #[inline]
    pub fn is_live(&self, value: Value) -> bool {
        self.standing(value).is_live
    }

    #[inline]
    pub fn origin(&self, inst: Inst) -> Origin {
        self.standing(inst).origin
    }

    #[inline]
    pub fn source_loc(&self, inst: Inst) -> SourceLoc {
        self.sources.get(self.origin(inst).index()).copied().unwrap_or_default()
    }

    /// Whether the first instruction stands before the second, in one block.
    #[inline]
    pub fn precedes(&self, a: Inst, b: Inst) -> bool {
        self.standing(a).rank < self.standing(b).rank
    }

    /// The result of an instruction that has just one.
    #[inline]
    pub fn result(&self, inst: Inst) -> Option<Value> {
        (self.num_results(inst) == 1).then_some(inst)
    }

    #[inline]
    pub fn results(&self, inst: Inst) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        (inst.index()..inst.index() + self.num_results(inst)).map(Value::new)
    }

    #[inline(always)]
    fn num_results(&self, inst: Inst) -> usize {
        match self.standing(inst).results {
            u8::MAX => self.count_results(inst),
            count => count.into(),
        }
    }

    #[cold]
    fn count_results(&self, inst: Inst) -> usize {
        let further = self.entries[inst.index() + 1..].iter();
        1 + further.take_while(|entry| entry.node == Node::Result { of: inst }).count()
    }

    /// That of one of the [`callees`](Self::callees).
    pub fn signature_of(&self, callee: u32) -> &Signature {
        let signature: SigRef = self.callees[callee as usize].signature;
        &self.signatures[signature.index()]
    }

    pub fn list(&self, list: List) -> &[Value] {
        &self.lists[list.start as usize..][..list.len as usize]
    }

    /// Calls `found` with each value that the instruction reads, resolved.
    #[inline]
    pub fn for_args(&self, inst: Inst, mut found: impl FnMut(Value)) {
        self.held_by(inst, &mut [inst; 3]).iter().for_each(|&arg| found(self.resolve(arg)));
    }

    /// The operands, resolved or not. One loop over them takes far less code than a visit for each
    /// kind of node.
    #[inline(always)]
    fn held_by<'a>(&'a self, inst: Inst, room: &'a mut [Value; 3]) -> &'a [Value] {
        let mut len = 0;
        visit_operands!(
            self.entries[inst.index()].node,
            operand => (room[len], len) = (operand, len + 1),
            list => return self.list(list)
        );
        &room[..len]
    }

    /// The same, and then with each that its edges pass.
    #[inline]
    pub fn for_operands(&self, inst: Inst, mut found: impl FnMut(Value)) {
        let is_branch = self.standing(inst).op.is_branch();
        let mut edges = if is_branch { self.edges(self.block_of(inst)) } else { &[] };
        let room = &mut [inst; 3];
        let mut values = self.held_by(inst, room);
        loop {
            values.iter().for_each(|&value| found(self.resolve(value)));
            let Some(edge) = edges.split_off_first() else { return };
            values = self.passed_by(*edge);
        }
    }

    /// The values that the instruction reads, resolved.
    pub fn args(&self, inst: Inst) -> SmallVec<[Value; 4]> {
        let mut args = SmallVec::new();
        self.for_args(inst, |arg| args.push(arg));
        args
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self.passed[self.blocks[block.index()].params]
    }

    /// The function's last parameter that has this purpose.
    pub fn special_param(&self, purpose: ArgumentPurpose) -> Option<Value> {
        Some(self.params(self.entry_block())[self.signature.special_param_index(purpose)?])
    }

    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].is_cold
    }

    #[inline]
    pub fn first_inst(&self, block: Block) -> Inst {
        self.blocks[block.index()].first.expect("a block has a terminator")
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.blocks[block.index()].last.expect("a block has a terminator")
    }

    #[inline]
    pub fn next_inst(&self, inst: Inst) -> Option<Inst> {
        self.standing(inst).next
    }

    #[inline]
    pub fn previous_inst(&self, inst: Inst) -> Option<Inst> {
        self.standing(inst).previous
    }

    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> + use<'_> {
        std::iter::successors(self.blocks[block.index()].first, |&inst| self.next_inst(inst))
    }

    #[inline]
    pub fn insts_backwards(&self, block: Block) -> impl Iterator<Item = Inst> + use<'_> {
        std::iter::successors(self.blocks[block.index()].last, |&inst| self.previous_inst(inst))
    }

    /// How many instructions have one of these opcodes.
    pub fn count(&self, opcodes: &[Opcode]) -> usize {
        opcodes.iter().map(|&op| self.counts.0[op as usize] as usize).sum()
    }

    /// The instructions of these blocks that have one of these opcodes, in order.
    pub fn find_in(&self, blocks: &[Block], opcodes: &[Opcode]) -> Vec<Inst> {
        let count = self.count(opcodes);
        if count == 0 {
            return Vec::new();
        }
        let mut is_wanted = [false; 256];
        opcodes.iter().for_each(|&op| is_wanted[op as usize] = true);
        // Each is written down and then kept or not, which takes no branch that is hard to predict.
        let (mut found, mut kept) = (vec![Inst::new(0); count], 0);
        let are_last = opcodes.iter().all(|op| op.is_terminator());
        for &block in blocks {
            let BlockData { first, last, .. } = self.blocks[block.index()];
            let start = if are_last { last } else { first };
            for inst in std::iter::successors(start, |&inst| self.next_inst(inst)) {
                let Some(next) = found.get_mut(kept) else { return found };
                *next = inst;
                kept += usize::from(is_wanted[self.standing(inst).op as usize]);
            }
        }
        found.truncate(kept);
        found
    }

    /// Whether any value has been an i128.
    pub fn has_i128(&self) -> bool {
        self.has_i128
    }

    /// Whether any value has had a type that may fill a vector register.
    pub fn has_vectors(&self) -> bool {
        self.has_vectors
    }

    pub fn labels_of(&self, value: Value) -> &[ValueLabel] {
        self.labels.as_ref().and_then(|labels| labels.get(&value)).map_or(&[], |labels| labels)
    }
}
