//! Text that tenants write, and text that people read.

mod escape;
mod names;
mod words;

pub use self::escape::{excerpt, is_plain, printable, quoted, shell_word, url_encoded};
pub use self::names::{is_domain, is_key, is_kind, is_label_value, is_namespace_name, is_object_name, is_path_segment};
pub use self::words::{counted, sentence, some_of};

/// The first 8 bytes of the SHA-256, in hex. These are stored, so they must never change.
pub fn digest(text: &str) -> String {
    data_encoding::HEXLOWER.encode(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..8])
}
