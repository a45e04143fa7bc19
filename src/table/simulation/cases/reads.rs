//! Reads that are concurrent with a writer.

use std::assert_matches;

use tokio::time::{Instant, sleep};

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::error::{Error, Refusal, Unfinished};
use crate::net::retry::RpcErrorKind;
use crate::table::lease::Lease;
use crate::table::manifest::ManifestUpdate;
use crate::table::schema::DOCUMENTS;
use crate::table::simulation::commands::get_words;
use crate::table::simulation::oracle::{Command, Oracle};

/// Looking these up takes two requests.
const WORDS: &str = "a b c d e f";

async fn get_six_words(spy: &SpyStore) -> Result<WordMap> {
    get_words(&open_table(spy.clone()), &Vec::from_iter(make_words(1, WORDS).into_keys())).await
}

fn make_write_command(mode: Mode, count: u64) -> Command {
    Command::Write { mode, words: make_words(count, WORDS), count_type: None }
}

#[tokio::test(start_paused = true)]
async fn a_transaction_within_a_read_never_shows_in_part() {
    let first = make_write_command(add_mode("x"), 1);
    let x = || BatchSelection::Named(vec!["x".into()]);
    let commands = [
        make_write_command(add_mode("y"), 10),
        make_write_command(Mode::Amend("x".into()), 10),
        make_write_command(Mode::Replace, 10),
        Command::Remove(x()),
        Command::Fold(x()),
    ];
    // After an invalidated attempt a reader sums the batch counts, so both attempts get a writer.
    for (command, read_number) in commands.iter().flat_map(|it| [(it, 1), (it, 3)]) {
        let memory = create_empty_table(false).await;
        let table = open_table(memory.clone());
        execute_command(table.clone(), first.clone()).await.unwrap();
        let first_writer = make_write_command(add_mode("z"), 100);
        let mut before = Oracle::default().apply_command(&first, true);
        if read_number == 3 {
            before = before.apply_command(&first_writer, true);
        }
        let states =
            [before.compute_totals(), before.apply_command(command, true).compute_totals()];

        let second_writer = command.clone();
        let spy = SpyStore::new(&memory).with_hook(SpyEvent::Read, move |number| {
            let table = table.clone();
            let second_writer =
                if number == read_number { second_writer.clone() } else { first_writer.clone() };
            async move {
                if number == 1 || number == read_number {
                    execute_command(table, second_writer).await.unwrap();
                }
                Ok(())
            }
        });
        let seen = get_six_words(&spy).await.unwrap();
        assert!(states.contains(&seen), "{command:?} at read {read_number}: {seen:?}");
    }
}

/// Every read of words takes `delay`, in which a transaction in the mode for its number finishes.
async fn create_busy_table(delay: Duration, mode: fn(usize) -> Mode) -> SpyStore {
    let memory = create_empty_table(false).await;
    write_words(&memory, add_mode("x"), &make_words(1, WORDS)).await.unwrap();
    SpyStore::new(&memory).with_hook(SpyEvent::Read, move |number| {
        let memory = memory.clone();
        async move {
            sleep(delay).await;
            write_words(&memory, mode(number), &make_words(number as u64 + 2, WORDS))
                .await
                .unwrap();
            Ok(())
        }
    })
}

#[tokio::test(start_paused = true)]
async fn continuous_adds_invalidate_only_the_first_attempt() {
    let spy = create_busy_table(SECOND, |number| add_mode(&format!("y{number}"))).await;
    assert_eq!(get_six_words(&spy).await.unwrap(), make_words(1 + 2 + 3, WORDS));
    assert_eq!(spy.count_events(SpyEvent::Read), 2 * 2);
}

#[tokio::test(start_paused = true)]
async fn a_read_retries_until_the_timeout_and_at_least_three_times() {
    for (total_timeout, tries) in [(120 * SECOND, 6), (SECOND, 3)] {
        let spy = create_busy_table(10 * SECOND, |_| Mode::Amend("x".into())).await;
        let mut table = open_table(spy.clone());
        table.client.retry.total_timeout = total_timeout;
        let read = table.get(&Vec::from_iter(WORDS.split(' '))).await;
        assert_matches!(read, Err(Error::Unfinished(Unfinished::ConcurrentWrites)));
        assert_eq!(spy.count_events(SpyEvent::Read), 2 * tries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_a_live_writer_and_names_it() {
    let memory = create_empty_table(false).await;
    let table = open_table(memory.clone());
    let (lease, mut grant) =
        Lease::acquire(&table.client, table.lease_timing(), false).await.unwrap();
    grant.manifest.begin(&ManifestUpdate::new(Operation::Write(Mode::Replace), grant.timestamp));
    lease.store_manifest(&grant.manifest).await.unwrap();

    let started = Instant::now();
    let Err(Error::Unfinished(Unfinished::Transaction { writer, .. })) = table.get(&["a"]).await
    else {
        panic!("the read did not refuse");
    };
    assert_eq!(started.elapsed().as_secs(), 120);
    assert!(writer.as_ref().unwrap().starts_with(&format!("process {} ", std::process::id())));
    assert_eq!(table.info().await.unwrap().writer, writer);
}

#[tokio::test(start_paused = true)]
async fn chosen_batches_have_their_own_number_of_documents() {
    let memory = create_empty_table(false).await;
    for name in ["x", "y"] {
        write_words(&memory, add_mode(name), &with_one_document(make_words(2, WORDS)))
            .await
            .unwrap();
    }
    let table = open_table(memory.clone());
    let resources = RESOURCES;
    for (batches, documents) in [("x", 3), ("*", 6)] {
        let counts = table.reader().of_batches([batches]).read("", &resources).await.unwrap();
        assert_eq!(counts.provenance().documents, Some(documents));
    }

    put_cell(&memory, "a", DOCUMENTS.total, None, FUTURE);
    assert_matches!(export_words(&table).await, Err(Error::Refused(Refusal::Unreadable { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_was_missing_is_looked_for_again() {
    let memory = MemoryStore::new(false);
    let table = open_table(memory.clone());
    assert_matches!(table.get(&["a"]).await, Err(Error::NoTable { .. }));
    write_words(&memory, Mode::Exact, &make_words(1, "a")).await.unwrap();
    assert_eq!(table.get(&["a"]).await.unwrap(), [Some(1)]);
}

#[tokio::test(start_paused = true)]
async fn connecting_waits_for_an_overloaded_server_but_not_for_a_silent_one() {
    let mut spy = SpyStore::new(&create_empty_table(false).await);
    spy.capabilities.connect_timeout = 2 * SECOND;
    let started = Instant::now();
    let silent = spy.clone().with_hook(SpyEvent::Schema, |_| std::future::pending());
    assert!(get_six_words(&silent).await.unwrap_err().to_string().starts_with("cannot reach"));
    assert!(started.elapsed() <= 4 * SECOND);

    let busy = spy.with_hook(SpyEvent::Schema, move |_| async move {
        let is_busy = started.elapsed() < 30 * SECOND;
        if is_busy { Err(RpcErrorKind::Overloaded.with_message("busy")) } else { Ok(()) }
    });
    assert_eq!(get_six_words(&busy).await.unwrap(), WordMap::new());
}

#[tokio::test(start_paused = true)]
async fn a_transaction_within_a_read_of_a_table_without_a_manifest_is_detected() {
    // The reader probes the table for a count, and then looks the words up in two requests.
    let cases = [(WordMap::new(), Mode::Exact), (make_words(1, WORDS), Mode::Update)];
    for ((before, mode), read_number) in
        cases.iter().flat_map(|it| (0..5).map(move |number| (it, number)))
    {
        let memory = create_empty_table(false).await;
        write_words(&memory, Mode::Exact, before).await.unwrap();
        assert_eq!(read_manifest_value(&memory), None);
        let (writer_memory, mode) = (memory.clone(), mode.clone());
        let spy = SpyStore::new(&memory).with_hook(SpyEvent::Read, move |number| {
            let (memory, mode) = (writer_memory.clone(), mode.clone());
            async move {
                if number == read_number {
                    write_words(&memory, mode, &make_words(2, WORDS)).await.unwrap();
                }
                Ok(())
            }
        });
        let words = get_six_words(&spy).await.unwrap();
        assert!(words == *before || words == make_words(2, WORDS), "{read_number}: {words:?}");
    }
}
