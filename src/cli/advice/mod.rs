//! Formats the library's errors for the command line: each gets a next step, in terms of flags.

mod input;
mod source;
mod table;

use wordcount_bigtable::Error;

pub fn format_error(error: &Error) -> String {
    let next_step = match error {
        Error::Setting { name: "input", .. } => None,
        Error::Setting { name: "command", problem } => return problem.clone(),
        Error::Setting { name: "skip", problem } if problem.starts_with("takes") => {
            return format!("--skip {problem}; for a list of words, use --stop-words");
        }
        Error::Setting { name, problem } => return format!("{} {problem}", to_flag(name)),
        Error::Server { setting: Some(name), .. } => return format!("{error} ({})", to_flag(name)),
        Error::Refused(refusal) => return format!("{error}{}", table::get_refusal_advice(refusal)),
        Error::Unfinished(unfinished) => {
            return format!("{error}{}", table::get_unfinished_advice(unfinished));
        }
        Error::Incomplete { cause, .. } => {
            let message = error.to_string().replacen(&cause.to_string(), &format_error(cause), 1);
            return format!("{message}; run the same command again to finish");
        }
        Error::LeaseLost => Some("run the same command again".into()),
        Error::Overflow { bytes: 4, .. } => return format!("{error}; use --count-type int64"),
        Error::Overflow { .. } => return format!("{error}; check the input"),
        Error::Input { problem, .. } => input::get_input_advice(problem),
        Error::OutputDirectory { problem, .. } => {
            Some(input::get_output_directory_advice(problem).into())
        }
        Error::Scratch { cause, .. } => Some(input::get_scratch_advice(cause).into()),
        Error::Resources(cause) => Some(input::get_resource_advice(cause).into()),
        _ => None,
    };
    match next_step {
        Some(next_step) => format!("{error}; {next_step}"),
        None => error.to_string(),
    }
}

/// Returns the flag that sets the library option `name`.
fn to_flag(name: &str) -> String {
    let name = match name {
        "url" => "hbase",
        "ca_file" => "hbase_ca",
        "credentials_file" => "hbase_credentials",
        "tasks" => "engine_tasks",
        "arguments" => "engine_args",
        other => other,
    };
    format!("--{}", name.replace('_', "-"))
}
