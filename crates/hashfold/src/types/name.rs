//! A part's name, with the type and the direction that may follow it.

use hashfold_io::records::table::ColumnName;

use super::Type;

pub(crate) const TYPE_NAMES: &str = "text, num, size, version, time, time=FORMAT and length";

#[derive(Clone)]
pub(crate) struct Named {
    pub given: String,
    /// Without the type and the direction.
    pub name: String,
    pub kind: Option<Type>,
    pub descending: bool,
}

impl Type {
    pub fn named(word: &str) -> Option<Type> {
        Some(match word {
            "text" => Type::Text,
            "num" => Type::Number,
            "size" => Type::Size,
            "version" => Type::Version,
            "time" => Type::Time(None),
            "length" => Type::Length,
            _ => Type::Time(Some(word.strip_prefix("time=")?.into())),
        })
    }
}

impl Named {
    /// A name that has no type, whatever it ends in.
    pub fn plain(name: impl ToString) -> Named {
        Named { given: name.to_string(), name: name.to_string(), kind: None, descending: false }
    }

    pub fn parse(given: &str) -> Named {
        let is_suffix = |&at: &usize| at > 0 && !given[..at].ends_with('\\');
        let (mut name, mut kind, mut descending) = (given, None, None);
        // A format may have colons of its own.
        if let Some(at) = given.match_indices(":time=").map(|it| it.0).find(is_suffix) {
            let word = given[at + 1..].strip_suffix(":desc").inspect(|_| descending = Some(true));
            (name, kind) = (&given[..at], Type::named(word.unwrap_or(&given[at + 1..])));
        }
        while let Some(at) = name.rfind(':').filter(is_suffix) {
            match &name[at + 1..] {
                word @ ("asc" | "desc") if descending.is_none() => {
                    descending = Some(word == "desc")
                }
                word if kind.is_none() && Type::named(word).is_some() => kind = Type::named(word),
                _ => break,
            }
            name = &name[..at];
        }
        Named { given: given.into(), name: name.into(), kind, descending: descending == Some(true) }
    }

    /// The same part, where all that was given is its name.
    pub fn untyped(&self) -> Named {
        Named::plain(&self.given)
    }

    pub fn column(&self) -> ColumnName {
        let unescape = |name: String, mark| name.replace(&format!("\\{mark}"), &format!("{mark}"));
        let bare = ":=!<>~".chars().fold(self.name.clone(), unescape);
        ColumnName { bare: Some(bare).filter(|it| *it != self.given), whole: self.given.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_and_a_direction_come_off_the_end() {
        let time = |format: &str| Some(Type::Time(Some(format.into())));
        for (given, name, kind, descending) in [
            ("a", "a", None, false),
            ("a:b", "a:b", None, false),
            (":num", ":num", None, false),
            ("a:num:desc", "a", Some(Type::Number), true),
            ("a:desc:num", "a", Some(Type::Number), true),
            ("a:time:num", "a:time", Some(Type::Number), false),
            (r"a\:time:desc", r"a\:time", None, true),
            ("a:desc:time=%H:%M", "a", time("%H:%M"), true),
            ("a:time=%H:%M:desc", "a", time("%H:%M"), true),
        ] {
            let found = Named::parse(given);
            assert_eq!((&*found.name, found.kind, found.descending), (name, kind, descending));
        }
    }
}
