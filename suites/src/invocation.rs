//! A command with all that it needs to run as its runner would run it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use ttd_text::shell_words;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// Absolute.
    pub folder: PathBuf,
    /// On top of this process's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Its standard input, which is otherwise empty.
    pub input: Option<PathBuf>,
}

/// A path by which a child can execute this program, even if its file is replaced. It has no spaces.
pub fn own_executable() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

impl Invocation {
    pub fn new(words: impl IntoIterator<Item = impl AsRef<OsStr>>, folder: &Path) -> Self {
        Self { folder: folder.into(), ..Self::default() }.with_words(words)
    }

    /// The same folder and environment, with another command.
    pub fn with_words(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { words: words.into_iter().map(|it| it.as_ref().into()).collect(), ..self.clone() }
    }

    /// With more arguments at the end.
    pub fn and(&self, more: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with_inserted(self.words.len(), more)
    }

    pub fn with_inserted(
        &self,
        index: usize,
        more: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        let mut longer = self.clone();
        longer.words.splice(index..index, more.into_iter().map(|it| it.as_ref().into()));
        longer
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.retain(|(other, _)| other != name);
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// The value that the command would see.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let added = self.environment.iter().rfind(|(other, _)| other == name);
        added.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name))
    }

    /// The file that would be executed, if there is one.
    pub fn program_file(&self) -> Option<PathBuf> {
        let name = self.words.first()?;
        if name.as_bytes().contains(&b'/') {
            return Some(self.folder.join(name)).filter(|path| path.is_file());
        }
        let folders = self.variable("PATH").unwrap_or("/usr/bin:/bin".into());
        let mut paths = std::env::split_paths(&folders).map(|it| self.folder.join(it).join(name));
        paths.find(|path| path.is_file())
    }

    /// As one would type it, and safe to print.
    pub fn typed(&self) -> String {
        shell_words(&Vec::from_iter(self.words.iter().map(|word| word.as_bytes())))
    }

    /// One shell command that runs these in turn, and ends as the last does.
    pub fn sequence(commands: &[Self]) -> Self {
        let (mut script, mut words) = (String::new(), Vec::new());
        for command in commands {
            let setting = |(name, value): &(OsString, OsString)| {
                OsString::from_vec([name.as_bytes(), value.as_bytes()].join(&b'='))
            };
            let first = words.len() + 1;
            words.push(command.folder.clone().into());
            words.extend(command.environment.iter().map(setting).chain(command.words.clone()));
            // The words reach the shell as its parameters, so none is ever read as code.
            let rest =
                String::from_iter((first + 1..=words.len()).map(|n| format!(" \"${{{n}}}\"")));
            script += &format!("cd \"${{{first}}}\" && env{rest}\n");
        }
        let folder = commands.last().map_or(Path::new("/"), |last| &last.folder);
        Self::new(["/bin/sh", "-c", &script, "sh"], folder).and(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_keeps_each_word_as_text() {
        let print = |text: &str| Invocation::new(["printf", "%s|", text], Path::new("/"));
        let last = Invocation::new(["sh", "-c", "printf %s \"$A$PWD\"; exit 3"], Path::new("/usr"));
        let all = Invocation::sequence(&[print("$(id) 'a"), last.with_variable("A", "; b")]);
        let output = std::process::Command::new(&all.words[0]).args(&all.words[1..]).output();
        let output = output.unwrap();
        assert_eq!((&output.stdout[..], output.status.code()), (&b"$(id) 'a|; b/usr"[..], Some(3)));
    }
}
