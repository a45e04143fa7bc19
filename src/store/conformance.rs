//! The contract of `Store`. Each check runs on the in-memory store, the Bigtable emulator and
//! HBase, so that results from simulations hold on the servers.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::TryStreamExt;

use super::memory::MemoryStore;
use super::{
    CellMutation, ColumnSelector, CompareAndSwap, KeySet, MinValueFilter, Query, Row, Schema,
    Store, Timestamp,
};
use crate::key_range::KeyRange;
use crate::net::permit::{Deadline, PermitIssuer};

macro_rules! on_every_store {
    ($($check:ident)*) => {
        on_every_store!(@on memory_as_bigtable, [], |_| MemoryStore::new(false), $($check)*);
        on_every_store!(@on memory_as_hbase, [], |_| MemoryStore::new(true), $($check)*);
        #[cfg(feature = "bigtable")]
        on_every_store!(@on bigtable, [], |table| open_emulator(table).await, $($check)*);
        #[cfg(feature = "bigtable")]
        on_every_store!(@on own_instance, [ignore = "for scripts/check-instance"], |table| open_own_instance(table).await, $($check)*);
        #[cfg(feature = "hbase")]
        on_every_store!(@on hbase, [ignore = "needs scripts/hbase"], |table| open_hbase(table), $($check)*);
    };
    (@on $module:ident, $attributes:tt, |$table:pat_param| $open:expr, $($check:ident)*) => {
        mod $module {
            use super::*;

            async fn open($table: &str) -> Arc<dyn Store> {
                Arc::new($open)
            }

            $(on_every_store!(@test $check, $attributes);)*
        }
    };
    (@test $check:ident, [$($attribute:meta)?]) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $check() {
            let store = open(&format!("t{}", fastrand::u64(..))).await;
            assert_eq!(store.fetch_schema().await.unwrap(), Schema::NoTable);
            assert!(store.create(Schema::NoTable, &[]).await.unwrap());
            super::$check(StoreFixture { store }).await;
        }
    };
}

on_every_store! {
    a_table_is_created_once
    rows_are_selected_by_range_or_by_key
    columns_are_selected_by_range_or_first_only
    min_value_passes_every_value_at_or_above_it
    a_late_request_cannot_harm_a_later_cell
    a_late_set_returns_unless_there_are_tombstones
    a_swap_needs_the_expected_value
    nothing_is_written_without_a_permit
    large_values_are_returned_whole
    first_in_row_returns_every_row
    keys_that_are_not_utf8_are_read_exactly
}

fn require_env_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test"))
}

#[cfg(feature = "bigtable")]
pub async fn open_emulator(table: &str) -> super::bigtable::Bigtable {
    let mut options = super::bigtable::BigtableOptions {
        project: Some("project".into()),
        instance: Some("instance".into()),
        emulator: Some(require_env_variable("BIGTABLE_EMULATOR_HOST")),
        ..Default::default()
    };
    super::bigtable::Bigtable::new(&mut options, table, Duration::from_secs(60)).await.unwrap()
}

#[cfg(feature = "bigtable")]
async fn open_own_instance(table: &str) -> super::bigtable::Bigtable {
    let mut options = super::bigtable::BigtableOptions {
        project: Some(require_env_variable("CHECKED_PROJECT")),
        instance: Some(require_env_variable("CHECKED_INSTANCE")),
        app_profile: crate::net::read_env_variable("CHECKED_PROFILE"),
        ..Default::default()
    };
    let table = require_env_variable("CHECKED_PREFIX") + table;
    super::bigtable::Bigtable::new(&mut options, &table, Duration::from_secs(60)).await.unwrap()
}

#[cfg(feature = "hbase")]
pub fn open_hbase(table: &str) -> super::hbase::HBase {
    let url = require_env_variable("HBASE_REST_URL");
    let options = super::hbase::HBaseOptions { url, ..Default::default() };
    super::hbase::HBase::new(&options, table).unwrap()
}

struct StoreFixture {
    store: Arc<dyn Store>,
}

impl StoreFixture {
    async fn mutate(&self, key: &str, column: &str, value: Option<&[u8]>, timestamp: Timestamp) {
        let mutation = CellMutation {
            key: key.as_bytes(),
            column: column.as_bytes(),
            value,
            replaces: Some(0),
        };
        assert!(self.store.write(&[&[mutation]], timestamp).await.unwrap()[0].is_ok());
    }

    async fn set(&self, key: &str, column: &str, value: impl AsRef<[u8]>, timestamp: Timestamp) {
        self.mutate(key, column, Some(value.as_ref()), timestamp).await;
    }

    async fn read_rows(&self, query: &Query) -> Vec<Row> {
        let rows: Vec<_> = self.store.read(query).await.unwrap().try_concat().await.unwrap();
        rows.into_iter().filter(|row| !row.cells.is_empty()).collect()
    }

    /// Formats each cell as `key/column=value`.
    async fn format_cells(&self, query: &Query) -> String {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut cells = Vec::new();
        for row in self.read_rows(query).await {
            for cell in &row.cells {
                cells.push(format!(
                    "{}/{}={}",
                    text(&row.key),
                    text(&cell.column),
                    text(&cell.value)
                ));
            }
        }
        cells.join(" ")
    }
}

fn select_columns(first: &str, last: &str) -> ColumnSelector {
    ColumnSelector::between(first.as_bytes(), last.as_bytes())
}

fn list_keys(keys: &[&str]) -> KeySet {
    KeySet::Listed(keys.iter().map(|&key| key.into()).collect())
}

fn select_everything() -> Query {
    Query::new(KeySet::Range(KeyRange::default()), vec![select_columns("a", "z")])
}

async fn a_table_is_created_once(fixture: StoreFixture) {
    assert_eq!(fixture.store.fetch_schema().await.unwrap(), Schema::Ready { max_age: None });
    assert!(!fixture.store.create(Schema::NoTable, &[]).await.unwrap());
    assert_eq!(fixture.format_cells(&select_everything()).await, "");
    assert_eq!(
        fixture
            .format_cells(&Query { keys: list_keys(&["a", "b", "c"]), ..select_everything() })
            .await,
        ""
    );
}

async fn rows_are_selected_by_range_or_by_key(fixture: StoreFixture) {
    for key in ["a", "a*", "b", "b,'é", "c"] {
        fixture.set(key, "n", "1", 1000).await;
    }
    let format_cells = async |keys| {
        fixture.format_cells(&Query { keys, ..select_everything() }).await.replace("/n=1", "")
    };
    let range = |start: &[u8], end: &[u8]| {
        KeySet::Range(KeyRange { start: start.into(), end: Some(end.into()) })
    };
    assert_eq!(format_cells(range(b"a\0", b"c")).await, "a* b b,'é");
    assert_eq!(format_cells(range(b"b,'\xc3", b"c\0")).await, "b,'é c");
    assert_eq!(format_cells(range(b"b", b"b,'\xc3")).await, "b");
    assert_eq!(format_cells(list_keys(&["a*", "absent", "b,'é", "c"])).await, "a* b,'é c");
    assert_eq!(format_cells(list_keys(&["b"])).await, "b");
    assert_eq!(format_cells(list_keys(&["x", "y", "z"])).await, "");
    assert_eq!(fixture.format_cells(&select_everything().with_limit(2)).await, "a/n=1 a*/n=1");
}

async fn columns_are_selected_by_range_or_first_only(fixture: StoreFixture) {
    for (key, columns) in [("j", "a p1 p2 p3 é"), ("k", "b"), ("l", "p3 p4"), ("m", "a p2")] {
        for column in columns.split(' ') {
            fixture.set(key, column, "old", 1000).await;
            fixture.set(key, column, "", 2000).await;
        }
    }
    let first_only = ColumnSelector { first_only: true, ..select_columns("p", "q") };
    let columns = vec![
        select_columns("p3", "p3"),
        select_columns("a", "a"),
        select_columns("é", "é"),
        first_only,
    ];
    let all = Query::new(KeySet::Range(KeyRange::default()), columns);
    let by_key = Query { keys: list_keys(&["j", "k", "l", "m"]), ..all.clone() };
    for query in [all.clone().with_limit(9), all, by_key] {
        assert_eq!(fixture.format_cells(&query).await, "j/a= j/p1= j/p3= j/é= l/p3= m/a= m/p2=");
    }
}

async fn min_value_passes_every_value_at_or_above_it(fixture: StoreFixture) {
    let numbers = [1, 38, 39, 40, 0xc2_80, 0x7f7f_7f7f, 0x1_0000_0000, 0x20_e282_e282_0000u64];
    for number in numbers {
        fixture.set(&format!("wide {number:016x}"), "n", number.to_be_bytes(), 1000).await;
        if let Ok(narrow) = u32::try_from(number) {
            fixture.set(&format!("narrow {number:016x}"), "n", narrow.to_be_bytes(), 1000).await;
        }
    }
    fixture.set("lowered", "n", 99u32.to_be_bytes(), 1000).await;
    fixture.set("lowered", "n", 1u32.to_be_bytes(), 2000).await;
    fixture.set("without", "m", 99u32.to_be_bytes(), 1000).await;

    let all = fixture.read_rows(&select_everything()).await;
    let number =
        |row: &Row| row.cells[0].value.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    for minimum in [39, 40, 0x40_0000, 0x1_0000_0000] {
        let min_value = Some(MinValueFilter { column: b"n", minimum });
        let mut expected = all.clone();
        expected.retain(|row| row.cells[0].column == b"n" && number(row) >= minimum);
        assert_eq!(
            fixture.read_rows(&Query { min_value, ..select_everything().with_limit(99) }).await,
            expected
        );
    }
}

async fn large_values_are_returned_whole(fixture: StoreFixture) {
    let large_value = vec![b'x'; 70_000];
    for (key, has_large_value) in [("a", true), ("b", false), ("c", true), ("d", true)] {
        fixture.set(key, "n", "1", 1000).await;
        if has_large_value {
            fixture.set(key, "w", &large_value, 1000).await;
        }
    }
    let expected = fixture.read_rows(&select_everything()).await;
    assert_eq!(expected[0].cells[1].value, large_value);
    let columns = vec![ColumnSelector::only(b"n"), ColumnSelector::only(b"w").with_large_values()];
    let by_range = Query { columns, ..select_everything() };
    let by_key = Query { keys: list_keys(&["a", "b", "c", "d"]), ..by_range.clone() };
    for query in [by_range.clone().with_limit(9), by_range, by_key] {
        assert!(fixture.read_rows(&query).await == expected);
    }
}

async fn first_in_row_returns_every_row(fixture: StoreFixture) {
    for (key, column) in [("a", "m"), ("a", "n"), ("a", "z"), ("b", "é"), ("c", "z")] {
        fixture.set(key, column, "1", 1000).await;
    }
    let columns = vec![ColumnSelector::only(b"z"), ColumnSelector::first_in_row()];
    let query = Query { columns, ..select_everything() };
    for query in [query.clone().with_limit(9), query] {
        assert_eq!(fixture.format_cells(&query).await, "a/m=1 a/z=1 b/é=1 c/z=1");
    }
}

async fn keys_that_are_not_utf8_are_read_exactly(fixture: StoreFixture) {
    let keys: [&[u8]; 5] = [b"a", b"a\xc3", b"a\xc3\x01", "aé".as_bytes(), b"\xff"];
    for key in keys {
        let mutation = CellMutation { key, column: b"n", value: Some(b"1"), replaces: None };
        assert!(fixture.store.write(&[&[mutation]], 1000).await.unwrap()[0].is_ok());
    }
    for (index, key) in keys.iter().enumerate() {
        let range = KeyRange { start: key.to_vec(), end: None };
        let query = Query { keys: KeySet::Range(range), ..select_everything() };
        for query in [query.clone().with_limit(9), query] {
            assert!(fixture.read_rows(&query).await.iter().map(|row| &row.key).eq(&keys[index..]));
        }
    }
}

async fn a_late_request_cannot_harm_a_later_cell(fixture: StoreFixture) {
    fixture.set("k", "n", "later", 2000).await;
    fixture.set("k", "n", "late", 1999).await;
    fixture.mutate("k", "n", None, 1999).await;
    assert_eq!(fixture.format_cells(&select_everything()).await, "k/n=later");
    assert_eq!(fixture.read_rows(&select_everything()).await[0].cells[0].timestamp, 2000);

    fixture.set("k", "n", "hidden", 1999).await;
    fixture.mutate("k", "n", None, 2000).await;
    assert_eq!(fixture.format_cells(&select_everything()).await, "");
    fixture.set("k", "n", "again", 2001).await;
    assert_eq!(fixture.format_cells(&select_everything()).await, "k/n=again");
}

async fn a_late_set_returns_unless_there_are_tombstones(fixture: StoreFixture) {
    fixture.mutate("k", "n", None, 2000).await;
    fixture.set("k", "n", "late", 1000).await;
    let expected = if fixture.store.capabilities().has_tombstones { "" } else { "k/n=late" };
    assert_eq!(fixture.format_cells(&select_everything()).await, expected);
}

async fn a_swap_needs_the_expected_value(fixture: StoreFixture) {
    let swap = async |expected: Option<&str>, new: Option<&str>| {
        let [expected, new] = [expected, new].map(|value| value.map(str::as_bytes));
        fixture
            .store
            .compare_and_swap(CompareAndSwap { key: b"k", column: b"n", expected, new })
            .await
            .unwrap()
    };
    let long = "x".repeat(30_000);
    assert!(!swap(Some("a"), Some("b")).await);
    assert!(swap(None, Some("a")).await);
    assert!(!swap(None, Some("b")).await);
    assert!(!swap(Some("ab"), None).await);
    assert_eq!(fixture.format_cells(&select_everything()).await, "k/n=a");
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as Timestamp;
    assert!(
        (1..=now).contains(&fixture.read_rows(&select_everything()).await[0].cells[0].timestamp)
    );
    assert!(swap(Some("a"), Some(&long)).await);
    assert!(swap(Some(&long), None).await);
    assert_eq!(fixture.format_cells(&select_everything()).await, "");
}

async fn nothing_is_written_without_a_permit(fixture: StoreFixture) {
    let issuer = PermitIssuer::until(Deadline::now().plus(Duration::from_secs(3600)));
    let writer =
        StoreFixture { store: fixture.store.with_write_permit(&issuer.issue_permit()).unwrap() };
    writer.set("k", "n", "in time", 1000).await;
    issuer.revoke();
    for value in [Some(&b"late"[..]), None] {
        let mutation = CellMutation { key: b"k", column: b"n", value, replaces: Some(1000) };
        let outcomes = writer.store.write(&[&[mutation]], 2000).await;
        assert!(!outcomes.is_ok_and(|outcomes| outcomes[0].is_ok()));
    }
    assert_eq!(fixture.format_cells(&select_everything()).await, "k/n=in time");
}
