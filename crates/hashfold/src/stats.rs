/// What a job did.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The records in all inputs, without malformed ones.
    pub records: u64,
    /// The size of all inputs, after decompressing and decoding.
    pub input_bytes: u64,
    /// All that was written to temporary files.
    pub spilled_bytes: u64,
    /// The most workers that ran at once. A small budget or input gets fewer than were allowed.
    pub threads: u64,
    /// The records that lack the key.
    pub keyless_records: u64,
    /// The malformed records that were skipped.
    pub bad_records: u64,
    /// The methods that it used, in order, as in `bloom+fold`. They never change the result.
    pub strategy: String,
    /// What a user should be told, a line each.
    pub notices: Vec<String>,
}

impl Stats {
    /// The figures of the inputs, by their names in `--stats`.
    #[doc(hidden)]
    pub fn figures(&self) -> [(&'static str, u64); 4] {
        [
            ("records", self.records),
            ("keyless_records", self.keyless_records),
            ("bad_records", self.bad_records),
            ("input_bytes", self.input_bytes),
        ]
    }
}
