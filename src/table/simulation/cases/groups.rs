//! Grouped counts, which are added as one batch for each group.

use std::assert_matches;

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::counts::{Counts, CountsBuilder, Provenance};
use crate::error::{Error, Refusal};
use crate::input::InputStats;
use crate::net::retry::RpcErrorKind;
use crate::table::{CountType, GroupReport, NotAdded, RowChanges};

/// Each group has a name, and words that occur `count` times.
fn make_grouped_counts(count: u64, groups: &[(&str, &str)]) -> Counts {
    let builder = CountsBuilder::new(&RESOURCES, false).unwrap();
    let mut part = builder.create_part_writer();
    let mut input = InputStats::default();
    for (group, text) in groups {
        input.groups.insert(group.to_string(), 0);
        for word in text.split_whitespace() {
            part.push(format!("{group}\t{word}").as_bytes(), count.into()).unwrap();
        }
    }
    part.finish().unwrap();
    let provenance = Provenance { group_by: Some("source".into()), ..Provenance::default() };
    builder.finish(provenance).unwrap().with_input(input)
}

fn make_add_options() -> WriteOptions {
    WriteOptions { mode: add_mode("n/"), ..WriteOptions::default() }
}

#[tokio::test(start_paused = true)]
async fn the_same_call_adds_each_group_once_after_a_failure_at_any_request() {
    let counts = make_grouped_counts(1, &[("w", ""), ("x", "a b c"), ("y", "a"), ("z", "a d")]);
    let mut expected = make_words(1, "b c d");
    expected.extend(make_words(3, "a"));
    for event in [SpyEvent::Swap, SpyEvent::Swapped, SpyEvent::Write] {
        for failing_number in 0.. {
            let memory = create_empty_table(false).await;
            let spy = SpyStore::new(&memory).with_hook(event, move |number| async move {
                let denied = RpcErrorKind::Denied.with_message("no");
                if number < failing_number { Ok(()) } else { Err(denied) }
            });
            let Err(error) = open_table(spy).write(&counts, &make_add_options()).await else {
                assert!(failing_number > 3, "{event:?}");
                break;
            };
            let has_changed = memory.rows().iter().any(|row| row.key == b"a");
            assert!(!has_changed || matches!(error, Error::Incomplete { .. }), "{error}");

            let table = open_table(memory);
            let groups = table.write(&counts, &make_add_options()).await.unwrap().groups.unwrap();
            assert_eq!((groups.added + groups.known, groups.without_words), (3, 1));
            assert_eq!(export_words(&table).await.unwrap(), expected);
            let info = table.info().await.unwrap();
            assert!(info.batches.iter().map(|batch| &batch.name).eq(["n/x", "n/y", "n/z"]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_reports_what_adding_the_groups_does() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("n/x"), &make_words(1, "a b")).await.unwrap();
    let counts = make_grouped_counts(1, &[("x", "a b"), ("y", "a c"), ("z", "c d")]);
    let (table, before) = (open_table(memory.clone()), memory.rows());
    for dry_run in [true, false] {
        assert_eq!(memory.rows(), before);
        let options = WriteOptions { dry_run, ..make_add_options() };
        let report = table.write(&counts, &options).await.unwrap();
        assert_eq!(report.rows, RowChanges { created: 2, changed: 2, removed: 0, unchanged: 2 });
        assert_eq!(report.groups, Some(GroupReport { added: 2, known: 1, without_words: 0 }));
    }
    table.fold(&BatchSelection::KeepLast(1), MAINTENANCE).await.unwrap();
    let repeated = table.write(&counts, &make_add_options()).await.unwrap();
    assert_eq!(repeated.rows, RowChanges { unchanged: 6, ..RowChanges::default() });

    let empty = table.write(&make_grouped_counts(1, &[("w", "")]), &make_add_options()).await;
    assert_eq!(empty.unwrap().not_added, Some(NotAdded::NoWords));
}

#[tokio::test(start_paused = true)]
async fn what_stops_a_later_group_is_found_before_the_first_write() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("n/z"), &make_words(1 << 30, "a")).await.unwrap();
    edit_manifest(&memory, |json| json["unfolded"] = json!(9998)).await;
    let (table, before) = (open_table(memory.clone()), memory.rows());
    let refuse = async |count, groups: &[(&str, &str)]| {
        let result = table.write(&make_grouped_counts(count, groups), &make_add_options()).await;
        assert_eq!(memory.rows(), before);
        result.unwrap_err()
    };
    for text in ["a", ""] {
        assert_matches!(
            refuse(1, &[("x", "a"), ("z", text)]).await,
            Error::Refused(Refusal::DifferentCounts { name }) if name == "n/z"
        );
    }
    assert_matches!(
        refuse(1, &[("w", "a"), ("x", "a"), ("y", "a")]).await,
        Error::Refused(Refusal::TooManyGroups { new_count: 3, unfolded_count: 9998, .. })
    );
    assert_matches!(
        refuse(1, &[("x", "a"), (&"y".repeat(99), "a")]).await,
        Error::Setting { name: "add", .. }
    );
    // Either group alone would fit.
    let groups = [("x", "a"), ("y", "a")];
    assert_matches!(refuse(1 << 29, &groups).await, Error::Overflow { .. });

    let counts = make_grouped_counts(1 << 29, &groups);
    let options = WriteOptions { count_type: Some(CountType::Int64), ..make_add_options() };
    // The second call finds the table at its limit, and needs no new batch.
    for _ in 0..2 {
        table.write(&counts, &options).await.unwrap();
        assert_eq!(table.get(&["a"]).await.unwrap(), [Some(1 << 31)]);
    }
}

#[tokio::test(start_paused = true)]
async fn groups_wait_for_the_load_of_a_live_writer() {
    let memory = create_empty_table(false).await;
    let slow_store = SpyStore::new(&memory).with_hook(SpyEvent::Write, async |_| {
        tokio::time::sleep(5 * SECOND).await;
        Ok(())
    });
    let add_groups = async {
        tokio::time::sleep(SECOND).await;
        let counts = make_grouped_counts(1, &[("x", "a"), ("y", "a")]);
        open_table(memory.clone()).write(&counts, &make_add_options()).await
    };
    let words = make_words(1, "a");
    tokio::try_join!(write_words(&slow_store, Mode::Exact, &words), add_groups).unwrap();
    assert_eq!(export_words(&open_table(memory)).await.unwrap(), make_words(3, "a"));
}
