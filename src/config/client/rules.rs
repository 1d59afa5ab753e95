//! The validated rules that say whose a request is.

use std::time::Duration;

use http::header::{AUTHORIZATION, COOKIE};

use super::Jwt;
use crate::config::Address;
use crate::request::naming::{Basis, ClientNaming, Source};
use crate::request::selector::Selector;
use crate::rules::id::Hasher;

#[derive(Clone)]
pub struct ClientRules {
    pub naming: ClientNaming,
    pub scope: Vec<Source>,
    /// The scope that the first release gave this config, whose default was shorter.
    pub(in crate::config) first_release_scope: Vec<Source>,
    pub jwt: Option<Jwt>,
    pub auth_url: Option<AuthUrl>,
    pub(super) accept_rules: Option<String>,
}

#[derive(Clone)]
pub struct AuthUrl {
    pub address: Address,
    pub account: Selector,
    pub cache: Duration,
}

impl ClientRules {
    /// The digest that the store's header holds, and that `accept_rules` names.
    pub fn digest(&self) -> String {
        digest(&self.naming, &self.first_release_scope)
    }

    /// Whether the operator has accepted that these rules may forget earlier requests.
    pub fn accepts_change(&self) -> bool {
        let accepted = self.accept_rules.as_ref();
        accepted.is_some_and(|accepted| accepted.eq_ignore_ascii_case(&self.digest()))
    }

    /// Every selector that takes part in identifying a client.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let account = match &self.naming.basis {
            Basis::Account(selector) => Some(selector),
            _ => None,
        };
        let sources = self.naming.credentials.iter().chain(&self.scope);
        sources.map(|source| &source.selector).chain(account)
    }

    /// Whether the selected value is a credential, or contains one.
    pub fn is_credential(&self, selector: &Selector) -> bool {
        if selector.is_header(&AUTHORIZATION) {
            return true;
        }
        self.naming.credentials.iter().any(|source| {
            let is_cookie = matches!(source.selector, Selector::Cookie(_));
            source.selector == *selector || (is_cookie && selector.is_header(&COOKIE))
        })
    }
}

/// A digest of all that decides whose key a key is, and of nothing else: a new JWT secret changes no
/// one's identity. Stores and configs hold this value, so it must never change.
pub(in crate::config) fn digest(naming: &ClientNaming, scope: &[Source]) -> String {
    let (kind, mut details) = match &naming.basis {
        Basis::Everyone => ("none", vec![]),
        Basis::Default | Basis::Static => ("static", names(&naming.credentials)),
        Basis::Unverified => ("rotating", names(&naming.credentials)),
        Basis::TokensOnly => ("jwt", vec![]),
        Basis::AuthUrl(selector) => ("auth_url", vec![selector.to_string()]),
        Basis::Account(selector) => ("account", vec![selector.to_string()]),
    };
    for issuer in naming.tokens.iter().flat_map(|tokens| &tokens.issuers) {
        details.push(issuer.name.clone());
        details.push(issuer.claim.clone());
    }
    let digest = Hasher::of([
        Hasher::of([kind]),
        Hasher::of(details),
        Hasher::of(names(scope)),
    ]);
    hex::encode(&digest[..6])
}

fn names(sources: &[Source]) -> Vec<String> {
    sources.iter().map(|source| source.name.clone()).collect()
}
