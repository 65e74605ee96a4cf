import pytest
import yaml

from boatyard.steps.credential_files import save, unsave
from boatyard.steps.credentials import kubeconfig, talosconfig
from boatyard.steps.requests import SavedLogin
from boatyard.steps.waiting import Stop

LOGIN = {"ca": "a", "crt": "b", "key": "c"}
TEXT = {
    "kubeconfig": lambda name: kubeconfig(name, "https://192.0.2.1:6443", LOGIN),
    "talosconfig": lambda name: talosconfig(name, ["192.0.2.1"], LOGIN),
}


@pytest.mark.parametrize("kind", TEXT)
def test_clusters_share_a_file_and_the_last_takes_it_away(tmp_path, kind):
    file, link = tmp_path / "new/config", tmp_path / "link"
    link.symlink_to(file)
    east, west = (SavedLogin(kind=kind, name=name, ca="a", path=str(link)) for name in ("east", "west"))
    for request in (east, west, west):
        save(request, TEXT[kind](request.name), 0o640)
    assert len(yaml.safe_load(file.read_text())["contexts"]) == 2
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    unsave(west)
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (TEXT[kind]("east"), 0o640, True)
    unsave(east)
    unsave(east)
    assert not list(file.parent.iterdir())


@pytest.mark.parametrize("kind", TEXT)
@pytest.mark.parametrize("text", ["my notes", "a: [b", "config: {}", "kind: Pod"])
def test_any_other_file_is_left_alone(tmp_path, kind, text):
    (file := tmp_path / "file").write_text(text)
    request = SavedLogin(kind=kind, name="a", ca="a", path=str(file))
    with pytest.raises(Stop, match=f"{kind}Path: .* is no {kind}"):
        save(request, TEXT[kind]("a"), 0o600)
    unsave(request)
    assert file.read_text() == text


@pytest.mark.parametrize("kind", TEXT)
def test_another_cluster_of_the_same_name_is_left_alone(tmp_path, kind):
    (file := tmp_path / "file").write_text(TEXT[kind]("prod"))
    request = SavedLogin(kind=kind, name="prod", ca="other", path=str(file))
    with pytest.raises(Stop, match="has another cluster called prod"):
        save(request, TEXT[kind]("prod"), 0o600)
    unsave(request)
    assert file.read_text() == TEXT[kind]("prod")
