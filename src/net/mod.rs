//! Shared by all network clients: retries, credentials and connections.

#[cfg(feature = "_google")]
pub mod google;
#[cfg(feature = "_table")]
pub mod permit;
pub mod retry;
#[cfg(feature = "_table")]
pub mod socket;

use url::{Host, Url};

/// Returns whether credentials may be sent to `url`: over TLS, or to loopback.
pub fn allows_credentials(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Removes any echoed `secrets` from a server's `message`, and truncates it to one short line.
pub fn redact<'a>(message: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| secret.len() > 3);
    let message = secrets.fold(message.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    message.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(600).collect()
}

/// Returns the trimmed value of the variable `name`, unless it is unset or empty.
pub fn read_env_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
