//! Adyen: standard webhooks sign eight fields of each item, inside the body. The others sign the
//! body, in a header.

use std::iter;

use http::{HeaderMap, HeaderValue};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::fields::{self, Fields, Format, MALFORMED};
use super::mac::{self, Encoding, Keys};
use super::{Rejection, SignError, Verified, headers};

/// Adyen sends six at most.
const MAX_ITEMS: usize = 100;

pub const HEADER: &str = "hmacsignature";

const NOT_AN_EVENT: SignError =
    SignError::Body("an Adyen event in JSON, in which each item has an eventCode");

pub struct Adyen {
    /// None for an `unsigned` endpoint.
    pub keys: Option<Keys>,
}

struct Item {
    /// What is signed. It is also the item's id, so no change to a captured item can pass as a new
    /// event, and events that differ in anything Adyen vouches for are never merged.
    message: String,
    signature: String,
}

impl Adyen {
    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Verified, Rejection> {
        let header = headers::only(headers, &[HEADER])?;
        if let Some(signature) = header {
            self.check(body, signature)?;
        }
        let (format, event) = Fields::of_body(headers, body)?;
        let (items, document) = match format {
            Format::Form => (
                vec![Item::of_form(&event)?],
                Some(fields::document(form_as_json(&event))),
            ),
            Format::Json if event.has("notificationItems") => (Item::all_of_json(&event)?, None),
            Format::Json if header.is_none() && self.keys.is_some() => {
                return Err(Rejection::MISSING);
            }
            Format::Json => {
                return Ok(Verified {
                    id: Some(platform_id(&event, body)),
                    ..Verified::default()
                });
            }
        };
        if header.is_none() {
            for item in &items {
                self.check(item.message.as_bytes(), &item.signature)?;
            }
        }
        let mut id: Vec<String> = items.into_iter().map(|item| item.message).collect();
        id.sort_unstable();
        id.dedup();
        Ok(Verified {
            id: Some(id),
            document,
            weak_signature: None,
        })
    }

    /// Signs each item of a standard webhook, or else the whole body. Returns the body to send.
    pub fn sign(&self, headers: &mut HeaderMap, body: Vec<u8>) -> Result<Vec<u8>, SignError> {
        let Some(keys) = &self.keys else {
            return Ok(body);
        };
        let mut event: Value = serde_json::from_slice(&body).map_err(|_| NOT_AN_EVENT)?;
        let Some(entries) = event.get_mut("notificationItems") else {
            let signature = HeaderValue::try_from(signature_of(&body, keys));
            headers.insert(HEADER, signature.map_err(|_| NOT_AN_EVENT)?);
            return Ok(body);
        };
        for entry in entries.as_array_mut().ok_or(NOT_AN_EVENT)? {
            sign_item(entry, keys).ok_or(NOT_AN_EVENT)?;
        }
        Ok(event.to_string().into())
    }

    fn check(&self, message: &[u8], signature: &str) -> Result<(), Rejection> {
        let signature = iter::once(signature).filter(|text| !text.is_empty());
        match &self.keys {
            Some(keys) => keys.verify(&[message], Encoding::Base64, signature),
            None => Ok(()),
        }
    }
}

impl Item {
    fn all_of_json(event: &Fields) -> Result<Vec<Item>, Rejection> {
        // A backend that takes both kinds of webhook would go by these, and no item's signature
        // covers them.
        if event.has("type") || event.has("data") {
            return Err(Rejection(
                "The body has notificationItems beside `type` or `data`. Send one kind of event.",
            ));
        }
        let entries: Vec<&RawValue> = event.json("notificationItems")?.unwrap_or_default();
        if entries.is_empty() || entries.len() > MAX_ITEMS {
            return Err(Rejection(
                "notificationItems must hold from 1 to 100 items.",
            ));
        }
        entries.into_iter().map(Item::of_json).collect()
    }

    fn of_json(entry: &RawValue) -> Result<Item, Rejection> {
        let item: Fields = Fields::of_json(entry.get())?
            .json("NotificationRequestItem")?
            .ok_or(MALFORMED)?;
        let amount: Fields = item.json("amount")?.unwrap_or_default();
        let additional: Fields = item.json("additionalData")?.unwrap_or_default();
        Item::new(&item, &amount, &additional.text("hmacSignature")?)
    }

    fn of_form(form: &Fields) -> Result<Item, Rejection> {
        Item::new(form, form, &form.text("additionalData.hmacSignature")?)
    }

    fn new(item: &Fields, amount: &Fields, signature: &str) -> Result<Item, Rejection> {
        let code = item.text("eventCode")?;
        if code.is_empty() {
            return Err(MALFORMED);
        }
        let signed = [
            item.text("pspReference")?,
            item.text("originalReference")?,
            item.text("merchantAccountCode")?,
            item.text("merchantReference")?,
            amount.text("value")?,
            amount.text("currency")?,
            code,
            item.text("success")?,
        ];
        // Colons are not escaped, so those of a merchant reference could be made to shift the
        // fields after it.
        if signed[4..].iter().any(|field| field.contains(':')) {
            return Err(MALFORMED);
        }
        Ok(Item {
            message: signed.join(":"),
            signature: signature.to_owned(),
        })
    }
}

fn sign_item(entry: &mut Value, keys: &Keys) -> Option<()> {
    let message = Item::of_json(&to_raw_value(entry).ok()?).ok()?.message;
    let item = entry.get_mut("NotificationRequestItem")?.as_object_mut()?;
    let additional = item.entry("additionalData").or_insert(json!({}));
    let signature = signature_of(message.as_bytes(), keys);
    additional
        .as_object_mut()?
        .insert("hmacSignature".into(), signature.into());
    Some(())
}

/// The signature under the first key.
fn signature_of(message: &[u8], keys: &Keys) -> String {
    let tag = keys.sign(&[message]).next();
    tag.map(|tag| Encoding::Base64.encode(tag))
        .unwrap_or_default()
}

/// A small standard webhook.
pub fn sample(reference: &str) -> Value {
    let item = json!({
        "pspReference": reference,
        "merchantAccountCode": "Test",
        "merchantReference": "test",
        "amount": { "value": 0, "currency": "EUR" },
        "eventCode": "TEST",
        "success": "true",
    });
    json!({ "live": "false", "notificationItems": [{ "NotificationRequestItem": item }] })
}

/// Gives a form post the shape of a JSON one, so that the same selectors serve both.
fn form_as_json(form: &Fields) -> Value {
    let mut item = json!({});
    let mut amount = json!({});
    let mut additional = json!({});
    for (name, value) in form.form_members() {
        match name.strip_prefix("additionalData.") {
            Some(name) => additional[name] = value,
            None if name == "value" || name == "currency" => amount[name] = value,
            None => item[name] = value,
        }
    }
    item["amount"] = amount;
    item["additionalData"] = additional;
    json!({ "live": item["live"], "notificationItems": [{ "NotificationRequestItem": item }] })
}

/// Header-signed webhooks have no id in common. `data.id` names a resource, which many events
/// share.
fn platform_id(event: &Fields, body: &[u8]) -> Vec<String> {
    let data: Fields = event.json("data").ok().flatten().unwrap_or_default();
    let of_resource = [(&data, "id"), (event, "type"), (&data, "sequenceNumber")];
    let of_token = [
        (event, "eventId"),
        (event, "type"),
        (&data, "storedPaymentMethodId"),
    ];
    all_texts(&of_resource)
        .or_else(|| all_texts(&of_token))
        .unwrap_or_else(|| vec![mac::content_id(body)])
}

/// The text of each named field, or `None` if any is missing or empty.
fn all_texts(parts: &[(&Fields, &str)]) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    for (fields, name) in parts {
        let text = fields.text(name).ok()?;
        if text.is_empty() {
            return None;
        }
        texts.push(text.into_owned());
    }
    Some(texts)
}
