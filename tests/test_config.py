import pytest

from adcore.config.loading import load_config
from adcore.errors import ConfigError

EVENTS = {"column": None, "events": "e/{date}.csv"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logs": {"timezon": "UTC"}}, "logs.timezon: unknown key (did you mean 'timezone'?)"),
        ({"logs": {"time": None, "tme": "ts"}}, "logs.tme: unknown key (did you mean 'time'?)"),
        ({"trian": {"days": 3}}, "trian: unknown key (did you mean 'train'?)"),
        ({"train": {"holdout_days": 2}}, "train.holdout_days: unknown key (it belongs under [gate])"),
        ({"logs": {"time": None}}, "logs.time: is required"),
        ({"logs": {"timezone": "Europe/Londn"}}, "(did you mean 'Europe/London'?)"),
        ({"logs": {"path": "logs/{day}/*"}}, "logs.path: {day} is not {date}"),
        ({"logs": {"negative_rate": 100}}, "logs.negative_rate: 100 is neither a rate"),
        ({"train": {"days": "many"}}, "train.days: should be a valid integer, not 'many'"),
        ({"train": {"bits": 40}}, "train.bits: should be less than or equal to 28"),
        ({"train": {"l2": float("nan")}}, "train.l2"),
        ({"name": "../other"}, "name: '../other' may hold only letters"),
        ({"store": "ftp://bucket"}, "neither a folder nor s3://"),
        ({"label": {"events": "e.csv", "window": "1d"}}, "label: give either column, or events and window"),
        ({"label": EVENTS}, "label: events need a window"),
        ({"label": EVENTS | {"window": 2}}, "label.window: 2 is not a duration"),
        ({"label": EVENTS | {"window": "2d"}}, "joined on logs.key, which is not set"),
        ({"features": {"numeric": ["Position"]}}, "'position' is listed twice"),
        ({"features": {"numeric": ["click"]}}, "'click' is the label"),
        ({"features": {"conjunctions": [["advertizer", "position"]]}}, "(did you mean 'advertiser'?)"),
        ({"features": {"categorical": [f"c{i}" for i in range(501)]}}, "past the limit of 500"),
        ({"features": {"categorical": [f"c{i}" for i in range(201)]}}, "candidate pairs, past the limit of 20,000"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(project, change, message):
    with pytest.raises(ConfigError) as raised:
        load_config(project.configure(**change).path)
    assert str(raised.value).startswith(str(project.path))
    assert message in str(raised.value)


def test_relative_paths_start_at_the_config(project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert project.config.store_location == str(project.folder / "models")


def test_a_config_saved_on_windows_reads_the_same(project):
    clean = project.config
    project.path.write_bytes(b"\xef\xbb\xbf" + project.path.read_bytes().replace(b"\n", b"\r\n"))
    assert project.config == clean
