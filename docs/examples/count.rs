//! Prints the counts of the files named on the command line.

use wordcount_bigtable::{CountOptions, Counter, LineFormat, Result};

fn main() -> Result<()> {
    let counter = Counter::new(CountOptions::default())?;
    let counts = counter.count(&counter.list(std::env::args_os().skip(1))?)?;
    counts.write(std::io::stdout(), LineFormat::Tsv)?;
    Ok(())
}
