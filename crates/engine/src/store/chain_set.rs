//! Chains that workers append to side by side. When pages run out, the largest chain of any set
//! gives its own up, so that a step's results can push out the chains that wait for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use super::Chain;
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

/// All sets of a job.
#[derive(Default)]
pub(crate) struct ChainSets(Mutex<Vec<Weak<ChainSet>>>);

impl ChainSet {
    pub fn new(context: &Arc<Context>, count: usize) -> Arc<ChainSet> {
        let set = Arc::new(ChainSet {
            context: context.clone(),
            chains: (0..count).map(|_| Mutex::new(Chain::new(context))).collect(),
            pages: (0..count).map(|_| AtomicU32::new(0)).collect(),
        });
        let mut all = lock(&context.chain_sets.0);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&set));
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
            && let Some(victim) = self.context.chain_sets.claim_largest()
        {
            victim.change(Chain::spill)?;
        }
        self.change(index, |chain| chain.append(parts))
    }

    /// The pages of the largest chain, and those of all.
    pub fn pages(&self) -> (usize, usize) {
        let pages = self.pages.iter().map(|pages| pages.load(Relaxed) as usize);
        pages.fold((0, 0), |(largest, all), pages| (largest.max(pages), all + pages))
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

impl ChainSets {
    fn all(&self) -> Vec<Arc<ChainSet>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }

    /// Finds the chain with the most pages, and keeps other workers from choosing it too.
    pub fn claim_largest(&self) -> Option<SharedChain> {
        let largest_of = |set: Arc<ChainSet>| {
            let sizes = set.pages.iter().map(|pages| pages.load(Relaxed));
            sizes.zip(0..).max().map(|(pages, index)| (pages, SharedChain { set, index }))
        };
        let largest = self.all().into_iter().filter_map(largest_of).max_by_key(|it| it.0);
        let (_, victim) = largest.filter(|&(pages, _)| pages > 0)?;
        victim.set.pages[victim.index].store(0, Relaxed);
        Some(victim)
    }

    /// The pages that spilling could free.
    pub fn pages(&self) -> usize {
        self.all().iter().map(|set| set.pages().1).sum()
    }
}
