//! The entry points: each reads the file, and validates as much of it as its caller needs.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::file::{self, FileShape};
use super::report::{Mistakes, Report};
use super::setting::{List, Place, Setting};
use super::{Log, Settings, StoreSettings, admin, log, order, server, store, syntax, unknown};

/// Leaves room for thousands of routes.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Where settings come from: a file, and flags that override it.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub upstream: Option<String>,
    pub client_auth: Option<String>,
    pub listen: Option<String>,
    pub store: Option<String>,
    pub durability: Option<String>,
}

/// The part of a config that operators' commands use.
pub struct OperatorSettings {
    pub store: StoreSettings,
    pub order_states: Vec<String>,
    pub log: Log,
}

#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error("is larger than 4 MiB, so it is hardly a config file; check --config")]
    TooLarge,
    #[error("is not UTF-8; save it in that encoding")]
    NotUtf8,
    #[error("cannot be read: {0}; check --config")]
    Unreadable(std::io::Error),
}

impl Sources {
    pub fn load(&self) -> Result<Settings, Mistakes> {
        if self.file.is_none() && self.upstream.is_none() {
            return Err(Mistakes::only(
                "there is no config; pass --config FILE or --upstream URL",
            ));
        }
        self.parse(&self.file_text()?)
    }

    pub fn parse(&self, text: &str) -> Result<Settings, Mistakes> {
        self.validate(text, file::read)
    }

    /// Loads only what operators' commands use, so that they need none of the other secrets.
    pub fn load_for_operator(&self) -> Result<OperatorSettings, Mistakes> {
        self.validate(&self.file_text()?, |file, report| {
            let store = store::read(&file.store, &file.store_flag, &file.listen, report);
            let orders = order::read_orders(&file.orders, report);
            let log = log::read(&file.log, report);
            Some(OperatorSettings {
                store: store?,
                order_states: orders.states.to_vec(),
                log,
            })
        })
    }

    /// Loads only the addresses of the proxy and of its admin listener.
    pub fn load_addresses(&self) -> Result<(SocketAddr, Option<SocketAddr>), Mistakes> {
        self.validate(&self.file_text()?, |file, report| {
            let server = server::read(file, report);
            let admin = admin::read(&file.admin, server.listen, report);
            Some((server.listen, admin.listen))
        })
    }

    fn file_text(&self) -> Result<String, Mistakes> {
        let Some(path) = &self.file else {
            return Ok(String::new());
        };
        read_text(path).map_err(|error| Mistakes::only(format!("{}: {error}", path.display())))
    }

    /// Parses `text` into shapes and hands them to `read`, which returns `None` only after it has
    /// noted a mistake.
    fn validate<T>(
        &self,
        text: &str,
        read: impl FnOnce(&FileShape, &Report) -> Option<T>,
    ) -> Result<T, Mistakes> {
        let mut report = Report::new(self.file.as_deref(), text);
        let (mut document, errors) = DeTable::parse_recoverable(text);
        if !errors.is_empty() {
            // What is left of a broken file would only draw misleading complaints.
            syntax::report_errors(text, &errors, &report);
            return report.finish(None);
        }
        report.learn_names("", document.get_ref());
        syntax::blank_unusable_values(document.get_mut());

        let mut file = match FileShape::deserialize(Deserializer::from(document.clone())) {
            Ok(file) => file,
            Err(error) => {
                // Settings take every type, so this is not expected. serde's own message is left
                // out, because it may quote a secret.
                let place = error.span().map_or(Place::Absent, Place::of);
                report.refuse(place, "cannot be read; put it in quotes");
                return report.finish(None);
            }
        };
        self.apply_flags(&mut file);
        let value = read(&file, &report);
        unknown::report_unknown_keys(document.get_ref(), &report);
        report.finish(value)
    }

    fn apply_flags(&self, file: &mut FileShape) {
        file.listen.override_with("--listen", &self.listen);
        let upstream = file.upstream.fields_mut();
        upstream.url.override_with("--upstream", &self.upstream);
        let client = file.client.fields_mut();
        client
            .auth
            .override_with("--client-auth", &self.client_auth);

        let durability = &mut file.store.fields_mut().durability;
        durability.override_with("--durability", &self.durability);

        let mut store = Setting::default();
        store.override_with("--store", &self.store);
        file.store_flag = List::from(store);
    }
}

fn read_text(path: &Path) -> Result<String, FileError> {
    let metadata = path.metadata().map_err(FileError::Unreadable)?;
    if metadata.len() > MAX_FILE_BYTES {
        return Err(FileError::TooLarge);
    }
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => FileError::NotUtf8,
        _ => FileError::Unreadable(error),
    })
}
