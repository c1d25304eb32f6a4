"""A batch of messages that are stored already, whose uploads are looked up together."""

from backscroll.sync.excluded import ExcludedFiles
from backscroll.sync.message_intake import LEAST_LOOKED_UP_TOGETHER


def test_uploads_that_an_edit_took_away_go_whether_read_or_excluded(company):
    chat, site = company.chat, company.site
    site.configure(company.toml('exclude = ["pay*"]'))
    for number in range(2 * LEAST_LOOKED_UP_TOGETHER):
        company.say("dev", f"note {number}")
    uploads = [chat.upload(name, "harbour") for name in ("map.txt", "payroll.txt", "kept.txt")]
    posts = [company.say("dev", "attached", files=[upload]) for upload in uploads]

    def stored():
        company.sync()
        with site.index("dev") as index:
            (row,) = index.sources.all()
            return set(site.files("dev")), ExcludedFiles(index.sources, row.key).count()

    assert stored() == ({uploads[0], uploads[2]}, 1)
    for post in posts[:2]:
        chat.edit(post, "detached", files=[])
    assert stored() == ({uploads[2]}, 0)
