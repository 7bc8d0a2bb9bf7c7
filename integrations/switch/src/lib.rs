//! What a patched embedder calls in place of `module.define_function`, so that one build of it runs
//! on either backend. extfold is strict: a function that would fall back is an error.
//!
//! | Variable | Effect |
//! |---|---|
//! | `EXTFOLD_BACKEND` | `extfold`, the default, or `cranelift`. |
//! | `EXTFOLD_LOG` | A file that gets a line for each function given to extfold. |

use std::cell::Cell;
use std::env;
use std::fs::File;
use std::io::Write;

use extfold::cranelift_codegen::Context;
use extfold::cranelift_module::{FuncId, Module};
use extfold::{Error, Options};

#[derive(Clone, Copy, Debug)]
pub enum Backend {
    Cranelift,
    Extfold,
}

thread_local! {
    /// The backend of this thread. It starts as the environment says.
    pub static BACKEND: Cell<Backend> = Cell::new(match env::var("EXTFOLD_BACKEND").as_deref() {
        Ok("cranelift") => Backend::Cranelift,
        Ok("extfold") | Err(_) => Backend::Extfold,
        Ok(other) => panic!("EXTFOLD_BACKEND is `{other}`, not `extfold` or `cranelift`"),
    });
}

/// As `extfold::define_function`, with the [`BACKEND`] of this thread.
pub fn define_function(
    module: &mut impl Module,
    id: FuncId,
    ctx: &mut Context,
) -> Result<(), Error> {
    match BACKEND.get() {
        Backend::Cranelift => Ok(module.define_function(id, ctx)?),
        Backend::Extfold => {
            let mut backend = extfold::Backend::new(Options::new().strict(true));
            let result = backend.define_function(module, id, ctx).map(drop);
            log(&result);
            result
        }
    }
}

/// A test that expects an error would hide a fallback, and one that never compiles anything would
/// pass without extfold. The log shows both.
fn log(result: &Result<(), Error>) {
    let Some(path) = env::var_os("EXTFOLD_LOG") else { return };
    let line = match result {
        Ok(()) => {
            let thread = std::thread::current();
            format!("compiled {} {:?}\n", std::process::id(), thread.id())
        }
        Err(Error::Unsupported(fallback)) => format!("declined {fallback}\n"),
        Err(_) => return,
    };
    let file = File::options().append(true).create(true).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes())).expect("cannot write to EXTFOLD_LOG");
}
