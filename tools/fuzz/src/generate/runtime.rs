//! What needs a runtime: throwing, catching, and objects that a collector moves.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, ExceptionTable, ExceptionTableData, ExceptionTableItem as Item, ExceptionTag,
    Inst, InstBuilder, MemFlagsData, Opcode, SigRef, StackSlotData, StackSlotKind, Type,
    UserStackMapEntry, Value,
};
use extfold_harness::Routine;

use super::Generator;

/// How many tags are thrown.
const TAGS: u32 = 3;

impl Generator<'_> {
    /// Throws for some arguments.
    pub(super) fn maybe_throw(&mut self) {
        let (condition, [throws, on]) = (self.condition(), [(); 2].map(|()| self.block(&[]).0));
        self.b.ins().brif(condition, throws, &[], on, &[]);
        self.b.switch_to_block(throws);
        self.nested(Self::exception, |g, args| {
            let (throw, code) = (Routine::Throw.import(g.b.func), g.trap_code());
            g.b.ins().call(throw, &args);
            g.b.ins().trap(code);
        });
        self.b.switch_to_block(on);
    }

    /// Catches what it throws itself.
    pub(super) fn throw_and_catch(&mut self) {
        let (args, throw) = (self.exception(), Routine::Throw.import(self.b.func));
        let signature = self.b.func.dfg.ext_funcs[throw].signature;
        self.try_call(signature, |g, table| _ = g.b.ins().try_call(throw, &args, table));
    }

    fn exception(&mut self) -> [Value; 6] {
        let (unused, tag) = (self.constant(I64, 0), self.rng.u32(..TAGS));
        [unused, unused, unused, self.constant(I32, tag.into()), self.known(I64), self.known(I64)]
    }

    pub(super) fn collect(&mut self) {
        let (distance, collect) = (self.known(I64), Routine::Collect.import(self.b.func));
        let roots = self.roots();
        let call = self.b.ins().call(collect, &[distance]);
        self.map(call, &roots);
        self.reload(&roots);
    }

    /// Puts some values in slots, for a stack map to name.
    pub(super) fn roots(&mut self) -> Vec<UserStackMapEntry> {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 24, 3);
        let (slot, count) = (self.b.create_sized_stack_slot(slot), self.rng.u32(1..=3));
        let root = |index| {
            let (ty, offset) = (self.pick(&[I32, I64]), 8 * index);
            let (value, address) =
                (self.known(ty), self.b.ins().stack_addr(I64, slot, offset as i32));
            self.b.ins().store(MemFlagsData::trusted(), value, address, 0);
            UserStackMapEntry { ty, slot, offset }
        };
        (0..count).map(root).collect()
    }

    pub(super) fn map(&mut self, call: Inst, roots: &[UserStackMapEntry]) {
        roots.iter().for_each(|it| self.b.func.dfg.append_user_stack_map_entry(call, it.clone()));
    }

    pub(super) fn reload(&mut self, roots: &[UserStackMapEntry]) {
        for root in roots {
            let address = self.b.ins().stack_addr(I64, root.slot, root.offset as i32);
            let value = self.b.ins().load(root.ty, MemFlagsData::trusted(), address, 0);
            self.keep(value);
        }
    }

    /// Ends the block with the `try_call` that `make` makes of a table, which catches everything.
    /// The code goes on where its return and some of its handlers meet.
    pub(super) fn try_call(
        &mut self,
        signature: SigRef,
        make: impl FnOnce(&mut Self, ExceptionTable),
    ) {
        let returns = self.b.func.dfg.signatures[signature].returns.clone();
        let (join, met) = self.block(&[I64]);
        let mut landings = Vec::new();
        let mut edge = |g: &mut Self, given: Vec<(BlockArg, Type)>| {
            let mut args = Vec::from_iter(given.into_iter().filter(|_| !g.one_in(4)));
            if g.one_in(3) {
                let ty = g.any_type();
                args.push((g.known(ty).into(), ty));
            }
            g.rng.shuffle(&mut args);
            if let Some(&(arg, _)) = args.iter().find(|it| it.1 == I64).filter(|_| g.one_in(3)) {
                return g.b.func.dfg.block_call(join, &[arg]);
            }
            let (args, types): (Vec<_>, Vec<_>) = args.into_iter().unzip();
            landings.push(g.block(&types));
            g.b.func.dfg.block_call(landings[landings.len() - 1].0, &args)
        };

        let payloads = || Vec::from_iter((0..2).map(|index| (BlockArg::TryCallExn(index), I64)));
        let mut items = Vec::new();
        for _ in 0..self.rng.u32(..4) {
            items.push(match self.rng.u32(..TAGS + 1) {
                TAGS => {
                    let any = self.known(I64);
                    Item::Context(self.with_constant(Opcode::Band, any, 1))
                }
                tag => Item::Tag(ExceptionTag::from_u32(tag), edge(self, payloads())),
            });
        }
        items.push(Item::Default(edge(self, payloads())));
        let results = (0..).zip(&returns).map(|(at, it)| (BlockArg::TryCallRet(at), it.value_type));
        let table = ExceptionTableData::new(signature, edge(self, results.collect()), items);

        let table = self.b.func.dfg.exception_tables.push(table);
        make(self, table);
        let last = landings.len().saturating_sub(1);
        for (position, (block, params)) in landings.into_iter().enumerate() {
            let leaves = position < last && self.one_in(4);
            self.land(block, params, (!leaves).then_some(join));
        }
        self.b.switch_to_block(join);
        self.keep(met[0]);
    }

    fn land(&mut self, block: Block, params: Vec<Value>, join: Option<Block>) {
        self.b.switch_to_block(block);
        let body = |g: &mut Self| {
            params.into_iter().for_each(|param| g.keep(param));
            if g.may_nest() && g.one_in(3) {
                g.statement();
            }
            g.known(I64)
        };
        self.nested(body, |g, value| match join {
            Some(join) => _ = g.b.ins().jump(join, &[value.into()]),
            None => g.leave(),
        });
    }
}
