import json
import zipfile

import pytest

from motefuse.bundle import MAX_MEMBER_BYTES, Bundle
from motefuse.errors import MotefuseError
from motefuse.files.atomic import replacing
from trained import water_bundle


def rewritten(path, member, change):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in water_bundle().members.items():
            archive.writestr(name, change(content) if name == member else content)
    return path


def edited(**fields):
    return lambda content: json.dumps(json.loads(content) | fields)


def test_a_saved_bundle_loads_with_the_same_id_and_rules(tmp_path):
    water_bundle().save(tmp_path / "a.mfb")
    loaded = Bundle.load(tmp_path / "a.mfb")
    assert (loaded.id, loaded.network.rules) == (water_bundle().id, water_bundle().network.rules)


def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path):
    path = tmp_path / "a.mfb"
    water_bundle().save(path)
    whole, refused = path.read_bytes(), 0
    for place in [*range(0, len(whole), 17), *range(len(whole) - 200, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert Bundle.load(path).id == water_bundle().id
        except MotefuseError:
            refused += 1
    assert refused > len(whole) // 34


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("manifest.json", edited(format=99), "Upgrade motefuse"),
        ("manifest.json", edited(rules=[]), "number of channels"),
        ("manifest.json", edited(model="oracle"), "no model called"),
        ("tables.json", edited(weights={"shape": [1, 2], "values": [0, 1]}), "wrong shape"),
        ("tables.json", lambda _: b" " * (MAX_MEMBER_BYTES + 1), "over the limit"),
    ],
)
def test_a_bundle_that_does_not_hold_together_is_refused(tmp_path, member, change, message):
    with pytest.raises(MotefuseError, match=message):
        Bundle.load(rewritten(tmp_path / "a.mfb", member, change))


def test_check_vectors_show_a_model_that_computes_otherwise(tmp_path):
    water_bundle().check()
    other = Bundle.load(
        rewritten(tmp_path / "a.mfb", "tables.json", edited(bias={"shape": [1], "values": [0]}))
    )
    with pytest.raises(MotefuseError, match="other results here"):
        other.check()


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("a", "old")]
