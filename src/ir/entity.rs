//! Typed indices, and the side tables that they index.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// An index that takes four bytes, in an `Option` too.
pub(crate) trait Entity: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(NonZeroU32);

        impl Entity for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.index())
            }
        }
    )*};
}

entities! {
    /// An instruction and its first result, a further result, a parameter or a constant.
    Value = "#",
    Block = "block",
    /// One way from a terminator to a block.
    Edge = "edge",
    /// Up to 16 bytes, interned.
    Constant = "const",
    StackSlot = "ss",
    SigRef = "sig",
    /// An instruction of the input, which has the source location and the debug tags.
    Origin = "inst",
    /// A variable of the source program.
    ValueLabel = "label",
}

/// A [`Value`] that is known to be an instruction.
pub(crate) type Inst = Value;

/// Something for every key: the default, until it is set.
#[derive(Clone)]
pub(crate) struct Table<K, V> {
    entries: Vec<V>,
    default: V,
    key: PhantomData<K>,
}

impl<K, V: Clone + Default> Table<K, V> {
    /// With room for `len` keys from the start.
    pub fn new(len: usize) -> Self {
        Self { entries: vec![V::default(); len], default: V::default(), key: PhantomData }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, index: usize) -> &mut V {
        self.entries.resize(index + 1 + index / 8, V::default());
        &mut self.entries[index]
    }
}

impl<K, V: Clone + Default> Default for Table<K, V> {
    fn default() -> Self {
        Self::new(0)
    }
}

impl<K: Entity, V> Index<K> for Table<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        self.entries.get(key.index()).unwrap_or(&self.default)
    }
}

impl<K: Entity, V: Clone + Default> IndexMut<K> for Table<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        let index = key.index();
        if index < self.entries.len() { &mut self.entries[index] } else { self.grow(index) }
    }
}

/// A set of keys.
pub(crate) struct Set<K>(Table<K, bool>);

impl<K> Default for Set<K> {
    fn default() -> Self {
        Self(Table::default())
    }
}

impl<K: Entity> Set<K> {
    /// With room for `len` keys from the start.
    pub fn new(len: usize) -> Self {
        Self(Table::new(len))
    }

    #[inline]
    pub fn contains(&self, key: K) -> bool {
        self.0[key]
    }

    /// Whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: K) -> bool {
        !std::mem::replace(&mut self.0[key], true)
    }
}
