//! The HTTP client for the REST gateway, and the classification of its errors.

use bytes::Bytes;
use http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, LOCATION, PROXY_AUTHORIZATION, WWW_AUTHENTICATE,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use url::Url;

use super::credentials::{GatewayCredentials, build_tls_config};
use super::options::HBaseOptions;
use crate::error::{Error, Result, format_with_causes};
use crate::net::permit::WritePermit;
use crate::net::retry::{RpcError, RpcErrorKind, RpcResult};
use crate::net::socket::{Connector, find_proxy};
use crate::net::{allows_credentials, redact};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/x-protobuf";

const CREDENTIALS_HINT: &str =
    "; set HBASE_REST_USER and HBASE_REST_PASSWORD, HBASE_REST_TOKEN or a credentials file";

const KERBEROS_MESSAGE: &str = "the gateway asks for Kerberos (SPNEGO), which is not supported; \
    go through a proxy that takes a password or a token, such as Knox";

/// Follows no redirects: the 200 of a login page could be mistaken for a stored batch.
type HttpClient = Client<HttpsConnector<Connector>, Full<Bytes>>;

#[derive(Clone)]
pub struct Gateway {
    pub url: String,
    table_url: String,
    headers: HeaderMap,
    secrets: Vec<String>,
    tls: ClientConfig,
    proxy: Option<Intercept>,
    http: HttpClient,
}

pub struct GatewayRequest<'a> {
    pub method: Method,
    /// The path and query below the table's URL. Any row key in it must be encoded.
    pub resource: &'a str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    /// The statuses that `send` returns as a response, not as an error.
    pub expected_statuses: &'a [u16],
}

impl<'a> GatewayRequest<'a> {
    /// Creates a request without a body that accepts JSON and expects 200.
    pub fn new(method: Method, resource: &'a str) -> Self {
        Self { method, resource, content_type: JSON, body: Vec::new(), expected_statuses: &[200] }
    }
}

pub struct GatewayResponse {
    pub status: StatusCode,
    pub location: Option<String>,
    pub body: Bytes,
}

impl Gateway {
    pub fn new(options: &HBaseOptions, table: &str) -> Result<Self> {
        let url = parse_base_url(&options.url)?;
        // The gateway's CSRF filter requires this header.
        let mut headers = HeaderMap::new();
        headers.insert("x-xsrf-header", HeaderValue::from_static("1"));
        let mut secrets = Vec::new();
        if let Some(credentials) = GatewayCredentials::find(options)? {
            if !allows_credentials(&url) {
                let message = format!("{url} would get the credentials in plain text; use https");
                return Err(Error::setting("url", message));
            }
            headers.insert(AUTHORIZATION, credentials.header);
            secrets = credentials.secrets;
        }
        let proxy = url.as_str().parse().ok().and_then(|server| find_proxy(&server));
        if url.scheme() == "http"
            && let Some(credentials) = proxy.as_ref().and_then(Intercept::basic_auth)
        {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        let tls = build_tls_config(&url, options.ca_file.as_deref())?;
        let http = build_client(&tls, Connector { permit: None, proxy: proxy.clone() });
        let url = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { table_url: format!("{url}/{table}"), url, headers, secrets, tls, proxy, http })
    }

    pub fn with_write_permit(&self, permit: &WritePermit) -> Self {
        let connector = Connector { permit: Some(permit.clone()), proxy: self.proxy.clone() };
        Self { http: build_client(&self.tls, connector), ..self.clone() }
    }

    pub async fn send(&self, request: GatewayRequest<'_>) -> RpcResult<GatewayResponse> {
        let mut http_request = http::Request::new(Full::from(request.body));
        *http_request.method_mut() = request.method;
        *http_request.uri_mut() = format!("{}/{}", self.table_url, request.resource)
            .parse()
            .map_err(|error| self.classify_transport_error(RpcErrorKind::Permanent, &error))?;
        let headers = http_request.headers_mut();
        headers.clone_from(&self.headers);
        headers.insert(ACCEPT, HeaderValue::from_static(request.content_type));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(request.content_type));

        let http_response = self.http.request(http_request).await.map_err(|error| {
            if error.is_connect() {
                self.classify_transport_error(RpcErrorKind::Unreachable, &error).mark_unapplied()
            } else {
                self.classify_transport_error(RpcErrorKind::Transient, &error)
            }
        })?;
        let (head, body) = http_response.into_parts();
        if head.status == StatusCode::UNAUTHORIZED && requires_kerberos(&head.headers) {
            return Err(RpcErrorKind::Denied.with_message(KERBEROS_MESSAGE));
        }
        let body = body
            .collect()
            .await
            .map_err(|error| self.classify_transport_error(RpcErrorKind::Transient, &error))?;
        let location = head.headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let response = GatewayResponse {
            status: head.status,
            location: location.map(String::from),
            body: body.to_bytes(),
        };
        let is_web_page = response.status.is_success() && response.body.starts_with(b"<");
        if request.expected_statuses.contains(&response.status.as_u16()) && !is_web_page {
            return Ok(response);
        }
        Err(self.classify_response(&response))
    }

    /// The outcome is unknown for every status: the gateway reports a batch by its first failed
    /// row, even as 400, 403 or 404, while other rows may still be in flight.
    pub fn classify_response(&self, response: &GatewayResponse) -> RpcError {
        let text = String::from_utf8_lossy(&response.body);
        // A stack trace follows the first two lines.
        let shown_lines = if text.starts_with('<') { 0 } else { 2 };
        let reason = self.redact(&text.lines().take(shown_lines).collect::<Vec<_>>().join(": "));
        let new_error = |kind: RpcErrorKind, hint: &str| {
            kind.with_message(format!("HBase answered {} {reason}{hint}", response.status))
        };
        match response.status.as_u16() {
            _ if text.contains("NamespaceNotFoundException") => {
                new_error(RpcErrorKind::Permanent, "; create the namespace first")
            }
            _ if text.contains("AccessDeniedException") => {
                new_error(RpcErrorKind::Denied, "; ask for access to the table")
            }
            401 => {
                new_error(RpcErrorKind::Denied, CREDENTIALS_HINT).with_setting("credentials_file")
            }
            403 => new_error(
                RpcErrorKind::Denied,
                "; the gateway is read-only, or this user lacks access",
            ),
            404 | 410 => new_error(RpcErrorKind::NotFound, "; check the URL and the table's name"),
            429 | 503 => new_error(RpcErrorKind::Overloaded, ""),
            408 | 504 => new_error(RpcErrorKind::TimedOut, ""),
            500 | 502 => new_error(RpcErrorKind::Transient, ""),
            _ => new_error(
                RpcErrorKind::Permanent,
                "; check that the URL is that of an HBase REST gateway",
            ),
        }
    }

    fn classify_transport_error(
        &self,
        kind: RpcErrorKind,
        error: &dyn std::error::Error,
    ) -> RpcError {
        let message = format!("HBase: {}", self.redact(&format_with_causes(error)));
        if message.contains("certificate") {
            return RpcErrorKind::Permanent
                .with_message(message + "; name a private CA")
                .with_setting("ca_file");
        }
        kind.with_message(message)
    }

    fn redact(&self, message: &str) -> String {
        redact(message, self.secrets.iter().map(String::as_str))
    }
}

fn parse_base_url(text: &str) -> Result<Url> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().is_none()
            && url.fragment().is_none()
    };
    // The message omits the URL, which may hold a password.
    let message = "takes a URL such as http://host:8080; put credentials in HBASE_REST_USER and HBASE_REST_PASSWORD";
    Url::parse(text).ok().filter(is_base).ok_or_else(|| Error::setting("url", message))
}

fn requires_kerberos(headers: &HeaderMap) -> bool {
    let is_kerberos = |scheme: &HeaderValue| scheme.as_bytes().starts_with(b"Negotiate");
    headers.contains_key(WWW_AUTHENTICATE)
        && headers.get_all(WWW_AUTHENTICATE).iter().all(is_kerberos)
}

fn build_client(tls: &ClientConfig, connector: Connector) -> HttpClient {
    let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let connector = https.enable_http1().wrap_connector(connector);
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector)
}
