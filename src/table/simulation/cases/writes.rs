//! What a transaction refuses, and what it reports.

use std::assert_matches;

use sha2::{Digest, Sha256};

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::counts::Provenance;
use crate::error::{Error, Mismatch, Refusal};
use crate::net::retry::RpcErrorKind;
use crate::table::schema::OCCURRENCES;
use crate::table::write::{RowChanges, validate_mode};
use crate::table::{CorpusTotals, CountType, NotAdded};

const COUNT: &[u8] = OCCURRENCES.total;

fn expect_refusal(result: Result<WriteReport>) -> Refusal {
    match result {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_tombstone_hides_fails_the_run() {
    let memory = create_empty_table(true).await;
    put_cell(&memory, "b", COUNT, None, FUTURE);
    let error = write_words(&memory, Mode::Exact, &make_words(1, "a b")).await.unwrap_err();
    assert!(error.to_string().contains("1 rows that do not read back"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_cell_from_the_future_is_removed_only_where_that_leaves_no_tombstone() {
    for has_tombstones in [false, true] {
        let memory = create_empty_table(has_tombstones).await;
        put_cell(&memory, "b", COUNT, Some(&[0, 0, 0, 7]), FUTURE);
        let replaced = write_words(&memory, Mode::Replace, &make_words(1, "a")).await;
        if has_tombstones {
            assert_matches!(expect_refusal(replaced), Refusal::FutureCell { .. });
        } else {
            assert_eq!(export_words(&open_table(memory)).await.unwrap(), make_words(1, "a"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_load_names_a_few_of_the_conflicting_rows() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_numbered_words(0..7)).await.unwrap();
    put_cell(&memory, "a", &OCCURRENCES.get_batch_column("x"), Some(&1u64.to_be_bytes()), 1);
    put_cell(&memory, "b", &OCCURRENCES.get_batch_column("x"), Some(&0u64.to_be_bytes()), 1);
    let refused = expect_refusal(write_words(&memory, Mode::Exact, &make_words(1, "a b")).await);
    let Refusal::WouldLower { rows, examples } = refused else { panic!("{refused}") };
    assert_eq!((rows, examples.len()), (7 + 1, 5));
    assert!(examples[0].word.contains('a') && examples[1].word.contains("w0000"));
}

#[tokio::test(start_paused = true)]
async fn cells_that_hold_no_count_are_left_or_removed_as_the_mode_says() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_words(1, "a")).await.unwrap();
    put_cell(&memory, "b", COUNT, Some(b"no number"), 1);
    put_cell(&memory, "c", &OCCURRENCES.get_batch_column("x"), Some(&[0; 8]), 1);
    let widen = WriteOptions {
        mode: Mode::Update,
        count_type: Some(CountType::Int64),
        ..Default::default()
    };
    let counts = make_counts(&make_words(1, "a")).unwrap();
    let widened = open_table(memory.clone()).write(&counts, &widen).await.unwrap();
    assert_eq!(widened.rows, RowChanges { changed: 1, ..RowChanges::default() });

    let replaced = write_words(&memory, Mode::Replace, &make_words(1, "a")).await.unwrap();
    assert_eq!(replaced.rows, RowChanges { removed: 1, unchanged: 1, ..RowChanges::default() });
    let keys: Vec<_> = memory.rows().into_iter().map(|row| row.key).collect();
    assert_eq!(keys, [b"a"], "no count has changed, so no control row stays");

    let skipped = write_words(&memory, add_mode("x"), &WordMap::new()).await.unwrap();
    assert_eq!(skipped.not_added, Some(NotAdded::NoWords));
    assert_eq!(skipped.count_type, CountType::Int64);
    assert!(!skipped.created_table && !replaced.created_table && !replaced.fenced);
}

#[tokio::test(start_paused = true)]
async fn an_update_with_documents_must_have_every_word_of_the_table() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &with_one_document(make_words(2, "a b"))).await.unwrap();
    let partial =
        write_words(&memory, Mode::Update, &with_one_document(make_words(5, "b c"))).await;
    assert_eq!(expect_refusal(partial), Refusal::PartialDocumentUpdate { rows: 1 });
    write_words(&memory, Mode::Update, &with_one_document(make_words(1, "a b c"))).await.unwrap();
    assert_eq!(read_manifest(&memory).totals(), Some(CorpusTotals { documents: 3, words: 3 }));
}

#[tokio::test(start_paused = true)]
async fn a_load_is_accepted_after_a_batch_was_added_and_removed() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_words(1, "a b")).await.unwrap();
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    open_table(memory.clone()).remove(&BatchSelection::KeepLast(0), MAINTENANCE).await.unwrap();
    write_words(&memory, Mode::Exact, &make_words(1, "a b")).await.unwrap();
    assert_eq!(Vec::from_iter(memory.rows().iter().map(|row| row.cells.len())), [1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_add_is_refused_by_what_the_control_row_says() {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(1, "a")).await.unwrap();
    edit_manifest(&memory, |json| (json["unfolded"], json["min_count"]) = (json!(9_999), json!(1)))
        .await;
    write_words(&memory, add_mode("y"), &make_words(1, "a")).await.unwrap();
    let refused = expect_refusal(write_words(&memory, add_mode("z"), &make_words(1, "a")).await);
    assert_eq!(refused, Refusal::TooManyBatches { limit: 10_000 });

    // Its batches are all that shows that this table is not empty.
    put_cell(&memory, "a", COUNT, None, FUTURE);
    edit_manifest(&memory, |json| (json["unfolded"], json["min_count"]) = (json!(2), json!(2)))
        .await;
    let refused = expect_refusal(write_words(&memory, add_mode("z"), &make_words(1, "a")).await);
    assert_eq!(refused, Refusal::Mismatch(Mismatch::MinCount { table: 2 }));

    let options = WriteOptions { mode: add_mode("z"), ..Default::default() };
    let validate =
        |min_count| validate_mode(&options, &Provenance { min_count, ..Provenance::default() });
    assert_eq!([1, 2].map(|min_count| validate(min_count).is_ok()), [true, false]);
    let is_stored = |min_count| {
        serde_json::from_value::<Manifest>(json!({"min_count": min_count}))
            .unwrap()
            .encode()
            .is_some()
    };
    assert_eq!([1, 2].map(is_stored), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_does_not_fit_is_named_before_the_table_is_made() {
    let memory = MemoryStore::new(false);
    let mut words = make_numbered_words(0..200_000);
    words.extend(make_words(1 << 31, "w0007 w9000"));
    let Err(Error::Overflow { word, .. }) = write_words(&memory, Mode::Exact, &words).await else {
        panic!("no overflow");
    };
    assert!(word.contains("w0007"), "{word}");
    assert_eq!(memory.fetch_schema().await.unwrap(), Schema::NoTable);
}

#[tokio::test(start_paused = true)]
async fn a_digest_is_as_the_format_describes() {
    let with_documents =
        (with_one_document(make_words(2, "a")), &b"\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01a"[..]);
    for (words, hashed) in [with_documents, (make_words(2, "a"), b"\0\0\0\0\0\0\0\x02a")] {
        let memory = create_empty_table(false).await;
        write_words(&memory, add_mode("x"), &words).await.unwrap();
        let info = open_table(memory).info().await.unwrap();
        assert_eq!(info.batches[0].digest, hex::encode(&Sha256::digest(hashed)[..16]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_remove_cells_stops_only_transactions_that_must_and_before_they_write()
{
    let memory = create_empty_table(true).await;
    let refuse = async |_| Err(RpcErrorKind::Permanent.with_message("too old"));
    let spy = SpyStore::new(&memory).with_hook(SpyEvent::CheckCanDelete, refuse);
    write_words(&spy, Mode::Replace, &make_words(1, "a b")).await.unwrap();
    let before = memory.rows();
    let failed = write_words(&spy, Mode::Replace, &make_words(2, "a")).await;
    assert_matches!(failed, Err(Error::Server { .. }));
    assert_eq!(memory.rows(), before);
}

#[tokio::test(start_paused = true)]
async fn an_update_clears_its_rows_of_stray_batch_counts() {
    let memory = create_empty_table(false).await;
    write_words(&memory, Mode::Exact, &make_words(1, "a")).await.unwrap();
    for name in ["x", "y"] {
        put_cell(&memory, "a", &OCCURRENCES.get_batch_column(name), Some(&[0; 8]), 1);
    }
    write_words(&memory, Mode::Update, &make_words(5, "a")).await.unwrap();
    assert_eq!(memory.rows().last().unwrap().cells.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_load_sees_what_another_writer_stores_between_its_creation_and_its_lease() {
    for mode in [Mode::Exact, Mode::Replace] {
        let memory = MemoryStore::new(false);
        let other_writer = memory.clone();
        let spy = SpyStore::new(&memory).with_hook(SpyEvent::Swap, move |number| {
            let other_writer = other_writer.clone();
            async move {
                if number == 0 {
                    write_words(&other_writer, Mode::Exact, &make_words(5, "a b")).await.unwrap();
                }
                Ok(())
            }
        });
        let result = write_words(&spy, mode.clone(), &make_words(1, "a")).await;
        let stored = export_words(&open_table(memory)).await.unwrap();
        if mode == Mode::Exact {
            assert_matches!(expect_refusal(result), Refusal::WouldLower { rows: 2, .. });
            assert_eq!(stored, make_words(5, "a b"));
        } else {
            assert_eq!(stored, make_words(1, "a"));
        }
    }
}
