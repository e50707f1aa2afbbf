//! What commands have worked out, kept on disk for later ones: the stored states and footprints of
//! `images`, and `large_files` unpacked.
//!
//! A file appears in its `folder` whole, by a rename, and is checked when it is read. So any file may be
//! lost or spoilt at any time, and that costs only the time to make it again.

mod folder;
mod images;
mod large_files;

pub use self::folder::user_caches;
pub use self::images::ImageCache;
pub use self::large_files::UnpackedFile;
