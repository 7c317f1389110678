use hashfold_io::records::table::{Cell, Spelling};

/// Where a part lies in its block.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    pub coding: Coding,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    Plain,
    /// Plain, and known to have nothing that a key would escape.
    Bare,
    Cell(Spelling),
    JsonEscapes,
    /// JSON's `null`, which has no text.
    Null,
    /// Plain, and not in the block but among the keys that are being built.
    Built,
}

impl Coding {
    #[inline(always)]
    pub fn is_escaped_cell(self) -> bool {
        matches!(self, Coding::Cell(Spelling::Escaped | Spelling::QuotedAndEscaped))
    }
}

impl Span {
    pub const EMPTY: Span = Span { start: 0, end: 0, coding: Coding::Bare };

    #[inline]
    pub fn plain(start: usize, end: usize) -> Span {
        Span { start, end, coding: Coding::Plain }
    }
}

impl From<Cell> for Span {
    #[inline]
    fn from(Cell { start, end, spelling }: Cell) -> Span {
        Span { start, end, coding: Coding::Cell(spelling) }
    }
}
