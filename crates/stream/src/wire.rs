//! The numbers and byte strings that records are made of.
//!
//! They are frozen with the format, so they are spelt out here and not left to a library's choice of encoding.

/// What is wrong with the bytes.
pub(crate) type Malformed = &'static str;

pub(crate) fn put_number(out: &mut Vec<u8>, number: impl Into<u64>) {
    let mut number = number.into();
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Zigzag coding keeps small negative numbers short.
pub(crate) fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_number(out, ((number << 1) ^ (number >> 63)) as u64);
}

pub(crate) fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    put_number(out, string.len() as u64);
    out.extend_from_slice(string);
}

/// The unread rest of a frame's contents.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or("a record runs past the end of its frame")
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let bytes = self.bytes(N)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    pub(crate) fn byte(&mut self) -> Result<u8, Malformed> {
        Ok(self.bytes(1)?[0])
    }

    pub(crate) fn number<T: TryFrom<u128>>(&mut self) -> Result<T, Malformed> {
        let mut number = 0;
        for shift in (0..70).step_by(7) {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(number).map_err(|_| "a number is out of range");
            }
        }
        Err("a number is too long")
    }

    pub(crate) fn signed(&mut self) -> Result<i64, Malformed> {
        let zigzag: u64 = self.number()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub(crate) fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.number()?;
        self.bytes(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_numbers_come_back() {
        for number in [i64::MIN, -1, 0, 127, 128, i64::MAX] {
            let mut out = Vec::new();
            put_signed(&mut out, number);
            put_number(&mut out, number as u64);
            let mut reader = Reader(&out);
            assert_eq!((reader.signed(), reader.number()), (Ok(number), Ok(number as u64)));
        }
    }

    #[test]
    fn lengths_are_not_trusted() {
        assert!(Reader(&[0xff; 11]).number::<u64>().is_err());
        assert!(Reader(&[0x80, 0x02]).number::<u8>().is_err());
        assert!(Reader(&[0xff, 0xff, 0xff, 0x7f, 0]).string().is_err());
    }
}
