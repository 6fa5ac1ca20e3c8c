//! Growing etcd. Each step looks at the members first, so any of them can be cut short and redone.

use slipway_plan::{EtcdMember, EtcdRequest, FirstStart, Joiner, Node, call, peer_url};

use crate::waiting::Stuck;
use crate::watch::Watch;

/// Asks each voter in turn until one can do it.
async fn ask(
    watch: &Watch<'_>,
    voters: &[String],
    what: &str,
    request: EtcdRequest,
) -> Result<Vec<EtcdMember>, Stuck> {
    let mut stuck = Stuck::new(what);
    for voter in voters {
        match watch.agents.call::<call::Etcd>(voter, &request).await {
            Ok(members) => return Ok(members),
            Err(error) => stuck = Stuck::on(what, &error).at(voter),
        }
    }
    Err(stuck)
}

pub(crate) async fn members(watch: &Watch<'_>, voters: &[String]) -> Vec<EtcdMember> {
    watch.waits.until(|| ask(watch, voters, "etcd", EtcdRequest::List)).await
}

/// Returns what the node needs to start as the new member, or `None` if it is one already. A
/// learner does not count towards the quorum, so a join that fails takes nothing down.
pub(crate) async fn add_learner(
    watch: &Watch<'_>,
    voters: &[String],
    node: &Node,
    joiner: Joiner,
) -> Option<FirstStart> {
    let (url, what) = (peer_url(node), format!("etcd to take {} as a learner", node.name));
    let attempt = || async {
        let members = ask(watch, voters, &what, EtcdRequest::List).await?;
        if let Some(own) = members.iter().find(|member| member.peer_url == url) {
            // A member gets its name once it has started and caught up.
            if joiner == Joiner::Interrupted && !own.name.is_empty() {
                return Ok(None);
            }
            // One that may have forgotten what it acknowledged must come back under a new id.
            ask(watch, voters, &what, EtcdRequest::Remove { id: own.id.clone() }).await?;
        }
        // etcd takes one learner, so another node's join that never began would block this one.
        for stale in
            members.iter().filter(|it| it.learner && it.name.is_empty() && it.peer_url != url)
        {
            ask(watch, voters, &what, EtcdRequest::Remove { id: stale.id.clone() }).await?;
        }
        let members =
            ask(watch, voters, &what, EtcdRequest::AddLearner { peer_url: url.clone() }).await?;
        Ok(Some(FirstStart::joining_etcd(node, &members)))
    };
    watch.waits.until(attempt).await
}

/// etcd refuses until the learner has caught up.
pub(crate) async fn promote(watch: &Watch<'_>, voters: &[String], node: &Node) {
    let (url, what) = (peer_url(node), format!("etcd on {} to catch up", node.name));
    let attempt = || async {
        let members = ask(watch, voters, &what, EtcdRequest::List).await?;
        match members.into_iter().find(|member| member.peer_url == url) {
            Some(own) if own.learner => {
                ask(watch, voters, &what, EtcdRequest::Promote { id: own.id }).await.map(drop)
            }
            Some(_) => Ok(()),
            None => Err(Stuck::new(format!("{what}: it is not a member")).at(&node.name)),
        }
    };
    watch.waits.until(attempt).await;
}

/// `voters` are the members that stay.
pub(crate) async fn remove(watch: &Watch<'_>, voters: &[String], node: &Node) {
    let (url, what) = (peer_url(node), format!("etcd to let {} go", node.name));
    let attempt = || async {
        let members = ask(watch, voters, &what, EtcdRequest::List).await?;
        match members.into_iter().find(|member| member.peer_url == url) {
            Some(own) => {
                ask(watch, voters, &what, EtcdRequest::Remove { id: own.id }).await.map(drop)
            }
            None => Ok(()),
        }
    };
    watch.waits.until(attempt).await;
}
