//! Tells kubectl's and etcdctl's arguments from slipway's.

use std::ffi::OsString;

use clap::CommandFactory;

use crate::args::Cli;

/// Takes all that follows the `kubectl` or `etcdctl` command out of `args`, but for `--dir`.
pub(crate) fn split_off(args: &mut Vec<OsString>) -> Vec<OsString> {
    let Some(place) =
        command_place(args).filter(|place| args[*place] == "kubectl" || args[*place] == "etcdctl")
    else {
        return Vec::new();
    };
    let (mut rest, mut theirs) = (args.split_off(place + 1).into_iter(), Vec::new());
    while let Some(arg) = rest.next() {
        if arg == "--dir" {
            args.extend([arg].into_iter().chain(rest.next()));
        } else if arg.as_encoded_bytes().starts_with(b"--dir=") {
            args.push(arg);
        } else if arg == "--" {
            theirs.extend([arg].into_iter().chain(rest.by_ref()));
        } else {
            theirs.push(arg);
        }
    }
    theirs
}

/// The first argument that is neither an option nor an option's value.
fn command_place(args: &[OsString]) -> Option<usize> {
    let cli = Cli::command();
    let takes_value = |given: &OsString| {
        let with_value =
            |it: &&clap::Arg| it.get_action().takes_values() && !it.is_require_equals_set();
        cli.get_arguments().filter(with_value).any(|option| {
            option.get_long().is_some_and(|long| *given == *format!("--{long}"))
                || option.get_short().is_some_and(|short| *given == *format!("-{short}"))
        })
    };
    let mut place = 1;
    while args.get(place)?.as_encoded_bytes().starts_with(b"-") {
        place += if takes_value(&args[place]) { 2 } else { 1 };
    }
    Some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> [String; 2] {
        let mut ours: Vec<_> = line.split(' ').map(OsString::from).collect();
        let theirs = split_off(&mut ours);
        [ours, theirs].map(|args| args.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn only_the_directory_is_kept_from_kubectl() {
        assert_eq!(
            split("s kubectl -o json get --dir d pods"),
            ["s kubectl --dir d", "-o json get pods"]
        );
        assert_eq!(
            split("s --dir=d kubectl exec p -- ls --dir x"),
            ["s --dir=d kubectl", "exec p -- ls --dir x"]
        );
        assert_eq!(split("s --insecure kubectl get"), ["s --insecure kubectl", "get"]);
        assert_eq!(split("s --dir kubectl status"), ["s --dir kubectl status", ""]);
    }
}
