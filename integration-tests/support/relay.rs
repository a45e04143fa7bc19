//! A TCP relay in front of any server, which exposes the requests and counts response bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub struct Relay {
    pub address: String,
    received_bytes: Arc<AtomicU64>,
}

impl Relay {
    /// Serves until the tests end. Bytes are forwarded after `on_request` has returned.
    pub fn start(server: &str, on_request: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let received_bytes = Arc::new(AtomicU64::new(0));
        let (server, on_request, counter) =
            (server.to_owned(), Arc::new(on_request), received_bytes.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else { continue };
                let [client, server] = [client, server].map(Arc::new);
                let (from, to, on_request) = (client.clone(), server.clone(), on_request.clone());
                std::thread::spawn(move || copy_stream(&from, &to, &*on_request));
                let counter = counter.clone();
                let count_bytes =
                    move |bytes: &[u8]| _ = counter.fetch_add(bytes.len() as u64, SeqCst);
                std::thread::spawn(move || copy_stream(&server, &client, count_bytes));
            }
        });
        Self { address, received_bytes }
    }

    pub fn bytes_received(&self) -> u64 {
        self.received_bytes.load(SeqCst)
    }
}

/// Starts an HTTP proxy that accepts CONNECT to `host` only, and forwards to `server`. Returns
/// the proxy's URL.
pub fn start_connect_proxy(server: String, host: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head[0].starts_with(&format!("CONNECT {host}:443 ")), "{head:?}");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    format!("http://{address}")
}

fn copy_stream(
    mut from: &TcpStream,
    mut to: &TcpStream,
    on_request: impl Fn(&[u8]),
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        on_request(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Write)
}
