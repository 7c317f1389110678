//! Typed values, conditions, GNU's keys, and the members that a join reads. The first line is a
//! setting, and the others are the records.

use bstr::ByteSlice;
use fastrand::Rng;
use hashfold::{Command, ErrorKind, GnuKeys, Inputs, Job, Join, Key, Sort};

use crate::texts::pick;

const TYPES: [&str; 7] =
    ["num", "size", "version", "time", "length", "text:desc", "time=%d.%m.%y %H"];

pub fn check(rng: &mut Rng, bytes: &[u8]) {
    let Some((setting, text)) = bytes.split_once_str("\n") else { return };
    let (setting, job) =
        (setting.to_str_lossy().into_owned(), Job::new().memory(16 << 20).threads(1));
    let run = |job: &Job, command, texts: &[&[u8]]| {
        let (mut output, inputs) =
            (Vec::new(), texts.iter().fold(Inputs::new(), |all, &it| all.reader("in", it)));
        job.run(command, inputs, &mut output).map(|_| output).map_err(|error| error.kind())
    };
    let by_field = |name: String| job.clone().key(Key::TypedFields(vec![name])).delimiter('|');
    let job = match rng.u8(..6) {
        0 => by_field(format!("1:{}", pick(rng, &TYPES))).decimal_comma(rng.bool()),
        1 => by_field(setting),
        2 => job.filter(setting),
        3 => job.key(Key::Gnu(GnuKeys { keys: vec![setting], ..GnuKeys::default() })),
        4 => job.key(Key::Gnu(GnuKeys {
            options: pick(rng, &["n", "g", "h", "V", "M"]).into(),
            ..GnuKeys::default()
        })),
        _ => {
            let job = job.key(Key::Json(vec!["id".into()]));
            let is_json = |text: &[u8]| {
                serde_json::Deserializer::from_slice(text)
                    .into_iter::<serde_json::Value>()
                    .all(|it| it.is_ok())
            };
            if let Ok(joined) = run(&job, Command::Join(Join::Left), &[text, text]) {
                assert!(is_json(&joined) || !is_json(text), "{:?}", joined.as_bstr());
            }
            return;
        }
    };
    let (job, how) = (job.raw(true), Sort { unique: rng.bool(), reverse: rng.bool() });
    match run(&job, Command::Sort(how), &[text]) {
        Ok(sorted) => {
            assert_ne!(run(&job, Command::CheckOrder(how), &[&sorted]), Err(ErrorKind::Disorder))
        }
        Err(kind) => assert!(matches!(kind, ErrorKind::Usage | ErrorKind::Input), "{kind:?}"),
    }
}
