//! The ids that findings carry, and `--allow`, which names them.

use std::collections::HashMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

macro_rules! rule_ids {
    ($($variant:ident = $id:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
        pub enum RuleId {
            $(#[serde(rename = $id)] $variant,)*
        }

        impl RuleId {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $id,)*
                }
            }
        }
    };
}

rule_ids! {
    EnvType = "env-type",
    EnvRequired = "env-required",
    EnvConflict = "env-conflict",
    EnvCompare = "env-compare",
    EnvDeprecated = "env-deprecated",
    EnvNearMiss = "env-near-miss",
    EnvReader = "env-reader",
    MarkersHidden = "markers-hidden",
    FlagType = "flag-type",
    FlagRequired = "flag-required",
    FlagValue = "flag-value",
    FlagUnknown = "flag-unknown",
    FlagRepeated = "flag-repeated",
    FlagConflict = "flag-conflict",
    FlagCompare = "flag-compare",
    FlagDeprecated = "flag-deprecated",
    FileSyntax = "file-syntax",
    FileMissing = "file-missing",
    FileLimit = "file-limit",
    FileSurprise = "file-surprise",
    FileDuplicate = "file-duplicate",
    FileUnresolved = "file-unresolved",
    FileSchema = "file-schema",
    KeyType = "key-type",
    KeyRequired = "key-required",
    KeyConflict = "key-conflict",
    KeyDeprecated = "key-deprecated",
    KeyCompare = "key-compare",
    ObjectRequired = "object-required",
    ContainerSettings = "container-settings",
    KeyNull = "key-null",
    ManifestType = "manifest-type",
    OverrideType = "override-type",
    OverrideValue = "override-value",
    VersionMarker = "version-marker",
    VersionImage = "version-image",
    ValueNewline = "value-newline",
    ValueExponent = "value-exponent",
    ValueUnrendered = "value-unrendered",
    ValueUnexpanded = "value-unexpanded",
    ValueQuoted = "value-quoted",
    ServiceLink = "service-link",
    JvmHeap = "jvm-heap",
    ProxyApi = "proxy-api",
    OpenFiles = "open-files",
    EnvTwoSources = "env-two-sources",
    EnvRepeated = "env-repeated",
    MissingKey = "missing-key",
    MissingVolume = "missing-volume",
    MissingPort = "missing-port",
    MissingObject = "missing-object",
    SelectorMismatch = "selector-mismatch",
    ServiceSelector = "service-selector",
    ProbePort = "probe-port",
    RootForbidden = "root-forbidden",
    MemoryLimit = "memory-limit",
    BindingNamespace = "binding-namespace",
    LeaseAccess = "lease-access",
    LeaseOrder = "lease-order",
    JvmOption = "jvm-option",
    GoOption = "go-option",
    NodeOption = "node-option",
    UrlPassword = "url-password",
    HostPath = "host-path",
    HostCertificate = "host-certificate",
    HostPort = "host-port",
    HostCommand = "host-command",
}

/// A rule in words.
#[derive(Default, Clone, Deserialize)]
pub struct About {
    pub summary: String,
    pub why: String,
    pub example: String,
}

impl RuleId {
    pub fn about(self) -> About {
        static ALL: LazyLock<HashMap<String, About>> = LazyLock::new(|| {
            super::from_table(include_str!("rules.toml").parse::<toml::Table>().unwrap_or_default()).unwrap_or_default()
        });
        ALL.get(self.name()).cloned().unwrap_or_default()
    }
}

impl std::str::FromStr for RuleId {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|id| id.name() == given).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|id| id.name()).collect();
            format!("no rule is called `{given}`; {}", text::suggest(given, &known))
        })
    }
}

/// `RULE[:SUBJECT]`: findings to drop.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Allow {
    rule: RuleId,
    subject: Option<String>,
}

impl Allow {
    pub fn covers(&self, rule: RuleId, subject: &str) -> bool {
        self.rule == rule && self.subject.as_ref().is_none_or(|allowed| allowed == subject)
    }
}

impl TryFrom<String> for Allow {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let (rule, subject) = given.split_once(':').map_or((&*given, None), |(rule, subject)| (rule, Some(subject)));
        Ok(Self { rule: rule.parse()?, subject: subject.map(str::to_owned) })
    }
}
