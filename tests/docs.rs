//! Holds the examples and the pages of the docs to the code. `tests/config` does the same for the
//! settings reference and the schema.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use onceward::rules::problem::Code;

const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(file: &str) -> String {
    fs::read_to_string(root().join(file)).unwrap()
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    files("docs", "md")
        .into_iter()
        .chain(files("docs/guides", "md"))
        .chain(files("", "md"))
        .map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
}

/// Runs `onceward check` with every variable set and every named file present.
fn check(toml: impl AsRef<[u8]>) -> Output {
    let text = String::from_utf8_lossy(toml.as_ref());
    let folder = tempfile::tempdir().unwrap();
    write_named_files(&text, folder.path());
    fs::write(folder.path().join("onceward.toml"), &toml).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_onceward"));
    command.current_dir(&folder);
    command.args(["check", "--config", "onceward.toml"]);
    for rest in text.split("${").skip(1) {
        let (name, _) = rest.split_once('}').unwrap();
        let has_default = name.contains(':');
        if !has_default {
            command.env(name, SECRET);
        }
    }
    // A snippet shows only its own subject.
    if !text.contains("[upstream]") {
        command.env("ONCEWARD_UPSTREAM", "http://127.0.0.1:9000");
    }
    let mut output = command.output().unwrap();
    // The store's address holds the temporary folder, which differs from run to run.
    let folder_name = folder.path().file_name().unwrap().to_str().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    output.stdout = printed.replace(folder_name, "FOLDER").into_bytes();
    output
}

fn write_named_files(toml: &str, folder: &Path) {
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for name in toml.split('"') {
        let is_file = name.ends_with(".pem") || name.ends_with(".secret");
        if !is_file || name.contains('/') {
            continue;
        }
        let pem = if name.contains("key") {
            pair.signing_key.serialize_pem()
        } else {
            pair.cert.pem()
        };
        fs::write(folder.join(name), pem).unwrap();
    }
}

/// Returns the rules that `check` prints. `source` is the file that `toml` comes from.
fn assert_valid(toml: &str, source: &Path) -> String {
    let output = check(toml);
    let mistakes = String::from_utf8_lossy(&output.stderr);
    let source = source.display();
    assert!(output.status.success(), "{source}:\n{toml}\n{mistakes}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_example_loads_however_it_was_saved() {
    let examples = files("config", "toml");
    assert!(examples.len() >= 7);
    for example in examples {
        let text = fs::read_to_string(&example).unwrap();
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let rules = assert_valid(&text, &example);
        assert_eq!(assert_valid(&from_windows, &example), rules);
    }
}

#[test]
fn a_file_in_another_encoding_is_told_so() {
    let utf16: Vec<u8> = "\u{feff}[client]"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let output = check(utf16);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("is not UTF-8"));
}

#[test]
fn every_toml_snippet_loads() {
    let mut snippets = 0;
    for (page, text) in pages() {
        for block in text.split("```toml\n").skip(1) {
            let snippet = block.split("```").next().unwrap();
            assert_valid(snippet, &page);
            snippets += 1;
        }
    }
    assert!(snippets > 20);
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"));
        for link in links {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{} links to {link}", page.display());
            assert!(
                anchor.is_empty() || has_heading(&target, anchor),
                "{} links to {link}",
                page.display()
            );
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| anchor_of(heading) == anchor)
}

fn anchor_of(heading: &str) -> String {
    heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn every_error_code_is_in_the_guide_for_clients() {
    let guide = read("docs/clients.md");
    for code in Code::ALL {
        assert!(
            guide.contains(&format!("| `{}` |", code.name())),
            "{}",
            code.name()
        );
    }
}
