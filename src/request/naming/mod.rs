//! Works out what a request is called in the store: its client, its record's id, and its guard.
//!
//! [`NamingRules`] holds every setting that this depends on, as plain data. The store remembers earlier
//! ones, so that the same code can name a request under the rules in force and under those before.
//! What goes into these hashes, and in which order, is part of the stored format.

mod client;
mod credential;
mod marks;
mod names;
mod text;
mod token;

use http::Method;

pub use self::client::{Basis, Caller, ClientNaming, Source};
pub use self::marks::{context, names_an_account, public_host};
pub use self::names::{KnownRules, Named, NamingError, Request};
pub use self::text::UnreadableRules;
pub use self::token::{TokenIssuer, TokenNaming, account_of, issuer_of};
use super::key::KeyRule;
use super::path::{Path, Pattern};
use super::selector::Selector;

#[derive(Clone, Debug)]
pub struct NamingRules {
    pub client: ClientNaming,
    /// In the order of the config's `Routes::all`.
    pub routes: Vec<RouteNaming>,
}

/// Which requests one rule is for, and how it names them.
#[derive(Clone, Debug)]
pub struct RouteNaming {
    /// `None` for a rule that is for any path.
    pub pattern: Option<Pattern>,
    pub methods: Vec<Method>,
    /// Whether the rule protects a PUT or DELETE that the config does not list.
    pub is_implied: bool,
    /// The paths on which the key's place holds something else.
    pub exempt: Vec<Pattern>,
    pub key: KeyRule,
    pub per_path: bool,
    pub ignore: Vec<Selector>,
    /// The client's `scope`, and the dialect's account headers.
    pub scope: Vec<Source>,
}

/// The rule that a request falls under.
pub struct RouteMatch<'a> {
    /// Its place in [`NamingRules::routes`].
    pub index: usize,
    /// The request's path, as the match read it.
    pub path: Path<'a>,
    /// Whether a listed route matches the path as every backend reads it.
    pub is_exact: bool,
}

impl NamingRules {
    /// `None` for a method that no rule protects.
    pub fn find<'a>(
        &'a self,
        method: &Method,
        host: &str,
        path: &'a str,
        query: &str,
    ) -> Option<RouteMatch<'a>> {
        let listed = self.find_by_path(method, host, path, query, RouteNaming::is_listed);
        listed
            .or_else(|| self.find_by_path(method, host, path, query, |route| route.is_implied))
            .or_else(|| self.find_for_any_path(method, path))
    }

    fn find_by_path<'a>(
        &'a self,
        method: &Method,
        host: &str,
        path: &'a str,
        query: &str,
        is_candidate: fn(&RouteNaming) -> bool,
    ) -> Option<RouteMatch<'a>> {
        let candidates = self.routes.iter().enumerate().filter(|(_, route)| {
            route.has_path_on(host) && is_candidate(route) && route.methods.contains(method)
        });
        // Most configs have no candidate for most requests, and the path need not be read.
        candidates.clone().next()?;

        let mut path = Path::new(path);
        let mut found = candidates
            .clone()
            .find(|(_, route)| route.matches(&path, query));
        let is_exact = found.is_some();
        // Some backends read a path more loosely, and would serve it under a protected one.
        if !is_exact {
            path = path.lenient()?;
            found = candidates
                .clone()
                .find(|(_, route)| route.matches(&path, query));
        }
        let (index, route) = found?;
        route.pattern.as_ref()?.respell(&mut path);
        Some(RouteMatch {
            index,
            path,
            is_exact: is_exact && route.is_listed(),
        })
    }

    fn find_for_any_path<'a>(&self, method: &Method, path: &'a str) -> Option<RouteMatch<'a>> {
        let mut routes = self.routes.iter();
        let index =
            routes.position(|route| route.pattern.is_none() && route.methods.contains(method))?;
        Some(RouteMatch {
            index,
            path: Path::new(path),
            is_exact: false,
        })
    }
}

impl RouteNaming {
    /// Whether a `[[route]]` lists this path and these methods.
    pub fn is_listed(&self) -> bool {
        self.pattern.is_some() && !self.is_implied
    }

    /// Whether the rule has a path of its own, and is for this host.
    pub fn has_path_on(&self, host: &str) -> bool {
        let pattern = self.pattern.as_ref();
        pattern.is_some_and(|pattern| pattern.is_for(host))
    }

    pub fn matches(&self, path: &Path, query: &str) -> bool {
        let pattern = self.pattern.as_ref();
        pattern.is_some_and(|pattern| pattern.matches(path, query))
    }

    pub fn exempts(&self, path: &Path) -> bool {
        self.exempt.iter().any(|exempt| exempt.matches(path, ""))
    }
}
