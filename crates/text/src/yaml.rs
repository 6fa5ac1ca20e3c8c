//! Saying why a line is not valid YAML, without quoting it, since it may hold a secret.

/// Describes the mistake on the line with this number, counted from 1, as the end of a sentence about that line.
pub fn yaml_mistake(text: &str, number: usize) -> String {
    match pasting_mistake(text, number) {
        Some(fix) => format!("is not valid YAML: {fix}"),
        None => "is not valid YAML".to_owned(),
    }
}

/// Says how to fix the line with this number, if it has a mistake that pasting often causes.
pub fn pasting_mistake(text: &str, number: usize) -> Option<&'static str> {
    // A parser may notice a mistake only on the next line.
    let lines = || text.lines().take(number).skip(number.saturating_sub(2));
    if lines().any(|line| line.starts_with("```")) {
        Some("remove the Markdown fences")
    } else if lines().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
        Some("indent with spaces, not with tabs")
    } else if lines().any(|line| line.contains('\u{a0}')) {
        Some("replace its no-break spaces, which come from copying a web page")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasting_mistake_is_named_only_near_the_line_at_fault() {
        for (text, cause) in [("```yaml", "fences"), ("\ta: b", "tabs"), ("a:\u{a0}b", "no-break")]
        {
            let text = format!("{text}\nc: d\ne: [");
            assert_eq!(
                [1, 2, 3].map(|it| yaml_mistake(&text, it).contains(cause)),
                [true, true, false]
            );
        }
    }
}
