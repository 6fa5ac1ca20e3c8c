//! Every kind of `create`. Nothing is written before preflight has passed.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use slipway_config::{Document, FILE_NAME, Portable, Target};
use slipway_finding::{Finding, Id, Status};
use slipway_openshift::{Ended, Exit, Given, Infrastructure, InstallerDir, Pinned, Record};
use slipway_preflight::Wanted;
use tokio::time::Instant;

use super::destroy::{finish_killed_destroy, save_files_of_cleared_cluster};
use super::manifests;
use super::program::{Program, Source};
use super::session::{Session, has_time};
use crate::checks::{report, skip};
use crate::diagnosis::Attempt;
use crate::preflight::{self, Report};
use crate::request::{Request, not_chosen};
use crate::{Context, Failure, Mode, PlannedStep, Stage, installer};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub release: String,
    pub version: String,
    #[serde(rename = "infraID", skip_serializing_if = "Option::is_none")]
    pub infra_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
    /// What a dry run would do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PlannedStep>,
}

struct Creation<'a> {
    context: &'a Context,
    makes_cluster: bool,
    record: Record,
    /// The checks that this run or an earlier stage was told to skip.
    skipped: Vec<String>,
    document: Option<Document>,
}

/// `words` are the installer's, such as `create manifests` or `agent create image`.
pub async fn create(
    context: &Context,
    words: &[&str],
    timeout: Option<Duration>,
    mode: Mode,
) -> Result<Outcome, Failure> {
    let is_dry = mode == Mode::DryRun;
    let (dir, installer_dir) = (&context.dir, InstallerDir::of(&context.dir));
    let _lock = (dir.root().exists() && !is_dry).then(|| dir.lock()).transpose()?;
    if context.naming.release.is_some()
        && Request::named(&context.naming).await?.is_some_and(|it| it.wanted().is_none())
    {
        crate::request::refuse_openshift_directory(dir)?;
    }
    if !is_dry {
        finish_killed_destroy(context, &installer_dir)?;
        installer_dir.recover()?;
    }
    if let Some(name) = installer_dir.foreign_identity()? {
        let finding = Finding::fail(
            "state.foreign",
            format!(
                "{} belongs to a cluster whose state is not here, and would be replaced",
                dir.root().join(name).display()
            ),
        );
        let fix = "Put its .openshift_install_state.json back, run `slipway destroy cluster`, or choose another --dir.";
        return Err(Failure::new(Stage::Other, finding.fix(fix)));
    }
    // A try that made nothing binds the next to neither its release nor its skipped checks.
    let record = Some(installer_dir.record()?).filter(Record::is_committed).unwrap_or_default();
    let skipped = record.skipped_checks.iter().chain(&context.skipped_checks).cloned().collect();
    let document = read_config(context, &record, words)?;
    let creation = Creation {
        context,
        makes_cluster: words == ["create", "cluster"],
        record,
        skipped,
        document,
    };
    let request = creation.request(&installer_dir).await?;
    let config = creation.unchanged_config(&installer_dir, &request)?;
    let reached = creation.record.infrastructure;
    if creation.makes_cluster && reached == Infrastructure::Partial {
        let finding = Finding::fail(
            Id::InstallInfrastructureFailed,
            "an earlier run ended while it was provisioning the infrastructure, and the installer cannot resume from there",
        );
        return Err(Failure::new(
            Stage::Infrastructure,
            finding.fix("Run `slipway destroy cluster`, and then create it again."),
        ));
    }
    let checked = if reached == Infrastructure::None {
        let checked = creation.check(&request).await?;
        manifests::warn_of_subfolders(context, &installer_dir)?;
        checked
    } else {
        Report::default()
    };

    context.events.phase("release", "Getting the installer");
    let (pinned, source) = creation.pin(&request, checked).await?;
    let mut outcome = Outcome {
        release: pinned.image.clone(),
        version: pinned.version.clone(),
        ..Outcome::default()
    };
    if is_dry {
        return Ok(Outcome { steps: steps(reached), ..outcome });
    }
    let needs = slipway_release::Needs {
        fips: config.as_ref().is_some_and(|config| config.is_fips),
        bare_metal: creation.makes_cluster && config.as_ref().is_some_and(|it| it.is_bare_metal),
    };
    let program = match source {
        Some(source) => {
            Program::pinning(source.extract(context, needs).await?, &pinned.image).await
        }
        None => Program::of(context, &pinned, needs).await?,
    };
    save_files_of_cleared_cluster(context)?;
    installer_dir.begin(config.as_ref().map(|config| (&config.yaml, &config.meaning)))?;
    installer_dir.update(|record| {
        record.release = Some(pinned);
        record.skipped_checks.extend(creation.skipped);
        Ok(())
    })?;

    let attempt = Attempt::begin(context)?;
    let session = Session::new(context, installer_dir.clone(), program);
    context.events.phase(
        "assets",
        format!("Running openshift-install {} {}", outcome.version, words.join(" ")),
    );
    let ended = run_stages(context, &session, words, reached, timeout).await;
    let ended = ended.and_then(|ended| {
        match installer_dir.has_state() || reached != Infrastructure::None {
            true => Ok(ended),
            false => {
                let finding = Finding::fail(
                    "usage",
                    format!("the installer created nothing for `{}`", words.join(" ")),
                );
                let finding = ended
                    .stdout
                    .lines()
                    .take(40)
                    .fold(finding, |it, line| it.evidence("openshift-install", None, line));
                Err(Failure::new(Stage::Usage, finding.fix("Check the command's spelling.")))
            }
        }
    });
    outcome.console = match attempt.conclude(context, ended).await {
        Ok(ended) => ended.console,
        Err(failure) => {
            return Err(installer_dir.roll_back().map_or_else(Failure::from, |()| failure));
        }
    };
    installer_dir.commit()?;
    outcome.infra_id = installer_dir.metadata()["infraID"].as_str().map(Into::into);
    Ok(Outcome { kubeconfig: Some(dir.kubeconfig()).filter(|path| path.exists()), ..outcome })
}

async fn run_stages(
    context: &Context,
    session: &Session<'_>,
    words: &[&str],
    reached: Infrastructure,
    timeout: Option<Duration>,
) -> Result<Ended, Failure> {
    // The agent and image-based installers read their manifests whenever those were written.
    let unread = match words[0] == "create" && reached == Infrastructure::None {
        true => session.installer_dir.unread_manifests()?,
        false => Vec::new(),
    };
    if !unread.is_empty() {
        let is_last_stage = words == manifests::WORDS;
        let ended = manifests::generate_around(context, session, &unread, is_last_stage).await?;
        if is_last_stage {
            return Ok(ended);
        }
    }
    match reached {
        _ if words != ["create", "cluster"] => {
            session.judge(words, session.run(words, None).await?)
        }
        Infrastructure::None => make_cluster(session, timeout).await,
        _ => session.attach(timeout.map(|it| Instant::now() + it)).await,
    }
}

async fn make_cluster(session: &Session<'_>, timeout: Option<Duration>) -> Result<Ended, Failure> {
    let words = ["create", "cluster"];
    let ended = session.run(&words, timeout).await?;
    // Should a release word its lines otherwise, its exit code still tells.
    session.reach(match ended.exit {
        Exit::Code(0 | 5..=7) => Infrastructure::Ready,
        Exit::Code(4) => Infrastructure::Partial,
        _ => Infrastructure::None,
    })?;
    let deadline = ended.deadline.or(timeout.map(|it| Instant::now() + it));
    if !has_time(&ended, deadline) {
        return session.judge(&words, ended);
    }
    session.extend(&ended).await;
    session.attach(deadline).await
}

fn read_config(
    context: &Context,
    record: &Record,
    words: &[&str],
) -> Result<Option<Document>, Failure> {
    let config = &context.config;
    // The agent installer can also start from cluster-manifests/.
    if !config.exists() && (record.is_committed() || words[0] != "create") {
        return Ok(None);
    }
    config.read().cloned().map(Some).map_err(|failure| match config.path.exists() {
        true => failure,
        false => Failure::new(
            Stage::Config,
            failure.finding.fix("Write one with `slipway create install-config`."),
        ),
    })
}

impl Creation<'_> {
    fn kept_release(&self) -> Option<&Pinned> {
        self.record.release.as_ref().filter(|_| self.record.is_committed())
    }

    /// The recorded release wins while the request still describes it, so `4.19` does not drift.
    async fn request(&self, installer_dir: &InstallerDir) -> Result<Request, Failure> {
        let Context { naming, dir, .. } = self.context;
        let asked = Request::asked_for(naming, dir, self.document.as_ref()).await?;
        let request = match (asked, &self.record.release) {
            (Some(asked), Some(pinned)) if asked.describes(pinned) => Request::of_record(pinned)?,
            (Some(asked), Some(Pinned { version, request, .. })) if self.record.is_committed() => {
                let summary = format!(
                    "this cluster has OpenShift {version} from {request}, not {}",
                    asked.text
                );
                let finding = Finding::fail("release.conflict", summary);
                return Err(Failure::new(
                    Stage::Check,
                    finding.fix(
                        "Ask for the release that it has, or run `slipway destroy cluster` first.",
                    ),
                ));
            }
            (Some(asked), _) => asked,
            (None, _) => {
                Request::of_openshift_directory(installer_dir).await?.ok_or_else(not_chosen)?
            }
        };
        if request.wanted().is_none() {
            crate::request::refuse_openshift_directory(dir)?;
        }
        Ok(request)
    }

    fn unchanged_config(
        &self,
        installer_dir: &InstallerDir,
        request: &Request,
    ) -> Result<Option<Portable>, Failure> {
        let Some(document) = &self.document else { return Ok(None) };
        let config = document.portable(request.target(Some(document)));
        let given =
            config.as_ref().map(|config| installer_dir.compare(&config.meaning)).transpose()?;
        let changed = |summary| Finding::fail("config.changed", summary).subject(FILE_NAME);
        match given {
            Some(Given::Other) => {
                let fix = "Put the earlier config back, or start over: `slipway destroy cluster`, or another --dir.";
                Err(Failure::new(
                    Stage::Config,
                    changed("the config has changed since this cluster's files were made").fix(fix),
                ))
            }
            Some(Given::Unknown) => {
                let finding = changed(
                    "openshift-install began this cluster with a config of its own, so this one is not used",
                );
                self.context.events.finding(Finding {
                    status: Status::Warn,
                    ..finding.fix("To use it, start in an empty directory.")
                });
                Ok(config)
            }
            _ => Ok(config),
        }
    }

    async fn check(&self, request: &Request) -> Result<Report, Failure> {
        let context = self.context;
        context.events.phase("preflight", "Checking the config and what it needs");
        let mut checked = match &self.document {
            Some(document) => preflight::of_directory(context, document, request, None).await?,
            None => Report { checks: preflight::certificates(&context.dir), ..Report::default() },
        };
        // An earlier stage has shown the file's warnings.
        let mut of_file = std::mem::take(&mut checked.of_file);
        of_file.retain(|finding| {
            finding.is_failure()
                || !self.record.is_committed() && !finding.is(Id::ConfigNotPortable)
        });
        report(context, Stage::Config, of_file)?;
        if checked.target == Some(Target::Kubernetes) {
            let finding = Finding::fail(
                "usage",
                "this command is for an OpenShift release, and the config is for Kubernetes",
            );
            return Err(Failure::new(
                Stage::Usage,
                finding.fix(
                    "Run `slipway create cluster`, or name an OpenShift release with --release.",
                ),
            ));
        }
        let mut checks = std::mem::take(&mut checked.checks);
        for finding in &mut checks {
            let needs_trust = self.kept_release().is_none()
                && request.installer.is_none()
                && context.naming.installer.is_none();
            finding.status = match finding.status {
                Status::Warn if finding.is(Id::ReleaseUnsigned) && needs_trust => Status::Fail,
                Status::Warn if finding.is(Id::ReleaseUnsigned) => Status::Pass,
                Status::Fail if !self.makes_cluster && breaks_only_a_cluster(finding) => {
                    Status::Warn
                }
                status => status,
            };
        }
        checks.retain(|finding| finding.status != Status::Pass);
        report(context, Stage::Check, skip(&self.skipped, checks))?;
        Ok(checked)
    }

    /// What is to be recorded, and the release if its installer is to be taken from it now.
    async fn pin(
        &self,
        request: &Request,
        checked: Report,
    ) -> Result<(Pinned, Option<Source>), Failure> {
        let own = self
            .context
            .naming
            .installer
            .as_ref()
            .or(request.installer.as_ref())
            .map(|it| installer::locate(it));
        if let Some(pinned) = self.kept_release() {
            return Ok((
                Pinned { installer: own.or(pinned.installer.clone()), ..pinned.clone() },
                None,
            ));
        }
        let wanted = request.wanted().ok_or_else(not_chosen)?;
        let text = self
            .record
            .release
            .as_ref()
            .filter(|it| it.image == request.text)
            .map_or(&request.text, |it| &it.request);
        let pinned = |image: String, version: String| Pinned {
            request: text.clone(),
            image,
            version,
            installer: own.clone(),
        };
        match (&own, wanted, checked.release) {
            (Some(_), Wanted::Verbatim(_), seen) => {
                let version = seen.map(|(_, version)| version).or(request.version.clone());
                Ok((pinned(request.text.clone(), version.unwrap_or_default()), None))
            }
            (Some(_), _, Some((image, version))) => Ok((pinned(image.to_string(), version), None)),
            (_, _, seen) => {
                // Exactly what preflight saw, and so what it verified.
                let exact =
                    seen.map(|(image, _)| Wanted::Verbatim(image)).filter(|_| !request.is_folder());
                let source = Source::open(
                    self.context,
                    exact.as_ref().unwrap_or(wanted),
                    self.architecture().as_deref(),
                )
                .await?;
                if own.is_none() && (exact.is_none() || !checked.is_signature_checked) {
                    source.verify(self.context, &self.skipped).await?;
                }
                Ok((
                    pinned(source.reference.to_string(), source.payload.version.clone()),
                    own.is_none().then_some(source),
                ))
            }
        }
    }

    /// For a version that preflight has not resolved.
    fn architecture(&self) -> Option<String> {
        let pools = self.document.as_ref()?.intent(Target::NEWEST_OPENSHIFT).pools;
        Some(slipway_preflight::build_for(&pools))
    }
}

/// Files can be made before the DNS records, the balancer and the cloud's objects exist, and
/// whoever provisions machines themselves may use another account for that.
fn breaks_only_a_cluster(finding: &Finding) -> bool {
    let is_on_vsphere = finding.field.as_ref().is_some_and(|it| it.contains("platform.vsphere"));
    ["dns.", "lb.", "vsphere.", "net.vip-"].iter().any(|start| finding.id.starts_with(start))
        || [Id::CloudPermissionDenied, Id::CloudQuotaExceeded].iter().any(|id| finding.is(*id))
        || is_on_vsphere && finding.id.starts_with("cloud.")
}

fn steps(reached: Infrastructure) -> Vec<PlannedStep> {
    let all = [
        (
            Infrastructure::None,
            "provision the infrastructure with `openshift-install create cluster`",
        ),
        (Infrastructure::Ready, "wait for the control plane"),
        (Infrastructure::RemovingBootstrap, "remove the bootstrap machine"),
        (Infrastructure::BootstrapRemoved, "wait for the operators"),
    ];
    let left = all.into_iter().filter(|(from, _)| reached <= *from);
    left.map(|(_, action)| PlannedStep { node: None, action: action.to_owned() }).collect()
}
