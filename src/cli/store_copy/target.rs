//! Reads `--to`, and says how to point a proxy at the store that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use crate::config::{
    Durability, Location, Mistakes, RedisSettings, Sources, StoreSettings, name_of,
};
use crate::request::text::printable;

pub struct Target {
    pub settings: StoreSettings,
    form: Form,
    /// Whether the rows are encrypted under the source's secret, since the target names none.
    inherits_secret: bool,
}

enum Form {
    Folder(PathBuf),
    /// The URL has no password in it.
    Url {
        url: String,
        had_password: bool,
    },
    ConfigFile(PathBuf),
}

/// No variant repeats the flag's value, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error(
        "--to is neither a folder nor a URL; write a URL like redis://127.0.0.1:6379, \
         or create the folder first"
    )]
    NearlyUrl,
    #[error("{0}")]
    Settings(String),
}

impl Target {
    pub fn read(to: &str, source: &StoreSettings) -> Result<Self, TargetError> {
        let form = Form::of(to)?;
        let mut sources = Sources::default();
        match &form {
            Form::ConfigFile(file) => sources.file = Some(file.clone()),
            Form::Folder(_) | Form::Url { .. } => sources.store = Some(to.to_owned()),
        }
        let mut settings = sources.load_for_operator().map_err(about_to_flag)?.store;

        if let Form::Url { .. } = form
            && let Location::Redis(target) = &mut settings.location
            && let Location::Redis(source) = &source.location
        {
            inherit(Arc::make_mut(target), source);
        }
        if let Form::Url { .. } = form
            && let Location::Postgres(target) = &mut settings.location
            && let Location::Postgres(source) = &source.location
        {
            // What was declared of the old server's storage is not assumed of the new one's.
            Arc::make_mut(target).schema.clone_from(&source.schema);
        }
        // Rows that were encrypted are never written in the clear.
        let inherits_secret = settings.secrets.is_empty() && !source.secrets.is_empty();
        if inherits_secret {
            settings.secrets.clone_from(&source.secrets);
        }
        Ok(Self {
            settings,
            form,
            inherits_secret,
        })
    }

    /// What to change in the proxies' config after a move.
    pub fn config_change(&self) -> String {
        const NAME_IT: &str = "Name the new store in [store], in place of the old one, \
            and start the proxies:\n\n  [store]\n";
        let mut text = match &self.form {
            Form::ConfigFile(file) => {
                let file = file.display().to_string();
                let file = printable(&file);
                format!("Give the proxies the [store] of {file}, and start them.\n")
            }
            Form::Folder(folder) => {
                let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.clone());
                NAME_IT.to_owned() + &setting("path", &folder.display().to_string())
            }
            Form::Url { url, had_password } => {
                NAME_IT.to_owned() + &self.url_settings(url, *had_password)
            }
        };
        if self.inherits_secret {
            text += "\nKeep `secret`. Every row is now encrypted with its first entry, \
                so any others can go.\n";
        }
        text
    }

    fn url_settings(&self, url: &str, had_password: bool) -> String {
        let mut text = setting("url", url);
        if let Location::Redis(redis) = &self.settings.location {
            text += &setting("prefix", &redis.prefix);
            text += &setting("durability", name_of(Durability::NAMES, &redis.durability));
        }
        if let Location::Postgres(postgres) = &self.settings.location {
            let durability = name_of(Durability::NAMES, &postgres.durability);
            text += &setting("prefix", &postgres.schema);
            text += &setting("durability", durability);
        }
        if had_password {
            text += "  # Add the password that --to had.\n";
        }
        text
    }
}

impl Form {
    fn of(to: &str) -> Result<Self, TargetError> {
        if to.contains("://") {
            let mut url = Url::parse(to).map_err(|_| TargetError::NearlyUrl)?;
            let had_password = url.password().is_some();
            url.set_password(None)
                .map_err(|()| TargetError::NearlyUrl)?;
            // PostgreSQL's URL needs its `sslmode`, and is refused if its query holds a password.
            if !url.scheme().starts_with("postgres") {
                url.set_query(None);
            }
            return Ok(Self::Url {
                url: url.into(),
                had_password,
            });
        }
        let path = Path::new(to);
        if path.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        }
        if path.exists() || path.extension().is_some_and(|end| end == "toml") {
            return Ok(Self::ConfigFile(path.to_owned()));
        }
        // `localhost:6379` must not move the store into a folder of that name.
        let first_part = to.split('/').next().unwrap_or_default();
        if to.is_empty() || first_part.contains(':') {
            return Err(TargetError::NearlyUrl);
        }
        Ok(Self::Folder(path.to_owned()))
    }
}

/// Someone who changes only `url` in the config must find the copied keys. Credentials and
/// certificates are those of the old server, and are not sent to the new one.
fn inherit(target: &mut RedisSettings, source: &RedisSettings) {
    target.prefix.clone_from(&source.prefix);
    target.durability = source.durability;
    if target.durability == Durability::Replicated {
        target.replicas = 1;
    }
}

/// The config's messages name the flags through which a store is usually given.
fn about_to_flag(mistakes: Mistakes) -> TargetError {
    let message = mistakes.to_string();
    TargetError::Settings(
        message
            .replace("--store", "--to")
            .replace("--config", "--to"),
    )
}

fn setting(name: &str, value: &str) -> String {
    let value = toml::Value::from(value).to_string();
    format!("  {name} = {}\n", printable(&value))
}
