//! Landing pads for indirect branches, signed return addresses, and the speculation barrier.
//!
//! All but the combined returns are hints, which a processor without the feature skips.

use super::AArch64;
use super::emit::Emitter;
use crate::frame::Frame;
use crate::ir::CallConv;
use crate::settings::Settings;

const fn hint(number: u32) -> u32 {
    0xd503_201f | number << 5
}

/// Holds back what depends on a conditional select until its condition is known.
pub(super) const CSDB: u32 = hint(20);
/// Strips the signature from the link register.
pub(super) const XPACLRI: u32 = hint(7);

#[derive(Clone, Copy, Debug)]
pub(super) struct Protection {
    pub bti: bool,
    pub csdb: bool,
    pub csdb_in_tables: bool,
    pub has_pauth: bool,
    pub signs: bool,
    signs_leaves: bool,
    b_key: bool,
}

impl Protection {
    pub fn new(settings: &Settings) -> Self {
        let has = |name| settings.has(name);
        Self {
            bti: has("use_bti"),
            csdb: has("use_csdb"),
            csdb_in_tables: has("use_csdb") && settings.confines_tables,
            has_pauth: has("has_pauth"),
            signs: has("sign_return_address"),
            signs_leaves: has("sign_return_address_all"),
            b_key: has("sign_return_address_with_bkey"),
        }
    }

    /// How the function signs its return address, if it does.
    pub fn signing(&self, frame: &Frame) -> Option<Signing> {
        // A tail call may leave the stack pointer elsewhere than it was on entry.
        let signing = Signing { b_key: self.b_key, with_sp: frame.call_conv != CallConv::Tail };
        (self.signs && (frame.has_record || self.signs_leaves)).then_some(signing)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Signing {
    b_key: bool,
    /// Whether the stack pointer is the modifier, or zero.
    with_sp: bool,
}

impl Signing {
    fn variant(self) -> u32 {
        u32::from(self.b_key) << 1 | u32::from(self.with_sp)
    }

    /// `paciaz`, `paciasp`, `pacibz` or `pacibsp`.
    pub fn sign(self) -> u32 {
        hint(24 + self.variant())
    }

    /// The matching `auti`.
    pub fn authenticate(self) -> u32 {
        hint(28 + self.variant())
    }

    /// `retaa` or `retab`.
    pub fn authenticated_return(self) -> Option<u32> {
        self.with_sp.then_some(0xd65f_0bff | u32::from(self.b_key) << 10)
    }

    /// Whether a call may land on the instruction that signs.
    pub fn is_landing(self) -> bool {
        self.with_sp
    }
}

/// The indirect branches that a `bti` admits.
#[derive(Clone, Copy)]
pub(super) enum Landing {
    /// Calls, and jumps through x16 or x17.
    Call = 34,
    Jump = 36,
    Both = 38,
}

impl Emitter<'_> {
    pub(super) fn landing(&mut self, target: &AArch64, landing: Landing) {
        if target.protection.bti {
            self.word(hint(landing as u32));
        }
    }
}

#[test]
fn the_words_are_those_of_the_assembler() {
    let mut listing = super::tests::Listing::default();
    for (b_key, key) in [(false, 'a'), (true, 'b')] {
        for (with_sp, modifier) in [(false, "z"), (true, "sp")] {
            let signing = Signing { b_key, with_sp };
            listing.word(signing.sign(), format!("paci{key}{modifier}"));
            listing.word(signing.authenticate(), format!("auti{key}{modifier}"));
            if let Some(word) = signing.authenticated_return() {
                listing.word(word, format!("reta{key}"));
            }
        }
    }
    for (landing, kind) in [(Landing::Call, "c"), (Landing::Jump, "j"), (Landing::Both, "jc")] {
        listing.word(hint(landing as u32), format!("bti {kind}"));
    }
    listing.check();
}
