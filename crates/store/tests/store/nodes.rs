//! What only PostgreSQL has: several nodes, a connection that can break, and TLS.

use futures_util::future::join_all;
use secrecy::ExposeSecret;
use serde_json::json;
use toolgate_model::{Journal, Status};
use toolgate_store::{Options, Store};
use toolgate_testkit::Postgres;

use crate::definitions::assert_same;
use crate::support::*;

#[tokio::test]
async fn nodes_start_at_once_and_follow_each_other() {
    let Some(site) = Site::postgres() else { return };
    let nodes = join_all((0..4).map(|_| site.open())).await;
    let admins = join_all(nodes.iter().map(|node| node.ensure_admin(None))).await;
    let admins: Vec<_> = admins.into_iter().filter_map(Result::unwrap).collect();
    assert_eq!(admins.len(), 1);

    let tool = |index| json!({"name": format!("tool_{index}"), "webUrl": "/t", "headers": {"X-Key": "secret"}});
    join_all(nodes.iter().enumerate().map(|(index, node)| put_tool(node, tool(index)))).await;
    let key = nodes[0].authenticate(admins[0].expose_secret()).unwrap();
    nodes[1].editor(None).revoke_key(&key.id).await.unwrap();
    for node in &nodes {
        assert!(node.key(&key.id).is_none());
        assert_eq!(node.definitions().tools.len(), 4);
        assert_same(&node.definitions(), &nodes[1].definitions());
    }

    let runs: Vec<_> = (0..400).map(|index| run(json!({"customerId": format!("customer {}", index % 7)}))).collect();
    join_all(nodes.iter().zip(runs.chunks(100)).map(|(node, runs)| save_all(node, runs))).await;
    assert_eq!(usage(&nodes[0], json!({"groupBy": "customer"})).await.total.cost_usd, Some(4.0));
}

#[tokio::test]
async fn a_change_is_on_every_node_by_the_time_it_is_answered() {
    let Some(site) = Site::postgres() else { return };
    let nodes = [site.open().await, site.open().await];
    for round in 0..20 {
        let (maker, other) = (&nodes[round % 2], &nodes[1 - round % 2]);
        let (_, secret) = maker.editor(None).create_key(parse(json!({"name": "app"}))).await.unwrap();
        assert!(other.authenticate(secret.expose_secret()).is_ok());
        let edited = maker.editor(None).edit(move |definitions| {
            add_version(definitions, "faq", &format!("Version {round}."));
            Ok(())
        });
        edited.await.unwrap();
        assert_eq!(other.definitions().flows["faq"].versions.len(), round + 1);
    }
}

#[tokio::test]
async fn only_a_dead_nodes_runs_are_interrupted() {
    let Some(site) = Site::postgres() else { return };
    let [living, dying] = [site.open().await, site.open().await];
    let [kept, orphan] = [(); 2].map(|()| run(json!({"status": "Pending"})));
    living.save(&kept).await.unwrap();
    dying.save(&orphan).await.unwrap();
    // Dropped without being closed, it leaves its lease behind.
    drop(dying);
    let newcomer = site.open().await;
    assert_eq!(status(&newcomer, &orphan).await, Some(Status::Pending));

    // Every lease runs out, as in a long outage. The living renew theirs.
    site.sql("UPDATE nodes SET expires = 0");
    until("the orphan is interrupted", async || status(&living, &orphan).await == Some(Status::Interrupted)).await;
    assert_eq!(status(&newcomer, &kept).await, Some(Status::Pending));
    assert_eq!(usage(&living, json!({})).await.total.runs, 1);
}

#[tokio::test]
async fn a_node_keeps_its_lease_while_all_its_other_work_is_stuck() {
    let Some(site) = Site::postgres() else { return };
    let store = site.open().await;
    // Every connection that the pool has will wait for a lock, and it can open no more.
    let allow = |new: bool| format!("UPDATE pg_database SET datallowconn = {new} WHERE datname = current_database()");
    let jam = format!(
        "BEGIN; {}; COMMIT; BEGIN; LOCK TABLE documents, runs;
         DO $$ DECLARE wanted BIGINT := (SELECT expires + 3 FROM nodes); BEGIN
             FOR attempt IN 1..400 LOOP
                 IF (SELECT expires FROM nodes) >= wanted THEN RETURN; END IF;
                 PERFORM pg_sleep(0.05);
             END LOOP;
             RAISE 'the lease was not renewed';
         END $$; {}; COMMIT",
        allow(false),
        allow(true),
    );
    let jammed = tokio::task::spawn_blocking(move || site.sql(&jam));
    let caller = || {
        until("the jam is over", async || {
            _ = store.run("run_0").await;
            jammed.is_finished()
        })
    };
    join_all((0..12).map(|_| caller())).await;
    jammed.await.unwrap();
    until("the store is ready", async || store.is_ready()).await;
}

#[tokio::test]
async fn a_node_that_cannot_renew_its_lease_takes_no_runs() {
    let Some(site) = Site::postgres() else { return };
    let store = site.open().await;
    site.sql("ALTER TABLE nodes ADD CONSTRAINT frozen CHECK (expires = 0) NOT VALID");
    until("the node notices", async || !store.is_ready()).await;
    site.sql("ALTER TABLE nodes DROP CONSTRAINT frozen");
    until("the store is ready", async || store.is_ready()).await;
}

#[tokio::test]
async fn service_resumes_when_the_server_is_back() {
    let Some(mut server) = Postgres::start() else { return };
    let site = Site::on(&server);
    let store = site.open().await;
    let ended = run(json!({}));
    store.save(&in_state(&ended, Status::Pending)).await.unwrap();

    server.stop();
    until("an idle node notices", async || !store.is_ready()).await;
    for error in [store.save(&ended).await.unwrap_err(), store.run(&ended.id).await.unwrap_err()] {
        assert!(
            error.code == 503 && error.retry_after.is_some() && !error.message.contains(Postgres::PASSWORD),
            "{error}"
        );
    }

    server.restart();
    until("the store is ready", async || store.is_ready()).await;
    assert_eq!(status(&store, &ended).await, Some(Status::Succeeded));
}

#[tokio::test]
async fn sslmode_is_honoured() {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let Some(server) = Postgres::start_with_tls(&own.cert.pem(), &own.signing_key.serialize_pem()) else { return };
    let site = Site::on(&server);
    let [own, other] = [("own", own), ("other", other)].map(|(name, made)| {
        let path = site.directory.path().join(name);
        std::fs::write(&path, made.cert.pem()).unwrap();
        path.display().to_string()
    });
    let url = site.url.clone().unwrap();
    let by_name = url.replace("127.0.0.1", "localhost");
    let cases = [
        (url.clone(), Some("t")),
        (format!("{url}?sslmode=disable"), Some("f")),
        (format!("{url}?sslmode=require"), Some("t")),
        (format!("{url}?sslmode=require&sslrootcert={other}"), None),
        (format!("{url}?sslmode=verify-ca&sslrootcert={own}"), Some("t")),
        (format!("{url}?sslmode=verify-full&sslrootcert={own}"), None),
        (format!("{by_name}?sslmode=verify-full&hostaddr=127.0.0.1&sslrootcert={own}"), Some("t")),
        (format!("{by_name}?sslmode=verify-full&hostaddr=127.0.0.1"), None),
        (format!("{}?sslmode=require", Site::postgres().unwrap().url.unwrap()), None),
    ];
    for (index, (case, encrypted)) in cases.into_iter().enumerate() {
        let named = format!("{case}{}application_name=case_{index}", if case.contains('?') { '&' } else { '?' });
        let store = Store::open(Options { database_url: Some(named.into()), ..site.options() }).await;
        let sql = format!(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'case_{index}'"
        );
        assert_eq!(store.is_ok().then(|| server.sql(&url, &sql)).as_deref(), encrypted, "{case}: {:?}", store.err());
    }
}
