use toolgate_files::{Format, Processor, identify};

use crate::support::{assert_fails, extract, fixture};

#[test]
fn signatures_outrank_any_label() {
    let files = [
        ("report.pdf", Format::Pdf),
        ("report.docx", Format::Docx),
        ("deck.pptx", Format::Pptx),
        ("ledger.xlsx", Format::Xlsx),
        ("ledger.xls", Format::Xls),
        ("ledger.ods", Format::Ods),
    ];
    for (name, format) in files {
        for declared in [None, Some("application/octet-stream"), Some("TEXT/PLAIN"), Some("image/png")] {
            assert_eq!(identify(declared, Some("wrong.csv"), &fixture(name)).format, format, "{name} as {declared:?}");
        }
    }
}

#[test]
fn labels_decide_where_there_is_no_signature() {
    let cases: [(&str, &str, &[u8], Format, &str); 15] = [
        (" Text/CSV ; header=present", "", b"a,b", Format::Csv, "text/csv"),
        ("application/octet-stream", "DATA.CSV", b"a,b", Format::Csv, "text/csv"),
        ("application/vnd.ms-excel", "data.csv", b"a,b", Format::Csv, "text/csv"),
        ("text/html", "data.csv", b"a,b", Format::Csv, "text/csv"),
        ("", "export.xls", b"<table><tr>", Format::Html, "text/html"),
        ("", "", b"\xEF\xBB\xBF\n<!DOCTYPE html>", Format::Html, "text/html"),
        ("", "", b"BMW sales begin with %PDF-", Format::Text, "text/plain"),
        ("", "", b"\xFF\xFEa\0", Format::Text, "text/plain"),
        ("application/problem+json", "", b"{}", Format::Text, "text/plain"),
        ("text/x-python", "", b"pass", Format::Text, "text/x-python"),
        ("application/pdf", "a.pdf", b"<html>Please log in", Format::Pdf, "application/pdf"),
        ("", "a.pdf", b"rubbish\n%PDF-1.4", Format::Pdf, "application/pdf"),
        ("image/jpg", "", b"\0\0", Format::Jpeg, "image/jpeg"),
        ("Audio/MPEG", "", b"ID3\x04\0", Format::Other, "audio/mpeg"),
        ("a/b\r\nx: y", "", b"\0\x01", Format::Other, "application/octet-stream"),
    ];
    for (declared, name, bytes, format, media_type) in cases {
        let file = identify(Some(declared), Some(name), bytes);
        assert_eq!((file.format, file.media_type.as_str()), (format, media_type), "{declared} {name}");
    }
}

#[test]
fn an_encrypted_office_file_is_named_as_such() {
    let mut bytes = fixture("ledger.xls")[..512].to_vec();
    bytes.extend("EncryptedPackage\0".encode_utf16().flat_map(u16::to_le_bytes));
    for label in ["a.docx", "a.xlsx", "a.pptx", ""] {
        assert_fails(extract(label, &bytes), "encrypted");
    }
}

#[test]
fn processors_are_listed_under_the_names_they_serialize_to() {
    for processor in Processor::ALL {
        assert_eq!(serde_json::to_value(processor).unwrap(), processor.name());
        assert_eq!(Processor::named(processor.name()), Some(processor));
        assert!(processor.media_types().next().is_some());
    }
    assert_eq!(Processor::fitting(Format::Other), None);
}
