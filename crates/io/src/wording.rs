//! Messages name settings as the library does, in backticks. The command has its own names.

/// The settings whose flag is not named after a method of `Job`.
const IRREGULAR: [(&str, &str); 13] = [
    ("Keep::First", "no --once"),
    ("Job::filter", "--where"),
    ("Job::keep_max", "--keep max:X"),
    ("Job::keep_min", "--keep min:X"),
    ("Job::other_key", "a key of the other inputs"),
    ("Key::Gnu", "sort's -k, -b, -d, -f, -i or -M"),
    ("Job::zero_terminated", "-z"),
    ("Key::Fields", "--field"),
    ("Key::Columns", "--column"),
    ("Key::Json", "--json"),
    ("Key::Regex", "--regex"),
    ("Matches::All", "--all"),
    ("OutputFile", "--output"),
];

/// Replaces each setting's name in `message` by its flag.
pub fn with_flags(message: &str) -> String {
    let flag = |name: &str| match IRREGULAR.iter().find(|(setting, _)| *setting == name) {
        Some((_, flag)) => Some(flag.to_string()),
        None => Some(format!("--{}", name.strip_prefix("Job::")?.replace('_', "-"))),
    };
    let (mut worded, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once('`') {
        let setting = after.split_once('`').and_then(|(name, later)| Some((flag(name)?, later)));
        let (text, later) = setting.unwrap_or(("`".into(), after));
        worded.extend([before, &text]);
        rest = later;
    }
    worded + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_settings_are_replaced() {
        assert_eq!(
            super::with_flags("no `id; give `Job::no_header` or `Key::Json`, or run `xz -d`"),
            "no `id; give --no-header or --json, or run `xz -d`"
        );
    }
}
