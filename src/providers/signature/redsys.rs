//! Redsys: an HMAC of `Ds_MerchantParameters`, under a key made by encrypting the order number with
//! the secret.

use aws_lc_rs::cipher::{AES_128, EncryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use cbc::cipher::block_padding::NoPadding;
use cbc::cipher::{BlockModeEncrypt, InnerIvInit, KeyInit};
use des::TdesEde3;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::form_urlencoded;

use super::fields::{self, Fields};
use super::mac::{self, Encoding};
use super::{Rejection, SignError, Verified};

/// Real ones are under 2 KiB and of 12 characters. Both are read before anything is verified.
const MAX_PARAMETERS_BYTES: usize = 128 * 1024;
const MAX_ORDER_BYTES: usize = 64;

const NOT_PARAMETERS: SignError =
    SignError::Body("the notification's parameters, as a JSON object with Ds_Order");

pub struct Redsys {
    /// None for an `unsigned` endpoint.
    pub secrets: Option<Vec<RedsysSecret>>,
}

pub struct RedsysSecret {
    /// None where the secret is not the Base64 of 24 bytes, and so serves SHA-512 only.
    des: Option<TdesEde3>,
    aes: PaddedBlockEncryptingKey,
}

impl RedsysSecret {
    /// Completes the sentence "The secret must be …".
    pub const DESCRIPTION: &str = "the terminal's signing key, of 16 characters or more";

    pub fn new(text: &str) -> Option<RedsysSecret> {
        let aes = UnboundCipherKey::new(&AES_128, text.as_bytes().get(..16)?).ok()?;
        Some(RedsysSecret {
            des: Encoding::Base64
                .decode(text)
                .and_then(|key| TdesEde3::new_from_slice(&key).ok()),
            aes: PaddedBlockEncryptingKey::cbc_pkcs7(aes).ok()?,
        })
    }

    fn sha256_key(&self, order: &str) -> Option<hmac::Key> {
        let mut blocks = order.as_bytes().to_vec();
        let length = blocks.len().next_multiple_of(8);
        blocks.resize(length, 0);
        let cipher = cbc::Encryptor::inner_iv_init(self.des.clone()?, &[0; 8].into());
        Some(hmac::Key::new(
            hmac::HMAC_SHA256,
            cipher
                .encrypt_padded::<NoPadding>(&mut blocks, length)
                .ok()?,
        ))
    }

    pub(super) fn sha512_key(&self, order: &str) -> Option<hmac::Key> {
        let mut blocks = order.as_bytes().to_vec();
        self.aes
            .less_safe_encrypt(&mut blocks, EncryptionContext::Iv128([0; 16].into()))
            .ok()?;
        Some(hmac::Key::new(
            hmac::HMAC_SHA512,
            Encoding::Base64.encode(blocks).as_bytes(),
        ))
    }
}

impl Redsys {
    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Verified, Rejection> {
        let (_, envelope) = Fields::of_body(headers, body)?;
        let encoded = envelope.text("Ds_MerchantParameters")?;
        let (json, mut parameters) = decode(&encoded).ok_or(Rejection(
            "Ds_MerchantParameters is missing, or is not a JSON object in Base64.",
        ))?;
        let order = order_of(&parameters)?.to_owned();
        if let Some(secrets) = &self.secrets {
            check(secrets, &envelope, &encoded, &order)?;
        }
        parameters.values_mut().for_each(unescape);
        // Captures and refunds share their payment's order, so only the whole content tells events
        // apart.
        Ok(Verified {
            id: Some(vec![order, mac::content_id(&json)]),
            document: Some(fields::document(parameters.into())),
            weak_signature: None,
        })
    }

    /// Wraps `parameters`, which are JSON, in the form that Redsys posts. Returns that form.
    pub fn sign(&self, headers: &mut HeaderMap, parameters: &[u8]) -> Result<Vec<u8>, SignError> {
        let encoded = URL_SAFE.encode(parameters);
        let (_, parameters) = decode(&encoded).ok_or(NOT_PARAMETERS)?;
        let order = order_of(&parameters).map_err(|_| NOT_PARAMETERS)?;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("Ds_MerchantParameters", &encoded);
        if let Some(secret) = self.secrets.iter().flatten().next() {
            // Every backend knows the older version, but not every secret serves it.
            let (version, key) = match secret.sha256_key(order) {
                Some(key) => ("HMAC_SHA256_V1", Some(key)),
                None => ("HMAC_SHA512_V1", secret.sha512_key(order)),
            };
            let tag = hmac::sign(&key.ok_or(NOT_PARAMETERS)?, encoded.as_bytes());
            form.append_pair("Ds_SignatureVersion", version);
            form.append_pair("Ds_Signature", &URL_SAFE.encode(tag));
        }
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        headers.insert(CONTENT_TYPE, form_type);
        Ok(form.finish().into())
    }
}

/// The parameters of a small notification, of a payment that the shopper has cancelled.
pub fn sample(order: &str) -> Value {
    json!({ "Ds_Order": order, "Ds_Amount": "0", "Ds_Currency": "978", "Ds_Response": "9915" })
}

fn decode(encoded: &str) -> Option<(Vec<u8>, Map<String, Value>)> {
    if encoded.len() > MAX_PARAMETERS_BYTES {
        return None;
    }
    let json = Encoding::Base64.decode(encoded)?;
    let parameters = serde_json::from_str(&String::from_utf8_lossy(&json)).ok()?;
    Some((json, parameters))
}

/// Never `DS_MERCHANT_ORDER`: that is in the shop's payment request, which every customer's browser
/// gets, signed alike.
/// Never empty: that would encrypt to an empty key, which anyone can sign with.
fn order_of(parameters: &Map<String, Value>) -> Result<&str, Rejection> {
    let order = parameters
        .get("Ds_Order")
        .or_else(|| parameters.get("DS_ORDER"))
        .and_then(Value::as_str);
    order
        .filter(|order| (1..=MAX_ORDER_BYTES).contains(&order.len()))
        .ok_or(Rejection(
            "Ds_MerchantParameters has no Ds_Order, so it is not a notification from Redsys.",
        ))
}

fn check(
    secrets: &[RedsysSecret],
    envelope: &Fields,
    encoded: &str,
    order: &str,
) -> Result<(), Rejection> {
    let signature = envelope.text("Ds_Signature")?;
    if signature.is_empty() {
        return Err(Rejection::MISSING);
    }
    let derive = match &*envelope.text("Ds_SignatureVersion")? {
        "HMAC_SHA256_V1" => RedsysSecret::sha256_key,
        "HMAC_SHA512_V1" | "HMAC_SHA512_V2" => RedsysSecret::sha512_key,
        _ => {
            return Err(Rejection(
                "Ds_SignatureVersion must be HMAC_SHA256_V1, HMAC_SHA512_V1 or HMAC_SHA512_V2.",
            ));
        }
    };
    let mut keys = secrets.iter().filter_map(|secret| derive(secret, order));
    let genuine =
        keys.any(|key| Encoding::Base64.spells(&signature, &hmac::sign(&key, encoded.as_bytes())));
    if genuine {
        Ok(())
    } else {
        Err(Rejection::MISMATCH)
    }
}

/// Redsys percent-encodes the values inside its JSON.
fn unescape(value: &mut Value) {
    if let Value::String(text) = value
        && let Ok(plain) = percent_decode_str(text).decode_utf8()
    {
        *text = plain.into_owned();
    }
}
