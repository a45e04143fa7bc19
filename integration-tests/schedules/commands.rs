//! The commands that schedules run, and the counts that they must produce.

use fastrand::Rng;

use crate::conformance::Table;
use crate::support::{Backend, WordCounts, format_tsv};

/// The dimensions of each input of a schedule.
#[derive(Clone, Copy)]
pub struct InputSize {
    word_count: usize,
    word_length: usize,
}

impl InputSize {
    /// Long words fill several batches with few rows. They are slow, so most schedules omit them.
    pub fn choose(word_count: usize, random: &mut Rng) -> Self {
        Self { word_count, word_length: if random.u8(..3) == 0 { 1500 } else { 8 } }
    }
}

pub struct CommandUnderTest {
    pub arguments: String,
    pub expected_counts: WordCounts,
    /// The table can be read while the command is unfinished.
    pub allows_readers: bool,
    /// Another batch can be added while it is unfinished, and is still there after the retry.
    pub allows_other_batches: bool,
    /// The counts of a file that arrives before the retry, which then uses the next batch name.
    late_file: Option<WordCounts>,
}

pub fn generate_counts(size: InputSize, random: &mut Rng) -> WordCounts {
    let InputSize { word_count, word_length } = size;
    let generate_entry = |_| {
        let word = format!("{:-<word_length$}", random.usize(..word_count * 5 / 3));
        (word, random.u64(1..4))
    };
    (0..word_count).map(generate_entry).collect()
}

pub fn sum_counts(parts: &[&WordCounts]) -> WordCounts {
    let mut totals = WordCounts::new();
    for (word, count) in parts.iter().copied().flatten() {
        *totals.entry(word.clone()).or_default() += count;
    }
    totals
}

impl CommandUnderTest {
    /// Chooses a command by `seed`, and prepares its table and its input files.
    pub fn prepare(
        table: &Table,
        store: &impl Backend,
        name: &str,
        seed: u64,
        size: InputSize,
        random: &mut Rng,
    ) -> Self {
        let [base, batch, new, late] = [(); 4].map(|()| generate_counts(size, random));
        let write = |counts: &WordCounts, flags: &str| {
            table.write(&format_tsv(counts), &format!("--counts {flags}")).expect_stdout();
        };
        let write_base_and_batch = || {
            write(&base, "");
            write(&batch, "--add batch");
        };
        let width = if random.u8(..3) == 0 { "--count-type int64" } else { "" };
        let with_input = |counts: &WordCounts, flags: &str| {
            table.home.write("input", format_tsv(counts));
            format!("input --counts {width} {flags}")
        };
        match seed % 10 {
            0 => Self::new_load(with_input(&new, ""), new),
            1 => {
                write(&base, "");
                let totals = sum_counts(&[&base, &new]);
                Self::new_load(with_input(&totals, ""), totals)
            }
            2 => {
                write_base_and_batch();
                Self::new_load(with_input(&new, "--replace"), new)
            }
            3 => {
                write(&base, "");
                Self::new_load(with_input(&new, "--update"), base.into_iter().chain(new).collect())
            }
            4 => {
                write_base_and_batch();
                Self::new_batch(with_input(&new, "--add new"), sum_counts(&[&base, &batch, &new]))
            }
            5 => {
                write_base_and_batch();
                Self::new_load(with_input(&new, "--amend batch"), sum_counts(&[&base, &new]))
            }
            6 => {
                write_base_and_batch();
                let command = Self::new_batch("remove --keep-last 0".into(), base);
                Self { allows_other_batches: false, ..command }
            }
            7 => {
                write_base_and_batch();
                Self::new_batch("fold batch".into(), sum_counts(&[&base, &batch]))
            }
            8 => {
                let source = Table::new(store, &format!("{name}-source"));
                source.write(&format_tsv(&new), "--counts").expect_stdout();
                source.write(&format_tsv(&late), "--counts --add dumped").expect_stdout();
                source
                    .run_command("dump", table.home.path("dump").to_str().unwrap())
                    .expect_stdout();
                let is_replacing = random.bool();
                if is_replacing {
                    write_base_and_batch();
                }
                let flags = if is_replacing { "--replace" } else { "" };
                Self::new_load(format!("restore dump {flags}"), sum_counts(&[&new, &late]))
            }
            _ => {
                table.home.write("landing/0", format_tsv(&batch));
                table.run_command("", "landing --counts --new-files --add hour0").expect_stdout();
                table.home.write("landing/1", format_tsv(&new));
                let arguments = "landing --counts --new-files --add hour1".into();
                let command = Self::new_batch(arguments, sum_counts(&[&batch, &new]));
                Self { late_file: random.bool().then_some(late), ..command }
            }
        }
    }

    fn new_load(arguments: String, expected_counts: WordCounts) -> Self {
        Self {
            arguments,
            expected_counts,
            allows_readers: false,
            allows_other_batches: false,
            late_file: None,
        }
    }

    fn new_batch(arguments: String, expected_counts: WordCounts) -> Self {
        Self {
            allows_readers: true,
            allows_other_batches: true,
            ..Self::new_load(arguments, expected_counts)
        }
    }

    /// Runs the command again without faults. Returns the counts that it adds to `expected_counts`.
    pub fn retry(&self, table: &Table, table_flags: &str) -> WordCounts {
        let mut arguments = self.arguments.clone();
        if let Some(counts) = &self.late_file {
            table.home.write("landing/2", format_tsv(counts));
            arguments = arguments.replace("hour1", "hour2");
        }
        table.home.run(&format!("{arguments} {table_flags}")).expect_stdout();
        self.late_file.clone().unwrap_or_default()
    }
}
