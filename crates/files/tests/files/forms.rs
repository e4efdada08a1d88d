//! Answers and links in Word documents and web pages.

use crate::office::document;
use crate::support::{assert_has, extract, notes, text};

fn paragraph(content: &str) -> String {
    let text = text("", document(&format!(r#"<w:p xmlns:n="newer"><w:r><w:t>Q: </w:t></w:r>{content}</w:p>"#)));
    text.lines().next().unwrap_or_default().trim_start_matches("Q: ").to_owned()
}

fn run(text: &str) -> String {
    format!("<w:r><w:t>{text}</w:t></w:r>")
}

fn field(data: &str, instruction: &str, result: &str) -> String {
    let mark = |kind, data| format!(r#"<w:r><w:fldChar w:fldCharType="{kind}">{data}</w:fldChar></w:r>"#);
    let instruction = format!("<w:r><w:instrText>{instruction}</w:instrText></w:r>");
    [mark("begin", data), instruction, mark("separate", ""), result.to_owned(), mark("end", "")].concat()
}

fn control(properties: &str, content: &str) -> String {
    format!("<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>")
}

#[test]
fn a_drop_down_reads_as_its_choice() {
    let list = |choice| {
        format!(
            r#"<w:ffData><w:ddList>{choice}<w:listEntry w:val="Collect"/><w:listEntry w:val="Courier"/></w:ddList></w:ffData>"#
        )
    };
    assert_eq!(paragraph(&field(&list(r#"<w:result w:val="1"/>"#), "FORMDROPDOWN", "")), "Courier");
    assert_eq!(paragraph(&field(&list(""), "FORMDROPDOWN", &run("Collect"))), "Collect");
    let unwritten =
        r#"<w:dropDownList w:lastValue="c"><w:listItem w:displayText="Courier" w:value="c"/></w:dropDownList>"#;
    assert_eq!(paragraph(&control(unwritten, "")), "Courier");
    assert_eq!(paragraph(&control("<w:showingPlcHdr/>", &run("Choose one."))), "[placeholder: Choose one.]");
}

#[test]
fn tick_boxes_of_every_make_are_read() {
    let shape =
        |fill| format!(r#"<w:r><w:pict><rect style="width:10pt;height:10pt" fillcolor="{fill}"/></w:pict></w:r>"#);
    let boxes = [
        (field("<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>", "FORMCHECKBOX", ""), "☒"),
        (control(r#"<n:checkbox><n:checked n:val="1"/></n:checkbox>"#, &run("R")), "☒"),
        (control(r#"<n:checkbox><n:checked n:val="0"/></n:checkbox>"#, &run("☐ Tea")), "☐ Tea"),
        (
            r#"<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:sym w:font="Wingdings 2" w:char="F0A3"/></w:r>"#
                .to_owned(),
            "☑☐",
        ),
        (r#"<w:r><w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr><w:t>ý o</w:t></w:r>"#.to_owned(), "☒ ☐"),
        (field("", r#"SYMBOL 254 \f "Wingdings" \s 10"#, ""), "☑"),
        (field("", "MACROBUTTON Toggle ☐", ""), "☐"),
        (field("", r"eq \o\ac(□,√)", ""), "☒"),
        (shape("white") + &shape("black"), "☐☒"),
    ];
    for (content, expected) in boxes {
        assert_eq!(paragraph(&content), expected, "{content}");
    }
}

#[test]
fn a_box_that_floats_is_not_given_a_label() {
    let body = r#"<w:p><w:r><w:pict><rect style="position:absolute;width:9pt;height:9pt" fillcolor="black"/></w:pict>
        <w:t>Yes No</w:t></w:r></w:p>"#;
    let form = extract("", &document(body)).unwrap();
    assert_has(&form.text, "[☒, label uncertain] Yes No");
    assert_eq!(notes(&form), ["1 drawn box whose label is uncertain"]);
}

#[test]
fn a_link_in_a_field_keeps_its_address() {
    let split = run("our ") + "<w:r><w:rPr><w:b/></w:rPr><w:t>terms]</w:t></w:r>";
    let instruction = r#" HYPERLINK \o "Tip" "https://shop.example/a (b)" \l "c" "#;
    assert_eq!(paragraph(&field("", instruction, &split)), r"[our **terms\]**](https://shop.example/a%20%28b%29#c)");
    let simple = format!(r#"<w:fldSimple w:instr="HYPERLINK mailto:a@shop.example">{}</w:fldSimple>"#, run("mail"));
    assert_eq!(paragraph(&simple), "[mail](mailto:a@shop.example)");
    assert_eq!(paragraph(&field("", r#"HYPERLINK \l "_Toc1""#, &run("Contents"))), "Contents");
}

#[test]
fn a_field_that_never_ends_hides_nothing_after_its_paragraph() {
    let body = format!(r#"<w:p><w:r><w:fldChar w:fldCharType="begin"/></w:r></w:p><w:p>{}</w:p>"#, run("Still here"));
    assert_has(&text("", document(&body)), "Still here");
}

#[test]
fn a_link_around_blocks_or_nothing_keeps_its_address() {
    let page =
        r#"<a href="https://shop.example/a"><h2>Lamp</h2><p>40</p></a><map><area href="b.html" alt="Desk"></map>"#;
    assert_eq!(text("a.html", page), "## Lamp\n\n40\n\n<https://shop.example/a>\n\n[Desk](b.html)");
}
