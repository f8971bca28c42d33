//! TLS settings.

use std::sync::Arc;

use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// Trusts exactly these certificates.
pub fn only(found: rustls_native_certs::CertificateResult) -> TlsConfig {
    let roots: Vec<_> = found
        .certs
        .iter()
        .map(|der| Certificate::from_der(der).to_owned())
        .collect();
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; it is the one provider that we link"
    )]
    let provider = rustls::crypto::ring::default_provider();
    TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots)))
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build()
}
