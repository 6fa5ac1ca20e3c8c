//! `upgrade cluster` and `rollback cluster`.

use slipway_install::{self as install, Context, Failure, Upgraded};

use crate::args::Change;
use crate::output::{Output, text};

pub(crate) async fn upgrade(
    options: &Change,
    context: &Context,
    output: &Output,
) -> Result<(), Failure> {
    let result = install::upgrade_cluster(context, options.mode(), options.timeout).await?;
    show(&result, "upgraded", output)
}

pub(crate) async fn rollback(
    options: &Change,
    context: &Context,
    output: &Output,
) -> Result<(), Failure> {
    let result = install::rollback_cluster(context, options.mode(), options.timeout).await?;
    show(&result, "rolled back", output)
}

fn show(result: &Upgraded, done: &str, output: &Output) -> Result<(), Failure> {
    let Upgraded { name, from, version, changed, snapshot, steps, .. } = result;
    let step = match from == version {
        true => format!("to another release of Kubernetes {version}"),
        false => format!("from Kubernetes {from} to {version}"),
    };
    let text = if *changed {
        let snapshot = snapshot.iter().map(|it| {
            format!("\nThe snapshot of etcd from before the upgrade is {}", it.display())
        });
        format!(
            "Cluster {name} is {done} {step} ({:.1} s).{}",
            output.elapsed().as_secs_f32(),
            snapshot.collect::<String>()
        )
    } else if steps.is_empty() {
        format!("Cluster {name} has this release of Kubernetes {version} already.")
    } else {
        format!("Cluster {name} would be {done} {step}.\n\n{}", text::plan(steps))
    };
    output.done(result, &text)
}
