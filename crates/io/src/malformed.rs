//! Why a record cannot be read, and what a job then does.

/// What a job does with a malformed record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnMalformed {
    #[default]
    Stop,
    Skip,
    /// Skip it, and keep a copy for the file of rejects.
    SetAside,
}

impl OnMalformed {
    pub fn new(skip_bad: bool, has_rejects_file: bool) -> OnMalformed {
        match (has_rejects_file, skip_bad) {
            (true, _) => OnMalformed::SetAside,
            (false, true) => OnMalformed::Skip,
            (false, false) => OnMalformed::Stop,
        }
    }
}

/// Why a record cannot be read.
pub enum Problem {
    /// No option would read it, so its error tells how to go on without it.
    Broken(String),
    /// It may be a good record that is being read in the wrong way. The text has the remedy.
    Misread(String),
}

impl Problem {
    pub(crate) fn reason(&self) -> &str {
        let (Problem::Broken(reason) | Problem::Misread(reason)) = self;
        reason
    }

    pub(crate) fn with_advice(self) -> String {
        match self {
            Problem::Broken(reason) => {
                reason
                    + " (to go on as with `Job::skip_bad`, and save such records in a file, give `Job::rejects`)"
            }
            Problem::Misread(reason) => reason,
        }
    }
}
