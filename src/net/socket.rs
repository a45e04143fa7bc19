//! Connections that stop sending when their write permit expires.
//!
//! HTTP clients buffer requests, and would send them after a pause even if the caller has dropped
//! them. So the permit is checked at each write to the socket.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower_service::Service;

use super::is_loopback;
use super::permit::WritePermit;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Returns the proxy for `server` from `HTTPS_PROXY`, `NO_PROXY` and the related variables.
pub fn find_proxy(server: &Uri) -> Option<Intercept> {
    if server.to_string().parse().is_ok_and(|url| is_loopback(&url)) {
        return None;
    }
    Matcher::from_env().intercept(server)
}

#[derive(Clone, Default)]
pub struct Connector {
    pub permit: Option<WritePermit>,
    /// HTTPS is tunnelled through it with CONNECT, and plain HTTP is forwarded to it.
    pub proxy: Option<Intercept>,
}

impl Connector {
    async fn connect(self, server: Uri) -> Result<TokioIo<GatedSocket>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let is_forwarded = self.proxy.is_some() && server.scheme_str() != Some("https");
        let stream = match &self.proxy {
            None => tcp.call(server).await?,
            Some(proxy) if is_forwarded => tcp.call(proxy.uri().clone()).await?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                tunnel.call(server).await?
            }
        };
        let stream = stream.into_inner();
        if self.permit.is_some() {
            // A close or a kill then also discards the kernel's send buffer.
            stream.set_zero_linger()?;
        }
        Ok(TokioIo::new(GatedSocket { stream, permit: self.permit, is_forwarded }))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<GatedSocket>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Box::pin(self.clone().connect(server))
    }
}

pub struct GatedSocket {
    stream: TcpStream,
    permit: Option<WritePermit>,
    is_forwarded: bool,
}

impl GatedSocket {
    fn get_writable_stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(permit) = &self.permit {
            permit.check().map_err(io::Error::other)?;
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl Connection for GatedSocket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl AsyncRead for GatedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for GatedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_writable_stream()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.get_writable_stream()?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::net::permit::{Deadline, PermitIssuer};

    #[tokio::test]
    async fn no_byte_is_sent_after_the_permit_expires() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let issuer = PermitIssuer::until(Deadline::now().plus(Duration::from_secs(3600)));
        let connector = Connector { permit: Some(issuer.issue_permit()), proxy: None };
        let mut socket = connector.connect(server).await.unwrap().into_inner();
        let (mut peer, _) = listener.accept().await.unwrap();

        socket.write_u8(7).await.unwrap();
        assert_eq!(peer.read_u8().await.unwrap(), 7);
        issuer.revoke();
        assert!(socket.write_u8(8).await.is_err());
        assert!(socket.write_vectored(&[IoSlice::new(&[9])]).await.is_err());
        drop(socket);
        assert!(peer.read_u8().await.is_err());
    }
}
