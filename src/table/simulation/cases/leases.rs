//! Who holds the table, and for how long.

use std::assert_matches;

use tokio::time::{Instant, sleep};

use super::spy_store::{SpyEvent, SpyStore};
use super::*;
use crate::error::Error;
use crate::net::retry::RpcErrorKind;
use crate::table::lease::{Lease, LeaseGrant};

async fn acquire_lease(store: impl Store + 'static, has_tasks: bool) -> (Lease, LeaseGrant) {
    let table = open_table(store);
    Lease::acquire(&table.client, table.lease_timing(), has_tasks).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_over_a_whole_lease_after_the_last_renewal() {
    let memory = create_empty_table(false).await;
    let (lease, _) = acquire_lease(memory.clone(), false).await;
    let waiter = tokio::spawn(acquire_lease(memory.clone(), false));
    sleep(61 * SECOND).await;
    assert_eq!(read_manifest(&memory).revision(), 1 + 60 / 3);
    assert!(!waiter.is_finished());

    let last_renewal = Instant::now() - SECOND;
    let permit = lease.permit();
    drop(lease);
    assert!(permit.run_while_valid(std::future::pending::<Result<()>>()).await.is_err());
    assert_eq!(last_renewal.elapsed().as_secs(), 10);
    let (_lease, grant) = waiter.await.unwrap();
    assert_eq!(last_renewal.elapsed().as_secs(), 15);
    assert_eq!(grant.manifest.revision(), 2 + 60 / 3);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_has_a_timestamp_after_the_last_even_if_the_servers_clock_is_behind() {
    let memory = create_empty_table(false).await;
    edit_manifest(&memory, |json| {
        (json["last_run"], json["modified"]) = (json!(FUTURE), json!(true))
    })
    .await;
    let (lease, grant) = acquire_lease(memory.clone(), false).await;
    assert_eq!(grant.timestamp, FUTURE + 1);

    lease.store_manifest(&Manifest::new()).await.unwrap();
    assert_eq!(read_manifest(&memory).holder(), grant.manifest.holder());
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_evicted_changes_nothing() {
    let take = |json: &mut serde_json::Value| json["holder"]["id"] = json!("another");
    let clear = |json: &mut serde_json::Value| json["holder"] = json!(null);
    for evict in [take, clear] {
        let memory = create_empty_table(false).await;
        let (lease, grant) = acquire_lease(memory.clone(), false).await;
        edit_manifest(&memory, evict).await;
        let before = read_manifest_value(&memory);
        assert_matches!(lease.release(&grant.manifest).await, Err(Error::LeaseLost));
        assert_eq!(read_manifest_value(&memory), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_whose_reply_is_lost_succeeds() {
    let memory = create_empty_table(false).await;
    let lose_second = async |number| {
        if number == 1 { Err(RpcErrorKind::Transient.with_message("lost")) } else { Ok(()) }
    };
    let (lease, grant) =
        acquire_lease(SpyStore::new(&memory).with_hook(SpyEvent::Swapped, lose_second), false)
            .await;
    lease.release(&grant.manifest).await.unwrap();
    assert_eq!(read_manifest_value(&memory), None);
}

#[tokio::test(start_paused = true)]
#[cfg(feature = "cluster")]
async fn a_task_writes_only_while_its_own_driver_permits_it() {
    use crate::table::lease::TaskLease;

    let memory = create_empty_table(false).await;
    let table = open_table(memory.clone());
    let (lease, grant) = acquire_lease(memory.clone(), true).await;
    let driver = grant.manifest.holder().unwrap().id.clone();
    let start = |id: &str| TaskLease::acquire(&table.client, table.lease_timing(), id.into());
    assert_matches!(start("another").await.err(), Some(Error::LeaseLost));

    let task = start(&driver).await.unwrap();
    sleep(60 * SECOND).await;
    assert!(task.permit.check().is_ok());
    lease.revoke_task_permits().await.unwrap();
    assert!(task.permit.check().is_err());
    assert_matches!(start(&driver).await.err(), Some(Error::LeaseLost));
    assert!(lease.permit().check().is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_successor_of_a_driver_also_waits_for_its_tasks() {
    let memory = create_empty_table(false).await;
    drop(acquire_lease(memory.clone(), true).await);
    let died = Instant::now();
    acquire_lease(memory, false).await;
    assert_eq!(died.elapsed().as_secs(), 15 + 10);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_does_not_hide_that_the_lease_is_anothers() {
    let memory = create_empty_table(false).await;
    let other_writer = memory.clone();
    let spy = SpyStore::new(&memory).with_hook(SpyEvent::Swapped, move |number| {
        let other_writer = other_writer.clone();
        async move {
            if number != 1 {
                return Ok(());
            }
            edit_manifest(&other_writer, |json| json["holder"] = json!(null)).await;
            Err(RpcErrorKind::Transient.with_message("lost"))
        }
    });
    let (lease, grant) = acquire_lease(spy, false).await;
    assert_matches!(lease.store_manifest(&grant.manifest).await, Err(Error::LeaseLost));
}

#[tokio::test(start_paused = true)]
async fn delayed_swaps_cannot_begin_a_transaction_after_the_control_row_is_deleted() {
    let memory = create_empty_table(false).await;
    // The first attempt to acquire the lease and the `begin` stay in flight.
    let spy = SpyStore::new(&memory).with_hook(SpyEvent::Swap, async |number| match number {
        0 => Err(RpcErrorKind::Transient.with_message("delayed")),
        1 => Ok(()),
        _ => Err(RpcErrorKind::Denied.with_message("delayed")),
    });
    write_words(&spy, add_mode("x"), &make_words(1, "a")).await.unwrap_err();
    let table = open_table(memory.clone());
    table.repair(MAINTENANCE).await.unwrap();
    let words = make_words(2, "b");
    write_words(&memory, Mode::Exact, &words).await.unwrap();
    assert_eq!(read_manifest_value(&memory), None);

    let swaps = spy.take_log().swaps;
    for swap in [&swaps[0], &swaps[2]] {
        swap_manifest(&table.client, swap.expected.as_deref(), swap.new.as_deref()).await.unwrap();
    }
    let manifest = read_manifest(&memory);
    assert!(manifest.holder().is_some(), "the delayed acquisition was applied");
    assert_eq!(manifest.unfinished(), []);
    write_words(&memory, Mode::Exact, &words).await.unwrap();
    assert_eq!(export_words(&table).await.unwrap(), words);
}
