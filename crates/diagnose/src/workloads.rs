//! Leaving users' workloads out of what the kubelet and the runtime say about them.
//!
//! A workload's commands, variables and output hold secrets of any name and form, so they cannot
//! be cleaned. Only fixed phrases that say why a command failed are kept of them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::fixed;

const LEFT_OUT: &str = "[left out]";
const CONTAINER_END: &str = "} start failed in pod ";
const MAX_REASONS: usize = 4;

static REASON: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"(?i-u)connection (?:refused|reset)|no route to host|network is unreachable|no such host|timed out|i/o timeout|deadline exceeded|statuscode: [0-9]{3}|exited with [0-9]{1,3}\b|executable file not found|no such file or directory|permission denied|operation not permitted|exec format error|no space left on device|read-only file system|cannot allocate memory|too many open files|certificate signed by unknown authority|certificate has expired|HTTP response to HTTPS client",
    )
});

/// In an event or a container's state, the workload's own text comes after these words.
static BEFORE_WORKLOADS_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"probe (?:failed|errored|warning)|lifecycle hook|(?:PostStart|PreStop)Hook failed|process(?: caused)?:? \W?exec",
    )
});

/// The same for a line of the kubelet's log, up to the next field or the end of the line.
static LOGGED_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#"(?x) (?:\ (?:output|message|err|execCommand)=) ( "(?:[^"\\]|\\.)*"? | \[(?:"(?:[^"\\]|\\.)*"?|[^\]"])*\]? | <$ )"#,
    )
});

static ABOUT_A_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r#""Probe (?:failed|errored|succeeded with)|"Failed to execute PostStartHook|"PreStop hook failed|lifecycle hook for|PostStartHookError"#,
    )
});

/// The kubelet prints all of a container that it cannot start. The groups: that, and the namespace.
static CONTAINER: LazyLock<Regex> = LazyLock::new(|| {
    fixed(
        r"&(?:Ephemeral)?Container\{(?:Name:[a-z0-9-]+,Image:[^,]*,)?(.*)\} start failed in pod [a-z0-9.-]+_([a-z0-9-]+)\(",
    )
});

/// Commands in lines that do not say whose they are. The group is the command.
static COMMANDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"ExecSync cmd .* cmd=\[(.*)\]",
        r"Exec(?:Sync)? for .* with command \[(.*)\]",
        r#"[?&]command=([^ "&]*)"#,
    ]
    .map(fixed)
});

/// A whole command line that was given as a program's name. The group is its arguments.
static PROGRAM: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"exec: \\*"[^ "\\]+ (.+?)\\*": (?:stat|executable)"#));

static POD: LazyLock<Regex> = LazyLock::new(|| fixed(r#" pod="([a-z0-9-]+)/"#));

/// Whether the pods of a namespace are the cluster's own components.
pub fn is_clusters_own(namespace: &str) -> bool {
    namespace == "kube-system" || namespace.starts_with("openshift-")
}

/// What stands in a bundle for text that a workload wrote.
pub fn reasons_only(text: &str) -> String {
    let mut reasons: Vec<_> =
        REASON.find_iter(text).take(MAX_REASONS).map(|it| it.as_str()).collect();
    reasons.dedup();
    [LEFT_OUT].into_iter().chain(reasons).collect::<Vec<_>>().join(": ")
}

/// The kubelet's message about a workload, without a probe's or hook's command and output.
pub fn without_commands(message: &str) -> String {
    match BEFORE_WORKLOADS_TEXT.find(message).filter(|it| it.end() < message.len()) {
        Some(it) => format!("{}: {}", &message[..it.end()], reasons_only(&message[it.end()..])),
        None => message.to_owned(),
    }
}

/// Reads a machine's log line by line.
#[derive(Default)]
pub(crate) struct LogFilter {
    /// klog writes a value with line breaks on lines of its own, between `<` and `>`.
    is_in_value: bool,
}

impl LogFilter {
    pub(crate) fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        // A journal's header comes before the tab that starts each such line.
        if let Some((header, text)) = line.split_once('\t').filter(|_| self.is_in_value) {
            let reason = text.rfind(CONTAINER_END).map(|at| without_commands(&text[at..]));
            let text = reason.map_or_else(|| reasons_only(text), |it| format!("{LEFT_OUT}{it}"));
            return format!("{header}\t{text}").into();
        }
        // Whose container it is shows only at its end, when a script in it has line breaks.
        let cut_container =
            line.find("container &Container{").filter(|_| !line.contains(CONTAINER_END));
        self.is_in_value = cut_container.is_some();
        if let Some(start) = cut_container {
            let end = line.find(",Command:").unwrap_or(start);
            return format!("{} {LEFT_OUT}", &line[..end]).into();
        }
        let mut line = Cow::Borrowed(line);
        if ABOUT_A_COMMAND.is_match(&line) {
            let is_own = POD.captures(&line).is_some_and(|it| is_clusters_own(&it[1]));
            if is_own {
                return line;
            }
            self.is_in_value = line.trim_end().ends_with("=<");
            line = replace(&LOGGED_TEXT, &line, |text| match text {
                "<" => text.to_owned(),
                _ => format!("\"{}\"", reasons_only(text)),
            });
        }
        if CONTAINER.is_match(&line)
            && CONTAINER.captures(&line).is_some_and(|it| !is_clusters_own(&it[2]))
        {
            line = without_commands(&replace(&CONTAINER, &line, |_| LEFT_OUT.to_owned())).into();
        }
        for command in COMMANDS.iter() {
            if command.is_match(&line) {
                line = replace(command, &line, |_| LEFT_OUT.to_owned());
            }
        }
        if PROGRAM.is_match(&line)
            && let Some(found) = PROGRAM.captures(&line)
        {
            line = line.replace(&format!(" {}", &found[1]), &format!(" {LEFT_OUT}")).into();
        }
        line
    }
}

/// Replaces the first group that takes part in each match.
fn replace(form: &Regex, line: &str, with: impl Fn(&str) -> String) -> Cow<'static, str> {
    let (mut replaced, mut done) = (String::new(), 0);
    for group in form.captures_iter(line).filter_map(|it| it.iter().skip(1).flatten().next()) {
        replaced.extend([&line[done..group.start()], &with(group.as_str())]);
        done = group.end();
    }
    (replaced + &line[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(log: &str) -> String {
        let mut filter = LogFilter::default();
        log.lines().map(|line| filter.line(line)).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_log_keeps_why_a_workloads_command_failed_and_not_the_command_or_its_output() {
        for (log, kept) in [
            (
                r#""ExecSync cmd from runtime service failed" err="timeout 1s exceeded" containerID="ab" cmd=["check","PRIVATE"]"#,
                "timeout 1s exceeded",
            ),
            (
                r#""Probe failed" probeType="Liveness" pod="shop/db" output="as \"PRIVATE\": connection refused""#,
                r#"pod="shop/db" output="[left out]: connection refused""#,
            ),
            (
                "\"Probe failed\" pod=\"shop/db\" output=<\n\tPRIVATE\n\tPRIVATE\n >\nnext\tline",
                " >\nnext\tline",
            ),
            (
                r#""Failed to execute PostStartHook" err="command 'init PRIVATE' exited with 3: PRIVATE" pod="shop/db""#,
                "exited with 3",
            ),
            (
                r#"err="container &Container{Name:db,Image:db:1,Args:[PRIVATE],} start failed in pod db_shop(1): secret \"x\" not found""#,
                r#"Image:db:1,[left out]} start failed in pod db_shop(1): secret \"x\" not found"#,
            ),
            (
                "\"Unhandled Error\" err=<\n\tcontainer &Container{Name:db,Image:db:1,Args:[a\n\tPRIVATE\n\tPRIVATE],} start failed in pod db_shop(1): ErrImagePull\n >",
                "start failed in pod db_shop(1): ErrImagePull",
            ),
            (
                r#"error="exec: \"/bin/db PRIVATE\": stat /bin/db PRIVATE: no such file or directory""#,
                "stat /bin/db [left out]: no such file",
            ),
        ] {
            let log = filtered(log);
            assert!(log.contains(kept) && !log.contains("PRIVATE"), "{log}");
        }
    }

    #[test]
    fn the_clusters_own_components_keep_their_words() {
        let log = "\"Probe failed\" pod=\"openshift-etcd/etcd-0\" output=<\n\t[-]etcd failed\n >\n\
                   container &Container{Name:a,Args:[-v],} start failed in pod dns_kube-system(1): no";
        assert_eq!(filtered(log), log);
    }
}
