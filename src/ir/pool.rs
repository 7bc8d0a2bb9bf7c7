//! Many short lists in one vector.

use std::ops::{Index, IndexMut, Range};

/// A list that outgrows its room moves to the end, and takes twice as much. So it leaves behind less
/// room than it has. Nothing is reused until the pool is cleared.
pub(crate) struct Pool<T>(Vec<T>);

/// A list in a [`Pool`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Pooled {
    start: u32,
    len: u32,
    room: u32,
}

impl Pooled {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len as u32);
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Pool<T> {
    pub fn with_capacity(items: usize) -> Self {
        Self(Vec::with_capacity(items))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, list: &mut Pooled, item: T) {
        self.extend(list, &[item]);
    }

    #[inline]
    pub fn extend(&mut self, list: &mut Pooled, items: &[T]) {
        let (end, len) = (list.len as usize, list.len as usize + items.len());
        if len > list.room as usize {
            self.rehouse(list, len, items[0]);
        }
        list.len = len as u32;
        self[*list][end..].copy_from_slice(items);
    }

    #[inline(never)]
    fn rehouse(&mut self, list: &mut Pooled, len: usize, filler: T) {
        let (start, room) = (self.0.len(), len.max(2 * list.room as usize).max(4));
        let end = u32::try_from(start + room).expect("a function's size is limited");
        self.0.resize(end as usize, filler);
        if list.len > 0 {
            self.0.copy_within(list.range(), start);
        }
        (list.start, list.room) = (start as u32, room as u32);
    }

    /// Keeps the items that `stays` accepts, given their positions too.
    pub fn retain(&mut self, list: &mut Pooled, mut stays: impl FnMut(usize, T) -> bool) {
        let (items, mut kept) = (&mut self[*list], 0);
        for position in 0..items.len() {
            items[kept] = items[position];
            kept += usize::from(stays(position, items[position]));
        }
        list.truncate(kept);
    }
}

impl<T> Index<Pooled> for Pool<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: Pooled) -> &[T] {
        &self.0[list.range()]
    }
}

impl<T> IndexMut<Pooled> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, list: Pooled) -> &mut [T] {
        &mut self.0[list.range()]
    }
}

#[test]
fn lists_that_share_a_pool_behave_as_vectors() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut pool, mut lists) = (Pool::default(), [Pooled::default(); 5]);
    let mut models = [const { Vec::new() }; 5];
    for item in 0..5000 {
        let which = random.usize(..5);
        let (list, model) = (&mut lists[which], &mut models[which]);
        match random.u8(..40) {
            0 => (pool.retain(list, |_, it| it % 3 > 0), model.retain(|it| it % 3 > 0)),
            1 => (list.truncate(7), model.truncate(7)),
            2..8 => (pool.extend(list, &[item; 9]), model.extend([item; 9])),
            _ => (pool.push(list, item), model.push(item)),
        };
        assert!(lists.iter().zip(&models).all(|(&list, model)| pool[list] == model[..]));
    }
}
