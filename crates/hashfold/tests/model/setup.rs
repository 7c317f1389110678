//! All that may vary without changing a result.

use fastrand::Rng;
use hashfold::Job;
use hashfold_engine::Plan;
use hashfold_engine::keys::Simd;
use hashfold_engine::store::Compress;

use crate::texts::pick;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// How an input reaches the job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    File,
    Pipe,
    Gzip,
    /// An iterator where that means the same as the text, and otherwise a pipe.
    Keys,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub memory: usize,
    pub threads: usize,
    pub block_bytes: Option<usize>,
    pub simd: Simd,
    pub hash_mask: u64,
    pub shrunk: Option<Shrunk>,
    /// Inputs take these in turn.
    pub sources: Vec<Source>,
    /// The exchange is in files, and not in the process.
    pub stages: Option<Stages>,
}

#[derive(Clone, Copy, Debug)]
pub struct Stages {
    pub split_size: u64,
    pub partitions: usize,
}

/// Sizes under which some tens of kilobytes spill, are partitioned again, and merge in rounds.
#[derive(Clone, Copy, Debug)]
pub struct Shrunk {
    pub share_bytes: usize,
    pub held_bytes: usize,
    pub page_bytes: usize,
    pub fan_out: usize,
    pub most_ranges: usize,
    pub range_bytes: usize,
    pub run_block_bytes: usize,
    pub compress: Compress,
}

impl Setup {
    /// The plan that a user gets.
    pub fn plain(memory: usize, source: Source) -> Setup {
        Setup {
            memory,
            threads: 2,
            block_bytes: None,
            simd: Simd::fastest(),
            hash_mask: u64::MAX,
            shrunk: None,
            sources: vec![source],
            stages: None,
        }
    }

    /// Any setup that is quick enough for `input_bytes`.
    pub fn any(rng: &mut Rng, input_bytes: usize) -> Setup {
        let tight = Setup::tight(rng, input_bytes);
        match pick(rng, &[0, 0, 0, 1, 1, MIB, MIB, 3 * MIB, 16 * MIB, 256 * MIB]) {
            0 => tight,
            1 => tight.in_stages(rng, input_bytes),
            memory => Setup {
                memory,
                threads: tight.threads.min((memory / (4 * MIB)).max(2)),
                block_bytes: tight.block_bytes.filter(|_| rng.u8(..4) > 0),
                shrunk: None,
                ..tight
            },
        }
    }

    pub fn tight(rng: &mut Rng, input_bytes: usize) -> Setup {
        use Source::*;
        let block_bytes = pick(rng, &[1, 2, 3, 7, 16, 63, 64, 65, 300, KIB]);
        let masks = [u64::MAX, u64::MAX, 0, 0x8001_0000_0000_0003];
        Setup {
            // In a smaller budget, decoders would take more than all of the shrunk work memory.
            memory: 64 * MIB,
            threads: if rng.u8(..8) == 0 { pick(rng, &[7, 16, 64]) } else { rng.usize(1..=4) },
            block_bytes: Some(block_bytes.max(input_bytes / 100).min(2 * KIB)),
            simd: pick(rng, &Simd::available()),
            hash_mask: if input_bytes < 20 * KIB { pick(rng, &masks) } else { u64::MAX },
            shrunk: Some(Shrunk {
                share_bytes: pick(rng, &[32 * KIB, 48 * KIB, 64 * KIB]),
                held_bytes: pick(rng, &[0, KIB, 4 * KIB, 16 * KIB]),
                page_bytes: pick(rng, &[256, KIB]),
                fan_out: pick(rng, &[2, 3, 16]),
                most_ranges: pick(rng, &[2, 3, 16]),
                range_bytes: pick(rng, &[100, KIB, 4 * KIB]),
                run_block_bytes: pick(rng, &[512, 2 * KIB]),
                compress: pick(rng, &[Compress::Never, Compress::Always]),
            }),
            sources: (0..rng.usize(1..=3))
                .map(|_| pick(rng, &[File, File, File, Pipe, Pipe, Gzip, Keys]))
                .collect(),
            stages: None,
        }
    }

    /// The same plan for each task of a cluster, which reads only files.
    pub fn in_stages(self, rng: &mut Rng, input_bytes: usize) -> Setup {
        let split_size = rng.u64(1..=4) * input_bytes as u64 / 5 + 1;
        let to_file = |&source| if source == Source::Gzip { source } else { Source::File };
        Setup {
            sources: self.sources.iter().map(to_file).collect(),
            stages: Some(Stages { split_size, partitions: rng.usize(1..=4) }),
            ..self
        }
    }

    /// For inputs of which an iterator of keys would give only a part.
    pub fn without_keys(mut self) -> Setup {
        self.sources.iter_mut().filter(|it| **it == Source::Keys).for_each(|it| *it = Source::Pipe);
        self
    }

    pub fn apply(&self, job: &Job) -> Job {
        let setup = self.clone();
        let job = job.clone().memory(self.memory).threads(self.threads);
        job.adjust_plan(move |plan| setup.adjust(plan))
    }

    fn adjust(&self, plan: &mut Plan) {
        plan.simd = self.simd;
        plan.hash_mask = self.hash_mask;
        plan.block_bytes = self.block_bytes.unwrap_or(plan.block_bytes);
        if let Some(shrunk) = self.shrunk {
            plan.threads = self.threads;
            plan.record_bytes = 4 * KIB;
            plan.work_bytes = shrunk.share_bytes * self.threads + 4 * plan.record_bytes;
            plan.hot_bytes = shrunk.share_bytes / 6;
            plan.held_bytes = shrunk.held_bytes;
            plan.page_bytes = shrunk.page_bytes;
            plan.fan_out = shrunk.fan_out;
            (plan.least_ranges, plan.most_ranges) = (2, shrunk.most_ranges);
            plan.range_bytes = shrunk.range_bytes;
            plan.run_block_bytes = shrunk.run_block_bytes;
            plan.compress = shrunk.compress;
        }
    }
}
