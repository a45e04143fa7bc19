//! Resolves the project, instance and endpoints from the configuration of cbt and gcloud.

use std::path::PathBuf;
use std::sync::Arc;

use ini::{Ini, ParseOption};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::{Error, Result};
use crate::net::google::{Credentials, get_gcloud_directory};
use crate::net::{allows_credentials, read_env_variable};

const DATA_HOST: &str = "bigtable.googleapis.com";
const ADMIN_HOST: &str = "bigtableadmin.googleapis.com";
const EMULATOR_PROJECT: &str = "local-project";
const EMULATOR_INSTANCE: &str = "local-instance";

/// The location of a Bigtable table. Unset fields come from the environment, `~/.cbtrc`, gcloud's
/// active configuration and the credentials, in that order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BigtableOptions {
    /// The Google Cloud project.
    pub project: Option<String>,
    /// The instance, which is never guessed for the real service.
    pub instance: Option<String>,
    /// The app profile. Writing needs one that allows single-row transactions.
    pub app_profile: Option<String>,
    /// A server for data requests, as `host:port` or a URL. Admin requests go there too, or for a
    /// host of Google's to the `bigtableadmin` host that goes with it.
    pub endpoint: Option<String>,
    /// The emulator's `host:port`, for which no credentials are used.
    /// The default is `BIGTABLE_EMULATOR_HOST`.
    pub emulator: Option<String>,
}

pub struct ResolvedOptions {
    pub project: String,
    pub instance: String,
    pub endpoints: Endpoints,
}

#[derive(Clone)]
pub struct Endpoints {
    pub data_url: Url,
    pub admin_url: Url,
    /// `None` for the emulator.
    pub credentials: Option<Arc<Credentials>>,
}

impl ResolvedOptions {
    /// Also fills in `options`, so that another machine that is given them finds the same table.
    pub async fn resolve(options: &mut BigtableOptions) -> Result<Self> {
        let cbtrc = read_ini(std::env::home_dir().map(|home| home.join(".cbtrc")))?;
        if options.emulator.is_none() {
            options.emulator = read_env_variable("BIGTABLE_EMULATOR_HOST");
        }
        let is_emulator = options.emulator.is_some();
        let instance = find_instance(options, &cbtrc)?;
        let credentials = if is_emulator { None } else { Some(Credentials::find()?) };
        let project = find_project(options, &cbtrc, credentials.as_ref()).await?;
        check_id("project", &project)?;
        check_id("instance", &instance)?;
        if let Some(profile) = &options.app_profile {
            check_id("app_profile", profile)?;
        }
        options.project = Some(project.clone());
        options.instance = Some(instance.clone());

        let explicit_endpoint = options.endpoint.as_ref().or(options.emulator.as_ref());
        let data =
            explicit_endpoint.cloned().or_else(|| get_ini_value(&cbtrc, None, "data-endpoint"));
        let admin = explicit_endpoint.map(|data| derive_admin_address(data));
        let admin = admin.or_else(|| get_ini_value(&cbtrc, None, "admin-endpoint"));
        if let Some(credentials) =
            credentials.as_ref().filter(|_| data.is_none() || admin.is_none())
        {
            credentials.check_universe()?;
        }
        let endpoints = Endpoints {
            data_url: parse_endpoint(data.as_deref().unwrap_or(DATA_HOST), is_emulator)?,
            admin_url: parse_endpoint(admin.as_deref().unwrap_or(ADMIN_HOST), is_emulator)?,
            credentials: credentials.map(Arc::new),
        };
        Ok(Self { project, instance, endpoints })
    }
}

/// Google's data hosts serve no admin requests, and a regional one has no matching admin host.
fn derive_admin_address(data: &str) -> String {
    let host = data.trim_start_matches("https://").split([':', '/']).next().unwrap_or_default();
    let service = ["batch-bigtable.", "bigtable.", "bigtable-"]
        .into_iter()
        .find(|start| host.starts_with(start) && host.ends_with(".googleapis.com"));
    match service {
        Some(_) if host.ends_with(".rep.googleapis.com") => ADMIN_HOST.into(),
        Some(start) => data.replacen(start.trim_end_matches(['.', '-']), "bigtableadmin", 1),
        None => data.into(),
    }
}

fn find_instance(options: &BigtableOptions, cbtrc: &Ini) -> Result<String> {
    (options.instance.clone())
        .or_else(|| read_env_variable("BIGTABLE_INSTANCE"))
        .or_else(|| get_ini_value(cbtrc, None, "instance"))
        .or_else(|| options.emulator.is_some().then(|| EMULATOR_INSTANCE.into()))
        .ok_or_else(|| new_missing_setting_error("instance", "BIGTABLE_INSTANCE"))
}

async fn find_project(
    options: &BigtableOptions,
    cbtrc: &Ini,
    credentials: Option<&Credentials>,
) -> Result<String> {
    let explicit_project = (options.project.clone())
        .or_else(|| read_env_variable("BIGTABLE_PROJECT"))
        .or_else(|| read_env_variable("GOOGLE_CLOUD_PROJECT"))
        .or_else(|| get_ini_value(cbtrc, None, "project"));
    if let Some(project) = explicit_project {
        return Ok(project);
    }
    if let Some(project) = read_gcloud_project()? {
        return Ok(project);
    }
    let Some(credentials) = credentials else { return Ok(EMULATOR_PROJECT.into()) };
    credentials
        .get_project()
        .await
        .ok_or_else(|| new_missing_setting_error("project", "GOOGLE_CLOUD_PROJECT"))
}

fn check_id(name: &'static str, id: &str) -> Result<()> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_.:".contains(character);
    if !id.is_empty() && id.chars().all(is_allowed) {
        return Ok(());
    }
    let label = name.replace('_', " ");
    let message = format!("{id:?} is not a valid {label} id; use letters, digits and -_.:");
    Err(Error::setting(name, message))
}

fn new_missing_setting_error(name: &'static str, variable: &str) -> Error {
    let message = format!(
        "is needed, as no Bigtable {name} is set; give it, set {variable}, or put `{name} = NAME` in ~/.cbtrc\n\
         To use the emulator instead, run: $(gcloud beta emulators bigtable env-init)"
    );
    Error::setting(name, message)
}

fn parse_endpoint(address: &str, is_emulator: bool) -> Result<Url> {
    let scheme = if is_emulator { "http" } else { "https" };
    let full = match address.rsplit_once(':') {
        _ if address.contains("://") => address.to_owned(),
        // gcloud writes an IPv6 address without brackets.
        Some((host, port)) if host.contains(':') && !host.starts_with('[') => {
            format!("{scheme}://[{host}]:{port}")
        }
        _ => format!("{scheme}://{address}"),
    };
    let is_server = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.path() == "/"
            && !url.authority().contains('@')
    };
    let Some(url) = Url::parse(&full).ok().filter(is_server) else {
        let message = "or BIGTABLE_EMULATOR_HOST is not a HOST:PORT or an http(s) URL of a server";
        return Err(Error::setting("endpoint", message));
    };
    if !is_emulator && !allows_credentials(&url) {
        let message = format!(
            "{url} would get an access token in plain text; use https, or set BIGTABLE_EMULATOR_HOST for an emulator"
        );
        return Err(Error::setting("endpoint", message));
    }
    Ok(url)
}

/// Reads gcloud's files, as running it takes half a second.
fn read_gcloud_project() -> Result<Option<String>> {
    if let Some(project) = read_env_variable("CLOUDSDK_CORE_PROJECT") {
        return Ok(Some(project));
    }
    let path = get_gcloud_directory().map(|directory| {
        let active = read_env_variable("CLOUDSDK_ACTIVE_CONFIG_NAME")
            .or_else(|| std::fs::read_to_string(directory.join("active_config")).ok());
        directory.join(format!(
            "configurations/config_{}",
            active.as_deref().map_or("default", str::trim)
        ))
    });
    Ok(get_ini_value(&read_ini(path)?, Some("core"), "project"))
}

fn read_ini(path: Option<PathBuf>) -> Result<Ini> {
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(Ini::new()) };
    let literal =
        ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    let new_error =
        |reason: &str| Error::Environment(format!("cannot read {}: {reason}", path.display()));
    let ini =
        Ini::load_from_file_opt(&path, literal).map_err(|error| new_error(&error.to_string()))?;
    // The parser joins a line without `=` to the next key, which would hide that setting.
    if ini.iter().flat_map(|(_, section)| section).any(|(key, _)| key.contains('\n')) {
        return Err(new_error("every line must be `key = value`"));
    }
    Ok(ini)
}

/// As in cbt, the last of several values wins.
fn get_ini_value(ini: &Ini, section: Option<&str>, key: &str) -> Option<String> {
    ini.section(section)?.get_all(key).last().filter(|value| !value.is_empty()).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_admin_host_is_derived_from_a_google_data_host() {
        let cases = [
            ("bigtable.googleapis.com:443", "bigtableadmin.googleapis.com:443"),
            ("https://batch-bigtable.googleapis.com", "https://bigtableadmin.googleapis.com"),
            ("bigtable.me-west1.rep.googleapis.com", "bigtableadmin.googleapis.com"),
            ("bigtable-own.p.googleapis.com", "bigtableadmin-own.p.googleapis.com"),
            ("private.googleapis.com", "private.googleapis.com"),
            ("bigtable.example.invalid:443", "bigtable.example.invalid:443"),
        ];
        for (data, admin) in cases {
            assert_eq!(derive_admin_address(data), admin);
        }
    }

    #[test]
    fn tokens_go_in_plain_text_to_loopback_only() {
        for address in
            ["http://127.0.0.1:1", "http://localhost:1", "http://[::1]:1", "host.invalid:443"]
        {
            assert!(parse_endpoint(address, false).is_ok(), "{address}");
        }
        for address in ["http://host.invalid", "http://localhost.invalid", "http://192.0.2.1:1"] {
            assert!(parse_endpoint(address, false).is_err(), "{address}");
            assert!(parse_endpoint(address, true).is_ok(), "{address}");
        }
        assert_eq!(parse_endpoint("::1:8086", true).unwrap().as_str(), "http://[::1]:8086/");
    }
}
