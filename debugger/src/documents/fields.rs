//! The parts that several documents share.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer};
use ttd_analysis::{Place, telling_tail};
use ttd_symbols::{Printed, SourceFrame, SourceLocation};
use ttd_text::Untrusted;

/// A position or an address. JSON has it as the text that commands print and accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsText<T>(pub T);

impl<T: Display> Display for AsText<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<T> JsonSchema for AsText<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// A place in the source. What is not known is null.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Location {
    /// The file's path when it was compiled.
    pub file: Option<Untrusted>,
    pub line: Option<u32>,
    pub function: Option<Untrusted>,
}

impl Location {
    pub(crate) fn new(function: Option<&str>, at: Option<&SourceLocation>) -> Self {
        let (file, line) = at.map(|at| (Untrusted::from(&*at.file), at.line)).unzip();
        Self { file, line, function: function.map(Into::into) }
    }

    /// `main.c:12` or `jiff/src/lib.rs:12`, safe to print.
    pub fn short(&self) -> Option<String> {
        let file = Untrusted::from(telling_tail(self.file.as_ref()?.raw()));
        Some(format!("{file}:{}", self.line?))
    }
}

impl From<&Place> for Location {
    fn from(place: &Place) -> Self {
        let function = place.function.as_deref().map(Into::into);
        Self { file: place.file().map(Into::into), line: place.line(), function }
    }
}

impl From<&SourceFrame> for Location {
    fn from(frame: &SourceFrame) -> Self {
        Self::new(frame.function.as_deref(), frame.location.as_ref())
    }
}

/// How a process failed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Failure {
    /// One word for scripts.
    pub kind: &'static str,
    /// A phrase that follows the program's name.
    pub text: Untrusted,
    /// What a panic said, or what a test framework said of an assertion or an exception.
    pub message: Option<Untrusted>,
}

impl From<&ttd_replayer::session::Failure> for Failure {
    fn from(failure: &ttd_replayer::session::Failure) -> Self {
        let (text, message) = (failure.to_string().into(), failure.message().map(Into::into));
        Self { kind: failure.kind(), text, message }
    }
}

#[derive(Clone, Debug)]
pub struct NamedValue {
    pub name: Untrusted,
    pub text: Untrusted,
    /// False if the text only says why there is no value.
    pub is_available: bool,
}

impl NamedValue {
    pub(crate) fn new(name: &str, Printed { text, is_available, .. }: Printed) -> Self {
        Self { name: name.into(), text: text.into(), is_available }
    }
}

/// In order. JSON has them as an object of texts, in which a repeated name stands once.
#[derive(Clone, Debug, Default)]
pub struct NamedValues(pub Vec<NamedValue>);

impl<N: Into<Untrusted>, T: Into<Untrusted>> FromIterator<(N, T)> for NamedValues {
    fn from_iter<I: IntoIterator<Item = (N, T)>>(pairs: I) -> Self {
        let value = |(name, text): (N, T)| NamedValue {
            name: name.into(),
            text: text.into(),
            is_available: true,
        };
        Self(pairs.into_iter().map(value).collect())
    }
}

/// `a = 1, b = 2`.
impl Display for NamedValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, NamedValue { name, text, .. })| {
            write!(f, "{}{name} = {text}", if index > 0 { ", " } else { "" })
        })
    }
}

impl Serialize for NamedValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct = self.0.iter().filter(|value| seen.insert(&value.name));
        serializer.collect_map(distinct.map(|value| (&value.name, &value.text)))
    }
}

impl JsonSchema for NamedValues {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "NamedValues".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, String>::json_schema(generator)
    }
}

/// Each of `texts` as [`Untrusted`].
pub(super) fn untrusted(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Untrusted> {
    texts.into_iter().map(|text| text.as_ref().into()).collect()
}
