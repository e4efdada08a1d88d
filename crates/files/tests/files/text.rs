use toolgate_files::{Error, Job, Processor, Task, run};

use crate::support::{assert_fails, assert_has, extract, job, notes, read, text};

#[test]
fn stated_encodings_and_line_endings_read_alike() {
    let utf16 = |order: fn(u16) -> [u8; 2]| "\u{FEFF}café\r\n€".encode_utf16().flat_map(order).collect::<Vec<_>>();
    let files = [
        ("text/plain", "\u{FEFF}café\r€".into()),
        ("text/plain; charset=utf-8", utf16(u16::to_le_bytes)),
        ("", utf16(u16::to_be_bytes)),
        ("text/plain; Charset=\"Windows-1252\"", b"caf\xE9\r\n\x80".to_vec()),
    ];
    for (label, bytes) in files {
        assert_eq!(text(label, bytes), "café\n€", "{label}");
    }
    assert_eq!(text("text/html", b"<meta charset='windows-1251'><p>\xE4\xE0"), "да");
}

#[test]
fn unknown_encodings_are_refused() {
    assert_fails(extract("a.txt", b"caf\xE9"), "not valid UTF-8");
    assert_fails(extract("text/plain; charset=runic", b"a"), "runic");
}

#[test]
fn a_file_with_no_text_is_an_error() {
    for (label, bytes) in [("a.txt", " \n"), ("a.csv", ",,\n"), ("a.html", "<script>run()</script><img src=a.png>")] {
        assert_eq!(extract(label, bytes.as_bytes()), Err(Error::NoText), "{label}");
    }
}

#[test]
fn a_processor_refuses_another_format() {
    let job = Job { task: Task::Extract(Processor::PdfText), ..job("a.csv", b"a,b") };
    assert_fails(run(&job, b"a,b"), "the pdf-text processor does not read text/csv");
}

#[test]
fn a_page_keeps_its_structure_and_loses_its_code() {
    let page = read("sources/page.html");
    assert_has(&page.text, "# Ferries\n\nThe office finds **efficient** crossings for ~~€9~~ €7.");
    assert_has(&page.text, "[the map](https://example.com/map)");
    assert_has(&page.text, "| North | 08:15 | 120 |\n|  | 17:40 | 80 |\n| South island |  | 45 |");
    assert!(!page.text.contains("not for readers") && !page.text.contains("base64"));
    assert_eq!(notes(&page), ["1 image left out"]);
}

#[test]
fn a_table_inside_a_layout_table_stays_a_table() {
    let page = "<table><tr><td>Menu<td><table><tr><th colspan=2>a|b<th>c<tr><td>1<td>2<td>3</table></table>";
    assert_eq!(text("a.html", page), "Menu\n\n| a\\|b |  | c |\n| --- | --- | --- |\n| 1 | 2 | 3 |");
}

#[test]
fn a_form_shows_its_answers() {
    let form = "<p>Name <input value=Ada><input type=hidden value=token> Paid <input type=checkbox checked> Size \
        <select><option>Small<optgroup><option selected>Large</select> <textarea>Ring twice</textarea>";
    let words = text("a.html", form).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words, "Name [Ada] Paid [x] Size [Large] Ring twice");
}

#[test]
fn absurd_nesting_is_refused() {
    assert_fails(extract("a.html", "<div>".repeat(1000).as_bytes()), "nest");
}
