//! Chains that workers append to side by side.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Chain;
use super::victims::Spillable;
use crate::{Context, Result, lock};

pub(crate) struct ChainSet {
    context: Arc<Context>,
    chains: Vec<Mutex<Chain>>,
    /// Each chain's pages, for choosing a victim without locks.
    pages: Vec<AtomicU32>,
}

/// One chain of a set.
pub(crate) struct SharedChain {
    pub set: Arc<ChainSet>,
    pub index: usize,
}

impl ChainSet {
    pub fn new(context: &Arc<Context>, count: usize) -> Arc<ChainSet> {
        let set = Arc::new(ChainSet {
            context: context.clone(),
            chains: (0..count).map(|_| Mutex::new(Chain::new(context))).collect(),
            pages: (0..count).map(|_| AtomicU32::new(0)).collect(),
        });
        context.victims.add(Arc::downgrade(&set) as _);
        set
    }

    pub fn len(&self) -> usize {
        self.chains.len()
    }

    /// Locks a chain for `change`, which must not ask any set for room.
    pub fn change<T>(&self, index: usize, change: impl FnOnce(&mut Chain) -> T) -> T {
        let mut chain = lock(&self.chains[index]);
        let (result, pages) = (change(&mut chain), chain.pages() as u32);
        // Neighbours share this cache line.
        if self.pages[index].load(Relaxed) != pages {
            self.pages[index].store(pages, Relaxed);
        }
        result
    }

    pub fn take(&self, index: usize) -> Chain {
        self.change(index, |chain| std::mem::replace(chain, Chain::new(&self.context)))
    }

    /// Appends `parts`, and spills other chains if that takes a page.
    pub fn append(&self, index: usize, parts: &[&[u8]]) -> Result<()> {
        let len = parts.iter().map(|part| part.len()).sum();
        let within_page = |chain: &mut Chain| (chain.room() >= len).then(|| chain.append(parts));
        if let Some(appended) = self.change(index, within_page) {
            return appended;
        }
        while self.context.held.bytes() < len + self.context.plan.page_bytes
            && let Some(victim) = self.context.victims.claim_largest()
        {
            victim.spill()?;
        }
        self.change(index, |chain| chain.append(parts))
    }

    pub fn members(self: &Arc<Self>) -> impl Iterator<Item = SharedChain> {
        (0..self.len()).map(|index| SharedChain { set: self.clone(), index })
    }
}

impl SharedChain {
    pub fn change<T>(&self, change: impl FnOnce(&mut Chain) -> T) -> T {
        self.set.change(self.index, change)
    }

    pub fn take(&self) -> Chain {
        self.set.take(self.index)
    }
}

impl Spillable for ChainSet {
    fn page_counts(&self) -> &[AtomicU32] {
        &self.pages
    }

    fn spill(&self, index: usize) -> Result<()> {
        self.change(index, Chain::spill)
    }
}
