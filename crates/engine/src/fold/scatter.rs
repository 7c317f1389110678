use super::carried::Carried;
use super::partitions::{Compactor, Credit, partition_of};
use super::record::{HEADER, write_header, write_state};
use super::{Aggregate, HotKeys, Partitions};
use crate::Result;
use crate::keys::{Batch, PADDING, Padded, Selection, with_vectors, with_width};
use crate::memory::{Page, Reservation, prefetch};
use crate::sort::Normalized;

/// How far ahead of a partition's last record its page is fetched.
const LOOK_AHEAD: usize = 192;

/// One worker's way into [`Partitions`]. Nothing is complete until [`Scatter::finish`].
pub struct Scatter<'a, A> {
    partitions: &'a Partitions,
    hot: Option<HotKeys<A>>,
    pages: OpenPages<A>,
}

impl<'a, A: Aggregate> Scatter<'a, A> {
    /// A scatter that combines the records of a key early, where that pays.
    pub fn new(partitions: &'a Partitions, aggregate: A, memory: Reservation) -> Result<Self> {
        let context = partitions.context();
        let hot_memory = memory.split(context.plan.hot_bytes.min(memory.bytes() / 2))?;
        let hot = Some(HotKeys::new(aggregate, hot_memory, partitions.hasher().clone())?);
        let compactor = Compactor::new(context, aggregate, memory)?;
        Ok(Scatter { partitions, hot, pages: OpenPages::new(partitions, compactor) })
    }

    /// A scatter that keeps every record, so that all can be replayed.
    pub fn without_combining(partitions: &'a Partitions) -> Self {
        Scatter { partitions, hot: None, pages: OpenPages::new(partitions, None) }
    }

    pub fn add_one(&mut self, key: Padded<'_>, value: u64) -> Result<()> {
        self.pages.add_one(self.partitions, key, value)
    }

    /// Adds a record of a [join](super::join). One without a key matches nothing, whatever its hash.
    #[inline(always)]
    pub fn add_carried(
        &mut self,
        key: Option<Padded<'_>>,
        hash: u64,
        record: Carried<'_>,
    ) -> Result<()> {
        self.pages.add_carried(self.partitions, key, hash, record)
    }

    pub fn add_hashed(&mut self, batch: &Batch<'_>) -> Result<()> {
        let Scatter { partitions, hot, pages } = self;
        let Some(hot) = hot else {
            return pages.add(partitions, batch, &Selection::first(batch.len));
        };
        let misses = hot.absorb(batch, |key, state| pages.add_state(partitions, key, state))?;
        pages.add(partitions, batch, misses)
    }

    pub fn finish(mut self) -> Result<()> {
        for (key, state) in self.hot.iter().flat_map(|hot| hot.table().entries()) {
            self.pages.add_state(self.partitions, key, state)?;
        }
        self.pages.finish(self.partitions)
    }
}

/// The page that one worker is filling for each partition.
pub(super) struct OpenPages<A> {
    open: Vec<Option<OpenPage>>,
    /// Pages are taken from the pool, and room for them from the held share, several at a time.
    spare: Vec<Page>,
    credit: Credit,
    compactor: Option<Compactor<A>>,
}

struct OpenPage {
    page: Page,
    filled: usize,
}

impl<A: Aggregate> OpenPages<A> {
    pub fn new(partitions: &Partitions, compactor: Option<Compactor<A>>) -> Self {
        let open = std::iter::repeat_with(|| None).take(partitions.count()).collect();
        OpenPages { open, spare: Vec::new(), credit: Credit::new(partitions.context()), compactor }
    }

    pub fn add(
        &mut self,
        partitions: &Partitions,
        batch: &Batch<'_>,
        selection: &Selection,
    ) -> Result<()> {
        with_width!(batch, WIDTH => with_vectors!(partitions.hasher().simd, _ => {
            for index in selection.iter() {
                let (key, hash, value) = (batch.key(index), batch.hashes[index], batch.values[index]);
                match !A::STATE_IS_VALUE && batch.has_states() {
                    true => self.add_state_within::<WIDTH>(partitions, key, hash, batch.state(index)),
                    false => self.add_within::<WIDTH>(partitions, key, hash, value),
                }?;
            }
            Ok(())
        }))
    }

    fn add_one(&mut self, partitions: &Partitions, key: Padded<'_>, value: u64) -> Result<()> {
        self.add_within::<{ PADDING / 16 }>(partitions, key, partitions.hasher().hash(key), value)
    }

    fn add_state(
        &mut self,
        partitions: &Partitions,
        key: Padded<'_>,
        state: A::State,
    ) -> Result<()> {
        let hash = partitions.hasher().hash(key);
        self.add_state_within::<{ PADDING / 16 }>(partitions, key, hash, state)
    }

    #[inline(always)]
    fn add_state_within<const N: usize>(
        &mut self,
        partitions: &Partitions,
        key: Padded<'_>,
        hash: u64,
        state: A::State,
    ) -> Result<()> {
        let index = self.index_of(hash);
        if let Some(OpenPage { page, filled }) = &mut self.open[index]
            && let Some(room) = page.get_mut(*filled..*filled + PADDING + key.len().max(N * 16))
        {
            prefetch(room, LOOK_AHEAD);
            let front = room.first_chunk_mut().expect("the room holds a state");
            let front_len = write_state::<A>(front, key.len(), state);
            key.copy_within::<N>(&mut room[front_len..]);
            *filled += front_len + key.len();
            return Ok(());
        }
        let mut front = [0; PADDING];
        let len = write_state::<A>(&mut front, key.len(), state);
        self.add_bytes(partitions, index, &front[..len], &[key.bytes()])
    }

    /// Adds a record that is kept whole, in the partition of `hash`.
    #[inline(always)]
    pub fn add_carried(
        &mut self,
        partitions: &Partitions,
        key: Option<Padded<'_>>,
        hash: u64,
        Carried { position, tag, payload }: Carried<'_>,
    ) -> Result<()> {
        let key_len = Normalized::number(key.map_or(0, |key| key.len() as u64 + 1), false);
        let (key, tag) = (key.unwrap_or(Padded::EMPTY), Normalized::number(tag, false));
        let len = key_len.as_slice().len() + key.len() + tag.as_slice().len() + payload.len();
        let index = self.index_of(hash);
        if let Some(OpenPage { page, filled }) = &mut self.open[index]
            && let Some(room) = page.get_mut(*filled..*filled + HEADER + len + PADDING)
        {
            prefetch(room, LOOK_AHEAD);
            let header = room.first_chunk_mut().expect("the room holds a header");
            let mut at = write_header(header, len, position);
            at += key_len.copy_to(&mut room[at..]);
            key.copy_to(&mut room[at..]);
            at += key.len();
            at += tag.copy_to(&mut room[at..]);
            payload.copy_to(&mut room[at..]);
            *filled += at + payload.len();
            return Ok(());
        }
        let mut header = [0; HEADER];
        let header_len = write_header(&mut header, len, position);
        let pieces = [key_len.as_slice(), key.bytes(), tag.as_slice(), payload.bytes()];
        self.add_bytes(partitions, index, &header[..header_len], &pieces)
    }

    #[inline(always)]
    fn index_of(&self, hash: u64) -> usize {
        partition_of(hash, self.open.len())
    }

    #[inline(always)]
    fn add_within<const N: usize>(
        &mut self,
        partitions: &Partitions,
        key: Padded<'_>,
        hash: u64,
        value: u64,
    ) -> Result<()> {
        let index = self.index_of(hash);
        if let Some(OpenPage { page, filled }) = &mut self.open[index]
            && let Some(room) = page.get_mut(*filled..*filled + HEADER + key.len().max(N * 16))
        {
            prefetch(room, LOOK_AHEAD);
            let header = room.first_chunk_mut().expect("the room holds a header");
            let header_len = write_header(header, key.len(), value);
            key.copy_within::<N>(&mut room[header_len..]);
            *filled += header_len + key.len();
            return Ok(());
        }
        let mut header = [0; HEADER];
        let len = write_header(&mut header, key.len(), value);
        self.add_bytes(partitions, index, &header[..len], &[key.bytes()])
    }

    /// Adds a record of any length, on a new page if need be.
    #[inline(never)]
    fn add_bytes(
        &mut self,
        partitions: &Partitions,
        index: usize,
        header: &[u8],
        key: &[&[u8]],
    ) -> Result<()> {
        let key_len: usize = key.iter().map(|piece| piece.len()).sum();
        let (context, len) = (partitions.context(), header.len() + key_len);
        if len > context.plan.page_bytes {
            return partitions.add_long(index, header, key);
        }
        if self.open[index].as_ref().is_none_or(|open| open.filled + len > open.page.len()) {
            self.close(partitions, index)?;
            if self.spare.is_empty() {
                context.pool.take_many(context.plan.pages_at_once(), &mut self.spare)?;
            }
            self.open[index] = self.spare.pop().map(|page| OpenPage { page, filled: 0 });
        }
        let OpenPage { page, filled } = self.open[index].as_mut().expect("a page is open");
        for piece in [header].iter().chain(key) {
            page[*filled..][..piece.len()].copy_from_slice(piece);
            *filled += piece.len();
        }
        Ok(())
    }

    fn close(&mut self, partitions: &Partitions, index: usize) -> Result<()> {
        let Some(OpenPage { mut page, filled }) = self.open[index].take() else { return Ok(()) };
        page.set_len(filled);
        partitions.add_page(index, page, &mut self.credit, self.compactor.as_mut())
    }

    pub fn finish(mut self, partitions: &Partitions) -> Result<()> {
        (0..self.open.len()).try_for_each(|index| self.close(partitions, index))
    }
}
