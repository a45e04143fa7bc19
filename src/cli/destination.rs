//! Where counts go if not to a table: standard output, or an output directory.

use std::fs::File;
use std::io::{self, IsTerminal};

use wordcount_bigtable::{
    Counts, Error, Inputs, LineFormat, Order, OutputFolder, OutputFormat, Progress, Result, Totals,
};

use super::args::{CountsFormat, OutputArgs};
use super::exit::{SHUTDOWN_GRACE_PERIOD, install_shutdown_handler};
use super::print;

pub struct Destination {
    /// `None` for standard output.
    directory: Option<OutputFolder>,
    pub format: OutputFormat,
    shows_chart: bool,
    progress: Progress,
}

impl Destination {
    /// Fails for what would stop the writing, so it is called before the counts are computed.
    pub fn new(
        args: &OutputArgs,
        replace: bool,
        inputs: &Inputs,
        progress: &Progress,
    ) -> Result<Self> {
        let is_terminal = args.directory.is_none() && io::stdout().is_terminal();
        let format = match args.format {
            Some(CountsFormat::Parquet) if is_terminal => {
                let problem = "parquet is binary, and standard output is a terminal; redirect it \
                               to a file, or use --output DIR";
                return Err(Error::setting("format", problem));
            }
            Some(CountsFormat::Parquet) => OutputFormat::Parquet,
            Some(CountsFormat::Jsonl) => LineFormat::Jsonl.into(),
            Some(CountsFormat::Tsv) | None if is_terminal => LineFormat::EscapedTsv.into(),
            Some(CountsFormat::Tsv) | None => LineFormat::Tsv.into(),
        };
        let directory = args.directory.as_ref().map(|it| OutputFolder::new(it, replace, inputs));
        Ok(Self {
            directory: directory.transpose()?.map(|it| it.with_format(format).watched_by(progress)),
            format,
            shows_chart: is_terminal && args.format.is_none(),
            progress: progress.clone(),
        })
    }

    /// Writes the `top` most frequent words, or else all in `order`. Returns the totals of all.
    pub fn write_counts(self, counts: &Counts, order: Order, top: Option<usize>) -> Result<Totals> {
        self.install_shutdown_handler()?;
        match (self.directory, top) {
            (Some(directory), Some(n)) => directory.with_top(n).write(counts),
            (Some(directory), None) => directory.sorted(order).write(counts),
            (None, Some(n)) if self.shows_chart => print::print_top(counts, n, None),
            (None, Some(n)) => counts.write_top(n, print::open_stdout()?, self.format),
            (None, None) => counts.write_sorted(print::open_stdout()?, self.format, order),
        }
    }

    /// As `OutputFolder::write_with`.
    pub fn write_with(
        &self,
        is_empty: bool,
        write: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        self.install_shutdown_handler()?;
        match &self.directory {
            Some(directory) => directory.write_with(is_empty, write),
            None => write(&mut print::open_stdout()?),
        }
    }

    fn install_shutdown_handler(&self) -> Result<()> {
        if self.directory.is_none() {
            return Ok(());
        }
        let timeout_message = "the directory has no _SUCCESS for this run";
        install_shutdown_handler(&self.progress, SHUTDOWN_GRACE_PERIOD, timeout_message)
    }
}
