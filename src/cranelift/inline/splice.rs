//! Puts copies of callees in the place of calls.
//!
//! What a callee promises of memory holds for one call of it, and the caller's own promises know
//! nothing of it. So its accesses lose `readonly`, `can_move` and their alias regions.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Constant, DynamicStackSlot, ExceptionTable, ExtFuncData,
    ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, Immediate, Inst, InstBuilder,
    InstructionData, JumpTable, JumpTableData, MemFlags, MemFlagsData, Opcode, SigRef, SourceLoc,
    StackSlot, UserExternalName, UserStackMapEntry, Value, ValueList,
};
use rustc_hash::FxHashMap;

use super::{Body, Hints, cranelift_codegen, differences, instructions};

/// A copy of the caller, with the bodies of these members in the place of these calls, which are in
/// the order of its layout. `None` if it has no room for their memory flags.
pub(super) fn splice(
    caller: &Function,
    hints: &Hints,
    sites: &[(Inst, (usize, &Body))],
) -> Option<(Function, Hints)> {
    let (mut func, mut hints) = (with_absolute_locations(caller), hints.clone());
    let mut imports = FxHashMap::<usize, Imports>::default();
    // Splitting a block takes as long as what follows, so the last call goes first.
    for &(call, (member, body)) in sites.iter().rev() {
        let mut copier = Copier {
            func: &mut func,
            callee: &body.func,
            imports: imports.entry(member).or_default(),
            values: FxHashMap::default(),
            blocks: FxHashMap::default(),
            slots: FxHashMap::default(),
            has_overflowed: false,
        };
        copier.replace(call);
        if copier.has_overflowed {
            return None;
        }
        hints.adopt(&body.hints, |value| copier.values.get(&value).copied());
    }
    Some((func, hints))
}

/// A function keeps its source locations relative to its first, and cannot hold the one just below
/// that, which a callee may have. In this copy they are relative to zero.
fn with_absolute_locations(original: &Function) -> Function {
    let mut func = Function { params: Function::new().params, ..original.clone() };
    for (index, name) in (0..).zip(original.params.user_named_funcs().values()) {
        // Each name keeps its number, even one that is there twice.
        let unused = UserExternalName::new(u32::MAX, index);
        let reference = func.declare_imported_user_function(unused);
        func.params.reset_user_func_name(reference, name.clone());
    }
    func.params.ensure_base_srcloc(SourceLoc::new(0));
    instructions(original).for_each(|inst| func.set_srcloc(inst, original.srcloc(inst)));
    func
}

/// What the caller has for a callee's declarations. All copies of that callee share them.
#[derive(Default)]
struct Imports {
    signatures: FxHashMap<SigRef, SigRef>,
    functions: FxHashMap<FuncRef, FuncRef>,
    globals: FxHashMap<GlobalValue, GlobalValue>,
}

/// Makes one copy of a callee.
struct Copier<'a> {
    func: &'a mut Function,
    callee: &'a Function,
    imports: &'a mut Imports,
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
    slots: FxHashMap<StackSlot, StackSlot>,
    has_overflowed: bool,
}

/// What the copy inherits from the call.
struct Site {
    /// Where a return goes. In the place of a tail call, it stays a return.
    after: Option<Block>,
    /// For the instructions that have none of their own.
    location: SourceLoc,
    /// What the caller keeps alive, which it does at each of the callee's calls too.
    roots: Vec<UserStackMapEntry>,
}

impl Copier<'_> {
    fn replace(&mut self, call: Inst) {
        let callee = self.callee;
        let home = self.func.layout.inst_block(call).expect("the call is in the layout");
        let site = Site {
            location: self.func.srcloc(call),
            roots: self.func.dfg.user_stack_map_entries(call).unwrap_or_default().to_vec(),
            after: self.continuation(home, call),
        };
        let dominators =
            DominatorTree::with_function(callee, &ControlFlowGraph::with_function(callee));
        let mut previous = home;
        for block in callee.layout.blocks().filter(|&block| dominators.is_reachable(block)) {
            let copy = self.new_block(previous);
            if callee.layout.is_cold(block) || self.func.layout.is_cold(home) {
                self.func.layout.set_cold(copy);
            }
            for &param in callee.dfg.block_params(block) {
                let new = self.func.dfg.append_block_param(copy, callee.dfg.value_type(param));
                self.values.insert(param, new);
            }
            self.blocks.insert(block, copy);
            previous = copy;
        }
        // In this order each value is met before its uses.
        for &block in dominators.cfg_rpo() {
            let copy = self.blocks[&block];
            callee.layout.block_insts(block).for_each(|inst| self.copy(inst, copy, &site));
        }

        let entry = callee.layout.entry_block().expect("the callee has been compiled");
        let args = block_args(self.func.dfg.inst_variable_args(call));
        self.func.layout.remove_inst(call);
        self.jump(home, self.blocks[&entry], &args, site.location);
    }

    /// A block that takes the call's results, and goes on as the caller did.
    fn continuation(&mut self, home: Block, call: Inst) -> Option<Block> {
        let data = self.func.dfg.insts[call];
        let after = if let Some(table) = data.exception_table() {
            let after = self.new_block(home);
            let dfg = &mut self.func.dfg;
            let types = self.callee.signature.returns.iter().map(|result| result.value_type);
            let results = Vec::from_iter(types.map(|ty| dfg.append_block_param(after, ty)));
            let normal = *dfg.exception_tables[table].normal_return();
            let args = Vec::from_iter(normal.args(&dfg.value_lists).map(|arg| match arg {
                BlockArg::TryCallRet(position) => results[position as usize].into(),
                arg => arg,
            }));
            let to = normal.block(&dfg.value_lists);
            self.jump(after, to, &args, self.func.srcloc(call));
            after
        } else {
            let next = self.func.layout.next_inst(call)?;
            let (after, results) =
                (self.func.dfg.make_block(), self.func.dfg.inst_results(call).to_vec());
            self.func.layout.split_block(after, next);
            self.func.dfg.detach_inst_results(call);
            results.into_iter().for_each(|result| self.func.dfg.attach_block_param(after, result));
            after
        };
        if self.func.layout.is_cold(home) {
            self.func.layout.set_cold(after);
        }
        Some(after)
    }

    fn new_block(&mut self, previous: Block) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.insert_block_after(block, previous);
        block
    }

    fn jump(&mut self, from: Block, to: Block, args: &[BlockArg], location: SourceLoc) {
        FuncCursor::new(self.func).at_bottom(from).with_srcloc(location).ins().jump(to, args);
    }

    fn copy(&mut self, inst: Inst, block: Block, site: &Site) {
        let source = &self.callee.dfg;
        let own = Some(self.callee.srcloc(inst)).filter(|location| !location.is_default());
        let location = own.unwrap_or(site.location);
        let mut data = source.insts[inst].map(&mut *self);
        // What a tail call returns to is now the rest of the caller.
        let leaves = site.after.filter(|_| data.opcode().is_return());
        match (leaves, &mut data) {
            (None, _) => {}
            (_, InstructionData::Call { opcode, .. }) => *opcode = Opcode::Call,
            (_, InstructionData::CallIndirect { opcode, .. }) => *opcode = Opcode::CallIndirect,
            (Some(after), _) => {
                let results = block_args(data.arguments(&self.func.dfg.value_lists));
                return self.jump(block, after, &results, location);
            }
        }

        let new = self.func.dfg.make_inst(data);
        self.func.dfg.make_inst_results(new, source.ctrl_typevar(inst));
        self.func.layout.append_inst(new, block);
        self.func.set_srcloc(new, location);
        let results = self.func.dfg.inst_results(new);
        self.values.extend(source.inst_results(inst).iter().copied().zip(results.iter().copied()));
        if let Some(after) = leaves {
            self.jump(block, after, &block_args(results), location);
        }
        if data.opcode().is_safepoint() {
            for entry in source.user_stack_map_entries(inst).unwrap_or_default() {
                let entry = UserStackMapEntry { slot: self.map_stack_slot(entry.slot), ..*entry };
                self.func.dfg.append_user_stack_map_entry(new, entry);
            }
            for root in &site.roots {
                self.func.dfg.append_user_stack_map_entry(new, root.clone());
            }
        }
    }

    fn map_name(&mut self, name: &ExternalName) -> ExternalName {
        let ExternalName::User(reference) = *name else { return name.clone() };
        let name = self.callee.params.user_named_funcs()[reference].clone();
        ExternalName::User(self.func.declare_imported_user_function(name))
    }
}

fn block_args(values: &[Value]) -> Vec<BlockArg> {
    values.iter().copied().map(BlockArg::Value).collect()
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[&self.callee.dfg.resolve_aliases(value)]
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let values = list.as_slice(&self.callee.dfg.value_lists).iter();
        let values = Vec::from_iter(values.map(|&value| self.map_value(value)));
        ValueList::from_slice(&values, &mut self.func.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        self.blocks[&block]
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let pool = &self.callee.dfg.value_lists;
        let args = Vec::from_iter(call.args(pool).map(|it| it.map_value(|it| self.map_value(it))));
        BlockCall::new(self.blocks[&call.block(pool)], args, &mut self.func.dfg.value_lists)
    }

    fn map_jump_table(&mut self, table: JumpTable) -> JumpTable {
        let table = &self.callee.dfg.jump_tables[table];
        let default = self.map_block_call(table.default_block());
        let cases = Vec::from_iter(table.as_slice().iter().map(|&it| self.map_block_call(it)));
        self.func.create_jump_table(JumpTableData::new(default, &cases))
    }

    fn map_sig_ref(&mut self, signature: SigRef) -> SigRef {
        let import = || self.func.import_signature(self.callee.dfg.signatures[signature].clone());
        *self.imports.signatures.entry(signature).or_insert_with(import)
    }

    fn map_func_ref(&mut self, function: FuncRef) -> FuncRef {
        if let Some(&known) = self.imports.functions.get(&function) {
            return known;
        }
        let data = &self.callee.dfg.ext_funcs[function];
        let (name, signature) = (self.map_name(&data.name), self.map_sig_ref(data.signature));
        let new = self.func.import_function(ExtFuncData { name, signature, ..*data });
        self.imports.functions.insert(function, new);
        new
    }

    fn map_global_value(&mut self, global: GlobalValue) -> GlobalValue {
        if let Some(&known) = self.imports.globals.get(&global) {
            return known;
        }
        let mut data = self.callee.global_values[global].clone();
        if let GlobalValueData::Symbol { name, .. } = &mut data {
            *name = self.map_name(name);
        }
        let new = self.func.create_global_value(data);
        self.imports.globals.insert(global, new);
        new
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        let data = &self.callee.sized_stack_slots[slot];
        *self.slots.entry(slot).or_insert_with(|| self.func.create_sized_stack_slot(data.clone()))
    }

    fn map_constant(&mut self, constant: Constant) -> Constant {
        // `insert` numbers by the pool's length, which is a number in use if the pool has a gap.
        let pool = &mut self.func.dfg.constants;
        let new = Constant::from_u32(pool.iter().last().map_or(0, |(last, _)| last.as_u32() + 1));
        pool.set(new, self.callee.dfg.constants.get(constant).clone());
        new
    }

    fn map_immediate(&mut self, immediate: Immediate) -> Immediate {
        self.func.dfg.immediates.push(self.callee.dfg.immediates[immediate].clone())
    }

    fn map_mem_flags(&mut self, flags: MemFlags) -> MemFlags {
        let own = self.callee.dfg.mem_flags[flags];
        let mut kept = MemFlagsData::new().with_trap_code(own.trap_code());
        own.explicit_endianness().into_iter().for_each(|order| kept.set_endianness(order));
        let others = [("aligned", own.aligned()), ("volatile", differences::is_volatile(own))];
        for (name, _) in others.into_iter().filter(|&(_, is_set)| is_set) {
            kept.set_by_name(name).expect("the callee's access has the flag");
        }
        let new = self.func.dfg.mem_flags.insert(kept);
        self.has_overflowed |= new.is_err();
        new.unwrap_or(flags)
    }

    fn map_exception_table(&mut self, _: ExceptionTable) -> ExceptionTable {
        unreachable!("a callee with handlers is not inlined")
    }

    fn map_dynamic_stack_slot(&mut self, _: DynamicStackSlot) -> DynamicStackSlot {
        unreachable!("a callee that needs stock Cranelift is not inlined")
    }
}
