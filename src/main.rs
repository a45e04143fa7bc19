//! The `wordcount-bigtable` command.

mod allocator;
mod cli;

fn main() -> std::process::ExitCode {
    allocator::limit_arenas();
    cli::run()
}
