//! Small files that each show one fault, and public ones that are read if they lie beside the project.

use std::path::Path;

use toolgate_files::Extracted;

use crate::support::{assert_has, extract, notes, read};

#[test]
fn each_small_sample_keeps_its_meaning() {
    let samples = [
        ("red-negative.xlsx", "| March | -$1,200.00 |"),
        ("hidden-row.xlsx", "| Lamp | 40 |\n| Old lamp (hidden row) | 25 |\n| Desk | 90 |"),
        ("dropdown.docx", "Delivery: Courier"),
        ("field-link.docx", "See [our terms](https://shop.example/terms)"),
        ("bold-twice.pdf", "\nTotal 2,007,367"),
        ("ticked-box.pdf", "Insured: ☐ Yes ☒ No"),
        (
            "by-columns.pdf",
            "| 2026-03-04 | Alder Ltd | 150 |\n| 2026-03-09 | Birch Ltd | 37 |\n| 2026-03-11 | Cedar Ltd | 8 |",
        ),
        ("rtl-date.pdf", "תאריך 2026/09/19"),
    ];
    for (name, expected) in samples {
        let sample = read(&format!("small/{name}"));
        assert!(sample.text.ends_with(expected) && sample.notes.is_empty(), "{name}: {sample:?}");
    }
}

#[test]
fn public_documents_keep_their_meaning() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !shared.exists() {
        return eprintln!("skipped: there is no ../shared");
    }
    let public = |name: &str| -> Extracted {
        extract(name, &std::fs::read(shared.join("samples/documents").join(name)).unwrap()).unwrap()
    };
    let samples: [(&str, &[&str]); 8] = [
        ("calamine-hyperlinks.xlsx", &["[book2 sheet1 a1](file:///Book2.xlsx#Sheet1!A1)"]),
        ("docling-right_to_left_03.pdf", &["| تاريخ پذيرش | 1403/10/04 |", "| استاندارد اجباری است؟ | ☐ بلی ☒ خير |"]),
        (
            "pdfplumber-issue-53-example.pdf",
            &[
                "| FY15 1st Q TTL | 2,007,367 | 108.8 | 9,358,245 |",
                "|  | Guam | 13,156 | 101.1 |",
                "| Flights returned to departure airport | 9 | 2 | 11 |",
            ],
        ),
        ("pdfplumber-nics-background-checks-2015-11.pdf", &["| 1,273 | 648 | 4 | 76 | 8 | 1 |  |  | 9 | 6 |"]),
        (
            "pdfplumber-table-curves-example.pdf",
            &["| Rectal haemorrhage, gingival bleeding | Rare | Common | Common |"],
        ),
        ("pypdf-habibi.pdf", &["حَبيبي habibi"]),
        ("pypdf-libre-office-link.pdf", &["[a link to an awesome blog](https://martin-thoma.com/)."]),
        ("pypdf-multicolumn.pdf", &["felis eu\nmassa.\n\nQuisque ullamcorper", "| Denmark | 5.8 | 42,951 |"]),
    ];
    for (name, passages) in samples {
        let text = public(name).text;
        passages.iter().for_each(|passage| assert_has(&text, passage));
    }
    let picture = public("calamine-picture_richdata.xlsx");
    assert_has(&picture.text, "| [image] |");
    assert_eq!(notes(&picture), ["1 image left out"]);
}
