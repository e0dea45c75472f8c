//! Signing keys.
//!
//! p256 reads and writes them. ring signs and verifies, since p256's arithmetic would be a tenth of
//! a run's start-up.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use edward_core::text;
use p256::elliptic_curve::Generate;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::pkcs8::{DecodePublicKey, EncodePrivateKey, EncodePublicKey, LineEnding, SecretDocument};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};

use crate::error::Doing;
use crate::{Error, Result};

const MAX_PEM_BYTES: u64 = 64 << 10;
const PKCS8_LABEL: &str = "PRIVATE KEY";

#[derive(Clone)]
pub struct SigningKey {
    pkcs8: SecretDocument,
    pair: Arc<EcdsaKeyPair>,
    public: PublicKey,
}

#[derive(Clone)]
pub struct PublicKey {
    key: p256::PublicKey,
    id: String,
}

impl SigningKey {
    /// Takes only the form that edward writes, which holds the public half too.
    fn from_pkcs8(pkcs8: SecretDocument) -> Option<Self> {
        let algorithm = &ECDSA_P256_SHA256_ASN1_SIGNING;
        let pair =
            EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_bytes(), &SystemRandom::new()).ok()?;
        let public = p256::PublicKey::from_sec1_bytes(pair.public_key().as_ref()).ok()?;
        Some(Self { pkcs8, pair: Arc::new(pair), public: PublicKey::new(public) })
    }

    fn new(key: &p256::SecretKey) -> Option<Self> {
        Self::from_pkcs8(key.to_pkcs8_der().ok()?)
    }

    pub fn generate() -> Self {
        Self::new(&p256::SecretKey::generate()).expect("a new key is valid")
    }

    /// Reads PKCS #8 or SEC 1, as openssl writes them.
    pub fn from_pem(pem: &str) -> Option<Self> {
        let block = pem_block(pem, PKCS8_LABEL).or_else(|| pem_block(pem, "EC PRIVATE KEY"))?;
        let as_written =
            SecretDocument::from_pem(&block).ok().and_then(|(_, der)| Self::from_pkcs8(der));
        as_written.or_else(|| Self::new(&p256::SecretKey::from_pem(&block).ok()?))
    }

    pub fn to_pem(&self) -> String {
        self.pkcs8.to_pem(PKCS8_LABEL, LineEnding::LF).expect("a P-256 key encodes").to_string()
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// ECDSA with SHA-256, in DER.
    pub(crate) fn sign(&self, message: &[u8]) -> io::Result<Vec<u8>> {
        let signature = self.pair.sign(&SystemRandom::new(), message);
        let signature =
            signature.map_err(|_| io::Error::other("the kernel gave no random bytes"))?;
        Ok(signature.as_ref().to_vec())
    }
}

impl PublicKey {
    fn new(key: p256::PublicKey) -> Self {
        let der = key.to_public_key_der().expect("a P-256 key encodes");
        Self { key, id: hex::encode(&digest(&SHA256, der.as_bytes()).as_ref()[..16]) }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let pem = read_pem(path).doing("read", path)?;
        let key = pem_block(&pem, "PUBLIC KEY")
            .and_then(|block| p256::PublicKey::from_public_key_pem(&block).ok());
        key.map(Self::new).ok_or_else(|| Error::BadKey {
            origin: text::path(path).to_string(),
            half: "public",
            advice: "use the public.pem of the state folder that signed the receipts",
        })
    }

    /// The first 128 bits of the SHA-256 of the key's DER form, in hex.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn to_pem(&self) -> String {
        self.key.to_public_key_pem(LineEnding::LF).expect("a P-256 key encodes")
    }

    pub(crate) fn signed(&self, message: &[u8], der: &[u8]) -> bool {
        let point = self.key.to_sec1_point(false);
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point).verify(message, der).is_ok()
    }
}

pub(crate) fn read_pem(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_PEM_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Cuts one block out of `pem` and wraps it afresh: secret stores indent it, join its lines or
/// write `\n` for its line ends.
fn pem_block(pem: &str, label: &str) -> Option<String> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let body = pem.split_once(&begin)?.1.split_once(&end)?.0.replace("\\n", "").replace("\\r", "");
    let body: Vec<char> = body.chars().filter(|character| !character.is_whitespace()).collect();
    let lines: Vec<String> = body.chunks(64).map(String::from_iter).collect();
    Some(format!("{begin}\n{}\n{end}\n", lines.join("\n")))
}
