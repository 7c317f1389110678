//! Lengths in LEB128: seven bits a byte, the lowest first.

#[inline(always)]
pub fn push(mut len: usize, bytes: &mut Vec<u8>) {
    while len >= 0x80 {
        bytes.push(len as u8 | 0x80);
        len >>= 7;
    }
    bytes.push(len as u8);
}

/// Takes one off the front of `bytes`. `None` if it is cut short, or far past 32 bits.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<usize> {
    let mut len = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        len |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(len);
        }
    }
    None
}
