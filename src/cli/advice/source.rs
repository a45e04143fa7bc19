//! The next step for a directory, an archive or a container format that cannot be read.

use wordcount_bigtable::{LakehouseFormat, SourceProblem};

pub fn get_next_step(problem: &SourceProblem) -> Option<&'static str> {
    Some(match problem {
        SourceProblem::LakehouseTable(format) => get_export_step(*format),
        SourceProblem::EmptyFile { .. } => "fetch it again, or skip it with --exclude",
        SourceProblem::GitLfsPointer => "run `git lfs pull`, or skip it with --exclude",
        SourceProblem::UnsupportedFormat(_) => {
            "convert it to unencrypted Parquet, or skip it with --exclude or --ignore-errors"
        }
        SourceProblem::DocumentPackage => {
            "export it as plain text or CSV, or skip it with --exclude or --ignore-errors"
        }
        SourceProblem::LinkMember { .. } => {
            "extract the archive and count the directory, \
             or skip links with --exclude or --ignore-errors"
        }
        SourceProblem::DuplicateMember | SourceProblem::UnsupportedMember(_) => {
            "extract the archive and count the directory, or skip the member with --exclude"
        }
        SourceProblem::OnlyHiddenMembers { .. } => {
            "read them with --hidden, or skip the archive with --exclude"
        }
        _ => return None,
    })
}

fn get_export_step(format: LakehouseFormat) -> &'static str {
    match format {
        LakehouseFormat::Delta => {
            "name the live files one by one, or export the live rows and count those; in DuckDB: \
             COPY (FROM delta_scan('TABLE')) TO 'live.parquet'"
        }
        LakehouseFormat::Iceberg => {
            "name the live files one by one, or export the live rows and count those; in DuckDB: \
             COPY (FROM iceberg_scan('TABLE')) TO 'live.parquet'"
        }
        LakehouseFormat::Hudi => {
            "name the live files one by one, or export the live rows and count those; in Spark: \
             spark.read.format('hudi').load('TABLE').write.parquet('live')"
        }
        _ => {
            "name the live files one by one, or export the live rows and count those; in Hive: \
             INSERT OVERWRITE DIRECTORY 'live' STORED AS PARQUET SELECT * FROM TABLE"
        }
    }
}
