//! Certificates for servers on loopback.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer};
use std::{path::Path, sync::Arc};
use tokio_rustls::TlsAcceptor;

/// Self-signed, and so its own authority.
pub struct Identity(rcgen::CertifiedKey<rcgen::KeyPair>);

impl Identity {
    pub fn of(host: &str) -> Self {
        Self(rcgen::generate_simple_self_signed([host.into()]).unwrap())
    }

    pub fn save_certificate(&self, path: &Path) {
        let encoded = STANDARD.encode(self.0.cert.der());
        std::fs::write(path, format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n")).unwrap();
    }

    pub fn save_key(&self, path: &Path) {
        let encoded = STANDARD.encode(self.0.signing_key.serialize_der());
        std::fs::write(path, format!("-----BEGIN PRIVATE KEY-----\n{encoded}\n-----END PRIVATE KEY-----\n")).unwrap();
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let provider = CryptoProvider::get_default().unwrap().clone();
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let key = PrivateKeyDer::Pkcs8(self.0.signing_key.serialize_der().into());
        Arc::new(builder.with_no_client_auth().with_single_cert(vec![self.0.cert.der().clone()], key).unwrap()).into()
    }
}
