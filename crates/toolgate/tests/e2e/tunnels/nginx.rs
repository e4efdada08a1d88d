//! A laptop that the gateway has no route to, behind nginx with its default limits and buffering.
//!
//! The laptop is a network namespace with only its own loopback. Its one way out is a socket file.

use std::path::Path;

use super::*;

const NGINX: &str = "/usr/sbin/nginx";

fn configure(directory: &Path, name: &str, servers: &str) -> String {
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|of| format!("{of}_temp_path {name}-{of};"));
    let process = format!("daemon off; master_process off; user root; pid {name}.pid; events {{}}");
    fs::write(directory.join(name), format!("{process} http {{ access_log off; {} {servers} }}", temporary.concat()))
        .unwrap();
    format!("{NGINX} -e stderr -p {} -c {name}", directory.display())
}

#[tokio::test]
async fn calls_reach_an_app_in_another_network() {
    let has_namespaces =
        Command::new("unshare").args(["-rn", "ip", "link"]).output().is_ok_and(|it| it.status.success());
    if !has_namespaces || !Path::new(NGINX).exists() {
        _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: it needs nginx, ip and network namespaces\n");
        return;
    }
    let node = gateway().start().await;
    define(&node).await;
    let (directory, socket) = (node.dir(), node.dir().join("socket"));
    let (root, way_out) = (directory.display(), format!("unix:{}", socket.display()));
    // Larger than the 1 MiB that nginx accepts in one request.
    let table: String = (0..200_000).map(|row| format!("{row},x\n")).collect();
    let picture = [&include_bytes!("../../../../../docs/images/console.png")[..], table.as_bytes()].concat();
    fs::write(directory.join("lookup"), &picture).unwrap();

    let front = format!("server {{ listen {way_out}; location / {{ proxy_pass {}; }} }}", node.origin());
    let _front =
        Process::start(Command::new("sh").args(["-c", &format!("exec {}", configure(directory, "front", &front))]));
    let laptop = format!(
        "server {{ listen 127.0.0.1:8080; location / {{ proxy_pass http://{way_out}:; }} }}
         server {{ listen 127.0.0.1:3000; root {root}; default_type image/png;
                   location /refund {{ default_type text/plain; return 200 'Refunded in $http_x_shuttle_run_id'; }} }}"
    );
    let script = format!(
        "ip link set lo up; {} & exec {BINARY} listen --name ada --to 127.0.0.1:3000 --url http://127.0.0.1:8080 --key {ADMIN_KEY}",
        configure(directory, "laptop", &laptop)
    );
    // With a process namespace too, so that its nginx dies with it.
    let laptop = Process::start(Command::new("unshare").args(["-rnp", "--kill-child", "sh", "-ec", &script]));
    laptop.says("tunnel://ada").await;

    let refund = run(&node.origin(), "refund").await.ok();
    assert_eq!(refund["toolCalls"][0]["result"], format!("Refunded in {}", refund["id"].as_str().unwrap()));
    let lookup = run(&node.origin(), "lookup").await.ok();
    let file = list(&lookup["messages"]).iter().find_map(|message| message["result"].get("documents")).unwrap();
    let sent = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &picture);
    assert!(file[0]["source"]["data"] == sent, "{}", lookup["toolCalls"]);
}
