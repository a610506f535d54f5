//! Which objects a list or a watch covers.

/// Which objects of a kind. An empty field does not narrow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

impl Scope {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }
}
