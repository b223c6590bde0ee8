//! Checks on what builders are given.

/// A senseless setting, by the name of the method that set it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid setting `{name}`: {rule}")]
pub(crate) struct InvalidSetting {
    name: &'static str,
    rule: String,
}

impl InvalidSetting {
    /// Names the setting that this one is a part of, too.
    pub(crate) fn within(self, name: &'static str) -> Self {
        Self { name, rule: format!("`{}`: {}", self.name, self.rule) }
    }
}

/// Fails, naming the setting and the rule, unless the rule `holds`.
pub(crate) fn require(holds: bool, name: &'static str, rule: &str) -> Result<(), InvalidSetting> {
    if holds { Ok(()) } else { Err(InvalidSetting { name, rule: rule.to_owned() }) }
}

/// Names end up in thread names, which cannot hold a NUL.
pub(crate) fn require_name(text: &str, name: &'static str) -> Result<(), InvalidSetting> {
    require(!text.contains('\0'), name, &format!("the name {text:?} must not contain a NUL"))
}
