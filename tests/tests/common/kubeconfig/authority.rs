//! The CA whose client certificates the API server accepts.

use std::sync::LazyLock;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData,
    SigningKey,
};

const NAME: &str = "clients";
const SEQUENCE: u8 = 0x30;
const OID: u8 = 6;

pub static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = named(NAME);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    CertifiedIssuer::self_signed(params, key).unwrap()
});

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A user's certificate and key, in PEM.
pub fn version_3(user: &str) -> Result<[String; 2]> {
    let key = KeyPair::generate()?;
    let certificate = named(user).signed_by(&key, &AUTHORITY)?;
    Ok([certificate.pem(), key.serialize_pem()])
}

/// The same without a version or extensions, as MicroK8s gets it from `openssl x509 -req`.
/// rcgen cannot make one, and newer releases of OpenSSL no longer do.
pub fn version_1(user: &str) -> Result<[String; 2]> {
    let key = KeyPair::generate()?;
    let ecdsa_with_sha256 = der(
        SEQUENCE,
        &[&der(OID, &[b"\x2a\x86\x48\xce\x3d\x04\x03\x02"])],
    );
    let name = |text: &str| {
        let (common_name, text) = (der(OID, &[b"\x55\x04\x03"]), der(12, &[text.as_bytes()]));
        der(
            SEQUENCE,
            &[&der(0x31, &[&der(SEQUENCE, &[&common_name, &text])])],
        )
    };
    let (from, until) = (der(23, &[b"200101000000Z"]), der(24, &[b"99991231235959Z"]));
    let signed = der(
        SEQUENCE,
        &[
            &der(2, &[&[1]]),
            &ecdsa_with_sha256,
            &name(NAME),
            &der(SEQUENCE, &[&from, &until]),
            &name(user),
            &key.subject_public_key_info(),
        ],
    );
    let signature = der(3, &[&[0], &AUTHORITY.key().sign(&signed)?]);
    let encoded = BASE64_STANDARD.encode(der(SEQUENCE, &[&signed, &ecdsa_with_sha256, &signature]));
    let pem = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
    Ok([pem, key.serialize_pem()])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let head = match (contents.len() as u16).to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, contents].concat()
}
