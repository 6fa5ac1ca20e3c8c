//! Keeping the node's policy table in line with the API.
//!
//! A node learns of another node's new pod only through the API. So that pod's first packet to an
//! isolated pod here may be dropped, and has to be sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use slipway_cluster::{Client, Mirror};
use slipway_network::Table;
use slipway_network::policy::{Labels, Pod, Policy, Sandbox, World, compile, labels_of};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::kernel_table::KernelTable;
use super::{POLICY_TABLE, Settings, follow, for_each_scope, plugin};
use crate::Error;

const API: &str = "/apis/networking.k8s.io/v1";
/// How soon a table that has been flushed is noticed.
const CHECK_PERIOD: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_millis(200);
/// A pod's start waits this long to learn whether the API has policies that the watch has yet to bring.
const FRESH_LIST_LIMIT: Duration = Duration::from_secs(5);

/// The pods that the cluster's policies need a node to know.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    OwnPods,
    AllPods,
}

pub(super) struct Enforcer<'a> {
    client: &'a Client,
    pub(super) settings: &'a Settings,
    changes: watch::Sender<()>,
    policies: Mirror<Policy>,
    own_pods: Mirror<Pod>,
    all_pods: Mirror<Pod>,
    namespaces: Mirror<Labels>,
    table: Mutex<KernelTable>,
}

impl<'a> Enforcer<'a> {
    pub(super) fn new(client: &'a Client, settings: &'a Settings) -> Self {
        let changes = watch::Sender::new(());
        Self {
            client,
            settings,
            policies: Mirror::new(|object| Some(Policy::read(object)), &changes),
            own_pods: Mirror::new(Pod::read, &changes),
            all_pods: Mirror::new(Pod::read, &changes),
            namespaces: Mirror::new(|object| Some(labels_of(object)), &changes),
            table: Mutex::new(KernelTable::named(POLICY_TABLE)),
            changes,
        }
    }

    pub(super) async fn run(&self) -> Result<Infallible, Error> {
        let (client, policies) = (self.client, format!("{API}/networkpolicies"));
        let follow_pods = async |scope: &Scope| match scope {
            Scope::OwnPods => {
                follow(
                    &self.own_pods,
                    client,
                    "/api/v1/pods",
                    &format!("spec.nodeName={}", self.settings.node),
                )
                .await
            }
            Scope::AllPods => tokio::select! {
                never = follow(&self.all_pods, client, "/api/v1/pods", "") => never,
                never = follow(&self.namespaces, client, "/api/v1/namespaces", "") => never,
            },
        };
        tokio::select! {
            never = follow(&self.policies, client, &policies, "") => match never {},
            never = for_each_scope(&self.changes, || self.scope(), follow_pods) => match never {},
            error = self.enforce_changes() => error,
            error = self.keep_up() => error,
        }
    }

    fn scope(&self) -> Option<Scope> {
        let policies = self.policies.objects().filter(|it| !it.is_empty())?;
        Some(if policies.values().any(Policy::refers_to_other_pods) {
            Scope::AllPods
        } else {
            Scope::OwnPods
        })
    }

    fn pods(&self) -> &Mirror<Pod> {
        if self.scope() == Some(Scope::AllPods) { &self.all_pods } else { &self.own_pods }
    }

    /// It is `None` while something that the policies need is still being listed.
    fn wanted(&self) -> Option<Table> {
        let (policies, none) = (self.policies.objects()?, BTreeMap::new());
        let Some(scope) = self.scope() else { return Some(Table::default()) };
        let namespaces = self.namespaces.objects();
        Some(compile(World {
            node: &self.settings.node,
            nodes: &self.settings.spec.nodes,
            policies: &policies,
            pods: &*self.pods().objects()?,
            namespaces: if scope == Scope::AllPods { namespaces.as_deref()? } else { &none },
            sandboxes: &plugin::sandboxes(),
        }))
    }

    /// Returns whether the table is up to date.
    async fn enforce(&self) -> Result<bool, Error> {
        let mut table = self.table.lock().await;
        let Some(wanted) = self.wanted() else { return Ok(false) };
        table.set(wanted).await.map(|()| true)
    }

    async fn enforce_changes(&self) -> Result<Infallible, Error> {
        let mut changes = self.changes.subscribe();
        loop {
            let _ = changes.changed().await;
            let started = Instant::now();
            self.enforce().await?;
            // A flood of changes is taken in larger steps, and leaves the machine time for its pods.
            sleep((started.elapsed() * 2).min(LONGEST_REST)).await;
        }
    }

    async fn keep_up(&self) -> Result<Infallible, Error> {
        loop {
            sleep(CHECK_PERIOD).await;
            self.table.lock().await.keep_up().await?;
        }
    }

    pub(super) async fn until_policies_are_known(&self) {
        let _ = self.changes.subscribe().wait_for(|()| self.policies.objects().is_some()).await;
    }

    /// Returns once every policy that existed when it was called is in force for the sandbox.
    pub(super) async fn isolate(&self, sandbox: &Sandbox) -> Result<(), Error> {
        let (mut changes, namespace) = (self.changes.subscribe(), &sandbox.namespace);
        // Without the API, the policies that are known have to do.
        if let Ok(Ok(mut listed)) = timeout(FRESH_LIST_LIMIT, self.list_versions(namespace)).await {
            while self.known_versions(namespace).as_ref() != Some(&listed) {
                let _ = changes.changed().await;
                listed = self.list_versions(namespace).await?;
            }
        }
        let is_known = || {
            let has_policy = self
                .policies
                .objects()
                .is_some_and(|all| all.values().any(|it| it.namespace == *namespace));
            let pods = self.pods().objects();
            !has_policy
                || pods.is_some_and(|all| {
                    all.get(&sandbox.key()).is_some_and(|pod| sandbox.is_of(pod))
                })
        };
        while !(is_known() && self.enforce().await?) {
            let _ = changes.changed().await;
        }
        Ok(())
    }

    /// The versions of the namespace's policies, as the API has them now.
    async fn list_versions(&self, namespace: &str) -> Result<BTreeSet<String>, Error> {
        let (path, mut listed) =
            (format!("{API}/namespaces/{namespace}/networkpolicies"), Vec::new());
        let note = |object| listed.push(Policy::read(&object).version);
        self.client.read_pages(&path, ("labelSelector", ""), note).await?;
        Ok(listed.into_iter().collect())
    }

    fn known_versions(&self, namespace: &str) -> Option<BTreeSet<String>> {
        let all = self.policies.objects()?;
        Some(
            all.values()
                .filter(|it| it.namespace == namespace)
                .map(|it| it.version.clone())
                .collect(),
        )
    }
}
