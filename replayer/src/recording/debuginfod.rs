//! Debug files and sources from the servers that `DEBUGINFOD_URLS` names.
//!
//! Debug files are kept where other debuggers keep theirs. An empty file there says that no server had
//! it, and for a while it is not asked for again.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use ttd_symbols::{BuildId, is_debug_file_for, path_on_disk};
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

const CONNECTION_TIME: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(90);
const DOWNLOAD_TIME: Duration = Duration::from_secs(30 * 60);
const MISS_KEPT: Duration = Duration::from_secs(10 * 60);
const LARGEST_DEBUG_FILE: u64 = 16 << 30;
const LARGEST_SOURCE: u64 = 64 << 20;
/// The longest that linkers make by themselves is 32 bytes.
const LONGEST_ID: usize = 64;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

struct Server {
    address: String,
    /// It is not waited for a second time.
    is_unreachable: AtomicBool,
}

static SERVERS: LazyLock<Vec<Server>> = LazyLock::new(|| {
    let addresses = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
    let addresses = addresses.split_whitespace().filter(|word| word.contains("://"));
    let server = |address: &str| Server {
        address: address.trim_end_matches('/').into(),
        is_unreachable: false.into(),
    };
    addresses.map(server).collect()
});

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    #[expect(
        deprecated,
        reason = "the other provider takes minutes to build, and debug info is public"
    )]
    let ciphers = Arc::new(rustls::crypto::ring::default_provider());
    let settings = Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(ciphers).build())
        .timeout_resolve(Some(CONNECTION_TIME))
        .timeout_connect(Some(CONNECTION_TIME))
        .timeout_recv_response(Some(ANSWER_TIME))
        .timeout_recv_body(Some(DOWNLOAD_TIME));
    settings.build().into()
});

pub fn is_on() -> bool {
    !SERVERS.is_empty()
}

/// The answer of each server that has it.
fn answers(id: &BuildId, what: &str) -> impl Iterator<Item = Body> {
    let servers =
        SERVERS.iter().filter(|it| id.0.len() <= LONGEST_ID && !it.is_unreachable.load(Relaxed));
    servers.filter_map(move |server| {
        log::info!("asking a debuginfod server about build {id}");
        match AGENT.get(format!("{}/buildid/{id}/{what}", server.address)).call() {
            Ok(response) => Some(response.into_body()),
            Err(ureq::Error::StatusCode(_)) => None,
            Err(error) => {
                log::warn!("a debuginfod server cannot be reached: {error}");
                server.is_unreachable.store(true, Relaxed);
                None
            }
        }
    })
}

pub fn debug_file(id: &BuildId) -> Option<PathBuf> {
    let given =
        || std::env::var_os("DEBUGINFOD_CACHE_PATH").filter(|it| !it.is_empty()).map(PathBuf::from);
    let usual = || Some(crate::cache::user_caches()?.join("debuginfod_client"));
    let folder = is_on().then(|| given().or_else(usual))??.join(id.to_string());
    let path = folder.join("debuginfo");
    let is_recent_miss = |file: fs::Metadata| {
        file.len() == 0
            && file.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age < MISS_KEPT))
    };
    if !is_debug_file_for(&path, id) && !path.metadata().is_ok_and(is_recent_miss) {
        download(id, &folder, &path)
            .unwrap_or_else(|error| log::warn!("no debug file was kept: {error}"));
    }
    is_debug_file_for(&path, id).then_some(path)
}

fn download(id: &BuildId, folder: &Path, path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for body in answers(id, "debuginfo") {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let copied =
            io::copy(&mut body.into_with_config().limit(LARGEST_DEBUG_FILE).reader(), &mut file);
        if copied.is_ok() && is_debug_file_for(file.path(), id) {
            return Ok(file.persist(path).map(drop)?);
        }
    }
    File::create(path).map(drop)
}

/// A source of that build, by the path in its line table.
pub fn source(id: &BuildId, path: &str) -> Option<Vec<u8>> {
    let path = path.starts_with('/').then(|| path_on_disk(path))?;
    let what = format!("source{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED));
    answers(id, &what)
        .find_map(|body| body.into_with_config().limit(LARGEST_SOURCE).read_to_vec().ok())
}
