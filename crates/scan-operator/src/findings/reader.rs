//! Cuts a file of findings, which arrives in pieces, into its findings.

use super::Finding;

/// Whoever compares or numbers findings keeps a few bytes for each.
const MOST_FINDINGS: usize = 1_000_000;
const BYTE_ORDER_MARK: [u8; 3] = [0xef, 0xbb, 0xbf];

/// What may come next in the file.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Start,
    FindingOrEnd,
    Finding,
    CommaOrEnd,
    Nothing,
}

/// Reads a JSON array of objects. Its errors never quote the file, which can hold secrets.
pub struct Reader {
    largest_finding: usize,
    /// What has arrived and is not yet part of a whole finding.
    rest: Vec<u8>,
    /// An unfinished finding is parsed again only once `rest` is this long, which keeps the work linear.
    next_try: usize,
    expected: Expected,
    count: usize,
}

impl Reader {
    /// `largest_finding` is in bytes, and bounds the reader's memory.
    pub fn new(largest_finding: usize) -> Self {
        Self {
            largest_finding,
            rest: Vec::new(),
            next_try: 0,
            expected: Expected::Start,
            count: 0,
        }
    }

    /// Takes the next piece of the file, and shows `visit` the findings that are whole by now.
    pub fn push(&mut self, piece: &[u8], visit: &mut dyn FnMut(&Finding)) -> Result<(), String> {
        self.rest.extend_from_slice(piece);
        match self.rest.len() < self.next_try {
            true => Ok(()),
            false => self.advance(visit),
        }
    }

    /// Ends the file, and returns how many findings it has.
    pub fn finish(mut self, visit: &mut dyn FnMut(&Finding)) -> Result<usize, String> {
        self.advance(visit)?;
        match self.expected {
            Expected::Nothing => Ok(self.count),
            Expected::Start => Err("the file is empty, but no findings would be []".into()),
            _ if self.count == 0 => Err("the file is cut off before its first finding ends".into()),
            _ => Err(format!("the file is cut off after finding {}", self.count)),
        }
    }

    fn advance(&mut self, visit: &mut dyn FnMut(&Finding)) -> Result<(), String> {
        // Checking all the text at once is quicker than checking each string. A piece may end
        // within a character.
        let (valid, is_invalid) = match str::from_utf8(&self.rest) {
            Ok(text) => (text, false),
            Err(error) => (
                str::from_utf8(&self.rest[..error.valid_up_to()]).unwrap_or_default(),
                error.error_len().is_some(),
            ),
        };
        let mut at = 0;
        while let Some(&byte) = self.rest.get(at) {
            let (number, mut length) = (self.count + 1, 1);
            self.expected = match (self.expected, byte) {
                (expected, b' ' | b'\t' | b'\r' | b'\n') => expected,
                (Expected::Start, _) if BYTE_ORDER_MARK.contains(&byte) => Expected::Start,
                (Expected::Start, b'[') => Expected::FindingOrEnd,
                (Expected::Start, 0xfe | 0xff) => {
                    return Err("the file is in UTF-16; save it as UTF-8".into());
                }
                (Expected::Start, b'{') => {
                    return Err("expected a JSON array of findings, which SARIF and the JSON of --diff are not".into());
                }
                (Expected::Finding, b']') => {
                    return Err(format!(
                        "there is a comma after the last finding, number {}",
                        self.count
                    ));
                }
                (Expected::Start, _) => return Err("expected a JSON array".into()),
                (Expected::FindingOrEnd | Expected::CommaOrEnd, b']') => Expected::Nothing,
                (Expected::FindingOrEnd | Expected::Finding, b'{') => {
                    if number > MOST_FINDINGS {
                        return Err(format!("the file has more than {MOST_FINDINGS} findings"));
                    }
                    let text = valid.get(at..).unwrap_or_default();
                    let Some(finding) = first_in(text, self.largest_finding, number)? else {
                        if is_invalid {
                            return Err(format!("finding {number} is not valid UTF-8"));
                        }
                        break;
                    };
                    visit(&finding);
                    length = finding.source().len();
                    self.count = number;
                    Expected::CommaOrEnd
                }
                (Expected::FindingOrEnd | Expected::Finding, _) => {
                    return Err(format!("finding {number} is not a JSON object"));
                }
                (Expected::CommaOrEnd, b',') => Expected::Finding,
                (Expected::CommaOrEnd, _) => {
                    return Err(format!("expected , or ] after finding {}", self.count));
                }
                (Expected::Nothing, _) => return Err("the file goes on after its array".into()),
            };
            at += length;
        }
        self.rest.drain(..at);
        self.next_try = (2 * self.rest.len()).min(self.largest_finding);
        Ok(())
    }
}

/// The finding at the start of `text`, or `None` if its end has not arrived.
fn first_in(text: &str, limit: usize, number: usize) -> Result<Option<Finding<'_>>, String> {
    match Finding::parse(&text[..text.floor_char_boundary(limit)], limit / 64) {
        Ok(finding) => Ok(Some(finding)),
        Err(error) if !error.is_eof() => Err(format!("finding {number}: {error}")),
        Err(_) if text.len() < limit => Ok(None),
        Err(_) => Err(format!(
            "finding {number} is larger than {} MiB",
            limit >> 20
        )),
    }
}
