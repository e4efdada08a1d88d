//! The address in a link's record: [MS-OSHARED] 2.3.7.

use crate::markdown;

const HAS_MONIKER: u32 = 0x01;
const HAS_LOCATION: u32 = 0x08;
const HAS_DISPLAY_NAME: u32 = 0x10;
const HAS_FRAME_NAME: u32 = 0x80;
const MONIKER_IS_TEXT: u32 = 0x100;
/// How the class ids of the two kinds of moniker begin.
const URL_MONIKER: u32 = 0x79EA_C9E0;
const FILE_MONIKER: u32 = 0x0303;

/// Takes the record after its range of cells.
pub fn address(bytes: &[u8]) -> Option<String> {
    let mut rest = Bytes(bytes.get(20..)?);
    let flags = rest.number()?;
    for _ in [HAS_DISPLAY_NAME, HAS_FRAME_NAME].iter().filter(|flag| flags & *flag != 0) {
        rest.text()?;
    }
    let target = match flags & (HAS_MONIKER | MONIKER_IS_TEXT) {
        HAS_MONIKER => Some(rest.moniker()?),
        0 | MONIKER_IS_TEXT => None,
        _ => Some(rest.text()?),
    };
    let location = if flags & HAS_LOCATION == 0 { None } else { Some(rest.text()?) };
    Some(markdown::address(target.as_deref(), location.as_deref()))
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.take(4)?.first_chunk()?))
    }

    /// A count, and that many items.
    fn counted(&mut self, item_bytes: usize) -> Option<&'a [u8]> {
        let count = self.number()? as usize;
        self.take(count.checked_mul(item_bytes)?)
    }

    fn text(&mut self) -> Option<String> {
        self.counted(2).map(wide)
    }

    fn moniker(&mut self) -> Option<String> {
        let class = self.number()?;
        self.take(12)?;
        if class != FILE_MONIKER {
            return self.counted(1).filter(|_| class == URL_MONIKER).map(wide);
        }
        let parents = usize::from(*self.take(2)?.first()?);
        let narrow = encoding_rs::WINDOWS_1252.decode(self.counted(1)?).0;
        self.take(24)?;
        let path = self.counted(1)?.get(6..).map_or_else(|| narrow.trim_end_matches('\0').to_owned(), wide);
        Some("../".repeat(parents) + &path)
    }
}

/// UTF-16, up to the first null.
fn wide(bytes: &[u8]) -> String {
    encoding_rs::UTF_16LE.decode_without_bom_handling(bytes).0.chars().take_while(|letter| *letter != '\0').collect()
}
