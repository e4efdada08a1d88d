use crate::support::{assert_fails, assert_has, extract, notes, read, text, with_content};

#[test]
fn every_workbook_format_shows_values_as_they_display() {
    for name in ["ledger.xlsx", "ledger.xls", "ledger.ods"] {
        let expected = "## Sheet: Dues\n\nHarbour dues\n\n\
            | Boat | Day | Stay | Share | Fee | Berth | Id |\n\
            | --- | --- | --- | --- | --- | --- | --- |\n\
            | Möwe | 1 Mar 2026 | 36:30 | 25.6% | €1,234.50 | 00042 | 4006381333931 |\n\
            | Tern | 29 Feb 2024 |  |  | -€2,469.00 |  | 0.3 |";
        let book = read(name);
        assert_has(&book.text, expected);
        assert_has(&book.text, "## Sheet: Rates & notes (hidden)\n\n| Rate | Check |\n| --- | --- |\n| 3 | #DIV/0! |");
    }
}

#[test]
fn comments_and_pictures_are_kept_or_reported() {
    for book in [read("ledger.xlsx"), read("ledger.ods")] {
        assert_has(&book.text, "Comment on E5 (Tern, -€2,469.00): Refunded twice.");
        assert_eq!(notes(&book), ["1 image left out"]);
    }
    assert_eq!(notes(&read("ledger.xls")), ["1 comment left out", "1 drawing (image, chart or text box) left out"]);
}

#[test]
fn every_workbook_format_keeps_signs_links_symbols_and_what_is_hidden() {
    for name in ["orders.xlsx", "orders.xls", "orders.ods"] {
        let expected = "| Item | Cost (hidden column) | Profit | Page | Paid |\n\
            | --- | --- | --- | --- | --- |\n\
            | Lamp | 11 | -$1,200.00 | [shop](https://shop.example/lamp?a=1) | ☑ |\n\
            | Desk (hidden row) | ~~22~~ | $40.00 | [order](https://shop.example/Desk) | receipt |";
        let book = read(name);
        assert_has(&book.text, expected);
        assert_eq!(notes(&book), ["1 link shown without the address, which a formula works out"], "{name}");
    }
}

fn workbook(rows: &str) -> Vec<u8> {
    with_content("ledger.xlsx", "xl/worksheets/sheet1.xml", "sheetData", rows)
}

#[test]
fn a_formula_with_no_saved_result_is_shown() {
    let book =
        extract("", &workbook(r#"<row r="1"><c r="A1"><v>2</v></c><c r="B1"><f>A1*2</f><v/></c></row>"#)).unwrap();
    assert_has(&book.text, "| 2 | =A1*2 |");
    assert_has(&notes(&book)[0], "1 formula");
}

#[test]
fn a_stray_cell_is_read_but_a_giant_sheet_is_refused() {
    let corners = |far| workbook(&format!(r#"<row><c r="A1"><v>1</v></c></row><row><c r="{far}"><v>2</v></c></row>"#));
    assert_has(&text("", corners("A1048576")), "| 1 |\n| --- |\n| 2 |");
    assert_fails(extract("", &corners("XFD1048576")), "1048576 rows and 16384 columns");

    let repeated = r#"<table:table><table:table-row table:number-rows-repeated="1000000">
        <table:table-cell table:number-columns-repeated="1000"><text:p>x</text:p></table:table-cell>
        </table:table-row></table:table>"#;
    assert_fails(extract("", &with_content("ledger.ods", "content.xml", "office:spreadsheet", repeated)), "too large");
}

#[test]
fn delimited_text_reads_alike_however_it_was_saved() {
    let table = "| name | price |\n| --- | --- |\n| tea | 1,50 |";
    let files = [
        "name,price\ntea,\"1,50\"",
        "\u{FEFF}name;price\r\n\r\ntea;1,50\r\n;\r\n",
        "name\tprice\ntea\t1,50\n",
        "name|price\ntea|1,50\n",
        "sep=;\nname;price;\ntea;1,50;\n",
        "name, price\ntea, \"1,50\"\n",
    ];
    for file in files {
        assert_eq!(text("a.csv", file), table, "{file}");
    }
    assert_eq!(text("a.csv", "Prices, 2026\n\nname;price\ntea;1,50"), format!("Prices, 2026\n\n{table}"));
}

#[test]
fn awkward_fields_stay_in_their_cells() {
    let csv = "a,b\n\"x|\"\"y\"\"\nz\",5\" disk,extra";
    assert_eq!(text("a.csv", csv), "| a | b |  |\n| --- | --- | --- |\n| x\\|\"y\"<br>z | 5\" disk | extra |");
    assert_fails(extract("a.csv", b"a,b\n1,\"open\n2,3\n"), "the quote on line 2 is never closed");
}
