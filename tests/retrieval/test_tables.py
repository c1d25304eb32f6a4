from tests.support.embeddings import EmbeddingServer


def test_one_more_row_renumbers_every_hit_but_embeds_only_its_own_chunk(deploy):
    with EmbeddingServer() as embedder:
        site = deploy(embedder.toml + '[departments.dev]\nsources = ["folder:docs"]')
        (site.root / "docs").mkdir()
        for count in (2000, 2001):
            embedder.texts.clear()
            rows = "".join(f"part{number},{number * 7}\n" for number in range(count))
            (site.root / "docs" / "stock.csv").write_text(f"item,count\n{rows}")
            assert site.sync().ok
        assert 1 <= len(embedder.texts) <= 2
        hit = site.search("part5", "dev", mode="keyword")["hits"][0]
    assert " of 2001]\nitem | count" in hit["text"] and hit["locator"].endswith(" of 2001")
