//! Secrets on command lines that no name gives away: short flags, positions and pipes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::looks;
use super::pairs::NEXT_ARGUMENT;
use super::values::{Value, window};
use crate::fixed;

/// Programs and subcommands, with the letters of their flags that take a secret.
const FLAGS: [(&str, &str); 10] = [
    ("login sshpass useradd usermod racadm mongo mongosh mongodump mongorestore", "p"),
    ("mysql mysqladmin mysqldump mariadb 7z", "p"),
    ("ipmitool", "Pky"),
    ("sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub", "P"),
    ("redis-cli valkey-cli", "a"),
    ("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd ipa-client-install", "w"),
    ("slappasswd", "s"),
    ("snmpget snmpwalk snmpbulkwalk snmpset", "cAX"),
    ("openssl", "kK"),
    ("ssh-keygen", "NP"),
];

/// A word of a command, and how many arguments after it the secret comes.
const POSITIONS: [(&str, usize); 9] = [
    ("ConvertTo-SecureString", 1),
    ("add_user", 2),
    ("change_password", 2),
    ("authenticate_user", 2),
    ("wpa_passphrase", 2),
    ("vault login", 1),
    ("operator unseal", 1),
    ("alias set", 4),
    ("htpasswd", 3),
];

/// A command has no more words than this, so a program's flags do not apply to all of a long line.
const MAX_WORDS: usize = 40;

/// Only a line with a flag or one of the words above is split into words.
static MAY_BE_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let words = POSITIONS.map(|it| it.0).join("|");
    fixed(&format!(r#"[ "']-[A-Za-z]|--[a-z-]*(?:user|auth|login)|{words}"#))
});

static WORD: LazyLock<Regex> = LazyLock::new(|| fixed(r#"[^\s"'\\,\[\]=]+"#));

/// Text that is fed to a program which reads a secret from its input. Group 1 or 2 is that text.
static PIPED: LazyLock<Regex> = LazyLock::new(|| {
    let reader = "(?:stdin|passwd|login|cryptsetup|kinit|sudo -S|realm join|base64|secret)";
    fixed(&format!(
        r#"(?:echo|printf)(?: -[neE]+| \\*["']?%s[\\n]*["']?)* ([^|]+?) *\|[^|"]*{reader}|{reader}[^|<]*<<< *([^|;]+)"#
    ))
});

/// What is known of the command being read. It may go on over several lines.
#[derive(Default)]
pub(super) struct Command {
    program: &'static str,
    secret_flags: &'static str,
    words_left: usize,
    has_user: bool,
    /// How many arguments remain up to the secret one.
    position: Option<usize>,
    /// The last line ended with a flag, whose value is the next word.
    open_flag: Option<Takes>,
}

#[derive(Clone, Copy)]
enum Takes {
    Secret,
    /// `USER:PASSWORD`. Samba has `%` for the colon, and lftp a comma.
    Login,
    /// Many programs take a password so, and many something else.
    PerhapsPassword,
    Anything,
}

impl Command {
    /// `is_continued` says that the line is an item of a list, or is joined to a neighbour by `\`.
    pub(super) fn find(&mut self, line: &str, is_continued: bool, secrets: &mut Vec<Range<usize>>) {
        if PIPED.is_match(line) {
            let fed = PIPED.captures_iter(line).filter_map(|it| it.get(1).or(it.get(2)));
            let fed =
                fed.filter(|it| !looks::is_no_value(it.as_str().trim_matches(['"', '\'', '\\'])));
            secrets.extend(fed.map(|it| it.range()));
        }
        if !is_continued {
            *self = Self::default();
            if !MAY_BE_COMMAND.is_match(line) {
                return;
            }
        }
        let (mut next, mut previous) = (0, "");
        while let Some(word) = WORD.find_at(line, next) {
            next = word.end();
            // These are a list's dash and the prefix of a Python string.
            if matches!(word.as_str(), "-" | "u") {
                continue;
            }
            if let Some(secret) = self.word(line, word.range(), previous) {
                next = next.max(secret.end);
                secrets.push(secret);
            }
            previous = word.as_str();
        }
    }

    fn word(&mut self, line: &str, place: Range<usize>, previous: &str) -> Option<Range<usize>> {
        let word = &line[place.clone()];
        let is_quoted = line[..place.start].ends_with(['"', '\'']);
        let own_value = || Value::at(line, place.start - usize::from(is_quoted));
        if let Some(takes) = self.open_flag.take().filter(|_| !word.starts_with('-')) {
            return takes.secret_in(&own_value()?);
        }
        self.words_left = self.words_left.saturating_sub(1);
        if self.words_left == 0 || matches!(word, "|" | "||" | "&&" | ";") {
            *self = Self { words_left: MAX_WORDS, ..Self::default() };
        }
        if word.starts_with('-') {
            return self.flag(line, place);
        }
        if let Some(left) = self.position.take() {
            self.position = left.checked_sub(1).filter(|it| *it > 0);
            let takes = if left == 1 { Takes::Secret } else { Takes::Anything };
            return takes.secret_in(&own_value()?);
        }
        let name = word.rsplit('/').next().unwrap_or(word);
        for (programs, flags) in FLAGS.iter().filter(|it| it.0.contains(name)) {
            if let Some(program) = programs.split(' ').find(|it| *it == name) {
                (self.program, self.secret_flags, self.words_left) = (program, flags, MAX_WORDS);
            }
        }
        let is_meant = |words: &str| match words.split_once(' ') {
            Some(pair) => pair == (previous, name),
            // `htpasswd` also names a file and a way to log in. It takes a password only with `-b`.
            None if name == "htpasswd" => words == name && has_batch_flag(window(line, place.end)),
            None => words == name,
        };
        self.position =
            POSITIONS.iter().find(|it| it.0.ends_with(name) && is_meant(it.0)).map(|it| it.1);
        None
    }

    fn flag(&mut self, line: &str, place: Range<usize>) -> Option<Range<usize>> {
        let flag = &line[place.clone()];
        let letter = flag[1..].chars().next().filter(char::is_ascii_alphabetic);
        let is_secret = letter.is_some_and(|it| self.secret_flags.contains(it));
        // MySQL's `-p` takes its value only without a space. Others have options such as `-key`.
        let is_mysql = self.program.starts_with("mysql") || self.program == "mariadb";
        if is_secret && flag.len() > 2 && (is_mysql || looks::is_password(&flag[2..])) {
            return Some(Value::at(line, place.start + 2)?.range());
        }
        let after = window(line, place.end);
        if is_secret
            && flag.len() == 2
            && after.starts_with(['"', '\''])
            && !NEXT_ARGUMENT.is_match(after)
        {
            return Takes::Secret.secret_in(&Value::at(line, place.end)?);
        }
        let is_user = match letter {
            Some(_) => flag.len() <= 6 && flag.ends_with(['u', 'U']),
            None => ["user", "username", "auth", "login"].iter().any(|it| flag.ends_with(it)),
        };
        self.has_user |= is_user;
        let takes = match flag {
            _ if is_secret && flag.len() == 2 && !is_mysql => Takes::Secret,
            _ if is_user => Takes::Login,
            "-p" | "-P" | "-w" | "-W" if self.has_user => Takes::PerhapsPassword,
            _ => Takes::Anything,
        };
        if after.trim_matches(['"', '\'', ',', ' ', '\\', '\r']).is_empty() {
            self.open_flag = Some(takes);
            return None;
        }
        takes.secret_in(&Value::at(line, place.end + NEXT_ARGUMENT.find(after)?.end())?)
    }
}

impl Takes {
    fn secret_in(self, value: &Value<'_>) -> Option<Range<usize>> {
        let text = value.text();
        let is_secret = match self {
            _ if text.starts_with('-') || looks::is_no_value(text) => false,
            Self::Secret => !looks::starts_a_reason(text),
            Self::PerhapsPassword => looks::is_password(text),
            Self::Anything => {
                looks::is_random(text) && looks::is_mixed(text) && looks::is_password(text)
            }
            Self::Login => {
                // These forms are also `UID:GID` and Kubernetes' own users.
                let (user, password) = text.split_once([':', '%', ','])?;
                let is_list =
                    text.contains(',') && !text.contains(':') && !looks::is_password(password);
                let is_login = user != "system" && user.parse::<u32>().is_err() && !is_list;
                return (is_login && !looks::is_no_value(password)).then(|| {
                    let range = value.range();
                    range.start + user.len() + 1..range.end
                });
            }
        };
        is_secret.then(|| value.range())
    }
}

fn has_batch_flag(arguments: &str) -> bool {
    let words = WORD.find_iter(arguments).map(|it| it.as_str()).filter(|it| *it != "u");
    words.take_while(|it| it.starts_with('-')).any(|it| it.contains('b'))
}
