"""Titles, mentions, pins and reactions are stored beside messages, and embed nothing."""

from tests.support.slack_exports import said, slack_files, write_zip


def stored(site, message_id):
    with site.index("dev") as index:
        for row in index.sources.all():
            if post := index.messages.post(row.key, message_id):
                title = index.authors.get(post.author).title
                return title, post.mentions, bool(post.pinned), post.reaction_counts
    return None


def test_a_reaction_a_pin_and_a_promotion_are_stored_and_embed_nothing(office):
    post = office.say("@Joon @hana please approve")
    office.sync()
    assert stored(office.site, post) == ("", "joon hana", False, {})
    office.chat.react(post, "white_check_mark", "joon")
    office.chat.edit(post, pinned=True)
    office.sync()
    assert not office.embedder.texts
    office.chat.users[office.chat.user_id("mina")]["position"] = " 영업  부장"
    office.sync(full=True)
    assert not office.embedder.texts
    assert stored(office.site, post) == ("영업 부장", "joon hana", True, {"white_check_mark": 1})


def test_a_redacted_word_is_not_kept_as_a_mention(office):
    post = office.say("@joon the codes are @zebra77 and @okapi88")
    office.configure('redact = ["zebra[0-9]+"]')
    office.sync()
    assert stored(office.site, post)[1] == "joon okapi88"
    office.configure('redact = ["zebra[0-9]+", "okapi[0-9]+"]')
    office.sync()
    assert stored(office.site, post)[1] == "joon"
    assert not office.site.holding("zebra77") and not office.site.holding("okapi88")


def test_a_forgotten_person_leaves_the_mentions_of_others(office):
    office.configure(dev=["slack:old"])
    users = [
        {"id": "U1", "name": "mina"},
        {"id": "U2", "name": "quokka.lee", "profile": {"real_name": "Lee", "title": "Wrangler"}},
    ]
    messages = [said("1700000000.000100", "ask <@U2> or <@U1>"), said("1700000060.000100", "hi")]
    messages[0]["user"], messages[1]["user"] = "U1", "U2"
    files = slack_files({"old": messages}) | {"users.json": users}
    export = write_zip(office.site.root / "export.zip", files)
    office.site.import_(export)
    assert stored(office.site, "1700000000.000100")[1] == "quokka.lee mina"
    office.forget("quokka.lee", "author")
    for _ in range(2):
        assert stored(office.site, "1700000000.000100")[1] == "mina"
        assert "dev.db" not in office.site.holding("quokka") + office.site.holding("Wrangler")
        office.site.import_(export)
