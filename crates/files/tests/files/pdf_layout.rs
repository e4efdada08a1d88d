//! Pages that are written command by command, to control where things stand and in what order they are drawn.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::pdf::handwritten;
use crate::support::{assert_has, notes, read, text};

fn at(x: i32, y: i32, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text})Tj ET\n")
}

fn page(content: &str, annotations: &str) -> String {
    text("", handwritten(content, annotations)).trim_start_matches("--- Page 1 ---\n\n").to_owned()
}

#[test]
fn a_table_reads_alike_in_any_order_of_drawing_with_or_without_rules() {
    let mut random = StdRng::seed_from_u64(22);
    for round in 0..60 {
        let (height, width) = (random.random_range(3..8), random.random_range(2..5));
        let (mut commands, mut expected) = (Vec::new(), String::new());
        for row in 0..height {
            let y = 700 - 14 * row;
            for column in 0..width {
                let cell = match (row, column) {
                    (0, _) => format!("Head{column}"),
                    (_, 0) => format!("Item no {row}"),
                    (_, 2..) if random.random_ratio(1, 3) => String::new(),
                    _ => random.random_range(0..100_000).to_string(),
                };
                commands.push(at(50 + 90 * column, y, &cell));
                commands.extend((round % 2 == 0).then(|| format!("{} {} 90 14 re S\n", 47 + 90 * column, y - 4)));
                expected += &format!("| {cell} ");
            }
            expected += &if row == 0 { format!("|\n{}|\n", "| --- ".repeat(width as usize)) } else { "|\n".to_owned() };
        }
        commands.shuffle(&mut random);
        assert_eq!(page(&commands.concat(), ""), expected.trim_end(), "{commands:?}");
    }
}

#[test]
fn no_word_is_lost_or_repeated_wherever_it_stands() {
    let mut random = StdRng::seed_from_u64(7);
    for _ in 0..60 {
        let mut spot = || (20 + 35 * random.random_range(0..8), 500 + 7 * random.random_range(0..25));
        let mut spots: Vec<_> = (0..40).map(|_| spot()).collect();
        let mut content: String =
            (0..12).map(|_| spot()).map(|(x, y)| format!("{} {} 70 28 re S\n", x - 2, y - 3)).collect();
        let mut seen = std::collections::HashSet::new();
        spots.retain(|spot| seen.insert(*spot));
        let word = |index: usize| format!("{}{index:02}", if index.is_multiple_of(2) { "7." } else { "item" });
        content.extend(spots.iter().enumerate().map(|(index, (x, y))| at(*x, *y, &word(index))));
        let shown = page(&content, "");
        assert!((0..spots.len()).all(|index| shown.matches(&word(index)).count() == 1), "{content}\n{shown}");
    }
}

#[test]
fn columns_of_prose_stay_apart_even_when_drawn_straight_across() {
    let line = |side, number: i32| format!("and the {side} column runs on to line {number}");
    let content: String =
        (0..7).map(|n| at(50, 700 - 12 * n, &line("left", n)) + &at(250, 700 - 12 * n, &line("right", n))).collect();
    assert_has(&page(&content, ""), "left column runs on to line 6\n\nand the right column runs on to line 0");
}

#[test]
fn a_total_under_two_tables_stays_with_its_label() {
    let cell = |x: i32, y: i32, text| format!("{} {} 60 14 re S\n", x - 3, y - 4) + &at(x, y, text);
    let table = |x, name| {
        [cell(x, 700, name), cell(x + 60, 700, "Sum"), cell(x, 686, "March"), cell(x + 60, 686, "5")].concat()
    };
    let shown =
        page(&[table(50, "Pay"), table(250, "Tax"), at(50, 668, "Net pay"), at(320, 668, "2,505")].concat(), "");
    assert_has(&shown, "| March | 5 |\n\n| Tax | Sum |\n| --- | --- |\n| March | 5 |\n\nNet pay 2,505");
}

#[test]
fn boxed_figures_stay_with_labels_outside_the_boxes() {
    let row = |y, label, figure| {
        at(50, y, label)
            + &format!("200 {} 60 14 re 260 {0} 60 14 re S\n", y - 4)
            + &at(205, y, figure)
            + &at(265, y, "00")
    };
    assert_has(&page(&(row(700, "Wages", "52") + &row(686, "Interest", "3")), ""), "| Interest | 3 | 00 |");
}

#[test]
fn figures_that_lie_between_two_labels_are_reported() {
    let pdf = read("small/staggered.pdf");
    assert_has(&pdf.text, "--- Page 1 ---\n\n[The layout of this page is uncertain");
    assert_eq!(notes(&pdf), ["1 page of uncertain layout, where a value may not stand beside its own label"]);
}

#[test]
fn tick_boxes_of_every_make_are_read() {
    let square = |x| format!("{x} 699 9 9 re S\n");
    let symbol = |x, code| format!("BT /W 10 Tf {x} 700 Td ({code})Tj ET\n");
    let four_lines = "100 699 m 109 699 l S 109 699 m 109 708 l S 109 708 m 100 708 l S 100 708 m 100 699 l S\n";
    let widget = |state| format!("<</Subtype/Widget/FT/Btn/AS/{state}/Rect[100 699 109 708]>>");
    let makes = [
        (square(100) + &at(101, 700, "X"), String::new()),
        (square(100) + "101 703 m 104 700 l 110 710 l S\n", String::new()),
        ("100 699 9 9 re B\n".to_owned(), String::new()),
        (format!("{four_lines}102 701 5 5 re f\n"), String::new()),
        (symbol(100, "x"), String::new()),
        (symbol(102, "o") + &at(101, 700, "X"), String::new()),
        (square(100), widget("On")),
    ];
    for (ticked, annotations) in makes {
        let content = square(50) + &at(63, 700, "Yes") + &ticked + &at(113, 700, "No");
        assert_eq!(page(&content, &annotations), "☐ Yes ☒ No", "{ticked}");
    }
}

#[test]
fn boxes_alone_on_a_line_are_read_but_the_cells_of_a_comb_are_not() {
    let boxes = "50 680 10 10 re S 50 680 m 60 690 l S 61 680 10 10 re S 50 650 10 10 re 60 650 10 10 re S\n";
    assert_eq!(page(&(at(50, 700, "Days") + boxes), ""), "Days\n\n☒ ☐");
}

#[test]
fn answers_stand_in_their_blanks_as_they_are_shown() {
    let content = at(50, 700, "Name: ____________ By: ____________");
    let fields = r"<</Subtype/Widget/FT/Tx/V(Ada \2405)/Rect[82 696 145 710]>>
        <</Subtype/Widget/Parent<</FT/Ch/V(c)/Opt[[(a)(Collect)][(c)(Courier)]]>>/Rect[168 696 230 710]>>
        <</Subtype/Widget/FT/Tx/Ff 8192/V(password)/Rect[300 696 350 710]>>
        <</Subtype/Widget/FT/Tx/F 2/V(unseen)/Rect[400 696 450 710]>>";
    assert_eq!(page(&content, fields), "Name: Ada €5 By: Courier");
}

#[test]
fn links_keep_their_address_with_or_without_text() {
    let link = |place, name| format!("<</Subtype/Link/Rect[{place}]/A<</S/URI/URI(https://shop.example/{name})>>>>");
    let links = link("70 697 112 710", "terms") + &link("50 50 90 90", "logo");
    let expected = "See [our terms](https://shop.example/terms) now\n\nLink: <https://shop.example/logo>";
    assert_eq!(page(&at(50, 700, "See our terms now"), &links), expected);
}
