//! Divides the budget, once, before any work starts.
//!
//! | share | holds |
//! |---|---|
//! | fixed | the program's image and stacks, and what the caller and the libraries allocate |
//! | slack | small allocations |
//! | work | the current phase's read buffers, tables, sort buffers or merge blocks |
//! | open pages | the page that each worker is filling for each partition |
//! | held | full pages and loans; pages that do not fit here are spilled |

use std::hash::{BuildHasher, RandomState};

use crate::keys::Simd;
use crate::store::{Compress, MOST_FRAME_BYTES, compressor_bytes};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// From here up the budget covers the whole process, and below it only the heap.
const WHOLE_PROCESS_FROM: usize = 16 * MIB;
const IMAGE_BYTES: usize = 7 * MIB;
const SMALL_IMAGE_BYTES: usize = 11 * MIB / 2;
const STACK_BYTES: usize = 128 * KIB;
const SMALL_ALLOCATION_BYTES: usize = 192 * KIB;
/// With less than this for each, further threads make partitions and ranges too small to pay.
const THREAD_BYTES: usize = 16 * MIB;
const TASKS_PER_WORKER: u64 = 12;
const LEAST_WORK_BYTES: usize = 400 * KIB;
/// The size of a partition whose table still fits a core's cache.
const PARTITION_BYTES: usize = 2 * MIB;
/// The size of a range that is sorted within that cache.
const RANGE_BYTES: usize = MIB;
/// With less of the held share for each range, spills are so small that they cost far more.
const HELD_BYTES_PER_RANGE: usize = 96 * KIB;

/// The sizes of everything in a job. The fields are public so that tests can shrink them, and so
/// reach every path with small inputs.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The budget. What the other shares leave of it is slack.
    pub memory: usize,
    pub threads: usize,
    /// The longest input record. The engine takes twice this, as a key may be carried beside it.
    pub record_bytes: usize,
    pub fixed_bytes: usize,
    pub work_bytes: usize,
    pub held_bytes: usize,
    pub page_bytes: usize,
    /// The most partitions that one scatter makes.
    pub fan_out: usize,
    /// The partitions of every scatter, where the tasks of a job must agree on them.
    pub partitions: Option<usize>,
    /// The ranges into which a sort divides its records at once. If it needs more and can have
    /// fewer than the least, it makes runs.
    pub least_ranges: usize,
    pub most_ranges: usize,
    /// The best size for a range, in a sort buffer.
    pub range_bytes: usize,
    /// The input that a worker takes at a time.
    pub block_bytes: usize,
    /// A worker's table of hot keys.
    pub hot_bytes: usize,
    /// The unit in which sorted runs are written and merged, and spilled data is checked.
    pub run_block_bytes: usize,
    pub compress: Compress,
    /// How much of the system's cache spilled data may fill ahead of its readers.
    pub cache_bytes: usize,
    pub simd: Simd,
    /// All hash functions follow from this.
    pub seed: u64,
    /// Every hash is masked with this. Zero makes all keys collide.
    pub hash_mask: u64,
}

impl Plan {
    pub const LEAST_MEMORY: usize = MIB;
    /// Up to this budget the plan allows less for the program's code, as the command drops most of it.
    pub const SMALL_MEMORY: usize = 64 * MIB;
    /// The budget over the longest record that it is sure to take.
    pub const RECORD_SHARE: usize = 16;
    /// Offsets within a record and its key are 32 bits wide.
    pub const RECORD_LIMIT: usize = 1 << 30;

    /// Plans a job within `memory` bytes, of which the caller itself keeps `reserved`. That comes
    /// out of the pages first, and then out of the longest record. Returns `None` if too little
    /// is left.
    pub fn new(memory: usize, reserved: usize, threads: usize) -> Option<Plan> {
        if memory < Self::LEAST_MEMORY {
            return None;
        }
        let threads = Self::threads_in(memory, threads);
        let usable = (memory - overhead_bytes(memory, threads)).checked_sub(reserved)?;
        let work_bytes =
            wanted_work_bytes(memory).min(usable.checked_sub(least_pool_bytes(memory))?);
        let record_bytes = (work_bytes / 13 * 2).min(Self::RECORD_LIMIT);
        if work_bytes < (memory / 10).max(LEAST_WORK_BYTES) {
            return None;
        }
        let run_block_bytes = power_of_two(work_bytes / 512, 2 * KIB, MOST_FRAME_BYTES);
        let compressors_bytes = threads * compressor_bytes(run_block_bytes);
        let (compress, pool_bytes) = match usable - work_bytes {
            left if left >= 16 * compressors_bytes => {
                (Compress::WhereItWins, left - compressors_bytes)
            }
            left => (Compress::Never, left),
        };

        let open_bytes = pool_bytes / 3 / threads;
        // Each worker leaves a page of each partition half empty, so many workers get small pages.
        let largest_page = (256 * KIB / threads).clamp(4 * KIB, 16 * KIB);
        let page_bytes = power_of_two(open_bytes / 256, KIB, largest_page);
        let fan_out = (open_bytes / page_bytes * 32 / 33).clamp(2, 1024);
        let held_bytes = pool_bytes - threads * (fan_out + pages_at_once(fan_out)) * page_bytes;
        let share = work_bytes / threads;
        Some(Plan {
            memory,
            threads,
            record_bytes,
            fixed_bytes: memory - slack_bytes(memory) - work_bytes - pool_bytes,
            work_bytes,
            held_bytes,
            page_bytes,
            fan_out,
            partitions: None,
            least_ranges: 16,
            // A range should have some full pages when its turn to be spilled comes.
            most_ranges: (held_bytes / page_bytes / 4).min(2048),
            range_bytes: RANGE_BYTES.min(share / 6),
            block_bytes: power_of_two(share / 24, 4 * KIB, 256 * KIB),
            hot_bytes: (share / 6).min(2 * MIB),
            run_block_bytes,
            compress,
            cache_bytes: 0,
            simd: Simd::fastest(),
            seed: RandomState::new().hash_one(0),
            hash_mask: u64::MAX,
        })
    }

    /// Makes every scatter have `count` partitions, with smaller pages or fewer threads if need be.
    pub fn fix_partitions(&mut self, count: usize) {
        let open_bytes = self.open_bytes();
        (self.partitions, self.fan_out) = (Some(count), self.fan_out.max(count));
        while self.open_bytes() > open_bytes {
            match self.threads > 1 && self.page_bytes <= KIB {
                true => self.threads -= 1,
                false => self.page_bytes /= 2,
            }
        }
    }

    /// How many partitions suit about `bytes` of records, or any amount if that is unknown.
    pub fn partitions_for(&self, bytes: Option<u64>) -> usize {
        let partition_bytes = PARTITION_BYTES.min(self.share() / 8).max(1);
        let wanted = bytes.map_or(u64::MAX, |bytes| bytes / partition_bytes as u64);
        self.partitions.unwrap_or(wanted.max(4 * self.threads as u64).min(self.fan_out as u64) as _)
    }

    /// How many ranges suit about `bytes` in sort buffers, or any amount if that is unknown.
    pub(crate) fn ranges_for(&self, bytes: Option<u64>) -> usize {
        let wanted = bytes.map_or(u64::MAX, |bytes| match bytes > self.held_bytes as u64 {
            true => {
                let fewest = bytes / (self.share() as u64 / 4).min(4 * self.range_bytes as u64);
                (bytes / self.range_bytes as u64)
                    .min(fewest.max((self.held_bytes / HELD_BYTES_PER_RANGE) as u64))
            }
            false => bytes / self.range_bytes as u64,
        });
        wanted.max(4 * self.threads as u64).min(self.most_ranges.max(2) as u64) as usize
    }

    /// The workers that are worth starting for `bytes` of records. Each must first touch its buffers.
    pub fn workers_for(&self, bytes: u64) -> usize {
        let tasks = bytes.div_ceil(self.range_bytes as u64);
        (tasks / TASKS_PER_WORKER).max(tasks.min(2)).clamp(1, self.threads as u64) as usize
    }

    /// How many of `threads` a budget can feed.
    pub fn threads_in(memory: usize, threads: usize) -> usize {
        threads.clamp(1, (memory / THREAD_BYTES).max(2))
    }

    /// The most that a caller can reserve without shortening the longest record.
    pub fn reservable_bytes(memory: usize, threads: usize) -> usize {
        let overhead = overhead_bytes(memory, Self::threads_in(memory, threads));
        memory.saturating_sub(overhead + wanted_work_bytes(memory) + least_pool_bytes(memory))
    }

    /// The pages that workers may be filling at once.
    pub(crate) fn open_bytes(&self) -> usize {
        self.threads * (self.fan_out + self.pages_at_once()) * self.page_bytes
    }

    /// The pages that a worker takes from the pool at a time.
    pub(crate) fn pages_at_once(&self) -> usize {
        pages_at_once(self.fan_out)
    }

    /// The ranges that may wait to be fetched, and to be released. Their queues come out of the slack.
    pub(crate) fn background_queue_len(&self) -> usize {
        (self.work_bytes / (16 * KIB)).clamp(16, 4096)
    }

    /// A worker's share of the work memory.
    pub fn share(&self) -> usize {
        self.work_bytes / self.threads
    }
}

fn pages_at_once(fan_out: usize) -> usize {
    (fan_out / 32).clamp(1, 16)
}

fn overhead_bytes(memory: usize, threads: usize) -> usize {
    let stacks_bytes = if memory < WHOLE_PROCESS_FROM { 0 } else { threads * STACK_BYTES };
    image_bytes(memory) + stacks_bytes + slack_bytes(memory)
}

fn slack_bytes(memory: usize) -> usize {
    SMALL_ALLOCATION_BYTES + memory / 48
}

fn image_bytes(memory: usize) -> usize {
    match memory {
        ..WHOLE_PROCESS_FROM => 0,
        WHOLE_PROCESS_FROM..=Plan::SMALL_MEMORY => SMALL_IMAGE_BYTES,
        _ => IMAGE_BYTES,
    }
}

/// A merge of the longest records has three of them in memory, each with its key.
fn wanted_work_bytes(memory: usize) -> usize {
    let record_bytes = (memory / Plan::RECORD_SHARE).min(Plan::RECORD_LIMIT);
    (record_bytes.div_ceil(2) * 13).max(memory / 8)
}

fn least_pool_bytes(memory: usize) -> usize {
    memory / 16
}

fn power_of_two(at_most: usize, least: usize, most: usize) -> usize {
    1 << at_most.clamp(least, most).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_fit_every_budget() {
        for memory in (0..60).map(|step| (MIB as f64 * 1.3f64.powi(step)) as usize) {
            for threads in [1, 2, 7, 64, 1000] {
                let plan = Plan::new(memory, 0, threads).unwrap();
                let total =
                    plan.fixed_bytes + plan.work_bytes + plan.held_bytes + plan.open_bytes();
                assert!(total < memory, "{plan:?}");
                assert!(plan.record_bytes >= (memory / 16).min(Plan::RECORD_LIMIT), "{plan:?}");
                assert!(plan.held_bytes >= plan.open_bytes(), "{plan:?}");
            }
        }
    }

    #[test]
    fn too_little_memory_has_no_plan() {
        assert!(Plan::new(MIB - 1, 0, 1).is_none());
        assert!(Plan::new(MIB, MIB / 2, 1).is_none());
    }
}
