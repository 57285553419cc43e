//! Mends the signatures of Azure's URLs. Azure checks one against the blob's name, and `object_store` 0.14 signs the
//! percent-encoded path, so a name with a space could not be read. Only its HMAC can be replaced from outside.

use std::borrow::Cow;

use aws_lc_rs::hmac;
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm,
};
use object_store::{Error, Result};

/// In the text that is signed for a URL, this line names the blob. In that for a request, it is a length.
const RESOURCE_LINE: usize = 3;

#[derive(Debug)]
pub(super) struct SignsNames;

impl CryptoProvider for SignsNames {
    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        if algorithm != DigestAlgorithm::Sha256 {
            return Err(unused(algorithm));
        }
        Ok(Box::new(Signature {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret),
            text: Vec::new(),
            tag: None,
        }))
    }

    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        Err(unused(algorithm))
    }

    fn sign(&self, algorithm: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(unused(algorithm))
    }
}

fn unused(algorithm: impl std::fmt::Debug) -> Error {
    Error::NotSupported { source: format!("Stowage does not use {algorithm:?} in this way on Azure").into() }
}

struct Signature {
    key: hmac::Key,
    text: Vec<u8>,
    tag: Option<hmac::Tag>,
}

impl HmacContext for Signature {
    fn update(&mut self, data: &[u8]) {
        self.text.extend(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        let tag = &*self.tag.insert(hmac::sign(&self.key, &with_plain_name(&self.text)));
        Ok(tag.as_ref())
    }
}

fn with_plain_name(text: &[u8]) -> Vec<u8> {
    let mut lines: Vec<Cow<[u8]>> = text.split(|&byte| byte == b'\n').map(Cow::from).collect();
    if let Some(resource) = lines.get_mut(RESOURCE_LINE).filter(|line| line.starts_with(b"/blob/")) {
        *resource = percent_encoding::percent_decode(resource).collect();
    }
    lines.join(&b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_in_a_urls_signature_is_decoded() {
        assert_eq!(
            with_plain_name(b"r\nfrom\nto\n/blob/a/b/c%20%2541\n%20"),
            b"r\nfrom\nto\n/blob/a/b/c %41\n%20"
        );
        let request = b"GET\n\n\n0\n/blob/b/c%20d";
        assert_eq!(with_plain_name(request), request);
    }
}
