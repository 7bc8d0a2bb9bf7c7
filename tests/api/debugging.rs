//! What debuggers rely on: value labels, debug tags and patchable calls.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Value, ValueLabel, ValueLabelAssignments, ValueLabelStart};
use cranelift_codegen::{Context, LabelValueLoc};
use cranelift_module::{Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};

use crate::{LINK_STATICALLY, compile, context, filetests, isas, run_with_c, strict};

/// Takes pairs of a value's number and a label's.
fn label(ctx: &mut Context, labelled: impl Iterator<Item = (usize, usize)>) {
    let labels = labelled.map(|(value, label)| {
        let start = ValueLabelStart { from: Default::default(), label: ValueLabel::new(label) };
        (Value::new(value), ValueLabelAssignments::Starts(vec![start]))
    });
    ctx.func.dfg.values_labels = Some(labels.collect());
}

/// More than either target has callee-saved registers.
const LOADED: usize = 14;

/// `f(array, count)` calls `stop` in a loop. Label 0 is its counter, which only indexes and so is
/// widened. Label `n` is the low half of `array[n]`, of which only one byte is used.
fn labelled_loop() -> Context {
    let each = |line: &dyn Fn(usize) -> String| String::from_iter((1..=LOADED).map(line));
    let loads = each(&|n| format!("v1{n:02} = load.i32 v0+{}\n", 8 * n));
    let masks = each(&|n| format!("v2{n:02} = band v1{n:02}, v2\n"));
    let stores = each(&|n| format!("istore8 v2{n:02}, v8+{}\n", 1000 + n));
    let mut ctx = context(&format!(
        "function u0:0(i64, i32) system_v {{
            fn0 = colocated u0:1() system_v
        block0(v0: i64, v1: i32):
            v2 = load.i32 v0
            v3 = iconst.i32 0
            {loads}{masks}
            jump block1(v3)
        block1(v4: i32):
            call fn0()
            v7 = sextend.i64 v4
            v8 = iadd v0, v7
            {stores}
            v5 = iconst.i32 1
            v6 = iadd v4, v5
            v9 = icmp slt v6, v1
            brif v9, block1(v6), block2
        block2:
            return
        }}"
    ));
    let labelled = [(4, 0), (6, 0)].into_iter().chain((1..=LOADED).map(|n| (200 + n, n)));
    label(&mut ctx, labelled);
    ctx
}

/// Each time that `f` stops, prints what a debugger would find for each label.
const DEBUGGER: &str = r#"
#include <stdint.h>
#include <stdio.h>
#include <unwind.h>
void f(int64_t *, int32_t);
static const struct { int in_register, at; } PLACES[] = {TABLE};
enum { LABELS = sizeof PLACES / sizeof *PLACES };
static int32_t values[LABELS];

// The frames are those of `stop`, `f` and `main`. The unwinder gives `f`'s CFA with its caller.
static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *count) {
    int depth = (*(int *)count)++;
    for (int i = 0; i < LABELS; i++) {
        if (depth == 1 && PLACES[i].in_register) values[i] = _Unwind_GetGR(frame, PLACES[i].at);
        if (depth == 2 && !PLACES[i].in_register)
            values[i] = *(int32_t *)(_Unwind_GetCFA(frame) + PLACES[i].at);
    }
    return _URC_NO_REASON;
}

void stop(void) {
    int count = 0;
    _Unwind_Backtrace(visit, &count);
    for (int i = 0; i < LABELS; i++) printf("%d ", values[i]);
}

int main(void) {
    static int64_t array[256] = {-1};
    for (int i = 1; i < LABELS; i++) array[i] = 100000 * i;
    f(array, 3);
}
"#;

#[test]
fn a_debugger_finds_each_labelled_value_in_its_register_or_slot() {
    for (arch, isa) in isas() {
        let builder = ObjectBuilder::new(isa.clone(), "test", default_libcall_names()).unwrap();
        let (mut module, mut ctx) = (ObjectModule::new(builder), labelled_loop());
        let id = module.declare_function("f", Linkage::Export, &ctx.func.signature).unwrap();
        module.declare_function("stop", Linkage::Import, &module.make_signature()).unwrap();
        let compiled = strict().define_function(&mut module, id, &mut ctx).unwrap();
        let mut product = module.finish();
        extfold::add_unwind_info(&mut product, &*isa, [(id, &compiled)]).unwrap();

        let in_call = compiled.code.buffer.call_sites().next().unwrap().ret_addr - 1;
        let table = String::from_iter((0..=LOADED).map(|label| {
            let ranges = &compiled.code.value_labels_ranges[&ValueLabel::new(label)];
            let range = ranges.iter().find(|range| (range.start..range.end).contains(&in_call));
            match range.unwrap_or_else(|| panic!("{isa}: label {label} is only in {ranges:?}")).loc
            {
                LabelValueLoc::Reg(reg) => {
                    format!("{{1, {}}},", isa.map_regalloc_reg_to_dwarf(reg).unwrap())
                }
                LabelValueLoc::CFAOffset(offset) => format!("{{0, {offset}}},"),
            }
        }));
        assert!(table.contains("{0,") && table.contains("{1,"), "{table}");

        let main = DEBUGGER.replace("TABLE", &table);
        let loaded = String::from_iter((1..=LOADED).map(|n| format!("{} ", 100_000 * n)));
        assert_eq!(
            run_with_c(arch, &main, &product.emit().unwrap(), LINK_STATICALLY),
            format!("0 {loaded}1 {loaded}2 {loaded}"),
            "{isa}"
        );
    }
}

/// Few labels among all the values, so that each is assigned again and again.
#[test]
fn the_ranges_of_a_label_are_in_order_and_within_the_code() {
    let mut seen = 0;
    for text in filetests() {
        let file = parse_test(&text, ParseOptions::default()).unwrap();
        let IsaSpec::Some(isas) = &file.isa_spec else { continue };
        for ((func, _), isa) in file.functions.iter().zip(isas.iter().cycle()) {
            let mut ctx = Context::for_function(func.clone());
            label(&mut ctx, func.dfg.values().map(|value| (value.index(), value.index() % 5)));
            let compiled = extfold::compile(&mut ctx, &**isa).unwrap();
            // Stock Cranelift's ranges may overlap.
            let (is_ours, code) = (compiled.report.fallback().is_none(), compiled.code);
            for ranges in code.value_labels_ranges.values().filter(|_| is_ours) {
                let ends = ranges.iter().flat_map(|range| [range.start, range.end]);
                assert!(ends.chain([code.buffer.total_size()]).is_sorted(), "{ranges:?}\n{func}");
                seen += ranges.len();
            }
        }
    }
    assert!(seen > 1000, "{seen}");
}

const TAGGED: &str = "
function %f(i64) tail {
    ss0 = explicit_slot 8
    fn0 = colocated %g(i64) tail
block0(v0: i64):
    store v0, v0
    <1, ss0> sequence_point
    store v0, v0+8
    <2> call fn0(v0)
    <3> return_call fn0(v0)
}";

#[test]
fn debug_tags_lie_between_the_effects_around_them() {
    for (_, isa) in isas() {
        let buffer = compile(TAGGED, &*isa).1.code.buffer;
        let tags = Vec::from_iter(buffer.debug_tags());
        let described = Vec::from_iter(tags.iter().map(|it| format!("{:?} {:?}", it.pos, it.tags)));
        let expected = ["Pre [User(1), StackSlot(ss0)]", "Post [User(2)]", "Pre [User(3)]"];
        assert_eq!(described, expected, "{isa}");
        let [first, second] = buffer.traps() else { panic!("{isa}") };
        assert!(first.offset < tags[0].offset && tags[0].offset <= second.offset, "{isa}");
        let [call, jump] = Vec::from_iter(buffer.call_sites().map(|it| it.ret_addr))[..] else {
            panic!("{isa}")
        };
        assert_eq!(tags[1].offset, call, "{isa}");
        assert!((call..jump).contains(&tags[2].offset), "{isa}");
    }
}

const PATCHABLE: &str = "
function u0:0(i64) -> i64 system_v {
    fn0 = colocated patchable u0:1(i64, i64, i64, i64, i64, i64, i64) CONVENTION
block0(v0: i64):
    call fn0(v0, v0, v0, v0, v0, v0, v0)
    return v0
}";

#[test]
fn a_patchable_call_may_become_no_ops() {
    for (arch, isa) in isas() {
        // A `tail` callee pops its seventh argument, and taking that back is part of the site.
        for convention in ["preserve_all", "tail"] {
            let text = PATCHABLE.replace("CONVENTION", convention);
            let buffer = compile(&text, &*isa).1.code.buffer;
            let mut ctx = context(&text);
            let stock = &ctx.compile(&*isa, &mut ControlPlane::default()).unwrap().buffer;
            assert_eq!(buffer.nop_units, stock.nop_units, "{isa}");

            let [site] = Vec::from_iter(buffer.patchable_call_sites())[..] else { panic!("{isa}") };
            let mut bytes = buffer.data().to_vec();
            let patched = &mut bytes[(site.ret_addr - site.len) as usize..site.ret_addr as usize];
            let nop = &buffer.nop_units[0];
            patched.chunks_mut(nop.len()).for_each(|unit| unit.copy_from_slice(nop));

            let builder = ObjectBuilder::new(isa.clone(), "test", default_libcall_names()).unwrap();
            let mut module = ObjectModule::new(builder);
            let id = module.declare_function("f", Linkage::Export, &ctx.func.signature).unwrap();
            module.define_function_bytes(id, 16, &bytes, &[]).unwrap();
            let main = "long f(long); int main(void) { return f(7) != 7; }";
            run_with_c(arch, main, &module.finish().emit().unwrap(), LINK_STATICALLY);
        }
    }
}
