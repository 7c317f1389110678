//! Packs ascending records into a B+tree, from the bottom up.
//!
//! | file | holds |
//! |---|---|
//! | `.dat` | leaves: a count, an unused link, the records |
//! | `.idn` | branches: a kind, a count, each child's greatest key but the last's, the children |
//! | `.bpt` | the root's number, and the numbers of branches and of leaves |
//!
//! Blocks are full, except that the last two of a level share their content evenly if the last
//! would be less than half full.

use std::io::{self, Write};

use hashfold_io::Result;

use super::DatabaseDir;
use super::file::NewFile;

const BLOCK_BYTES: usize = 8192;
const BLOCKS_AT_ONCE: usize = 64;
const LEAF_HEADER: usize = 8;
const BRANCH_HEADER: usize = 4;
const CHILD_BYTES: usize = 4;
const ABOVE_LEAVES: u8 = 7;
const ABOVE_BRANCHES: u8 = 6;

#[derive(Clone, Copy)]
pub(crate) struct TreeLayout {
    pub record_bytes: usize,
    key_bytes: usize,
    most_records: usize,
    most_children: usize,
}

impl TreeLayout {
    pub const TRIPLES: TreeLayout =
        TreeLayout { record_bytes: 24, key_bytes: 24, most_records: 341, most_children: 292 };
    pub const QUADS: TreeLayout =
        TreeLayout { record_bytes: 32, key_bytes: 32, most_records: 255, most_children: 226 };
    pub const HASHES: TreeLayout = TreeLayout { key_bytes: 16, ..TreeLayout::TRIPLES };

    /// Jena leaves room for whole records, even where keys are shorter.
    fn children_offset(self) -> usize {
        BRANCH_HEADER + (self.most_children - 1) * self.record_bytes
    }
}

/// The records or children of one level that are not yet in a block.
struct Level {
    items: Vec<u8>,
    item_bytes: usize,
    capacity: usize,
}

impl Level {
    /// Enough for a full block and a half-full one after it.
    fn ample_bytes(&self) -> usize {
        (self.capacity + self.capacity / 2) * self.item_bytes
    }

    /// The size of the next block's content. `None` if that depends on later items.
    fn next_block_bytes(&self, is_ending: bool) -> Option<usize> {
        let len = self.items.len() / self.item_bytes;
        match len {
            _ if self.items.len() >= self.ample_bytes() => Some(self.capacity),
            _ if !is_ending || len == 0 => None,
            _ if len > self.capacity => Some(len / 2),
            _ => Some(len),
        }
        .map(|count| count * self.item_bytes)
    }
}

/// Blocks that are numbered as they are appended.
struct BlockFile {
    file: NewFile,
    buffer: Vec<u8>,
    blocks: u64,
}

impl BlockFile {
    /// Returns the number of a new block, and its zeroed bytes.
    fn next_block(&mut self) -> io::Result<([u8; CHILD_BYTES], &mut [u8])> {
        if self.buffer.len() == BLOCKS_AT_ONCE * BLOCK_BYTES {
            self.flush()?;
        }
        let number = i32::try_from(self.blocks)
            .map_err(|_| io::Error::other("an index is past TDB2's limit of 2^31 blocks"))?;
        let start = self.buffer.len();
        self.blocks += 1;
        self.buffer.resize(start + BLOCK_BYTES, 0);
        Ok((number.to_be_bytes(), &mut self.buffer[start..]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file
            .write_at(&self.buffer, self.blocks * BLOCK_BYTES as u64 - self.buffer.len() as u64)?;
        self.buffer.clear();
        Ok(())
    }
}

/// Takes records as a byte stream, and passes those of each leaf to `watch`.
pub(crate) struct Tree<W> {
    layout: TreeLayout,
    watch: W,
    records: u64,
    /// Level 0 holds records. The others hold children, each as its greatest key and block number.
    levels: Vec<Level>,
    leaves: BlockFile,
    branches: BlockFile,
    state: NewFile,
}

impl<W: FnMut(&[u8])> Tree<W> {
    pub fn create(
        folder: &DatabaseDir,
        name: &str,
        layout: TreeLayout,
        watch: W,
    ) -> Result<Tree<W>> {
        let create = |extension: &str| folder.create(&format!("{name}.{extension}"));
        let blocks = |file| BlockFile { file, buffer: Vec::new(), blocks: 0 };
        let levels = vec![Level {
            items: Vec::new(),
            item_bytes: layout.record_bytes,
            capacity: layout.most_records,
        }];
        Ok(Tree {
            layout,
            watch,
            records: 0,
            levels,
            leaves: blocks(create("dat")?),
            branches: blocks(create("idn")?),
            state: create("bpt")?,
        })
    }

    /// Writes a level's blocks whose size is known.
    fn write_ready(&mut self, level: usize, is_ending: bool) -> io::Result<()> {
        while let Some(bytes) = self.levels[level].next_block_bytes(is_ending) {
            self.write_block(level, bytes)?;
        }
        Ok(())
    }

    /// Writes a level's first `bytes` as a block, and adds that to the level above.
    fn write_block(&mut self, level: usize, bytes: usize) -> io::Result<()> {
        let (layout, Level { items, item_bytes, .. }) = (self.layout, &mut self.levels[level]);
        let (content, count) = (&items[..bytes], bytes / *item_bytes);
        let number = if level == 0 {
            let (number, block) = self.leaves.next_block()?;
            block[..LEAF_HEADER]
                .copy_from_slice([count as u32, u32::MAX].map(u32::to_be_bytes).as_flattened());
            block[LEAF_HEADER..][..bytes].copy_from_slice(content);
            (self.watch)(content);
            self.records += count as u64;
            number
        } else {
            let (number, block) = self.branches.next_block()?;
            block[..BRANCH_HEADER].copy_from_slice(&(count as u32 - 1).to_be_bytes());
            block[0] = if level == 1 { ABOVE_LEAVES } else { ABOVE_BRANCHES };
            for (index, (key, child)) in
                content.chunks(*item_bytes).map(|item| item.split_at(layout.key_bytes)).enumerate()
            {
                if index + 1 < count {
                    block[BRANCH_HEADER + index * layout.key_bytes..][..layout.key_bytes]
                        .copy_from_slice(key);
                }
                block[layout.children_offset() + index * CHILD_BYTES..][..CHILD_BYTES]
                    .copy_from_slice(child);
            }
            number
        };
        let mut greatest = [0; 32];
        if let Some(last) = content.rchunks(*item_bytes).next() {
            greatest[..layout.key_bytes].copy_from_slice(&last[..layout.key_bytes]);
        }
        items.drain(..bytes);

        if level + 1 == self.levels.len() {
            self.levels.push(Level {
                items: Vec::new(),
                item_bytes: layout.key_bytes + CHILD_BYTES,
                capacity: layout.most_children,
            });
        }
        self.levels[level + 1].items.extend(greatest[..layout.key_bytes].iter().chain(&number));
        self.write_ready(level + 1, false)
    }

    /// Returns the number of records.
    pub fn finish(mut self) -> Result<u64> {
        self.write_ready(0, true)?;
        if self.leaves.blocks == 0 {
            self.write_block(0, 0)?;
        }
        // The root is always a branch. It is the last one, and the only child of the top level.
        let mut level = 1;
        while level == 1
            || level + 1 < self.levels.len()
            || self.levels[level].items.len() > self.levels[level].item_bytes
        {
            self.write_ready(level, true)?;
            level += 1;
        }
        self.leaves.flush()?;
        self.branches.flush()?;
        let state = [self.branches.blocks - 1, self.branches.blocks, self.leaves.blocks];
        self.state.write_at(state.map(u64::to_be_bytes).as_flattened(), 0)?;
        Ok(self.records)
    }
}

impl<W: FnMut(&[u8])> Write for Tree<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let records = &mut self.levels[0];
        let taken = bytes.len().min(records.ample_bytes() - records.items.len());
        records.items.extend_from_slice(&bytes[..taken]);
        self.write_ready(0, false)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
