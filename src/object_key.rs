//! The key of a Kubernetes-style object.

use std::fmt;
use std::str::FromStr;

/// A name with an optional namespace, written `namespace/name` or `name`.
///
/// Keys sort by namespace, with none first, and then by name. The `serde` feature saves one as its
/// text.
///
/// ```
/// use requeue::ObjectKey;
///
/// let key: ObjectKey = "kube-system/coredns".parse()?;
/// assert_eq!((key.namespace(), key.name()), (Some("kube-system"), "coredns"));
/// assert_eq!(ObjectKey::new(None, "node-1")?.to_string(), "node-1");
/// # Ok::<(), requeue::ParseKeyError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    namespace: Option<Box<str>>,
    name: Box<str>,
}

impl ObjectKey {
    /// Creates a key from its parts.
    ///
    /// # Errors
    ///
    /// If a part is empty or contains a slash.
    pub fn new(namespace: Option<&str>, name: &str) -> Result<Self, ParseKeyError> {
        let check = |part, text: &str| {
            let problem = match text {
                "" => "is empty",
                _ if text.contains('/') => "contains a slash",
                _ => return Ok(text.into()),
            };
            let key = namespace.map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"));
            Err(ParseKeyError { key, part, problem })
        };
        Ok(Self {
            namespace: namespace.map(|text| check("namespace", text)).transpose()?,
            name: check("name", name)?,
        })
    }

    /// The namespace, if the object has one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for ObjectKey {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, ParseKeyError> {
        match text.split_once('/') {
            Some((namespace, name)) => Self::new(Some(namespace), name),
            None => Self::new(None, text),
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => f.pad(&format!("{namespace}/{}", self.name)),
            None => f.pad(&self.name),
        }
    }
}

/// Prints as the quoted text, which is how the pool's logs show a key.
impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for ObjectKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for ObjectKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Text that is not an [`ObjectKey`]. The message quotes it and names the faulty part.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid object key {key:?}: the {part} {problem}")]
pub struct ParseKeyError {
    key: String,
    part: &'static str,
    problem: &'static str,
}
