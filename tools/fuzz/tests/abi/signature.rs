//! The conventions and types under test, and the signatures made of them.

use cranelift_codegen::ir::types::{
    F16, F32, F64, F128, I8, I8X2, I8X8, I16, I16X2, I32, I32X4, I64, I128,
};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, Signature, Type};
use cranelift_codegen::isa::CallConv;
use extfold_harness::Arch;
use fastrand::Rng;

pub struct Convention {
    pub call_conv: CallConv,
    pub targets: &'static [Arch],
    /// Where it honours `sext` and `uext`.
    pub extends_on: &'static [Arch],
    /// The C compilers that know it, and how a function asks them for it.
    pub c_compilers: &'static [CCompiler],
    pub c_attribute: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CCompiler {
    Gcc,
    Clang,
}

pub const CONVENTIONS: &[Convention] = &[
    Convention {
        call_conv: CallConv::SystemV,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_compilers: &[CCompiler::Gcc, CCompiler::Clang],
        c_attribute: "",
    },
    Convention {
        call_conv: CallConv::Fast,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_compilers: &[],
        c_attribute: "",
    },
    Convention {
        call_conv: CallConv::Tail,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_compilers: &[],
        c_attribute: "",
    },
    Convention {
        call_conv: CallConv::PreserveAll,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_compilers: &[],
        c_attribute: "",
    },
    Convention {
        call_conv: CallConv::WindowsFastcall,
        targets: &[Arch::X86_64],
        extends_on: &[Arch::X86_64],
        c_compilers: &[CCompiler::Gcc, CCompiler::Clang],
        c_attribute: "__attribute__((ms_abi))",
    },
    // It does extend, but on its packed stack a whole register would lie elsewhere.
    Convention {
        call_conv: CallConv::AppleAarch64,
        targets: &[Arch::Aarch64],
        extends_on: &[],
        c_compilers: &[CCompiler::Clang],
        c_attribute: "",
    },
];

/// Each type, and its name in C. An integer's is that of the signed type.
const TYPES: &[(Type, &str)] = &[
    (I8, "int8_t"),
    (I16, "int16_t"),
    (I32, "int32_t"),
    (I64, "int64_t"),
    (F32, "float"),
    (F64, "double"),
    (I32X4, "vector16"),
    (F16, "_Float16"),
    (F128, "quad"),
    (I128, "__int128"),
    (I8X8, "vector8"),
    (I16X2, "vector4"),
    (I8X2, "vector2"),
];

/// Whether the platform defines the parameter. None defines vectors of less than 8 bytes, Apple has
/// no 128-bit float, and Microsoft lacks several types. Clang counts on a narrow integer being
/// extended, so for it a signature must say how.
pub fn is_c(param: &AbiParam, call_conv: CallConv, compiler: CCompiler) -> bool {
    param.purpose == ArgumentPurpose::Normal
        && match param.value_type {
            I16X2 | I8X2 => false,
            F128 if call_conv == CallConv::AppleAarch64 => false,
            I128 | F16 | F128 | I8X8 => call_conv != CallConv::WindowsFastcall,
            I8 | I16 => compiler == CCompiler::Gcc || param.extension != ArgumentExtension::None,
            _ => true,
        }
}

pub fn c_type(param: &AbiParam) -> String {
    let (ty, name) = *TYPES.iter().find(|(ty, _)| *ty == param.value_type).unwrap();
    format!("{}{name}", if is_narrow(ty) && !is_signed(param) { "u" } else { "" })
}

pub fn is_narrow(ty: Type) -> bool {
    ty.is_int() && ty.bits() < 64
}

/// How whoever receives a narrow value extends it.
pub fn is_signed(param: &AbiParam) -> bool {
    param.extension == ArgumentExtension::Sext
}

/// The rows of `struct data` in `driver.c`. Each is copied to the row after it: by way of the call,
/// or of the registers of one side.
#[derive(Clone, Copy)]
pub enum Row {
    Arguments = 0,
    Results = 2,
    CallerKeeps = 4,
    CalleeKeeps = 6,
    /// Holds only the address of a C function that unwinds the stack.
    Hook = 8,
}

const SLOTS: usize = 64;
const SLOT_BYTES: usize = 16;

impl Row {
    pub fn source(self, slot: usize) -> i32 {
        ((self as usize * SLOTS + slot) * SLOT_BYTES) as i32
    }

    pub fn copy(self, slot: usize) -> i32 {
        self.source(slot + SLOTS)
    }
}

pub struct Test {
    pub signature: Signature,
    pub flags: Vec<String>,
    /// The values that each side holds in registers, or spills.
    pub caller_keeps: Vec<AbiParam>,
    pub callee_keeps: Vec<AbiParam>,
    /// The size of a stack slot in each side's frame.
    pub slot_bytes: u32,
    /// The log2 of its alignment.
    pub slot_alignment: u8,
    /// Whether the callee calls the hook. If not, it may be a leaf without a frame.
    pub unwinds: bool,
    /// The parameters of a function that the caller calls instead, and that makes a tail call.
    pub relay: Option<Vec<AbiParam>>,
}

impl Test {
    pub fn generate(rng: &mut Rng, arch: Arch, convention: &Convention) -> Self {
        // Half of the tests keep to what C can say.
        let call_conv = convention.call_conv;
        let like_c = rng.bool();
        let forms = TYPES.iter().map(|&(ty, _)| match AbiParam::new(ty) {
            param if is_narrow(ty) => vec![param, param.sext(), param.uext()],
            param => vec![param],
        });
        let mut known = Vec::from_iter(forms);
        for forms in &mut known {
            forms.retain(|param| !like_c || is_c(param, call_conv, CCompiler::Clang));
        }
        known.retain(|forms| !forms.is_empty());
        // An i128 among other integers is where conventions differ most.
        let wide = known.iter().find(|forms| forms[0].value_type == I128).filter(|_| rng.bool());
        let mut values = |most: &[usize]| {
            // With few types, one class of registers runs out before the other.
            let count = most[rng.usize(..most.len())];
            let types = (0..rng.usize(1..=8)).map(|_| &known[rng.usize(..known.len())]);
            let types = Vec::from_iter(types.chain(wide));
            Vec::from_iter((0..rng.usize(count / 2..=count)).map(|_| {
                let forms = types[rng.usize(..types.len())];
                forms[rng.usize(..forms.len())]
            }))
        };
        let mut signature = Signature::new(convention.call_conv);
        signature.params = values(&[2, 10, 20, 40]);
        signature.returns = values(if like_c { &[1] } else { &[1, 2, 2, 4, 24] });
        let (caller_keeps, callee_keeps) = (values(&[0, 4, 12, 48]), values(&[0, 4, 12, 48]));
        let relay = values(&[0, 10, 40]);

        let relay = (call_conv == CallConv::Tail && rng.bool()).then_some(relay);
        if call_conv == CallConv::PreserveAll {
            signature.returns.clear();
        } else if call_conv != CallConv::Tail && rng.u32(..10) == 0 {
            let pointer = AbiParam::special(I64, ArgumentPurpose::StructReturn);
            signature.params.insert(rng.usize(..=signature.params.len()), pointer);
            signature.returns.clear();
        }

        // Stock Cranelift insists on these two settings for such types, and for tail calls.
        let mut all = signature.params.iter().chain(&signature.returns);
        let is_unusual = all.any(|param| matches!(param.value_type, I128 | F16 | F128));
        let flags = vec![
            format!("enable_llvm_abi_extensions={}", is_unusual || rng.bool()),
            format!("preserve_frame_pointers={}", relay.is_some() || rng.bool()),
            "enable_multi_ret_implicit_sret".into(),
            format!("opt_level={}", if rng.bool() { "none" } else { "speed" }),
            format!("enable_pinned_reg={}", rng.u32(..4) == 0),
            format!("enable_compact_unwind_abi={}", arch == Arch::Aarch64 && rng.bool()),
            format!("enable_probestack={}", rng.u32(..4) == 0),
            "probestack_strategy=inline".into(),
        ];
        let slot_bytes = [0, 0, 0, 8, 600, 70_000][rng.usize(..6)];
        Self {
            signature,
            flags,
            caller_keeps,
            callee_keeps,
            slot_bytes,
            slot_alignment: [3, 3, 4, 6, 12][rng.usize(..5)],
            unwinds: rng.u32(..3) != 0,
            relay,
        }
    }
}
