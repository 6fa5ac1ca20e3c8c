//! An OpenShift cluster's bundle, in the layout of the installer's own.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, select_ok};
use slipway_cluster::Client;
use slipway_diagnose::{Bundle, Spool};
use slipway_finding::Redactor;
use slipway_openshift::InstallerDir;
use slipway_platform::ssh::{Connection, SshError, Target};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::resources::{self, unspooled};
use crate::state::random_suffix;
use crate::{Context, Failure};

const HOST_LIMIT: Duration = Duration::from_secs(180);
const MAX_HOST_BYTES: u64 = 1 << 30;
const PIECE_BYTES: u64 = 1 << 20;

pub(crate) struct Machines {
    pub(crate) bootstrap: Option<String>,
    masters: Vec<String>,
}

impl Machines {
    /// Those that the user named, or else those that the installer made.
    pub(crate) fn of(context: &Context, installer_dir: &InstallerDir) -> Self {
        let (named, made) = (&context.inquiry, installer_dir.addresses());
        let masters = if named.masters.is_empty() { made.masters } else { named.masters.clone() };
        Self { bootstrap: named.bootstrap.clone().or(made.bootstrap), masters }
    }
}

pub(crate) async fn log_in(
    context: &Context,
    address: &str,
    through: Option<&Connection>,
) -> Result<Connection, SshError> {
    let target = Target { address: address.to_owned(), user: Some("core".to_owned()), port: None };
    // Logs are wanted most when something is broken, so trouble with the stored options stops nothing.
    let settings = context.ssh.or_remembered(&context.dir).unwrap_or_else(|_| context.ssh.clone());
    let connection = Connection::open(&target, &settings, through).await?;
    if context.dir.holds_openshift_state() && context.dir.owns_private() {
        let _ = settings.remember(&context.dir);
    }
    Ok(connection)
}

pub(super) async fn collect(
    context: &Context,
    installer_dir: &InstallerDir,
    secrets: &Redactor,
) -> Result<Bundle, Failure> {
    let Machines { bootstrap, masters } = Machines::of(context, installer_dir);
    let login = async {
        let address =
            bootstrap.as_deref().ok_or("its address is not known; pass --bootstrap".to_owned())?;
        log_in(context, address, None)
            .await
            .map(std::rc::Rc::new)
            .map_err(|error| error.to_string())
    };
    let login = login.shared();
    let of_bootstrap = async {
        of_host(login.clone().await.as_deref().map_err(Clone::clone), "", "bootstrap/", secrets)
            .await
    };
    let of_masters = masters.iter().map(async |address| {
        // A cloud's masters are private, and a user's own may be all that can be reached.
        let direct = log_in(context, address, None).map(|it| it.map_err(|error| error.to_string()));
        let (direct, login) = (direct.map(|it| it.map(std::rc::Rc::new)).shared(), login.clone());
        let by_bootstrap = async {
            log_in(context, address, Some(&*login.await?))
                .await
                .map(std::rc::Rc::new)
                .map_err(|error| error.to_string())
        };
        let connection =
            match select_ok([direct.clone().boxed_local(), by_bootstrap.boxed_local()]).await {
                Ok((connection, _)) => Ok(connection),
                Err(_) => direct.await,
            };
        let host = address.rsplit('@').next().unwrap_or(address).replace('/', "_");
        let folder = format!("control-plane/{host}/");
        of_host(connection.as_deref().map_err(Clone::clone), &folder, &folder, secrets).await
    });
    let wanted = [&resources::KUBERNETES[..], &resources::OPENSHIFT].concat();
    let of_api = async {
        resources::collect(Client::from_file(&context.dir.kubeconfig()).await, &wanted, "", secrets)
            .await
    };
    let (of_bootstrap, of_masters, of_api) =
        tokio::join!(of_bootstrap, join_all(of_masters), of_api);
    of_masters
        .into_iter()
        .chain([of_api])
        .try_fold(of_bootstrap?, |bundle, part| Ok(bundle.with(part?)))
}

/// Whatever came before a host fell silent is kept.
async fn of_host(
    connection: Result<&Connection, String>,
    top: &str,
    own: &str,
    secrets: &Redactor,
) -> Result<Bundle, Failure> {
    let mut spool = Spool::of_machine(secrets)?;
    let problem = match connection {
        Ok(connection) => {
            let mark = format!("slipway-{}{}", random_suffix(), random_suffix());
            let copying = copy(connection, &mark, top, own, &mut spool);
            let late = format!("it had not finished after {} s", HOST_LIMIT.as_secs());
            timeout(HOST_LIMIT, copying).await.unwrap_or(Ok(Some(late))).map_err(unspooled)?
        }
        Err(why) => Some(why),
    };
    let gaps = problem.map(|why| format!("{}: {why}", own.trim_end_matches('/')));
    Ok(Bundle { spools: vec![spool], gaps: gaps.into_iter().collect() })
}

/// Returns what went wrong on the host's side, if anything did.
async fn copy(
    connection: &Connection,
    mark: &str,
    top: &str,
    own: &str,
    spool: &mut Spool,
) -> std::io::Result<Option<String>> {
    let role = if top.is_empty() { "bootstrap" } else { "master" };
    let mut command = connection.command(&["sh", "-s", mark, role]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let Some((mut stdin, stdout)) = child.stdin.take().zip(child.stdout.take()) else {
        return Ok(None);
    };
    // One that has gone shows as output that ends early.
    let _ = stdin.write_all(include_bytes!("collect.sh")).await;
    drop(stdin);
    let (mut output, mut line) = (BufReader::new(stdout.take(MAX_HOST_BYTES)), Vec::new());
    while (&mut output).take(PIECE_BYTES).read_until(b'\n', &mut line).await.unwrap_or(0) > 0 {
        // A file that lacks its last line break has the next mark in its last line.
        let text = String::from_utf8_lossy(&line);
        let (content, heading) = text
            .split_once(mark)
            .map_or((&*text, None), |(content, it)| (content, Some(it.trim())));
        spool.write_all(content.as_bytes())?;
        match heading.map(|it| it.split_once(' ').unwrap_or((it, ""))) {
            Some(("top", name)) => spool.begin(&format!("{top}{name}"))?,
            Some(("own", name)) => spool.begin(&format!("{own}{name}"))?,
            Some(("end", _)) => return Ok(None),
            _ => {}
        }
        line.clear();
    }
    Ok(Some("its output broke off, or passed 1 GiB".to_owned()))
}
