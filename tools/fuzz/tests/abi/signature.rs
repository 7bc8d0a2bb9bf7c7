//! The conventions and types under test, and the signatures made of them.

use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, Signature, Type};
use cranelift_codegen::isa::CallConv;
use extfold_harness::Arch;
use fastrand::Rng;

pub struct Convention {
    pub call_conv: CallConv,
    pub targets: &'static [Arch],
    /// Where it honours `sext` and `uext`.
    pub extends_on: &'static [Arch],
    /// How a C function asks for it, if one can.
    pub c_attribute: Option<&'static str>,
}

pub const CONVENTIONS: &[Convention] = &[
    Convention {
        call_conv: CallConv::SystemV,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_attribute: Some(""),
    },
    Convention {
        call_conv: CallConv::Fast,
        targets: &Arch::ALL,
        extends_on: &[Arch::X86_64],
        c_attribute: None,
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
];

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
    /// Whether the callee calls the hook. If not, it may be a leaf without a frame.
    pub unwinds: bool,
}

impl Test {
    pub fn generate(rng: &mut Rng, arch: Arch, convention: &Convention) -> Self {
        let mut values = |most: &[usize]| {
            // With few types, one class of registers runs out before the other.
            let count = most[rng.usize(..most.len())];
            let types =
                Vec::from_iter((0..rng.usize(1..=8)).map(|_| TYPES[rng.usize(..TYPES.len())].0));
            Vec::from_iter((0..rng.usize(count / 2..=count)).map(|_| {
                let param = AbiParam::new(types[rng.usize(..types.len())]);
                if is_narrow(param.value_type) {
                    [param, param.sext(), param.uext()][rng.usize(..3)]
                } else {
                    param
                }
            }))
        };
        let mut signature = Signature::new(convention.call_conv);
        signature.params = values(&[2, 10, 20, 40]);
        signature.returns = values(&[1, 2, 2, 4, 24]);
        let (caller_keeps, callee_keeps) = (values(&[0, 4, 12, 48]), values(&[0, 4, 12, 48]));
        let flags = vec![
            "enable_multi_ret_implicit_sret".into(),
            format!("opt_level={}", if rng.bool() { "none" } else { "speed" }),
            format!("preserve_frame_pointers={}", rng.bool()),
            format!("enable_llvm_abi_extensions={}", arch == Arch::X86_64 && rng.bool()),
        ];
        let slot_bytes = [0, 0, 0, 8, 600, 70_000][rng.usize(..6)];
        Self {
            signature,
            flags,
            caller_keeps,
            callee_keeps,
            slot_bytes,
            unwinds: rng.u32(..3) != 0,
        }
    }
}
