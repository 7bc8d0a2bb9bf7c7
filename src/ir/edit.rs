//! Changes instructions, and keeps the use counts true and dead instructions removed.
//!
//! Any change of an operand may remove what only it needed, a `notrap` load too. A pass that holds a
//! list of instructions asks [`Function::is_live`] of each before it goes on with it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::function::{Entry, Standing};
use super::node::visit_operands;
use super::types::{F128, I128, INVALID};
use super::{
    Block, Bytes, Constant, Entity, Extension, Function, Inst, List, Marks, Node, Opcode, Origin,
    Type, Value,
};

/// The gap between the ranks of instructions that are appended, which later ones can go into.
const STRIDE: u32 = 1 << 6;

impl Function {
    /// Makes room for this many more values.
    pub fn reserve(&mut self, values: usize) {
        self.entries.reserve(values);
        self.standings.reserve(values);
    }

    /// A value that stands nowhere, and whose operands do not count as used yet.
    #[inline(always)]
    pub fn draft(&mut self, ty: Type, node: Node, origin: Origin) -> Value {
        let op = node.opcode(ty);
        let results = u8::from(ty != INVALID);
        let faults = op == Opcode::Load && node.access().is_some_and(|it| !it.flags.notrap());
        let has_effect = op.has_effect() && !self.is_safe_division(node) || faults;
        self.has_i128 |= ty == I128;
        self.has_vectors |= ty.is_vector() || ty == F128;
        self.entries.push(Entry { node, uses: 0, ty, marks: Marks::default() });
        let (block, previous, next, rank, is_live) = (self.entry_block(), None, None, 0, false);
        self.standings.push(Standing {
            block,
            previous,
            next,
            rank,
            origin,
            op,
            has_effect,
            is_live,
            results,
        });
        Value::new(self.entries.len() - 1)
    }

    /// Whether the node divides by a constant with which it cannot trap.
    #[inline]
    fn is_safe_division(&self, node: Node) -> bool {
        matches!(node, Node::Binary { y, .. } if self.constant(y).is_some_and(|d| d != 0 && d != -1))
    }

    pub(super) fn define_in(&mut self, value: Value, block: Block) {
        let standing = &mut self.standings[value.index()];
        (standing.block, standing.is_live) = (block, true);
    }

    /// Takes a parameter out of the function. Its uses must be given to another value, and its
    /// block be [compacted](Self::compact_params) before that is looked at again.
    #[inline]
    pub fn retire(&mut self, value: Value) {
        self.standings[value.index()].is_live = false;
    }

    /// Gives up a draft.
    #[inline]
    pub fn discard(&mut self, draft: Value) {
        if draft.index() + 1 == self.entries.len() && !self.log.explains() {
            self.entries.pop();
            self.standings.pop();
        }
    }

    /// Adds the next result of the instruction that was inserted last.
    pub fn add_result(&mut self, of: Inst, ty: Type) -> Value {
        let result = self.draft(ty, Node::Result { of }, self.origin(of));
        self.define_in(result, self.standing(of).block);
        let results = &mut self.standings[of.index()].results;
        *results = results.saturating_add(1);
        result
    }

    /// The one value that is this `Int` or `Float`.
    pub fn intern(&mut self, ty: Type, node: Node) -> Value {
        let hash = |ty: Type, node: &Node| match *node {
            Node::Int { value: bits } | Node::Float { bits } => FxBuildHasher.hash_one((ty, bits)),
            _ => unreachable!("only numbers are interned"),
        };
        let is_same = |&value: &Value| {
            let entry = &self.entries[value.index()];
            entry.ty == ty && entry.node == node
        };
        if let Some(&value) = self.numbers.find(hash(ty, &node), is_same) {
            return value;
        }
        let value = self.draft(ty, node, Origin::new(0));
        self.define_in(value, self.entry_block());
        let entries = &self.entries;
        let rehash = |value: &Value| hash(entries[value.index()].ty, &entries[value.index()].node);
        self.numbers.insert_unique(hash(ty, &node), value, rehash);
        value
    }

    /// The integer of the type that has the low bits of `value`.
    #[inline]
    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.intern(ty, Node::Int { value: Extension::Sign.apply(ty.bits(), value) })
    }

    pub fn pool(&mut self, bytes: Bytes) -> Constant {
        *self.pooled.entry(bytes).or_insert_with(|| {
            self.pool.push(bytes);
            Constant::new(self.pool.len() - 1)
        })
    }

    pub fn make_list(&mut self, values: impl IntoIterator<Item = Value>) -> List {
        let start = self.lists.len() as u32;
        self.lists.extend(values);
        List { start, len: self.lists.len() as u32 - start }
    }

    /// The node with its operands resolved, and a constant second where it may be.
    #[inline(always)]
    pub fn canonical(&self, node: Node) -> Node {
        let node = if self.has_aliases { node.map_operands(|x| self.resolve(x)) } else { node };
        let misplaced = |x, y| self.constant(x).is_some() && self.constant(y).is_none();
        match node {
            Node::Binary { op, x, y } if op.commutes() && misplaced(x, y) => {
                Node::Binary { op, x: y, y: x }
            }
            Node::Icmp { cc, x, y } if misplaced(x, y) => {
                Node::Icmp { cc: cc.swap_args(), x: y, y: x }
            }
            Node::AddOrTrap { x, y, code } if misplaced(x, y) => {
                Node::AddOrTrap { x: y, y: x, code }
            }
            _ => node,
        }
    }

    /// Puts a new instruction before `at`, whose origin it takes. `ty` is that of its first result.
    #[inline]
    pub fn insert(&mut self, at: Inst, ty: Type, node: Node) -> Inst {
        let inst = self.draft(ty, self.canonical(node), self.origin(at));
        self.adopt(inst, at);
        inst
    }

    /// Puts a draft before `at`.
    #[inline]
    pub fn adopt(&mut self, draft: Inst, at: Inst) {
        self.link(draft, at);
        self.count_in(draft);
    }

    #[inline]
    fn count_in(&mut self, inst: Inst) {
        let op = self.standing(inst).op;
        self.counts.0[op as usize] += 1;
        self.each_operand(self.entries[inst.index()].node, Self::hold);
        if matches!(op, Opcode::Uextend | Opcode::Sextend) {
            self.log.made(inst.index());
        }
    }

    /// Ends the block with this node, in place of any terminator that it has. Its edges stay.
    pub fn set_terminator(&mut self, block: Block, node: Node, origin: Origin) -> Inst {
        let Some(inst) = self.blocks[block.index()].last else {
            let inst = self.draft(INVALID, node, origin);
            self.define_in(inst, block);
            self.standings[inst.index()].rank = u32::MAX;
            let data = &mut self.blocks[block.index()];
            (data.first, data.last) = (Some(inst), Some(inst));
            self.count_in(inst);
            return inst;
        };
        let standing = &mut self.standings[inst.index()];
        self.counts.0[standing.op as usize] -= 1;
        (standing.op, standing.origin) = (node.opcode(INVALID), origin);
        let old = std::mem::replace(&mut self.entries[inst.index()].node, node);
        self.count_in(inst);
        self.release(old);
        inst
    }

    pub fn set_origin(&mut self, inst: Inst, origin: Origin) {
        self.standings[inst.index()].origin = origin;
    }

    pub fn set_marks(&mut self, inst: Inst, marks: Marks) {
        self.entries[inst.index()].marks = marks;
    }

    pub fn mark(&mut self, inst: Inst, marks: Marks) {
        self.set_marks(inst, self.marks(inst).with(marks));
    }

    #[inline]
    fn link(&mut self, inst: Inst, at: Inst) {
        let following = &mut self.standings[at.index()];
        let (block, above) = (following.block, following.rank);
        let previous = following.previous.replace(inst);
        let below = match previous {
            Some(previous) => {
                let previous = &mut self.standings[previous.index()];
                previous.next = Some(inst);
                previous.rank
            }
            None => {
                self.blocks[block.index()].first = Some(inst);
                0
            }
        };
        let rank = below + STRIDE.min((above - below) / 2);
        let standing = &mut self.standings[inst.index()];
        *standing = Standing { block, previous, next: Some(at), rank, is_live: true, ..*standing };
        if rank == below {
            self.spread_ranks(inst);
        }
    }

    /// Gives the instruction, which has the rank of the one before it, a rank of its own. Those
    /// that follow are spread over the first range that is sparse enough for so many, which keeps
    /// the work for each insertion logarithmic on average.
    #[cold]
    fn spread_ranks(&mut self, first: Inst) {
        let base = self.standing(first).rank;
        let (mut count, mut end) = (0u64, first);
        while let Some(next) = self.next_inst(end) {
            (count, end) = (count + 1, next);
            if u64::from(self.standing(end).rank - base) > (count + 1) * (count + 1) {
                break;
            }
        }
        let gap = u64::from(self.standing(end).rank - base) / (count + 1);
        let mut inst = first;
        for step in 1..=count {
            let standing = &mut self.standings[inst.index()];
            standing.rank = base + (step * gap.min(count + u64::from(STRIDE))) as u32;
            inst = standing.next.expect("it was counted");
        }
    }

    #[inline]
    fn unlink(&mut self, inst: Inst) {
        let Standing { block, previous, next, .. } = *self.standing(inst);
        let block = &mut self.blocks[block.index()];
        *previous.map_or(&mut block.first, |it| &mut self.standings[it.index()].next) = next;
        *next.map_or(&mut block.last, |it| &mut self.standings[it.index()].previous) = previous;
    }

    /// Moves an instruction that has one result, or one within its block. Whatever was known of it
    /// from its old place may not hold at the new one.
    pub fn move_before(&mut self, inst: Inst, at: Inst) {
        self.unlink(inst);
        self.link(inst, at);
    }

    /// Makes these the instructions of the block, in this order. One that it had and that is not
    /// among them must be given to another block, and none be inserted or removed until then.
    pub fn reorder(&mut self, block: Block, insts: &[Inst]) {
        let (mut previous, mut rank) = (None, 0);
        for (position, &inst) in insts.iter().enumerate() {
            let (standing, next) =
                (&mut self.standings[inst.index()], insts.get(position + 1).copied());
            rank = if next.is_some() { rank + STRIDE } else { u32::MAX };
            *standing = Standing { block, previous, next, rank, ..*standing };
            previous = Some(inst);
        }
        self.blocks[block.index()].first = insts.first().copied();
    }

    /// Gives the uses of `old` to `new`, and removes the instruction that defined it, even one that
    /// has an effect.
    pub fn replace(&mut self, old: Value, new: Value) {
        let (old, new) = (self.resolve(old), self.resolve(new));
        debug_assert_eq!(self.result(old), Some(old));
        let node = self.entries[old.index()].node;
        self.move_labels(old, new);
        self.take_out(old);
        self.alias(old, new);
        self.release(node);
    }

    /// Gives the uses of a value that has lost its definition to `new`.
    pub fn alias(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert!(old != new && !self.is_live(old) && self.ty(old) == self.ty(new));
        self.move_labels(old, new);
        if Extension::of(self.opcode(new)) != Extension::None {
            self.log.made(new.index());
        }
        let entry = &mut self.entries[old.index()];
        entry.node = Node::Alias { to: new };
        let uses = std::mem::take(&mut entry.uses);
        self.entries[new.index()].uses += uses;
        self.has_aliases = true;
    }

    /// An interned constant stands nowhere, so no label starts at it.
    pub fn move_labels(&mut self, old: Value, new: Value) {
        let keeps = self.labels.is_some() && !self.is_interned(new);
        if let Some(labels) = &mut self.labels
            && let Some(mut moved) = labels.remove(&old)
            && keeps
        {
            let own = labels.entry(new).or_default();
            if own.len() < moved.len() {
                std::mem::swap(own, &mut moved);
            }
            own.append(&mut moved);
        }
    }

    /// Removes an instruction whose results are not used, and what only it needed.
    pub fn remove(&mut self, inst: Inst) {
        self.take_out(inst);
        self.release(self.entries[inst.index()].node);
    }

    /// Calls `visit` with each operand that the node holds, resolved or not.
    #[inline]
    fn each_operand(&mut self, node: Node, mut visit: impl FnMut(&mut Self, Value)) {
        visit_operands!(
            node,
            operand => visit(self, operand),
            list => (list.start..list.start + list.len).for_each(|at| visit(self, self.lists[at as usize]))
        );
    }

    fn release(&mut self, node: Node) {
        self.each_operand(node, Self::let_go);
    }

    /// Takes the instruction out of its block. Its operands still count as used.
    pub(super) fn take_out(&mut self, inst: Inst) {
        // The labels of a truncation go to its operand, in whose low bits a debugger finds the same
        // number. That is how a variable survives being widened.
        if self.labels.is_some()
            && let Node::Unary { op: Opcode::Ireduce, x } = self.node(inst)
            && let wide = self.resolve(x)
            && self.standing(wide).block == self.standing(inst).block
        {
            self.move_labels(inst, wide);
        }
        self.unlink(inst);
        self.counts.0[self.standing(inst).op as usize] -= 1;
        self.retire(inst);
        self.results(inst).skip(1).for_each(|result| self.retire(result));
        self.log.removed(inst.index());
    }

    /// Gives the instruction a node of the same opcode and effect.
    pub fn set_node(&mut self, inst: Inst, node: Node) {
        debug_assert_eq!(node.opcode(self.ty(inst)), self.opcode(inst));
        let node = self.canonical(node);
        let old = std::mem::replace(&mut self.entries[inst.index()].node, node);
        self.each_operand(node, Self::hold);
        self.release(old);
    }

    pub fn set_operand(&mut self, inst: Inst, position: usize, value: Value) {
        if let Node::Call { args, .. } | Node::Return { args } = self.node(inst) {
            self.hold(value);
            let old = std::mem::replace(&mut self.lists[args.start as usize + position], value);
            return self.let_go(old);
        }
        let mut positions = 0..;
        let choose = |old| if positions.next() == Some(position) { value } else { old };
        self.set_node(inst, self.node(inst).map_operands(choose));
    }

    /// Exchanges the operands of an instruction, if they commute.
    #[inline]
    pub fn swap_operands(&mut self, inst: Inst) {
        let node = &mut self.entries[inst.index()].node;
        *node = node.swapped().unwrap_or(*node);
    }

    /// Makes a load or store that is not atomic access `addr + offset`.
    pub fn set_address(&mut self, inst: Inst, addr: Value, offset: i32) {
        let mut node = self.node(inst);
        if let Node::Load { access, .. }
        | Node::LoadLanes { access, .. }
        | Node::Store { access, .. } = &mut node
        {
            (access.addr, access.offset) = (addr, offset);
        }
        self.set_node(inst, node);
    }

    /// Replaces the aliases among the operands. Returns whether there were any, but for those in
    /// lists and on edges.
    #[inline(always)]
    pub fn resolve_operands(&mut self, inst: Inst) -> bool {
        let mut is_stale = false;
        let is_alias = |x: Value| matches!(self.entries[x.index()].node, Node::Alias { .. });
        let mut listed = List::default();
        let node = &self.entries[inst.index()].node;
        visit_operands!(*node, operand => is_stale |= is_alias(operand), list => listed = list);
        if is_stale {
            self.refresh(inst);
        }
        for at in listed.start as usize..(listed.start + listed.len) as usize {
            self.lists[at] = self.resolve(self.lists[at]);
        }
        is_stale
    }

    #[inline(never)]
    fn refresh(&mut self, inst: Inst) {
        self.entries[inst.index()].node = self.canonical(self.entries[inst.index()].node);
    }

    /// Leaves no alias among the operands of these blocks.
    pub fn resolve_all(&mut self, blocks: &[Block]) {
        for &block in if self.has_aliases { blocks } else { &[] } {
            let mut next = Some(self.first_inst(block));
            while let Some(inst) = next {
                self.resolve_operands(inst);
                next = self.next_inst(inst);
            }
            self.resolve_arguments(block);
        }
    }

    /// Keeps a value alive until it is let go.
    #[inline]
    pub fn hold(&mut self, value: Value) {
        let value = self.resolve(value);
        self.entries[value.index()].uses += 1;
    }

    /// The value has lost a use.
    #[inline]
    pub fn let_go(&mut self, value: Value) {
        if let Some(inst) = self.lose_use(value) {
            self.remove_dead(inst);
        }
    }

    /// The instruction that this leaves dead.
    #[inline]
    fn lose_use(&mut self, value: Value) -> Option<Inst> {
        let value = self.resolve(value);
        let uses = &mut self.entries[value.index()].uses;
        *uses -= 1;
        if *uses > 0 { None } else { self.inst_of(value).filter(|&inst| self.is_dead(inst)) }
    }

    /// Whether the instruction is in the function, has no effect, and none of its results is used.
    #[inline(always)]
    pub fn is_dead(&self, inst: Inst) -> bool {
        self.entries[inst.index()].uses == 0
            && !self.has_effect(inst)
            && self.is_live(inst)
            && self.results(inst).all(|result| self.uses(result) == 0)
    }

    /// Removes every instruction that is dead.
    pub fn sweep(&mut self) {
        for inst in (0..self.num_values()).rev().map(Inst::new) {
            if self.is_dead(inst) && self.standing(inst).rank > 0 {
                self.remove_dead(inst);
            }
        }
    }

    fn remove_dead(&mut self, inst: Inst) {
        let mut dead = SmallVec::<[Inst; 8]>::new();
        dead.push(inst);
        while let Some(inst) = dead.pop() {
            self.take_out(inst);
            self.each_operand(self.entries[inst.index()].node, |func, operand| {
                func.lose_use(operand).into_iter().for_each(|inst| dead.push(inst));
            });
        }
    }

    /// Records that a rule has applied at the instruction.
    #[inline]
    pub fn log_rule(&mut self, rule: &'static str, at: Inst) {
        if self.log.explains() {
            self.log.fired(rule, at.index(), self.origin(at).index());
        }
    }
}
