//! Takes whole lines through the screen to the library's parser, and says where a fault is.
//!
//! The library scans an unfinished token anew whenever it is asked for more, so it is asked only
//! outside of long strings.

use std::borrow::Cow;

use hashfold_io::Result;

use super::Document;
use super::fault::{Class, Fault, Objection, Place, column_after, shortened};
use super::footprint::Footprint;
use super::library::{Library, Refusal};
use super::screen::Screen;
use super::statements::Statements;
use super::tokens::{Kind, Scanner, Token};

/// The outer error is the job's, and the inner one the text's.
pub(super) type Outcome = Result<Result<(), Fault>>;

pub(super) struct Reader<'a> {
    source: Document<'a>,
    scanner: Scanner,
    screen: Screen<'a>,
    library: Library<'a>,
    footprint: Footprint,
    /// The lines that have been begun.
    pub lines: u64,
    /// The last string of several lines: where it starts, and its length before this line.
    long_string: Option<(Place, usize)>,
    /// The line at which the footprint outgrew the budget. From there on the text is only measured.
    pub outgrown_at: Option<u64>,
}

/// The line that is being read, and how much of it the library has.
struct Line<'t> {
    /// From the line's start to the end of the block.
    text: &'t [u8],
    scanner: Scanner,
    fed: usize,
    /// An offset in the library's input and the same place in `text`, with nothing respelt since.
    anchor: (u64, usize),
}

impl<'a> Reader<'a> {
    pub fn new(source: Document<'a>, screen: Screen<'a>) -> Reader<'a> {
        Reader {
            source,
            scanner: Scanner::default(),
            screen,
            library: Library::new(source),
            footprint: Footprint::default(),
            lines: 0,
            long_string: None,
            outgrown_at: None,
        }
    }

    /// Reads whole lines. Without `statements` it only checks them.
    pub fn read(
        &mut self,
        mut text: &[u8],
        mut statements: Option<&mut Statements<'_>>,
    ) -> Outcome {
        while !text.is_empty() {
            self.lines += 1;
            let anchor = (self.library.fed_bytes(), 0);
            let mut line = Line { text, scanner: self.scanner, fed: 0, anchor };
            if let Err(fault) = self.read_line(&mut line, statements.as_deref_mut())? {
                return Ok(Err(fault));
            }
            text = &text[line.fed..];
        }
        if let Some(statements) = statements {
            statements.counts.warnings += std::mem::take(&mut self.screen.warnings);
        }
        Ok(Ok(()))
    }

    /// The last line's end has brought out all statements, so this can only find fault.
    pub fn end(&mut self) -> Result<(), Fault> {
        if let Some((place, _)) = self.open_string() {
            let objection = Class::Broken.because("the string is never closed");
            return Err(Fault { place: place.clone(), objection });
        }
        let place = Place { line: self.lines, column: None, term: "the end of the input".into() };
        let ended = self.screen.end().and_then(|()| self.library.end());
        ended.map_err(|objection| Fault { place, objection })
    }

    /// Where the long string that is open starts, and its length so far.
    pub fn open_string(&self) -> Option<&(Place, usize)> {
        self.long_string.as_ref().filter(|_| self.scanner.is_within_string())
    }

    /// The length of record for which the budget must be planned to read all so far.
    pub fn needed_record_bytes(&self) -> usize {
        self.footprint.record_bytes(self.screen.declared_bytes())
    }

    pub fn base_len(&self) -> usize {
        self.screen.base_len()
    }

    fn read_line(
        &mut self,
        line: &mut Line<'_>,
        mut statements: Option<&mut Statements<'_>>,
    ) -> Outcome {
        let (mut end, mut earlier_bytes) = (0, self.open_string().map_or(0, |open| open.1));
        loop {
            let (start, was_within_string) = (end, self.scanner.is_within_string());
            let token = self.scanner.next(&line.text[start..]);
            end += token.map_or(0, |token| token.text.len());
            let Some(token) = token.filter(|token| token.kind != Kind::LineEnd) else { break };
            if token.is_space() {
                continue;
            }
            let is_long = was_within_string || token.text.get(..3) == Some(&[token.text[0]; 3]);
            let respelt = match self.screen(token, is_long, &line.text[end..]) {
                Ok(respelt) => respelt,
                Err(objection) => {
                    // The library may object to something before it.
                    let earlier = self.feed(line, start, None, statements)?;
                    let place = self.place(line, start);
                    return Ok(earlier.and(Err(Fault { place, objection })));
                }
            };
            if self.scanner.is_within_string() && !was_within_string {
                // Faults before the string must be found while their line is at hand.
                if let Err(fault) = self.feed(line, start, None, statements.as_deref_mut())? {
                    return Ok(Err(fault));
                }
                (self.long_string, earlier_bytes) = (Some((self.place(line, start), 0)), 0);
            }
            let keeps_case =
                token.kind == Kind::AtWord && !self.source.load.jena.normalises_language_tags();
            if respelt.is_some() || keeps_case {
                let fed = self.feed(line, start, respelt.as_deref(), statements.as_deref_mut())?;
                if fed.is_err() {
                    return Ok(fed);
                }
                if respelt.is_some() {
                    (line.fed, line.anchor) = (end, (self.library.fed_bytes(), end));
                } else {
                    self.library.spell_next_tag(&token.text[1..]);
                }
            }
        }
        self.footprint.see_record(end.max(earlier_bytes));
        if let Some((_, bytes)) =
            self.long_string.as_mut().filter(|_| self.scanner.is_within_string())
        {
            *bytes = earlier_bytes + end - line.fed;
            self.add(line, end);
            return Ok(Ok(()));
        }
        self.feed(line, end, None, statements)
    }

    #[inline]
    fn screen(
        &mut self,
        token: Token<'_>,
        is_long: bool,
        after: &[u8],
    ) -> Result<Option<Cow<'static, str>>, Objection> {
        if token.kind == Kind::String && !is_long {
            self.screen.check_short_string(token.text)?;
        }
        let respelt = self.screen.pass(token, after)?;
        let term_bytes = match (&respelt, token.kind) {
            (Some(respelt), _) => respelt.len(),
            (None, Kind::Name) => self.screen.longest_prefix() + token.text.len(),
            (None, _) => token.text.len(),
        };
        self.footprint.see(token, term_bytes);
        Ok(respelt)
    }

    /// Gives the library the line up to `end`, unless that would take it past the budget.
    fn add(&mut self, line: &mut Line<'_>, end: usize) {
        if !self.source.syntax.is_line_based()
            && self.needed_record_bytes() > self.source.record_bytes
        {
            self.outgrown_at.get_or_insert(self.lines);
        }
        if self.outgrown_at.is_none() {
            self.library.extend(&line.text[line.fed..end]);
        }
        line.fed = end;
    }

    /// Has the library parse the line up to `end`, and what stands for the token there.
    fn feed(
        &mut self,
        line: &mut Line<'_>,
        end: usize,
        respelt: Option<&str>,
        statements: Option<&mut Statements<'_>>,
    ) -> Outcome {
        self.add(line, end);
        if self.outgrown_at.is_some() {
            return Ok(Ok(()));
        }
        if let Some(respelt) = respelt {
            // The library holds on to a whole line, which respelling can make far longer.
            let gap: &[u8] = if self.source.syntax.is_line_based() { b" " } else { b"\n" };
            [b" ", respelt.as_bytes(), gap].iter().for_each(|text| self.library.extend(text));
        }
        let drained = self.library.drain(&mut self.screen, statements)?;
        Ok(drained.map_err(|(refusal, objection)| Fault {
            place: self.place_of_refusal(refusal, line, end),
            objection,
        }))
    }

    fn place_of_refusal(&self, refusal: Refusal, line: &Line<'_>, end: usize) -> Place {
        let (anchor, at_anchor) = line.anchor;
        match (refusal, &self.long_string) {
            (Refusal::At(offset), Some((start, _)))
                if offset < anchor && at_anchor == 0 && line.scanner.is_within_string() =>
            {
                start.clone()
            }
            (Refusal::At(offset), _) => {
                self.place(line, end.min(at_anchor + offset.saturating_sub(anchor) as usize))
            }
            (Refusal::Of(term), _) => {
                let before = memchr::memmem::rfind(&line.text[..end], term.as_bytes());
                let column = before.map(|before| column_after(&line.text[..before]));
                Place { line: self.lines, column, term }
            }
        }
    }

    /// The place of the token that has the byte at `offset` of the line, or else of the next one.
    fn place(&self, line: &Line<'_>, offset: usize) -> Place {
        let mut tokens = line.scanner.tokens(line.text).filter(|it| it.1.kind != Kind::Space);
        let found = tokens.find(|(start, token)| {
            token.kind == Kind::LineEnd || start + token.text.len() > offset
        });
        let (before, term) = match found {
            Some((start, token)) if token.kind != Kind::LineEnd => {
                (&line.text[..start], shortened(token.text))
            }
            _ => {
                let whole = &line.text[..found.map_or(line.text.len(), |(start, _)| start)];
                (whole.trim_ascii_end(), "the end of the line".into())
            }
        };
        Place { line: self.lines, column: Some(column_after(before)), term }
    }
}
