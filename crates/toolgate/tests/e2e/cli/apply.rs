//! `toolgate apply`.

use serde_json::json;
use toolgate_testkit::{Answer, ToolServer};

use super::{against, apply, contains_all, feed, stored, toolgate};
use crate::support::gateway;

const FILE: &str = "
environments: [development, production, qa]
origins: [' https://app.shop.test/ ']
flows:
  - name: sort
    templates:
      - name: main
        model: builtin/probe
        template: |
          Sort [[item]].
          Keep ${THIS} as it is.
        tools: [search]
    pins: {qa: latest}
tools:
  - name: search
    webUrl: /search
    parameters:
      type: object
      properties:
        zone: {enum: [no, on, 01234]}
        area: {type: string}
";

#[tokio::test]
async fn a_file_is_stored_as_written_and_a_second_apply_changes_nothing() {
    let gateway = gateway().start().await;
    let first = apply(&gateway, "", FILE).await.exits(0);
    contains_all(&first.out, &["+ environment qa", "+ origin https://app.shop.test", "+ tool search", "+ flow sort"]);

    let tool = gateway.get("/api/v1/tools/search").await.text;
    contains_all(&tool, &[r#"{"zone":{"enum":["no","on","01234"]},"area":"#]);
    let flow = gateway.get("/api/v1/flows/sort").await.ok();
    assert_eq!(flow["templates"][0]["template"], "Sort [[item]].\nKeep ${THIS} as it is.\n");
    assert_eq!(flow["pins"], json!({"qa": 1}));

    let from_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    let from_powershell: Vec<u8> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_json = format!("{:#}", stored(&gateway).await).replace("\n  ", "\n\t");
    for same in [FILE.as_bytes(), from_windows.as_bytes(), &from_powershell, as_json.as_bytes()] {
        assert_eq!(apply(&gateway, "--json", same).await.exits(0).json()["changes"], json!([]));
    }
}

#[tokio::test]
async fn a_bad_file_names_its_fault_and_changes_nothing() {
    let gateway = gateway().start().await;
    let before = stored(&gateway).await;
    for (from, to, said) in [
        ("    webUrl: /search", "   webUrl: /search", &["line 16"][..]),
        ("webUrl: /search", "webUrl: /search\n    webUrl: /other", &["webUrl", "line 17"]),
        ("webUrl:", "url:", &["line 16:", "tools[0].url", "webUrl"]),
        ("webUrl: /search", "webUrl: search", &["line 16:", "the tool `search`", "`webUrl`"]),
        ("webUrl: /search", "webUrl: /s\n    publicHeaders: {V: 2.10}", &["line 17:", "publicHeaders.V", "quotes"]),
        ("tools: [search]", "tools: [serch]", &["line 5:", "`serch`", "`sort`"]),
        ("builtin/probe", "nonesuch", &["line 8:", "the flow `sort`", "templates[0].model"]),
        ("{qa: latest}", "{qa: 7}", &["line 13:", "pins.qa"]),
        ("{qa: latest}", "{qa: 1}", &["line 13:", "pins.qa", "`latest`"]),
        ("{qa: latest}", "{uat: latest}", &["`uat`"]),
        ("\ntools:", "\ntools:\n  - {name: search, webUrl: /a}", &["line 16:", "defined twice"]),
        ("https://app.shop.test/", "*", &["line 3:", "cannot be registered"]),
        ("' https://app.shop.test/ '", "*.shop.test", &["line 3", "needs quotes"]),
        ("    webUrl:", "\twebUrl:", &["line 15", "the line after it with spaces"]),
        ("webUrl: /search", "webUrl: /search/{zone}", &["line 16:", "[[zone]]"]),
        (
            "      type: object\n      properties:\n        zone: {enum: [no, on, 01234]}\n",
            "",
            &["line 17:", "under `properties`"],
        ),
        (FILE, "# nothing\n", &["is empty"]),
    ] {
        for options in ["--dry-run", "--prune"] {
            apply(&gateway, options, FILE.replace(from, to)).await.complains(said);
        }
    }
    assert_eq!(stored(&gateway).await, before);
    let from_powershell = format!("\u{feff}{}", FILE.replace("webUrl", "url").replace('\n', "\r\n"));
    let from_powershell: Vec<u8> = from_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect();
    apply(&gateway, "", from_powershell).await.complains(&["standard input, line 16:"]);
    apply(&gateway, "", b"tools:\n  - description: Caf\xe9").await.complains(&["line 2: this is not UTF-8"]);
    toolgate(&gateway, "apply missing.yaml").await.complains(&["missing.yaml"]);
}

#[tokio::test]
async fn secrets_come_from_the_environment_and_are_never_shown() {
    let (gateway, api) = (gateway().dev().start().await, ToolServer::start().await);
    api.on("/search", Answer::text("found"));
    let secrets = "\n    headers: {Authorization: 'Bearer ${TOKEN}'}\n    secretQuery: {key: '${KEY}'}";
    let file = FILE.replace("/search", &(api.url("/search") + secrets));
    apply(&gateway, "", &file).await.complains(&["KEY, TOKEN"]);

    let with = async |options: &str, token: &str| {
        let mut command = against(&gateway, &format!("apply - {options}"));
        let ended = feed(command.env("TOKEN", token).env("KEY", "sesame-key"), &file).await.exits(0);
        assert!(!format!("{ended:?}").contains("sesame"), "{ended:?}");
        ended.out
    };
    with("--dry-run --json", "sesame-one").await;
    with("", "sesame-one").await;
    contains_all(&with("--dry-run", "sesame-one").await, &["Nothing to change"]);
    contains_all(&with("--dry-run", "sesame-two").await, &["~ tool search", "headers.Authorization gets a new secret"]);

    toolgate(&gateway, "run sort -p item=x").await.exits(0);
    assert_eq!(api.last().header("authorization"), Some("Bearer sesame-one"));
    assert_eq!(api.last().query_value("key").unwrap(), "sesame-key");
}

#[tokio::test]
async fn a_dry_run_shows_the_lines_and_only_prune_deletes() {
    let gateway = gateway().start().await;
    apply(&gateway, "", FILE).await.exits(0);
    let before = stored(&gateway).await;
    let shown = apply(&gateway, "--dry-run", FILE.replace("Sort", "File")).await.exits(0).out;
    contains_all(&shown, &["~ flow sort", "-      Sort [[item]].", "+      File [[item]].", "+  qa: 2", "dry run"]);

    let less = "tools: [{name: other, webUrl: /other}]";
    let pruned = ["- environment qa", "- origin https://app.shop.test", "- tool search", "- flow sort"];
    contains_all(&apply(&gateway, "--dry-run --prune", less).await.exits(0).out, &pruned);
    assert_eq!(stored(&gateway).await, before);
    assert_eq!(apply(&gateway, "", less).await.exits(0).out, "+ tool other\n1 change made.\n");

    let key = toolgate(&gateway, "keys create tester -e qa --json").await.exits(0).json();
    apply(&gateway, "--dry-run --prune", less).await.complains(&["`qa` cannot be deleted"]);
    toolgate(&gateway, &format!("keys revoke {}", key["id"].as_str().unwrap())).await.exits(0);
    contains_all(&apply(&gateway, "--prune", less).await.exits(0).out, &pruned);
    assert_eq!(stored(&gateway).await["environments"], json!(["development", "production", "staging"]));
}

#[tokio::test]
async fn the_manuals_sample_file_applies() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md")).unwrap();
    let sample = page.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    let gateway = gateway().start().await;
    let applied = feed(against(&gateway, "apply -").env("SEARCH_TOKEN", "sesame"), sample).await.exits(0);
    contains_all(&applied.out, &["+ tool search", "+ flow categorize"]);
}
