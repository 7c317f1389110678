//! Runs the `console` blocks of the docs. A line that starts with `$ ` is a command, and the lines
//! up to the next are what it prints. A page's commands share one folder, which has the samples.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

struct Example<'a> {
    line: usize,
    command: &'a str,
    output: String,
}

fn examples(page: &str) -> Vec<Example<'_>> {
    let (mut examples, mut in_console) = (Vec::new(), false);
    for (line, text) in (1..).zip(page.lines()) {
        if text.starts_with("```") {
            in_console = text == "```console";
        } else if in_console && let Some(command) = text.strip_prefix("$ ") {
            examples.push(Example { line, command, output: String::new() });
        } else if in_console {
            let example = examples.last_mut().expect("a console block starts with a command");
            example.output.extend([text, "\n"]);
        }
    }
    examples
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn folder_with_samples() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let copies = folder.path().join("samples");
    fs::create_dir(&copies).unwrap();
    for sample in fs::read_dir(repository().join("samples")).unwrap().map(Result::unwrap) {
        fs::copy(sample.path(), copies.join(sample.file_name())).unwrap();
    }
    folder
}

fn check(page: &str) {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let examples = examples(&text);
    assert!(!examples.is_empty(), "{page} has no examples");

    let built = Path::new(env!("CARGO_BIN_EXE_hashfold")).parent().unwrap().to_owned();
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(iter::once(built).chain(env::split_paths(&inherited))).unwrap();
    let folder = folder_with_samples();
    for Example { line, command, output } in examples {
        let script = format!("exec 2>&1; {}", command.replace("cargo run --", "hashfold"));
        let ran = Command::new("bash")
            .args(["-o", "pipefail", "-c", &script])
            .current_dir(&folder)
            .env_clear()
            .env("PATH", &path)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stdout), output, "{page}:{line}: {command}");
        assert!(ran.status.success(), "{page}:{line}: {command}: {}", ran.status);
    }
}

#[test]
fn the_readme_shows_real_output() {
    check("README.md");
}

#[test]
fn the_guide_shows_real_output() {
    check("docs/guide.md");
}

#[test]
fn the_manual_shows_real_output() {
    check("docs/manual.md");
}
