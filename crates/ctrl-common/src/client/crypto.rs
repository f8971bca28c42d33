//! The TLS provider that kube's clients use.

use std::sync::Arc;

use rustls::{
    Error, NamedGroup, SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider},
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::{CertifiedKey, Signer, SigningKey},
};

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; it is the one provider that we link"
)]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) fn install() {
    let mut provider = ring();
    // Each watch has a connection of its own, and a handshake on P-384 costs both ends far more.
    (provider.kx_groups).sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider.key_provider = &UnpairedKeys;
    // This fails only if a provider is installed already.
    let _ = provider.install_default();
}

/// Fails on a key that is unusable or another certificate's. A certificate that rustls cannot
/// parse is left for the server to judge.
pub(super) fn check_pair(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> anyhow::Result<()> {
    match CertifiedKey::from_der(chain, key, &ring()) {
        Ok(_) | Err(Error::InvalidCertificate(_)) => Ok(()),
        Err(Error::InconsistentKeys(_)) => anyhow::bail!("it is not the key of client-certificate"),
        Err(error) => Err(error.into()),
    }
}

/// Loads keys that do not tell their public half.
///
/// rustls parses our own certificate only to compare it with that half, and its parser refuses
/// X.509 version 1, which MicroK8s issues and API servers accept. [`check_pair`] compares instead.
#[derive(Debug)]
struct UnpairedKeys;

impl KeyProvider for UnpairedKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        let key = ring().key_provider.load_private_key(key)?;
        Ok(Arc::new(UnpairedKey(key)))
    }
}

#[derive(Debug)]
struct UnpairedKey(Arc<dyn SigningKey>);

impl SigningKey for UnpairedKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
