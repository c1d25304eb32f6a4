import gzip
import json
import random
import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.extract.tables import Grid
from backscroll.scope.redaction import MARKER, Redactor
from backscroll.text import clean
from benchmarks.redaction import samples
from tests.support.shared import SHARED_DATA, needs_shared_data

redact = Redactor([]).redact
redact_table = Redactor([]).redact_table


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def card(start, length=16):
    digits = start + noise(length - len(start) - 1, string.digits)
    doubled = [int(digit) * (2 - place % 2) for place, digit in enumerate(reversed(digits))]
    return digits + str(-sum(map(int, "".join(map(str, doubled)))) % 10)


def grouped(digits, gap):
    return gap.join(digits[start : start + 4] for start in range(0, len(digits), 4))


def resident(start):
    weights = [2, 3, 4, 5, 6, 7, 8, 9, 2, 3, 4, 5]
    return start + str(
        (11 - sum(int(d) * w for d, w in zip(start, weights, strict=True)) % 11) % 10
    )


VISA = card("4")
SECRETS = [
    "sk-" + noise(48),
    "sk-proj-" + noise(20) + "_-" + noise(90),
    "sk-ant-api03-" + noise(7) + "-" + noise(80),
    "sk-" + noise(32, string.ascii_lowercase),
    "sk-proj-" + "-".join([noise(7)] * 5),
    "sk_live_" + noise(24),
    "AKIA" + noise(16, string.ascii_uppercase),
    "ghp_" + noise(36),
    "github_pat_" + noise(22) + "_" + noise(59),
    "glpat-" + noise(20),
    "xoxb-" + "1234-5678-" + noise(24),
    "xapp-" + "1-A0-1-" + noise(64),
    "AIza" + noise(35),
    "ya29." + noise(100),
    "GOCSPX-" + noise(28),
    "hf_" + noise(34),
    "npm_" + noise(36),
    "SG." + noise(22) + "." + noise(43),
    "123456789:AA" + noise(33),
    "eyJ" + noise(17) + ".eyJ" + noise(60) + "." + noise(43),
    "900101-1234567",
    "900101 - 2234567",
    "210315–4234567",
    "850505-5234567",
    resident("900101123456"),
    VISA,
    card("37", 15),
    *(grouped(VISA, gap) for gap in (" ", "-", ".", " - ", "\xa0")),
    grouped(card("2221"), "-"),
    grouped(card("9410"), " "),
]
# What is between ⟦ and ⟧ must go, and the rest must stay.
EXAMPLES = f"""
https://files.slack.com/files-pri/T1-F1/a.pdf?t=⟦{"xoxe-" + "12-34-" + noise(32)}⟧&x=1
https://files.slack.com/a.png?pub_secret=⟦0a1b2c3d4e⟧
https://hooks.slack.com/services/⟦T000/B000/{noise(24)}⟧
https://chat.example.com/hooks/⟦{noise(26).lower()}⟧로 보내세요
curl -H "Authorization: Bearer ⟦{noise(26)}⟧" https://example.com
Authorization: Basic ⟦ZmFrZTpmYWtl⟧
postgres://app:⟦fake⟧@db:5432/erp
redis://:⟦fake@pass#1⟧@cache:6379
password: ⟦hunter2⟧
Password : ⟦swordfish⟧ for staging
passphrase: ⟦correct horse battery staple⟧
the password for staging is ⟦hunter2⟧.
the password is "⟦swordfish⟧"
password: ⟦!@#$%^⟧
password: ⟦1111⟧
password: ⟦{noise(900)}⟧ ok
**Password:** ⟦hunter2⟧
**password**: `⟦hunter 2⟧`
*비밀번호:* ⟦hunter2⟧
비밀번호: **⟦hunter2⟧**
DB_PASSWORD=⟦hunter2⟧ DB_PORT=5432
export PGPASSWORD='⟦fake pass⟧'
SMTP_PASS=⟦fake⟧ db.pass=⟦fake⟧
JWT_SECRET=⟦plainlyfake⟧ "client_secret": "⟦plainlyfake⟧"
https://kim:⟦fa/ke+⟧@example.com jdbc:oracle:thin:kim/⟦fake⟧@db
the password is: ⟦swordfish⟧
비밀번호는 ⟦sunshine⟧입니다
비밀번호: ⟦무궁화⟧ 입니다
임시 비밀번호 안내: ⟦Hunter2!⟧
⟦９００１０１-１２３４５６７⟧ ⟦{grouped(VISA, "-")}⟧-123
AWS_SECRET_ACCESS_KEY={"⟦" + noise(40)}⟧
MATTERMOST_TOKEN=⟦{noise(26).lower()}⟧
API 키: ⟦{noise(32)}⟧
{{"user": "kim", "password": "⟦fa\\"ke⟧", "port": 1}}
{{\\"password\\":\\"⟦fake⟧\\"}}
'dbPwd' => '⟦fake⟧',
Server=db;Pwd=⟦fake⟧;Database=erp
https://example.com/login?password=⟦fake⟧&next=home
<password>⟦fake⟧</password>
mysql -u root -p⟦fake⟧ erp
login --password ⟦hunter2⟧ --verbose
curl -u kim:⟦fake⟧ https://example.com
CREATE USER kim IDENTIFIED BY '⟦fake⟧';
비밀번호: ⟦hunter2!⟧입니다
비밀번호：⟦우리회사1⟧
비밀번호: ⟦사랑해⟧
비밀번호: ⟦hunter2⟧(변경됨)
비밀번호: (임시) ⟦hunter2!⟧
비밀번호(관리자): ⟦hunter2⟧
와이파이 비번 ⟦12345678⟧ 이에요
비밀번호는 ⟦hunter2⟧이구요, 아이디는 kim입니다
비밀번호는 기존과 같이 ⟦hunter2!⟧입니다
비밀번호를 ⟦hunter2⟧로 바꿨습니다
ID/PW: ⟦admin⟧ / ⟦hunter2⟧
아이디: kim, 패스워드: ⟦hunter2⟧, 포트: 22
비밀번호 | ⟦hunter2⟧
비밀번호가 ⟦hunter2⟧ 입니다
비번이 ⟦hunter2⟧예요
비밀번호도 ⟦abcd1234⟧ 입니다
<비밀번호> ⟦hunter2⟧
【비밀번호】 ⟦hunter2⟧
비밀번호 ▶ ⟦hunter2⟧
비밀번호; ⟦hunter2⟧
비밀번호\u3000:\u3000⟦swordfish⟧
비밀번호: ⟦확인1234⟧
와이파이 비번 ⟦abcd1234⟧
ID: admin, PASS: ⟦hunter2⟧
redis-cli -p 6379 -a ⟦fake⟧ ping
docker login -u kim -p ⟦fake⟧
Authorization: KakaoAK ⟦{noise(32, "0123456789abcdef")}⟧
next=%2Fa%3Fk%3D⟦{SECRETS[0]}⟧
1.⟦900101-1234567⟧ ID-⟦900101-1234567⟧
카드로 주문 ⟦{grouped(VISA, "-")}⟧
주민번호 ⟦9001011234567⟧이고
법인카드 ⟦9410-1234-5678-9013⟧으로
2024 ⟦{grouped(VISA, " ")}⟧ 12/27
1,⟦{VISA}⟧,⟦900101-1234567⟧,3
""".strip().split("\n")
EXAMPLES += [
    "password: |\n  ⟦hunter2⟧",
    f'{{"log": "keys\\n⟦{SECRETS[0]}⟧"}}',
    "비밀번호:\n⟦hunter2⟧\n감사합니다",
    "password:\n\n⟦hunter2⟧",
    "항목 | 값\n관리자 비밀번호 | ⟦sunshine⟧\n비고 | none",
    "비밀번호: | ⟦sunshine⟧",
    "| Password | ⟦sunshine⟧ |",
    "서버,아이디,비밀번호\ndb,kim,⟦sunshine⟧\n이상입니다, 네, 감사합니다",
    "| 서버 | 비밀번호 |\n|---|:-:|\n| db | ⟦sunshine⟧ |\n\n| a | b |\n|---|---|\n| c | d |",
    "아이디\tPW\t비고\nkim\t⟦sunshine⟧\t관리자\n끝\na\tb",
]
ORDINARY = f"""
fixed in {noise(40, "0123456789abcdef")} and 3f2a9c1
550e8400-e29b-41d4-a716-446655440000 12345678-1234-4123-8123-123456789012
주문번호 {VISA}, order #{VISA}, ORD-{VISA}, 주문번호: 240315-1234567
{card("20240315")} {card("240315")} 20240315-1234567
2024-03-15 2024-03-15T10:02:00+09:00 20240315100200 2021 2022 2023 2024
{resident("170101123456")} 1710460800.123456 p1710460800123456 0.{VISA}
010-1234-5678 02-123-4567 +82 10 1234 5678 사업자 123-45-67890
법인등록번호 110111-1234567 계좌 110-123-456789 901301-1234567
{VISA[:-1]}{(int(VISA[-1]) + 1) % 10}
https://chat.example.com/acme/pl/{noise(26).lower()}
https://example.com:8080?to=kim@example.com ssh://git@example.com:22/a.git
task-management-system-2024-Q1 sk-telecom-partnership-proposal-2024
I forgot my password: how do I reset it?
The password is expired, and the password policy changed on 2024-03-15.
password reset for DS-1234, see v2.3.1
the password is case-sensitive!
Enter password:
password | required
!lostpassword | user9314
Reset password: click the link below
fix password 3f2a9c1, the token 550e8400-e29b-41d4-a716-446655440000 expired
password = input("?"); password = form.password; password: Optional[str] = None
견적번호 240315-1000001, PO 240315-1234567, 카드 주문번호 {grouped(VISA, "-")}
비밀번호가 8자 미만이면, 비밀번호가 3회 틀리면
password: ******** password: <your password> PASSWORD=$DB_PASSWORD password: ${{SECRET}}
password = os.environ["DB"]
if password == other: pass
kim ALL=NOPASSWD: ALL
PWD=/home/kim
run passwd user12
https://example.com:port/@kim token = get_token() secret: santa
max_tokens=4096 token: expired, key: DS-1234, tests pass: 120
a bearer token, bearer authentication/authorization
비밀번호를 변경했습니다. 비밀번호는 8자 이상이어야 합니다.
비밀번호: 담당자에게 문의
비밀번호: 변경했습니다
비밀번호는 1Password에 있어요. 암호화: AES256, 비밀번호 2024년에 바꿈
keys start with -----BEGIN RSA PRIVATE KEY----- and end with -----END RSA PRIVATE KEY-----
""".strip().split("\n")
EXAMPLES += samples("tuning")


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_known_shapes_go_wherever_they_stand(secret):
    for context in [
        "{}",
        "이건{}입니다",
        "({}).",
        "use `{}`, ok",
        "a\n{}\nb",
        "x={}&y",
        "a | {} | b",
    ]:
        assert redact(context.format(secret)) == context.format(MARKER)


def unmarked(example):
    return example.replace("⟦", "").replace("⟧", "")


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_only_the_secret_goes(example):
    kept = [part.split("⟧")[-1] for part in example.split("⟦")]
    assert redact(unmarked(example)) == MARKER.join(kept)


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_stays(text):
    assert redact(text) == text


KEY_LINES = ["MIIE" + noise(60), noise(64), noise(63) + "/", noise(6) + "=="]


@pytest.mark.parametrize("gap", ["\n", "\\n", " ", "\n> ", "\n    "])
@pytest.mark.parametrize("kind", ["", "RSA ", "OPENSSH "])
@pytest.mark.parametrize("part", [slice(None), slice(3), slice(2, None)])
def test_private_keys_go_even_when_cut_short(gap, kind, part):
    begin, end = (f"-----{edge} {kind}PRIVATE KEY-----" for edge in ("BEGIN", "END"))
    key = gap.join([begin, *KEY_LINES, end][part])
    lines = "\n" * key.count("\n")
    assert redact(f"here: {key}\nthanks a lot") == f"here: {MARKER}{lines}\nthanks a lot"


def test_a_cut_key_with_headers():
    begin = "-----BEGIN RSA " + "PRIVATE KEY-----"
    lines = [begin, "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,00", "", *KEY_LINES]
    assert redact("\n".join(lines)).strip() == MARKER


def test_the_operators_patterns():
    own = Redactor([r"EMP-\d+", "(?i)ACT", r"(?s)<<.*?>>", r"(?=x)"]).redact
    once = own("EMP-12은 act x <<a\nb>> password: hunter2")
    assert once == f"{MARKER}은 {MARKER} x {MARKER}\n password: {MARKER}"
    assert own(once) == once


@pytest.mark.parametrize("heading", ["Password", "초기 비밀번호", "PW", "암호(관리자)", "db_pass"])
def test_a_password_column_is_blanked(heading):
    rows = f"db | sunshine | a\nweb |  | b\nmail | two words\nshort\n\nx | - | {VISA}"
    expected = f"db | {MARKER} | a\nweb |  | b\nmail | {MARKER}\nshort\n\nx | - | {MARKER}"
    header = f"서버 | {heading} | 비고"
    assert redact_table(header, rows) == expected == redact_table(header, expected)


@pytest.mark.parametrize("heading", ["비밀번호 변경일", "Password policy", "Pass", "암호화", ""])
def test_other_columns_stay(heading):
    assert redact_table(f"서버 | {heading}", "db | sunshine") == "db | sunshine"


def test_columns_line_up_with_what_extraction_gives():
    cells = [["팀", "서버", "비밀번호", "비고"], ["a", "b|c", "one", "x"], ["", "", "two", "y"]]
    (table,) = Grid.of([*cells, ["", "d", "three", ""]]).sections(None)
    expected = re.sub("one|two|three", MARKER, table.text)
    assert redact_table(table.table_header, table.text) == expected != table.text


def test_a_form_read_as_a_table_keeps_its_labels():
    cells = [
        ["성명", "홍길동", "주민등록번호", "900101-1234567"],
        ["아이디", "hong", "비밀번호", "Maple2026"],
        ["주소", "서울", "차량 종류", "없음"],
    ]
    for rows in (cells, cells[1:]):
        (table,) = Grid.of(rows).sections(None)
        header = table.table_header or ""
        shown = f"{redact(header)}\n{redact_table(header, table.text)}"
        assert "비밀번호 | [redacted]" in shown and "차량 종류 | 없음" in shown
        assert "900101" not in shown


def test_a_header_further_down_a_sheet_counts():
    rows = "서버 | 아이디 | 비번\ndb | kim | sunshine"
    assert redact_table("계정 목록", rows) == rows.replace("sunshine", MARKER)


FRAGMENTS = [*SECRETS, *map(unmarked, EXAMPLES), *ORDINARY, *KEY_LINES, MARKER, "password", "비번"]
FRAGMENTS += [*" \n:=|/\"'`*-@", "://", " | ", "은", "ID/PW: "] * 8


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join))
def test_redacting_twice_changes_nothing_and_lines_are_kept(text):
    once = redact(text)
    assert redact(once) == once
    assert once.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1 ",
        "sk-",
        "-eyJaaaaaaaa",
        "://a:",
        "password ",
        "pw:'",
        "|\n",
        "mysql ",
        " ",
        "\n",
        "a/1",
        "key_",
    ],
)
def test_a_secret_after_a_long_repetitive_text_is_found(unit):
    """Work that grew with the square of the length would not end."""
    text = "@ PRIVATE KEY password |\n" + unit * (300_000 // len(unit)) + "\n\n" + SECRETS[0]
    assert redact(text).endswith(MARKER)


@needs_shared_data
def test_real_chat_is_left_alone():
    with gzip.open(SHARED_DATA / "chat" / "duraspace-irc.jsonl.gz", "rt") as lines:
        texts = [clean(json.loads(line)["text"]) for line in lines]
    assert len(texts) > 80_000
    assert sum(redact(text) != text for text in texts) < 5
