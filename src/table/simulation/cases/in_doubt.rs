//! What a transaction does about an in-doubt predecessor.

use std::assert_matches;

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::error::{Error, Unfinished};
use crate::net::retry::RpcErrorKind;
use crate::table::metadata::catalog::make_record_key;
use crate::table::schema::{DOCUMENTS, OCCURRENCES, RECORD_COLUMN};
use crate::table::{Batch, RowChanges};

/// A transaction whose first request has an unknown outcome. Returns its timestamp.
async fn leave_in_doubt(
    memory: &MemoryStore,
    mode: Mode,
    words: &WordMap,
    finishes: bool,
) -> Timestamp {
    let spy = SpyStore::new(memory).with_hook(SpyEvent::Write, move |number| async move {
        match number {
            0 => Err(RpcErrorKind::Transient.with_message("the connection broke")),
            2.. if !finishes => Err(RpcErrorKind::Denied.with_message("no")),
            _ => Ok(()),
        }
    });
    assert_eq!(write_words(&spy, mode, words).await.is_ok(), finishes);
    read_manifest(memory).in_doubt().last().unwrap().timestamp
}

/// The report, and how many rows were read.
async fn write_and_count_reads(
    memory: &MemoryStore,
    mode: Mode,
    words: &WordMap,
) -> (WriteReport, usize) {
    let spy = SpyStore::new(memory);
    let report = write_words(&spy, mode, words).await.unwrap();
    (report, spy.take_log().rows.len())
}

#[tokio::test(start_paused = true)]
async fn only_a_transaction_that_removes_cells_fences_an_in_doubt_write() {
    let memory = create_empty_table(false).await;
    leave_in_doubt(&memory, Mode::Exact, &make_numbered_words(0..50), true).await;
    let (updated, _) =
        write_and_count_reads(&memory, Mode::Update, &make_numbered_words(0..1)).await;
    let (added, rows) =
        write_and_count_reads(&memory, add_mode("x"), &make_numbered_words(0..1)).await;
    assert_eq!((updated.fenced, added.fenced, rows), (false, false, 1));
    assert_eq!(updated.rows, RowChanges { unchanged: 1, ..RowChanges::default() });

    let (amended, rows) =
        write_and_count_reads(&memory, Mode::Amend("x".into()), &make_numbered_words(1..2)).await;
    assert_eq!((amended.fenced, rows), (true, 50));
}

#[tokio::test(start_paused = true)]
async fn an_update_fences_an_in_doubt_write_once_the_table_has_had_batches() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_words(1, "a")).await.unwrap();
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    let timestamp = leave_in_doubt(&memory, add_mode("y"), &make_words(1, "a"), true).await;
    let table = open_table(memory.clone());
    table.remove(&BatchSelection::KeepLast(0), MAINTENANCE).await.unwrap();
    edit_manifest(&memory, |json| {
        json["doubts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"timestamp": timestamp + 1, "void": false}))
    })
    .await;
    assert!(write_words(&memory, Mode::Update, &make_words(5, "a")).await.unwrap().fenced);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_add_costs_its_own_rows_and_overwrites_the_first_attempt() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_numbered_words(0..50)).await.unwrap();
    let timestamp = leave_in_doubt(&memory, add_mode("x"), &make_numbered_words(0..6), false).await;
    let (added, rows) =
        write_and_count_reads(&memory, add_mode("x"), &make_numbered_words(0..6)).await;
    assert_eq!((added.rows.changed, rows), (6, 6));
    let rows = memory.rows();
    let mut counts = rows.iter().filter_map(|row| row.cell(OCCURRENCES.total));
    assert!(counts.all(|count| count.timestamp != timestamp));

    let (again, _) =
        write_and_count_reads(&memory, add_mode("x"), &make_numbered_words(0..6)).await;
    assert_eq!(again.rows, RowChanges { unchanged: 6, ..RowChanges::default() });
}

#[tokio::test(start_paused = true)]
async fn repeating_the_last_add_repairs_a_stale_cell_anywhere() {
    let memory = create_empty_table(false).await;
    let timestamp = leave_in_doubt(&memory, Mode::Exact, &make_words(1, "gone"), true).await;
    write_words(&memory, Mode::Replace, &make_words(1, "a")).await.unwrap();
    let (_, rows) = write_and_count_reads(&memory, add_mode("x"), &make_words(1, "b")).await;
    assert_eq!(rows, 0);

    put_cell(&memory, "gone", OCCURRENCES.total, Some(&[0, 0, 0, 1]), timestamp);
    let table = open_table(memory.clone());
    assert_matches!(
        export_words(&table).await,
        Err(Error::Unfinished(Unfinished::StaleCell { .. }))
    );
    write_words(&memory, add_mode("x"), &make_words(1, "b")).await.unwrap();
    assert_eq!(export_words(&table).await.unwrap(), make_words(1, "a b"));
}

#[tokio::test(start_paused = true)]
async fn a_fenced_timestamp_is_kept_until_a_transaction_has_read_every_row_a_day_later() {
    let memory = create_empty_table(false).await;
    let timestamp = leave_in_doubt(&memory, Mode::Exact, &make_words(1, "gone"), true).await;
    write_words(&memory, Mode::Replace, &make_words(1, "a")).await.unwrap();
    tokio::time::sleep(25 * 3600 * SECOND).await;
    write_words(&memory, Mode::Update, &make_words(2, "a")).await.unwrap();
    assert_eq!(read_manifest(&memory).get_fenced_timestamps(), [timestamp]);
    write_words(&memory, Mode::Replace, &make_words(3, "a")).await.unwrap();
    assert_eq!(read_manifest(&memory).in_doubt(), []);
}

#[tokio::test(start_paused = true)]
async fn a_delayed_batch_count_in_its_own_row_does_not_count_in_an_add() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    let timestamp = leave_in_doubt(&memory, add_mode("y"), &make_words(10, "b"), true).await;
    let table = open_table(memory.clone());
    table.remove(&BatchSelection::Named(vec!["y".into()]), MAINTENANCE).await.unwrap();
    put_cell(&memory, "b", OCCURRENCES.total, Some(&[0, 0, 0, 10]), timestamp);
    for name in ["y", "y2"] {
        put_cell(
            &memory,
            "b",
            &OCCURRENCES.get_batch_column(name),
            Some(&10u64.to_be_bytes()),
            timestamp,
        );
    }
    write_words(&memory, add_mode("z"), &make_words(1, "b")).await.unwrap();
    let row = memory.rows().pop().unwrap();
    assert!(row.cells.iter().all(|cell| cell.timestamp != timestamp), "{row:?}");
    assert_eq!(export_words(&table).await.unwrap(), make_words(1, "a b"));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_drops_documents_does_so_when_it_is_repeated() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &with_one_document(make_numbered_words(0..6))).await.unwrap();
    leave_in_doubt(&memory, Mode::Replace, &make_words(2, "a b c d e f"), false).await;
    write_words(&memory, Mode::Replace, &make_numbered_words(0..6)).await.unwrap();
    assert!(memory.rows().iter().all(|row| row.cell(DOCUMENTS.total).is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_record_that_is_newer_than_the_control_row_is_not_listed() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    let table = open_table(memory.clone());
    let batches = table.info().await.unwrap().batches;
    let next = Batch { name: "y".into(), number: 1, ..batches[0].clone() };
    let key = String::from_utf8(make_record_key("y", false)).unwrap();
    put_cell(&memory, &key, RECORD_COLUMN, Some(&serde_json::to_vec(&next).unwrap()), FUTURE);
    assert_eq!(table.info().await.unwrap().batches, batches);
}

#[tokio::test(start_paused = true)]
async fn a_retry_reads_and_rewrites_only_the_rows_of_its_write_set() {
    for mode in [Mode::Update, Mode::Amend("x".into())] {
        let memory = create_empty_table(false).await;
        write_words(&memory, Mode::Exact, &make_numbered_words(0..50)).await.unwrap();
        if mode != Mode::Update {
            write_words(&memory, add_mode("x"), &make_numbered_words(0..3)).await.unwrap();
        }
        let words = make_words(7, "w0001 w0002 w0003 w0004 w0005 w0006");
        leave_in_doubt(&memory, mode.clone(), &words, false).await;
        let (report, row_count) = write_and_count_reads(&memory, mode, &words).await;
        assert!(report.fenced && row_count <= 7 && report.rows.changed <= 7, "{report:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_same_input_or_a_load_follows_an_unfinished_update() {
    for has_digest in [true, false] {
        let memory = create_empty_table(false).await;
        write_words(&memory, Mode::Exact, &make_words(1, "a b c d e f")).await.unwrap();
        let words = make_words(2, "a b c d e f");
        leave_in_doubt(&memory, Mode::Update, &words, false).await;
        if !has_digest {
            edit_manifest(&memory, |json| json["unfinished"] = json!([{"mode": "update"}])).await;
        }
        let unrelated = write_words(&memory, Mode::Update, &make_words(9, "z")).await;
        assert_matches!(unrelated, Err(Error::Unfinished(Unfinished::Transaction { .. })));
        write_words(&memory, Mode::Update, &words).await.unwrap();
        assert_eq!(export_words(&open_table(memory)).await.unwrap(), words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_delayed_fold_does_not_double_a_batch_count_that_another_transaction_rewrites() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(2, "a b")).await.unwrap();
    write_words(&memory, add_mode("y"), &make_words(1, "a b")).await.unwrap();
    let select = |name: &str| BatchSelection::Named(vec![name.into()]);
    let denied = || Err(RpcErrorKind::Denied.with_message("no"));
    let fold_store =
        SpyStore::new(&memory).with_hook(SpyEvent::Write, move |_| async move { denied() });
    open_table(fold_store).fold(&select("x"), MAINTENANCE).await.unwrap_err();
    let fold_timestamp = read_manifest(&memory).in_doubt().last().unwrap().timestamp;

    // The removal rewrites the row of "a", and stops before its fence.
    let mut remove_store = SpyStore::new(&memory)
        .with_hook(SpyEvent::Write, move |number| async move {
            if number == 0 { Ok(()) } else { denied() }
        });
    remove_store.capabilities.rows_per_write = 1;
    open_table(remove_store).remove(&select("y"), MAINTENANCE).await.unwrap_err();
    put_cell(&memory, "a", OCCURRENCES.base, Some(&2u64.to_be_bytes()), fold_timestamp);
    put_cell(&memory, "a", &OCCURRENCES.get_batch_column("x"), Some(&[0; 8]), fold_timestamp);

    let table = open_table(memory.clone());
    assert_eq!(table.get(&["a", "b"]).await.unwrap(), [Some(2); 2]);
    table.remove(&select("y"), MAINTENANCE).await.unwrap();
    table.fold(&select("x"), MAINTENANCE).await.unwrap();
    assert_eq!(table.get(&["a", "b"]).await.unwrap(), [Some(2); 2]);
}

#[tokio::test(start_paused = true)]
async fn an_add_keeps_the_zero_that_hides_a_delayed_count_of_another_batch() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    let add_timestamp = leave_in_doubt(&memory, add_mode("y"), &make_words(10, "a"), true).await;

    // The removal sets the batch count to zero. Its fence, which fails, follows two swaps for the
    // lease and one to begin.
    let selection = BatchSelection::Named(vec!["y".into()]);
    let remove_store = SpyStore::new(&memory).with_hook(SpyEvent::Swap, async |number| {
        if number == 3 { Err(RpcErrorKind::Denied.with_message("no")) } else { Ok(()) }
    });
    open_table(remove_store).remove(&selection, MAINTENANCE).await.unwrap_err();
    assert!(read_manifest(&memory).get_fenced_timestamps().is_empty());
    write_words(&memory, add_mode("z"), &make_words(100, "a")).await.unwrap();

    let column = OCCURRENCES.get_batch_column("y");
    put_cell(&memory, "a", &column, Some(&10u64.to_be_bytes()), add_timestamp);
    let row = memory.rows().pop().unwrap();
    assert_eq!(row.cell(&column).unwrap().value, [0; 8]);
    let table = open_table(memory);
    table.remove(&selection, MAINTENANCE).await.unwrap();
    assert_eq!(table.get(&["a"]).await.unwrap(), [Some(101)]);
}

#[tokio::test(start_paused = true)]
async fn a_total_of_a_removed_batch_stays_hidden_when_another_transaction_fences_its_zero() {
    let memory = create_empty_table(false).await;
    leave_in_doubt(&memory, add_mode("x"), &make_words(2, "a"), true).await;
    write_words(&memory, add_mode("y"), &make_words(1, "b")).await.unwrap();
    let select = |name: &str| BatchSelection::Named(vec![name.into()]);
    // Deletes are the writes after the fence.
    let open_table_without_deletes =
        || {
            let (store, fenced) = (memory.clone(), read_manifest(&memory).get_fenced_timestamps());
            open_table(SpyStore::new(&memory).with_hook(SpyEvent::Write, move |_| {
                let has_fenced = read_manifest(&store).get_fenced_timestamps() != fenced;
                async move {
                    if has_fenced { Err(RpcErrorKind::Denied.with_message("no")) } else { Ok(()) }
                }
            }))
        };
    open_table_without_deletes().remove(&select("y"), MAINTENANCE).await.unwrap_err();
    let removal_timestamp = read_manifest(&memory).last_transaction();
    open_table_without_deletes().fold(&select("x"), MAINTENANCE).await.unwrap_err();

    let manifest = read_manifest(&memory);
    assert!(manifest.get_fenced_timestamps().contains(&removal_timestamp), "{manifest:?}");
    assert!(memory.rows().pop().unwrap().cell(OCCURRENCES.total).is_some());
    let table = open_table(memory);
    assert_eq!(table.get(&["a", "b"]).await.unwrap(), [Some(2), None]);
    table.remove(&select("y"), MAINTENANCE).await.unwrap();
    table.fold(&select("x"), MAINTENANCE).await.unwrap();
    assert_eq!(table.get(&["a", "b"]).await.unwrap(), [Some(2), None]);
}
