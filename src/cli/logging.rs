//! Shows the library's `tracing` events on standard error, for `--verbose` and `RUST_LOG`.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use wordcount_bigtable::escape_controls;

use super::status::print_above_progress_bar;

/// The library and the binary have the same crate name.
const CRATE_NAME: &str = env!("CARGO_CRATE_NAME");

/// Installs the global subscriber, unless `verbosity == 0` and `RUST_LOG` is unset or empty.
pub fn install_subscriber(verbosity: u8) {
    let directives = read_rust_log();
    if verbosity == 0 && directives.is_none() {
        return;
    }
    let filter = EventFilter::new(verbosity, directives.unwrap_or_default());
    let is_enabled = move |event: &Metadata| filter.is_enabled(event.target(), event.level());
    let subscriber = tracing_subscriber::registry()
        .with(filter_fn(is_enabled))
        .with(tracing_subscriber::fmt::layer().with_writer(|| EventWriter));
    tracing::subscriber::set_global_default(subscriber).expect("the subscriber is installed once");
}

/// An invalid value is only a warning, because it may be meant for another program.
fn read_rust_log() -> Option<Targets> {
    let value = std::env::var("RUST_LOG").ok().filter(|value| !value.is_empty())?;
    let print_warning = |error: &_| {
        print_above_progress_bar(&format!("warning: ignoring RUST_LOG={value}: {error}"));
    };
    value.parse().inspect_err(print_warning).ok()
}

struct EventFilter {
    verbose_level: LevelFilter,
    directives: Targets,
}

impl EventFilter {
    fn new(verbosity: u8, directives: Targets) -> Self {
        let verbose_level = match verbosity {
            0 => LevelFilter::OFF,
            1 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        };
        Self { verbose_level, directives }
    }

    /// Always false for a dependency's `target`: HTTP and authentication libraries log credentials.
    fn is_enabled(&self, target: &str, level: &Level) -> bool {
        let is_own_target = target.split("::").next() == Some(CRATE_NAME);
        is_own_target
            && (*level <= self.verbose_level || self.directives.would_enable(target, level))
    }
}

/// The formatter passes one whole event to each `write`.
struct EventWriter;

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // Escaping keeps an event on one line, even if it names a file with a newline.
        print_above_progress_bar(&escape_controls(String::from_utf8_lossy(event).trim_end()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: &str = "wordcount_bigtable::net::retry";

    #[test]
    fn dependency_events_are_never_enabled() {
        let filter = EventFilter::new(2, "trace,h2=trace".parse().unwrap());
        assert!(filter.is_enabled(TARGET, &Level::TRACE));
        for target in ["h2::codec", "gcp_auth", "wordcount_bigtable_plugin"] {
            assert!(!filter.is_enabled(target, &Level::ERROR), "{target}");
        }
    }

    #[test]
    fn verbosity_and_directives_each_enable_events() {
        let filter = EventFilter::new(1, Targets::new());
        assert!(filter.is_enabled(TARGET, &Level::DEBUG));
        assert!(!filter.is_enabled(TARGET, &Level::TRACE));

        let filter = EventFilter::new(0, "wordcount_bigtable::net=info".parse().unwrap());
        assert!(filter.is_enabled(TARGET, &Level::INFO));
        assert!(!filter.is_enabled(TARGET, &Level::DEBUG));
        assert!(!filter.is_enabled("wordcount_bigtable::table", &Level::ERROR));
    }
}
