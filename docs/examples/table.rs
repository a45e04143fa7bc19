//! Counts standard input into the table `words`, and reads one count back.

use wordcount_bigtable::{CountOptions, Counter, Result, Table, TableOptions, WriteOptions};

#[tokio::main]
async fn main() -> Result<()> {
    let table = Table::new(TableOptions::new("words")).await?;
    let counts = Counter::new(CountOptions::default())?.count_reader(std::io::stdin())?;
    let report = table.write(&counts, &WriteOptions::default()).await?;
    println!("{} rows created; the: {:?}", report.rows.created, table.get(&["the"]).await?[0]);
    Ok(())
}
