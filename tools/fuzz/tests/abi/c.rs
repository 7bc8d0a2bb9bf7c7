//! The caller and the callee of a test in C, and its description for the driver.

use cranelift_codegen::ir::AbiParam;

use crate::signature::{CCompiler, Convention, Row, Test, c_type, is_c, is_narrow, is_signed};

fn each(params: &[AbiParam], separator: &str, text: impl Fn(usize, &AbiParam) -> String) -> String {
    Vec::from_iter(params.iter().enumerate().map(|(slot, param)| text(slot, param))).join(separator)
}

/// A `struct layout`.
pub fn layout(test: &Test, number: usize) -> String {
    let Test { signature, flags, caller_keeps, callee_keeps, unwinds, .. } = test;
    let rows = [&signature.params, &signature.returns, caller_keeps, callee_keeps].map(|params| {
        let slot = |_, param: &AbiParam| {
            let ty = param.value_type;
            format!("{{{}, {}, {}}},", ty.bytes(), is_narrow(ty), is_signed(param))
        };
        format!("{{{}{{0}}}}", each(params, "", slot))
    });
    let (rows, flags) = (rows.join(", "), flags.join(" "));
    format!(
        "static const struct layout layout_{number} = {{\"{signature}, {flags}\", {unwinds}, {{{rows}}}}};\n"
    )
}

/// What [`functions`] need before them.
pub const PRELUDE: &str = include_str!("prelude.h");

/// `caller_NAME` and `callee_NAME`, or `None` if C cannot say the signature.
pub fn functions(
    test: &Test,
    name: &str,
    convention: &Convention,
    compiler: CCompiler,
) -> Option<String> {
    let attribute = convention.c_attribute;
    let (params, returns) = (&test.signature.params, &test.signature.returns);
    if !params.iter().chain(returns).all(|param| is_c(param, convention.call_conv, compiler)) {
        return None;
    }
    let (result, assign, finish) = match &returns[..] {
        [] => ("void".into(), String::new(), ""),
        [only] => (c_type(only), format!("{} result0 = ", c_type(only)), "return result0;"),
        _ => return None,
    };
    let declared = each(params, ", ", |slot, param| format!("{} arg{slot}", c_type(param)));
    let declared = if params.is_empty() { "void" } else { &declared };
    let args = each(params, ", ", |slot, _| format!("arg{slot}"));

    let caller = [
        send("kept", Row::CallerKeeps, &test.caller_keeps),
        send("arg", Row::Arguments, params),
        format!("{assign}callee({args});"),
        receive("result", Row::Results, returns),
        receive("kept", Row::CallerKeeps, &test.caller_keeps),
    ];
    let callee = [
        send("kept", Row::CalleeKeeps, &test.callee_keeps),
        if test.unwinds { format!("AT(hook, {})();", Row::Hook.source(0)) } else { String::new() },
        receive("arg", Row::Arguments, params),
        receive("kept", Row::CalleeKeeps, &test.callee_keeps),
        send("result", Row::Results, returns),
        finish.into(),
    ];
    let (caller, callee) = (caller.join("\n"), callee.join("\n"));
    Some(format!(
        "void caller_{name}({result} ({attribute} *callee)({declared})) {{\n{caller}\n}}\n\
         {attribute} {result} callee_{name}({declared}) {{\n{callee}\n}}\n"
    ))
}

fn send(name: &str, row: Row, params: &[AbiParam]) -> String {
    each(params, " ", |slot, param| {
        format!("{0} {name}{slot} = AT({0}, {1});", c_type(param), row.source(slot))
    })
}

fn receive(name: &str, row: Row, params: &[AbiParam]) -> String {
    each(params, " ", |slot, param| {
        let stored = if is_narrow(param.value_type) { "int64_t".into() } else { c_type(param) };
        format!("AT({stored}, {}) = {name}{slot};", row.copy(slot))
    })
}
