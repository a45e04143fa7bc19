//! What every store must do. Each check runs against the real Bigtable emulator and real HBase.

pub mod batches;
pub mod costs;
pub mod documents;
pub mod dumps;
pub mod formats;
pub mod groups;
pub mod interruptions;
pub mod modes;
pub mod new_files;
pub mod reading;
pub mod tokenize;

use crate::support::{Backend, Cells, CommandOutput, Sandbox, count_words, format_tsv};

/// Makes a test of each check for one store.
macro_rules! conformance_suite {
    ($backend:expr $(, #[$attribute:meta])?) => {
        conformance_suite!(@tests $backend, [$(#[$attribute])?],
            modes::default_mode_writes_changes_and_never_lowers
            modes::replace_and_update
            modes::widths_overflow_and_change
            modes::other_columns_and_families_survive
            modes::a_cell_from_the_future_is_superseded
            modes::cells_that_expire_are_renewed_and_take_no_batches
            modes::a_dry_run_writes_nothing
            modes::unfinished_transactions_block_reading_and_other_modes
            modes::words_are_never_routes
            modes::long_words_round_trip
            modes::large_tables_are_scanned_whole
            modes::vocabularies_are_never_mixed
            modes::an_empty_table_takes_any_word_options
            modes::a_stray_word_cell_is_ignored_and_removed
            batches::batches_are_added_once_and_amended
            batches::an_add_without_words_leaves_its_name_free
            batches::batches_are_removed_by_name_glob_or_age
            batches::many_batches_are_removed_at_once_and_the_rest_stay
            batches::folded_batches_keep_their_totals_and_names
            batches::adds_are_exact_whether_rows_are_scanned_or_looked_up
            documents::documents_stay_right_as_batches_come_and_go
            documents::every_reader_gives_documents
            documents::documents_are_counted_for_all_words_or_none
            groups::each_group_is_added_as_a_batch
            groups::only_an_add_takes_groups
            reading::java_sample_tables_are_read
            reading::batches_are_read_by_group
            reading::get_takes_a_list_and_the_tables_word_options
            reading::top_is_exact_whatever_the_order_and_the_widths
            reading::info_and_verify_print_json
            reading::prefixes_are_normalized_as_words_are
            reading::ngrams_are_selected_by_size
            reading::export_shows_one_state_during_updates
            reading::get_streams_a_list_over_16_mib
            formats::format_2_is_read_as_it_is_and_takes_writes
            formats::kept_counts_of_version_1_are_loaded_and_restored
            dumps::a_restored_table_has_the_batches_options_and_files
            dumps::a_damaged_dump_or_a_used_table_is_rejected_before_any_write
            dumps::a_killed_restore_is_completed_by_repeating_it
            dumps::a_vocabulary_of_several_chunks_is_stored_and_restored
            new_files::each_file_is_counted_once
            new_files::a_killed_add_is_rolled_back_under_any_name
            new_files::the_operations_page_runs
            tokenize::a_table_gives_its_word_options_and_lists
            batches::batches_are_selected_by_name_order
            batches::a_batch_name_is_not_mistaken_for_an_input_or_a_flag
            documents::document_units_are_never_mixed
            modes::an_export_is_loaded_back_without_losing_the_options
            formats::format_3_is_pinned
            formats::format_1_is_read_as_it_is_and_migrated_by_a_write
            interruptions::a_writer_paused_while_setting_leaves_its_successors_table_alone
            interruptions::a_writer_paused_while_removing_leaves_its_successors_table_alone
            interruptions::a_paused_add_is_unseen_until_it_is_repeated
            interruptions::killed_adds_removals_and_folds_are_unseen_and_can_be_finished
            interruptions::a_read_waits_for_a_live_writer_until_the_timeout
            interruptions::a_migration_survives_a_kill_at_each_request
            interruptions::a_stale_cell_stops_reads_until_it_is_repaired
            costs::small_operations_on_a_large_table_read_little
            costs::an_add_costs_the_same_after_many_others
            costs::the_limit_is_on_unfolded_batches_which_leave_the_control_cell
        );
    };
    (@tests $backend:expr, $attributes:tt, $($module:ident::$check:ident)*) => {
        $(conformance_suite!(@test $backend, $attributes, $module, $check);)*
    };
    (@test $backend:expr, [$(#[$attribute:meta])?], $module:ident, $check:ident) => {
        #[test]
        $(#[$attribute])?
        fn $check() {
            // Bigtable limits a table's name to 50 characters.
            let name: String = stringify!($check).chars().take(50).collect();
            crate::conformance::$module::$check(&crate::conformance::Table::new(&$backend, &name));
        }
    };
}

pub const CONTROL_KEY: &[u8] = b"\twordcount-bigtable";
pub const YEAR_2100: i64 = 4_102_444_800_000;

pub struct Table<'a> {
    store: &'a dyn Backend,
    name: String,
    pub home: Sandbox,
}

impl<'a> Table<'a> {
    pub fn new(store: &'a dyn Backend, name: &str) -> Self {
        Self { store, name: name.into(), home: store.sandbox() }
    }

    pub fn write(&self, text: &str, flags: &str) -> CommandOutput {
        self.home.run_with_stdin(text, &format!("{} {flags}", self.store.flags(&self.name)))
    }

    pub fn run_command(&self, command: &str, arguments: &str) -> CommandOutput {
        self.home.run(&format!("{command} {} {arguments}", self.store.flags(&self.name)))
    }

    pub fn put(&self, key: impl AsRef<[u8]>, column: &str, value: impl AsRef<[u8]>, millis: i64) {
        self.store.put(&self.name, key.as_ref(), column, value.as_ref(), millis);
    }

    pub fn read_cells(&self) -> Cells {
        self.store.read_cells(&self.name)
    }

    fn read_cell(&self, key: &str, column: &str) -> Option<Vec<u8>> {
        self.read_cells().remove(&(key.into(), column.into()))
    }

    /// Checks that the store's own client and `export` both see the counts of `text`.
    #[track_caller]
    pub fn assert_counts(&self, text: &str) {
        assert!(
            self.store.read_counts(&self.name) == count_words(text),
            "{:.200?}",
            self.store.read_counts(&self.name).iter().take(20).collect::<Vec<_>>()
        );
        assert!(self.run_command("export", "").expect_stdout() == format_tsv(&count_words(text)));
    }

    #[track_caller]
    pub fn assert_refused(&self, text: &str, flags: &str, code: i32, phrases: &[&str]) {
        let before = self.read_cells();
        self.write(text, flags).assert_exit(code, phrases);
        self.assert_unchanged(before);
    }

    #[track_caller]
    fn assert_unchanged(&self, before: Cells) {
        assert_eq!(clear_revision(self.read_cells()), clear_revision(before));
    }

    /// Checks that no metadata but the manifest is left besides `expected_count` cells.
    #[track_caller]
    fn assert_cells_besides_manifest(&self, expected_count: usize) {
        let mut cells = self.read_cells();
        cells.retain(|(key, _), _| key != CONTROL_KEY);
        assert_eq!(cells.len(), expected_count, "{:.2000?}", cells.keys());
    }

    fn read_info(&self, flags: &str) -> serde_json::Value {
        self.run_command("info", &format!("--format jsonl {flags}"))
            .expect_stdout()
            .parse()
            .unwrap()
    }

    pub fn read_manifest(&self) -> serde_json::Value {
        let cell = self.read_cells().remove(&(CONTROL_KEY.into(), "cf:wc.control".into()));
        cell.map_or(serde_json::Value::Null, |cell| serde_json::from_slice(&cell).unwrap())
    }
}

/// The control row's revision depends on how often a lease was renewed.
fn clear_revision(mut cells: Cells) -> Cells {
    let revision = regex::bytes::Regex::new(r#""revision":\d+"#).unwrap();
    if let Some(control) = cells.get_mut(&(CONTROL_KEY.into(), "cf:wc.control".into())) {
        *control = revision.replace(control, br#""revision":0"#).into();
    }
    cells
}
