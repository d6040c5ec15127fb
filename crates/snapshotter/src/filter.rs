//! containerd's language of filters, as in `kind==active,labels."example.org/team"~=/^web|db$/`.

use std::str::FromStr;

use regex_lite::Regex;

use crate::Error;
use crate::messages::Info;

/// Conditions that must all hold.
pub(crate) struct Filter(Vec<(Vec<String>, Test)>);

enum Test {
    Present,
    Equal(String),
    Unequal(String),
    Matches(Regex),
}

impl Filter {
    pub(crate) fn matches(&self, info: &Info) -> bool {
        self.0.iter().all(|(path, test)| {
            let value = match path[0].as_str() {
                "name" => Some(info.name.as_str()),
                "parent" => Some(info.parent.as_str()),
                "kind" => Some(info.kind().word()),
                "labels" => info.labels.get(&path[1..].join(".")).map(String::as_str),
                _ => None,
            };
            match test {
                Test::Present => value.is_some(),
                Test::Equal(wanted) => value == Some(wanted),
                Test::Unequal(unwanted) => value.unwrap_or_default() != unwanted,
                Test::Matches(pattern) => pattern.is_match(value.unwrap_or_default()),
            }
        })
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> crate::Result<Filter> {
        let mut parser = Parser { rest: text };
        parser.filter().map_err(|problem| {
            let position_bytes = text.len() - parser.rest.len();
            Error::Invalid(format!("the filter {text:?} is malformed at byte {position_bytes}: {problem}"))
        })
    }
}

type Parsed<T> = Result<T, String>;

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn filter(&mut self) -> Parsed<Filter> {
        let mut conditions = Vec::new();
        while !self.rest.trim_start().is_empty() {
            if !conditions.is_empty() && !self.accept(",") {
                return Err("expected a comma, ==, != or ~=".into());
            }
            conditions.push((self.path()?, self.test()?));
        }
        Ok(Filter(conditions))
    }

    fn path(&mut self) -> Parsed<Vec<String>> {
        let mut path = Vec::new();
        while path.is_empty() || self.accept(".") {
            path.push(self.text("a field", &['"'], |letter| letter.is_ascii_alphanumeric() || letter == '_')?);
        }
        Ok(path)
    }

    fn test(&mut self) -> Parsed<Test> {
        let is_plain = |letter: char| letter != ',' && !letter.is_whitespace();
        Ok(if self.accept("==") {
            Test::Equal(self.text("a value", &['"'], is_plain)?)
        } else if self.accept("!=") {
            Test::Unequal(self.text("a value", &['"'], is_plain)?)
        } else if self.accept("~=") {
            let pattern = self.text("a pattern", &['"', '/', '|'], is_plain)?;
            Test::Matches(Regex::new(&pattern).map_err(|error| error.to_string())?)
        } else {
            Test::Present
        })
    }

    fn accept(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Text in one of the `quotes`, or else a run of plain letters.
    fn text(&mut self, what: &str, quotes: &[char], is_plain: impl Fn(char) -> bool) -> Parsed<String> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(quotes) {
            return self.quoted();
        }
        let (text, rest) = self.rest.split_at(self.rest.find(|letter| !is_plain(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        if text.is_empty() { Err(format!("expected {what}")) } else { Ok(text.into()) }
    }

    fn letter(&mut self) -> Parsed<char> {
        let letter = self.rest.chars().next().ok_or("a quote is not closed")?;
        self.rest = &self.rest[letter.len_utf8()..];
        Ok(letter)
    }

    /// The escapes are those of Go's strings.
    fn quoted(&mut self) -> Parsed<String> {
        let (quote, mut bytes) = (self.letter()?, Vec::new());
        loop {
            let letter = match self.letter()? {
                letter if letter == quote => {
                    return String::from_utf8(bytes).map_err(|_| "the text is not UTF-8".into());
                }
                '\\' if self.rest.starts_with(|letter| matches!(letter, 'x' | '0'..='3')) => {
                    bytes.push(if self.accept("x") { self.number(2, 16) } else { self.number(3, 8) }? as u8);
                    continue;
                }
                '\\' => self.escape(quote)?,
                letter => letter,
            };
            bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    fn escape(&mut self, quote: char) -> Parsed<char> {
        let letter = match self.letter()? {
            'u' => char::from_u32(self.number(4, 16)?),
            'U' => char::from_u32(self.number(8, 16)?),
            letter if letter == quote => Some(quote),
            letter => r"abfnrtv\".find(letter).and_then(|index| "\x07\x08\x0c\n\r\t\x0b\\".chars().nth(index)),
        };
        letter.ok_or_else(|| "the escape is unknown".into())
    }

    fn number(&mut self, digits: usize, radix: u32) -> Parsed<u32> {
        (0..digits)
            .try_fold(0, |number, _| Ok(number * radix + self.letter()?.to_digit(radix).ok_or("expected a digit")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::Kind;

    #[test]
    fn filters_mean_what_they_do_in_containerd() {
        let labels = [("example.org/team".into(), "wéb, \"a\"\n".into()), ("a.b".into(), "1".into())].into();
        let info = Info { name: "k8s.io/7/x".into(), kind: Kind::Active.into(), labels, ..Info::default() };
        let matches = |text: &str| text.parse::<Filter>().unwrap().matches(&info);
        let passed = [
            "",
            "name==k8s.io/7/x",
            " kind == active , labels.a.b ",
            r#"parent=="",labels.missing!=1"#,
            r#"labels."example.org/team"=="w\xc3\251b, \"\u0061\"\n""#,
            r"name~=/^k8s.io\/\\d/,name~=|7/x$|,labels.missing~=^$",
        ];
        passed.into_iter().for_each(|text| assert!(matches(text), "{text}"));
        let failed = ["name==k8s", "kind==active,parent!=\"\"", "labels.a", "labels.missing==\"\"", "size", "name~=^x"];
        failed.into_iter().for_each(|text| assert!(!matches(text), "{text}"));
    }

    #[test]
    fn a_malformed_filter_is_refused() {
        for text in ["name=x", "name==", "name,", ",", "labels.", "name==\"x", "name==\"\\q\"", "name~=(", "a b", "é"]
        {
            assert!(matches!(text.parse::<Filter>(), Err(Error::Invalid(_))), "{text}");
        }
    }
}
