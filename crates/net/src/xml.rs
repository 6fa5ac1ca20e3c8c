//! An XML answer as a tree of elements, with namespaces' prefixes dropped.

use quick_xml::Reader;
use quick_xml::escape::{escape, resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};

const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Element {
    pub name: String,
    pub text: String,
    /// `xsi:type`.
    pub schema_type: String,
    /// The others, but for namespaces.
    attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
}

impl Element {
    /// `None` if the text is not XML, or is nested over 64 deep.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(str::from_utf8(bytes).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            let text = match reader.read_event().ok()? {
                Event::Start(_) if open.len() >= MAX_DEPTH => return None,
                Event::Start(start) => {
                    open.push(Self::begin(&start));
                    continue;
                }
                Event::End(_) => {
                    let done = open.pop()?;
                    match open.last_mut() {
                        Some(parent) => parent.children.push(done),
                        None => return Some(done),
                    }
                    continue;
                }
                Event::Text(text) => text.to_string(),
                Event::CData(text) => text.to_string(),
                Event::GeneralRef(name) => match name.resolve_char_ref().ok()? {
                    Some(c) => c.to_string(),
                    None => resolve_xml_entity(&name)?.to_owned(),
                },
                Event::Eof => return None,
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text.push_str(&text);
            }
        }
    }

    fn begin(start: &BytesStart<'_>) -> Self {
        let mut element = Self { name: start.local_name().as_ref().to_owned(), ..Self::default() };
        for attribute in
            start.attributes().flatten().filter(|it| it.key.as_namespace_binding().is_none())
        {
            let value = unescape(&attribute.value).map(Into::into).unwrap_or_default();
            match attribute.key.local_name().as_ref() {
                "type" if attribute.key.prefix().is_some() => element.schema_type = value,
                name => element.attributes.push((name.to_owned(), value)),
            }
        }
        element
    }

    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.iter().find(|it| it.0 == name).map_or("", |it| &it.1)
    }

    /// To be sent back under this name.
    pub fn to_xml(&self, name: &str) -> String {
        let own = self.attributes.iter().map(|(name, value)| (name.as_str(), value));
        let all = own.chain(Some(("xsi:type", &self.schema_type)).filter(|it| !it.1.is_empty()));
        let attributes: String =
            all.map(|(name, value)| format!(" {name}=\"{}\"", escaped(value))).collect();
        let content = match self.children.is_empty() {
            true => escaped(&self.text),
            false => self.children.iter().map(|it| it.to_xml(&it.name)).collect(),
        };
        format!("<{name}{attributes}>{content}</{name}>")
    }

    /// The elements at a path such as `reservationSet/item`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |parents, name| {
            parents.iter().flat_map(|it| &it.children).filter(|it| it.name == name).collect()
        })
    }

    /// The trimmed text of the first element at the path; empty if there is none.
    pub fn get(&self, path: &str) -> &str {
        self.all(path).first().map_or("", |element| element.text.trim())
    }

    pub fn texts(&self, path: &str) -> Vec<&str> {
        self.all(path).iter().map(|element| element.text.trim()).collect()
    }

    /// The first element of this name at any depth.
    pub fn search(&self, name: &str) -> Option<&Self> {
        let below = || self.children.iter().find_map(|child| child.search(name));
        Some(self).filter(|it| it.name == name).or_else(below)
    }
}

/// Makes text safe inside an element or an attribute.
pub fn escaped(text: &str) -> String {
    escape(text).into_owned()
}

/// An element that holds this text.
pub fn tagged(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escaped(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_unescaped_and_depth_is_bounded() {
        let root = Element::parse(br#"<s:a><b type="T">x &amp; &#121;</b><b/></s:a>"#).unwrap();
        assert_eq!((root.name.as_str(), root.texts("b")), ("a", vec!["x & y", ""]));
        assert_eq!(root.children[0].to_xml("c"), r#"<c type="T">x &amp; y</c>"#);
        assert_eq!(Element::parse(("<a>".repeat(99) + &"</a>".repeat(99)).as_bytes()), None);
    }
}
