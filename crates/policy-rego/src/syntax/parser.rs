//! The parser's cursor, and the statements of a body.

use super::{Form, Iteration, Kind, Overrides, Statement, Term, lexer::Token};
use crate::{Error, Location, error::Result};

pub const FUTURE_KEYWORDS: [&str; 4] = ["contains", "every", "if", "in"];
const KEYWORDS: [&str; 11] = [
    "as", "default", "else", "false", "import", "not", "null", "package", "some", "true", "with",
];
const MAX_DEPTH: usize = 400;
/// How often backtracking may reread the average token.
const MAX_PASSES: usize = 50;

pub struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    steps_left: usize,
    pub depth: usize,
    pub future_keywords: Vec<&'static str>,
    pub v1: bool,
    /// Whether the module has imported `future.keywords.not`.
    pub future_not: bool,
    /// Whether the template is in v1. `import rego.v1` is not enough for template strings.
    pub template_strings: bool,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Vec<Token<'a>>) -> Self {
        let steps_left = tokens.len() * MAX_PASSES;
        Self {
            tokens,
            position: 0,
            steps_left,
            depth: 0,
            future_keywords: Vec::new(),
            v1: false,
            future_not: false,
            template_strings: false,
        }
    }

    pub fn peek(&self) -> &Token<'a> {
        &self.tokens[self.position]
    }

    pub fn at(&self) -> Location {
        self.peek().at
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn is_keyword(&self, word: &str) -> bool {
        KEYWORDS.contains(&word) || self.future_keywords.contains(&word)
    }

    /// Whether the next token is this symbol or keyword. A keyword followed by a dot is a name.
    pub fn sees(&self, text: &str) -> bool {
        let token = self.peek();
        token.text == text && (!token.is_word() || (self.is_keyword(text) && !self.dot_follows()))
    }

    pub fn dot_follows(&self) -> bool {
        self.tokens
            .get(self.position + 1)
            .is_some_and(|next| next.text == "." && !next.after_space)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(text);
        if seen {
            self.advance();
        }
        seen
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{text}`")))
        }
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let found = match self.peek().text {
            "" => "the end of the source".into(),
            word if FUTURE_KEYWORDS.contains(&word) && !self.is_keyword(word) => {
                format!("`{word}`, which needs `import future.keywords.{word}` or Rego v1")
            }
            text => format!("`{text:.40}`"),
        };
        Error::compile(self.at(), format!("expected {wanted}, found {found}"))
    }

    /// Goes one level deeper into the tree. The caller restores `depth`.
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.depth > MAX_DEPTH || self.steps_left == 0 {
            return Err(Error::compile(
                self.at(),
                "the expression is nested too deeply",
            ));
        }
        Ok(())
    }

    /// Tries one reading, and consumes nothing if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = (self.position, self.depth);
        read(self).inspect_err(|_| (self.position, self.depth) = before)
    }

    pub fn block(&mut self) -> Result<Vec<Statement>> {
        self.expect("{")?;
        self.body("}")
    }

    /// Statements, up to and including `close`.
    pub fn body(&mut self, close: &str) -> Result<Vec<Statement>> {
        self.descend()?;
        let mut body = Vec::new();
        loop {
            body.push(self.statement()?);
            let separated = self.eat(";") || self.peek().starts_line;
            if self.eat(close) {
                self.depth -= 1;
                return Ok(body);
            }
            if !separated {
                return Err(self.unexpected(&format!("a new line, `;` or `{close}`")));
            }
        }
    }

    pub fn statement(&mut self) -> Result<Statement> {
        let at = self.at();
        let negated = self.eat("not");
        let form = if negated && self.future_not {
            self.negation()?
        } else if !negated && self.eat("some") {
            self.some()?
        } else if !negated && self.eat("every") {
            let names = self.patterns()?;
            Form::Every(self.iteration(names)?, self.block()?)
        } else {
            self.expression_form(negated)?
        };
        Ok(Statement {
            at,
            negated: negated && !self.future_not,
            form,
            overrides: self.overrides()?,
        })
    }

    fn expression_form(&mut self, negated: bool) -> Result<Form> {
        let left = self.expression_or_pair()?;
        Ok(if self.eat(":=") {
            if negated {
                let problem = "cannot assign variables inside `not`";
                return Err(Error::compile(left.at, problem));
            }
            Form::Assign(left, self.expression_or_pair()?)
        } else if self.eat("=") {
            Form::Unify(left, self.expression_or_pair()?)
        } else {
            Form::Term(left)
        })
    }

    fn negation(&mut self) -> Result<Form> {
        let has_braces = self.sees("{");
        let body = if has_braces {
            self.block()?
        } else {
            vec![Statement {
                at: self.at(),
                negated: false,
                form: self.expression_form(true)?,
                overrides: Vec::new(),
            }]
        };
        Ok(Form::Not { body, has_braces })
    }

    pub fn overrides(&mut self) -> Result<Overrides> {
        let mut overrides = Vec::new();
        while self.eat("with") {
            let target = self.term()?;
            self.expect("as")?;
            overrides.push((target, self.expression()?));
        }
        Ok(overrides)
    }

    fn some(&mut self) -> Result<Form> {
        let patterns = self.patterns()?;
        if self.sees("in") {
            Ok(Form::SomeIn(self.iteration(patterns)?))
        } else if patterns
            .iter()
            .all(|term| matches!(term.kind, Kind::Name(_)))
        {
            Ok(Form::Some(patterns))
        } else {
            Err(self.unexpected("`in`"))
        }
    }

    fn patterns(&mut self) -> Result<Vec<Term>> {
        let mut patterns = vec![self.term()?];
        while self.eat(",") {
            patterns.push(self.term()?);
        }
        Ok(patterns)
    }

    fn iteration(&mut self, mut patterns: Vec<Term>) -> Result<Iteration> {
        let at = self.at();
        self.expect("in")?;
        let (Some(value), key, None) = (patterns.pop(), patterns.pop(), patterns.pop()) else {
            return Err(Error::compile(
                at,
                "`in` takes a value, or a key and a value",
            ));
        };
        let key = key.unwrap_or_else(|| Term::name(at, "_"));
        Ok(Iteration {
            key,
            value,
            collection: self.expression()?,
        })
    }
}
