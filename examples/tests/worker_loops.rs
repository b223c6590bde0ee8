//! Runs the lessons, and reads what they print and log.

use std::process::Command;

use test_support::example;

struct Transcript {
    printed: String,
    logged: String,
}

impl Transcript {
    fn of(name: &str) -> Self {
        Self::exiting_with(0, name)
    }

    fn exiting_with(status: i32, name: &str) -> Self {
        let mut command = Command::new(example::example(name));
        let output = command.env_remove("RUST_LOG").output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        Self {
            printed: String::from_utf8(output.stdout).unwrap(),
            logged: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts that each line was printed once, in any order.
    #[track_caller]
    fn prints(&self, lines: &[&str]) {
        for line in lines {
            let times = self.printed.lines().filter(|printed| printed == line);
            assert_eq!(times.count(), 1, "{line:?} in:\n{}", self.printed);
        }
    }

    /// Asserts how many lines of the log contain all of `words`.
    #[track_caller]
    fn logs(&self, times: usize, words: &[&str]) {
        let lines = self.logged.lines();
        let found = lines.filter(|line| words.iter().all(|word| line.contains(word)));
        assert_eq!(found.count(), times, "{words:?} in:\n{}", self.logged);
    }
}

#[test]
fn hello_merges_retries_and_reports() {
    let run = Transcript::of("hello");
    run.prints(&["hello, Ada", "Grace is busy", "hello, Grace"]);
    assert!(run.printed.ends_with("2 greeted, 1 merged, 1 retried, 0 left\n"), "{}", run.printed);
    assert_eq!(run.printed.lines().count(), 4, "{}", run.printed);
}

#[test]
fn take_loop_gives_each_verdict_and_ends() {
    assert_eq!(
        Transcript::of("take_loop").printed,
        "a.txt: sent\n\
         b.txt: timed out, will retry\n\
         c.exe: refused\n\
         b.txt: sent\n\
         2 sent, 1 given up\n"
    );
}

#[test]
fn key_function_skips_refuses_retries_and_gives_up() {
    let run = Transcript::of("key_function");
    run.prints(&[
        "propagated Deployment shop/web after 0 retries",
        "propagated Service shop/web after 0 retries",
        "propagated StatefulSet shop/database after 2 retries",
        r#"skipped {"kind":"Deployment","name":"dns","namespace":"kube-system"}"#,
        r#"refused {"kind":"Deployment","namespace":"shop"}"#,
        "gave up legacy: the cluster rejects it",
        "3 propagated, 17 retries, 1 given up; the queue is closed",
    ]);
    run.logs(1, &["WARN", "propagate", "an object has no name"]);
    run.logs(15, &["WARN", "legacy", "the cluster rejects it"]);
    run.logs(1, &["ERROR", "legacy", "retries=15"]);
}

#[test]
fn single_worker_retries_without_limit_and_drains_in_order() {
    let run = Transcript::of("single_worker");
    run.prints(&[
        "synced Ingress shop/storefront after 20 retries",
        "synced Secret shop/certificate after 1 retries",
    ]);
    assert!(run.printed.starts_with("refused a Pod: the key function failed"), "{}", run.printed);
    run.logs(1, &["WARN", "unknown type of object"]);
    let drain = "synced Ingress blog/posts after 0 retries\n\
                 synced Ingress blog/comments after 0 retries\n\
                 synced Ingress blog/images after 0 retries\n\
                 shut down with 5 synced and 0 left\n";
    assert!(run.printed.ends_with(drain), "{}", run.printed);
    run.logs(20, &["WARN", "storefront", "a write conflicted"]);
    run.logs(1, &["WARN", "certificate", "it is not issued yet"]);
}

#[test]
fn wait_for_cache_holds_workers_back_and_fails_if_stopped_first() {
    let printed = Transcript::of("wait_for_cache").printed;
    let scenes: Vec<Vec<&str>> =
        printed.split_terminator("\n\n").map(|s| s.lines().collect()).collect();
    let [unlimited, limited, stopped] = &scenes[..] else {
        panic!("{printed}");
    };
    let filling = "filling the cache, with 2 keys waiting";
    let web = "scaled shop/web to 3 after 0 retries";
    let reports = "scaled batch/reports to 1 after 20 retries";

    assert_eq!(unlimited[1], filling);
    assert!(unlimited.contains(&web) && unlimited.contains(&reports), "{printed}");
    assert_eq!(unlimited[4], "stopped, having given up 0");
    assert_eq!(limited[1..], [filling, web, "stopped, having given up 1"]);
    assert!(stopped[1].starts_with("failed (NotReady)"), "{printed}");
    assert!(stopped[1].contains("deployment cache"), "{printed}");
}

#[test]
fn routines_and_metrics_awaits_cancels_and_counts() {
    let run = Transcript::of("routines_and_metrics");
    run.prints(&[
        "applied require-labels in every namespace",
        "applied contended in shop",
        "fetched https://example.com/rules",
        "shop/deleted is gone, so there is nothing to do",
        "gave up shop/garbled after 0 retries: invalid data",
        "kept scan-everything: the run was stopped",
        "the watcher has ended",
        "the operator has ended",
        "policies: 8 runs, 1 given up, 1 unfinished, requeues by retry count {0: 1, 1: 1}",
    ]);
    run.logs(1, &["DEBUG", "require-labels", "queue=policies", "worker=", "key=", "duration="]);
    run.prints(&[r#"workqueue_work_duration_seconds_count{name="policies"} 8"#]);
    run.logs(1, &["ERROR"]);
}

#[test]
fn editor_favours_the_visible_file_restarts_on_an_edit_and_answers_afresh() {
    assert_eq!(
        Transcript::of("editor").printed,
        "loaded 3 files\n\
         story.md: analysed\n\
         notes.md: analysed\n\
         todo.md: analysed\n\
         story.md: out of date, starting again\n\
         story.md: analysed\n\
         story.md has 5 words\n\
         4 analysed, 1 interrupted\n"
    );
}

#[test]
fn poller_polls_every_device_again_after_each_outage() {
    let printed = Transcript::of("poller").printed;
    let rounds = "at the start, all 60 devices were polled\n\
                  after the south gateway was down, all 60 devices were polled\n\
                  after the store was down, all 60 devices were polled\n\
                  0 given up, ";
    assert!(printed.starts_with(rounds) && !printed.contains(" 0 retried"), "{printed}");
}

#[test]
fn exporter_keeps_a_noisy_tenant_and_a_bad_row_from_hurting_the_others() {
    let run = Transcript::of("exporter");
    let quiet = [1, 2, 3, 4, 6, 7, 8].map(|n| format!("quiet-{n} stored 32 row(s)"));
    run.prints(&quiet.each_ref().map(String::as_str));
    let rows_by_call = |start| -> Vec<u32> {
        let rests = run.printed.lines().filter_map(|line| line.strip_prefix(start));
        rests.map(|rest| rest.trim_end_matches(" row(s)").parse().unwrap()).collect()
    };
    assert_eq!(rows_by_call("quiet-5 rejected "), [32, 16, 8, 4, 2, 1]);
    assert_eq!(rows_by_call("quiet-5 stored "), [8, 4, 1, 2, 16]);

    let noisy: u32 = rows_by_call("noisy stored ").iter().sum();
    assert!(noisy < 3200, "{}", run.printed);
    run.prints(&[
        r#"gave up row 13 of quiet-5, "thirteen": 400 Bad Request"#,
        &format!("{} stored, {} refused, 1 given up", noisy + 8 * 32 - 1, 3200 - noisy),
    ]);
    run.logs(1, &["ERROR", "quiet-5", "13"]);
    run.logs(0, &["thirteen"]);
}

#[test]
fn uploader_prints_each_result_and_fails_naming_the_files_that_failed() {
    let run = Transcript::exiting_with(1, "uploader");
    assert_eq!(
        run.printed,
        "a.jpg: https://files.example/a.jpg\n\
         b.jpg: https://files.example/b.jpg\n\
         c.jpg: https://files.example/c.jpg\n\
         holiday.mov: it is too large\n\
         notes.txt: https://files.example/notes.txt\n\
         song.mp3: cannot upload it: timed out\n"
    );
    (1..=6).for_each(|ended| run.logs(1, &[&format!("{ended} of 6")]));
    run.logs(1, &["Error: not uploaded: holiday.mov, song.mp3"]);
}
