use toolgate_files::{Error, ImageLimits, Job, Output, Task, run};

use crate::support::{assert_has, extract, fixture, inspect, job, notes, read};

#[test]
fn libreoffice_pages_keep_their_tables() {
    let pdf = read("report.pdf");
    assert_has(&pdf.text, "--- Page 1 ---\n\nHarbour office");
    assert_has(&pdf.text, "The café sold fine coffee on 40 m^2 of deck.");
    assert_has(&pdf.text, "| Rope | Coiled on the quay beside the old crane since the spring tide | 12 |");
    assert_has(&pdf.text, "| Tar \\| pitch |  | 7 |\n| Total |  | 19 |");
    assert_has(&pdf.text, "--- Page 2 ---\n\nHarbour office\nWe open on ~~Monday~~Friday.");
    assert_eq!(notes(&pdf), ["1 image left out"]);
}

#[test]
fn chromium_pages_keep_their_reading_order() {
    let pdf = read("page.pdf");
    assert_has(&pdf.text, "The office finds efficient crossings for ~~€9~~ €7.");
    assert_has(&pdf.text, "שלום עולם 2026");
    assert_has(&pdf.text, "| North | 08:15 | 120 |\n|  | 17:40 | 80 |\n| South island |  | 45 |");
    assert_has(&pdf.text, "The left column ends.\n\nThe right column begins");
}

#[test]
fn a_scanned_page_is_never_lost_in_silence() {
    let pdf = read("partly-scanned.pdf");
    assert_has(&pdf.text, "A typed cover letter.");
    let [page] = pdf.unread_pages.as_slice() else { panic!("{pdf:?}") };
    assert_eq!(page.number, 2);
    assert_eq!(&pdf.text[page.placeholder.clone()], "[Page 2 could not be read as text: it is a scan or a picture.]");
    assert_has(&notes(&pdf)[0], "1 page could not be read");
    assert_eq!(extract("", &fixture("scanned.pdf")), Err(Error::Scanned { pages: 1 }));
}

#[test]
fn a_page_is_drawn_for_a_vision_model() {
    let bytes = fixture("partly-scanned.pdf");
    let task = Task::RenderPages { pages: vec![2], limits: ImageLimits { max_side: 200, ..Default::default() } };
    let Ok(Output::Images(pages)) = run(&Job { task, ..job("", &bytes) }, &bytes) else { panic!("not drawn") };
    let page = image::load_from_memory(&pages[0].bytes).unwrap().to_luma8();
    assert_eq!(page.height(), 200);
    let inked: Vec<u32> = page.enumerate_pixels().filter(|(_, _, level)| level.0[0] < 128).map(|(_, y, _)| y).collect();
    assert!(inked.len() > 50 && inked.iter().all(|y| *y < 50), "the heading, and nothing else, is near the top");
}

#[test]
fn only_a_password_needed_for_opening_is_an_error() {
    assert_eq!(extract("", &fixture("password.pdf")), Err(Error::Encrypted));
    assert_eq!(inspect(&fixture("password.pdf")), Err(Error::Encrypted));
    assert_eq!(read("restricted.pdf"), read("partly-scanned.pdf"));
    for (name, encrypted) in [("restricted.pdf", true), ("report.pdf", false)] {
        let facts = inspect(&fixture(name)).unwrap();
        assert_eq!((facts.pages, facts.encrypted), (Some(2), encrypted));
    }
}

/// A one-page PDF with no cross-reference table, which readers rebuild.
pub fn handwritten(content: &str, annotations: &str) -> Vec<u8> {
    let font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>";
    let fonts = format!("/F {font}/W {}", font.replace("Helvetica", "Wingdings"));
    let page = format!("/MediaBox[0 0 600 800]/Resources<</Font<<{fonts}>>>>/Contents 4 0 R/Annots[{annotations}]");
    format!(
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n\
         3 0 obj<</Type/Page/Parent 2 0 R{page}>>endobj\n4 0 obj<</Length {}>>stream\n{content}\nendstream endobj\n\
         trailer<</Root 1 0 R>>\n%%EOF",
        content.len()
    )
    .into_bytes()
}

#[test]
fn bare_gaps_part_words_and_annotations_are_read() {
    let annotations = "<</Subtype/Widget/T(Town)/V(Leeds)>><</Subtype/Widget/T(Agree)/AS/Yes>>\
                       <</Subtype/Text/Contents(Looks right)>>";
    let pdf = handwritten("BT /F 12 Tf 50 700 Td [(T)80(wo)-300(words)]TJ ET", annotations);
    let expected = "--- Page 1 ---\n\nTwo words\n\nField Town: Leeds\n\nField Agree: Yes\n\nComment: Looks right";
    assert_eq!(extract("", &pdf).unwrap().text, expected);
    assert_eq!(extract("", &handwritten(" ", "")), Err(Error::NoText));
}

#[test]
fn a_drawn_figure_is_noted() {
    let pdf = handwritten("50 50 m 150 90 l 250 60 l S BT /F 12 Tf 50 700 Td (Sales)Tj ET", "");
    assert_eq!(notes(&extract("", &pdf).unwrap()), ["1 diagram left out"]);
}

#[test]
fn a_stamp_does_not_hide_a_scan_but_ocr_reads_it() {
    let scan = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q";
    let unread = |mode| {
        let pdf = handwritten(&format!("{scan} BT {mode} Tr /F 12 Tf 50 700 Td (Received)Tj ET"), "");
        extract("", &pdf).unwrap().unread_pages.len()
    };
    assert_eq!((unread(0), unread(3)), (1, 0));
}
