//! `onceward events send`. `tests/python` checks its signatures with the providers' own libraries.

use onceward::providers::signature::{Method, Provider};

use crate::support::*;

/// It is text, hexadecimal, and the Base64 of 24 bytes, so every provider takes it.
const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn send(proxy: &Proxy, arguments: &str) -> String {
    format!("events send {arguments} --listen {}", proxy.address)
}

fn endpoint(provider: &Provider) -> String {
    let name = provider.name;
    let settings = match name {
        "mollie-classic" => String::new(),
        "paypal" => "unsigned = true".into(),
        "square" => format!("secret = '{SECRET}'\npublic_url = 'https://shop.example/'"),
        "custom" => format!(
            "secret = '{SECRET}'\nid = ['form:id', 'query:kind']\n\
             signature = {{ header = 'S', message = '{{header:N}}{{body}}' }}"
        ),
        _ => format!("secret = '{SECRET}'"),
    };
    format!("[[webhook]]\npath = '/{name}'\nprovider = '{name}'\n{settings}\n")
}

#[test]
fn every_providers_sample_is_delivered_and_each_is_a_new_event() {
    let config: String = Provider::ALL.iter().map(endpoint).collect();
    let (site, proxy) = start(Store::Embedded, &config);
    for provider in Provider::ALL {
        let before = site.backend.executions();
        for _ in 0..2 {
            let answer = site.show(&send(&proxy, &format!("/{}", provider.name)));
            assert_has(&answer, json!({"status": 201, "replayed": false}));
        }
        assert_eq!(site.backend.executions(), before + 2, "{}", provider.name);
        if provider.method == Method::Redsys {
            let form = Some("application/x-www-form-urlencoded");
            assert_eq!(site.backend.last().header("content-type"), form);
        }
    }
}

#[test]
fn a_body_is_sent_unchanged_and_the_answer_is_printed() {
    let (site, proxy) = start(Store::Embedded, WEBHOOK);
    site.backend.always(Reply::status(200).body("shipped"));
    let body = "{ \"id\" : \"evt_1\" }\n";
    site.write("event.json", body);
    let command = send(
        &proxy,
        "/hooks?shop=1 --body event.json --header X-Topic:paid",
    );
    assert_eq!(site.run(&command).stdout, "200 OK\nshipped\n");
    let seen = site.backend.last();
    assert_eq!(seen.body, body);
    assert_eq!(seen.header("x-topic"), Some("paid"));

    let address = proxy.address.to_string();
    let arguments = [
        "events", "send", "/hooks", "--body", "-", "--listen", &address,
    ];
    let mut from_stdin = site.command_after("exec <event.json", &arguments);
    let printed = String::from_utf8(from_stdin.output().unwrap().stdout).unwrap();
    assert_mentions(&printed, &["200 OK", "copy of an earlier event"]);
    assert_eq!(site.backend.executions(), 1);
}

#[test]
fn a_handler_can_be_tried_with_no_proxy_and_its_refusal_is_a_failure() {
    let site = Site::new(Store::Embedded);
    site.configure(&format!("{WEBHOOK}headers.Authorization = 'Basic YTpi'"));
    site.backend
        .script([Reply::status(500).body("no such order")]);
    let printed = site.fails(&format!("events send /hooks --to {}", site.backend.url()));
    assert_mentions(&printed, &["500", "no such order"]);
    let seen = site.backend.last();
    assert!(seen.signed_at().is_some());
    assert_eq!(seen.header("authorization"), Some("Basic YTpi"));
}

#[test]
fn what_cannot_be_sent_is_explained() {
    let site = Site::with_backend(Store::Embedded, Backend::closed());
    site.configure(&format!(
        "{WEBHOOK}[[webhook]]\npath = '/paypal'\nprovider = 'paypal'\nwebhook_id = 'W'\n\
         [[webhook]]\npath = '/redsys'\nprovider = 'redsys'\nsecret = '{SECRET}'"
    ));
    site.write("empty.json", "{}");
    for (arguments, words) in [
        ("/other", ["no webhook matches", "/hooks, /paypal"]),
        ("hooks", ["no webhook matches", "/hooks, /paypal"]),
        ("/paypal", ["private key", "unsigned = true"]),
        (
            "/redsys --body empty.json",
            ["cannot be signed", "Ds_Order"],
        ),
        ("/hooks --body absent.json", ["absent.json", "read"]),
        ("/hooks", ["cannot connect", "proxy is running"]),
    ] {
        let command = format!("events send {arguments} --to {}", site.backend.url());
        assert_mentions(&site.fails(&command), &words);
    }
}
