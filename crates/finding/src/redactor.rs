//! Taking known secrets out of another program's words.

use crate::{Secret, redact};

/// A shorter one would hide ordinary words, and so give itself away.
const SHORTEST: usize = 4;
/// A pull secret, plain or inside a quoted string.
const PULL_SECRET_STARTS: [&str; 3] = ["\"auths\"", "\\\"auths\\\"", "\\\\\\\"auths"];

#[derive(Debug, Clone, Default)]
pub struct Redactor(Vec<Secret>);

impl Redactor {
    pub fn learn(&mut self, secret: &str) {
        let secret = secret.trim();
        // Logs quote a value, and so escape it.
        for form in [secret.to_owned(), secret.replace('\\', "\\\\").replace('"', "\\\"")] {
            if form.len() >= SHORTEST && self.0.iter().all(|known| known.expose() != form) {
                self.0.push(Secret::new(form));
            }
        }
        // One secret may hold another.
        self.0.sort_by_key(|known| std::cmp::Reverse(known.expose().len()));
    }

    pub fn clean(&self, line: &str) -> String {
        let line = without_pull_secret(line);
        self.0.iter().fold(redact(&line), |line, secret| line.replace(secret.expose(), "[secret]"))
    }
}

/// A pull secret may be cut short or malformed, so the rest of its line goes with it, unless that
/// is plainly the reason why it was refused.
fn without_pull_secret(line: &str) -> String {
    let starts = PULL_SECRET_STARTS.iter().filter(|start| line.contains(*start));
    let Some(start) = starts.filter_map(|start| line.find(start)).min() else {
        return line.to_owned();
    };
    let ends = ["}\": ", "}\\\": ", "}': "];
    let end = ends.iter().filter_map(|end| line[start..].rfind(end)).max();
    let reason = end
        .map(|at| &line[start + at..])
        .filter(|it| !it.contains("auth\\") && !it.contains("auth\""));
    format!("{}[secret]{}", &line[..start], reason.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_plain_escaped_and_inside_a_pull_secret() {
        let mut redactor = Redactor::default();
        ["pass", "pass\"word", "a"].iter().for_each(|secret| redactor.learn(secret));
        assert_eq!(redactor.clean(r#"a "pass\"word" or pass"#), r#"a "[secret]" or [secret]"#);
        assert_eq!(
            redactor.clean(r#"Invalid value: "{\"auths\":{\"q\":1}}""#),
            r#"Invalid value: "{[secret]"#
        );
        assert_eq!(
            redactor.clean(r#"Invalid value: "{\"auths\":{\"q\":1}}": illegal base64"#),
            r#"Invalid value: "{[secret]}": illegal base64"#
        );
    }
}
