"""What people call kinds of file."""

import re

from backscroll.errors import UsageError
from backscroll.index.filters import FileType
from backscroll.text import fold

# Each row has names, then suffixes, then what the links of Google's own format hold.
_TYPES = (
    (
        "excel spreadsheet sheet 엑셀 액셀 스프레드시트 시트 구글시트",
        "xlsx xls xlsm xlsb ods csv tsv",
        "docs.google.com/spreadsheets/",
    ),
    ("word 워드 구글독스", "docx doc docm odt rtf", "docs.google.com/document/"),
    (
        "powerpoint ppt slide presentation deck 파워포인트 피피티 슬라이드 장표 발표자료",
        "pptx ppt pptm odp",
        "docs.google.com/presentation/",
    ),
    ("hwp hangul 한글 아래아한글 아래한글 한컴", "hwp hwpx", ""),
    ("pdf 피디에프", "pdf", ""),
    (
        "image picture photo screenshot 이미지 사진 그림 스크린샷 스샷 캡처 캡쳐",
        "png jpg jpeg gif webp bmp tif tiff heic svg",
        "docs.google.com/drawings/",
    ),
    ("jpg jpeg", "jpg jpeg", ""),
    ("text 텍스트 메모장", "txt md markdown", ""),
    ("markdown 마크다운", "md markdown mdx", ""),
    ("mail email 메일 이메일", "eml msg mht mhtml", ""),
    ("archive 압축", "zip 7z rar tar gz tgz alz egg", ""),
    ("video 영상 동영상 비디오", "mp4 mov avi mkv webm wmv", ""),
    ("audio 음성 녹음 오디오", "mp3 m4a wav ogg flac", ""),
)
_SUFFIX = re.compile(r"\*?\.?([a-z0-9]{1,10}(?:\.[a-z0-9]{1,10})?)")


def file_type_named(written: str) -> FileType:
    """Read a kind's name, such as `엑셀 파일`, or a suffix. With a dot, it means no other."""
    name = re.sub(r"(?<=.)(?:파일|문서|files?|documents?)$", "", "".join(fold(written).split()))
    for names, suffixes, link in _TYPES:
        if {name, name.removesuffix("s")} & set(names.split()):
            return FileType(tuple(suffixes.split()), link)
    if suffix := _SUFFIX.fullmatch(name):
        return FileType((suffix[1],))
    kinds = ", ".join(names.split()[0] for names, _, _ in _TYPES)
    raise UsageError(f"`file_type` is not known; give a suffix such as xlsx, or one of {kinds}.")
