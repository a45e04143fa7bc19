//! Error messages, exit codes and signal handling.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wordcount_bigtable::{Error, Progress, Result, escape_controls};

pub const USAGE_EXIT_CODE: u8 = 2;

/// How long a local command may take to shut down cleanly after a signal.
pub const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// The same for a cluster job, which takes longer to stop.
const CLUSTER_SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(90);

/// The signal that requested the shutdown, or zero.
static RECEIVED_SIGNAL: AtomicI32 = AtomicI32::new(0);

pub enum CommandOutcome {
    Success,
    /// Exit code 1: `verify` found differences, or `get` found no count for a word.
    Negative,
}

/// Writes `message` to standard error with control characters escaped. Ignores a closed stream.
pub fn print_message(message: &str) {
    let lines: Vec<_> = message.split('\n').map(escape_controls).collect();
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

/// Reports a decoder's panic on corrupt input as an input error. The binary is built with
/// `panic = "abort"`, so the library cannot catch the panic itself.
pub fn install_panic_hook() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let Some(error) = wordcount_bigtable::get_error_for_panic() else {
            return default_hook(panic);
        };
        print_message(&format!("error: {}", super::advice::format_error(&error)));
        std::process::exit(get_exit_code(&error).into());
    }));
}

pub fn report_result(result: Result<CommandOutcome>) -> ExitCode {
    let error = match result {
        Ok(CommandOutcome::Success) => return ExitCode::SUCCESS,
        Ok(CommandOutcome::Negative) => return ExitCode::FAILURE,
        Err(error) => error,
    };
    let code = get_exit_code(&error);
    if code != 0 {
        print_message(&format!("error: {}", super::advice::format_error(&error)));
        reraise_signal();
    }
    code.into()
}

pub fn is_signalled() -> bool {
    RECEIVED_SIGNAL.load(Relaxed) != 0
}

pub fn get_exit_code(error: &Error) -> u8 {
    if let signal @ 1.. = RECEIVED_SIGNAL.load(Relaxed) {
        return 128 + signal as u8;
    }
    match error {
        // The reader, such as `head`, closed the pipe because it needs no more output.
        Error::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Error::Setting { .. } | Error::Environment(_) => USAGE_EXIT_CODE,
        Error::Input { .. } => 3,
        Error::Refused(_) | Error::OutputDirectory { .. } | Error::Overflow { .. } => 5,
        Error::Unfinished(_) | Error::Incomplete { .. } | Error::LeaseLost => 6,
        Error::Output(_) | Error::Scratch { .. } | Error::Resources(_) => 7,
        Error::Cluster(_) => 8,
        Error::NoTable { .. } => 9,
        _ => 4,
    }
}

/// Makes SIGINT and SIGTERM cancel `progress`. After `grace_period`, or at a second signal, the
/// process prints `abort_message` and terminates. Only the first call has an effect.
///
/// Before this call a signal kills the process, which leaks nothing: temporary files are unlinked.
pub fn install_shutdown_handler(
    progress: &Progress,
    grace_period: Duration,
    abort_message: &'static str,
) -> Result<()> {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Relaxed) {
        return Ok(());
    }
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::Resources)?;
    let progress = progress.clone();
    let abort = move || {
        print_message(&format!("\nerror: interrupted; {abort_message}"));
        reraise_signal();
    };
    let handle_signals = move || {
        for signal in signals.forever() {
            if RECEIVED_SIGNAL.swap(signal, Relaxed) != 0 {
                abort();
            }
            progress.cancel();
            std::thread::spawn(move || {
                std::thread::sleep(grace_period);
                abort();
            });
        }
    };
    std::thread::Builder::new().spawn(handle_signals).map(drop).map_err(Error::Resources)
}

/// Terminates by the received signal, if any, so that a calling shell's loop stops too.
fn reraise_signal() {
    if let signal @ 1.. = RECEIVED_SIGNAL.load(Relaxed) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

/// As `install_shutdown_handler`, for a cluster job.
pub fn install_cluster_shutdown_handler(progress: &Progress) -> Result<()> {
    install_shutdown_handler(
        progress,
        CLUSTER_SHUTDOWN_GRACE_PERIOD,
        "the cluster job may still be running",
    )
}
