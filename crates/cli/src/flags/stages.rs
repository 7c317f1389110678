//! The commands by which a scheduler runs a job on many machines.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueHint};
use hashfold_io::Size;

use super::groups::thread_count;

pub const EXAMPLES: &str = "\
Examples:
  hashfold stage plan --work W -- count -o OUT logs/*   prints each stage and its number of tasks
  hashfold stage scatter --work W --task 0              one task, on any machine
  hashfold stage clean --work W                         when the job has ended

A task that exits with status 3 prints the stage and the number of one to run again first.";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum StageCommand {
    /// Pin and split the inputs, and print each stage with its number of tasks
    Plan(PlanFlags),
    /// Read a split of the inputs
    Scatter(TaskFlags),
    /// Bring together the keys of a hash partition
    Fold(TaskFlags),
    /// Write the part for a range of keys
    Merge(TaskFlags),
    /// Write the part with a split's chosen records
    Write(TaskFlags),
    /// Turn a split's statements into sorted tuples of ids
    Resolve(TaskFlags),
    /// Merge a range of each of a database's indexes
    Pack(TaskFlags),
    /// Write the manifest or the database, and print the manifest
    Commit(TaskFlags),
    /// Remove the work folder, and the output unless it has been committed
    Clean(WorkFlag),
}

#[derive(Args)]
pub struct WorkFlag {
    /// The job's work folder, on a shared file system or as s3://BUCKET/PREFIX
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub work: PathBuf,
}

#[derive(Args)]
pub struct PlanFlags {
    #[command(flatten)]
    pub work: WorkFlag,
    /// The input of one task [default: 256M, or more to keep to 1,000 splits]
    #[arg(long, value_name = "SIZE")]
    pub split_size: Option<Size>,
    /// The tasks of a stage that divides the keys [default: one for each split's worth of text]
    #[arg(long, value_name = "N")]
    pub partitions: Option<NonZero<usize>>,
    /// Each input is one split, and lies only on the machine that runs that split's tasks
    #[arg(long, conflicts_with = "split_size")]
    pub unshared: bool,
    /// A command as for one machine, with -o DIR for its parts; its --memory is each task's [default: 512M]
    #[arg(value_name = "COMMAND", last = true, required = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct TaskFlags {
    #[command(flatten)]
    pub work: WorkFlag,
    /// The task's number, from 0
    #[arg(long, value_name = "N")]
    pub task: usize,
    /// The most threads, unless the job says [default: all cores]
    #[arg(short = 'j', long, value_name = "N", value_parser = thread_count)]
    pub threads: Option<NonZero<usize>>,
    /// Where what does not fit in memory goes, unless the job says
    #[arg(short = 'T', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub temp_dir: Option<PathBuf>,
    /// End when standard input does, so that the task dies with the process that holds that pipe
    #[arg(long)]
    pub end_with_stdin: bool,
}
