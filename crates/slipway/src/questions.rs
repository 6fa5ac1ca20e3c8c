//! Asking on a terminal.

use std::io::{self, IsTerminal, Write};

use inquire::{InquireError, Password, PasswordDisplayMode, Select, Text};
use rustix::fs::FileType;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use slipway_finding::{Finding, Secret, printable};
use slipway_install::Failure;
use slipway_install::openshift::Consent;

use crate::commands::{interrupted, system_failure};

pub(crate) fn on_a_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Under cron or CI, standard input is no terminal and yet holds nothing.
pub(crate) fn is_piped() -> bool {
    let kind = rustix::fs::fstat(io::stdin()).map(|it| FileType::from_raw_mode(it.st_mode));
    kind.is_ok_and(|kind| kind != FileType::CharacterDevice)
}

pub(crate) fn text(question: &str, default: Option<&str>) -> Result<String, Failure> {
    let mut prompt = Text::new(question);
    prompt.default = default.filter(|default| !default.is_empty());
    prompt.prompt().map(|answer| answer.trim().to_owned()).map_err(unanswered)
}

/// Fails unless the user has passed `--yes`, or agrees now.
pub(crate) fn confirm(consent: Consent, action: &str) -> Result<(), Failure> {
    let question = format!("{}?", printable(action));
    if consent == Consent::Given
        || on_a_terminal()
            && inquire::Confirm::new(&question).with_default(false).prompt().map_err(unanswered)?
    {
        return Ok(());
    }
    let finding = Finding::fail("usage", format!("not confirmed: {question}"));
    Err(Failure::new(slipway_install::Stage::Usage, finding.fix("Pass --yes to confirm it.")))
}

/// Says what a command is about to do, also with `--yes`, and then asks.
pub(crate) fn confirm_steps(
    consent: Consent,
    context: &slipway_install::Context,
    steps: &[String],
    action: &str,
) -> Result<(), Failure> {
    steps.iter().for_each(|step| context.events.info(format!("This will {step}")));
    confirm(consent, action)
}

pub(crate) fn choice(question: &str, choices: &[&str]) -> Result<String, Failure> {
    Select::new(question, choices.to_vec()).prompt().map(str::to_owned).map_err(unanswered)
}

pub(crate) fn secret(question: &str) -> Result<Secret, Failure> {
    let _silent = Silent::begin();
    let prompt = Password::new(question).with_display_mode(PasswordDisplayMode::Hidden);
    prompt.without_confirmation().prompt().map(Secret::new).map_err(unanswered)
}

/// The prompt turns echo off only while it waits for a key, and a paste also arrives in between.
struct Silent(Termios);

impl Silent {
    fn begin() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut silent = before.clone();
        // Line editing would also cut a pasted secret at 4,096 bytes.
        silent.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
        // Ctrl-C comes as a key, so that these settings are put back.
        silent.local_modes -= LocalModes::ISIG;
        tcsetattr(io::stdin(), OptionalActions::Now, &silent).ok()?;
        Some(Self(before))
    }
}

impl Drop for Silent {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn unanswered(error: InquireError) -> Failure {
    match error {
        InquireError::OperationCanceled | InquireError::OperationInterrupted => interrupted(),
        other => system_failure("ask on the terminal", &io::Error::other(other.to_string())),
    }
}

/// Says why an answer will be asked for again.
pub(crate) fn object(finding: &Finding) {
    let _ = writeln!(io::stderr(), "{}", printable(&crate::output::text::finding(finding, None)));
}
