//! Opens tar, gzip and zip files in memory, within bounds.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder};
use rawzip::{CompressionMethod, ZipArchive};

/// The largest file, or member of an archive, that is searched.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// A gem is a tar of a gzip of a tar.
const MAX_DEPTH: usize = 4;
const TAR_MAGIC_AT: usize = 257;

/// Takes a member's name, which is empty for content that is no archive, and its bytes.
type Visit<'a> = &'a mut dyn FnMut(&str, &[u8]);

/// Visits `content`, or each file in it. Returns whether all of it was within the bounds.
pub fn visit_files(content: &[u8], visit: Visit<'_>) -> bool {
    let mut unpacker = Unpacker { visit, budget: MAX_UNPACKED_BYTES, is_whole: true };
    unpacker.open("", content, 0);
    unpacker.is_whole
}

struct Unpacker<'a> {
    visit: Visit<'a>,
    budget: u64,
    is_whole: bool,
}

impl Unpacker<'_> {
    /// What only looks like an archive is searched as it is.
    fn open(&mut self, name: &str, content: &[u8], depth: usize) {
        let opened = match content {
            _ if depth == MAX_DEPTH => None,
            [0x1f, 0x8b, ..] => self.member(name, MultiGzDecoder::new(content), depth),
            [b'P', b'K', 3, 4, ..] => self.zip(content, depth),
            _ if content.get(TAR_MAGIC_AT..).is_some_and(|it| it.starts_with(b"ustar")) => {
                self.tar(content, depth)
            }
            _ => None,
        };
        if opened.is_none() {
            (self.visit)(name, content);
        }
    }

    fn tar(&mut self, content: &[u8], depth: usize) -> Option<()> {
        for entry in tar::Archive::new(content).entries().ok()? {
            let entry = entry.ok()?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            self.member(&name, entry, depth)?;
        }
        Some(())
    }

    fn zip(&mut self, content: &[u8], depth: usize) -> Option<()> {
        let archive = ZipArchive::from_slice(content).ok()?;
        let mut entries = archive.entries();
        while let Some(entry) = entries.next_entry().ok()? {
            let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            let data = archive.get_entry(entry.wayfinder()).ok()?.data();
            match entry.compression_method() {
                CompressionMethod::DEFLATE => self.member(&name, DeflateDecoder::new(data), depth),
                _ => self.member(&name, data, depth),
            };
        }
        Some(())
    }

    fn member(&mut self, name: &str, content: impl Read, depth: usize) -> Option<()> {
        let (limit, mut bytes) = (self.budget.min(MAX_FILE_BYTES), Vec::new());
        let read = content.take(limit).read_to_end(&mut bytes);
        self.budget -= bytes.len() as u64;
        self.is_whole &= (bytes.len() as u64) < limit;
        self.open(name, &bytes, depth + 1);
        read.ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    fn tarball(name: &str, content: &[u8]) -> Vec<u8> {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, content).unwrap();
        let mut gzip = GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&tar.into_inner().unwrap()).unwrap();
        gzip.finish().unwrap()
    }

    fn files(content: &[u8]) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        visit_files(content, &mut |name, bytes| files.push((name.to_owned(), bytes.to_vec())));
        files
    }

    #[test]
    fn an_archive_in_an_archive_is_opened() {
        let nested = tarball("data.tar.gz", &tarball("lib/a.rb", b"text"));
        assert_eq!(files(&nested), [("lib/a.rb".to_owned(), b"text".to_vec())]);
    }

    #[test]
    fn a_broken_archive_is_searched_as_it_is() {
        let whole = tarball("a", b"text");
        for broken in (0..whole.len()).map(|end| &whole[..end]).chain([&b"PK\x03\x04 text"[..]]) {
            assert!(files(broken).contains(&(String::new(), broken.to_vec())));
        }
    }
}
