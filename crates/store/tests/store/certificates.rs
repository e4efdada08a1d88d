//! Certificates that `openssl` made as PostgreSQL's manual says. The store must accept exactly those that `psql` accepts.

use std::path::Path;
use std::process::Command;

use toolgate_store::{Options, Store};
use toolgate_testkit::Postgres;

use crate::support::Site;

const RECIPES: &str = r#"
    new() { name=$1 subject=$2; shift 2; openssl req -new -nodes -keyout $name.key -subj /CN=$subject "$@"; }
    curve='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1'
    printf 'basicConstraints=critical,CA:TRUE\n' > authority.cnf
    issue() { name=$1 by=$2; shift 2; openssl x509 -req -in $name.csr -CA $by.crt -CAkey $by.key -out $name.crt "$@"; }

    new own localhost -x509 $curve -out own.crt
    new root root -x509 $curve -out root.crt
    new impostor root -x509 $curve -out impostor.crt
    new middle middle $curve -out middle.csr && issue middle root -extfile authority.cnf
    new chained localhost -out chained.csr && issue chained middle && cat middle.crt >> chained.crt
    new plain 127.0.0.1 $curve -out plain.csr && issue plain root
    new grandchild localhost $curve -out grandchild.csr && issue grandchild plain && cat plain.crt >> grandchild.crt
    new expired localhost $curve -out expired.csr && issue expired root -days -1
"#;

#[tokio::test]
async fn each_sslmode_accepts_what_psql_accepts() {
    let made = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", RECIPES]).current_dir(&made).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let read = |name: String| std::fs::read_to_string(made.path().join(name)).unwrap();

    let Some(mut server) = Postgres::start() else { return };
    let site = Site::on(&server);
    let mut accepted = 0;
    for (name, root, protocol) in [
        ("own", "own", "TLSv1.3"),
        ("chained", "root", "TLSv1.2"),
        ("plain", "root", "TLSv1.3"),
        ("grandchild", "root", "TLSv1.3"),
        ("expired", "root", "TLSv1.2"),
    ] {
        server.restart_with_tls(&read(format!("{name}.crt")), &read(format!("{name}.key")), protocol);
        for (host, mode, root) in [
            ("127.0.0.1", "prefer", None),
            ("127.0.0.1", "require", None),
            ("127.0.0.1", "verify-ca", Some(root)),
            ("127.0.0.1", "verify-ca", Some("impostor")),
            ("127.0.0.1", "verify-full", Some(root)),
            ("localhost", "verify-full", Some(root)),
        ] {
            let url = site.url.as_ref().unwrap().replace("127.0.0.1", host);
            let url = format!("{url}?hostaddr=127.0.0.1&sslmode={mode}{}", root_parameter(made.path(), root));
            let store = Store::open(Options { database_url: Some(url.clone().into()), ..site.options() }).await;
            assert_eq!(store.is_ok(), server.accepts(&url), "{name} at {host}, {mode}, {root:?}: {:?}", store.err());
            if let Ok(store) = store {
                accepted += 1;
                store.close().await;
            }
        }
    }
    assert_eq!(accepted, 16);
}

fn root_parameter(folder: &Path, root: Option<&str>) -> String {
    root.map(|root| format!("&sslrootcert={}/{root}.crt", folder.display())).unwrap_or_default()
}
