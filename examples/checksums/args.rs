//! The command line.

use std::num::NonZeroU64;
use std::path::PathBuf;

/// Writes the SHA-256 of every regular file under DIR, in the format of sha256sum.
#[derive(clap::Parser)]
#[command(name = "checksums")]
pub struct Args {
    /// The folder to hash; symlinks and special files in it are skipped
    pub dir: PathBuf,
    /// Write the manifest to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// How many files to hash at once [default: one for each core, and at least 4]
    #[arg(long, value_name = "N")]
    pub workers: Option<usize>,
    /// Keep FILE up to date until Ctrl-C or SIGTERM
    #[arg(long, requires = "output")]
    pub watch: bool,
    /// The least pause before a watch reads all files again, to find changes that have no event
    #[arg(long, value_name = "SECONDS", default_value = "60", requires = "watch")]
    pub reread: NonZeroU64,
}
