use toolgate_files::Error;

use crate::support::{assert_fails, extract, fixture, notes, read, text, with_content};

const STOCK: &str = "| Item | Note | Count |
| --- | --- | --- |
| Rope | Coiled on the quay beside the old crane since the spring tide | 12 |
| Tar \\| pitch |  | 7 |
| Total |  | 19 |";

#[test]
fn a_word_document_keeps_its_structure_and_its_asides() {
    let expected = format!(
        "# Quarterly report

The café sold **fine coffee** on 40 m^2 of deck.[^2]

See [the tides](https://example.com/tides).[^comment0]

1. Moor
    (a) Bow line
    (b) Stern line
2. Unload

{STOCK}

We open on Friday.

[image: Blue square]

Boxed warning

Page header: Harbour office

[^2]: Measured at low tide.

[^comment0]: (Editor) Check this link."
    );
    let document = read("report.docx");
    assert_eq!(document.text, expected);
    assert_eq!(notes(&document), ["2 tracked changes shown as accepted", "1 image left out"]);
}

#[test]
fn slides_keep_their_titles_tables_and_notes() {
    let expected = format!(
        "## Slide 1: Harbour plan

- Dredge the basin
    - North side first

[image: Blue square]

Speaker notes: Mention the budget.

## Slide 2 (hidden): Stock

{STOCK}"
    );
    let deck = read("deck.pptx");
    assert_eq!(deck.text, expected);
    assert_eq!(notes(&deck), ["1 image left out"]);
}

pub fn document(body: &str) -> Vec<u8> {
    with_content("report.docx", "word/document.xml", "w:body", body)
}

#[test]
fn split_runs_controls_fields_and_equations_read_as_one_line() {
    let body = r#"<w:sdt><w:sdtContent><w:p xmlns:m="math">
        <w:r><w:rPr><w:b/></w:rPr><w:t>Sp</w:t></w:r><w:r><w:rPr><w:b/></w:rPr><w:t>lit </w:t></w:r>
        <w:r><w:instrText>PAGE</w:instrText></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>
        <m:oMath><m:f><m:num><m:t>1</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f></m:oMath>
        </w:p></w:sdtContent></w:sdt>"#;
    assert_eq!(text("", document(body)), "**Split** (1)/(2)\n\nPage header: Harbour office");
}

#[test]
fn a_pasted_scan_is_not_passed_off_as_text() {
    let picture = r#"<w:p><w:r><w:drawing><blip/></w:drawing></w:r></w:p>"#;
    assert_eq!(extract("", &document(picture)), Err(Error::NoText));
}

#[test]
fn a_download_that_broke_off_is_corrupt() {
    for name in ["report.docx", "deck.pptx", "ledger.xlsx", "ledger.ods", "ledger.xls", "report.pdf"] {
        let bytes = fixture(name);
        assert_fails(extract(name, &bytes[..bytes.len() * 2 / 3]), "corrupt");
    }
}

#[test]
fn an_archive_that_claims_a_vast_part_is_refused_unread() {
    let mut bytes = fixture("report.docx");
    // In a directory entry the unpacked size lies 22 bytes before the name.
    let size = memchr::memmem::rfind(&bytes, b"word/document.xml").unwrap() - 22;
    bytes[size..size + 4].copy_from_slice(&(3u32 << 30).to_le_bytes());
    assert_fails(extract("", &bytes), "unpacks to more than");
}
