"""An interrupted run continues, and shows what it can before its hints."""

import pytest

from harness_plugin.backends.hf.gatherer import Gatherer
from harness_plugin.harness.journal import journal


@pytest.fixture
def passes(monkeypatch):
    """The documents that each pass was given. The call with the number `stop` is interrupted."""
    seen = {"first_pass": [], "under_hints": [], "stop": None}

    def counting(name, method):
        def counted(self, jobs, *rest):
            if seen["stop"] == (name, len(seen[name])):
                raise KeyboardInterrupt
            seen[name].append(len(jobs))
            return method(self, jobs, *rest)

        return counted

    for name in ("first_pass", "under_hints"):
        monkeypatch.setattr(Gatherer, name, counting(name, getattr(Gatherer, name)))
    return seen


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_the_same_command_scores_only_the_rest(run, tiny, passes, tmp_path, capsys, architecture):
    options = {"args": {"pretrained": tiny(architecture)}, "batch_size": "10"}
    tables = []
    for passes["stop"] in (("first_pass", 1), ("under_hints", 2)):
        with pytest.raises(KeyboardInterrupt):
            run("goemotions_ekman", **options)
        tables.append("before the hints" in capsys.readouterr().err)
    assert tables == [False, True]
    (path,) = tmp_path.glob("cache/secondlook/runs/*.journal")
    path.write_bytes(path.read_bytes() + b"\x80\x04\x95 cut short by a kill")

    passes["stop"] = None
    run("goemotions_ekman", limit=1, **options)  # another command leaves the journal alone
    resumed = run("goemotions_ekman", **options)
    assert sum(passes["first_pass"]) == sum(passes["under_hints"]) == 30 + 1
    assert "Continuing an interrupted run" in capsys.readouterr().err
    assert not list(path.parent.iterdir())
    whole = run("goemotions_ekman", **options)["results"]["goemotions_ekman"]
    assert resumed["results"]["goemotions_ekman"] == pytest.approx(whole, abs=1e-4)


def test_a_run_goes_on_without_a_journal(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with journal("same") as first:
        first["key"] = 1
        with journal("same") as second:
            assert second is None and "the same one is running" in caplog.text
        assert list(tmp_path.rglob("same.journal"))
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with journal("same") as third:
        assert third is None
