//! The entry points that take several functions at once, and inline among them.

use cranelift_codegen::ir::{ExternalName, Function};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenError, Context, verify_function};
use cranelift_module::{FuncId, Module};
use rustc_hash::FxHashMap;

use super::backend::with_backend;
use super::inline::{Goal, Inliner, Resolve};
use super::{Backend, Compiled, Error, Hints, cranelift_codegen, cranelift_module};

/// The position of a function in its batch, and what is wrong with it.
type Failed = (usize, Error);

impl Backend {
    /// Defines several functions, each as [`define_function`](Self::define_function) would, but with
    /// small ones inlined into their callers among them. The results are in the order given.
    ///
    /// Every function is still defined by itself too. A callee whose linkage is `Preemptible` is not
    /// inlined, nor is any at `opt_level=none`. After an error, which is an
    /// [`Error::InFunction`], some of the functions may have been defined.
    ///
    /// ```
    /// # use extfold::cranelift_module::{Linkage, Module, default_libcall_names};
    /// # use cranelift_jit::{JITBuilder, JITModule};
    /// let text = "
    ///     function u0:0(i64) -> i64 system_v {
    ///         fn0 = colocated u0:1(i64) -> i64 system_v
    ///     block0(v0: i64):
    ///         v1 = call fn0(v0)
    ///         return v1
    ///     }
    ///     function u0:1(i64) -> i64 system_v {
    ///     block0(v0: i64):
    ///         v1 = imul v0, v0
    ///         return v1
    ///     }";
    /// let builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?;
    /// let mut module = JITModule::new(builder);
    /// let functions = cranelift_reader::parse_functions(text)?;
    /// let mut batch = Vec::new();
    /// for (name, func) in ["area", "square"].into_iter().zip(&functions) {
    ///     batch.push((module.declare_function(name, Linkage::Local, &func.signature)?, func));
    /// }
    /// let compiled = extfold::define_functions(&mut module, &batch)?;
    /// assert!(compiled[0].code.buffer.relocs().is_empty());
    /// # anyhow::Ok(())
    /// ```
    pub fn define_functions<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        batch: &[(FuncId, &Function)],
    ) -> Result<Vec<Compiled>, Error> {
        let none = Hints::new();
        let batch = Vec::from_iter(batch.iter().map(|&(id, func)| (id, func, &none)));
        self.define_functions_with_hints(module, &batch)
    }

    /// As [`define_functions`](Self::define_functions), with the front end's promises about each
    /// function. They go with it where it is inlined.
    pub fn define_functions_with_hints<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        batch: &[(FuncId, &Function, &Hints)],
    ) -> Result<Vec<Compiled>, Error> {
        let positions = FxHashMap::from_iter(batch.iter().zip(0..).map(|(it, at)| (it.0, at)));
        let resolve = |func: &Function, name: &ExternalName| {
            let ExternalName::User(reference) = *name else { return None };
            let name = func.params.user_named_funcs().get(reference)?;
            // A module keeps its functions in the first namespace, and its data in the second.
            let id = (name.namespace == 0).then(|| FuncId::from_u32(name.index))?;
            let position = *positions.get(&id)?;
            let is_final = module.declarations().get_function_decl(id).linkage.is_final();
            Some(is_final.then_some(position).ok_or("the callee's linkage lets it be preempted"))
        };
        let members = Vec::from_iter(batch.iter().map(|&(_, func, hints)| (func, hints)));
        let defined = self.inliner(&members, &resolve, module.isa()).and_then(|inliner| {
            self.run_batch(inliner, &members, |backend, position, ctx, hints| {
                backend.define_function_with_hints(module, batch[position].0, ctx, hints)
            })
        });
        defined.map_err(|(at, error)| Error::InFunction(batch[at].0, Box::new(error)))
    }

    /// Compiles functions that call each other by their own names. It is for extfold's tools, and no
    /// part of the stable API.
    #[doc(hidden)]
    pub fn compile_functions(
        &mut self,
        members: &[(&Function, &Hints)],
        isa: &dyn TargetIsa,
    ) -> Result<Vec<Compiled>, Failed> {
        let mut positions = FxHashMap::default();
        for (position, (func, _)) in members.iter().enumerate() {
            let known = positions.entry(func.name.to_string());
            known
                .and_modify(|it| *it = Err("several functions have the callee's name"))
                .or_insert(Ok(position));
        }
        let resolve = |func: &Function, name: &ExternalName| {
            positions.get(&name.display(Some(&func.params)).to_string()).copied()
        };
        let inliner = self.inliner(members, &resolve, isa)?;
        self.run_batch(inliner, members, |backend, _, ctx, hints| {
            backend.compile_with_hints(ctx, isa, hints)
        })
    }

    fn inliner(
        &self,
        members: &[(&Function, &Hints)],
        resolve: &Resolve,
        isa: &dyn TargetIsa,
    ) -> Result<Inliner, Failed> {
        let functions = Vec::from_iter(members.iter().map(|&(func, _)| func));
        for (position, func) in functions.iter().enumerate() {
            let verdict =
                if isa.flags().enable_verifier() { verify_function(func, isa) } else { Ok(()) };
            verdict.map_err(|errors| (position, CodegenError::Verifier(errors).into()))?;
        }
        Ok(match isa.flags().opt_level() {
            OptLevel::None => Inliner::new(&functions, &|_, _| None, Goal::Size),
            _ if self.options.stress => Inliner::new(&functions, resolve, Goal::Stress),
            OptLevel::Speed => Inliner::new(&functions, resolve, Goal::Speed),
            OptLevel::SpeedAndSize => Inliner::new(&functions, resolve, Goal::Size),
        })
    }

    fn run_batch(
        &mut self,
        mut inliner: Inliner,
        members: &[(&Function, &Hints)],
        mut compile: impl FnMut(&mut Self, usize, &mut Context, &Hints) -> Result<Compiled, Error>,
    ) -> Result<Vec<Compiled>, Failed> {
        let (mut done, mut ctx) = (Vec::new(), Context::new());
        for member in inliner.order() {
            let (func, hints) = members[member];
            let (mut calls, merged) = inliner.expand(member, func, hints);
            let mut inlined = None;
            if let Some((merged, hints)) = merged {
                ctx.func = merged;
                // Stock Cranelift is given only what the front end wrote.
                let was_strict = std::mem::replace(&mut self.options.strict, true);
                let result = compile(self, member, &mut ctx, &hints);
                self.options.strict = was_strict;
                match result {
                    Ok(mut compiled) => {
                        inliner.finish(member, &ctx.func, &hints, true);
                        compiled
                            .report
                            .set_inlined(std::mem::replace(&mut ctx.func, Function::new()));
                        inlined = Some(compiled);
                    }
                    Err(Error::Unsupported(_)) => calls.iter_mut().for_each(|call| {
                        call.stays_because.get_or_insert("the caller needs stock Cranelift");
                    }),
                    Err(error) => return Err((member, error)),
                }
            }
            let mut compiled = match inlined {
                Some(compiled) => compiled,
                None => {
                    ctx.func.clone_from(func);
                    let compiled =
                        compile(self, member, &mut ctx, hints).map_err(|error| (member, error))?;
                    inliner.finish(member, func, hints, compiled.report.fallback().is_none());
                    compiled
                }
            };
            if self.options.explain {
                compiled.report.set_calls(calls);
            }
            done.push((member, compiled));
        }
        done.sort_by_key(|&(member, _)| member);
        Ok(done.into_iter().map(|(_, compiled)| compiled).collect())
    }
}

/// Defines several functions, and inlines among them. See [`Backend::define_functions`].
pub fn define_functions<M: Module + ?Sized>(
    module: &mut M,
    batch: &[(FuncId, &Function)],
) -> Result<Vec<Compiled>, Error> {
    with_backend(|backend| backend.define_functions(module, batch))
}
