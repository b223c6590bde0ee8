//! A temporary folder to run the example in, and a handle on the running program.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::LazyLock;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, WaitOptions, geteuid, kill_process, waitpid};
use tempfile::{NamedTempFile, TempDir};

pub const WATCH: &str = "dir --output dir/SUMS --watch";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| crate::example::example("checksums"));

/// Holds the folder `dir`. Paths, and the program's working folder, start from the sandbox.
pub struct Sandbox(TempDir);

impl Sandbox {
    /// Makes each file in `dir`, holding its own name.
    pub fn with(files: &[&str]) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("dir")).unwrap();
        for name in files {
            sandbox.write(format!("dir/{name}"), name);
        }
        sandbox
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        let path = self.path(path);
        let removed = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        removed.unwrap();
    }

    pub fn symlink(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn fifo(&self, path: &str) {
        mkfifoat(CWD, self.path(path), Mode::RUSR | Mode::WUSR).unwrap();
    }

    pub fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    /// Makes a sparse file that keeps a worker busy until it is written over.
    pub fn huge(&self, path: &str) {
        let file = File::create(self.path(path)).unwrap();
        file.set_len(1 << 40).unwrap();
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs a script that must succeed, and returns its output.
    pub fn shell(&self, script: &str) -> Vec<u8> {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).env("CHECKSUMS", &*PROGRAM);
        let output = shell.current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        output.stdout
    }

    /// The manifest of `dir` according to find, sort and sha256sum, less SUMS and its drafts.
    pub fn truth(&self) -> String {
        let list = r"find . ! -name SUMS ! -name '.checksums-*' -type f -printf '%P\0'";
        text(&self.shell(&format!("cd dir && {list} | LC_ALL=C sort -z | xargs -0r sha256sum --")))
    }

    pub fn command(&self, args: &str) -> Command {
        self.command_for(&PROGRAM, args)
    }

    /// A command for which permissions count, even if the tests run as root.
    pub fn unprivileged(&self, args: &str) -> Command {
        if !geteuid().is_root() {
            return self.command(args);
        }
        const NOBODY: u32 = 65534;
        // The build folder may be closed to other users.
        self.shell(&format!(r#"cp "$CHECKSUMS" . && chown -R {NOBODY} ."#));
        let mut command = self.command_for(&self.path("checksums"), args);
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    fn command_for(&self, program: &Path, args: &str) -> Command {
        let mut command = Command::new(program);
        command.args(args.split(' ')).env_remove("RUST_LOG");
        command.current_dir(self.0.path());
        command
    }

    pub fn start(&self, args: &str) -> Running {
        Running::start(&mut self.command(args))
    }

    pub fn run(&self, args: &str) -> Output {
        self.start(args).wait()
    }

    /// Starts a watch, and waits for its first manifest.
    pub fn watch(&self) -> Running {
        let running = self.start(WATCH);
        self.becomes_true();
        running
    }

    #[track_caller]
    pub fn becomes_true(&self) {
        let truth = self.truth();
        eventually(&format!("dir/SUMS is:\n{truth}"), || {
            fs::read(self.path("dir/SUMS")).is_ok_and(|sums| text(&sums) == truth)
        });
    }
}

/// The program, which is killed if a test fails before it ends.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, |command| command)
    }

    /// Lets `redirect` send a stream somewhere other than the capture.
    pub fn start_with(
        command: &mut Command,
        redirect: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap());
        command.stderr(stderr.reopen().unwrap());
        let child = redirect(command).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    pub fn stderr(&self) -> String {
        text(&fs::read(&self.stderr).unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Makes changes that the program cannot see until they are all made.
    pub fn while_frozen(&self, change: impl FnOnce()) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
        change();
        self.signal(Signal::CONT);
    }

    /// Waits until a huge file is being hashed, and returns its path from the sandbox.
    pub fn hashing(&self) -> String {
        crate::process::eventually("a huge file is open", || self.open_huge_file())
    }

    /// Like `hashing`, but returns `None` if the program ends first.
    pub fn hashing_or_end(&mut self) -> Option<String> {
        crate::process::eventually("a huge file is open, or the end", || {
            if self.has_ended() { Some(None) } else { self.open_huge_file().map(Some) }
        })
    }

    fn open_huge_file(&self) -> Option<String> {
        let open_files = fs::read_dir(format!("/proc/{}/fd", self.child.id())).ok()?;
        let huge = open_files
            .flatten()
            .filter_map(|fd| fd.path().read_link().ok())
            .find(|file| file.metadata().is_ok_and(|file| file.len() == 1 << 40))?;
        Some(format!("dir/{}", huge.file_name()?.to_string_lossy()))
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Output {
        eventually("the program ends", || self.has_ended());
        Output {
            status: self.child.wait().unwrap(),
            stdout: fs::read(&self.stdout).unwrap(),
            stderr: fs::read(&self.stderr).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    crate::process::eventually(what, || holds().then_some(()));
}

/// Asserts the exit status, and returns standard output.
#[track_caller]
pub fn exited(code: i32, output: &Output) -> String {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    text(&output.stdout)
}

/// Asserts that the program failed with one line, which contains each of `words`.
#[track_caller]
pub fn refused(output: &Output, words: &[&str]) {
    assert_eq!(exited(1, output), "");
    let error = text(&output.stderr);
    assert_eq!(error.lines().count(), 1, "{error}");
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

/// The names in a manifest that needs no escapes.
pub fn names(manifest: &str) -> Vec<&str> {
    manifest.lines().map(|line| &line[66..]).collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
