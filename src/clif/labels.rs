//! Value labels: which source variables a value is assigned to where it is defined.

use cranelift_codegen::ir::{
    DataFlowGraph, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};

/// How many times a value may borrow its labels from another. It also ends a cycle.
const MAX_BORROWS: usize = 10;

fn starts(dfg: &DataFlowGraph, mut value: Value) -> &[ValueLabelStart] {
    for _ in 0..=MAX_BORROWS {
        match dfg.values_labels.as_ref().and_then(|labels| labels.get(&value)) {
            Some(ValueLabelAssignments::Starts(starts)) => return starts,
            Some(&ValueLabelAssignments::Alias { value: lender, .. }) => value = lender,
            None => break,
        }
    }
    &[]
}

pub(crate) fn labels_of(dfg: &DataFlowGraph, value: Value) -> impl Iterator<Item = ValueLabel> {
    starts(dfg, value).iter().map(|start| start.label)
}

/// Gives `new` the labels of `old` beside its own. Those of an alias would be thrown away.
pub(super) fn move_labels(dfg: &mut DataFlowGraph, old: Value, new: Value) {
    if starts(dfg, old).is_empty() {
        return;
    }
    let (mut longer, mut shorter) = (take(dfg, old), take(dfg, new));
    if longer.len() < shorter.len() {
        std::mem::swap(&mut longer, &mut shorter);
    }
    longer.append(&mut shorter);
    let labels = dfg.values_labels.as_mut().expect("a value had labels");
    labels.insert(new, ValueLabelAssignments::Starts(longer));
}

fn take(dfg: &mut DataFlowGraph, value: Value) -> Vec<ValueLabelStart> {
    match dfg.values_labels.as_mut().and_then(|labels| labels.remove(&value)) {
        Some(ValueLabelAssignments::Starts(starts)) => starts,
        Some(ValueLabelAssignments::Alias { value: lender, .. }) => starts(dfg, lender).to_vec(),
        None => Vec::new(),
    }
}
