//! Files that are there to hold a password, a token or a private key.
//!
//! A source file with a key inside it is not one: without it the project would not build.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// As in a `.gitignore`, but only for files, and in either case.
pub const NAMES: &str = "
    .env .env.* .env-* .env_* *.env .envrc .flaskenv .dev.vars
    .netrc _netrc .authinfo .git-credentials .npmrc .pypirc .pgpass .my.cnf .mylogin.cnf .htpasswd
    .s3cfg .boto .dockercfg .vault-token .vault_pass* .terraformrc *.tfvars *.tfstate *.tfstate.*
    kubeconfig *.kubeconfig **/.kube/config **/.docker/config.json **/.config/gh/hosts.yml
    **/.ssh/** **/.gnupg/** **/.aws/** **/.azure/** **/.config/gcloud/** **/.secrets/**
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    *.keytab *.secret *.secrets *.token *.credentials credentials secrets
    credentials.json credentials.toml credentials.y*ml credentials.ini credentials.txt credentials.csv
    secret.json secret.toml secret.y*ml secrets.json secrets.toml secrets.y*ml secrets.ini secrets.txt
    client_secret*.json service[-_]account*.json .envrc.* *.password
    password passwords password.txt passwords.txt *[-_]password *[-_]password.txt
    token token.txt *[-_]token *[-_]token.txt api[-_]key api[-_]key.txt apikey apikey.txt
    !*.pub !*.example !*.sample !*.template !*.dist";

/// A copy that was set aside by hand is as secret as the file.
pub fn without_backup_ending(path: &Path) -> PathBuf {
    let is_backup =
        |ending: &OsStr| ["bak", "old", "orig", "backup"].iter().any(|it| ending == *it);
    if path.extension().is_some_and(is_backup) { path.with_extension("") } else { path.into() }
}

/// With room for a chain of certificates before the key.
const LONGEST_KEY_FILE: usize = 64 << 10;

/// Whether a file that begins so is a private key, whatever it is called.
pub fn is_private_key(start: &[u8]) -> bool {
    const OPENINGS: [&str; 4] = ["-----BEGIN ", "Bag Attributes", "{", "# created: "];
    let text = String::from_utf8_lossy(&start[..start.len().min(LONGEST_KEY_FILE)]);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let holds_key = text.contains("PRIVATE KEY-----")
        || text.contains("PRIVATE KEY BLOCK-----")
        || text.contains("\nAGE-SECRET-KEY-");
    // In a source file, the end of a string or a comment follows the key.
    let last_line = text.trim_end().lines().next_back().unwrap_or_default();
    let ends_as_pem = last_line.starts_with("-----END ") && last_line.ends_with("-----");
    ["PuTTY-User-Key-File-", "AGE-SECRET-KEY-"].iter().any(|opening| text.starts_with(opening))
        || holds_key && ends_as_pem
        || holds_key && OPENINGS.iter().any(|opening| text.starts_with(opening))
}
