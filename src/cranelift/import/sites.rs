//! Exception tables and stack maps.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self as clif, BlockArg, ExceptionTableItem as Item};
use smallvec::SmallVec;

use super::declarations::any_type;
use super::support::refuse_if;
use super::{Importer, Verdict, cranelift_codegen};
use crate::ir::{Clause, Entity, Inst, Node, Origin, Root, Site, StackSlot, Value};
use crate::mir::excess_alignment;

impl Importer<'_, '_> {
    /// Gives the callee of a call its site, if it has one, and appends the contexts to `operands`.
    #[inline]
    pub(super) fn site(
        &mut self,
        call: clif::Inst,
        callee: u32,
        operands: &mut SmallVec<[Value; 8]>,
    ) -> Verdict {
        let dfg = &self.source.dfg;
        let (map, table) = (dfg.user_stack_map_entries(call), dfg.insts[call].exception_table());
        if map.is_none() && table.is_none() {
            return Ok(());
        }
        let roots = map.into_iter().flatten().map(|entry| self.root(entry));
        let mut site = Site { roots: roots.collect::<Verdict<_>>()?, clauses: None };
        if let Some(table) = table.map(|table| &dfg.exception_tables[table]) {
            let convention =
                (self.declarations.abi.convention)(self.ed.signature_of(callee).call_conv);
            if convention.is_none_or(|convention| convention.throws.is_none()) {
                let call_conv = dfg.signatures[table.signature()].call_conv;
                return Err(format!("exceptions under the `{call_conv}` calling convention"));
            }
            let clauses = table.items().map(|item| match item {
                Item::Tag(tag, _) => Clause::Catch(Some(tag.as_u32())),
                Item::Default(_) => Clause::Catch(None),
                Item::Context(context) => {
                    operands.push(self.value(context));
                    Clause::Context
                }
            });
            site.clauses = Some(clauses.collect());
        }
        self.ed.callees[callee as usize].site = Some(self.ed.sites.len() as u32);
        self.ed.sites.push(site);
        Ok(())
    }

    fn root(&self, entry: &clif::UserStackMapEntry) -> Verdict<Root> {
        let slides = excess_alignment(self.ed.slots[entry.slot.index()].align_shift).is_some();
        refuse_if(slides, "a stack map that names a slot aligned to more than 16")?;
        let slot = StackSlot::new(entry.slot.index());
        Ok(Root { ty: any_type(entry.ty)?, slot, offset: entry.offset })
    }

    /// What an edge of a `try_call` passes, for the block that it lands in and that ends with `end`.
    pub(super) fn land(
        &mut self,
        edge: clif::BlockCall,
        end: Inst,
    ) -> Verdict<SmallVec<[Value; 8]>> {
        let dfg = &self.source.dfg;
        let params = dfg.block_params(edge.block(&dfg.value_lists));
        let passed = edge.args(&dfg.value_lists).zip(params).map(|(arg, &param)| match arg {
            BlockArg::Value(value) => Ok(self.value(value)),
            BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => {
                let ty = self.type_of(param)?;
                Ok(self.ed.insert(end, ty, Node::Arrival { index }))
            }
        });
        passed.collect()
    }

    pub(super) fn handler_address(&self, block: clif::Block, handler: i64) -> Verdict<Node> {
        let call = self.source.layout.last_inst(block).ok_or("a handler of an empty block")?;
        Ok(Node::HandlerAddress { call: Origin::new(call.index()), handler: handler as u32 })
    }
}
