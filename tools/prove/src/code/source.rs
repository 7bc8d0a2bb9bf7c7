//! The items of some Rust files, by name.

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use syn::{Block, ImplItem, Item, Signature};

pub struct Function {
    pub signature: Signature,
    pub body: Block,
    /// The file's stem, or the type whose `impl` it stands in.
    pub owner: String,
}

#[derive(Default)]
pub struct Source {
    /// In the order in which they were read.
    pub functions: Vec<Function>,
    pub constants: FxHashMap<String, syn::ItemConst>,
    pub aliases: FxHashMap<String, syn::Type>,
    pub structs: FxHashMap<String, syn::Fields>,
    pub enums: FxHashMap<String, Vec<String>>,
}

pub fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

pub fn type_name(ty: &syn::Type) -> String {
    if let syn::Type::Path(ty) = ty { last_name(&ty.path) } else { String::new() }
}

impl Function {
    pub fn name(&self) -> String {
        self.signature.ident.to_string()
    }

    pub fn result(&self) -> Option<&syn::Type> {
        if let syn::ReturnType::Type(_, ty) = &self.signature.output { Some(ty) } else { None }
    }
}

impl Source {
    pub fn read(&mut self, module: &str, text: &str) -> Result<()> {
        let file = syn::parse_file(text).map_err(|error| anyhow!("{module}.rs: {error}"))?;
        for item in file.items {
            let mut add = |signature, body, owner: &str| {
                self.functions.push(Function { signature, body, owner: owner.to_owned() });
            };
            match item {
                Item::Fn(it) => add(it.sig, *it.block, module),
                Item::Impl(block) => block.items.into_iter().for_each(|item| {
                    if let ImplItem::Fn(it) = item {
                        add(it.sig, it.block, &type_name(&block.self_ty));
                    }
                }),
                Item::Const(it) => _ = self.constants.insert(it.ident.to_string(), it),
                Item::Type(it) => _ = self.aliases.insert(it.ident.to_string(), *it.ty),
                Item::Struct(it) => _ = self.structs.insert(it.ident.to_string(), it.fields),
                Item::Enum(it) => {
                    let variants = it.variants.iter().map(|variant| variant.ident.to_string());
                    self.enums.insert(it.ident.to_string(), variants.collect());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The function of this name that the owner has, or else the only one that any has.
    pub fn function(&self, owner: &str, name: &str) -> Option<&Function> {
        let named = || self.functions.iter().filter(|it| it.signature.ident == name);
        named().find(|it| it.owner == owner).or(named().next().filter(|_| named().count() == 1))
    }
}
