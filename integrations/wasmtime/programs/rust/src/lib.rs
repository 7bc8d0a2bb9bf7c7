//! Each feature is a program, which `rust.c` drives.

use std::alloc::{GlobalAlloc, Layout};

/// Long unrolled rounds, with more values than registers.
#[cfg(feature = "hashes")]
fn run(text: &str) -> Vec<u8> {
    use sha2::Digest;
    [
        sha2::Sha256::digest(text).to_vec(),
        sha2::Sha512::digest(text).to_vec(),
        sha3::Sha3_256::digest(text).to_vec(),
        blake2::Blake2b512::digest(text).to_vec(),
        blake2::Blake2s256::digest(text).to_vec(),
    ]
    .concat()
}

/// A parser that goes a byte at a time, and many small calls.
#[cfg(feature = "json")]
fn run(text: &str) -> Vec<u8> {
    use serde_json::{Value, json};
    let record = |(number, line): (usize, &str)| {
        let words = Vec::from_iter(line.split_whitespace().take(4));
        json!({"number": number, "share": line.len() as f64 / 7.0, "words": words, "line": line})
    };
    let pretty = serde_json::to_vec_pretty(&Value::from_iter(
        text.lines().take(6000).enumerate().map(record),
    ));
    let pretty = pretty.unwrap();
    let read = |_| serde_json::from_slice::<Value>(&pretty).unwrap();
    serde_json::to_vec(&(0..3).map(read).collect::<Value>()).unwrap()
}

/// Products and carries.
#[cfg(feature = "ed25519")]
fn run(text: &str) -> Vec<u8> {
    use ed25519_dalek::{Signer, SigningKey, Verifier};
    let sign = |message: &[u8]| {
        let key = SigningKey::from_bytes(message.first_chunk().unwrap());
        let signature = key.sign(message);
        key.verifying_key().verify(message, &signature).unwrap();
        signature.to_bytes()
    };
    text.as_bytes().chunks(100).take(150).flat_map(sign).collect()
}

/// Large switches on bytes. The text is C, whose comments become lists and emphasis.
#[cfg(feature = "markdown")]
fn run(text: &str) -> Vec<u8> {
    use pulldown_cmark::{Options, Parser, html};
    let (text, mut page) = (text.replace("\n**", "\n").replace("    ", ""), String::new());
    html::push_html(&mut page, Parser::new_ext(&text, Options::all()));
    page.into()
}

/// # Safety
///
/// `text` must point to `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn work(
    text: *const u8,
    size: usize,
    print: extern "C" fn(*const u8, usize),
) {
    // SAFETY: the caller says so.
    let text = unsafe { std::slice::from_raw_parts(text, size) };
    let result = run(str::from_utf8(text).unwrap());
    print(result.as_ptr(), result.len());
}

/// The driver's C library owns the heap, as it does in Rust's own WASI target.
struct Malloc;

#[global_allocator]
static HEAP: Malloc = Malloc;

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn realloc(old: *mut u8, size: usize) -> *mut u8;
    fn free(old: *mut u8);
}

// SAFETY: `malloc` aligns to 16 bytes, and more is refused.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= 16 { malloc(layout.size()) } else { std::ptr::null_mut() }
    }

    unsafe fn realloc(&self, old: *mut u8, _: Layout, size: usize) -> *mut u8 {
        // SAFETY: it came from `malloc`.
        unsafe { realloc(old, size) }
    }

    unsafe fn dealloc(&self, old: *mut u8, _: Layout) {
        // SAFETY: likewise.
        unsafe { free(old) }
    }
}
