//! The harness's unwinder and collector, and catching.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem as Item, Function,
};
use cranelift_interpreter::step::ControlFlow;
use extfold_harness::Routine;

use super::{Machine, Stop, bits};

impl<'a> Machine<'a> {
    pub(super) fn routine(
        &mut self,
        routine: Routine,
        args: Vec<DataValue>,
    ) -> Result<Vec<DataValue>, Stop> {
        if routine == Routine::Throw {
            return Err(Stop::Thrown { tag: bits(&args[3]) as u64, payloads: args[4..].to_vec() });
        }
        for (call, address, size) in self.roots.clone() {
            let moved = self.load(call, address, size)?.wrapping_add(bits(&args[0]));
            self.store(address, size, moved);
        }
        Ok(Vec::new())
    }

    /// Where a `try_call` goes on, once its callee has ended so.
    pub(super) fn land(
        &self,
        func: &Function,
        table: &ExceptionTableData,
        end: Result<Vec<DataValue>, Stop>,
    ) -> Result<ControlFlow<'a>, Stop> {
        let (edge, given) = match end {
            Ok(results) => (*table.normal_return(), results),
            Err(Stop::Thrown { tag, payloads }) if let Some(edge) = self.handler(table, tag) => {
                (edge, payloads)
            }
            Err(stop) => return Err(stop),
        };
        let args = edge.args(&func.dfg.value_lists).map(|arg| match arg {
            BlockArg::Value(value) => self.get(value).clone(),
            BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => {
                given[index as usize].clone()
            }
        });
        Ok(ControlFlow::ContinueAt(edge.block(&func.dfg.value_lists), args.collect()))
    }

    fn handler(&self, table: &ExceptionTableData, thrown: u64) -> Option<BlockCall> {
        let mut first = 0;
        table.items().find_map(|item| match item {
            Item::Context(context) => {
                first = bits(self.get(context)) as u64;
                None
            }
            Item::Tag(tag, edge) => {
                (first.wrapping_add(tag.as_u32().into()) == thrown).then_some(edge)
            }
            Item::Default(edge) => Some(edge),
        })
    }
}
