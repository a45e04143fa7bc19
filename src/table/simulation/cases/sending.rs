//! A load on a server that is slow, busy or broken.

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::time::{Instant, sleep};

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::error::Error;
use crate::net::retry::{RpcError, RpcErrorKind};

#[tokio::test(start_paused = true)]
async fn retries_continue_while_any_row_is_confirmed() {
    // The first page waits for longer than the timeout, while the others go through.
    let spy = SpyStore::new(&create_empty_table(false).await).with_hook(
        SpyEvent::Write,
        async |number| {
            if number > 0 {
                return Ok(());
            }
            sleep(25 * SECOND).await;
            Err(RpcError {
                retry_after: Some(100 * SECOND),
                ..RpcErrorKind::Overloaded.with_message("later")
            })
        },
    );
    write_words(&spy, Mode::Exact, &make_numbered_words(0..100)).await.unwrap();

    let started = Instant::now();
    let broken = async |_| Err(RpcErrorKind::Transient.with_message("stuck"));
    let failed =
        write_words(&spy.with_hook(SpyEvent::Write, broken), Mode::Replace, &make_words(1, "a"))
            .await;
    assert_matches!(failed, Err(Error::Incomplete { .. }));
    assert!((115..=120).contains(&started.elapsed().as_secs()));
}

/// The most requests that were in flight at once, among those after the first few had failed.
async fn measure_max_in_flight(failure: RpcError) -> usize {
    let in_flight = Arc::new(AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let mut spy = SpyStore::new(&create_empty_table(false).await);
    spy.capabilities.requests_in_flight = 16;
    let seen = most.clone();
    let spy = spy.with_hook(SpyEvent::Write, move |number| {
        let (in_flight, failure) = (in_flight.clone(), failure.clone());
        seen.fetch_max(in_flight.fetch_add(1, Relaxed) + 1, Relaxed);
        async move {
            sleep(SECOND).await;
            in_flight.fetch_sub(1, Relaxed);
            if number == 0 { Err(failure) } else { Ok(()) }
        }
    });
    write_words(&spy, Mode::Exact, &make_numbered_words(0..100)).await.unwrap();
    most.load(Relaxed)
}

#[tokio::test(start_paused = true)]
async fn only_backpressure_slows_a_load() {
    assert_eq!(measure_max_in_flight(RpcErrorKind::Transient.with_message("broke")).await, 16);
    let later =
        RpcError { retry_after: Some(SECOND), ..RpcErrorKind::Transient.with_message("later") };
    for failure in [
        RpcErrorKind::Overloaded.with_message("busy"),
        RpcErrorKind::TimedOut.with_message("silent"),
        later,
    ] {
        assert!(measure_max_in_flight(failure).await <= 11);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_given_up_gets_time_to_land() {
    for (kind, seconds) in [(RpcErrorKind::TimedOut, 5), (RpcErrorKind::Transient, 0)] {
        let fail_first = move |number| async move {
            if number == 0 { Err(kind.with_message("no")) } else { Ok(()) }
        };
        let spy =
            SpyStore::new(&create_empty_table(false).await).with_hook(SpyEvent::Write, fail_first);
        let started = Instant::now();
        write_words(&spy, Mode::Exact, &make_words(1, "a")).await.unwrap();
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_final_failure_ends_the_other_requests_waits() {
    let spy = SpyStore::new(&create_empty_table(false).await).with_hook(
        SpyEvent::Write,
        async |number| {
            sleep(SECOND).await;
            let later = RpcError {
                retry_after: Some(99 * SECOND),
                ..RpcErrorKind::Overloaded.with_message("later")
            };
            Err(if number == 0 { later } else { RpcErrorKind::Denied.with_message("no") })
        },
    );
    let started = Instant::now();
    write_words(&spy, Mode::Exact, &make_numbered_words(0..4)).await.unwrap_err();
    assert!(started.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn creating_a_table_may_take_longer_than_other_requests() {
    let slow = async |_| {
        sleep(100 * SECOND).await;
        Ok(())
    };
    let spy = SpyStore::new(&MemoryStore::new(false)).with_hook(SpyEvent::Create, slow);
    assert!(write_words(&spy, Mode::Exact, &make_words(1, "a")).await.unwrap().created_table);
}
