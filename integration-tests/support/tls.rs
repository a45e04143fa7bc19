//! TLS with a private certificate, in front of any server.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use super::RUNTIME;

/// Serves until the tests end. Returns its `host:port`, and the certificate to trust in PEM.
pub fn start_tls_proxy(upstream: &str, protocol: &str) -> (String, String) {
    let names = ["127.0.0.1", "bigtable.invalid", "storage.googleapis.com"].map(String::from);
    let identity = rcgen::generate_simple_self_signed(names).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let (acceptor, upstream) = (TlsAcceptor::from(Arc::new(config)), upstream.to_owned());
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (acceptor, upstream) = (acceptor.clone(), upstream.clone());
            tokio::spawn(async move {
                let (mut client, mut server) =
                    (acceptor.accept(client).await?, TcpStream::connect(upstream).await?);
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    (address, identity.cert.pem())
}
