//! `explain FIELD`, from the table that the reader uses.

use slipway_finding::Finding;

use super::table::INSTALL_CONFIG;
use super::{Field, Shape};
use crate::suggest::nearest;

#[derive(Debug, Clone)]
pub struct Explanation {
    /// A whole path, or for one of `fields` just its name. Empty for the file itself.
    pub field: String,
    /// What it holds, in words.
    pub holds: String,
    pub about: String,
    pub openshift_only: bool,
    /// One level only.
    pub fields: Vec<Explanation>,
}

/// Takes a path in any letter case, with or without list indexes, as findings or upstream write it.
pub fn explain(path: &str) -> Result<Explanation, Finding> {
    let names = path.split('.').map(|part| part.split('[').next().unwrap_or_default().trim());
    let mut names = names.filter(|name| !name.is_empty()).peekable();
    names.next_if(|name| name.eq_ignore_ascii_case("installconfig"));

    let mut shape = INSTALL_CONFIG;
    let (mut found, mut about, mut openshift_only) =
        (Vec::new(), "The desired configuration of a cluster.".to_owned(), false);
    for name in names {
        let field = fields_of(shape).iter().find(|field| field.name.eq_ignore_ascii_case(name));
        let field = field.ok_or_else(|| unknown(name, &found.join("."), shape))?;
        (shape, about) = (field.shape, field.help());
        openshift_only |= is_never_for_kubernetes(field);
        found.push(field.name);
    }
    let describe = |field: String, shape, about: &str, openshift_only| Explanation {
        field,
        holds: holds(shape),
        about: about.to_owned(),
        openshift_only,
        fields: Vec::new(),
    };
    let child = |field: &Field| {
        describe(
            field.name.to_owned(),
            field.shape,
            field.about,
            openshift_only || is_never_for_kubernetes(field),
        )
    };
    let fields = fields_of(shape).iter().map(child).collect();
    Ok(Explanation { fields, ..describe(found.join("."), shape, &about, openshift_only) })
}

fn is_never_for_kubernetes(field: &Field) -> bool {
    field.openshift_only && !field.counts_on_clouds
}

fn fields_of(shape: Shape) -> &'static [Field] {
    match shape {
        Shape::Record(fields) => fields,
        Shape::List(item) => fields_of(*item),
        _ => &[],
    }
}

fn holds(shape: Shape) -> String {
    match shape {
        Shape::List(Shape::Record(_)) => "a list of maps".to_owned(),
        Shape::List(Shape::Text) => "a list of text".to_owned(),
        other => other.describe().to_owned(),
    }
}

fn unknown(name: &str, parent: &str, shape: Shape) -> Finding {
    let below = |parent: &str, name: &str| {
        if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
    };
    let mut guesses: Vec<_> = nearest(name, fields_of(shape).iter().map(|field| field.name))
        .map(|near| below(parent, near))
        .into_iter()
        .collect();
    guesses.extend(
        INSTALL_CONFIG
            .homes_of(name, "")
            .iter()
            .take(3)
            .map(|home| below(&home.replace("[]", ""), name)),
    );
    let fix = match shape {
        Shape::Any | Shape::Map(_) => format!(
            "slipway does not know the keys of {parent}: `slipway explain {parent}` says where they are defined."
        ),
        _ if guesses.is_empty() => {
            format!("`{}` lists the fields.", format!("slipway explain {parent}").trim_end())
        }
        _ => format!("Did you mean {}?", guesses.join(" or ")),
    };
    Finding::fail("usage", format!("there is no field {}", below(parent, name))).fix(fix)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_field_that_kubernetes_uses_in_a_cloud_is_not_called_openshift_only() {
        let marks = ["publish", "compute.platform.aws.type", "fips"]
            .map(|field| super::explain(field).unwrap().openshift_only);
        assert_eq!(marks, [false, false, true]);
    }
}
