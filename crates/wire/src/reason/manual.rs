//! Keeps the manual's list of reasons equal to the enums. `UPDATE_DOCS=1` rewrites it.

use strum::{EnumMessage, EnumProperty, VariantArray};

use super::{FailureReason, Reason, WarningReason};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reasons.md");

fn rows<T: VariantArray + EnumMessage + Copy + Into<&'static str>>(middle: impl Fn(T) -> String) -> String {
    let row = |reason: &T| {
        let (name, meaning): (&str, _) = ((*reason).into(), reason.get_documentation().unwrap().replace('\n', " "));
        format!("| `{name}` |{} {meaning} |\n", middle(*reason))
    };
    T::VARIANTS.iter().map(row).collect()
}

#[test]
fn the_manual_lists_every_reason() {
    let page = format!(
        "# Reasons\n\nA `reason` is stable, so a program can act on it. The `message` beside it is for people.\n\n\
         ## Errors\n\n| Reason | Status | Meaning |\n|---|---|---|\n{}\n\
         ## Warnings\n\n| Reason | Meaning |\n|---|---|\n{}\n\
         ## Failed calls\n\nA call whose file cannot be given to the model has that error's reason.\n\n\
         | Reason | Meaning |\n|---|---|\n{}",
        rows(|reason: Reason| format!(" {} |", reason.get_int("status").unwrap())),
        rows(|_: WarningReason| String::new()),
        rows(|_: FailureReason| String::new()),
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run `UPDATE_DOCS=1 cargo test -p toolgate-wire manual`");
}
