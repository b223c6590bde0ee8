//! Relays that are killed, frozen or cut off.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use postgres::{Client, NoTls};
use rustix::process::Signal;
use test_support::process::eventually;

use crate::proxy::Proxy;
use crate::relay::{self, LONG_LEASE, SHORT_LEASE};
use crate::server::{Database, two_databases};

/// Makes the target count its updates, and keep each that puts a lower number in a body.
const RECORD_STEPS_BACK: &str = "
    create sequence updates;
    create table steps_back (id bigint);
    create function record() returns trigger language plpgsql as $$ begin
        perform nextval('updates');
        if new.body::bigint < old.body::bigint then insert into steps_back values (new.id); end if;
        return new;
    end $$;
    create trigger record before update on documents for each row execute function record();";

/// Makes the source see the leases as run out, while their holder still trusts them.
const EXPIRE: &str = "update document_relay.relays set expires = now()";

/// Updates, deletes and inserts rows while anyone else holds `go_on`. Bodies are rising numbers.
fn keep_changing(source: Database, go_on: &Arc<()>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut client = None;
    for version in (1..).take_while(|_| Arc::strong_count(go_on) > 1) {
        let [a, b, c] = [(); 3].map(|()| random.i64(-50_000..50_000));
        let changes = format!(
            "update documents set body = {version} where id between {a} and {a} + 50 or id = 0;
             delete from documents where id between {b} and {b} + 5;
             insert into documents select n, {version} from generate_series({c}, {c} + 20) n
                 on conflict do nothing"
        );
        // It fails while the server restarts.
        client = client.or_else(|| Client::connect(&source.url(), NoTls).ok());
        client.take_if(|client| client.batch_execute(&changes).is_err());
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_relays_agree_after_a_kill_a_freeze_and_a_restart_under_constant_change() {
    let (mut server, source, target) = two_databases();
    source.run("insert into documents select n, 0 from generate_series(-50000, 49999) n");
    target.run(RECORD_STEPS_BACK);
    let more_updates = || {
        let so_far: i64 = target.value("select last_value from updates");
        target.wait_until(&format!("(select last_value from updates) > {so_far} + 1000"));
    };
    let go_on = Arc::new(());
    let writer = thread::spawn({
        let go_on = go_on.clone();
        move || keep_changing(source, &go_on)
    });

    let [killed, frozen, steady] = [(); 3].map(|()| relay::start(source, target, SHORT_LEASE));
    source.wait_for_shares("6,5,5");
    killed.signal(Signal::KILL);
    source.wait_for_shares("8,8");
    more_updates();
    frozen.signal(Signal::STOP);
    source.wait_for_shares("16");
    more_updates();
    frozen.signal(Signal::CONT);
    source.wait_for_shares("8,8");
    more_updates();
    server.stop();
    server.start();
    more_updates();

    drop(go_on);
    writer.join().unwrap();
    target.wait_to_equal(source);
    assert_eq!(target.value::<i64>("select count(*) from steps_back"), 0);
    relay::stop(frozen);
    relay::stop(steady);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_fence_keeps_out_an_old_value_from_a_relay_that_trusts_its_lease() {
    let (_server, source, target) = two_databases();
    source.run("insert into documents values (1, '1')");
    target.run(RECORD_STEPS_BACK);
    let (proxy, target_by_proxy) = Proxy::before(target);
    let late = relay::start(source, target_by_proxy, LONG_LEASE);
    target.wait_to_equal(source);
    target.wait_until("(select count(*) from document_relay.fences) = 16");

    // It stops renewing, and so cannot learn of the takeover. Then it reads 2, and stops there.
    proxy.hold("document_relay.identity");
    proxy.wait_until_holding(1);
    proxy.hold("START TRANSACTION");
    source.run("update documents set body = '2'");
    proxy.wait_until_holding(2);

    source.run("update documents set body = '3'");
    source.run(EXPIRE);
    let _next = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    proxy.release("START TRANSACTION");
    late.line_after("dropped a batch, as the target has a newer fence");
    assert_eq!(target.value::<i64>("select count(*) from steps_back"), 0);

    // It still polls the other shards, but must not take their changes from the new holder.
    source.run("insert into documents select n, '4' from generate_series(2, 100) n");
    target.wait_to_equal(source);
    assert_eq!(relay::stop(late).matches("dropped a batch").count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_a_frozen_relay_left_open_is_ended() {
    let (_server, source, target) = two_databases();
    source.run("insert into documents values (1, '1')");
    target.run(RECORD_STEPS_BACK);
    let (proxy, target_by_proxy) = Proxy::before(target);
    let frozen = relay::start(source, target_by_proxy, LONG_LEASE);
    target.wait_to_equal(source);

    proxy.hold("COMMIT");
    source.run("update documents set body = '2'");
    proxy.wait_until_holding(1);
    frozen.signal(Signal::STOP);
    source.run("update documents set body = '3'");
    source.run(EXPIRE);
    let next = relay::start(source, target, LONG_LEASE);
    next.line_after("ending a transaction that its last holder left open");
    target.wait_to_equal(source);

    proxy.release("COMMIT");
    frozen.signal(Signal::CONT);
    source.wait_for_shares("8,8");
    source.run("update documents set body = '4'");
    target.wait_to_equal(source);
    assert_eq!(target.value::<i64>("select count(*) from steps_back"), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relay_that_is_cut_off_from_either_database_lets_go_and_later_rejoins() {
    let (_server, source, target) = two_databases();
    source.run("insert into documents select n, 'a' from generate_series(1, 100) n");
    let (before_source, source_by_proxy) = Proxy::before(source);
    let (before_target, target_by_proxy) = Proxy::before(target);
    let cut_off = relay::start(source_by_proxy, target_by_proxy, SHORT_LEASE);
    let _other = relay::start(source, target, LONG_LEASE);
    let holds_shards = || {
        let output = cut_off.output();
        output.lines().rfind(|line| line.contains("shard(s)")).is_some_and(|l| !l.ends_with("[]"))
    };

    for proxy in [&before_source, &before_target] {
        source.wait_for_shares("8,8");
        eventually("it to hold shards", || holds_shards().then_some(()));
        proxy.hold("");
        source.run("update documents set body = body || 'a'");
        eventually("it to let go", || (!holds_shards()).then_some(()));
        source.wait_for_shares("16");
        target.wait_to_equal(source);
        proxy.release("");
    }

    // Calls that hang do not keep it from stopping.
    source.wait_for_shares("8,8");
    before_source.hold("");
    before_source.wait_until_holding(2);
    assert!(relay::stop(cut_off).contains("the leases are left to run out"));
}
