//! Truncated reads, delayed writes and old gateways, in front of real HBase.

use std::collections::HashSet;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::*;
use bstr::ByteSlice;
use prost::Message;
use serde_json::json;

use super::proxy::{ERROR_STATUSES, EncodedCellSet, GatewayProxy, HttpFault, is_row_write};
use super::{HBase, create_table, get_gateway_url, run_java_client};
use crate::conformance::Table;
use crate::lease::assert_exact_or_repairable;
use crate::support::http::{self, Reply, Request};
use crate::support::{Backend, CommandOutput, Sandbox, WordCounts, count_words, format_tsv};

/// Returns the words `w0000`, `w0001`, ... with a count of 6, except for 99 at `top_index`.
fn generate_counts(word_count: usize, top_index: usize) -> WordCounts {
    let get_count = |index| if index == top_index { 99 } else { 6 };
    (0..word_count).map(|index| (format!("w{index:04}"), get_count(index))).collect()
}

fn run_through(address: &str, table: &str, command: &str, input: &str) -> CommandOutput {
    Sandbox::new()
        .run_with_stdin(input, &format!("{command} {}", HBase.flags_through(address, table)))
}

/// Imitates a gateway before 2.4.18 or 2.5.9, which ignores base64 keys and `filter_b64`.
pub fn forward_as_old_gateway(mut request: Request) -> Reply {
    request.target = request.target.replace("e=b64&", "").replace("filter_b64=", "unknown=");
    request.send(&get_gateway_url())
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_corrupt_hfile_block_fails_every_command_that_reads_it() {
    create_table("corrupt", json!([{"name": "cf", "BLOCKSIZE": "4096", "BLOCKCACHE": "false"}]));
    let (table, counts) = (Table::new(&HBase, "corrupt"), generate_counts(3000, 2900));
    table.write(&format_tsv(&counts), "--counts").expect_stdout();
    let path = run_java_client("flush corrupt");
    let bytes = std::fs::read(path.trim()).unwrap();
    let block_offset = bytes[..bytes.find("w1500").unwrap()].rfind("DATABLK*").unwrap() as u64;
    let file = std::fs::File::options().write(true).open(path.trim()).unwrap();
    file.write_all_at(b"CORRUPT!", block_offset).unwrap();

    // The gateway's JSON scan reports success, and omits the rows from that block on.
    assert!((1..1500).contains(&HBase.read_counts("corrupt").len()));
    std::thread::scope(|scope| {
        for (command, input) in [
            ("get w1500", ""),
            ("get w0001 w1500 w1501 w2900", ""),
            ("top", ""),
            ("export", ""),
            ("--add one", "w1500"),
        ] {
            scope.spawn(move || {
                let command = format!("{command} --timeout 4");
                let output = run_through(&HBase.address(), "corrupt", &command, input);
                assert_eq!(output.assert_exit(4, &[]).stdout, "", "{command}");
            });
        }
    });
    assert_eq!(table.run_command("get", "w0001 w2900").expect_stdout(), "w0001\t6\nw2900\t99\n");

    file.write_all_at(b"DATABLK*", block_offset).unwrap();
    assert!(HBase.read_counts("corrupt") == counts);
}

#[test]
#[ignore = "needs scripts/hbase"]
fn truncated_responses_never_hide_rows() {
    let mut counts = generate_counts(300, 290);
    Table::new(&HBase, "truncated").write(&format_tsv(&counts), "--counts").expect_stdout();
    let words = "w0000 w0001 w0150 w0290 w0299";
    for row_count in [0, 1, 2, 100] {
        let mut seen_targets = HashSet::new();
        let proxy = GatewayProxy::start(move |request| {
            // No command could finish if these two kinds of reads were truncated every time.
            let is_required_intact = match request.target.split_once("/scanner/") {
                Some(_) => row_count < 100 && !seen_targets.insert("scanner".into()),
                None => {
                    request.target.contains("limit=1&")
                        && !seen_targets.insert(request.target.clone())
                }
            };
            if is_required_intact { HttpFault::None } else { HttpFault::TruncateRows(row_count) }
        });
        let run = |command: &str, input| run_through(&proxy.address, "truncated", command, input);
        run(&format!("--add batch{row_count}"), words).expect_stdout();
        words.split(' ').for_each(|word| *counts.get_mut(word).unwrap() += 1);
        assert!(HBase.read_counts("truncated") == counts, "{row_count} rows");

        let format_line = |word: &str| format!("{word}\t{}\n", counts[word]);
        let expected: String = words.split(' ').map(format_line).collect();
        assert_eq!(run(&format!("get {words}"), "").expect_stdout(), expected);
        assert_eq!(run("get w0150", "").expect_stdout(), format_line("w0150"));
        assert_eq!(run("top -n 1", "").expect_stdout(), format_line("w0290"));
        assert!(run("export", "").expect_stdout() == format_tsv(&counts));
    }
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_gateway_that_omits_failed_gets_is_not_trusted() {
    let table = Table::new(&HBase, "omitted");
    table.write("a b c d e", "").expect_stdout();
    // As HBase 2.6.0 does, it swallows the errors of a missing family and of the row `c`.
    let proxy = http::serve(|request| {
        let is_multiget = request.target.contains("/multiget");
        let reply = request.send(&get_gateway_url());
        if !is_multiget {
            return reply;
        }
        if reply.status != 200 {
            return Reply::new(404, "No rows found.\r\n");
        }
        let mut cells = EncodedCellSet::decode(&*reply.body).unwrap();
        cells.rows.retain(|row| !row.starts_with(b"\n\x01c"));
        Reply::new(200, cells.encode_to_vec())
    });
    run_through(&proxy, "omitted", "--add one", "b c d e f").expect_stdout();
    table.assert_counts("a b c d e b c d e f");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn absent_keys_take_no_requests_of_their_own() {
    Table::new(&HBase, "absent").write("a b", "").expect_stdout();
    let request_count = Arc::new(AtomicUsize::new(0));
    let counter = request_count.clone();
    let proxy = GatewayProxy::start(move |_| {
        counter.fetch_add(1, SeqCst);
        HttpFault::None
    });
    let words: String = (0..200).map(|index| format!("new{index} ")).collect();
    run_through(&proxy.address, "absent", "--add one", &words).expect_stdout();
    assert!(request_count.load(SeqCst) < 80, "{request_count:?} requests");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn an_old_gateway_scans_exactly_across_a_region_boundary_that_is_not_utf8() {
    let (table, text) = (Table::new(&HBase, "boundary"), "a b ¿ é é ü 語");
    table.write(text, "").expect_stdout();
    table.put(b"\xc3\x01", "cf:other", "a key that is not UTF-8", 1000);
    table.put("c", "cf:other", "a row without a count", 1000);
    let proxy = http::serve(|request| {
        if !request.target.ends_with("/regions") {
            return forward_as_old_gateway(request);
        }
        let start_keys = [&b""[..], b"\xc3", b"\xc3\x02", b"\xe8\xaa"];
        let regions = start_keys.map(|key| json!({"startKey": BASE64_STANDARD.encode(key)}));
        Reply::new(200, json!({"Region": regions}).to_string())
    });
    let run = |command| run_through(&proxy, "boundary", command, "").expect_stdout();
    assert_eq!(run("export"), format_tsv(&count_words(text)));
    assert_eq!(run("top -n 2"), "é\t2\na\t1\n");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn an_old_gateway_cannot_end_a_scan_at_a_row_without_counts() {
    let table = Table::new(&HBase, "uncounted");
    table.write("b c", "").expect_stdout();
    table.put("a", "cf:other", "a row without a count", 1000);
    let proxy = http::serve(|request| {
        if request.method == "GET" && request.target.contains("/scanner/") {
            return Reply::new(204, "");
        }
        forward_as_old_gateway(request)
    });
    let output = run_through(&proxy, "uncounted", "export --timeout 2", "");
    assert_eq!(output.assert_exit(4, &["gave up"]).stdout, "");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_filtered_scan_that_never_responds_finishes_by_reading_every_row() {
    let counts = generate_counts(1000, 900);
    Table::new(&HBase, "sparse").write(&format_tsv(&counts), "--counts").expect_stdout();
    let proxy = GatewayProxy::start(|request| {
        let filter = request.target.rsplit_once("filter_b64=").map_or("", |(_, filter)| filter);
        let filter = BASE64_URL_SAFE_NO_PAD.decode(filter).unwrap_or_default();
        if filter.contains_str("SingleColumnValueFilter") {
            HttpFault::Reject(504)
        } else {
            HttpFault::None
        }
    });
    let output = run_through(&proxy.address, "sparse", "top -n 1 --timeout 8", "");
    assert_eq!(output.expect_stdout(), "w0900\t99\n");
}

#[test]
#[ignore = "needs scripts/hbase"]
fn a_write_that_arrives_late_is_detected_under_every_status() {
    let table = Table::new(&HBase, "late");
    table.write("kept", "").expect_stdout();
    for status in ERROR_STATUSES {
        let mut fault = Some(HttpFault::DeliverLate(status));
        let proxy = GatewayProxy::start(move |request| {
            fault.take_if(|_| is_row_write(request)).unwrap_or(HttpFault::None)
        });
        // No tombstone hides this word if the write is not retried.
        let output =
            run_through(&proxy.address, "late", "--replace", &format!("kept late{status}"));
        assert!([0, 6].contains(&output.code), "status {status}: {output:?}");
        table.write("kept", "--replace").expect_stdout();
        assert_eq!(proxy.deliver_late_requests(), 1);
        assert_exact_or_repairable(&table, "kept");
    }
}
