//! A small HTTP server, for token endpoints and for faults in front of real servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use reqwest::header::{HeaderMap, HeaderName};

use super::RUNTIME;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, target: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { method: method.into(), target: target.into(), body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn send(mut self, server: &str) -> Reply {
        self.headers.remove("host");
        RUNTIME.block_on(async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let request =
                client.request(self.method.parse().unwrap(), format!("{server}{}", self.target));
            let reply = request.headers(self.headers).body(self.body).send().await.unwrap();
            let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
            Reply { status, headers, body: reply.bytes().await.unwrap().into() }
        })
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    /// Truncates the body but keeps its `Content-Length`, so that the client sees a lost connection.
    pub fn truncate_body(mut self, length: usize) -> Self {
        self.headers.insert("content-length", self.body.len().into());
        self.body.truncate(length);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Vec<u8> {
        assert!(self.status < 300, "{} {}", self.status, String::from_utf8_lossy(&self.body));
        self.body
    }
}

/// Serves until the tests end. Returns the server's `host:port`.
pub fn serve(handler: impl Fn(Request) -> Reply + Send + Sync + 'static) -> String {
    let (listener, handler) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handler));
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let handler = handler.clone();
            std::thread::spawn(move || {
                write_reply(&connection, handler(read_request(&connection)?)).ok()
            });
        }
    });
    address
}

fn read_request(connection: &TcpStream) -> Option<Request> {
    let mut input = BufReader::new(connection);
    let head: Vec<_> =
        input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut fields = head.first()?.split(' ');
    let mut request = Request::new(fields.next()?, fields.next()?, []);
    for (name, value) in head[1..].iter().filter_map(|line| line.split_once(": ")) {
        request.headers.append(HeaderName::try_from(name).ok()?, value.parse().ok()?);
    }
    request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    input.read_exact(&mut request.body).ok()?;
    Some(request)
}

fn write_reply(mut connection: &TcpStream, mut reply: Reply) -> std::io::Result<()> {
    reply.headers.remove("transfer-encoding");
    reply.headers.insert("connection", "close".parse().unwrap());
    reply.headers.entry("content-length").or_insert(reply.body.len().into());
    let headers: String = reply
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()))
        .collect();
    connection.set_nodelay(true)?;
    connection.write_all(format!("HTTP/1.1 {} -\r\n{headers}\r\n", reply.status).as_bytes())?;
    connection.write_all(&reply.body)
}
