//! Files that are there to hold a password, a token or a private key.
//!
//! A source file with a key inside it is not one: without it the project would not build.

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
    client_secret*.json service[-_]account*.json
    !*.pub !*.example !*.sample !*.template !*.dist";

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
    ["PuTTY-User-Key-File-", "AGE-SECRET-KEY-"].iter().any(|opening| text.starts_with(opening))
        || holds_key && OPENINGS.iter().any(|opening| text.starts_with(opening))
}
