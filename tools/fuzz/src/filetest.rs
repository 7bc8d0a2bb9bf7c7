//! Writes a finding as a filetest that expects what the interpreter did.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, UserFuncName};
use extfold_harness::{DATA_ADDRESS, Exit};

use crate::case::{Case, Trial};
use crate::check::{Finding, Kind};
use crate::generate::import;
use crate::interpret::{initial_word, is_computed_nan};
use crate::settings::Settings;

pub fn text(case: &Case, settings: &Settings, finding: &Finding) -> String {
    let mut lines = Vec::from_iter(finding.description.lines().map(|line| format!("; {line}")));
    let disabled = settings.disabled.iter().map(|pass| format!(" --disable {pass}"));
    let flags = String::from_iter(disabled.chain(settings.stress.then(|| " --stress".into())));
    lines.push(format!("; Repeat with `extfold test{flags} FILE`."));
    lines.push(if finding.kind == Kind::Compile { "test compile" } else { "test run" }.into());
    lines.extend(settings.inlines.then(|| "test inline".into()));
    lines.extend(settings.shared.iter().map(|setting| format!("set {setting}")));
    lines.push([&["target", settings.arch.name()], settings.features].concat().join(" "));

    lines.push(String::new());
    for line in case.main().to_string().lines() {
        let defines = |result| line.trim_start().starts_with(&format!("{result} = "));
        let hints = case.hints.iter().filter(|hint| defines(hint.result));
        let hints = String::from_iter(hints.map(|hint| if hint.signed { " nsw" } else { " nuw" }));
        let code = line.split_once("  ;").map_or(line, |(code, _)| code);
        lines.push(if hints.is_empty() { code.into() } else { format!("{code} ;{hints}") });
    }
    lines.extend(
        case.functions[1..].iter().map(|callee| format!("\n{}", callee.to_string().trim_end())),
    );
    if let Some(trial) = case.trials.first().filter(|_| finding.kind != Kind::Compile) {
        lines.push(expectation(case.main(), trial, finding.word));
    }
    lines.join("\n") + "\n"
}

/// A function that sets up the data, makes the call, and returns the results and the word at
/// `word`; and the line that tests it.
fn expectation(main: &Function, Trial { args, expected }: &Trial, word: Option<u64>) -> String {
    let mut func =
        Function::with_name_signature(UserFuncName::testcase("check"), main.signature.clone());
    let callee = import(&mut func, main, true);
    let block = func.dfg.make_block();
    let params = Vec::from_iter(
        main.signature
            .params
            .iter()
            .map(|param| func.dfg.append_block_param(block, param.value_type)),
    );
    let mut cursor = FuncCursor::new(&mut func);
    cursor.insert_block(block);
    let data = cursor.ins().iconst(I64, DATA_ADDRESS as i64);
    for offset in expected.touched.iter().copied().chain(word) {
        let value = cursor.ins().iconst(I64, initial_word(offset) as i64);
        cursor.ins().store(MemFlagsData::new(), value, data, offset as i32);
    }
    let call = cursor.ins().call(callee, &params);
    let mut results = cursor.func.dfg.inst_results(call).to_vec();

    let list =
        |values: &[DataValue]| Vec::from_iter(values.iter().map(DataValue::to_string)).join(", ");
    let line = match &expected.exit {
        Exit::Trapped(code) => format!("; trap: %check({}) == {code}", list(args)),
        Exit::Returned(values) => {
            let mut values = values.clone();
            for (result, value) in
                results.iter_mut().zip(&mut values).filter(|(_, value)| is_computed_nan(value))
            {
                (*result, *value) = (
                    cursor.ins().fcmp(
                        cranelift_codegen::ir::condcodes::FloatCC::Unordered,
                        *result,
                        *result,
                    ),
                    DataValue::I8(1),
                );
            }
            if let Some(offset) = word {
                let written = expected.writes.iter().find(|write| write.0 == offset);
                values.push(DataValue::I64(
                    written.map_or(initial_word(offset), |write| write.1) as i64
                ));
                results.push(cursor.ins().load(I64, MemFlagsData::new(), data, offset as i32));
            }
            let values =
                if values.len() == 1 { list(&values) } else { format!("[{}]", list(&values)) };
            format!("; run: %check({}) == {values}", list(args))
        }
        Exit::Crashed(_) | Exit::Hung => unreachable!("the interpreter returns or traps"),
    };
    cursor.ins().return_(&results);
    func.signature.returns =
        results.iter().map(|&result| AbiParam::new(func.dfg.value_type(result))).collect();
    format!("\n{func}{line}")
}
