"""Compares what the file processors read with what pdftotext, openpyxl and python-docx do.

    compare_readers.py [--convert PROGRAM] FILE_OR_FOLDER...

Prints every word and number that one side has and the other lacks, and fails if there are any. Order is not compared.
A workbook's numbers are compared by value, to the precision at which they are shown.
"""

import argparse
import datetime
import re
import subprocess
import sys
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import docx
import openpyxl

ROOT = Path(__file__).resolve().parent.parent
RIGHT_TO_LEFT = "\u0590-\u08ff"
TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|(?:(?!\d)(?=\w)[{RIGHT_TO_LEFT}])+|[^\W\d_{RIGHT_TO_LEFT}]+")
# What the processors say in their own words.
REMARKS = re.compile(
    r"^--- Page \d+ ---$|^\[(Page \d+ could not|The layout of|blank page|empty sheet).*|^Link: .*|^## Sheet: .*"
    r"|^Page (header|footer):|\[image[^\]]*\]|\[chart\]|\[\^\w+\]|(?<=\])\([^ )]+\)|\(hidden( row| column)?\)|<br>",
    re.MULTILINE,
)

Tokens = Counter[str]
Difference = tuple[Tokens, Tokens]


def tokens(text: str) -> Tokens:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in ("Mn", "Cf"))
    # pdftotext spells a right-to-left ligature backwards, so the letters of such words are compared in any order.
    return Counter("".join(sorted(t)) if re.match(f"[{RIGHT_TO_LEFT}]", t) else t for t in TOKEN.findall(plain))


def differ(theirs: Tokens, ours: str) -> Difference:
    """What was lost, and what was invented."""
    read = tokens(REMARKS.sub(" ", ours))
    return theirs - read, read - theirs


def compare_pdf(path: Path, ours: str) -> Difference:
    """pdftotext reads by place or in the order of drawing. Each way has faults, so either may bear a word out."""

    def read(mode: str) -> Difference:
        return differ(tokens(subprocess.check_output(["pdftotext", mode, str(path), "-"], text=True)), ours)

    (lost, invented), (also_lost, also_invented) = read("-layout"), read("-raw")
    return lost & also_lost, invented & also_invented


def compare_docx(path: Path, ours: str) -> Difference:
    """python-docx skips controls and fields in a paragraph's text, so its XML is asked for every run."""
    document = docx.Document(str(path))
    margins = [link.target_part for link in document.part.rels.values() if link.reltype.endswith(("header", "footer"))]
    own = "w:r | w:*[not(self::w:del)]/w:r | w:sdt/w:sdtContent/w:r"
    chosen = ".//w:ddList/w:listEntry[position() = sum(../w:result/@w:val) + 1]/@w:val"
    found: Tokens = Counter()
    for root in [document.element, *(part.element for part in margins)]:
        for paragraph in root.xpath(".//w:p"):
            found += tokens("".join(run.text for run in paragraph.xpath(own)))
        found += tokens(" ".join(root.xpath(chosen)))
    return differ(found, ours)


def cells(markdown: str) -> Iterator[str]:
    for line in markdown.splitlines():
        if not line.startswith("| ---"):
            pieces = re.split(r"(?<!\\)\|", line) if line.startswith("|") else [line]
            yield from filter(None, (REMARKS.sub(" ", piece).strip() for piece in pieces))


def shows(text: str, value: object) -> bool:
    if isinstance(value, bool):
        return text == str(value).upper()
    if isinstance(value, int | float):
        figure = re.search(r"\d[\d,]*(?:\.(\d+))?(E[-+]?\d+)?", text)
        if not figure:
            return value == 0
        sign = -1 if re.search(r"[-(]", text) else 1
        scale = float(f"1{figure[2] or ''}") / (100 if "%" in text else 1)
        shown = sign * float(figure[0].replace(",", "").split("E")[0]) * scale
        return abs(shown - value) <= max(0.501 * scale * 10.0 ** -len(figure[1] or ""), 1e-14 * abs(value))
    if isinstance(value, datetime.datetime):
        value += datetime.timedelta(microseconds=500)
        parts = {value.year, value.year % 100, value.month, value.day, value.hour, (value.hour + 11) % 12 + 1}
        parts |= {value.minute, value.second, value.microsecond // 1000}
        return all(int(number) in parts for number in re.findall(r"\d+", text))
    return tokens(text) == tokens(str(value))


def compare_xlsx(path: Path, ours: str) -> Difference:
    """Pairs the filled cells in order."""
    book = openpyxl.load_workbook(path, data_only=True)
    stored = [value for sheet in book for row in sheet.iter_rows(values_only=True) for value in row]
    values = [value for value in stored if value is not None and str(value).strip()]
    # openpyxl takes a picture in a cell for the error that stands in for it.
    ours = re.sub(r"(?<=\| )\[image[^\]]*\]", "#VALUE!", ours)
    shown = list(cells(re.sub(r"^(Comment on|Text box:|Tick box on) .*", "", ours, flags=re.MULTILINE)))
    wrong = [(text, value) for text, value in zip(shown, values, strict=False) if not shows(text, value)]
    lost = [value for _, value in wrong] + values[len(shown) :]
    return Counter(map(str, lost)), Counter([text for text, _ in wrong] + shown[len(values) :])


READERS: dict[str, Callable[[Path, str], Difference]] = {
    ".pdf": compare_pdf,
    ".docx": compare_docx,
    ".xlsx": compare_xlsx,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--convert", type=Path, default=ROOT / "target/debug/examples/convert")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    found = (file for path in arguments.paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    files = [file for file in found if file.suffix in READERS]
    agreed = 0
    for file in files:
        converted = subprocess.run([arguments.convert.resolve(), file], check=False, capture_output=True, text=True)
        if converted.returncode != 0:
            print(f"{file.name}: refused: {converted.stderr.strip()}")
            continue
        lost, invented = READERS[file.suffix](file, converted.stdout)
        agreed += not lost and not invented
        print(f"{file.name}: {lost.total()} lost, {invented.total()} invented")
        for label, which in (("lost", lost), ("invented", invented)):
            if which:
                print(f"    {label}: {' '.join(sorted(which.elements()))}")
    print(f"{agreed} of {len(files)} files agree")
    return 0 if files and agreed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
