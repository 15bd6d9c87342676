//! Whoever can read the store is a member: it holds the authority from which each node, at start,
//! issues its own certificate.

use crate::JoinError;
use crate::membership::control;
use crate::records::{self, Authority};
use kupon_store::{Store, Transaction};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::{error::Error, sync::Arc, time::Duration};

/// Every node's certificate has this name, since any member may own any shard.
pub(super) const NODE_NAME: &str = "node.kupon.invalid";

pub(super) async fn configure(store: &Store) -> Result<(ClientConfig, ServerConfig), JoinError> {
    let failed = |error: Box<dyn Error>| JoinError::Tls(error.to_string());
    let fresh = &Authority::generate().map_err(failed)?;
    let settle = |transaction: Transaction| async move {
        let stored = transaction.load(&records::authority_key()).await?;
        Ok(stored.unwrap_or_else(|| {
            transaction.save(records::authority_key(), fresh);
            fresh.clone()
        }))
    };
    store.transact(control(Duration::from_secs(10)), settle).await?.issue().map_err(failed)
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "Kupon cluster");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters
}

impl Authority {
    fn generate() -> Result<Self, Box<dyn Error>> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: authority_parameters().self_signed(&key)?.der().to_vec(), key: key.serialize_der() })
    }

    fn issue(self) -> Result<(ClientConfig, ServerConfig), Box<dyn Error>> {
        let issuer = Issuer::new(authority_parameters(), KeyPair::try_from(self.key)?);
        let key = KeyPair::generate()?;
        let chain = vec![CertificateParams::new([NODE_NAME.into()])?.signed_by(&key, &issuer)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from(self.certificate))?;
        #[allow(deprecated, reason = "no post-quantum key exchange, but it builds in seconds with a C compiler")]
        let (roots, provider) = (Arc::new(roots), Arc::new(rustls::crypto::ring::default_provider()));

        let members_only = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(members_only)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        Ok((client, server))
    }
}
