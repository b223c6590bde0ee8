//! Who may read and write a file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::process::geteuid;

const ACL: &str = "system.posix_acl_access";

#[derive(Debug, PartialEq)]
pub struct Access {
    mode: String,
    owner: (u32, u32),
    acl: Vec<u8>,
}

impl Access {
    pub fn of(path: &Path) -> Self {
        let found = fs::metadata(path).unwrap();
        let mut acl = vec![0; 256];
        let len = getxattr(path, ACL, &mut acl[..]).unwrap_or(0);
        acl.truncate(len);
        Self { mode: format!("{:o}", found.mode()), owner: (found.uid(), found.gid()), acl }
    }
}

/// Ways to give a file an access that a new file in its place would not have.
pub const UNUSUAL: [fn(&Path); 4] = [
    |file| set(file, 0o664),
    |file| set(file, 0o640),
    |file| share(file, ACL),
    |file| {
        set(file, 0o660);
        share(file.parent().unwrap(), "system.posix_acl_default");
    },
];

/// Sets the mode. If the tests run as root, the file gets another owner and group too.
fn set(file: &Path, mode: u32) {
    fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
    if geteuid().is_root() {
        chown(file, Some(4001), Some(4002)).unwrap();
    }
}

/// Lets the owner and the user 4003 read and write, and nobody else.
fn share(path: &Path, attribute: &str) {
    const NO_ID: u32 = u32::MAX;
    // The owner, a named user, the group, the mask and the others: a tag, the rights and an id.
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, NO_ID), (2, 6, 4003), (4, 0, NO_ID), (16, 6, NO_ID), (32, 0, NO_ID)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    setxattr(path, attribute, &list, XattrFlags::empty()).unwrap();
}
