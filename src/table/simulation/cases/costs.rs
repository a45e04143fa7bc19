//! How much of a table is read.

use std::num::NonZero;

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::store::lookup::fetch_rows;
use crate::table::schema::{MAX_KEY_BYTES, OCCURRENCES, select_all_columns};

async fn create_table_with(words: &WordMap) -> SpyStore {
    let mut spy = SpyStore::new(&create_empty_table(false).await);
    spy.capabilities.rows_per_write = 1000;
    spy.capabilities.key_bytes_per_read = 1 << 20;
    write_words(&spy, Mode::Exact, words).await.unwrap();
    spy.take_log();
    spy
}

#[tokio::test(start_paused = true)]
async fn close_keys_are_scanned_and_distant_ones_listed() {
    let spy = create_table_with(&make_numbered_words(0..4000)).await;
    let client = open_table(spy.clone()).client;
    // The requested rows, how many of them are listed, and how many rows come in all.
    let cases = [
        (make_numbered_words(0..600), 0, 600),
        (make_numbered_words((0..900).filter(|number| number % 3 > 0)), 0, 898),
        (make_numbered_words((0..3600).step_by(6)), 589, 653),
        (make_numbered_words((0..100).chain((100..3600).step_by(7))), 347, 1515),
    ];
    for (requested, listed, returned) in cases {
        let keys: Vec<Vec<u8>> = requested.into_keys().map(Vec::from).collect();
        let rows = fetch_rows(&client.store, &client.retry, &keys, &select_all_columns(false))
            .await
            .unwrap();
        assert!(rows.iter().map(|row| &row.key).eq(&keys));
        let log = spy.take_log();
        assert_eq!((log.listed_keys, log.rows.len()), (listed, returned));
    }
}

#[tokio::test(start_paused = true)]
async fn top_reads_only_rows_that_can_rank() {
    let mut words = make_numbered_words(0..2000);
    words.extend(make_words(5, "w0001 w0002 w0003"));
    words.extend(make_words(5, "w1500 w1501"));
    words.extend(make_words(6, "w1900"));
    let spy = create_table_with(&words).await;
    let top = open_table(spy.clone()).reader().top(3, "").await.unwrap();
    assert!(top.iter().map(|found| &found.word).eq(["w1900", "w0001", "w0002"]));
    let (probe_rows, first_page_rows) = (16, 128);
    assert_eq!(spy.take_log().rows.len(), probe_rows + first_page_rows + 1);
}

#[tokio::test(start_paused = true)]
async fn top_breaks_ties_by_word_where_the_keys_are_hashed() {
    let start = "a".repeat(MAX_KEY_BYTES);
    let words: WordMap = (0..300).map(|number| (format!("{start}{number:03}"), 1.into())).collect();
    let top = open_table(create_table_with(&words).await).reader().top(9, "").await.unwrap();
    assert!(collect_words(top).keys().eq(words.keys().take(9)));
}

#[tokio::test(start_paused = true)]
async fn an_add_reads_its_own_rows_without_the_other_batch_counts() {
    let spy = create_table_with(&make_numbered_words(0..100)).await;
    for name in ["v", "w", "x", "y"] {
        write_words(&spy, add_mode(name), &make_numbered_words(0..2)).await.unwrap();
    }
    spy.take_log();
    for _ in ["added", "repeated"] {
        write_words(&spy, add_mode("z"), &make_numbered_words(1..2)).await.unwrap();
        let [row] = &spy.take_log().rows[..] else { panic!("other rows were read") };
        assert!(row.cell(&OCCURRENCES.get_batch_column("x")).is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_batches_are_asked_for_by_name_and_many_as_one_span() {
    let names: Vec<_> = (0..9).map(|number| number.to_string()).collect();
    assert_eq!([8, 9].map(|number| OCCURRENCES.select_batches(&names[..number]).len()), [8, 1]);

    let spy = create_table_with(&make_words(1, "a")).await;
    for name in ["0", "1", "2", "3", "4", "4-kept", "5", "6", "7", "8"] {
        write_words(&spy, add_mode(name), &make_words(10, "a")).await.unwrap();
    }
    let table = open_table(spy);
    table.remove(&BatchSelection::Named(names), MAINTENANCE).await.unwrap();
    assert_eq!(table.get(&["a"]).await.unwrap(), [Some(11)]);
}

#[tokio::test(start_paused = true)]
async fn a_large_new_table_is_split() {
    let mut spy = SpyStore::new(&MemoryStore::new(false));
    spy.capabilities.rows_per_write = 10_000;
    write_words(&spy, Mode::Exact, &make_numbered_words(0..76_000)).await.unwrap();
    assert_eq!(spy.take_log().splits, 2);
}

#[tokio::test(start_paused = true)]
async fn top_breaks_ties_by_word_when_a_later_tablet_answers_first() {
    let mut words = make_numbered_words(0..300);
    words.extend(make_words(2, "w0200 w0299"));
    let mut spy = create_table_with(&words).await.with_hook(SpyEvent::Read, async |number| {
        tokio::time::sleep(if number == 0 { SECOND } else { Duration::ZERO }).await;
        Ok(())
    });
    spy.samples = vec![b"w0250".into()];
    let top = open_table(spy).reader().top(1, "").await.unwrap();
    assert_eq!(collect_words(top), make_words(2, "w0200"));
}

#[tokio::test(start_paused = true)]
async fn batch_operations_scan_no_range_of_words() {
    let spy = create_table_with(&make_numbered_words(0..100)).await;
    let table = open_table(spy.clone());
    for name in ["x", "y"] {
        write_words(&spy, add_mode(name), &make_numbered_words(0..3)).await.unwrap();
    }
    spy.take_log();
    write_words(&spy, Mode::Amend("x".into()), &make_numbered_words(2..5)).await.unwrap();
    let counts = table.reader().of_batches(["x"]).read("", &RESOURCES).await.unwrap();
    assert_eq!(counts.totals().unwrap().distinct, 3);
    table.remove(&BatchSelection::Before("y".into()), MAINTENANCE).await.unwrap();
    table.fold(&BatchSelection::KeepLast(0), MAINTENANCE).await.unwrap();
    let log = spy.take_log();
    assert_eq!((log.range_scans, log.listed_keys), (0, 5 + 3 + 3 + 3));
}

#[tokio::test(start_paused = true)]
async fn top_ranks_only_the_ngrams_of_the_selected_size() {
    // Keys of other sizes fill the first pages, and must not raise the minimum count of the next.
    let mut words: WordMap = (0..300).map(|n| (format!("can be {n:03}"), 9.into())).collect();
    let others = [("can", 99), ("can be", 5), ("can do", 1), ("can see", 2), ("cat food", 7)];
    words.extend(others.map(|(key, count)| (key.into(), count.into())));
    let reader = open_table(create_table_with(&words).await).reader().of_ngrams(NonZero::new(2));
    let top = reader.top(2, "can ").await.unwrap();
    assert!(top.iter().map(|entry| &entry.word).eq(["can be", "can see"]));
    let counts = reader.read("", &RESOURCES).await.unwrap();
    let keys = counts.iter().map(|entry| entry.unwrap().0);
    assert!(keys.eq(["can be", "can do", "can see", "cat food"]));
}

#[tokio::test(start_paused = true)]
async fn a_load_into_a_new_table_reads_it_once_while_it_acquires_the_lease() {
    let spy = SpyStore::new(&MemoryStore::new(false));
    write_words(&spy, Mode::Exact, &make_numbered_words(0..2)).await.unwrap();
    let events = [SpyEvent::Create, SpyEvent::Swap, SpyEvent::Read, SpyEvent::Write];
    assert_eq!(events.map(|event| spy.count_events(event)), [1, 3, 1, 1]);
}
