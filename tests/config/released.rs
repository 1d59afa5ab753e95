//! Every config that release 0.1.0 shipped or showed keeps its rules, or is refused with its
//! upgrade step.
//!
//! The fixture holds each config, and the rules that `onceward check` of that release printed for
//! it. Today's rules must be the same, but for the differences that are listed here. So a default
//! cannot change without a line in the changelog.

use std::fs;
use std::process::Command;

const CASES: &str = include_str!("../fixtures/released-configs.txt");
const CHANGELOG: &str = include_str!("../../CHANGELOG.md");

const SECRET: &str = "0123456789abcdef0123456789abcdef";

/// What a refusal asks for.
struct Step {
    /// Both the refusal and the changelog have these words.
    advice: &'static str,
    /// The step is to replace the first text with the second, in the config and in its rules.
    edit: [&'static str; 2],
}

const SAY_IF_REACHED: Step = Step {
    advice: "if_reached",
    edit: ["[webhook.order]", "[webhook.order]\nif_reached = 'deliver'"],
};

const SAY_IF_REACHED_INLINE: Step = Step {
    advice: "if_reached",
    edit: [", by = ", ", if_reached = 'deliver', by = "],
};

const PROVE_THE_LOOKUP: Step = Step {
    advice: "set `unique = true`",
    edit: ["lookup = { ", "lookup = { unique = true, "],
};

const WIDEN_THE_PATTERN: Step = Step {
    advice: "'^0*(.+)$'",
    edit: [r"^0*(\d+)", "^0*(.+)$"],
};

/// The configs that are refused. Every other must load as it is.
const REFUSED: [(&str, &[Step]); 5] = [
    (
        "config/full.toml",
        &[SAY_IF_REACHED_INLINE, PROVE_THE_LOOKUP],
    ),
    ("config/shop.toml", &[SAY_IF_REACHED]),
    ("docs/orders.md #1", &[SAY_IF_REACHED]),
    ("docs/orders.md #3", &[SAY_IF_REACHED, WIDEN_THE_PATTERN]),
    ("docs/runbook.md #1", &[PROVE_THE_LOOKUP]),
];

/// Today's text of a rule that has changed, the text of 0.1.0, and where the changelog says so.
const CHANGED: [[&str; 3]; 5] = [
    [
        "401, 403, 405, 411, 421, 425, 429",
        "401, 403, 429",
        "The default `release_on` gains 405, 411, 421 and 425",
    ],
    [
        "header:paypal-auth-assertion, header:stripe-account, header:stripe-context",
        "header:stripe-account",
        "`Stripe-Context` or `PayPal-Auth-Assertion`, which join the default `scope`",
    ],
    [
        ", bound to the body",
        "",
        "The event ids of Shopify, GitHub and Modern Treasury",
    ],
    [
        "  api_version    json:/api_version\n",
        "",
        "A Stripe event is delivered once for each [API version]",
    ],
    [
        "  reject_status  401\n",
        "",
        "A bad signature at a `shopify` webhook gets 401",
    ],
];

/// Today's text of a rule that has not changed, and the text of 0.1.0.
const REWORDED: [[&str; 2]; 9] = [
    [", database 0, prefix \"onceward:\"", ""],
    [", redis-2:6379, redis-3:6379", ""],
    [", encrypted", ", sealed"],
    [
        "by header:api-key, header:authorization, header:x-api-key, static",
        "static, by header:api-key, header:authorization, header:x-api-key",
    ],
    [
        "by cookie:session_id, static",
        "static, by cookie:session_id",
    ],
    ["by the claim", "rotating, by the claim"],
    ["everyone is one client", "none: everyone is one client"],
    ["(header:webhook-id or header:svix-id)", "the provider's"],
    [
        "(header:x-shopify-webhook-id or header:shopify-webhook-id)",
        "the provider's",
    ],
];

/// The starts of lines that 0.1.0 did not always print. They say what it did, or what a step chose.
const NOT_COMPARED: [&str; 5] = [
    "on_unknown     hold",
    "name  ",
    "asked        on a retry, with its headers",
    "if_reached     deliver",
    "payment  ",
];

struct Case {
    name: &'static str,
    toml: String,
    rules: String,
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for text in CASES.split("\n=== ").skip(1) {
        let (name, rest) = text.split_once('\n').unwrap();
        let (toml, rules) = rest.split_once("---\n").unwrap();
        cases.push(Case {
            name,
            toml: toml.to_owned(),
            rules: rules.to_owned(),
        });
    }
    cases
}

/// Returns the rules that `check` prints, or else its refusal.
fn check(toml: &str) -> Result<String, String> {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().canonicalize().unwrap();
    fs::write(folder.join("onceward.toml"), toml).unwrap();
    fs::write(folder.join("secret"), SECRET).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_onceward"));
    command.current_dir(&folder).env_clear();
    command.args(["check", "--config", "onceward.toml"]);
    for rest in toml.split("${").skip(1) {
        let (name, _) = rest.split_once('}').unwrap();
        let value = match name {
            "ONCEWARD_UPSTREAM" => "http://127.0.0.1:9000",
            "REDIS_URL" => "redis://127.0.0.1:6379",
            _ => SECRET,
        };
        command.env(name, value);
    }
    let output = command.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let rules = String::from_utf8(output.stdout).unwrap();
    Ok(rules.replace(&format!("{}/", folder.display()), ""))
}

fn in_the_words_of_the_release(mut rules: String) -> String {
    for [today, released, _] in CHANGED {
        rules = rules.replace(today, released);
    }
    for [today, released] in REWORDED {
        rules = rules.replace(today, released);
    }
    rules
}

fn compared_lines(rules: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = rules.lines().map(str::trim).collect();
    lines.retain(|line| !NOT_COMPARED.iter().any(|start| line.starts_with(start)));
    lines
}

fn steps_for(name: &str) -> &'static [Step] {
    let listed = REFUSED.iter().find(|(refused, _)| *refused == name);
    listed.map_or(&[], |(_, steps)| steps)
}

#[test]
fn each_released_config_keeps_its_rules_or_is_refused_until_its_steps_are_taken() {
    let cases = cases();
    assert_eq!(cases.len(), 34);
    for mut case in cases {
        let name = case.name;
        for step in steps_for(name) {
            let refusal = check(&case.toml).expect_err(name);
            assert!(refusal.contains(step.advice), "{name}: {refusal}");
            assert!(CHANGELOG.contains(step.advice), "{}", step.advice);
            let [before, after] = step.edit;
            case.toml = case.toml.replace(before, after);
            case.rules = case.rules.replace(before, after);
        }
        let rules = check(&case.toml).unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
        let rules = in_the_words_of_the_release(rules);
        assert_eq!(
            compared_lines(&rules),
            compared_lines(&case.rules),
            "{name}"
        );
    }
}

#[test]
fn each_rule_that_has_changed_is_in_the_changelog() {
    for [_, _, words] in CHANGED {
        assert!(CHANGELOG.contains(words), "{words}");
    }
}
