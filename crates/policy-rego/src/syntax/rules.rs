//! Parsing of modules and rule heads.

use super::{
    Branch, Import, Kind, Module, Rule, Statement, Term, lexer,
    parser::{FUTURE_KEYWORDS, Parser},
};
use crate::{Error, Location, Syntax, error::Result};

const MAX_SOURCE_BYTES: usize = 2 << 20;

pub fn parse(source: &str, lib: Option<usize>, syntax: Syntax) -> Result<Module> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::compile(
            Location { lib, line: 1 },
            "the source is larger than 2 MiB",
        ));
    }
    let mut parser = Parser::new(lexer::tokens(source, lib)?);
    if syntax == Syntax::V1 {
        parser.use_v1();
        parser.template_strings = true;
    }
    let at = parser.at();
    parser.expect("package")?;
    let package = parser.path()?;
    let (mut imports, mut rules) = (Vec::new(), Vec::new());
    while !parser.peek().text.is_empty() {
        if parser.eat("import") {
            imports.extend(parser.import()?);
        } else if !parser.eat(";") {
            parser.rule(&mut rules)?;
        }
    }
    Ok(Module {
        at,
        package,
        imports,
        rules,
        v1: parser.v1,
    })
}

impl Parser<'_> {
    fn use_v1(&mut self) {
        self.v1 = true;
        self.future_keywords = FUTURE_KEYWORDS.into();
    }

    fn reference(&mut self) -> Result<Term> {
        let root = self.identifier()?;
        self.keys(root)
    }

    fn path(&mut self) -> Result<Vec<String>> {
        let term = self.reference()?;
        term.path()
            .ok_or_else(|| Error::compile(term.at, "the path must consist of names"))
    }

    fn import(&mut self) -> Result<Option<Import>> {
        let at = self.at();
        let path = self.path()?;
        match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["rego", "v1"] => self.use_v1(),
            ["future", "keywords"] => self.future_keywords = FUTURE_KEYWORDS.into(),
            ["future", "keywords", "not"] => self.future_not = true,
            ["future", "keywords", "every"] => self.future_keywords.extend(["every", "in"]),
            ["future", "keywords", word] if FUTURE_KEYWORDS.contains(&word) => {
                self.future_keywords
                    .extend(FUTURE_KEYWORDS.iter().filter(|known| **known == word));
            }
            ["data", "lib", ..] => {
                let names = if self.eat("as") {
                    self.path()?
                } else {
                    path.clone()
                };
                let alias = names.last().cloned().unwrap_or_default();
                return Ok(Some(Import { path, alias }));
            }
            _ => {
                let path = path.join(".");
                let allowed = "only data.lib, future.keywords and rego.v1 can be imported";
                return Err(Error::compile(at, format!("bad import {path}: {allowed}")));
            }
        }
        Ok(None)
    }

    /// Reads one head, and adds a rule for each body that follows it.
    fn rule(&mut self, rules: &mut Vec<Rule>) -> Result<()> {
        let at = self.at();
        let default = self.eat("default");
        let mut head = self.reference()?;
        let is_function = self.sees("(");
        let parameters = if is_function {
            self.arguments()?
        } else {
            Vec::new()
        };
        let mut member = !is_function && self.eat("contains");
        let mut value = if member {
            Some(self.expression()?)
        } else {
            self.value()?
        };

        // Without `if`, `name[term]` adds to a set; with it, it makes a key of an object.
        if let Kind::Ref(root, keys) = &head.kind
            && let [key] = keys.as_slice()
            && value.is_none()
            && !is_function
            && !self.sees("if")
        {
            if self.v1 {
                return Err(Error::compile(
                    at,
                    "in Rego v1 a set rule needs `contains` and `if`",
                ));
            }
            (member, value) = (true, Some(key.clone()));
            head = (**root).clone();
        }
        let (path, keys) = head.split_path().ok_or_else(|| self.unexpected("a rule"))?;
        if is_function && !keys.is_empty() {
            return Err(Error::compile(
                at,
                "the name of a function cannot contain variables",
            ));
        }

        let body = self.rule_body()?;
        if body.is_empty() && value.is_none() && !is_function && path.len() + keys.len() == 1 {
            return Err(self.unexpected(&format!("a value or a body for {}", path[0])));
        }
        if default && (member || value.is_none() || !body.is_empty() || !keys.is_empty()) {
            return Err(Error::compile(
                at,
                "a default rule takes a value and no body",
            ));
        }
        let value = value.unwrap_or_else(|| Term::constant(at, true));
        let keys = keys.to_vec();
        let template = Rule {
            at,
            path,
            keys,
            parameters,
            member,
            default,
            branches: Vec::new(),
        };
        let mut next = Some((at, body));
        while let Some((at, body)) = next {
            let mut branches = vec![Branch {
                value: value.clone(),
                body,
            }];
            while self.sees("else") {
                if member || default || !template.keys.is_empty() {
                    return Err(Error::compile(
                        self.at(),
                        "`else` cannot follow this kind of rule",
                    ));
                }
                let at = self.advance().at;
                let value = self.value()?.unwrap_or_else(|| Term::constant(at, true));
                branches.push(Branch {
                    value,
                    body: self.rule_body()?,
                });
            }
            rules.push(Rule {
                at,
                branches,
                ..template.clone()
            });
            next = if self.sees("{") {
                Some((self.at(), self.block()?))
            } else {
                None
            };
        }
        Ok(())
    }

    fn value(&mut self) -> Result<Option<Term>> {
        if self.eat(":=") || self.eat("=") {
            self.expression().map(Some)
        } else {
            Ok(None)
        }
    }

    fn rule_body(&mut self) -> Result<Vec<Statement>> {
        if self.eat("if") {
            if !self.sees("{") {
                return Ok(vec![self.statement()?]);
            }
            // The brace may also open a set or an object.
            self.attempt(Self::block)
                .or_else(|error| self.statement().map(|only| vec![only]).map_err(|_| error))
        } else if !self.sees("{") {
            Ok(Vec::new())
        } else if self.v1 {
            Err(Error::compile(
                self.at(),
                "in Rego v1 a rule body needs `if`",
            ))
        } else {
            self.block()
        }
    }
}
