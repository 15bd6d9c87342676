//! TLS at the gateway.

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::{path::Path, sync::Arc};
use tokio_rustls::TlsAcceptor;

pub fn acceptor((chain, key): (&Path, &Path)) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.with_context(|| format!("--tls-cert: cannot read {}", chain.display()))?;
    ensure!(!certificates.is_empty(), "--tls-cert: {} has no certificate in PEM", chain.display());
    let text = std::fs::read(key).with_context(|| format!("--tls-key: cannot read {}", key.display()))?;
    // The parser's error may quote the file.
    let parsed = PrivateKeyDer::from_pem_slice(&text).ok();
    let key = parsed.with_context(|| format!("--tls-key: {} has no unencrypted private key in PEM", key.display()))?;
    #[allow(deprecated, reason = "the provider that the nodes use among themselves")]
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = builder.with_single_cert(certificates, key).context("--tls-key does not go with --tls-cert")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
