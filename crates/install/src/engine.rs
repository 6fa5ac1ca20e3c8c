//! Whether a command is for slipway's own engine or for `openshift-install`.

use slipway_config::{Site, Target};
use slipway_openshift::InstallerDir;
use slipway_state::ClusterDir;

use crate::request::Request;
use crate::state::State;
use crate::{Context, Failure, published};

pub enum Engine {
    Kubernetes(Kubernetes),
    OpenShift,
}

/// The decision for slipway's own engine. A command that installs Kubernetes needs one.
#[derive(Default)]
pub struct Kubernetes {
    /// The release that led to the decision, if one did.
    pub(crate) request: Option<Box<Request>>,
}

impl Engine {
    /// The engine of the cluster that the directory holds, or `None` if it holds no cluster.
    pub(crate) fn of_cluster_in(dir: &ClusterDir) -> Result<Option<Self>, Failure> {
        if State::path(dir).exists() {
            return Ok(Some(Self::Kubernetes(Kubernetes::default())));
        }
        let is_committed = InstallerDir::of(dir).record()?.is_committed();
        Ok((is_committed || dir.holds_openshift_state()).then_some(Self::OpenShift))
    }

    /// Decides by the directory's cluster, or else by the release's name. It uses no network.
    pub async fn of(context: &Context) -> Result<Self, Failure> {
        match Self::of_cluster_in(&context.dir)? {
            Some(engine) => Ok(engine),
            None => Ok(Self::of_request(context, requested(context).await)),
        }
    }

    /// Like [`Self::of`], but reads the release's image if only that can tell.
    pub async fn for_create(context: &Context) -> Result<Self, Failure> {
        if let Some(engine) = Self::of_cluster_in(&context.dir)? {
            return Ok(engine);
        }
        let mut request = requested(context).await;
        if let Some(request) = &mut request
            && could_be_either(context, request)
            && is_kubernetes_image(context, request).await
        {
            request.likely = Some(Target::Kubernetes);
        }
        Ok(Self::of_request(context, request))
    }

    fn of_request(context: &Context, request: Option<Request>) -> Self {
        let Context { dir, config, naming, .. } = context;
        let is_openshift = match &request {
            Some(request) if config.exists() || request.likely.is_some() => {
                request.target(config.read().ok()) != Target::Kubernetes
            }
            _ => InstallerDir::of(dir).is_in_use() || naming.installer.is_some(),
        };
        match is_openshift {
            true => Self::OpenShift,
            false => Self::Kubernetes(Kubernetes { request: request.map(Box::new) }),
        }
    }
}

/// A mistake in the release's name is left for the command to report, after those in the config.
async fn requested(context: &Context) -> Option<Request> {
    let Context { dir, config, naming, .. } = context;
    Request::choose(naming, dir, config.read().ok(), None).await.ok().flatten()
}

/// Both engines install on AWS and vSphere, and a pull spec need not show which kind it names.
fn could_be_either(context: &Context, request: &Request) -> bool {
    let site = context.config.cloud_intent().map(|intent| intent.site);
    request.likely.is_none()
        && request.installer.is_none()
        && matches!(site, Some(Site::Aws(_) | Site::VSphere(..)))
}

/// An image that cannot be read counts as OpenShift's, whose preflight then says what is wrong.
async fn is_kubernetes_image(context: &Context, request: &Request) -> bool {
    let read = async {
        let pulls = context.registries.open(&slipway_finding::Events::discard()).ok()?;
        let access = pulls.access(context.config.intent().as_ref());
        published::open(request.wanted()?, None, &pulls, &access).await.ok()
    };
    read.await.is_some_and(|published| published.payload.is_ours)
}
