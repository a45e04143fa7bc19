//! The report at the end of a count, as text and as JSON.

mod input;
mod quantity;

use std::fmt;

use indicatif::HumanCount;
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use wordcount_bigtable::{
    CountType, Counts, GroupReport, InputStats, NotAdded, Result, RowChanges, Totals, WriteReport,
};

pub use quantity::format_quantity;

#[derive(Default, Serialize)]
pub struct Summary {
    #[serde(flatten, serialize_with = "serialize_input")]
    pub input: InputStats,
    pub words: u64,
    /// `None` if `--top` left rare words uncounted.
    pub distinct: Option<u64>,
    #[serde(flatten)]
    pub table: Option<TableSummary>,
    /// True if `words` counts n-grams instead of words.
    #[serde(skip)]
    pub counts_ngrams: bool,
    #[serde(skip)]
    pub min_count: u64,
    /// With `--vocabulary`: its entries that are in the result. `None` if that is unknown.
    pub vocabulary_found: Option<u64>,
    /// With `--new-files`: the files that the table had ingested before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_known: Option<u64>,
    pub dry_run: bool,
    pub retries: u64,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct TableSummary {
    rows_written: u64,
    rows: RowChanges,
    count_type: CountType,
    created_table: bool,
    not_added: Option<NotAdded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batches: Option<GroupReport>,
    #[serde(rename = "redated")]
    rewrote_timestamps: bool,
    #[serde(skip)]
    cbt_command: Option<String>,
}

/// Gives the number of groups in place of their names, of which there may be millions. Omits
/// `total_words`, which the summary has as `words`.
fn serialize_input<S: Serializer>(input: &InputStats, serializer: S) -> Result<S::Ok, S::Error> {
    let mut json = serde_json::to_value(input).map_err(S::Error::custom)?;
    json["groups"] = input.groups.len().into();
    json.as_object_mut().and_then(|fields| fields.remove("total_words"));
    json.serialize(serializer)
}

impl Summary {
    pub fn new(input: InputStats, totals: Totals) -> Self {
        let is_known = input.vocabulary_entries.is_some() && input.groups.is_empty();
        let vocabulary_found = is_known.then_some(totals.distinct);
        let words = input.total_words.unwrap_or(totals.words);
        let distinct = input.total_words.is_none().then_some(totals.distinct);
        Self { input, words, distinct, vocabulary_found, ..Self::default() }
    }

    /// Counts the vocabulary entries in grouped `counts`, whose totals count one in each group.
    pub fn with_groups_of(mut self, counts: &Counts) -> Result<Self> {
        if counts.is_grouped() && self.input.vocabulary_entries.is_some() {
            self.vocabulary_found = Some(counts.count_distinct_words()?);
        }
        Ok(self)
    }

    pub fn from_write_report(
        input: InputStats,
        report: &WriteReport,
        cbt_command: Option<String>,
    ) -> Self {
        let table = TableSummary {
            rows_written: report.rows.created + report.rows.changed,
            rows: report.rows,
            count_type: report.count_type,
            created_table: report.created_table,
            not_added: report.not_added,
            batches: report.groups,
            rewrote_timestamps: report.fenced,
            cbt_command,
        };
        Self { table: Some(table), ..Self::new(input, report.totals) }
    }

    fn write_table_summary(
        &self,
        formatter: &mut fmt::Formatter,
        table: &TableSummary,
    ) -> fmt::Result {
        match table.not_added {
            Some(NotAdded::Folded) => {
                return writeln!(
                    formatter,
                    "Added nothing: this batch was added before, and is folded"
                );
            }
            Some(NotAdded::NoNewFiles) => {
                return writeln!(
                    formatter,
                    "Added nothing: there is no new file, so the name stays free"
                );
            }
            Some(_) => {
                return writeln!(
                    formatter,
                    "Added nothing: the input has no words, so the name stays free"
                );
            }
            None => {}
        }
        if let Some(batches) = table.batches {
            self.write_group_summary(formatter, batches)?;
        }
        let verb = if self.dry_run { "Dry run: would write" } else { "Wrote" };
        let written = format_quantity(table.rows_written, "row");
        let destination = if table.created_table { " to a new table" } else { "" };
        writeln!(
            formatter,
            "{verb} {written}{destination}: {} created, {} changed, {} removed, {} unchanged; {}",
            HumanCount(table.rows.created),
            HumanCount(table.rows.changed),
            HumanCount(table.rows.removed),
            HumanCount(table.rows.unchanged),
            format_quantity(self.retries, "retry"),
        )?;
        if table.rewrote_timestamps {
            writeln!(
                formatter,
                "Note: rewrote cells with a new timestamp, because an earlier transaction left writes in doubt"
            )?;
        }
        Ok(())
    }

    fn write_group_summary(
        &self,
        formatter: &mut fmt::Formatter,
        report: GroupReport,
    ) -> fmt::Result {
        let verb = if self.dry_run { "Dry run: would add" } else { "Added" };
        write!(formatter, "{verb} {}, one for each group", format_quantity(report.added, "batch"))?;
        if report.known > 0 {
            write!(formatter, "; {} added before", HumanCount(report.known))?;
        }
        if report.without_words > 0 {
            let groups = format_quantity(report.without_words, "group");
            write!(formatter, "; no batch for {groups} without words")?;
        }
        writeln!(formatter)
    }

    /// cbt prints integers only with a format file, which this command passes on standard input.
    fn format_cbt_command(&self) -> Option<String> {
        let table =
            self.table.as_ref().filter(|table| !self.dry_run && table.not_added.is_none())?;
        let cbt = table.cbt_command.as_ref()?;
        let bits = 8 * table.count_type.bytes();
        let columns =
            if self.input.documents.is_some() { "'cf:count|documents'" } else { "cf:count" };
        Some(format!(
            "echo '{{default_encoding: BigEndian, default_type: int{bits}}}' | \
             {cbt} columns={columns} cells-per-column=1 format-file=/dev/stdin"
        ))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let key_noun = if self.counts_ngrams { "n-gram" } else { "word" };
        let mut totals = format_quantity(self.words, key_noun);
        if let Some(distinct) = self.distinct {
            totals += &format!(", {} distinct", HumanCount(distinct));
        }
        input::write_input_summary(formatter, &self.input, &totals)?;
        if let Some((found_count, entry_count)) =
            self.vocabulary_found.zip(self.input.vocabulary_entries)
        {
            let entries = format_quantity(entry_count, "vocabulary entry");
            write!(formatter, "Found {} of {entries}", HumanCount(found_count))?;
            match self.min_count {
                0 | 1 => writeln!(formatter)?,
                min_count => writeln!(formatter, " at least {min_count} times")?,
            }
        }
        if let Some(count @ 1..) = self.files_known {
            writeln!(
                formatter,
                "Skipped {} that the table has ingested",
                format_quantity(count, "file")
            )?;
        }
        if let Some(table) = &self.table {
            self.write_table_summary(formatter, table)?;
        }
        write!(formatter, "Done in {:.2} s", self.seconds)?;
        match self.format_cbt_command() {
            Some(command) => write!(formatter, "\nRead it back with: {command}"),
            None => Ok(()),
        }
    }
}
