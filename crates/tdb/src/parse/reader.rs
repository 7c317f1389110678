//! Feeds whole lines through the token filter to oxttl, and finds the positions of errors.
//!
//! oxttl rescans an unfinished token on each call, so it is called only outside of long strings.

use std::borrow::Cow;

use hashfold_io::Result;

use super::Document;
use super::error::{Cause, Class, ParseError, Position, column_after, truncated};
use super::filter::TokenFilter;
use super::footprint::Footprint;
use super::oxttl_parser::{ErrorAt, Oxttl};
use super::statements::Statements;
use super::tokens::{Kind, Lexer, Token};

/// The outer error ends the job. The inner one is in the text, and may be skipped.
pub(super) type ParseResult = Result<Result<(), ParseError>>;

pub(super) struct RdfReader<'a> {
    source: Document<'a>,
    lexer: Lexer,
    filter: TokenFilter<'a>,
    oxttl: Oxttl<'a>,
    footprint: Footprint,
    /// The number of the current line.
    pub lines: u64,
    /// The last multi-line string: where it starts, and its length before this line.
    long_string: Option<(Position, usize)>,
    /// The line at which the footprint outgrew the budget. From there on the text is only measured.
    pub outgrown_at: Option<u64>,
}

/// The line that is being read. oxttl has been given its first `fed` bytes.
struct Line<'t> {
    /// From the line's start to the end of the block.
    text: &'t [u8],
    lexer: Lexer,
    fed: usize,
    /// An offset in oxttl's input and the same point in `text`, with nothing rewritten since.
    anchor: (u64, usize),
}

impl<'a> RdfReader<'a> {
    pub fn new(source: Document<'a>, filter: TokenFilter<'a>) -> RdfReader<'a> {
        RdfReader {
            source,
            lexer: Lexer::default(),
            filter,
            oxttl: Oxttl::new(source),
            footprint: Footprint::default(),
            lines: 0,
            long_string: None,
            outgrown_at: None,
        }
    }

    /// Reads whole lines. Without `statements` it only validates.
    pub fn read(
        &mut self,
        mut text: &[u8],
        mut statements: Option<&mut Statements<'_>>,
    ) -> ParseResult {
        while !text.is_empty() {
            self.lines += 1;
            let anchor = (self.oxttl.fed_bytes(), 0);
            let mut line = Line { text, lexer: self.lexer, fed: 0, anchor };
            if let Err(error) = self.read_line(&mut line, statements.as_deref_mut())? {
                return Ok(Err(error));
            }
            text = &text[line.fed..];
        }
        if let Some(statements) = statements {
            statements.counts.warnings += std::mem::take(&mut self.filter.warnings);
        }
        Ok(Ok(()))
    }

    /// Fails if the input is cut short. The last line's end has already flushed all statements.
    pub fn end(&mut self) -> Result<(), ParseError> {
        if let Some((position, _)) = self.open_string() {
            let cause = Class::Broken.because("the string is never closed");
            return Err(ParseError { position: position.clone(), cause });
        }
        let position =
            Position { line: self.lines, column: None, term: "the end of the input".into() };
        let ended = self.filter.end().and_then(|()| self.oxttl.end());
        ended.map_err(|cause| ParseError { position, cause })
    }

    /// The start of the open multi-line string, and its length so far.
    pub fn open_string(&self) -> Option<&(Position, usize)> {
        self.long_string.as_ref().filter(|_| self.lexer.is_within_string())
    }

    /// The record length that the budget must allow for the text so far.
    pub fn needed_record_bytes(&self) -> usize {
        self.footprint.record_bytes(self.filter.declared_bytes())
    }

    pub fn base_len(&self) -> usize {
        self.filter.base_len()
    }

    fn read_line(
        &mut self,
        line: &mut Line<'_>,
        mut statements: Option<&mut Statements<'_>>,
    ) -> ParseResult {
        let (mut end, mut earlier_bytes) = (0, self.open_string().map_or(0, |open| open.1));
        loop {
            let (start, was_within_string) = (end, self.lexer.is_within_string());
            let token = self.lexer.next(&line.text[start..]);
            end += token.map_or(0, |token| token.text.len());
            let Some(token) = token.filter(|token| token.kind != Kind::LineEnd) else { break };
            if token.is_space() {
                continue;
            }
            let is_long = was_within_string || token.text.get(..3) == Some(&[token.text[0]; 3]);
            let rewrite = match self.filter(token, is_long, &line.text[end..]) {
                Ok(rewrite) => rewrite,
                Err(cause) => {
                    // An earlier error, which only oxttl can find, comes first.
                    let earlier = self.feed(line, start, None, statements)?;
                    let position = self.position(line, start);
                    return Ok(earlier.and(Err(ParseError { position, cause })));
                }
            };
            if self.lexer.is_within_string() && !was_within_string {
                // Errors before the string must be found while their line is at hand.
                if let Err(error) = self.feed(line, start, None, statements.as_deref_mut())? {
                    return Ok(Err(error));
                }
                (self.long_string, earlier_bytes) = (Some((self.position(line, start), 0)), 0);
            }
            let keeps_case =
                token.kind == Kind::AtWord && !self.source.load.jena.normalises_language_tags();
            if rewrite.is_some() || keeps_case {
                let fed = self.feed(line, start, rewrite.as_deref(), statements.as_deref_mut())?;
                if fed.is_err() {
                    return Ok(fed);
                }
                if rewrite.is_some() {
                    (line.fed, line.anchor) = (end, (self.oxttl.fed_bytes(), end));
                } else {
                    self.oxttl.set_raw_tag(&token.text[1..]);
                }
            }
        }
        self.footprint.add_record(end.max(earlier_bytes));
        if let Some((_, bytes)) =
            self.long_string.as_mut().filter(|_| self.lexer.is_within_string())
        {
            *bytes = earlier_bytes + end - line.fed;
            self.add(line, end);
            return Ok(Ok(()));
        }
        self.feed(line, end, None, statements)
    }

    #[inline]
    fn filter(
        &mut self,
        token: Token<'_>,
        is_long: bool,
        after: &[u8],
    ) -> Result<Option<Cow<'static, str>>, Cause> {
        if token.kind == Kind::String && !is_long {
            self.filter.check_short_string(token.text)?;
        }
        let rewrite = self.filter.pass(token, after)?;
        let term_bytes = match (&rewrite, token.kind) {
            (Some(rewrite), _) => rewrite.len(),
            (None, Kind::Name) => self.filter.longest_prefix() + token.text.len(),
            (None, _) => token.text.len(),
        };
        self.footprint.add(token, term_bytes);
        Ok(rewrite)
    }

    /// Gives oxttl the line up to `end`, unless that would exceed the budget.
    fn add(&mut self, line: &mut Line<'_>, end: usize) {
        if !self.source.syntax.is_line_based()
            && self.needed_record_bytes() > self.source.record_bytes
        {
            self.outgrown_at.get_or_insert(self.lines);
        }
        if self.outgrown_at.is_none() {
            self.oxttl.extend(&line.text[line.fed..end]);
        }
        line.fed = end;
    }

    /// Parses the line up to `end`, and then the rewritten form of the token there.
    fn feed(
        &mut self,
        line: &mut Line<'_>,
        end: usize,
        rewrite: Option<&str>,
        statements: Option<&mut Statements<'_>>,
    ) -> ParseResult {
        self.add(line, end);
        if self.outgrown_at.is_some() {
            return Ok(Ok(()));
        }
        if let Some(rewrite) = rewrite {
            // oxttl holds on to a whole line, which rewriting can make far longer.
            let gap: &[u8] = if self.source.syntax.is_line_based() { b" " } else { b"\n" };
            [b" ", rewrite.as_bytes(), gap].iter().for_each(|text| self.oxttl.extend(text));
        }
        let drained = self.oxttl.drain(&mut self.filter, statements)?;
        Ok(drained
            .map_err(|(at, cause)| ParseError { position: self.position_of(at, line, end), cause }))
    }

    fn position_of(&self, at: ErrorAt, line: &Line<'_>, end: usize) -> Position {
        let (anchor, at_anchor) = line.anchor;
        match (at, &self.long_string) {
            (ErrorAt::Offset(offset), Some((start, _)))
                if offset < anchor && at_anchor == 0 && line.lexer.is_within_string() =>
            {
                start.clone()
            }
            (ErrorAt::Offset(offset), _) => {
                self.position(line, end.min(at_anchor + offset.saturating_sub(anchor) as usize))
            }
            (ErrorAt::Term(term), _) => {
                let before = memchr::memmem::rfind(&line.text[..end], term.as_bytes());
                let column = before.map(|before| column_after(&line.text[..before]));
                Position { line: self.lines, column, term }
            }
        }
    }

    /// The position of the token that covers `offset` of the line, or else of the next one.
    fn position(&self, line: &Line<'_>, offset: usize) -> Position {
        let mut tokens = line.lexer.tokens(line.text).filter(|it| it.1.kind != Kind::Space);
        let found = tokens.find(|(start, token)| {
            token.kind == Kind::LineEnd || start + token.text.len() > offset
        });
        let (before, term) = match found {
            Some((start, token)) if token.kind != Kind::LineEnd => {
                (&line.text[..start], truncated(token.text))
            }
            _ => {
                let whole = &line.text[..found.map_or(line.text.len(), |(start, _)| start)];
                (whole.trim_ascii_end(), "the end of the line".into())
            }
        };
        Position { line: self.lines, column: Some(column_after(before)), term }
    }
}
