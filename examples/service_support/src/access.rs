//! Keeps who may read and write a file, when a new file replaces it.

use std::fs::File;
use std::io;

/// Gives `new` the owner, group and permissions of `old`, and on Linux its access control list.
///
/// Only root can give a file away, so for other users `new` stays their own. If the group cannot be
/// kept, and that would change anybody's rights, it is an error.
#[cfg(unix)]
pub fn copy_access(old: &File, new: &File) -> io::Result<()> {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let (wanted, found) = (old.metadata()?, new.metadata()?);
    // Like a write in place, this drops set-user-ID and set-group-ID.
    let mode = wanted.mode() & 0o777;
    if found.gid() != wanted.gid() {
        let group_has_own_rights = (mode >> 3) & 0o7 != mode & 0o7;
        match fchown(new, None, Some(wanted.gid())) {
            Err(error) if group_has_own_rights => {
                let message = format!("cannot keep its group {}: {error}", wanted.gid());
                return Err(io::Error::new(error.kind(), message));
            }
            _ => {}
        }
    }
    #[cfg(target_os = "linux")]
    copy_acl(old, new)?;
    // Some file systems have one mode for all files, and refuse any call to change it.
    if new.metadata()?.mode() & 0o777 != mode {
        new.set_permissions(Permissions::from_mode(mode))?;
    }
    if found.uid() != wanted.uid() {
        let _only_root_may = fchown(new, Some(wanted.uid()), None);
    }
    Ok(())
}

/// Gives `new` the permissions of `old`.
#[cfg(not(unix))]
pub fn copy_access(old: &File, new: &File) -> io::Result<()> {
    new.set_permissions(old.metadata()?.permissions())
}

/// With a list, the mode shows the most that any entry allows in place of the group's rights. So a
/// copy of the mode alone would give those rights to the group.
#[cfg(target_os = "linux")]
fn copy_acl(old: &File, new: &File) -> rustix::io::Result<()> {
    use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    const ACL: &str = "system.posix_acl_access";
    /// The kernel's limit for an extended attribute.
    const LONGEST: usize = 64 << 10;

    let read = |file| {
        let mut list = vec![0; LONGEST];
        match fgetxattr(file, ACL, &mut list[..]) {
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
            len => len.map(|len| Some(list[..len].to_vec())),
        }
    };
    match (read(old)?, read(new)?) {
        (Some(list), _) => fsetxattr(new, ACL, &list, XattrFlags::empty()),
        // It came from the folder's default list.
        (None, Some(_)) => fremovexattr(new, ACL),
        (None, None) => Ok(()),
    }
}
