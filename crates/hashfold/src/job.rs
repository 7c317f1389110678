use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use derive_more::Debug;
use hashfold_cluster::Exchange;
use hashfold_engine::Plan;
use hashfold_io::Resources;
use hashfold_io::rejects::RejectsFile;
use serde::{Deserialize, Serialize};

use crate::commands::count;
use crate::execution::Execution;
use crate::settings::{Purpose, Settings};
use crate::{
    Cancellation, Command, Inputs, Join, Keep, Key, Matches, Progress, Rank, Ranking, RecordOutput,
    Result, Sort, Stats,
};

/// The settings of a job, and the commands that run under them. It can be used many times.
///
/// ```
/// use hashfold::{Inputs, Job, Key};
///
/// let visits = "Name,City\nAda,London\nAlan,london\nGrace,New York\n";
/// let job = Job::new().key(Key::Columns(vec!["city".into()])).ignore_case(true);
///
/// let mut cities = Vec::new();
/// job.count(Inputs::new().reader("visits", visits.as_bytes()))?.for_each(|city, count| {
///     cities.push((String::from_utf8_lossy(city).into_owned(), count));
///     Ok(())
/// })?;
/// assert_eq!(cities, [("london".into(), 2), ("new york".into(), 1)]);
/// # Ok::<(), hashfold::Error>(())
/// ```
///
/// With serde it is a map from the names of these methods to their values. That leaves out
/// [`Job::set_aside`], [`Job::progress`] and [`Job::cancellation`], which belong to the process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Job {
    pub(crate) settings: Settings,
    /// The resources that the settings do not name.
    #[serde(skip)]
    #[debug(skip)]
    process: Resources,
}

/// # Resources
impl Job {
    /// Whole lines as keys, all cores, and half of the free memory.
    pub fn new() -> Job {
        Job::default()
    }

    /// The budget in bytes, from 1 MiB up. It covers all that the job allocates.
    pub fn memory(mut self, bytes: usize) -> Job {
        self.settings.memory = Some(bytes);
        self
    }

    /// Leaves this much more of the budget to the caller.
    pub fn set_aside(mut self, bytes: usize) -> Job {
        self.process.reserved += bytes;
        self
    }

    /// The most threads. Fewer are used where the budget cannot feed them.
    pub fn threads(mut self, threads: usize) -> Job {
        self.settings.threads = Some(threads);
        self
    }

    /// Where temporary files go.
    pub fn temp_dir(mut self, dir: impl Into<PathBuf>) -> Job {
        self.settings.temp_dir = Some(dir.into());
        self
    }

    /// Where the job tells how far it has come.
    pub fn progress(mut self, progress: Arc<Progress>) -> Job {
        self.process.progress = progress;
        self
    }

    /// Lets another thread end the job, which then fails with [`ErrorKind::Cancelled`](crate::ErrorKind)
    /// and leaves nothing behind. A call to one of the caller's own readers or writers is waited for,
    /// and the records or rows of the blocks in hand may still be delivered.
    ///
    /// ```
    /// use hashfold::{Cancellation, ErrorKind, Inputs, Job};
    ///
    /// let switch = Cancellation::default();
    /// let job = Job::new().cancellation(switch.clone());
    /// let counting = std::thread::spawn(move || job.count(Inputs::new().keys(std::iter::repeat("y"))));
    /// switch.cancel();
    /// assert_eq!(counting.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    /// ```
    pub fn cancellation(mut self, cancellation: Cancellation) -> Job {
        self.process.cancellation = cancellation;
        self
    }

    /// A job of the command's, whose messages about the inputs name flags.
    #[doc(hidden)]
    pub fn of_flags(settings: Settings) -> Job {
        Job { settings, process: Resources { names_flags: true, ..Resources::default() } }
    }

    /// Lets tests shrink the engine's sizes, to reach every path with small inputs.
    #[doc(hidden)]
    pub fn adjust_plan(mut self, adjust: impl Fn(&mut Plan) + Send + Sync + 'static) -> Job {
        self.process.adjust_plan = Some(Arc::new(adjust));
        self
    }
}

/// # Records and keys
impl Job {
    /// Only LF ends a line, and no byte-order mark is looked for.
    pub fn raw(mut self, yes: bool) -> Job {
        self.settings.raw = yes;
        self
    }

    /// As [`Job::raw`], with NUL for LF, in the output too.
    pub fn zero_terminated(mut self, yes: bool) -> Job {
        self.settings.zero_terminated = yes;
        self
    }

    /// The inputs' encoding, by a label of the WHATWG Encoding Standard such as `latin1`.
    pub fn encoding(mut self, label: impl Into<String>) -> Job {
        self.settings.encoding = Some(label.into());
        self
    }

    /// The part of a record that is its key.
    pub fn key(mut self, key: Key) -> Job {
        (self.settings.key, self.settings.key_fn) = (key, None);
        self
    }

    /// A line's key is what `key_fn` makes of it, in the place of a [`Key`]. With `None`, it has none.
    ///
    /// The closure runs on all of the job's threads, and perhaps several times on one line, for which
    /// it must give the same key each time.
    ///
    /// ```
    /// use hashfold::{Format, Inputs, Job};
    ///
    /// let by_host = Job::new().key_fn(|url| Some(url.split(|&byte| byte == b'/').nth(2)?.into()));
    /// let urls = ["http://a.org/1", "http://b.org/", "https://a.org/2"];
    /// let mut hosts = Vec::new();
    /// by_host.count(Inputs::new().keys(urls))?.write(Format::Tsv, &mut hosts)?;
    /// assert_eq!(hosts, b"2\ta.org\n1\tb.org\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn key_fn(
        mut self,
        key_fn: impl Fn(&[u8]) -> Option<Cow<'_, [u8]>> + Send + Sync + 'static,
    ) -> Job {
        self.settings.key = Key::Line;
        self.settings.key_fn = Some(Arc::new(key_fn));
        self
    }

    /// The key's parts are what this pattern captures in the key that [`Job::key`] names.
    pub fn regex(mut self, pattern: impl Into<String>) -> Job {
        self.settings.regex = Some(pattern.into());
        self
    }

    /// The type of each part of the key that names none, such as `num`.
    pub fn key_type(mut self, name: impl Into<String>) -> Job {
        self.settings.key_type = Some(name.into());
        self
    }

    /// Numbers are written as `1.234,56`.
    pub fn decimal_comma(mut self, yes: bool) -> Job {
        self.settings.decimal_comma = yes;
        self
    }

    /// The key of the inputs after the first, for [`Job::intersect`], [`Job::diff`] and [`Job::join`].
    pub fn other_key(mut self, key: Key) -> Job {
        self.settings.other_key = Some(key);
        self
    }

    /// As [`Job::regex`], for [`Job::other_key`].
    pub fn other_regex(mut self, pattern: impl Into<String>) -> Job {
        self.settings.other_regex = Some(pattern.into());
        self
    }

    /// What separates [`Key::Fields`] or [`Key::Columns`].
    pub fn delimiter(mut self, delimiter: char) -> Job {
        self.settings.delimiter = Some(delimiter);
        self
    }

    /// The inputs are tables, also without [`Key::Columns`]. [`Key::Line`] is then all cells of a
    /// row, and [`Key::Fields`] numbers them.
    pub fn csv(mut self, yes: bool) -> Job {
        self.settings.csv = yes;
        self
    }

    /// With [`Job::csv`], the first row is data.
    pub fn no_header(mut self, yes: bool) -> Job {
        self.settings.no_header = yes;
        self
    }

    /// Each table's header is on this line, counted from 1.
    pub fn header_line(mut self, line: u64) -> Job {
        self.settings.header_line = Some(line);
        self
    }

    /// In a table, this character escapes a quote, as a backslash does in Spark's exports.
    pub fn escape(mut self, escape: char) -> Job {
        self.settings.escape = Some(escape);
        self
    }

    /// A part that is exactly this text, such as `\N`, is empty. Each call adds one.
    pub fn null(mut self, text: impl Into<String>) -> Job {
        self.settings.nulls.push(text.into());
        self
    }

    /// Lower-cases keys.
    pub fn ignore_case(mut self, yes: bool) -> Job {
        self.settings.ignore_case = yes;
        self
    }

    /// Takes the white space off both ends of each part of a key.
    pub fn trim(mut self, yes: bool) -> Job {
        self.settings.trim = yes;
        self
    }

    /// Drops records whose key is empty.
    pub fn skip_empty(mut self, yes: bool) -> Job {
        self.settings.skip_empty = yes;
        self
    }

    /// Drops malformed records, where they would otherwise fail the job. It still fails if they
    /// are more than half of an input's.
    pub fn skip_bad(mut self, yes: bool) -> Job {
        self.settings.skip_bad = yes;
        self
    }

    /// As [`Job::skip_bad`], and writes `FILE:LINE<TAB>REASON<TAB>RECORD` for each to this file,
    /// once all inputs have been read.
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Job {
        self.settings.rejects = Some(path.into());
        self
    }

    /// Counts add up this field, column, member or capture group, named as the key is.
    pub fn weight(mut self, name: impl Into<String>) -> Job {
        self.settings.weight = Some(name.into());
        self
    }

    /// Each record is a count and a key, as [`Format::Tsv`](crate::Format) or `uniq -c` has them.
    pub fn counted(mut self, yes: bool) -> Job {
        self.settings.counted = yes;
        self
    }
}

/// # Choosing records and parts
///
/// A part is named as the key is. Where a command compares inputs, filters hold for the first.
impl Job {
    /// Only records for which a condition such as `status>=500` holds. Each call adds one.
    ///
    /// ```
    /// use hashfold::{Format, Inputs, Job, Key};
    ///
    /// let errors = Job::new().key(Key::Fields(vec![1])).filter("2>=500");
    /// let mut table = Vec::new();
    /// errors.count(Inputs::new().keys(["/a 200", "/b 503"]))?.write(Format::Tsv, &mut table)?;
    /// assert_eq!(table, b"1\t/b\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    #[doc(alias = "where")]
    pub fn filter(mut self, condition: impl Into<String>) -> Job {
        self.settings.filters.push(condition.into());
        self
    }

    /// Only records in which this pattern matches.
    pub fn grep(mut self, pattern: impl Into<String>) -> Job {
        self.settings.grep = Some(pattern.into());
        self
    }

    /// Only records in which this pattern does not match.
    pub fn vgrep(mut self, pattern: impl Into<String>) -> Job {
        self.settings.vgrep = Some(pattern.into());
        self
    }

    /// Has [`Job::uniq`] write each key's record in which this part is greatest.
    ///
    /// ```
    /// use hashfold::{Inputs, Job, Keep, Key};
    ///
    /// let (highest, mut bids) = (Job::new().key(Key::Fields(vec![1])).keep_max("2"), Vec::new());
    /// highest.uniq(Inputs::new().keys(["ada 9", "bo 1", "ada 10"]), Keep::First, &mut bids)?;
    /// assert_eq!(bids, b"bo 1\nada 10\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn keep_max(mut self, part: impl Into<String>) -> Job {
        self.settings.keep_max = Some(part.into());
        self
    }

    /// As [`Job::keep_max`], for the least.
    pub fn keep_min(mut self, part: impl Into<String>) -> Job {
        self.settings.keep_min = Some(part.into());
        self
    }

    /// Has [`Job::sort`] write only this many records, from the first.
    pub fn limit(mut self, records: u64) -> Job {
        self.settings.limit = Some(records);
        self
    }

    /// Has [`Job::join`] add this part of the second input, and not all. Each call adds one.
    #[allow(clippy::should_implement_trait, reason = "it is named after its flag")]
    pub fn add(mut self, part: impl Into<String>) -> Job {
        self.settings.added.push(part.into());
        self
    }
}

/// # Commands
impl Job {
    /// Counts every key, for a ranking with the most frequent first.
    pub fn count(&self, inputs: Inputs<'_>) -> Result<Ranking> {
        self.rank(inputs, Rank::default())
    }

    /// Finds the most frequent keys.
    ///
    /// ```
    /// use hashfold::{Format, Inputs, Job};
    ///
    /// let squares = (0..1000).map(|number| (number * number % 10).to_string());
    /// let mut table = Vec::new();
    /// Job::new().memory(1 << 20).top(Inputs::new().keys(squares), 2)?.write(Format::Tsv, &mut table)?;
    /// assert_eq!(table, b"200\t1\n200\t4\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn top(&self, inputs: Inputs<'_>, rows: u64) -> Result<Ranking> {
        self.rank(inputs, Rank { limit: Some(rows), ..Rank::default() })
    }

    /// Counts the keys that occur more than once.
    pub fn dups(&self, inputs: Inputs<'_>) -> Result<Ranking> {
        self.rank(inputs, Rank { min_count: 2, ..Rank::default() })
    }

    /// Counts keys, for any ranking.
    pub fn rank(&self, inputs: Inputs<'_>, rank: Rank) -> Result<Ranking> {
        let ranking = self.execute(inputs, Purpose::Counting, |job| count::rank(job, rank))?;
        Ok(ranking.expect("one process runs every stage"))
    }

    /// Writes `FILE:LINE<TAB>KEY` for every occurrence of the keys that have at least `min_count`.
    pub fn locate(
        &self,
        inputs: Inputs<'_>,
        min_count: u64,
        output: impl Write + Send,
    ) -> Result<Stats> {
        self.run(Command::Locate { min_count }, inputs, output)
    }

    /// Writes one record of each key, in input order.
    ///
    /// ```
    /// use hashfold::{Inputs, Job, Keep};
    ///
    /// let mut urls = Vec::new();
    /// Job::new().uniq(Inputs::new().keys(["/b", "/a", "/b"]), Keep::First, &mut urls)?;
    /// assert_eq!(urls, b"/b\n/a\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn uniq(&self, inputs: Inputs<'_>, keep: Keep, output: impl RecordOutput) -> Result<Stats> {
        self.write(inputs, Command::Uniq(keep), output)
    }

    /// Writes the first input's records whose key is in every other input, in their order.
    ///
    /// ```
    /// use hashfold::{Inputs, Job, Matches};
    ///
    /// let inputs = Inputs::new().reader("crawled", &b"/c\n/a\n/b\n"[..]).keys(["/b", "/c", "/d"]);
    /// let mut shared = Vec::new();
    /// Job::new().intersect(inputs, Matches::First, &mut shared)?;
    /// assert_eq!(shared, b"/c\n/b\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn intersect(
        &self,
        inputs: Inputs<'_>,
        matches: Matches,
        output: impl RecordOutput,
    ) -> Result<Stats> {
        self.write(inputs, Command::Intersect(matches), output)
    }

    /// Writes the first input's records whose key is in no other input, in their order.
    pub fn diff(
        &self,
        inputs: Inputs<'_>,
        matches: Matches,
        output: impl RecordOutput,
    ) -> Result<Stats> {
        self.write(inputs, Command::Diff(matches), output)
    }

    /// Writes each record of the first input with each record of the second that has its key, in the
    /// first's order and then the second's.
    ///
    /// ```
    /// use hashfold::{Inputs, Job, Join, Key};
    ///
    /// let (orders, people) = (&b"id,item\n7,tea\n8,mug\n"[..], &b"id,city\n7,Oslo\n"[..]);
    /// let (by_id, mut table) = (Job::new().key(Key::Columns(vec!["id".into()])), Vec::new());
    /// by_id.join(Inputs::new().reader("orders", orders).reader("people", people), Join::Left, &mut table)?;
    /// assert_eq!(table, b"id,item,city\n7,tea,Oslo\n8,mug,\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn join(&self, inputs: Inputs<'_>, how: Join, output: impl RecordOutput) -> Result<Stats> {
        self.write(inputs, Command::Join(how), output)
    }

    /// Writes the records in the order of their keys. Those of one key keep their order.
    ///
    /// ```
    /// use hashfold::{Inputs, Job, Key, Sort};
    ///
    /// let (largest, mut sorted) = (Job::new().key(Key::Json(vec!["n:num:desc".into()])), Vec::new());
    /// largest.limit(1).sort(Inputs::new().keys([r#"{"n":9}"#, r#"{"n":1e1}"#]), Sort::default(), &mut sorted)?;
    /// assert_eq!(sorted, b"{\"n\":1e1}\n");
    /// # Ok::<(), hashfold::Error>(())
    /// ```
    pub fn sort(&self, inputs: Inputs<'_>, how: Sort, output: impl RecordOutput) -> Result<Stats> {
        self.write(inputs, Command::Sort(how), output)
    }

    /// Fails with [`ErrorKind::Disorder`](crate::ErrorKind) at the first record of one input that
    /// [`Job::sort`] would move or drop.
    pub fn check_order(&self, input: Inputs<'_>, how: Sort) -> Result<Stats> {
        self.write(input, Command::CheckOrder(how), std::io::sink())
    }

    /// Runs any command, and writes its result.
    pub fn run(
        &self,
        command: Command,
        inputs: Inputs<'_>,
        output: impl Write + Send,
    ) -> Result<Stats> {
        self.write(inputs, command, output)
    }

    fn write(
        &self,
        inputs: Inputs<'_>,
        command: Command,
        output: impl RecordOutput,
    ) -> Result<Stats> {
        self.execute(inputs, command.purpose(), |job| command.run(job, output))
    }

    fn execute<T>(
        &self,
        inputs: Inputs<'_>,
        purpose: Purpose,
        command: impl FnOnce(&Execution<'_>) -> Result<T>,
    ) -> Result<T> {
        let (settings, mut resources) = (&self.settings, self.resources());
        let rejects = settings.rejects.as_ref().map(|path| RejectsFile::create(path, &inputs));
        let rejects = rejects.transpose()?;
        resources.reserved += rejects.as_ref().map_or(0, RejectsFile::memory_bytes);
        let job = Execution::open(settings, resources, purpose, Exchange::InProcess, Some(inputs))?;
        let result = command(&job)?;
        rejects.zip(job.inputs).map_or(Ok(()), |(file, inputs)| file.commit(&inputs.rejects))?;
        Ok(result)
    }

    pub(crate) fn resources(&self) -> Resources {
        let Settings { memory, threads, ref temp_dir, .. } = self.settings;
        Resources { memory, threads, temp_dir: temp_dir.clone(), ..self.process.clone() }
    }
}
