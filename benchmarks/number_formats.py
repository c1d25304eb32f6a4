"""How generated values read under generated number formats, beside how LibreOffice shows them.

Spaces are ignored, since they only align digits, and so is the ISO date that follows a date.
Values that LibreOffice itself cannot show (`#FMT`) are not counted.
"""

import argparse
import csv
import io
import random
import re
from collections import Counter, defaultdict

import openpyxl

from backscroll.extract.cells import display
from benchmarks import libreoffice
from benchmarks.file_text import fixed_bytes

VALUES_PER_FORMAT = 8


def digits(chance):
    whole = chance.choice(["0", "#", "#,##0", "#,###", "000", "?0", "##0", "0,000"])
    return whole + chance.choice(["", "", ".0", ".00", ".0#", ".###", ".0?", ".000"])


def dressed(chance, core):
    before = chance.choice(
        ["", "", '"₩"', "[$€-407] ", "\\$", "_-* ", "[Red]", '"약 "', "[$₩-412]"]
    )
    return before + core + chance.choice(["", "", '"원"', "_)", '" kg"', "\\ \\E\\A", '"개."'])


def clauses(chance):
    core = digits(chance)
    negative = chance.choice([f"({core})", f"\\-{core}", f'"△"{core}', f"[Red]{core}", ""])
    return ";".join([dressed(chance, core), negative, '"-"', "@"][: chance.randint(2, 4)])


def conditions(chance):
    high, low = chance.choice([(100000000, 10000), (1000000, 1000), (100, 1)])
    return chance.choice(
        [
            f'[>={high}]{digits(chance)},,"M";[>={low}]{digits(chance)},"K";{digits(chance)}',
            f"[<{low}]{digits(chance)};{digits(chance)}",
            f"[>{high}]{digits(chance)};{digits(chance)}",
            f'[=0]"없음";[<0]({digits(chance)});{digits(chance)}',
            "[<=9999999]###\\-####;\\(0##\\)\\ ###\\-####",
        ]
    )


def moment(chance):
    day = chance.choice(
        ["yyyy-mm-dd", 'yy"년" m"월" d"일"', "m/d/yyyy", "yyyy\\.mm", "dd\\.mm\\.yy"]
    )
    clock = chance.choice(["hh:mm", "h:mm:ss", 'h"시" mm"분"', "mm:ss.00"])
    return chance.choice(
        [day, clock, f"{day} {clock}", "[h]:mm:ss", "[mm]:ss", "[$-409]d\\-mmm\\-yy"]
    )


KINDS = {
    "Digits and literals": lambda chance: dressed(chance, digits(chance)),
    "Percent": lambda chance: digits(chance) + "%",
    "Scaling commas": lambda chance: dressed(chance, digits(chance) + "," * chance.randint(1, 3)),
    "Literals between digits": lambda chance: chance.choice(
        [
            *(
                '0"."0,"만원"',
                '0\\.00,,"억원"',
                '#"."####"만"',
                '0"억"0000"만"0000',
                "000\\-00\\-00000",
            ),
            *("0##\\-####\\-####", "000000\\-0000000", "\\(0#\\)\\ ###\\-####", '#,##0"."0,'),
        ]
    ),
    "Several clauses": clauses,
    "Conditions": conditions,
    "Scientific": lambda chance: chance.choice(["0.00E+00", "0E+0", "##0.0E+0", "0.0##E-00"]),
    "Fractions": lambda chance: chance.choice(["# ?/?", "# ??/??", "?/?", "# ?/8", "0 ??/100"]),
    "Dates and times": moment,
}


def value(chance, kind):
    if kind == "Dates and times":
        return chance.randrange(30000, 60000) + chance.randrange(86400) / 86400
    number = round(chance.random() * 10 ** chance.randint(-2, 11), chance.choice([0, 0, 1, 2, 4]))
    return -number if number and chance.random() < 0.25 else number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--formats", type=int, default=150, help="of each kind")
    options = parser.parse_args()
    print(libreoffice.version())
    chance, cases = random.Random(options.seed), []
    for kind, generate in KINDS.items():
        for code in (generate(chance) for _ in range(options.formats)):
            cases += [(kind, code, value(chance, kind)) for _ in range(VALUES_PER_FORMAT)]
    workbook = openpyxl.Workbook()
    for row, (_, code, number) in enumerate(cases, 1):
        workbook.active.cell(row, 1, row)
        workbook.active.cell(row, 2, number).number_format = code
    ((sheet,),) = libreoffice.convert([("xlsx", fixed_bytes(workbook))], libreoffice.CSV)
    totals, signs, differences = Counter(), Counter(), defaultdict(list)
    for (kind, code, number), row in zip(
        cases, csv.reader(io.StringIO(sheet.decode())), strict=True
    ):
        ours = re.sub(r" \(\d{4}-\d\d-\d\d\)$", "", display(f"{number:.16g}", code))
        if row[1] == "#FMT":
            continue
        totals[kind] += 1
        ours, theirs = ours.replace(" ", ""), row[1].replace(" ", "")
        if ours == f"-{theirs}":
            signs[kind] += 1
        elif ours != theirs:
            differences[kind].append(f"{number!r} as {code}: {ours!r}, not {row[1]!r}")
    print("| Kind | Values | LibreOffice drops the minus | Otherwise different |")
    print("|---|---:|---:|---:|")
    for kind, total in totals.items():
        print(f"| {kind} | {total:,} | {signs[kind]} | {len(differences[kind])} |")
    for found in differences.values():
        print(*found[:: len(found) // 8 + 1], sep="\n", end="\n" if found else "")


if __name__ == "__main__":
    main()
