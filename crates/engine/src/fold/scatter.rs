use super::partitions::Compactor;
use super::record::{HEADER, write_header};
use super::{Fold, HotKeys, Partitions, Sum};
use crate::Result;
use crate::keys::{Batch, PADDING, Padded, Selection, with_vectors, with_width};
use crate::memory::{Page, prefetch};

/// How far ahead of a partition's last record its page is fetched.
const LOOK_AHEAD: usize = 192;

/// One worker's way into [`Partitions`]. Nothing is complete until [`Scatter::finish`].
pub struct Scatter<'a, F> {
    partitions: &'a Partitions,
    fold: F,
    hot: Option<HotKeys>,
    pages: OpenPages<F>,
}

impl<'a> Scatter<'a, Sum> {
    /// A scatter that folds nothing, so that every record can be replayed.
    pub fn keeping_all(partitions: &'a Partitions) -> Self {
        Scatter { partitions, fold: Sum, hot: None, pages: OpenPages::new(partitions) }
    }
}

impl<'a, F: Fold> Scatter<'a, F> {
    /// A scatter that folds repeats early, in at most `bytes` of the work memory.
    pub fn new(partitions: &'a Partitions, fold: F, bytes: usize) -> Result<Self> {
        let context = partitions.context();
        let hot_bytes = context.plan.hot_bytes.min(bytes / 2);
        let hot = Some(HotKeys::new(hot_bytes, partitions.hasher().clone())?);
        let compactor = Some(Compactor::new(context, bytes - hot_bytes, fold)?);
        Ok(Scatter {
            partitions,
            fold,
            hot,
            pages: OpenPages { compactor, ..OpenPages::new(partitions) },
        })
    }

    pub fn add_one(&mut self, key: Padded<'_>, value: u64) -> Result<()> {
        self.pages.add_one(self.partitions, key, value)
    }

    pub fn add(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        self.partitions.hasher().hash_batch(batch);
        self.add_hashed(batch)
    }

    pub fn add_hashed(&mut self, batch: &Batch<'_>) -> Result<()> {
        let Scatter { partitions, fold, hot, pages } = self;
        let Some(hot) = hot else {
            return pages.add(partitions, batch, &Selection::first(batch.len));
        };
        let misses =
            hot.absorb(batch, *fold, |key, state| pages.add_one(partitions, key, state))?;
        pages.add(partitions, batch, misses)
    }

    pub fn finish(mut self) -> Result<()> {
        for (key, state) in self.hot.iter().flat_map(|hot| hot.table().entries()) {
            self.pages.add_one(self.partitions, key, state)?;
        }
        self.pages.finish(self.partitions)
    }
}

/// The page that one worker is filling for each partition.
pub(super) struct OpenPages<F> {
    open: Vec<Option<OpenPage>>,
    compactor: Option<Compactor<F>>,
}

struct OpenPage {
    page: Page,
    filled: usize,
}

impl<F: Fold> OpenPages<F> {
    pub fn new(partitions: &Partitions) -> Self {
        let open = std::iter::repeat_with(|| None).take(partitions.count()).collect();
        OpenPages { open, compactor: None }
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
                self.add_within::<WIDTH>(partitions, key, hash, value)?;
            }
            Ok(())
        }))
    }

    fn add_one(&mut self, partitions: &Partitions, key: Padded<'_>, value: u64) -> Result<()> {
        self.add_within::<{ PADDING / 16 }>(partitions, key, partitions.hasher().hash(key), value)
    }

    #[inline(always)]
    fn add_within<const N: usize>(
        &mut self,
        partitions: &Partitions,
        key: Padded<'_>,
        hash: u64,
        value: u64,
    ) -> Result<()> {
        let index = ((hash >> 48) as usize * self.open.len()) >> 16;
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
        self.add_to_new_page(partitions, index, key.bytes(), value)
    }

    #[inline(never)]
    fn add_to_new_page(
        &mut self,
        partitions: &Partitions,
        index: usize,
        key: &[u8],
        value: u64,
    ) -> Result<()> {
        let mut header = [0; HEADER];
        let header_len = write_header(&mut header, key.len(), value);
        let filled = header_len + key.len();
        if filled > partitions.context().plan.page_bytes {
            return partitions.add_long(index, &header[..header_len], key);
        }
        self.close(partitions, index)?;
        let mut page = partitions.context().pool.take()?;
        page[..header_len].copy_from_slice(&header[..header_len]);
        page[header_len..filled].copy_from_slice(key);
        self.open[index] = Some(OpenPage { page, filled });
        Ok(())
    }

    fn close(&mut self, partitions: &Partitions, index: usize) -> Result<()> {
        let Some(OpenPage { mut page, filled }) = self.open[index].take() else { return Ok(()) };
        page.set_len(filled);
        partitions.add_page(index, page, self.compactor.as_mut())
    }

    pub fn finish(mut self, partitions: &Partitions) -> Result<()> {
        (0..self.open.len()).try_for_each(|index| self.close(partitions, index))
    }
}
