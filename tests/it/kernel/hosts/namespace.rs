//! A network of the test's own: a namespace with loopback alone, which holds the addresses reserved
//! for documentation, with a name server, web servers, sshd and a proxy in it.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};

use crate::support::{EDWARD, Outcome, Scratch};

const SERVERS: &str = include_str!("../../../network_servers.py");

/// Runs in the namespaces. When its input closes it ends, and with it all that it started.
const SET_UP: &str = r#"
    cd "$1"
    ip link set lo up
    for range in 192.0.2.1/24 198.51.100.1/24 2001:db8::1/128 2001:db8::3/128; do ip address add $range dev lo; done
    printf 'nameserver 192.0.2.1\nsearch corp.test\n' > resolv.conf
    printf '127.0.0.1 localhost\n192.0.2.200 file.test\n198.51.100.2 other.test\n' > hosts
    printf 'passwd: files\ngroup: files\nhosts: files dns\n' > nsswitch.conf
    for file in resolv.conf hosts nsswitch.conf; do mount --bind $file /etc/$file; done
    names=$(printf 'DNS:%s.test,' good www.good six large both bad file other)DNS:db
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext "subjectAltName=$names" -keyout key.pem -out cert.pem
    printf 'Port 3128\nListen 192.0.2.102\nLogLevel Critical\n' > tinyproxy.conf
    tinyproxy -c tinyproxy.conf
    : > reached
    exec python3 servers.py "$PWD"
"#;

pub struct Network {
    pub scratch: Scratch,
    servers: Child,
}

impl Network {
    pub fn start() -> Self {
        let scratch = Scratch::new();
        let folder = scratch.root.join("network");
        scratch.write(folder.join("servers.py"), SERVERS);
        let mut unshare = Command::new("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        unshare
            .args(["--net", "--mount", "--pid", "--kill-child", "sh", "-ec", SET_UP, "sh"])
            .arg(&folder);
        unshare.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        let log = std::fs::File::create(folder.join("log")).unwrap();
        let mut servers =
            unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(servers.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "{}", scratch.read(folder.join("log")));
        Self { scratch, servers }
    }

    /// As [`Scratch::command`], in the network.
    pub fn command(&self, program: &str) -> Command {
        let model = self.scratch.command(program);
        let mut nsenter = Command::new("nsenter");
        nsenter.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
            nsenter.env(name, self.scratch.root.join("network/cert.pem"));
        }
        nsenter.args(["--net", "--mount", "--target", &self.servers.id().to_string()]);
        match self.scratch.workspace.metadata().unwrap().uid() {
            _ if !is_root() => nsenter.args(["--user", "--preserve-credentials"]),
            user => nsenter.args([format!("--setuid={user}"), format!("--setgid={user}")]),
        };
        nsenter.args(["env", "--chdir"]).arg(&self.scratch.workspace).arg(program);
        nsenter.stdin(Stdio::null());
        nsenter
    }

    pub fn run(&self, variables: &[(&str, &str)], options: &str, script: &str) -> Outcome {
        let mut edward = self.command(EDWARD);
        edward.envs(variables.iter().copied()).arg("run").args(options.split_whitespace());
        Outcome::of(edward.args(["--", "sh", "-c", script]))
    }

    /// Whether a web server was reached at an address that no test lists.
    pub fn was_breached(&self) -> bool {
        self.scratch.read(self.scratch.root.join("network/reached")).contains("198.51.100.")
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        drop(self.servers.stdin.take());
        let _ = self.servers.wait();
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
