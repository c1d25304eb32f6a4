"""LibreOffice as a reference: files are converted in batches, and the results are cached."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(".cache/libreoffice")
# Every sheet to a file of its own, in UTF-8, with cells as they are shown.
CSV = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
TEXT = "txt:Text (encoded):UTF8"
_SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N"><prop oor:name="ooSetupSystemLocale">
<value>ko-KR</value></prop></item></oor:items>"""


def version():
    if not shutil.which("soffice"):
        sys.exit("Install libreoffice-writer, libreoffice-calc and libreoffice-impress.")
    return " ".join(subprocess.check_output(["soffice", "--version"], text=True).split()[:2])


def _run(arguments):
    profile = (CACHE / "profile").absolute()
    if not (settings := profile / "user/registrymodifications.xcu").exists():
        settings.parent.mkdir(parents=True)
        settings.write_text(_SETTINGS)
    command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", *arguments]
    subprocess.run(command, check=True, capture_output=True)


def convert(files, target):
    """`files` are (suffix, content). Returns what each became: one file, or one for each sheet."""
    folder = CACHE / target.partition(":")[0]
    folder.mkdir(parents=True, exist_ok=True)
    keys = [hashlib.sha256(content).hexdigest()[:20] for _, content in files]
    with tempfile.TemporaryDirectory() as scratch:
        missing = []
        for key, (suffix, content) in zip(keys, files, strict=True):
            if not any(folder.glob(f"{key}*")):
                missing.append(Path(scratch, f"{key}.{suffix}"))
                missing[-1].write_bytes(content)
        options = ["--convert-to", target, "--outdir", folder]
        if pages := [path for path in missing if path.suffix == ".html"]:
            _run(["--infilter=HTML (StarWriter)", *options, *pages])
        if others := [path for path in missing if path.suffix != ".html"]:
            _run([*options, *others])
    return [[path.read_bytes() for path in sorted(folder.glob(f"{key}*"))] for key in keys]
