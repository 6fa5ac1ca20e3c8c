//! Testing a line against thousands of expressions at once.
//!
//! One pass finds the literals in the line. Only an expression whose literals are there is run,
//! and it is compiled when that first happens.
//!
//! A pattern matches one line, so no cause can compare values. For example, two hosts' `ip addr`
//! output does not show a duplicate address.

use std::collections::HashMap;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

use super::literals;

const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_CACHE_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TestId(usize);

struct Expression {
    source: String,
    is_gated: bool,
    compiled: OnceLock<Result<Regex, String>>,
    /// The tests that are tried when its literals are found.
    opens: Vec<TestId>,
}

impl Expression {
    fn compiled(&self) -> &Result<Regex, String> {
        self.compiled.get_or_init(|| {
            let mut builder = RegexBuilder::new(&self.source);
            builder.unicode(false).case_insensitive(true);
            builder.size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_CACHE_BYTES);
            builder.build().map_err(|error| error.to_string())
        })
    }
}

struct Test {
    all: Vec<usize>,
    none: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Matcher {
    expressions: Vec<Expression>,
    by_source: HashMap<String, usize>,
    tests: Vec<Test>,
    /// Tests with no literal, which every line is put to.
    ungated: Vec<TestId>,
    /// Each with the expression that requires it.
    literals: Vec<(Vec<u8>, usize)>,
    finder: Option<AhoCorasick>,
}

impl Matcher {
    /// A line passes when it matches all of `all` and none of `none`.
    pub(super) fn add(&mut self, all: &[String], none: &[String]) -> Result<TestId, String> {
        let id = TestId(self.tests.len());
        let mut intern = |sources: &[String]| -> Result<Vec<_>, String> {
            sources.iter().map(|source| self.intern(source)).collect()
        };
        let test = Test { all: intern(all)?, none: intern(none)? };
        match test.all.iter().find(|it| self.expressions[**it].is_gated) {
            Some(gate) => self.expressions[*gate].opens.push(id),
            None => self.ungated.push(id),
        }
        self.tests.push(test);
        Ok(id)
    }

    fn intern(&mut self, source: &str) -> Result<usize, String> {
        if let Some(known) = self.by_source.get(source) {
            return Ok(*known);
        }
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
        let literals = literals::required(&parser.parse(source).map_err(|it| it.to_string())?);
        let index = self.expressions.len();
        self.expressions.push(Expression {
            source: source.to_owned(),
            is_gated: literals.is_some(),
            compiled: OnceLock::new(),
            opens: Vec::new(),
        });
        self.literals.extend(literals.into_iter().flatten().map(|literal| (literal, index)));
        self.by_source.insert(source.to_owned(), index);
        Ok(index)
    }

    /// Compiles a test's expressions now, to learn whether they can be.
    pub(super) fn check(&self, test: TestId) -> Result<(), String> {
        let Test { all, none } = &self.tests[test.0];
        let mut compiled = all.iter().chain(none).map(|it| self.expressions[*it].compiled());
        compiled.try_for_each(|it| it.as_ref().map(drop).map_err(Clone::clone))
    }

    /// The bytes that the test's last expression matches, which is mostly the one for the reason.
    pub(super) fn locate(&self, test: TestId, line: &str) -> Option<std::ops::Range<usize>> {
        let expression = self.expressions[*self.tests[test.0].all.last()?].compiled();
        let found = expression.as_ref().ok()?.find(line.as_bytes())?;
        Some(line.floor_char_boundary(found.start())..line.ceil_char_boundary(found.end()))
    }

    /// After the last `add`.
    pub(super) fn seal(&mut self) -> Result<(), String> {
        let mut builder = AhoCorasick::builder();
        let literals = self.literals.iter().map(|(literal, _)| literal);
        self.finder = Some(
            builder.ascii_case_insensitive(true).build(literals).map_err(|it| it.to_string())?,
        );
        Ok(())
    }

    /// In ascending order.
    pub(super) fn passed(&self, line: &str) -> Vec<TestId> {
        let found = self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(line));
        let mut open: Vec<_> = found.map(|it| self.literals[it.pattern().as_usize()].1).collect();
        open.sort_unstable();
        open.dedup();
        let may_match =
            |it: &usize| !self.expressions[*it].is_gated || open.binary_search(it).is_ok();
        let matches = |it: &usize| {
            self.expressions[*it].compiled().as_ref().is_ok_and(|it| it.is_match(line.as_bytes()))
        };
        let passes = |id: &TestId| {
            let Test { all, none } = &self.tests[id.0];
            all.iter().all(may_match)
                && all.iter().all(matches)
                && !none.iter().any(|it| may_match(it) && matches(it))
        };
        let tried = open.iter().flat_map(|it| &self.expressions[*it].opens).chain(&self.ungated);
        let mut passed: Vec<_> = tried.copied().filter(passes).collect();
        passed.sort_unstable();
        passed
    }
}
