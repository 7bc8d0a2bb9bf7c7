//! Exception tables and stack maps say what stock Cranelift's do, and all else in the code survives
//! the way by which they get there.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::{
    CompiledCode, ExceptionContextLoc, FinalizedMachExceptionHandler as Handler,
};
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use extfold::Error;

use crate::{compile, context, isas, strict};

/// Each handler traps with a code of its own, by which its address is known.
const EVERYTHING: &str = "
function u0:0(i64, i32) system_v {
    ss0 = explicit_slot 24, align = 8, key = 7
    ss1 = explicit_slot 4, align = 4
    sig0 = (i64, i64, i64, i64, i64, i64, i64, i64, i64) tail
    fn0 = colocated u0:0 sig0
    fn1 = colocated patchable u0:0() preserve_all
block0(v0: i64, v1: i32):
    @0010 call fn1()
    <ss0, 5> @0020 call fn1(), stack_map=[i32 @ ss1+0, i64 @ ss0+16, i32 @ ss0+4]
    @0030 try_call fn0(v0, v0, v0, v0, v0, v0, v0, v0, v0), sig0, block1, [ tag3: block2, context v0, tag1: block3, default: block4 ], stack_map=[f64x2 @ ss0+8]
block1:
    @0040 try_call_indirect v0(v0, v0, v0, v0, v0, v0, v0, v0, v0), sig0, block5, []
block2:
    trap user2
block3:
    trap user3
block4:
    trap user4
block5:
    return
}";

/// The tables in terms that do not depend on the code around them.
fn tables(code: &CompiledCode) -> Vec<String> {
    let (buffer, layout) = (&code.buffer, code.buffer.frame_layout().unwrap());
    let trap_at = |offset| buffer.traps().iter().find(|trap| trap.offset == offset).unwrap().code;
    let place = |offset| {
        let slots = layout.stackslots.iter().filter(|(_, slot)| slot.offset <= offset);
        let (name, slot) = slots.max_by_key(|(_, slot)| slot.offset).unwrap();
        format!("{name}+{} {:?}", offset - slot.offset, slot.key)
    };
    let mut lines = Vec::new();
    for site in buffer.call_sites() {
        let at = site.ret_addr;
        let source = buffer.get_srclocs_sorted().iter().find(|it| it.start < at && at <= it.end);
        let frame = site.frame_offset.map(|size| size == layout.frame_to_fp_offset);
        let is_patchable = buffer.patchable_call_sites().any(|it| it.ret_addr == at);
        lines.push(format!("{} frame={frame:?} patchable={is_patchable}", source.unwrap().loc));
        let tags = buffer.debug_tags().filter(|it| it.offset == at);
        lines.extend(tags.map(|it| format!("{:?} {:?}", it.pos, it.tags)));
        lines.extend(site.exception_handlers.iter().map(|handler| match *handler {
            Handler::Tag(tag, to) => format!("{tag}: {}", trap_at(to)),
            Handler::Default(to) => format!("default: {}", trap_at(to)),
            Handler::Context(ExceptionContextLoc::SPOffset(offset)) => {
                format!("context in the frame: {}", offset < layout.frame_to_fp_offset)
            }
            Handler::Context(other) => panic!("{other:?}"),
        }));
        for (_, span, map) in buffer.user_stack_maps().iter().filter(|map| map.0 == at) {
            assert_eq!(*span, layout.frame_to_fp_offset);
            let mut roots =
                Vec::from_iter(map.entries().map(|(ty, at)| format!("{ty} @ {}", place(at))));
            roots.sort();
            lines.extend(roots);
        }
    }
    lines
}

#[test]
fn the_tables_are_stocks() {
    for (arch, isa) in isas() {
        let ours = compile(EVERYTHING, &*isa).1.code;
        let mut ctx = context(EVERYTHING);
        let stock = ctx.compile(&*isa, &mut ControlPlane::default()).unwrap();
        assert_eq!(tables(&ours), tables(stock), "{arch}");
        assert_eq!(tables(&ours).len(), 13, "{:#?}", tables(&ours));
    }
}

#[test]
fn a_stack_map_changes_nothing_else() {
    let start = EVERYTHING.split("    @0030").next().unwrap();
    let mapped = format!("{start} trapz v1, user1\n return\n}}");
    let plain = mapped.replace(", stack_map=[i32 @ ss1+0, i64 @ ss0+16, i32 @ ss0+4]", "");
    for (arch, isa) in isas() {
        let mut buffer = compile(&mapped, &*isa).1.code.buffer;
        assert_eq!(buffer.take_user_stack_maps().len(), 1);
        assert_eq!(buffer, compile(&plain, &*isa).1.code.buffer, "{arch}");
    }
}

#[test]
fn a_module_gets_an_exception_table_from_stock_and_a_stack_map_from_us() {
    let mapped = format!("{} return\n}}", EVERYTHING.split("    @0030").next().unwrap());
    for (_, isa) in isas() {
        let define = |backend: &mut extfold::Backend, text| {
            let builder = ObjectBuilder::new(isa.clone(), "f", default_libcall_names()).unwrap();
            let (mut module, mut ctx) = (ObjectModule::new(builder), context(text));
            let id = module.declare_anonymous_function(&ctx.func.signature).unwrap();
            backend.define_function(&mut module, id, &mut ctx)
        };
        let compiled = define(&mut extfold::Backend::default(), EVERYTHING).unwrap();
        assert!(compiled.report.fallback().unwrap().reason.contains("exception table"));
        assert!(matches!(define(&mut strict(), EVERYTHING), Err(Error::Unsupported(_))));
        assert_eq!(define(&mut strict(), &mapped).unwrap().code.buffer.user_stack_maps().len(), 1);
    }
}
