//! Certificates that the program `openssl` makes in a temporary folder.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::server::output_of;

/// The roots `root` and `other`, and signed by the first, `server` for 127.0.0.1 and `client` for
/// the role `client`. Each has a `.crt` and a `.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let signed = "-CA root.crt -CAkey root.key -addext basicConstraints=CA:false";
        let server = format!("{signed} -addext subjectAltName=IP:127.0.0.1");
        for (name, more) in [("root", ""), ("other", ""), ("server", &server), ("client", signed)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}
                 -keyout {name}.key -out {name}.crt {more}"
            );
            output_of(
                Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder),
            );
        }
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().to_owned()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }
}
