//! Real HBase, as `scripts/hbase` starts it.

mod faults;
pub mod proxy;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::*;
use serde_json::{Value, json};

use crate::conformance::{Table, YEAR_2100};
use crate::support::http::{self, Reply, Request};
use crate::support::{
    Backend, Cells, CommandOutput, Sandbox, count_words, format_tsv, generate_distinct_words,
    read_doc_snippet, require_env_variable, tls, wait_until,
};

pub struct HBase;

fn get_gateway_url() -> String {
    require_env_variable("HBASE_REST_URL")
}

fn send_json(method: &str, target: &str, body: Value) -> Reply {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    Request::new(method, target, body)
        .with("accept", "application/json")
        .with("content-type", "application/json")
        .send(&get_gateway_url())
}

fn create_table(table: &str, families: Value) {
    send_json("PUT", &format!("/{table}/schema"), json!({"name": table, "ColumnSchema": families}))
        .ok();
}

/// Runs HBase's own Java client, and returns its output.
fn run_java_client(arguments: &str) -> String {
    let home = Sandbox::new();
    CommandOutput::from_child(
        home.command(&require_env_variable("HBASE_CLIENT"), arguments).spawn().unwrap(),
    )
    .expect_stdout()
}

impl Backend for HBase {
    fn sandbox(&self) -> Sandbox {
        Sandbox::new()
    }

    fn address(&self) -> String {
        get_gateway_url().replace("http://", "")
    }

    fn deletes_row_by_row(&self) -> bool {
        true
    }

    fn flags_through(&self, address: &str, table: &str) -> String {
        format!("--hbase http://{address} --table {table}")
    }

    fn create(&self, table: &str, families: &[&str]) {
        create_table(table, families.iter().map(|name| json!({"name": name})).collect());
    }

    fn create_expiring(&self, table: &str) {
        create_table(table, json!([{"name": "cf", "TTL": "86400"}]));
    }

    fn put(&self, table: &str, key: &[u8], column: &str, value: &[u8], millis: i64) {
        let [key, column, value] =
            [key, column.as_bytes(), value].map(|bytes| BASE64_STANDARD.encode(bytes));
        let cell = json!({"column": column, "timestamp": millis, "$": value});
        send_json("PUT", &format!("/{table}/row"), json!({"Row": [{"key": key, "Cell": [cell]}]}))
            .ok();
    }

    fn read_cells(&self, table: &str) -> Cells {
        if send_json("GET", &format!("/{table}/schema"), Value::Null).status == 404 {
            return Cells::new();
        }
        let rows: Value =
            serde_json::from_slice(&send_json("GET", &format!("/{table}/*"), Value::Null).ok())
                .unwrap();
        let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
        let cells =
            rows["Row"].as_array().unwrap().iter().flat_map(|row| {
                row["Cell"].as_array().unwrap().iter().map(move |cell| (row, cell))
            });
        cells
            .map(|(row, cell)| {
                (
                    (bytes(&row["key"]), String::from_utf8(bytes(&cell["column"])).unwrap()),
                    bytes(&cell["$"]),
                )
            })
            .collect()
    }
}

conformance_suite!(HBase, #[ignore = "needs scripts/hbase"]);

#[test]
#[ignore = "needs scripts/hbase"]
fn the_java_client_reads_our_cells_in_a_namespace() {
    let (table, text) = (Table::new(&HBase, "books:words"), "to be or not to be é");
    table.write(text, "").assert_exit(4, &["create the namespace"]);
    run_java_client("namespace books");
    table.write(text, "").expect_stdout();
    assert_eq!(run_java_client("read books:words"), format_tsv(&count_words(text)));
    Table::new(&HBase, "version").write(text, "").expect_stdout();
    assert_eq!(run_java_client("read version"), format_tsv(&count_words(text)));
}

#[test]
#[ignore = "needs scripts/hbase"]
fn what_tombstones_make_unsafe_is_refused_or_reported() {
    let table = Table::new(&HBase, "tombstones");
    table.write("a", "").expect_stdout();
    table.put("b", "cf:count", 1u32.to_be_bytes(), YEAR_2100);
    table.assert_refused("a a", "--replace", 5, &["\"b\"", "timestamp in the future"]);
    send_json("DELETE", &format!("/tombstones/b/cf:count/{YEAR_2100}"), Value::Null).ok();
    table.write("a b", "").assert_exit(6, &["do not read back", "major compaction"]);
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_gateway_works_with_tls_a_path_prefix_and_credentials() {
    let proxy = http::serve(|mut request| {
        let valid_credentials = [
            format!("Basic {}", BASE64_STANDARD.encode("ada:pass:word")),
            "Bearer the-token".into(),
        ];
        match request.target.strip_prefix("/gateway/hbase") {
            _ if !valid_credentials
                .iter()
                .any(|credentials| credentials == request.header("authorization")) =>
            {
                Reply::new(401, format!("unknown {}", request.header("authorization")))
            }
            Some(rest) => {
                request.target = rest.into();
                request.send(&get_gateway_url())
            }
            None => Reply::new(404, "<html>no such page</html>"),
        }
    });
    let (address, certificate) = tls::start_tls_proxy(&proxy, "http/1.1");
    let run = |home: Sandbox, path: &str, flags: &str| {
        home.write("ca.pem", &certificate).write("login", "ada:pass:word\r\n");
        home.run_with_stdin(
            "a b",
            &format!("--table secured --hbase https://{address}/{path} {flags}"),
        )
    };
    let with_token = |token| Sandbox::new().with_env("HBASE_REST_TOKEN", token);
    run(with_token("the-token"), "gateway/hbase", "").assert_exit(4, &["--hbase-ca"]);
    run(with_token("the-token"), "elsewhere", "--hbase-ca ca.pem")
        .assert_exit(4, &["not an HBase REST gateway"]);
    assert!(
        !run(with_token("old-token"), "gateway/hbase", "--hbase-ca ca.pem")
            .assert_exit(4, &["401"])
            .stderr
            .contains("old-token")
    );
    run(with_token("the-token"), "gateway/hbase/", "--hbase-ca ca.pem")
        .assert_exit(0, &["2 created"]);
    run(Sandbox::new(), "gateway/hbase", "--hbase-ca ca.pem --hbase-credentials login")
        .assert_exit(0, &["2 unchanged"]);
    let basic = Sandbox::new()
        .with_env("HBASE_REST_USER", "ada")
        .with_env("HBASE_REST_PASSWORD", "pass:word");
    run(basic, "gateway/hbase", "--hbase-ca ca.pem").expect_stdout();
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_scan_that_ends_early_or_skips_is_resumed_and_one_that_is_forbidden_stops_the_run() {
    let text = generate_distinct_words(5000);
    Table::new(&HBase, "scans").write(&text, "").expect_stdout();
    let faults: [fn(Request) -> Reply; 2] = [
        |_| Reply::new(204, ""),
        |request| {
            request.clone().send(&get_gateway_url());
            request.send(&get_gateway_url())
        },
    ];
    for fault in faults {
        let page_count = AtomicUsize::new(0);
        let proxy = http::serve(move |request| {
            let is_page = request.method == "GET" && request.target.contains("/scanner/");
            if is_page && page_count.fetch_add(1, SeqCst) == 1 {
                fault(request)
            } else {
                request.send(&get_gateway_url())
            }
        });
        let exported = Sandbox::new().run(&format!("export --table scans --hbase http://{proxy}"));
        assert!(exported.expect_stdout() == format_tsv(&count_words(&text)));
    }

    let proxy = http::serve(|request| {
        if request.target.contains("/scanner") {
            Reply::new(403, "")
        } else {
            request.send(&get_gateway_url())
        }
    });
    Sandbox::new()
        .run_with_stdin("a", &format!("--table unscanned --hbase http://{proxy}"))
        .assert_exit(4, &["must allow scans"]);
    assert_eq!(send_json("GET", "/unscanned/schema", Value::Null).status, 404);
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_user_who_cannot_see_the_schema_can_write() {
    HBase.create("granted", &["cf"]);
    let proxy = http::serve(|request| match request.target.ends_with("/schema") {
        true => Reply::new(403, "Forbidden"),
        false => request.send(&get_gateway_url()),
    });
    Sandbox::new()
        .run_with_stdin("a", &format!("--table granted --hbase http://{proxy}"))
        .expect_stdout();
    assert_eq!(HBase.read_counts("granted"), count_words("a"));
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_gateway_restart_in_mid_load_ends_exact() {
    let (table, text) = (Table::new(&HBase, "restart"), generate_distinct_words(20_000));
    let writer = table
        .home
        .write("text", &text)
        .spawn(&format!("{} text --add one --max-rows-per-second 4000", HBase.flags("restart")));
    wait_until("a first row", || !HBase.read_counts("restart").is_empty());
    assert!(
        std::process::Command::new(require_env_variable("HBASE_GATEWAY_RESTART"))
            .status()
            .unwrap()
            .success()
    );
    let run = CommandOutput::from_child(writer);
    if run.code == 0 {
        assert!(!run.stderr.contains("; 0 retries"), "{}", run.stderr);
    } else {
        run.assert_exit(6, &["unwritten"]);
        table.write(&text, "--add one").expect_stdout();
    }
    table.assert_counts(&text);
}

#[test]
#[ignore = "needs scripts/hbase"]
fn the_java_example_in_the_docs_reads_counts() {
    let table = Table::new(&HBase, "words");
    table.write("the the cat", "--add one").expect_stdout();
    table.home.write("ReadCounts.java", read_doc_snippet("tables.md", "java"));
    let mut java =
        table.home.command(&require_env_variable("HBASE_JAVA"), "ReadCounts.java the absent");
    assert_eq!(
        CommandOutput::from_child(java.spawn().unwrap()).expect_stdout(),
        "the 2\nabsent 0\n"
    );
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_gateway_that_ignores_base64_keys_and_filters_still_gives_exact_sums() {
    let proxy = http::serve(faults::forward_as_old_gateway);
    let table = Table::new(&HBase, "old-gateway");
    table.write("a b c d", "").expect_stdout();
    for name in ["one", "two"] {
        table
            .home
            .run_with_stdin(
                "a b c e",
                &format!("{} --add {name}", HBase.flags_through(&proxy, "old-gateway")),
            )
            .expect_stdout();
    }
    table.assert_counts("a b c d a b c e a b c e");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_gateway_without_base64_keys_is_found_before_the_first_write() {
    let proxy = http::serve(|mut request| {
        request.target = request.target.replace("e=b64", "unknown=1");
        request.send(&get_gateway_url())
    });
    let table = Table::new(&HBase, "old_gateway");
    let flags = HBase.flags_through(&proxy, "old_gateway");
    table.home.run_with_stdin("a b c d", &flags).expect_stdout();
    table
        .home
        .run_with_stdin("a e", &format!("{flags} --replace"))
        .assert_exit(4, &["2.4.18", "nothing was changed"]);
    table.assert_counts("a b c d");
    table.home.run_with_stdin("a b c e", &format!("{flags} --add one")).expect_stdout();
    table.assert_counts("a a b b c c d e");
}

#[test]
fn a_kerberos_challenge_is_named() {
    let gateway = http::serve(|_| Reply::new(401, "").with("www-authenticate", "Negotiate"));
    Sandbox::new()
        .run_with_stdin("a", &HBase.flags_through(&gateway, "t"))
        .assert_exit(4, &["Kerberos", "Knox"]);
}
