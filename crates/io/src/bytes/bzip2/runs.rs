//! A block's last step: four equal bytes are followed by the number of further ones.

use flate2::Crc;

/// Expands the runs of a block's text.
#[derive(Default)]
pub(super) struct Runs {
    at: usize,
    /// The bytes from `at` to here are copied as they are. Then comes a run, or the end.
    plain_end: usize,
    /// The further bytes of the run that has just been passed.
    repeats: usize,
}

impl Runs {
    pub fn new(text: &[u8]) -> Runs {
        Runs { at: 0, plain_end: end_of_four(text, 0), repeats: 0 }
    }

    /// Fills as much of `target` as is left, and says how much that was.
    pub fn read(&mut self, text: &[u8], target: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < target.len() {
            let room = &mut target[filled..];
            if self.repeats > 0 {
                let len = self.repeats.min(room.len());
                room[..len].fill(text[self.at - 2]);
                (self.repeats, filled) = (self.repeats - len, filled + len);
            } else if self.at < self.plain_end {
                let len = (self.plain_end - self.at).min(room.len());
                room[..len].copy_from_slice(&text[self.at..][..len]);
                (self.at, filled) = (self.at + len, filled + len);
            } else if let Some(&repeats) = text.get(self.at) {
                (self.repeats, self.at) = (repeats.into(), self.at + 1);
                self.plain_end = end_of_four(text, self.at);
            } else {
                break;
            }
        }
        filled
    }
}

/// The checksum of the expanded text. bzip2 takes the bits in the other order than gzip does.
pub(super) fn checksum(text: &[u8]) -> u32 {
    let (mut runs, mut crc, mut buffer) = (Runs::new(text), Crc::new(), [0; 16 << 10]);
    while let len @ 1.. = runs.read(text, &mut buffer) {
        buffer[..len].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        crc.update(&buffer[..len]);
    }
    crc.sum().reverse_bits()
}

/// The end of the first four equal bytes from `at` on, or of the text.
fn end_of_four(text: &[u8], mut at: usize) -> usize {
    while let Some(bytes) = text[at..].first_chunk::<{ 32 + 3 }>() {
        let starts_four =
            |it: usize| (1..4).fold(true, |all, next| all & (bytes[it] == bytes[it + next]));
        if (0..32).fold(false, |any, it| any | starts_four(it)) {
            break;
        }
        at += 32;
    }
    let four = text[at..].windows(4).position(|four| four[..3] == four[1..]);
    four.map_or(text.len(), |start| at + start + 4)
}
