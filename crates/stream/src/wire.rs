//! The numbers and byte strings that records are made of.

use pandofs_volume::codec::Decoder;

/// What is wrong with the bytes.
pub(crate) type Malformed = &'static str;

const BAD_NUMBER: Malformed = "a number is cut short or too long";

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

    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        T::try_from(self.decode(Decoder::varint).ok_or(BAD_NUMBER)?).map_err(|_| "a number is out of range")
    }

    pub(crate) fn signed(&mut self) -> Result<i64, Malformed> {
        self.decode(Decoder::signed).ok_or(BAD_NUMBER)
    }

    fn decode<T, E>(&mut self, read: impl FnOnce(&mut Decoder<'a>) -> Result<T, E>) -> Option<T> {
        let mut decoder = Decoder(self.0);
        read(&mut decoder).ok().inspect(|_| self.0 = decoder.0)
    }

    pub(crate) fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.number()?;
        self.bytes(count)
    }
}

#[cfg(test)]
mod tests {
    use pandofs_volume::codec::Encode;

    use super::*;

    #[test]
    fn extreme_numbers_come_back() {
        for number in [i64::MIN, -1, 0, 127, 128, i64::MAX] {
            let mut out = Vec::new();
            out.signed(number);
            out.varint(number as u64);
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
