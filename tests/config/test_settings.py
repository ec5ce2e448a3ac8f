import pytest

from denoised.config.errors import UsageError
from denoised.config.files import is_work
from denoised.config.home import Home, Place


def test_variables_override_the_file(make_home, monkeypatch):
    monkeypatch.setenv("DENOISED_SETTLE_SECONDS", "7")
    settings = make_home("settle_seconds = 5\nstrength = 0.5").settings
    assert (settings.settle_seconds, settings.strength) == (7, 0.5)


def test_a_file_saved_on_windows_is_read(home):
    (home.path / "denoised.toml").write_bytes(b"\xef\xbb\xbfstrength = 0.5\r\npoll = true\r\n")
    assert Home(home.path).settings.strength == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setle_seconds = 1", "setle_seconds: unknown setting; did you mean settle_seconds"),
        ("settle_seconds = -1", "settle_seconds: .* greater than or equal to 0"),
        ("strength = 2", "strength must be from 0 to 1"),
        ("format = 'gif'", "use auto, png, tiff, jpeg, webp"),
        ("[inboxes.a]\npath = 'a'\nnoise = 'grain'", "inboxes.a: unknown noise type 'grain'"),
        ("[inboxes.a]\npath = 'a'\nkeeep = true", "inboxes.a.keeep: .* did you mean keep"),
        ("[inboxes.a]\npath = 'a'\noutput = 'a/done'", "overlap"),
        ("[inboxes.a]\npath = 'outbox/awg'", "overlap"),
        ("[inboxes.a]\npath = '..'", "overlap"),
        ("strength = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(make_home, text, message):
    with pytest.raises(UsageError, match=message):
        make_home(text)


def test_a_password_is_never_shown(make_home):
    with pytest.raises(UsageError) as caught:
        make_home("brokr_url = 'redis://:hunter2@localhost'")
    settings = make_home("broker_url = 'redis://:hunter2@localhost'").settings
    assert "hunter2" not in f"{caught.value} {settings!r}"


def test_an_inbox_inherits_what_it_does_not_set(make_home):
    home = make_home(
        "strength = 0.5\nformat = 'jpeg'\nquality = 80\n[inboxes.a]\npath = 'a'\nformat = 'tiff'"
    )
    handling = home.inboxes["inbox:a"].handling
    assert (handling.strength, handling.format, handling.quality) == (0.5, "tiff", None)


@pytest.mark.parametrize(
    ("place", "noise", "output", "reference"),
    [
        ("inbox/awg/x/a.png", "awg", "outbox/awg/x/a.png", "references/awg/x/a.png"),
        ("inbox/a.png", "auto", "outbox/auto/a.png", "references/a.png"),
        ("inbox/trip/a.png", "auto", "outbox/auto/trip/a.png", "references/trip/a.png"),
        ("inbox:lab/awg/a.png", "poisson", "outbox:lab/awg/a.png", "references/lab/awg/a.png"),
    ],
)
def test_a_place_decides_its_route(make_home, place, noise, output, reference):
    home = make_home("[inboxes.lab]\npath = 'lab'\nnoise = 'poisson'\noutput = 'clean'")
    route = home.route(Place(place))
    assert (route.noise, str(route.output), str(route.companions["reference"])) == (
        noise,
        output,
        reference,
    )


@pytest.mark.parametrize(
    "name",
    [
        "._a.jpg",
        "Thumbs.db",
        "a.png.part",
        "a.jpg.crdownload",
        ".a.png.Xy12ab",
        "~syncthing~a.tmp",
        "a.XMP",
        "a.tfw",
    ],
)
def test_clutter_and_sidecars_are_not_work(name):
    assert not is_work(name)


def test_a_format_may_have_capitals(make_home):
    home = make_home("format = 'PNG'\n[inboxes.a]\npath = 'a'\nformat = 'Jpeg'\nquality = 90")
    assert [inbox.handling.encoding().format for inbox in home.inboxes.values()] == ["png", "jpeg"]
