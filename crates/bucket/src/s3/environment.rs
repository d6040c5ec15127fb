//! The variables and the profile that settings are looked up in.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::profiles::{self, Profiles, Section, Sections};
use crate::{Error, Result};

/// A value, and the variable or key that gave it, for errors to name.
#[derive(Clone)]
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) value: String,
}

impl Setting {
    pub(super) fn in_section(section: &Section, key: &str) -> Option<Setting> {
        Some(Setting { name: key.into(), value: section.get(key)?.clone() })
    }

    /// The message leaves the value out, since an address can hold a password.
    pub(super) fn invalid(&self, problem: &str) -> Error {
        Error::Invalid(format!("{} {problem}", self.name))
    }
}

pub(super) struct Environment {
    /// None is empty: a CI system sets a variable to nothing where it has no value for it.
    variables: HashMap<String, String>,
    pub(super) profiles: Profiles,
    pub(super) profile_name: String,
    pub(super) profile: Section,
}

impl Environment {
    /// Reads the files that `variables` point to, and picks the profile.
    pub(super) fn load(variables: impl Iterator<Item = (OsString, OsString)>, chosen: Option<&str>) -> Result<Self> {
        let mut environment = Environment::empty();
        for (name, value) in variables.filter(|(_, value)| !value.is_empty()) {
            let name = name.to_string_lossy();
            if name.starts_with("AWS_") && value.to_str().is_none() {
                return Err(Error::Invalid(format!("{name} is not UTF-8")));
            }
            environment.variables.insert(name.into(), value.to_string_lossy().into());
        }
        environment.profiles = Profiles {
            config: environment.read("AWS_CONFIG_FILE", "~/.aws/config")?,
            credentials: environment.read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?,
        };
        environment.select(chosen)
    }

    /// The first of these variables that is set.
    pub(super) fn variable(&self, names: &[&str]) -> Option<Setting> {
        names.iter().find_map(|name| Setting::in_section(&self.variables, name))
    }

    /// The first of these variables that is set, or else the profile's key.
    pub(super) fn setting(&self, variables: &[&str], key: &str) -> Option<Setting> {
        self.variable(variables).or_else(|| Setting::in_section(&self.profile, key))
    }

    /// A setting that is `true` or `false`, if it is `true`.
    pub(super) fn enabled(&self, variables: &[&str], key: &str) -> Result<Option<Setting>> {
        let Some(setting) = self.setting(variables, key) else { return Ok(None) };
        match setting.value.to_ascii_lowercase().parse::<bool>() {
            Ok(is_enabled) => Ok(is_enabled.then_some(setting)),
            Err(_) => Err(setting.invalid("must be true or false")),
        }
    }

    /// Expands `~/`. With no home directory, such a path leads nowhere.
    pub(super) fn path(&self, text: &str) -> PathBuf {
        match text.strip_prefix("~/") {
            Some(rest) => Path::new(self.variables.get("HOME").map_or("/dev/null", String::as_str)).join(rest),
            None => text.into(),
        }
    }

    fn empty() -> Environment {
        Environment {
            variables: HashMap::new(),
            profiles: Profiles { config: Sections::new(), credentials: Sections::new() },
            profile_name: "default".into(),
            profile: Section::new(),
        }
    }

    /// A missing file is an empty one, as it is to the AWS tools.
    fn read(&self, variable: &str, default: &str) -> Result<Sections> {
        let path = self.path(self.variables.get(variable).map_or(default, String::as_str));
        let sections = match std::fs::read_to_string(&path) {
            Ok(text) => profiles::parse(&text),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Sections::new()),
            Err(error) => Err(error.to_string()),
        };
        sections.map_err(|cause| Error::Invalid(format!("cannot read {}: {cause}", path.display())))
    }

    fn select(mut self, chosen: Option<&str>) -> Result<Environment> {
        let chosen = chosen.map(|name| Setting { name: "--profile".into(), value: name.into() });
        let chosen = chosen.or_else(|| self.variable(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
        let name = chosen.as_ref().map_or("default", |chosen| &chosen.value);
        match (self.profiles.get(name), &chosen) {
            (None, Some(chosen)) if name != "default" => {
                Err(chosen.invalid(&format!("is wrong: the AWS config and credentials files have no profile `{name}`")))
            }
            (profile, _) => {
                (self.profile_name, self.profile) = (name.into(), profile.unwrap_or_default());
                Ok(self)
            }
        }
    }

    /// One that owes nothing to this process or its files.
    #[cfg(any(fuzzing, test))]
    pub(super) fn given(variables: &[(&str, &str)], profiles: Profiles) -> Result<Environment> {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Environment { variables, profiles, ..Environment::empty() }.select(None)
    }

    #[cfg(test)]
    pub(super) fn of(variables: &[(&str, &str)], config: &str) -> Environment {
        let profiles = Profiles { config: profiles::parse(config).unwrap(), credentials: Sections::new() };
        Environment::given(variables, profiles).unwrap()
    }
}
